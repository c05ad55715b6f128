"""The pack over prices. The driver moves the wolves, and each iteration is one Spark job that evaluates them all.

A wolf is a point in [-1, 1]^d: for each term the logarithm of a factor on its price, then the same for FCM's distance.
The first wolf is the origin, the fixed prices. After that one wolf, the scout, does not encircle but follows the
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
WOLVES, ITERATIONS = 6, 3
TRIAL_STEPS = 100
LEAST_WORK, WORK_SHARE = 6e6, 0.1
FIRST_SPREAD = 0.4
SCOUT_STEP = 0.5
PIECE = 3
MEAN = True
# With fewer people, another key changes the loss more than other prices do.
_LEAST_PEOPLE = 100

Evaluate = Callable[[list[Prices]], list[Outcome]]


class PackSize(NamedTuple):
    wolves: int
    iterations: int
    people: float  # in the sample
    block_size: int


class Hunt(NamedTuple):
    prices: Prices
    size: PackSize
    scores: list[float]  # of the fixed prices, then alpha's after each iteration


def trial_plan(plan: Plan) -> Plan:
    """A short annealing, and greedy edits."""
    steps = max(min(plan.steps, int(TRIAL_STEPS / plan.step_cost)), 1)
    return replace(plan, steps=steps, edit_pack=plan.edit_pack._replace(iterations=0))


def pack_size(plan: Plan, search: Search) -> PackSize | None:
    """None where the fixed prices stand: the job asks for them, or there is nothing to weigh."""
    is_small = plan.people < _LEAST_PEOPLE and search.wolves is None
    if (
        search.wolves == 1
        or search.iterations == 0
        or is_small
        or np.count_nonzero(plan.goal.counts * plan.goal.weights) < 2
    ):
        return None
    work = max(LEAST_WORK * search.effort, WORK_SHARE * plan.people * work_per_person(plan))
    people = work / (WOLVES * ITERATIONS * work_per_person(trial_plan(plan)))
    # Many small blocks tell more about everyone than a few large ones.
    block_size = PIECE * plan.mixture.least_size
    if min(block_size, plan.people) > 2 * people and search.wolves is None:  # even one block would be too dear
        return None
    return PackSize(search.wolves or WOLVES, search.iterations or ITERATIONS, people, block_size)


def prices_at(position: Array) -> Prices:
    return Prices(*np.array([power(WIDEST_FACTOR, axis) for axis in position]).reshape(2, -1))


def _scout(alpha: Array, losses: Array, goal: Goal) -> Array:
    """Alpha, with its prices moved toward those that its own losses call for."""
    terms, weighted = len(losses), goal.weights * losses
    wanted = logs(np.maximum(weighted / (goal.score(losses) or 1), 1 / WIDEST_FACTOR)) / log(WIDEST_FACTOR)
    return np.append(alpha[:terms] + SCOUT_STEP * (wanted - alpha[:terms]), alpha[terms:]).clip(-1, 1)


def hunt(evaluate: Evaluate, goal: Goal, size: PackSize, generator: np.random.Generator) -> Hunt:
    wolves = generator.uniform(-FIRST_SPREAD, FIRST_SPREAD, (size.wolves, 2 * len(goal.counts)))
    wolves[0] = 0
    outcomes, state = evaluate([prices_at(wolf) for wolf in wolves]), random_state(generator)
    alpha, scores = outcomes[0], [goal.score(outcomes[0].losses)]
    leaders = first_leaders(wolves[0], np.inf, np.inf)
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
    return Hunt(prices_at(leaders.positions.mean(axis=0) if MEAN else leaders.positions[0]), size, scores)


def find_prices(engine: Engine, blocks: list[SampledBlock], plan: Plan, size: PackSize, chance: Chance) -> Hunt:
    evaluate = partial(try_prices, engine, blocks=blocks, plan=trial_plan(plan), chance=chance)
    sampled = size._replace(people=sum(len(block.traits.people) for block in blocks))
    return hunt(evaluate, plan.goal, sampled, chance.generator("wolves"))
