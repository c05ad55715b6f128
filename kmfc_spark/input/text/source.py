"""Text files as a table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import StringType

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells.forms import Form
from kmfc_spark.input.source import Source, quoted
from kmfc_spark.input.text.layout import HEAD_LINES, Layout, column_names, find_layout
from kmfc_spark.input.text.pitfalls import counts_line, is_header_unclear, refuse_other_things
from kmfc_spark.input.text.records import Dialect, decode_lines, read_records
from kmfc_spark.job.names import glob_matches, matching
from kmfc_spark.job.settings import MAX_COLUMNS, Edges, Nodes, Table

_HEAD_LINE_BYTES = 2**20
_MOST_TASKS = 1000


class TextSource(Source):
    """`lines` is Spark's text table, split at LF alone so that the bytes can be put together again.

    `format` may be "text": a CSV file, or for edges an edge list, unless a header has the job's names.
    """

    is_text = True

    def __init__(self, lines: DataFrame, format: str, table: Table, wanted: Collection[str], label: str) -> None:
        self._lines, self.files, self.table = lines, lines.inputFiles(), table
        self.head = self._head()
        if not self.head:
            raise JobError(f"{label} is empty.")
        in_file = [] if table.columns else [name for name in wanted if not matching([name], lines.columns[1:])[0]]
        if format == "text":
            is_named = in_file and all(matching(in_file[:2], find_layout(self.head, False, table, in_file).header))
            format = "edgelist" if isinstance(table, Edges) and not is_named else "csv"
        self.format, is_list = format, format == "edgelist"
        if format == "json":
            self.layout = self._json_layout(table, label)
        else:
            self.layout = find_layout(self.head, is_list, table, [] if is_list else in_file)
            if skip := counts_line(self.head, self.layout, table, lines):
                table = replace(table, skip=skip)
                self.layout = find_layout(self.head, is_list, table, [])
            refuse_other_things(self.head, self.layout, table, wanted, label)
            self.is_header_unclear = is_header_unclear(self.head, self.layout, table, wanted)
        columns = [*column_names(self.layout, table), *lines.columns[1:]]
        super().__init__(table, label, columns, [StringType()] * len(columns))
        self.has_header = bool(self.layout.header)
        self.doubts_points |= not table.decimal and self.layout.dialect.separator == ";"

    def _json_layout(self, table: Table, label: str) -> Layout:
        found = self._lines.selectExpr("explode(json_object_keys(value))").distinct().limit(4 * MAX_COLUMNS)
        if not (keys := tuple(sorted(key for (key,) in found.collect()))):
            raise JobError(f"{label} is empty or not JSON Lines, which has one whole object on each line.")
        return Layout(Dialect(",", keys=keys, list_keys=_list_keys(table, keys)), len(keys), keys)

    def _head(self) -> list[str]:
        starts = self._lines.where("_metadata.file_block_start = 0")
        cut = starts.selectExpr("_metadata.file_path", f"substring(cast(value as binary), 1, {_HEAD_LINE_BYTES})")
        for _, rows in groupby(cut.limit(HEAD_LINES).collect(), key=lambda row: row[0]):
            head = list(decode_lines((bytes(line) + b"\n" for _, line in rows), self.table.encoding))[:HEAD_LINES]
            if "".join(head).strip():
                return head
        return []

    def rows(self, picks: Sequence[int], *, located: bool = False) -> DataFrame:
        """A large file is read in parts, each taken to start at a record.

        Where that is wrong, as in the middle of a quoted field, some part reports a fault. The located read, which
        follows every fault, brings each file's lines together and has the last word.
        """
        is_whole = located or "\n".encode(self.table.encoding or "utf-8") != b"\n"
        folders = self._lines.columns[1:]
        parts = self._lines.selectExpr(
            "cast(value as binary) as line",
            f"xxhash64(_metadata.file_path{'' if is_whole else ', _metadata.file_block_start'}) as part",
            f"{is_whole} or _metadata.file_block_start = 0 as from_start",
            f"{is_whole} or _metadata.file_block_length = _metadata.file_size as to_end",
            *(f"string({quoted(name)}) as `{self.layout.width + index}`" for index, name in enumerate(folders)),
            *["_metadata.file_path as file", "_metadata.file_block_start as start"] * is_whole,
            *["monotonically_increasing_id() as position"] * is_whole,
        )
        if is_whole:
            parts = parts.repartition(min(len(self.files), _MOST_TASKS), "part")
            parts = parts.sortWithinPartitions("part", "start", "position")
        schema = (
            [f"c{slot} string" for slot in range(len(picks))] + ["fault int"] + ["file string, line long"] * located
        )
        return parts.mapInArrow(partial(_parse, self.layout, self.table, list(picks), located), ", ".join(schema))


def _list_keys(table: Table, keys: Sequence[str]) -> frozenset[str]:
    """The job's lists; or any key while `kmfc init` looks at a table of which nothing is listed yet."""
    if not isinstance(table, Nodes):
        return frozenset()
    names = [name for name, kind in table.synthetic.items() if kind == "list"] if table.listed else ["*"]
    named = {keys[place] for places in matching(names, keys) for place in places}
    return frozenset(named | {key for key in keys for name in names if glob_matches(name, key)})


