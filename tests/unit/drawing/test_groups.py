"""Communities against igraph, and groups in a first release and in a series."""

import igraph
import numpy as np
import pytest

from kmfc_spark.graph.communities import find_communities
from kmfc_spark.graph.groups import continue_groups, find_groups
from tests.networks import CHANCE, K, clique, cut_into_shards, louvain_modularity, packed, social_edges


@pytest.fixture(params=[1, 6], ids=["one shard", "six shards"])
def sharded(request, monkeypatch):
    cut_into_shards(monkeypatch, 40_000 / request.param)


def by_number(values, numbers):
    return values[np.argsort(numbers)]


def test_communities_are_as_good_as_louvains(sharded):
    edges = social_edges()
    graph, numbers = packed(2000, edges)
    found, whole = find_communities(graph, 0), igraph.Graph(2000, edges)
    assert found.modularity == pytest.approx(whole.modularity(by_number(found.coarse, numbers).tolist()))
    assert found.modularity == pytest.approx(louvain_modularity(whole), abs=0.03)


@pytest.mark.parametrize(("k", "least"), [(2, 40), (20, 100)])
def test_groups_are_large_enough_and_keep_the_communities(sharded, k, least):
    edges = social_edges(community=500)
    graph, numbers = packed(2000, edges)
    groups, whole = find_groups(graph, k, CHANCE), igraph.Graph(2000, edges)
    sizes = np.bincount(groups.of_person)
    assert least <= sizes.min() <= sizes.mean() <= 2.5 * least
    communities = by_number(groups.communities[groups.of_person], numbers)
    assert whole.modularity(communities.tolist()) > 0.9 * louvain_modularity(whole)


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        (39, clique(range(39))),
        (45, clique(range(30))),
        (500, []),
        (3000, [(0, leaf) for leaf in range(1, 3000)]),
        (301, [(2 * pair, 2 * pair + 1) for pair in range(150)]),
        (100, clique(range(12))),
    ],
    ids=["too few", "too few of each kind", "no edges", "star", "pairs", "a clique among loners"],
)
def test_no_group_is_small_or_huge(monkeypatch, nodes, edges):
    cut_into_shards(monkeypatch, 2000)
    sizes = np.bincount(find_groups(packed(nodes, edges)[0], K, CHANCE).of_person)
    assert min(nodes, 40) <= sizes.min() <= sizes.max() <= 200


def test_people_without_links_pad_no_group():
    graph, _ = packed(400, np.arange(200).reshape(-1, 2))
    groups = find_groups(graph, K, CHANCE).of_person
    assert not set(groups[graph.degrees == 0]) & set(groups[graph.degrees > 0])


def test_a_lone_clique_shares_its_group_with_others_who_have_links():
    graph, numbers = packed(1000, np.vstack((clique(range(12)), 12 + social_edges(800))))
    groups = find_groups(graph, K, CHANCE).of_person
    assert np.count_nonzero(graph.degrees[groups == groups[numbers == 0]]) >= 40


def test_groups_last_and_newcomers_join_by_their_links(sharded):
    graph, numbers = packed(2000, social_edges())
    first = find_groups(graph, K, CHANCE)
    earlier = np.where(numbers % 10 == 3, -1, first.of_person)
    groups, successors = continue_groups(graph, earlier, first.communities, K, CHANCE)
    stayed = earlier >= 0
    np.testing.assert_array_equal(groups.of_person[stayed], successors[earlier[stayed]])
    assert (groups.of_person[stayed] == earlier[stayed]).mean() > 0.9
    assert (groups.communities[groups.of_person] == first.communities[first.of_person])[~stayed].mean() > 0.9


def test_shrunken_groups_merge_and_a_new_part_forms_its_own():
    """Group 0 keeps 10 people, who know group 1; group 2 is gone; 50 newcomers know only each other."""
    edges = np.vstack((clique(range(60)), clique(range(60, 110)), clique(range(110, 160))))
    graph, numbers = packed(160, edges)
    earlier = np.select([numbers < 10, numbers < 60, numbers < 110], [0, 1, 3], -1)
    groups, successors = continue_groups(graph, earlier, np.array([0, 0, 1, 1]), K, CHANCE)
    assert successors.tolist() == [1, 1, 3, 3]
    assert by_number(groups.of_person, numbers).tolist() == [1] * 60 + [3] * 50 + [4] * 50
    assert groups.communities.tolist() == [0, 0, 1, 1, 2]
