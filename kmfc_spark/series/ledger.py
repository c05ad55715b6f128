"""Who holds which seat of a series, from one snapshot to the next.

A seat's published values never change, and nobody ever sits in two clusters whose values differ. So a person's
clusters tell no more together than the first did alone (m-invariance: Xiao and Tao, 2007).
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import run_starts

VACANT = -1


class Departed(NamedTuple):
    people: Array
    seats: Array
    edited: Array


class Ledger(NamedTuple):
    """By seat. Seats are only ever appended, in runs by cluster."""

    clusters: Array
    first: Array  # the seat is in the first release
    occupied: Array
    people: Array  # the holder's token
    edited: Array  # the seat's values were falsified for its holder
    departed: Departed


class Holders(NamedTuple):
    """By seat: the node of today's snapshot that holds it, or VACANT."""

    nodes: Array
    edited: Array


def first_ledger(sizes: Array, people: Array, edited: Array) -> Ledger:
    everyone, nobody = np.ones(len(people), bool), np.zeros(0, np.int64)
    clusters = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return Ledger(clusters, everyone, everyone, people, edited, Departed(nobody, nobody, nobody.astype(bool)))


def _find(wanted: Array, tokens: Array) -> Array:
    """The position of each wanted token, or -1."""
    order = np.argsort(tokens)
    positions = order[np.minimum(np.searchsorted(tokens, wanted, sorter=order), len(tokens) - 1)]
    return np.where(tokens[positions] == wanted, positions, -1)


def _pair_equal(left: Array, right: Array) -> tuple[Array, Array]:
    """Positions in both arrays, as many as can be paired so that the values are equal."""
    left_order, right_order = np.argsort(left, kind="stable"), np.argsort(right, kind="stable")
    left, right = left[left_order], right[right_order]
    partners = np.searchsorted(right, left) + np.arange(len(left)) - np.searchsorted(left, left)
    paired = partners < np.searchsorted(right, left, "right")
    return left_order[paired], right_order[partners[paired]]


def open_seats(ledger: Ledger, holders: Holders) -> Array:
    """The vacant seats of the clusters that are still published: the stand-ins."""
    held = holders.nodes != VACANT
    return np.flatnonzero(~held & (np.bincount(ledger.clusters, held) > 0)[ledger.clusters])


def reseat(ledger: Ledger, seat_values: Array, tokens: Array) -> tuple[Holders, Array]:
    """Seat everyone whom the series knows, as far as possible. Also returns the nodes that it does not know.

    `seat_values` hashes each seat's values. One who returns takes their old seat, or else one just like it.
    """
    nodes = np.where(ledger.occupied, _find(ledger.people, tokens), VACANT)
    holders, gone = Holders(nodes, ledger.edited & (nodes != VACANT)), ledger.departed
    back = _find(gone.people, tokens)
    waiting = np.flatnonzero(back >= 0)
    unknown = np.ones(len(tokens), bool)
    unknown[nodes[nodes != VACANT]] = unknown[back[waiting]] = False
    signatures = np.add.reduceat(seat_values, run_starts(ledger.clusters))[ledger.clusters]
    for kinds, own in ((np.arange(len(nodes)), True), (3 * signatures + 2 * seat_values, False)):
        vacant = np.flatnonzero(nodes == VACANT) if own else open_seats(ledger, holders)
        seated, taken = _pair_equal(kinds[gone.seats[waiting]], kinds[vacant])
        nodes[vacant[taken]], holders.edited[vacant[taken]] = back[waiting[seated]], gone.edited[waiting[seated]]
        waiting = np.delete(waiting, seated)
    return holders, np.flatnonzero(unknown)


def next_ledger(ledger: Ledger, holders: Holders, new_nodes: Array, new_sizes: Array, tokens: Array) -> Ledger:
    """The ledger with these holders, and with new clusters of the given sizes made of `new_nodes`."""
    nodes = np.concatenate((holders.nodes, new_nodes))
    occupied, added = nodes != VACANT, np.zeros(len(new_nodes), bool)
    seats = np.flatnonzero(ledger.occupied)
    known = Departed(
        *map(np.concatenate, zip(ledger.departed, (ledger.people[seats], seats, ledger.edited[seats]), strict=True))
    )
    absent = ~np.isin(known.people, tokens[nodes[occupied]])
    new_clusters = ledger.clusters[-1] + 1 + np.repeat(np.arange(len(new_sizes), dtype=np.int32), new_sizes)
    return Ledger(
        np.concatenate((ledger.clusters, new_clusters)),
        np.concatenate((ledger.first, added)),
        occupied,
        np.where(occupied, tokens[nodes], 0),
        np.concatenate((holders.edited, added)),
        Departed(*(field[absent] for field in known)),
    )
