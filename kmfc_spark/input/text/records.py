"""Splits the bytes of a text file, or of a part of one, into Arrow columns. No Spark."""

import codecs
import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.input.forms import Form
from kmfc_spark.input.text.layout import COMMENT_MARKS, HEAD_LINES, Layout, csv_layout, csv_reader, edge_list_layout
from kmfc_spark.job.names import matching

_CELLS_IN_A_BATCH = 200_000
# How far an unclosed quote is followed, in characters.
_LONGEST_QUOTED_FIELD = 2**24

# The survey finds NUL in the columns that matter. U+FFFD would not do: good text may hold it.
codecs.register_error("kmfc_nul", lambda error: ("\0", getattr(error, "end", 0)))


class Records(NamedTuple):
    """One entry a record. A record with a fault has only nulls as cells."""

    cells: list[pa.Array]
    faults: np.ndarray
    lines: np.ndarray


@dataclass(frozen=True)
class Recipe:
    """How to read a table's files."""

    format: str
    # Of the table's first file.
    layout: Layout
    # The columns to deliver, as positions in the layout.
    picks: tuple[int, ...]
    # What the job says, if anything.
    separator: str | None = None


def decode_lines(pieces: Iterable[bytes], encoding: str | None) -> Iterator[str]:
    """The lines of a text that arrives in pieces, whichever line ends it has."""

    def blocks() -> Iterator[list[str]]:
        codec = codecs.getincrementaldecoder("utf-8-sig" if encoding in (None, "utf-8") else str(encoding))
        decoder = io.IncrementalNewlineDecoder(codec("kmfc_nul"), translate=True)
        rest = ""
        try:
            for piece in pieces:
                *lines, rest = (rest + decoder.decode(piece)).split("\n")
                yield lines
        except UnicodeError:  # "utf-16" raises for a missing byte-order mark, whatever the error handler.
            rest = "\0"
        yield [rest] if rest else []

    return chain.from_iterable(blocks())


