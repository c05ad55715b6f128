"""Splits the lines of a text file into Arrow columns. No Spark."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.input.cells.forms import Form
from kmfc_spark.job.values import WHITE_SPACE

_CELLS_IN_A_BATCH = 200_000
# How far an unclosed quote is followed, in characters.
_LONGEST_QUOTED_FIELD = 2**24

# The survey finds NUL in the columns that matter. U+FFFD would not do: good text may hold it.
codecs.register_error("kmfc_nul", lambda error: ("\0", getattr(error, "end", 0)))


class Dialect(NamedTuple):
    separator: str
    escape: str = '"'
    # Lines that start with # or %, and the {'weight': 2} that NetworkX puts after an edge.
    has_comments: bool = False
    has_dicts: bool = False
    # In place of all that: each line is a JSON object, and these are its columns.
    keys: tuple[str, ...] = ()
    # Those of them that may hold a list, which is passed on as JSON.
    list_keys: frozenset[str] = frozenset()


class Split(NamedTuple):
    fields: pa.ListArray
    # For each record: a Form or 0, and the line where it starts, counting from 0.
    forms: np.ndarray
    offsets: np.ndarray
    lines_read: int


def decode_lines(pieces: Iterable[bytes], encoding: str | None) -> Iterator[str]:
    """The lines of a text that arrives in pieces, whichever line ends it has."""

    def blocks() -> Iterator[list[str]]:
        codec = codecs.getincrementaldecoder("utf-8-sig" if encoding in (None, "utf-8") else str(encoding))
        decoder, rest = io.IncrementalNewlineDecoder(codec("kmfc_nul"), translate=True), ""
        try:
            for piece in pieces:
                *lines, rest = (rest + decoder.decode(piece)).split("\n")
                yield lines
        except UnicodeError:  # "utf-16" raises for a missing byte-order mark, whatever the error handler.
            rest = "\0"
        yield [rest] if rest else []

    return chain.from_iterable(blocks())


def split(batch: Sequence[str], rest: Iterator[str], dialect: Dialect) -> Split:
    """Takes lines from `rest` only to finish a quoted field."""
    lines, forms = pa.array(batch, pa.string()), np.zeros(len(batch), np.int32)
    if dialect.has_comments:
        is_comment = pc.match_substring_regex(lines, r"^\s*[#%]")
        lines, forms[np.asarray(is_comment)] = pc.if_else(is_comment, "", lines), Form.COMMENT
    if dialect.has_dicts:
        lines = pc.replace_substring_regex(lines, r"\{(?:.*'weight': ([^,}]+))?.*\}\s*$", r"\1")
        lines = pc.replace_substring_regex(lines, r"\s$", " {}")
    if is_white := dialect.separator == WHITE_SPACE:
        lines = pc.utf8_trim_whitespace(lines)
    if not dialect.keys and not pc.any(pc.match_substring(lines, '"')).as_py():
        fields = pc.ascii_split_whitespace(lines) if is_white else pc.split_pattern(lines, dialect.separator)
        return Split(fields, forms, np.arange(len(batch)), len(batch))

    reader = (_JsonReader if dialect.keys else _csv_reader)(chain(lines.to_pylist(), rest), dialect)
    records, offsets = [], []
    while (offset := reader.line_num) < len(batch):
        offsets.append(offset)
        try:
            records.append(next(reader))
        except (csv.Error, ValueError, AttributeError, RecursionError):
            records.append([])
            forms[offset] = Form.BAD_JSON if dialect.keys else Form.BAD_QUOTE
    return Split(pa.array(records, pa.list_(pa.string())), forms[offsets], np.array(offsets), reader.line_num)


def _csv_reader(lines: Iterator[str], dialect: Dialect) -> "_JsonReader":
    csv.field_size_limit(_LONGEST_QUOTED_FIELD)
    if dialect.escape == "\\":
        lines = (re.sub(r'\\(")|\\(\\)', r"\1\1\2", line) if '"' in line else line for line in lines)
    if is_white := dialect.separator == WHITE_SPACE:
        lines = (line.replace("\t", " ") for line in lines)
    options = {"delimiter": " " if is_white else dialect.separator, "skipinitialspace": dialect.separator != " "}
    return csv.reader((line + "\n" for line in lines), strict=True, **options)  # type: ignore


class _JsonReader:
    """Like a CSV reader. Numbers keep their digits, which a double would not do for a long id."""

    def __init__(self, lines: Iterator[str], dialect: Dialect) -> None:
        self._decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
        self._lines, self._keys, self.line_num = lines, dialect.keys, 0
        self._list_keys = dialect.list_keys

    def __next__(self) -> list[bytes]:
        """Raises for an unexpected list, an object, or half of a surrogate pair."""
        self.line_num += 1
        line = next(self._lines).strip()
        record = self._decode(line) if line else {}
        for key in self._list_keys:
            if isinstance(items := record.get(key), list) and not any(isinstance(item, list | dict) for item in items):
                record[key] = json.dumps(items)
        cells = map(record.get, self._keys) if line else ()
        return [
            (json.dumps(cell) if isinstance(cell, bool) else "" if cell is None else cell).encode() for cell in cells
        ]


def read_records(
    lines: Iterator[str], dialect: Dialect, width: int, picks: Sequence[int], header: Sequence[str], lines_done: int
) -> Iterator[list[pa.Array]]:
    """Batches of the picked columns, then each record's form and line. What is no record has only nulls."""
    while batch := list(islice(lines, max(1, _CELLS_IN_A_BATCH // max(1, width)))):
        fields, forms, offsets, lines_read = split(batch, lines, dialect)
        values, bounds = pc.utf8_trim_whitespace(fields.values), fields.offsets.to_numpy()
        is_filled = pc.binary_length(values).to_numpy() > 0
        filled, lengths = np.diff(np.concatenate([[0], np.cumsum(is_filled)])[bounds]), np.diff(bounds)
        tests = [forms > 0, (lengths if dialect.keys else filled) == 0, lengths > width, lengths < width]
        forms = np.select(tests, [forms, Form.BLANK, Form.TOO_MANY_FIELDS, Form.TOO_FEW_FIELDS]).astype(np.int32)
        values = pc.if_else(pa.array(is_filled), values, pa.scalar(None, pa.string()))
        cells = [values.take(pa.array(bounds[:-1] + pick, mask=forms > 0)) for pick in picks]
        # Files that were joined end to end repeat their header. But under the header a,b the row a,b may be an edge.
        if header and len(picks) > 1 and all(len(header[pick]) > 1 for pick in picks[:2]):
            same = [pc.equal(column, header[pick]).fill_null(False) for column, pick in zip(cells, picks, strict=True)]
            forms[np.all(same, axis=0)] = Form.HEADER
        yield [*cells, pa.array(forms), pa.array(offsets + lines_done + 1)]
        lines_done += lines_read
