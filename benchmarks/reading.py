"""Times the reading and checking of a large CSV file of edges: python -m benchmarks.reading --megabytes 1000"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv

from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.job import job_from_dict
from kmfc_spark.spark.session import start_session

ROWS_AT_ONCE = 500_000


def write_edges(path: Path, megabytes: int) -> None:
    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(b"src,dst,weight\n")
        while file.tell() < megabytes * 10**6:
            ends = generator.integers(10**9, 10**9 + 10**6, (2, ROWS_AT_ONCE))
            rows = pa.table([*ends, generator.integers(1, 1000, ROWS_AT_ONCE)], ["src", "dst", "weight"])
            csv.write_csv(rows, file, csv.WriteOptions(include_header=False))


def cpu_seconds() -> float:
    """Of the driver, the JVM and the Python workers together."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        write_edges(Path(folder, "edges.csv"), megabytes)
        spark = start_session()
        job = job_from_dict({"edges": {"path": "edges.csv", "weight": "weight"}}, folder, needs_output=False)
        cpu_before, started = cpu_seconds(), time.monotonic()
        with read_snapshot(spark, job) as snapshot:
            seconds, cpu = time.monotonic() - started, cpu_seconds() - cpu_before
            assert snapshot.edges is not None
            parts = snapshot.edges.selectExpr("spark_partition_id()").distinct().count()
        print(f"{snapshot.edge_rows:,} rows in {parts} parts: {seconds:.1f} s, {cpu:.1f} CPU s")


if __name__ == "__main__":
    main()
