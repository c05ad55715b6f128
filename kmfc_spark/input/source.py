"""A table that is open for reading, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType

from kmfc_spark.job.settings import Table


class Source(ABC):
    format: str
    # Every cell is a trimmed string or null, and a record can have a fault.
    is_text = False
    # Reading it again is cheap and gives the same rows, so it needs no cache.
    is_fixed = False
    may_use_decimal_comma = False
    # Appended to the error for a column that is not there.
    header_hint = ""

    def __init__(self, table: Table, label: str, columns: Sequence[str], types: Sequence[DataType]) -> None:
        self.table = table
        self.label = label
        self.columns = columns
        self.types = types

    @abstractmethod
    def rows(self, picks: Sequence[int], *, located: bool = False, filtered: bool = True) -> DataFrame:
        """The columns at `picks` as `c0`, `c1`, ..., then `fault` (a `Form`, or 0).

        `located` adds `file` and `line`, which are null where unknown, and may cost more. `filtered` applies `where`.
        """


class FrameSource(Source):
    """A table that Spark reads by itself, or the caller's DataFrame."""

    def __init__(self, frame: DataFrame, format: str, table: Table, label: str, *, is_fixed: bool = False) -> None:
        fields = frame.schema.fields
        super().__init__(table, label, [field.name for field in fields], [field.dataType for field in fields])
        self._frame = frame
        self.format = format
        # `where` may ask for the time, or for a random sample.
        self.is_fixed = is_fixed and not table.where

    def rows(self, picks: Sequence[int], *, located: bool = False, filtered: bool = True) -> DataFrame:
        frame = self._frame.where(self.table.where) if filtered and self.table.where else self._frame
        names = [f"column{position}" for position in range(len(self.columns))]
        selected = [f"column{pick} as c{slot}" for slot, pick in enumerate(picks)] + ["0 as fault"]
        if located:
            has_files = self.format in ("parquet", "orc")
            frame = frame.selectExpr("*", "_metadata.file_name" if has_files else "cast(null as string)")
            names.append("file")
            selected += ["file", "cast(null as long) as line"]
        # Renaming by position keeps the user's column names out of SQL.
        return frame.toDF(*names).selectExpr(*selected)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def without_missing(cell: str, table: Table) -> str:
    """SQL for a cell that is null where it holds one of the table's words for a missing value."""
    # In hexadecimal, the user's words stay words.
    words = ", ".join(f"string(x'{word.encode().hex()}')" for word in table.missing)
    return f"if(string({cell}) in ({words}), null, {cell})" if words else cell
