import csv
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.release import export as exporting
from kmfc_spark.release.export import export
from kmfc_spark.storage.files import folder
from tests.handmade import ILL, Case

FORMAT_1 = folder(None, Path(__file__).parents[2] / "fixtures/format1/numeric/release1")
TEXTS = ["=1+1", "@SUM(A1)", "-5", "+cmd", "\t=1", 'a,"b"\nc', "<b>&", "01234", "NA", "bell\a"]


@pytest.fixture
def case(tmp_path):
    case = Case(None, tmp_path)
    case.weigh("resample")
    case.nodes["genre_synthetic"][: len(TEXTS)] = TEXTS
    return case


def test_the_readmes_lines_load_the_release_and_its_graphml(case):
    release, names = case.publish(), {}
    text = release.read("README.md").decode()
    with chdir(release.path):
        for out in re.findall(r"^kmfc export \. (.*)$", text, re.MULTILINE):
            export(folder(None, "."), out)
        for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(example, names)
    assert (len(names["nodes"]), len(names["edges"])) == (24, 24)
    edges = list(zip(case.edges["src"], case.edges["dst"], case.edges["weight"], strict=True))
    genres = [text.replace("\a", "\ufffd") for text in case.nodes["genre_synthetic"]]

    graph = names["in_igraph"]
    assert not graph.is_directed()
    assert [(*edge.tuple, edge["weight"]) for edge in graph.es] == edges
    assert (graph.vs["age"], graph.vs["genre"], graph.vs[ILL]) == (case.nodes["age_synthetic"], genres, case.nodes[ILL])

    graph = names["in_networkx"]
    assert sorted(graph.edges(data="weight")) == edges
    assert [job for _, job in graph.nodes(data="job")] == case.nodes["job_synthetic"]
    assert (graph.nodes[0]["first.seen"], graph.nodes[0]["pay"], graph.nodes[5]["cluster"]) == ("2020-01-15", 3100, 1)


def test_no_text_is_a_formula_in_the_csv_that_the_command_writes(case, tmp_path):
    command = [sys.executable, "-m", "kmfc_spark", "export", case.publish().path, tmp_path / "out"]
    assert b"nodes.csv" in subprocess.run(command, capture_output=True, check=True).stdout
    nodes, edges = tmp_path / "out/nodes.csv", tmp_path / "out/edges.csv"
    with nodes.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["genre"] for row in rows[:10]] == ["'=1+1", "'@SUM(A1)", "-5", "'+cmd", "'\t=1", *TEXTS[5:]]
    assert (len(rows), rows[16]["job"], rows[22]["job"]) == (24, "élu", "")
    assert nodes.read_bytes().startswith(b"\xef\xbb\xbf")
    assert edges.read_text().splitlines()[:2] == ['"src","dst","weight"', "0,1,2"]


def test_ids_survive_a_spreadsheet_even_from_format_1(tmp_path):
    nodes, edges = map(pd.read_csv, export(FORMAT_1, str(tmp_path / "out")))
    book = openpyxl.Workbook()
    # A spreadsheet holds every number as a double.
    for row in edges.astype(float).itertuples(index=False):
        book.active.append(row)
    book.save(tmp_path / "edges.xlsx")
    found = [row[:2] for row in openpyxl.load_workbook(tmp_path / "edges.xlsx").active.values]
    ids, stored = pd.read_parquet(f"{FORMAT_1}/nodes")["id"], pd.read_parquet(f"{FORMAT_1}/edges")
    assert nodes["id"].tolist() == list(range(120))
    assert [(ids[src], ids[dst]) for src, dst in found] == list(zip(stored["src"], stored["dst"], strict=True))


def test_an_export_overwrites_nothing_and_a_refused_one_leaves_nothing(case, tmp_path, monkeypatch):
    release = case.publish()
    (tmp_path / "taken.graphml").write_text("mine")
    (release / "edges").write("part-00002.parquet", b"broken")
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(exporting, "GRAPHML_LIMIT", 47)
    for out, message in [
        (tmp_path / "taken.graphml", "never overwrites"),
        (tmp_path, "never overwrites"),
        (f"{release}/csv", "inside the release"),
        (tmp_path / "large.graphml", "limited to 47 nodes and edges together, and this release has 48"),
        (tmp_path / "out", "cannot be read as Parquet"),
    ]:
        with pytest.raises(JobError, match=message):
            export(release, str(out))
    assert sorted(tmp_path.rglob("*")) == before
