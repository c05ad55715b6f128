import itertools
from collections import Counter

import numpy as np
import pytest

from kmfc_spark.clustering.wolves.grey_wolf import Pack, protect
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules import diversity
from tests import brute_force


def rules_of(counts, ordered, privacy):
    return diversity.make_rules([np.array(counts)], [ordered], [privacy.t], privacy.l, privacy.diversity, privacy.c)


def cells(codes, values):
    return [None if code == values else int(code) for code in codes]


def random_problem(generator):
    values, size = int(generator.integers(3, 7)), int(generator.integers(4, 8))
    counts = np.append(generator.integers(1, 12, values), generator.choice([0, 6]))
    kind = str(generator.choice(["distinct", "distinct", "entropy", "recursive"]))
    ordered = bool(generator.integers(2))
    privacy = Privacy(l=int(generator.integers(1, 4)), t=generator.uniform(0.1, 0.5) / (1 + ordered), diversity=kind)
    codes = generator.choice(np.flatnonzero(counts)[: generator.integers(1, values + 2)], size).astype(np.int32)
    whole = cells(np.repeat(np.arange(values + 1), counts), values)

    def passes(candidate):
        shown = cells(candidate, values)
        return brute_force.is_diverse(shown, privacy) and brute_force.distance(shown, whole, ordered) <= privacy.t

    return counts, rules_of(counts, ordered, privacy), codes, passes


@pytest.mark.parametrize(("ordered", "expected"), [(True, 0.375), (False, 2 / 3)])
def test_the_distance_of_the_t_closeness_paper(ordered, expected):
    rules = rules_of([1] * 9 + [0], ordered, Privacy(t=0.5))
    found = diversity.largest_distances(
        rules, np.array([[0, 1, 2]], np.int32), np.array([0, 3]), diversity.make_scratch(rules, 3)
    )
    assert found == pytest.approx([expected])


def test_a_gap_is_zero_exactly_where_the_definitions_hold():
    generator, outcomes = np.random.default_rng(0), Counter()
    for _ in range(2000):
        _, rules, codes, passes = random_problem(generator)
        outcomes[passes(codes)] += 1
        assert (diversity.gap(rules, 0, codes, diversity.make_scratch(rules, len(codes))) == 0) == passes(codes)
    assert min(outcomes[True], outcomes[False]) > 200


def test_wolves_reach_the_brute_force_optimum():
    generator, reached = np.random.default_rng(1), []
    while len(reached) < 400:
        counts, rules, codes, passes = random_problem(generator)
        candidates = itertools.combinations_with_replacement(np.flatnonzero(counts), len(codes))
        by_edits = sorted(((Counter(option) - Counter(codes)).total(), option) for option in candidates)
        fewest = next((edits for edits, option in by_edits if passes(option)), None)
        if not fewest:
            continue
        degrees = np.sort(generator.integers(30, size=len(codes))).astype(np.int32)

        def edge_edits(target, degrees=degrees):
            return max(np.maximum(degrees - target, 0).sum(), np.maximum(target - degrees, 0).sum())

        found = protect(
            *(codes[None], degrees, np.array([0, len(codes)]), rules, Pack(50, 200, 1.0, 0.01, True)),
            *(diversity.make_scratch(rules, len(codes)), np.array([len(reached)], np.uint64)),
        )
        assert (found.penalties[0] == 0) == passes(found.codes[0])
        best_degree = edge_edits(found.target_degrees[0]) == min(map(edge_edits, range(30)))
        reached.append(best_degree and found.penalties[0] == 0 and (found.codes[0] != codes).sum() == fewest)
    assert np.mean(reached) >= 0.99
