"""The release's tables, in the order of their random ids."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import pair_keys, split_keys, undirected_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Float64s, Int64s
from kmfc_spark.assembly.ids import Ids
from kmfc_spark.columns.profile import from_numbers
from kmfc_spark.drawing.edges import Edges
from kmfc_spark.drawing.lists.draw import DrawnNodes
from kmfc_spark.facts.columns import ColumnFacts, Scale
from kmfc_spark.facts.facts import Facts
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import SourceIds
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join, take

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ENDS = [("src", pa.int64()), ("dst", pa.int64())]
_WEIGHTS = [(name, pa.float64()) for name in ("weight_min", "weight_max", "weight")]


class _Keyed(NamedTuple):
    keys: Int64s
    weights: list[Float64s]


def _node_schema(facts: ColumnFacts, lists: int) -> pa.Schema:
    def ends(scale: Scale) -> list[tuple[str, pa.DataType]]:
        return [(f"{scale.name}_{end}", scale.type) for end in ("min", "max") if scale.histogram is not None]

    fields = [("id", pa.int64()), ("cluster", pa.int64())]
    for scale in facts.quasi_identifiers:
        fields += ends(scale) or [(scale.name, pa.list_(pa.string()) if scale.hierarchy is None else pa.string())]
        fields.append((f"{scale.name}_synthetic", scale.type))
    for scale in facts.sensitive:
        fields += [*ends(scale), (scale.name, scale.type)]
    types = [scale.type for scale in facts.synthetic[: len(facts.synthetic) - lists]] + [pa.list_(pa.string())] * lists
    return pa.schema([*fields, *zip((f"{scale.name}_synthetic" for scale in facts.synthetic), types, strict=True)])


def _node_columns(
    facts: ColumnFacts, ids: Shared, clusters: Shared, bounds: Array, shard: int, nodes: DrawnNodes
) -> list[pa.Array]:
    own, order = nodes.values, np.argsort(ids.value[bounds[shard] : bounds[shard + 1]])
    rows = take(own.rows._replace(sensitive=[]), np.repeat(np.arange(len(own.rows.sizes)), own.rows.sizes)[order])
    ranges, sets, numbers = zip(rows.lows.T, rows.highs.T, strict=True), iter(rows.sets), iter(own.numbers)
    columns = [pa.array(np.arange(*bounds[shard : shard + 2])), pa.array(clusters.value[rows.clusters], pa.int64())]
    for position, scale in enumerate(facts.listed[: len(facts.listed) - len(nodes.lists)]):
        codes, has_row = own.codes[position][order], position < len(facts.quasi_identifiers)
        if scale.histogram is None:
            if has_row:
                columns.append(next(sets) if scale.hierarchy is None else next(sets).flatten())
            columns.append(scale.labels.take(pa.array(codes, mask=codes == len(scale.labels))))
            continue
        bands = [np.append(ends, np.nan)[codes] for ends in scale.bands if len(ends)]
        columns += [
            from_numbers(cells, scale.type) for cells in (*(next(ranges) if has_row else bands), next(numbers)[order])
        ]
    # A list stands in the place of its families, which are never published.
    return columns + [items.take(order) for items in nodes.lists]


def node_table(facts: Facts, values: Shards[DrawnNodes], ids: Ids) -> DataFrame:
    columns = partial(_node_columns, facts.columns, ids.nodes, ids.clusters, ids.bounds)
    return values.rows(columns, _node_schema(facts.columns, len(facts.lists)))


def mapping_table(graph: PackedGraph, ids: Ids) -> DataFrame:
    bounds, by_person = graph.bounds, ids.people

    def columns(shard: int, people: SourceIds) -> list[pa.Array]:
        own = by_person.value[bounds[shard] : bounds[shard + 1]]
        return [people.source_ids.filter(own >= 0), pa.array(own[own >= 0], pa.int64())]

    return graph.attributes.part(SourceIds).rows(columns, pa.schema([("source_id", pa.string()), ("id", pa.int64())]))


def _send_edges(
    ids: Shared, count: int, weighted: bool, directed: bool, _: int, edges: Edges
) -> Iterator[tuple[int, _Keyed]]:
    ends = ids.value[edges.ends]
    keys = pair_keys(ends[:, 0], ends[:, 1]) if directed else undirected_keys(ends)
    # The lower of two uniform ids is below x with probability 1 - (1 - x)^2.
    above = 1 - (keys >> 32) / len(ids.value)
    shards = np.minimum((count * (1 - (above if directed else above * above))).astype(np.int32), count - 1)
    return by_shard(shards, count, _Keyed(keys, list(edges[1:]) if weighted else []))


def _edge_columns(_: int, parts: list[_Keyed]) -> list[pa.Array]:
    edges = join(parts)
    edges = take(edges, np.argsort(edges.keys)) if edges.weights else _Keyed(np.sort(edges.keys), [])
    ends = [pa.array(side.astype(np.int64)) for side in split_keys(edges.keys)]
    return ends + [from_numbers(weights, pa.float64()) for weights in edges.weights]


def edge_table(edges: Shards[Edges], weighted: bool, directed: bool, ids: Ids) -> DataFrame:
    sent = edges.exchange(edges.count, partial(_send_edges, ids.nodes, edges.count, weighted, directed))
    return sent.rows(_edge_columns, pa.schema(_ENDS + _WEIGHTS * weighted))


def witness_table(edges: Shards[Edges], ids: Ids) -> DataFrame:
    """For the gate: the weight behind each edge."""

    def columns(_: int, own: Edges) -> list[Array]:
        return [*np.sort(ids.nodes.value[own.ends]).astype(np.int64).T, own.weights]

    return edges.rows(columns, pa.schema([*_ENDS, _WEIGHTS[-1]]))
