"""Builds Delta and Iceberg tables in the working directory, and saves what the reader makes of them."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pyspark

from kmfc_spark.errors import JobError
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.spark.session import start_session
from tests.reading import job_of, sorted_rows

HERE = Path.cwd()
PACKAGES = {
    "3": "io.delta:delta-spark_2.12:3.3.2,org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.11.0",
    "4": "io.delta:delta-spark_4.1_2.13:4.1.0,org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.11.0",
}
SETTINGS = {
    "spark.jars.packages": PACKAGES[pyspark.__version__[0]],
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.ice.type": "hadoop",
    "spark.sql.catalog.ice.warehouse": str(HERE / "ice"),
    "spark.sql.shuffle.partitions": "2",
}


def read(spark, table, meanwhile=None):
    """The edges' sources, or the error. `meanwhile` is a statement that runs between validation and the next pass."""
    try:
        with read_snapshot(spark, job_of(HERE, edges=table)) as snapshot:
            if meanwhile:
                spark.sql(meanwhile)
            return [source for source, _ in sorted_rows(snapshot.edges)]
    except JobError as error:
        return str(error)


def readings(spark, format, name, path):
    spark.sql(f"create table {name} using {format} as select 1 as src, 0 as dst")
    first = 0 if format == "delta" else spark.table(f"{name}.history").first().snapshot_id
    between = datetime.now(UTC).isoformat()
    spark.sql(f"insert overwrite {name} values (2, 0)")
    return {
        "version": read(spark, {"path": path, "version": first}),
        "as_of": read(spark, {"table": name, "as_of": between}),
        "after the last commit": read(spark, {"path": path, "as_of": "2999-01-01"}),
        "before the first commit": read(spark, {"table": name, "as_of": "1999-01-01"}),
        "no such version": read(spark, {"table": name, "version": 77}),
        "written meanwhile, by name": read(spark, {"table": name}, f"insert overwrite {name} values (3, 0)"),
        "written meanwhile, by path": read(spark, {"path": path}, f"insert overwrite {name} values (4, 0)"),
    }


if __name__ == "__main__":
    session = start_session(SETTINGS, master="local[2]")
    found = {
        "delta": readings(session, "delta", "friends", "spark-warehouse/friends"),
        "iceberg": readings(session, "iceberg", "ice.db.friends", "ice/db/friends"),
    }
    (HERE / "found.json").write_text(json.dumps(found))
