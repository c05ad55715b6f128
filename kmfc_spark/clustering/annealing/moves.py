"""The moves of annealing: swaps and moves of single members, and dissolving a cluster."""

from typing import NamedTuple

from kmfc_spark.arrays.chance import below, uniform
from kmfc_spark.arrays.compiled import Array, fused, hot, wide
from kmfc_spark.arrays.logarithms import rough_log
from kmfc_spark.clustering.annealing.cluster_cost import (
    NOBODY,
    Block,
    Grouping,
    degree_loss,
    degree_loss_bound,
    join,
    leave,
    refresh,
    row_loss,
    total_gap,
)
from kmfc_spark.rules.diversity import Rules, Scratch

# One proposal in so many ignores nearness: the value that a cluster lacks may be far away.
_FAR_PROPOSALS = 16


class Limits(NamedTuple):
    least_size: int
    edit_budget: int  # cells of each sensitive column in this block
    unlimited_edits: bool  # the paper's method, in which the number of clusters is fixed


class Charges(NamedTuple):
    """What annealing adds to the clusters' losses."""

    gap: float  # of one member, in a cluster that breaks a rule
    granted_gap: float  # the same where an edit will close it
    merge: float  # for one cluster fewer


class Annealer(NamedTuple):
    """All that a step reads and changes."""

    block: Block
    grouping: Grouping
    rules: Rules
    scratch: Scratch
    limits: Limits
    own_costs: Array  # by person: the priced `own_losses`
    points: Array
    nearby: Array  # (people, some): the first clusters that each person was near to
    first_members: Array  # those clusters' members, in runs
    first_offsets: Array
    charges: Charges
    allowances: Array  # by cluster: the gap that a granted edit covers
    pool: Array  # working space for recuts
    keys: Array
    seen: Array
    state: Array


@fused
def _penalty(annealer: Annealer, cluster: int, gap: float) -> float:
    if gap == 0:
        return 0.0
    covered = gap <= annealer.allowances[cluster] + 1e-9
    return float((annealer.charges.granted_gap if covered else annealer.charges.gap) * (0.5 + gap))


@fused
def cost(annealer: Annealer, cluster: int) -> float:
    return float(annealer.grouping.losses[cluster] + _penalty(annealer, cluster, annealer.grouping.gaps[cluster]))


@fused
def near(annealer: Annealer, person: int) -> int:
    """A person that is likely to resemble this one; now and then, any person."""
    if below(annealer.state, _FAR_PROPOSALS) == 0:
        return below(annealer.state, len(annealer.nearby))
    width = annealer.nearby.shape[1]
    first = annealer.nearby[person, min(below(annealer.state, width), below(annealer.state, width))]
    start = annealer.first_offsets[first]
    return int(annealer.first_members[start + below(annealer.state, annealer.first_offsets[first + 1] - start)])


@fused
def _mate(annealer: Annealer, person: int) -> int:
    for _ in range(below(annealer.state, 8)):
        person = wide(annealer.grouping.following[person])
    return int(person)


@fused
def _try_exchange(annealer: Annealer, person: int, target: int, partner: int, tolerance: float) -> None:
    """Move `person` to `target`, and `partner` back, unless the cost rises by more than `tolerance`.

    The parts of the cost are priced cheapest first, so that most proposals end early.
    """
    block, grouping, source = annealer.block, annealer.grouping, wide(annealer.grouping.labels[person])
    slack = tolerance + cost(annealer, source) + cost(annealer, target)
    slack -= row_loss(block, grouping, source, person, partner) + row_loss(block, grouping, target, partner, person)
    bound = degree_loss_bound(block, grouping, source, person, partner)
    if slack < bound + degree_loss_bound(block, grouping, target, partner, person):
        return
    slack -= degree_loss(block, grouping, source, person, partner) + degree_loss(
        block, grouping, target, partner, person
    )
    if slack < 0:
        return
    source_gap = total_gap(block, grouping, source, person, partner, annealer.rules, annealer.scratch)
    slack -= _penalty(annealer, source, source_gap)
    if slack < 0:
        return
    target_gap = total_gap(block, grouping, target, partner, person, annealer.rules, annealer.scratch)
    if slack < _penalty(annealer, target, target_gap):
        return
    leave(block, grouping, person)
    join(block, grouping, target, person)
    if partner >= 0:
        leave(block, grouping, partner)
        join(block, grouping, source, partner)
    refresh(block, grouping, source, source_gap)
    refresh(block, grouping, target, target_gap)


