"""The floor: the least that any Spark job must do to publish a graph. Speed is stated in multiples of its time.

It reads both Parquet tables of a job, makes the edges simple, counts degrees, replaces the ids,
and writes both tables sorted. It anonymizes nothing.

    python benchmarks/floor.py JOB OUT
"""

import argparse

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from kmfc_spark.job import load_job
from kmfc_spark.job.settings import Job
from kmfc_spark.spark import jvm
from kmfc_spark.spark.session import start_session


def run_floor(spark: SparkSession, job: Job, output: str) -> None:
    nodes = spark.read.parquet(job.nodes.path).withColumnRenamed(job.nodes.id, "id")
    edges = spark.read.parquet(job.edges.path).select(job.edges.source, job.edges.target).toDF("src", "dst")
    edges = edges.where(F.col("src") != F.col("dst"))
    simple = edges.select(F.least("src", "dst").alias("a"), F.greatest("src", "dst").alias("b")).distinct().cache()
    degrees = simple.select(F.explode(F.array("a", "b")).alias("id")).groupBy("id").agg(F.count("*").alias("degree"))

    # New ids come from a table, as they must where nobody may recompute them from the old ones.
    mapping = nodes.select("id", F.xxhash64("id", F.lit("floor")).alias("new_id"))
    new_nodes = nodes.join(degrees, "id", "left").fillna(0, ["degree"]).join(mapping, "id", "inner")
    new_nodes.drop("id").withColumnRenamed("new_id", "id").orderBy("id").write.parquet(f"{output}/nodes")

    ends = simple.join(mapping.toDF("a", "new_a"), "a", "inner").join(mapping.toDF("b", "new_b"), "b", "inner")
    new_edges = ends.select(F.least("new_a", "new_b").alias("src"), F.greatest("new_a", "new_b").alias("dst"))
    new_edges.orderBy("src", "dst").write.parquet(f"{output}/edges")
    simple.unpersist()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job")
    parser.add_argument("output", help="a folder that does not exist yet")
    parser.add_argument("--tuned", action="store_true", help="tune Java as the `kmfc` command does")
    arguments = parser.parse_args()
    job = load_job(arguments.job, needs_output=False)
    session = start_session(input_bytes=jvm.input_size(job.input_paths) if arguments.tuned else None)
    run_floor(session, job, arguments.output)
    session.stop()
