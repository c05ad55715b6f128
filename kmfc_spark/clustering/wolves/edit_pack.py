"""The paper's pack (KMFC-GWO, Eqs. 7-12), one for each cluster: it picks the cluster's edits and its degree.

A wolf is a point in [0, 1]^d. Its last coordinate picks the cluster's degree. Each other one belongs to a sensitive
cell: below one half the cell stays true, and above it picks a replacement. The first wolf is greedy, and the others
run only if it breaks a rule or misses a lower bound of the loss.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import uniform
from kmfc_spark.arrays.compiled import Array, hot, kernel
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.clustering.wolves.grey_wolf import encircle, first_leaders, rank_among_leaders
from kmfc_spark.rules.diversity import Rules, Scratch, distance, gap, make_scratch, tally
from kmfc_spark.rules.edits import edit_greedily, replacement_options

# The paper's pack.
WOLVES, ITERATIONS = 50, 200
# Iterations without a better alpha that end a hunt. With it, 99% of small problems reach the exact optimum.
_STALL = 60


class EditPack(NamedTuple):
    wolves: int
    iterations: int
    cell_loss: float  # W_A / (N x M)
    edge_loss: float  # 2 x W_G / (N x N)
    unlimited_edits: bool


class ClusterToEdit(NamedTuple):
    codes: Array  # (columns, members)
    degrees: Array
    options: Array  # (columns, some): replacement values
    option_counts: Array
    most_edits: Array  # by column


class Protected(NamedTuple):
    codes: Array  # (columns, people), edited
    target_degrees: Array
    penalties: Array  # by cluster: the columns that still break a rule
    losses: Array  # by iteration: the sum of the clusters' best losses
    hunts: int  # the clusters in which the whole pack ran


@hot
def edge_edits(degrees: Array, target: int) -> float:
    """The edge edits that a target degree costs: an end that one member loses can go to another that lacks one."""
    surplus, deficit = 0, 0
    for degree in degrees:
        surplus += max(degree - target, 0)
        deficit += max(target - degree, 0)
    return float(max(surplus, deficit))


@hot
def _decode(problem: ClusterToEdit, wolf: Array, edited: Array) -> int:
    """Write a wolf's sensitive values into `edited`, and return its degree."""
    columns, members = problem.codes.shape
    for column in range(columns):
        for member in range(members):
            pick = int(np.floor((2 * wolf[column * members + member] - 1) * problem.option_counts[column]))
            option = problem.options[column, min(max(pick, 0), problem.option_counts[column] - 1)]
            edited[column, member] = problem.codes[column, member] if pick < 0 else option
    lowest, highest = problem.degrees[0], problem.degrees[len(problem.degrees) - 1]
    return int(lowest + wolf[len(wolf) - 1] * (highest - lowest) + 0.5)


@hot
def _fitness(
    problem: ClusterToEdit, wolf: Array, edited: Array, rules: Rules, pack: EditPack, scratch: Scratch
) -> tuple[float, float]:
    loss = pack.edge_loss * edge_edits(problem.degrees, _decode(problem, wolf, edited))
    penalty = 0.0
    for column in range(len(problem.codes)):
        edits = 0
        for member in range(problem.codes.shape[1]):
            edits += edited[column, member] != problem.codes[column, member]
        penalty += edits > problem.most_edits[column] or gap(rules, column, edited[column], scratch) > 0
        loss += pack.cell_loss * edits
    return penalty, loss


