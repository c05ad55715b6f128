"""A short vector for each person, whose squared distances follow what it costs to put two people in one cluster."""

import numpy as np

from kmfc_spark.arrays.chance import scramble
from kmfc_spark.arrays.compiled import Array, hot, kernel
from kmfc_spark.arrays.logarithms import LOG_2
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import Prices, fixed_prices, term_prices
from kmfc_spark.clustering.traits import Traits

WIDTH = 32
_HADAMARD = np.array(
    [sum(((row & column).bit_count() & 1) << column for column in range(WIDTH)) for row in range(WIDTH)], np.uint32
)
# A loss grows with a difference, and a squared distance with its square: the two agree at this difference, of shares
# or of root degrees. It is large because annealing mends a range more easily than a mixed set.
_TYPICAL_DIFFERENCE = 0.7
# Mixing two values costs their holders 2 log(2), and more the further apart their log shares are. This weight on the
# squared difference keeps rare values together, where they do least harm.
_SHARE_CURVATURE = 0.6


@hot
def _add_direction(vector: Array, feature: int, length: float) -> None:
    """Add a feature's own direction. Those in one run of 32 are exactly orthogonal, and others nearly so."""
    signs = _HADAMARD[feature & (WIDTH - 1)] ^ np.uint32(scramble((feature >> 5) + 1) >> np.uint64(32))
    step = np.float32(length / np.sqrt(WIDTH))
    for axis in range(WIDTH):
        vector[axis] += step if (signs >> np.uint32(axis)) & np.uint32(1) else -step


@kernel
def _embed(numbers: Array, codes: Array, lengths: Array, code_count: int) -> Array:
    """Numbers (people, a) beside one-hot codes (people, b) of `lengths`; projected, if that makes over WIDTH axes."""
    first_code = numbers.shape[1]
    is_exact = first_code + code_count <= WIDTH
    vectors = np.zeros((len(numbers), min(first_code + code_count, WIDTH)), np.float32)
    for person in range(len(numbers)):
        for column in range(first_code + codes.shape[1]):
            at = column - first_code
            feature = column if at < 0 else first_code + codes[person, at]
            length = numbers[person, column] if at < 0 else lengths[at]
            if is_exact:
                vectors[person, feature] = length
            else:
                _add_direction(vectors[person], feature, length)
    return vectors


def points_of(traits: Traits, plan: Plan, prices: Prices | None = None, *, local: bool) -> Array:
    """(people, at most WIDTH), by default at the fixed prices.

    `local` points compare only with each other, and spend no axis on what all of them share.
    """
    prices = prices or fixed_prices(plan.goal)
    scales, spans = plan.scales, plan.scales.range_count + plan.scales.label_count
    weights = term_prices(plan.goal, prices) * prices.distances
    column_weights, degree_weight = weights[:-1] * scales.units, weights[-1]
    (below, through), places = scales.range_ends(traits.codes), scales.places(traits.codes)
    middles, known = (below + through) / 2, ~np.isnan(below)
    usual = np.nansum(middles, axis=0, dtype=np.float64) / np.maximum(known.sum(axis=0), 1) if local else 0.5
    leaves, values = places[:, : scales.label_count], places[:, scales.label_count :]
    root_degrees = np.sqrt(traits.degrees / plan.mean_degree)
    numbers = np.column_stack(
        (np.where(known, middles, usual), scales.leaf_middles[leaves], scales.log_shares[values], root_degrees)
    )
    stretches = np.concatenate(
        (
            weights[:spans] / _TYPICAL_DIFFERENCE,
            column_weights[spans:] * _SHARE_CURVATURE,
            [degree_weight / _TYPICAL_DIFFERENCE],
        )
    )
    numbers, codes, lengths = numbers * np.sqrt(stretches), values, column_weights[spans:] * LOG_2
    code_count = len(scales.holders)
    if local:
        varied = (codes != codes[:1]).any(axis=0)
        numbers, codes, lengths = numbers[:, (numbers != numbers[:1]).any(axis=0)], codes[:, varied], lengths[varied]
        used = np.bincount(codes.ravel()) > 0
        codes, code_count = (np.cumsum(used) - 1)[codes], max(int(used.sum()), numbers.shape[1] == 0)
    return _embed(
        np.ascontiguousarray(numbers, np.float32), np.ascontiguousarray(codes, np.int32), np.sqrt(lengths), code_count
    )
