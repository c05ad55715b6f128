"""Reading a packed graph's rows."""

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shards


def shards_of(graph: PackedGraph) -> Shards:
    assert graph.rows is not None
    return graph.rows


def own_nodes(rows: Rows) -> slice:
    return slice(rows.first, rows.first + len(rows.offsets) - 1)


def rows_of(graph: PackedGraph, nodes: Array) -> Rows:
    """The rows of a sample of nodes, on the driver. Row i is that of `nodes[i]`, which must differ."""

    def pick(_: int, rows: Rows) -> tuple[Array, Array]:
        own = own_nodes(rows)
        is_chosen = np.zeros(own.stop - own.start, bool)
        is_chosen[nodes[(nodes >= own.start) & (nodes < own.stop)] - own.start] = True
        entries = np.repeat(is_chosen, np.diff(rows.offsets))
        return rows.neighbours[entries], rows.weights[entries] if len(rows.weights) else rows.weights

    neighbours, weights = map(np.concatenate, zip(*shards_of(graph).collect(pick), strict=True))
    # The rows arrive in ascending order of their nodes.
    order = np.argsort(nodes)
    entries = np.argsort(np.repeat(order, graph.degrees[nodes[order]]), kind="stable")
    return Rows(0, offsets_of(graph.degrees[nodes]), neighbours[entries], weights[entries] if len(weights) else weights)


def weight_ranges(weights: Array) -> tuple[Array, Array]:
    """The low and the high ends. In the input they are the same."""
    return (weights, weights) if weights.ndim == 1 else (weights[:, 0], weights[:, 1])
