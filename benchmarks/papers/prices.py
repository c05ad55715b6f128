"""What the pack over prices gains, beside more annealing in the same time and beside other optimizers.

    python -m benchmarks.papers.prices DATA/amherst/job.toml ... [--optimizers]

Figures are `loss.search` of the published rows, as means over some keys. Times are CPU seconds of the search alone.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import mealpy
import numpy as np

from benchmarks.cases import load_case
from benchmarks.losses import Packed, packed, published_loss
from benchmarks.variants import print_table, search
from kmfc_spark.clustering.prices import Goal
from kmfc_spark.clustering.wolves import price_pack
from kmfc_spark.clustering.wolves.price_pack import Evaluate, Hunt, PackSize, prices_at
from kmfc_spark.job.settings import Job

# mealpy's GA needs this many for its tournaments.
POPULATION = 10
Objective = Callable[[np.ndarray], float]
Optimizer = Callable[[Objective, np.ndarray, np.random.Generator], None]


class _Spent(Exception):
    pass


def random_search(objective: Objective, starts: np.ndarray, generator: np.random.Generator) -> None:
    objective(starts[0])
    while True:
        objective(generator.uniform(-price_pack.FIRST_SPREAD, price_pack.FIRST_SPREAD, starts.shape[1]))


def from_mealpy(kind: type, objective: Objective, starts: np.ndarray, generator: np.random.Generator) -> None:
    bounds = mealpy.FloatVar([-1.0] * starts.shape[1], [1.0] * starts.shape[1])
    settings = {"obj_func": objective, "bounds": bounds, "log_to": None}
    kind(epoch=1000, pop_size=POPULATION).solve(
        settings, starting_solutions=starts, seed=int(generator.integers(2**31))
    )


def hunt_with(
    optimizer: Optimizer, evaluate: Evaluate, goal: Goal, size: PackSize, generator: np.random.Generator
) -> Hunt:
    """Another optimizer in the pack's place, with its start, its number of evaluations and its way to end."""
    starts = price_pack.first_wolves(POPULATION, goal, generator)
    seen: dict[bytes, float] = {}

    def objective(point: np.ndarray) -> float:
        if point.tobytes() not in seen:
            if len(seen) == size.wolves * size.iterations:
                raise _Spent
            (outcome,) = evaluate([prices_at(point)])
            seen[point.tobytes()] = outcome.penalty + goal.score(outcome.losses)
        return seen[point.tobytes()]

    with suppress(_Spent):
        objective(starts[0])
        optimizer(objective, starts, generator)
    best = sorted(seen, key=seen.__getitem__)[:3]
    position = np.mean([np.frombuffer(point) for point in best], axis=0)
    return Hunt(prices_at(position), [seen[starts[0].tobytes()], seen[best[0]]])


OTHERS: dict[str, Optimizer] = {
    "Random search": random_search,
    "GA": partial(from_mealpy, mealpy.GA.BaseGA),
    "PSO": partial(from_mealpy, mealpy.PSO.OriginalPSO),
}


def measure(data: Packed, job: Job, keys: int, **settings: float) -> tuple[float, float]:
    """The mean loss and the mean time."""
    job, start = replace(job, search=replace(job.search, **settings)), time.process_time()
    labels = [search(data, job, key)[0] for key in range(keys)]
    seconds = (time.process_time() - start) / keys
    return float(np.mean([published_loss(data, own, job.privacy.k).search for own in labels])), seconds


def _row(data: Packed, job: Job, keys: int, with_others: bool) -> Iterator[str]:
    fixed, fixed_seconds = measure(data, job, keys, wolves=1)
    pack, seconds = measure(data, job, keys)
    yield from (f"{fixed:.4f}", f"{fixed_seconds:.1f}", f"{seconds:.1f}", f"{pack / fixed - 1:+.1%}")
    yield f"{measure(data, job, keys, wolves=1, effort=seconds / fixed_seconds)[0] / fixed - 1:+.1%}"
    for optimizer in OTHERS.values() if with_others else ():
        with mock.patch.object(price_pack, "hunt", partial(hunt_with, optimizer)):
            yield f"{measure(data, job, keys)[0] / fixed - 1:+.1%}"


def _rows(paths: list[Path], keys: int, with_others: bool) -> Iterator[list[str]]:
    for number, path in enumerate(paths):
        case = load_case(path)
        data = packed(case)
        if number == 0:  # loads the kernels, which must not count as search
            measure(data, case.job, 1, effort=0.1)
        yield [path.parent.name, *_row(data, case.job, keys, with_others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", type=Path, nargs="+")
    parser.add_argument("--keys", type=int, default=3)
    parser.add_argument("--optimizers", action="store_true", help="also try random search, GA and PSO")
    arguments = parser.parse_args()
    header = ["Data", "Fixed prices", "Seconds", "With the pack", "The pack", "More annealing"]
    header += OTHERS if arguments.optimizers else []
    print_table("The pack over prices", header, _rows(arguments.jobs, arguments.keys, arguments.optimizers))


if __name__ == "__main__":
    main()
