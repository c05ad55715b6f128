"""A later release against the earlier state: rows never change, and nobody is ever in two clusters.

Tokens come from the key, which never leaves the driver. So these checks are in pandas, on a few numbers a person.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from kmfc_spark.audit import members as member_tables
from kmfc_spark.audit.batches import to_arrow
from kmfc_spark.audit.columns.domains import Domain
from kmfc_spark.audit.columns.sensitive import published_cell
from kmfc_spark.audit.files import open_table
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
    # By person, for all who were ever in a row: their cluster, or NO_ROW if it is retired.
    cluster_of: pd.Series
    # By cluster. Format 1 has none, as its rows are written anew.
    signatures: pd.Series | None
    # The earlier nodes or, in format 1, the state's seats.
    rows: DataFrame


def named_before(files: SeriesFiles | None) -> dict[str, list[str]]:
    """By sensitive column, the categories that the series has named."""
    if not (files and files.earlier and "series.json" in files.earlier.entries()):
        return {}
    return {name: own["labels"] for name, own in files.earlier.read_json("series.json")["sensitive"].items()}


def read_people(people: DataFrame) -> pd.DataFrame:
    # pandas would make floats of longs that hold a null.
    columns = (
        "coalesce(person, 0) AS person",
        "isnotnull(person) AS is_known",
        f"coalesce(cluster, {NO_ROW}) AS cluster",
    )
    flags = (f"coalesce({flag}, false) AS {flag}" for flag in ("present", "waiting"))
    # A directed release shows the sum of these two.
    arcs = "out_degree + in_degree" if "out_degree" in people.columns else "NULL"
    return to_arrow(people.selectExpr(*columns, *flags, f"coalesce({arcs}, degree, -1) AS degree")).to_pandas()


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
        return Earlier(to_arrow(known).to_pandas().set_index("person")["cluster"], None, seats)
    people, rows = read_people(_stored(state / "people")), _stored(state / "nodes")
    # A column of whole numbers may since have come to hold fractions, and synthetic columns may come and go.
    types = dict(rows.dtypes)
    rows = rows.selectExpr(*(member_tables.converted(name, types.get(name), kind) for name, kind in nodes.dtypes))
    cells = member_tables.with_nobody(member_tables.with_degrees(member_tables.published_cells(rows, layout), None))
    had_a_row = people[people["is_known"] & ~people["waiting"]]
    return Earlier(had_a_row.set_index("person")["cluster"], member_tables.clusters_of(cells)["signature"], rows)


def check_continuity(cluster_of: pd.Series, clusters: pd.DataFrame, earlier: Earlier, faults: Faults) -> pd.Index:
    """`cluster_of` is by person, for those in today's rows. Gives the clusters of newcomers."""
    is_newcomer = ~cluster_of.index.isin(earlier.cluster_of.index)
    newcomers = cluster_of[is_newcomer].value_counts()
    is_mixed = newcomers != clusters["size"][newcomers.index]
    faults.add("Series: clusters that hold newcomers beside other nodes", is_mixed.sum())

    moves = _moves(cluster_of, earlier)
    is_retired = moves["before"] == NO_ROW
    faults.add("Series: clusters that hold people of a retired one", is_retired.sum())
    moves = moves[~is_retired]
    faults.add("Series: earlier clusters that are split", moves["before"].duplicated().sum())
    if earlier.signatures is not None:
        faults.add("Series: earlier clusters that are joined", moves["now"].duplicated().sum())
        is_changed = (
            earlier.signatures.reindex(moves["before"], fill_value=0).to_numpy() != clusters["signature"][moves["now"]]
        )
        # A cluster whose people have all left can be told by its row alone.
        unclaimed = Counter(earlier.signatures.drop(moves["before"], errors="ignore"))
        invented = Counter(clusters["signature"][clusters["people"] == 0]) - unclaimed
        faults.add("Series: clusters whose size, row or sensitive values changed", is_changed.sum() + invented.total())
    return newcomers.index


def _moves(cluster_of: pd.Series, earlier: Earlier) -> pd.DataFrame:
    """The distinct pairs of a person's cluster `before` and `now`."""
    return pd.concat({"before": earlier.cluster_of, "now": cluster_of}, axis=1, join="inner").drop_duplicates()


def check_migration(
    members: DataFrame,
    cluster_of: pd.Series,
    earlier: Earlier,
    manifest: Manifest,
    domains: Sequence[Domain],
    faults: Faults,
) -> None:
    """A cluster keeps the sensitive values of its people's clusters of format 1, pooled or banded."""
    becomes = _moves(cluster_of, earlier).drop_duplicates("before").set_index("before")["now"]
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
