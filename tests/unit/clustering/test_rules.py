import itertools
from collections import Counter

import numpy as np
import pytest

from kmfc_spark.clustering.wolves.edit_pack import EditPack, protect
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules import diversity
from kmfc_spark.rules.feasibility import unset_l
from tests import brute_force


def rules_of(counts, ordered, privacy):
    limits = [privacy.t], [privacy.l], privacy.gain_limit, privacy.diversity, privacy.c
    return diversity.make_rules([np.array(counts)], [ordered], *limits)


def cells(codes, values):
    return [None if code == values else int(code) for code in codes]


def random_problem(generator, max_gain):
    values, size = int(generator.integers(3, 7)), int(generator.integers(4, 8))
    counts = np.append(generator.integers(1, 12, values), generator.choice([0, 6]))
    kind = str(generator.choice(["distinct", "distinct", "entropy", "recursive"]))
    ordered = bool(generator.integers(2))
    privacy = Privacy(
        l=int(generator.integers(1, 4)),
        t=generator.uniform(0.1, 0.5) / (1 + ordered),
        diversity=kind,
        max_gain=max_gain,
    )
    codes = generator.choice(np.flatnonzero(counts)[: generator.integers(1, values + 2)], size).astype(np.int32)
    whole = cells(np.repeat(np.arange(values + 1), counts), values)

    def passes(candidate):
        shown = cells(candidate, values)
        is_close = (
            brute_force.distance(shown, whole, ordered) <= privacy.t and brute_force.gain(shown, whole) <= max_gain
        )
        return is_close and brute_force.is_diverse(shown, privacy, privacy.l)

    return counts, rules_of(counts, ordered, privacy), codes, passes


@pytest.mark.parametrize(("ordered", "expected"), [(True, 0.375), (False, 2 / 3)])
def test_the_distance_of_the_t_closeness_paper(ordered, expected):
    rules = rules_of([1] * 9 + [0], ordered, Privacy(l=1, t=0.5))
    found = diversity.distance(rules, 0, np.array([0, 1, 2], np.int32), diversity.make_scratch(rules, 3))
    assert found == pytest.approx(expected)


def test_a_gap_is_zero_exactly_where_the_definitions_hold():
    generator, outcomes = np.random.default_rng(0), Counter()
    for _ in range(3000):
        _, rules, codes, passes = random_problem(generator, generator.uniform(0.15, 0.6))
        outcomes[passes(codes)] += 1
        assert (diversity.gap(rules, 0, codes, diversity.make_scratch(rules, len(codes))) == 0) == passes(codes)
    assert min(outcomes[True], outcomes[False]) > 150


def test_wolves_reach_the_brute_force_optimum():
    generator, reached = np.random.default_rng(1), []
    while len(reached) < 300:
        counts, rules, codes, passes = random_problem(generator, generator.choice([1, generator.uniform(0.2, 0.4)]))
        candidates = itertools.combinations_with_replacement(np.flatnonzero(counts), len(codes))
        by_edits = sorted(((Counter(option) - Counter(codes)).total(), option) for option in candidates)
        fewest = next((edits for edits, option in by_edits if passes(option)), None)
        if not fewest:
            continue
        degrees = np.sort(generator.integers(30, size=len(codes))).astype(np.int32)

        def edge_edits(target, degrees=degrees):
            return max(np.maximum(degrees - target, 0).sum(), np.maximum(target - degrees, 0).sum())

        pack, state = EditPack(50, 200, 1.0, 0.01, True), np.array([len(reached)], np.uint64)
        found = protect(codes[None], degrees, np.array([len(codes)]), rules, pack, state)
        assert (found.penalties[0] == 0) == passes(found.codes[0])
        best_degree = edge_edits(found.target_degrees[0]) == min(map(edge_edits, range(30)))
        reached.append(best_degree and found.penalties[0] == 0 and (found.codes[0] != codes).sum() == fewest)
    assert np.mean(reached) >= 0.99


def test_a_value_that_the_reference_lacks_may_fill_the_gain_and_no_more():
    rules = rules_of([10, 10, 0, 0], False, Privacy(l=1, t=1.0, max_gain=0.25))
    codes = np.array([[0, 0, 1, 2, 0, 1, 2, 2]])
    assert diversity.breaches(rules, codes, np.array([4, 4])).tolist() == [0, 1]


@pytest.mark.parametrize("kind", diversity.DIVERSITIES)
def test_an_unset_l_is_the_largest_that_some_clustering_gives_to_all(kind):
    generator, privacy, seen = np.random.default_rng(0), Privacy(k=5, diversity=kind), set()
    for _ in range(40):
        # With missing values, an uneven deal can beat the even one on the stricter forms.
        values = 7 if kind == "distinct" else 6
        codes = generator.choice(values, 10, p=generator.dirichlet(np.ones(values) / 2))
        people = cells(codes, 6)

        def both_are_diverse(half, l, people=people):
            sides = ([cell for at, cell in enumerate(people) if (at in half) == side] for side in (True, False))
            return all(brute_force.is_diverse(side, privacy, l) for side in sides)

        halves = list(itertools.combinations(range(1, 10), 5))
        best = next((l for l in (4, 3, 2) if any(both_are_diverse(half, l) for half in halves)), 1)
        assert unset_l(np.bincount(codes, minlength=7), privacy) == best
        seen.add(best)
    assert len(seen) >= 3
