"""Continues a series of format 1, whose state has a row for each seat of a cluster, with its sensitive values.

Its people's sensitive values stay together: each new cluster is one or more whole old ones. Clusters are joined where
one has fewer than k people left, or breaks a rule once its values are pooled and banded. Ranges and sets, which
format 1 did not keep, are written now, once.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.adjacency import find_hashes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of, renumber
from kmfc_spark.arrays.typed import Bools, Int32Matrix, Int32s, Int64s
from kmfc_spark.columns.domains import Columns, Domain, columns_of
from kmfc_spark.columns.generalize import generalize, sorted_lists
from kmfc_spark.columns.profile import as_numbers
from kmfc_spark.errors import PromiseError
from kmfc_spark.facts.clusters import POOLED, ClusterRows
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import People, collect_value_hashes
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules.diversity import Rules, breaches
from kmfc_spark.rules.feasibility import needed_cluster_size, rules_for
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import NO_TOKEN, NONE, Ledger, ledger_table
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join, take

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Format1State(NamedTuple):
    """`seat`, `cluster`, `person` and the values `s0`, `s1`, ... in today's order. One who left has no cluster."""

    seats: DataFrame


class _Seats(NamedTuple):
    numbers: Int64s
    clusters: Int32s
    tokens: Int64s
    is_held: Bools
    codes: Int32Matrix  # (seats, sensitive columns)


class _Members(NamedTuple):
    clusters: Int32s
    ranks: Int32Matrix


def _codes(domain: Domain, cells: pa.ChunkedArray) -> Array:
    if domain.ordered:
        return domain.bands.of(as_numbers(cells))
    codes = pc.index_in(cells, domain.labels).fill_null(domain.labels.index(POOLED).as_py())
    return np.where(np.asarray(cells.is_null()), len(domain.labels), codes)


def _route_seats(columns: Columns, count: int, table: pa.Table) -> Iterator[tuple[int, _Seats]]:
    codes = np.column_stack([_codes(domain, table[f"s{at}"]) for at, domain in enumerate(columns.sensitive)])
    clusters, tokens = np.asarray(table["cluster"].fill_null(NONE)), np.asarray(table["person"].fill_null(NO_TOKEN))
    seats = _Seats(np.asarray(table["seat"]), clusters, tokens, (tokens != NO_TOKEN) & (clusters != NONE), codes)
    return by_shard(seats.numbers % count, count, seats)


def _joined(_: int, parts: list[_Seats]) -> _Seats:
    return join(parts)


def _unions(seats: _Seats, present: Array, rules: Rules, k: int) -> Array:
    """For each cluster, the union that it joins. Seats are sorted by cluster, and neighbours were found together."""
    sizes, members = np.bincount(seats.clusters), np.bincount(seats.clusters, present)
    offsets, unions = offsets_of(sizes), np.arange(len(sizes))

    def is_fine(clusters: list[int]) -> bool:
        codes = np.concatenate([seats.codes[offsets[cluster] : offsets[cluster + 1]] for cluster in clusters])
        return bool(members[clusters].sum() >= k and not breaches(rules, codes.T, np.array([len(codes)]))[0])

    pending: list[int] = []
    for cluster in np.flatnonzero((members < k) | (breaches(rules, seats.codes.T, sizes) > 0)).tolist():
        pending.append(cluster)
        unions[cluster] = pending[0]
        if is_fine(pending):
            pending = []
    # What is left takes in its neighbours, and at worst everyone, who as one cluster meet the rules.
    for union in np.unique(unions)[::-1].tolist() if pending else []:
        if union != pending[0]:
            pending += np.flatnonzero(unions == union).tolist()
            unions[pending] = pending[0]
        if is_fine(pending):
            break
    return renumber(unions)


def _send_members(clusters: Shared, count: int, _: int, people: People) -> Iterator[tuple[int, _Members]]:
    own = _Members(clusters.value[people.first : people.first + len(people.codes)], people.codes)
    own = take(own, np.flatnonzero(own.clusters != NONE))
    return by_shard(own.clusters % count, count, own)


def _rows(columns: Columns, k: int, seat_clusters: Shared, codes: Shared, _: int, parts: list[_Members]) -> ClusterRows:
    members = join(parts)
    members = take(members, np.argsort(members.clusters, kind="stable"))
    clusters, sizes = np.unique(members.clusters, return_counts=True)
    seats = np.flatnonzero(np.isin(seat_clusters.value, clusters))
    owners = np.searchsorted(clusters, seat_clusters.value[seats])
    return generalize(
        columns, k, clusters, sizes, members.ranks, [sorted_lists(owners, c) for c in codes.value[seats].T]
    )


def _ledger(tokens: Array, clusters: Array, present: Array, values: Array, degrees: Array) -> Ledger:
    unset = (np.full(len(tokens), NONE, np.int32) for _ in range(5))
    return Ledger(tokens, clusters, present, np.zeros(len(tokens), bool), values, degrees.astype(np.int32), *unset)


def migrate(
    state: Format1State, graph: PackedGraph, privacy: Privacy, secret: Secret
) -> tuple[Columns, Rules, DataFrame, Shards[ClusterRows]]:
    """The table is a ledger, as a release of format 2 would have left it."""
    engine, count, k = graph.engine, graph.people.count, privacy.k
    pooled = {
        listed.column.name: pa.array([POOLED]) for listed in graph.profile.sensitive if listed.type == pa.string()
    }
    columns = columns_of(graph.profile, k, pooled)
    stored = join(engine.scatter(state.seats, count, partial(_route_seats, columns, count)).collect(_joined))
    stored = take(stored, np.lexsort((stored.tokens, stored.numbers, stored.clusters)))
    # Format 1 did not publish a cluster that all had left.
    is_published = np.isin(stored.clusters, stored.clusters[stored.is_held])
    seats = take(stored, np.flatnonzero(is_published))
    seats = seats._replace(clusters=renumber(seats.clusters))
    people = find_hashes(graph.hashes.value, secret.tokens.id_hashes(seats.tokens))
    if (people != NONE).sum() < k:
        raise PromiseError(f"fewer than {k} people of the series are in this snapshot: start again with --new-series")

    counts = [np.bincount(c, minlength=len(d.counts)) for c, d in zip(seats.codes.T, columns.sensitive, strict=True)]
    rules = rules_for(columns, privacy, counts=counts)
    needed_cluster_size(columns, rules, privacy, len(people))
    clusters = _unions(seats, people != NONE, rules, k)[seats.clusters]
    of_person = np.full(graph.node_count, NONE, np.int32)
    of_person[people[people != NONE]] = clusters[people != NONE]
    members = graph.people.exchange(count, partial(_send_members, engine.share(of_person), count))
    rows = members.map(partial(_rows, columns, k, engine.share(clusters), engine.share(seats.codes)))

    is_here, values = people != NONE, secret.tokens(collect_value_hashes(graph.attributes))[people]
    degrees = np.rint(np.bincount(clusters, graph.degrees[people] * is_here) / np.bincount(clusters, is_here))
    gone = stored.tokens[stored.clusters == NONE]
    nothing = np.full(len(gone), NONE)
    ledger = join(
        [
            _ledger(seats.tokens, clusters, seats.is_held, values, degrees[clusters]),
            _ledger(gone, nothing, np.zeros(len(gone), bool), np.full(len(gone), NO_TOKEN), nothing),
        ]
    )
    fields = [engine.share(field) for field in ledger]
    table = ledger_table(engine.spread(count), lambda shard, _: Ledger(*(own.value[shard::count] for own in fields)))
    return columns, rules, table, rows
