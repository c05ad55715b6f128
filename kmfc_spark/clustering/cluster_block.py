"""KMFC-GWO within one block: FCM, the k-member revision, annealing, then each cluster's pack."""

import math
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import renumber, runs_by_label
from kmfc_spark.arrays.typed import Float64s
from kmfc_spark.clustering.annealing.anneal import Annealed, Start, anneal, slot_count
from kmfc_spark.clustering.annealing.boxes import box_labels, total_loss
from kmfc_spark.clustering.annealing.cluster_cost import Block
from kmfc_spark.clustering.annealing.moves import Limits
from kmfc_spark.clustering.degree_runs import optimal_degree_labels
from kmfc_spark.clustering.fuzzy.balance import k_member_labels
from kmfc_spark.clustering.fuzzy.c_means import fuzzy_c_means, nearest_centres, spread_centres
from kmfc_spark.clustering.fuzzy.points import points_of
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import Prices, term_prices
from kmfc_spark.clustering.traits import Traits
from kmfc_spark.clustering.wolves.edit_pack import protect
from kmfc_spark.rules.cluster_size import diverse_cluster_count
from kmfc_spark.rules.diversity import missing_code

# The paper's C = 0.9 n / k.
CLUSTERS_PER_K = 0.9
# Annealing looks for a person's trades among so many of the first clusters.
NEARBY_CLUSTERS = 6
# FCM gets an iteration for so many annealing steps a person, which keeps its share of the time about even.
_STEPS_PER_ITERATION, _MOST_ITERATIONS = 200, 10
# Below this size annealing mends round clusters; and cuts along single columns are no use in a wide table.
_BOX_SIZE, _MOST_BOX_TERMS = 28, 16


class Curves(NamedTuple):
    """Each search's cost over time, which blocks can add up."""

    fcm: Float64s
    annealing: Float64s
    edits: Float64s


class ClusteredBlock(NamedTuple):
    order: Array  # the block's rows, cluster by cluster
    sizes: Array
    target_degrees: Array
    sensitive: Array  # (columns, people) in `order`, edited
    penalties: Array  # by cluster: the columns that still break L, T or gain
    losses: Array  # by term, summed over the people
    hunts: int  # the clusters whose whole pack ran
    curves: Curves


def _cluster_count(traits: Traits, limits: Limits, plan: Plan) -> int:
    """The paper's number of clusters, or fewer where the rules are known to need larger ones."""
    people = len(traits.people)
    count = min(math.ceil(CLUSTERS_PER_K * people / plan.k), people // plan.mixture.cluster_size)
    for column, codes in enumerate([] if limits.unlimited_edits else traits.sensitive.T):
        known_counts = np.bincount(codes[codes != missing_code(plan.rules, column)])
        count = min(count, int(diverse_cluster_count(known_counts, int(plan.rules.l[column]))) + limits.edit_budget)
    return max(count, 1)


def fuzzy_start(points: Array, count: int, plan: Plan, generator: np.random.Generator) -> tuple[Start, list[float]]:
    """K-member fuzzy clustering, and FCM's objective by iteration."""
    iterations = min(1 + plan.steps // _STEPS_PER_ITERATION, _MOST_ITERATIONS)
    centres, objectives = fuzzy_c_means(points, spread_centres(points, count, generator), plan.fuzziness, iterations)
    nearest = nearest_centres(points, centres, NEARBY_CLUSTERS)
    least = max(plan.k, int(CLUSTERS_PER_K * len(points) / count))
    return Start(points, k_member_labels(points, centres, nearest, least), nearest.centres), objectives


def _boxes_if_cheaper(start: Start, block: Block, plan: Plan) -> Start:
    boxes = renumber(box_labels(block, plan.rules, plan.k, plan.mixture.cluster_size))
    own_runs, box_runs = (runs_by_label(labels, int(labels.max()) + 1) for labels in (start.labels, boxes))
    if total_loss(block, own_runs) <= total_loss(block, box_runs):
        return start
    centres = np.array([start.points[run].mean(axis=0, dtype=np.float64) for run in box_runs], np.float32)
    return Start(start.points, boxes, nearest_centres(start.points, centres, NEARBY_CLUSTERS).centres)


def group(traits: Traits, plan: Plan, prices: Prices, generator: np.random.Generator) -> tuple[Annealed, list[float]]:
    """The block's clusters, and FCM's objective by iteration."""
    people = len(traits.people)
    if plan.is_degrees_alone:  # this is the exact optimum, which annealing could only tie
        by_weight = np.argsort(traits.weight_levels, kind="stable") if len(traits.weight_levels) else np.arange(people)
        labels = optimal_degree_labels(traits.degrees[by_weight], plan.k)[np.argsort(by_weight)]
        return Annealed(labels, True, np.zeros(0), []), []
    limits = Limits(plan.k, int(plan.edit_share * people), plan.edit_share == 1)
    count, by_term = _cluster_count(traits, limits, plan), term_prices(plan.goal, prices)
    start, objectives = fuzzy_start(points_of(traits, plan, prices, local=True), count, plan, generator)
    block = plan.scales.block(traits, slot_count(count, people, plan.k))._replace(
        column_prices=by_term[:-1] * plan.scales.units, degree_price=float(by_term[-1] / plan.mean_degree)
    )
    if plan.mixture.cluster_size >= _BOX_SIZE and len(by_term) <= _MOST_BOX_TERMS and not limits.unlimited_edits:
        start = _boxes_if_cheaper(start, block, plan)
    return anneal(block, start, plan.rules, limits, plan.steps * people, generator), objectives


def cluster_block(traits: Traits, plan: Plan, prices: Prices, generator: np.random.Generator) -> ClusteredBlock:
    annealed, objectives = group(traits, plan, prices, generator)
    order, sizes = np.lexsort((traits.degrees, annealed.labels)), np.bincount(annealed.labels)
    degrees, sensitive = traits.degrees[order], traits.sensitive[order].T.copy()
    protected = protect(sensitive, degrees, sizes, plan.rules, plan.edit_pack, random_state(generator))
    degree_changes = np.abs(np.repeat(protected.target_degrees, sizes) - degrees).sum(dtype=np.int64)
    column_losses = annealed.column_losses * plan.scales.units
    return ClusteredBlock(
        order=order,
        sizes=sizes,
        target_degrees=protected.target_degrees,
        sensitive=protected.codes,
        # Annealing fails with one cluster of the whole block, which even edits beyond the budget must not rescue.
        penalties=np.maximum(protected.penalties, not annealed.meets_rules),
        losses=np.append(column_losses, degree_changes / plan.mean_degree),
        hunts=protected.hunts,
        curves=Curves(np.array(objectives), np.array(annealed.costs), protected.losses),
    )
