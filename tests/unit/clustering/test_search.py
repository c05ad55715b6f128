"""The search as a whole, with no Spark."""

import json
import math
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.in_memory import make_case
from benchmarks.losses import input_rows, packed
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.clustering import traits
from kmfc_spark.clustering.annealing import cluster_cost
from kmfc_spark.clustering.find import find_clusters, forecast
from kmfc_spark.clustering.prices import Goal
from kmfc_spark.clustering.wolves.price_pack import PackSize, hunt
from kmfc_spark.clustering.wolves.trials import Outcome
from kmfc_spark.errors import PromiseError
from kmfc_spark.job.settings import Search
from kmfc_spark.rules.feasibility import rules_for
from kmfc_spark.spark.in_memory import MemoryEngine
from tests import brute_force

QUICK = Search(effort=0.1)
HIERARCHY = {str(n): (str(n), f"town {n // 2}", f"land {n // 6}", "*") for n in range(12)}


def texts(values):
    return [str(value) for value in values]


def searched(case, **options):
    """The clusters as lists of the case's rows, and all that was found."""
    data = packed(case)
    rules = rules_for(data.columns, case.job.privacy)
    found = find_clusters(data.graph, data.columns, rules, case.job, Chance(b""), lambda _: nullcontext(), **options)
    return np.split(input_rows(data)[found.collect_people()], np.cumsum(found.sizes)[:-1]), found


def forecast_of(case):
    graph, columns, _ = packed(case)
    return forecast(graph, columns, rules_for(columns, case.job.privacy), case.job, Chance(b""))


def mixed_case(people=600, search=QUICK, **privacy):
    generator = np.random.default_rng(0)
    quasi = {
        "age": [None if age < 10 else int(age) for age in generator.integers(70, size=people)],
        "job": texts(generator.zipf(1.5, people)),
        "zip": texts(generator.integers(12, size=people)),
    }
    sensitive = {"illness": texts(generator.integers(8, size=people))}
    edges = generator.integers(people, size=(4 * people, 2))
    return make_case(people, edges, quasi, sensitive, hierarchies={"zip": HIERARCHY}, search=search, **privacy)


def category_loss(cells, clusters, covered_by):
    holders = Counter(cells)
    entropy = -sum(count / len(cells) * math.log(count / len(cells)) for count in holders.values())
    covers = [sum(holders[value] for value in covered_by({cells[row] for row in rows})) for rows in clusters]
    logs = [math.log(cover / holders[cells[row]]) for rows, cover in zip(clusters, covers, strict=True) for row in rows]
    return np.mean(logs) / entropy


def under_lowest_label(values):
    level = next(level for level in range(4) if len({HIERARCHY[value][level] for value in values}) == 1)
    return {value for value, path in HIERARCHY.items() if path[level] == HIERARCHY[min(values)][level]}


def test_the_running_losses_are_those_of_the_definitions():
    case = mixed_case()
    clusters, found = searched(case)
    ages = case.columns["age"].to_numpy(zero_copy_only=False)
    known = ages[~np.isnan(ages)]
    beyond = [
        np.mean((known >= np.nanmin(ages[rows])) & (known <= np.nanmax(ages[rows])) & (known != age))
        for rows in clusters
        for age in ages[rows][~np.isnan(ages[rows])]
    ]
    expected = {
        "age": np.mean(beyond),
        "job": category_loss(brute_force.pooled(case.columns["job"].to_pylist(), 6), clusters, set),
        "zip": category_loss(case.columns["zip"].to_pylist(), clusters, under_lowest_label),
    }
    assert found.figures["loss"]["columns"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("k", "expected"), [(64, math.log(64) / math.log(128)), (65, 1)])
