"""Two-way tables of many pairs of columns, laid end to end in one array."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.runs import offsets_of


class TableLayout(NamedTuple):
    widths: Array  # by column: its number of cells
    pairs: Array  # (tables, 2): the columns of each table's rows and of its columns
    offsets: Array


def table_layout(widths: Array, pairs: Array) -> TableLayout:
    widths, pairs = widths.astype(np.int64), pairs.astype(np.int64).reshape(-1, 2)
    return TableLayout(widths, pairs, offsets_of(widths[pairs[:, 0]] * widths[pairs[:, 1]]))


@kernel
def count_tables(layout: TableLayout, cells: Array) -> Array:
    """`cells` is (people, columns). O(people x tables)."""
    counts = np.zeros(layout.offsets[-1], np.int32)
    for own in cells:
        for table in range(len(layout.pairs)):
            one, other = layout.pairs[table, 0], layout.pairs[table, 1]
            counts[layout.offsets[table] + own[one] * layout.widths[other] + own[other]] += 1
    return counts
