"""Columns that are published only as made-up values: numbers are finite, and no category is rare."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.functions import expr

from kmfc_spark.audit.batches import to_arrow
from kmfc_spark.audit.columns.holders import count_holders
from kmfc_spark.audit.files import Table, map_files
from kmfc_spark.audit.members import Layout, Listed
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.release.manifest import POOLED

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Most values have k holders among so many people already, and their columns need not be counted in full.
_FIRST_PEOPLE = 5_000

# By column: the nodes that have each value.
Made = dict[Listed, dict[str, int]]


def check_synthetic(nodes: Table, columns: Sequence[Listed], people: DataFrame | None, k: int, faults: Faults) -> None:
    """`people` is the input's, where it is seen."""
    checked = [column for column in columns if column.role.kind == "numeric" or (people and not column.role.is_range)]
    if not checked:
        return
    counted = map_files(
        nodes, [column.role.synthetic_name for column in checked], _count, "at int, text string, n long"
    )
    made: Made = {}
    for at, text, count in zip(
        *to_arrow(counted.groupBy("at", "text").agg(expr("sum(n)"))).to_pydict().values(), strict=True
    ):
        if checked[at].role.is_range:
            faults.add(f"Format: nodes whose made-up {checked[at].role.name!r} is not finite", count)
        elif text not in (None, POOLED):
            made.setdefault(checked[at], {})[text] = count
    if people is not None:
        for column, rare in _rare(_rare(made, people.limit(_FIRST_PEOPLE), k), people, k).items():
            faults.add(
                f"Rare: nodes whose synthetic {column.role.name!r} is a value of fewer than {k} people",
                sum(rare.values()),
            )


def _count(rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Each text, and the numbers that are not finite."""
    found = []
    for at, cells in enumerate(rows.columns):
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            found.append({"at": at, "text": None, "n": pc.is_finite(cells).false_count})
        else:
            found += [
                {"at": at, "text": own["values"], "n": own["counts"]} for own in pc.value_counts(cells).to_pylist()
            ]
    yield pa.RecordBatch.from_pylist(found, pa.schema({"at": pa.int32(), "text": pa.string(), "n": pa.int64()}))


def _rare(made: Made, people: DataFrame, k: int) -> Made:
    """The values that fewer than k of these people hold."""
    if not made:
        return made
    holders = count_holders(people, Layout([], list(made), [], False), {}).categories
    rare = {c: {text: n for text, n in own.items() if holders[c.source][text] < k} for c, own in made.items()}
    return {column: own for column, own in rare.items() if own}
