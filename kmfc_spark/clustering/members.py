"""One task's work: it clusters and protects each of its blocks."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Float64s, Int32Matrix, Int32s
from kmfc_spark.clustering.cluster_block import Curves, cluster_block
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import Prices
from kmfc_spark.clustering.traits import Traits
from kmfc_spark.spark.shards import Shards, join, take


class Members(NamedTuple):
    """One task's people, cluster by cluster."""

    sizes: Int32s
    people: Int32s
    codes: Int32Matrix  # (members, quasi-identifiers): ranks
    sensitive: Int32Matrix  # (columns, members): published codes, after the edits


class TaskReport(NamedTuple):
    """What the driver learns of one task's clusters."""

    sizes: Int32s
    target_degrees: Int32s
    # For each edited cell: its code before and after, as places in the rules' arrays.
    edited_from: Int32s
    edited_to: Int32s
    penalty: int
    losses: Float64s  # by term, summed over the people
    hunts: int
    curves: Curves


class Searched(NamedTuple):
    members: Shards[Members]
    reports: list[TaskReport]


def mean_losses(reports: Sequence[TaskReport], plan: Plan) -> Float64s:
    """By term, over everyone."""
    return np.asarray(np.sum([report.losses for report in reports], axis=0) / plan.people)


def summed(curves: Sequence[Curves]) -> Curves:
    return Curves(*(np.sum(field, axis=0) for field in zip(*curves, strict=True)))


def _cluster_task(
    plan: Plan, prices: Prices, chance: Chance, task: int, blocks: list[Traits]
) -> tuple[Members, TaskReport]:
    generator = chance.generator("cluster", task)
    results = [cluster_block(block, plan, prices, generator) for block in blocks]
    traits = join([take(block, result.order) for block, result in zip(blocks, results, strict=True)])
    true, published = traits.sensitive.T, np.hstack([result.sensitive for result in results])
    edited, firsts = true != published, plan.rules.offsets[:-1, None]
    sizes = np.concatenate([result.sizes for result in results])
    return Members(sizes, traits.people, traits.codes, published), TaskReport(
        sizes=sizes,
        target_degrees=np.concatenate([result.target_degrees for result in results]),
        edited_from=(true + firsts)[edited],
        edited_to=(published + firsts)[edited],
        penalty=sum(int(result.penalties.sum()) for result in results),
        losses=np.sum([result.losses for result in results], axis=0),
        hunts=sum(result.hunts for result in results),
        curves=summed([result.curves for result in results]),
    )


def search_tasks(tasks: Shards[list[Traits]], plan: Plan, chance: Chance, prices: Prices) -> Searched:
    return Searched(*tasks.keep(partial(_cluster_task, plan, prices, chance)))
