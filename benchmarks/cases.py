"""Loads a job's clean files for the stages to run in this process (benchmarks/in_memory.py), with no JVM."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.in_memory import Case
from kmfc_spark.job import load_job
from kmfc_spark.job.settings import Table


def _read(table: Table) -> pd.DataFrame:
    path = Path(table.path.removeprefix("file://"))
    if table.format == "edgelist":
        return pd.read_csv(path, sep=r"\s+", comment="#", header=None, names=["src", "dst"], dtype=str)
    if table.format == "parquet" or path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, sep=table.separator or ",", dtype=str, keep_default_na=False, na_values=[""])


def _typed(cells: pd.Series, kind: str) -> pa.Array:
    if kind == "list":
        return pa.array(cells).cast(pa.list_(pa.string()))
    if kind == "numeric":
        return pa.array(pd.to_numeric(cells).convert_dtypes(), from_pandas=True)
    return pa.array(cells, from_pandas=True).cast(pa.date32() if kind == "date" else pa.string())


def load_case(job_path: str | Path, overrides: Sequence[str] = ()) -> Case:
    job = load_job(job_path, output="/unused/release", private="/unused/private", overrides=overrides)
    columns, edges, weights = {}, None, None
    links = _read(job.edges) if job.edges else None
    if job.nodes:
        people = _read(job.nodes)
        ids = pd.Index(people[job.nodes.id])
        for role in (job.nodes.quasi_identifiers, job.nodes.sensitive, job.nodes.synthetic):
            for pattern, kind in list(role.items()):
                del role[pattern]
                for name in fnmatch.filter(people.columns, pattern):
                    columns[name], role[name] = _typed(people[name], kind), kind
    else:
        ids = pd.Index(np.unique(links[[job.edges.source, job.edges.target]]))
    if job.edges:
        edges = np.column_stack([ids.get_indexer(links[end]) for end in (job.edges.source, job.edges.target)])
        weights = links[job.edges.weight].astype(float).to_numpy() if job.edges.weight else None
    return Case(job, len(ids), columns, edges, weights)
