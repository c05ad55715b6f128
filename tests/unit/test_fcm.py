import numpy as np
import pytest
import skfuzzy

from kmfc_spark.clustering.fuzzy.balance import k_member_labels
from kmfc_spark.clustering.describe import describe
from kmfc_spark.clustering.encode import Encoder, prices_for
from kmfc_spark.clustering.fuzzy.c_means import fuzzy_c_means, nearest_centres, spread_centres
from kmfc_spark.clustering.partition import iterate
from kmfc_spark.clustering.plan import make_plan
from kmfc_spark.graph import pack
from benchmarks.in_memory import make_case, pack_case


@pytest.mark.parametrize("fuzziness", [1.2, 2.0])
def test_the_kernel_agrees_with_scikit_fuzzy(fuzziness):
    generator = np.random.default_rng(0)
    points, memberships = generator.normal(size=(300, 5)), generator.dirichlet(np.ones(7), 300).T

    def theirs(iterations):
        return skfuzzy.cmeans(points.T, 7, fuzziness, 0, iterations + 1, init=memberships)[0]

    ours, objectives = fuzzy_c_means(points, theirs(1), fuzziness, 10, kept=7)
    np.testing.assert_allclose(ours, theirs(11), atol=1e-7)
    assert objectives == sorted(objectives, reverse=True)


def test_map_reduce_agrees_with_the_kernel(monkeypatch):
    monkeypatch.setattr(pack, "SHARD_CELLS", 1000)
    generator = np.random.default_rng(0)
    case = make_case(600, quasi={name: generator.random(600) for name in "abc"})
    graph = pack_case(case)
    encoder, prices = Encoder(graph.profile), prices_for(graph, case.job)
    plan, described = make_plan(graph, case.job, encoder, prices, 0, 0), describe(graph, None, encoder, prices)
    points = np.concatenate(described.collect(lambda _, shard: shard.points(prices)))
    groups = np.arange(600, dtype=np.int32) % 2
    starts = centres = {group: spread_centres(points[groups == group], 5, generator) for group in (0, 1)}
    for _ in range(4):
        centres = iterate(described, groups, centres, plan)
    assert described.count > 4
    for group, start in starts.items():
        expected, _ = fuzzy_c_means(points[groups == group], start, plan.search.fuzziness, 4)
        np.testing.assert_allclose(centres[group], expected, atol=1e-5)


def test_centres_do_not_collapse():
    generator = np.random.default_rng(0)
    blobs = 100 * generator.normal(size=(25, 50))
    points = (np.repeat(blobs, 20, axis=0) + generator.normal(size=(500, 50))).astype(np.float32)
    centres, _ = fuzzy_c_means(points, spread_centres(points, 25, generator), 1.05, 10)
    assert np.linalg.norm(blobs[:, None] - centres, axis=2).min(axis=1).max() < 5


@pytest.mark.parametrize("seed", range(10))
def test_the_revision_fills_short_clusters_from_full_ones(seed):
    generator = np.random.default_rng(seed)
    points = (generator.random((200, 3)) ** 4).round(1).astype(np.float32)
    centres = spread_centres(points, 30, generator)
    nearest = nearest_centres(points, centres, 2)
    labels, before = k_member_labels(points, centres, nearest, 6), np.bincount(nearest.centres[:, 0], minlength=30)
    assert np.bincount(labels, minlength=30).min() >= 6
    assert (labels != nearest.centres[:, 0]).sum() == np.maximum(6 - before, 0).sum()
