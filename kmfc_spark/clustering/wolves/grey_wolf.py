"""The grey wolf optimizer (KMFC-GWO, Eqs. 7-16), with one pack for each cluster.

A wolf is a point in [0, 1]^d. Its last coordinate picks the cluster's degree. Each other one belongs to a sensitive
cell: below one half the cell stays true, and above it picks a replacement. Wolves rank by penalty, then by loss.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import uniform
from kmfc_spark.arrays.compiled import Array, hot, kernel
from kmfc_spark.rules.diversity import Rules, Scratch, distance, gap, tally
from kmfc_spark.rules.edits import edit_greedily, replacement_options

STALL = 60
_LEADERS = 3
_PENALTY = 1e12  # above any loss


class Pack(NamedTuple):
    wolves: int
    iterations: int
    cell_loss: float  # W_A / (N x M)
    edge_loss: float  # 2 x W_G / (N x N)
    unlimited_edits: bool


class Prey(NamedTuple):
    """One cluster's problem."""

    codes: Array  # (columns, members)
    degrees: Array
    options: Array  # (columns, some): replacement values
    option_counts: Array
    most_edits: Array  # by column


class Protected(NamedTuple):
    codes: Array  # (columns, nodes), edited
    target_degrees: Array
    penalties: Array  # by cluster: the columns that still break a rule
    losses: Array  # by iteration: the sum of the clusters' best losses


@hot
def edge_edits(degrees: Array, target: int) -> float:
    """The edge edits that a target degree costs: an end that one member loses can go to another that lacks one."""
    surplus, deficit = 0, 0
    for degree in degrees:
        surplus += max(degree - target, 0)
        deficit += max(target - degree, 0)
    return float(max(surplus, deficit))


@hot
def _decode(prey: Prey, wolf: Array, edited: Array) -> int:
    """Write a wolf's sensitive values into `edited`, and return its degree."""
    columns, members = prey.codes.shape
    for column in range(columns):
        for member in range(members):
            pick = int(np.floor((2 * wolf[column * members + member] - 1) * prey.option_counts[column]))
            option = prey.options[column, min(max(pick, 0), prey.option_counts[column] - 1)]
            edited[column, member] = prey.codes[column, member] if pick < 0 else option
    lowest, highest = prey.degrees[0], prey.degrees[len(prey.degrees) - 1]
    return int(lowest + wolf[len(wolf) - 1] * (highest - lowest) + 0.5)


@hot
def _fitness(prey: Prey, wolf: Array, edited: Array, rules: Rules, pack: Pack, scratch: Scratch) -> tuple[float, float]:
    loss = pack.edge_loss * edge_edits(prey.degrees, _decode(prey, wolf, edited))
    penalty = 0.0
    for column in range(len(prey.codes)):
        edits = 0
        for member in range(prey.codes.shape[1]):
            edits += edited[column, member] != prey.codes[column, member]
        penalty += edits > prey.most_edits[column] or gap(rules, column, edited[column], scratch) > 0
        loss += pack.cell_loss * edits
    return penalty, loss


@hot
def encircle(wolf: Array, leaders: Array, reach: float, state: Array) -> None:
    """Eqs. 13-16: move a wolf to the mean of three random steps around the leaders. `reach` falls from 2 to 0."""
    for axis in range(len(wolf)):
        total = 0.0
        for leader in range(_LEADERS):
            spot = leaders[leader, axis]
            total += spot - reach * (2 * uniform(state) - 1) * abs(2 * uniform(state) * spot - wolf[axis])
        wolf[axis] = min(max(total / _LEADERS, 0.0), 1.0)


@hot
def rank_among_leaders(wolf: Array, penalty: float, loss: float, leaders: Array, scores: Array) -> bool:
    """Make the wolf alpha, beta or delta if it beats them. `scores` is (3, 2). True if it is a better alpha."""
    rank = _LEADERS
    while rank > 0 and (penalty, loss) < (scores[rank - 1, 0], scores[rank - 1, 1]):
        rank -= 1
    for lower in range(_LEADERS - 1, rank - 1, -1):
        source = wolf if lower == rank else leaders[lower - 1]
        for axis in range(len(wolf)):
            leaders[lower, axis] = source[axis]
        scores[lower, 0] = penalty if lower == rank else scores[lower - 1, 0]
        scores[lower, 1] = loss if lower == rank else scores[lower - 1, 1]
    return rank == 0


