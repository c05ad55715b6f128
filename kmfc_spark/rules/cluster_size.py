"""How large clusters must be for the rules, estimated from the whole columns' distributions."""

import numpy as np

from kmfc_spark.arrays.chance import uniform
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.rules.diversity import Rules, Scratch, gap, make_scratch
from kmfc_spark.rules.edits import edit_greedily

# Enough random clusters to tell a share of 10% from one of 5%; fewer where they are large.
_SAMPLES, _MOST_DRAWS = 200, 200_000
# Annealing picks members, so it manages at a size where few random clusters would.
_LUCKY_SHARE = 0.1
# Editing a cluster takes time in the square of its size.
_MOST_EDITED_SIZE = 256


@kernel
def _passing_share(
    rules: Rules, column: int, cumulative: Array, size: int, samples: int, editing: bool, scratch: Scratch, state: Array
) -> float:
    codes, passed = np.empty(size, np.int32), 0
    for _ in range(samples):
        for member in range(size):
            codes[member] = np.searchsorted(cumulative[:-1], uniform(state))
        if editing:
            passed += edit_greedily(rules, column, codes, editing, scratch) >= 0
        else:
            passed += gap(rules, column, codes, scratch) == 0
    return passed / samples


def _share(rules: Rules, column: int, size: int, samples: int, editing: bool) -> float:
    cumulative = np.cumsum(rules.shares[rules.offsets[column] : rules.offsets[column + 1]])
    samples = max(10, min(samples, _MOST_DRAWS // size))
    return _passing_share(
        rules, column, cumulative, size, samples, editing, make_scratch(rules, size), np.zeros(1, np.uint64)
    )


def passing_shares(rules: Rules, size: int) -> Array:
    """For each column, the share of random clusters of this size that meet its rules; always the same clusters."""
    return np.array([_share(rules, column, size, 5 * _SAMPLES, False) for column in range(len(rules.t))])


def workable_size(rules: Rules, column: int, least: int, most: int, unlimited_edits: bool) -> int:
    """The smallest size from `least` to `most` at which a fair share of random clusters meets a column's rules."""
    size = least
    while size < most:
        editing = unlimited_edits and size <= _MOST_EDITED_SIZE
        if _share(rules, column, size, 10 if editing else _SAMPLES, editing) >= _LUCKY_SHARE:
            break
        size += 1 + size // 16
    return min(size, most)


def diverse_cluster_count(known_counts: Array, l: int) -> Array:
    """The most clusters with l distinct values that each row of counts by value allows."""
    largest = -np.sort(-known_counts, axis=-1)[..., : l - 1]
    taken = np.concatenate((np.zeros((*largest.shape[:-1], 1), np.int64), np.cumsum(largest, axis=-1)), axis=-1)
    rest = known_counts.sum(axis=-1, keepdims=True) - taken
    return np.asarray((rest // (l - np.arange(rest.shape[-1]))).min(axis=-1))
