"""Publishing and the private folder, on stand-in table files. No step here looks inside a table."""

import itertools
import json
import multiprocessing
import os
import signal
import stat

import pytest

from kmfc_spark.errors import JobError, KmfcError
from kmfc_spark.storage import files
from kmfc_spark.storage.files import LocalFolder
from kmfc_spark.storage.lock import locked
from kmfc_spark.storage.private import open_private
from kmfc_spark.storage.publishing import reserve
from kmfc_spark.storage.spill import spill_folder


def folder(path):
    return files.folder(None, path)


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def publish(root, name, *, trial=False, series="first"):
    """The pipeline's dealings with the lake, for a release whose every file holds its name."""
    output = folder(root / name)
    with open_private(folder(root / "private")) as private, reserve(output) as destination:
        private.key()
        if destination is None:
            return
        if (interrupted := private.interrupted()) and interrupted.record["run_id"] == name:
            private.publish(*interrupted, destination)
            private.recover()
            return
        with private.new_run() as run:
            for table in (
                run.staged / "nodes",
                run.staged / "edges",
                run.mapping,
                run.scratch,
                *([] if trial else [run.state]),
            ):
                table.create()
                for part in ("part-0-x.parquet", "part-1-x.parquet", "_SUCCESS"):
                    table.write(part, name.encode())
            run.staged.write("README.md", name.encode())
            record = {"run_id": name, "trial": trial, "series": {"id": series}, "manifest": {"run_id": name}}
            run.save(record | {"output": None if trial else output.path}, name)
            if trial:
                run.staged.write_json("manifest.json", {"run_id": name})
            else:
                private.publish(run, record, destination)


def table_of(name):
    return {f"part-0000{part}.parquet": name.encode() for part in (0, 1)}


def assert_whole(root, name):
    assert json.loads((root / name / "manifest.json").read_text()) == {"run_id": name}
    assert contents(root / name / "nodes") == contents(root / name / "edges") == table_of(name)
    assert (root / name / "README.md").read_text() == name


def kept_mappings(root):
    return [path.read_text() for path in sorted(root.glob("private/runs/*/mapping/part-0-x.parquet"))]


def kept_states(root):
    return [path.read_text() for path in sorted(root.glob("private/runs/*/state/part-0-x.parquet"))]


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    return child.exitcode


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_the_disk():
    raise OSError(28, "No space left on device")


def publish_with_fault(root, fault, position):
    """Exits with 0 only if the run had no write at that position."""
    writes = itertools.count()

    def with_fault(operation):
        def faulty(*arguments, **options):
            if next(writes) == position:
                if any(root.glob("tuesday/*/*")):
                    (root / "fetched").touch()
                fault()
            return operation(*arguments, **options)

        return faulty

    for name in ("create", "write", "copy", "remove"):
        setattr(LocalFolder, name, with_fault(getattr(LocalFolder, name)))
    os.replace = with_fault(os.replace)
    try:
        publish(root, "tuesday")
    finally:
        os._exit(int(next(writes) > position))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("fault", [die, fill_the_disk])
