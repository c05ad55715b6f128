from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.cases import load_case
from benchmarks.in_memory import release
from benchmarks.variants import edge_changes
from kmfc_spark.job.settings import Nodes
from tests.brute_force import check_promise

CONF = Path(__file__).parents[3] / "conf"


@pytest.mark.parametrize("name", ["kmfc-gwo.toml", "kfcmsa.toml"])
def test_each_papers_job_runs_and_keeps_the_real_edges(name, tmp_path):
    generator = np.random.default_rng(0)
    cells = {"f1": generator.integers(2, size=150), "circle": generator.integers(6, size=150)}
    pd.DataFrame(cells).to_csv(tmp_path / "nodes.csv", index_label="id")
    edges = pd.DataFrame(generator.integers(150, size=(1500, 3)), columns=["src", "dst", "weight"])
    edges.to_csv(tmp_path / "edges.csv", index=False)
    (tmp_path / name).write_text((CONF / name).read_text())
    case = load_case(tmp_path / name, ["search.effort=0.1"])
    released = release(case)
    check_promise(case._replace(job=replace(case.job, nodes=case.job.nodes or Nodes(path="unused"))), released)
    assert edge_changes(case, released)[1] > 0.9
