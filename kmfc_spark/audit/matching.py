"""Whether one node's weights can be matched, one to one, with another's published ranges."""

import heapq
from collections.abc import Callable
from functools import cache

import numpy as np

# Below this many edge ends, compiling the matching takes longer than interpreting it.
_COMPILE_FROM = 100_000


def count_fits(
    clusters: np.ndarray, degrees: np.ndarray, weights: np.ndarray, lows: np.ndarray, highs: np.ndarray, enough: int
) -> np.ndarray:
    """For each node, how many nodes of its cluster (up to `enough`) have ranges that match its weights one to one.

    `clusters` and `degrees` are by node, and `clusters` ascends. The others hold the nodes' edges, node after node.
    """
    nodes, finishes = np.repeat(np.arange(len(degrees)), degrees), np.cumsum(degrees)
    by_low = np.lexsort((lows, nodes))
    edges = weights[np.lexsort((weights, nodes))], lows[by_low], highs[by_low], highs[np.lexsort((highs, nodes))]
    mates = np.searchsorted(clusters, clusters), np.bincount(clusters)[clusters]
    match = _compiled() if len(weights) >= _COMPILE_FROM else _match
    return match(*edges, finishes - degrees, finishes, *mates, enough)


def _match(
    weights: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    sorted_highs: np.ndarray,
    begins: np.ndarray,
    finishes: np.ndarray,
    first_mates: np.ndarray,
    cluster_sizes: np.ndarray,
    enough: int,
) -> np.ndarray:
    """Giving each weight in turn the open range that ends first finds a matching if any exists.

    A node's edges are `begins[node]:finishes[node]`. Within them `weights`, `lows` and `sorted_highs` ascend, and
    `highs` goes with `lows`.
    """
    fits = np.zeros(len(begins), np.int64)
    for node in range(len(begins)):
        degree = finishes[node] - begins[node]
        own = weights[begins[node] : finishes[node]]
        for mate in range(first_mates[node], first_mates[node] + cluster_sizes[node]):
            begin, finish = begins[mate], finishes[mate]
            if finish - begin != degree or (own < lows[begin:finish]).any() or (own > sorted_highs[begin:finish]).any():
                continue
            open_highs = [np.inf]
            matched = True
            for weight in own:
                while begin < finish and lows[begin] <= weight:
                    heapq.heappush(open_highs, highs[begin])
                    begin += 1
                if len(open_highs) == 1 or heapq.heappop(open_highs) < weight:
                    matched = False
                    break
            fits[node] += matched
            if fits[node] == enough:
                break
    return fits


@cache
def _compiled() -> Callable[..., np.ndarray]:
    import numba

    return numba.njit(_match)
