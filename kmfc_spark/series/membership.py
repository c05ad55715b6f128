"""The clusters of this release: the last one's, less those that retire, and the newcomers'."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Float64s, Int32s, Int64s
from kmfc_spark.clustering.find import Clustering
from kmfc_spark.clustering.members import Members
from kmfc_spark.errors import PromiseError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import Hashes, collect_value_hashes
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules.diversity import Rules, against
from kmfc_spark.secret import Secret, Tokens
from kmfc_spark.series.entries import HAD_A_ROW, Entries, OldClusters
from kmfc_spark.series.ledger import NO_TOKEN, NONE
from kmfc_spark.series.past import Past, count_churn
from kmfc_spark.series.retirement import retiring
from kmfc_spark.spark.shards import Shards, Shared, by_shard, combined, join, summed, take
from kmfc_spark.spark.sizing import shard_count

# Beside its values, drawing and writing a node costs about as much as packing this many cells.
_CELLS_OF_A_NODE = 25
# In the place of a cluster, for one who has an entry already.
_ENTERED = -2


class Places(NamedTuple):
    """Where clusters go. They are in random order, and shard i has those from `bounds[i]` to `bounds[i + 1]`."""

    numbers: Shared  # for the last release's clusters, the new ones and NONE: their number now, or NONE
    bounds: Array

    @property
    def shard_count(self) -> int:
        return len(self.bounds) - 1

    def shards_of(self, clusters: Array) -> Array:
        return np.searchsorted(self.bounds, clusters, "right") - 1


class Grouping(NamedTuple):
    of_person: Shared
    communities: Shared  # by group


class Membership(NamedTuple):
    """A shard's entries are its nodes, cluster by cluster and in random order, and then some people in no row."""

    entries: Shards[Entries]
    places: Places
    # By cluster.
    sizes: Array
    is_old: Array
    last_degrees: Array  # in the last release, or as its search chose it
    last_surpluses: Array  # of arcs sent, in the last release
    mean_degrees: Array  # of its members of today; NaN where there are none
    counts: dict[str, int]
    grouping: Grouping | None = None  # where edges are drawn

    def collect_people(self) -> Array:
        """By node: its person's number, or NONE."""
        return join(self.entries.part(Seats).collect(node_people))

    def collect_nodes(self, people: int) -> Array:
        """By person: their node, or NONE."""
        nodes, by_node = np.full(people + 1, NONE, np.int32), self.collect_people()
        nodes[by_node] = np.arange(len(by_node), dtype=np.int32)
        return nodes[:-1]


class Seats(NamedTuple):
    """A part of `Entries`."""

    people: Int32s
    clusters: Int32s


def node_people(_: int, own: Seats) -> Int32s:
    return own.people[own.clusters != NONE]


class _Staleness(NamedTuple):
    stand_ins: int
    stale: int
    held_back: int
    unlisted: int


class _Summary(NamedTuple):
    mean_degrees: Float64s
    staleness: _Staleness


def _route(places: Places, own: Entries) -> Iterator[tuple[int, Entries]]:
    shards = np.where(own.clusters == NONE, own.tokens % places.shard_count, places.shards_of(own.clusters))
    return by_shard(shards, places.shard_count, own)


def _send_known(places: Places, _: int, own: Entries) -> Iterator[tuple[int, Entries]]:
    own = own._replace(clusters=places.numbers.value[own.clusters])
    return _route(places, take(own, np.flatnonzero((own.clusters != NONE) | (own.tokens != NO_TOKEN))))


def _send_new(
    places: Places, joining: Shared, bounds: Array, tokens: Tokens, shard: int, own: Hashes
) -> Iterator[tuple[int, Entries]]:
    """Those without a cluster wait."""
    clusters = joining.value[bounds[shard] : bounds[shard + 1]]
    new = np.flatnonzero(clusters != _ENTERED)
    people, clusters, values = bounds[shard] + new, clusters[new], tokens(own.value_hashes[new])
    return _route(
        places, Entries(tokens(own.hashes[new]), people, clusters, clusters == NONE, values, np.full(len(new), NONE))
    )


