"""The clusters of a release that has no earlier one to agree with."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from kmfc_spark.clustering.cluster import Clustering, Members, cluster, edits_keep_closeness
from kmfc_spark.clustering.encode import Encoder, Prices
from kmfc_spark.clustering.partition import partition
from kmfc_spark.clustering.plan import make_plan
from kmfc_spark.clustering.roster import Clusters, Roster
from kmfc_spark.columns.generalize import decode
from kmfc_spark.errors import PromiseError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import first_ledger
from kmfc_spark.spark.shards import Shards

Step = Callable[[str], AbstractContextManager[object]]
_MOST_GROWTH = 2


def find_clusters(
    graph: PackedGraph, described: Shards, prices: Prices, job: Job, secret: Secret, step: Step
) -> Clustering:
    """Clusters that meet K, L and T. The rare search that fails is repeated with larger blocks or fewer edits."""
    encoder, caution, growth = Encoder(graph.profile), 0, 0
    while growth <= _MOST_GROWTH:
        with step("partition"):
            plan = make_plan(graph, job, encoder, prices, caution, growth)
            shards = described
            if graph.node_count > 2 * plan.group_size:
                shards, _ = described.keep(lambda _, shard: (shard, None))
            groups = partition(shards, graph.node_count, plan, secret)
        with step("cluster"):
            clustering = cluster(shards, groups, plan, secret)
            if shards is not described:
                shards.free()
            if clustering.meets_rules and edits_keep_closeness(clustering, graph.profile, job.privacy, plan.rules):
                return clustering
        clustering.members.free()
        caution, growth = caution + clustering.meets_rules, growth + (not clustering.meets_rules)
    raise PromiseError("no clusters were found that meet l and t: lower l or raise t")


def first_clusters(
    graph: PackedGraph, described: Shards, prices: Prices, job: Job, secret: Secret, step: Step
) -> Clusters:
    found = find_clusters(graph, described, prices, job, secret, step)
    sensitive, task_offsets = graph.profile.sensitive, found.task_offsets

    def roster(task: int, own: Members) -> Roster:
        values = [decode(values, codes) for (_, values), codes in zip(sensitive, own.sensitive, strict=True)]
        return Roster(np.arange(*task_offsets[task : task + 2]), own.sizes, own.table, values)

    edited = np.zeros(graph.node_count, bool)
    edited[found.edits[:, 3]] = True
    rosters = found.members.map(roster)
    return Clusters(
        rosters,
        found.nodes,
        found.sizes,
        found.target_degrees,
        first_ledger(found.sizes, secret.tokens(graph.hashes)[found.nodes], edited[found.nodes]),
        rosters.map(lambda _, own: (own.places, own.values)),
        {"edited_cells": len(found.edits)},
        found.convergence,
    )
