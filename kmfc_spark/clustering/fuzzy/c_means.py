"""Fuzzy c-means (KMFC-GWO, Eqs. 1-5), as partial sums that any number of shards can add up.

Distances are computed for many centres at once, each in its own lane, so they vectorize with no sum reordered.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below, random_state, uniform
from kmfc_spark.arrays.compiled import Array, hot, kernel
from kmfc_spark.arrays.logarithms import power
from kmfc_spark.arrays.typed import Float64Matrix, Float64s

# At the usual fuzziness, a fifth membership is as good as zero.
KEPT_MEMBERSHIPS = 4
# A membership under this share of a point's largest is not worth its logarithm.
_NEGLIGIBLE = 1e-6
# Keeps a point that sits on a centre from dividing by zero.
_LEAST_DISTANCE = 1e-20


class Nearest(NamedTuple):
    """Each point's nearest centres, nearest first, and its squared distances to them. Both (points, kept)."""

    centres: Array
    distances: Array


class PartialSums(NamedTuple):
    """Eq. 5's numerators (centres, width) and denominators (centres), and Eq. 1's objective, over some points."""

    weighted_points: Float64Matrix
    weights: Float64s
    objective: float


@hot
def squared_distances(point: Array, by_axis: Array, distances: Array) -> None:
    """Eq. 3 from one point to each column of `by_axis` (width, others), four axes a pass to save loads and stores."""
    whole = len(point) - len(point) % 4
    for other in range(len(distances)):
        distances[other] = 0
    for axis in range(0, whole, 4):
        a, b, c, d = point[axis], point[axis + 1], point[axis + 2], point[axis + 3]
        row_a, row_b, row_c, row_d = by_axis[axis], by_axis[axis + 1], by_axis[axis + 2], by_axis[axis + 3]
        for other in range(len(distances)):
            da, db, dc, dd = a - row_a[other], b - row_b[other], c - row_c[other], d - row_d[other]
            distances[other] += (da * da + db * db) + (dc * dc + dd * dd)
    for axis in range(whole, len(point)):
        a, row_a = point[axis], by_axis[axis]
        for other in range(len(distances)):
            distances[other] += (a - row_a[other]) * (a - row_a[other])


@hot
def _keep_nearest(points: Array, by_axis: Array, nearest: Nearest, row: Array) -> None:
    last = nearest.centres.shape[1] - 1
    for point in range(len(points)):
        kept, kept_centres = nearest.distances[point], nearest.centres[point]
        squared_distances(points[point], by_axis, row)
        for rank in range(last + 1):
            kept[rank] = np.inf
        farthest = kept[last]
        for centre in range(len(row)):
            distance = row[centre]
            if distance < farthest:
                rank = last
                while rank > 0 and kept[rank - 1] > distance:
                    kept[rank], kept_centres[rank] = kept[rank - 1], kept_centres[rank - 1]
                    rank -= 1
                kept[rank], kept_centres[rank] = distance, centre
                farthest = kept[last]


def nearest_centres(points: Array, centres: Array, kept: int) -> Nearest:
    """The `kept` nearest centres of every point. O(points x centres x width)."""
    shape = (len(points), min(kept, len(centres)))
    nearest = Nearest(np.zeros(shape, np.int32), np.empty(shape, points.dtype))
    _keep_nearest(points, centres.T.copy(), nearest, np.empty(len(centres), points.dtype))
    return nearest


@kernel
def _accumulate(points: Array, nearest: Nearest, centre_count: int, fuzziness: float) -> tuple[Array, Array, float]:
    sums, weights = np.zeros((centre_count, points.shape[1])), np.zeros(centre_count)
    ratios, shares = np.ones(nearest.centres.shape[1]), np.ones(nearest.centres.shape[1])
    objective, least_ratio = 0.0, power(_NEGLIGIBLE, fuzziness - 1)
    for point in range(len(points)):
        distances, total, count = nearest.distances[point], 1.0, 1
        while count < len(shares):
            # Eq. 4, relative to the nearest centre so that a low fuzziness cannot overflow.
            ratios[count] = (distances[0] + _LEAST_DISTANCE) / (distances[count] + _LEAST_DISTANCE)
            if ratios[count] < least_ratio:
                break
            shares[count] = power(ratios[count], 1 / (fuzziness - 1))
            total, count = total + shares[count], count + 1
        scale = power(total, -fuzziness) if count > 1 else 1.0
        for rank in range(count):
            # A share to the power of the fuzziness is the share times its ratio.
            weight, centre = shares[rank] * ratios[rank] * scale, nearest.centres[point, rank]
            weights[centre] += weight
            objective += weight * distances[rank]
            for axis in range(points.shape[1]):
                sums[centre, axis] += weight * points[point, axis]
    return sums, weights, objective


def sums_of(points: Array, nearest: Nearest, centre_count: int, fuzziness: float) -> PartialSums:
    """The map of one iteration. A point belongs only to the centres that are `nearest`."""
    return PartialSums(*_accumulate(points, nearest, centre_count, fuzziness))


def updated_centres(centres: Array, parts: Sequence[PartialSums]) -> Array:
    """The reduce of one iteration, summed in the order given. A centre without members stays where it is."""
    sums = np.sum([part.weighted_points for part in parts], axis=0)
    weights = np.sum([part.weights for part in parts], axis=0)[:, None]
    return np.divide(sums, weights, out=centres.astype(np.float64), where=weights > 0).astype(centres.dtype)


@kernel
def _spread_out(points: Array, by_axis: Array, count: int, state: Array) -> Array:
    chosen = np.empty(count, np.int32)
    distances, to_latest = np.full(len(points), np.inf, points.dtype), np.empty(len(points), points.dtype)
    running = np.empty(len(points))
    latest = below(state, len(points))
    for centre in range(count):
        chosen[centre] = latest
        squared_distances(points[latest], by_axis, to_latest)
        total = 0.0
        for point in range(len(points)):
            distances[point] = min(distances[point], to_latest[point])
            total += distances[point]
            running[point] = total
        latest = below(state, len(points))
        if total > 0:
            latest = int(np.searchsorted(running[:-1], uniform(state) * total))
    return chosen


def spread_centres(points: Array, count: int, generator: np.random.Generator) -> Array:
    """A k-means++ start, which keeps centres from collapsing onto one blob."""
    return points[_spread_out(points, points.T.copy(), count, random_state(generator))]


def fuzzy_c_means(
    points: Array, centres: Array, fuzziness: float, iterations: int, kept: int = KEPT_MEMBERSHIPS
) -> tuple[Array, list[float]]:
    """The centres after some iterations on one machine, and the objective before each."""
    objectives = []
    for _ in range(iterations):
        sums = sums_of(points, nearest_centres(points, centres, kept), len(centres), fuzziness)
        centres = updated_centres(centres, [sums])
        objectives.append(sums.objective)
    return centres, objectives
