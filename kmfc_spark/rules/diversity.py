"""How far a cluster's sensitive values are from l-diversity and t-closeness, and the edits that close the gap.

A value is its rank among its column's distinct values; a missing value is the code after the last rank.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array, fused, hot, kernel
from kmfc_spark.arrays.runs import offsets_of

DIVERSITIES = ("distinct", "entropy", "recursive")
_DISTINCT, _ENTROPY = 0, 1
_ROUNDING = 1e-12


class Rules(NamedTuple):
    """What every cluster must meet. The arrays by code hold one run a column, each ending with the missing code."""

    offsets: Array
    shares: Array  # by code: its share of all nodes
    known_below: Array  # by code: the share of known values up to and including it
    known_below_sums: Array  # by code: the sum of `known_below` before it
    commonest: Array  # by column: its known codes, most common first
    ordered: Array
    t: Array
    l: int
    diversity: int
    c: float


class Scratch(NamedTuple):
    counts: Array  # by code; all zero between calls
    present: Array
    tallies: Array
    options: Array


def make_rules(
    counts: Sequence[Array], ordered: Sequence[bool], t: Sequence[float], l: int, diversity: str, c: float
) -> Rules:
    """Rules from each column's counts by code."""
    known_below = [np.cumsum(np.append(column[:-1], 0)) / max(1, column[:-1].sum()) for column in counts]

    def joined(runs: list[Array], dtype: type) -> Array:
        return np.concatenate([np.zeros(0), *runs]).astype(dtype)

    return Rules(
        offsets_of(np.array([len(column) for column in counts], np.int64)),
        joined([column / column.sum() for column in counts], np.float64),
        joined(known_below, np.float64),
        joined([np.cumsum(run) - run for run in known_below], np.float64),
        joined([np.append(np.argsort(-column[:-1], kind="stable"), 0) for column in counts], np.int32),
        np.array(ordered, bool),
        np.array(t, np.float64),
        l,
        DIVERSITIES.index(diversity),
        float(c),
    )


def make_scratch(rules: Rules, largest_cluster: int) -> Scratch:
    room = largest_cluster + 1
    counts = np.zeros(np.diff(rules.offsets).max(initial=1), np.int32)
    return Scratch(counts, np.zeros(room, np.int32), np.zeros(room, np.int32), np.zeros(3 * room + 2, np.int32))


@fused
def missing_code(rules: Rules, column: int) -> int:
    return int(rules.offsets[column + 1] - rules.offsets[column] - 1)


@hot
def _sort(values: Array, count: int) -> None:
    """Shell sort, as NumPy's needs to allocate."""
    stride = 1
    while stride < count // 9:
        stride = 3 * stride + 1
    while stride:
        for position in range(stride, count):
            value, hole = values[position], position
            while hole >= stride and values[hole - stride] > value:
                values[hole] = values[hole - stride]
                hole -= stride
            values[hole] = value
        stride //= 3


@fused
def tally(rules: Rules, column: int, codes: Array, scratch: Scratch) -> tuple[int, int]:
    """Fill `present` and `tallies` with the distinct known codes. Returns their number, and that of missing values."""
    missing, distinct = missing_code(rules, column), 0
    for code in codes:
        scratch.present[distinct] = code
        distinct += (scratch.counts[code] == 0) & (code != missing)
        scratch.counts[code] += 1
    if rules.ordered[column]:
        _sort(scratch.present, distinct)
    for position in range(distinct):
        scratch.tallies[position] = scratch.counts[scratch.present[position]]
        scratch.counts[scratch.present[position]] = 0
    missing_count = scratch.counts[missing]
    scratch.counts[missing] = 0
    return distinct, missing_count


@fused
def _area_between(rules: Rules, start: int, end: int, level: float) -> float:
    """The sum of |level - known_below| over [start, end), in O(log) since `known_below` rises."""
    low, high = start, end
    if start < end and rules.known_below[end - 1] < level:
        low = end
    elif rules.known_below[start] >= level:
        high = start
    while low < high:
        middle = (low + high) >> 1
        if rules.known_below[middle] < level:
            low = middle + 1
        else:
            high = middle
    sums = rules.known_below_sums
    return float(level * (low - start) - (sums[low] - sums[start]) + (sums[end] - sums[low]) - level * (end - low))


@fused
def _distance(rules: Rules, column: int, size: int, distinct: int, missing_count: int, scratch: Scratch) -> float:
    base, values = rules.offsets[column], missing_code(rules, column)
    missing_excess = missing_count / size - rules.shares[base + values]
    if not rules.ordered[column]:
        excess = max(missing_excess, 0.0)
        for position in range(distinct):
            excess += max(scratch.tallies[position] / size - rules.shares[base + scratch.present[position]], 0.0)
        return float(excess)
    if distinct == 0 or values < 2:
        return float(abs(missing_excess))
    area, start, seen = 0.0, base, 0
    for position in range(distinct + 1):
        end = base + (scratch.present[position] if position < distinct else values)
        area += _area_between(rules, start, end, seen / (size - missing_count))
        start, seen = end, seen + scratch.tallies[position]
    return float(max(area / (values - 1), abs(missing_excess)))


@hot
def distance(rules: Rules, column: int, codes: Array, scratch: Scratch) -> float:
    """The earth mover's distance from the whole column's distribution."""
    distinct, missing_count = tally(rules, column, codes, scratch)
    return _distance(rules, column, len(codes), distinct, missing_count, scratch)


@hot
def diversity_gap(rules: Rules, tallies: Array) -> float:
    """Roughly how many members must change before these counts of known values are l-diverse. Reorders them."""
    distinct = len(tallies)
    if distinct < rules.l:
        return float(rules.l - distinct)
    if rules.diversity == _DISTINCT:
        return 0.0
    known, information = 0, 0.0
    for count in tallies:
        known += count
        information += count * np.log(count)
    if rules.diversity == _ENTROPY:
        shortfall = np.log(rules.l) - (np.log(known) - information / known)
        return float(shortfall * known / 2) if shortfall > _ROUNDING else 0.0
    _sort(tallies, distinct)
    tail = 0
    for position in range(distinct - rules.l + 1):
        tail += tallies[position]
    return float(max(0.0, (tallies[distinct - 1] - rules.c * tail + 1e-6) / (1 + rules.c)))


@hot
def gap(rules: Rules, column: int, codes: Array, scratch: Scratch) -> float:
    """0 if these values meet L and T, and else roughly how many of them must change. O(values)."""
    distinct, missing_count = tally(rules, column, codes, scratch)
    excess = _distance(rules, column, len(codes), distinct, missing_count, scratch) - rules.t[column]
    closeness_gap = excess * len(codes) if excess > _ROUNDING else 0.0
    return float(closeness_gap + diversity_gap(rules, scratch.tallies[:distinct]))


@kernel
def largest_distances(rules: Rules, codes: Array, offsets: Array, scratch: Scratch) -> Array:
    """For each column of `codes` (columns, nodes), the largest distance of any cluster; clusters start at `offsets`."""
    largest = np.zeros(len(codes))
    for column in range(len(codes)):
        for cluster in range(len(offsets) - 1):
            run = codes[column][offsets[cluster] : offsets[cluster + 1]]
            largest[column] = max(largest[column], distance(rules, column, run, scratch))
    return largest
