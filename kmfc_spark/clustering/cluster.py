"""Clusters for all nodes: each task splits its groups into blocks, and clusters and protects each block."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of, renumber, runs_by_label
from kmfc_spark.clustering.blocks import deal_evenly, merge_lopsided, split_locally, take_census
from kmfc_spark.clustering.cluster_block import BlockNodes, cluster_block
from kmfc_spark.clustering.describe import Described, join_described
from kmfc_spark.clustering.embedding import WIDTH
from kmfc_spark.clustering.partition import Partition
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.columns.profile import Profile
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules.diversity import Rules, largest_distances, make_scratch
from kmfc_spark.rules.feasibility import rules_for
from kmfc_spark.secret import Secret
from kmfc_spark.spark.shards import Shards


class Members(NamedTuple):
    """One task's nodes, cluster by cluster."""

    sizes: Array
    table: pa.Table
    sensitive: Array  # (columns, nodes): codes after the edits


class Clustering(NamedTuple):
    members: Shards  # of Members
    task_offsets: Array  # in `nodes`
    nodes: Array  # all nodes, cluster by cluster
    sizes: Array
    target_degrees: Array
    edits: Array  # (edits, 4): the column, the true code, the published one, and the node
    meets_rules: bool
    convergence: dict[str, list[float]]


def _blocks(nodes: BlockNodes, plan: Plan, generator: np.random.Generator) -> list[Array]:
    labels = split_locally(nodes.points, plan.block_size, plan.search.fuzziness, generator)
    census = take_census(labels, labels.max() + 1, nodes.points, plan.bins_of(nodes.sensitive), plan.demand)
    labels = merge_lopsided(census, plan.histogram, plan.demand)[labels]
    # Dealt in order of sensitive value, so that each part gets its share of the rare ones.
    labels = deal_evenly(labels, 2 * plan.block_size, np.lexsort((nodes.degrees, *nodes.sensitive)))
    return runs_by_label(labels, labels.max() + 1)


def _summed_curves(parts: Sequence[dict[str, list[float]]]) -> dict[str, list[float]]:
    return {name: np.sum([part[name] for part in parts], axis=0).tolist() for name in parts[0]}


def _cluster_task(
    plan: Plan, secret: Secret, task: int, parts: list[tuple[Described, Array]]
) -> tuple[Members, tuple[object, ...]]:
    described, groups = join_described([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    nodes = BlockNodes(
        plan.encoder.quasi_identifiers(described.table),
        plan.encoder.sensitive(described.table),
        described.degrees,
        described.weight_levels,
        described.vectors[:, WIDTH:],
        described.points(plan.prices),
    )
    generator, groups = secret.generator("cluster", task), renumber(groups)
    runs = runs_by_label(groups, groups.max() + 1)
    blocks = [group[block] for group in runs for block in _blocks(nodes.take(group), plan, generator)]
    results = [cluster_block(nodes.take(block), plan, generator) for block in blocks]
    order = np.concatenate([block[result.order] for block, result in zip(blocks, results, strict=True)])
    true, published = nodes.sensitive[:, order], np.hstack([result.sensitive for result in results])
    edited = np.nonzero(true != published)
    sizes = np.concatenate([result.sizes for result in results])
    return Members(sizes, described.table.take(order), published), (
        described.nodes[order],
        sizes,
        np.concatenate([result.target_degrees for result in results]),
        np.column_stack((edited[0], true[edited], published[edited], described.nodes[order[edited[1]]])),
        all(result.meets_rules for result in results),
        _summed_curves([result.convergence for result in results]),
    )


def cluster(described: Shards, partition: Partition, plan: Plan, secret: Secret) -> Clustering:
    count = int(partition.tasks.max()) + 1

    def route(_: int, shard: Described) -> Iterator[tuple[int, tuple[Described, Array]]]:
        groups = partition.groups[shard.nodes]
        for task, rows in enumerate(runs_by_label(partition.tasks[groups], count)):
            yield task, (shard.take(rows), groups[rows])

    members, summaries = described.exchange(count, route).keep(partial(_cluster_task, plan, secret))
    nodes, sizes, targets, edits, meets_rules, curves = zip(*summaries, strict=True)
    return Clustering(
        members,
        offsets_of(np.array([len(run) for run in nodes])),
        np.concatenate(nodes),
        np.concatenate(sizes),
        np.concatenate(targets),
        np.concatenate(edits),
        all(meets_rules),
        _summed_curves(curves),
    )


def edits_keep_closeness(clustering: Clustering, profile: Profile, privacy: Privacy, searched: Rules) -> bool:
    """Whether T still holds against the distribution that the edits have shifted."""
    counts, safe = [], True
    rules = rules_for(profile, privacy)
    for column, (_, values) in enumerate(profile.sensitive):
        _, true, published, _ = clustering.edits[clustering.edits[:, 0] == column].T
        shift = np.bincount(published, minlength=len(values.counts)) - np.bincount(true, minlength=len(values.counts))
        counts.append(values.counts + shift)
        moved = np.abs(shift).sum() / 2 / values.counts.sum()
        safe &= moved == 0 or (not rules.ordered[column] and moved <= rules.t[column] - searched.t[column])
    if safe:
        return True
    # A value whose last copy was edited away no longer has a rank.
    stays = [np.append(column[:-1] > 0, True) for column in counts]
    shifted = rules_for(profile, privacy, counts=[column[kept] for column, kept in zip(counts, stays, strict=True)])

    def farthest(_: int, members: Members) -> Array:
        codes = np.array(
            [np.cumsum(kept)[run] - 1 for kept, run in zip(stays, members.sensitive, strict=True)], np.int32
        )
        return largest_distances(shifted, codes, offsets_of(members.sizes), make_scratch(shifted, members.sizes.max()))

    return bool((np.max(clustering.members.collect(farthest), axis=0) <= rules.t + 1e-12).all())
