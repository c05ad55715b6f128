"""Directed graphs, on the in-memory engine: exact degrees by cluster, and what the arcs keep."""

from itertools import permutations

import igraph
import numpy as np
import pytest

from benchmarks.in_memory import make_case, release
from kmfc_spark.drawing.arcs.targets import balanced
from kmfc_spark.errors import JobError
from kmfc_spark.job import job_from_dict
from kmfc_spark.job.settings import Search

PEOPLE = 900


def checked(case, **options):
    """The release, and its graph: simple, sorted, and with one out-degree and one in-degree in each cluster."""
    released = release(case, **options)
    rows = list(zip(*(released.draft.edges[end].to_pylist() for end in ("src", "dst")), strict=True))
    assert rows == sorted(set(rows))
    graph = igraph.Graph(len(released.nodes), released.edges.tolist(), directed=True)
    assert graph.is_simple()
    clusters = released.nodes["cluster"].to_pylist()
    assert len(set(zip(clusters, graph.outdegree(), graph.indegree(), strict=True))) == len(set(clusters))
    return released, graph


def office(people=PEOPLE):
    """Three teams, of which each writes to the next and seldom back. Everyone in five only receives."""
    generator, teams = np.random.default_rng(0), np.arange(PEOPLE) % 3
    arcs = generator.integers(PEOPLE, size=(20 * PEOPLE, 2))
    arcs = arcs[generator.random(len(arcs)) < np.array([0.5, 0.5, 0.05])[(teams[arcs[:, 1]] - teams[arcs[:, 0]]) % 3]]
    arcs = np.vstack((arcs, arcs[teams[arcs[:, 0]] == teams[arcs[:, 1]]][::2, ::-1]))
    return teams[:people], arcs[(arcs[:, 0] % 5 > 0) & (arcs.max(axis=1) < people)]


def office_case(people=PEOPLE, weighted=False):
    teams, arcs = office(people)
    weights = np.random.default_rng(1).integers(1, 9, len(arcs)) if weighted else None
    return make_case(
        people, arcs, {"team": teams.astype(str)}, weights=weights, direction="directed", search=Search(effort=0.5)
    )


def forward_share(teams, arcs):
    steps = (teams[arcs[:, 1]] - teams[arcs[:, 0]]) % 3
    return (steps == 1).sum() / (steps > 0).sum()


@pytest.mark.parametrize("is_sharded", [False, True])
def test_arcs_reciprocity_and_ordered_mixing_are_kept(is_sharded, request):
    if is_sharded:
        request.getfixturevalue("many_shards")
    teams, arcs = office()
    true, (released, graph) = igraph.Graph(PEOPLE, arcs, directed=True).simplify(), checked(office_case())
    assert graph.ecount() == pytest.approx(true.ecount(), rel=0.02)
    assert graph.reciprocity() == pytest.approx(true.reciprocity(), abs=0.04)
    assert graph.outdegree().count(0) == pytest.approx(true.outdegree().count(0), rel=0.15)
    made_teams = np.array(released.nodes["team_synthetic"].to_pylist(), int)
    # Exact degrees leave room for only part of the lean, where no direction would give a half.
    assert forward_share(made_teams, released.edges) - 0.5 > (forward_share(teams, arcs) - 0.5) / 2


def test_each_way_has_its_own_weight():
    pairs = np.random.default_rng(2).integers(200, size=(900, 2))
    arcs, weights = np.vstack((pairs, pairs[:300, ::-1])), np.repeat([1, 50, 1], [300, 600, 300])
    released, graph = checked(make_case(200, arcs, weights=weights, direction="directed"))
    made, is_returned = np.asarray(released.draft.edges["weight"]), np.array(graph.is_mutual())
    assert (np.median(made[is_returned]), np.median(made[~is_returned])) == (1, 50)


SHAPES = {
    "no arcs": (20, []),
    "one arc": (20, [(0, 1)]),
    "n = k": (6, [(0, 1), (1, 2), (2, 0), (3, 0)]),
    "complete": (13, list(permutations(range(13), 2))),
    "an order": (40, [(one, other) for other in range(40) for one in range(other)]),
    "a star": (100, [(0, leaf) for leaf in range(1, 100)]),
    "to three hubs": (61, [(leaf, hub) for leaf in range(3, 61) for hub in range(3)]),
    "a cycle": (50, [(node, (node + 1) % 50) for node in range(50)]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_odd_shapes(shape):
    nodes, arcs = SHAPES[shape]
    _, graph = checked(make_case(nodes, arcs, direction="directed", search=Search(effort=0.2)))
    assert graph.ecount() >= len(arcs) / 2 or len(arcs) < nodes


def test_small_random_graphs(many_shards):
    generator = np.random.default_rng(3)
    for _ in range(25):
        nodes, k = int(generator.integers(8, 90)), int(generator.integers(2, 8))
        arcs = (nodes * generator.random((generator.integers(1, nodes * nodes), 2)) ** [1, 3]).astype(int)
        checked(make_case(nodes, arcs, direction="directed", k=k, search=Search(effort=0.05)))


def test_balancing_only_lowers_and_little():
    generator = np.random.default_rng(4)
    for _ in range(100):
        sizes = generator.integers(6, 12, generator.integers(1, 30))
        degrees = generator.integers(9, size=(len(sizes), 2))
        lowered = balanced(degrees, sizes)
        assert ((lowered >= 0) & (lowered <= degrees)).all()
        assert sizes @ lowered[:, 0] == sizes @ lowered[:, 1]
        assert sizes @ lowered[:, 0] >= (sizes @ degrees).min() - 70


def test_a_later_release_keeps_who_only_receives():
    first, before = checked(office_case(800))
    second, after = checked(office_case(), earlier=first)
    silent = np.array(before.outdegree()) == 0
    assert (np.array(after.outdegree())[:800][silent] <= 1).mean() > 0.8
    assert after.ecount() == pytest.approx(
        igraph.Graph(PEOPLE, office()[1], directed=True).simplify().ecount(), rel=0.03
    )
    assert second.draft.figures["counts"]["joined"] == 100


def test_reversing_an_arc_is_another_input():
    one, other = (release(make_case(9, [(0, 1), arc], direction="directed")) for arc in ((1, 2), (2, 1)))
    assert one.run_id != other.run_id


def test_real_arcs_cannot_be_edited(tmp_path):
    written = {"edges": {"path": "e.csv", "direction": "directed"}, "privacy": {"structure": "edit"}}
    with pytest.raises(JobError, match=r'"directed".*"edit"'):
        job_from_dict(written, tmp_path, needs_output=False)
