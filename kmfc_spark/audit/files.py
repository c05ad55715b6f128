"""A release has only the format's files, and each has exactly its columns: anything more could identify someone.

Spark is never asked what a file holds. It believes a note in the footer, and skips files whose names start with _.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql.types import ArrayType, BooleanType, DataType, DateType, DoubleType, IntegerType, LongType, StringType
from pyspark.sql.types import StructField as Field
from pyspark.sql.types import StructType as Schema

from kmfc_spark.audit.batches import map_batches
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.release.manifest import Promise
from kmfc_spark.release.readme import README
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.lock import LOCK
from kmfc_spark.storage.publishing import UNFINISHED
from kmfc_spark.storage.release import MANIFEST

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Each column's name, and the types that it may have.
Expected = Sequence[tuple[str, Sequence[DataType]]]

LONG, DOUBLE = [LongType()], [DoubleType()]
_KINDS: Mapping[str, Sequence[DataType]] = {
    "numeric": LONG + DOUBLE,
    "date": [DateType()],
    "categorical": [StringType()],
}
_PLAIN_TYPES = {
    pa.bool_(): BooleanType(),
    pa.int32(): IntegerType(),
    pa.int64(): LongType(),
    pa.float64(): DoubleType(),
    pa.date32(): DateType(),
    pa.string(): StringType(),
    pa.large_string(): StringType(),
}
# A lock holds one word.
_MARKER_BYTES = 4
# A task costs as much to start as some 50,000 cells do to check.
CELLS_A_TASK = 1_000_000
# As longs, they take 32 MB.
_CELLS_AT_ONCE = 4_000_000
_MISS_NO_FILE = {"ignoreCorruptFiles": False, "ignoreMissingFiles": False}
_PART = re.compile(r"part-[\w.-]+\.parquet")


class Table(NamedTuple):
    frame: DataFrame
    rows: int
    folder: Folder

    def contents(self) -> DataFrame:
        """A row for each file, with its bytes."""
        reader = self.folder.spark.read.format("binaryFile").options(**_MISS_NO_FILE)
        files = reader.load(self.folder.pattern).select("content")
        return files if self.rows * len(self.frame.columns) > CELLS_A_TASK else files.coalesce(1)


def node_columns(promise: Promise) -> Expected:
    has_synthetic = promise.format_version > 1
    expected: list[tuple[str, Sequence[DataType]]] = [("id", LONG), ("cluster", LONG)]
    for role in promise.columns.quasi_identifiers:
        is_set = not (role.is_range or role.hierarchy)
        types = [ArrayType(StringType())] if is_set else _KINDS["categorical" if role.hierarchy else role.kind]
        expected += [(name, types) for name in role.row_names]
        expected += [(role.synthetic_name, _KINDS[role.kind])] if has_synthetic else []
    for role in promise.columns.sensitive:
        band = role.row_names if role.is_range and has_synthetic else ()
        expected += [(name, _KINDS[role.kind]) for name in (*band, role.name)]
    expected += [(role.synthetic_name, _KINDS[role.kind]) for role in promise.columns.synthetic]
    return expected + [(f"{name}_synthetic", [ArrayType(StringType())]) for name in promise.columns.lists]


def edge_columns(promise: Promise) -> Expected:
    weights = ["weight_min", "weight_max", "weight"][: 2 if promise.format_version == 1 else 3]
    return [("src", LONG), ("dst", LONG), *((name, DOUBLE) for name in weights if promise.columns.weights)]


def check_contents(release: Folder, promise: Promise, faults: Faults, *, is_staged: bool) -> None:
    """Spark's bookkeeping in a staged table is let be, as publishing copies the Parquet files alone."""
    tables = ["nodes", "edges"] if promise.columns.edges else ["nodes"]
    own = {*tables, MANIFEST, *([README] if promise.format_version > 1 else [])}
    for name in _strangers(release):
        if name not in own:
            faults.add(f"Files: {name!r} is no part of a release")
    for table in tables:
        for name in _strangers(release / table):
            if not (_PART.fullmatch(name) or (is_staged and name.startswith(("_", ".")))):
                faults.add(f"Files: {f'{table}/{name}'!r} is no part of a release")


