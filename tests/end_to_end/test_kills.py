"""Runs that are killed. A sample of the cases runs by default, and `make test-kills` runs all."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import kmfc_spark
from benchmarks.processes import KMFC, SUBMIT, TIMEOUT, conf, group_members, run, started, wait_until
from benchmarks.standalone import spark_home, standalone_cluster
from kmfc_spark.pipeline import STEPS
from tests.end_to_end.servers import lake_class_path, lake_client, s3_server
from tests.tiny_graph import add_people, file_bytes, files_that_leak, release_contents, remove_people

ALL = bool(os.environ.get("KMFC_ALL_KILLS"))
DOOMED = [sys.executable, Path(__file__).with_name("doomed_run.py")]
WORKING_STEPS = [step for step in STEPS if step != "publish"]

BEFORE_MANIFEST = [
    *(f"step:{step}" for step in WORKING_STEPS),
    "write:*/release/_unfinished",
    "write:*/run.json",
    "write:*/interrupted",
    "copy:*/release/nodes/*",
    "copy:*/release/edges/*",
    "write:*/release/manifest.json",
]
AFTER_MANIFEST = [
    "remove:*/private/mapping",
    "copy:*/private/mapping/*",
    "remove:*/runs/*/release",
    "remove:*/runs/*/state",
    "write:*/complete",
    "remove:*/release/_unfinished",
]


@pytest.fixture(scope="module")
def today(spark, undisturbed, tmp_path_factory):
    """The snapshot after the undisturbed run's, and the second release that it gives when nothing is killed."""
    root = tmp_path_factory.mktemp("today")
    remove_people(shutil.copytree(undisturbed.job.parent, root / "input"), 2)
    # Without newcomers a later release has nothing to cluster, and skips those steps.
    add_people(root / "input", 12)
    private = shutil.copytree(undisturbed.root / "private", root / "private")
    kmfc_spark.anonymize(spark, root / "input/job.toml", output=root / "release", private=private, quiet=True)
    return root


@pytest.mark.parametrize("point", BEFORE_MANIFEST + AFTER_MANIFEST if ALL else ["write:*/release/manifest.json"])
def test_a_killed_driver_loses_nothing_and_the_next_run_succeeds(spark, undisturbed, today, tmp_path, point):
    job, release = today / "input/job.toml", tmp_path / "release"
    private = shutil.copytree(undisturbed.root / "private", tmp_path / "private")
    (first_run,) = private.glob("runs/*")
    first_release, first_state = file_bytes(undisturbed.root / "release"), file_bytes(first_run / "state")
    lasting = {
        name: content
        for name, content in file_bytes(private).items()
        if name.startswith(("key", "runs/")) and "/state/" not in name
    }

    run([*DOOMED, point, "anonymize", job, "--output", release, "--private", private], status=-signal.SIGKILL)

    assert (release / "manifest.json").exists() == (point in AFTER_MANIFEST)
    if point in AFTER_MANIFEST:
        assert kmfc_spark.verify(spark, release).holds
    else:
        assert file_bytes(first_run / "state") == first_state
    assert lasting.items() <= file_bytes(private).items()
    assert list(private.glob("scratch/tmp*"))

    result = kmfc_spark.anonymize(spark, job, output=release, private=private, quiet=True)

    assert result.reused == (point in AFTER_MANIFEST)
    assert result.manifest["series"]["number"] == 2
    assert release_contents(release) == release_contents(today / "release")
    assert sorted(os.listdir(release)) == ["README.md", "edges", "manifest.json", "nodes"]
    assert file_bytes(undisturbed.root / "release") == first_release
    assert lasting.items() <= file_bytes(private).items()
    for table in ("mapping", "runs/*/state/people"):
        (made,), (expected,) = private.glob(table), (today / "private").glob(table)
        assert pq.read_table(made) == pq.read_table(expected)
    assert list(file_bytes(private / "scratch")) == ["_lock"]
    assert len(os.listdir(private / "runs")) == 2
    assert not list(private.glob("runs/*/scratch"))
    assert all(name == "private/key" or "mapping/" in name for name in files_that_leak(tmp_path))


