"""Tries prices out: executors run the real search, shortened, on a sample of blocks."""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Float64s
from kmfc_spark.clustering.blocks import blocks_of
from kmfc_spark.clustering.cluster_block import cluster_block
from kmfc_spark.clustering.partition import Partition
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import Prices
from kmfc_spark.clustering.traits import Traits
from kmfc_spark.spark.shards import Engine, take

# Usual annealing steps in a task: about a quarter of a second, beside which Spark's own cost for it is small.
_TASK_STEPS = 3_000_000
# What FCM, the revision and setting up take for each person, in usual annealing steps.
_OVERHEAD_STEPS = 60


class SampledBlock(NamedTuple):
    traits: Traits
    stands_for: float  # people


class Outcome(NamedTuple):
    """What some prices gave on one block or, as an estimate for everyone, on the whole sample."""

    penalty: int  # summed over the clusters: the columns that break L, T or gain
    losses: Float64s  # by term
    largest_cluster: int


def work_per_person(plan: Plan) -> float:
    """In usual annealing steps."""
    return plan.steps * plan.step_cost + _OVERHEAD_STEPS


def sampled_block_size(plan: Plan) -> int:
    """As small as blocks may be, since many small ones tell more about everyone than a few large ones."""
    return 4 * plan.mixture.least_size


def _pick_blocks(
    starts: Array, spacing: float, plan: Plan, prices: Prices, chance: Chance, task: int, traits: Traits
) -> tuple[Traits, list[SampledBlock]]:
    """With all tasks' blocks in a row, those that hold a mark. There is one every `spacing` people."""
    first_mark = (spacing / 2 - starts[task]) % spacing
    if first_mark >= len(traits.people):
        return traits, []
    blocks = blocks_of(traits, sampled_block_size(plan), plan, prices, chance.generator("sampled blocks", task))
    marks = np.diff(np.ceil((offsets_of(np.array([len(rows) for rows in blocks])) - first_mark) / spacing))
    picked = [rows for rows, count in zip(blocks, marks, strict=True) if count]
    return traits, [SampledBlock(take(traits, rows), max(len(rows), spacing)) for rows in picked]


def sample_blocks(
    parts: Partition, people: float, plan: Plan, prices: Prices, chance: Chance, caches: ExitStack
) -> tuple[Partition, list[SampledBlock]]:
    """Blocks with about so many people in all, and the same tasks, now cached."""
    # A block is picked in proportion to its size, and such a block is about three quarters of the limit.
    count = max(round(people / (0.75 * sampled_block_size(plan))), 1)
    spacing = 1.0 if people >= plan.people else plan.people / count
    tasks, picked = parts.tasks.keep(partial(_pick_blocks, offsets_of(parts.sizes), spacing, plan, prices, chance))
    caches.callback(tasks.free)
    return parts._replace(tasks=tasks), [block for blocks in picked for block in blocks]


def _run_trials(
    wolves: list[Prices], blocks: list[SampledBlock], plan: Plan, chance: Chance, tasks: int, task: int, _: None
) -> list[Outcome]:
    outcomes = []
    for trial in range(task, len(wolves) * len(blocks), tasks):
        block, wolf = divmod(trial, len(wolves))
        # All wolves get the same random numbers, so that luck separates them less.
        found = cluster_block(blocks[block].traits, plan, wolves[wolf], chance.generator("trial", block))
        outcomes.append(Outcome(int(found.penalties.sum()), found.losses / len(found.order), int(found.sizes.max())))
    return outcomes


def try_prices(
    engine: Engine, wolves: list[Prices], blocks: list[SampledBlock], plan: Plan, chance: Chance
) -> list[Outcome]:
    """One Spark job over wolves and blocks."""
    work = len(wolves) * sum(len(block.traits.people) for block in blocks) * work_per_person(plan)
    tasks = min(2 * max(round(work / (2 * _TASK_STEPS)), 1), len(wolves) * len(blocks))
    by_task = engine.spread(tasks).collect(partial(_run_trials, wolves, blocks, plan, chance, tasks))
    trials = [by_task[trial % tasks][trial // tasks] for trial in range(len(wolves) * len(blocks))]
    shares = np.array([block.stands_for for block in blocks]) / sum(block.stands_for for block in blocks)
    return [
        Outcome(
            sum(trial.penalty for trial in own),
            np.sum([share * trial.losses for share, trial in zip(shares, own, strict=True)], axis=0),
            max(trial.largest_cluster for trial in own),
        )
        for own in (trials[wolf :: len(wolves)] for wolf in range(len(wolves)))
    ]
