"""Inputs that break anonymizers."""

import itertools
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import spearmanr

from benchmarks.in_memory import make_case, release
from kmfc_spark.errors import PromiseError
from kmfc_spark.job.settings import Search
from tests.brute_force import check_promise, clusters_of, degrees_of

MODES = pytest.mark.parametrize("structure", ["resample", "edit"])
QUICK = Search(effort=0.1)


def kept(case, key=b"key"):
    released = release(case, key)
    check_promise(case, released)
    return released


def sparse_edges(nodes, seed=0, per_node=3):
    return np.random.default_rng(seed).integers(nodes, size=(per_node * nodes, 2))


def test_missing_values_are_not_diversity():
    cells = ["x", None, None, "y", None, None] * 5
    released = kept(make_case(30, quasi={"age": np.arange(30) // 3}, sensitive={"s": cells}, k=3, l=2, t=1.0))
    for members in clusters_of(released):
        assert {"x", "y"} <= set(released.nodes["s"].take(members).to_pylist())


def test_impossible_k_and_l_are_refused_before_any_search():
    steps = []
    case = make_case(3, sensitive={"s": ["a", "b", "a"]}, k=5, l=3)
    with pytest.raises(PromiseError, match=r"(?s)k can be at most 3.*'s' has 2 distinct.*l can be at most 1"):
        release(case, step=steps.append)
    with pytest.raises(PromiseError, match=r"'s' has 2 distinct.*l can be at most 2"):
        release(make_case(30, sensitive={"s": ["a", "b"] * 15}, k=5, l=3), step=steps.append)
    assert steps == []


@MODES
@pytest.mark.parametrize("half", [60, 6000])
def test_an_ill_community_is_mixed_with_a_well_one(structure, half):
    edges = np.concatenate((sparse_edges(half), half + sparse_edges(half, 1)))
    health = {"health": ["ill"] * half + ["well"] * half}
    quasi = {"town": ["a"] * half + ["b"] * half}
    case = make_case(2 * half, edges, quasi, health, search=QUICK, l=2, t=0.2, max_edited=0, structure=structure)
    clusters = clusters_of(release(case))
    assert all(0.3 <= np.mean(np.array(members) < half) <= 0.7 for members in clusters)
    assert 2 * half / len(clusters) < 20


@MODES
def test_hubs_with_one_value_are_not_disguised_by_edits(structure):
    generator = np.random.default_rng(0)
    spokes = np.column_stack((np.repeat(np.arange(150), 60), generator.integers(150, 2000, 9000)))
    cells = ["rich"] * 150 + [str(value) for value in generator.integers(8, size=1850)]
    case = make_case(
        2000,
        spokes,
        sensitive={"s": cells},
        search=QUICK,
        l=2,
        t=1.0,
        max_edited=0.2,
        max_gain=1.0,
        structure=structure,
    )
    assert all(max(members) >= 150 for members in clusters_of(kept(case)))


def test_no_link_of_a_clique_is_certain():
    edges = np.concatenate((list(itertools.combinations(range(12), 2)), 12 + sparse_edges(288, per_node=1)))
    groups = kept(make_case(300, edges)).draft.people["group"].to_pylist()
    assert min(Counter(groups).values()) >= 40


@MODES
@pytest.mark.parametrize("nodes", [5, 9, 11])
def test_sizes_around_k(nodes, structure):
    case = make_case(
        nodes, sparse_edges(nodes, per_node=1), {"age": np.arange(nodes)}, search=QUICK, k=5, structure=structure
    )
    for key in range(20):
        kept(case, bytes([key]))


@MODES
def test_degree_zero_is_a_degree(structure):
    released = kept(make_case(5, [(0, 1), (1, 2), (2, 3), (3, 0)], k=2, structure=structure))
    assert min(Counter(degrees_of(released.edges, 5)).values()) >= 2


@MODES
def test_a_star_keeps_its_edges(structure):
    edges = np.column_stack((np.zeros(100_000, int), np.arange(1, 100_001)))
    released = kept(make_case(100_001, edges, search=QUICK, structure=structure))
    assert len(released.edges) == pytest.approx(100_000, rel=0.01)


@MODES
def test_hubs_that_know_everyone(structure):
    edges = list(itertools.product(range(6), range(6, 600)))
    assert len(kept(make_case(600, edges, search=QUICK, structure=structure)).edges) > 0.7 * len(edges)


@pytest.mark.parametrize(("structure", "share"), [("resample", 0.75), ("edit", 1)])
def test_a_complete_graph_is_drawn_at_most_three_quarters_linked(structure, share):
    edges = list(itertools.combinations(range(40), 2))
    published = kept(make_case(40, edges, {"age": np.arange(40)}, structure=structure)).edges
    assert share - 0.05 < len(published) / len(edges) <= share


@MODES
def test_no_edges_at_all(structure):
    assert len(kept(make_case(40, [], {"age": np.arange(40)}, structure=structure)).edges) == 0


def test_identical_rows_make_no_giant_cluster():
    ages = np.where(np.arange(30_000) % 10, 30, np.arange(30_000) % 70)
    released = kept(make_case(30_000, quasi={"age": ages}, search=QUICK))
    assert max(map(len, clusters_of(released))) < 2000
    assert np.mean(np.abs(released.nodes["age_synthetic"].to_numpy() - ages)) < 0.1


def test_constant_and_empty_columns():
    quasi = {
        "same": [7] * 50,
        "none": pa.array([None] * 50, pa.float64()),
        "no name": pa.array([None] * 50, pa.string()),
        "huge": [2**53 + node for node in range(50)],
        "vast": [(-1) ** node * 1e308 for node in range(50)],
    }
    figures = kept(make_case(50, sparse_edges(50), quasi)).draft.figures
    assert np.isfinite(np.concatenate(list(figures["convergence"].values()))).all()


def test_far_apart_blobs_are_not_mixed():
    generator, blobs = np.random.default_rng(0), np.arange(500) % 25
    points = 100 * generator.normal(size=(25, 50))[blobs] + generator.normal(size=(500, 50))
    released = kept(make_case(500, quasi={f"x{axis}": points[:, axis] for axis in range(50)}))
    assert all(len(set(blobs[members])) == 1 for members in clusters_of(released))


@MODES
def test_nothing_follows_the_input_order(structure):
    nodes, edges = 1200, sparse_edges(1200)
    edges = edges[np.lexsort(edges.T[::-1])]
    case = make_case(
        nodes,
        edges,
        {"age": np.arange(nodes) * 7 % 300},
        {"s": np.arange(nodes)},
        search=QUICK,
        t=1.0,
        structure=structure,
    )
    released = kept(case)
    ids = released.nodes["id"].to_numpy()
    added = np.array(list(set(map(tuple, np.sort(released.edges))) - set(map(tuple, np.sort(edges)))))
    for unrelated in (
        (np.arange(nodes), ids),
        (np.arange(nodes), released.nodes["cluster"].to_numpy()),
        (np.arange(nodes), released.draft.nodes["s"].to_numpy()),
    ):
        assert abs(spearmanr(*unrelated).statistic) < 0.2
    assert np.mean(added) == pytest.approx(nodes / 2, rel=0.15)
    assert (np.diff(released.draft.nodes["id"].to_numpy()) > 0).all()
    rows = list(zip(*(released.draft.edges[end].to_pylist() for end in ("src", "dst")), strict=True))
    assert rows == sorted(rows)
    # People are matched to their cluster's nodes at random, so one's node is no closer than a mate's.
    made_up = released.nodes["s"].to_numpy()
    own, mates = (np.concatenate([np.roll(members, turn) for members in clusters_of(released)]) for turn in (0, 1))
    assert np.abs(made_up[own] - own).mean() == pytest.approx(np.abs(made_up[mates] - own).mean(), rel=0.15)