def test_another_snapshot_continues_from_the_tables_that_a_kill_left(spark, undisturbed, today, tmp_path):
    private, release = tmp_path / "private", tmp_path / "release"
    job = ["anonymize", undisturbed.job, "--output", release, "--private", private]
    run([*DOOMED, "write:*/release/manifest.json", *job], status=-signal.SIGKILL)

    def values_by_person(nodes, mapping):
        rows = pq.read_table(nodes).to_pandas().merge(pq.read_table(mapping).to_pandas(), "left", "id")
        values = rows.groupby("cluster")["condition"].agg(lambda cells: sorted(map(str, cells)))
        return {row.source_id: values[row.cluster] for row in rows.dropna(subset="source_id").itertuples()}

    fetched = values_by_person(release / "nodes", next(private.glob("runs/*/mapping")))
    result = kmfc_spark.anonymize(spark, today / "input/job.toml", output=release, private=private, quiet=True)

    published = values_by_person(release / "nodes", private / "mapping")
    published = {person: values for person, values in published.items() if "-new-" not in person}
    assert len(published) == len(fetched) - 2
    assert published.items() <= fetched.items()
    assert result.manifest["series"]["number"] == 2


@pytest.mark.platforms
@pytest.mark.parametrize("steps", [STEPS[0::2], STEPS[1::2]] if ALL else [("cluster",)], ids="+".join)
def test_a_killed_executor_does_not_change_the_release(undisturbed, arguments, tmp_path, steps):
    cluster = {"spark.master": "local-cluster[2,1,2048]", "spark.ui.enabled": "false"}
    killed = {}
    with started([*KMFC, *arguments, *conf(cluster)], SPARK_HOME=spark_home(tmp_path / "spark")) as driver:

        def executors():
            return [pid for pid in group_members(driver, "CoarseGrainedExecutorBackend") if pid not in killed.values()]

        output = []
        for line in driver.stdout:
            output.append(line)
            step = line.partition("] ")[2].strip()
            if step in steps and step not in killed:
                wait_until(executors, "an executor")
                # The oldest has the most cached blocks and shuffle files to lose.
                killed[step] = min(executors())
                os.kill(killed[step], signal.SIGKILL)
        assert driver.wait(TIMEOUT) == 0, "".join(output)
    assert tuple(killed) == steps
    assert release_contents(tmp_path / "release") == undisturbed.release


@pytest.mark.skipif(not ALL, reason="`make test-kills` runs it")
def test_speculation_does_not_change_the_release(undisturbed, arguments, tmp_path):
    for name in ("cluster", "events"):
        (tmp_path / name).mkdir()
    eager = {"": "true", ".interval": "20ms", ".task.duration.threshold": "1ms", ".efficiency.enabled": "false"}
    settings = {f"spark.speculation{name}": value for name, value in eager.items()}
    settings |= {"spark.executor.cores": "1", "spark.eventLog.dir": tmp_path / "events"}
    settings |= {"spark.eventLog.enabled": "true", "spark.eventLog.compress": "false"}
    with standalone_cluster(tmp_path / "cluster") as (master, home):
        run([*SUBMIT, "--master", master, *conf(settings), "--", *arguments], SPARK_HOME=home)
    assert sum(log.count(b'"Speculative":true') for log in file_bytes(tmp_path / "events").values()) > 10
    assert release_contents(tmp_path / "release") == undisturbed.release


@pytest.mark.skipif(not ALL, reason="it waits out a dead run's lease; `make test-kills` runs it")
def test_a_driver_killed_while_it_publishes_to_s3_does_not_block_the_next(undisturbed, arguments, tmp_path):
    with s3_server(tmp_path) as s3:
        settings = s3 | {"spark.driver.extraClassPath": lake_class_path(tmp_path)}
        lake_client(settings, "upload_key", tmp_path / "private")
        on_s3 = [*arguments, "--output", "s3a://lake/release", "--private", "s3a://lake/private", *conf(settings)]
        run([*DOOMED, "write:*/release/manifest.json", *on_s3], status=-signal.SIGKILL)
        lake_client(settings, "download", tmp_path / "killed")
        run([*KMFC, *on_s3])
        lake_client(settings, "download", tmp_path / "finished")

    assert list(tmp_path.glob("killed/release/edges/*.parquet"))
    assert not (tmp_path / "killed/release/manifest.json").exists()
    assert len(list(tmp_path.glob("killed/*/_lock-*"))) == 2
    assert release_contents(tmp_path / "finished/release") == undisturbed.release
    assert not list(tmp_path.glob("finished/*/_*"))
    assert len(list(tmp_path.glob("finished/private/runs/*/run.json"))) == 1
