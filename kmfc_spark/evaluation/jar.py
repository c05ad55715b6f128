"""Which GraphFrames jar a session needs, and whether it has it."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from kmfc_spark.errors import KmfcError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# By Spark's major version. The Python package calls both alike for what is used here.
_VERSIONS = {"3": "0.11.0", "4": "0.12.3"}


def coordinate(spark_version: str | None = None, spark_home: Path | None = None) -> str:
    """The jar's Maven coordinate, by default for the Spark that this process would start."""
    import pyspark

    home = spark_home or Path(os.environ.get("SPARK_HOME") or pyspark.__path__[0])
    # Spark 3.5 is built for two versions of Scala, and the name of its core jar tells which.
    built = re.search(r"spark-core_([\d.]+)-(\d+)", " ".join(jar.name for jar in home.glob("jars/spark-core_*")))
    major = (spark_version or (built[2] if built else pyspark.__version__)).partition(".")[0]
    scala = built[1] if built and built[2] == major else {"3": "2.12", "4": "2.13"}[major]
    return f"io.graphframes:graphframes-spark{major}_{scala}:{_VERSIONS[major]}"


def spark_settings() -> dict[str, str]:
    """What makes a new session fetch the jar, from Maven Central or the mirrors in spark.jars.repositories."""
    return {"spark.jars.packages": coordinate()}


def require(spark: SparkSession) -> None:
    from graphframes import GraphFrame

    no_edges = spark.range(0).selectExpr("id AS src", "id AS dst")
    try:
        # Spark Connect asks its server nothing until a schema is needed.
        _ = GraphFrame(spark.range(0), no_edges).triplets.schema
    except Exception as error:
        raise KmfcError(
            f"evaluate needs the GraphFrames jar: start Spark with --packages {coordinate(spark.version)}, "
            "and --repositories URL where Maven Central is out of reach."
        ) from error
