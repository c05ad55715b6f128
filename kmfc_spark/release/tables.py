"""The release's tables. Rows and files are in the order of the random ids, which tells nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from kmfc_spark.arrays.adjacency import split_keys, undirected_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import run_starts, runs_by_label
from kmfc_spark.clustering.roster import Roster
from kmfc_spark.columns.generalize import generalize, published_fields
from kmfc_spark.degrees.seating import PublicIds
from kmfc_spark.editing.weights import WeightedEdges
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import VACANT
from kmfc_spark.spark.shards import Shards

_ENDS = [pa.field("src", pa.int64()), pa.field("dst", pa.int64())]


def node_table(graph: PackedGraph, rosters: Shards, place_ids: Array, secret: Secret) -> DataFrame:
    profile, count = graph.profile, graph.tables.count
    fields = [pa.field("id", pa.int64()), pa.field("cluster", pa.int64())]
    fields += [field for pair in profile.quasi_identifiers for field in published_fields(*pair)]
    fields += [pa.field(column.name, values.known.type) for column, values in profile.sensitive]

    def route(task: int, own: Roster) -> Iterator[tuple[int, pa.Table]]:
        clusters = np.repeat(np.arange(len(own.sizes), dtype=np.int32), own.sizes)
        shared = [pa.array(secret.noise(len(own.sizes), "cluster ids", task))]
        for cells, pair in zip(own.table.columns[1:], profile.quasi_identifiers, strict=False):
            shared += generalize(cells, clusters, *pair)
        ids, deal = place_ids[own.places], secret.shuffled_within(clusters, "deal", task)
        columns = [ids, *(cells.take(clusters) for cells in shared), *(cells.take(deal) for cells in own.values)]
        table = pa.table(columns, [str(position) for position in range(len(columns))])
        for shard, rows in enumerate(runs_by_label(((ids >> 31) * count) >> 32, count)):
            yield shard, table.take(rows)

    def in_order(_: int, parts: list[pa.Table]) -> list[Any]:
        table = pa.concat_tables(parts)
        return list(table.take(np.argsort(table[0].to_numpy())).columns)

    return rosters.exchange(count, route).rows(in_order, pa.schema(fields))


def mapping_table(graph: PackedGraph, node_ids: Array) -> DataFrame:
    """`node_ids` is VACANT for one who is held back."""
    bounds = graph.bounds

    def columns(shard: int, table: pa.Table) -> list[Any]:
        ids = node_ids[bounds[shard] : bounds[shard + 1]]
        return [table[0].filter(ids != VACANT), ids[ids != VACANT]]

    return graph.tables.rows(columns, pa.schema([("source_id", pa.string()), ("id", pa.int64())]))


def _keys_by_shard(edges: Array, ranks: Array, count: int) -> tuple[Array, list[Array]]:
    keys = undirected_keys(ranks[edges])
    # The lower of two uniform ranks is below x with probability 1 - (1 - x)^2.
    shards = (count * (1 - (1 - (keys >> 32) / len(ranks)) ** 2)).astype(np.int32)
    return keys, runs_by_label(np.minimum(shards, count - 1), count)


def edge_table(owned: Shards, public: PublicIds) -> DataFrame:
    ids, ranks, count = public.ids, public.ranks, owned.count

    def route(_: int, edges: Array) -> Iterator[tuple[int, Array]]:
        keys, runs = _keys_by_shard(edges, ranks, count)
        return enumerate(keys[run] for run in runs)

    def in_order(_: int, parts: list[Array]) -> list[Array]:
        return [ids[side] for side in split_keys(np.sort(np.concatenate(parts)))]

    return owned.exchange(count, route).rows(in_order, pa.schema(_ENDS))


def weighted_edge_tables(weighted: Shards, public: PublicIds) -> tuple[DataFrame, DataFrame]:
    """The edges to publish, and the weights behind them for the gate."""
    ids, ranks, count = public.ids, public.ranks, weighted.count

    def route(_: int, own: WeightedEdges) -> Iterator[tuple[int, list[Array]]]:
        keys, runs = _keys_by_shard(own.edges, ranks, count)
        return enumerate([column[run] for column in (keys, *own[1:])] for run in runs)

    def merge(_: int, parts: list[list[Array]]) -> tuple[list[Array], None]:
        keys, lows, highs, weights, pools = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(keys)
        starts = run_starts(keys[order])
        ranges = np.minimum.reduceat(lows[order], starts), np.maximum.reduceat(highs[order], starts)
        firsts = order[starts]
        return [*(ids[side] for side in split_keys(keys[firsts])), *ranges, weights[firsts], pools[firsts]], None

    merged, _ = weighted.exchange(count, route).keep(merge)
    published = pa.schema([*_ENDS, ("weight_min", pa.float64()), ("weight_max", pa.float64())])
    witness = pa.schema([*_ENDS, ("weight", pa.float64()), ("pool", pa.int64())])
    return merged.rows(lambda _, own: own[:4], published), merged.rows(lambda _, own: own[:2] + own[4:], witness)
