"""Where the newcomers of a series go: onto vacant seats, or into new clusters."""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import runs_by_label
from kmfc_spark.clustering.blocks import split_locally
from kmfc_spark.rules.diversity import Rules, gap, make_scratch

_MATCHED_TOGETHER = 2000
_FUZZINESS = 1.05
# Newcomers who only just meet t together would have to stay together, in one wide cluster.
_T_SHARES = (0.8, 1.0)
_DROPPED_AT_ONCE = 0.02


def match_nearest(people: Array, seats: Array, generator: np.random.Generator) -> tuple[Array, Array]:
    """Rows of both sets of points, paired until one set is used up: optimally within blocks of similar points."""
    # Slow to import, and a first release never needs it.
    from scipy.optimize import linear_sum_assignment

    points, waiting = np.concatenate((people, seats)), np.arange(len(people) + len(seats))
    pairs, stuck = [np.zeros((2, 0), np.int64)], False
    while len(waiting) and waiting[0] < len(people) <= waiting[-1]:
        if stuck:
            labels = np.arange(len(waiting)) % -(-len(waiting) // _MATCHED_TOGETHER)
        else:
            labels = split_locally(points[waiting], _MATCHED_TOGETHER, _FUZZINESS, generator)
        before = len(waiting)
        for run in runs_by_label(labels, labels.max() + 1):
            left, right = (waiting[run][side] for side in (waiting[run] < len(people), waiting[run] >= len(people)))
            norms = [np.einsum("ij,ij->i", points[side], points[side]) for side in (left, right)]
            rows, columns = linear_sum_assignment(norms[0][:, None] + norms[1] - 2 * points[left] @ points[right].T)
            pairs.append(np.array([left[rows], right[columns]]))
        waiting = np.setdiff1d(waiting, np.hstack(pairs))
        stuck = len(waiting) > 0.9 * before
    matched = np.hstack(pairs)
    return matched[0], matched[1] - len(people)


def _trim(codes: Array, bins: Array, bin_shares: list[Array], rules: Rules, least: int) -> Array:
    kept, scratch = np.arange(codes.shape[1]), make_scratch(rules, codes.shape[1])
    while len(kept) >= least:
        broken = [column for column in range(len(codes)) if gap(rules, column, codes[column][kept], scratch) > 0]
        if not broken:
            return kept
        excess = np.zeros(len(kept))
        for column in broken:
            own = bins[column][kept]
            excess += np.bincount(own)[own] / len(kept) - bin_shares[column][own]
        kept = np.delete(kept, np.argsort(-excess, kind="stable")[: 1 + int(_DROPPED_AT_ONCE * len(kept))])
    return kept[:0]


def clusterable(codes: Array, bins: Array, bin_shares: list[Array], rules: Rules, least: int) -> Array:
    """Newcomers who together meet L and T: all, less some with the values that are most in excess.

    `codes` and `bins` are (columns, newcomers), and `bin_shares` is each column's reference distribution.
    """
    for share in _T_SHARES:
        kept = _trim(codes, bins, bin_shares, rules._replace(t=share * rules.t), least)
        if len(kept):
            break
    return kept
