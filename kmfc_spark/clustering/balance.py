"""The k-member revision (KMFC-GWO, Algorithm 1): borderline nodes move from full clusters to short ones."""

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.clustering.fcm import Nearest


@kernel
def _fill(points: Array, centres: Array, labels: Array, own_distances: Array, least: int) -> None:
    sizes = np.zeros(len(centres), np.int64)
    for label in labels:
        sizes[label] += 1
    regrets = np.empty(len(points), np.float32)
    for short in range(len(centres)):
        if sizes[short] >= least:
            continue
        for point in range(len(points)):
            regret = np.float32(np.inf)
            if sizes[labels[point]] > least:
                regret = -own_distances[point]
                for axis in range(points.shape[1]):
                    regret += (points[point, axis] - centres[short, axis]) ** 2
            regrets[point] = regret
        while sizes[short] < least:
            point = int(np.argmin(regrets))
            regrets[point] = np.inf
            if sizes[labels[point]] > least:
                sizes[labels[point]] -= 1
                labels[point] = short
                sizes[short] += 1


def k_member_labels(points: Array, centres: Array, nearest: Nearest, least: int) -> Array:
    """A cluster for each point, such that each has at least `least` members. Needs centres x least <= points.

    A short cluster takes the points that lose least by leaving a cluster with members to spare.
    """
    labels = nearest.centres[:, 0].copy()
    _fill(points, centres, labels, nearest.distances[:, 0].copy(), least)
    return labels
