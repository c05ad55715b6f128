"""Communities, degrees, edges and weights through the whole pipeline, against igraph and brute force."""

import itertools
import random

import igraph
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from benchmarks.in_memory import make_case, pack_case, release
from kmfc_spark.arrays.adjacency import row_nodes
from kmfc_spark.clustering.degree_runs import optimal_degree_labels
from kmfc_spark.graph.communities import find_communities
from kmfc_spark.graph.louvain import thinned
from kmfc_spark.job.settings import Search
from kmfc_spark.spark import sizing
from tests.brute_force import check_promise, clusters_of

QUICK = Search(effort=0.2)


@pytest.fixture(params=[1, 6], ids=["one shard", "six shards"])
def sharded(request, monkeypatch):
    monkeypatch.setattr(sizing, "SHARD_ENDS", 40_000 / request.param)
    monkeypatch.setattr(sizing, "SHARD_GROWTH", 0)


def social_graph(seed=0):
    """2,000 nodes in 20 communities, with triangles and uneven degrees."""
    generator = np.random.default_rng(seed)
    starts = (2000 * generator.random(18_000)).astype(int) // 100 * 100 + (100 * generator.random(18_000) ** 2).astype(
        int
    )
    near = starts // 100 * 100 + (starts + generator.integers(1, 15, len(starts))) % 100
    ends = np.where(generator.random(len(starts)) < 0.8, near, generator.integers(2000, size=len(starts)))
    return igraph.Graph(2000, np.column_stack((starts, ends))).simplify()


def edges_of(graph):
    return np.array(graph.get_edgelist())


def louvain_modularity(graph):
    random.seed(0)
    return graph.community_multilevel().modularity


def test_communities_are_as_good_as_louvains(sharded):
    graph = social_graph()
    found = find_communities(pack_case(make_case(2000, edges_of(graph))), 0)
    assert found.modularity == pytest.approx(louvain_modularity(graph), abs=0.03)


def test_a_thinned_graph_of_communities_is_symmetric_and_stands_for_all_links():
    rows, labels = pack_case(make_case(2000, edges_of(social_graph()))).rows.value_of(0), np.arange(2000) // 500
    labels, volumes = labels.astype(np.int32), np.bincount(labels, np.diff(rows.offsets)).astype(np.uint32)

    def between(own):
        table = np.zeros((4, 4))
        np.add.at(table, (labels[row_nodes(own)], labels[own.neighbours]), own.weights if len(own.weights) else 1)
        return table

    sample = thinned(rows, labels, volumes, 2000, 0)
    assert len(sample.neighbours) < len(rows.neighbours) / 3
    assert np.allclose(between(sample), between(sample).T)
    assert np.array_equal(np.diag(between(sample)), np.diag(between(rows)))
    assert between(sample) == pytest.approx(between(rows), rel=0.15)


@pytest.mark.parametrize("structure", ["resample", "edit"])
def test_triangles_and_communities_survive(structure, sharded):
    graph = social_graph()
    case = make_case(2000, edges_of(graph), {"age": np.arange(2000) * 7 % 50}, search=QUICK, structure=structure)
    published = igraph.Graph(2000, release(case).edges)
    assert published.ecount() == pytest.approx(graph.ecount(), rel=0.01)
    expected = graph.transitivity_avglocal_undirected("zero")
    assert published.transitivity_avglocal_undirected("zero") == pytest.approx(expected, rel=0.1)
    assert louvain_modularity(published) == pytest.approx(louvain_modularity(graph), rel=0.1)
    real = len(set(published.get_edgelist()) & set(graph.get_edgelist())) / published.ecount()
    assert real > 0.9 if structure == "edit" else real < 0.4


def test_the_weights_trade_one_loss_for_the_other():
    edges, losses = edges_of(social_graph()), []
    for search in (Search(graph_weight=10, effort=0.1), Search(attribute_weight=10, effort=0.1)):
        released = release(make_case(2000, edges, {"age": np.arange(2000) * 37 % 200}, search=search))
        spread = np.nanmean(released.nodes["age_max"].to_numpy() - released.nodes["age_min"].to_numpy())
        losses.append((spread, released.draft.figures["counts"]["degree_l1"]))
    assert losses[0][0] > 2 * losses[1][0]
    assert losses[1][1] > 1.3 * losses[0][1]


