"""The verifier's mathematics against the definitions, written out the slow way."""

import itertools
import math
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from kmfc_spark.audit import matching
from kmfc_spark.audit.columns import ranges
from kmfc_spark.audit.columns.distributions import Histograms, changed_cells, distance, entropy, gain, head_and_tail


def histograms(groups, values):
    clusters = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    ranks = [-1 if value is None else values.index(value) for group in groups for value in group]
    return Histograms.of(clusters, np.array(ranks), len(groups))


def counting(groups, values):
    return np.array([sum(group.count(value) for group in groups) for value in values], np.int64)


def known(values):
    return [value for value in values if value is not None]


def slow_distance(group, everyone, ordered):
    if not ordered:
        return (
            sum(abs(group.count(v) / len(group) - everyone.count(v) / len(everyone)) for v in {*everyone, *group}) / 2
        )
    missing_gap = abs(group.count(None) / len(group) - everyone.count(None) / len(everyone))
    group, everyone = known(group), known(everyone)
    support = sorted(set(everyone))
    if len(support) < 2 or not group:
        return missing_gap
    group = [min(value, support[-1]) for value in group]
    gaps = [sum(v <= s for v in group) / len(group) - sum(v <= s for v in everyone) / len(everyone) for s in support]
    return max(missing_gap, sum(map(abs, gaps)) / (len(support) - 1))


@pytest.mark.parametrize(("ordered", "expected"), [(True, 0.375), (False, 2 / 3)])
def test_the_three_lowest_of_nine_salaries(ordered, expected):
    groups = [[3, 4, 5], [6, 8, 11], [7, 9, 10]]
    values = list(range(3, 12))
    assert distance(histograms(groups, values), counting(groups, values), 9, ordered)[0] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(60))
def test_measures_match_their_definitions(seed):
    rng = random.Random(seed)
    values = sorted(rng.gauss(0, 9) for _ in range(rng.choice([0, 1, 2, 4, 60])))
    sizes = [rng.randint(1, 9) for _ in range(rng.randint(1, 6))]
    published, true = ([rng.choices([None, *values], k=size) for size in sizes] for _ in range(2))
    found = histograms(published, values)

    for reference, ordered in itertools.product([published, true], [True, False]):
        everyone, overall = [value for group in reference for value in group], counting(reference, values)
        expected = [slow_distance(group, everyone, ordered) for group in published]
        assert distance(found, overall, len(everyone), ordered) == pytest.approx(expected, abs=1e-12)
        gains = [[g.count(v) / len(g) - everyone.count(v) / len(everyone) for v in values] for g in published]
        assert gain(found, overall, len(everyone)) == pytest.approx([max([0, *own]) for own in gains])

    counts = [sorted(Counter(known(group)).values(), reverse=True) for group in published]
    assert found.distinct.tolist() == [len(times) for times in counts]
    assert entropy(found) == pytest.approx([-sum(n / sum(c) * math.log(n / sum(c)) for n in c) for c in counts])
    head, tail = head_and_tail(found, 3)
    assert (head.tolist(), tail.tolist()) == ([sum(c[:1]) for c in counts], [sum(c[2:]) for c in counts])
    edits = [(Counter(a) - Counter(b)).total() for a, b in zip(published, true, strict=True)]
    assert changed_cells(found, histograms(true, values)).tolist() == edits


def test_a_million_distinct_values_take_one_pass():
    count, size = 1_000_000, 10
    found = Histograms.of(np.arange(count) // size, np.arange(count), count // size)
    distances = distance(found, np.ones(count, np.int64), count, ordered=True)
    assert distances[0] == pytest.approx((count - size) / 2 / (count - 1), abs=1e-12)
    assert distances[len(distances) // 2] == pytest.approx(0.25, abs=1e-4)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_matching_of_weights_agrees_with_trying_every_order(compiled, monkeypatch):
    monkeypatch.setattr(matching, "_COMPILE_FROM", 0 if compiled else 1000)
    rng = np.random.default_rng(0)
    seen = set()
    for degree in [0, *rng.integers(1, 5, 150)]:
        own = np.sort(rng.integers(0, 6, (4, degree))).astype(float)
        lows = np.sort(rng.integers(0, 4, (4, degree))).astype(float)
        highs = lows + rng.integers(0, 6, (4, degree))
        expected = [
            sum(
                any(((low <= order) & (order <= high)).all() for order in itertools.permutations(points))
                for low, high in zip(lows, highs, strict=True)
            )
            for points in own
        ]
        shuffle = rng.permutation(degree)
        edges = [array[:, shuffle].ravel() for array in (own, lows, highs)]
        fits = matching.count_fits(np.zeros(4, np.int64), np.full(4, degree), *edges, 3)
        assert fits.tolist() == [min(count, 3) for count in expected]
        seen.update(expected)
    assert seen == {0, 1, 2, 3, 4}


def test_roundness_agrees_with_exact_fractions():
    rng, seen = random.Random(0), Counter()
    steps = [digit * Fraction(10) ** exponent for digit in (1, 2, 5) for exponent in range(-12, 12)]
    for _ in range(500):
        exponent = rng.randint(-6, 4)
        end, least = (rng.randint(low, 400) * Fraction(10) ** exponent for low in (-400, 1))
        least /= 100
        expected = any(end % step == 0 for step in steps if step >= least)
        assert ranges.is_round(float(end), float(least), is_date=False) == expected
        seen[expected] += 1
    assert min(seen[True], seen[False]) > 100


@pytest.mark.parametrize(("low", "high"), [(-1.7e308, 1.7e308), (5e-324, 1e-323), (2.0**63 - 2048, 2.0**63)])
def test_extreme_ranges_have_a_finite_loss(low, high):
    holders = ranges.Numbers.of(np.array([low, high]), np.array([4, 4]), is_whole=False)
    tallies = [ranges.Range(low, end, True, 4, 4, 0, 0, 0, 0) for end in (low, high)]
    assert (ranges.loss(tallies, holders), ranges.ncp(tallies, holders)) == (0.25, 0.5)
    assert ranges.is_round(high, high / 12 - low / 12, is_date=False) == (high < 1e308)
