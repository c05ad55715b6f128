"""Anonymizes real graphs as trials, evaluates them, and prints the tables of docs/evaluation.md.

    python -m benchmarks.evidence DATA amherst twitch-en --check --set privacy.structure=edit

DATA holds a folder with a job.toml for each name. A name may also be a job file within DATA.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession
from sklearn.metrics import normalized_mutual_info_score
from statsmodels.regression.linear_model import OLS

from benchmarks import igraph_measures
from benchmarks.cases import load_case
from benchmarks.in_memory import Case
from benchmarks.variants import print_table
from kmfc_spark import anonymize, evaluate
from kmfc_spark.evaluation import jar
from kmfc_spark.job import load_job
from kmfc_spark.report.closing import closing_lines
from kmfc_spark.report.metrics import Metrics, Side
from kmfc_spark.report.words import number, percent, points
from kmfc_spark.result import Result
from kmfc_spark.spark.session import start_session

DEGREE = "log of the number of friends"


class Plain(NamedTuple):
    """One side as an analyst has it: a row a node, with the degree among the columns."""

    table: pd.DataFrame
    edges: np.ndarray


def plain(table: pd.DataFrame, edges: np.ndarray) -> Plain:
    degrees = igraph_measures.simple_graph(edges, len(table)).degree()
    return Plain(table.assign(**{DEGREE: np.log1p(degrees)}), edges)


def both_sides(case: Case, result: Result) -> dict[Side, Plain]:
    nodes = pd.read_parquet(Path(result.path, "nodes")).sort_values("id")
    made_up = {name: nodes.get(f"{name}_synthetic", nodes.get(name)).to_numpy() for name in case.columns}
    return {
        "source": plain(pa.table(case.columns).to_pandas(), case.edges),
        "release": plain(pd.DataFrame(made_up), pd.read_parquet(Path(result.path, "edges"))[["src", "dst"]].to_numpy()),
    }


def in_twelfths(table: pd.DataFrame, true: pd.DataFrame) -> pd.DataFrame:
    classes = table.astype(str)
    for name in true.select_dtypes("number"):
        known = np.sort(true[name].dropna())
        classes[name] = np.where(
            table[name].isna(), -1, np.digitize(table[name], known[np.arange(1, 12) * len(known) // 12])
        )
    return classes


def check_network(metrics: Metrics, name: Side, side: Plain, true: Plain) -> Iterator[tuple[str, dict, float]]:
    count, answers = len(side.table), metrics["answers"]
    graph, degrees = igraph_measures.simple_graph(side.edges, count), np.expm1(true.table[DEGREE])
    for measure, found in metrics["utility"].items():
        yield measure, found, getattr(igraph_measures, measure)(side.edges, count)
    yield "transitivity", answers["transitivity"], graph.transitivity_undirected()
    yield "degree_assortativity", answers["degree_assortativity"], graph.assortativity_degree(directed=False)
    yield "deepest_core", answers["deepest_core"], max(graph.coreness())
    yield "mean_core", answers["mean_core"], float(np.mean(graph.coreness()))
    yield "largest_component", answers["largest_component"], max(graph.connected_components().sizes()) / count
    for r0, found in answers["epidemic"].items():
        chance = float(r0) / np.average(degrees - 1, weights=degrees)
        yield f"epidemic at {r0}", found, igraph_measures.outbreak_size(side.edges, count, chance)
    classes = in_twelfths(side.table, true.table)
    for column, found in answers["homophily"].items():
        categories = pd.factorize(classes[column])[0].tolist()
        yield f"homophily of {column}", found, graph.assortativity_nominal(categories, directed=False)


def regression_gap(fit: dict, name: Side, side: pd.DataFrame, true: pd.DataFrame) -> float:
    """The largest difference from statsmodels, over the coefficients and their errors."""

    def term(text: str) -> pd.Series:
        column, is_category, value = text.partition(" = ")
        if is_category:
            return (side[column] == value).astype(float)
        return ((side[column] - true[column].mean()) / true[column].std(ddof=0)).fillna(0)

    rows, known = fit["coefficients"], side[fit["outcome"].partition(" = ")[0]].notna()
    design = np.column_stack([np.ones(len(side)), *(term(row["term"]) for row in rows)])
    theirs = OLS(term(fit["outcome"])[known].to_numpy(), design[known]).fit()
    ours = [[row[key] for row in rows] for key in (name, f"{name}_error")]
    return float(abs(np.array(ours) - [theirs.params[1:], theirs.bse[1:]]).max())


def check(metrics: Metrics, case: Case, result: Result) -> Iterator[list[str]]:
    sides, answers = both_sides(case, result), metrics["answers"]
    true = sides["source"]
    tables = {}
    for name, side in sides.items():
        for measure, found, known in check_network(metrics, name, side, true):
            ours = number(found[name]) + (f" ± {number(found[f'{name}_error'])}" if found[f"{name}_error"] else "")
            yield [measure, name, ours, number(known), f"{found[name] - known:+.1e}"]
        pooled = side.table.copy()
        for column in true.table.select_dtypes(object):
            holders = pooled[column].map(true.table[column].value_counts())
            pooled.loc[holders < case.job.privacy.k, column] = "*"
        for column, fit in answers["regression"].items():
            yield [f"regression of {column}", name, "", "", f"{regression_gap(fit, name, pooled, true.table):.1e}"]
        tables[name] = in_twelfths(pooled, true.table)
    shares = (
        [table.value_counts(list(pair), normalize=True) for table in tables.values()]
        for pair in combinations(true.table, 2)
    )
    two_way = float(np.mean([one.sub(other, fill_value=0).abs().sum() / 2 for one, other in shares]))
    ours = answers["two_way"]["release"]
    yield ["two_way", "release", number(ours), number(two_way), f"{ours - two_way:+.1e}"]

    people = pd.read_csv(case.job.nodes.path.removeprefix("file://"), dtype=str)[case.job.nodes.id]
    nodes = result.mapping.toPandas().set_index("source_id")["id"][people]
    real, drawn = (igraph_measures.simple_graph(side.edges, len(side.table)) for side in sides.values())
    runs = [
        normalized_mutual_info_score(
            real.community_multilevel().membership, np.take(drawn.community_multilevel().membership, nodes)
        )
        for _ in range(10)
    ]
    yield [
        "communities",
        "release",
        number(answers["communities"]["agreement"]),
        f"{min(runs):.3f} to {max(runs):.3f}",
        "",
    ]


def report_on(spark: SparkSession, job_path: Path, folder: Path, options: argparse.Namespace) -> None:
    job = load_job(job_path, output=folder / "release", private=folder / "private", overrides=options.overrides)
    start = time.perf_counter()
    result = anonymize(spark, job, trial=True, quiet=True)
    middle = time.perf_counter()
    metrics = evaluate(spark, job)
    print(f"\n## {folder.name}: anonymize {middle - start:.0f} s, evaluate {time.perf_counter() - middle:.0f} s\n")
    print(closing_lines(metrics, [f"{job.output.private}/report.html"]))
    attacks = (
        [name, *(percent(attack[side]) for side in ("source", "release", "control")), points(attack["added"])]
        for name, attack in metrics["attacks"].items()
    )
    print_table("Attacks", ["attack", "input", "release", "control", "added"], attacks)
    if options.check:
        rows = check(metrics, load_case(job_path, options.overrides), result)
        print_table("Beside independent answers", ["measure", "of", "evaluate", "independent", "difference"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--set", action="append", default=[], dest="overrides", metavar="SECTION.KEY=VALUE")
    parser.add_argument("--check", action="store_true", help="compare with igraph, statsmodels and pandas (CSV graphs)")
    parser.add_argument("--keep", type=Path, help="a folder for the trials and their reports")
    arguments = parser.parse_args()
    session = start_session(jar.spark_settings())
    with tempfile.TemporaryDirectory() as scratch:
        for data_set in arguments.names:
            job_file = arguments.data / (data_set if data_set.endswith(".toml") else f"{data_set}/job.toml")
            report_on(session, job_file, Path(arguments.keep or scratch, data_set.replace("/", "-")), arguments)
    session.stop()
