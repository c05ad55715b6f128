"""A real S3 server, and the jars for Delta and S3."""

import json
import os
import shutil
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.processes import conf, free_ports, run, started, wait_for_port
from benchmarks.standalone import LOOPBACK_CLIENT, spark_home

ACCESS_KEY, SECRET_KEY = "made-up-access-key", "made-up-secret-key"
BUCKET = "lake"
# hadoop-aws must have the version of the Hadoop client inside the pinned PySpark.
LAKE_PACKAGES = "org.apache.hadoop:hadoop-aws:3.4.2,io.delta:delta-spark_4.1_2.13:4.1.0"
CENTRAL_ONLY = """<ivysettings>
  <settings defaultResolver="central"/>
  <resolvers><ibiblio name="central" m2compatible="true"/></resolvers>
</ivysettings>"""


def needs(path, how):
    """Skip a test for which something is not installed, except in CI, which installs everything."""
    if not path or not os.path.exists(path):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs `{how}`")
    return path


def fetched_jars(folder, name, packages):
    """They are fetched once, into the environment."""
    ivy = Path(sys.prefix, name)
    (folder / "ivy.xml").write_text(CENTRAL_ONLY)
    settings = {
        "spark.jars.packages": packages,
        "spark.jars.ivy": ivy,
        "spark.jars.ivySettings": folder / "ivy.xml",
    }
    receipt = ivy / "resolved"
    if not receipt.exists() or receipt.read_text() != packages:
        shutil.rmtree(ivy / "jars", ignore_errors=True)
        (folder / "nothing.py").touch()
        home = spark_home(folder / "resolver")
        command = [home / "bin/spark-submit", *conf(settings), folder / "nothing.py"]
        run(command, SPARK_HOME=home, PYSPARK_PYTHON=sys.executable)
        receipt.write_text(packages)
    return sorted(ivy.glob("jars/*.jar"))


def lake_class_path(folder):
    """On a class path, the jars are not copied to each executor."""
    jars = fetched_jars(folder, "lake-jars", LAKE_PACKAGES)
    # Spark has its own logging and JSON libraries, and a class path entry would come before them.
    return os.pathsep.join(str(jar) for jar in jars if jar.name.startswith(("io.", "software.", "org.apache.hadoop")))


def lake_client(settings, action, *folders):
    script = Path(__file__).with_name("lake_client.py")
    run([sys.executable, script, json.dumps(settings), action, *folders], cwd=folders[-1].parent)


@contextmanager
def s3_server(folder):
    """SeaweedFS with one bucket. Gives the Spark settings that reach it, and nothing else, with made-up keys."""
    program = needs(shutil.which("weed") or Path(sys.prefix, "s3/bin/weed"), "make s3-server")
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(program, "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-filer.localSocket=f.sock", "-s3.localSocket=s.sock"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=32", *(f"-{name}={port}" for name, port in ports.items())),
    ]
    with started(command, cwd=folder, log=folder / "s3.log"):
        wait_for_port(ports["s3.port"])
        make_bucket = urllib.request.Request(f"http://127.0.0.1:{ports['filer.port']}/buckets/{BUCKET}/", method="POST")
        LOOPBACK_CLIENT.open(make_bucket).close()
        settings = {
            "endpoint": f"http://127.0.0.1:{ports['s3.port']}",
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            "connection.ssl.enabled": "false",
            # The only provider: S3A's default chain ends at the cloud's instance metadata service.
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": ACCESS_KEY,
            "secret.key": SECRET_KEY,
        }
        yield {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items()}
