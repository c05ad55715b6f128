"""Ten snapshots of a graph, released as a series and released separately: what combining them tells, and the cost.

python -m benchmarks.series JOB [--verify]

In each snapshot 2% of people leave, 2% join, 1% draw an attribute afresh and 5% of edges move. The stages run in this
process. With --verify the series runs on Spark instead, and each release is verified from its files.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import kmfc_spark
from benchmarks import igraph_measures
from benchmarks.cases import load_case
from benchmarks.in_memory import Case, Released, release
from benchmarks.variants import print_table
from kmfc_spark.evaluation.attacks import linkage
from kmfc_spark.generate import churn
from kmfc_spark.job.settings import Edges, Output
from kmfc_spark.spark.session import start_session

SNAPSHOTS = 10


def snapshots(case: Case) -> Iterator[Case]:
    people, edges = pa.table({"id": np.arange(case.node_count), **case.columns}), case.edges
    for salt in range(SNAPSHOTS):
        ids = people["id"].to_numpy()
        columns = {name: people[name].combine_chunks() for name in case.columns}
        rows = pd.Index(ids).get_indexer(edges.ravel()).reshape(-1, 2)
        yield case._replace(node_count=len(ids), ids=ids, columns=columns, edges=rows)
        people, edges = churn.next_people(people, people, salt), np.unique(churn.next_edges(edges, salt), axis=0)


def ncp(case: Case, released: Released) -> float:
    nodes, losses = released.nodes.filter(released.nodes["id"].is_valid()), []
    for name, kind in case.job.nodes.quasi_identifiers.items():
        if kind == "categorical":
            widths, whole = pc.list_value_length(nodes[name]).to_numpy() - 1, len(case.columns[name].unique()) - 1
        else:
            cells = nodes[f"{name}_min"], nodes[f"{name}_max"], case.columns[name]
            low, high, true = (pd.Series(np.asarray(c.cast(pa.int32()) if kind == "date" else c)) for c in cells)
            widths, whole = (high - low).fillna(0), true.max() - true.min()
        losses.append(widths.mean() / whole)
    return float(np.mean(losses))


def attack(cases: list[Case], releases: list[Released]) -> list[str]:
    (name,), l = cases[0].job.nodes.sensitive, cases[0].job.privacy.l
    values = cases[0].columns[name].drop_null().unique()

    def codes(cells: pa.Array) -> np.ndarray:
        return pc.index_in(cells, values).fill_null(linkage.MISSING).to_numpy()

    views, truths = [], []
    for case, released in zip(cases, releases, strict=True):
        shown = np.asarray(released.nodes["id"].is_valid())
        nodes, people = released.nodes.filter(shown), case.ids[shown[: case.node_count]]
        clusters = np.unique(nodes["cluster"], return_inverse=True)[1]
        views.append(linkage.published(people, np.arange(len(people)), clusters, codes(nodes[name])))
        truths.append(pd.Series(codes(case.columns[name]), case.ids)[people])

    intersection = linkage.Intersection(np.unique(np.concatenate([view.people for view in views])))
    for view in views:
        intersection.add(view)
    guesses = {"joined": [], "left": [], "changed": []}
    for (before, old), (after, new) in pairwise(zip(views, truths, strict=True)):
        stayed = old.index.intersection(new.index)
        changed = stayed[old[stayed] != new[stayed]]
        for group, truth, own, other in (
            ("joined", new.drop(stayed), after, before),
            ("left", old.drop(stayed), before, after),
            ("changed", new[changed], after, before),
        ):
            truth = truth[truth != linkage.MISSING]
            targets = truth.index.to_numpy()
            bags = linkage.difference(targets, own, other), own.bags[own.clusters_of(targets)]
            guesses[group].append([linkage.chances(bag, truth.to_numpy()) for bag in bags])
    below = int((intersection.distinct_values() < l).sum())
    return [
        f"{below:,} of {len(intersection.targets):,}",
        *("{:.1%} ({:.1%})".format(*np.hstack(chances).mean(axis=1)) for chances in guesses.values()),
    ]


def cost(case: Case, released: Released) -> list[str]:
    counts, shown = released.draft.figures["counts"], np.asarray(released.nodes["id"].is_valid())
    edges, nodes = (np.cumsum(shown) - 1)[released.edges], int(shown.sum())
    return [
        f"{ncp(case, released):.4f}",
        *(f"{counts.get(name, 0) / nodes:.2%}" for name in ("stand_ins", "stale", "held_back")),
        *structure(edges, nodes),
    ]


def structure(edges: np.ndarray, nodes: int) -> list[str]:
    return [f"{measure(edges, nodes):.3f}" for measure in (igraph_measures.clustering, igraph_measures.modularity)]


def compare(cases: list[Case]) -> None:
    series: list[Released] = []
    for case in cases:
        series.append(release(case, earlier=series[-1] if series else None))
    ways = {"as a series": series, "separately": [release(case) for case in cases]}
    print_table(
        "Guesses by difference, and in brackets from one release",
        ["released", "people below l", "joined", "left", "changed"],
        ([way, *attack(cases, releases)] for way, releases in ways.items()),
    )
    last = cases[-1]
    print_table(
        "The last snapshot",
        ["", "NCP", "stand-ins", "stale", "held back", "clustering", "modularity"],
        [
            ["input", *[""] * 4, *structure(last.edges, last.node_count)],
            *([way, *cost(last, releases[-1])] for way, releases in ways.items()),
        ],
    )


def verify_on_spark(cases: list[Case]) -> None:
    spark = start_session()
    with tempfile.TemporaryDirectory() as scratch:
        for number, case in enumerate(cases, 1):
            nodes, edges = (f"{scratch}/{table}-{number}.parquet" for table in ("nodes", "edges"))
            pq.write_table(pa.table({case.job.nodes.id: case.ids, **case.columns}), nodes)
            pq.write_table(pa.table(list(case.ids[case.edges].T), ["src", "dst"]), edges)
            job = replace(
                case.job,
                nodes=replace(case.job.nodes, path=nodes, format="parquet"),
                edges=Edges(path=edges, format="parquet"),
                output=Output(path=f"{scratch}/release-{number}", private=f"{scratch}/private"),
            )
            kmfc_spark.anonymize(spark, job)
            verdict = kmfc_spark.verify(spark, job.output.path)
            print(f"release {number}:", "verifies" if verdict.holds else verdict.failures, flush=True)
    spark.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", help="a job file with edges and one sensitive column")
    parser.add_argument("--verify", action="store_true")
    arguments = parser.parse_args()
    (verify_on_spark if arguments.verify else compare)(list(snapshots(load_case(arguments.job))))
