"""Measures of a release that is built by hand, against brute force and igraph."""

import json
from collections import Counter, defaultdict
from contextlib import ExitStack
from datetime import date
from itertools import zip_longest
from types import SimpleNamespace

import igraph
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import kmfc_spark
from benchmarks import igraph_measures
from kmfc_spark import evaluation
from kmfc_spark.errors import JobError
from kmfc_spark.evaluation import graph_frames, link_prediction, paths
from kmfc_spark.evaluation.alignment import align
from kmfc_spark.generate import generate, generate_next
from kmfc_spark.generate.model import Model, draw_edges
from kmfc_spark.graph import pack as packing
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.job import job_from_dict
from kmfc_spark.storage.private import LatestRun
from kmfc_spark.storage.release import Release

NODES, K = 90, 3
PEOPLE = range(NODES)


def as_job(folder, **tables):
    settings = tables | {"privacy": {"k": K}, "output": {"path": "out", "private": "private"}}
    return job_from_dict(settings, folder, supplied=list(tables))


@pytest.fixture(scope="module")
def case(spark, tmp_path_factory):
    """A weighted graph with small components and lone nodes, and a release with a few edits, in several shards."""
    random = np.random.default_rng(1)
    pairs = {tuple(sorted(pair)) for pair in random.integers(0, 76, (230, 2)).tolist() if pair[0] != pair[1]}
    pairs |= {(0, 3), (0, 4), (0, 5), (1, 3), (1, 4), (6, 7), (7, 8), (76, 77), (77, 78), (80, 81)}
    real = {pair: float(random.integers(-3, 12)) for pair in sorted(pairs)}
    published = {pair: (w - random.integers(3), w + random.integers(3)) for pair, w in real.items() if sum(pair) % 9}
    published |= {(10, 82): (1.0, 1.0), (83, 84): (0.0, 5.0)}
    towns = [(["a", "b", "c", None][code],) for code in random.integers(0, 4, NODES)]
    illness = [["flu", "gout", "mumps", None][code] for code in random.integers(0, 4, NODES)]
    born = [date(1990, 1, 1 + int(day)) for day in random.integers(0, 5, NODES)]
    sets = [sorted({towns[m][0] for m in range(p - p % K, p - p % K + K)}, key=str) for p in PEOPLE]
    dealt = [illness[p - p % K + (p + 1) % K] if p % 10 else "flu" for p in PEOPLE]
    ids = random.integers(0, 2**63, NODES).tolist()

    nodes = spark.createDataFrame(
        [(f"p{p}", *towns[p], illness[p], born[p]) for p in PEOPLE],
        "id string, `a.b` string, `ill ness` string, born date",
    )
    edges = spark.createDataFrame([(f"p{a}", f"p{b}", w) for (a, b), w in real.items()], ["src", "dst", "w"])
    release = Release(
        spark.createDataFrame(
            [(ids[p], p // K * 7, sets[p], dealt[p], born[p]) for p in PEOPLE],
            "id long, cluster long, `a.b` array<string>, `ill ness` string, born date",
        ),
        spark.createDataFrame(
            [(*sorted((ids[a], ids[b])), *map(float, ends)) for (a, b), ends in published.items()],
            ["src", "dst", "weight_min", "weight_max"],
        ),
        {},
    )
    mapping = spark.createDataFrame([(f"p{p}", ids[p]) for p in PEOPLE], ["source_id", "id"])
    loss = {"ncp": 0.5, "ncp_by_column": {"a.b": 0.5}, "edited": 0.05, "edited_cells": {"ill ness": 9, "born": 0}}
    run = LatestRun(release, mapping, {"run_id": "0", "verdict": {"loss": loss}})
    roles = {"quasi_identifiers": {"a.b": "categorical"}, "sensitive": {"ill ness": "categorical", "born": "date"}}
    job = as_job(tmp_path_factory.mktemp("case"), nodes={"id": "id"} | roles, edges={"weight": "w"})
    with pytest.MonkeyPatch.context() as patch, read_snapshot(spark, job, nodes, edges) as snapshot:
        patch.setattr(packing, "SHARD_CELLS", 500)
        with packing.pack(snapshot, job) as graph:
            patch.undo()
            assert graph.tables.count > 1
            yield SimpleNamespace(
                metrics=evaluation.measure(graph, snapshot, [run], job),
                source=SimpleNamespace(edges={p: (w, w) for p, w in real.items()}, looks=towns, illness=illness),
                release=SimpleNamespace(edges=published, looks=list(map(tuple, sets)), illness=dealt),
                align=lambda **changes: align(graph, snapshot, release._replace(**changes), mapping),
                tables=release,
            )


def friends_in(side):
    friends = [{} for _ in PEOPLE]
    for (a, b), ends in side.edges.items():
        friends[a][b] = friends[b][a] = ends
    return friends


@pytest.mark.parametrize("name", ["source", "release"])
def test_reidentification_equals_trying_every_node(case, name):
    side = getattr(case, name)
    true, seen = friends_in(case.source), friends_in(side)

    def neighbourhood(person, node):
        lists = (sorted((len(g[f]) for f in g[n]), reverse=True) for g, n in ((true, person), (seen, node)))
        return sum(abs(a - b) for a, b in zip_longest(*lists, fillvalue=0))

    def friends(person, node):
        known, found = Counter(side.looks[f] for f in true[person]), Counter(side.looks[f] for f in seen[node])
        return (known - found).total() + (found - known).total() if side.looks[person] == side.looks[node] else np.inf

    def weights(person, node):
        fits = np.array([low <= w <= high for w, _ in true[person].values() for low, high in seen[node].values()])
        fits = fits.reshape(len(true[person]), len(seen[node]))
        return sum(fits.shape) - 2 * fits[linear_sum_assignment(fits, maximize=True)].sum()

    def degree(person, node):
        return abs(len(true[person]) - len(seen[node]))

    for distance in (degree, neighbourhood, friends, weights):
        table = np.array([[distance(person, node) for node in PEOPLE] for person in PEOPLE])
        nearest = table == table.min(axis=1, keepdims=True)
        attack = case.metrics["attacks"][distance.__name__]
        assert attack[name] == pytest.approx((nearest.diagonal() / nearest.sum(axis=1)).mean()), distance.__name__
        assert attack[f"{name}_error"] == 0


@pytest.mark.parametrize("name", ["source", "release"])
def test_the_attribute_attack_guesses_the_commonest_value_among_lookalikes(case, name):
    side = getattr(case, name)
    seen, group = side.illness, list(zip(side.looks, map(len, friends_in(side)), strict=True))
    values = defaultdict(Counter)
    for person in PEOPLE:
        values[group[person]].update([seen[person]] if seen[person] else [])
    chances = []
    for person in (p for p in PEOPLE if case.source.illness[p]):
        guesses = [v for v, count in values[group[person]].items() if count == max(values[group[person]].values())]
        chances.append(1 / len(guesses) if case.source.illness[person] in guesses else 0)
    assert case.metrics["attacks"]["attribute"]["by_column"]["ill ness"][name] == pytest.approx(np.mean(chances))

    shown = case.metrics["distributions"]["sensitive"]
    bars = dict(zip(shown["ill ness"]["values"], shown["ill ness"][name], strict=True))
    assert bars == Counter(value or "(missing)" for value in seen)
    assert (shown["born"][name][0], shown["born"][name][-1]) == ("1990-01-01", "1990-01-05")


def test_edge_losses_and_the_link_attack_equal_their_definitions(case):
    real, published, loss = case.source.edges, case.release.edges, case.metrics["loss"]
    kept = real.keys() & published.keys()
    assert loss["edges_kept"] == len(kept) / len(published)
    assert loss["edge_edits"] == len(real.keys() ^ published.keys())
    before, after = friends_in(case.source), friends_in(case.release)
    assert loss["degree_l1"] == sum(abs(len(before[p]) - len(after[p])) for p in PEOPLE)
    assert loss["ilg"] == sum(len(before[p].keys() ^ after[p].keys()) for p in PEOPLE) / NODES**2
    assert (loss["ila"], loss["cavg"], loss["objective"]) == (9 / (NODES * 3), 1, loss["ilg"] + loss["ila"])
    widths = {pair: published[pair][1] - published[pair][0] for pair in kept}
    accuracy = [min(1, 0.4 * abs(real[pair][0]) / width) if width else 1 for pair, width in widths.items()]
    assert loss["weight_accuracy"] == pytest.approx(np.mean(accuracy))

    links = Counter((a // K, b // K) for a, b in published)
    inferable = [links[a // K, b // K] > (3 if a // K == b // K else 9) / 2 for a, b in real]
    assert 0 < case.metrics["attacks"]["link"]["release"] == pytest.approx(np.mean(inferable))


@pytest.mark.parametrize("name", ["source", "release"])
def test_exact_utility_equals_igraphs(case, name):
    edges, utility = np.array(list(getattr(case, name).edges)), case.metrics["utility"]
    for measure in ("clustering", "path_length", "diameter", "components"):
        assert utility[measure][name] == pytest.approx(getattr(igraph_measures, measure)(edges, NODES), abs=1e-9)
        assert (utility[measure][f"{name}_error"], utility[measure]["method"]) == (0, "Exact.")
    louvain = max(igraph_measures.modularity(edges, NODES, seed) for seed in range(10))
    assert utility["modularity"][name] == pytest.approx(louvain, abs=0.03)


def test_a_release_that_no_longer_fits_its_mapping_is_refused(case):
    nodes, edges, _ = case.tables
    for change in ({"nodes": nodes.limit(NODES - 1)}, {"edges": edges.withColumn("dst", edges.dst - 1)}):
        with pytest.raises(JobError, match="not those of its mapping"):
            case.align(**change)


@pytest.fixture
def packed(spark, tmp_path):
    with ExitStack() as held:

        def pack_edges(edges):
            job = as_job(tmp_path, edges={})
            frame = spark.createDataFrame(np.asarray(edges).tolist(), "src long, dst long")
            return held.enter_context(packing.pack(held.enter_context(read_snapshot(spark, job, None, frame)), job))

        yield pack_edges


def test_sampled_utility_is_within_its_stated_error_of_igraphs(packed, monkeypatch):
    table = draw_edges(Model(4000, 20, 0), 0)
    nodes, edges = np.unique(np.column_stack([table["src"], table["dst"]]), return_inverse=True)
    edges, graph, random = edges.reshape(-1, 2), packed(edges.reshape(-1, 2)), np.random.default_rng(0)
    monkeypatch.setattr(paths, "MOST_LANDMARKS", 64)
    found = paths.measure_paths(graph, random)
    assert found.diameter == (igraph_measures.diameter(edges, len(nodes)), None)
    for name, estimate, widest in (
        ("path_length", found.length, 0.01),
        ("link_auc", link_prediction.link_auc(graph, random), 0.01),
        ("clustering", graph_frames.clustering([graph, graph], 8, random)[1], 0.12),
    ):
        answer = getattr(igraph_measures, name)(edges, len(nodes))
        assert 0 < estimate.error < widest * answer, name
        assert estimate.value == pytest.approx(answer, abs=4 * estimate.error), name


def test_a_graph_too_long_to_search_gets_bounds_and_exact_components(packed, monkeypatch):
    monkeypatch.setattr(paths, "MOST_STEPS", 2)
    graph = packed((igraph.Graph.Ring(8) + igraph.Graph.Ring(3)).get_edgelist())
    found = paths.measure_paths(graph, np.random.default_rng(0))
    assert (found.diameter, found.length.error) == ((2, None), None)
    assert graph_frames.components([graph, graph], [found.core, np.zeros(11, bool)]) == [(2, 0), (2, 0)]


def test_evaluate_completes_the_report_of_a_later_trial_and_refuses_other_settings(spark, tmp_path):
    job = generate(spark, str(tmp_path), 600, mean_degree=10)
    with pytest.raises(JobError, match="Run anonymize first"):
        kmfc_spark.evaluate(spark, job)
    kmfc_spark.anonymize(spark, job)
    job = generate_next(spark, str(tmp_path / "next"), str(tmp_path))
    result = kmfc_spark.anonymize(spark, job, trial=True)
    report = tmp_path / "private" / "report.html"
    assert "Not measured yet" in report.read_text("utf-8")

    cache, settings = spark._jsparkSession.sharedState().cacheManager(), spark.conf.getAll
    cached = cache.numCachedEntries()
    metrics = kmfc_spark.evaluate(spark, job)
    assert (cache.numCachedEntries(), spark.conf.getAll) == (cached, settings)
    assert json.loads((tmp_path / "private" / "metrics.json").read_text()) == metrics
    assert metrics["attacks"]["friends"]["source"] > 0.9 > 0.25 > metrics["attacks"]["friends"]["release"]
    assert result.verdict.series["stand_ins"] > 0 < result.verdict.series["held_back"]
    published = np.unique(result.edges.select("src", "dst").collect(), return_inverse=True)[1].reshape(-1, 2)
    for name in ("clustering", "components"):
        answer = getattr(igraph_measures, name)(published, result.verdict.counts["nodes"])
        assert metrics["utility"][name]["release"] == pytest.approx(answer)
    real = {frozenset(map(str, edge)) for edge in spark.read.parquet(str(tmp_path / "next" / "edges")).collect()}
    owner = {row.id: row.source_id for row in result.mapping.collect()}
    kept = [frozenset(map(owner.get, edge)) in real for edge in result.edges.collect()]
    assert metrics["loss"]["edges_kept"] == pytest.approx(np.mean(kept))
    series = metrics["series"]
    assert (series["releases_attacked"], series["targets"], series["below_l"]) == (2, len(owner), 0)
    assert series["intersection"]["series"] == series["intersection"]["one_release"] > 0.2
    assert series["difference"]["guesses"] > 0
    assert "This is release 2 of a series" in report.read_text("utf-8")
    assert "Attack success, before and after" in report.read_text("utf-8")
    with pytest.raises(JobError, match="other settings"):
        kmfc_spark.evaluate(spark, job, overrides=["privacy.k=7"])
