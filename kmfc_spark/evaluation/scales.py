"""Plain values of the input and of the release on one scale, so that both are measured alike.

A plain value is a double: a number, a date's days, or a category's rank among the input's. Missing is NaN.
A class is what tables count: a twelfth or a band of the numbers, or a published category.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import entr

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.columns.domains import Domain, columns_of
from kmfc_spark.columns.profile import Listed, as_numbers, from_numbers
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.release.manifest import POOLED, Shares

Role = Literal["quasi-identifier", "sensitive", "synthetic", "degree"]

# Beside the sensitive ones. Pairs of columns grow with the square of this.
MOST_COLUMNS = 24
_TWELFTHS = np.arange(1, 12) / 12
_NO_TEXTS = pa.array([], pa.string())


class Scale(NamedTuple):
    name: str
    role: Role
    kind: str
    position: int  # among the listed columns
    cuts: Array  # of numbers: where each class but the first starts
    texts: pa.Array  # of categories: the input's. The rank after them stands for any other, such as `*`
    labels: pa.Array  # of categories, by class: the published ones, commonest first
    by_rank: Array  # of categories: the class of each rank, of any other value, and of a missing one

    @property
    def ordered(self) -> bool:
        return self.kind != "categorical"

    @property
    def missing(self) -> int:
        """The last class."""
        return len(self.cuts) + 1 if self.ordered else len(self.labels)

    @property
    def published_name(self) -> str:
        return self.name if self.role == "sensitive" else f"{self.name}_synthetic"

    def values_of(self, cells: pa.Array | pa.ChunkedArray) -> Array:
        if self.ordered:
            return as_numbers(cells)
        ranks = np.asarray(pc.index_in(cells, self.texts).fill_null(len(self.texts)))
        return np.where(np.asarray(cells.is_null()), np.nan, ranks)

    def categories(self, values: Array) -> Array:
        """Like `classes`, but rare categories stay apart."""
        if self.ordered:
            return self.classes(values)
        return np.nan_to_num(values, nan=len(self.texts) + 1).astype(np.int32)

    def classes(self, values: Array) -> Array:
        if self.ordered:
            return np.where(np.isnan(values), self.missing, np.searchsorted(self.cuts, values, "right"))
        return self.by_rank[self.categories(values)]

    def label(self, number: int) -> str:
        """The name of a class that is not the missing one."""
        if not self.ordered:
            return str(self.labels[number].as_py())
        low = f"from {self.shown(self.cuts[number - 1])}" if number else ""
        high = f"under {self.shown(self.cuts[number])}" if number < len(self.cuts) else ""
        return " to ".join(filter(None, (low, high))) or "any value"

    def shown(self, number: float) -> str:
        return str(np.datetime64(int(number), "D")) if self.kind == "date" else f"{number:.12g}"


def scales_of(graph: PackedGraph, k: int) -> list[Scale]:
    """The sensitive columns, the most varied of the others, and last the degree if there are edges."""
    columns = columns_of(graph.profile, k)
    roles: list[Role] = ["quasi-identifier"] * len(columns.quasi_identifiers)
    roles += ["sensitive" for _ in columns.sensitive]
    roles += ["synthetic" for _ in columns.synthetic]
    listed = columns.listed
    sensitive = [position for position, role in enumerate(roles) if role == "sensitive"]
    others = [position for position, role in enumerate(roles) if role != "sensitive"]
    varied = sorted(others, key=lambda position: -entr(listed[position].counts / graph.node_count).sum())[:MOST_COLUMNS]
    scales = [_scale(listed[position], roles[position], position) for position in [*sensitive, *sorted(varied)]]
    if graph.rows is not None:
        cuts = _twelfths(*np.unique(graph.degrees, return_counts=True))
        scales.append(Scale("number of friends", "degree", "numeric", -1, cuts, _NO_TEXTS, _NO_TEXTS, np.zeros(0)))
    return scales


def in_bands(scale: Scale, shares: Mapping[str, Shares]) -> Scale:
    """A sensitive column with a release's own bands for classes, since a band is what that release tells."""
    if not scale.ordered:
        return scale
    lows = pa.array([band[0] for band in shares[scale.name].values if band[0] is not None])
    return scale._replace(cuts=np.sort(as_numbers(lows.cast(pa.date32()) if scale.kind == "date" else lows)))


def cells_by_rank(listed: Listed) -> pa.Array:
    """A column's distinct cells, and then a missing one."""
    if listed.column.kind == "categorical":
        return pa.concat_arrays([listed.values.texts, pa.nulls(1, pa.string())])
    return from_numbers(np.append(listed.values.numbers, np.nan), listed.type)


def cell_hashes(cells: pa.Array | pa.ChunkedArray) -> Array:
    """Of numbers, dates, texts or sets of texts. Equal cells get equal hashes in any process."""
    if pa.types.is_list(cells.type):
        totals = np.concatenate((np.zeros(1, np.uint64), np.cumsum(cell_hashes(pc.list_flatten(cells)))))
        return np.diff(totals[np.append(0, np.cumsum(np.asarray(pc.list_value_length(cells))))])
    if not pa.types.is_string(cells.type):
        return np.asarray(pd.util.hash_array(as_numbers(cells)))
    distinct = cells.unique()
    return np.asarray(pd.util.hash_array(np.asarray(distinct, object)))[np.asarray(pc.index_in(cells, distinct))]


def _twelfths(numbers: Array, counts: Array) -> Array:
    if not len(numbers):
        return np.zeros(0)
    return np.unique(numbers[np.searchsorted(np.cumsum(counts), _TWELFTHS * counts.sum(), "right")]).astype(float)


def _scale(domain: Domain, role: Role, position: int) -> Scale:
    about = domain.name, role, domain.column.kind, position
    if domain.ordered:
        cuts = _twelfths(domain.values.numbers, domain.values.counts[:-1])
        return Scale(*about, cuts, _NO_TEXTS, _NO_TEXTS, np.zeros(0))
    commonest = np.argsort(-domain.counts[:-1], kind="stable")
    by_code = np.append(np.argsort(commonest), len(commonest))
    # Without a `*`, a stale value that nobody has any longer counts as missing: its index is -1.
    codes = np.insert(domain.published, -1, domain.labels.index(POOLED).as_py())
    return Scale(*about, np.zeros(0), domain.values.texts, domain.labels.take(commonest), by_code[codes])
