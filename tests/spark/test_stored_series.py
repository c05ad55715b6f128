"""Series through their private folders: one that format 1 began, and what `check` says of a snapshot."""

import shutil
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kmfc_spark
from kmfc_spark import JobError
from kmfc_spark.cli import check
from kmfc_spark.job import load_job
from tests import tiny_graph

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1"


def anonymize(spark, root, job, output):
    return kmfc_spark.anonymize(spark, root / job, output=root / output, private=root / "private", quiet=True)


def clusters(root, release):
    """The nodes of each mapped person's cluster."""
    nodes, members = pq.read_table(root / release / "nodes").to_pylist(), defaultdict(list)
    for node in nodes:
        members[node["cluster"]].append(node)
    cluster_of = {node["id"]: node["cluster"] for node in nodes}
    mapping = pq.read_table(root / "private/mapping").to_pylist()
    return {row["source_id"]: members[cluster_of[row["id"]]] for row in mapping}


def conditions(nodes):
    return Counter(node["condition"] for node in nodes)


def test_a_series_of_format_1_continues_with_its_peoples_values_together(spark, tmp_path):
    root = shutil.copytree(FORMAT_1 / "series", tmp_path / "series")
    before = clusters(root, "release2")
    tiny_graph.remove_people(root / "input2", 2)
    third = anonymize(spark, root, "input2/job.toml", "release3")
    migrated = clusters(root, "release3")
    assert (third.manifest["format_version"], third.manifest["series"]["number"]) == (2, 3)
    assert len(migrated) > 0.9 * len(before)
    assert len({nodes[0]["cluster"] for nodes in migrated.values()}) > 10
    assert all(conditions(before[person]) <= conditions(nodes) for person, nodes in migrated.items())

    # The first five come back: three of them had left under format 1, and get no second row.
    fourth = anonymize(spark, root, "input1/job.toml", "release4")
    again = clusters(root, "release4")
    assert fourth.record["figures"]["counts"]["unlisted"] >= 3
    assert all(conditions(again[person]) == conditions(nodes) for person, nodes in migrated.items())


def test_exact_numbers_of_format_1_become_bands(spark, tmp_path):
    root = shutil.copytree(FORMAT_1 / "numeric", tmp_path / "numeric")
    before = clusters(root, "release1")
    assert anonymize(spark, root, "input1/job.toml", "release2").manifest["series"]["number"] == 2
    for person, nodes in clusters(root, "release2").items():
        bands = [(node["pay_min"] or -1e18, node["pay_max"] or 1e18) for node in nodes]
        assert all(any(low <= node["pay"] <= high for low, high in bands) for node in before[person])


def test_check_judges_a_snapshot_against_the_series_and_those_who_wait_are_new_once(spark, tmp_path):
    def snapshot(people):
        values = [f"old{person % 5}" if person < 200 else "new" for person in range(people)]
        pq.write_table(
            pa.table({"id": range(people), "age": [n % 60 for n in range(people)], "s": values}), tmp_path / "n.parquet"
        )
        return load_job(tmp_path / "job.toml", private=tmp_path / "private", output=tmp_path / f"release{people}")

    (tmp_path / "job.toml").write_text(
        '[nodes]\npath = "n.parquet"\nquasi_identifiers.age = "numeric"\nsensitive.s = "categorical"\n'
    )
    for people in (200, 240):
        kmfc_spark.anonymize(spark, snapshot(people), quiet=True)
    report = check.run(spark, snapshot(290))
    assert all(part in report for part in ("can continue the series", ": 50\n", ": 90\n", "would wait"))
    with pytest.raises(JobError, match="160 are new"):
        check.run(spark, snapshot(400))


def test_two_ids_with_one_hash_are_left_out_and_counted(spark, tmp_path):
    ids = ["one-person-00000", "p0052723Tn9XGquo", *map(str, range(40))]
    nodes = spark.createDataFrame([(name, len(name) % 3) for name in ids], "id string, age long")
    edges = spark.createDataFrame(list(pairwise(ids)), "src string, dst string")
    assert nodes.selectExpr("xxhash64(id)").distinct().count() == 41
    job = {"nodes": {"quasi_identifiers": {"age": "numeric"}}, "edges": {}}
    result = kmfc_spark.anonymize(
        spark, job, nodes=nodes, edges=edges, output=tmp_path / "r", private=tmp_path / "p", quiet=True
    )
    assert {row.source_id for row in result.mapping.collect()} == set(ids[2:])
    assert result.record["input"]["counts"]["people_left_out_as_their_ids_share_a_hash"] == 2