def _match(
    matching: Chance, degrees: Shared, values: Shared | None, tokens: Tokens, shard: int, parts: list[Entries]
) -> tuple[Entries, _Summary]:
    """`values` are today's hashes by person, in a later release."""
    own = join(parts)
    # This shuffle matches people to their cluster's nodes.
    own = take(own, matching.shuffled_within(own.clusters.astype(np.uint32), "matching", shard))
    is_node, is_here = own.clusters != NONE, own.people != NONE
    owners, people = own.clusters[is_node] - own.clusters[0], own.people[is_node]
    ends, present = (np.bincount(owners, part * (people != NONE)) for part in (degrees.value[people], 1))
    has_changed = False if values is None else own.values != tokens(values.value[own.people])
    kinds = (is_node & ~is_here, is_node & is_here & has_changed, own.waiting, ~is_node & is_here & ~own.waiting)
    return own, _Summary(ends / np.where(present, present, np.nan), _Staleness(*(int(kind.sum()) for kind in kinds)))


def _clusters_so_far(past: Past, found: Clustering | None) -> OldClusters:
    """The last release's clusters, and then the new ones."""
    new = found and OldClusters(found.sizes, found.sizes, found.target_degrees, np.zeros_like(found.sizes))
    return join(list(filter(None, (past.ledger and past.ledger.clusters, new))))


def _joining(graph: PackedGraph, past: Past, found: Clustering | None, numbers: Array) -> Shared:
    """By person: the new cluster that they are in, NONE, or _ENTERED."""
    clusters = np.full(graph.node_count, NONE, np.int32)
    if past.ledger is not None:
        clusters[past.ledger.standings == HAD_A_ROW] = _ENTERED
    if found is not None:
        people = found.collect_people()
        clusters[people] = np.repeat(numbers[-len(found.sizes) - 1 : -1], found.sizes)
    return graph.engine.share(clusters)


def next_membership(
    graph: PackedGraph, past: Past, found: Clustering | None, privacy: Privacy, secret: Secret
) -> Membership:
    known, share = _clusters_so_far(past, found), graph.engine.share
    order = secret.permutation(len(known.sizes), "clusters")
    order = order[~np.isin(order, retiring(known.sizes, known.present, graph.node_count, order))]
    numbers = np.full(len(known.sizes) + 1, NONE, np.int32)
    numbers[order] = np.arange(len(order))
    sizes, present, degrees, surpluses = take(known, order)
    cells = int(sizes.sum(dtype=np.int64)) * (len(past.columns.listed) + _CELLS_OF_A_NODE)
    count = min(shard_count(0, cells + graph.entry_count), len(order))
    places = Places(share(numbers), np.arange(count + 1) * len(order) // count)

    send_new = partial(_send_new, places, _joining(graph, past, found, numbers), graph.bounds, secret.tokens)
    if past.ledger is None:
        mail, values = graph.attributes.part(Hashes).exchange(count, send_new), None
    else:
        both = past.ledger.entries.meet(count, partial(_send_known, places), graph.attributes.part(Hashes), send_new)
        mail, values = both.map(lambda _, inbox: [*inbox[0], *inbox[1]]), share(collect_value_hashes(graph.attributes))
    entries, summaries = mail.keep(partial(_match, secret.matching, graph.shared_degrees, values, secret.tokens))

    counts = {"clusters": len(order), "edited_cells": found.edited_cells if found else 0}
    if past.ledger is not None:
        staleness = _Staleness(*np.sum([summary.staleness for summary in summaries], axis=0).tolist())
        _refuse_staleness(staleness, int(sizes.sum(dtype=np.int64)), privacy)
        counts |= count_churn(past.ledger, graph.node_count) | staleness._asdict()
        counts |= {"retired_clusters": len(known.sizes) - len(order), "fewest_real_members": int(present.min())}
    is_old = order < len(known.sizes) - (len(found.sizes) if found else 0)
    means = join([summary.mean_degrees for summary in summaries])
    return Membership(entries, places, sizes, is_old, degrees, surpluses, means, counts)


def _refuse_staleness(found: _Staleness, nodes: int, privacy: Privacy) -> None:
    if found.stand_ins + found.stale > privacy.max_stale * nodes:
        raise PromiseError(
            f"{found.stand_ins:,} of the {nodes:,} nodes would stand for people who have left and "
            f"{found.stale:,} for people who have changed, which is more than max_stale = {privacy.max_stale}. "
            "Raise max_stale under [privacy], or start again with --new-series, whose releases can be combined with "
            "the earlier ones to learn sensitive values."
        )


def published_rules(past: Past, found: Clustering | None) -> Rules:
    """The rules against the first release's published values, which edits have moved off the input's."""
    if found is None or not found.edited_cells:
        return past.rules
    offsets = past.rules.offsets

    def count(_: int, own: Members) -> Int64s:
        return np.bincount((own.sensitive + offsets[:-1, None]).ravel(), minlength=offsets[-1])

    return against(past.rules, np.split(combined(found.members, count, summed), offsets[1:-1]))
