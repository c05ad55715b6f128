"""What a person's own row tells about their sensitive values, on average and for the worst-off."""

import numpy as np

from kmfc_spark.arrays.adjacency import pair_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation.alignment import Aligned, numbered
from kmfc_spark.evaluation.attacks.success import Attempts, exact
from kmfc_spark.evaluation.estimates import EXACT
from kmfc_spark.evaluation.scales import Scale, in_bands
from kmfc_spark.report.metrics import Attack, Exposure, Guesses, RareValue

# Under the default max_gain, a value with less than this share cannot fill half of a cluster.
RARE = 0.2
MOST_RARE_VALUES = 5


def guess_from_rows(aligned: Aligned) -> tuple[dict[str, Attack], dict[str, Exposure]]:
    """The `attribute` attack, and each sensitive column's exposure."""
    places, people = aligned.places("sensitive"), aligned.people
    # Those whom the attacker cannot tell apart.
    source_groups, release_groups = (numbered(pair_keys(side.looks, side.graph.degrees)) for side in aligned.sides)
    guesses, exposure, worst_off = {}, {}, []
    for place, *columns in zip(places, *(side.columns(places) for side in aligned.sides), strict=True):
        scale = in_bands(aligned.scales[place], aligned.shares)
        true, published = map(scale.classes, columns)
        targets = people[true[people] != scale.missing]
        if not len(targets):
            continue
        nodes, values = aligned.counterparts[targets], true[targets]
        before = guess_commonest(source_groups, true, scale.missing, source_groups[targets], values)
        after = guess_commonest(release_groups, published, scale.missing, release_groups[nodes], values)
        guesses[scale.name] = Guesses(
            source=float(before.successes.mean()),
            release=float(after.successes.mean()),
            blind=float(np.bincount(values).max() / len(values)),
        )
        worst_off.append(after.worst_off() or 0.0)
        exposure[scale.name] = _exposure(scale, aligned.clusters, published, nodes, values)
    if not guesses:
        return {}, {}
    source, release, blind = np.mean(
        [[g["source"], g["release"], g["blind"]] for g in guesses.values()], axis=0
    ).tolist()
    attack = exact("inference", source, release, blind, len(people), EXACT)
    attack["worst_off"], attack["by_column"] = max(worst_off), guesses
    return {"attribute": attack}, exposure


def guess_commonest(groups: Array, seen: Array, missing: int, target_groups: Array, true: Array) -> Attempts:
    """Guess the commonest known value that is seen in each target's group, with ties shared."""
    keys, votes = np.unique(pair_keys(groups, seen)[seen != missing], return_counts=True)
    owners, most = keys >> 32, np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(most, owners, votes)
    guesses = keys[votes == most[owners]]
    ties = np.bincount(guesses >> 32, minlength=len(most)).clip(1)
    right = np.isin(pair_keys(target_groups, true), guesses)
    return Attempts(right / ties[target_groups], (most / np.bincount(groups))[target_groups])


def _exposure(scale: Scale, clusters: Array, published: Array, nodes: Array, true: Array) -> Exposure:
    """`nodes` and `true` are by target."""
    keys, wanted = np.sort(pair_keys(clusters, published)), pair_keys(clusters[nodes], true)
    in_cluster = np.searchsorted(keys, wanted, "right") - np.searchsorted(keys, wanted)
    own_shares = in_cluster / np.bincount(clusters)[clusters[nodes]]
    shares, holders = np.bincount(published, minlength=scale.missing) / len(published), np.bincount(true)
    gains, worst = own_shares - shares[true], np.zeros(len(holders))
    np.maximum.at(worst, true, own_shares)
    in_half, means = np.bincount(true, own_shares >= 0.5), np.bincount(true, own_shares) / holders.clip(1)
    rare = np.flatnonzero((holders > 0) & (shares[: len(holders)] < RARE))
    rare_values = [
        RareValue(
            value=scale.label(value),
            people=int(holders[value]),
            share=float(shares[value]),
            mean_cluster_share=float(means[value]),
            worst_cluster_share=float(worst[value]),
            in_half=int(in_half[value]),
        )
        for value in rare[np.lexsort((shares[rare] - means[rare], -in_half[rare]))][:MOST_RARE_VALUES].tolist()
    ]
    return Exposure(
        mean_gain=float(gains.mean()),
        worst_hundredth_gain=float(np.quantile(gains, 0.99)),
        largest_gain=float(gains.max()),
        rare_values=rare_values,
    )
