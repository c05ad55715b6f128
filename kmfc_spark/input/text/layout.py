"""Works out from a file's first lines what the job does not say: the separator, the header and the first record."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

from kmfc_spark.input.cells.forms import Form
from kmfc_spark.input.text.records import Dialect, split
from kmfc_spark.job.names import by_position, fold
from kmfc_spark.job.settings import Table
from kmfc_spark.job.values import WHITE_SPACE

HEAD_LINES = 1000
SEPARATORS = (",", ";", "\t", "|", WHITE_SPACE)
# What an edge table's ends are usually called, as `fold` spells them and without a final "node" or "id".
END_NAMES = (("src", "dst"), ("source", "target"), ("from", "to"), ("node1", "node2"), ("id1", "id2"))

# How far down the header may stand, in rows.
_TITLE_ROWS = 30
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[\d.,:/eE+ TZ-]*")


class Row(NamedTuple):
    line: int
    fields: list[str]
    starts_quoted: bool


class Layout(NamedTuple):
    dialect: Dialect
    # The fields in a record, and their names; no names without a header.
    width: int
    header: tuple[str, ...] = ()
    # The form of each line before the first record.
    preamble: tuple[Form, ...] = ()
    # The first full row could be a header as well as a record.
    is_unsure: bool = False
    # Lines that look like no record, at the top of a file without a header. Only `skip` passes over them.
    title_lines: int = 0


def find_layout(head: Sequence[str], is_edge_list: bool, table: Table, names: Collection[str]) -> Layout:
    """`names` are some that the header has, if there is one."""
    skip, folded = table.skip or 0, {fold(name) for name in names}
    has_dicts = is_edge_list and any(re.fullmatch(r"[^#%\s]\S* \S+ \{.*\}", line) for line in head[skip:][:_TITLE_ROWS])
    given = WHITE_SPACE if is_edge_list and table.separator == " " else table.separator
    escapes = [table.escape] if table.escape else ['"', "\\"] if any('\\"' in line for line in head) else ['"']
    separators = [given] if given else SEPARATORS
    dialects = [Dialect(mark, escape, is_edge_list, has_dicts) for mark in separators for escape in escapes]
    dialect = max(dialects, key=lambda dialect: _fit(sample(head, dialect, skip), dialect, folded))
    rows = sample(head, dialect, skip)
    width = _usual_width(rows)[0]

    full = [index for index, row in enumerate(rows[:_TITLE_ROWS]) if _is_full(row.fields, width, rows[index + 1 :])]
    named = max(range(len(rows[:_TITLE_ROWS])), key=lambda index: _matches(rows[index], folded), default=0)
    is_named = bool(rows) and table.header is not False and _matches(rows[named], folded) > 0
    index = named if is_named else full[0] if full else 0
    has_header = is_named or table.header
    if has_header is None and rows:
        has_header = _is_header(rows[index].fields, rows[index + 1 :], is_edge_list)
    is_unsure = has_header is None
    if not rows or not (has_header or (is_unsure and not is_edge_list)):
        start, first_full = (rows[0].line, rows[index].line) if rows else (len(head), 0)
        preamble = tuple(_form(line, is_skipped=number < skip) for number, line in enumerate(head[:start]))
        return Layout(dialect, width, (), preamble, is_unsure, first_full * (index > 0))

    header, below = rows[index], rows[index + 1 :]
    own_names = _fitted(header.fields, width, below)
    forms = [
        _form(line, is_skipped=True) for line in head[: header.line + 1 + sum(f.count("\n") for f in header.fields)]
    ]
    for above in full:
        if above < index and len(rows[above].fields) == width > 1:
            forms[rows[above].line] = Form.ABOVE_HEADER
    return Layout(dialect, len(own_names), own_names, tuple(forms), is_unsure)


def column_names(layout: Layout, table: Table) -> list[str]:
    own = layout.header or list(map(by_position, range(layout.width)))
    return [*table.columns[: len(own)], *own[len(table.columns) :]]


def sample(head: Sequence[str], dialect: Dialect, skip: int) -> list[Row]:
    """The rows that are neither blank nor comments. One with a broken quote has no fields."""
    # However wide the table, this many characters tell enough.
    lines = head[skip:][: max(2 * _TITLE_ROWS, 100_000 // max([1, *map(len, head)]))]
    lines = ["" if line.startswith(("# ", "% ", "%%")) else line for line in lines]
    fields, forms, offsets, _ = split(lines, islice(head, skip + len(lines), None), dialect)
    rows = zip(offsets.tolist(), fields.to_pylist(), forms, strict=True)
    return [
        Row(skip + line, [cell.strip() for cell in cells], lines[line].startswith('"'))
        for line, cells, form in rows
        if form == Form.BAD_QUOTE or "".join(cells).strip()
    ]


def _usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The commonest number of fields, and the share of rows that have it."""
    widths = Counter(len(row.fields) for row in rows if row.fields)
    width = max(widths, key=widths.__getitem__, default=0)
    return width, widths[width] / max(1, len(rows))


