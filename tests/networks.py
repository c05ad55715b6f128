"""Made-up graphs, and the steps from one to drawn edges with a stand-in for the clustering."""

import itertools
import random
from typing import NamedTuple

import igraph
import numpy as np

from benchmarks.in_memory import make_case, pack_case
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.counting.links import count_links
from kmfc_spark.drawing.edges import draw_edges
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.noise import Noise
from kmfc_spark.graph.groups import find_groups
from kmfc_spark.spark import sizing
from kmfc_spark.spark.in_memory import MemoryEngine
from kmfc_spark.spark.shards import join

K = 6
CHANCE = Chance(b"key")


def cut_into_shards(monkeypatch, ends):
    monkeypatch.setattr(sizing, "SHARD_ENDS", ends)
    monkeypatch.setattr(sizing, "SHARD_GROWTH", 0)


def social_edges(nodes=2000, community=100, seed=0):
    """Communities of consecutive numbers, with triangles and uneven degrees."""
    generator, count = np.random.default_rng(seed), 9 * nodes
    firsts = generator.integers(nodes, size=count) // community * community
    starts = firsts + (community * generator.random(count) ** 2).astype(int)
    near = firsts + (starts + generator.integers(1, 15, count)) % community
    ends = np.where(generator.random(count) < 0.8, near, generator.integers(nodes, size=count))
    return np.array(igraph.Graph(nodes, np.column_stack((starts, ends))).simplify().get_edgelist())


def clique(members):
    return np.array(list(itertools.combinations(members, 2)))


def louvain_modularity(graph):
    random.seed(0)
    return graph.community_multilevel().modularity


def values_of(shards):
    return join([shards.value_of(shard) for shard in range(shards.count)])


def in_one_shard(array):
    return MemoryEngine().spread(1).map(lambda *_: array)


def packed(nodes, edges, weights=None):
    """The packed graph, and the number that each of its people has in `edges`."""
    graph = pack_case(make_case(nodes, edges, {"number": np.arange(nodes)}, weights=weights))
    return graph, np.concatenate([graph.people.value_of(shard).codes[:, 0] for shard in range(graph.people.count)])


def facts_of(graph, groups, cells, k=K):
    keys = [np.arange(column.max() + 2) for column in cells.T]
    share = graph.engine.share
    return count_links(graph, groups, share(groups.of_person), share(cells.astype(np.uint8)), keys, k, Noise(CHANCE))


class Drawn(NamedTuple):
    """`graph` and `edges` are on the input's numbers: each person stands for some node of their cluster."""

    graph: igraph.Graph
    edges: object
    clusters: np.ndarray  # by number
    degrees: np.ndarray  # by cluster
    groups: np.ndarray  # by number


def drawn(nodes, edges, cells=None, weights=None, k=K):
    """Clusters are runs of k in order of degree and cells. Checks that the graph is simple, with equal degrees."""
    graph, numbers = packed(nodes, edges, weights)
    cells = np.zeros((nodes, 0), np.int16) if cells is None else np.column_stack(cells)[numbers]
    groups = find_groups(graph, k, CHANCE)
    order = np.lexsort((*cells.T, graph.degrees))
    owners = np.minimum(np.arange(nodes) // k, nodes // k - 1)
    sizes, lying_in = np.bincount(owners), groups.of_person[order]
    degrees = np.rint(np.bincount(owners, graph.degrees[order]) / sizes).astype(int)
    clusters = ClusterFacts(sizes, degrees, in_one_shard(lying_in[np.lexsort((lying_in, owners))]))
    result = draw_edges(clusters, facts_of(graph, groups, cells, k), in_one_shard(cells[order]), CHANCE, 1.0)
    made, back = values_of(result.edges), np.argsort(numbers[order])
    made = made._replace(ends=numbers[order][made.ends])
    published = igraph.Graph(nodes, made.ends)
    assert published.is_simple()
    np.testing.assert_array_equal(published.degree(), result.degrees[owners[back]])
    return Drawn(published, made, owners[back], result.degrees, lying_in[back])
