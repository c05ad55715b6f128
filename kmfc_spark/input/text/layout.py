"""Works out from a file's first lines where its records start and what their fields are."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from kmfc_spark.job.names import fold

HEAD_LINES = 1000
SEPARATORS = (",", ";", "\t", "|")
COMMENT_MARKS = ("#", "%")
# What an edge table's first two columns are usually called, as `fold` spells them.
END_NAMES = (
    ("src", "dst"),
    ("source", "target"),
    ("from", "to"),
    ("node1", "node2"),
    ("id1", "id2"),
    ("fromnodeid", "tonodeid"),
)

# How many rows are looked at.
_ROWS = 30


@dataclass(frozen=True)
class Layout:
    columns: tuple[str, ...]
    # None splits at white space.
    separator: str | None
    # The number of fields in a record, which a trailing separator can make differ from the header's.
    width: int
    # Lines before the first record, and those of them that look like records and not like a title.
    skipped_lines: int = 0
    stray_lines: tuple[int, ...] = ()


def csv_reader(lines: Iterator[str], separator: str, *, strict: bool) -> Any:
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def csv_layout(head: Sequence[str], wanted: Collection[str], separator: str | None) -> Layout:
    """The header is the row with most of the `wanted` names; failing that, the first full row of the usual width."""
    folded = {fold(name) for name in wanted}
    best_score, best = (0, False, 0), Layout((), separator or ",", 0)
    for candidate in (separator,) if separator else SEPARATORS:
        rows = _first_rows(head, candidate)
        widths = Counter(len(fields) for _, fields in rows)
        for index, (_, fields) in enumerate(rows):
            matches = len(folded & {fold(field) for field in fields})
            # One unnamed column is the index that pandas and R write.
            named = sum(map(bool, fields)) + (len(fields) > 2 and not fields[0])
            score = (matches, len(fields) > 1 and widths[len(fields)] * 2 > len(rows), named)
            if score > best_score and not fields[0].startswith("# "):
                best_score, best = score, _layout_under(rows, index, candidate)
                if folded and matches == len(folded):
                    return best
    return best


def edge_list_layout(head: Sequence[str], separator: str | None) -> Layout:
    """The first record says how fields are separated and how many there are. Its columns have no names."""
    numbered = enumerate(map(str.strip, head), start=1)
    records = list(islice((entry for entry in numbered if entry[1] and not entry[1].startswith(COMMENT_MARKS)), _ROWS))
    if not records:
        return Layout((), separator, 0)
    if separator is None and (found := re.fullmatch(r"[^\s,;]+\s*([,;]).*", records[0][1])):
        separator = found[1]
    separator = None if separator == " " else separator
    first, *others = ([field.strip(' "') for field in line.split(separator)] for _, line in records)
    words_over_numbers = (
        len(others) > 2
        and not any(end.isdigit() for end in first[:2])
        and all(end.isdigit() for fields in others for end in fields[:2])
    )
    is_header = words_over_numbers or tuple(map(fold, first[:2])) in END_NAMES
    return Layout((), separator, len(others[0] if is_header and others else first), records[0][0] * is_header)


def _first_rows(head: Sequence[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its last line."""
    reader = csv_reader(iter(head), separator, strict=False)
    rows: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):
        trimmed = ((reader.line_num, [field.strip() for field in fields]) for fields in reader)
        rows.extend(islice((row for row in trimmed if any(row[1])), _ROWS))
    return rows


def _layout_under(rows: list[tuple[int, list[str]]], index: int, separator: str) -> Layout:
    last_line, header = rows[index]
    below = [fields for _, fields in rows[index + 1 :]]
    width = len(header)
    # Some programs end every row with a separator, or only the header. In one row alone it would be a shifted field.
    if len(below) > 2 and len({len(fields) for fields in below}) == 1:
        shorter = min(width, len(below[0]))
        if not any(any(fields[shorter:]) for fields in (header, *below)):
            width = len(below[0])
    stray = tuple(
        line
        for line, fields in rows[:index]
        if len(fields) == width and sum(map(bool, fields)) * 2 > width and not fields[0].startswith(COMMENT_MARKS)
    )
    return Layout(tuple(header[:width]), separator, width, last_line, stray if width > 1 else ())
