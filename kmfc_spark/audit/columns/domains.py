"""The values or bands of each sensitive column, with their counts in the release, the reference and the input."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.audit.columns.holders import Categories, Holders, Numbers
from kmfc_spark.audit.columns.ranges import Range, shows_a_person
from kmfc_spark.audit.columns.sets import Cell
from kmfc_spark.audit.members import Listed
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.release.manifest import POOLED, Band, Promise, Role, Value


class Domain(NamedTuple):
    """The counts are by rank, and leave out missing values."""

    column: Listed
    # Where the column is in the members' arrays.
    position: int
    # The texts in order of rank or, for bands, their lower ends.
    keys: pa.Array
    # What T and gain refer to: the release itself, or the first of its series.
    reference: np.ndarray
    reference_rows: int
    true: np.ndarray

    @property
    def is_banded(self) -> bool:
        return pa.types.is_floating(self.keys.type)

    def ranks(self, cells: pa.Array) -> np.ndarray:
        """A number belongs to the last band that starts at or below it, and a text that is not named to *."""
        if self.is_banded:
            ranks = np.searchsorted(np.asarray(self.keys), np.asarray(cells.fill_null(0)), "right") - 1
        else:
            ranks = np.asarray(pc.index_in(cells, self.keys).fill_null(self.keys.index(POOLED).as_py()))
        return np.where(np.asarray(cells.is_valid()), ranks, -1)

    def counting(self, values: pa.Array, counts: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.bincount(self.ranks(values) + 1, counts, len(self.keys) + 1)[1:].astype(np.int64)


def of_texts(
    column: Listed, position: int, cells: Sequence[Cell], promise: Promise, holders: Holders | None, faults: Faults
) -> Domain:
    """Categories, and the exact numbers and dates of format 1."""
    role, stated = column.role, promise.reference.get(column.role.name)
    published: Categories = Counter()
    for cell in cells:
        published[cell.members[0]] += cell.nodes
    reference = published
    if stated:
        # Spark and JSON spell some numbers differently.
        spelling: dict[Value | Band, str] = {_parsed(text, role): text for text in published if text is not None}
        texts = [spelling.get(value, str(value)) for value in stated.values]
        reference = Counter(dict(zip([*texts, None], [*stated.counts, stated.missing], strict=True)))
    names = sorted(
        (text for text in {*published, *reference} if text is not None), key=lambda text: _parsed(text, role)
    )
    keys = pa.array(dict.fromkeys([*names, POOLED]), pa.string())
    domain = Domain(column, position, keys, np.zeros(0), reference.total(), np.zeros(0))
    domain = domain._replace(reference=domain.counting(pa.array(reference, pa.string()), list(reference.values())))
    if holders is None:
        return domain

    true, k, shares = holders.categories[column.source], promise.asked.k, promise.shares.get(role.name)
    before = [*(stated.values if stated else ()), *holders.named_before.get(role.name, ())]
    known = {None, POOLED, *before, *(text for text in true if true[text] >= k)}
    rare = f"of {role.name!r} that fewer than {k} people hold"
    faults.add(f"Rare: published values {rare}", len(published.keys() - known))
    faults.add(f"Rare: the manifest's values {rare}", len(set(shares.values if shares else ()) - known))
    return domain._replace(true=domain.counting(pa.array(true, pa.string()), list(true.values())))


def _parsed(text: str, role: Role) -> Value:
    if role.kind != "numeric":
        return text
    return int(text) if text.lstrip("-").isdigit() else float(text)


def of_bands(
    column: Listed, position: int, ranges: Sequence[Range], promise: Promise, holders: Holders | None, faults: Faults
) -> Domain:
    role, name = column.role, column.role.name
    stated, shares = promise.reference.get(name), promise.shares.get(name)
    published: Counter[tuple[float, float]] = Counter()
    for own in ranges:
        lacking = own.nodes - own.made if own.ends else 0
        faults.add(f"Format: nodes whose {name!r} is not within its band", own.made_outside + lacking)
        if own.made:
            published[own.low, own.high] += own.made
    reference, rows = published, sum(own.nodes for own in ranges)
    if stated:
        reference = Counter(dict(zip(_ends(stated.values), stated.counts, strict=True)))
        rows = reference.total() + stated.missing
    bands = sorted({*published, *reference, *_ends(shares.values if shares else ())}) or [(-math.inf, math.inf)]
    check_bands(repr(name), bands, faults)
    # A later release need not show every band of its series.
    is_open = promise.is_later or (bands[0][0], bands[-1][1]) == (-math.inf, math.inf)
    faults.add(f"Rare: outer ends of the bands of {name!r} that are not open", not is_open)

    keys = pa.array([low for low, _ in bands], pa.float64())
    domain = Domain(column, position, keys, np.array([reference[band] for band in bands]), rows, np.zeros(0))
    if holders is None:
        return domain
    true = holders.numbers[column.source]
    if not promise.is_later and len(bands) > 1:
        _check_holders(role, bands, true, promise.asked.k, faults)
    return domain._replace(true=domain.counting(pa.array(true.values), true.counts))


def _ends(bands: Sequence[Value | Band]) -> list[tuple[float, float]]:
    def number(end: Value | None, if_open: float) -> float:
        if isinstance(end, str):
            return (date.fromisoformat(end) - date(1970, 1, 1)).days
        return if_open if end is None else float(end)

    return [(number(band[0], -math.inf), number(band[1], math.inf)) for band in bands if isinstance(band, tuple)]


def check_bands(title: str, bands: Sequence[tuple[float, float]], faults: Faults) -> None:
    """`bands` are sorted. Neighbours may share an end."""
    unsound = sum(not low <= high for low, high in bands)
    overlaps = sum(low == next_low or high > next_low for (low, high), (next_low, _) in pairwise(bands))
    faults.add(f"Format: bands of {title} that overlap or are no interval", unsound + overlaps)


def _check_holders(role: Role, bands: Sequence[tuple[float, float]], true: Numbers, k: int, faults: Faults) -> None:
    next_lows = [low for low, _ in bands[1:]] + [math.inf]
    for (low, high), next_low in zip(bands, next_lows, strict=True):
        people = true.between(low, min(high, math.nextafter(next_low, -math.inf)))
        faults.add(f"Rare: bands of {role.name!r} with fewer than {k} people", people < k)
    for end in {end for band in bands for end in band}:
        is_exact = shows_a_person(end, true, k, role.kind == "date")
        faults.add(f"Rare: bands of {role.name!r} that end at the value of fewer than {k} people", is_exact)
