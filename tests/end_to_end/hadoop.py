"""A real HDFS and YARN on loopback."""

import os
import sys
import venv
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.processes import free_ports, run, started, wait_until
from benchmarks.standalone import spark_home
from kmfc_spark.spark import jvm
from tests.end_to_end.servers import fetched_jars

# The version of the Hadoop client inside the pinned PySpark, and what its mini cluster expects to be given.
PACKAGES = [
    "org.apache.hadoop:hadoop-client-minicluster:3.4.2",
    "jakarta.xml.bind:jakarta.xml.bind-api:2.3.3",
    "junit:junit:4.13.2",
    "org.mockito:mockito-core:4.11.0",
    "org.bouncycastle:bcpkix-jdk18on:1.78.1",
    "org.slf4j:slf4j-reload4j:1.7.36",
]
ADDRESSES = [
    *(f"yarn.resourcemanager.{part}address" for part in ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")),
    *(f"yarn.nodemanager.{part}address" for part in ("", "localizer.", "webapp.")),
]


class Hadoop(NamedTuple):
    uri: str
    home: Path
    # For a client's process.
    variables: dict
    # Of the containers.
    logs: Path
    # The Python of the cluster's machines, which has no packages.
    python: Path

    def shell(self, *arguments):
        class_path = f"{self.variables['HADOOP_CONF_DIR']}{os.pathsep}{self.home}/jars/*"
        return run([jvm.java(), "-cp", class_path, "org.apache.hadoop.fs.FsShell", *arguments])


def write_site(file, settings):
    entries = (f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items())
    file.write_text(f"<configuration>{''.join(entries)}</configuration>")


@contextmanager
def hadoop_cluster(folder):
    jars = fetched_jars(folder, "hadoop-jars", ",".join(PACKAGES))
    home, site = spark_home(folder / "spark"), folder / "site"
    site.mkdir()
    venv.create(folder / "bare")
    name_node, *ports = free_ports(1 + len(ADDRESSES))
    uri = f"hdfs://127.0.0.1:{name_node}"
    write_site(site / "core-site.xml", {"fs.defaultFS": uri, "hadoop.tmp.dir": folder / "tmp"})
    write_site(site / "hdfs-site.xml", {"dfs.replication": 1, "dfs.namenode.acls.enabled": "true"})
    queue = {"root.queues": "default", "root.default.capacity": 100, "maximum-am-resource-percent": 1}
    write_site(site / "capacity-scheduler.xml", {f"yarn.scheduler.capacity.{name}": queue[name] for name in queue})
    node = {
        "hostname": "127.0.0.1",
        "resource.memory-mb": 16384,
        "vmem-check-enabled": "false",
        "local-dirs": folder / "local",
        "log-dirs": folder / "logs",
        "disk-health-checker.enable": "false",
        "env-whitelist": "JAVA_HOME,HADOOP_CONF_DIR,PATH,SPARK_LOCAL_IP,JAVA_TOOL_OPTIONS",
    }
    yarn = {name: f"127.0.0.1:{port}" for name, port in zip(ADDRESSES, ports, strict=True)}
    write_site(site / "yarn-site.xml", yarn | {f"yarn.nodemanager.{name}": value for name, value in node.items()})

    java_home = os.environ.get("JAVA_HOME") or jvm.java().parents[1]
    variables = {"SPARK_HOME": home, "HADOOP_CONF_DIR": site, "JAVA_HOME": java_home, "PYTHONPATH": ""}
    class_path = os.pathsep.join(map(str, [site, *jars]))
    opened = "--add-opens=java.base/java.lang=ALL-UNNAMED"
    command = [f"{java_home}/bin/java", opened, "-cp", class_path, Path(__file__).with_name("Hadoop.java"), name_node]
    with started(command, cwd=folder, log=folder / "hadoop.log", **variables) as server:
        wait_until(lambda: (folder / "ready").exists() or server.poll() is not None, "HDFS and YARN")
        assert server.poll() is None, (folder / "hadoop.log").read_text()
        yield Hadoop(uri, home, variables, folder / "logs", folder / f"bare/bin/python3.{sys.version_info.minor}")
