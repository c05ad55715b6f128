"""KFCMSA's experiments: five ways to make degrees k-anonymous, and what weight ranges keep at several l.

python -m benchmarks.papers.degree_anonymity DATA
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import igraph
import numpy as np

from benchmarks.cases import load_case
from benchmarks.in_memory import Case, Released, release
from benchmarks.variants import degrees_of, edge_changes, print_table, swap, without_annealing
from kmfc_spark.clustering import cluster_block
from kmfc_spark.clustering.annealing.anneal import Annealed, Start, slot_count
from kmfc_spark.clustering.annealing.moves import Limits
from kmfc_spark.clustering.fuzzy.points import points_of
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import Prices
from kmfc_spark.clustering.traits import Traits

KS = (5, 10, 20, 50, 100)
WEIGHT_LS = (2, 3, 5, 7)
Rule = Callable[[np.ndarray], np.ndarray]


def rounded_mean(degrees: np.ndarray) -> np.ndarray:
    return np.floor(degrees.mean(axis=-1) + 0.5)


def median(degrees: np.ndarray) -> np.ndarray:
    """Of sorted degrees."""
    return degrees[..., degrees.shape[-1] // 2]


def largest(degrees: np.ndarray) -> np.ndarray:
    return degrees.max(axis=-1)


def best_runs(degrees: np.ndarray, k: int, rule: Rule) -> np.ndarray:
    """Labels for the runs of k to 2k - 1 sorted degrees with the least L1 under a rule of target degree.

    With `largest` this is Liu and Terzi's add-only dynamic programming, and with `median` no grouping has less L1.
    """
    ordered, count = np.sort(degrees), len(degrees)
    lengths = np.arange(k, min(2 * k, count + 1))
    costs = np.full((count + 1, len(lengths)), np.inf)
    for column, length in enumerate(lengths):
        windows = np.lib.stride_tricks.sliding_window_view(ordered, length)
        costs[length:, column] = np.abs(windows - rule(windows)[:, None]).sum(axis=1)
    least, last_length = np.full(count + 1, np.inf), np.zeros(count + 1, int)
    least[0] = 0
    for end in range(k, count + 1):
        totals = least[np.maximum(end - lengths, 0)] + costs[end]
        least[end], last_length[end] = totals.min(), lengths[totals.argmin()]
    labels, order, end = np.zeros(count, int), np.argsort(degrees), count
    while end:
        labels[order[end - last_length[end] : end]] = end
        end -= last_length[end]
    return labels


def greedy_runs(degrees: np.ndarray, k: int) -> np.ndarray:
    """Liu and Terzi's greedy: from the top, the next degree joins the group unless a new group would cost less."""
    order = np.argsort(-degrees)
    ordered, labels, first, position = degrees[order], np.zeros(len(degrees), int), 0, k

    def raising(start: int) -> int:
        return int((ordered[start] - ordered[start : start + k]).sum())

    while position + k <= len(degrees):
        joining = ordered[first] - ordered[position] + (raising(position + 1) if position + 1 < len(degrees) else 0)
        if joining > raising(position) or ordered[first] == ordered[position + k - 1]:
            labels[order[position:]] = first = position
            position += k
        else:
            position += 1
    return labels


def clustered(case: Case, method: str) -> Released:
    """A release by the product, or with its dynamic programming swapped for the paper's KFCM or KFCMSA."""

    def fuzzy(
        traits: Traits, plan: Plan, prices: Prices, generator: np.random.Generator
    ) -> tuple[Annealed, list[float]]:
        people, points = len(traits.people), points_of(traits, plan, prices, local=True)
        count = max(1, int(cluster_block.CLUSTERS_PER_K * people / plan.k))
        (_, labels, _), objectives = cluster_block.fuzzy_start(points, count, plan, generator)
        # The product's revision may fill a short cluster from far away, and leaves that to annealing. To be fair to
        # KFCM, its clusters keep their sizes and their order, and take the degrees as runs.
        sizes = np.bincount(labels)
        in_order = np.argsort(np.bincount(labels, traits.degrees) / sizes)
        ties = traits.weight_levels if len(traits.weight_levels) else np.zeros(people)
        labels[np.lexsort((ties, traits.degrees))] = np.repeat(np.arange(count), sizes[in_order])
        nearby = np.clip(labels[:, None] + [0, 1, -1, 2, -2, 3, -3], 0, count - 1).astype(np.int32)
        block = plan.scales.block(traits, slot_count(count, people, plan.k))._replace(degree_price=1.0)
        start, limits, steps = Start(points, labels, nearby), Limits(plan.k, 0, False), plan.steps * people
        return cluster_block.anneal(block, start, plan.rules, limits, steps, generator), objectives

    with ExitStack() as stack:
        if method != "Ours":
            stack.enter_context(swap("group", fuzzy))
        if method == "KFCM":
            stack.enter_context(without_annealing())
        return release(case)


