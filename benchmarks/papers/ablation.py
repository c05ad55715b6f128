"""What FCM, annealing and the wolves each contribute, and the pipeline beside plain K-anonymous clustering.

    python -m benchmarks.papers.ablation DATA

All run under the paper's rules: real edges, no limit on edits or gain, and the job's k, l and t.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.cases import load_case
from benchmarks.in_memory import Case, Released, release
from benchmarks.losses import input_rows, packed, published_loss
from benchmarks.variants import PAPER, edge_changes, pooled, print_table, swap, without_annealing
from kmfc_spark.clustering.annealing.anneal import Start
from kmfc_spark.clustering.cluster_block import NEARBY_CLUSTERS
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.wolves import edit_pack
from kmfc_spark.errors import PromiseError

Started = tuple[Start, list[float]]
_FORMATS = (".0%", ".4f", ".1f", ".1%", ".4f", ".4f", ".3f")


def _random_start(points: np.ndarray, count: int, _: Plan, generator: np.random.Generator) -> Started:
    nearby = generator.integers(count, size=(len(points), NEARBY_CLUSTERS), dtype=np.int32)
    return Start(points, (generator.permutation(len(points)) % count).astype(np.int32), nearby), []


def _nearest_neighbour_start(points: np.ndarray, _: int, plan: Plan, __: np.random.Generator) -> Started:
    """Plain K-anonymous clustering: the point farthest from the centre takes its k - 1 nearest, again and again."""
    labels, left, label = np.zeros(len(points), np.int32), np.arange(len(points)), 0
    while len(left) >= 2 * plan.k:
        rest = points[left]
        farthest = rest[((rest - rest.mean(axis=0)) ** 2).sum(axis=1).argmax()]
        left, label = left[np.argsort(((rest - farthest) ** 2).sum(axis=1))[plan.k :]], label + 1
        labels[left] = label
    return Start(points, labels, labels[:, None]), []


def _variants(case: Case) -> Iterator[tuple[str, Case, list[AbstractContextManager[object]]]]:
    job = case.job
    fixed = replace(job, search=replace(job.search, wolves=1))
    k_only = case._replace(job=replace(fixed, privacy=replace(job.privacy, l=1, t=1.0)))
    yield "The whole pipeline", case, []
    yield "Without FCM: a random start", case, [swap("fuzzy_start", _random_start)]
    yield "Without annealing (the paper's)", case._replace(job=fixed), [without_annealing()]
    yield (
        "Without wolves: fixed prices, greedy edits",
        case._replace(job=fixed),
        [mock.patch.object(edit_pack, "ITERATIONS", 0)],
    )
    yield "Plain K-anonymous clustering", k_only, [swap("fuzzy_start", _nearest_neighbour_start), without_annealing()]


def _ncp(case: Case, clusters: list[int]) -> float:
    data = packed(case)
    return published_loss(data, np.array(clusters)[input_rows(data)], case.job.privacy.k).ncp


def _measures(case: Case, released: Released) -> list[float]:
    (name,), privacy, count = case.job.nodes.sensitive, case.job.privacy, case.node_count
    clusters = np.unique(released.nodes["cluster"], return_inverse=True)[1].tolist()
    true, published = pooled(case.columns[name], privacy.k), released.nodes[name].to_pylist()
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
    return [np.mean(broken), _ncp(case, clusters), cells, kept, ilg, ila + ilg, count / len(groups) / privacy.k]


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
        case = load_case(arguments.data / name / "job.toml", PAPER)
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
