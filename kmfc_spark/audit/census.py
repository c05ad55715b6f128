"""The first pass: every node's id and cluster, and the overall distribution of each sensitive column."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.audit import blocks
from kmfc_spark.audit.arrays import find, numbers
from kmfc_spark.audit.distributions import Domain, count_values
from kmfc_spark.audit.findings import Findings
from kmfc_spark.audit.sensitive import SensitiveColumn
from kmfc_spark.audit.series import Series, check_invariance, cluster_hashes, read_reference, row_hash
from kmfc_spark.job.settings import Job
from kmfc_spark.release.manifest import Promise

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from kmfc_spark.input.snapshot import Snapshot

_STATE_KEYS = ("seat", "cluster", "person")


class Sources(NamedTuple):
    """The mapping: the hashes of the source ids in order, and the node of each.

    Two ids with one hash (once in 370,000 inputs of 10M nodes) read as a repeat, so the gate refuses.
    """

    hashes: np.ndarray
    nodes: np.ndarray

    def nodes_of(self, hashes: pa.ChunkedArray) -> np.ndarray:
        places = find(self.hashes, np.asarray(hashes))
        return np.where(places >= 0, self.nodes[places], -1)


class Census(NamedTuple):
    """A node's number is its place in `ids`, which is sorted. Clusters are numbered from 0."""

    ids: np.ndarray
    cluster_of: np.ndarray
    sensitive: tuple[SensitiveColumn, ...]
    sources: Sources | None
    stand_ins: np.ndarray


class Input(NamedTuple):
    """What the gate has, and `verify` has not."""

    mapping: DataFrame
    snapshot: Snapshot
    job: Job
    witness: DataFrame | None
    series: Series | None


def take_census(nodes: DataFrame, promise: Promise, source: Input | None, findings: Findings) -> Census | None:
    """One Spark job. Gives None, with faults, where ids are so broken that nothing more can be checked."""
    parts = blocks.collect(list(_surveys(nodes, promise, source)))
    if not parts["published"]:
        findings.faults["Format: nodes in a release, which needs at least one"] = 0
        return None
    table = pa.concat_tables(parts.pop("published"))
    ids, cluster_of, order = _number_nodes(table, findings)
    sources = None if source is None else _read_mapping(parts.pop("mapping", []), ids, cluster_of, source, findings)
    if findings.faults:
        return None

    stand_ins, first_rows = np.zeros(0, np.int64), 0
    if source is not None and source.series is not None and sources is not None:
        state = pa.concat_tables(parts.pop("state"))
        hashes = cluster_hashes(cluster_of, np.asarray(table["row_hash"])[order])[sources.nodes]
        check_invariance(state, source.series.tokens(sources.hashes), hashes, findings)
        stand_ins = np.flatnonzero(np.bincount(sources.nodes, minlength=len(ids)) == 0)
        first_rows = state["first"].to_numpy().sum()

    sensitive = []
    for number, role in enumerate(promise.sensitive):
        published, true, first = (parts[f"{part} s{number}"] for part in ("published", "true", "state"))
        if promise.stated_series is not None:
            reference, first_rows = read_reference(promise.stated_series, role, published[0]["value"].type)
            first = [reference]
        rows = int(first_rows) or len(ids), source.snapshot.node_count if source else 0
        sensitive.append(SensitiveColumn(role, Domain.of(published, true, first), *rows, is_later_release=bool(first)))
    return Census(ids, cluster_of, tuple(sensitive), sources, stand_ins)


