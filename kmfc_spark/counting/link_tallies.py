"""Counts of a shard's edge ends, each with the number of people on whom it rests."""

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.runs import order_by_label


@kernel
def tally_ends(
    offsets: Array, row_labels: Array, row_label_count: int, entry_labels: Array, entry_label_count: int
) -> tuple[Array, Array, Array]:
    """Each pair of a row's label and an entry's that occurs, as a pair key; its entries; and the rows that hold them.

    Entries with a negative label are left out. Labels are int32. O(entries + labels).
    """
    order, starts = order_by_label(row_labels, row_label_count)
    keys = np.empty(len(entry_labels), np.int64)
    ends, people = np.empty_like(entry_labels), np.empty_like(entry_labels)
    slots, last_rows = np.full(entry_label_count, -1, np.int32), np.full(entry_label_count, -1, np.int32)
    count = 0
    for label in range(row_label_count):
        first = count
        for row in order[starts[label] : starts[label + 1]]:
            for other in entry_labels[offsets[row] : offsets[row + 1]]:
                if other < 0:
                    continue
                if slots[other] < first:
                    slots[other], keys[count], ends[count], people[count] = count, (label << 32) | other, 0, 0
                    count += 1
                ends[slots[other]] += 1
                people[slots[other]] += last_rows[other] != row
                last_rows[other] = row
    return keys[:count].copy(), ends[:count].copy(), people[:count].copy()


@kernel
def listed_entries(offsets: Array, row_labels: Array, entry_labels: Array, partners: Rows) -> Array:
    """Which entries have a label that `partners` lists for their row's label."""
    labels = len(partners.offsets) - 1
    order, starts = order_by_label(row_labels, labels)
    listed, listed_by = np.empty(len(entry_labels), np.bool_), np.full(labels, -1, np.int32)
    for label in range(labels):
        for partner in partners.neighbours[partners.offsets[label] : partners.offsets[label + 1]]:
            listed_by[partner] = label
        for row in order[starts[label] : starts[label + 1]]:
            for entry in range(offsets[row], offsets[row + 1]):
                listed[entry] = listed_by[entry_labels[entry]] == label
    return listed
