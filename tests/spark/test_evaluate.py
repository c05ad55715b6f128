"""What `evaluate` does on Spark alone: GraphFrames' measures, and the command from a job to its files."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import igraph
import numpy as np
import pytest

import kmfc_spark
from benchmarks import igraph_measures
from kmfc_spark.errors import JobError
from kmfc_spark.evaluation.answers import graph_frames, paths
from kmfc_spark.generate import generate, generate_next
from kmfc_spark.generate.model import Model, draw_edges
from kmfc_spark.graph.pack import pack
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.job import job_from_dict


@pytest.fixture
def packed(spark, tmp_path):
    with ExitStack() as held:

        def pack_edges(edges):
            job = job_from_dict({"edges": {}, "output": {"path": "a", "private": "b"}}, tmp_path, supplied=["edges"])
            frame = spark.createDataFrame(np.asarray(edges).tolist(), "src long, dst long")
            return held.enter_context(pack(held.enter_context(read_snapshot(spark, job, None, frame)), job))

        yield pack_edges


def test_sampled_triangles_are_within_their_stated_error_of_igraphs(packed):
    table = draw_edges(Model(4000, 20, 0), 0)
    edges = np.unique(np.column_stack([table["src"], table["dst"]]), return_inverse=True)[1].reshape(-1, 2)
    graph, known = packed(edges), igraph.Graph(edges=edges)
    found = graph_frames.triangles([graph, graph], 8, np.random.default_rng(0))[1]
    answers = known.transitivity_avglocal_undirected(mode="zero"), known.transitivity_undirected()
    for estimate, answer in zip(found, answers, strict=True):
        assert 0 < estimate.error < 0.15 * answer
        assert estimate.value == pytest.approx(answer, abs=4 * estimate.error)


def test_components_are_exact_however_little_the_landmarks_joined(packed, monkeypatch):
    monkeypatch.setattr(paths, "MOST_STEPS", 2)
    graph = packed((igraph.Graph.Ring(8) + igraph.Graph.Ring(3)).get_edgelist())
    anchors = paths.measure_paths(graph, np.random.default_rng(0)).anchors
    assert graph_frames.components([graph, graph], [anchors, np.arange(11)]) == [((2, 0), (8 / 11, 0))] * 2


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
    assert metrics["loss"]["columns"] == result.verdict.loss["columns"]
    assert metrics["control"]["held_out"] > 100

    published, nodes = np.array(result.edges.select("src", "dst").collect()), result.verdict.counts["nodes"]
    for name in ("clustering", "components", "path_length", "diameter"):
        assert metrics["utility"][name]["release"] == pytest.approx(getattr(igraph_measures, name)(published, nodes))
    known = igraph.Graph(nodes, published)
    assert metrics["answers"]["transitivity"]["release"] == pytest.approx(known.transitivity_undirected())
    louvain = igraph_measures.modularity(published, nodes)
    assert metrics["utility"]["modularity"]["release"] == pytest.approx(louvain, abs=0.03)
    real = {frozenset(map(str, edge)) for edge in spark.read.parquet(str(tmp_path / "next" / "edges")).collect()}
    owner = {row.id: row.source_id for row in result.mapping.collect()}
    kept = [frozenset(map(owner.get, edge)) in real for edge in published.tolist()]
    assert metrics["loss"]["edges_kept"] == pytest.approx(np.mean(kept))

    series = metrics["series"]
    assert len(owner) < nodes
    assert (series["releases_attacked"], series["targets"], series["below_l"]) == (2, len(owner), 0)
    assert series["intersection"]["series"] == series["intersection"]["one_release"] > 0.2
    assert "This is release 2 of a series" in report.read_text("utf-8")
    assert "Every attack" in report.read_text("utf-8")
    with pytest.raises(JobError, match="other settings"):
        kmfc_spark.evaluate(spark, job, overrides=["privacy.k=7"])


def test_a_latest_run_of_format_1_is_refused_with_what_to_do(spark, tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "fixtures/format1/numeric", tmp_path / "old")
    (record,) = old.glob("private/runs/*/run.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"output": str(old / "release1")}))
    with pytest.raises(JobError, match=r"is of format 1.*Run anonymize with --trial"):
        kmfc_spark.evaluate(spark, old / "input1/job.toml", output=old / "release1", private=old / "private")
