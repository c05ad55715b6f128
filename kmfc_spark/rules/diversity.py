"""How far a cluster's sensitive values are from L, T and gain.

A value is its published code: a category, `*`, or the rank of a band. A missing value is the code after the last.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array, fused, hot, kernel
from kmfc_spark.arrays.logarithms import log
from kmfc_spark.arrays.runs import offsets_of

DIVERSITIES = ("distinct", "entropy", "recursive")
_DISTINCT, _ENTROPY = 0, 1
_ROUNDING = 1e-12


class Rules(NamedTuple):
    """What every cluster must meet. The arrays by code hold one run a column, each ending with the missing code."""

    offsets: Array
    counts: Array  # by code: the distribution that T and gain refer to
    shares: Array  # by code: its share of everyone
    ceilings: Array  # by code: the largest share that it may have in a cluster
    known_below: Array  # by code: the share of known values up to and including it
    commonest: Array  # by column: its known codes, most common first
    ordered: Array  # by column, like `t` and `l`
    t: Array
    l: Array
    gain: float
    diversity: int
    c: float


class Scratch(NamedTuple):
    counts: Array  # by code; all zero between calls
    present: Array
    tallies: Array
    options: Array


def make_rules(
    counts: Sequence[Array],
    ordered: Sequence[bool] | Array,
    t: Sequence[float] | Array,
    l: Sequence[int] | Array,
    gain: float = 1.0,
    diversity: str = "distinct",
    c: float = 1.0,
) -> Rules:
    """Rules from each column's counts by code. A count may be 0."""

    def joined(runs: Sequence[Array], dtype: type) -> Array:
        return np.concatenate([np.zeros(0), *runs]).astype(dtype)

    shares = joined([column / column.sum() for column in counts], np.float64)
    return Rules(
        offsets=offsets_of(np.array([len(column) for column in counts], np.int64)),
        counts=joined(counts, np.int64),
        shares=shares,
        ceilings=shares + gain,
        known_below=joined([np.cumsum(np.append(run[:-1], 0)) / max(1, run[:-1].sum()) for run in counts], np.float64),
        commonest=joined([np.append(np.argsort(-run[:-1], kind="stable"), 0) for run in counts], np.int32),
        ordered=np.array(ordered, bool),
        t=np.array(t, np.float64),
        l=np.array(l, np.int64),
        gain=float(gain),
        diversity=DIVERSITIES.index(diversity),
        c=float(c),
    )


def column_counts(rules: Rules) -> list[Array]:
    """Each column's counts by code."""
    return [rules.counts[start:end] for start, end in zip(rules.offsets[:-1], rules.offsets[1:], strict=True)]


def against(rules: Rules, counts: Sequence[Array]) -> Rules:
    """The same limits, against another distribution."""
    return make_rules(counts, rules.ordered, rules.t, rules.l, rules.gain, DIVERSITIES[rules.diversity], rules.c)


def with_margin(rules: Rules, margin: float) -> Rules:
    """Stricter rules: for categories, they imply the given ones after a share `margin` of all cells has changed."""
    return rules._replace(t=np.maximum(rules.t - margin, 0), ceilings=np.maximum(rules.shares - margin, 0) + rules.gain)


def make_scratch(rules: Rules, largest_cluster: int) -> Scratch:
    room = largest_cluster + 1
    counts = np.zeros(np.diff(rules.offsets).max(initial=1), np.int32)
    return Scratch(counts, np.zeros(room, np.int32), np.zeros(room, np.int32), np.zeros(3 * room + 2, np.int32))


@fused
def missing_code(rules: Rules, column: int) -> int:
    return int(rules.offsets[column + 1] - rules.offsets[column] - 1)


@hot
def _sort(values: Array) -> None:
    """Shell sort, as NumPy's needs to allocate."""
    stride = 1
    while stride < len(values) // 9:
        stride = 3 * stride + 1
    while stride:
        for position in range(stride, len(values)):
            value, hole = values[position], position
            while hole >= stride and values[hole - stride] > value:
                values[hole] = values[hole - stride]
                hole -= stride
            values[hole] = value
        stride //= 3


