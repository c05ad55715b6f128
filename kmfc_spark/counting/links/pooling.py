"""Counts that rest on too few people, pooled at the next coarser level."""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.facts.noise import SPREAD, Noise


def noisy(counts: Array, noise: Noise, table: str, *keys: Array, scale: float = 1.0) -> Array:
    return np.maximum(counts + scale * SPREAD * noise.normal(table, *keys), 0)


def pooled(
    counts: Array, people: Array, weights: Array, levels: list[Array], k: int, noise: Noise, table: str
) -> Array:
    """Noisy counts, of which each that rests on under k people is a share of a pool, by `weights`.

    `levels` gives each count's lasting key: its own, and then its pool's at each coarser level. What is still too
    small after the last is dropped. A count of zero is pooled too, so that it does not show.
    """
    result, waiting = np.zeros(len(counts)), np.flatnonzero(weights > 0)
    for level, keys in enumerate(levels):
        names, pools = np.unique(keys[waiting], return_inverse=True)
        totals, holders, weight = (np.bincount(pools, part[waiting], len(names)) for part in (counts, people, weights))
        stands = (holders >= k)[pools]
        shares = noisy(totals, noise, f"{table} {level}", names) / weight
        result[waiting[stands]] = (shares[pools] * weights[waiting])[stands]
        waiting = waiting[~stands]
    return result
