"""What may be published of each column: the categories that k people hold, and numbers in bands."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.bands import Bands, cut_bands
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.rounding import Ladder
from kmfc_spark.columns.profile import Listed, Profile, Values
from kmfc_spark.facts.clusters import POOLED
from kmfc_spark.input.snapshot import Column

# Twelfths: fine enough for a regression, and coarse enough that newcomers and two-way tables fill them.
SENSITIVE_BANDS = 12
_NO_BANDS = Bands(np.zeros(0), np.zeros(0))


class Domain(NamedTuple):
    """A column, and its published codes: places in `labels` for categories, and in `bands` for numbers and dates.

    The last code means missing. A numeric column that is not sensitive has no bands, and its codes are its ranks.
    """

    column: Column
    type: pa.DataType
    values: Values
    labels: pa.Array
    bands: Bands
    published: Array  # by rank, the last being missing: its code
    counts: Array  # by code: today's people

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def ordered(self) -> bool:
        return self.column.kind != "categorical"

    @property
    def ladder(self) -> Ladder:
        return Ladder(dates=pa.types.is_date(self.type), whole=not pa.types.is_floating(self.type))


class Columns(NamedTuple):
    """In the order of the columns of `People.codes`."""

    quasi_identifiers: list[Domain]
    sensitive: list[Domain]
    synthetic: list[Domain]

    @property
    def listed(self) -> list[Domain]:
        return [*self.quasi_identifiers, *self.sensitive, *self.synthetic]

    def sensitive_codes(self, codes: Array) -> Array:
        """From (people, listed columns) of ranks to (sensitive columns, people) of published codes."""
        first = len(self.quasi_identifiers)
        published = [domain.published[codes[:, first + at]] for at, domain in enumerate(self.sensitive)]
        return np.array(published, np.int32).reshape(len(published), len(codes))


def _domain(listed: Listed, labels: pa.Array, bands: Bands, published: Array, code_count: int) -> Domain:
    counts = np.bincount(published, listed.values.counts, code_count + 1).astype(np.int64)
    return Domain(*listed, labels, bands, published.astype(np.int32), counts)


def _categories(listed: Listed, k: int, pools_missing: bool, also: pa.Array | None = None) -> Domain:
    texts, counts = listed.values.texts, listed.values.counts
    is_missing_rare = pools_missing and 0 < counts[-1] < k
    named = pa.concat_arrays(
        [pc.if_else(counts[:-1] >= k, texts, POOLED), pa.array([POOLED if is_missing_rare else None], pa.string())]
    )
    labels = pa.concat_arrays([named, named[:0] if also is None else also]).drop_null().unique().sort()
    published = np.asarray(pc.index_in(named, labels).fill_null(len(labels)))
    return _domain(listed, labels, _NO_BANDS, published, len(labels))


def _banded(listed: Listed, k: int, bands: Bands | None) -> Domain:
    numbers, counts = listed.values.numbers, listed.values.counts[:-1]
    if bands is None:
        bands = cut_bands(numbers, counts, k, SENSITIVE_BANDS, ranked(listed).ladder)
    return _domain(listed, listed.values.texts, bands, bands.of(np.append(numbers, np.nan)), len(bands.lows))


def ranked(listed: Listed) -> Domain:
    ranks = np.arange(len(listed.values.counts), dtype=np.int32)
    return Domain(*listed, listed.values.texts, _NO_BANDS, ranks, listed.values.counts)


def columns_of(profile: Profile, k: int, earlier: Mapping[str, pa.Array | Bands] | None = None) -> Columns:
    """`earlier` has, by sensitive column, the labels or the bands that its series has published."""

    def plain(listed: Listed) -> Domain:
        if listed.column.kind != "categorical":
            return ranked(listed)
        return _categories(listed, k, pools_missing=listed.column.hierarchy is None)

    def sensitive(listed: Listed) -> Domain:
        before = (earlier or {}).get(listed.column.name)
        if listed.column.kind != "categorical":
            return _banded(listed, k, before)
        # `*` counts toward l and missing does not, so the two stay apart.
        return _categories(listed, k, pools_missing=False, also=before)

    return Columns(
        [plain(listed) for listed in profile.quasi_identifiers],
        [sensitive(listed) for listed in profile.sensitive],
        [plain(listed) for listed in profile.synthetic],
    )