@fused
def tally(rules: Rules, column: int, codes: Array, scratch: Scratch) -> tuple[int, int]:
    """Fill `present` and `tallies` with the distinct known codes. Returns their number, and that of missing values.

    Bands, of which there are few, come in order.
    """
    missing, distinct = missing_code(rules, column), 0
    if rules.ordered[column]:
        for code in codes:
            scratch.counts[np.uint32(code)] += 1
        for code in range(missing):
            scratch.present[distinct] = code
            distinct += scratch.counts[code] > 0
    else:
        for code in codes:
            scratch.present[distinct] = code
            distinct += (scratch.counts[np.uint32(code)] == 0) & (code != missing)
            scratch.counts[np.uint32(code)] += 1
    for position in range(distinct):
        code = np.uint32(scratch.present[position])
        scratch.tallies[position], scratch.counts[code] = scratch.counts[code], 0
    missing_count = scratch.counts[missing]
    scratch.counts[missing] = 0
    return distinct, missing_count


@fused
def _distance(rules: Rules, column: int, size: int, distinct: int, missing_count: int, scratch: Scratch) -> float:
    """The earth mover's distance of the tallied values from the whole column's distribution."""
    base, values, each = rules.offsets[column], missing_code(rules, column), 1 / size
    missing_excess = missing_count * each - rules.shares[base + values]
    if not rules.ordered[column]:
        excess = max(missing_excess, 0.0)
        for position in range(distinct):
            excess += max(scratch.tallies[position] * each - rules.shares[base + scratch.present[position]], 0.0)
        return float(excess)
    if distinct == 0 or values < 2:
        return float(abs(missing_excess))
    area, seen, position, each = 0.0, 0, 0, 1 / (size - missing_count)
    for code in range(values):
        is_present = (position < distinct) & (scratch.present[position] == code)
        seen, position = seen + is_present * scratch.tallies[position], position + is_present
        area += abs(seen * each - rules.known_below[base + code])
    return float(max(area / (values - 1), abs(missing_excess)))


@hot
def distance(rules: Rules, column: int, codes: Array, scratch: Scratch) -> float:
    """The earth mover's distance from the whole column's distribution."""
    distinct, missing_count = tally(rules, column, codes, scratch)
    return _distance(rules, column, len(codes), distinct, missing_count, scratch)


@hot
def diversity_gap(rules: Rules, l: int, tallies: Array) -> float:
    """Roughly how many members must change before these counts of known values are l-diverse. Reorders them."""
    distinct = len(tallies)
    if distinct < l:
        return float(l - distinct)
    if rules.diversity == _DISTINCT:
        return 0.0
    if rules.diversity == _ENTROPY:
        known, information = 0, 0.0
        for count in tallies:
            known += count
            information += count * log(float(count)) if count > 1 else 0.0
        shortfall = information / known - log(known / l)
        return float(shortfall * known / 2) if shortfall > _ROUNDING else 0.0
    _sort(tallies)
    tail = 0
    for position in range(distinct - l + 1):
        tail += tallies[position]
    return float(max(0.0, (tallies[distinct - 1] - rules.c * tail + 1e-6) / (1 + rules.c)))


@hot
def gap(rules: Rules, column: int, codes: Array, scratch: Scratch) -> float:
    """0 if these values meet L, T and gain, and else roughly how many of them must change. O(values)."""
    size, base, l = len(codes), rules.offsets[column], rules.l[column]
    distinct, missing_count = tally(rules, column, codes, scratch)
    excess = _distance(rules, column, size, distinct, missing_count, scratch) - rules.t[column]
    total = excess * size if excess > _ROUNDING else 0.0
    for position in range(distinct):
        surplus = scratch.tallies[position] - size * rules.ceilings[base + scratch.present[position]]
        total += surplus if surplus > _ROUNDING * size else 0.0
    if distinct >= l and rules.diversity == _DISTINCT:
        return float(total)
    return float(total + diversity_gap(rules, l, scratch.tallies[:distinct]))


@kernel
def _count_breaches(rules: Rules, codes: Array, offsets: Array, scratch: Scratch) -> Array:
    counts = np.zeros(len(offsets) - 1, np.int32)
    for column in range(len(codes)):
        for cluster in range(len(counts)):
            counts[cluster] += gap(rules, column, codes[column][offsets[cluster] : offsets[cluster + 1]], scratch) > 0
    return counts


def breaches(rules: Rules, codes: Array, sizes: Array) -> Array:
    """For each cluster, how many columns break a rule. `codes` is (columns, people), cluster by cluster."""
    scratch = make_scratch(rules, int(sizes.max(initial=0)))
    return _count_breaches(rules, np.ascontiguousarray(codes, np.int32), offsets_of(sizes), scratch)
