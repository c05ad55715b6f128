"""Greedy edits of a cluster's sensitive values. They tell annealing what can be mended, and seed the wolves."""

import numpy as np

from kmfc_spark.arrays.compiled import Array, hot
from kmfc_spark.rules.diversity import Rules, Scratch, gap, missing_code, tally

# Of a large cluster's cells and options only a sample is tried, as each try reads the whole cluster.
_MOST_TRIED = 48


@hot
def replacement_options(rules: Rules, column: int, codes: Array, fresh: int, scratch: Scratch) -> int:
    """Fill `options` with the values worth writing into a cell, and return their number.

    They are the cluster's own values, the `fresh` most common others, evenly spaced quantiles if the column is
    ordered, and the missing value if the column has any.
    """
    count, _ = tally(rules, column, codes, scratch)
    base, values = rules.offsets[column], missing_code(rules, column)
    for position in range(count):
        scratch.options[position] = scratch.present[position]
        scratch.counts[scratch.present[position]] = 1
    wanted = count + fresh
    for code in rules.commonest[base : base + values]:
        if count == wanted:
            break
        if scratch.counts[code] == 0:
            scratch.options[count] = code
            count += 1
    for code in codes:
        scratch.counts[code] = 0
    quantiles = min(len(codes), values) if rules.ordered[column] else 0
    band = 0
    for quantile in range(quantiles):
        while band < values - 1 and rules.known_below[base + band] < (quantile + 0.5) / quantiles:
            band += 1
        scratch.options[count] = band
        count += 1
    if rules.shares[base + values] > 0:
        scratch.options[count] = values
        count += 1
    return count


@hot
def _edit_one_cell(rules: Rules, column: int, codes: Array, scratch: Scratch) -> float:
    """Rewrite the cell whose absence helps most with the value that helps most. Returns the gap that is left."""
    last = len(codes) - 1
    cell, least = 0, np.inf
    for candidate in range(0, len(codes), 1 + len(codes) // _MOST_TRIED):
        codes[candidate], codes[last] = codes[last], codes[candidate]
        without = gap(rules, column, codes[:last], scratch)
        codes[candidate], codes[last] = codes[last], codes[candidate]
        if without < least:
            cell, least = candidate, without
    best, least = codes[cell], np.inf
    count = replacement_options(rules, column, codes, 1, scratch)
    for position in range(count - 1, -1, -1 - count // (2 * _MOST_TRIED)):
        codes[cell] = option = scratch.options[position]
        left = gap(rules, column, codes, scratch)
        if left < least:
            best, least = option, left
    codes[cell] = best
    return least


@hot
def edit_greedily(rules: Rules, column: int, codes: Array, unlimited: bool, scratch: Scratch) -> int:
    """Edit `codes` until they meet the rules. Returns the number of edits, or -1 if they may not or do not suffice.

    Unless `unlimited`, there is at most one edit, and none where the known values are all the same.
    """
    left = gap(rules, column, codes, scratch)
    if left == 0:
        return 0
    if not unlimited and (left > 2 or tally(rules, column, codes, scratch)[0] < 2):
        return -1
    for edits in range(1, len(codes) + 1 if unlimited else 2):
        before, left = left, _edit_one_cell(rules, column, codes, scratch)
        if left == 0:
            return edits
        if left >= before:
            break
    return -1
