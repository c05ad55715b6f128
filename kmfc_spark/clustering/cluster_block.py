"""KMFC-GWO within one block: FCM, the k-member revision, annealing, then the wolves."""

import math
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.clustering.annealing.anneal import Annealed, Start, anneal, slot_count
from kmfc_spark.clustering.annealing.cluster_cost import Block, Hierarchies
from kmfc_spark.clustering.annealing.moves import Limits
from kmfc_spark.clustering.balance import k_member_labels
from kmfc_spark.clustering.blocks import diverse_cluster_count
from kmfc_spark.clustering.degree_runs import optimal_degree_labels
from kmfc_spark.clustering.embedding import WIDTH
from kmfc_spark.clustering.encode import Encoded
from kmfc_spark.clustering.fcm import fuzzy_c_means, nearest_centres, spread_centres
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.wolves.grey_wolf import protect
from kmfc_spark.rules.diversity import make_scratch, missing_code

CLUSTERS_PER_K = 0.9
NEARBY_CLUSTERS = 6
_LARGEST_COUNT_TABLE = 1 << 24


class BlockNodes(NamedTuple):
    encoded: Encoded
    sensitive: Array
    degrees: Array
    weight_levels: Array
    neighbourhoods: Array
    points: Array

    def take(self, rows: Array) -> "BlockNodes":
        encoded = Encoded(*(matrix[rows] for matrix in self.encoded))
        return BlockNodes(
            encoded,
            self.sensitive.take(rows, axis=1),
            self.degrees[rows],
            self.weight_levels[rows],
            self.neighbourhoods[rows],
            self.points[rows],
        )


class ClusteredBlock(NamedTuple):
    order: Array  # the block's rows, cluster by cluster
    sizes: Array
    target_degrees: Array
    sensitive: Array  # in `order`, edited
    meets_rules: bool
    convergence: dict[str, list[float]]


def priced_block(nodes: BlockNodes, cluster_count: int, plan: Plan) -> Block:
    prices, encoder, count = plan.prices, plan.encoder, len(nodes.degrees)
    shape = nodes.encoded.categories.shape
    categories = np.unique(nodes.encoded.categories, return_inverse=True)[1].reshape(shape)
    if categories.max(initial=0) > _LARGEST_COUNT_TABLE // cluster_count:
        # Values that share a code look alike to the search; among so many, each costs next to nothing.
        most_codes = max(2, _LARGEST_COUNT_TABLE // (cluster_count * shape[1]))
        categories = categories % most_codes + most_codes * np.arange(shape[1])
    neighbourhoods = np.zeros((count, WIDTH), np.float32)
    neighbourhoods[:, : nodes.neighbourhoods.shape[1]] = nodes.neighbourhoods
    return Block(
        np.hstack((nodes.encoded.numbers * prices.attribute, nodes.encoded.leaves), dtype=np.float32),
        nodes.encoded.leaves.shape[1],
        Hierarchies(encoder.hierarchies.last_leaves, encoder.hierarchies.losses * np.float32(prices.attribute)),
        categories.astype(np.int32),
        encoder.category_losses * np.float32(prices.attribute),
        nodes.degrees * prices.degree,
        (prices.neighbourhood * nodes.degrees / prices.mean_degree).astype(np.float32),
        neighbourhoods,
        nodes.sensitive,
    )


def _cluster_count(nodes: BlockNodes, limits: Limits, plan: Plan) -> int:
    """The paper's C = 0.9 n / k, or fewer where L and T are known to need larger clusters."""
    count = min(math.ceil(CLUSTERS_PER_K * len(nodes.degrees) / plan.k), len(nodes.degrees) // plan.demand.cluster_size)
    for column, codes in enumerate([] if limits.unlimited_edits else nodes.sensitive):
        known_counts = np.unique(codes[codes != missing_code(plan.rules, column)], return_counts=True)[1]
        count = min(count, int(diverse_cluster_count(known_counts, plan.rules.l)) + limits.edit_budget)
    return max(count, 1)


def fuzzy_start(nodes: BlockNodes, count: int, plan: Plan, generator: np.random.Generator) -> tuple[Start, list[float]]:
    """K-member fuzzy clustering, and FCM's objective by iteration."""
    iterations = min(2 + plan.steps // 200, 10)
    start = spread_centres(nodes.points, count, generator)
    centres, objectives = fuzzy_c_means(nodes.points, start, plan.search.fuzziness, iterations)
    nearest = nearest_centres(nodes.points, centres, NEARBY_CLUSTERS)
    least = max(plan.k, int(CLUSTERS_PER_K * len(nodes.points) / count))
    return Start(nodes.points, k_member_labels(nodes.points, centres, nearest, least), nearest.centres), objectives


def _group(nodes: BlockNodes, plan: Plan, generator: np.random.Generator) -> tuple[Annealed, list[float]]:
    if not any(part.size for part in (*nodes.encoded, nodes.sensitive, nodes.neighbourhoods)):
        # On degrees alone this is the exact optimum, which annealing could only tie.
        by_weight = np.argsort(nodes.weight_levels, kind="stable")
        labels = optimal_degree_labels(nodes.degrees[by_weight], plan.k)[np.argsort(by_weight)]
        return Annealed(labels, True, []), []
    unlimited = plan.edit_share == 1
    limits = Limits(plan.k, int(plan.edit_share * len(nodes.degrees)), unlimited)
    count = _cluster_count(nodes, limits, plan)
    start, objectives = fuzzy_start(nodes, count, plan, generator)
    block = priced_block(nodes, slot_count(count, len(nodes.degrees), plan.k), plan)
    return anneal(block, start, plan.rules, limits, plan.steps * len(nodes.degrees), generator), objectives


def cluster_block(nodes: BlockNodes, plan: Plan, generator: np.random.Generator) -> ClusteredBlock:
    annealed, objectives = _group(nodes, plan, generator)
    order, sizes = np.lexsort((nodes.degrees, annealed.labels)), np.bincount(annealed.labels)
    protected = protect(
        nodes.sensitive.take(order, axis=1),
        nodes.degrees[order],
        offsets_of(sizes),
        plan.rules,
        plan.pack,
        make_scratch(plan.rules, int(sizes.max())),
        random_state(generator),
    )
    convergence = {"fcm": objectives, "annealing": annealed.costs, "wolves": protected.losses.tolist()}
    meets_rules = annealed.meets_rules and not protected.penalties.any()
    return ClusteredBlock(order, sizes, protected.target_degrees, protected.codes, meets_rules, convergence)
