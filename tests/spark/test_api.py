"""The Python interface, on a caller's session."""

import re
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from graphframes import GraphFrame
from pyspark.sql import functions as F

import kmfc_spark
from kmfc_spark import JobError, PromiseError, pipeline
from kmfc_spark.cli.summary import of_run
from kmfc_spark.job import load_job
from kmfc_spark.storage.private import latest_run, series_runs
from tests import tiny_graph
from tests.tiny_graph import file_bytes, release_contents

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture(scope="module")
def original(spark, tmp_path_factory):
    root = tmp_path_factory.mktemp("original")
    tiny_graph.write_input(root / "input")
    tiny_graph.private_with_key(root / "private")
    anonymize(spark, root)
    return root


@pytest.fixture
def root(original, tmp_path):
    """An input, its release and its private folder, to do with as the test likes."""
    return shutil.copytree(original, tmp_path / "root")


def anonymize(spark, root, output="release", **options):
    job = root / "input/job.toml"
    return kmfc_spark.anonymize(spark, job, output=root / output, private=root / "private", quiet=True, **options)


def session_state(spark):
    context = spark.sparkContext
    return {
        "settings": {row.key: row.value for row in spark.sql("SET").collect()},
        "cached": set(context._jsc.getPersistentRDDs()),
        "views": spark.catalog.listTables(),
        "checkpoints": context.getCheckpointDir(),
        "description": context.getLocalProperty("spark.job.description"),
    }


def test_a_graphframe_goes_in_and_one_comes_out_and_the_session_is_as_it_was(spark, root, monkeypatch):
    monkeypatch.chdir(root / "input")
    nodes, edges = (spark.read.parquet(str(root / f"input/{name}.parquet")).cache() for name in ("nodes", "edges"))
    graph = GraphFrame(nodes, edges)
    assert graph.triplets.count()
    job = tomllib.loads(tiny_graph.JOB)
    del job["nodes"]["path"], job["edges"]
    tiny_graph.private_with_key(root / "fresh")
    before = session_state(spark)

    result = kmfc_spark.anonymize(spark, job, graph=graph, output="../again", private="../fresh", quiet=True)

    after = session_state(spark)
    # Spark may meanwhile have freed what earlier tests left.
    assert after.pop("cached") <= before.pop("cached")
    assert after == before
    assert nodes.storageLevel.useMemory
    assert edges.storageLevel.useMemory
    assert release_contents(root / "again") == release_contents(root / "release")
    assert result.graph().triplets.count() == result.manifest["counts"]["edges"] > 0
    assert result.mapping.join(result.nodes, "id").count() == tiny_graph.PEOPLE
    nodes.unpersist()
    edges.unpersist()


def test_the_same_job_again_changes_nothing(spark, root):
    before = file_bytes(root)
    result = anonymize(spark, root)
    assert result.reused
    assert result.verdict.holds
    assert file_bytes(root) == before


@pytest.mark.parametrize("difference", ["settings", "input", "private folder"])
def test_another_job_never_touches_a_release(spark, root, difference):
    before = file_bytes(root / "release")
    if difference == "input":
        tiny_graph.write_input(root / "input", seed=1)
    if difference == "private folder":
        shutil.rmtree(root / "private")
    with pytest.raises(JobError, match="never overwritten"):
        anonymize(spark, root, overrides=["privacy.k=5"] if difference == "settings" else [])
    assert file_bytes(root / "release") == before


def test_the_same_job_again_notices_a_damaged_release(spark, root):
    part = next(root.glob("release/edges/*.parquet"))
    pq.write_table(pq.read_table(part).slice(1), part)
    with pytest.raises(PromiseError, match="has changed"):
        anonymize(spark, root)


def cluster_values(release, mapping):
    """The published sensitive values of each person's cluster."""
    nodes = pq.read_table(release / "nodes").to_pandas()
    nodes["values"] = nodes["cluster"].map(nodes.groupby("cluster")["condition"].agg(sorted))
    return pq.read_table(mapping).to_pandas().merge(nodes).set_index("source_id")["values"].to_dict()


