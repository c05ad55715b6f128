"""The same code, and the same release, on PySpark 3.5 and over Spark Connect."""

import json
import sys
from pathlib import Path

import pytest

from benchmarks.processes import KMFC, conf, free_ports, run, started, wait_for_port
from benchmarks.standalone import spark_home
from kmfc_spark.report.closing import closing_lines
from tests.end_to_end.servers import needs
from tests.tiny_graph import release_contents

pytestmark = pytest.mark.platforms

CONNECT_CLIENT = """
import sys
import kmfc_spark
from pyspark.sql import SparkSession

port, job, root = sys.argv[1:]
spark = SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
nodes = spark.read.parquet(job.replace("job.toml", "nodes.parquet"))
settings = spark.conf.getAll
result = kmfc_spark.anonymize(spark, job, nodes=nodes, output=f"{root}/release", private=f"{root}/private")
print(type(result.nodes).__module__, result.nodes.count(), kmfc_spark.verify(spark, result.path).holds)
later = kmfc_spark.anonymize(spark, job, output=f"{root}/later", private=f"{root}/private")
assert later.manifest["series"]["number"] == 2
assert spark.conf.getAll == settings
"""


def test_pyspark_35(undisturbed, arguments, tmp_path):
    older = needs(Path(sys.prefix, "spark35"), "make test-platforms")
    events = tmp_path / "events"
    events.mkdir()
    run([*KMFC, *arguments, *conf({"spark.eventLog.enabled": "true", "spark.eventLog.dir": events})], PYTHONPATH=older)
    assert '"Spark Version":"3.5.' in next(events.glob("local-*")).read_text()
    assert release_contents(tmp_path / "release") == undisturbed.release

    output = run([*KMFC, "evaluate", *arguments[1:]], PYTHONPATH=older)
    metrics = json.loads((tmp_path / "private/metrics.json").read_text())
    assert metrics["utility"]["components"]["source"] == 1
    assert closing_lines(metrics, []).splitlines()[0] in output


def test_spark_connect(undisturbed, arguments, tmp_path):
    home, (port,) = spark_home(tmp_path / "spark"), free_ports(1)
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
    }
    server = [home / "bin/spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    variables = {"SPARK_HOME": home, "PYSPARK_PYTHON": sys.executable}
    with started([*server, *conf(settings), "spark-internal"], cwd=tmp_path, log=tmp_path / "server.log", **variables):
        wait_for_port(port)
        output = run([sys.executable, "-c", CONNECT_CLIENT, port, undisturbed.job, tmp_path], no_proxy="127.0.0.1")
    assert "pyspark.sql.connect.dataframe 120 True" in output
    assert release_contents(tmp_path / "release") == undisturbed.release
