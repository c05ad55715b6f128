"""Builds the spark-submit command for scripts/submit.sh, and becomes it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

import archives

from kmfc_spark.cli.arguments import build_parser
from kmfc_spark.errors import JobError, KmfcError
from kmfc_spark.evaluation import jar
from kmfc_spark.job import load_job
from kmfc_spark.job.settings import Job
from kmfc_spark.spark import jvm
from kmfc_spark.storage.files import is_local

USAGE = "Usage: scripts/submit.sh [spark-submit options] -- anonymize JOB [kmfc options]"
# The options that this script reads, and the settings that they stand for.
OPTIONS = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--archives": "spark.archives",
    "--packages": "spark.jars.packages",
}
_JAVA_OPTIONS = "spark.driver.defaultJavaOptions"


def command_line(arguments: list[str]) -> list[str]:
    if "--" not in arguments:
        raise JobError(USAGE)
    split = arguments.index("--")
    spark_options, kmfc_arguments = arguments[:split], arguments[split + 1 :]
    # A bad command or job file is refused here, not after a wait in the cluster's queue.
    options = build_parser().parse_args(kmfc_arguments)
    job = _load(options) if "job" in options else None

    program = _spark_submit()
    given = _given_settings(spark_options, program)
    defaults = {"spark.app.name": f"kmfc {options.command}"}
    if not options.verbose:
        defaults["spark.log.level"] = "OFF"
    added = {name: value for name, value in defaults.items() if name not in given}
    lists = {"--packages": list(options.packages), "--archives": []}
    brings_graphframes = "graphframes" in " ".join([*spark_options, *given.values(), *options.packages])
    if options.command == "evaluate" and job and job.edges and not brings_graphframes:
        lists["--packages"].append(jar.coordinate(_spark_version(program)))

    driver_is_here = given.get("spark.submit.deployMode", "client") == "client"
    if driver_is_here:
        added["spark.pyspark.driver.python"] = sys.executable
    elif job:
        shipped, kmfc_arguments = _ship_job(job, options, kmfc_arguments)
        lists["--archives"].append(f"{shipped}#kmfc_job")

    master = given.get("spark.master", os.environ.get("MASTER", "local")).partition("[")[0]
    if master == "local":
        added["spark.pyspark.python"] = sys.executable
        if _JAVA_OPTIONS not in given:
            size = jvm.input_size(job.input_paths if job and options.command != "evaluate" else [])
            added[_JAVA_OPTIONS] = shlex.join(jvm.options(size, [*spark_options, *given.values()]))
    else:
        lists["--archives"] += [f"{archives.libraries()}#kmfc_libraries", f"{archives.code()}#kmfc_code"]
        added |= _cluster_python(given)

    # Later options win, so those that extend the user's come last.
    return [
        str(program),
        *spark_options,
        *(word for name, value in added.items() for word in ("--conf", f"{name}={value}")),
        *(
            word
            for option, values in lists.items()
            if values
            for word in (option, ",".join(filter(None, [given.get(OPTIONS[option]), *values])))
        ),
        str(archives.ROOT / "jobs" / "kmfc.py"),
        *kmfc_arguments,
    ]


def _load(options: Namespace) -> Job:
    if options.command == "check":
        return load_job(options.job, overrides=options.overrides, needs_output=False)
    return load_job(options.job, output=options.output, private=options.private, overrides=options.overrides)


def _spark_submit() -> Path:
    """The cluster's own if this machine has it, else the one in the pyspark package."""
    if home := os.environ.get("SPARK_HOME"):
        return Path(home, "bin", "spark-submit")
    if found := shutil.which("spark-submit"):
        return Path(found).resolve()
    package = find_spec("pyspark")
    if package is None or package.origin is None:
        raise KmfcError("spark-submit was not found: set SPARK_HOME, or run `make install`.")
    return Path(package.origin).parent / "bin" / "spark-submit"


def _spark_version(program: Path) -> str | None:
    """The version of the Spark that will run the job, which need not be this environment's."""
    core = next(program.parents[1].glob("jars/spark-core_*.jar"), None)
    return core.stem.split("-")[2] if core else None


def _given_settings(spark_options: list[str], program: Path) -> dict[str, str]:
    """The user's settings, ranked as spark-submit ranks them: options, then --conf, then the properties file."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--conf", "-c", action="append", default=[])
    parser.add_argument("--properties-file")
    for option, setting in OPTIONS.items():
        parser.add_argument(option, dest=setting)
    parsed = vars(parser.parse_known_args(spark_options)[0])
    site_file = Path(os.environ.get("SPARK_CONF_DIR", program.parents[1] / "conf"), "spark-defaults.conf")
    file = Path(parsed["properties_file"] or site_file)
    lines = file.read_text(encoding="utf-8").splitlines() if file.is_file() else []
    pairs = [re.match(r"\s*(spark\.[^\s=:]+)\s*[=:]?\s*(.*?)\s*$", line) for line in [*lines, *parsed["conf"]]]
    return {pair[1]: pair[2] for pair in pairs if pair} | {key: parsed[key] for key in OPTIONS.values() if parsed[key]}


def _cluster_python(given: dict[str, str]) -> dict[str, str]:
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
    for section, table in (("nodes", job.nodes), ("edges", job.edges)):
        if table and table.path:
            arguments += ["--set", f"{section}.path={table.path}"]
    if options.command != "check":
        if is_local(job.output.path) or is_local(job.output.private):
            # They would be written inside the driver's container, and the key and mapping lost with it.
            raise JobError("In cluster mode output.path and output.private must be URIs, such as hdfs:// or s3a://.")
        arguments += ["--output", job.output.path, "--private", job.output.private]
    return archives.job_files(files), arguments


def main() -> int:
    try:
        command = command_line(sys.argv[1:])
        # spark-submit from the pyspark package finds its home through this Python.
        os.execve(command[0], command, {**os.environ, "PYSPARK_DRIVER_PYTHON": sys.executable})
    except (KmfcError, OSError, subprocess.CalledProcessError) as error:
        print(f"kmfc: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, KmfcError) else 1


if __name__ == "__main__":
    raise SystemExit(main())