def read_records(lines: Iterator[str], recipe: Recipe, *, from_start: bool, to_end: bool) -> Iterator[Records]:
    """The records of a whole file, or of a part that is taken to have the first file's layout."""
    layout, picks, lines_done = recipe.layout, recipe.picks, 0
    if from_start and recipe.format != "json":
        head = list(islice(lines, HEAD_LINES))
        if len(head) < HEAD_LINES and not "".join(head).strip():
            return
        layout, picks = _own_layout(head, recipe)
        expected = (recipe.layout.separator, recipe.layout.width, recipe.picks)
        if len(picks) < len(recipe.picks) or not (to_end or (layout.separator, layout.width, picks) == expected):
            yield _faulty(Form.OTHER_HEADER, [1], recipe)
            return
        if layout.stray_lines:
            yield _faulty(Form.ABOVE_HEADER, layout.stray_lines, recipe)
        lines_done = layout.skipped_lines
        lines = chain(head[lines_done:], lines)

    while batch := list(islice(lines, max(1, _CELLS_IN_A_BATCH // max(1, layout.width)))):
        if recipe.format == "json":
            split = _split_json(batch, [layout.columns[pick] for pick in picks])
            yield _columns(split, len(picks), range(len(picks)), lines_done, keep_blank=True)
        else:
            split = _split_delimited(batch, lines, layout.separator, has_comments=recipe.format == "edgelist")
            found = _columns(split, layout.width, picks, lines_done, keep_blank=False)
            yield _without_headers(found, [layout.columns[pick] for pick in picks]) if recipe.format == "csv" else found
        lines_done += split.lines_read


def _own_layout(head: list[str], recipe: Recipe) -> tuple[Layout, tuple[int, ...]]:
    """A file's layout and the wanted columns' places in it, of which some may be lacking."""
    if recipe.format == "edgelist":
        own = edge_list_layout(head, recipe.separator)
        return Layout((), own.separator, recipe.layout.width, own.skipped_lines), recipe.picks
    wanted = [recipe.layout.columns[pick] for pick in recipe.picks]
    own = csv_layout(head, wanted, recipe.separator)
    if own.columns == recipe.layout.columns:
        return own, recipe.picks
    return own, tuple(places[0] for places in matching(wanted, own.columns) if len(places) == 1)


class _Split(NamedTuple):
    fields: pa.ListArray
    faults: np.ndarray
    # Where each record starts, counting from 0.
    offsets: np.ndarray
    lines_read: int


def _split_delimited(batch: list[str], rest: Iterator[str], separator: str | None, *, has_comments: bool) -> _Split:
    lines = pa.array(batch, pa.string())
    if has_comments:
        lines = pc.utf8_trim_whitespace(lines) if separator is None else lines
        starts = pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(lines), 0, 1)
        lines = pc.if_else(pc.is_in(starts, pa.array(COMMENT_MARKS)), "", lines)
    if separator is None:
        fields = pc.ascii_split_whitespace(lines)
    elif pc.any(pc.match_substring(lines, '"')).as_py():
        return _split_quoted(lines.to_pylist() if has_comments else batch, rest, separator)
    else:
        fields = pc.split_pattern(lines, separator)
    return _Split(fields, np.zeros(len(batch), np.int32), np.arange(len(batch)), len(batch))


def _split_quoted(batch: list[str], rest: Iterator[str], separator: str) -> _Split:
    """Takes lines from `rest` only to finish a quoted field."""
    csv.field_size_limit(_LONGEST_QUOTED_FIELD)
    reader = csv_reader(chain(batch, rest), separator, strict=True)
    records, faults, offsets = [], [], []
    while reader.line_num < len(batch):
        offsets.append(reader.line_num)
        try:
            records.append(next(reader))
            faults.append(0)
        except csv.Error:
            records.append([])
            faults.append(Form.BAD_QUOTE)
    fields = pa.array(records, pa.list_(pa.string()))
    return _Split(fields, np.array(faults, np.int32), np.array(offsets), reader.line_num)


def _split_json(batch: list[str], keys: Sequence[str]) -> _Split:
    # Numbers keep their digits, which a double would not do for a long id.
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
    records, faults, offsets = [], [], []
    for offset, line in enumerate(batch):
        if line.strip():
            offsets.append(offset)
            try:
                record = decode(line)
                records.append([_json_cell(record.get(key)) for key in keys])
                faults.append(0)
            except (ValueError, AttributeError, RecursionError):
                records.append([])
                faults.append(Form.BAD_JSON)
    fields = pa.array(records, pa.list_(pa.string()))
    return _Split(fields, np.array(faults, np.int32), np.array(offsets, np.int64), len(batch))


def _json_cell(value: Any) -> bytes:
    """Raises for a list, an object, or half of a surrogate pair."""
    if isinstance(value, bool):
        return b"true" if value else b"false"
    return b"" if value is None else value.encode()


def _columns(split: _Split, width: int, picks: Iterable[int], lines_done: int, *, keep_blank: bool) -> Records:
    values = pc.utf8_trim_whitespace(split.fields.values)
    bounds = split.fields.offsets.to_numpy()
    is_filled = pc.binary_length(values).to_numpy() > 0
    filled_before = np.concatenate([[0], np.cumsum(is_filled)])
    kept = np.flatnonzero((np.diff(filled_before[bounds]) > 0) | (split.faults > 0) | keep_blank)

    lengths, faults = np.diff(bounds)[kept], split.faults[kept]
    faults[(faults == 0) & (lengths > width)] = Form.TOO_MANY_FIELDS
    faults[(faults == 0) & (lengths < width)] = Form.TOO_FEW_FIELDS
    values = pc.if_else(pa.array(is_filled), values, pa.scalar(None, pa.string()))
    starts, is_faulty = bounds[kept], faults > 0
    cells = [values.take(pa.array(starts + pick, mask=is_faulty)) for pick in picks]
    return Records(cells, faults, split.offsets[kept] + lines_done + 1)


def _without_headers(found: Records, names: Sequence[str]) -> Records:
    """Files that were joined end to end repeat their header. But under the header a,b the row a,b may be an edge."""
    if len(names) < 2 or any(len(name) < 2 or name.isdigit() for name in names[:2]):
        return found
    is_header = np.ones(len(found.faults), bool)
    for cells, name in zip(found.cells, names, strict=True):
        is_header &= pc.equal(cells, name).fill_null(False).to_numpy(zero_copy_only=False)
        if not is_header.any():
            return found
    kept = np.flatnonzero(~is_header)
    return Records([cells.take(kept) for cells in found.cells], found.faults[kept], found.lines[kept])


def _faulty(fault: Form, lines: Sequence[int], recipe: Recipe) -> Records:
    nulls = pa.nulls(len(lines), pa.string())
    return Records([nulls] * len(recipe.picks), np.full(len(lines), fault, np.int32), np.array(lines, np.int64))
