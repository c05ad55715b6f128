"""A standalone Spark cluster on loopback."""

import json
import os
import urllib.request
import venv
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark

from benchmarks.processes import free_ports, started, wait_for_port, wait_until

LOOPBACK_CLIENT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def spark_home(folder):
    """A Spark installation made of links, so that its workers do not write into the pyspark package."""
    folder.mkdir()
    for part in ("bin", "jars", "python"):
        (folder / part).symlink_to(Path(pyspark.__file__).parent / part)
    # Without this file the launcher takes the folder for a source checkout.
    (folder / "RELEASE").touch()
    return folder


@contextmanager
def standalone_cluster(folder, workers=2, **variables):
    """A master and workers whose Python has no packages. Gives the master's URL and the workers' Spark home."""
    home = spark_home(folder / "spark")
    venv.create(folder / "bare")
    variables |= {
        "SPARK_HOME": home,
        "PATH": f"{folder / 'bare/bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": "",
        "SPARK_LOCAL_DIRS": folder / "local",
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    port, master_page, *worker_pages = free_ports(2 + workers)
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:

        def daemon(name, host, page, *arguments):
            command = [home / "bin/spark-class", f"org.apache.spark.deploy.{name}", "--host", host]
            log = folder / f"{name}-{page}.log"
            stack.enter_context(started([*command, "--webui-port", page, *arguments], cwd=folder, log=log, **variables))

        daemon("master.Master", "127.0.0.1", master_page, "--port", port)
        wait_for_port(port)
        # Spark tells machines apart by their addresses, and repeats a slow task only on another.
        for number, page in enumerate(worker_pages, 1):
            resources = ["--cores", 1, "--memory", "3g", "--work-dir", folder / f"work/{page}"]
            daemon("worker.Worker", f"127.0.0.{number}", page, *resources, url)
        status = f"http://127.0.0.1:{master_page}/json/"
        wait_until(lambda: json.load(LOOPBACK_CLIENT.open(status))["aliveworkers"] == workers, "the workers")
        yield url, home
