"""A later release against the earlier state: rows never change, and nobody is ever in two clusters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql.functions import expr

from kmfc_spark.audit import members as member_tables
from kmfc_spark.audit.batches import map_batches, to_arrow, totals
from kmfc_spark.audit.columns.domains import Domain
from kmfc_spark.audit.columns.sensitive import published_cell
from kmfc_spark.audit.files import by_key, open_table
from kmfc_spark.audit.members import Layout
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.errors import JobError
from kmfc_spark.release.manifest import Manifest, Promise, count_step
from kmfc_spark.storage.files import Folder

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# The cluster of a person who is in no row.
NO_ROW = -1


class SeriesFiles(NamedTuple):
    """What the gate needs of a job that forms a series."""

    # From xxhash64(source_id) to the state's `person`.
    tokens: Callable[[np.ndarray], np.ndarray]
    # The state that this run wrote. A trial has none.
    state: Folder | None
    # The state that the last release left, in either format, and that release's manifest.
    earlier: Folder | None = None
    earlier_manifest: Manifest | None = None


class Earlier(NamedTuple):
    # `person` and the cluster that they had `before`, for all who were ever in a row. NO_ROW if it is retired.
    people: DataFrame
    # Each cluster (`before`) and its `old_signature`. Format 1 has none, as its rows are written anew.
    signatures: DataFrame | None
    # The earlier nodes or, in format 1, the state's seats.
    rows: DataFrame


def named_before(files: SeriesFiles | None) -> dict[str, list[str]]:
    """By sensitive column, the categories that the series has named."""
    if not (files and files.earlier and "series.json" in files.earlier.entries()):
        return {}
    return {name: own["labels"] for name, own in files.earlier.read_json("series.json")["sensitive"].items()}


def _stored(folder: Folder) -> DataFrame:
    if table := open_table(folder, None, Faults()):
        return table.frame
    raise JobError(f"The series' state at {folder} is damaged. Restore it from a backup.")


def read_earlier(state: Folder, manifest: Manifest, nodes: DataFrame, layout: Layout) -> Earlier:
    """`nodes` are today's."""
    if manifest.format_version == 1:
        rows = _stored(state)
        # One who left has only the number of their last seat.
        seats = rows.where("isnotnull(cluster)")
        known = rows.where("isnotnull(person)").select("person", "seat").join(seats.select("seat", "cluster"), "seat")
        return Earlier(known.selectExpr("person", "bigint(cluster) AS before"), None, seats)
    people, rows = _stored(state / "people"), _stored(state / "nodes")
    # A column of whole numbers may since have come to hold fractions, and synthetic columns may come and go.
    types = dict(rows.dtypes)
    rows = rows.selectExpr(*(member_tables.converted(name, types.get(name), kind) for name, kind in nodes.dtypes))
    cells = member_tables.with_nobody(member_tables.with_degrees(member_tables.published_cells(rows, layout), None))
    signatures = member_tables.clusters_of(cells).selectExpr("cluster AS before", "signature AS old_signature")
    had_a_row = people.where("isnotnull(person) AND waiting IS NOT TRUE")
    return Earlier(had_a_row.selectExpr("person", f"coalesce(cluster, {NO_ROW}) AS before"), signatures, rows)


def follow_people(
    members: DataFrame, everyone: DataFrame | None, files: SeriesFiles, others: Sequence[DataFrame], tasks: int
) -> DataFrame:
    """A row for each `person`, by token: whether they are `in_snapshot`, their cluster `now`, and the others' columns.

    `everyone` is the snapshot's nodes, where some are in no row. `listings` counts a person's rows in the new state.
    """
    today = members.where("isnotnull(person)").select("person", "cluster")
    if everyone is not None:
        today = today.union(everyone.selectExpr("xxhash64(source_id)", "NULL"))
    today = map_batches(today, partial(_with_tokens, files.tokens), "person bigint, now bigint")
    rows = today.selectExpr("*", "true AS in_snapshot")
    for other in others:
        rows = rows.unionByName(other, allowMissingColumns=True)
    merged = [f"{'sum' if name == 'listings' else 'max'}({name}) AS {name}" for name in rows.columns[1:]]
    return by_key(rows, "person", tasks).groupBy("person").agg(*map(expr, merged))


