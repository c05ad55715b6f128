"""Fuzzy c-means (KMFC-GWO, Eqs. 1-5), as partial sums that any number of shards can add up."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below, random_state, uniform
from kmfc_spark.arrays.compiled import Array, hot, kernel

KEPT_MEMBERSHIPS = 4
_CHUNK_CELLS = 1 << 18


class Nearest(NamedTuple):
    """Each point's nearest centres, nearest first, and its squared distances to them. Both (points, kept)."""

    centres: Array
    distances: Array


class PartialSums(NamedTuple):
    """Eq. 5's numerators (centres, width) and denominators (centres), and Eq. 1's objective, over some points."""

    weighted_points: Array
    weights: Array
    objective: float


@hot
def _keep_smallest(products: Array, point_norms: Array, centre_norms: Array, centres: Array, distances: Array) -> None:
    last = centres.shape[1] - 1
    for point in range(len(products)):
        row, kept, kept_centres = products[point], distances[point], centres[point]
        for rank in range(last + 1):
            kept[rank] = np.inf
        for centre in range(len(row)):
            distance = centre_norms[centre] - 2 * row[centre]
            if distance < kept[last]:
                rank = last
                while rank > 0 and kept[rank - 1] > distance:
                    kept[rank], kept_centres[rank] = kept[rank - 1], kept_centres[rank - 1]
                    rank -= 1
                kept[rank], kept_centres[rank] = distance, centre
        for rank in range(last + 1):
            kept[rank] = max(kept[rank] + point_norms[point], 1e-12)


def nearest_centres(points: Array, centres: Array, kept: int) -> Nearest:
    """Eq. 3 for every point and centre, of which the `kept` smallest stay. O(points x centres x width)."""
    shape = (len(points), min(kept, len(centres)))
    nearest = Nearest(np.zeros(shape, np.int32), np.empty(shape, points.dtype))
    point_norms, centre_norms = np.einsum("ij,ij->i", points, points), np.einsum("ij,ij->i", centres, centres)
    step = max(1, _CHUNK_CELLS // len(centres))
    for start in range(0, len(points), step):
        chunk = slice(start, start + step)
        products = points[chunk] @ centres.T
        _keep_smallest(products, point_norms[chunk], centre_norms, nearest.centres[chunk], nearest.distances[chunk])
    return nearest


@kernel
def _accumulate(points: Array, nearest: Nearest, centre_count: int, fuzziness: float) -> tuple[Array, Array, float]:
    sums, weights = np.zeros((centre_count, points.shape[1])), np.zeros(centre_count)
    shares = np.empty(nearest.centres.shape[1])
    objective = 0.0
    for point in range(len(points)):
        distances, total = nearest.distances[point], 0.0
        for rank in range(len(shares)):
            # Eq. 4, relative to the nearest centre so that a low fuzziness cannot overflow.
            shares[rank] = (float(distances[0]) / distances[rank]) ** (1 / (fuzziness - 1))
            total += shares[rank]
        for rank in range(len(shares)):
            if shares[rank] < 1e-9:
                break
            weight, centre = (shares[rank] / total) ** fuzziness, nearest.centres[point, rank]
            weights[centre] += weight
            objective += weight * distances[rank]
            for axis in range(points.shape[1]):
                sums[centre, axis] += weight * points[point, axis]
    return sums, weights, objective


def partial_sums(points: Array, centres: Array, fuzziness: float, kept: int = KEPT_MEMBERSHIPS) -> PartialSums:
    """The map of one iteration. A point belongs only to its `kept` nearest centres."""
    return PartialSums(*_accumulate(points, nearest_centres(points, centres, kept), len(centres), fuzziness))


def updated_centres(centres: Array, parts: list[PartialSums]) -> Array:
    """The reduce of one iteration, summed in the order given. A centre without members stays where it is."""
    sums = np.sum([part.weighted_points for part in parts], axis=0)
    weights = np.sum([part.weights for part in parts], axis=0)[:, None]
    return np.divide(sums, weights, out=centres.astype(np.float64), where=weights > 0).astype(centres.dtype)


@kernel
def _spread_out(points: Array, count: int, state: Array) -> Array:
    chosen = np.empty(count, np.int32)
    distances = np.full(len(points), np.inf, np.float32)
    latest = below(state, len(points))
    for centre in range(count):
        chosen[centre] = latest
        total = 0.0
        for point in range(len(points)):
            distance = np.float32(0)
            for axis in range(points.shape[1]):
                distance += (points[point, axis] - points[latest, axis]) ** 2
            distances[point] = min(distances[point], distance)
            total += distances[point]
        remaining, latest = uniform(state) * total, below(state, len(points))
        for point in range(len(points) if total > 0 else 0):
            remaining -= distances[point]
            if remaining <= 0:
                latest = point
                break
    return chosen


def spread_centres(points: Array, count: int, generator: np.random.Generator) -> Array:
    """A k-means++ start, which keeps centres from collapsing onto one blob."""
    return points[_spread_out(points, count, random_state(generator))]


def fuzzy_c_means(
    points: Array, centres: Array, fuzziness: float, iterations: int, kept: int = KEPT_MEMBERSHIPS
) -> tuple[Array, list[float]]:
    """The centres after some iterations on one machine, and the objective before each."""
    objectives = []
    for _ in range(iterations):
        sums = partial_sums(points, centres, fuzziness, kept)
        centres = updated_centres(centres, [sums])
        objectives.append(sums.objective)
    return centres, objectives
