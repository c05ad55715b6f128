"""Checks every cell of a table's listed columns in one Spark job, and gives the table typed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells import Ambiguity, Field, Role, field_for, sorter, tidied, typed
from kmfc_spark.input.forms import PROBLEMS, Form, composed
from kmfc_spark.input.source import Source

_PROBLEMS_SHOWN = 20
# Past this many columns, generating code for each takes longer than interpreting one lambda for all.
_MOST_COMPILED_COLUMNS = 12


class Wanted(NamedTuple):
    """A source's column, what the job calls it, and what the snapshot does."""

    pick: int
    name: str
    role: Role
    alias: str


class Typed(NamedTuple):
    frame: DataFrame
    rows: int
    # For nodes: whether some id may have more than one row.
    has_repeats: bool
    nan_cells: int


class Finding(NamedTuple):
    cells: int
    file: str | None = None
    line: int | None = None
    files: int = 0


class Survey(NamedTuple):
    records: dict[Form, Finding]
    # One for each field.
    columns: list[dict[Form, Finding]]
    distinct_ids: int

    @property
    def rows(self) -> int:
        return self.records.get(Form.RECORD, Finding(0)).cells


class Settled(NamedTuple):
    """Fields in their plain spelling, and what is wrong with the records and with each field."""

    fields: list[Field]
    survey: Survey
    record_problems: list[str]
    field_problems: list[list[str]]

    @property
    def problems(self) -> list[str]:
        return [*self.record_problems, *chain.from_iterable(self.field_problems)]


def read_typed(source: Source, wanted: Sequence[Wanted], cleanup: ExitStack) -> Typed:
    """Raises a JobError that lists every problem. The frame keeps giving the rows that were checked."""
    fields = fields_of(source, wanted)
    picks = [column.pick for column in wanted]
    rows = source.rows(picks)
    if not source.is_fixed:
        rows = cached(rows, cleanup)
    settled = settle(rows, fields, source)
    if settled.problems:
        # Slower, but it knows files and lines, and it reads a quoted field that spans two parts of a file.
        rows.unpersist()
        rows = cached(source.rows(picks, located=True), cleanup)
        settled = settle(rows, fields, source)
    if problems := settled.problems:
        more = len(problems) - _PROBLEMS_SHOWN
        raise JobError("\n".join(problems[:_PROBLEMS_SHOWN] + [f"{source.label} has {more:,} more."] * (more > 0)))

    found = settled.survey
    if wanted[0].role == "edge end":
        _refuse_unlike_ends(source, wanted, found)
    columns = list(zip(wanted, settled.fields, found.columns, strict=True))
    frame = rows.selectExpr(*(f"{typed(field, forms)} as {column.alias}" for column, field, forms in columns))
    if uncomposed := [column.alias for column, _, forms in columns if Form.UNCOMPOSED in forms]:
        compose = F.udf(lambda text: text and composed(text), "string", useArrow=False)
        frame = frame.withColumns({alias: compose(alias) for alias in uncomposed})
    nan_cells = sum(forms[Form.NAN].cells for forms in found.columns if Form.NAN in forms)
    return Typed(frame, found.rows, found.distinct_ids < found.rows, nan_cells)


def _refuse_unlike_ends(source: Source, wanted: Sequence[Wanted], found: Survey) -> None:
    """pandas writes 7.0 for 7 in a column that once had a gap, which would make two nodes of each."""
    counts = [forms.get(Form.POINT_ZERO, Finding(0)).cells for forms in found.columns[:2]]
    if found.rows and sorted(counts) == [0, found.rows]:
        raise JobError(
            f"{source.label}, column `{wanted[counts.index(found.rows)].name}`: every id ends in .0, and none at the "
            "edges' other end does. Write both as integers."
        )


def fields_of(source: Source, wanted: Sequence[Wanted]) -> list[Field]:
    fields, problems = [], []
    for slot, column in enumerate(wanted):
        if field := field_for(source, column.pick, slot, column.name, column.role):
            fields.append(field)
        else:
            stored = source.types[column.pick].typeName()
            problems.append(
                f'{source.label} stores `{column.name}` as {stored}, which cannot be read as "{column.role}".'
            )
    if problems:
        raise JobError("\n".join(problems))
    return fields


