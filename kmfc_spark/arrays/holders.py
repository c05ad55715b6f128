"""The table of who holds the commonest items: a column for each of these, and then one for each cell of a column."""

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.runs import offsets_of


def cell_columns(cells: Array, widths: Array, paired: int) -> Array:
    """From people's cells (people, columns) to their columns of the table."""
    return np.ascontiguousarray(cells + paired + offsets_of(widths)[:-1], np.int32)


@kernel
def count_pairs(offsets: Array, items: Array, columns: Array, paired: int, width: int) -> Array:
    """The table (paired, width), for lists whose commonest items are those below `paired`."""
    table, held = np.zeros((paired, width), np.int32), np.empty(paired, np.int32)
    for person in range(len(columns)):
        count = 0
        for item in items[offsets[person] : offsets[person + 1]]:
            if item < paired:
                held[count] = item
                count += 1
        for item in held[:count]:
            for other in held[:count]:
                table[item, other] += 1
            for column in columns[person]:
                table[item, column] += 1
    return table