def test_a_fault_before_any_write_loses_nothing_and_the_next_run_finishes(tmp_path, fault, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    outcomes = set()
    for position in itertools.count():
        root = tmp_path / str(position)
        publish(root, "monday")
        key = (root / "private/key").read_bytes()
        if in_child(lambda: publish_with_fault(root, fault, position)) == 0:  # noqa: B023
            break

        assert_whole(root, "monday")
        published = (root / "tuesday/manifest.json").exists()
        exposed = (root / "fetched").exists()
        outcomes.add((exposed, published))
        if published:
            assert_whole(root, "tuesday")
            assert kept_mappings(root) == ["monday", "tuesday"]
        elif fault is fill_the_disk:
            assert contents(root / "tuesday") == {}

        with open_private(folder(root / "private")) as private:
            latest = next(private.releases())[1]["run_id"]
        assert latest == "tuesday" or not exposed
        assert kept_states(root) == ["monday"] * (not published) + ["tuesday"] * (latest == "tuesday")
        assert not list(root.glob("private/runs/*/scratch"))
        assert contents(root / "private/mapping") == table_of("tuesday" if published else "monday")

        publish(root, "tuesday")
        assert_whole(root, "tuesday")
        assert sorted(os.listdir(root / "tuesday")) == ["README.md", "edges", "manifest.json", "nodes"]
        assert sorted(os.listdir(root / "private")) == ["format.json", "key", "mapping", "report.html", "runs"]
        assert kept_mappings(root) == ["monday", "tuesday"]
        assert contents(root / "private/mapping") == table_of("tuesday")
        assert (root / "private/report.html").read_text() == "tuesday"
        assert (root / "private/key").read_bytes() == key
        assert not list(root.glob("private/runs/*/release"))
    assert outcomes == {(False, False), (True, True), (True, False)}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_tables_that_a_kill_left_at_the_output_stay_known_after_they_are_removed(tmp_path):
    def die_before_the_manifest():
        write = LocalFolder.write
        LocalFolder.write = lambda self, name, content: die() if name == "manifest.json" else write(self, name, content)
        publish(tmp_path, "tuesday")

    publish(tmp_path, "monday")
    in_child(die_before_the_manifest)
    with open_private(folder(tmp_path / "private")), reserve(folder(tmp_path / "tuesday")):
        assert not list(tmp_path.glob("tuesday/*/*"))
    with open_private(folder(tmp_path / "private")) as private:
        assert private.interrupted()[1]["run_id"] == "tuesday"
    assert contents(tmp_path / "private/mapping") == table_of("monday")

    publish(tmp_path, "wednesday")
    assert kept_states(tmp_path) == ["wednesday"]
    assert not list(tmp_path.glob("private/runs/*/release"))


def test_a_release_that_was_moved_after_a_kill_counts_as_published(tmp_path):
    publish(tmp_path, "monday")
    next(tmp_path.glob("private/runs/*/complete")).unlink()
    (tmp_path / "monday").rename(tmp_path / "archive")
    with open_private(folder(tmp_path / "private")) as private:
        assert next(private.releases())[1]["run_id"] == "monday"
    publish(tmp_path, "tuesday")
    assert kept_mappings(tmp_path) == ["monday", "tuesday"]


def test_a_trial_replaces_the_last_trial_and_leaves_releases_alone(tmp_path):
    publish(tmp_path, "monday")
    publish(tmp_path, "first trial", trial=True)
    publish(tmp_path, "second trial", trial=True)
    assert kept_mappings(tmp_path) == ["monday", "second trial"]
    assert contents(tmp_path / "private/mapping") == table_of("monday")
    assert kept_states(tmp_path) == ["monday"]


def test_a_trials_evaluation_holds_for_the_release_that_it_becomes_and_for_no_other(tmp_path):
    publish(tmp_path, "monday", trial=True)
    with open_private(folder(tmp_path / "private")) as private:
        private.save_evaluation({"run_id": "monday"}, "evaluated")
    publish(tmp_path, "monday")
    assert json.loads((tmp_path / "private/metrics.json").read_text()) == {"run_id": "monday"}
    publish(tmp_path, "tuesday")
    assert not (tmp_path / "private/metrics.json").exists()
    assert (tmp_path / "private/evaluations/monday/metrics.json").exists()


def test_each_series_keeps_its_latest_state_only(tmp_path):
    for name, series in (("monday", "old"), ("tuesday", "old"), ("wednesday", "new"), ("thursday", "new")):
        publish(tmp_path, name, series=series)
    assert kept_states(tmp_path) == ["tuesday", "thursday"]


@pytest.mark.parametrize("taken", ["monday", "private"])
def test_a_folder_in_other_use_is_refused_and_untouched(tmp_path, taken):
    (tmp_path / taken / "nodes").mkdir(parents=True)
    (tmp_path / taken / "nodes/people.csv").write_text("mine")
    mode = (tmp_path / taken).stat().st_mode
    with pytest.raises(JobError, match="new or empty folder"):
        publish(tmp_path, "monday")
    assert contents(tmp_path / taken) == {"nodes/people.csv": b"mine"}
    assert (tmp_path / taken).stat().st_mode == mode


def test_a_private_folder_of_another_format_is_refused(tmp_path):
    publish(tmp_path, "monday")
    (tmp_path / "private/format.json").write_text('{"format_version": 3}')
    with pytest.raises(JobError, match="format 1 or 2"):
        publish(tmp_path, "tuesday")


def test_a_private_folder_of_format_1_opens_and_is_marked_only_when_asked(tmp_path):
    publish(tmp_path, "monday")
    (tmp_path / "private/format.json").write_text('{"format_version": 1}')
    with open_private(folder(tmp_path / "private")) as private:
        assert private.folder.read_json("format.json") == {"format_version": 1}
        private.upgrade()
        assert private.folder.read_json("format.json") == {"format_version": 2}


def test_each_private_folder_has_its_own_key_and_only_its_owner_can_enter(tmp_path):
    for root in (tmp_path / "a", tmp_path / "b"):
        publish(root, "monday")
        assert stat.S_IMODE((root / "private").stat().st_mode) == 0o700
    assert (tmp_path / "a/private/key").read_text() != (tmp_path / "b/private/key").read_text()


def test_a_truncated_key_is_refused(tmp_path):
    publish(tmp_path, "monday")
    (tmp_path / "private/key").write_text("abc")
    with pytest.raises(JobError, match="Restore"):
        publish(tmp_path, "tuesday")


@pytest.mark.parametrize("shared", ["monday", "private"])
def test_the_second_of_two_overlapping_runs_says_why_it_stops(tmp_path, shared):
    (tmp_path / shared).mkdir()
    with locked(folder(tmp_path / shared)) as confirm:
        with pytest.raises(KmfcError, match=f"Another run is working in .*{shared}"):
            publish(tmp_path, "monday")
        confirm()
    publish(tmp_path, "monday")
    assert_whole(tmp_path, "monday")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_spill_of_a_dead_process_is_removed_and_that_of_a_live_one_is_not(tmp_path):
    def spill_and_die():
        with spill_folder(folder(tmp_path)):
            die()

    in_child(spill_and_die)
    (dead,) = tmp_path.glob("tmp*")
    with spill_folder(folder(tmp_path)) as live, spill_folder(folder(tmp_path)):
        assert os.path.isdir(live)
        assert not dead.exists()
    assert not list(tmp_path.glob("tmp*"))
