"""Builds the spark-submit command for scripts/submit.sh, and runs it."""

import json
import os
import re
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import archives
from spark_home import OPTIONS, Settings, as_options, find_spark, given_settings, keeping_site_settings

from kmfc_spark.cli.arguments import build_parser
from kmfc_spark.errors import JobError, KmfcError
from kmfc_spark.evaluation import jar
from kmfc_spark.job import load_job
from kmfc_spark.job.locations import is_local
from kmfc_spark.job.settings import Job
from kmfc_spark.spark import jvm
from kmfc_spark.storage.private import STATUS

USAGE = "Usage: scripts/submit.sh [spark-submit options] -- anonymize JOB [kmfc options]"
_JAVA_OPTIONS = "spark.driver.defaultJavaOptions"


class Submission(NamedTuple):
    command: list[str]
    # Where a driver on another machine leaves its outcome, and the command that fetches it.
    status_file: str | None = None
    fetch_status: list[str] | None = None


def submission(arguments: list[str]) -> Submission:
    if "--" not in arguments:
        raise JobError(USAGE)
    split = arguments.index("--")
    spark_options, kmfc_arguments = arguments[:split], arguments[split + 1 :]
    # A bad command or job file is refused here, not after a wait in the cluster's queue.
    options = build_parser().parse_args(kmfc_arguments)
    job = _load(options) if "job" in options else None

    spark = find_spark()
    given = given_settings(spark_options, spark)
    master = given.get("spark.master", os.environ.get("MASTER", "local"))
    driver_is_here = given.get("spark.submit.deployMode", "client") == "client"
    # A vendor's spark-env.sh may choose another Java than this shell's.
    if driver_is_here and spark.version and not spark.site_file.with_name("spark-env.sh").exists():
        jvm.check_java(spark.version)
    added = {name: value for name, value in _defaults(options, master, driver_is_here).items() if name not in given}
    lists = {"--packages": list(options.packages), "--archives": []}
    brings_graphframes = "graphframes" in " ".join([*spark_options, *given.values(), *options.packages])
    if options.command == "evaluate" and job and job.edges and not brings_graphframes:
        lists["--packages"].append(jar.coordinate(spark.version, spark.home))

    status_file = None
    if driver_is_here:
        added["spark.pyspark.driver.python"] = sys.executable
    else:
        if master.startswith("k8s:") and "spark.kubernetes.file.upload.path" not in given:
            raise JobError("In cluster mode on Kubernetes, set spark.kubernetes.file.upload.path to a shared URI.")
        if job:
            shipped, kmfc_arguments = _ship_job(job, options, kmfc_arguments)
            lists["--archives"].append(f"{shipped}#kmfc_job")
        if status_file := options.status_file or _default_status_file(options, job):
            kmfc_arguments = [*kmfc_arguments, "--status-file", status_file]

    if jvm.is_local_master(master):
        added["spark.pyspark.python"] = sys.executable
        if _JAVA_OPTIONS not in given:
            size = jvm.input_size(job.input_paths if job and options.command != "evaluate" else [])
            added[_JAVA_OPTIONS] = shlex.join(jvm.options(size, [*spark_options, *given.values()]))
    else:
        lists["--archives"] += [f"{archives.libraries()}#kmfc_libraries", f"{archives.code()}#kmfc_code"]
        added |= _cluster_python(given) | (_cluster_java(given, spark_options) if spark.version else {})

    # Later options win, so those that extend the user's come last.
    start = [str(spark.submit), *keeping_site_settings(spark_options, spark)]
    command = [*start, *as_options(added)]
    for option, values in lists.items():
        if values:
            command += [option, ",".join(filter(None, [given.get(OPTIONS[option]), *values]))]
    command += [str(archives.ROOT / "jobs" / "kmfc.py"), *kmfc_arguments]
    if status_file is None:
        return Submission(command)
    # With the same options, a local Spark has the job's connectors and credentials.
    here = ["--master", "local[1]", "--deploy-mode", "client", "--conf", f"spark.pyspark.python={sys.executable}"]
    packages = ["--packages", ",".join(options.packages)] if options.packages else []
    reader = [str(archives.ROOT / "scripts" / "read_status.py"), status_file]
    return Submission(command, status_file, [*start, *packages, *here, *reader])


def _defaults(options: Namespace, master: str, driver_is_here: bool) -> Settings:
    defaults = {"spark.app.name": f"kmfc {options.command}"}
    if not options.verbose:
        defaults["spark.log.level"] = "OFF"
    if master == "yarn":
        # YARN would run a refused job again. The scheduler can tell from the exit status when a retry may help.
        defaults["spark.yarn.maxAppAttempts"] = "1"
    if master.startswith("k8s:") and driver_is_here and "KUBERNETES_SERVICE_HOST" in os.environ:
        # In a pod: executors find it by its address, and are removed with it.
        defaults["spark.kubernetes.driver.pod.name"] = socket.gethostname()
        defaults["spark.driver.host"] = socket.gethostbyname(socket.gethostname())
    return defaults