@pytest.mark.parametrize(("structure", "least", "most"), [("resample", 0, 1 / 6), ("edit", 0.8, 1)])
def test_an_attacker_who_knows_the_clusters_of_friends(structure, least, most):
    edges = edges_of(social_graph())
    released = release(make_case(2000, edges, {"age": np.arange(2000) % 50}, search=QUICK, structure=structure))
    labels = np.unique(released.nodes["cluster"].to_numpy(), return_inverse=True)[1]

    def friends_by_cluster(links):
        ends = np.concatenate((links, links[:, ::-1]))
        return csr_array((np.ones(len(ends)), (ends[:, 0], labels[ends[:, 1]])), (2000, labels.max() + 1)).toarray()

    known, seen, found = friends_by_cluster(edges), friends_by_cluster(released.edges), 0
    for members in clusters_of(released):
        apart = np.abs(known[members][:, None] - seen[members]).sum(axis=2)
        best = apart == apart.min(axis=1, keepdims=True)
        found += (best.diagonal() / best.sum(axis=1)).sum()
    assert least <= found / 2000 <= most


def test_two_inputs_with_the_same_facts_give_the_same_release():
    """One group, without triangles and with one degree; and a column in which every value is rare."""

    def released(shifts, first_name):
        edges = [(left, 30 + (left + shift) % 30) for left in range(30) for shift in shifts]
        names = {"name": (first_name + np.arange(60)).astype(str)}
        return release(make_case(60, edges, {"age": np.arange(60) // 12}, synthetic=names)).draft

    one, other = released((0, 1, 2, 3), 0), released((0, 1, 2, 3), 100)
    assert (one.nodes, one.edges) == (other.nodes, other.edges)
    assert one.mapping != other.mapping

    def edges_alone(shifts):
        return release(
            make_case(60, [(left, 30 + (left + shift) % 30) for left in range(30) for shift in shifts])
        ).draft

    assert edges_alone((0, 1, 2, 3)).edges == edges_alone((0, 5, 11, 19)).edges


@pytest.mark.parametrize("seed", range(20))
def test_degree_runs_are_optimal(seed):
    degrees = np.sort(np.random.default_rng(seed).integers(30, size=11))

    def l1(groups):
        return sum(np.abs(group - np.floor(group.mean() + 0.5)).sum() for group in groups)

    splits = (np.split(degrees, cuts) for count in range(4) for cuts in itertools.combinations(range(1, 11), count))
    least = min(l1(groups) for groups in splits if all(3 <= len(group) <= 5 for group in groups))
    labels = optimal_degree_labels(degrees, 3)
    assert l1([degrees[labels == label] for label in set(labels)]) == least


def weighted_release():
    edges = edges_of(social_graph())
    weights = np.round(np.random.default_rng(0).standard_cauchy(len(edges)), 1)
    case = make_case(2000, edges, weights=weights, search=QUICK, k=8, weight_l=3, structure="edit")
    released = release(case)
    check_promise(case, released)
    lows, highs = (released.draft.edges[end] for end in ("weight_min", "weight_max"))
    ranges = np.column_stack((lows.fill_null(-np.inf), highs.fill_null(np.inf)))
    return dict(zip(map(frozenset, edges.tolist()), weights, strict=True)), released, ranges


def test_every_nodes_weights_fit_several_nodes(sharded):
    true, released, ranges = weighted_release()
    weights = released.draft.weights.sort_by([("src", "ascending"), ("dst", "ascending")])["weight"].to_numpy()
    for edge, weight in zip(released.edges.tolist(), weights, strict=True):
        assert true.get(frozenset(edge), weight) == weight
    rows = [np.flatnonzero((released.edges == node).any(axis=1)) for node in range(2000)]

    def fits(node, other):
        inside = (ranges[rows[other], 0] <= weights[rows[node], None]) & (
            weights[rows[node], None] <= ranges[rows[other], 1]
        )
        return (maximum_bipartite_matching(csr_array(inside)) >= 0).all()

    for members in clusters_of(released)[::5]:
        assert all(fits(node, node) and sum(fits(node, other) for other in members) >= 3 for node in members)


def test_the_commonest_and_lowest_weight_stays_exact():
    edges = edges_of(social_graph().subgraph(range(400)))
    weights = np.where(np.arange(len(edges)) % 20, 1.0, 2.0 + np.arange(len(edges)) % 7)
    published = release(make_case(400, edges, weights=weights, search=QUICK, structure="edit")).draft.edges
    assert published["weight_min"].null_count == 0
    assert np.mean(published["weight"].to_numpy() == 1) > 0.7
