import math
from contextlib import ExitStack

import numpy as np
import pytest
import skfuzzy

from benchmarks.in_memory import make_case
from benchmarks.losses import packed
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.logarithms import log, power, rough_log
from kmfc_spark.clustering import partition
from kmfc_spark.clustering.describe import describe
from kmfc_spark.clustering.fuzzy.balance import k_member_labels
from kmfc_spark.clustering.fuzzy.c_means import fuzzy_c_means, nearest_centres, spread_centres
from kmfc_spark.clustering.fuzzy.points import points_of
from kmfc_spark.clustering.plan import Failures, make_plan
from kmfc_spark.rules.feasibility import rules_for
from kmfc_spark.spark.shards import join


def test_logarithms_and_powers_agree_with_the_c_library():
    for value in np.geomspace(1e-12, 1e12, 501):
        assert log(value) == pytest.approx(math.log(value), rel=1e-14, abs=1e-15)
        assert rough_log(value) == pytest.approx(math.log(value), abs=1e-4)
        assert power(value, -1.7) == pytest.approx(value**-1.7, rel=1e-13)


@pytest.mark.parametrize("fuzziness", [1.2, 2.0])
def test_the_kernel_agrees_with_scikit_fuzzy(fuzziness):
    generator = np.random.default_rng(0)
    points, memberships = generator.normal(size=(300, 5)), generator.dirichlet(np.ones(7), 300).T

    def theirs(iterations):
        return skfuzzy.cmeans(points.T, 7, fuzziness, 0, iterations + 1, init=memberships)[0]

    ours, objectives = fuzzy_c_means(points, theirs(1), fuzziness, 10, kept=7)
    np.testing.assert_allclose(ours, theirs(11), atol=1e-5)
    assert objectives == sorted(objectives, reverse=True)


def planned(people):
    generator = np.random.default_rng(0)
    case = make_case(people, quasi={name: generator.random(people) for name in "abc"})
    graph, columns, _ = packed(case)
    plan = make_plan(graph, columns, rules_for(columns, case.job.privacy), case.job, people, Failures())
    return describe(graph, columns, None, False), plan


def test_map_reduce_agrees_with_the_kernel(many_shards, monkeypatch):
    monkeypatch.setattr(partition, "CONVERGED", 0)
    monkeypatch.setattr(partition, "MOST_PASSES", 5)
    people, plan = planned(1500)
    parts = [partition.Part(shards, 0, True) for shards in (range(2), range(2, people.count))]
    points = {part: points_of(join(list(map(people.value_of, part.shards))), plan, local=False) for part in parts}
    starts = {part: spread_centres(points[part], 5, np.random.default_rng(0)) for part in parts}
    centres, censuses, _ = partition.converge(people, starts, plan)
    assert people.count > 4
    for part in parts:
        expected, _ = fuzzy_c_means(points[part], starts[part], plan.fuzziness, 4)
        np.testing.assert_allclose(centres[part], expected, atol=1e-5)
        nearest = np.square(points[part][:, None] - centres[part]).sum(axis=2).argmin(axis=1)
        assert censuses[part].sizes.tolist() == np.bincount(nearest).tolist()


def test_several_levels_give_everyone_one_task_of_similar_people(many_shards, monkeypatch):
    monkeypatch.setattr(partition, "_MOST_CHILDREN", 3)
    people, plan = planned(2000)
    tasks = partition.partition(people, plan, Chance(b""), ExitStack()).tasks
    found = [tasks.value_of(task) for task in range(tasks.count)]
    assert sorted(join(found).people) == list(range(2000))
    assert max(len(task.people) for task in found) <= 2 * plan.task_size < 2000 / 9
    assert np.mean([task.codes.std(axis=0) for task in found]) < 0.6 * join(found).codes.std(axis=0).mean()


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
