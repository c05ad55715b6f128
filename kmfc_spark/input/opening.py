"""Opens the table that a job's [nodes] or [edges] names, in whichever format it has."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import quote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession

from kmfc_spark.errors import JobError
from kmfc_spark.input import documents, listing
from kmfc_spark.input.columnar import ColumnarSource
from kmfc_spark.input.source import FrameSource, Source
from kmfc_spark.input.text.source import TextSource
from kmfc_spark.input.versions import VERSIONED, pinned, provider_of
from kmfc_spark.job.settings import Edges, Nodes, Table
from kmfc_spark.spark.failures import is_passing, known_cause
from kmfc_spark.storage import files

# By the ending of a file's name. Publishers give text every ending there is, so any other is taken for text.
_FORMATS = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("csv", "tsv"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("edges", "edgelist", "el", "mtx"), "edgelist"),
    **dict.fromkeys(("xlsx", "xlsm", "xls", "ods"), "excel"),
    **dict.fromkeys(("net", "paj"), "pajek"),
    **{format: format for format in ("orc", "graphml", "gml")},
    **dict.fromkeys(("zip", "tar", "tgz", "7z", "xz", "gexf", "xml", "mat", "npz", "rds", "rda", "sav", "avro"), ""),
    "dta": "stata",
}

# What in a failed Spark job points at the input. Anything else is the cluster's trouble, and passes.
_OUT_OF_REACH = "AccessDenied|AccessControl|Permission denied|UnsupportedFileSystem|FileSystem not found|NoSuchBucket"
_BAD_CONTENT = {
    "Relative path in absolute URI|Pathname .* is not a valid DFS": "Hadoop takes no colon in a name. Rename it",
    "SQLSTATE: 22|CAST_INVALID_INPUT|CANNOT_PARSE_TIMESTAMP|INVALID_FORMAT|DIVIDE_BY_ZERO|_OVERFLOW": (
        "a constant in `where`, or a value in the query behind the table, cannot be converted. Use try_cast"
    ),
    "FileNotFoundException|FILE_NOT_EXIST|NoSuchFile": "a file was removed meanwhile, or an executor cannot see it",
    "COLUMN_DATA_TYPE_MISMATCH|SchemaColumnConvertNotSupported": "its files store one column in different types",
    "not a Parquet file|Malformed ORC|FILE_FOOTER|not read footer|ParquetDecoding|ChecksumException|ZipException|"
    "Unexpected end of input stream|not a gzip file|incorrect header check": (
        "a file is damaged, cut short or in another format. Check it, or set `format`"
    ),
}


def open_source(
    spark: SparkSession, table: Table, wanted: Collection[str], cleanup: ExitStack, frame: DataFrame | None = None
) -> Source:
    """`wanted` has column names by which a header is known. A `frame` replaces the table's path."""
    section = "edges" if isinstance(table, Edges) else "nodes"
    if frame is not None:
        if frame.isStreaming:
            raise JobError(f"The {section} DataFrame is a stream: pass one snapshot of it.")
        return _with_files(FrameSource(frame, "frame", table, f"The {section} DataFrame"))
    label = table.table or table.path
    if not label:
        raise JobError(f"[{section}] needs a `path` or a `table`.")
    with explained(label):
        format = provider_of(spark, label) if table.table else format_at(spark, label, table.format)
        if format in VERSIONED and (frame := pinned(spark, table, format)) is not None:
            return FrameSource(frame, format, table, label, is_fixed=True)
        if table.version is not None or table.as_of:
            raise JobError(f"{label} is not a Delta or Iceberg table, so it takes no `version` or `as_of`.")
        source: Source
        if table.table:
            source = _with_files(FrameSource(spark.table(label), "table", table, label))
        elif format in ("parquet", "orc"):
            source = ColumnarSource(spark, format, table, label, cleanup)
        elif format in documents.FORMATS:
            listing.pattern(label)
            return documents.DocumentSource(spark, format, table, wanted, label)
        elif format == "edgelist" and isinstance(table, Nodes):
            raise JobError(f"{label} is named like an edge list: set `format` under [nodes].")
        else:
            return TextSource(listing.load(spark, "text", listing.pattern(label)), format, table, wanted, label)
        if format in ("parquet", "orc", "hive"):
            listing.refuse_part_of_table(spark, source.files, label)
        return source


def _with_files(source: FrameSource) -> FrameSource:
    # Some platforms do not tell a table's files.
    with suppress(PySparkException, Py4JJavaError):
        source.files = source.frame.inputFiles()
    return source


@contextmanager
def explained(label: str) -> Iterator[None]:
    """Turn Spark's errors about a table into one line. Those of a running job can quote a row, so none is repeated."""
    try:
        yield
    except AnalysisException as error:
        first_line = re.split(r"\n|; line \d| SQLSTATE", str(error).strip())[0]
        raise JobError(f"{label} cannot be read: {first_line}") from error
    except (PySparkException, Py4JJavaError, OSError) as error:
        if is_passing(error):
            raise
        message = str(error)
        reason = known_cause(error) if re.search(_OUT_OF_REACH, message) else None
        if reason := reason or next((why for sign, why in _BAD_CONTENT.items() if re.search(sign, message)), None):
            raise JobError(f"{label} cannot be read: {reason}.") from None
        raise


def format_at(spark: SparkSession, path: str, given: str | None) -> str:
    # Read as plain Parquet, a table's folder would bring back its deleted rows.
    found = listing.table_format_at(spark, quote(files.uri(path), safe="/:@="))
    if found == "hudi":
        raise JobError(f"{path} is a Hudi table: name it with `table`, or pass it as a DataFrame.")
    if found and given not in (None, found):
        raise JobError(f'{path} is a {found.title()} table: remove `format`, or set it to "{found}".')
    if known := found or given:
        return known
    names = [path] if os.path.isfile(path) else spark.read.text(listing.pattern(path)).inputFiles()
    if not names:
        raise JobError(f"{path} holds no data files.")
    formats = {_FORMATS.get(re.sub(r"\.(gz|bz2)$", "", name.lower()).rpartition(".")[2], "text") for name in names}
    if len(formats) > 1:
        raise JobError(f"{path} holds files of several kinds: pick one with a pattern such as {path}/*.csv.")
    if not (format := formats.pop()):
        raise JobError(f"{path} is an archive, or in a format that kmfc does not read: unpack it, or save it as CSV.")
    return format
