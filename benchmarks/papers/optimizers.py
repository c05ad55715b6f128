"""KMFC-GWO's comparison of optimizers: who protects the same clusters with the fewest edits, in 10,000 evaluations.

    python -m benchmarks.papers.optimizers DATA

The clusters come from FCM and the k-member revision alone, as in the paper, so many of them break L or T.
"""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path

import mealpy
import numpy as np
import pandas as pd

from benchmarks.cases import load_case
from benchmarks.in_memory import Case, release
from benchmarks.papers import swarms
from benchmarks.variants import PAPER, degrees_of, pooled, print_table, without_annealing
from kmfc_spark.arrays.chance import random_state
from kmfc_spark.clustering.wolves.edit_pack import EditPack, protect
from kmfc_spark.rules.diversity import make_rules


class Protection:
    """Eqs. 7-12 for one categorical sensitive column, scored as penalty + loss, since the loss is below 1.

    A point has an axis for each cell (below one half it stays true, above it picks a value) and for each cluster's
    degree. Nodes stand cluster by cluster, in order of degree.
    """

    def __init__(self, case: Case, labels: np.ndarray) -> None:
        (name,) = case.job.nodes.sensitive
        degrees = degrees_of(case)
        order = np.lexsort((degrees, labels))
        codes, values = pd.factorize(pd.Series(pooled(case.columns[name], case.job.privacy.k)), sort=True)
        self.codes = np.where(codes < 0, len(values), codes)[order]
        self.counts = np.bincount(self.codes, minlength=len(values) + 1)
        self.options = np.flatnonzero(self.counts)
        self.labels, self.degrees, self.sizes = labels[order], degrees[order], np.bincount(labels)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.l, self.t = case.job.privacy.l, case.job.privacy.t_for(name, "categorical")
        self.cell_loss, self.edge_loss = 1 / (case.node_count * len(case.columns)), 2 / case.node_count**2
        self.cluster_of_axis = np.concatenate([self.labels, np.arange(len(self.sizes))])
        self.evaluations, self.best = 0, (np.inf,)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        cells, degrees = np.split(points, [len(self.codes)], axis=1)
        picks = np.minimum(np.floor((2 * cells - 1) * len(self.options)), len(self.options) - 1).astype(int)
        lowest, highest = self.degrees[self.starts], self.degrees[self.starts + self.sizes - 1]
        codes = np.where(picks < 0, self.codes, self.options[np.maximum(picks, 0)])
        return self.score(codes, np.floor(lowest + degrees * (highest - lowest) + 0.5))

    def score(self, codes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Scores by solution and cluster. `best` keeps the score, violations, cell edits and edge edits of the best."""
        shape = (len(codes), len(self.sizes), len(self.counts))
        places = np.ravel_multi_index((np.arange(len(codes))[:, None], self.labels, codes), shape)
        counts = np.bincount(places.ravel(), minlength=np.prod(shape)).reshape(shape)
        distances = np.abs(counts / self.sizes[:, None] - self.counts / len(self.codes)).sum(axis=2) / 2
        violations = (np.count_nonzero(counts[..., :-1], axis=2) < self.l).astype(int) + (distances > self.t + 1e-9)
        cells, edges = np.add.reduceat(codes != self.codes, self.starts, axis=1, dtype=int), self._edge_edits(targets)
        scores = violations + self.cell_loss * cells + self.edge_loss * edges
        totals = np.array([part.sum(axis=1) for part in (scores, violations, cells, edges)]).T
        self.evaluations += len(codes)
        self.best = min(self.best, *map(tuple, totals))
        return scores

    def _edge_edits(self, targets: np.ndarray) -> np.ndarray:
        """As the product estimates them: an end that one member loses can go to another that lacks one."""
        gaps = self.degrees - targets[:, self.labels]
        return np.maximum(*(np.add.reduceat(np.maximum(side, 0), self.starts, axis=1) for side in (gaps, -gaps)))

    def solve_exactly(self) -> None:
        edited = np.concatenate([self._fewest_edits(codes) for codes in np.split(self.codes, self.starts[1:])])
        every_target = np.repeat(np.arange(self.degrees.max() + 1)[:, None], len(self.sizes), axis=1)
        self.score(edited[None], self._edge_edits(every_target).argmin(axis=0)[None])

    def _fewest_edits(self, codes: np.ndarray) -> np.ndarray:
        """Dynamic programming over the values: for (cells filled, distinct values, edits), the least distance."""
        size, true = len(codes), np.bincount(codes, minlength=len(self.counts))
        states: dict[tuple[int, int, int], tuple[float, tuple[int, ...]]] = {(0, 0, 0): (0.0, ())}
        for value, share in enumerate(self.counts / len(self.codes)):
            previous, states, is_known = states, {}, value < len(self.counts) - 1
            for ((filled, distinct, edits), (distance, chosen)), times in itertools.product(
                previous.items(), range(size + 1 if share else 1)
            ):
                key = filled + times, min(self.l, distinct + (times and is_known)), edits + max(0, times - true[value])
                reached = distance + max(0, times / size - share), (*chosen, times)
                if key[0] <= size and reached[0] <= self.t + 1e-9:
                    states[key] = min(reached, states.get(key, reached))
        wanted = np.array(states[min(key for key in states if key[:2] == (size, self.l))][1])
        edited = codes.copy()
        spare = np.concatenate([np.flatnonzero(codes == value)[times:] for value, times in enumerate(wanted)])
        edited[spare] = np.repeat(np.arange(len(wanted)), np.maximum(wanted - true, 0))
        return edited


def ours(problem: Protection, seed: int, iterations: int = swarms.ITERATIONS) -> None:
    """The product's kernel. A cluster gets at most as many evaluations as the others get for the whole graph."""
    rules = make_rules([problem.counts], [False], [problem.t], [problem.l])
    found = protect(
        problem.codes[None].astype(np.int32),
        problem.degrees.astype(np.int32),
        problem.sizes,
        rules,
        EditPack(swarms.POPULATION, iterations, problem.cell_loss, problem.edge_loss, True),
        random_state(np.random.default_rng(seed)),
    )
    problem.score(found.codes, found.target_degrees[None])


OPTIMIZERS: dict[str, Callable[[Protection, int], None]] = {
    "Exact optimum": lambda problem, _: problem.solve_exactly(),
    "Ours: a pack for each cluster, one greedy wolf": ours,
    "The greedy wolf alone": partial(ours, iterations=0),
    "GWO, a pack for each cluster": partial(swarms.grey_wolves, by_cluster=True),
    "GWO, one pack (the paper's)": partial(swarms.grey_wolves, by_cluster=False),
    "GA": partial(swarms.from_mealpy, mealpy.GA.BaseGA),
    "AO": partial(swarms.from_mealpy, mealpy.AO.OriginalAO),
    "PSO": partial(swarms.from_mealpy, mealpy.PSO.OriginalPSO),
    "Firefly (KFCFA's)": partial(swarms.from_mealpy, mealpy.FFA.OriginalFFA),
    "GGO": swarms.greylag_geese,
}


def _row(case: Case, clusterings: list[np.ndarray], name: str) -> list[str]:
    results = []
    for seed, labels in enumerate(clusterings):
        problem = Protection(case, labels)
        OPTIMIZERS[name](problem, seed)
        results.append(problem.best)
    score, violations, cells, edges = np.mean(results, axis=0)
    return [name, f"{violations:.1f}", f"{cells:.1f}", f"{edges:.0f}", f"{score - violations:.5f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["facebook-ego0", "twitter-ego"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.sets:
        case = load_case(arguments.data / name / "job.toml", [*PAPER, "search.wolves=1"])
        with without_annealing():
            releases = [release(case, key=b"%d" % seed) for seed in range(arguments.seeds)]
        clusterings = [np.unique(released.nodes["cluster"], return_inverse=True)[1] for released in releases]
        header = ["Optimizer", "Violations", "Cells edited", "Edge edits", "ILA + ILG"]
        print_table(name, header, (_row(case, clusterings, optimizer) for optimizer in OPTIMIZERS))


if __name__ == "__main__":
    main()
