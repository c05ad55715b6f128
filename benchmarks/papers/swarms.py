"""Optimizers for optimizers.py. Each searches [0, 1]^d, and the problem remembers the best that it saw."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import mealpy
import numpy as np

POPULATION, ITERATIONS = 50, 200
EVALUATIONS = POPULATION * ITERATIONS


class Problem(Protocol):
    cluster_of_axis: np.ndarray
    evaluations: int

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """The score of each point in each cluster. The objective is their sum over the clusters."""


def _around(leaders: np.ndarray, points: np.ndarray, reach: float, generator: np.random.Generator) -> np.ndarray:
    """KMFC-GWO's Eqs. 13-16: the mean of a random step around each leader."""
    first, second = generator.random((2, len(leaders), *points.shape))
    leaders = leaders[:, None]
    return (leaders - reach * (2 * first - 1) * np.abs(2 * second * leaders - points)).mean(axis=0)


def grey_wolves(problem: Problem, seed: int, *, by_cluster: bool) -> None:
    """The paper's optimizer from a random start. `by_cluster` keeps alpha, beta and delta for each cluster."""
    generator, axes = np.random.default_rng(seed), problem.cluster_of_axis
    wolves = generator.random((POPULATION, len(axes)))
    leaders, leader_scores = wolves[:0], np.zeros((0, axes.max() + 1))
    for iteration in range(ITERATIONS):
        scores = np.vstack([leader_scores, problem.evaluate(wolves)])
        ranked = scores if by_cluster else np.broadcast_to(scores.sum(axis=1, keepdims=True), scores.shape)
        best = np.argsort(ranked, axis=0, kind="stable")[:3]
        leaders = np.take_along_axis(np.vstack([leaders, wolves]), best[:, axes], axis=0)
        leader_scores = np.take_along_axis(scores, best, axis=0)
        if by_cluster and iteration == ITERATIONS - 2:
            # The last evaluation goes to the clusters' alphas, put together.
            wolves = leaders[:1]
        else:
            wolves = _around(leaders, wolves, 2 - 2 * iteration / ITERATIONS, generator).clip(0, 1)


def greylag_geese(problem: Problem, seed: int) -> None:
    """GGO (El-kenawy et al., 2024), from second-hand accounts of its equations, as mealpy has none.

    Explorers start as half the flock. They shrink by one an iteration, and grow after three without progress.
    """
    generator = np.random.default_rng(seed)
    geese = generator.random((POPULATION, len(problem.cluster_of_axis)))
    explorers, stalled, best, least = POPULATION // 2, 0, geese[0], np.inf
    for iteration in range(1, ITERATIONS + 1):
        scores = problem.evaluate(geese).sum(axis=1)
        sentries = geese[np.argsort(scores)[:3]]
        stalled = 0 if scores.min() < least else stalled + 1
        if not stalled:
            best, least = sentries[0], scores.min()
        explorers = np.clip(explorers + (1 if stalled >= 3 else -1), 1, POPULATION - 1)
        reach, z = 2 - 2 * iteration / ITERATIONS, 1 - (iteration / ITERATIONS) ** 2
        geese = generator.permutation(geese)
        exploring = (np.arange(POPULATION) < explorers)[:, None]
        paddles = geese[generator.integers(POPULATION, size=(3, POPULATION))]
        r1, r2, r3, r4, r5, w, turn = generator.random((7, POPULATION, 1))
        if iteration % 2:
            flock = np.where(exploring, paddles[0], sentries[0])
            moved = geese + generator.random(geese.shape) * (1 + z) * w * (geese - flock)
        else:
            w1, w2, w3, w4 = 2 * generator.random((4, POPULATION, 1))
            step, turn = reach * (2 * r1 - 1), 2 * turn - 1
            toward = best - step * np.abs(2 * r2 * best - geese)
            paddling = w1 * paddles[0] + z * w2 * (paddles[1] - paddles[2]) + (1 - z) * w3 * (geese - paddles[0])
            spiral = w4 * np.abs(best - geese) * np.exp(turn) * np.cos(2 * np.pi * turn) + 2 * w1 * (r4 + r5) * best
            explored = np.where(r3 < 0.5, np.where(np.abs(step) < 1, toward, paddling), spiral)
            moved = np.where(exploring, explored, _around(sentries, geese, reach, generator))
        geese = moved.clip(0, 1)


class _Spent(Exception):
    """mealpy looks at its budget only between iterations, and a firefly's iteration is 2,500 evaluations."""


def from_mealpy(optimizer: Callable[..., Any], problem: Problem, seed: int) -> None:
    def objective(point: np.ndarray) -> float:
        if problem.evaluations >= EVALUATIONS:
            raise _Spent
        return float(problem.evaluate(point[None]).sum())

    axes = len(problem.cluster_of_axis)
    settings = {"obj_func": objective, "bounds": mealpy.FloatVar([0.0] * axes, [1.0] * axes), "log_to": None}
    with suppress(_Spent):
        optimizer(epoch=ITERATIONS, pop_size=POPULATION).solve(settings, seed=seed)
