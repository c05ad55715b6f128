"""Hadoop's side of the lake, on its local file system. tests/end_to_end/test_clusters.py does the same on S3."""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from kmfc_spark.errors import JobError, KmfcError
from kmfc_spark.storage import files, lock
from kmfc_spark.storage.files import HadoopFolder
from kmfc_spark.storage.paths import confirm_reach
from kmfc_spark.storage.release import copy_table, read_table, write_table


@pytest.fixture
def remote(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 4.0)
    return HadoopFolder(f"file://{tmp_path}", spark)


def test_files_round_trip_and_are_replaced_whole(remote, tmp_path):
    inner = remote / "a b%20[c]"
    assert inner.entries() == {}
    inner.create(owner_only=True)
    inner.write("file", b"first")
    inner.write("file", bytes(range(256)))
    assert inner.read("file") == (tmp_path / "a b%20[c]/file").read_bytes() == bytes(range(256))
    assert (inner.read_end("file", 2), len(inner.read_end("file", 300))) == (bytes([254, 255]), 256)
    with pytest.raises(NotADirectoryError):
        (inner / "file").entries()
    assert {name: entry.size for name, entry in inner.entries().items()} == {"file": 256}
    assert (tmp_path / "a b%20[c]").stat().st_mode & 0o777 == 0o700
    remote.remove("a b%20[c]")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("step", range(4))
def test_a_file_whose_replacement_is_cut_short_is_not_lost(remote, tmp_path, monkeypatch, step):
    remote.write("run.json", b"old")
    steps = itertools.count()

    def cut_short(operation):
        def cut(*arguments):
            if next(steps) == step:
                raise KeyboardInterrupt
            return operation(*arguments)

        return cut

    for name in ("_rename", "_delete"):
        monkeypatch.setattr(HadoopFolder, name, cut_short(getattr(HadoopFolder, name)))
    with pytest.raises(KeyboardInterrupt):
        remote.write("run.json", b"new")
    assert "run.json" in remote.entries()
    assert remote.read("run.json") in (b"old", b"new")
    remote.settle()
    assert os.listdir(tmp_path) == ["run.json"]


@pytest.mark.parametrize("name", ["Acme, Inc", "a%p%41#b?c${user.name}", "{a,b}[c]*\\", "12:30 'x' \"y\"", "Zürich\n"])
def test_spark_writes_to_a_folder_of_any_name(spark, tmp_path, name):
    confirm_reach(files.folder(spark, tmp_path / name))
    assert os.listdir(tmp_path) == [name]


def test_a_folder_that_the_executors_do_not_share_is_found_before_any_data_is_written(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "uri", lambda path: f"file://{tmp_path}/theirs")
    with pytest.raises(JobError, match="do not write to the same"):
        confirm_reach(files.folder(spark, tmp_path / "the driver's"))


def test_a_table_keeps_its_partitions_and_row_order(spark, tmp_path):
    table = spark.range(0, 36, 1, 12).selectExpr("(id * 17) % 37 AS id")
    staged, published = (files.folder(spark, tmp_path / name) for name in ("staged", "day [1] *{x}%41"))
    spark.conf.set("spark.sql.files.maxRecordsPerFile", 1)
    try:
        write_table(table, staged)
    finally:
        spark.conf.unset("spark.sql.files.maxRecordsPerFile")
    copy_table(staged, published)
    parts = [pq.read_table(published.path + "/" + name)["id"].to_pylist() for name in sorted(published.entries())]
    assert parts == [[row * 17 % 37 for row in range(start, start + 3)] for start in range(0, 36, 3)]
    assert read_table(published).count() == 36


def test_of_runs_that_start_together_one_gets_the_lease(remote):
    refused = threading.Semaphore(0)

    def contend(_):
        try:
            with lock.locked(remote) as confirm:
                assert all(refused.acquire(timeout=30) for _ in range(2))
                confirm()
        except KmfcError as error:
            refused.release()
            return str(error)[:22]
        return "held"

    with ThreadPoolExecutor(3) as runs:
        assert sorted(runs.map(contend, range(3))) == ["Another run is working", "Another run is working", "held"]
    assert remote.entries() == {}


def test_a_dead_runs_lease_is_waited_out(remote, tmp_path):
    dead = tmp_path / "_lock-dead"
    dead.touch()
    renewed = time.time() - 3
    os.utime(dead, (renewed, renewed))
    with lock.locked(remote):
        assert time.time() > renewed + lock.LEASE_SECONDS
        assert not dead.exists()


def test_a_run_whose_lease_was_taken_stops(remote, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 600.0)
    with lock.locked(remote) as confirm:
        next(tmp_path.glob("_lock-*")).unlink()
        with pytest.raises(KmfcError, match="lost its lock"):
            confirm()
