"""The final size of a large SIR outbreak: the largest component of the edges that would pass the infection on."""

from functools import partial

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from kmfc_spark.arrays.adjacency import Rows, edges_once
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Int32Matrix
from kmfc_spark.evaluation.estimates import Estimate, mean_of_repeats
from kmfc_spark.evaluation.sides import shards_of
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import join

# Just above the threshold, where structure matters most, and well above it.
R0 = (1.5, 3.0)
# An outbreak's edges number at most about R0 / 2 a node. Small graphs vary more, and can afford more outbreaks.
_NODES_IN_ALL, _FEWEST_REPEATS, _MOST_REPEATS = 500_000, 2, 200


def chances_of_infection(degrees: Array) -> list[float]:
    """For each R0, the chance an edge that gives it in a random graph with these degrees."""
    onward = np.average(degrees - 1, weights=degrees)
    return [float(r0 / max(onward, r0)) for r0 in R0]


def outbreak_sizes(graph: PackedGraph, chances: list[float], seed: int) -> list[Estimate]:
    """As shares of the nodes."""
    repeats = min(max(_NODES_IN_ALL // graph.node_count, _FEWEST_REPEATS), _MOST_REPEATS)
    shards = shards_of(graph).collect(partial(_open_edges, np.repeat(chances, repeats), seed))
    sizes = np.array([_largest_share(join(parts), graph.node_count) for parts in zip(*shards, strict=True)])
    return [mean_of_repeats(outbreaks) for outbreaks in sizes.reshape(len(chances), repeats)]


def _open_edges(chances: Array, seed: int, shard: int, rows: Rows) -> list[Int32Matrix]:
    edges, random = edges_once(rows)[0], np.random.default_rng([seed, shard])
    return [edges[random.choice(len(edges), count, replace=False)] for count in random.binomial(len(edges), chances)]


def _largest_share(edges: Array, node_count: int) -> float:
    links = coo_matrix((np.ones(len(edges), bool), tuple(edges.T)), (node_count, node_count))
    return float(np.bincount(connected_components(links, directed=False)[1]).max() / node_count)
