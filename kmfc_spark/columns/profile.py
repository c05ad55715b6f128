"""What the whole input holds in each listed column, added up from its shards."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.errors import JobError
from kmfc_spark.input.snapshot import Column

MOST_CATEGORIES = 2_000_000


class Values(NamedTuple):
    """A column's sorted known values. For a numeric or date quasi-identifier, only its lowest and highest."""

    known: pa.Array
    counts: Array  # by known value, then the missing ones

    def codes(self, cells: Any) -> Array:
        """Each cell's rank among the known values; their number if it is missing.

        A number that is not among them takes the rank of the next above it, or the last.
        """
        if pa.types.is_string(self.known.type):
            return np.asarray(pc.index_in(cells, self.known).fill_null(len(self.known)))
        ranks = np.full(len(cells), len(self.known), np.int32)
        ranks[np.asarray(cells.is_valid())] = np.searchsorted(
            np.asarray(self.known)[:-1], np.asarray(cells.drop_null())
        )
        return ranks

    @property
    def distinct(self) -> int:
        """The number of values, missing being one."""
        return len(self.known) + int(self.counts[-1] > 0)


class Profile(NamedTuple):
    quasi_identifiers: list[tuple[Column, Values]]
    sensitive: list[tuple[Column, Values]]


def count_values(cells: Any) -> Values:
    """A part's values, not yet sorted."""
    values, counts = pc.value_counts(cells.drop_null()).flatten()
    return Values(values, np.append(np.asarray(counts), cells.null_count))


def shard_values(table: pa.Table, quasi_identifiers: Sequence[Column]) -> list[Values]:
    """The values of a shard's listed columns, which follow its `source_id`."""
    found = []
    for position, cells in enumerate(table.columns[1:]):
        if position < len(quasi_identifiers) and quasi_identifiers[position].kind != "categorical":
            cells = pa.array([pc.min(cells), pc.max(cells)], cells.type)
        found.append(count_values(cells))
    return found


def merge_values(parts: Sequence[Values]) -> Values:
    encoded = pa.concat_arrays([part.known for part in parts]).dictionary_encode()
    counts = np.bincount(np.asarray(encoded.indices), np.concatenate([part.counts[:-1] for part in parts]))
    order = pc.array_sort_indices(encoded.dictionary)
    missing = sum(part.counts[-1] for part in parts)
    return Values(encoded.dictionary.take(order), np.append(counts[np.asarray(order)], missing).astype(np.int64))


def merge_profiles(
    shards: Sequence[list[Values]], quasi_identifiers: Sequence[Column], sensitive: Sequence[Column]
) -> Profile:
    merged = list(zip([*quasi_identifiers, *sensitive], map(merge_values, zip(*shards, strict=True)), strict=True))
    categories = {column.name: len(values.known) for column, values in merged if column.kind == "categorical"}
    if sum(categories.values()) > MOST_CATEGORIES:
        raise JobError(
            f"the categorical columns hold {sum(categories.values()):,} distinct values, and the limit is "
            f"{MOST_CATEGORIES:,}; {max(categories, key=categories.__getitem__)!r} has the most: leave it out"
        )
    return Profile(merged[: len(quasi_identifiers)], merged[len(quasi_identifiers) :])
