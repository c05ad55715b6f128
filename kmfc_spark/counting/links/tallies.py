"""Counts of a shard's edge ends, each with the number of people on whom it rests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, split_keys
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.runs import order_by_label, run_starts
from kmfc_spark.arrays.typed import Int64s


class Tally(NamedTuple):
    """Edge ends by a label of their own and one of the far end."""

    keys: Int64s  # pair keys
    ends: Int64s
    people: Int64s  # who hold these ends; a person's row is in one shard, so this adds up over shards

    def table(self, shape: tuple[int, int]) -> tuple[Array, Array]:
        """The ends and the people, as matrices."""
        ends, people = np.zeros(shape), np.zeros(shape)
        np.add.at(ends, split_keys(self.keys), self.ends)
        np.add.at(people, split_keys(self.keys), self.people)
        return ends, people


def tally(rows: Rows, row_labels: Array, entry_labels: Array) -> Tally:
    """Entries with a negative label are left out."""
    near, far = row_labels.astype(np.int32, copy=False), entry_labels.astype(np.int32, copy=False)
    return Tally(*_tally(rows.offsets, near, int(near.max(initial=0)) + 1, far, int(far.max(initial=0)) + 1))


def added(parts: Sequence[Tally]) -> Tally:
    """Each key once, in order."""
    keys, ends, people = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(keys)
    starts = run_starts(keys[order])
    return Tally(keys[order[starts]], *(np.add.reduceat(part[order], starts) for part in (ends, people)))


def own_rows(rows: Rows, by_person: Array) -> Array:
    return by_person[rows.first : rows.first + len(rows.offsets) - 1]


@kernel
def _tally(
    offsets: Array, row_labels: Array, row_label_count: int, entry_labels: Array, entry_label_count: int
) -> tuple[Array, Array, Array]:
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
