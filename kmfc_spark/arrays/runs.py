"""Arrays that are laid out in runs, one run a label."""

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel

# The share of a run by which a cut may move: tasks then differ by a factor of three at worst.
_UNEVEN_RUNS = 0.25


def offsets_of(sizes: Array) -> Array:
    """Where each of several runs starts, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))


@kernel
def order_by_label(labels: Array, label_count: int) -> tuple[Array, Array]:
    """A stable counting sort: the order, and the offsets of each label's run in it."""
    offsets = np.zeros(label_count + 1, np.int64)
    for label in labels:
        offsets[label + 1] += 1
    for label in range(label_count):
        offsets[label + 1] += offsets[label]
    cursor = offsets.astype(np.int32)
    order = np.empty(len(labels), np.int32)
    for position in range(len(labels)):
        order[cursor[labels[position]]] = position
        cursor[labels[position]] += 1
    return order, offsets


def runs_by_label(labels: Array, label_count: int) -> list[Array]:
    """The positions that hold each label."""
    order, offsets = order_by_label(labels.astype(np.int32, copy=False), label_count)
    return np.split(order, offsets[1:-1])


@kernel
def add_by_label(sums: Array, labels: Array, amounts: Array) -> Array:
    """Add each amount, or 1 where there are none, to its label's sum. `np.bincount` would copy both to 8 bytes."""
    for position in range(len(labels)):
        sums[labels[position]] += amounts[position] if len(amounts) else 1
    return sums


def sums_by_label(labels: Array, label_count: int, amounts: Array | None = None) -> Array:
    """Of whole amounts, which are 1 by default."""
    return add_by_label(np.zeros(label_count, np.int64), labels, labels[:0] if amounts is None else amounts)


def renumber(labels: Array) -> Array:
    """The same grouping with labels 0, 1, 2, ... in the order of the old ones."""
    numbers = np.zeros(int(labels.max(initial=0)) + 1, np.int32)
    numbers[labels] = 1
    np.cumsum(numbers, out=numbers)
    numbers -= 1
    return numbers[labels]


def run_starts(ordered: Array) -> Array:
    """Where a sorted array's value changes, its first position included."""
    changes = np.ones(len(ordered), bool)
    changes[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(changes)


def ranks_in_runs(ordered: Array) -> tuple[Array, Array]:
    """For each position of a sorted array, how many equal values come before it, and how many there are."""
    starts = run_starts(ordered)
    lengths = np.diff(starts, append=len(ordered))
    return np.arange(len(ordered)) - np.repeat(starts, lengths), np.repeat(lengths, lengths)


def even_cuts(volumes: Array, labels: Array, count: int) -> Array:
    """Offsets of at most `count` runs of about equal volume, each cut moved to a change of label if one is near."""
    filled, borders = offsets_of(volumes), np.append(run_starts(labels), len(volumes))
    at_borders, cuts = filled[borders], [0, len(volumes)]
    for ideal in np.arange(1, count) * filled[-1] / count:
        border = borders[np.argmin(np.abs(at_borders - ideal))]
        near = abs(filled[border] - ideal) <= _UNEVEN_RUNS * filled[-1] / count
        cuts.append(border if near else int(np.searchsorted(filled, ideal)))
    return np.unique(cuts)
