"""Simulated annealing of a block's clusters, which also grows them where L and T demand it.

A breach of L or T costs a penalty that rises with every phase, so the cheapest are mended first. A cluster that stays
in breach is granted an edit if one suffices and the budget allows, and else, in the end, dissolved into the others.
The penalty is the same for all: one that rose by cluster would only drive breaches from cluster to cluster.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array, hot, wide
from kmfc_spark.arrays.runs import order_by_label, renumber
from kmfc_spark.clustering.annealing.cluster_cost import (
    NOBODY,
    Block,
    empty_clusters,
    gather,
)
from kmfc_spark.clustering.annealing.moves import Limits, Search, dissolve, fill, run_recuts, run_steps
from kmfc_spark.rules.diversity import Rules, make_scratch
from kmfc_spark.rules.edits import edit_greedily

PHASES = 25
# Temperatures and penalties are multiples of the mean loss of a node.
FIRST_TEMPERATURE, LAST_TEMPERATURE = 1.5, 0.015
FIRST_PENALTY, PENALTY_GROWTH, EDIT_PRICE = 2.0, 1.9, 2.0
PATIENCE, FIRST_DISSOLVING_PHASE = 3, 13
DISSOLVED_SHARE = 0.15
# In temperatures. Without it, clusters would merge wherever that is free, and blur the graph for nothing.
MERGE_PRICE = 1.5
RECUT_SHARE = 0.7
# A short search starts cooler, as it could not rebuild what it melts.
_STEPS_FOR_FULL_HEAT = 800
_STEPS_PER_DISSOLVE, _LARGEST_TRIAL = 300_000, 32
_FORBIDDEN = 1e9


class Start(NamedTuple):
    points: Array
    labels: Array
    nearby: Array  # (nodes, some): the clusters that each node is nearest to


class Annealed(NamedTuple):
    labels: Array
    meets_rules: bool
    costs: list[float]


def slot_count(first_count: int, nodes: int, least_size: int) -> int:
    """The most clusters that splits may lead to."""
    return max(first_count, min(2 * first_count, nodes // least_size))


@hot
def _grant_edits(search: Search, cluster: int, budgets: Array, needed: Array) -> bool:
    """Take the edits that this cluster needs from the columns' budgets, if it may have them all."""
    for column in range(len(budgets)):
        codes = search.clusters.gathered[: gather(search.block, search.clusters, cluster, column, NOBODY, NOBODY)]
        needed[column] = edit_greedily(search.rules, column, codes, search.limits.unlimited_edits, search.scratch)
        if not 0 <= needed[column] <= budgets[column]:
            return False
    for column in range(len(budgets)):
        budgets[column] -= needed[column]
    search.allowances[cluster] = search.clusters.gaps[cluster]
    return True


@hot
def _settle_overdue(search: Search, overdue: Array, most_dissolved: int, budgets: Array, needed: Array) -> int:
    """Grant edits to the overdue clusters in order, and dissolve some of the rest. Returns how many got no grant."""
    refused = 0
    for cluster in overdue:
        if search.clusters.gaps[cluster] > 0 and not _grant_edits(search, wide(cluster), budgets, needed):
            refused += 1
            if refused <= most_dissolved:
                dissolve(search, wide(cluster), np.inf)
    return refused


def _review(search: Search, overdue: Array, most_dissolved: int) -> int:
    """Deal out the budget afresh, first to clusters that hold a grant and then to the costliest."""
    order = np.lexsort((-search.clusters.losses[overdue], search.allowances[overdue] == 0))
    search.allowances[:] = 0
    budgets = np.full(len(search.block.sensitive), search.limits.edit_budget, np.int64)
    return _settle_overdue(search, overdue[order], most_dissolved, budgets, np.zeros_like(budgets))


def _enforce(search: Search, steps: int, temperature: float) -> bool:
    """Leave no cluster that needs more than its granted edits. False if even a single cluster does."""
    clusters, rounds = search.clusters, 0
    while refused := _review(search, np.flatnonzero(clusters.gaps), 0):
        if clusters.sizes.max() == len(clusters.labels):
            return False
        rounds += 1
        search.prices[0] = min(2 * search.prices[0], _FORBIDDEN)
        troubled = np.flatnonzero(clusters.gaps > search.allowances)
        run_steps(search, min(2000 * refused, 2000 + 2 * steps), temperature, troubled)
        if rounds > PATIENCE:
            _review(search, np.flatnonzero(clusters.gaps), 1 + refused // 4)
    return True


def anneal(
    block: Block, start: Start, rules: Rules, limits: Limits, steps: int, generator: np.random.Generator
) -> Annealed:
    """Lower the cost of the first clusters, each of at least the least size, by `steps` proposals."""
    labels, nodes = start.labels, len(start.labels)
    count = slot_count(int(labels.max()) + 1, nodes, limits.least_size)
    clusters, strikes = empty_clusters(block, count), np.zeros(count)
    search = Search(
        *(block, clusters, rules, make_scratch(rules, nodes), limits, start.points, start.nearby),
        *(*order_by_label(labels, count), np.zeros(3), np.zeros(count)),
        *(np.zeros(2 * nodes, np.int32), np.zeros(nodes, np.float32), random_state(generator)),
    )
    fill(search, labels)
    constant = float(block.category_losses.sum(dtype=np.float64)) * nodes
    costs = [float(clusters.losses.sum() - constant)]
    temperature, first = 0.0, max(FIRST_TEMPERATURE * min(1.0, steps / nodes / _STEPS_FOR_FULL_HEAT), LAST_TEMPERATURE)
    for phase in range(PHASES):
        node_losses = clusters.losses / np.maximum(clusters.sizes, 1) - constant / nodes
        # The median, so that a few hubs do not heat everyone else; the mean, for blocks of mostly identical rows.
        unit = max(
            np.sort(node_losses[clusters.sizes > 0])[np.count_nonzero(clusters.sizes) // 2],
            0.5 * costs[-1] / nodes,
            1e-6,
        )
        temperature = unit * first * (LAST_TEMPERATURE / first) ** (phase / (PHASES - 1))
        search.prices[:] = unit * FIRST_PENALTY * PENALTY_GROWTH**phase, unit * EDIT_PRICE, temperature * MERGE_PRICE
        run_recuts(search, int(RECUT_SHARE * steps / PHASES), temperature)
        run_steps(search, steps // PHASES, temperature, np.flatnonzero(clusters.gaps > search.allowances))
        if not limits.unlimited_edits:
            for cluster in np.argsort(-node_losses * generator.random(count))[: 1 + steps // _STEPS_PER_DISSOLVE]:
                if clusters.sizes[cluster] <= _LARGEST_TRIAL:
                    dissolve(search, cluster, -search.prices[2])
        strikes = (strikes + 1) * (clusters.gaps > 0)
        overdue = np.flatnonzero(strikes >= PATIENCE)
        _review(search, overdue, int(1 + DISSOLVED_SHARE * len(overdue)) if phase >= FIRST_DISSOLVING_PHASE else 0)
        costs.append(float(clusters.losses.sum() - constant))
    meets_rules = _enforce(search, steps // PHASES, temperature)
    return Annealed(renumber(clusters.labels), meets_rules, [*costs, float(clusters.losses.sum() - constant)])
