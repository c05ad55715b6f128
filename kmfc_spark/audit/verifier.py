"""The two audits: of the published tables alone, and of a staged release beside its input.

Both take a census of the nodes, then shuffle everything once into buckets of whole clusters and check each bucket.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from kmfc_spark.audit import blocks, routing
from kmfc_spark.audit.bucket import BucketCheck
from kmfc_spark.audit.census import Census, Input, Sources, take_census
from kmfc_spark.audit.findings import Findings
from kmfc_spark.audit.schema import schema_failures
from kmfc_spark.audit.series import Series
from kmfc_spark.audit.verdict import Truth, Verdict, fault_lines, judge, stopped
from kmfc_spark.job.settings import Edges, Job
from kmfc_spark.release.manifest import Promise

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from kmfc_spark.input.snapshot import Snapshot

BUCKET_CELLS = 2_000_000
_MOST_BUCKETS = 2**16


def verify_tables(nodes: DataFrame, edges: DataFrame | None, promise: Promise) -> Verdict:
    """Check what the published tables can show. The verdict's `not_checked` lists the rest."""
    if failures := schema_failures(nodes, edges, promise):
        return stopped(failures)
    return _audit(nodes, edges, promise, 0 if edges is None else edges.count(), None)


def gate(
    nodes: DataFrame,
    edges: DataFrame | None,
    mapping: DataFrame,
    snapshot: Snapshot,
    job: Job,
    weights: DataFrame | None = None,
    series: Series | None = None,
) -> Verdict:
    """Check the whole promise. `weights` is as `Draft.weights`, and `series` is None for a first release."""
    promise = Promise.of(job, snapshot)
    failures = schema_failures(nodes, edges, promise) or list(_misfits(nodes, snapshot, promise, weights))
    if failures:
        return stopped(failures)
    return _audit(nodes, edges, promise, snapshot.edge_rows, Input(mapping, snapshot, job, weights, series))


def _misfits(nodes: DataFrame, snapshot: Snapshot, promise: Promise, weights: DataFrame | None) -> Iterator[str]:
    published, true = dict(nodes.dtypes), dict(snapshot.nodes.dtypes)
    for number, role in enumerate(promise.sensitive):
        if published[role.name] != true[f"s{number}"]:
            yield f"Format: {role.name!r} is {published[role.name]}, and {true[f's{number}']} in the input"
    if promise.weights and weights is None:
        yield "Weights: there is no witness for them"


def _audit(
    nodes: DataFrame, edges: DataFrame | None, promise: Promise, edge_estimate: int, source: Input | None
) -> Verdict:
    findings = Findings()
    census = take_census(nodes, promise, source, findings)
    if census is None:
        return stopped(fault_lines(findings))

    # The reference may be large, and the executors get it with the census.
    statement, promise = promise.stated_series, replace(promise, stated_series=None)
    cluster_sizes = np.bincount(census.cluster_of)
    cells = len(census.ids) * len(nodes.columns) + edge_estimate * (8 if promise.weights else 2)
    # No more buckets than clusters, so that each bucket has nodes.
    buckets = routing.Buckets(census.cluster_of, min(cells // BUCKET_CELLS + 1, len(cluster_sizes), _MOST_BUCKETS))
    scans = [blocks.scan(nodes, partial(routing.published_nodes, census.ids, buckets))]
    if edges is not None:
        scans.append(blocks.scan(edges, partial(routing.published_edges, census.ids, buckets, promise)))
    truth = None
    if source is not None and census.sources is not None:
        scans += _input_scans(source, census, census.sources, buckets, promise)
        hierarchies = {c.name: c.hierarchy for c in source.snapshot.quasi_identifiers if c.hierarchy is not None}
        truth = Truth(hierarchies, source.series.first_edited_cells if source.series else None)
        statement = source.series.statement(source.job.privacy.max_stale, census.sensitive) if source.series else None

    check = BucketCheck(
        promise=promise,
        cluster_of=census.cluster_of,
        sensitive=census.sensitive,
        has_input=source is not None,
        stand_ins=census.stand_ins,
        hierarchies=truth.hierarchies if truth else {},
        edge_settings=(source.job.edges if source else None) or Edges(),
    )
    for pickled in blocks.map_buckets(scans, buckets.number, check):
        findings.add(pickle.loads(pickled))
    return judge(promise, cluster_sizes, findings, truth, statement or {})


def _input_scans(
    source: Input, census: Census, sources: Sources, buckets: routing.Buckets, promise: Promise
) -> Iterator[DataFrame]:
    snapshot = source.snapshot
    people = snapshot.nodes.selectExpr("xxhash64(source_id) AS source", "*").drop("source_id")
    yield blocks.scan(people, partial(routing.true_nodes, sources, buckets))
    if promise.weights and source.witness is not None and snapshot.edges is not None:
        yield blocks.scan(source.witness, partial(routing.witness, census.ids, buckets, promise))
        rows = snapshot.edges.selectExpr("xxhash64(src) AS src", "xxhash64(dst) AS dst", "weight")
        yield blocks.scan(rows, partial(routing.true_edges, sources, buckets))
