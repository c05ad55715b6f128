"""Checks every cell of some columns in one Spark job, and respells the columns that are not plain."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells.fields import Field, sorter
from kmfc_spark.input.cells.forms import PROBLEMS, Form
from kmfc_spark.input.cells.spellings import UNREADABLE, favoured, readings
from kmfc_spark.input.source import Source, cached

_PROBLEMS_SHOWN = 20
# Past this many columns, generating code for each takes longer than interpreting one lambda for all.
_MOST_COMPILED_COLUMNS = 12
_NOT_PLAIN = {Form.NO_NUMBER, Form.NO_DATE, Form.UNCOMPOSED}


class Finding(NamedTuple):
    cells: int
    file: str | None = None
    line: int | None = None
    files: int = 0


class Survey(NamedTuple):
    rows: DataFrame
    fields: Sequence[Field]
    lines: dict[Form, Finding]
    # One for each field.
    columns: list[dict[Form, Finding]]
    distinct_ids: int


def settle(rows: DataFrame, fields: Sequence[Field], source: Source, cleanup: ExitStack) -> Survey:
    """The rows with every field in its plain spelling, or a JobError that lists every problem."""
    found = _survey(rows, fields, source)
    columns = enumerate(zip(fields, found.columns, strict=True))
    if untidy := {slot: field for slot, (field, forms) in columns if field.storage == "text" and _NOT_PLAIN & {*forms}}:
        rows, tidy = _respelt(rows, untidy, source, cleanup)
        found = _survey(rows, [tidy.get(slot, field) for slot, field in enumerate(fields)], source)
    if problems := list(_problems(found, source)):
        more = len(problems) - _PROBLEMS_SHOWN
        raise JobError("\n".join(problems[:_PROBLEMS_SHOWN] + [f"{source.label} has {more:,} more."] * (more > 0)))
    return found


def _respelt(
    rows: DataFrame, fields: dict[int, Field], source: Source, cleanup: ExitStack
) -> tuple[DataFrame, dict[int, Field]]:
    """A column is read as a whole: one 31/01/2020 settles what 03/04/2020 means."""
    added, counts = {}, []
    for slot, field in fields.items():
        conventions = source.conventions(field.kind)
        read = F.udf(partial(readings, field.kind, conventions, source.doubts_points), "array<string>", useArrow=False)
        added[f"readings{slot}"] = read(F.expr(field.cell(by_value=False)))
        failures = (f"count_if(readings{slot}[{index}] = '{UNREADABLE}')" for index in range(len(conventions)))
        counts.append(f"array({', '.join(failures)})")
    rows = cached(rows.withColumns(added), cleanup)
    choices = map(favoured, rows.selectExpr(*counts).collect()[0])
    return rows, {
        slot: field._replace(sql=f"readings{slot}[{choice}]", is_respelt=True)
        for (slot, field), choice in zip(fields.items(), choices, strict=True)
    }


def _survey(rows: DataFrame, fields: Sequence[Field], source: Source) -> Survey:
    """Count the forms of the lines and of each field's cells."""
    alike = defaultdict(list)
    for slot, field in enumerate(fields):
        if template := sorter(field, source):
            alike[template].append(slot)
    slots, arrays, found = [], [f"array({Form.RECORD})"], Survey(rows, fields, {}, [{} for _ in fields], 0)
    for template, group in alike.items():
        slots += group
        if len(fields) > _MOST_COMPILED_COLUMNS:
            cells = ", ".join(fields[slot].cell() for slot in group)
            arrays.append(f"transform(array({cells}), cell -> {template.replace('{x}', 'cell')})")
        else:
            # As a column of its own, a cell is worked out once however many tests name it.
            rows = rows.selectExpr("*", *(f"{fields[slot].cell()} as cell{slot}" for slot in group))
            forms_sql = (f"{template.replace('{x}', f'cell{slot}')} as form{slot}" for slot in group)
            rows = rows.selectExpr("*", *forms_sql)
            arrays.append(f"array({', '.join(f'form{slot}' for slot in group)})")

    is_located = "file" in rows.columns
    ids = [f"xxhash64({field.sql}) as id" for field in fields if field.role == "node id"]
    of_record = f"concat({', '.join(arrays)})"
    if len(fields) <= _MOST_COMPILED_COLUMNS:
        # Most rows have only plain cells, and need no array of their own.
        is_plain = " and ".join(["true", *(f"form{slot} = 0" for slot in slots)])
        of_record = f"if({is_plain}, {arrays[0]}, {of_record})"
    each = f"posexplode(if(fault = 0, {of_record}, array(fault))) as (position, form)"
    forms = rows.selectExpr(each, *ids, *["file", "line"] * is_located).where("form != 0")
    measures = ["count(*)", "count(distinct if(position = 0, id, null))" if ids else "count(1)"]
    measures += ["min(struct(file, line))", "size(collect_set(file))"] * is_located
    for position, form, count, distinct, *place in (
        forms.groupBy("position", "form").agg(*map(F.expr, measures)).collect()
    ):
        finding = Finding(count, place[0].file, place[0].line, place[1]) if place else Finding(count)
        (found.columns[slots[position - 1]] if position else found.lines)[Form(form)] = finding
        found = found._replace(distinct_ids=distinct) if form == Form.RECORD else found
    return found


def _problems(found: Survey, source: Source) -> Iterator[str]:
    subjects = [("", "row"), *((f", column `{field.name}`", "value") for field in found.fields)]
    for (column, noun), forms in zip(subjects, [found.lines, *found.columns], strict=True):
        for form, finding in sorted(forms.items()):
            if form in PROBLEMS and not (form == Form.TOTAL and Form.WORD in forms):
                count, (what, advice) = f"{finding.cells:,} {noun}{'s' * (finding.cells > 1)}", PROBLEMS[form]
                yield f"{source.label}{column}: {count} {what}{whereabouts(finding, source)}. {advice}"


def whereabouts(finding: Finding, source: Source) -> str:
    places = [f"on line {finding.line:,}"] if finding.line else []
    file, others = unquote((finding.file or "").rpartition("/")[2]), finding.files - 1
    if not source.label.endswith(file):
        places.append(f"in {file}" + (f", and in {others:,} more file{'s' * (others > 1)}" if others else ""))
    return f" ({'first ' * (finding.cells > 1)}{' '.join(places)})" if places else ""
