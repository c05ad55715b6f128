"""The pack over prices. The driver moves the wolves, and each iteration is one Spark job that evaluates them all.

A wolf is a point in [-1, 1]^d: for each term the logarithm of a factor on its price, then the same for FCM's distance.
The first wolf is the origin, the fixed prices. After that it is a scout, which does not encircle but follows the
goal's slope: at the optimum of a root mean square, each term's price is in proportion to its own loss.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.logarithms import log, logs, power
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import Goal, Prices
from kmfc_spark.clustering.wolves.grey_wolf import encircle, first_leaders, rank_among_leaders
from kmfc_spark.clustering.wolves.sample import SampledBlock
from kmfc_spark.clustering.wolves.trials import Outcome, try_prices, work_per_person
from kmfc_spark.job.settings import Search
from kmfc_spark.spark.shards import Engine

# A price may be this many times the fixed one, or that share of it.
WIDEST_FACTOR = 8.0
# The first wolves are within a factor of about two of the fixed prices, as those further off are nearly always worse.
FIRST_SPREAD = 0.4
# A loss falls about as fast as its price rises, so half of the way is where the two meet.
_SCOUT_STEP = 0.5
# Three leaders, a scout, and two to spare.
_WOLVES = 6
# An iteration is a Spark job, which a small run feels and a large one does not.
_ITERATIONS_IF_SMALL, _ITERATIONS, _SMALL = 2, 4, 20_000
# Annealing steps a person: the fewest at which clusters mend their breaches by trades, as in a full search.
_TRIAL_STEPS = 100
# The pack's work in usual annealing steps: this share of the search's own, but about half a second at least.
WORK_SHARE, LEAST_WORK = 0.12, 4e6
# The sample's blocks, in least blocks. Many small ones tell more about everyone than a few large ones.
_BLOCK_SIZE = 3
# With fewer people, another key changes the loss more than other prices do.
_LEAST_PEOPLE = 100
# Where clusters are large, one block is more than the budget. Up to this factor, that is still a few seconds.
_MOST_OVERSPENT = 3

Evaluate = Callable[[list[Prices]], list[Outcome]]


class PackSize(NamedTuple):
    wolves: int
    iterations: int
    people: float  # in the sample
    block_size: int


class Hunt(NamedTuple):
    prices: Prices
    scores: list[float]  # of the fixed prices, then alpha's after each iteration


class FoundPrices(NamedTuple):
    prices: Prices
    size: PackSize
    scores: list[float]


def _shortened(plan: Plan, steps: int) -> Plan:
    """A short annealing, and greedy edits."""
    steps = max(min(plan.steps, int(steps / plan.step_cost)), 1)
    return replace(plan, steps=steps, edit_pack=plan.edit_pack._replace(iterations=0))


def pack_size(plan: Plan, search: Search) -> PackSize | None:
    """None where the fixed prices stand: the job asks for them, there is nothing to weigh, or a pack would not pay."""
    if search.wolves == 1 or search.iterations == 0 or np.count_nonzero(plan.goal.counts * plan.goal.weights) < 2:
        return None
    work = max(LEAST_WORK * search.effort, WORK_SHARE * plan.people * work_per_person(plan))
    # The people that the work allows for in all iterations together, the last trial being one.
    affordable = work / (_WOLVES * work_per_person(_shortened(plan, _TRIAL_STEPS)))
    block_size = _BLOCK_SIZE * plan.mixture.least_size
    is_small = plan.people < _SMALL or affordable / (_ITERATIONS + 1) < block_size / 2
    iterations = _ITERATIONS_IF_SMALL if is_small else _ITERATIONS
    people = affordable / (iterations + 1)
    pays = plan.people >= _LEAST_PEOPLE and min(block_size, plan.people) <= _MOST_OVERSPENT * people
    if not pays and search.wolves is None and search.iterations is None:
        return None
    return PackSize(search.wolves or _WOLVES, search.iterations or iterations, people, block_size)


def prices_at(position: Array) -> Prices:
    return Prices(*np.array([power(WIDEST_FACTOR, axis) for axis in position]).reshape(2, -1))


def first_wolves(count: int, goal: Goal, generator: np.random.Generator) -> Array:
    wolves = FIRST_SPREAD * (2 * generator.random((count, 2 * len(goal.counts))) - 1)
    wolves[0] = 0
    return wolves


def _scout(alpha: Array, losses: Array, goal: Goal) -> Array:
    """Alpha, with its prices moved toward those that its own losses call for."""
    terms, relative = len(losses), goal.weights * losses / (goal.score(losses) or 1)
    wanted = logs(np.maximum(relative, 1 / WIDEST_FACTOR)) / log(WIDEST_FACTOR)
    return np.append(alpha[:terms] + _SCOUT_STEP * (wanted - alpha[:terms]), alpha[terms:]).clip(-1, 1)


def hunt(evaluate: Evaluate, goal: Goal, size: PackSize, generator: np.random.Generator) -> Hunt:
    """Ends at the mean of the three leaders, where Eq. 13 leads as its reach falls to 0. That evens out their luck."""
    wolves, state = first_wolves(size.wolves, goal, generator), random_state(generator)
    leaders, outcomes = first_leaders(wolves[0], np.inf, np.inf), evaluate([prices_at(wolf) for wolf in wolves])
    alpha, scores = outcomes[0], [goal.score(outcomes[0].losses)]
    for iteration in range(size.iterations):
        if iteration:
            for wolf in wolves[1:]:
                encircle(wolf, leaders, 2 - 2 * iteration / size.iterations, -1.0, state)
            wolves[0] = _scout(leaders.positions[0], alpha.losses, goal)
            outcomes = evaluate([prices_at(wolf) for wolf in wolves])
        for wolf, outcome in zip(wolves, outcomes, strict=True):
            if rank_among_leaders(wolf, float(outcome.penalty), goal.score(outcome.losses), leaders):
                alpha = outcome
        scores.append(float(leaders.losses[0]))
    return Hunt(prices_at(leaders.positions.mean(axis=0)), scores)


def find_prices(engine: Engine, blocks: list[SampledBlock], plan: Plan, size: PackSize, chance: Chance) -> FoundPrices:
    evaluate = partial(try_prices, engine, blocks=blocks, plan=_shortened(plan, _TRIAL_STEPS), chance=chance)
    found = hunt(evaluate, plan.goal, size, chance.generator("wolves"))
    people = sum(len(block.traits.people) for block in blocks)
    return FoundPrices(found.prices, size._replace(people=people), found.scores)


def for_last_trial(plan: Plan) -> Plan:
    """Two wolves can anneal this much longer in the time of an iteration."""
    return _shortened(plan, _WOLVES // 2 * _TRIAL_STEPS)
