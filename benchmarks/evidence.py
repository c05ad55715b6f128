"""Anonymizes real graphs as trials, evaluates them, and prints the tables of docs/evaluation.md.

    python benchmarks/evidence.py DATA amherst twitch-en --set privacy.structure=edit --igraph

DATA holds a folder with a job.toml for each name.
"""

import argparse
import tempfile
from pathlib import Path

import igraph_measures
import numpy as np
from kmfc_spark.report.findings import number
from pyspark.sql import SparkSession

from kmfc_spark import anonymize, evaluate
from kmfc_spark.evaluation import jar
from kmfc_spark.graph.pack import pack
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.job import load_job
from kmfc_spark.spark.session import start_session


def compare(spark: SparkSession, job_path: Path, overrides: list[str], with_igraph: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        job = load_job(job_path, output=f"{scratch}/release", private=f"{scratch}/private", overrides=overrides)
        result = anonymize(spark, job, trial=True)
        metrics = evaluate(spark, job)
        print(f"\n## {job_path.parent.name}, {job.privacy.structure}\n")
        print(
            ", ".join(f"{name} {number(value)}" for name, value in metrics["loss"].items() if name != "ncp_by_column")
        )
        edges = {}
        if with_igraph and result.edges is not None:
            with read_snapshot(spark, job) as snapshot, pack(snapshot, job) as graph:
                for side, frame in (("source", graph.simple_edges()), ("release", result.edges)):
                    ends = np.array(frame.select("src", "dst").collect())
                    edges[side] = np.unique(ends, return_inverse=True)[1].reshape(-1, 2)

    print("\n| measure | input | release |" + " igraph, input | igraph, release |" * bool(edges))
    print("| --- " * (3 + len(edges)) + "|")
    for group in ("attacks", "utility"):
        for name, measure in metrics[group].items():
            cells = [with_error(measure[side], measure[f"{side}_error"]) for side in ("source", "release")]
            for side, ends in edges.items():
                answer = getattr(igraph_measures, name)(ends, graph.node_count) if group == "utility" else None
                cells.append("" if answer is None else f"{number(answer)} ({measure[side] - answer:+.1e})")
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def with_error(value: float | None, error: float | None) -> str:
    return number(value) + (f" ± {number(error)}" if error else "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--set", action="append", default=[], dest="overrides", metavar="SECTION.KEY=VALUE")
    parser.add_argument("--igraph", action="store_true", help="add igraph's answers, and our difference from them")
    arguments = parser.parse_args()
    session = start_session(jar.spark_settings())
    for name in arguments.names:
        compare(session, arguments.data / name / "job.toml", arguments.overrides, arguments.igraph)
    session.stop()
