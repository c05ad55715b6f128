"""The clusters of this release: the last one's, less those that retire, and the newcomers'."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Int64s
from kmfc_spark.clustering.find import Clustering
from kmfc_spark.clustering.members import Members
from kmfc_spark.columns.domains import Columns
from kmfc_spark.columns.generalize import generalize, sorted_lists
from kmfc_spark.errors import PromiseError
from kmfc_spark.facts.clusters import ClusterRows
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules.diversity import Rules, against
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import NO_TOKEN, NONE, Ledger, new_entries
from kmfc_spark.series.past import Past, count_churn
from kmfc_spark.series.retirement import retiring
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join, take
from kmfc_spark.spark.sizing import shard_count

# Drawing and writing a node's value costs about as much as packing this many cells.
_COST_OF_A_VALUE = 5


class Membership(NamedTuple):
    """Clusters are in random order. The ledger's first entries are the nodes, cluster by cluster, in random order."""

    ledger: Ledger
    people: Array  # by entry: its person's number, or NONE
    sizes: Array
    is_old: Array
    numbers: Array  # for the last release's clusters and then the new ones: their place now, or NONE
    counts: dict[str, int]

    @property
    def node_people(self) -> Array:
        return self.people[: self.sizes.sum()]

    @property
    def last_degrees(self) -> Array:
        """By cluster: its degree in the last release, or the one that its search chose."""
        return self.ledger.degree[offsets_of(self.sizes)[:-1]]

    def nodes_of(self, people: int) -> Array:
        """By person: their node, or NONE."""
        nodes, held = np.full(people, NONE, np.int32), np.flatnonzero(self.node_people != NONE)
        nodes[self.people[held]] = held
        return nodes


def next_membership(
    graph: PackedGraph, past: Past, found: Clustering | None, privacy: Privacy, secret: Secret
) -> Membership:
    old_count, values = len(past.ledger.sizes), secret.tokens(graph.value_hashes)
    newcomers, clusters = past.newcomers(graph.node_count), np.full(graph.node_count, NONE, np.int32)
    degrees = np.full(graph.node_count, NONE, np.int32)
    if found is not None:
        clusters[found.people] = old_count + np.repeat(np.arange(len(found.sizes)), found.sizes)
        degrees[found.people] = np.repeat(found.target_degrees, found.sizes)
    joining = new_entries(secret.tokens(graph.hashes[newcomers]), clusters[newcomers], values[newcomers])
    known = np.flatnonzero(~past.ledger.waiting)
    ledger = join([take(past.ledger, known), joining._replace(degree=degrees[newcomers])])
    people = np.concatenate((past.people[known], newcomers)).astype(np.int32)
    ledger = ledger._replace(present=people != NONE)

    sizes, order = ledger.sizes, secret.permutation(len(ledger.sizes), "clusters")
    present = np.bincount(ledger.cluster[ledger.present & (ledger.cluster != NONE)], minlength=len(sizes))
    order = order[~np.isin(order, retiring(sizes, present, graph.node_count, order))]
    numbers = np.full(len(sizes) + 1, NONE, np.int32)
    numbers[order] = np.arange(len(order))
    ledger = ledger._replace(cluster=numbers[ledger.cluster])
    # This shuffle matches people to their cluster's nodes.
    entries = secret.matching.shuffled_within(ledger.cluster.astype(np.uint32), "matching")
    entries = entries[(ledger.cluster != NONE)[entries] | (ledger.person != NO_TOKEN)[entries]]
    ledger, people = take(ledger, entries), people[entries]

    counts = {"clusters": len(order), "edited_cells": found.edited_cells if found else 0}
    if not past.is_first:
        counts |= count_churn(past, graph.node_count) | _count_staleness(ledger, values[people], privacy)
        counts |= {"retired_clusters": len(sizes) - len(order), "fewest_real_members": int(present[order].min())}
    return Membership(ledger, people, sizes[order], order < old_count, numbers, counts)


