"""Erasing people from states of both formats, on both kinds of store, and when it is cut short."""

import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.series import erasure
from kmfc_spark.storage import files
from kmfc_spark.storage.files import HadoopFolder
from kmfc_spark.storage.private import open_private

TOKENS = {"ann": 11, "bob": 12, "cat": 13}
# Ann and Bob have a cluster, and Cat is in none.
FORMAT_1 = {
    "seat": [0, 1, 1],
    "cluster": [0, 0, None],
    "person": [11, 12, 13],
    "edited": [True] * 3,
    "s0": [5, 6, None],
}
FORMAT_2 = {"cluster": [0, 0, None], "person": [11, 12, 13], "present": [True] * 3, "node_group": [4, 4, None]}
FORMAT_2 |= {name: [7, 8, 9] for name in ("values", "group", "community")}
ERASED_1 = {"seat": [0, 1], "cluster": [0, 0], "person": [None, 12], "edited": [False, True], "s0": [5, 6]}
ERASED_2 = {"cluster": [0, 0], "person": [None, 12], "present": [False, True], "node_group": [4, 4]}
ERASED_2 |= {name: [None, 8] for name in ("values", "group", "community")}


@pytest.fixture(autouse=True)
def made_up_tokens(monkeypatch):
    """test_api.py has the real ones."""
    monkeypatch.setattr(erasure, "_tokens", lambda _, names: pa.array([TOKENS[name] for name in names.to_pylist()]))


def write_private(root):
    mapping = {"source_id": ["ann", "bob"], "id": [0, 1]}
    tables = {"mapping": mapping, "runs/1-a/mapping": mapping, "runs/1-a/state": FORMAT_1}
    for name, columns in (tables | {"runs/2-b/state/people": FORMAT_2}).items():
        (root / name).mkdir(parents=True)
        pq.write_table(pa.table(columns), root / name / "part-0.parquet")
    for run in root.glob("runs/*"):
        (run / "complete").touch()
    (root / "format.json").write_text('{"format_version": 2}')


def assert_erased(root):
    found = {str(file.parent.relative_to(root)): pq.read_table(file).to_pydict() for file in root.rglob("*.parquet")}
    mapping = {"source_id": ["bob"], "id": [1]}
    states = {"runs/1-a/state": ERASED_1, "runs/2-b/state/people": ERASED_2}
    assert found == {"mapping": mapping, "runs/1-a/mapping": mapping} | states
    assert not [file for file in root.rglob("*") if file.is_file() and b"ann" in file.read_bytes()]


def test_a_clusters_row_becomes_nobodys_and_any_other_goes(tmp_path):
    write_private(tmp_path)
    assert erasure.erase(files.folder(None, tmp_path), ["ann", " cat\r", "ann", ""]) == (2, 2, 4)
    assert_erased(tmp_path)


@pytest.mark.parametrize("position", [1, 2, 6, 8])
def test_an_erasure_that_is_cut_short_on_a_remote_store_loses_no_file(spark, tmp_path, monkeypatch, position):
    write_private(tmp_path)
    remote, renames, rename = HadoopFolder(f"file://{tmp_path}", spark), itertools.count(), HadoopFolder._rename

    def cut_short(*arguments):
        if next(renames) == position:
            raise KeyboardInterrupt
        rename(*arguments)

    monkeypatch.setattr(HadoopFolder, "_rename", cut_short)
    with pytest.raises(KeyboardInterrupt):
        erasure.erase(remote, ["ann", "cat"])
    with open_private(remote):
        assert [file.name for file in tmp_path.rglob("*part*")] == ["part-0.parquet"] * 4
    erasure.erase(remote, ["ann", "cat"])
    assert_erased(tmp_path)


def test_a_mistyped_folder_is_not_made(tmp_path):
    with pytest.raises(JobError, match="no private folder"):
        erasure.erase(files.folder(None, tmp_path / "privat"), ["ann"])
    assert not list(tmp_path.iterdir())
