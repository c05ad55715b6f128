"""Simulated annealing of a block's clusters, which also grows them where the rules demand it.

A breach of L, T or gain costs a penalty that rises with every phase, so the cheapest are mended first. A cluster that
stays in breach is granted an edit if one suffices and the budget allows, and else, in the end, dissolved into the
others. The penalty is the same for all: one that rose by cluster would only drive breaches from cluster to cluster.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array, hot, wide
from kmfc_spark.arrays.logarithms import power
from kmfc_spark.arrays.runs import order_by_label, renumber
from kmfc_spark.clustering.annealing.cluster_cost import (
    NOBODY,
    Block,
    add_column_losses,
    empty_grouping,
    gather,
)
from kmfc_spark.clustering.annealing.moves import Annealer, Charges, Limits, dissolve, fill, run_steps
from kmfc_spark.clustering.annealing.recuts import run_recuts
from kmfc_spark.rules.diversity import Rules, make_scratch
from kmfc_spark.rules.edits import edit_greedily

# Between phases the temperature falls, the penalty rises and breaches are reviewed. More phases gained nothing.
PHASES = 25
# Temperatures and penalties are multiples of the typical loss of a person. The first temperature lets most swaps
# between neighbouring clusters pass, and the last next to none that cost anything.
FIRST_TEMPERATURE, LAST_TEMPERATURE = 1.5, 0.015
# A breach starts about as dear as one misplaced member, and outweighs any loss by the middle phase.
FIRST_PENALTY, PENALTY_GROWTH = 2.0, 1.9
# An edit keeps the first penalty, so that a cheap swap still replaces it.
EDIT_PRICE = 2.0
# Phases that a cluster may stay in breach before it is granted an edit or dissolved.
PATIENCE = 3
# Dissolving begins once the penalty can do no more. Few go at once, as each hands on members that others lack.
FIRST_DISSOLVING_PHASE, DISSOLVED_SHARE = 13, 0.15
# In temperatures. Without it, clusters would merge wherever that is free, and rows would be fewer for nothing.
MERGE_PRICE = 1.5
# Members that recuts handle, for each single step.
RECUT_SHARE = 1.0
# A short search starts cooler, as it could not rebuild what it melts.
_STEPS_FOR_FULL_HEAT = 800
# Trying to dissolve a cluster prices each member in every other cluster, so it is rare, and for small ones only.
_STEPS_PER_DISSOLVE, _LARGEST_TRIAL = 300_000, 32
# Steps for each cluster that is still in breach at the end: enough to try all its neighbours' members.
_MENDING_STEPS = 2000
_FORBIDDEN = 1e9


class Start(NamedTuple):
    points: Array
    labels: Array
    nearby: Array  # (people, some): the clusters that each person is nearest to


class Annealed(NamedTuple):
    labels: Array
    meets_rules: bool
    column_losses: Array  # unpriced, summed over the people
    costs: list[float]  # by phase


def slot_count(first_count: int, people: int, least_size: int) -> int:
    """The most clusters that splits may lead to."""
    return max(first_count, min(2 * first_count, people // least_size))


@hot
def _grant_edits(annealer: Annealer, cluster: int, budgets: Array, needed: Array) -> bool:
    """Take the edits that this cluster needs from the columns' budgets, if it may have them all."""
    for column in range(len(budgets)):
        codes = annealer.grouping.gathered[: gather(annealer.block, annealer.grouping, cluster, column, NOBODY, NOBODY)]
        needed[column] = edit_greedily(annealer.rules, column, codes, annealer.limits.unlimited_edits, annealer.scratch)
        if not 0 <= needed[column] <= budgets[column]:
            return False
    for column in range(len(budgets)):
        budgets[column] -= needed[column]
    annealer.allowances[cluster] = annealer.grouping.gaps[cluster]
    return True


@hot
def _settle_overdue(annealer: Annealer, overdue: Array, most_dissolved: int, budgets: Array, needed: Array) -> int:
    """Grant edits to the overdue clusters in order, and dissolve some of the rest. Returns how many got no grant."""
    refused = 0
    for cluster in overdue:
        if annealer.grouping.gaps[cluster] > 0 and not _grant_edits(annealer, wide(cluster), budgets, needed):
            refused += 1
            if refused <= most_dissolved:
                dissolve(annealer, wide(cluster), np.inf)
    return refused


def _true_losses(annealer: Annealer) -> Array:
    """Each cluster's loss beyond what its members would have on their own."""
    grouping = annealer.grouping
    return grouping.losses - np.bincount(grouping.labels, annealer.own_costs, len(grouping.losses))


def _review(annealer: Annealer, overdue: Array, most_dissolved: int) -> int:
    """Deal out the budget afresh, first to clusters that hold a grant and then to the costliest."""
    has_no_grant = annealer.allowances[overdue] == 0
    annealer.allowances[:] = 0
    if len(overdue) == 0:
        return 0
    order = np.lexsort((-_true_losses(annealer)[overdue], has_no_grant))
    budgets = np.full(len(annealer.block.sensitive), annealer.limits.edit_budget, np.int64)
    return _settle_overdue(annealer, overdue[order], most_dissolved, budgets, np.zeros_like(budgets))


