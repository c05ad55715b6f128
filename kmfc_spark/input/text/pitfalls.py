"""Text that would pass for a table of edges, and is something else or could be."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from pyspark.sql import DataFrame

from kmfc_spark.errors import JobError
from kmfc_spark.input.text.layout import Layout, Row, recurs, sample
from kmfc_spark.job.names import position_of
from kmfc_spark.job.settings import Edges, Table

# In fewer edges than this, a first line can equal their number by chance.
_FEWEST_COUNTED = 10
# No table of edges is both this wide and as long as it is wide.
_NARROWEST_MATRIX = 8


def counts_line(head: Sequence[str], layout: Layout, table: Table, lines: DataFrame) -> int | None:
    """How many lines to skip, if the first record gives the numbers of nodes and edges."""
    if not isinstance(table, Edges) or table.skip is not None or not (first := _sizes(head, layout)):
        return None
    if _is_matrix_market(head):
        return first.line + 1
    nodes, edges = int(first.fields[0]), int(first.fields[-1])
    if not _FEWEST_COUNTED <= edges <= nodes**2:
        return None
    records = lines.where(r"value rlike r'^\W*\d' and not value rlike r'^\s*[#%]'").count() - 1
    return first.line + 1 if records in (edges, 2 * edges) else None


def refuse_other_things(head: Sequence[str], layout: Layout, table: Table, wanted: Collection[str], label: str) -> None:
    if any("\0" in name for name in layout.header or head[:1]) and not set(wanted) & set(layout.header):
        raise JobError(f'{label} starts with bytes that are not text: set `encoding`, such as "utf-16", or `format`.')
    if not isinstance(table, Edges):
        return
    rows = sample(head, layout.dialect, len(layout.preamble))
    if _is_bipartite(head, layout):
        raise JobError(
            f"{label} links two kinds of thing, each with its own numbers, and not people with people. Publish it as "
            'a list: in place of [edges] write [lists.NAME], with format = "edgelist", person = 1 and item = 2.'
        )
    if _is_matrix(head, layout, rows):
        raise JobError(f"{label} is a matrix: give one line for each edge, as pandas' stack() makes of it.")
    widths = Counter(len(row.fields) for row in rows)
    if len(widths) > 3 and widths[layout.width] * 2 < len(rows):
        raise JobError(f"{label} has lines of many lengths, like lists of neighbours: give one line for each edge.")


def is_header_unclear(head: Sequence[str], layout: Layout, table: Table, wanted: Collection[str]) -> bool:
    """Whether the row that is taken for the header could as well be a record, or the other way round."""
    rows = [row for row in sample(head, layout.dialect, len(layout.preamble)) if tuple(row.fields) != layout.header]
    if table.header is not None or (layout.is_unsure and layout.header and table.columns):
        return table.header is None
    if layout.header:
        ends = {table.source, table.target} if isinstance(table, Edges) else set()
        by_position = layout.is_unsure and any(position_of(name) is not None for name in wanted)
        return by_position or recurs(list(ends.intersection(layout.header)), rows) > 0
    # Two people who know nobody else are suspect where hardly any others are like that.
    counts = Counter(field for row in rows for field in row.fields)
    lone_pairs = sum(all(counts[field] == 1 for field in row.fields[:2]) for row in rows)
    return layout.is_unsure and lone_pairs * _FEWEST_COUNTED < len(rows)


def _sizes(head: Sequence[str], layout: Layout) -> Row | None:
    """The first record, if it is two or three numbers that no id below it exceeds."""
    rows = sample(head, layout.dialect, 0)
    if layout.header or len(rows) < 2 or len(rows[0].fields) not in ((3,) if _is_matrix_market(head) else (2, 3)):
        return None
    ids = [field for row in rows[1:] for field in row.fields[:2]]
    if not all(re.fullmatch(r"[0-9]{1,18}", field) for field in (*rows[0].fields, *ids)):
        return None
    return rows[0] if max(map(int, ids), default=0) <= max(map(int, rows[0].fields[:-1])) else None


def _is_matrix_market(head: Sequence[str]) -> bool:
    return head[0].lower().lstrip("%").startswith("matrixmarket")


def _is_bipartite(head: Sequence[str], layout: Layout) -> bool:
    sizes = _is_matrix_market(head) and _sizes(head, layout)
    return bool(re.match(r"% bip\b", head[0]) or (sizes and sizes.fields[0] != sizes.fields[1]))


def _is_matrix(head: Sequence[str], layout: Layout, below: Sequence[Row]) -> bool:
    labels = tuple(row.fields[0] for row in below if row.fields)
    is_labelled = len(labels) > 2 and labels == layout.header[1:][: len(labels)]
    # A sample of very wide rows ends before the matrix does.
    is_square = layout.width >= _NARROWEST_MATRIX and layout.width - 1 <= len(below) <= layout.width
    is_unnamed = not layout.header and (is_square or layout.width > 100)
    return is_labelled or is_unnamed or (_is_matrix_market(head) and " array " in head[0].lower())
