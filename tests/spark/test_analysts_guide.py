"""Runs the examples of docs/analysts.md on a real release, and holds their answers against the input."""

import re
from contextlib import chdir
from pathlib import Path

import igraph
import pandas as pd
import pytest

import kmfc_spark
from kmfc_spark.generate import generate

GUIDE = Path(__file__).parents[2] / "docs" / "analysts.md"
*EXAMPLES, GRAPHFRAMES_EXAMPLE = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    job = generate(spark, str(folder), 2000)
    (folder / "private").mkdir(mode=0o700)
    (folder / "private" / "key").write_text("0" * 64)
    kmfc_spark.anonymize(spark, job, quiet=True)
    return folder


@pytest.fixture(scope="module")
def answers(folder):
    names = {}
    with chdir(folder):
        for example in EXAMPLES:
            # The JVM does not follow this process into another folder.
            exec(example.replace('read.parquet("', f'read.parquet("{folder}/'), names)
    return names


def test_answers_about_people_are_close_to_the_truth(folder, answers):
    true = pd.read_parquet(folder / "nodes")
    assert answers["mean_age"] == pytest.approx(true["age"].mean(), rel=0.02)
    assert answers["surely_in_region"] <= (true["region"] == "region-12").sum() <= answers["maybe_in_region"]
    assert answers["surely_adult"] <= (true["age"] >= 18).sum() <= answers["maybe_adult"]
    regions = [table["region"].value_counts(normalize=True) for table in (answers["people"], true)]
    assert regions[0].sub(regions[1], fill_value=0).drop("*", errors="ignore").abs().max() < 0.01
    shares = [table["condition"].value_counts(normalize=True).to_dict() for table in (answers["people"], true)]
    assert shares[0] == pytest.approx(shares[1], abs=0.02)
    assert set(answers["condition_by_region"].columns) == set(shares[1])


def test_spark_counts_both_ends(answers):
    people, edges = answers["people"], answers["edges"]
    degree = people["id"].map(pd.concat([edges["src"], edges["dst"]]).value_counts()).fillna(0)
    found = {row.gender: row.degree for row in answers["degree_by_gender"] if row.gender}
    assert found == pytest.approx(degree.groupby(people["gender"]).mean().to_dict())


def test_graphframes_agrees_with_igraph(answers):
    exec(GRAPHFRAMES_EXAMPLE, answers)
    graph = igraph.Graph.TupleList(answers["edges"].astype(str).itertuples(index=False))
    assert answers["largest_degree"] == graph.maxdegree()
    assert answers["triangles"] == len(graph.list_triangles())
