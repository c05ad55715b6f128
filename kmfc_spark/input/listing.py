"""The files behind a path: which they are, whether they belong to a lake table, and whether they have changed.

Only Spark's readers are asked, so all of it works on any file system and over Spark Connect.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from glob import escape, glob
from pathlib import Path
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import NumericType, StringType, StructField, StructType

from kmfc_spark.errors import JobError, KmfcError
from kmfc_spark.job.locations import is_local, local_path
from kmfc_spark.job.names import suggestion
from kmfc_spark.storage import files

# What lies in the root folder of each kind of table.
_MARKS = {"hudi": ".hoodie/hoodie.propertie[s]", "delta": "_delta_log/*[0-9]*", "iceberg": "metadata/*.metadata.json*"}
_DENIED = "AccessDenied|AccessControl|Permission denied|Forbidden|PERMISSION_DENIED|ParentNotDirectory"


def pattern(path: str) -> str:
    """The path for Spark. In the part of a local path that exists, brackets and stars are only characters."""
    if not is_local(path):
        return path
    local = local_path(path)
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


def escaped(uri: str) -> str:
    """The pattern for a file or folder that Spark has listed."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", unquote(uri))


def on_this_disk(uri: str) -> Path | None:
    return local_path(unquote(uri)) if uri.startswith("file:") else None


def folder_values(uris: Sequence[str]) -> Mapping[str, set[str]]:
    """The values in folders such as day=2024-05-31, by name."""
    values = defaultdict(set)
    for step in {step for uri in uris for step in uri.split("/")[:-1] if "=" in step}:
        name, _, value = step.partition("=")
        values[unquote(unquote(name))].add(value)
    return values


def load(
    spark: SparkSession, format: str, pattern: str, schema: StructType | None = None, **options: bool
) -> DataFrame:
    # A session may be set to skip damaged and vanished files, which would lose rows.
    reader = spark.read.format(format).options(
        ignoreCorruptFiles=False, ignoreMissingFiles=False, lineSep="\n", **options
    )
    frame = (reader.schema(schema) if schema else reader).load(pattern)
    # Spark reads a folder named zip=01234 as the number 1234.
    plain = re.compile(r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__")
    altered = {
        name for name, values in folder_values(frame.inputFiles()).items() if not all(map(plain.fullmatch, values))
    }
    fields = [
        StructField(field.name, StringType())
        if field.name in altered and isinstance(field.dataType, NumericType)
        else field
        for field in frame.schema
    ]
    return frame if fields == frame.schema.fields else reader.schema(StructType(fields)).load(pattern)


def table_format_at(spark: SparkSession, folder: str) -> str | None:
    """The format of the lake table whose root this folder is. It is given as a URI, as Spark lists them."""
    return next((format for format, mark in _MARKS.items() if _holds(spark, folder, mark)), None)


def refuse_part_of_table(spark: SparkSession, uris: Sequence[str], label: str) -> None:
    """Read as plain files, a part of a lake table would bring back its deleted rows."""
    for folder in _folders_above(uris):
        if format := table_format_at(spark, folder):
            root = on_this_disk(folder) or unquote(folder)
            raise JobError(
                f"{label} has files of the {format.title()} table {root}, which may hold deleted rows. "
                "Name the table itself, and pick a part of it with `where`."
            )


def _folders_above(uris: Sequence[str]) -> Iterator[str]:
    local = filter(None, map(on_this_disk, uris))
    real = {Path(os.path.realpath(path)).as_uri() for path in local}
    seen = set()
    for parent in sorted({uri.rpartition("/")[0] for uri in {*uris, *real}}):
        while parent.partition(":")[2].strip("/"):
            # Of many folders like day=..., one stands for all.
            if (kind := re.sub("=[^/]*", "=", parent)) not in seen:
                seen.add(kind)
                yield parent
            parent = parent.rpartition("/")[0]


def _holds(spark: SparkSession, folder: str, mark: str) -> bool:
    if path := on_this_disk(folder):
        return bool(glob(f"{escape(str(path))}/{mark}"))
    try:
        return bool(spark.read.format("binaryFile").load(f"{escaped(folder)}/{mark}").inputFiles())
    except (PySparkException, Py4JJavaError) as error:
        if re.search(f"PATH_NOT_FOUND|{_DENIED}", str(error)):
            return False
        raise


class Stamps:
    """The sizes and times of some files, to tell later whether they are still the ones that were read."""

    def __init__(self, spark: SparkSession, uris: Sequence[str], label: str, *, may_vanish: bool) -> None:
        self._spark, self._uris, self._label, self._may_vanish = spark, uris, label, may_vanish
        self._first = self._take()

    def confirm(self) -> None:
        now = self._take()
        changed = sum(now.get(uri, stamp if self._may_vanish else None) != stamp for uri, stamp in self._first.items())
        if changed:
            raise KmfcError(
                f"Nothing was published, as {self._label} was overwritten during the run. "
                "Run the job again on files that stay as they are."
            )

    def _take(self) -> dict[str, tuple[object, ...]]:
        stamps: dict[str, tuple[object, ...]] = {}
        for uri in self._uris:
            if (path := on_this_disk(uri)) and path.exists():
                status = path.stat()
                stamps[uri] = (status.st_size, status.st_mtime_ns, status.st_ino)
        if remote := [escaped(uri) for uri in self._uris if not on_this_disk(uri)]:
            # Spark refuses the whole list if one file is gone, and a catalog may keep its files to itself.
            with suppress(*((PySparkException, Py4JJavaError) if self._may_vanish else (AnalysisException,))):
                found = self._spark.read.format("binaryFile").option("recursiveFileLookup", True).load(remote)
                stamps |= {row[0]: row[1:] for row in found.select("path", "length", "modificationTime").collect()}
        return stamps
