"""Parquet and ORC files, of which Spark would take one file's columns for those of all."""

import io
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from kmfc_spark.errors import JobError
from kmfc_spark.input import listing
from kmfc_spark.input.source import FrameSource, quoted
from kmfc_spark.job.settings import Table
from kmfc_spark.spark.bridge import has_jvm
from kmfc_spark.storage import files

_NANOS_AS_LONG = "spark.sql.legacy.parquet.nanosAsLong"
_UNKNOWN_TYPE = "PARQUET_TYPE_(ILLEGAL|NOT_SUPPORTED|NOT_RECOGNIZED)|Illegal Parquet type|Parquet type not"
_CANNOT_MERGE = "CANNOT_MERGE|Failed (to )?merg"
# A footer of the 5,000 columns that a job may list fits many times.
_FOOTER_BYTES = 2**24


class ColumnarSource(FrameSource):
    file_column = "_metadata.file_path"

    def __init__(self, spark: SparkSession, format: str, table: Table, label: str, cleanup: ExitStack) -> None:
        self._spark, self._cleanup, self.format, self.types_differ = spark, cleanup, format, False
        pattern = listing.pattern(label)
        try:
            frame = self._load(pattern, mergeSchema=True)
        except (PySparkException, Py4JJavaError) as error:
            if not re.search(_CANNOT_MERGE, str(error)):
                raise
            # It may be a column that the job does not list.
            frame, self.types_differ = self._load(pattern), True
        # A DataFrame keeps the list of files that it was made with, except over Spark Connect.
        super().__init__(frame, format, table, label, is_fixed=has_jvm(spark))
        self.files = frame.inputFiles()
        self.folder_columns = listing.folder_values(self.files).keys() & set(self.columns)

    def check_parts(self, rows: DataFrame, picks: Sequence[int], nullable: Sequence[int]) -> None:
        """Refuse files that lack a column in use, or store it otherwise, and keep only those that `rows` are from.

        `rows` are located, and have the columns at `picks`. Only where a column is wholly null can a file lack it.
        """
        counts = (f"count(c{slot})" for slot, pick in enumerate(picks) if pick in nullable and not self.types_differ)
        found = rows.groupBy("file").agg(F.expr(f"array_min(array(1, {', '.join([*counts, '1'])}))")).collect()
        self.files = [file for file, _ in found]
        in_files = [pick for pick in picks if self.columns[pick] not in self.folder_columns]
        for file in sorted(file for file, fewest in found if self.types_differ or not fewest):
            own = {field.name.lower(): field.dataType for field in self._load(listing.escaped(file)).schema}
            for pick in in_files:
                name, usual = self.columns[pick], self.types[pick]
                if not _is_alike(own.get(name.lower()), usual):
                    fault = (
                        f"stores `{name}` in another type than" if name.lower() in own else f"lacks `{name}`, unlike"
                    )
                    file_name = unquote(file.rpartition("/")[2])
                    raise JobError(f"{self.label}: {file_name} {fault} other files. Give every file the same columns.")

    def _load(self, pattern: str, **options: bool) -> DataFrame:
        try:
            frame = listing.load(self._spark, self.format, pattern, None, **options)
        except (PySparkException, Py4JJavaError) as error:
            if not re.search(_UNKNOWN_TYPE, str(error)):
                raise
            return self._load_by_footer(pattern)
        # With nanoseconds allowed, Spark takes them for plain numbers.
        is_allowed = self.format == "parquet" and self._spark.conf.get(_NANOS_AS_LONG, "false") == "true"
        return self._load_by_footer(pattern) if is_allowed else frame

    def _load_by_footer(self, pattern: str) -> DataFrame:
        """For files with a type that Spark refuses, such as the nanoseconds that pandas writes."""
        schema, self.types_differ = self._first_schema(pattern), True
        nanos = {field.name for field in schema if pa.types.is_timestamp(field.type) and field.type.unit == "ns"}
        if nanos and self._spark.conf.get(_NANOS_AS_LONG, "false") != "true":
            self._spark.conf.set(_NANOS_AS_LONG, "true")
            self._cleanup.callback(self._spark.conf.unset, _NANOS_AS_LONG)
        fields = [T.StructField(f.name, T.LongType() if f.name in nanos else _spark_type(f.type)) for f in schema]
        frame = listing.load(self._spark, "parquet", pattern, T.StructType(fields))
        time = "timestamp_ntz'1970-01-01 00:00:00' + ({} div 1000) * interval '0.000001' second"
        return frame.withColumns({name: F.expr(time.format(quoted(name))) for name in nanos}) if nanos else frame

    def _first_schema(self, pattern: str) -> pa.Schema:
        first = min(listing.load(self._spark, "binaryFile", pattern).inputFiles())
        if listing.on_this_disk(first) or has_jvm(self._spark):
            parent, _, name = unquote(first).rpartition("/")
            return pq.read_schema(io.BytesIO(files.folder(self._spark, parent).read_end(name, _FOOTER_BYTES)))
        content = self._spark.read.format("binaryFile").load(listing.escaped(first))
        footer = content.selectExpr(f"substring(content, -least(int(length), {_FOOTER_BYTES}))").collect()[0][0]
        return pq.read_schema(io.BytesIO(footer))


def _spark_type(stored: pa.DataType) -> T.DataType:
    """A type that Spark lacks becomes one that no role takes, so that it is never read."""
    stored = stored.value_type if pa.types.is_dictionary(stored) else stored
    if pa.types.is_unsigned_integer(stored):
        return (
            T.DecimalType(20)
            if stored.bit_width == 64
            else _spark_type(pa.type_for_alias(f"int{2 * stored.bit_width}"))
        )
    with suppress(TypeError):
        if not (
            pa.types.is_nested(stored)
            or pa.types.is_time(stored)
            or pa.types.is_duration(stored)
            or stored == pa.null()
        ):
            return from_arrow_type(stored, prefer_timestamp_ntz=True)
    return T.ArrayType(T.BinaryType())


def _is_alike(own: T.DataType | None, usual: T.DataType) -> bool:
    """Spark widens a number where it can, and fails where it cannot."""
    return own == usual or any(
        isinstance(own, kind) and isinstance(usual, kind) for kind in (T.IntegralType, T.FloatType | T.DoubleType)
    )
