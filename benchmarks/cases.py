"""Loads a job's clean files for the stages to run in this process (tests/in_memory.py), with no JVM."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from kmfc_spark.job import load_job
from kmfc_spark.job.settings import Table
from tests.in_memory import Case


def _read(table: Table) -> pd.DataFrame:
    path = Path(table.path.removeprefix("file://"))
    if table.format == "edgelist":
        return pd.read_csv(path, sep=r"\s+", comment="#", header=None, names=["src", "dst"], dtype=str)
    if table.format == "parquet" or path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, sep=table.separator or ",", dtype=str, keep_default_na=False, na_values=[""])


def load_case(job_path: str | Path, overrides: Sequence[str] = ()) -> Case:
    job = load_job(job_path, output="/unused/release", private="/unused/private", overrides=overrides)
    columns, edges, weights = {}, None, None
    links = _read(job.edges) if job.edges else None
    if job.nodes:
        people = _read(job.nodes)
        ids = pd.Index(people[job.nodes.id])
        for role in (job.nodes.quasi_identifiers, job.nodes.sensitive):
            for pattern, kind in list(role.items()):
                del role[pattern]
                for name in fnmatch.filter(people.columns, pattern):
                    cells = pd.to_numeric(people[name]) if kind == "numeric" else people[name]
                    columns[name], role[name] = pa.array(cells, from_pandas=True), kind
    else:
        ids = pd.Index(np.unique(links[[job.edges.source, job.edges.target]]))
    if job.edges:
        edges = np.column_stack([ids.get_indexer(links[end]) for end in (job.edges.source, job.edges.target)])
        weights = links[job.edges.weight].astype(float).to_numpy() if job.edges.weight else None
    return Case(job, len(ids), columns, edges, weights)
