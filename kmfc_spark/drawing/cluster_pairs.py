"""Edges between seats, from the number of edges between each pair of clusters alone."""

import numpy as np

from kmfc_spark.arrays.adjacency import split_keys, undirected_keys
from kmfc_spark.arrays.chance import below
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.runs import run_starts
from kmfc_spark.degrees.multigraph import capacity


def count_pairs(edges: Array) -> tuple[Array, Array]:
    """The distinct pairs (pairs, 2), lower end first and sorted, and how often each stands among the edges."""
    keys = np.sort(undirected_keys(edges))
    starts = run_starts(keys)
    return np.column_stack(split_keys(keys[starts])), np.diff(starts, append=len(keys))


@kernel
def limit_pairs(pairs: Array, counts: Array, sizes: Array, link_limit: float) -> Array:
    limited = np.empty_like(counts)
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        limited[pair] = min(counts[pair], capacity(sizes[one], sizes[other], one == other, link_limit))
    return limited


@kernel
def first_seats(pairs: Array, counts: Array, sizes: Array, order: Array) -> Array:
    """Where each pair's ends begin in each of its clusters, as (pairs, 2).

    A cluster deals its ends round the table: its inside edges first, then pair after pair in `order`. So its seats end
    with equal degrees.
    """
    turns = np.zeros(len(sizes), np.int64)
    firsts = np.zeros((len(pairs), 2), np.int32)
    for pair in range(len(pairs)):
        if pairs[pair, 0] == pairs[pair, 1]:
            turns[pairs[pair, 0]] = 2 * counts[pair]
    for pair in order:
        if pairs[pair, 0] != pairs[pair, 1]:
            for side in range(2):
                firsts[pair, side] = turns[pairs[pair, side]] % sizes[pairs[pair, side]]
                turns[pairs[pair, side]] += counts[pair]
    return firsts


@kernel
def _link_inside(edges: Array, size: int, state: Array) -> None:
    """Fill `edges` so that seats' degrees differ by at most one, the higher ones first (Havel and Hakimi)."""
    remaining = np.full(size, 2 * len(edges) // size, np.int64)
    remaining[: 2 * len(edges) % size] += 1
    count = 0
    while count < len(edges):
        seat = int(np.argmax(remaining))
        wanted, remaining[seat] = remaining[seat], 0
        turn = below(state, size)
        while wanted:
            level = remaining.max()
            for step in range(size):
                other = (turn + step) % size
                if wanted and remaining[other] == level:
                    edges[count, 0], edges[count, 1] = seat, other
                    remaining[other] = -level  # set aside until this seat is done
                    wanted, count = wanted - 1, count + 1
        for other in range(size):
            if remaining[other] < 0:
                remaining[other] = -remaining[other] - 1


@kernel
def link_seats(pairs: Array, counts: Array, firsts: Array, seat_offsets: Array, state: Array) -> Array:
    """A simple graph on seats with these pair counts, as (edges, 2), pair after pair.

    Between two clusters, each seat of the first takes its share of the second's ends in a row, so no edge repeats.
    """
    edges = np.empty((counts.sum(), 2), np.int32)
    done = 0
    for pair in range(len(pairs)):
        one, other, count = pairs[pair, 0], pairs[pair, 1], counts[pair]
        size, other_size = seat_offsets[one + 1] - seat_offsets[one], seat_offsets[other + 1] - seat_offsets[other]
        if one == other:
            _link_inside(edges[done : done + count], size, state)
            for edge in range(done, done + count):
                edges[edge, 0] += seat_offsets[one]
                edges[edge, 1] += seat_offsets[one]
            done += count
            continue
        turn = firsts[pair, 1]
        for step in range(min(size, count)):
            for _ in range(count // size + (step < count % size)):
                edges[done, 0] = seat_offsets[one] + (firsts[pair, 0] + step) % size
                edges[done, 1] = seat_offsets[other] + turn % other_size
                turn, done = turn + 1, done + 1
    return edges