def _strangers(folder: Folder) -> Iterator[str]:
    """All names, but for markers and Hadoop's checksums, whose size shows that they hold nothing else."""
    sizes = {name: entry.size for name, entry in folder.entries().items()}
    checksums = {f".{name}.crc": 8 + 4 * math.ceil(size / 512) for name, size in sizes.items()}
    for name, size in sizes.items():
        is_marker = (
            size <= _MARKER_BYTES
            and (name in ("_SUCCESS", UNFINISHED) or name.startswith(LOCK))
            and not _holds_more(folder, name)
        )
        if not is_marker and checksums.get(name) != size:
            yield name


def _holds_more(folder: Folder, name: str) -> bool:
    """On some stores a folder has a size of 0 too. A file lists as itself, or not at all."""
    try:
        return bool((folder / name).entries().keys() - {name})
    except NotADirectoryError:
        return False


def open_table(folder: Folder, expected: Expected | None, faults: Faults) -> Table | None:
    """The table, if all its files have one schema, and that is the expected one. None expects any."""
    schemas, rows, title = [], 0, folder.path.rpartition("/")[2]
    for name in filter(_PART.fullmatch, folder.entries()):
        try:
            footer = _footer(folder, name)
        except (pa.ArrowException, OSError):
            faults.add(f"Files: {f'{title}/{name}'!r} cannot be read as Parquet")
            return None
        rows += footer.num_rows
        schemas.append(tuple((field.name, _spark_type(field.type)) for field in footer.schema.to_arrow_schema()))
    lines = {line for schema in set(schemas) for line in _misfits(title, schema, expected)} if expected else set()
    if not lines and len(set(schemas)) != 1:
        lines.add(f"Files: {title} has {'files whose columns differ' if schemas else 'no Parquet file'}")
    for line in lines:
        faults.add(line)
    if lines:
        return None
    reader = folder.spark.read.schema(Schema([Field(name, kind) for name, kind in schemas[0] if kind]))
    reader = reader.options(**_MISS_NO_FILE, datetimeRebaseMode="CORRECTED")
    return Table(whole_if_small(reader.parquet(folder.pattern), rows), rows, folder)


def whole_if_small(frame: DataFrame, rows: int) -> DataFrame:
    """Spark joins and groups a single partition without a shuffle, and shuffles are most of what small tables cost."""
    return frame.coalesce(1) if rows * len(frame.columns) <= CELLS_A_TASK else frame


def by_key(frame: DataFrame, key: str, tasks: int) -> DataFrame:
    """Equal keys in one partition. With a task for each CELLS_A_TASK, a partition always fits in memory."""
    return frame.repartition(tasks, key) if tasks > 1 else frame.coalesce(1)


def map_files(
    table: Table, names: Sequence[str], function: Callable[[pa.RecordBatch], Iterable[pa.RecordBatch]], schema: str
) -> DataFrame:
    """`function` is given the named columns of a stretch of one file. It is quick, as no row passes through Java."""

    def read(files: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        for content in files["content"]:
            file = pq.ParquetFile(pa.BufferReader(content.as_buffer()))
            for rows in filter(len, file.iter_batches(_CELLS_AT_ONCE // len(names), columns=names, use_threads=False)):
                yield from function(rows.select(names))

    return map_batches(table.contents(), read, schema)


def _footer(folder: Folder, name: str) -> pq.FileMetaData:
    """A Parquet file ends with its footer, the footer's length in four bytes, and four more."""
    length = int.from_bytes(folder.read_end(name, 8)[:4], "little")
    return pq.read_metadata(pa.BufferReader(folder.read_end(name, length + 8)))


def _spark_type(kind: pa.DataType) -> DataType | None:
    if pa.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return ArrayType(StringType()) if _spark_type(kind.value_type) == StringType() else None
    return _PLAIN_TYPES.get(kind)


def _misfits(title: str, found: Sequence[tuple[str, DataType | None]], expected: Expected) -> Iterator[str]:
    allowed, names = dict(expected), [name for name, _ in found]
    for name, kind in found:
        if name not in allowed:
            yield f"Format: {title} has an extra column, {name!r}"
        elif kind not in allowed[name]:
            yield f"Format: {name!r} in {title} is not {' or '.join(kind.simpleString() for kind in allowed[name])}"
    for name in allowed.keys() - set(names):
        yield f"Format: {title} lacks the column {name!r}"
    if len({name.lower() for name in names}) < len(names) or len(allowed) < len(expected):
        yield f"Format: {title} has two columns of one name"
    elif set(names) == allowed.keys() and names != list(allowed):
        yield f"Format: the columns of {title} are out of order"
