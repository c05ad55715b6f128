"""One table of a job, from its open source to checked and typed rows."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells.fields import IDS, Field, field_for, typed
from kmfc_spark.input.cells.forms import Form
from kmfc_spark.input.cells.survey import Survey, settle
from kmfc_spark.input.columnar import ColumnarSource
from kmfc_spark.input.columns import Wanted
from kmfc_spark.input.listing import Stamps
from kmfc_spark.input.source import Source, cached

_COUNTED_LINES = {
    Form.HEADER: "header_lines",
    Form.COMMENT: "comment_lines",
    Form.BLANK: "blank_lines",
    Form.OUTSIDE_WHERE: "rows_outside_where",
}


class Typed(NamedTuple):
    frame: DataFrame
    rows: int
    # For nodes: whether some id may have more than one row.
    has_repeats: bool = False
    nan_cells: int = 0
    # A text file's lines that are no record, by kind.
    other_lines: Mapping[str, int] = {}


class OpenTable:
    """The caches that it makes last until `cleanup` ends."""

    def __init__(self, spark: SparkSession, source: Source, wanted: Sequence[Wanted], cleanup: ExitStack) -> None:
        self.source, self.wanted, self._cleanup = source, wanted, cleanup
        self._fields = _fields(source, wanted)
        self._condition = None
        if source.table.where:
            # Its parser takes a while to import.
            from kmfc_spark.input.cells.conditions import Condition

            self._condition = Condition(source, {column.pick: column.role for column in wanted})
        if isinstance(source, ColumnarSource) and len(source.files) > 1:
            self._check_parts(source)
        # The files of a DataFrame or a catalog's table are cached, and may be far more than it reads.
        self.stamps = Stamps(spark, source.files, source.label, may_vanish=source.format in ("frame", "table"))

    def read(self) -> Typed:
        """Raises a JobError that lists every problem. The frame keeps giving the rows that were checked."""
        found = None
        with suppress(JobError), ExitStack() as first_try:
            found = self._surveyed(False, first_try)
            self._cleanup.push(first_try.pop_all())
        # Slower, but it knows files and lines, and it reads a quoted field that spans two parts of a file.
        found = found or self._surveyed(True, self._cleanup)
        rows = found.lines[Form.RECORD].cells if Form.RECORD in found.lines else 0
        if self.wanted[0].role == "edge end":
            self._refuse_unlike_ends(found, rows)
        columns = zip(self.wanted, found.fields, found.columns, strict=True)
        selected = (f"{typed(field, forms)} as {column.alias}" for column, field, forms in columns)
        return Typed(
            found.rows.where("fault = 0").selectExpr(*selected),
            rows,
            has_repeats=found.distinct_ids < rows,
            nan_cells=sum(forms[Form.NAN].cells for forms in found.columns if Form.NAN in forms),
            other_lines={name: found.lines[form].cells for form, name in _COUNTED_LINES.items() if form in found.lines},
        )

    def ids(self, *, located: bool, filtered: bool) -> DataFrame:
        """The id columns, read again from the source."""
        ids = [(column, field) for column, field in zip(self.wanted, self._fields, strict=True) if field.role in IDS]
        rows = self._rows([column.pick for column, _ in ids], located, self._cleanup, filtered=filtered)
        selected = [f"{typed(field, ())} as {column.alias}" for column, field in ids]
        return rows.where("fault = 0").selectExpr(*selected, *["file", "line"] * located)

    def _rows(self, picks: Sequence[int], located: bool, cleanup: ExitStack, *, filtered: bool = True) -> DataFrame:
        if self._condition and filtered:
            return self._condition.kept(picks, located, cleanup)
        return self.source.rows(picks, located=located)

    def _surveyed(self, located: bool, cleanup: ExitStack) -> Survey:
        rows = self._rows([column.pick for column in self.wanted], located, cleanup)
        return settle(rows if self.source.is_fixed else cached(rows, cleanup), self._fields, self.source, cleanup)

    def _check_parts(self, source: ColumnarSource) -> None:
        # Where an id or a weight is null, the survey says so.
        nullable = [column.pick for column in self.wanted if column.role not in (*IDS, "weight")]
        picks = [column.pick for column in self.wanted]
        if self._condition:
            read = list(self._condition.picks.values())
            rows = self._condition.narrowed_by(source.folder_columns, picks + read)
            source.check_parts(rows, picks + read, nullable + read)
        elif nullable or source.types_differ:
            source.check_parts(source.rows(picks, located=True), picks, nullable)

    def _refuse_unlike_ends(self, found: Survey, rows: int) -> None:
        """pandas writes 7.0 for 7 in a column that once had a gap, which would make two nodes of each."""
        counts = [forms[Form.POINT_ZERO].cells if Form.POINT_ZERO in forms else 0 for forms in found.columns[:2]]
        if rows and sorted(counts) == [0, rows]:
            raise JobError(
                f"{self.source.label}, column `{self.wanted[counts.index(rows)].name}`: every id ends in .0, and none "
                "at the edges' other end does. Write both as integers."
            )


def _fields(source: Source, wanted: Sequence[Wanted]) -> list[Field]:
    fields = [
        field_for(source, column.pick, f"c{slot}", column.name, column.role) for slot, column in enumerate(wanted)
    ]
    problems = [
        f'{source.label} stores `{name}` as {source.types[pick].typeName()}, which cannot be read as "{role}".'
        for (pick, name, role, _), field in zip(wanted, fields, strict=True)
        if field is None
    ]
    if problems:
        raise JobError("\n".join(problems))
    return list(filter(None, fields))
