"""A later release of a series: nobody's cluster changes its values, and T refers to the first release."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.audit.arrays import find
from kmfc_spark.audit.findings import TOLERANCE, Findings
from kmfc_spark.audit.sensitive import SensitiveColumn
from kmfc_spark.errors import JobError
from kmfc_spark.release.manifest import Role

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Series(NamedTuple):
    """What the gate needs for a release that is not the first."""

    # The last release's `Draft.state`, and its `Verdict.to_json()`.
    state: DataFrame
    verdict: Mapping[str, Any]
    # From xxhash64(source_id) to the state's `person`. It is called on the driver only.
    tokens: Callable[[np.ndarray], np.ndarray]
    # What the draft claims: stand_ins, stale, held_back and fewest_real_members.
    counts: Mapping[str, int]

    @property
    def first_edited_cells(self) -> int:
        loss = self.verdict["loss"]
        return int(loss.get("first_edited_cells", sum(loss["edited_cells"].values())))

    def statement(self, max_stale: float, columns: Sequence[SensitiveColumn]) -> dict[str, Any]:
        """The manifest's `series`."""
        return {
            "number": self.verdict.get("series", {}).get("number", 1) + 1,
            "max_stale": max_stale,
            **{name: int(self.counts[name]) for name in ("stand_ins", "stale", "held_back", "fewest_real_members")},
            "reference": {column.role.name: _write_reference(column) for column in columns},
        }


def row_hash(columns: Sequence[str]) -> str:
    """SQL for one number that stands for a row's values. xxhash64 skips nulls, so their places are hashed too."""
    return f"xxhash64({', '.join(f'{column}, isnull({column})' for column in columns)}) AS row_hash"


def cluster_hashes(cluster_of: np.ndarray, row_hashes: pa.ChunkedArray | np.ndarray) -> np.ndarray:
    """For each row, a number that stands for the multiset of its cluster's rows."""
    sums = np.zeros(cluster_of.max(initial=0) + 1, np.int64)
    np.add.at(sums, cluster_of, np.asarray(row_hashes))
    return sums[cluster_of]


def check_invariance(state: pa.Table, people: np.ndarray, hashes_now: np.ndarray, findings: Findings) -> None:
    """`people` are the tokens of those published, and `hashes_now` the hashes of their clusters."""
    seats = state.filter(state["cluster"].is_valid()).sort_by("seat")
    hashes_before = cluster_hashes(np.unique(seats["cluster"], return_inverse=True)[1], seats["row_hash"])
    known = state.filter(state["person"].is_valid())
    order = np.argsort(people)
    places = find(people[order], np.asarray(known["person"]))
    last_seats = find(np.asarray(seats["seat"]), np.asarray(known["seat"]))[places >= 0]
    moved = (last_seats < 0) | (hashes_before[last_seats] != hashes_now[order[places[places >= 0]]])
    findings.fault("Series: people whose cluster holds other sensitive values than before", moved)


def judge_statement(statement: Mapping[str, Any], node_count: int, findings: Findings) -> None:
    allowed = int(statement["max_stale"] * node_count + TOLERANCE)
    if (needed := statement["stand_ins"] + statement["stale"]) > allowed:
        findings.fault(f"Series: stand-ins and stale values, where max_stale allows {allowed:,}", needed)


def _write_reference(column: SensitiveColumn) -> dict[str, Any]:
    counts = column.domain.reference
    values = column.domain.values.filter(counts > 0)
    if column.role.kind == "date":
        values = values.cast(pa.date32()).cast(pa.string())
    missing = column.reference_rows - int(counts.sum())
    return {"values": values.to_pylist(), "counts": counts[counts > 0].tolist(), "missing": missing}


def read_reference(statement: Mapping[str, Any], role: Role, value_type: pa.DataType) -> tuple[pa.Table, int]:
    """A column's counts by value, in the form that `count_values` gives, and the first release's row count."""
    try:
        reference = statement["reference"][role.name]
        if role.kind == "date":
            values = pa.array(map(date.fromisoformat, reference["values"]), pa.date32())
        else:
            values = pa.array(reference["values"])
        table = pa.table({"value": values.cast(value_type), "count": pa.array(reference["counts"], pa.int32())})
        are_distinct = len(values.drop_null().unique()) == len(values)
        if not (are_distinct and min(reference["counts"]) >= 1 and reference["missing"] >= 0):
            raise ValueError
        return table, sum(reference["counts"]) + reference["missing"]
    except (KeyError, TypeError, ValueError, OverflowError, pa.ArrowException):
        raise JobError(f"manifest.json has no sound series.reference for {role.name!r}") from None
