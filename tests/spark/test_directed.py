"""Directed graphs on Spark: from `init` to a series, with the verifier, export and evaluate."""

import shutil
import tomllib

import igraph
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kmfc_spark
from kmfc_spark.cli import check, init
from kmfc_spark.errors import JobError
from kmfc_spark.job import job_from_dict
from kmfc_spark.release.export import export
from kmfc_spark.storage import files


def write_mail(path, people):
    generator = np.random.default_rng(0)
    arcs = generator.integers(330, size=(2500, 2))
    mail = pd.DataFrame(np.vstack((arcs, arcs[:800, ::-1])), columns=["src", "dst"])
    mail["messages"] = generator.integers(1, 20, len(mail))
    mail = mail[(mail["src"] % 5 > 0) & (mail[["src", "dst"]].max(axis=1) < people)]
    mail.to_csv(path, index=False)
    return igraph.Graph(people, mail[["src", "dst"]].to_numpy(), directed=True).simplify()


def test_init_proposes_it_where_only_some_links_are_returned(spark, tmp_path):
    for rows, direction in (("1,2\n2,1\n2,3", "directed"), ("1,2\n2,1\n3,3", None), ("1,2\n1,2\n2,3", None)):
        (tmp_path / "e.csv").write_text(f"src,dst\n{rows}\n")
        assert tomllib.loads(init.run(spark, None, str(tmp_path / "e.csv")))["edges"].get("direction") == direction


def test_a_weighted_series(spark, tmp_path):
    edges = {"path": str(tmp_path / "e.csv"), "direction": "directed", "weight": "messages"}
    for number, people in enumerate((300, 330)):
        true = write_mail(edges["path"], people)
        job = {"edges": edges, "output": {"path": tmp_path / str(number), "private": tmp_path / "private"}}
        report = check.run(spark, job_from_dict(job, tmp_path))
        assert f"{true.ecount():,} arcs" in report
        assert "balance" not in report
        result = kmfc_spark.anonymize(spark, job, quiet=True)
    assert (result.manifest["directed"], result.manifest["series"]["number"]) == (True, 2)
    assert kmfc_spark.verify(spark, tmp_path / "1").holds
    with pytest.raises(JobError, match="differs from the series"):
        kmfc_spark.anonymize(spark, job | {"edges": edges | {"direction": "either"}}, output=tmp_path / "2", quiet=True)

    (graphml,) = export(files.folder(None, str(tmp_path / "1")), str(tmp_path / "g.graphml"))
    made, answers = igraph.Graph.Read_GraphML(str(graphml)), kmfc_spark.evaluate(spark, job)["answers"]
    for side, graph in (("source", true), ("release", made)):
        strong = max(graph.connected_components("strong").sizes()) / graph.vcount()
        found = [answers[name][side] for name in ("arcs", "reciprocity", "strong_component")]
        assert found == pytest.approx([graph.ecount(), graph.reciprocity(), strong])

    shutil.copytree(tmp_path / "1", tmp_path / "changed")
    (part,) = (tmp_path / "changed" / "edges").glob("part-*.parquet")
    arcs = pd.read_parquet(part)
    single = made.is_mutual().index(False)
    arcs.loc[single, ["src", "dst"]] = arcs.loc[single, ["dst", "src"]].to_numpy(np.int64)
    pq.write_table(pa.Table.from_pandas(arcs.sort_values(["src", "dst"]), preserve_index=False), part)
    (failure,) = kmfc_spark.verify(spark, tmp_path / "changed").failures
    assert failure.startswith("K: clusters whose members differ in degree")
