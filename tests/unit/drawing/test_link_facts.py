"""The facts about edges against direct counts, and what they must not show."""

import igraph
import numpy as np
import pytest

from kmfc_spark.counting.links.weights import weight_scale
from kmfc_spark.facts.links import FAR, INSIDE, degree_band_of
from kmfc_spark.graph.groups import Groups
from tests.networks import K, clique, cut_into_shards, facts_of, packed, social_edges


def counted(nodes, edges, column=None, weights=None):
    """Groups are runs of 50 numbers, and communities runs of 100."""
    graph, numbers = packed(nodes, edges, weights)
    groups = Groups((numbers // 50).astype(np.int32), np.arange(nodes // 50, dtype=np.int32) // 2)
    return facts_of(graph, groups, np.zeros((nodes, 0), np.int16) if column is None else column[numbers, None])


def rings(nodes):
    """Each group's people in a ring."""
    return np.column_stack((np.arange(nodes), np.arange(nodes) // 50 * 50 + (np.arange(nodes) + 1) % 50))


def counts_by_pair(facts):
    pairs, counts = facts.groups.between_groups
    return dict(zip(map(tuple, pairs.tolist()), counts, strict=True))


@pytest.mark.parametrize("ends", [40_000, 7000])
def test_counts_are_near_the_true_ones(monkeypatch, ends):
    cut_into_shards(monkeypatch, ends)
    edges, column = social_edges(), np.arange(2000) % 7
    facts, whole = counted(2000, edges, column), igraph.Graph(2000, edges)
    table, mixing = np.zeros((40, 40)), np.zeros((7, 7))
    for one, other in (edges.T, edges.T[::-1]):
        np.add.at(table, (one // 50, other // 50), 1)
        np.add.at(mixing, (column[one], column[other]), 1)
    errors = [count - table[pair] for pair, count in counts_by_pair(facts).items()]
    assert 1.5 < np.std(errors) < 2.5
    assert min(table[pair] for pair in counts_by_pair(facts)) >= K
    np.testing.assert_allclose(facts.groups.ends[:, INSIDE], np.diag(table), atol=8)
    total = facts.groups.ends.sum() / 2 + facts.groups.between_groups.counts.sum()
    assert total == pytest.approx(len(edges), rel=0.01)
    np.testing.assert_allclose(facts.mixing[0].ends[:7, :7], mixing, atol=30)
    coefficients = np.array(whole.transitivity_local_undirected(mode="zero"))
    np.testing.assert_allclose(facts.triangles.by_community, coefficients.reshape(20, -1).mean(axis=1), rtol=0.1)
    embedded = np.mean(np.array(whole.similarity_jaccard(pairs=edges.tolist(), loops=False)) > 0)
    assert facts.triangles.embedded.mean() == pytest.approx(embedded, abs=0.03)


def test_a_pair_of_groups_needs_k_people_on_each_side():
    hub = [(0, 100 + leaf) for leaf in range(40)]
    five = [(50 + one, 150 + other) for one in range(5) for other in range(20)]
    six = [(50 + one, 100 + one) for one in range(6)]
    assert set(counts_by_pair(counted(200, [*rings(200), *hub, *five, *six]))) == {(1, 2)}


def test_a_lone_bridge_does_not_show():
    with_bridge, without = (counted(200, [*rings(200), *bridge]).groups for bridge in ([(0, 199)], []))
    assert not with_bridge.ends[:, FAR].any()
    np.testing.assert_equal(with_bridge, without)


def test_a_count_that_did_not_change_keeps_its_noise():
    edges = social_edges()
    before, after = counts_by_pair(counted(2000, edges)), counts_by_pair(counted(2000, edges[edges.min(axis=1) >= 100]))
    assert after == {pair: count for pair, count in before.items() if pair[0] >= 2}


def test_no_degree_band_is_about_one_clique():
    edges = np.vstack((rings(1000), clique(range(0, 24, 2))))
    bands = degree_band_of(np.bincount(edges.ravel()), counted(1000, edges).degree_bands)
    assert np.bincount(bands).min() >= 40


def test_a_cell_that_few_people_link_from_is_pooled():
    column = (np.arange(1000) % 2 + 2 * (np.arange(1000) < 3)).astype(np.int16)
    ends = counted(1000, social_edges(1000), column).mixing[0].ends
    assert np.isnan(ends[2:]).all()
    assert np.isnan(ends[:, 2:]).all()
    assert not np.isnan(ends[:2, :2]).any()


@pytest.mark.parametrize("few", [False, True])
def test_each_band_of_weights_touches_k_people(monkeypatch, few):
    """Five people's ten edges have the greatest weights, which would be enough if edges were counted."""
    cut_into_shards(monkeypatch, 500)
    edges = clique(range(5)) if few else np.vstack((clique(range(5)), rings(100)[10:]))
    weights = np.append(1000.5 + np.arange(10), np.arange(len(edges) - 10) % 3)
    bands = weight_scale(packed(100, edges, weights)[0].rows, K).bands
    assert np.isnan([bands.lows[0], bands.highs[-1]]).all()
    touched = [len(np.unique(edges[bands.of(weights) == band])) for band in range(len(bands.lows))]
    assert touched == [5] if few else len(touched) > 1 and min(touched) >= K
