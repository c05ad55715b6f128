"""scripts/submit.sh, with real executors, Delta and S3."""

import os
import subprocess
import sys

import pytest

from benchmarks.processes import ROOT, SUBMIT, conf, run
from benchmarks.standalone import spark_home, standalone_cluster
from tests import tiny_graph
from tests.end_to_end.servers import lake_class_path, lake_client, s3_server
from tests.tiny_graph import file_bytes, files_that_leak, release_contents

pytestmark = pytest.mark.platforms

FAILING_TASK = """
import sys
from kmfc_spark.spark.session import start_session

spark = start_session({"spark.ui.enabled": "false"}, master="local-cluster[1,1,2048]", verbose=sys.argv[1] == "True")
spark.range(1).selectExpr("raise_error(concat('a value of row ', id))").collect()
"""


def test_local_cluster_gives_the_release_of_local_mode(undisturbed, arguments, tmp_path):
    command = [*SUBMIT, "--master", "local-cluster[2,1,2048]", "--", *arguments]
    run(command, SPARK_HOME=spark_home(tmp_path / "spark"))
    assert release_contents(tmp_path / "release") == undisturbed.release


@pytest.mark.parametrize("verbose", [False, True])
def test_an_executors_log_quotes_a_failed_row_only_if_verbose(tmp_path, verbose):
    run([sys.executable, "-c", FAILING_TASK, verbose], status=1, SPARK_HOME=spark_home(tmp_path / "spark"))
    logs = "".join(log.read_text() for log in tmp_path.glob("spark/work/*/*/stderr"))
    assert "Successfully created connection" in logs
    assert ("a value of row 0" in logs) == verbose


def test_the_jobs_exit_status_comes_back(undisturbed, tmp_path):
    command = [*SUBMIT, "--properties-file", ROOT / "conf/local.conf", "--", "verify", undisturbed.root / "release"]
    assert "kmfc: The promise does not hold:\n  K: clusters with fewer than 50 nodes" in run(
        [*command, "-k", "50"], status=3
    )


def test_bare_workers_publish_from_delta_to_s3(undisturbed, tmp_path):
    for name in ("s3", "cluster", "events"):
        (tmp_path / name).mkdir()
    class_path = lake_class_path(tmp_path)
    with s3_server(tmp_path / "s3") as s3, standalone_cluster(tmp_path / "cluster") as (master, home):
        bare_python = tmp_path / f"cluster/bare/bin/python3.{sys.version_info.minor}"
        assert subprocess.run([bare_python, "-I", "-c", "import numpy"], capture_output=True).returncode == 1
        settings = s3 | {
            "spark.driver.extraClassPath": class_path,
            "spark.executor.extraClassPath": class_path,
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.databricks.delta.snapshotPartitions": "1",
        }
        lake_client(settings, "upload_input", undisturbed.job.parent, tiny_graph.private_with_key(tmp_path / "key"))

        observed = settings | {
            "spark.executor.cores": "1",
            "spark.eventLog.enabled": "true",
            "spark.eventLog.compress": "false",
            "spark.eventLog.dir": tmp_path / "events",
            "spark.executorEnv.NUMBA_DEBUG_CACHE": "1",
        }
        cluster = ["--properties-file", ROOT / "conf/standalone.conf", "--master", master, *conf(observed)]
        today = ["nodes.path=s3a://lake/people", "nodes.format=delta", "nodes.version=0"]
        places = ["--output", "s3a://lake/release", "--private", "s3a://lake/private"]
        job = ["anonymize", undisturbed.job, *places, *(f"--set={setting}" for setting in today)]
        output = run([*SUBMIT, *cluster, "--", *job], SPARK_HOME=home, cwd=tmp_path)

        lake_client(settings, "download", tmp_path / "bucket")

    assert release_contents(tmp_path / "bucket/release") == undisturbed.release
    assert {name.partition("/")[0] for name in file_bytes(tmp_path / "bucket/release")} == {
        "nodes",
        "edges",
        "README.md",
        "manifest.json",
    }
    assert all(name == "private/key" or "mapping/" in name for name in files_that_leak(tmp_path / "bucket"))

    logs = [path.read_text() for path in tmp_path.glob("cluster/work/*/*/*/stderr")]
    assert len(logs) == 2
    assert any("[cache] data loaded" in log for log in logs)
    assert not any("[cache] data saved" in log for log in logs)
    assert not any(secret in text for secret in (tiny_graph.MARKER, tiny_graph.KEY) for text in [output, *logs])
    assert os.listdir(tmp_path / "events")
    assert not files_that_leak(tmp_path / "events") | files_that_leak(tmp_path / "cluster/local")