def _count_staleness(ledger: Ledger, values: Array, privacy: Privacy) -> dict[str, int]:
    is_node = ledger.cluster != NONE
    counts = {
        "stand_ins": int((is_node & ~ledger.present).sum()),
        "stale": int((is_node & ledger.present & (ledger.values != values)).sum()),
        "held_back": int(ledger.waiting.sum()),
        "unlisted": int((~is_node & ledger.present & ~ledger.waiting).sum()),
    }
    if counts["stand_ins"] + counts["stale"] > privacy.max_stale * is_node.sum():
        raise PromiseError(
            f"{counts['stand_ins']:,} of the {is_node.sum():,} nodes would stand for people who have left and "
            f"{counts['stale']:,} for people who have changed, which is more than max_stale = {privacy.max_stale}. "
            "Raise max_stale under [privacy], or start again with --new-series, whose releases can be combined with "
            "the earlier ones to learn sensitive values."
        )
    return counts


def published_rules(past: Past, found: Clustering | None) -> Rules:
    """The rules against the first release's published values, which edits have moved off the input's."""
    if found is None or not found.edited_cells:
        return past.rules
    offsets = past.rules.offsets

    def count(_: int, own: Members) -> Int64s:
        return np.bincount((own.sensitive + offsets[:-1, None]).ravel(), minlength=offsets[-1])

    return against(past.rules, np.split(np.sum(found.members.collect(count), axis=0), offsets[1:-1]))


class _Places(NamedTuple):
    numbers: Shared
    bounds: Array

    def route(self, rows: ClusterRows) -> Iterator[tuple[int, ClusterRows]]:
        rows = rows._replace(clusters=self.numbers.value[rows.clusters])
        rows = take(rows, np.flatnonzero(rows.clusters != NONE))
        return by_shard(np.searchsorted(self.bounds, rows.clusters, "right") - 1, len(self.bounds) - 1, rows)


def _send_old(places: _Places, _: int, rows: ClusterRows) -> Iterator[tuple[int, ClusterRows]]:
    return places.route(rows)


def _send_new(
    places: _Places, columns: Columns, k: int, clusters: Shared, _: int, own: Members
) -> Iterator[tuple[int, ClusterRows]]:
    owners, firsts = np.repeat(np.arange(len(own.sizes)), own.sizes), own.people[offsets_of(own.sizes)[:-1]]
    sensitive = [sorted_lists(owners, codes) for codes in own.sensitive]
    return places.route(generalize(columns, k, clusters.value[firsts], own.sizes, own.codes, sensitive))


def _in_order(parts: list[ClusterRows]) -> ClusterRows:
    rows = join(parts)
    return take(rows, np.argsort(rows.clusters))


def cluster_rows(
    graph: PackedGraph, past: Past, found: Clustering | None, membership: Membership, k: int
) -> tuple[Shards[ClusterRows], Array]:
    """The rows in the membership's order, and each shard's first cluster."""
    clusters, cells = len(membership.sizes), int(membership.sizes.sum()) * (len(past.columns.listed) + 1)
    count = min(shard_count(0, _COST_OF_A_VALUE * cells + graph.entry_count), clusters)
    places = _Places(graph.engine.share(membership.numbers), np.arange(count + 1) * clusters // count)
    send_old = partial(_send_old, places)
    if found is None:
        assert past.rows is not None
        return past.rows.exchange(count, send_old).map(lambda _, old: _in_order(old)), places.bounds
    new_clusters = np.zeros(graph.node_count, np.int32)
    new_clusters[found.people] = len(past.ledger.sizes) + np.repeat(np.arange(len(found.sizes)), found.sizes)
    send_new = partial(_send_new, places, past.columns, k, graph.engine.share(new_clusters))
    if past.rows is None:
        return found.members.exchange(count, send_new).map(lambda _, new: _in_order(new)), places.bounds
    both = past.rows.meet(count, send_old, found.members, send_new)
    return both.map(lambda _, inbox: _in_order([*inbox[0], *inbox[1]])), places.bounds