@hot
def run_steps(annealer: Annealer, steps: int, temperature: float, troubled: Array) -> None:
    """Propose swaps and moves: person by person, and as often again for the `troubled` clusters' members."""
    grouping, people = annealer.grouping, len(annealer.nearby)
    turn = below(annealer.state, people)
    for step in range(steps):
        turn = turn + 1 if turn + 1 < people else 0
        person = turn
        if len(troubled) and step % 4 == 0:
            cluster = troubled[below(annealer.state, len(troubled))]
            if grouping.gaps[cluster] > annealer.allowances[cluster]:
                person = _mate(annealer, wide(grouping.heads[cluster]))
        other = near(annealer, person)
        kind = below(annealer.state, 8)
        if kind & 1:
            person, other = other, person
        target = wide(grouping.labels[other])
        if target != grouping.labels[person]:
            can_move = kind < 4 and grouping.sizes[grouping.labels[person]] > annealer.limits.least_size
            partner = NOBODY if can_move else _mate(annealer, other)
            _try_exchange(annealer, person, target, partner, -temperature * rough_log(uniform(annealer.state)))


@hot
def _refresh(annealer: Annealer, cluster: int) -> None:
    gap = 0.0
    if annealer.grouping.sizes[cluster]:
        gap = total_gap(annealer.block, annealer.grouping, cluster, NOBODY, NOBODY, annealer.rules, annealer.scratch)
    refresh(annealer.block, annealer.grouping, cluster, gap)


@hot
def move(annealer: Annealer, person: int, cluster: int) -> None:
    if annealer.grouping.labels[person] != cluster:
        leave(annealer.block, annealer.grouping, person)
        join(annealer.block, annealer.grouping, cluster, person)


@hot
def fill(annealer: Annealer, labels: Array) -> None:
    for person in range(len(labels)):
        join(annealer.block, annealer.grouping, wide(labels[person]), person)
    for cluster in range(len(annealer.grouping.sizes)):
        _refresh(annealer, cluster)


@hot
def dissolve(annealer: Annealer, cluster: int, tolerance: float) -> None:
    """Give each member to the cluster where it costs least, unless the cost rises by more than `tolerance` in all."""
    block, grouping, size = annealer.block, annealer.grouping, annealer.grouping.sizes[cluster]
    slack, moved = tolerance + cost(annealer, cluster), 0
    while grouping.sizes[cluster] and size < len(annealer.nearby):
        person = wide(grouping.heads[cluster])
        best, least = cluster, slack
        for target in range(len(grouping.sizes)):
            if target == cluster or grouping.sizes[target] == 0:
                continue
            rise = row_loss(block, grouping, target, NOBODY, person) - cost(annealer, target)
            if rise + degree_loss_bound(block, grouping, target, NOBODY, person) < least:
                gap = total_gap(block, grouping, target, NOBODY, person, annealer.rules, annealer.scratch)
                rise += degree_loss(block, grouping, target, NOBODY, person) + _penalty(annealer, target, gap)
                if rise < least:
                    best, least = target, rise
        if best == cluster:
            break
        move(annealer, person, best)
        _refresh(annealer, best)
        annealer.pool[moved], moved, slack = person, moved + 1, slack - least
    for person in annealer.pool[: moved if moved < size else 0]:
        target = wide(grouping.labels[person])
        move(annealer, wide(person), cluster)
        _refresh(annealer, target)
    _refresh(annealer, cluster)