def _surveys(nodes: DataFrame, promise: Promise, source: Input | None) -> Iterator[DataFrame]:
    aliases = [f"s{number}" for number in range(len(promise.sensitive))]
    quoted = ["`" + role.name.replace("`", "``") + "`" for role in promise.sensitive]
    narrow = nodes.selectExpr("id", "cluster", *(f"{q} AS {alias}" for q, alias in zip(quoted, aliases, strict=True)))
    kept = ["id", "cluster"]
    if source is not None:
        pairs = source.mapping.selectExpr("xxhash64(source_id) AS source", "id")
        yield blocks.scan(pairs, partial(_survey, "mapping", ["source", "id"], []))
        if aliases:
            yield blocks.scan(source.snapshot.nodes.select(*aliases), partial(_survey, "true", [], aliases))
        if source.series is not None:
            # A column of whole numbers may since have come to hold fractions.
            casts = [f"CAST({alias} AS {type_name}) AS {alias}" for alias, type_name in narrow.dtypes[2:]]
            state = source.series.state.selectExpr(*_STATE_KEYS, "coalesce(first, false) AS first", *casts)
            yield blocks.scan(state.selectExpr("*", row_hash(aliases)), partial(_survey_state, aliases))
            narrow, kept = narrow.selectExpr("*", row_hash(aliases)), [*kept, "row_hash"]
    yield blocks.scan(narrow, partial(_survey, "published", kept, aliases))


def _survey(part: str, kept: list[str], counted: list[str], chunk: pa.Table) -> Iterator[blocks.Block]:
    if kept:
        yield blocks.Block(0, part, chunk.select(kept))
    for name in counted:
        yield blocks.Block(0, f"{part} {name}", count_values(chunk[name]))


def _survey_state(aliases: list[str], chunk: pa.Table) -> Iterator[blocks.Block]:
    yield from _survey("state", [*_STATE_KEYS, "first", "row_hash"], [], chunk)
    yield from _survey("state", [], aliases, chunk.filter(chunk["first"]))


def _number_nodes(table: pa.Table, findings: Findings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted ids, their clusters, and their rows in the table."""
    (ids, has_id), (clusters, has_cluster) = numbers(table["id"]), numbers(table["cluster"])
    findings.fault("Format: nodes without an id or a cluster", ~(has_id & has_cluster))
    order = np.argsort(ids)
    ids = ids[order]
    findings.fault("Format: nodes whose id repeats another's", (ids[1:] == ids[:-1]) & has_id[order[1:]])
    return ids, np.unique(clusters, return_inverse=True)[1].astype(np.int32)[order], order


def _read_mapping(
    tables: list[pa.Table], ids: np.ndarray, cluster_of: np.ndarray, source: Input, findings: Findings
) -> Sources | None:
    """Check that it is one to one, and leaves out only what a series declares.

    That its sources are the input's shows when those are routed.
    """
    declared = source.series.counts if source.series else {"stand_ins": 0, "held_back": 0}
    rows = sum(map(len, tables))
    findings.fault("Mapping: rows too many or too few for the nodes", abs(len(ids) - declared["stand_ins"] - rows))
    findings.fault(
        "Mapping: rows too many or too few for the input",
        abs(source.snapshot.node_count - declared["held_back"] - rows),
    )
    findings.fault("Mapping: nodes that stand for nobody", 0 if rows else len(ids))
    if findings.faults:
        return None
    table = pa.concat_tables(tables)
    targets, has_target = numbers(table["id"])
    nodes = find(ids, targets)
    is_mapped = np.zeros(len(ids), bool)
    is_mapped[nodes[has_target & (nodes >= 0)]] = True
    findings.fault("Mapping: nodes that stand for nobody", rows - is_mapped.sum())
    hashes = np.asarray(table["source"])
    order = np.argsort(hashes)
    hashes = hashes[order]
    findings.fault("Mapping: source ids that repeat another", hashes[1:] == hashes[:-1])
    if source.series is not None:
        real_members = np.bincount(cluster_of, is_mapped)
        findings.fault("Series: clusters of stand-ins alone", real_members == 0)
        stated = declared["fewest_real_members"]
        findings.fault("Series: error in the stated fewest real members", abs(real_members.min() - stated))
    return Sources(hashes, nodes[order].astype(np.int32))
