"""Counts what each column of a table holds, before any job says what it is. No value leaves the executors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells.fields import field_for
from kmfc_spark.input.cells.forms import PROBLEMS, Form
from kmfc_spark.input.cells.spellings import AMBIGUOUS, UNREADABLE, favoured, readings
from kmfc_spark.input.cells.survey import settle
from kmfc_spark.input.source import Source, cached
from kmfc_spark.job.settings import MAX_FIELD_LENGTH, Kind

# What people write for a missing value, in lower case.
PLACEHOLDERS = ("n/a", "na", "#n/a", "null", "none", "nan", "unknown", "?", "-", ".")

_SHAPES = {
    "email": r"[^@\s]{1,64}@[^@\s]+\.\w+",
    "web address": r"(?i)^(https?://|www\.)",
    "phone": r"^(\+\d[\d ().-]{7,}|\(?\d{3}\)?[ .-]\d{2,4}[ .-]\d{4})$",
    "ip address": r"^\d{1,3}(\.\d{1,3}){3}$",
    "leading zero": r"^0\d+$",
    "whole": r"^[+-]?\d+(\.0+)?$",
    "list": r"^\[.*\]$|\S ?[|;] ?\S|[^\s\d],[^\s\d]",
    "bad bytes": r"\x00",
    "too long": rf"(?s)^.{{{MAX_FIELD_LENGTH + 1}}}",
}
# Only such values are worth a call of Python. Any other is a number if it is whole, and never a date.
_WORTH_READING: Mapping[Kind, str] = {
    "numeric": r"^(?![+-]?\d+$)[\d\p{Z}.,eE+\u2212-]{1,40}$",
    "date": r"^(\d{8}$|(?![+-]?[\d.]{0,7}$|\d*\.?\d*$).{0,20}\d{4})",
}


class Reading(NamedTuple):
    """The cells that stand in the way of a kind, placeholders among them."""

    unreadable: int
    ambiguous: int


class ColumnProfile(NamedTuple):
    name: str
    pick: int
    rows: int
    # False for a list, a map or a struct.
    is_plain: bool = False
    is_array: bool = False  # of plain values
    known: int = 0
    distinct: int = 0
    characters: int = 0
    # Cells by the shapes above.
    shapes: Mapping[str, int] = {}
    placeholders: Sequence[str] = ()
    placeholder_cells: int = 0
    readings: Mapping[Kind, Reading] = {}


def profile_columns(source: Source, cleanup: ExitStack) -> list[ColumnProfile]:
    rows = cached(source.rows(range(len(source.columns)), located=source.is_text), cleanup)
    if not (records := settle(rows, [], source, cleanup).lines.get(Form.RECORD)):
        raise JobError(f"{source.label} has no rows.")
    cells = {}
    for pick, name in enumerate(source.columns):
        if field := field_for(source, pick, f"c{pick}", name, "categorical"):
            cells[pick] = f"if(isnan(c{pick}), null, {field.cell()})" if field.storage == "float" else field.cell()
        elif field_for(source, pick, f"c{pick}", name, "node id"):
            cells[pick] = f"hex(c{pick})"
    if not cells:
        raise JobError(f"{source.label} has no column of text, numbers or dates.")
    profiles = [
        ColumnProfile(
            name,
            pick,
            records.cells,
            pick in cells,
            pick not in cells and bool(field_for(source, pick, "", name, "list")),
        )
        for pick, name in enumerate(source.columns)
    ]
    for found in _count(rows.where("fault = 0"), [cells.get(profile.pick, "null") for profile in profiles], source):
        profiles[found.pick] = profile = profiles[found.pick]._replace(
            known=found.known,
            distinct=found.distinct,
            characters=found.characters,
            shapes=dict(zip(_SHAPES, found.shapes, strict=True)),
            placeholders=sorted(found.placeholders),
            placeholder_cells=found.placeholder_cells,
            readings={kind: _reading(found[kind]) for kind in _WORTH_READING},
        )
        if source.is_text and profile.shapes["bad bytes"]:
            what, advice = PROBLEMS[Form.BAD_BYTES]
            raise JobError(f"{source.label}, column `{profile.name}`: it has values {what}. {advice}")
    return profiles


def _reading(counts: Sequence[int]) -> Reading:
    *unreadable, ambiguous = counts
    choice = favoured(unreadable[:-1])
    return Reading(unreadable[choice], ambiguous if choice == len(unreadable) - 1 else 0)


def _count(rows: DataFrame, cells: Sequence[str], source: Source) -> Iterator[Row]:
    def cells_where(test: str) -> str:
        return f"sum(if({test}, cells, 0))"

    # Inside a lambda's argument, no code is generated for each column.
    listed = f"transform(array({', '.join(f'string({cell})' for cell in cells)}), cell -> cell)"
    values = rows.selectExpr(f"posexplode({listed}) as (pick, value)").where("value is not null")
    values = values.groupBy("pick", "value").agg(F.count("*").alias("cells"))
    is_placeholder = f"lower(value) in {PLACEHOLDERS}"
    shapes = (cells_where(f"value rlike r'{shape}'") for shape in _SHAPES.values())
    measures = [
        "sum(cells) as known",
        "count(*) as distinct",
        "sum(cells * length(value)) as characters",
        f"collect_list(if({is_placeholder}, value, null)) as placeholders",
        f"{cells_where(is_placeholder)} as placeholder_cells",
        f"array({', '.join(shapes)}) as shapes",
    ]
    for kind, worth in _WORTH_READING.items():
        conventions = source.conventions(kind)
        read = F.udf(partial(readings, kind, conventions, source.doubts_points), "array<string>", useArrow=False)
        values = values.withColumn(f"as_{kind}", read(F.when(F.col("value").rlike(worth), F.col("value"))))
        otherwise = r"not value rlike r'^[+-]?\d+$'" if kind == "numeric" else "true"
        tests = [f"coalesce(as_{kind}[{index}] = '{UNREADABLE}', {otherwise})" for index in range(len(conventions) + 1)]
        tests.append(f"as_{kind}[{len(conventions)}] = '{AMBIGUOUS}'")
        measures.append(f"array({', '.join(map(cells_where, tests))}) as `{kind}`")
    yield from values.groupBy("pick").agg(*map(F.expr, measures)).collect()