@hot
def _first_wolf(prey: Prey, wolf: Array, edited: Array, rules: Rules, pack: Pack, scratch: Scratch) -> float:
    """List the options, set `wolf` to the greedy edits and the rounded mean degree, and return the least loss."""
    members, bound = len(prey.degrees), 0.0
    for column in range(len(prey.codes)):
        codes, options = prey.codes[column], prey.options[column]
        for member in range(members):
            edited[column, member], wolf[column * members + member] = codes[member], 0.0
        prey.option_counts[column], prey.most_edits[column], options[0] = 1, 0, codes[0]
        if gap(rules, column, codes, scratch) == 0:
            continue
        distinct, _ = tally(rules, column, codes, scratch)
        prey.most_edits[column] = members if pack.unlimited_edits else int(distinct > 1)
        # An edit adds at most one value, and moves a share of at most 1 / members between categories.
        excess = 0.0 if rules.ordered[column] else distance(rules, column, codes, scratch) - rules.t[column]
        bound += pack.cell_loss * max(1.0, rules.l - distinct, np.ceil(excess * members - 1e-9))
        edit_greedily(rules, column, edited[column], pack.unlimited_edits, scratch)
        count = replacement_options(rules, column, codes, members, scratch)
        for option in range(count):
            options[option] = scratch.options[option]
        total = count
        for member in range(members):
            total += edited[column, member] != codes[member]
        for member in range(members):
            if edited[column, member] != codes[member]:
                options[count], wolf[column * members + member] = (
                    edited[column, member],
                    0.5 + (count + 0.5) / total / 2,
                )
                count += 1
        prey.option_counts[column] = total
    total = 0
    for degree in prey.degrees:
        total += degree
    lower, lowest, highest = total // members, prey.degrees[0], prey.degrees[members - 1]
    best = lower + (edge_edits(prey.degrees, lower + 1) < edge_edits(prey.degrees, lower))
    wolf[len(wolf) - 1] = (best - lowest) / max(highest - lowest, 1)
    return bound + pack.edge_loss * edge_edits(prey.degrees, best)


@kernel
def _hunt(
    prey: Prey, edited: Array, losses: Array, rules: Rules, pack: Pack, scratch: Scratch, state: Array
) -> tuple[int, float]:
    """Search one cluster into `edited`, and add its progress to `losses`. Returns its degree and penalty."""
    leaders, scores = np.empty((_LEADERS, prey.codes.size + 1)), np.full((_LEADERS, 2), _PENALTY)
    first = np.empty(prey.codes.size + 1)
    bound = _first_wolf(prey, first, edited, rules, pack, scratch)
    penalty, loss = _fitness(prey, first, edited, rules, pack, scratch)
    for _ in range(_LEADERS):
        rank_among_leaders(first, penalty, loss, leaders, scores)
    if penalty > 0 or loss > bound * (1 + 1e-9):
        wolves, stalled = np.empty((pack.wolves, len(first))), 0
        for iteration in range(pack.iterations):
            stalled += 1
            for wolf in wolves:
                if iteration % 3 == 0:  # a pack gathers within a few iterations, so it is scattered again
                    edited_share = uniform(state)
                    for axis in range(len(wolf) - 1):
                        wolf[axis] = (uniform(state) + (uniform(state) < edited_share)) / 2
                    wolf[-1] = first[-1]
                else:
                    encircle(wolf, leaders, 2 - 2 * iteration / pack.iterations, state)
                penalty, loss = _fitness(prey, wolf, edited, rules, pack, scratch)
                before = scores[0, 1]
                if rank_among_leaders(wolf, penalty, loss, leaders, scores):
                    stalled = 0
                    losses[iteration + 1] += loss - before
                    losses[0] -= loss - before
            if stalled >= STALL or (scores[0, 0] == 0 and scores[0, 1] <= bound * (1 + 1e-9)):
                break
    losses[0] += scores[0, 1]
    return _decode(prey, leaders[0], edited), scores[0, 0]


@kernel
def _hunt_all(
    codes: Array, degrees: Array, offsets: Array, rules: Rules, pack: Pack, scratch: Scratch, state: Array
) -> tuple[Array, Array, Array, Array]:
    columns, clusters = len(codes), len(offsets) - 1
    result, losses = np.empty_like(codes), np.zeros(pack.iterations + 1)
    targets, penalties = np.empty(clusters, np.int32), np.empty(clusters, np.int32)
    options = np.empty((columns, 2 * len(scratch.options)), np.int32)
    option_counts, most_edits = np.empty(columns, np.int64), np.empty(columns, np.int64)
    for cluster in range(clusters):
        start, end = offsets[cluster], offsets[cluster + 1]
        prey = Prey(codes[:, start:end].copy(), degrees[start:end], options, option_counts, most_edits)
        edited = np.empty_like(prey.codes)
        targets[cluster], penalties[cluster] = _hunt(prey, edited, losses, rules, pack, scratch, state)
        for column in range(columns):
            for member in range(end - start):
                result[column, start + member] = edited[column, member]
    return result, targets, penalties, losses


def protect(
    codes: Array, degrees: Array, offsets: Array, rules: Rules, pack: Pack, scratch: Scratch, state: Array
) -> Protected:
    """The best edits and degree of each cluster. Nodes come in runs at `offsets`, each run sorted by degree."""
    edited, targets, penalties, changes = _hunt_all(codes, degrees, offsets, rules, pack, scratch, state)
    return Protected(edited, targets, penalties, np.cumsum(changes))
