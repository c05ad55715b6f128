"""Triangles and components on GraphFrames.

Its cost is mostly by the call on small graphs and by the edge on large ones. So the input and the release go in as
the two halves of one graph, with only the edges that the answer needs.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from graphframes import GraphFrame
from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kmfc_spark.arrays.adjacency import Rows, edges_once, row_nodes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation.estimates import Estimate
from kmfc_spark.evaluation.neighbours import own_nodes, shards_of
from kmfc_spark.graph.pack import PackedGraph

# Triangles are counted exactly up to this many edges, and this sum of squared degrees, which is the work.
EXACT_EDGES = 400_000
EXACT_WORK = 200_000_000
# The error comes from the spread between colours, so there must be several; it grows with their number.
FEWEST_COLOURS, MOST_COLOURS = 8, 32

_UNPAINTED = -1
_EDGES = pa.schema([("src", pa.int64()), ("dst", pa.int64())])
_CORNERS = pa.schema([("id", pa.int64()), ("colour", pa.int64()), ("worth", pa.float64())])


def colour_count(graphs: Sequence[PackedGraph]) -> int:
    by_edges = max(graph.edge_count for graph in graphs) / EXACT_EDGES
    by_work = math.sqrt(max(np.square(graph.degrees, dtype=float).sum() for graph in graphs) / EXACT_WORK)
    if max(by_edges, by_work) <= 1:
        return 1
    return math.ceil(max(FEWEST_COLOURS, min(by_edges, MOST_COLOURS), by_work))


def clustering(graphs: Sequence[PackedGraph], colours: int, random: np.random.Generator) -> list[Estimate]:
    """The mean local coefficient of each of two graphs.

    Nodes get random colours, and only edges within a colour stay. That keeps one edge in `colours` and one triangle
    in its square, whatever the degrees (Pagh and Tsourakakis' colourful sampling).
    """
    painted = [_paint(graph, colours, random) for graph in graphs]

    def corners(side: int, _: int, rows: Rows) -> list[Array]:
        own, colour = own_nodes(rows), painted[side]
        places = np.flatnonzero(colour[own] != _UNPAINTED)
        nodes, degrees = places + own.start, np.diff(rows.offsets)[places]
        return [_vertex(nodes, side), colour[nodes], 2 / np.maximum(degrees * (degrees - 1), 1)]

    def within_colours(side: int, _: int, rows: Rows) -> list[Array]:
        edges, _weights = edges_once(rows)
        one, other = painted[side][edges].T
        return list(_vertex(edges[(one == other) & (one != _UNPAINTED)], side).T)

    with _both(graphs, corners, _CORNERS) as vertices, _both(graphs, within_colours, _EDGES) as edges:
        counted = GraphFrame(vertices, edges).triangleCount(StorageLevel.MEMORY_AND_DISK)
        totals = _collect_once(counted, counted.groupBy(F.col("id") % 2, "colour").agg(F.expr("sum(count * worth)")))
    by_colour = np.zeros((2, colours))
    for side, number, total in totals:
        by_colour[side, number] = total * colours**3 / graphs[side].node_count
    errors = by_colour.std(axis=1) / math.sqrt(max(colours - 1, 1))
    return [Estimate(float(mean), float(error)) for mean, error in zip(by_colour.mean(axis=1), errors, strict=True)]


def components(graphs: Sequence[PackedGraph], cores: Sequence[Array]) -> list[Estimate]:
    """The exact number in each of two graphs. A core is a set of nodes known to be connected, and goes in as one."""
    counts = [int((~core).sum() + core.any()) for core in cores]

    def outside_core(side: int, _: int, rows: Rows) -> list[Array]:
        edges, _weights = edges_once(rows)
        edges = edges[~cores[side][edges].all(axis=1)]
        return list(_vertex(np.where(cores[side][edges], cores[side].argmax(), edges), side).T)

    if any(graph.degrees[~core].any() for graph, core in zip(graphs, cores, strict=True)):
        with _both(graphs, outside_core, _EDGES) as edges:
            vertices = edges.select(F.explode(F.array("src", "dst")).alias("id")).distinct()
            found = GraphFrame(vertices, edges).connectedComponents(broadcastThreshold=-1, use_local_checkpoints=True)
            merges = found.groupBy(F.col("id") % 2).agg(F.count("*") - F.countDistinct("component"))
            for side, merged in _collect_once(found, merges):
                counts[side] -= merged
    return [Estimate(count) for count in counts]


def _paint(graph: PackedGraph, colours: int, random: np.random.Generator) -> Array:
    """Random colours. A node with fewer than two neighbours of its own is in no counted triangle, and loses it."""

    def repainted(colour: Array, _: int, rows: Rows) -> Array:
        own, nodes = own_nodes(rows), row_nodes(rows)
        alike = np.bincount(nodes[colour[nodes] == colour[rows.neighbours]] - own.start, minlength=own.stop - own.start)
        return np.where(alike >= 2, colour[own], _UNPAINTED)

    colour = random.integers(colours, size=graph.node_count, dtype=np.int16)
    for _ in range(1 if colours == 1 else 2):
        colour = np.concatenate(shards_of(graph).collect(partial(repainted, colour)))
    return colour


def _vertex(nodes: Array, side: int) -> Array:
    return 2 * nodes.astype(np.int64) + side


@contextmanager
def _both(graphs: Sequence[PackedGraph], columns: Callable[..., list[Array]], schema: pa.Schema) -> Iterator[DataFrame]:
    halves = [shards_of(graph).rows(partial(columns, side), schema) for side, graph in enumerate(graphs)]
    frame = reduce(DataFrame.union, halves).persist()
    try:
        yield frame
    finally:
        frame.unpersist()


def _collect_once(result: DataFrame, summary: DataFrame) -> list:
    """GraphFrames hands its results back persisted."""
    try:
        return summary.collect()
    finally:
        result.unpersist()