def test_a_later_snapshot_continues_the_series_under_new_ids(spark, root):
    tiny_graph.remove_people(root / "input", 2)
    trial = anonymize(spark, root, "next", trial=True)
    result = anonymize(spark, root, "next")

    assert trial.manifest == result.manifest
    assert (result.manifest["series"]["number"], result.record["figures"]["counts"]["stand_ins"]) == (2, 2)
    first_run, second_run = sorted(root.glob("private/runs/*"))
    ids = [pq.read_table(run / "mapping").to_pandas().set_index("source_id")["id"] for run in (first_run, second_run)]
    assert (ids[0].reindex(ids[1].index) == ids[1]).sum() < 10
    today = cluster_values(root / "next", root / "private/mapping")
    assert len(today) == tiny_graph.PEOPLE - 2
    assert today.items() <= cluster_values(root / "release", first_run / "mapping").items()
    assert list(root.glob("private/runs/*/state")) == [second_run / "state"]
    assert not tiny_graph.files_that_leak(second_run / "state")
    assert re.search(r"release number +2\n.*people who left +2\n", of_run(result, "private"), re.S)

    job = load_job(root / "input/job.toml", output=root / "next", private=root / "private")
    assert [run.record["series"]["number"] for run in series_runs(spark, job)] == [1, 2]
    assert anonymize(spark, root, "next").reused


def test_a_restored_older_private_folder_does_not_fork_the_series(spark, root):
    shutil.copytree(root / "private", root / "backup")
    first, second = anonymize(spark, root).manifest["series"], anonymize(spark, root, "second").manifest["series"]
    assert (first["id"], first["number"], second["number"]) == (second["id"], 1, 2)
    shutil.rmtree(root / "private")
    (root / "backup").rename(root / "private")
    tiny_graph.remove_people(root / "input", 2)
    with pytest.raises(JobError, match="second is release 2 of this series"):
        anonymize(spark, root, "third")
    assert not file_bytes(root / "third")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("privacy.k=5", "differs from the series .* in: k"),
        ("nodes.quasi_identifiers.email=categorical", "in: quasi-identifiers"),
        ("key", "not the series' key"),
        ("state", "state at .* is missing"),
        ("half loaded", "max_churn"),
    ],
)
def test_what_would_spoil_the_series_is_refused(spark, root, change, message):
    if change == "key":
        (root / "private/key").write_text("x" * 64)
    if change == "state":
        shutil.rmtree(next(root.glob("private/runs/*/state")))
    if change == "half loaded":
        tiny_graph.remove_people(root / "input", 60)
    before = file_bytes(root)
    with pytest.raises(JobError, match=message):
        anonymize(spark, root, "next", overrides=[change] if "=" in change else [])
    assert file_bytes(root) == before


