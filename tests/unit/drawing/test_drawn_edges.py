"""Edges drawn from the facts: exact degrees for any input, and the structure kept, by igraph's measures."""

import itertools

import igraph
import numpy as np
import pytest

from kmfc_spark.arrays.chance import random_state
from kmfc_spark.drawing.edges import draw_edges, shaping
from kmfc_spark.drawing.edges.accounts import LACK
from kmfc_spark.drawing.edges.layout import lay_out
from kmfc_spark.drawing.edges.network import count_triangles
from kmfc_spark.drawing.edges.untangling import untangle
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.graph.groups import find_groups
from tests.networks import (
    CHANCE,
    K,
    clique,
    cut_into_shards,
    drawn,
    facts_of,
    in_one_shard,
    louvain_modularity,
    packed,
    social_edges,
    values_of,
)


def clustering(graph):
    return graph.transitivity_avglocal_undirected("zero")


@pytest.mark.parametrize(
    ("community", "ends"),
    [(100, 80_000), (100, 12_000), (2000, 12_000)],
    ids=["one region", "six regions", "communities larger than a region"],
)
def test_the_structure_is_kept(monkeypatch, community, ends):
    cut_into_shards(monkeypatch, ends)
    edges, cells = social_edges(4000, community), [np.arange(4000) // 10 % 5, np.arange(4000) % 7]
    source, result = igraph.Graph(4000, edges), drawn(4000, edges, cells)
    assert result.graph.ecount() == pytest.approx(len(edges), rel=0.01)
    assert clustering(result.graph) == pytest.approx(clustering(source), rel=0.05)
    assert result.graph.transitivity_undirected() == pytest.approx(source.transitivity_undirected(), rel=0.15)
    assert louvain_modularity(result.graph) == pytest.approx(louvain_modularity(source), rel=0.05)
    assert result.graph.assortativity_degree() == pytest.approx(source.assortativity_degree(), abs=0.05)
    for column in cells:
        expected = source.assortativity_nominal(column.tolist())
        assert result.graph.assortativity_nominal(column.tolist()) == pytest.approx(expected, abs=0.02)
    assert len(set(result.graph.get_edgelist()) & set(source.get_edgelist())) < 0.4 * len(edges)


def test_the_accounts_follow_the_trades(monkeypatch):
    gaps = []

    def checked(market, pace, visitors, state):
        def lacks_and_counts():
            triangles = count_triangles(market.network)
            ones = np.repeat(np.arange(len(triangles)), np.diff(market.network.offsets))
            edges = np.column_stack((ones, market.network.neighbours)).astype(np.int32)
            assert triangles.sum() == 3 * len(igraph.Graph(edges=edges).simplify().list_triangles())
            _, cells, scores, _, widths = market.mixing
            mixed = shaping.mixing_accounts(edges, cells, scores, widths).table[:, LACK] / -2
            accounts = market.triangles
            by_band = np.bincount(accounts.bands, triangles, len(accounts.table))
            closed = by_band + np.bincount(accounts.communities, triangles * accounts.shares)
            return np.append(accounts.table[:, LACK] + closed, market.mixing.table[:, LACK] + mixed)

        before = lacks_and_counts()
        visit_all(market, pace, visitors, state)
        gaps.append(np.abs(lacks_and_counts() - before).max())

    visit_all = shaping.visit_all
    monkeypatch.setattr(shaping, "visit_all", checked)
    drawn(500, social_edges(500), [np.arange(500) % 3])
    assert 0 <= max(gaps) < 1e-2


def test_untangling_keeps_degrees_and_counts_between_groups():
    generator = np.random.default_rng(0)
    ends = generator.integers(100, size=3000).astype(np.int32)
    before, groups = ends.copy(), np.arange(100, dtype=np.int32) // 25
    assert not untangle(ends, np.array([groups, groups]), random_state(generator)).any()
    assert igraph.Graph(100, ends.reshape(-1, 2)).is_simple()
    np.testing.assert_array_equal(np.bincount(ends), np.bincount(before))
    np.testing.assert_array_equal(groups[ends], groups[before])


@pytest.mark.parametrize("ends", [1_000_000, 3000])
@pytest.mark.parametrize(
    ("nodes", "edges", "least_kept"),
    [
        (6, [], 0),
        (6, clique(range(6)), 0.5),
        (7, [(0, 1)], 0),
        (12, [(0, 1), (1, 2), (2, 3), (3, 0)], 0.5),
        (100, clique(range(100)), 0.65),
        (120, [(one, other) for one in range(60) for other in range(60, 120)], 0.6),
        (5001, [(0, leaf) for leaf in range(1, 5001)], 0.45),
        (3000, [(hub, leaf) for hub in range(3) for leaf in range(3, 3000)], 0.45),
        (2001, [(node, node + 1) for node in range(2000)], 0.99),
    ],
    ids=["no edges", "n = k", "one edge", "a cycle", "complete", "bipartite", "star", "three hubs", "path"],
)
def test_any_shape_gets_equal_degrees(monkeypatch, ends, nodes, edges, least_kept):
    cut_into_shards(monkeypatch, ends)
    kept = drawn(nodes, edges).graph.ecount()
    assert least_kept * len(edges) <= kept <= min(1.01 * len(edges) + 3, 0.75 * nodes * (nodes - 1) / 2)


@pytest.mark.parametrize("seed", range(30))
def test_random_small_graphs_get_equal_degrees(monkeypatch, seed):
    generator = np.random.default_rng(seed)
    cut_into_shards(monkeypatch, generator.choice([300, 10**6]))
    nodes = int(generator.integers(6, 300))
    edges = (nodes * generator.random((generator.integers(1, 8 * nodes), 2)) ** generator.integers(1, 5)).astype(int)
    weights = generator.normal(0, 10.0 ** generator.integers(-3, 300), len(edges))
    made = drawn(nodes, edges, [generator.integers(3, size=nodes)], weights, k=int(generator.integers(2, 7))).edges
    assert np.isfinite(made.weights).all()
    assert not ((made.weights < made.weight_lows) | (made.weights > made.weight_highs)).any()


def test_a_group_that_is_a_clique_loses_its_excess_and_strangers_get_none():
    sparse = 60 + social_edges(600)
    result = drawn(660, np.vstack((clique(range(60)), sparse)))
    inside = (result.edges.ends < 60).sum(axis=1)
    assert 0.65 * 1770 <= (inside == 2).sum() <= 0.75 * 1770
    assert not (inside == 1).any()


@pytest.mark.parametrize("ends", [10**6, 9000])
def test_parts_stay_apart(monkeypatch, ends):
    cut_into_shards(monkeypatch, ends)
    edges = np.vstack([300 * part + social_edges(300, seed=part) for part in range(10)])
    result = drawn(3000, edges)
    assert sorted(result.graph.connected_components().sizes())[-10:] == pytest.approx([300] * 10, abs=2)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_nodes_without_edges_are_spread_over_the_regions(monkeypatch, is_weighted):
    cut_into_shards(monkeypatch, 1500)
    edges = social_edges(300)
    layout = lay_out(np.arange(6000) // 50, np.where(np.arange(6000) < 300, 15, 0), np.arange(120), np.arange(120))
    assert np.bincount(layout.regions, layout.sizes).max() <= 2000
    result = drawn(6000, edges, [np.arange(6000) % 3], np.arange(len(edges)) % 9.0 if is_weighted else None)
    assert result.graph.ecount() == pytest.approx(len(edges), rel=0.02)


def test_small_cliques_stay_small_cliques():
    firsts = np.cumsum([0, *[2, 3, 4, 5] * 60])
    edges = np.vstack([clique(range(*pair)) for pair in itertools.pairwise(firsts)])
    result = drawn(firsts[-1], edges).graph
    assert clustering(result) == pytest.approx(clustering(igraph.Graph(edges=edges)), rel=0.05)
    assert np.mean(np.array(result.connected_components().sizes()) <= 5) > 0.95


def test_stars_keep_their_degrees():
    edges = [(node // 50 * 50, node) for node in range(600) if node % 50]
    result = drawn(600, edges).graph
    assert result.degree() == igraph.Graph(edges=edges).degree()
    assert result.connected_components().sizes() == [50] * 12


def test_weights_keep_their_tie_to_where_an_edge_lies():
    edges, teams = social_edges(), np.arange(2000) // 20 % 5
    generator = np.random.default_rng(0)
    weights = 1 + generator.geometric(np.where(teams[edges[:, 0]] == teams[edges[:, 1]], 0.05, 0.5))
    made = drawn(2000, edges, [np.arange(2000) % 3, teams], weights).edges

    def share_in_teams(ends, amounts):
        return amounts[teams[ends[:, 0]] == teams[ends[:, 1]]].sum() / amounts.sum()

    assert share_in_teams(made.ends, made.weights) == pytest.approx(share_in_teams(edges, weights), abs=0.03)
    assert made.weights.mean() == pytest.approx(weights.mean(), rel=0.05)
    assert made.weights.min() >= 1
    assert (made.weights == np.floor(made.weights)).all()


def test_nodes_may_differ_from_the_people_of_their_groups():
    """As late in a series: some groups have no nodes, and others have three times their share."""
    graph, _ = packed(2000, social_edges())
    groups, cells = find_groups(graph, K, CHANCE), np.zeros((2000, 0), np.int16)
    lying_in = np.sort((groups.of_person // 3 * 3)[:1800].reshape(300, 6)).ravel()
    clusters = ClusterFacts(np.full(300, 6), np.arange(300) % 30, in_one_shard(lying_in))
    result = draw_edges(clusters, facts_of(graph, groups, cells), in_one_shard(cells[:1800]), CHANCE, 1.0)
    published = igraph.Graph(1800, values_of(result.edges).ends)
    assert published.is_simple()
    assert published.degree() == np.repeat(clusters.degrees, 6).tolist()
