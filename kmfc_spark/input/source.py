"""A table that is open for reading, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType

from kmfc_spark.input.cells.spellings import CONVENTIONS
from kmfc_spark.job.names import matching, position_of
from kmfc_spark.job.settings import Table


class Source(ABC):
    format: str
    # Every cell is a trimmed string or null, and a line may be no record.
    is_text = False
    # Reading it again is cheap and gives the same rows, so it needs no cache.
    is_fixed = False
    has_header = True
    is_header_unclear = False
    # The URIs of its files, where they could be overwritten.
    files: Sequence[str] = ()

    def __init__(self, table: Table, label: str, columns: Sequence[str], types: Sequence[DataType]) -> None:
        self.table = table
        self.label = label
        self.columns = columns
        self.types = types
        self._places: dict[str, list[int]] = {}
        # Whether 1.234 may be a thousand.
        self.doubts_points = table.decimal == ","

    @abstractmethod
    def rows(self, picks: Sequence[int], *, located: bool = False) -> DataFrame:
        """The columns at `picks` as `c0`, `c1`, ..., then `fault`: 0 for a record, else the line's `Form`.

        `located` adds `file` and `line`, which are null where unknown, and may cost more.
        """

    def places(self, name: str) -> list[int]:
        """The columns that a name could mean: by their own names, or else by position."""
        if name not in self._places:
            position = position_of(name)
            by_position = [position] if position is not None and position < len(self.columns) else []
            self._places[name] = matching([name], self.columns)[0] or by_position
        return self._places[name]

    def conventions(self, kind: str) -> Sequence[str]:
        """The ways of writing a number or a date that the job leaves open."""
        given = {"numeric": self.table.decimal, "date": self.table.date_order}.get(kind)
        return [given] if given else CONVENTIONS.get(kind, ())


class FrameSource(Source):
    """A table that Spark reads by itself, or the caller's DataFrame."""

    # SQL for the file that a row is from.
    file_column = "cast(null as string)"

    def __init__(self, frame: DataFrame, format: str, table: Table, label: str, *, is_fixed: bool = False) -> None:
        fields = frame.schema.fields
        super().__init__(table, label, [field.name for field in fields], [field.dataType for field in fields])
        self.frame = frame
        self.format = format
        # `where` may ask for the time, or for a random sample.
        self.is_fixed = is_fixed and not table.where

    def rows(self, picks: Sequence[int], *, located: bool = False) -> DataFrame:
        # Renaming by position keeps the user's column names out of SQL.
        frame, names = self.frame, [f"column{position}" for position in range(len(self.columns))]
        selected = [f"column{pick} as c{slot}" for slot, pick in enumerate(picks)] + ["0 as fault"]
        if located:
            frame, names = frame.selectExpr("*", self.file_column), [*names, "file"]
            selected += ["file", "cast(null as long) as line"]
        return frame.toDF(*names).selectExpr(*selected)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def cached(frame: DataFrame, cleanup: ExitStack) -> DataFrame:
    cleanup.callback(frame.persist().unpersist)
    return frame
