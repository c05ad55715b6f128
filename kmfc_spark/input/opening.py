"""Opens the table that a job's [nodes] or [edges] names, in whichever format it has."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import NumericType, StringType, StructField, StructType

from kmfc_spark.errors import JobError
from kmfc_spark.input.source import FrameSource, Source
from kmfc_spark.input.text.source import TextSource
from kmfc_spark.input.versions import VERSIONED, pinned, provider_of
from kmfc_spark.job.names import suggestion
from kmfc_spark.job.settings import Edges, Table
from kmfc_spark.spark.failures import known_cause
from kmfc_spark.storage import files

_FORMATS = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("csv", "tsv"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("edges", "edgelist", "el"), "edgelist"),
    "orc": "orc",
    "txt": "text",
}

# What in a failed Spark job points at the input. Anything else is the cluster's trouble, and passes.
_OUT_OF_REACH = "AccessDenied|AccessControl|Permission denied|UnsupportedFileSystem|FileSystem not found|NoSuchBucket"
_BAD_CONTENT = {
    "SQLSTATE: 22|CAST_INVALID_INPUT|CANNOT_PARSE_TIMESTAMP|INVALID_FORMAT|DIVIDE_BY_ZERO|_OVERFLOW": (
        "a value fails in `where`, or in the query behind the table. Convert it as in try_cast(age as double) >= 18"
    ),
    "FileNotFoundException|FILE_NOT_EXIST|NoSuchFile": "a file was removed meanwhile, or an executor cannot see it",
    "COLUMN_DATA_TYPE_MISMATCH|SchemaColumnConvertNotSupported": "its files store one column in different types",
    "not a Parquet file|Malformed ORC|FILE_FOOTER|not read footer|ParquetDecoding|ChecksumException|ZipException|"
    "Unexpected end of input stream|not a gzip file|incorrect header check": (
        "a file is damaged, cut short or in another format. Check it, or set `format`"
    ),
}


def open_source(spark: SparkSession, table: Table, wanted: Collection[str], frame: DataFrame | None = None) -> Source:
    """`wanted` has column names by which a header is known. A `frame` replaces the table's path."""
    section = "edges" if isinstance(table, Edges) else "nodes"
    if frame is not None:
        if frame.isStreaming:
            raise JobError(f"The {section} DataFrame is a stream: pass one snapshot of it.")
        return FrameSource(frame, "frame", table, f"The {section} DataFrame")
    label = table.table or table.path
    if not label:
        raise JobError(f"[{section}] needs a `path` or a `table`.")
    with explained(label):
        format = provider_of(spark, label) if table.table else _format_at(spark, label, table)
        if format in VERSIONED:
            return FrameSource(pinned(spark, table, format), format, table, label, is_fixed=True)
        if table.version is not None or table.as_of:
            raise JobError(f"{label} is not a Delta or Iceberg table, so it takes no `version` or `as_of`.")
        if table.table:
            return FrameSource(spark.table(label), "table", table, label)
        if format in ("parquet", "orc"):
            # A DataFrame keeps the list of files that it was made with, except over Spark Connect.
            return FrameSource(_load(spark, format, label), format, table, label, is_fixed=hasattr(spark, "_jsc"))
        if format == "edgelist" and section == "nodes":
            raise JobError(f"{label} is named like an edge list: set `format` under [nodes].")
        return TextSource(_load(spark, "text", label), format, table, wanted, label)


@contextmanager
def explained(label: str) -> Iterator[None]:
    """Turn Spark's errors about a table into one line. Those of a running job can quote a row, so none is repeated."""
    try:
        yield
    except AnalysisException as error:
        first_line = re.split(r"\n|; line \d| SQLSTATE", str(error).strip())[0]
        raise JobError(f"{label} cannot be read: {first_line}") from error
    except (PySparkException, Py4JJavaError, OSError) as error:
        message = str(error)
        reason = known_cause(error) if re.search(_OUT_OF_REACH, message) else None
        if reason := reason or next((why for sign, why in _BAD_CONTENT.items() if re.search(sign, message)), None):
            raise JobError(f"{label} cannot be read: {reason}.") from None
        raise


