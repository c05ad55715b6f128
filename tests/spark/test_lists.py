"""Lists on Spark: the forms that they are read from, and a series of releases with the gate, evaluate and export."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

import kmfc_spark
from kmfc_spark.audit.columns import lists as audit_lists
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.cli import check, init
from kmfc_spark.errors import JobError
from kmfc_spark.graph.pack import pack
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.job import job_from_dict
from kmfc_spark.release.export import export
from kmfc_spark.storage import files
from tests.reading import job_of, sorted_rows, write

TAGS = {"synthetic": {"tags": "list"}}
ENTRIES = [("1", "a b"), ("1", "c"), ("3", "c")]


def entries_of(spark, job, **frames):
    with read_snapshot(spark, job, **frames) as snapshot:
        assert snapshot.nodes.columns == ["source_id"]
        return snapshot.node_count, [sorted_rows(own.entries) for own in snapshot.lists]


def test_every_form_of_a_column_gives_the_same_entries(spark, tmp_path):
    text = """id,bar,comma,json,python,sql
1,a b| c|,"a b, c","[""a b"",""c""]","['a b', 'c']","{""a b"",c}"
2,,,[],[],{}
3,c,c,"[""c""]",[c],{c}
"""
    write(tmp_path, {"n.csv": text, "n.json": '{"id":1,"tags":["a b","c"]}\n{"id":2}\n{"id":3,"tags":["c",null]}\n'})
    assert entries_of(spark, job_of(tmp_path, {"path": "n.csv", "synthetic": {"*": "list"}})) == (3, [ENTRIES] * 5)
    assert entries_of(spark, job_of(tmp_path, {"path": "n.json", **TAGS})) == (3, [ENTRIES])
    frame = spark.createDataFrame([(1, ["a b", "c", None]), (2, None), (3, ["c", ""])], "id long, tags array<string>")
    assert entries_of(spark, job_of(tmp_path, TAGS, supplied=["nodes"]), nodes=frame) == (3, [ENTRIES])


def test_two_possible_separators_need_the_setting(spark, tmp_path):
    write(tmp_path, {"n.csv": 'id,tags\n1,"a, b|c"\n'})
    with pytest.raises(JobError, match="item_separator"):
        entries_of(spark, job_of(tmp_path, {"path": "n.csv", **TAGS}))
    job = job_of(tmp_path, {"path": "n.csv", "item_separator": "|", **TAGS})
    assert entries_of(spark, job) == (1, [[("1", "a, b"), ("1", "c")]])


def test_rows_of_unknown_people(spark, tmp_path):
    write(tmp_path, {"n.csv": "id,age\n1,30\n2,9\n3,40\n", "p.csv": "person,item\n1,a b\n1,c\n2,d\n3,c\n4,e\n"})
    nodes = {"path": "n.csv", "where": "age > 18"}
    job = job_of(tmp_path, nodes, lists={"tags": {"path": "p.csv"}})
    with read_snapshot(spark, job) as snapshot, pytest.raises(JobError, match="1 rows of"), pack(snapshot, job):
        pass
    assert entries_of(spark, job_of(tmp_path, nodes, lists={"tags": {"path": "p.csv", "dangling": "drop"}})) == (
        2,
        [ENTRIES],
    )


def ratings(people):
    generator = np.random.default_rng(0)
    held = generator.random((people, 150)) < np.where(np.arange(150) % 2 == np.arange(people)[:, None] % 2, 0.25, 0.15)
    return pd.DataFrame(np.argwhere(held), columns=["user_id", "film_id"])


def test_people_and_things_are_no_graph(spark, tmp_path):
    ratings(300).to_csv(tmp_path / "named.csv", index=False)
    ratings(300).to_csv(tmp_path / "bare.txt", index=False, header=False, sep="\t")
    for name, expected in (("named.csv", ("film", "user_id", "film_id")), ("bare.txt", ("items", 1, 2))):
        proposed = tomllib.loads(init.run(spark, None, str(tmp_path / name)))
        assert [(own, table["person"], table["item"]) for own, table in proposed["lists"].items()] == [expected]
        assert entries_of(spark, job_from_dict(proposed, tmp_path))[0] == 300
    with pytest.raises(JobError, match=r"\[lists.NAME\]"):
        check.run(spark, job_of(tmp_path, edges={"path": "named.csv", "source": "user_id", "target": "film_id"}))
    assert "people and things" in check.run(spark, job_of(tmp_path, edges={"path": "bare.txt"}))


def test_two_kinds_of_people_are_no_list(spark, tmp_path):
    pairs = "".join(f"a{person},b{person % 12}\n" for person in range(24))
    ids = "".join(f"{kind}{person}\n" for kind in "ab" for person in range(24))
    write(tmp_path, {"e.csv": f"left,right\n{pairs}", "named.csv": f"patient,doctor\n{pairs}", "n.csv": f"id\n{ids}"})
    for nodes, edges, section in ((None, "e.csv", "lists"), ("n.csv", "e.csv", "edges"), (None, "named.csv", "edges")):
        assert section in tomllib.loads(init.run(spark, nodes and str(tmp_path / nodes), str(tmp_path / edges)))


def test_init_proposes_lists_of_things_but_not_of_people(spark, tmp_path):
    rows = [(person, ["a", "b"], [1, 2], f"x|y{person % 3}") for person in range(20)]
    pd.DataFrame(rows, columns=["id", "genres", "friends", "tags"]).to_parquet(tmp_path / "n.parquet")
    proposed = tomllib.loads(init.run(spark, str(tmp_path / "n.parquet"), None))
    assert proposed["nodes"]["synthetic"] == {"genres": "list", "tags": "list"}


def test_the_audit_finds_rare_items_long_lists_and_disorder(spark):
    entries = spark.createDataFrame(
        [(p, i) for p in "123" for i in "ab"] + [("1", "c")] * 3, "source_id string, item string"
    )
    lists = [(["a", "b"],), ([],), (["a", "b", "c"],), (["b", "a"],), (["a", "a"],), ([None],), (None,)]
    nodes, faults = spark.createDataFrame(lists, "tags_synthetic array<string>"), Faults()
    audit_lists.check_form(nodes, "tags", faults)
    audit_lists.check_holders(nodes, "tags", entries, 3, faults)
    assert [(line.split()[1], line[-1]) for line in faults.lines()] == [("nodes", "4"), ("items", "1"), ("lists", "1")]


def test_a_series_of_lists_alone(spark, tmp_path):
    table = {"path": str(tmp_path / "r.csv"), "person": "user_id", "item": "film_id"}
    for number, people in enumerate((300, 330)):
        ratings(people).to_csv(table["path"], index=False)
        job = {
            "lists": {"my.films": table},
            "output": {"path": tmp_path / str(number), "private": tmp_path / "private"},
        }
        result = kmfc_spark.anonymize(spark, job, quiet=True)
    assert result.manifest["series"]["number"] == 2
    assert kmfc_spark.verify(spark, tmp_path / "1").holds
    plain = kmfc_spark.plain_values(pd.read_parquet(tmp_path / "1" / "nodes"), result.manifest)
    assert list(plain.columns) == ["id", "cluster", "my.films"]
    nodes_csv, *_ = export(files.folder(None, str(tmp_path / "1")), str(tmp_path / "out"))
    assert list(map(json.loads, pd.read_csv(nodes_csv)["my.films"])) == list(map(list, plain["my.films"]))

    metrics = kmfc_spark.evaluate(spark, job)
    length = metrics["answers"]["lists"]["my.films"]["length"]
    assert (length["source"], length["release"]) == pytest.approx(
        (len(ratings(330)) / 330, plain["my.films"].map(len).mean())
    )
    assert length["verdict"] == "holds"
    assert metrics["attacks"]["nearest_list"]["source"] == 1
    assert "Mean number of items of my.films" in (tmp_path / "private" / "report.html").read_text("utf-8")
