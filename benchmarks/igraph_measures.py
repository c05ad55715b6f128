"""The utility measures on one machine, by igraph: the independent answers that `kmfc evaluate` is compared with.

Each function takes `edges`, an integer array of shape (m, 2) with ends from 0 to `nodes` - 1.
"""

import random

import igraph
import numpy as np
from scipy.stats import mannwhitneyu


def simple_graph(edges: np.ndarray, nodes: int) -> igraph.Graph:
    return igraph.Graph(n=nodes, edges=np.asarray(edges)).simplify()


def clustering(edges: np.ndarray, nodes: int) -> float:
    """The mean local coefficient, 0 below degree 2."""
    return simple_graph(edges, nodes).transitivity_avglocal_undirected(mode="zero")


def modularity(edges: np.ndarray, nodes: int, seed: int = 0) -> float:
    """Of the communities that Louvain finds."""
    random.seed(seed)
    return simple_graph(edges, nodes).community_multilevel().modularity


def components(edges: np.ndarray, nodes: int) -> int:
    return len(simple_graph(edges, nodes).connected_components())


def diameter(edges: np.ndarray, nodes: int) -> int:
    return simple_graph(edges, nodes).diameter()


def path_length(edges: np.ndarray, nodes: int, sources: int | None = None, seed: int = 0) -> float:
    """The mean over connected pairs: all of them, or those that start at `sources` random nodes."""
    graph = simple_graph(edges, nodes)
    if sources is None:
        return graph.average_path_length()
    distances = np.array(graph.distances(np.random.default_rng(seed).choice(nodes, sources, replace=False).tolist()))
    return float(distances[np.isfinite(distances) & (distances > 0)].mean())


def link_auc(edges: np.ndarray, nodes: int, pairs: int = 20_000, seed: int = 0) -> float:
    """How often Adamic-Adar ranks a hidden edge (10% are) above a pair that is no edge, ties counting half."""
    generator = np.random.default_rng(seed)
    graph = simple_graph(edges, nodes)
    simple = np.array(graph.get_edgelist())
    hidden = generator.random(len(simple)) < 0.1
    strangers = generator.integers(nodes, size=(pairs, 2))
    strangers = strangers[strangers[:, 0] != strangers[:, 1]]
    strangers = strangers[np.array(graph.get_eids(strangers.tolist(), error=False)) < 0]
    known = simple_graph(simple[~hidden], nodes)
    friends, degrees = [set(row) for row in known.get_adjlist()], np.array(known.degree())

    def scores(candidates: np.ndarray) -> list[float]:
        return [sum(1 / np.log(degrees[shared]) for shared in friends[a] & friends[b]) for a, b in candidates]

    positive, negative = scores(generator.permutation(simple[hidden])[:pairs]), scores(strangers)
    return float(mannwhitneyu(positive, negative).statistic / (len(positive) * len(negative)))


def outbreak_size(edges: np.ndarray, nodes: int, chance: float, repeats: int = 400, seed: int = 0) -> float:
    """The mean share of nodes in the largest component, when each edge stays with this chance."""
    generator, simple = np.random.default_rng(seed), np.array(simple_graph(edges, nodes).get_edgelist())
    graphs = (igraph.Graph(nodes, simple[generator.random(len(simple)) < chance]) for _ in range(repeats))
    return float(np.mean([max(graph.connected_components().sizes()) for graph in graphs]) / nodes)
