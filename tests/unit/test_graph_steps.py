"""Communities, degrees, resampling and weights, against igraph and brute force."""

import itertools
import random
from collections import Counter

import igraph
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from kmfc_spark.clustering.degree_runs import optimal_degree_labels
from kmfc_spark.degrees.rounds import Rewiring, regroup
from kmfc_spark.degrees.seating import Layout
from kmfc_spark.drawing.resample import resample
from kmfc_spark.drawing.triangles import Seating, close_triangles
from kmfc_spark.graph import pack
from kmfc_spark.graph.communities import find_communities
from kmfc_spark.job.settings import Search
from kmfc_spark.secret import Secret
from tests.brute_force import check_promise, clusters_of, degrees_of
from benchmarks.in_memory import make_case, pack_case, release

QUICK = Search(effort=0.2)


@pytest.fixture(params=[1, 6], ids=["one shard", "six shards"])
def sharded(request, monkeypatch):
    monkeypatch.setattr(pack, "SHARD_ENDS", 40_000 / request.param)
    monkeypatch.setattr(pack, "SHARD_GROWTH", 0)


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
        spread = np.mean(released.nodes["age_max"].to_numpy() - released.nodes["age_min"].to_numpy())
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


@pytest.mark.parametrize("regions", [[0, 250], [0, 80, 170, 250]])
def test_resampling_sees_only_cluster_level_facts(regions):
    """Two graphs that differ in who within a cluster has which friend get the same edges."""
    edges, generator = edges_of(social_graph()), np.random.default_rng(0)
    relabelled = (np.arange(2000) // 8 * 8 + generator.permuted(np.tile(np.arange(8), (250, 1)), axis=1).ravel())[edges]
    degrees = degrees_of(edges, 2000).reshape(250, 8).sum(axis=1) // 8
    layout = Layout(np.arange(251) * 8, degrees, np.arange(250, dtype=np.int32) // 25, np.array(regions))
    results = []
    for links in (edges, generator.permutation(relabelled)):
        case = make_case(2000, links)
        graph = pack_case(case)
        numbers = np.concatenate(graph.tables.collect(lambda _, table: table[0].cast("int32").to_numpy()))
        by_region = regroup(graph.rows, numbers // 8, layout.region_offsets)
        secret = Secret(b"key", case.job, "one fingerprint")
        shards, _ = resample(by_region, Rewiring(layout, True, 0.75, 32), np.full(10, 50.0), 5, secret)
        results.append(np.concatenate(shards.values))
    assert len(set(map(tuple, np.sort(edges))) & set(map(tuple, np.sort(relabelled)))) < len(edges) / 2
    np.testing.assert_array_equal(*results)


def test_triangle_closing_counts_exactly_and_keeps_degrees_and_pairs():
    random.seed(0)
    edges = edges_of(igraph.Graph.K_Regular(300, 12)).astype(np.int32)
    before = Counter(map(tuple, np.sort(edges // 6)))
    seating = Seating(edges.ravel(), np.arange(51) * 6, np.full(300, 12, np.int32), np.zeros(300, np.int32))
    reached = close_triangles(seating, np.array([60.0]), 20, np.ones(1, np.uint64))
    after = igraph.Graph(300, edges)
    assert after.is_simple()
    assert set(after.degree()) == {12}
    assert Counter(map(tuple, np.sort(edges // 6))) == before
    assert reached == pytest.approx(300 * after.transitivity_avglocal_undirected("zero"))
    assert reached == pytest.approx(60, abs=0.5)


@pytest.mark.parametrize("seed", range(20))
def test_degree_runs_are_optimal(seed):
    degrees = np.sort(np.random.default_rng(seed).integers(30, size=11))

    def l1(groups):
        return sum(np.abs(group - np.floor(group.mean() + 0.5)).sum() for group in groups)

    splits = (np.split(degrees, cuts) for count in range(4) for cuts in itertools.combinations(range(1, 11), count))
    least = min(l1(groups) for groups in splits if all(3 <= len(group) <= 5 for group in groups))
    labels = optimal_degree_labels(degrees, 3)
    assert l1([degrees[labels == label] for label in set(labels)]) == least


def weighted_release(structure):
    edges = edges_of(social_graph())
    weights = np.round(np.random.default_rng(0).standard_cauchy(len(edges)), 1)
    case = make_case(2000, edges, weights=weights, search=QUICK, k=8, weight_l=3, structure=structure)
    released = release(case)
    check_promise(case, released)
    ranges = np.column_stack([released.draft.edges[end].to_numpy() for end in ("weight_min", "weight_max")])
    return dict(zip(map(frozenset, edges.tolist()), weights, strict=True)), released, ranges


def test_every_nodes_weights_fit_several_nodes(sharded):
    true, released, ranges = weighted_release("edit")
    weights = released.draft.weights["weight"].to_numpy()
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


def test_resampled_weights_cannot_be_read_off_their_pair(sharded):
    true, released, ranges = weighted_release("resample")
    labels, pools = released.nodes["cluster"].to_numpy(), released.draft.weights["pool"].to_numpy()
    assert min(len(set(ranges[pools == pool, 0])) for pool in np.unique(pools)) >= 3
    assert np.quantile(ranges[:, 0], [0.1, 0.5, 0.9]) == pytest.approx(
        np.quantile([*true.values()], [0.1, 0.5, 0.9]), abs=0.3
    )
    shown = {frozenset(labels[edge]): weight for edge, weight in zip(released.edges, ranges[:, 0], strict=True)}
    pair_sizes = Counter(frozenset(labels[list(edge)]) for edge in true)
    lone = [(frozenset(labels[list(edge)]), weight) for edge, weight in true.items()]
    assert np.mean([shown.get(pair) == weight for pair, weight in lone if pair_sizes[pair] == 1]) < 0.4