def test_a_new_series_keeps_the_old_state_and_follows_its_columns_by_name(spark, root):
    old_state = next(root.glob("private/runs/*/state"))
    before = file_bytes(old_state)
    nodes = pq.read_table(root / "input/nodes.parquet")
    nodes = nodes.append_column("habit", [["tea", "coffee", "water", "milk"] * (tiny_graph.PEOPLE // 4)])
    pq.write_table(nodes, root / "input/nodes.parquet")
    condition, habit = 'condition = "categorical"\n', 'habit = "categorical"\n'

    (root / "input/job.toml").write_text(tiny_graph.JOB.replace(condition, condition + habit))
    assert anonymize(spark, root, "afresh", new_series=True).record["series"]["number"] == 1
    (root / "input/job.toml").write_text(tiny_graph.JOB.replace(condition, habit + condition))
    record = anonymize(spark, root, "reordered").record

    assert (record["series"]["number"], record["figures"]["counts"]["stale"]) == (2, 0)
    assert file_bytes(old_state) == before


def test_a_trial_is_kept_for_evaluate_and_publishes_nothing(spark, root):
    before = file_bytes(root / "release"), file_bytes(root / "private/mapping")
    result = anonymize(spark, root, trial=True, new_series=True, overrides=["privacy.k=8"])
    assert (file_bytes(root / "release"), file_bytes(root / "private/mapping")) == before
    latest = latest_run(spark, load_job(root / "input/job.toml", output=root / "release", private=root / "private"))
    assert latest.record["trial"]
    assert latest.release.manifest == result.manifest
    assert kmfc_spark.verify(spark, result.path, k=8).holds


def test_a_draft_that_fails_the_gate_leaves_nothing_behind(spark, root, monkeypatch):
    def careless(*arguments, careful=pipeline.draft_release):
        draft = careful(*arguments)
        return replace(draft, nodes=draft.nodes.withColumn("age_max", F.col("age_min")))

    monkeypatch.setattr(pipeline, "draft_release", careless)
    before = file_bytes(root)
    with pytest.raises(PromiseError, match="Nothing was published"):
        anonymize(spark, root, "careless")
    assert file_bytes(root) == before


def test_an_unwritable_output_is_found_before_the_input_is_read(spark, root):
    (root / "input/nodes.parquet").write_text("not Parquet")
    (root / "file").touch()
    with pytest.raises(JobError, match=r"Cannot write to .*file/release"):
        anonymize(spark, root, "file/release")


def run_example(page, word, names):
    """Runs the first Python example on a page of the docs that has the word."""
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)
    exec(next(example for example in examples if word in example), names)
    return names


def test_the_example_of_the_python_page(spark, root, monkeypatch):
    monkeypatch.chdir(root / "input")
    people, friendships = (spark.read.parquet(str(root / f"input/{name}.parquet")) for name in ("nodes", "edges"))
    names = run_example("python.md", "anonymize", {"spark": spark, "people": people, "friendships": friendships})
    assert names["verdict"].counts["nodes"] == tiny_graph.PEOPLE


def test_a_consumer_finds_and_registers_the_latest_whole_release(spark, root):
    for day in ("01", "02", "03"):
        shutil.copytree(root / "release", root / "releases" / day)
    (root / "releases/03/manifest.json").unlink()
    names = run_example("operations.md", "binaryFile", {"spark": spark, "releases": root / "releases"})
    assert names["latest"].endswith("/releases/02")
    run_example("operations.md", "createTable", names)
    assert spark.table("friends_nodes").count() == tiny_graph.PEOPLE
    for name in ("nodes", "edges"):
        spark.sql(f"DROP TABLE friends_{name}")


def test_an_erased_person_is_in_no_mapping_or_state_and_the_series_goes_on(spark, root):
    def known_to_the_series():
        (people,) = root.glob("private/runs/*/state/people")
        return pq.read_table(people)["person"].drop_null()

    gone = [f"{tiny_graph.MARKER}-{number}" for number in range(3)]
    tiny_graph.remove_people(root / "input", 1)
    anonymize(spark, root, "second")
    releases = file_bytes(root / "release"), file_bytes(root / "second")
    assert len(known_to_the_series()) == tiny_graph.PEOPLE

    assert kmfc_spark.erase(spark, root / "private", [*gone, "a stranger"])[:2] == (4, 3)

    assert len(known_to_the_series()) == tiny_graph.PEOPLE - 3
    for mapping in root.glob("private/**/mapping"):
        people = {row.source_id for row in spark.read.parquet(str(mapping)).collect()}
        assert len(people) == tiny_graph.PEOPLE - 3
        assert not people & set(gone)
    assert kmfc_spark.erase(spark, root / "private", gone) == (3, 0, 0)
    assert (file_bytes(root / "release"), file_bytes(root / "second")) == releases
    tiny_graph.remove_people(root / "input", 2)
    third = anonymize(spark, root, "third")
    assert third.manifest["series"]["number"] == 3
    assert third.mapping.count() == tiny_graph.PEOPLE - 3