def _format_at(spark: SparkSession, path: str, table: Table) -> str:
    # Read as plain Parquet, a table's folder would bring back its deleted rows.
    found = _table_format_at(spark, path) if files.is_local(path) or hasattr(spark, "_jsc") else None
    if found and table.format not in (None, found):
        raise JobError(f'{path} is a {found.title()} table: remove `format`, or set it to "{found}".')
    if known := found or table.format:
        return known
    if not files.is_local(path) and not hasattr(spark, "_jsc"):
        raise JobError(f"Over Spark Connect, the format of {path} cannot be told: set `format`.")
    names = [path] if os.path.isfile(path) else spark.read.text(_pattern(path)).inputFiles()
    if not names:
        raise JobError(f"{path} holds no data files.")
    formats = {_FORMATS.get(re.sub(r"\.(gz|bz2)$", "", name.lower()).rpartition(".")[2]) for name in names}
    if len(formats) > 1:
        raise JobError(f"{path} holds files of several kinds: pick one with a pattern such as {path}/*.csv.")
    if (format := formats.pop()) is None:
        raise JobError(f"The name of {path} does not tell its format: set `format`. Save a spreadsheet as CSV first.")
    return format


def _table_format_at(spark: SparkSession, path: str) -> str | None:
    folder = files.folder(spark, path)
    if files.is_local(path):
        is_folder = os.path.isdir(folder.path)
    else:
        system, location = files.hadoop_path(folder)
        is_folder = system.isDirectory(location)
    if not is_folder:
        return None
    if (folder / ".hoodie").entries():
        raise JobError(f"{path} is a Hudi table: name it with `table`, or pass it as a DataFrame.")
    if (folder / "_delta_log").entries():
        return "delta"
    with suppress(NotADirectoryError):
        if any(name.endswith(".metadata.json") for name in (folder / "metadata").entries()):
            return "iceberg"
    return None


def _pattern(path: str) -> str:
    """The path for Spark. In the part of a local path that exists, brackets and stars are only characters."""
    if not files.is_local(path):
        return path
    local = files.local_path(path)
    existing = next(place for place in (local, *local.parents) if os.path.exists(place))
    rest = local.relative_to(existing)
    if rest == Path():
        if local.name.startswith(("_", ".")) and local.is_file():
            raise JobError(f"Spark skips {path}, as its name starts with `{local.name[0]}`: rename it.")
        return files.folder(None, existing).pattern
    if not re.search(r"[*?\[{]", str(rest)):
        neighbours = os.listdir(existing) if existing.is_dir() and os.access(existing, os.R_OK) else []
        raise JobError(f"{path} does not exist.{suggestion(rest.parts[0], neighbours)}")
    return f"{files.folder(None, existing).pattern}/{rest}"


def _load(spark: SparkSession, format: str, path: str) -> DataFrame:
    # A session may be set to skip damaged and vanished files, which would lose rows.
    reader = spark.read.format(format).options(ignoreCorruptFiles=False, ignoreMissingFiles=False, lineSep="\n")
    frame = reader.load(_pattern(path))
    # Spark reads a folder named zip=01234 as the number 1234.
    folders = {step for file in frame.inputFiles() for step in file.split("/")[:-1] if "=" in step}
    altered = {
        unquote(unquote(name))
        for name, _, value in (step.partition("=") for step in folders)
        if not re.fullmatch(r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__", value)
    }
    fields = [
        StructField(field.name, StringType())
        if field.name in altered and isinstance(field.dataType, NumericType)
        else field
        for field in frame.schema
    ]
    return frame if fields == frame.schema.fields else reader.schema(StructType(fields)).load(_pattern(path))
