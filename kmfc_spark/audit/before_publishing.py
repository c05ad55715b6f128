"""The gate: the whole promise, checked on the staged files of format 2 beside the input and the mapping."""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from pyspark.sql.functions import broadcast
from pyspark.sql.types import StringType

from kmfc_spark.audit import files, series, state, verifier, weights
from kmfc_spark.audit.batches import totals
from kmfc_spark.audit.columns import lists, ranges, sets, synthetic
from kmfc_spark.audit.columns.holders import Holders, count_holders
from kmfc_spark.audit.columns.sensitive import Measures, check_sensitive
from kmfc_spark.audit.members import with_people
from kmfc_spark.audit.series import Earlier, SeriesFiles, named_before
from kmfc_spark.audit.verdict import Faults, Loss, Verdict, not_checked
from kmfc_spark.audit.verifier import Clusters, Release, Tallies
from kmfc_spark.release.manifest import Manifest, Promise
from kmfc_spark.storage.files import Folder

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from kmfc_spark.input.snapshot import Snapshot
    from kmfc_spark.job.settings import Job
    from kmfc_spark.release.draft import Draft


class _Later(NamedTuple):
    """What the checks of a later release share."""

    earlier: Earlier
    manifest: Manifest  # the last release's
    moves: DataFrame


def gate(
    staged: Folder,
    mapping: Folder,
    promise: Promise,
    snapshot: Snapshot,
    job: Job,
    draft: Draft,
    series: SeriesFiles | None = None,
) -> Verdict:
    """Of the draft it reads only the witness of the weights, and the counts of degree changes and stale rows."""
    faults = Faults()
    release = verifier.open_release(staged, promise, faults, is_staged=True)
    pairs = files.open_table(mapping, [("source_id", [StringType()]), ("id", files.LONG)], faults)
    if promise.is_later != bool(series and series.earlier):
        faults.add("Series: a later release, and only such a one, has an earlier state")
    if release is None or pairs is None or faults:
        return faults.stopped()
    _check_types(release, snapshot, faults)

    true = files.whole_if_small(snapshot.nodes, snapshot.node_count)
    joined = with_people(release.members(), pairs.frame, true, release.layout, release.tasks)
    with verifier.by_cluster(joined, release) as members, ExitStack() as caches:
        clusters = verifier.check_clusters(members, release, faults)
        if not _is_one_to_one(clusters, pairs.rows, release, snapshot, faults):
            return faults.stopped()
        holders = count_holders(true, release.layout, named_before(series))
        later = (
            None
            if series is None
            else _check_series(members, clusters, release, snapshot, series, draft, caches, faults)
        )
        members = _marked(members, later)
        tallies = verifier.check_columns(members, release, holders, faults)
        if later:
            _check_sensitive_handover(members, later, tallies, release, faults)
        loss = _check_quasi_identifiers(tallies, holders, release, snapshot, faults)
        measures = check_sensitive(members, tallies.domains, promise, snapshot.node_count, faults)
        if promise.columns.weights:
            _check_weights(members, release, snapshot, job, draft, faults)
    synthetic.check_synthetic(release.nodes, release.layout.synthetic, true, promise.asked.k, faults)
    for name, entries, rows in snapshot.lists:
        lists.check_holders(release.nodes.frame, name, files.whole_if_small(entries, rows), promise.asked.k, faults)
    return replace(
        verifier.measured(release, clusters, measures),
        failures=faults.lines(),
        not_checked=tuple(not_checked(promise, saw_input=True)),
        loss=_whole_loss(loss, measures, clusters, draft),
    )


def _check_types(release: Release, snapshot: Snapshot, faults: Faults) -> None:
    """A later release keeps the types of the rows that it carries over."""
    published, true = dict(release.nodes.frame.dtypes), dict(snapshot.nodes.dtypes)
    numbers = [*release.layout.numbers, *(column for column in release.layout.synthetic if column.role.is_range)]
    for role, part, source in () if release.promise.is_later else numbers:
        names = [
            *(() if part == "synthetic" else role.row_names),
            role.name if part == "sensitive" else role.synthetic_name,
        ]
        faults.add(
            f"Format: columns of {role.name!r} without the input's type",
            sum(published[n] != true[source] for n in names),
        )


def _is_one_to_one(clusters: Clusters, pairs: int, release: Release, snapshot: Snapshot, faults: Faults) -> bool:
    """A node that two rows of the mapping name is there twice among the members, and a person never is."""
    people = clusters.people
    counts = {
        "Mapping: rows whose id repeats another's": clusters.nodes - release.nodes.rows,
        "Mapping: rows whose person is repeated or unknown, or whose id is no node": pairs - people,
    }
    if not release.promise.is_later:
        counts["Mapping: nodes that stand for nobody"] = clusters.nodes - people
        counts["Mapping: people who have no node"] = snapshot.node_count - people
    for what, count in counts.items():
        faults.add(what, count)
    return not any(counts.values())


