"""The clusters of a series' later release: those of the last one, with the changes that today's snapshot brings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import run_starts, runs_by_label
from kmfc_spark.clustering.encode import Prices
from kmfc_spark.clustering.first_release import Step
from kmfc_spark.clustering.roster import Clusters, Roster
from kmfc_spark.errors import JobError, PromiseError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job, Privacy
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import VACANT, Ledger, next_ledger, reseat
from kmfc_spark.series.newcomers import fill_seats, new_clusters
from kmfc_spark.series.state import State, hash_rows, read_state
from kmfc_spark.spark.shards import Shards


def _count_churn(ledger: Ledger, tokens: Array, privacy: Privacy) -> dict[str, int]:
    before = int(ledger.occupied.sum())
    stayed = int(np.isin(ledger.people[ledger.occupied], tokens).sum())
    left, joined = before - stayed, len(tokens) - stayed
    if max(left, joined) > privacy.max_churn * before:
        raise JobError(
            f"{left:,} of the last release's {before:,} people are gone and {joined:,} are new, which is more than "
            f"max_churn = {privacy.max_churn}. If the snapshot is whole, raise max_churn under [privacy]."
        )
    return {"left": left, "joined": joined}


def _refuse_staleness(counts: dict[str, int], published: int, privacy: Privacy) -> None:
    if published == 0 or counts["stand_ins"] + counts["stale"] > privacy.max_stale * published:
        raise PromiseError(
            f"the series would need {counts['stand_ins']:,} stand-ins and {counts['stale']:,} stale values among "
            f"{published:,} nodes, which is more than max_stale = {privacy.max_stale}. Wait for a snapshot with more "
            "newcomers, raise max_stale under [privacy], or start again with --new-series, whose releases can be "
            "combined with the earlier ones to learn sensitive values."
        )


def _join_rows_and_seats(graph: PackedGraph, state: State, ledger: Ledger, nodes: Array) -> Shards:
    """Shards of (seats, their values, the held ones, their holders' rows), with whole clusters."""
    count, bounds, clusters, old_seats = graph.tables.count, graph.bounds, ledger.clusters, len(state.value_hashes)
    seat_of = np.full(graph.node_count, VACANT, np.int32)
    seat_of[nodes[nodes != VACANT]] = np.flatnonzero(nodes != VACANT)

    def route(shard: int, table: pa.Table) -> Iterator[tuple[int, tuple[Array, pa.Table]]]:
        seats = seat_of[bounds[shard] : bounds[shard + 1]]
        rows = np.flatnonzero(seats != VACANT)
        for target, run in enumerate(runs_by_label(clusters[seats[rows]] % count, count)):
            yield target, (seats[rows[run]], table.take(rows[run]))

    def join(_: int, inbox: list[list[Any]]) -> tuple[tuple[Any, ...], None]:
        held, (seats, values) = np.concatenate([part[0] for part in inbox[0]]), inbox[1][0]
        held, table = np.sort(held), pa.concat_tables(part[1] for part in inbox[0]).take(np.argsort(held))
        added = table.slice(int(np.searchsorted(held, old_seats))).columns[-len(values) :]
        values = [pa.concat_arrays([old, *new.chunks]) for old, new in zip(values, added, strict=True)]
        return (np.concatenate((seats, held[held >= old_seats])), values, held, table), None

    met = graph.tables.engine.meet(count, (graph.tables, route), (state.seat_values, lambda shard, own: [(shard, own)]))
    return met.keep(join)[0]


def _rosters(joined: Shards, clusters: Array, published: Array) -> Shards:
    places = np.where(published, np.cumsum(published, dtype=np.int32) - 1, -1)

    def roster(_: int, own: tuple[Any, ...]) -> Roster:
        seats, values, held, table = own
        shown = np.flatnonzero(places[seats] >= 0)
        seats = seats[shown]
        rows = np.minimum(np.searchsorted(held, seats), len(held) - 1)
        rows -= clusters[held[rows]] != clusters[seats]  # a stand-in after its cluster's last holder
        sizes = np.diff(run_starts(clusters[seats]), append=len(seats))
        return Roster(places[seats], sizes, table.take(rows), [cells.take(shown) for cells in values])

    return joined.map(roster)


def later_clusters(
    graph: PackedGraph, described: Shards, earlier: DataFrame, prices: Prices, job: Job, secret: Secret, step: Step
) -> Clusters:
    with step("partition"):
        state, tokens, columns = read_state(earlier, graph), secret.tokens(graph.hashes), len(graph.profile.sensitive)
        counts = _count_churn(state.ledger, tokens, job.privacy)
        value_hashes = np.concatenate(graph.tables.collect(lambda _, table: hash_rows(table.columns[-columns:])))
        holders, newcomers = reseat(state.ledger, state.value_hashes, tokens)
        described, _ = described.keep(lambda _, shard: (shard, None))
        newcomers = fill_seats(described, state, holders, newcomers, value_hashes, prices, secret)
    new_nodes, new_sizes = new_clusters(
        replace(graph, profile=state.reference), described, newcomers, prices, job, secret, step
    )
    described.free()
    ledger, nodes = (
        next_ledger(state.ledger, holders, new_nodes, new_sizes, tokens),
        np.append(holders.nodes, new_nodes),
    )
    real_members = np.bincount(ledger.clusters, ledger.occupied).astype(np.int64)
    published, untrue = real_members[ledger.clusters] > 0, value_hashes[holders.nodes] != state.value_hashes
    counts["stand_ins"] = int((published & ~ledger.occupied).sum())
    counts["stale"] = int((untrue & (holders.nodes != VACANT) & ~holders.edited).sum())
    counts["held_back"] = graph.node_count - int(real_members.sum())
    _refuse_staleness(counts, int(published.sum()), job.privacy)
    counts["fewest_real_members"] = int(real_members[real_members > 0].min())
    with step("cluster"):
        joined = _join_rows_and_seats(graph, state, ledger, nodes)
    sizes = np.bincount(ledger.clusters)[real_members > 0]
    degree_sums = np.bincount(ledger.clusters, graph.degrees[nodes] * ledger.occupied)[real_members > 0]
    return Clusters(
        _rosters(joined, ledger.clusters, published),
        nodes[published],
        sizes,
        np.rint(degree_sums / sizes).astype(np.int32),
        ledger,
        joined.map(lambda _, own: own[:2]),
        counts,
        {"fcm": [], "annealing": [], "wolves": []},
    )
