"""Ranges of numbers and dates: well formed, round, true of their members, and never about fewer than k people."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pyspark.sql.functions import expr

from kmfc_spark.audit.columns.holders import Numbers
from kmfc_spark.audit.members import Layout
from kmfc_spark.audit.verdict import TOLERANCE, Faults
from kmfc_spark.release.manifest import Promise, Role

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# A range's ends are multiples of a step that is at least its width over this.
_MOST_STEPS = 12
_DAY_STEPS = (1, 2, 4, 7, 14)


class Range(NamedTuple):
    """The nodes that publish one range or band of a column. An open end is infinite."""

    low: float
    high: float
    # The row is written in this release, and not carried over from an earlier one.
    is_new: bool
    nodes: int
    # Of those, the nodes with a true value, and with one outside the range.
    known: int
    uncovered: int
    # The nodes with a made-up value, with one outside the range, and with one that is not finite.
    made: int
    made_outside: int
    made_unsound: int

    @property
    def ends(self) -> list[float]:
        return [end for end in (self.low, self.high) if math.isfinite(end)]


def tally_ranges(members: DataFrame, layout: Layout) -> list[list[Range]]:
    """By position in the layout."""
    tallies: list[list[Range]] = [[] for _ in layout.numbers]
    if not tallies:
        return tallies
    cells = members.selectExpr("is_new", "posexplode(arrays_zip(lows, highs, true_numbers, made_numbers))").selectExpr(
        "pos",
        "coalesce(col.lows, double('-inf')) AS low",
        "coalesce(col.highs, double('inf')) AS high",
        "is_new",
        "col.true_numbers AS truth",
        "col.made_numbers AS made",
    )
    measures = ["count(*)", "count(truth)", "count_if(truth < low OR truth > high)"]
    measures += ["count(made)", "count_if(made < low OR made > high)", "count_if(isnan(made * 0))"]
    for position, *tally in cells.groupBy("pos", "low", "high", "is_new").agg(*map(expr, measures)).collect():
        tallies[position].append(Range(*tally))
    return tallies


def check_form(role: Role, ranges: Sequence[Range], promise: Promise, faults: Faults) -> None:
    """What shows in a quasi-identifier's ranges without the input."""
    for own in ranges:
        if not own.low <= own.high or (promise.format_version == 1 and len(own.ends) == 1):
            faults.add(f"Format: nodes whose {role.name!r} is not a range", own.nodes)
        elif promise.format_version > 1 and len(own.ends) == 2:
            is_rough = not all(is_round(end, _least_step(own), role.kind == "date") for end in own.ends)
            faults.add(f"Rare: nodes whose range of {role.name!r} has an end that is not round", is_rough * own.nodes)
        if not promise.is_later:
            faults.add(f"Format: nodes whose synthetic {role.name!r} is outside their range", own.made_outside)


def check_truth(role: Role, ranges: Sequence[Range], holders: Numbers, k: int, faults: Faults) -> None:
    """Rows that are carried over were held to this when they were written."""
    name = role.name
    for own in (own for own in ranges if own.is_new and own.low <= own.high):
        faults.add(f"Truth: people whose {name!r} is outside what is published", own.uncovered)
        if any(min(holders.between(-math.inf, end), holders.between(end, math.inf)) < k for end in own.ends):
            faults.add(f"Rare: nodes whose range of {name!r} ends beyond the {k} most extreme people", own.nodes)
        elif own.ends and holders.between(own.low, own.high) < k:
            faults.add(f"Rare: nodes whose range of {name!r} covers fewer than {k} people", own.nodes)
        elif not _hides_its_holders(own, holders, k, role.kind == "date"):
            faults.add(f"Rare: nodes whose range of {name!r} ends at the value of fewer than {k} people", own.nodes)


def _hides_its_holders(own: Range, holders: Numbers, k: int, is_date: bool) -> bool:
    if len(own.ends) < 2:
        return not any(shows_a_person(end, holders, k, is_date) for end in own.ends)
    # Every value is a multiple of one unit, so that step rounds nothing.
    needs_two_units = holders.is_whole and any(holders.between(end, end) < k for end in own.ends)
    return not needs_two_units or all(is_round(end, 2, is_date) for end in own.ends)


def shows_a_person(end: float, holders: Numbers, k: int, is_date: bool) -> bool:
    """For an end with no width to judge it by: a few people hold it, and it is no rounder than values near it are."""
    if not 0 < holders.between(end, end) < k:
        return False
    at = int(holders.values.searchsorted(end))
    gap = np.diff(holders.values[max(at - 1, 0) : at + 2] / _MOST_STEPS).min(initial=abs(end))
    return not is_round(end, 2 if holders.is_whole else gap, is_date)


def _least_step(own: Range) -> float:
    return own.high / _MOST_STEPS - own.low / _MOST_STEPS


def is_round(end: float, least_step: float, is_date: bool) -> bool:
    """Whether it is a multiple of 1, 2 or 5 times a power of ten, or of some days, that is at least `least_step`."""
    least_step *= 1 - TOLERANCE
    if is_date:
        day = np.datetime64(int(end), "D")
        return bool(day == day.astype("datetime64[M]")) or any(end % n == 0 for n in _DAY_STEPS if n >= least_step)
    # Ends that differ in their last digits only have no step that a double could show.
    if least_step <= max(math.ulp(end), 1e-300):
        return True
    steps = [digit * 10.0 ** math.ceil(math.log10(least_step / digit)) for digit in (1, 2, 5)]
    return any(abs(math.remainder(end, step)) <= 4 * math.ulp(end) for step in steps)


def loss(ranges: Sequence[Range], holders: Numbers) -> float:
    """The share of people that a range covers beyond its owner's own value: a mean over those whose value is known."""
    owners, everyone = sum(own.known for own in ranges), int(holders.below[-1])
    if not owners:
        return 0.0
    covered = sum(own.known * holders.between(own.low, own.high) for own in ranges) / owners / everyone
    return max(covered - float(np.square(holders.counts / everyone).sum()), 0.0)


def ncp(ranges: Sequence[Range], holders: Numbers) -> float:
    """The mean width over the column's span. An open end reaches as far as the input does."""
    if len(holders.values) < 2:
        return 0.0
    # In this unit, a span as wide as a double's does not overflow.
    unit = np.abs(holders.values[[0, -1]]).max()
    ends = np.clip([(own.low, own.high) for own in ranges], *holders.values[[0, -1]]) / unit
    widths = np.nan_to_num(ends[:, 1] - ends[:, 0]) / (holders.values[-1] / unit - holders.values[0] / unit)
    # Without an end, a range may also say that nobody's value is known, which loses nothing.
    weights = [own.nodes if own.ends else own.known for own in ranges]
    return float(np.dot(widths, weights) / sum(own.nodes for own in ranges))
