"""The k-member revision (KMFC-GWO, Algorithm 1): borderline people move from full clusters to short ones."""

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.clustering.fuzzy.c_means import Nearest, squared_distances


@kernel
def _fill(by_axis: Array, centres: Array, labels: Array, own_distances: Array, least: int) -> None:
    sizes = np.zeros(len(centres), np.int64)
    for label in labels:
        sizes[label] += 1
    distances = np.empty(len(labels), by_axis.dtype)
    for short in range(len(centres)):
        if sizes[short] < least:
            squared_distances(centres[short], by_axis, distances)
        while sizes[short] < least:
            best, least_regret = 0, np.inf
            for point in range(len(labels)):
                regret = distances[point] - own_distances[point]
                if regret < least_regret and sizes[labels[point]] > least:
                    best, least_regret = point, regret
            sizes[labels[best]] -= 1
            labels[best] = short
            sizes[short] += 1


def k_member_labels(points: Array, centres: Array, nearest: Nearest, least: int) -> Array:
    """A cluster for each point, such that each has at least `least` members. Needs centres x least <= points.

    A short cluster takes the points that lose least by leaving a cluster with members to spare.
    """
    labels = nearest.centres[:, 0].copy()
    _fill(points.T.copy(), centres, labels, nearest.distances[:, 0].copy(), least)
    return labels
