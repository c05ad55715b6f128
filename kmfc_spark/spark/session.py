"""Starts the Spark session of a command. Whatever spark-submit or spark-defaults.conf sets wins over this file."""

import logging
import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from kmfc_spark.errors import KmfcError
from kmfc_spark.spark import bridge, jvm

# Spark already runs one task on each core.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Otherwise glibc hands each large array back to the kernel, which must clear the pages again for the next.
REUSED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}

DEFAULTS = {
    "spark.sql.session.timeZone": "UTC",
    # Otherwise each column expression costs a walk up the Python stack and several calls into the JVM.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # The driver collects arrays by node, which pass Spark's limit of 1 GB at some 100M nodes.
    "spark.driver.maxResultSize": "0",
    # With any other limit, Spark 4 measures an Arrow batch again after each row. Batches end at 10,000 rows anyway.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    "spark.executor.defaultJavaOptions": " ".join(jvm.FOR_LARGE_INPUT),
    **{f"spark.executorEnv.{name}": value for name, value in (ONE_THREAD | REUSED_MEMORY).items()},
}

LOCAL_DEFAULTS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.executorEnv.PYTHONPATH": str(Path(__file__).with_name("worker_site")),
    # Over TCP each Python task waits 40 ms for a delayed acknowledgement. Spark 3.5 ignores this.
    "spark.python.unix.domain.socket.enabled": "true",
    # A socket's path is limited to about 100 bytes, which a site's own temporary folder can exceed.
    "spark.python.unix.domain.socket.dir": "/tmp",
    # Each map task opens a file for each partition, and 200 of them suit a cluster.
    "spark.sql.shuffle.partitions": str(8 * (os.cpu_count() or 1)),
}

# A Spark 4 executor that was named no log settings loads these a second time, which undoes `spark.log.level`.
_NAMED_LOG_SETTINGS = "-Dlog4j2.configurationFile=classpath:org/apache/spark/log4j2-defaults.properties"

# Up to this size of input, some 100,000 short rows, compiling Spark's expressions takes longer than interpreting them.
INTERPRETED_BYTES = 1 << 20


def start_session(
    settings: Mapping[str, str] | None = None,
    *,
    master: str | None = None,
    spill: str | None = None,
    input_bytes: float | None = None,
    verbose: bool = False,
) -> SparkSession:
    """Join the JVM that spark-submit started, or start a local one that is sized for this machine.

    `spill` is a local folder for this process's shuffle and cache files. With `input_bytes`, as
    `jvm.input_size` gives it, a local Spark is tuned for that size.
    """
    conf = SparkConf(loadDefaults=False).setAll(list((settings or {}).items()))
    if master:
        conf.setMaster(master)
    # Only a running JVM can say what its launcher set, so the defaults come second.
    if is_submitted():
        bridge.start_jvm(SparkContext)
    else:
        given = (settings or {}).values()
        _launch(conf, [] if input_bytes is None else jvm.options(input_bytes, given, spill), verbose)
    merged = SparkConf().setAll(conf.getAll())
    defaults = dict(DEFAULTS)
    if is_local := jvm.is_local_master(merged.get("spark.master", "local")):
        defaults |= LOCAL_DEFAULTS
        if input_bytes is not None and input_bytes <= INTERPRETED_BYTES:
            defaults["spark.sql.codegen.factoryMode"] = "NO_CODEGEN"
    if spill:
        defaults["spark.local.dir"] = spill
    if not verbose:
        # Spark's messages about a failed task can quote the row that it failed on.
        defaults |= {"spark.log.level": "OFF", "spark.executor.syncLogLevel.enabled": "true"}
        _silence_error_logs()
    for name, value in defaults.items():
        merged.setIfMissing(name, value)
    if not verbose:
        options = "spark.executor.defaultJavaOptions"
        merged.set(options, f"{_NAMED_LOG_SETTINGS} {merged.get(options)}")
    if not is_local:
        logging.getLogger("kmfc_spark").info("Asking %s for an application", merged.get("spark.master"))
    return SparkSession.builder.config(conf=merged).getOrCreate()


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _launch(conf: SparkConf, java_options: Sequence[str], verbose: bool) -> None:
    jvm.check_java()
    # The launcher ranks these variables below every Spark setting.
    launch = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_DRIVER_MEMORY": jvm.heap_size()}
    for name, value in (launch | ONE_THREAD).items():
        os.environ.setdefault(name, value)
    conf.setIfMissing("spark.app.name", "kmfc").setIfMissing("spark.ui.showConsoleProgress", "false")
    try:
        with _launcher_options(java_options), nullcontext() if verbose else _silenced_children():
            bridge.start_jvm(SparkContext, conf)
    except PySparkRuntimeError as error:
        needs = "a working Java"
        if jars := conf.get("spark.jars.packages", None):
            needs += f", and {jars} from Maven Central or a mirror (--conf spark.jars.repositories=URL)"
        raise KmfcError(f"Spark did not start. It needs {needs}; --verbose shows its own message.") from error


@contextmanager
def _launcher_options(java_options: Sequence[str]) -> Iterator[None]:
    """Java takes the last of two like options, so the user's follow ours."""
    given = os.environ.get("SPARK_SUBMIT_OPTS", "")
    os.environ["SPARK_SUBMIT_OPTS"] = f"{shlex.join(java_options)} {given}"
    try:
        yield
    finally:
        os.environ["SPARK_SUBMIT_OPTS"] = given


def _silence_error_logs() -> None:
    """PySpark 4 prints each SQL error before it raises it."""
    with suppress(ImportError):
        from pyspark.logger import PySparkLogger

        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            PySparkLogger.getLogger(name).disabled = True


@contextmanager
def _silenced_children() -> Iterator[None]:
    """A process that starts meanwhile prints nowhere. The JVM and its launcher print past every log setting."""
    sys.stdout.flush()
    streams = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere:
            for stream in streams:
                os.dup2(nowhere.fileno(), stream)
        yield
    finally:
        for stream, original in streams.items():
            os.dup2(original, stream)
            os.close(original)
