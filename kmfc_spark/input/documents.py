"""Small files that a library reads whole on the driver: workbooks, Stata files, GraphML, GML and Pajek."""

import csv
import io
import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, time

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType

from kmfc_spark.errors import JobError
from kmfc_spark.input.source import Source
from kmfc_spark.input.text.layout import HEAD_LINES, column_names, find_layout
from kmfc_spark.input.text.pitfalls import is_header_unclear, refuse_other_things
from kmfc_spark.input.text.source import read_part
from kmfc_spark.job.locations import is_local, local_path
from kmfc_spark.job.names import some
from kmfc_spark.job.settings import Edges, Table

GRAPH_FORMATS = ("graphml", "gml", "pajek")
FORMATS = ("excel", "stata", *GRAPH_FORMATS)
# The driver holds every cell as a Python object, which takes some thirty times a workbook's size.
MAX_BYTES = 50 * 10**6
# How Pajek and Gephi draw a node or an edge.
_DRAWING = {*"xyzrgb", "size", "shape", "xfact", "yfact", "color", "framecolor", "labelcolor", "fontsize"}

Cells = Iterable[Sequence[object]]


class DocumentSource(Source):
    """Its cells are read as those of a CSV file are, so a sheet may have a title above its header."""

    is_text = True

    def __init__(self, spark: SparkSession, format: str, table: Table, wanted: Collection[str], label: str) -> None:
        if not is_local(label):
            raise JobError(f"{label} is read by the driver alone: copy it to the driver's disk, or save it as CSV.")
        path = local_path(label)
        if not path.is_file() or os.path.getsize(path) > MAX_BYTES:
            raise JobError(f"{label} must be one file of at most {MAX_BYTES // 10**6} MB: save more as CSV or Parquet.")
        self._spark, self.format, self.files = spark, format, [path.as_uri()]
        self._lines = _as_csv(_cells(str(path), format, table))
        self._as_text = replace(
            table, format="csv", separator=",", escape='"', header=table.header if format == "excel" else True
        )
        self.head = self._lines[:HEAD_LINES]
        self.layout = find_layout(self.head or [""], False, self._as_text, [] if table.columns else wanted)
        if not self.layout.width:
            raise JobError(f"{label} is empty.")
        refuse_other_things(self.head, self.layout, self._as_text, wanted, label)
        self.is_header_unclear = is_header_unclear(self.head, self.layout, self._as_text, wanted)
        super().__init__(table, label, column_names(self.layout, table), [StringType()] * self.layout.width)
        self.has_header = bool(self.layout.header)

    def rows(self, picks: Sequence[int], *, located: bool = False) -> DataFrame:
        batches = read_part(iter(self._lines), self.layout, self._as_text, picks, from_start=True, to_end=True)
        rows = [row for batch in batches for row in zip(*(column.to_pylist() for column in batch), strict=True)]
        schema = [f"c{slot} string" for slot in range(len(picks))] + ["fault int", "line long"]
        frame = self._spark.createDataFrame(rows, ", ".join(schema))
        # Only a sheet's rows are lines that the user can find.
        line = "line" if self.format == "excel" else "bigint(null) as line"
        return frame.selectExpr(*frame.columns[:-1], *["string(null) as file", line] * located)


def _cells(path: str, format: str, table: Table) -> Cells:
    try:
        # A library's warnings and errors may quote the file.
        with warnings.catch_warnings(action="ignore"):
            if format in GRAPH_FORMATS:
                return _graph(path, format, isinstance(table, Edges))
            return _sheet(path, table.sheet) if format == "excel" else _stata(path)
    except ImportError:
        raise JobError(f"Reading {path} needs more libraries: pip install 'kmfc-spark[formats]'.") from None
    except JobError:
        raise
    except Exception:
        raise JobError(f"{path} is damaged, or not in the format {format}. Check it, or set `format`.") from None


def _sheet(path: str, name: str | None) -> Cells:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_path(path)
    sheets = {own: book.get_sheet_by_name(own) for own in book.sheet_names if name in (None, own)}
    filled = [own for own, sheet in sheets.items() if sheet.height]
    if len(filled) != 1:
        raise JobError(f"Set `sheet` to the one that holds the table: {path} has {some(book.sheet_names)}.")
    return sheets[filled[0]].to_python(skip_empty_area=False)


def _stata(path: str) -> Cells:
    import pandas as pd

    frame = pd.read_stata(path)
    # Through text, a single-precision 0.1 does not become 0.10000000149.
    exact = frame.astype(dict.fromkeys(frame.select_dtypes("float32"), str)).astype(
        dict.fromkeys(frame.select_dtypes("float32"), float)
    )
    return [list(frame.columns), *exact.astype(object).where(frame.notna(), None).itertuples(index=False)]


def _graph(path: str, format: str, wants_edges: bool) -> Cells:
    import igraph

    graph = igraph.Graph.Read(path, format=format)
    if format == "pajek" and "type" in graph.vs.attributes():
        raise JobError(f"{path} links two kinds of thing, and not people with people.")
    attributes = {name: graph.vs[name] for name in graph.vs.attributes()}
    ids = attributes.pop("id", None) or attributes.get("name") or []
    if len(set(ids) - {None, ""}) < graph.vcount():
        ids = range(1, graph.vcount() + 1)
    columns: dict[str, Sequence[object]] = {"id": ids}
    if wants_edges:
        columns = {"src": [ids[edge.source] for edge in graph.es], "dst": [ids[edge.target] for edge in graph.es]}
        attributes = {name: graph.es[name] for name in graph.es.attributes() if name not in (*columns, "id")}
    is_drawn = format == "pajek" or {"x", "y", "r", "g", "b"} <= attributes.keys()
    columns |= {name: cells for name, cells in attributes.items() if not (is_drawn and name in _DRAWING)}
    return [list(columns), *zip(*columns.values(), strict=True)]


def _as_csv(cells: Cells) -> list[str]:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows([map(_spelt, row) for row in cells])
    return text.getvalue().split("\n")[:-1]


def _spelt(cell: object) -> str:
    if isinstance(cell, float):
        # A number past 10^15 has lost digits in a spreadsheet, and is spelt as the ids that are refused for it.
        return (
            ""
            if cell != cell
            else f"{cell:.9E}"
            if abs(cell) >= 1e15
            else str(int(cell) if cell.is_integer() else cell)
        )
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    return "" if cell is None else str(cell)
