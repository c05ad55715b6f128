"""The exact k-anonymous grouping of degrees alone, by dynamic programming (after Liu and Terzi, 2008)."""

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel


@kernel
def _cut(ordered: Array, sums: Array, k: int) -> Array:
    least = np.full(len(ordered) + 1, np.inf)
    least[0] = 0
    starts = np.zeros(len(ordered) + 1, np.int64)
    for end in range(k, len(ordered) + 1):
        middle = end
        for start in range(end - k, max(end - 2 * k, -1), -1):
            target = np.floor((sums[end] - sums[start]) / (end - start) + 0.5)
            while middle > start and ordered[middle - 1] > target:
                middle -= 1
            raised = target * (middle - start) - (sums[middle] - sums[start])
            lowered = sums[end] - sums[middle] - target * (end - middle)
            if least[start] + raised + lowered < least[end]:
                least[end], starts[end] = least[start] + raised + lowered, start
    labels = np.empty(len(ordered), np.int32)
    end, label = len(ordered), 0
    while end:
        labels[starts[end] : end] = label
        end, label = starts[end], label + 1
    return labels


def optimal_degree_labels(degrees: Array, k: int) -> Array:
    """Runs of k to 2k - 1 sorted degrees with the least L1 distance to their rounded means. O(nodes x k)."""
    order = np.argsort(degrees, kind="stable")
    ordered = degrees[order].astype(np.float64)
    labels = np.empty(len(degrees), np.int32)
    labels[order] = _cut(ordered, np.concatenate(([0.0], np.cumsum(ordered))), k)
    return labels
