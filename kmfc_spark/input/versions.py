"""Fixes the version of a Delta or Iceberg table once, so that no concurrent writer can tear the job's view of it."""

import logging
import re

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kmfc_spark.errors import JobError
from kmfc_spark.input.source import quoted
from kmfc_spark.job.settings import Table
from kmfc_spark.storage import files

log = logging.getLogger(__name__)

VERSIONED = ("delta", "iceberg")

_SET_UP = {
    "delta": "io.delta:delta-spark, with spark.sql.extensions and spark.sql.catalog.spark_catalog set for Delta",
    "iceberg": "org.apache.iceberg:iceberg-spark-runtime",
}
_NOT_SET_UP = "DATA_SOURCE_NOT_FOUND|Failed to find data source|DELTA_CONFIGURE_SPARK_SESSION|ClassNotFoundException"
# Unity Catalog's errors.
_NO_TIME_TRAVEL = "(ROW_LEVEL_SECURITY|COLUMN_MASKS)_FEATURE_NOT_SUPPORTED"
_NO_SUCH_VERSION = "Cannot time travel|VersionNotFound|Cannot find snapshot|DELTA_TRUNCATED_TRANSACTION_LOG"


def provider_of(spark: SparkSession, name: str) -> str:
    """The format of a catalog's table, or "" for a view."""
    # This fails for anything but a table's name, which may then stand in a statement.
    column_count = len(spark.table(name).columns)
    described = spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()[column_count:]
    return next((row[1].lower() for row in reversed(described) if row[0] == "Provider"), "")


def pinned(spark: SparkSession, table: Table, format: str) -> DataFrame | None:
    """None for a table that shows no versions, where the job asks for none."""
    label = table.table or table.path
    try:
        version = _version(spark, table, format) if table.version is None else table.version
        if table.path:
            frame = spark.read.format(format).option("versionAsOf", version).load(files.uri(table.path))
        else:
            # Given that option for an Iceberg table's name, Spark 3.5 silently reads the latest version.
            frame = spark.sql(f"SELECT * FROM {table.table} VERSION AS OF {version}")
        frame.schema  # noqa: B018 - over Spark Connect nothing is looked up before this
    except (PySparkException, Py4JJavaError) as error:
        if re.search(_NOT_SET_UP, str(error)):
            needs = f"--packages {_SET_UP[format]}"
            raise JobError(f"{label} is a {format.title()} table: start Spark with {needs}.") from error
        if re.search(_NO_TIME_TRAVEL, str(error)) and table.table:
            if table.version is not None or table.as_of:
                raise JobError(f"{label} has a row filter or a mask, so it takes no `version` or `as_of`.") from error
            log.info("Reading %s as it is now, as it has a row filter or a mask", label)
            return None
        if re.search(_NO_SUCH_VERSION, str(error)):
            raise JobError(f"{label} has no such version, or no longer keeps it.") from error
        raise
    log.info("Reading %s at version %s", label, version)
    return frame


def _version(spark: SparkSession, table: Table, format: str) -> int:
    """The latest version, or the one that was current at `as_of`.

    Delta's own timestampAsOf refuses a time after the last commit, which is what a schedule usually asks for.
    """
    location = files.uri(table.path) if table.path else ""
    if format == "delta":
        if table.path:
            spark.read.format("delta").load(location).schema  # noqa: B018 - fails plainly where Delta is not set up
        name = table.table or f"delta.{quoted(location)}"
        history = spark.sql(f"DESCRIBE HISTORY {name}{'' if table.as_of else ' LIMIT 1'}")
        history = history.select("timestamp", "version")
    else:
        history = (
            spark.table(f"{table.table}.history")
            if table.table
            else spark.read.format("iceberg").load(f"{location}#history")
        ).selectExpr("made_current_at as timestamp", "snapshot_id as version")
    if table.as_of:
        history = history.where(F.col("timestamp") <= F.lit(table.as_of).cast("timestamp"))
    latest = history.orderBy(F.desc("timestamp"), F.desc("version")).first()
    if latest is None:
        when = f" from {table.as_of} or earlier" if table.as_of else " yet"
        raise JobError(f"{table.table or table.path} has no version{when}.")
    return latest.version
