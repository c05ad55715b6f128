"""A short vector for each person, whose squared distances follow what it costs to put two people in one cluster."""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.logarithms import LOG_2
from kmfc_spark.clustering.fuzzy.embedding import embed
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import Prices, fixed_prices, term_prices
from kmfc_spark.clustering.traits import Traits

# A loss grows with a difference, and a squared distance with its square: the two agree at this difference, of shares
# or of root degrees. It is large because annealing mends a range more easily than a mixed set.
_TYPICAL_DIFFERENCE = 0.7
# Mixing two values costs their holders 2 log(2), and more if one is the rarer. An axis of rarity with this weight keeps
# rare values together, where they do least harm.
_RARITY_WEIGHT = 6.0
# A column of little entropy loses much in any clustering, so it must not draw all of FCM's attention.
_LARGEST_UNIT = 2.0


def points_of(traits: Traits, plan: Plan, prices: Prices | None = None, *, local: bool) -> Array:
    """(people, at most 32), by default at the fixed prices.

    `local` points compare only with each other, and spend no axis on what all of them share.
    """
    prices = prices or fixed_prices(plan.goal)
    scales, spans = plan.scales, plan.scales.range_count + plan.scales.label_count
    weights = term_prices(plan.goal, prices) * prices.distances
    column_weights = weights[:-1] * np.minimum(scales.units, _LARGEST_UNIT)
    # Where the degree counts for many columns, their differences mostly cannot be avoided, and its own can.
    degree_weight = weights[-1] * np.sqrt(plan.goal.counts[-1])
    (below, through), places = scales.range_ends(traits.codes), scales.places(traits.codes)
    middles, known = (below + through) / 2, ~np.isnan(below)
    usual = np.nansum(middles, axis=0, dtype=np.float64) / np.maximum(known.sum(axis=0), 1) if local else 0.5
    leaves, values = places[:, : scales.label_count], places[:, scales.label_count :]
    root_degrees = np.sqrt(traits.degrees / plan.mean_degree)
    numbers = np.column_stack(
        (
            np.where(known, middles, usual),
            scales.leaf_middles[leaves],
            np.sqrt(-scales.log_shares[values]),
            root_degrees,
        )
    )
    stretches = np.concatenate(
        (
            weights[:spans] / _TYPICAL_DIFFERENCE,
            column_weights[spans:] * _RARITY_WEIGHT,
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
    return embed(
        np.ascontiguousarray(numbers, np.float32), np.ascontiguousarray(codes, np.int32), np.sqrt(lengths), code_count
    )