def _quality(degrees: np.ndarray, labels: np.ndarray, rule: Rule) -> tuple[int, float, float]:
    """L1, NMI and CE of a grouping."""
    labels = np.unique(labels, return_inverse=True)[1]
    centres = np.array([rule(np.sort(degrees[labels == label])) for label in range(labels.max() + 1)], int)
    changes = np.abs(centres[labels] - degrees)
    between = np.abs(centres[:, None] - centres).sum() / (len(centres) * (len(centres) - 1))
    nmi = igraph.compare_communities(degrees.tolist(), centres[labels].tolist(), "nmi")
    return int(changes.sum()), nmi, changes.mean() / between


def _with(case: Case, **privacy: int) -> Case:
    return case._replace(job=replace(case.job, privacy=replace(case.job.privacy, **privacy)))


def _degree_rows(case: Case, k: int) -> Iterator[list[str]]:
    degrees = degrees_of(case)

    def row(name: str, labels: np.ndarray, rule: Rule, released: Released | None = None) -> list[str]:
        l1, nmi, error = _quality(degrees, labels, rule)
        edits, kept = ("", "") if released is None else map(format, edge_changes(case, released), (",", ".2%"))
        return [str(k), name, f"{l1:,}", f"{nmi:.3f}", f"{error:.4f}", edits, kept]

    yield row("Greedy, add-only", greedy_runs(degrees, k), largest)
    yield row("Dynamic programming, add-only", best_runs(degrees, k, largest), largest)
    for method in ("KFCM", "KFCMSA", "Ours"):
        released = clustered(_with(case, k=k), method)
        yield row(method, np.asarray(released.nodes["cluster"]), rounded_mean, released)
    yield row("Optimum, mean targets", best_runs(degrees, k, rounded_mean), rounded_mean)
    yield row("Optimum, any targets", best_runs(degrees, k, median), median)


def _weight_accuracy(released: Released) -> float:
    """SErr: the mean of min(1, 2 x 0.2 x |weight| / range), and 1 where the weight is exact.

    An open end reaches as far as the weights do.
    """
    ranges = released.draft.edges.to_pandas().drop(columns="weight")
    edges = ranges.merge(released.draft.weights.to_pandas(), on=["src", "dst"])
    widths = edges["weight_max"].fillna(edges["weight"].max()) - edges["weight_min"].fillna(edges["weight"].min())
    return float((0.4 * edges["weight"].abs() / widths).clip(upper=1).where(widths > 0, 1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="*", default=["wiki-vote", "p-hat1500-3"])
    parser.add_argument("--weighted-sets", nargs="*", default=["bitcoin-otc", "college-msg"])
    parser.add_argument("-k", nargs="+", type=int, default=KS)
    arguments = parser.parse_args()
    for name in arguments.sets:
        case = load_case(arguments.data / name / "job.toml")
        header = ["k", "Method", "L1", "NMI", "CE", "Edge edits", "Real edges"]
        print_table(name, header, (row for k in arguments.k for row in _degree_rows(case, k)))
    for name in arguments.weighted_sets:
        case = load_case(arguments.data / name / "job.toml")
        rows = (
            [method, *(f"{_weight_accuracy(clustered(_with(case, weight_l=l), method)):.3f}" for l in WEIGHT_LS)]
            for method in ("KFCM", "KFCMSA", "Ours")
        )
        print_table(f"{name}: SErr at k = {case.job.privacy.k}", ["Method", *(f"l = {l}" for l in WEIGHT_LS)], rows)


if __name__ == "__main__":
    main()
