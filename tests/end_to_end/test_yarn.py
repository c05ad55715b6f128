"""scripts/submit.sh with conf/yarn.conf, on a real YARN and HDFS. `make test-platforms` runs these."""

import json
import re
import shutil

import psutil
import pytest

import kmfc_spark
from benchmarks.processes import KMFC, ROOT, SUBMIT, conf, free_ports, run
from tests import tiny_graph
from tests.end_to_end.hadoop import hadoop_cluster
from tests.tiny_graph import file_bytes, files_that_leak, release_contents

pytestmark = pytest.mark.platforms
USER = "publisher"


@pytest.fixture(scope="module")
def root(undisturbed, tmp_path_factory):
    """What goes into HDFS: two snapshots, and a private folder that holds only a key."""
    root = tmp_path_factory.mktemp("yarn")
    for day in ("first", "second"):
        shutil.copytree(undisturbed.job.parent, root / "lake" / day)
    tiny_graph.remove_people(root / "lake/second", 2)
    tiny_graph.private_with_key(root / "lake/private")
    for name in ("releases", "events"):
        (root / "lake" / name).mkdir()
    return root


@pytest.fixture(scope="module")
def hadoop(root):
    (root / "cluster").mkdir()
    with hadoop_cluster(root / "cluster") as cluster:
        (server,) = [child for child in psutil.Process().children() if "Hadoop.java" in " ".join(child.cmdline())]
        assert all(each.laddr.ip.endswith("127.0.0.1") for each in server.net_connections())
        # The private folder is the administrator's, and is shared by ACL.
        cluster.shell("-put", root / "lake", "/lake")
        cluster.shell("-chown", USER, "/lake/releases", "/lake/events")
        shared = f"user::rwx,user:{USER}:rwx,group::---,other::---"
        cluster.shell("-setfacl", "--set", f"{shared},default:user:{USER}:rwx", "/lake/private")
        (cluster.home / "conf").mkdir()
        site = {
            "spark.yarn.jars": f"local:{cluster.home}/jars/*",
            "spark.yarn.stagingDir": f"{cluster.uri}/lake/events/staging",
            "spark.pyspark.python": cluster.python,
            "spark.eventLog.enabled": "true",
            "spark.eventLog.compress": "false",
            "spark.eventLog.dir": f"{cluster.uri}/lake/events",
            "spark.sql.shuffle.partitions": "8",
        }
        (cluster.home / "conf/spark-defaults.conf").write_text("".join(f"{name} {site[name]}\n" for name in site))
        yield cluster


def submit(hadoop, root, mode, day, *more, status=0):
    lake = f"{hadoop.uri}/lake"
    small = {"spark.executor.instances": "1", "spark.executor.memory": "1g"}
    spark = ["--properties-file", ROOT / "conf/yarn.conf", "--deploy-mode", mode, *conf(small)]
    job = [root / f"lake/{day}/job.toml", "--output", f"{lake}/releases/{day}", "--private", f"{lake}/private"]
    inputs = [f"--set={table}.path={lake}/{day}/{table}.parquet" for table in ("nodes", "edges")]
    command = [*SUBMIT, *spark, "--", "anonymize", *job, *inputs, *more]
    return run(command, status=status, cwd=root, HADOOP_USER_NAME=USER, **hadoop.variables)


def test_a_series_is_published_in_client_and_in_cluster_mode_and_no_log_holds_a_value(hadoop, root, undisturbed, spark):
    first = submit(hadoop, root, "client", "first")
    second = submit(hadoop, root, "cluster", "second")
    assert re.search(r"Spark application application_\d+_\d+ on yarn", first)
    assert "Verified and published" in second

    hadoop.shell("-get", "/lake", root / "after")
    assert release_contents(root / "after/releases/first") == undisturbed.release
    private = shutil.copytree(undisturbed.root / "private", root / "local/private")
    kmfc_spark.anonymize(
        spark, root / "lake/second/job.toml", output=root / "local/second", private=private, quiet=True
    )
    assert release_contents(root / "after/releases/second") == release_contents(root / "local/second")

    # The site's settings turned the event logs on.
    assert len(list(root.glob("after/events/*application_*"))) == 2
    assert len(list(hadoop.logs.glob("*/*/stderr"))) == 4
    assert not files_that_leak(root / "after/events") | files_that_leak(hadoop.logs)
    assert tiny_graph.MARKER not in first + second
    assert not any("Running task" in log.read_text() for log in hadoop.logs.glob("*/*_000002/stderr"))
    assert f"user:{USER}:rwx\n" in hadoop.shell("-getfacl", "/lake/private")


def test_a_bad_job_in_cluster_mode_runs_once_and_its_status_and_message_come_back(hadoop, root):
    bad = ["--trial", "--set", "nodes.where=CAST(email AS int) > 0", "--status-file", f"file://{root}/status.json"]
    output = submit(hadoop, root, "cluster", "first", *bad, status=2)
    left = json.loads((root / "status.json").read_text())
    assert left["message"] in output
    attempts = {name.split("_")[3] for name in file_bytes(hadoop.logs / left["application_id"])}
    assert attempts == {"01"}
    hadoop.shell("-get", "/lake/events", root / "events")
    assert not files_that_leak(hadoop.logs) | files_that_leak(root / "events")
    assert tiny_graph.MARKER not in output


def test_a_name_node_that_is_down_is_worth_a_retry(undisturbed, tmp_path):
    private = f"hdfs://127.0.0.1:{free_ports(1)[0]}/private"
    output = run([*KMFC, "anonymize", undisturbed.job, "--output", tmp_path / "out", "--private", private], status=1)
    assert "a server cannot be reached" in output