def cached(frame: DataFrame, cleanup: ExitStack) -> DataFrame:
    cleanup.callback(frame.persist().unpersist)
    return frame


def settle(rows: DataFrame, fields: list[Field], source: Source) -> Settled:
    """Survey until every column is plain: once for a clean table, and again after trimming and after respelling."""
    while True:
        found = _survey(rows, fields, source)
        outcomes = [tidied(field, forms, source) for field, forms in zip(fields, found.columns, strict=True)]
        tidier = [new if isinstance(new, Field) else old for old, new in zip(fields, outcomes, strict=True)]
        if tidier == fields:
            break
        fields = tidier
    record_problems = [
        _problem(source, "", "row", finding, *PROBLEMS[form])
        for form, finding in sorted(found.records.items())
        if form in PROBLEMS
    ]
    columns = zip(fields, found.columns, outcomes, strict=True)
    return Settled(fields, found, record_problems, [list(_field_problems(source, *column)) for column in columns])


def _survey(rows: DataFrame, fields: Sequence[Field], source: Source) -> Survey:
    """Count the forms of the records and of each field's cells."""
    alike = defaultdict(list)
    for slot, field in enumerate(fields):
        if sort := sorter(field, source):
            alike[sort("cell")].append((slot, sort))
    slots, arrays = [], [f"array({Form.RECORD})"]
    for lambda_body, group in alike.items():
        slots += [slot for slot, _ in group]
        if len(fields) > _MOST_COMPILED_COLUMNS or any(fields[slot].is_respelt for slot, _ in group):
            arrays.append(
                f"transform(array({', '.join(fields[slot].sql for slot, _ in group)}), cell -> {lambda_body})"
            )
        else:
            arrays.append(f"array({', '.join(sort(fields[slot].sql) for slot, sort in group)})")

    is_located = "file" in rows.columns
    has_ids = fields[0].role == "node id"
    forms = rows.selectExpr(
        f"posexplode(if(fault = 0, concat({', '.join(arrays)}), array(fault))) as (position, form)",
        *["xxhash64(c0) as id"] * has_ids,
        *["file", "line"] * is_located,
    )
    measures = [
        "count(*)",
        "count(distinct if(position = 0, id, null))" if has_ids else "count(1)",
        *["min(struct(file, line))", "size(collect_set(file))"] * is_located,
    ]
    records: dict[Form, Finding] = {}
    columns: list[dict[Form, Finding]] = [{} for _ in fields]
    distinct_ids = 0
    counted = forms.where("form != 0").groupBy("position", "form").agg(*map(F.expr, measures))
    for position, form, count, distinct, *where in counted.collect():
        finding = Finding(count, where[0].file, where[0].line, where[1]) if where else Finding(count)
        (columns[slots[position - 1]] if position else records)[Form(form)] = finding
        distinct_ids = distinct if form == Form.RECORD else distinct_ids
    return Survey(records, columns, distinct_ids)


def _field_problems(
    source: Source, field: Field, forms: dict[Form, Finding], outcome: Field | Ambiguity
) -> Iterator[str]:
    column = f", column `{field.name}`"
    for form, finding in sorted(forms.items()):
        if isinstance(outcome, Ambiguity) and form in outcome.forms:
            yield _problem(source, column, "value", finding, outcome.found, outcome.advice)
        elif form in PROBLEMS and not (form == Form.TOTAL and Form.WORD in forms):
            yield _problem(source, column, "value", finding, *PROBLEMS[form])


def _problem(source: Source, column: str, noun: str, finding: Finding, found: str, advice: str) -> str:
    count = f"{finding.cells:,} {noun}{'s' * (finding.cells > 1)}"
    return f"{source.label}{column}: {count} {found}{whereabouts(finding, source)}. {advice}"


def whereabouts(finding: Finding, source: Source) -> str:
    places = [f"on line {finding.line:,}"] if finding.line else []
    if finding.file and not source.label.endswith(finding.file):
        others = finding.files - 1
        places.append(f"in {finding.file}" + (f", and in {others:,} more file{'s' * (others > 1)}" if others else ""))
    return f" ({'first ' * (finding.cells > 1)}{' '.join(places)})" if places else ""
