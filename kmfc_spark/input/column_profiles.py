"""Counts what each column of a table holds, before any job says what it is. No value leaves the executors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells import Field, Role, field_for
from kmfc_spark.input.forms import Form
from kmfc_spark.input.source import Source
from kmfc_spark.input.survey import settle

# What people write for a missing value, in lower case.
PLACEHOLDERS = ("n/a", "na", "#n/a", "null", "none", "nan", "unknown", "?", "-", ".")

_ROLES: tuple[Role, ...] = ("edge end", "categorical", "numeric", "date")
_SHAPES = {
    "email": r"[^@\s]+@[^@\s]+\.\w+",
    "web address": r"(?i)^(https?://|www\.)",
    "phone": r"^(\+\d[\d ().-]{7,}|\(?\d{3}\)?[ .-]\d{2,4}[ .-]\d{4})$",
    "ip address": r"^\d{1,3}(\.\d{1,3}){3}$",
    "leading zero": r"^0\d+$",
}


@dataclass
class ColumnProfile:
    name: str
    pick: int
    rows: int
    # For each role that the column's type allows: the problems of reading it so, and how many cells fail outright.
    problems: dict[Role, list[str]] = field(default_factory=dict)
    failures: dict[Role, int] = field(default_factory=dict)
    known: int = 0
    distinct: int = 0
    characters: int = 0
    # Cells by the shapes above.
    shapes: dict[str, int] = field(default_factory=dict)
    placeholders: Sequence[str] = ()
    placeholder_cells: int = 0


def profile_columns(source: Source, rows: DataFrame) -> list[ColumnProfile]:
    """`rows` has all of the source's columns, located."""
    uses: list[tuple[int, Field]] = [
        (pick, found)
        for pick, name in enumerate(source.columns)
        for role in _ROLES
        if (found := field_for(source, pick, pick, name, role))
    ]
    if not uses:
        raise JobError(f"{source.label} has no column of text, numbers or dates.")
    settled = settle(rows, [use for _, use in uses], source)
    undecoded = [
        problems[-1]
        for (_, use), forms, problems in zip(uses, settled.survey.columns, settled.field_problems, strict=True)
        if use.role == "categorical" and Form.BAD_BYTES in forms
    ]
    if settled.record_problems or undecoded:
        raise JobError("\n".join(settled.record_problems + undecoded[:1]))
    if not settled.survey.rows:
        raise JobError(f"{source.label} has no rows.")

    profiles = [ColumnProfile(name, pick, settled.survey.rows) for pick, name in enumerate(source.columns)]
    cells = ["null"] * len(profiles)
    for (pick, _), use, forms, problems in zip(
        uses, settled.fields, settled.survey.columns, settled.field_problems, strict=True
    ):
        profiles[pick].problems[use.role] = problems
        profiles[pick].failures[use.role] = sum(forms[f].cells for f in (Form.NO_NUMBER, Form.NO_DATE) if f in forms)
        if use.role in ("edge end", "categorical"):
            cells[pick] = f"string({use.sql})"
    for pick, known, distinct, characters, placeholders, placeholder_cells, *shapes in _count(rows, cells):
        profile = profiles[pick]
        profile.known, profile.distinct, profile.characters = known, distinct, characters
        profile.placeholders, profile.placeholder_cells = sorted(placeholders), placeholder_cells
        profile.shapes = dict(zip(_SHAPES, shapes, strict=True))
    return profiles


def _count(rows: DataFrame, cells: Sequence[str]) -> list:
    # Inside a lambda's argument, no code is generated for each column.
    listed = f"transform(array({', '.join(cells)}), cell -> cell)"
    values = rows.selectExpr(f"posexplode({listed}) as (pick, value)").where("value is not null")
    value, count = F.col("value"), F.col("count")
    is_placeholder = F.lower(value).isin(*PLACEHOLDERS)
    measures = [
        F.sum(count),
        F.count(value),
        F.sum(count * F.length(value)),
        F.collect_list(F.when(is_placeholder, value)),
        *(F.sum(F.when(test, count).otherwise(0)) for test in (is_placeholder, *map(value.rlike, _SHAPES.values()))),
    ]
    return values.groupBy("pick", "value").count().groupBy("pick").agg(*measures).collect()
