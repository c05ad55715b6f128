"""The ledger on the executors, while a release is made: what the last one left, matched with today's people."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import find_hashes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Bools, Int32s, Int64s
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.secret import Tokens
from kmfc_spark.series.ledger import NONE, Ledger, read_ledger
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join, take

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# How a person of today's snapshot stands in the series.
NEW, WAITED, HAD_A_ROW = range(3)


class Entries(NamedTuple):
    """The part of a `Ledger` that is not worked out again for each release."""

    tokens: Int64s
    people: Int32s  # their numbers in today's snapshot, or NONE
    clusters: Int32s
    waiting: Bools
    values: Int64s
    node_groups: Int32s


class OldClusters(NamedTuple):
    """By the last release's number."""

    sizes: Int32s
    present: Int32s
    degrees: Int32s
    surpluses: Int32s  # of arcs sent over arcs received


class OldGroups(NamedTuple):
    of_person: Array  # NONE for a newcomer
    communities: Array  # by group; NONE where no person was left in it


class Recalled(NamedTuple):
    entries: Shards[Entries]  # without those who wait, who come again as newcomers
    clusters: OldClusters
    standings: Array  # by person
    groups: OldGroups | None  # None where no edges were drawn
    present_before: int
    stayed: int


class _Stored(NamedTuple):
    ledger: Ledger
    people: Int32s


class _Returners(NamedTuple):
    """The people of today whom the ledger knows."""

    people: Int32s
    waiting: Bools
    groups: Int32s


class _Summary(NamedTuple):
    numbers: Int32s
    clusters: OldClusters
    returners: _Returners
    groups: Int32s
    communities: Int32s  # of `groups`
    group_count: int
    present_before: int
    stayed: int


def _send(tokens: Tokens, hashes: Shared, count: int, table: pa.Table) -> Iterator[tuple[int, _Stored]]:
    ledger = read_ledger(table)
    stored = _Stored(ledger, find_hashes(hashes.value, tokens.id_hashes(ledger.person)))
    return by_shard(np.where(ledger.cluster == NONE, ledger.person, ledger.cluster) % count, count, stored)


def _summarize(_: int, parts: list[_Stored]) -> tuple[Entries, _Summary]:
    stored = join(parts)
    ledger, people = take(stored, np.lexsort((stored.ledger.node_group, stored.ledger.cluster, stored.ledger.person)))
    is_here, nodes = people != NONE, np.flatnonzero(ledger.cluster != NONE)
    numbers, firsts, owners, sizes = np.unique(ledger.cluster[nodes], True, True, True)
    surpluses = (ledger.out_degree - ledger.in_degree)[nodes[firsts]]
    present = np.bincount(owners, is_here[nodes]).astype(np.int32)
    clusters = OldClusters(sizes.astype(np.int32), present, ledger.degree[nodes[firsts]], surpluses)
    groups, holders = np.unique(ledger.group, return_index=True)
    entries = Entries(ledger.person, people, ledger.cluster, ledger.waiting, ledger.values, ledger.node_group)
    return take(entries, np.flatnonzero(~ledger.waiting)), _Summary(
        numbers=numbers,
        clusters=clusters,
        returners=_Returners(people[is_here], ledger.waiting[is_here], ledger.group[is_here]),
        groups=groups[groups != NONE],
        communities=ledger.community[holders[groups != NONE]],
        group_count=int(np.maximum(ledger.group, ledger.node_group).max(initial=NONE)) + 1,
        present_before=int(ledger.present.sum()),
        stayed=int((ledger.present & is_here).sum()),
    )


def _old_groups(summaries: list[_Summary], people: int) -> OldGroups | None:
    if not any(len(summary.groups) for summary in summaries):
        return None
    count = max(summary.group_count for summary in summaries)
    groups = OldGroups(np.full(people, NONE, np.int32), np.full(count, NONE, np.int32))
    for summary in summaries:
        groups.of_person[summary.returners.people] = summary.returners.groups
        groups.communities[summary.groups] = summary.communities
    return groups


def recall_entries(graph: PackedGraph, table: "DataFrame", tokens: Tokens) -> Recalled:
    """`table` is a stored ledger."""
    count, standings = graph.people.count, np.full(graph.node_count, NEW, np.int8)
    entries, summaries = graph.engine.scatter(table, count, partial(_send, tokens, graph.hashes, count)).keep(
        _summarize
    )
    for summary in summaries:
        standings[summary.returners.people] = np.where(summary.returners.waiting, WAITED, HAD_A_ROW)
    order = np.argsort(join([summary.numbers for summary in summaries]))
    return Recalled(
        entries=entries,
        clusters=take(join([summary.clusters for summary in summaries]), order),
        standings=standings,
        groups=_old_groups(summaries, graph.node_count),
        present_before=sum(summary.present_before for summary in summaries),
        stayed=sum(summary.stayed for summary in summaries),
    )
