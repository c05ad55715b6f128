"""Attacks that look for a person's node. The attacker knows the input, and picks the nearest match."""

from functools import partial
from typing import Any

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation.alignment import Aligned, Side
from kmfc_spark.evaluation.estimates import Estimate, degree_attack, sample_mean, side_by_side
from kmfc_spark.evaluation.matching import BEATEN, Lists, count_ties, make_lists, own_distances
from kmfc_spark.evaluation.neighbours import own_nodes, rows_of, shards_of, weight_ranges

FEWEST_TARGETS, MOST_TARGETS = 2_000, 10_000
# Between those two, targets x nodes is held to this: where all nodes look alike, every pair is compared.
COMPARISONS = 500_000_000


def reidentify(aligned: Aligned, random: np.random.Generator) -> dict[str, Any]:
    source, release = aligned.source.graph, aligned.release.graph
    people, count = aligned.people, len(aligned.people)
    true, own = source.degrees[people], release.degrees[aligned.counterparts[people]]
    by_degree = degree_attack(true, true, source.degrees), degree_attack(true, own, release.degrees)
    attacks = {"degree": side_by_side(*map(Estimate, by_degree), method="Exact.") | {"targets": count}}

    names = ["neighbourhood"]
    names += ["friends"] if source.profile.quasi_identifiers else []
    names += ["weights"] if source.weighted else []
    wanted = min(max(COMPARISONS // count, FEWEST_TARGETS), MOST_TARGETS, count)
    targets = random.choice(people, wanted, replace=False)
    true_rows = rows_of(source, targets)

    def attack(side: Side, looks: Array, nodes: Array, own_rows: Rows) -> dict[str, Array]:
        known = {name: _lists(name, true_rows, targets, source.degrees, looks) for name in names}
        return _successes(known, nodes, own_rows, side)

    before = attack(aligned.source, aligned.source.looks, targets, true_rows)
    # The worst case: an attacker who knows someone's quasi-identifiers is granted their published form too.
    nodes = aligned.counterparts[targets]
    after = attack(aligned.release, aligned.by_person(aligned.release.looks), nodes, rows_of(release, nodes))
    method = "Exact." if wanted == count else f"A sample of {wanted:,} targets, each sought among all nodes."
    for name in names:
        estimates = sample_mean(before[name], count), sample_mean(after[name], count)
        attacks[name] = side_by_side(*estimates, method=method) | {"targets": wanted}
    return attacks


def _lists(attack: str, rows: Rows, nodes: Array | slice, degrees: Array, looks: Array) -> Lists:
    if attack == "neighbourhood":
        return make_lists(rows.offsets, degrees[rows.neighbours])
    if attack == "friends":
        return make_lists(rows.offsets, looks[rows.neighbours], groups=looks[nodes])
    return make_lists(rows.offsets, *weight_ranges(rows.weights))


def _successes(known: dict[str, Lists], nodes: Array, own_rows: Rows, side: Side) -> dict[str, Array]:
    """Each attack's chance for each target, whose nodes on this side are `nodes`."""
    degrees, searches = side.graph.degrees, {}
    for name, lists in known.items():
        own = _lists(name, own_rows, nodes, degrees, side.looks)
        searches[name] = lists, own_distances(lists, own, name == "neighbourhood")
    found = np.array(shards_of(side.graph).collect(partial(_search_shard, searches, degrees, side.looks)))
    is_nearest = (found != BEATEN).all(axis=0)
    chances = np.divide(1, found.sum(axis=0), out=np.zeros(is_nearest.shape), where=is_nearest)
    return dict(zip(known, chances, strict=True))


def _search_shard(searches: dict[str, tuple], degrees: Array, looks: Array, _: int, rows: Rows) -> list[Array]:
    return [
        count_ties(known, distances, _lists(name, rows, own_nodes(rows), degrees, looks), name == "neighbourhood")
        for name, (known, distances) in searches.items()
    ]