@hot
def _first_wolf(
    problem: ClusterToEdit, wolf: Array, edited: Array, rules: Rules, pack: EditPack, scratch: Scratch
) -> float:
    """List the options, set `wolf` to the greedy edits and the rounded mean degree, and return the least loss."""
    members, bound = len(problem.degrees), 0.0
    for column in range(len(problem.codes)):
        codes, options = problem.codes[column], problem.options[column]
        for member in range(members):
            edited[column, member], wolf[column * members + member] = codes[member], 0.0
        problem.option_counts[column], problem.most_edits[column], options[0] = 1, 0, codes[0]
        if gap(rules, column, codes, scratch) == 0:
            continue
        distinct, _ = tally(rules, column, codes, scratch)
        problem.most_edits[column] = members if pack.unlimited_edits else int(distinct > 1)
        # An edit adds at most one value, and moves a share of at most 1 / members between categories.
        excess = 0.0 if rules.ordered[column] else distance(rules, column, codes, scratch) - rules.t[column]
        bound += pack.cell_loss * max(1.0, rules.l[column] - distinct, np.ceil(excess * members - 1e-9))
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
        problem.option_counts[column] = total
    total = 0
    for degree in problem.degrees:
        total += degree
    lower, lowest, highest = total // members, problem.degrees[0], problem.degrees[members - 1]
    best = lower + (edge_edits(problem.degrees, lower + 1) < edge_edits(problem.degrees, lower))
    wolf[len(wolf) - 1] = (best - lowest) / max(highest - lowest, 1)
    return bound + pack.edge_loss * edge_edits(problem.degrees, best)


@kernel
def _hunt(
    problem: ClusterToEdit, edited: Array, losses: Array, rules: Rules, pack: EditPack, scratch: Scratch, state: Array
) -> tuple[int, float, bool]:
    """Search one cluster into `edited`, adding progress to `losses`. Gives its degree, penalty and if the pack ran."""
    first = np.empty(problem.codes.size + 1)
    bound = _first_wolf(problem, first, edited, rules, pack, scratch)
    penalty, loss = _fitness(problem, first, edited, rules, pack, scratch)
    leaders = first_leaders(first, penalty, loss)
    hunted = pack.iterations > 0 and (penalty > 0 or loss > bound * (1 + 1e-9))
    if hunted:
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
                    encircle(wolf, leaders, 2 - 2 * iteration / pack.iterations, 0.0, state)
                penalty, loss = _fitness(problem, wolf, edited, rules, pack, scratch)
                before = leaders.losses[0]
                if rank_among_leaders(wolf, penalty, loss, leaders):
                    stalled = 0
                    losses[iteration + 1] += loss - before
                    losses[0] -= loss - before
            if stalled >= _STALL or (leaders.penalties[0] == 0 and leaders.losses[0] <= bound * (1 + 1e-9)):
                break
    losses[0] += leaders.losses[0]
    return _decode(problem, leaders.positions[0], edited), leaders.penalties[0], hunted


@kernel
def _hunt_all(
    codes: Array, degrees: Array, offsets: Array, rules: Rules, pack: EditPack, scratch: Scratch, state: Array
) -> Protected:
    columns, clusters = len(codes), len(offsets) - 1
    result, losses = np.empty_like(codes), np.zeros(pack.iterations + 1)
    targets, penalties = np.empty(clusters, np.int32), np.empty(clusters, np.int32)
    options = np.empty((columns, 2 * len(scratch.options)), np.int32)
    option_counts, most_edits = np.empty(columns, np.int64), np.empty(columns, np.int64)
    hunts = 0
    for cluster in range(clusters):
        start, end = offsets[cluster], offsets[cluster + 1]
        problem = ClusterToEdit(codes[:, start:end].copy(), degrees[start:end], options, option_counts, most_edits)
        edited = np.empty_like(problem.codes)
        targets[cluster], penalties[cluster], hunted = _hunt(problem, edited, losses, rules, pack, scratch, state)
        hunts += hunted
        for column in range(columns):
            for member in range(end - start):
                result[column, start + member] = edited[column, member]
    return Protected(result, targets, penalties, losses, hunts)


def protect(codes: Array, degrees: Array, sizes: Array, rules: Rules, pack: EditPack, state: Array) -> Protected:
    """The best edits and degree of each cluster. People come cluster by cluster, each in order of degree."""
    found = _hunt_all(codes, degrees, offsets_of(sizes), rules, pack, make_scratch(rules, int(sizes.max())), state)
    return found._replace(losses=np.cumsum(found.losses))