def read_part(
    lines: Iterator[str], first: Layout, table: Table, picks: Sequence[int], *, from_start: bool, to_end: bool
) -> Iterator[list[pa.Array]]:
    """The records of a whole file, or of a part that is taken to have the layout of the table's `first` file."""
    layout, done = first, 0
    if from_start and not first.dialect.keys:
        if not "".join(head := list(islice(lines, HEAD_LINES))).strip() and len(head) < HEAD_LINES:
            return
        layout = find_layout(head, first.dialect.has_comments, table, first.header)
        is_alike = layout.width == first.width and layout.header == first.header
        if not is_alike and layout.header and first.header:
            found = matching([first.header[pick] for pick in picks], layout.header)
            own_picks = [places[0] for places in found if len(places) == 1]
        else:
            own_picks = list(picks) if is_alike or first.dialect.has_comments else []
            layout = layout._replace(width=first.width, header=layout.header if is_alike else ())
        fits = len(own_picks) == len(picks) and (to_end or (layout[:2], own_picks) == (first[:2], list(picks)))
        forms = layout.preamble if fits else (Form.OTHER_HEADER,)
        nulls, numbers = pa.nulls(len(forms), pa.string()), pa.array(range(1, len(forms) + 1), pa.int64())
        yield [*[nulls] * len(picks), pa.array(forms, pa.int32()), numbers]
        if not fits:
            return
        lines, picks, done = chain(head[len(forms) :], lines), own_picks, len(forms)
    yield from read_records(lines, layout.dialect, layout.width, picks, layout.header, done)


def _parse(
    layout: Layout, table: Table, picks: list[int], located: bool, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    runs = chain.from_iterable(map(_cut_between_parts, batches))
    in_file = [pick for pick in picks if pick < layout.width]
    for _, group in groupby(runs, key=lambda run: run["part"][0].as_py()):
        first = next(group)
        facts = first.slice(0, 1).to_pylist()[0]
        lines = decode_lines((_joined(run["line"]) for run in chain([first], group)), table.encoding)
        found = read_part(lines, layout, table, in_file, from_start=facts["from_start"], to_end=facts["to_end"])
        for *cells, forms, numbers in found:
            repeated = partial(pa.repeat, size=len(forms))
            columns = [
                cells.pop(0) if pick < layout.width else repeated(pa.scalar(facts[str(pick)], pa.string()))
                for pick in picks
            ]
            columns += [forms, repeated(facts["file"]), numbers] if located else [forms]
            yield pa.RecordBatch.from_arrays(columns, list(map(str, range(len(columns)))))


def _cut_between_parts(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
    bounds = [0, *(np.flatnonzero(np.diff(batch["part"].to_numpy())) + 1), len(batch)]
    return [batch.slice(start, end - start) for start, end in pairwise(bounds) if end > start]


def _joined(lines: pa.Array) -> bytes:
    as_one = pa.ListArray.from_arrays([0, len(lines)], lines.cast(pa.binary()))
    return pc.binary_join(as_one, b"\n")[0].as_py() + b"\n"
