"""What the whole input holds in each listed column, added up from its shards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Float64s, Int64s, Texts
from kmfc_spark.errors import JobError
from kmfc_spark.input.snapshot import Column

MOST_CATEGORIES = 2_000_000


class Values(NamedTuple):
    """A column's distinct known values, sorted. Of `texts` and `numbers`, the one that is not in use is empty."""

    texts: Texts
    numbers: Float64s  # a date is its days since 1970
    counts: Int64s  # by value, then the missing cells

    def ranks(self, cells: pa.Array | Array) -> Array:
        """Each cell's place among the values, or their number if it is missing (null, or NaN)."""
        if isinstance(cells, np.ndarray):
            return np.searchsorted(self.numbers, cells).astype(np.int32)
        return np.asarray(pc.index_in(cells, self.texts).fill_null(len(self.texts)))


class Listed(NamedTuple):
    """A listed column and what it holds."""

    column: Column
    type: pa.DataType
    values: Values


class Profile(NamedTuple):
    quasi_identifiers: list[Listed]
    sensitive: list[Listed]
    synthetic: list[Listed]

    @property
    def listed(self) -> list[Listed]:
        return [*self.quasi_identifiers, *self.sensitive, *self.synthetic]


def as_numbers(cells: pa.Array | pa.ChunkedArray) -> Array:
    """Numbers or dates as doubles, with NaN for a missing one and no negative zero."""
    whole = cells.cast(pa.int32()) if pa.types.is_date(cells.type) else cells
    return np.asarray(whole.cast(pa.float64(), safe=False).fill_null(np.nan)) + 0.0


def from_numbers(numbers: Array, cell_type: pa.DataType) -> pa.Array:
    """The reverse of `as_numbers`."""
    missing = np.isnan(numbers)
    if pa.types.is_floating(cell_type):
        return pa.array(numbers, cell_type, mask=missing)
    # 2^63 is a double and no long.
    whole = np.where(missing | (numbers >= 2.0**63), 0, numbers).clip(-(2.0**63)).astype(np.int64)
    whole[numbers >= 2.0**63] = np.iinfo(np.int64).max
    return pa.array(whole.astype(np.int32) if pa.types.is_date(cell_type) else whole, mask=missing).cast(cell_type)


def count_values(cells: pa.Array | Array) -> Values:
    """Texts come as an Arrow array, and are not yet sorted."""
    if isinstance(cells, np.ndarray):
        numbers, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        return Values(pa.array([], pa.string()), numbers, np.append(counts, len(cells) - counts.sum()))
    texts, counts = pc.value_counts(cells.drop_null()).flatten()
    return Values(texts, np.zeros(0), np.append(np.asarray(counts), cells.null_count))


def merge_values(parts: Sequence[Values]) -> Values:
    texts = pa.concat_arrays([part.texts for part in parts])
    numbers, ranks = np.unique(np.concatenate([part.numbers for part in parts]), return_inverse=True)
    if len(texts):
        distinct = texts.unique().sort()
        texts, ranks = distinct, np.asarray(pc.index_in(texts, distinct))
    counts = np.bincount(ranks, np.concatenate([part.counts[:-1] for part in parts]))
    return Values(texts, numbers, np.append(counts, sum(part.counts[-1] for part in parts)).astype(np.int64))


def refuse_too_many_categories(profile: Profile) -> None:
    categories = {listed.column.name: len(listed.values.texts) for listed in profile.listed}
    if sum(categories.values()) > MOST_CATEGORIES:
        raise JobError(
            f"the categorical columns hold {sum(categories.values()):,} distinct values, and the limit is "
            f"{MOST_CATEGORIES:,}; {max(categories, key=categories.__getitem__)!r} has the most: leave it out"
        )
