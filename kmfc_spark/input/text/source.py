"""Text files as a table."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from kmfc_spark.errors import JobError
from kmfc_spark.input.forms import Form
from kmfc_spark.input.source import Source, quoted
from kmfc_spark.input.text.conditions import condition_for
from kmfc_spark.input.text.layout import HEAD_LINES, Layout, csv_layout, edge_list_layout
from kmfc_spark.input.text.records import Recipe, decode_lines, read_records
from kmfc_spark.job.names import fold, matching
from kmfc_spark.job.settings import MAX_COLUMNS, Edges, Table

_LINE = "cast(value as binary) as line"
_HEAD_LINE_BYTES = 2**20
_MOST_TASKS = 1000


class TextSource(Source):
    """`lines` is Spark's text table, split at LF alone so that the bytes can be put together again.

    `format` may be "text", for an edges file that could be CSV or an edge list.
    """

    is_text = True

    def __init__(self, lines: DataFrame, format: str, table: Table, wanted: Collection[str], label: str) -> None:
        self._lines = lines
        self._folder_columns = lines.columns[1:]
        self.format, self.layout = self._inspect(format, table, wanted, label)
        columns = [*self.layout.columns, *self._folder_columns]
        super().__init__(table, label, columns, [StringType()] * len(columns))
        self.may_use_decimal_comma = self.format == "csv" and self.layout.separator == ";"
        if any("\0" in name for name in columns):
            self.header_hint = ' Its header has bytes that are not text: set `encoding`, such as "cp1252" or "utf-16".'

    def rows(self, picks: Sequence[int], *, located: bool = False, filtered: bool = True) -> DataFrame:
        if not (filtered and self.table.where):
            return self._parsed(picks, located)
        condition = condition_for(self.table, self.columns)
        parsed = self._parsed([*picks, *condition.columns.values()], located)
        borrowed = slice(len(picks), len(picks) + len(condition.columns))
        # No name that `where` can spell by accident.
        names = [f"kmfc {name}" for name in parsed.columns]
        names[borrowed] = condition.columns
        fault = F.expr(f"if(`kmfc fault` = 0 and {condition.undecided}, {Form.UNDECIDED}, `kmfc fault`)")
        kept = parsed.toDF(*names).withColumn("kmfc fault", fault).where(f"`kmfc fault` > 0 or {condition.sql}")
        return kept.toDF(*parsed.columns).drop(*parsed.columns[borrowed])

    def _inspect(self, format: str, table: Table, wanted: Collection[str], label: str) -> tuple[str, Layout]:
        if format == "json":
            keys = self._lines.selectExpr("explode(json_object_keys(value))").distinct().limit(4 * MAX_COLUMNS)
            names = tuple(sorted(key for (key,) in keys.collect()))
            if not names:
                raise JobError(f"{label} is empty or not JSON Lines, which has one whole object on each line.")
            return format, Layout(names, None, len(names))

        head = self._head(table.encoding)
        if not "".join(head).strip():
            raise JobError(f"{label} is empty.")
        if format != "edgelist":
            in_file = [name for name in wanted if fold(name) not in map(fold, self._folder_columns)]
            layout = csv_layout(head, in_file, table.separator)
            if format == "csv" or not isinstance(table, Edges) or _is_named(table, layout):
                return "csv", layout
        assert isinstance(table, Edges)
        layout = edge_list_layout(head, table.separator)
        width = layout.width or 2 + bool(table.weight)
        if width not in (2, 3) or (table.weight and width == 2):
            raise JobError(
                f"{label} starts with a record of {width} field{'s' * (width > 1)}, but an edge list has "
                f"{'three, with the weight' if table.weight else 'two or three'}: "
                'set `separator` or `encoding`, or format = "csv" if it has a header.'
            )
        return "edgelist", replace(
            layout, columns=(table.source, table.target, table.weight or "")[:width], width=width
        )

    def _head(self, encoding: str | None) -> list[str]:
        starts = self._lines.where("_metadata.file_block_start = 0")
        cut = starts.selectExpr("_metadata.file_path", f"substring(cast(value as binary), 1, {_HEAD_LINE_BYTES})")
        for _, rows in groupby(cut.limit(HEAD_LINES).collect(), key=lambda row: row[0]):
            head = list(decode_lines((bytes(line) + b"\n" for _, line in rows), encoding))[:HEAD_LINES]
            if "".join(head).strip():
                return head
        return []

    def _parsed(self, picks: Sequence[int], located: bool) -> DataFrame:
        """A large file is read in parts, each taken to start at a record.

        Where that is wrong, as in the middle of a quoted field, some part reports a fault. The located read, which
        follows every fault, brings each file's lines together and has the last word.
        """
        in_file = len(self.layout.columns)
        recipe = Recipe(self.format, self.layout, tuple(pick for pick in picks if pick < in_file), self.table.separator)
        constants = {slot: f"folder{pick - in_file}" for slot, pick in enumerate(picks) if pick >= in_file}
        carried = [f"cast({quoted(name)} as string) as folder{i}" for i, name in enumerate(self._folder_columns)]
        schema = [f"c{slot} string" for slot in range(len(picks))] + ["fault int"]
        if located or "\n".encode(self.table.encoding or "utf-8") != b"\n":
            ordered = self._lines.selectExpr(
                _LINE,
                "xxhash64(_metadata.file_path) as part",
                "true as from_start",
                "true as to_end",
                "_metadata.file_name as file",
                "_metadata.file_block_start as start",
                "monotonically_increasing_id() as position",
                *carried,
            )
            tasks = min(len(self._lines.inputFiles()), _MOST_TASKS)
            parts = ordered.repartition(tasks, "part").sortWithinPartitions("part", "start", "position")
        else:
            parts = self._lines.selectExpr(
                _LINE,
                "xxhash64(_metadata.file_path, _metadata.file_block_start) as part",
                "_metadata.file_block_start = 0 as from_start",
                "_metadata.file_block_length = _metadata.file_size as to_end",
                *carried,
            )
        parse = partial(_parse, recipe=recipe, encoding=self.table.encoding, constants=constants, located=located)
        return parts.mapInArrow(parse, ", ".join(schema + ["file string", "line long"] * located))


def _is_named(edges: Edges, layout: Layout) -> bool:
    ends = [edges.source, edges.target]
    return ends != [Edges.source, Edges.target] or all(matching(ends, layout.columns))


def _parse(
    batches: Iterator[pa.RecordBatch],
    recipe: Recipe,
    encoding: str | None,
    constants: Mapping[int, str],
    located: bool,
) -> Iterator[pa.RecordBatch]:
    runs = chain.from_iterable(map(_cut_between_parts, batches))
    for _, group in groupby(runs, key=lambda run: run["part"][0].as_py()):
        first = next(group)
        facts = first.slice(0, 1).to_pylist()[0]
        lines = decode_lines((_joined(run["line"]) for run in chain([first], group)), encoding)
        for cells, faults, numbers in read_records(
            lines, recipe, from_start=facts["from_start"], to_end=facts["to_end"]
        ):
            columns = [*cells, pa.array(faults)]
            for slot, name in constants.items():
                columns.insert(slot, pa.repeat(pa.scalar(facts[name], pa.string()), len(faults)))
            if located:
                columns += [pa.repeat(facts["file"], len(faults)), pa.array(numbers)]
            yield pa.RecordBatch.from_arrays(columns, [str(slot) for slot in range(len(columns))])


def _cut_between_parts(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
    bounds = [0, *(np.flatnonzero(np.diff(batch["part"].to_numpy())) + 1), len(batch)]
    return [batch.slice(start, end - start) for start, end in pairwise(bounds) if end > start]


def _joined(lines: pa.Array) -> bytes:
    as_one = pa.ListArray.from_arrays([0, len(lines)], lines.cast(pa.binary()))
    return pc.binary_join(as_one, b"\n")[0].as_py() + b"\n"