def _default_status_file(options: Namespace, job: Job | None) -> str | None:
    private = job.output.private if job and options.command != "check" else getattr(options, "private", None)
    name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(4)}.json"
    return f"{private.rstrip('/')}/{STATUS}/{name}" if private else None


def _load(options: Namespace) -> Job:
    if options.command == "check":
        return load_job(options.job, overrides=options.overrides, needs_output=False)
    return load_job(options.job, output=options.output, private=options.private, overrides=options.overrides)


def _cluster_java(given: Settings, spark_options: list[str]) -> Settings:
    """A batch job needs no short pauses, and the driver runs no loop that is worth optimizing.

    The site's and the user's options follow ours, and so win. Java refuses to start with two collectors.
    """
    has_collector = re.search(r"Use\w+GC", " ".join([*spark_options, *given.values()]))
    collector = [] if has_collector else ["-XX:+UseParallelGC"]
    ours = {"executor": [*collector, *jvm.FOR_LARGE_INPUT], "driver": [*collector, *jvm.QUICK_COMPILER]}
    names = {role: f"spark.{role}.defaultJavaOptions" for role in ours}
    return {name: " ".join([*ours[role], given.get(name, "")]).strip() for role, name in names.items()}


def _cluster_python(given: Settings) -> Settings:
    """The shipped libraries are built for this minor version of Python, so the cluster must run it too."""
    interpreter = given.get("spark.pyspark.python", f"python3.{sys.version_info.minor}")
    places = ("spark.executorEnv", "spark.yarn.appMasterEnv", "spark.kubernetes.driverEnv")
    return {
        "spark.pyspark.python": "./kmfc_code/python",
        **{f"{place}.KMFC_CLUSTER_PYTHON": interpreter for place in places},
    }


def _ship_job(job: Job, options: Namespace, kmfc_arguments: list[str]) -> tuple[Path, list[str]]:
    """Pack the job and hierarchy files for a driver on another machine, and restate the paths that were relative."""
    files = {"job.toml": Path(options.job)}
    arguments = list(kmfc_arguments)
    arguments[arguments.index(options.job)] = "kmfc_job/job.toml"
    for number, (column, path) in enumerate(job.nodes.hierarchies.items() if job.nodes else ()):
        if is_local(path):
            name = f"hierarchy-{number}-{Path(path).name}"
            files[name] = Path(path)
            arguments += ["--set", f"nodes.hierarchies.{column}=kmfc_job/{name}"]
    for section, table in job.tables.items():
        if table.path:
            arguments += ["--set", f"{section}.path={table.path}"]
    if options.command != "check":
        if is_local(job.output.path) or is_local(job.output.private):
            # They would be written inside the driver's container, and the key and mapping lost with it.
            raise JobError("In cluster mode output.path and output.private must be URIs, such as hdfs:// or s3a://.")
        arguments += ["--output", job.output.path, "--private", job.output.private]
    return archives.job_files(files), arguments


def _run_elsewhere(submitted: Submission, environment: dict[str, str]) -> int:
    """Of a driver in the cluster, spark-submit tells at most whether it failed."""
    print(f"kmfc: The driver will leave its outcome in {submitted.status_file}", file=sys.stderr, flush=True)
    with subprocess.Popen(submitted.command, env=environment) as process:
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    fetched = subprocess.run(submitted.fetch_status or [], env=environment, capture_output=True, text=True)
    if fetched.returncode:
        raise KmfcError(
            f"No outcome can be read from {submitted.status_file}. The driver died or still runs, or this machine "
            "cannot reach that store. See the application's log."
        )
    outcome = json.loads(next(line for line in fetched.stdout.splitlines() if line.startswith('{"status"')))
    print(outcome["message"], file=sys.stderr if outcome["status"] else sys.stdout)
    return int(outcome["status"])


def main() -> int:
    try:
        submitted = submission(sys.argv[1:])
        # spark-submit from the pyspark package finds its home through this Python.
        environment = {**os.environ, "PYSPARK_DRIVER_PYTHON": sys.executable}
        if submitted.status_file:
            return _run_elsewhere(submitted, environment)
        os.execve(submitted.command[0], submitted.command, environment)
    except (KmfcError, OSError, subprocess.CalledProcessError) as error:
        print(f"kmfc: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, KmfcError) else 1


if __name__ == "__main__":
    raise SystemExit(main())
