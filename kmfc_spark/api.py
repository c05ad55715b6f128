"""The Python interface. It runs on the caller's session, and leaves its settings and cache as they were."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from kmfc_spark import pipeline
from kmfc_spark.errors import JobError
from kmfc_spark.job import job_from_dict, load_job
from kmfc_spark.job.settings import Job
from kmfc_spark.series import erasure
from kmfc_spark.spark.progress import Progress, passes_of
from kmfc_spark.storage import files

if TYPE_CHECKING:
    from graphframes import GraphFrame
    from pyspark.sql import DataFrame, SparkSession

    from kmfc_spark.audit import Verdict
    from kmfc_spark.report.metrics import Metrics
    from kmfc_spark.result import Result

Location = str | os.PathLike[str]
JobSource = Location | Mapping[str, Any] | Job


def anonymize(
    spark: SparkSession,
    job: JobSource,
    *,
    nodes: DataFrame | None = None,
    edges: DataFrame | None = None,
    graph: GraphFrame | None = None,
    output: Location | None = None,
    private: Location | None = None,
    overrides: Sequence[str] = (),
    trial: bool = False,
    new_series: bool = False,
    quiet: bool = False,
) -> Result:
    """Anonymize, verify and publish.

    `job` is a job file's path or a mapping of the same shape. DataFrames or a GraphFrame stand in for its paths.
    `overrides` is the command line's --set, and `output`, `private`, `trial` and `new_series` are its flags too.
    Raises JobError for a bad job or input, and PromiseError where the promise cannot be kept.
    """
    tables = _tables(nodes, edges, graph)
    settings = _as_job(job, tables, output=output, private=private, overrides=overrides)
    with closing(Progress(pipeline.STEPS, None if quiet else sys.stderr, look=passes_of(spark))) as progress:
        return pipeline.anonymize(spark, settings, progress, *tables, trial=trial, new_series=new_series)


def verify(
    spark: SparkSession,
    release: Location,
    *,
    k: int | None = None,
    l: int | None = None,
    t: float | None = None,
) -> Verdict:
    """Check a release from its files alone, against its manifest or the values given. See `Verdict.holds`."""
    return pipeline.verify(spark, os.fspath(release), k, l, t)


def evaluate(
    spark: SparkSession,
    job: JobSource,
    *,
    nodes: DataFrame | None = None,
    edges: DataFrame | None = None,
    graph: GraphFrame | None = None,
    output: Location | None = None,
    private: Location | None = None,
    overrides: Sequence[str] = (),
) -> Metrics:
    """Measure loss, attacks and utility of the job's latest trial or release, and write them to the private folder."""
    from kmfc_spark.evaluation import command

    tables = _tables(nodes, edges, graph)
    return command.run(spark, _as_job(job, tables, output=output, private=private, overrides=overrides), *tables)


def erase(spark: SparkSession, private: Location, ids: Iterable[str | int]) -> erasure.Erasure:
    """Remove people from every mapping and series of a private folder. Published releases stay as they are."""
    return erasure.erase(files.folder(spark, private), [ids] if isinstance(ids, str | int) else ids)


def _as_job(job: JobSource, tables: Sequence[DataFrame | None], **changes: Any) -> Job:
    if isinstance(job, Job):
        if any(changes.values()):
            raise JobError("A Job is final: output, private and overrides go with a job file or a mapping.")
        return job
    supplied = [name for name, table in zip(("nodes", "edges"), tables, strict=True) if table is not None]
    if isinstance(job, Mapping):
        return job_from_dict(job, os.getcwd(), supplied=supplied, **changes)
    return load_job(job, supplied=supplied, **changes)


def _tables(
    nodes: DataFrame | None, edges: DataFrame | None, graph: GraphFrame | None
) -> tuple[DataFrame | None, DataFrame | None]:
    if graph is None:
        return nodes, edges
    if nodes is not None or edges is not None:
        raise JobError("Pass either graph, or nodes and edges, not both.")
    return graph.vertices, graph.edges
