"""FCM as map-reduce: executors return partial centroid sums, and the driver updates the centroids.

Groups are split, all of a level in the same Spark jobs, until each fits a task.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import renumber, runs_by_label
from kmfc_spark.clustering.blocks import (
    SAMPLE_PER_CENTRE,
    Census,
    Demand,
    cut_if_stuck,
    deal_evenly,
    fan_out,
    first_centres,
    merge_lopsided,
    take_census,
)
from kmfc_spark.clustering.describe import Described
from kmfc_spark.clustering.fcm import PartialSums, nearest_centres, partial_sums, updated_centres
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.secret import Secret
from kmfc_spark.spark.shards import Shards

ITERATIONS = 2


class Partition(NamedTuple):
    """Each node's group, and the task that clusters each group."""

    groups: Array
    tasks: Array


def _members(
    labels: Array, centres: dict[int, Array], shard: Described, plan: Plan
) -> Iterator[tuple[int, Array, Array]]:
    """For each group that is being split: its rows in this shard, and their points."""
    points, runs = shard.points(plan.prices), runs_by_label(labels[shard.nodes], labels.max() + 1)
    for group in centres:
        yield group, runs[group], points[runs[group]]


def _sum(labels: Array, centres: dict[int, Array], plan: Plan, _: int, shard: Described) -> dict[int, PartialSums]:
    members = _members(labels, centres, shard, plan)
    return {group: partial_sums(points, centres[group], plan.search.fuzziness) for group, _, points in members}


def _assign(labels: Array, centres: dict[int, Array], plan: Plan, _: int, shard: Described) -> Array:
    children = np.zeros(len(shard.nodes), np.uint8)
    for group, rows, points in _members(labels, centres, shard, plan):
        children[rows] = nearest_centres(points, centres[group], 1).centres[:, 0]
    return children


def iterate(described: Shards, labels: Array, centres: dict[int, Array], plan: Plan) -> dict[int, Array]:
    """One FCM iteration within every group in `centres`."""
    sums = described.collect(partial(_sum, labels, centres, plan))
    return {group: updated_centres(centres[group], [shard[group] for shard in sums]) for group in centres}


def _start(described: Shards, large: dict[int, Array], plan: Plan, generator: np.random.Generator) -> dict[int, Array]:
    """Each large group's first centres, from a sample of its members."""
    counts = {group: fan_out(len(members), plan.group_size) for group, members in large.items()}
    samples = {group: generator.choice(large[group], SAMPLE_PER_CENTRE * count) for group, count in counts.items()}
    wanted = np.unique(np.concatenate(list(samples.values())))
    found = described.collect(
        lambda _, shard: shard.take(np.flatnonzero(np.isin(shard.nodes, wanted))).points(plan.prices)
    )
    points = np.concatenate(found)
    return {
        group: first_centres(points[np.searchsorted(wanted, sample)], counts[group], plan.search.fuzziness, generator)
        for group, sample in samples.items()
    }


def _split(described: Shards, node_count: int, plan: Plan, generator: np.random.Generator) -> Array:
    labels = np.zeros(node_count, np.int32)
    while True:
        runs = runs_by_label(labels, labels.max() + 1)
        large = {group: run for group, run in enumerate(runs) if len(run) > 2 * plan.group_size}
        if not large:
            return labels
        centres = _start(described, large, plan, generator)
        for _ in range(ITERATIONS):
            centres = iterate(described, labels, centres, plan)
        children = np.concatenate(described.collect(partial(_assign, labels, centres, plan)))
        labels = labels.copy()
        for group, members in large.items():
            labels[members] = labels.max() + 1 + cut_if_stuck(children[members].astype(np.int32), len(centres[group]))
        labels = renumber(labels)


def _census(labels: Array, demand: Demand, plan: Plan, _: int, shard: Described) -> Census:
    bins = plan.bins_of(plan.encoder.sensitive(shard.table))
    return take_census(labels[shard.nodes], labels.max() + 1, shard.points(plan.prices), bins, demand)


def _spread_over_tasks(sizes: Array, task_size: int) -> Array:
    """Largest group first, each to the emptiest task."""
    loads, tasks = np.zeros(min(len(sizes), 2 * -(-sizes.sum() // (2 * task_size)))), np.empty(len(sizes), np.int32)
    for group in np.argsort(-sizes, kind="stable"):
        tasks[group] = np.argmin(loads)
        loads[tasks[group]] += sizes[group]
    return tasks


def partition(described: Shards, node_count: int, plan: Plan, secret: Secret) -> Partition:
    generator = secret.generator("partition")
    groups = _split(described, node_count, plan, generator)
    if groups.any():
        parts = described.collect(partial(_census, groups, plan.demand, plan))
        census = Census(*(np.sum(field, axis=0) for field in zip(*parts, strict=True)))
        groups = merge_lopsided(census, plan.histogram, plan.demand)[groups]
        groups = deal_evenly(groups, 3 * plan.group_size, generator.permutation(node_count))
    return Partition(groups, _spread_over_tasks(np.bincount(groups), 2 * plan.group_size))
