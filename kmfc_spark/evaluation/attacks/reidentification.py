"""Attacks that look for a person's node. The attacker knows the input, and picks the nearest match."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Int64s
from kmfc_spark.evaluation.alignment import Aligned
from kmfc_spark.evaluation.attacks.matching import BEATEN, Lists, count_ties, make_lists, own_distances
from kmfc_spark.evaluation.attacks.seeds import grow_matching
from kmfc_spark.evaluation.attacks.success import Attempts, against_blind_guess
from kmfc_spark.evaluation.estimates import EXACT
from kmfc_spark.evaluation.sides import Links, Side, own_nodes
from kmfc_spark.report.metrics import Attack, Test
from kmfc_spark.spark.shards import Shared

FEWEST_TARGETS, MOST_TARGETS = 2_000, 10_000
# Between those two, targets x nodes is held to this: where all nodes look alike, every pair is compared.
COMPARISONS = 500_000_000
# As many accounts as an attacker could open, or recognize, unnoticed.
SEEDS = 50


class _Search(NamedTuple):
    attack: str
    known: Lists
    distances: Array  # by target: from their own node


def reidentify(aligned: Aligned, k: int, random: np.random.Generator) -> dict[str, Attack]:
    source, release = aligned.sides
    people, count, blind = aligned.people, len(aligned.people), _blind_guess(aligned)
    true, own = source.graph.degrees[people], release.graph.degrees[aligned.counterparts[people]]
    before, after = by_degree(true, true, source.graph.degrees), by_degree(true, own, release.graph.degrees)
    attacks = {"degree": against_blind_guess("singling out", before, Attempts(after, true), blind, k, count, EXACT)}

    tests: dict[str, Test] = {"neighbourhood": "singling out"}
    if source.graph.profile.quasi_identifiers:
        tests["friends"] = "linkability"
    if source.graph.weighted:
        tests["weights"] = "singling out"
    wanted = min(max(COMPARISONS // count, FEWEST_TARGETS), MOST_TARGETS, count)
    targets = random.choice(people, wanted, replace=False)
    true_links, nodes = source.links_of(targets), aligned.counterparts[targets]

    def attack(side: Side, looks: Array, nodes: Array, own_links: Links) -> Array:
        known = {name: _lists(name, true_links, targets, source.graph.degrees, looks) for name in tests}
        return _successes(known, nodes, own_links, side)

    in_source = attack(source, source.looks, targets, true_links)
    # The worst case: an attacker who knows someone's quasi-identifiers is granted their published form too.
    in_release = attack(release, aligned.by_person(release.looks), nodes, release.links_of(nodes))
    method = EXACT if wanted == count else f"A sample of {wanted:,} targets, each sought among all nodes."
    for (name, test), before, after in zip(tests.items(), in_source, in_release, strict=True):
        found = Attempts(after, source.graph.degrees[targets])
        attacks[name] = against_blind_guess(test, before, found, blind, k, count, method)
    return attacks


def match_from_seeds(aligned: Aligned, k: int, method: str, random: np.random.Generator) -> dict[str, Attack]:
    """Both graphs come to the driver, so they must be small."""
    degrees, people = aligned.source.graph.degrees, random.permutation(aligned.people)
    seeds = people[degrees[people] > 0][:SEEDS]
    targets = np.setdiff1d(people, seeds)
    if len(targets) < SEEDS:
        return {}
    source, release = (side.links_of(np.arange(side.graph.node_count)).rows for side in aligned.sides)
    before, after = (
        (grow_matching(source, rows, seeds, nodes[seeds], random) == nodes)[targets]
        for rows, nodes in ((source, np.arange(len(degrees))), (release, aligned.counterparts))
    )
    found, blind = Attempts(after, degrees[targets]), _blind_guess(aligned)
    return {"seeds": against_blind_guess("linkability", before, found, blind, k, len(targets), method)}


def by_degree(true: Array, own: Array, published: Array) -> Array:
    """Each person's chance of being picked from the nodes whose published degree is nearest to their true one.

    `true` and `own`, the degree of the person's node, are by person. `published` is by node.
    """
    values, counts = np.unique(published, return_counts=True)
    degrees = np.arange(true.max() + 1)
    above = np.minimum(np.searchsorted(values, degrees), len(values) - 1)
    below = np.maximum(above - 1, 0)
    gap_above, gap_below = abs(values[above] - degrees), abs(values[below] - degrees)
    gap = np.minimum(gap_above, gap_below)
    ties = counts[above] * (gap_above == gap) + counts[below] * ((gap_below == gap) & (below != above))
    return np.asarray((abs(own - true) == gap[true]) / ties[true])


def _blind_guess(aligned: Aligned) -> float:
    return float((1 / np.bincount(aligned.clusters))[aligned.clusters[aligned.counterparts[aligned.people]]].mean())


def _lists(attack: str, links: Links, nodes: Array | slice, degrees: Array, looks: Array) -> Lists:
    rows = links.rows
    if attack == "neighbourhood":
        return make_lists(rows.offsets, degrees[rows.neighbours])
    if attack == "friends":
        return make_lists(rows.offsets, looks[rows.neighbours], groups=looks[nodes])
    return make_lists(rows.offsets, rows.weights, links.highs)


def _successes(known: dict[str, Lists], nodes: Array, own_links: Links, side: Side) -> Array:
    """Each attack's chance for each target, whose nodes on this side are `nodes`."""
    degrees, share, searches = side.graph.degrees, side.graph.engine.share, []
    for name, lists in known.items():
        own = _lists(name, own_links, nodes, degrees, side.looks)
        searches.append(_Search(name, lists, own_distances(lists, own, name == "neighbourhood")))
    assert side.links is not None
    found = np.array(side.links.collect(partial(_search_shard, searches, share(degrees), share(side.looks))))
    is_nearest = (found != BEATEN).all(axis=0)
    return np.divide(1, found.sum(axis=0), out=np.zeros(is_nearest.shape), where=is_nearest)


def _search_shard(searches: list[_Search], degrees: Shared, looks: Shared, _: int, links: Links) -> list[Int64s]:
    def ties(search: _Search) -> Array:
        candidates = _lists(search.attack, links, own_nodes(links.rows), degrees.value, looks.value)
        return count_ties(search.known, search.distances, candidates, search.attack == "neighbourhood")

    return list(map(ties, searches))