def _enforce(annealer: Annealer, steps: int, temperature: float) -> bool:
    """Leave no cluster that needs more than its granted edits. False if even a single cluster does."""
    grouping, rounds = annealer.grouping, 0
    while refused := _review(annealer, np.flatnonzero(grouping.gaps), 0):
        if grouping.sizes.max() == len(grouping.labels):
            return False
        rounds += 1
        annealer = annealer._replace(charges=annealer.charges._replace(gap=min(2 * annealer.charges.gap, _FORBIDDEN)))
        troubled = np.flatnonzero(grouping.gaps > annealer.allowances)
        run_steps(annealer, min(_MENDING_STEPS * refused, _MENDING_STEPS + 2 * steps), temperature, troubled)
        if rounds > PATIENCE:
            _review(annealer, np.flatnonzero(grouping.gaps), 1 + refused // 4)
    return True


def _typical_loss(annealer: Annealer, losses: Array) -> float:
    """The median, so that a few hubs do not heat everyone else; the mean, for blocks of mostly identical rows."""
    sizes = annealer.grouping.sizes
    by_member = np.sort(losses[sizes > 0] / sizes[sizes > 0])
    return float(max(by_member[len(by_member) // 2], 0.5 * losses.sum() / len(annealer.points), 1e-6))


def _make_annealer(block: Block, start: Start, rules: Rules, limits: Limits, state: Array) -> Annealer:
    people = len(start.labels)
    count = slot_count(int(start.labels.max()) + 1, people, limits.least_size)
    first_members, first_offsets = order_by_label(start.labels, count)
    annealer = Annealer(
        block=block,
        grouping=empty_grouping(block, count),
        rules=rules,
        scratch=make_scratch(rules, people),
        limits=limits,
        own_costs=(block.own_losses * block.column_prices).sum(axis=1),
        points=start.points,
        nearby=start.nearby.astype(np.uint32),
        first_members=first_members.astype(np.uint32),
        first_offsets=first_offsets.astype(np.uint32),
        charges=Charges(0.0, 0.0, 0.0),
        allowances=np.zeros(count),
        pool=np.zeros(people, np.uint32),
        keys=np.zeros(2 * people, np.float32),
        seen=np.zeros(len(block.covers), bool),
        state=state,
    )
    fill(annealer, start.labels)
    return annealer


def anneal(
    block: Block, start: Start, rules: Rules, limits: Limits, steps: int, generator: np.random.Generator
) -> Annealed:
    """Lower the cost of the first clusters, each of at least the least size, by `steps` proposals."""
    annealer = _make_annealer(block, start, rules, limits, random_state(generator))
    grouping, costs = annealer.grouping, []
    strikes = np.zeros(len(grouping.sizes))
    heat = max(FIRST_TEMPERATURE * min(1.0, steps / len(start.labels) / _STEPS_FOR_FULL_HEAT), LAST_TEMPERATURE)
    cooling, penalty, temperature = power(LAST_TEMPERATURE / heat, 1 / (PHASES - 1)), FIRST_PENALTY, 0.0
    for phase in range(PHASES):
        losses = _true_losses(annealer)
        costs.append(float(losses.sum()))
        unit = _typical_loss(annealer, losses)
        temperature = unit * heat
        annealer = annealer._replace(charges=Charges(unit * penalty, unit * EDIT_PRICE, temperature * MERGE_PRICE))
        run_recuts(annealer, int(RECUT_SHARE * steps / PHASES), temperature)
        run_steps(annealer, steps // PHASES, temperature, np.flatnonzero(grouping.gaps > annealer.allowances))
        if not limits.unlimited_edits and (trials := int(steps / _STEPS_PER_DISSOLVE + generator.random())):
            lots = -losses / np.maximum(grouping.sizes, 1) * generator.random(len(losses))
            for cluster in np.argsort(lots, kind="stable")[:trials]:
                if grouping.sizes[cluster] <= _LARGEST_TRIAL:
                    dissolve(annealer, cluster, -annealer.charges.merge)
        strikes = (strikes + 1) * (grouping.gaps > 0)
        overdue = np.flatnonzero(strikes >= PATIENCE)
        _review(annealer, overdue, int(1 + DISSOLVED_SHARE * len(overdue)) if phase >= FIRST_DISSOLVING_PHASE else 0)
        heat, penalty = heat * cooling, penalty * PENALTY_GROWTH
    meets_rules = _enforce(annealer, steps // PHASES, temperature)
    column_losses = np.zeros(len(block.column_prices))
    add_column_losses(block, grouping, column_losses)
    costs.append(float(_true_losses(annealer).sum()))
    return Annealed(renumber(grouping.labels), meets_rules, column_losses, costs)
