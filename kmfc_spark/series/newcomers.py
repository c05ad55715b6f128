"""Newcomers to a series take the nearest vacant seat with their values, or form new clusters, or wait."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import run_starts, runs_by_label
from kmfc_spark.clustering.blocks import sum_by_label, value_bins
from kmfc_spark.clustering.describe import Described
from kmfc_spark.clustering.encode import Encoder, Prices
from kmfc_spark.clustering.first_release import Step, find_clusters
from kmfc_spark.errors import PromiseError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job
from kmfc_spark.rules.feasibility import rules_for
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import VACANT, Holders, open_seats
from kmfc_spark.series.matching import clusterable, match_nearest
from kmfc_spark.series.state import State
from kmfc_spark.spark.shards import Shards

# Seats or nodes, the hashes of their values, and their points.
Offers = tuple[Array, Array, Array]


def _by_value(offers: Offers, count: int) -> Iterator[tuple[int, Offers]]:
    for shard, rows in enumerate(runs_by_label(offers[1] % count, count)):
        yield shard, (offers[0][rows], offers[1][rows], offers[2][rows])


def _match(secret: Secret, shard: int, inbox: list[list[Offers]]) -> Array:
    """Rows of (node, seat)."""
    (nodes, node_values, node_points), (seats, seat_values, seat_points) = (
        map(np.concatenate, zip(*parts, strict=True)) for parts in inbox
    )
    values, generator = np.concatenate((node_values, seat_values)), secret.generator("seats for newcomers", shard)
    order, pairs = np.argsort(values, kind="stable"), [np.zeros((0, 2), np.int64)]
    for run in np.split(order, run_starts(values[order])[1:]):
        people, places = run[run < len(nodes)], run[run >= len(nodes)] - len(nodes)
        if len(people) and len(places):
            rows, columns = match_nearest(node_points[people], seat_points[places], generator)
            pairs.append(np.column_stack((nodes[people[rows]], seats[places[columns]])))
    return np.concatenate(pairs)


def fill_seats(
    described: Shards,
    state: State,
    holders: Holders,
    newcomers: Array,
    value_hashes: Array,
    prices: Prices,
    secret: Secret,
) -> Array:
    """Seat what newcomers can be, in `holders`, and return the others. `value_hashes` is by node."""
    vacant, count = open_seats(state.ledger, holders), described.count
    if len(vacant) == 0 or len(newcomers) == 0:
        return newcomers
    clusters, vacant_values, new_values = state.ledger.clusters, state.value_hashes[vacant], value_hashes[newcomers]
    wanted, vacant_clusters = np.unique(clusters[vacant], return_inverse=True)
    mates = np.flatnonzero(np.isin(clusters, wanted) & (holders.nodes != VACANT))
    mate_clusters = np.full(len(value_hashes), -1, np.int32)
    mate_clusters[holders.nodes[mates]] = np.searchsorted(wanted, clusters[mates])

    def mates_by_cluster(_: int, shard: Described) -> Iterator[tuple[int, tuple[Array, Array]]]:
        rows = np.flatnonzero(mate_clusters[shard.nodes] >= 0)
        own, points = mate_clusters[shard.nodes[rows]], shard.take(rows).points(prices)
        return ((target, (own[run], points[run])) for target, run in enumerate(runs_by_label(own % count, count)))

    def offer_seats(shard: int, parts: list[tuple[Array, Array]]) -> Iterator[tuple[int, Offers]]:
        own, points = map(np.concatenate, zip(*parts, strict=True))
        labels, rows = own // count, np.flatnonzero(vacant_clusters % count == shard)
        centres = sum_by_label(labels, labels.max(initial=-1) + 1, points) / np.bincount(labels)[:, None].astype(
            np.float32
        )
        return _by_value((vacant[rows], vacant_values[rows], centres[vacant_clusters[rows] // count]), count)

    def offer_people(_: int, shard: Described) -> Iterator[tuple[int, Offers]]:
        own = shard.take(np.flatnonzero(np.isin(shard.nodes, newcomers)))
        return _by_value((own.nodes, new_values[np.searchsorted(newcomers, own.nodes)], own.points(prices)), count)

    met = described.engine.meet(
        count, (described, offer_people), (described.exchange(count, mates_by_cluster), offer_seats)
    )
    nodes, seats = np.concatenate(met.collect(lambda shard, inbox: _match(secret, shard, inbox))).T
    holders.nodes[seats] = nodes
    return np.setdiff1d(newcomers, nodes)


def new_clusters(
    graph: PackedGraph, described: Shards, newcomers: Array, prices: Prices, job: Job, secret: Secret, step: Step
) -> tuple[Array, Array]:
    """The nodes, cluster by cluster, and the sizes of new clusters. `graph` has the series' reference profile."""
    nothing, encoder = np.zeros(0, np.int64), Encoder(graph.profile)
    if len(newcomers) < job.privacy.k:
        return nothing, nothing
    found = described.collect(lambda _, shard: encoder.sensitive(shard.table.filter(np.isin(shard.nodes, newcomers))))
    order = secret.generator("waiting").permutation(len(newcomers))
    codes, bins, shares = np.hstack(found).take(order, axis=1), [], []
    for (column, values), own in zip(graph.profile.sensitive, codes, strict=True):
        bin_of = value_bins(values.counts, column.kind != "categorical")
        bins.append(bin_of[own])
        shares.append(np.bincount(bin_of, values.counts) / values.counts.sum())
    kept = clusterable(codes, np.array(bins), shares, rules_for(graph.profile, job.privacy), job.privacy.k)
    pool = np.sort(newcomers[order[kept]])
    if len(pool) == 0:
        return nothing, nothing

    def only_pool(_: int, shard: Described) -> Described:
        own = shard.take(np.flatnonzero(np.isin(shard.nodes, pool)))
        return own._replace(nodes=np.searchsorted(pool, own.nodes).astype(np.int32))

    unedited = replace(job, privacy=replace(job.privacy, max_edited=0.0))
    try:
        clustering = find_clusters(
            replace(graph, degrees=graph.degrees[pool]), described.map(only_pool), prices, unedited, secret, step
        )
    except PromiseError:  # they wait, and the summary counts them
        return nothing, nothing
    clustering.members.free()
    return pool[clustering.nodes], clustering.sizes