def _check_series(
    members: DataFrame,
    clusters: Clusters,
    release: Release,
    snapshot: Snapshot,
    files: SeriesFiles,
    draft: Draft,
    caches: ExitStack,
    faults: Faults,
) -> _Later | None:
    """Who is where: against the earlier state, and in the new one."""

    def cached(frame: DataFrame) -> DataFrame:
        caches.callback(frame.unpersist)
        return frame.persist()

    earlier = later = stored = None
    if files.earlier and files.earlier_manifest:
        earlier = series.read_earlier(files.earlier, files.earlier_manifest, release.nodes.frame, release.layout)
        earlier = earlier._replace(signatures=earlier.signatures and cached(earlier.signatures))
    if files.state:
        state.check_copy(release.nodes, files.state, faults)
        stored = state.open_people(files.state, faults)
    others = [*([earlier.people] if earlier else []), *([state.listings(stored)] if stored else [])]
    everyone = snapshot.nodes if clusters.people < snapshot.node_count else None
    people = series.follow_people(members, everyone, files, others, release.tasks)
    if earlier and files.earlier_manifest:
        people, clusters = cached(people), clusters._replace(frame=cached(clusters.frame))
        later = _Later(earlier, files.earlier_manifest, cached(series.moves_of(people)))
        series.check_continuity(later.moves, clusters.frame, earlier, faults)
        _check_counts(people, clusters, later.manifest, release, draft, faults)
    if stored:
        state.check_nodes(stored, clusters.frame, faults)
        state.check_people(people, clusters.frame, earlier, faults)
    return later


def _check_counts(
    people: DataFrame, clusters: Clusters, last: Manifest, release: Release, draft: Draft, faults: Faults
) -> None:
    exact = {"stand_ins": release.nodes.rows - clusters.people, "stale": draft.figures["counts"]["stale"]}
    verifier.check_stale(sum(exact.values()), release, faults)
    in_no_row = people.where("in_snapshot AND isnull(now)")
    exact["held_back"], exact["unlisted"] = totals(in_no_row, "count_if(isnull(before))", "count(before)")
    series.check_statement(release.promise, exact, last, faults)


def _marked(members: DataFrame, later: _Later | None) -> DataFrame:
    """Marks the members whose row `is_new`, and those whose cluster `is_newcomers`. In a migration every row is new."""
    if later is None:
        return members.selectExpr("*", "true AS is_new", "true AS is_newcomers")
    marks = later.moves.where("isnull(before)").selectExpr("now AS cluster", "true AS mark")
    is_new = "true" if later.earlier.signatures is None else "isnotnull(mark)"
    marked = members.join(broadcast(marks), "cluster", "left")
    return marked.selectExpr("*", f"{is_new} AS is_new", "isnotnull(mark) AS is_newcomers")


def _check_sensitive_handover(
    members: DataFrame, later: _Later, tallies: Tallies, release: Release, faults: Faults
) -> None:
    if later.manifest.format_version == 1:
        series.check_migration(members, later.moves, later.earlier, later.manifest, tallies.domains, faults)
    elif not later.manifest.is_later:
        series.check_first_reference(later.earlier, release.layout, tallies.domains, faults)


def _check_quasi_identifiers(
    tallies: Tallies, holders: Holders, release: Release, snapshot: Snapshot, faults: Faults
) -> Loss:
    """Cover, and k holders of all that is named. Gives each column's loss."""
    k, is_later, loss, ncp = release.promise.asked.k, release.promise.is_later, {}, {}
    for (role, part, source), own in zip(release.layout.numbers, tallies.ranges, strict=True):
        if part == "row":
            numbers = holders.numbers[source]
            ranges.check_truth(role, own, numbers, k, faults)
            loss[role.name], ncp[role.name] = ranges.loss(own, numbers), ranges.ncp(own, numbers)
    hierarchies = {column.name: column.hierarchy for column in snapshot.quasi_identifiers}
    for (role, part, source), cells in zip(release.layout.texts, tallies.sets, strict=True):
        column = sets.Column(holders.categories[source], hierarchies.get(role.name), k)
        column.check_synthetic(role.name, cells, faults)
        if part == "row":
            column.check_truth(role.name, cells, is_later, faults)
            loss[role.name], ncp[role.name] = column.losses(cells)
    return Loss(
        columns={name: loss[name] for name in hierarchies}, ncp_by_column={name: ncp[name] for name in hierarchies}
    )


def _check_weights(
    members: DataFrame, release: Release, snapshot: Snapshot, job: Job, draft: Draft, faults: Faults
) -> None:
    assert release.edges is not None and snapshot.edges is not None and job.edges is not None
    asked, edges = release.promise.asked, release.edges.frame
    true = weights.input_edges(files.whole_if_small(snapshot.edges, snapshot.edge_rows), snapshot.nodes, job.edges)
    weights.check_holders(weights.check_form(edges, release.promise, faults), true, snapshot.edge_rows, asked.k, faults)
    if asked.structure == "edit" and draft.weights is None:
        faults.add("Weights: releases without a witness")
    elif asked.structure == "edit" and draft.weights is not None:
        weights.check_witness(edges, draft.weights, true, members, asked.weight_l, faults)


def _whole_loss(of_columns: Loss, measures: Measures, clusters: Clusters, draft: Draft) -> Loss:
    counts, terms = draft.figures["counts"], list(of_columns["columns"].values())
    edited = {name: int(cells) for name, cells in measures["edited_cells"].items()}
    loss = of_columns.copy()
    if counts.get("degree_sum"):
        loss["degree"] = counts["degree_l1"] / counts["degree_sum"]
        terms.append(loss["degree"])
    return loss | Loss(
        search=math.sqrt(fmean([term**2 for term in terms] or [0])),
        ncp=fmean(of_columns["ncp_by_column"].values() or [0]),
        edited=fmean(edited.values() or [0]) / max(clusters.people, 1),
        edited_cells=edited,
        true_l={name: int(count) for name, count in measures["true_l"].items()},
        true_t=measures["true_t"],
        t_against_input=measures["t_against_input"],
        fewest_real_members=clusters.fewest_people,
    )
