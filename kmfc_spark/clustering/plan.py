"""The sizes and budgets of a search. They follow from the data and the job, never from the cluster that runs it."""

from dataclasses import dataclass

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.clustering.blocks import Demand, value_bins
from kmfc_spark.clustering.encode import Encoder, Prices
from kmfc_spark.clustering.wolves.grey_wolf import Pack
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job, Search
from kmfc_spark.rules.cluster_size import passing_shares, workable_size
from kmfc_spark.rules.diversity import Rules
from kmfc_spark.rules.feasibility import LARGEST_CLUSTER, needed_cluster_size, rules_for

# A group is about half of a task: so many nodes, cells or annealing steps, whichever comes first.
GROUP_SIZE, GROUP_CELLS, GROUP_STEPS = 50_000, 5_000_000, 6_000_000
SMALL_BLOCK, LARGE_BLOCK, CLUSTERS_IN_BLOCK = 1500, 4000, 8
# Annealing steps a node, for a graph of 5,000 nodes; larger ones get fewer, down to a floor.
STEPS, LEAST_STEPS = 1500, 200
_STEPS_FOR_LARGE_BLOCKS = 360
_USUAL_SIZE, _USUAL_COLUMNS = 12, 40
_FIRST_MARGIN, _HARMLESS = 0.04, 0.97


@dataclass(frozen=True, kw_only=True)
class Plan:
    k: int
    search: Search
    encoder: Encoder
    prices: Prices
    rules: Rules
    edit_share: float  # 1 if edits are unlimited
    pack: Pack
    demand: Demand
    value_bins: list[Array]
    histogram: Array
    group_size: int
    block_size: int
    steps: int

    def bins_of(self, codes: Array) -> Array:
        return np.array([bins[run] for bins, run in zip(self.value_bins, codes, strict=True)], int).reshape(codes.shape)


def _edit_share_and_margin(graph: PackedGraph, job: Job, size: int, caution: int) -> tuple[float, float]:
    """The share of cells that may be edited, and what comes off t because edits shift the distribution it refers to.

    With a limit on edits the two are equal, and are the largest that make clusters no harder to find: where T is what
    binds, edits would cost more than they save.
    """
    profile, privacy = graph.profile, job.privacy
    if privacy.max_edited >= 1:
        margin = _FIRST_MARGIN * 3**caution * rules_for(profile, privacy).t.min(initial=1.0)
        return (1.0, margin) if caution < 3 else (0.0, 0.0)
    share = 0.0 if caution else privacy.max_edited
    unhindered = passing_shares(rules_for(profile, privacy), size)
    while share * graph.node_count >= 1:
        if (passing_shares(rules_for(profile, privacy, share), size) >= _HARMLESS * unhindered).all():
            return share, share
        share /= 2
    return 0.0, 0.0


def make_plan(graph: PackedGraph, job: Job, encoder: Encoder, prices: Prices, caution: int, growth: int) -> Plan:
    """`caution` counts the attempts whose edits broke T, and `growth` those in which a block failed."""
    nodes, profile, search = graph.node_count, graph.profile, job.search
    size = needed_cluster_size(graph, job.privacy)
    edit_share, margin = _edit_share_and_margin(graph, job, size, caution)
    rules = rules_for(profile, job.privacy, margin)
    size = workable_size(rules, size, min(nodes, LARGEST_CLUSTER), edit_share == 1)
    steps = search.effort * max(LEAST_STEPS, STEPS * min(1.0, 5000 / nodes) ** 0.5)
    group_size = min(GROUP_SIZE, int(GROUP_STEPS / steps))
    # A step walks (or, for ordered values, sorts) a cluster's members and a node's columns,
    # so there are fewer where those are many.
    steps /= max(
        1.0,
        (size / _USUAL_SIZE) ** (1.3 if rules.ordered.any() else 1),
        len(profile.quasi_identifiers) / _USUAL_COLUMNS * min(1.0, nodes / 2000),
    )
    least_block = max(CLUSTERS_IN_BLOCK * size, min(4 * CLUSTERS_IN_BLOCK * size, SMALL_BLOCK)) * 4**growth
    block_size = max(LARGE_BLOCK if steps > _STEPS_FOR_LARGE_BLOCKS else SMALL_BLOCK, 4 * least_block)
    bins = [value_bins(values.counts, column.kind != "categorical") for column, values in profile.sensitive]
    histograms = [np.bincount(run, values.counts) for run, (_, values) in zip(bins, profile.sensitive, strict=True)]
    columns = len(profile.quasi_identifiers) + len(profile.sensitive)
    cell_loss, edge_loss = search.attribute_weight / (nodes * max(columns, 1)), 2 * search.graph_weight / nodes**2
    bin_offsets = offsets_of(np.array([len(run) for run in histograms], np.int64))
    return Plan(
        k=job.privacy.k,
        search=search,
        encoder=encoder,
        prices=prices,
        rules=rules,
        edit_share=edit_share,
        # A weight of 0 must not make needless edits free.
        pack=Pack(search.wolves, search.iterations, cell_loss or 1e-12, edge_loss or 1e-24, edit_share == 1),
        demand=Demand(bin_offsets, rules.ordered, rules.t, rules.l, least_block, size),
        value_bins=bins,
        histogram=np.concatenate([np.zeros(0), *histograms]).astype(np.int64),
        group_size=max(min(group_size, GROUP_CELLS // max(columns, 1)), block_size),
        block_size=block_size,
        steps=max(int(steps), 1),
    )
