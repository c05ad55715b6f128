"""A short vector for each node, whose squared distances follow what it costs to put two nodes in one cluster."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import Rows, row_nodes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.clustering.embedding import WIDTH, embed, project_rows
from kmfc_spark.clustering.encode import Encoded, Encoder, Prices
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shards

# A loss grows with a difference, and a squared distance with its square: the two agree at these differences.
TYPICAL_RANGE, TYPICAL_ROOT_DEGREE = 0.3, 0.2
OWN_LENGTH, MEAN_LENGTH, ROW_LENGTH = 0.5, 0.7, 0.3
_TINY = 1e-9


class Described(NamedTuple):
    nodes: Array
    table: pa.Table
    degrees: Array
    weight_levels: Array  # the mean signed logarithm of each node's weights
    vectors: Array  # (nodes, 2 x WIDTH) of float16: attributes and degree, then the neighbourhood

    def take(self, rows: Array) -> "Described":
        return Described(
            self.nodes[rows], self.table.take(rows), self.degrees[rows], self.weight_levels[rows], self.vectors[rows]
        )

    def points(self, prices: Prices) -> Array:
        """The vectors with the neighbourhood at its price."""
        if prices.neighbourhood == 0:
            return self.vectors[:, :WIDTH].astype(np.float32)
        points = self.vectors.astype(np.float32)
        points[:, WIDTH:] *= np.sqrt(prices.neighbourhood / _unit(prices))
        return points


def join_described(parts: list[Described]) -> Described:
    nodes, tables, *arrays = zip(*parts, strict=True)
    return Described(np.concatenate(nodes), pa.concat_tables(tables), *map(np.concatenate, arrays))


def _unit(prices: Prices) -> float:
    """The price whose vectors have length about 1, to stay in float16's range."""
    return max(prices.attribute, prices.degree * prices.mean_degree, _TINY)


def _attribute_vectors(encoded: Encoded, degrees: Array, encoder: Encoder, prices: Prices) -> Array:
    known = ~np.isnan(encoded.numbers)
    means = np.where(known, encoded.numbers, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    positions = (encoded.leaves - encoder.leaf_offsets[:-1]) / np.diff(encoder.leaf_offsets)
    ranges = np.hstack((np.where(known, encoded.numbers, means), positions))
    attribute, degree = prices.attribute / _unit(prices), prices.degree * prices.mean_degree / _unit(prices)
    root_degrees = np.sqrt(degrees / prices.mean_degree * degree / TYPICAL_ROOT_DEGREE)
    numbers = np.column_stack((root_degrees, ranges * np.sqrt(attribute / TYPICAL_RANGE))).astype(np.float32)
    return embed(numbers, encoded.categories, np.sqrt(attribute * encoder.category_losses.astype(np.float64)))


def _from_rows(rows: Rows, communities: Array | None) -> tuple[Array, Array, Array]:
    degrees = np.diff(rows.offsets).astype(np.int32)
    levels, neighbourhoods = np.zeros(len(degrees)), np.zeros((len(degrees), 0), np.float16)
    if len(rows.weights):
        logarithms = np.sign(rows.weights) * np.log1p(np.abs(rows.weights))
        levels = np.bincount(row_nodes(rows) - rows.first, logarithms, len(degrees)) / np.maximum(degrees, 1)
    if communities is not None:
        neighbourhoods = project_rows(rows, communities, OWN_LENGTH, MEAN_LENGTH, ROW_LENGTH).astype(np.float16)
    return degrees, levels.astype(np.float32), neighbourhoods


def describe(graph: PackedGraph, communities: Array | None, encoder: Encoder, prices: Prices) -> Shards:
    """Shards of Described, laid out as the graph's."""
    bounds, routes = graph.bounds, [(graph.tables, lambda shard, table: [(shard, table)])]
    if graph.rows is not None:
        routes.append((graph.rows, lambda shard, rows: [(shard, _from_rows(rows, communities))]))

    def combine(shard: int, inbox: list[list[Any]]) -> Described:
        table: pa.Table = inbox[0][0]
        unlinked = np.zeros(len(table), np.int32), np.zeros(len(table), np.float32), np.zeros((len(table), 0))
        degrees, levels, neighbourhoods = inbox[1][0] if len(inbox) > 1 else unlinked
        attributes = _attribute_vectors(encoder.quasi_identifiers(table), degrees, encoder, prices)
        nodes = np.arange(bounds[shard], bounds[shard + 1], dtype=np.int32)
        return Described(nodes, table, degrees, levels, np.hstack((attributes, neighbourhoods), dtype=np.float16))

    return graph.tables.engine.meet(graph.tables.count, *routes).map(combine)
