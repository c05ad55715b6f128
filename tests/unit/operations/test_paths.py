"""No character of a path changes where data goes. tests/spark/test_lake_files.py has Spark's side."""

import locale
import os
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.storage import files
from kmfc_spark.storage.paths import refuse_unfit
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


@pytest.mark.parametrize(
    ("before", "is_mine", "has_acl", "after"),
    [(0o755, True, False, 0o700), (0o775, True, True, 0o770), (0o770, False, True, 0o770), (0o771, False, True, None)],
)
def test_only_ones_own_private_folder_is_changed(tmp_path, monkeypatch, before, is_mine, has_acl, after):
    tmp_path.chmod(before)
    if not is_mine:
        monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    monkeypatch.setattr(os, "listxattr", lambda path: ["system.posix_acl_access"] * has_acl, raising=False)
    with nullcontext() if after else pytest.raises(JobError, match="open to every user"):
        prepare(files.folder(None, tmp_path))
    assert tmp_path.stat().st_mode & 0o777 == (after or before)


def test_an_acl_that_the_folder_above_hands_down_lets_nobody_in(tmp_path, monkeypatch):
    tmp_path.chmod(0o775)
    names = ["system.posix_acl_access", "system.posix_acl_default"]
    monkeypatch.setattr(os, "listxattr", lambda path: names, raising=False)
    prepare(files.folder(None, tmp_path))
    assert tmp_path.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("spark", "path"), [(None, "/Volumes/main/lake/private"), (object(), "private")])
def test_what_cannot_work_on_databricks_is_refused_at_the_start(tmp_path, monkeypatch, spark, path):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    with pytest.raises(JobError, match="dedicated access mode"):
        refuse_unfit(files.folder(spark, tmp_path / path))