def test_a_set_of_over_64_values_tells_nothing(k, expected):
    domain = packed(make_case(256, quasi={"a": texts(np.arange(256) // 2)}, k=2)).columns.quasi_identifiers
    scales, nothing = traits.Scales(domain, 256, MemoryEngine()), np.zeros(k, np.int32)
    block = scales.block(traits.Traits(nothing, np.arange(k)[:, None], np.zeros((k, 0), np.int32), nothing, nothing), 1)
    grouping, sums = cluster_cost.empty_grouping(block, 1), np.zeros(1)
    for person in range(k):
        cluster_cost.join(block, grouping, 0, person)
    cluster_cost.add_column_losses(block, grouping, sums)
    assert sums * scales.units / k == pytest.approx([expected], abs=1e-4)


def test_values_beyond_the_count_table_are_given_up_and_the_others_kept(monkeypatch):
    monkeypatch.setattr(traits, "_LARGEST_COUNT_TABLE", 500)
    cells = np.where(np.arange(600) < 360, np.arange(600) % 3, 3 + np.arange(600) % 30)
    clusters, _ = searched(make_case(600, quasi={"a": texts(cells)}, search=QUICK))
    assert np.mean([len(set(cells[rows])) == 1 for rows in clusters if cells[rows].min() < 3]) > 0.9


@pytest.mark.parametrize("max_edited", [0.2, 1.0])
def test_gain_holds_against_the_input_and_the_release_after_edits(max_edited):
    generator = np.random.default_rng(0)
    ages = generator.integers(100, size=600)
    cells = np.where(generator.random(600) < 0.8, ages // 17, generator.integers(6, size=600))
    case = make_case(600, None, {"age": ages}, {"s": texts(cells)}, search=QUICK, max_gain=0.45, max_edited=max_edited)
    _, found = searched(case)
    published = found.members.value_of(0).sensitive[0].tolist()
    assert found.edited_cells > 0
    for own in np.split(np.array(published), np.cumsum(found.sizes)[:-1]):
        assert max(brute_force.gain(own.tolist(), whole) for whole in (cells.tolist(), published)) <= 0.45 + 1e-9


def test_a_weighted_column_is_kept_finer():
    plain, weighted = (
        searched(mixed_case(search=replace(QUICK, column_weights=weights)))[1].figures["loss"]["columns"]
        for weights in ({}, {"age": 4})
    )
    assert weighted["age"] < 0.6 * plain["age"]


def test_the_pack_runs_by_default_and_a_series_reuses_its_prices(many_shards):
    _, first = searched(mixed_case())
    assert first.figures["wolves"]["prices"]["wolves"] > 3
    assert len(first.figures["convergence"]["partition"]) > 1
    prices = json.loads(json.dumps(first.prices))
    prices["columns"]["age"]["loss"] = 8.0
    among = np.arange(0, 600, 2)
    _, later = searched(mixed_case(), among=among, prices=prices)
    assert (later.figures["wolves"]["prices"], later.prices, later.edited_cells) == (None, prices, 0)
    assert sorted(later.collect_people()) == among.tolist()
    assert later.figures["loss"]["columns"]["age"] < first.figures["loss"]["columns"]["age"]


@pytest.mark.parametrize("people", [300, 400, 500, 600])
def test_on_a_small_input_the_packs_stated_gain_is_the_real_one_and_never_a_loss(people):
    (_, found), (_, fixed) = (searched(mixed_case(people, replace(QUICK, wolves=count))) for count in (6, 1))
    with_pack, without = (own.figures["loss"]["search"] for own in (found, fixed))
    assert with_pack <= without
    assert found.figures["wolves"]["prices"]["gain"] == pytest.approx(1 - with_pack / without, abs=1e-9)


def test_on_a_large_input_a_trial_on_the_sample_decides(monkeypatch):
    monkeypatch.setattr("kmfc_spark.clustering.wolves.contest._MOST_WORK_TO_REPEAT", 0)
    pack = searched(mixed_case(search=replace(QUICK, wolves=6)))[1].figures["wolves"]["prices"]
    is_fixed = all(term == {"loss": 1, "distance": 1} for term in pack["prices"]["columns"].values())
    assert not pack["on_everyone"]
    assert is_fixed == (pack["best_loss"] == pack["fixed_loss"])


def test_one_wolf_means_the_fixed_prices():
    _, found = searched(mixed_case(search=replace(QUICK, wolves=1)))
    assert found.figures["wolves"]["prices"] is None
    assert all(term == {"loss": 1, "distance": 1} for term in found.prices["columns"].values())


def test_the_pack_finds_the_best_prices_that_break_no_rule():
    def evaluate(wolves):
        # The product of the losses is fixed, so their root mean square is least where they are equal.
        losses = [np.array([0.4, 0.1, 0.2]) / wolf.losses * wolf.losses.prod() ** (1 / 3) for wolf in wolves]
        penalties = [int(wolf.distances[0] > 1.2) for wolf in wolves]
        return [Outcome(penalty, own / (1 + penalty), 0) for penalty, own in zip(penalties, losses, strict=True)]

    found = hunt(evaluate, Goal(np.ones(3), np.ones(3)), PackSize(6, 6, 0, 0), np.random.default_rng(0))
    (outcome,) = evaluate([found.prices])
    assert outcome.penalty == 0
    assert np.sqrt(np.mean(outcome.losses**2)) == pytest.approx(0.2, rel=0.02)  # the fixed prices give 0.265


def test_an_outlier_changes_no_loss():
    generator = np.random.default_rng(0)
    incomes, ages = generator.lognormal(10, 0.5, 500), generator.integers(80, size=500)
    extreme = np.where(incomes == incomes.max(), 1e12, incomes)
    plain, with_outlier = (
        searched(make_case(500, quasi={"income": cells, "age": ages}, search=QUICK))[1] for cells in (incomes, extreme)
    )
    assert with_outlier.collect_people().tolist() == plain.collect_people().tolist()
    assert with_outlier.figures["loss"] == plain.figures["loss"]


@pytest.mark.parametrize("run", [searched, forecast_of])
def test_a_release_that_would_tell_nothing_is_refused_by_its_column(run):
    quasi, fine = {"age": np.arange(60)}, texts(np.arange(60) % 2)
    with pytest.raises(PromiseError, match="no value of 'note' has 6 holders"):
        run(make_case(60, quasi=quasi, sensitive={"fine": fine, "note": texts(range(60))}))
    with pytest.raises(PromiseError, match="for 'rare', all 60 nodes would form one cluster"):
        run(make_case(60, quasi=quasi, sensitive={"fine": fine, "rare": texts(np.arange(60) == 7)}, l=2, max_edited=0))
    run(make_case(11, quasi={"age": np.arange(11)}, sensitive={"note": texts(range(11))}))


def test_a_forecast_from_a_sample_is_near_the_result(many_shards, monkeypatch):
    monkeypatch.setattr("kmfc_spark.clustering.find._FORECAST_PEOPLE", 1000)
    case = mixed_case(3000, replace(QUICK, wolves=1))
    foreseen, (_, found) = forecast_of(case), searched(case)
    assert foreseen.loss["columns"] == pytest.approx(found.figures["loss"]["columns"], rel=0.25)
    assert foreseen.loss["degree"] == pytest.approx(found.figures["loss"]["degree"], rel=0.25)
    assert foreseen.largest_cluster == pytest.approx(found.sizes.max(), rel=0.5)


def test_large_clusters_are_as_narrow_as_a_grid():
    generator = np.random.default_rng(0)
    quasi, sensitive = {name: generator.random(3200) for name in "abc"}, {"s": texts(generator.integers(5, size=3200))}
    case = make_case(3200, None, quasi, sensitive, search=QUICK, k=48)
    clusters, found = searched(case)
    assert min(map(len, clusters)) >= 48
    assert found.figures["loss"]["search"] < 0.26  # 4 x 4 x 4 cells
