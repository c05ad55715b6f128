"""A private folder that is behind the releases around its output."""

import json

import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.series.forks import refuse_fork
from kmfc_spark.storage import files

SECOND = {"id": "ours", "number": 2}


def put(folder, series, run_id="another"):
    folder.mkdir(parents=True)
    (folder / "manifest.json").write_text(json.dumps({"run_id": run_id, "series": series}))


@pytest.mark.parametrize(
    ("last", "missed", "output"),
    [
        ("monday", "tuesday", "wednesday"),
        ("old/monday", "old/tuesday", "new/wednesday"),
        ("2026/12/31", "2027/01/31", "2027/02/28"),
        ("day=1/friends", "day=2/friends", "day=10/friends"),
    ],
)
@pytest.mark.parametrize("number", [2, 3])
def test_a_release_that_the_private_folder_missed_is_found(tmp_path, last, missed, output, number):
    put(tmp_path / last, {"id": "ours", "number": 1})
    arguments = files.folder(None, tmp_path / output), str(tmp_path / last), SECOND, "this"
    refuse_fork(*arguments)
    put(tmp_path / missed, {"id": "ours", "number": number})
    with pytest.raises(JobError, match=f"{missed} is release {number} of this series"):
        refuse_fork(*arguments)


def test_other_neighbours_do_not_matter(tmp_path):
    put(tmp_path / "other series", {"id": "theirs", "number": 9})
    put(tmp_path / "the very same", SECOND, run_id="this")
    put(tmp_path / "no series", None)
    put(tmp_path / "not ours", {})
    (tmp_path / "not ours/manifest.json").write_text("<html>")
    (tmp_path / "file").touch()
    refuse_fork(files.folder(None, tmp_path / "output"), None, SECOND, "this")