def _with_tokens(tokens: Callable[[np.ndarray], np.ndarray], batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Not in SQL, where the numbers that come from the key would show in Spark's event log."""
    yield pa.record_batch([tokens(np.asarray(batch["person"])), batch["cluster"]], ["person", "now"])


def moves_of(people: DataFrame) -> DataFrame:
    """The `count` of those in today's rows, by their cluster `before` (null for newcomers) and `now`."""
    return people.where("isnotnull(now)").groupBy("before", "now").count()


def check_continuity(moves: DataFrame, clusters: DataFrame, earlier: Earlier, faults: Faults) -> None:
    joined = moves.join(clusters.withColumnRenamed("cluster", "now"), "now", "inner")
    lasts = f"before != {NO_ROW}"
    rules = {
        "clusters that hold newcomers beside other nodes": "count_if(isnull(before) AND `count` != size)",
        "clusters that hold people of a retired one": f"count_if(before = {NO_ROW})",
        "earlier clusters that are split": f"count_if({lasts}) - count(DISTINCT IF({lasts}, before, NULL))",
    }
    changed = "clusters whose size, row or sensitive values changed"
    if earlier.signatures is not None:
        joined = joined.join(earlier.signatures, "before", "left")
        rules["earlier clusters that are joined"] = f"count_if({lasts}) - count(DISTINCT IF({lasts}, now, NULL))"
        rules[changed] = f"count_if({lasts} AND NOT old_signature <=> signature)"
        faults.add(f"Series: {changed}", _invented(moves, clusters, earlier.signatures))
    for what, count in zip(rules, totals(joined, *rules.values()), strict=True):
        faults.add(f"Series: {what}", count)


def _invented(moves: DataFrame, clusters: DataFrame, signatures: DataFrame) -> int:
    """A cluster whose people have all left can be told by its row alone."""
    empty = clusters.where("people = 0").selectExpr("signature", "1 AS side")
    unclaimed = signatures.join(moves, "before", "left_anti").selectExpr("old_signature", "-1")
    balances = empty.union(unclaimed).groupBy("signature").agg(expr("sum(side) AS balance"))
    return totals(balances, "sum(greatest(balance, 0))")[0]


def check_migration(
    members: DataFrame,
    moves: DataFrame,
    earlier: Earlier,
    manifest: Manifest,
    domains: Sequence[Domain],
    faults: Faults,
) -> None:
    """A cluster keeps the sensitive values of its people's clusters of format 1, pooled or banded."""
    heirs = moves.where("isnotnull(before)").groupBy("before").agg(expr("min(now) AS now"))
    becomes = to_arrow(heirs).to_pandas().set_index("before")["now"]
    stored = [role.name for role in manifest.columns.sensitive]
    for domain in domains:
        role = domain.column.role
        cell = member_tables.number(f"s{stored.index(role.name)}", role)
        before = to_arrow(earlier.rows.selectExpr("cluster", f"double({cell})" if domain.is_banded else cell))
        now = to_arrow(members.selectExpr("cluster", published_cell(domain)))
        clusters = becomes.reindex(np.asarray(before["cluster"]), fill_value=NO_ROW)
        owed = pd.DataFrame({"cluster": clusters.to_numpy(), "rank": domain.ranks(before[1].combine_chunks())})
        held = pd.DataFrame({"cluster": np.asarray(now["cluster"]), "rank": domain.ranks(now[1].combine_chunks())})
        lost = owed[owed["cluster"] != NO_ROW].value_counts().sub(held.value_counts(), fill_value=0)
        faults.add(f"Series: values of {role.name!r} that a cluster of format 1 has lost", lost.clip(lower=0).sum())


def check_statement(promise: Promise, exact: Mapping[str, int], last: Manifest, faults: Faults) -> None:
    """The manifest must follow from the last one, and from the `exact` counts that the gate found."""
    series, before, step = promise.series, last.series, count_step(promise.asked.k)
    if series is None or series.number != (before.number if before else 1) + 1:
        faults.add("Series: release numbers that do not follow the last")
        return
    for name, count in exact.items():
        faults.add(f"Series: wrongly stated counts of {name}", getattr(series, name) != count // step * step)
    if last.format_version > 1:
        faults.add("Series: ids that are not the series'", before is None or before.id != series.id)
        faults.add("Series: references that changed", last.is_later and last.reference != promise.reference)


def check_first_reference(earlier: Earlier, layout: Layout, domains: Sequence[Domain], faults: Faults) -> None:
    """The second release is the first to state the reference, which is the distribution of the release before it."""
    cells = member_tables.published_cells(earlier.rows, layout)
    for domain in domains:
        counted = to_arrow(cells.selectExpr(f"{published_cell(domain)} AS cell").groupBy("cell").count())
        counts = np.asarray(counted["count"])
        found = domain.counting(counted["cell"].combine_chunks(), counts)
        is_right = np.array_equal(found, domain.reference) and counts.sum() == domain.reference_rows
        faults.add(f"Series: references of {domain.column.role.name!r} that are not the first release's", not is_right)
