from itertools import combinations, zip_longest

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.stats import mannwhitneyu

from kmfc_spark.evaluation import estimates, loss
from kmfc_spark.evaluation.answers.verdicts import answer
from kmfc_spark.evaluation.attacks import matching, nearest
from kmfc_spark.evaluation.attacks.reidentification import by_degree
from kmfc_spark.evaluation.attacks.success import Attempts, against_blind_guess, against_held_out
from kmfc_spark.evaluation.estimates import UNDEFINED, Estimate

seeded = pytest.mark.parametrize("seed", range(12))


def random_lists(random, count, widest):
    offsets = np.concatenate([[0], np.cumsum(random.integers(0, 6, count))])
    low = random.integers(1, 6, offsets[-1])
    high = low + random.integers(0, widest + 1, len(low)) if widest else None
    return matching.make_lists(offsets, low, high, random.integers(0, 2, count))


def plain_distance(known, target, lists, node, by_size):
    values = known.low[known.offsets[target] : known.offsets[target + 1]]
    low, high = (ends[lists.offsets[node] : lists.offsets[node + 1]] for ends in (lists.low, lists.high))
    if known.groups[target] != lists.groups[node]:
        return np.inf
    if by_size:
        return sum(abs(a - b) for a, b in zip_longest(sorted(values)[::-1], sorted(low)[::-1], fillvalue=0))
    fits = (low <= values[:, None]) & (values[:, None] <= high)
    return len(values) + len(low) - 2 * fits[linear_sum_assignment(fits, maximize=True)].sum()


@seeded
@pytest.mark.parametrize(("by_size", "widest"), [(True, 0), (False, 0), (False, 3)])
def test_the_pruned_search_equals_trying_every_node(seed, by_size, widest):
    random = np.random.default_rng(seed)
    known, published = random_lists(random, 25, 0), random_lists(random, 25, widest)
    known.groups[:] = published.groups
    table = np.array([[plain_distance(known, t, published, n, by_size) for n in range(25)] for t in range(25)])

    own = matching.own_distances(known, matching.Lists(*map(np.copy, published)), by_size)
    assert own.tolist() == table.diagonal().tolist()
    for bound in (own, table.min(axis=1)):
        expected = np.where(table.min(axis=1) < bound, matching.BEATEN, (table == bound[:, None]).sum(axis=1))
        assert matching.count_ties(known, bound, published, by_size).tolist() == expected.tolist()


@seeded
def test_degree_measures_equal_their_definitions(seed):
    random = np.random.default_rng(seed)
    true = random.integers(0, 14, 40).astype(np.int32)
    clusters = random.permutation(np.arange(40) % 8)
    published = np.maximum(true // 4 * 4 + random.integers(-1, 2, 8)[clusters] * 2, 0).astype(np.int32)

    gaps = abs(true[:, None] - published)
    closest = gaps == gaps.min(axis=1, keepdims=True)
    assert by_degree(true, published, published) == pytest.approx(closest.diagonal() / closest.sum(axis=1))

    centres = np.array([true[clusters == cluster].mean() for cluster in range(8)])
    between = np.mean([abs(a - b) for a, b in combinations(centres, 2)])
    assert loss.clustering_error(true, clusters) == pytest.approx(abs(true - centres[clusters]).mean() / between)


def test_a_regular_graph_has_no_clustering_error_to_speak_of():
    degrees = np.full(6, 3)
    assert loss.clustering_error(degrees, np.array([0, 0, 0, 1, 1, 1])) is None
    assert by_degree(degrees, degrees, degrees) == pytest.approx(1 / 6)


def test_the_auc_is_mann_whitneys_and_its_error_is_its_spread():
    random = np.random.default_rng(0)
    samples = [(random.poisson(2, 200), random.poisson(1, 300)) for _ in range(300)]
    values, errors = np.array([estimates.area_under_curve(*sample) for sample in samples]).T
    assert values[0] == pytest.approx(mannwhitneyu(*samples[0]).statistic / (200 * 300))
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)


def test_weight_accuracy():
    weights, low, high = np.array([[10, 8, 12], [10, 2, 18], [-10, -18, -2], [0, 0, 0], [0, -1, 1], [5, 6, 6]], float).T
    assert loss.weight_accuracy(weights, low, high).tolist() == [1, 0.25, 0.25, 1, 0, 0]


@seeded
def test_the_nearest_node_equals_trying_every_one(seed):
    targets, nodes = np.split(np.random.default_rng(seed).integers(0, 7, (60, 5)).astype(np.float32) / 4, [20])
    gaps = np.minimum(abs(targets[:, None] - nodes), 1)
    even, odd = (half == half.min(axis=1, keepdims=True) for half in (gaps[..., ::2].sum(2), gaps[..., 1::2].sum(2)))
    found = nearest.find_nearest(targets, nodes)
    assert found.nodes.tolist() == gaps.sum(axis=2).argmin(axis=1).tolist()
    assert found.halves_agree.tolist() == (even & odd).any(axis=1).tolist()


def hits(share, count):
    return np.arange(count) < share * count


@pytest.mark.parametrize(
    ("success", "targets", "alarming"), [(0.2, 10**5, False), (0.22, 1000, False), (0.22, 10**5, True), (0.9, 50, True)]
)
def test_finding_nodes_is_alarming_above_one_in_k_beyond_sampling_error(success, targets, alarming):
    found = Attempts(hits(success, targets))
    assert against_blind_guess("linkability", hits(1, targets), found, 0.2, 5, targets, "")["alarming"] == alarming


@pytest.mark.parametrize(
    ("inside", "outside", "targets", "alarming"),
    [(0.9, 0.9, 1000, False), (0.6, 0.3, 10, False), (0.6, 0.3, 1000, True)],
)
def test_only_what_the_release_adds_to_the_control_is_alarming(inside, outside, targets, alarming):
    attack = against_held_out("inference", hits(1, targets), Attempts(hits(inside, targets)), hits(outside, targets))
    assert (attack["added"], attack["alarming"]) == (pytest.approx(inside - outside), alarming)


def test_a_verdict_forgives_sampling_error_and_not_a_lost_measure():
    releases = Estimate(0.54), Estimate(0.6), Estimate(0.7), Estimate(0.7, 0.1), UNDEFINED
    verdicts = [answer(Estimate(0.5), release, share=0.1)["verdict"] for release in releases]
    assert verdicts == ["holds", "roughly", "misleads", "holds", "misleads"]