def _matches(row: Row, folded: Collection[str]) -> int:
    return len({fold(field) for field in row.fields}.intersection(folded))


def _fit(rows: Sequence[Row], dialect: Dialect, folded: Collection[str]) -> tuple[float, ...]:
    """Larger is better. Values often hold spaces, so white space wins a tie only where it parts numbers."""
    width, share = _usual_width(rows)
    is_numeric = all(_NUMBER.fullmatch(field) for row in rows[:_TITLE_ROWS] for field in row.fields)
    preference = 2 * is_numeric if dialect.separator == WHITE_SPACE else 1
    matches = max((_matches(row, folded) for row in rows[:_TITLE_ROWS]), default=0)
    return matches, width > 1, share, preference, width


def _is_full(fields: list[str], width: int, below: Sequence[Row]) -> bool:
    is_filled = sum(map(bool, fields)) * 2 > width - all(row.fields[-1:] == [""] for row in below)
    return is_filled and len(_fitted(fields, width, below)) == width


def _fitted(header: list[str], width: int, below: Sequence[Row]) -> tuple[str, ...]:
    """Some programs end every row with a separator, or only the header; and R's header lacks its quoted row names."""
    if len(below) > 2 and all(len(row.fields) == width for row in below):
        if not any(any(fields[min(width, len(header)) :]) for fields in (header, *(row.fields for row in below))):
            return tuple([*header, ""][:width])
        if len(header) == width - 1 and len({row.fields[0] for row in below if row.starts_quoted}) == len(below):
            return ("", *header)
    return tuple(header)


def named_ends(columns: Sequence[str]) -> tuple[int, ...]:
    """The places of two columns that are named like an edge's ends, or none."""
    places = {re.sub("(node)?(id)?$", "", fold(name)): place for place, name in enumerate(columns)}
    return next(((places[a], places[b]) for a, b in END_NAMES if a in places and b in places), ())


def recurs(fields: Sequence[str], below: Sequence[Row]) -> int:
    """How many of a row's texts stand in other rows too, as no column's name does."""
    return len(({*fields} - {""}) & {field for row in below if row.fields != fields for field in row.fields})


def _is_header(fields: list[str], below: Sequence[Row], is_edge_list: bool) -> bool | None:
    """Words above numbers are a header, and values that come again are none. None where nothing tells."""
    columns = zip(fields, *(row.fields for row in below if len(row.fields) == len(fields)), strict=True)
    words = sum(_numbers(cells) * 2 > len(cells) and not _numbers([top]) for top, *cells in columns)
    if is_edge_list and _numbers(fields):
        words = 0
    if named_ends(fields) or fields[:1] == [""] or words > recurs(fields, below):
        return True
    return False if recurs(fields, below) or _numbers(fields) else None


def _numbers(cells: Sequence[str]) -> int:
    return sum(_NUMBER_OR_DATE.fullmatch(cell) is not None for cell in cells)


def _form(line: str, *, is_skipped: bool) -> Form:
    if line.lstrip().startswith(("#", "%")):
        return Form.COMMENT
    return Form.HEADER if is_skipped and line.strip() else Form.BLANK
