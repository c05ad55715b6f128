"""What FCM, annealing and the wolves each contribute, and the pipeline beside plain K-anonymous clustering.

    python -m benchmarks.ablation DATA

All run under the paper's rules: real edges, no limit on edits, and the job's k, l and t.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import load_case
from benchmarks.in_memory import Case, Released, release
from benchmarks.variants import edge_changes, print_table, swap, without_annealing
from kmfc_spark.clustering.annealing.anneal import Start
from kmfc_spark.clustering.cluster_block import NEARBY_CLUSTERS, BlockNodes
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.errors import PromiseError

Started = tuple[Start, list[float]]
_FORMATS = (".0%", ".4f", ".1f", ".1%", ".4f", ".4f", ".3f")


def _random_start(nodes: BlockNodes, count: int, _: Plan, generator: np.random.Generator) -> Started:
    nearby = generator.integers(count, size=(len(nodes.points), NEARBY_CLUSTERS), dtype=np.int32)
    return Start(nodes.points, (generator.permutation(len(nodes.points)) % count).astype(np.int32), nearby), []


def _nearest_neighbour_start(nodes: BlockNodes, _: int, plan: Plan, __: np.random.Generator) -> Started:
    """Plain K-anonymous clustering: the point farthest from the centre takes its k - 1 nearest, again and again."""
    labels, left, label = np.zeros(len(nodes.points), np.int32), np.arange(len(nodes.points)), 0
    while len(left) >= 2 * plan.k:
        points = nodes.points[left]
        farthest = points[((points - points.mean(axis=0)) ** 2).sum(axis=1).argmax()]
        left, label = left[np.argsort(((points - farthest) ** 2).sum(axis=1))[plan.k :]], label + 1
        labels[left] = label
    return Start(nodes.points, labels, labels[:, None]), []


def _variants(case: Case) -> Iterator[tuple[str, Case, list[AbstractContextManager[Any]]]]:
    job = case.job
    no_wolves = case._replace(job=replace(job, search=replace(job.search, iterations=0)))
    k_only = case._replace(job=replace(job, privacy=replace(job.privacy, l=1, t=1.0)))
    yield "The whole pipeline", case, []
    yield "Without FCM: a random start", case, [swap("fuzzy_start", _random_start)]
    yield "Without annealing (the paper's)", case, [without_annealing()]
    yield "Without wolves: greedy edits", no_wolves, []
    yield "Plain K-anonymous clustering", k_only, [swap("fuzzy_start", _nearest_neighbour_start), without_annealing()]


def _ncp(case: Case, released: Released) -> float:
    losses = []
    for name, kind in case.job.nodes.quasi_identifiers.items():
        true = case.columns[name].to_pandas()
        if kind == "categorical":
            width, whole = released.nodes[name].to_pandas().map(len) - 1, true.nunique(dropna=False) - 1
        else:
            low, high = (released.nodes[f"{name}_{end}"].to_pandas() for end in ("min", "max"))
            width, whole = (high - low).fillna(0), true.max() - true.min()
        losses.append(width.mean() / whole if whole else 0)
    return float(np.mean(losses))


def _measures(case: Case, released: Released) -> list[float]:
    (name,), privacy, count = case.job.nodes.sensitive, case.job.privacy, case.node_count
    clusters = np.unique(released.nodes["cluster"], return_inverse=True)[1].tolist()
    true, published = case.columns[name].to_pylist(), released.nodes[name].to_pylist()
    cells = (Counter(zip(clusters, published, strict=True)) - Counter(zip(clusters, true, strict=True))).total()
    groups, overall = [Counter() for _ in set(clusters)], Counter(published)
    for cluster, value in zip(clusters, published, strict=True):
        groups[cluster][value] += 1
    distances = [sum(abs(g[value] / g.total() - n / count) for value, n in overall.items()) / 2 for g in groups]
    broken = [
        len(group.keys() - {None}) < privacy.l or distance > privacy.t_for(name, "categorical") + 1e-9
        for group, distance in zip(groups, distances, strict=True)
    ]
    edits, kept = edge_changes(case, released)
    ila, ilg = cells / (count * len(case.columns)), 2 * edits / count**2
    return [np.mean(broken), _ncp(case, released), cells, kept, ilg, ila + ilg, count / len(groups) / privacy.k]


def ablation_rows(case: Case, seeds: int) -> Iterator[list[str]]:
    for name, variant, swaps in _variants(case):
        results = []
        with ExitStack() as stack:
            for swapped in swaps:
                stack.enter_context(swapped)
            for seed in range(seeds):
                with suppress(PromiseError):
                    results.append(_measures(case, release(variant, key=b"%d" % seed)))
        refused = f" (refused under {seeds - len(results)} of {seeds} keys)" if len(results) < seeds else ""
        figures = map(format, np.mean(results, axis=0), _FORMATS) if results else [""] * len(_FORMATS)
        yield [name + refused, *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["facebook-ego0", "twitter-ego", "caltech"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.sets:
        case = load_case(arguments.data / name / "job.toml", ["privacy.max_edited=1", "privacy.structure=edit"])
        header = [
            "Variant",
            "Clusters that break L or T",
            "NCP",
            "Cells edited",
            "Real edges",
            "ILG",
            "ILA + ILG",
            "CAVG",
        ]
        print_table(name, header, ablation_rows(case, arguments.seeds))


if __name__ == "__main__":
    main()
