"""Triangles and components on GraphFrames.

Its cost is mostly by the call on small graphs and by the edge on large ones. So the input and the release go in as
the two halves of one graph, with only the edges that the answer needs.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from graphframes import GraphFrame
from pyspark import StorageLevel
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from kmfc_spark.arrays.adjacency import Rows, edges_once, row_nodes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Int16s
from kmfc_spark.evaluation.estimates import Estimate, mean_of_repeats
from kmfc_spark.evaluation.sides import own_nodes, shards_of
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shared, join

# Triangles are counted exactly up to this many edges, and this sum of squared degrees, which is the work.
EXACT_EDGES = 400_000
EXACT_WORK = 200_000_000
# The error comes from the spread between colours, so there must be several; it grows with their number.
FEWEST_COLOURS, MOST_COLOURS = 8, 32

_UNPAINTED = -1
_EDGES = pa.schema([("src", pa.int64()), ("dst", pa.int64())])
_CORNERS = pa.schema([("id", pa.int64()), ("colour", pa.int64()), ("worth", pa.float64())])


class Triangles(NamedTuple):
    clustering: Estimate  # the mean local coefficient
    transitivity: Estimate  # the share of wedges that are closed


class Components(NamedTuple):
    number: Estimate
    largest_share: Estimate


def colour_count(graphs: Sequence[PackedGraph]) -> int:
    by_edges = max(graph.edge_count for graph in graphs) / EXACT_EDGES
    by_work = math.sqrt(max(np.square(graph.degrees, dtype=float).sum() for graph in graphs) / EXACT_WORK)
    if max(by_edges, by_work) <= 1:
        return 1
    return math.ceil(max(FEWEST_COLOURS, min(by_edges, MOST_COLOURS), by_work))


def triangles(graphs: Sequence[PackedGraph], colours: int, random: np.random.Generator) -> list[Triangles]:
    """Of each of two graphs.

    Nodes get random colours, and only edges within a colour stay. That keeps one edge in `colours` and one triangle
    in its square, whatever the degrees (Pagh and Tsourakakis' colourful sampling).
    """
    painted = [graph.engine.share(_paint(graph, colours, random)) for graph in graphs]

    def corners(side: int, _: int, rows: Rows) -> list[Array]:
        own, colour = own_nodes(rows), painted[side].value
        places = np.flatnonzero(colour[own] != _UNPAINTED)
        nodes, degrees = places + own.start, np.diff(rows.offsets)[places]
        return [_vertex(nodes, side), colour[nodes], 2 / np.maximum(degrees * (degrees - 1), 1)]

    def within_colours(side: int, _: int, rows: Rows) -> list[Array]:
        edges, _weights = edges_once(rows)
        one, other = painted[side].value[edges].T
        return list(_vertex(edges[(one == other) & (one != _UNPAINTED)], side).T)

    with _both(graphs, corners, _CORNERS) as vertices, _both(graphs, within_colours, _EDGES) as edges:
        counted = GraphFrame(vertices, edges).triangleCount(StorageLevel.MEMORY_AND_DISK)
        sums = counted.groupBy(F.col("id") % 2, "colour").agg(F.expr("sum(count * worth)"), F.sum("count"))
        totals = _collect_once(counted, sums)
    coefficients, closed = np.zeros((2, 2, colours))
    for side, colour, worth, count in totals:
        degrees = graphs[side].degrees
        coefficients[side, colour] = worth * colours**3 / len(degrees)
        closed[side, colour] = count * colours**3 / max((degrees * (degrees - 1.0)).sum() / 2, 1)
    return [Triangles(mean_of_repeats(coefficients[side]), mean_of_repeats(closed[side])) for side in range(2)]


def components(graphs: Sequence[PackedGraph], anchors: Sequence[Array]) -> list[Components]:
    """Exact, of each of two graphs. Nodes with one anchor are known to be connected, and go in as one."""
    shared = [graph.engine.share(own) for graph, own in zip(graphs, anchors, strict=True)]

    def between_anchors(side: int, _: int, rows: Rows) -> list[Array]:
        edges = shared[side].value[edges_once(rows)[0]]
        return list(_vertex(edges[edges[:, 0] != edges[:, 1]], side).T)

    # By vertex: its component. Only the vertices that the landmarks did not join come back to the driver.
    labels = np.arange(2 * max(graph.node_count for graph in graphs))
    with _both(graphs, between_anchors, _EDGES) as edges:
        if edges.count():
            vertices = edges.select(F.explode(F.array("src", "dst")).alias("id")).distinct()
            found = GraphFrame(vertices, edges).connectedComponents(broadcastThreshold=-1, use_local_checkpoints=True)
            for (members,) in _collect_once(
                found, found.groupBy("component").agg(F.collect_list("id")).drop("component")
            ):
                labels[members] = members[0]
    sizes = [np.bincount(labels[_vertex(own, side)]) for side, own in enumerate(anchors)]
    return [Components(Estimate(int((own > 0).sum())), Estimate(float(own.max() / own.sum()))) for own in sizes]


def _paint(graph: PackedGraph, colours: int, random: np.random.Generator) -> Array:
    """Random colours. A node with fewer than two neighbours of its own is in no counted triangle, and loses it."""
    colour = random.integers(colours, size=graph.node_count, dtype=np.int16)
    for _ in range(1 if colours == 1 else 2):
        colour = join(shards_of(graph).collect(partial(_repainted, graph.engine.share(colour))))
    return colour


def _repainted(shared: Shared, _: int, rows: Rows) -> Int16s:
    colour, own, nodes = shared.value, own_nodes(rows), row_nodes(rows)
    alike = np.bincount(nodes[colour[nodes] == colour[rows.neighbours]] - own.start, minlength=own.stop - own.start)
    return np.where(alike >= 2, colour[own], _UNPAINTED)


def _vertex(nodes: Array, side: int) -> Array:
    return 2 * nodes.astype(np.int64) + side


@contextmanager
def _both(graphs: Sequence[PackedGraph], columns: Callable[..., list[Array]], schema: pa.Schema) -> Iterator[DataFrame]:
    halves = [shards_of(graph).rows(partial(columns, side), schema) for side, graph in enumerate(graphs)]
    frame = reduce(lambda one, other: one.union(other), halves).persist()
    try:
        yield frame
    finally:
        frame.unpersist()


def _collect_once(result: DataFrame, summary: DataFrame) -> list[Row]:
    """GraphFrames hands its results back persisted."""
    try:
        return summary.collect()
    finally:
        result.unpersist()
