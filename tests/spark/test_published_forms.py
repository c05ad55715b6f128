"""Made-up files in the forms that people really publish. Each folder has a job that a user might write for it."""

import shutil
import tomllib
from functools import partial
from pathlib import Path

import pytest

import kmfc_spark
from kmfc_spark import JobError, KmfcError, pipeline
from kmfc_spark.cli import init
from kmfc_spark.graph.pack import pack
from kmfc_spark.job import job_from_dict, load_job
from tests.reading import contents

CASES = Path(__file__).parents[1] / "fixtures" / "inputs"
# Every graph has 24 people in a ring, each linked to the next and to the fifth next.
RING = (24, 48, {4})


@pytest.fixture
def proposed(spark):
    def proposed(nodes=None, edges=None):
        text = init.run(spark, nodes and str(CASES / nodes), edges and str(CASES / edges))
        return job_from_dict(tomllib.loads(text), CASES)

    return proposed


def shape(found):
    pairs = {frozenset(edge[:2]) for edge in found.edges}
    return len(found.nodes), len(found.edges), {sum(node in pair for pair in pairs) for node, *_ in found.nodes}


@pytest.mark.parametrize(
    ("file", "own_job"),
    [
        ("contacts-five-columns/contacts.csv", "source = 2 and target = 3"),
        ("counts-first-line/g.txt", None),
        ("four-columns/g.txt", None),
        ("graph-formats/g.gml", None),
        ("graph-formats/g.graphml", None),
        ("graph-formats/g.net", None),
        ("headerless-csv-text-ids/g.csv", "set header = true or false"),
        ("mtx-pattern/g.mtx", None),
        ("networkx-default-edgelist/g.edgelist", None),
        ("r-write-table/g.txt", None),
        ("tab-ids-with-spaces-both/g.txt", None),
        ("time-first-contacts/g.txt", "source = 2 and target = 3"),
        ("time-first-named/g.txt", None),
    ],
)
def test_init_reads_the_graph_and_a_hand_written_job_reads_it_or_says_what_to_set(spark, proposed, file, own_job):
    assert shape(contents(spark, proposed(edges=file))) == RING
    job = load_job((CASES / file).with_name("job.toml"))
    if own_job:
        with pytest.raises(JobError, match=own_job):
            contents(spark, job)
    elif job.edges.path.endswith(file):
        assert shape(contents(spark, job)) == RING


@pytest.mark.parametrize(
    ("table", "file", "expected"),
    [
        ("edges", "adjacency-matrix/g.csv", "is a matrix"),
        ("edges", "konect-bipartite/out.clubs", "two kinds of thing"),
        ("edges", "rounded-long-ids/g.csv", "too large to be exact"),
        ("nodes", "parquet-parts-differ/people", "parquet lacks `age"),
    ],
)
def test_what_would_be_misread_is_refused(spark, proposed, table, file, expected):
    with pytest.raises(JobError, match=expected):
        contents(spark, load_job((CASES / file).with_name("job.toml")))
    with pytest.raises(JobError, match=expected):
        contents(spark, proposed(**{table: file}))


@pytest.mark.parametrize(
    "file",
    [
        "no-id-column/people.csv",
        "pandas-nanosecond-parquet/people.parquet",
        "r-write-table-nodes/people.tsv",
        "spark-written-csv/people.csv",
        "workbook-and-stata/people.xlsx",
        "workbook-and-stata/people.dta",
    ],
)
def test_an_ordinary_table_is_read(spark, proposed, file):
    for job in (proposed(nodes=file), load_job((CASES / file).with_name("job.toml"))):
        found = contents(spark, job)
        ages = {row[1 + found.names.index("age")] for row in found.nodes}
        assert (len(found.nodes), len(ages), min(ages)) == (24, 24, 20)


@pytest.mark.parametrize("file", ["people.parquet", "people.csv"])
def test_a_code_for_missing_matches_a_float(spark, file):
    folder = CASES / "missing-code-in-floats"
    found = contents(spark, load_job(folder / "job.toml", overrides=[f"nodes.path={folder / file}"]))
    ages = [row[1] for row in found.nodes]
    assert (ages.count(None), min(filter(None, ages))) == (2, 24)


def test_init_takes_na_for_a_missing_age_and_for_namibia(spark, proposed):
    found = contents(spark, proposed(nodes="na-country/people.csv"))
    _, ages, countries, _ = zip(*found.nodes, strict=True)
    assert (ages.count(None), countries.count("NA")) == (1, 8)


def test_networkx_weights_are_read_from_their_dicts(spark):
    job = load_job(CASES / "networkx-default-edgelist/job.toml", overrides=["edges.weight=weight"])
    assert {weight for *_, weight in contents(spark, job).edges} == {1, 2, 3}


def test_a_table_without_an_id_is_published_once_and_never_from_an_overwritten_file(spark, tmp_path, monkeypatch):
    people = Path(shutil.copy(CASES / "no-id-column/people.csv", tmp_path))
    (tmp_path / "job.toml").write_text(init.run(spark, str(people), None))
    anonymize = partial(kmfc_spark.anonymize, spark, tmp_path / "job.toml", quiet=True)

    def pack_after_overwriting(*arguments):
        people.write_text(people.read_text().replace("\n20,", "\n21,"))
        return pack(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KmfcError, match="overwritten during the run"):
        patch.setattr(pipeline, "pack", pack_after_overwriting)
        anonymize()
    assert not list(tmp_path.glob("release/*"))
    assert anonymize().manifest["counts"]["nodes"] == 24
    with pytest.raises(JobError, match="without an id nobody can be followed"):
        anonymize(output=tmp_path / "next")
