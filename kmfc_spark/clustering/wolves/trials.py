"""Tries prices out: executors run the real search, shortened, on a sample of blocks."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Float64s
from kmfc_spark.clustering.cluster_block import cluster_block
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import Prices
from kmfc_spark.clustering.wolves.sample import SampledBlock
from kmfc_spark.spark.shards import Engine

# Usual annealing steps in a task: about a quarter of a second, beside which Spark's own cost for it is small.
_TASK_STEPS = 3_000_000
# What FCM, the revision and setting up take for each person, in usual annealing steps.
_OVERHEAD_STEPS = 60


class Outcome(NamedTuple):
    """What some prices gave on one block or, as an estimate for everyone, on the whole sample."""

    penalty: int  # summed over the clusters: the columns that break L, T or gain
    losses: Float64s  # by term: a block's sum, or everyone's mean
    largest_cluster: int


def work_per_person(plan: Plan) -> float:
    """In usual annealing steps."""
    return plan.steps * plan.step_cost + _OVERHEAD_STEPS


def _run_trials(
    wolves: list[Prices], blocks: list[SampledBlock], plan: Plan, chance: Chance, tasks: int, task: int, _: None
) -> list[Outcome]:
    outcomes = []
    for trial in range(task, len(wolves) * len(blocks), tasks):
        block, wolf = divmod(trial, len(wolves))
        # All wolves get the same random numbers, so that luck separates them less.
        found = cluster_block(blocks[block].traits, plan, wolves[wolf], chance.generator("trial", block))
        outcomes.append(Outcome(int(found.penalties.sum()), found.losses, int(found.sizes.max())))
    return outcomes


def try_prices(
    engine: Engine, wolves: list[Prices], blocks: list[SampledBlock], plan: Plan, chance: Chance
) -> list[Outcome]:
    """One Spark job over wolves and blocks."""
    work = len(wolves) * sum(len(block.traits.people) for block in blocks) * work_per_person(plan)
    tasks = min(2 * max(round(work / (2 * _TASK_STEPS)), 1), len(wolves) * len(blocks))
    by_task = engine.spread(tasks).collect(partial(_run_trials, wolves, blocks, plan, chance, tasks))
    trials = [by_task[trial % tasks][trial // tasks] for trial in range(len(wolves) * len(blocks))]
    shares = [block.weight / plan.people for block in blocks]
    return [
        Outcome(
            sum(trial.penalty for trial in own),
            np.sum([share * trial.losses for share, trial in zip(shares, own, strict=True)], axis=0),
            max(trial.largest_cluster for trial in own),
        )
        for own in (trials[wolf :: len(wolves)] for wolf in range(len(wolves)))
    ]
