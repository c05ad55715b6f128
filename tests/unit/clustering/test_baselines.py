"""The baselines of the benchmarks are as strong as they claim to be."""

import itertools

import numpy as np
import pytest

from benchmarks.in_memory import make_case
from benchmarks.mondrian import Dimension, mondrian
from benchmarks.papers.ablation import ablation_rows
from benchmarks.papers.degree_anonymity import best_runs, clustered, greedy_runs, largest, median, rounded_mean
from benchmarks.variants import degrees_of
from kmfc_spark.rules.diversity import make_rules


def l1(degrees, labels, rule):
    groups = [np.sort(degrees[labels == label]) for label in set(labels)]
    return sum(np.abs(group - rule(group)).sum() for group in groups)


@pytest.mark.parametrize("rule", [largest, median, rounded_mean])
@pytest.mark.parametrize("seed", range(4))
def test_dynamic_programming_finds_the_best_grouping_of_degrees(seed, rule):
    degrees = np.random.default_rng(seed).integers(0, 30, 7)
    groupings = [np.array((0, *rest)) for rest in itertools.product(range(3), repeat=6)]
    least = min(l1(degrees, labels, rule) for labels in groupings if 1 not in np.bincount(labels))
    assert l1(degrees, best_runs(degrees, 2, rule), rule) == least


@pytest.mark.parametrize("k", [2, 5, 17])
def test_greedy_groups_are_k_anonymous_and_near_the_add_only_optimum(k):
    degrees = np.random.default_rng(k).zipf(2, 300).clip(max=80)
    labels = greedy_runs(degrees, k)
    assert np.unique(labels, return_counts=True)[1].min() >= k
    assert 1 <= l1(degrees, labels, largest) / l1(degrees, best_runs(degrees, k, largest), largest) < 1.5


def test_mondrian_halves_a_line_until_k_stops_it():
    line = [Dimension(np.arange(32.0), False)]
    groups = mondrian(line, np.zeros((0, 32)), make_rules([], [], [], []), 4)
    assert sorted(group.tolist() for group in groups) == np.arange(32).reshape(8, 4).tolist()


def test_mondrian_keeps_k_l_t_and_gain():
    rng = np.random.default_rng(0)
    ages = rng.integers(18, 80, 600)
    values = np.where(rng.random(600) < 0.5, ages // 20, rng.integers(0, 5, 600))
    dimensions = [Dimension(ages.astype(float), False), Dimension(rng.integers(0, 9, 600).astype(float), True)]
    rules = make_rules([np.bincount(values, minlength=6)], [False], [0.4], [3], 0.3)
    groups = mondrian(dimensions, values[None], rules, 5)
    assert sorted(np.concatenate(groups)) == list(range(600))
    assert len(groups) > 10
    for rows in groups:
        assert len(rows) >= 5
        assert len(set(values[rows])) >= 3
        assert sum(abs(np.mean(values[rows] == v) - np.mean(values == v)) for v in range(5)) / 2 <= 0.4 + 1e-9
        assert max(np.mean(values[rows] == v) - np.mean(values == v) for v in range(5)) <= 0.3 + 1e-9


def small_graph():
    rng = np.random.default_rng(0)
    return (rng.random((500, 2)) ** 2 * 120).astype(int)


def test_no_method_beats_the_optimum_of_l1_and_ours_reaches_it():
    case = make_case(120, small_graph(), k=5, structure="edit")
    degrees = degrees_of(case)
    found = {
        method: l1(degrees, np.asarray(clustered(case, method).nodes["cluster"]), rounded_mean)
        for method in ("KFCM", "KFCMSA", "Ours")
    }
    assert found["Ours"] == l1(degrees, best_runs(degrees, 5, rounded_mean), rounded_mean)
    assert min(found.values()) >= l1(degrees, best_runs(degrees, 5, median), median)


def test_only_plain_clustering_breaks_l_or_t_in_the_ablation():
    ages = np.random.default_rng(1).integers(18, 80, 120)
    columns = {"quasi": {"age": ages}, "sensitive": {"band": [str(age // 10) for age in ages]}}
    case = make_case(120, small_graph(), **columns, k=6, l=3, t=0.7, structure="edit", max_edited=1, max_gain=1)
    *protected, plain = (row[1] for row in ablation_rows(case, seeds=1))
    assert protected == ["0%"] * 4
    assert plain != "0%"
