"""No character of a path changes where data goes. tests/spark/test_lake_files.py has Spark's side."""

import locale
import os
import tempfile
from pathlib import Path

import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.storage import files
from kmfc_spark.storage.private import prepare
from kmfc_spark.storage.spill import spill_folder


@pytest.mark.parametrize("name", ["Acme, Inc", "100%p", "a b'c"])
def test_spark_is_given_a_plain_path_into_the_private_folder(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with spill_folder(files.folder(None, tmp_path / name)) as spill:
        assert not set(spill) & set(", %'")
        assert Path(spill).resolve().parent == tmp_path / name
    assert not os.path.lexists(spill)
    assert os.listdir(tmp_path / name) == ["_lock"]


def test_a_private_folder_that_java_would_misread_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(locale, "getencoding", lambda: "ascii")
    with pytest.raises(JobError, match="cannot spell"):
        prepare(files.folder(None, tmp_path / "Zürich"))
    assert not os.listdir(tmp_path)


def test_python_and_hadoop_take_dots_after_a_link_alike(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "far/away")
    assert files.folder(None, f"/{tmp_path}/link/../private").uri == f"file://{tmp_path}/private"
