"""Compiles the kernels into Numba's cache, by running small jobs of each kind on local Spark."""

import tempfile

import kmfc_spark
from kmfc_spark.generate import generate
from kmfc_spark.spark.session import start_session

NODES = 300


def main() -> None:
    spark = start_session({"spark.driver.memory": "2g"}, master="local[1]")
    with tempfile.TemporaryDirectory() as folder:
        job = generate(spark, folder, NODES, mean_degree=8)
        edges = spark.read.parquet(f"file://{folder}/edges").selectExpr("src", "dst", "(src + dst) % 50 AS weight")
        for structure in ("resample", "edit"):
            settings = [f"privacy.structure={structure}", "edges.weight=weight"]
            kmfc_spark.anonymize(spark, job, edges=edges, overrides=settings, trial=True, quiet=True)


if __name__ == "__main__":
    main()
