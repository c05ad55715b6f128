"""The sizes and budgets of a search. They follow from the data and the job, never from the cluster that runs it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from kmfc_spark.arrays.logarithms import power
from kmfc_spark.clustering.mixing import Mixture, mixture_for
from kmfc_spark.clustering.prices import Goal, goal_for
from kmfc_spark.clustering.traits import Scales
from kmfc_spark.clustering.wolves import edit_pack
from kmfc_spark.clustering.wolves.edit_pack import EditPack
from kmfc_spark.columns.domains import Columns
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job, Privacy
from kmfc_spark.rules.cluster_size import passing_shares
from kmfc_spark.rules.diversity import Rules, with_margin
from kmfc_spark.rules.feasibility import needed_cluster_size, sizes_by_column

# A task has about so many people, cells or annealing steps, whichever comes first: a second or two of work.
TASK_PEOPLE, TASK_CELLS, TASK_STEPS = 60_000, 5_000_000, 8_000_000
# FCM within a block takes time in the square of its size, which only a long annealing pays back.
SMALL_BLOCK, LARGE_BLOCK, _STEPS_FOR_LARGE_BLOCKS = 1500, 4000, 360
# With fewer, a cluster has too few others to trade with.
CLUSTERS_IN_BLOCK = 8
# Annealing steps for each person: about a second's worth at 5,000 people, and fewer beyond, down to a floor.
STEPS, _FULL_STEPS_UP_TO, LEAST_STEPS = 1500, 5000, 150
# A step walks a cluster's members and a person's columns. Up to these, that takes less than its other work.
_USUAL_SIZE, _USUAL_COLUMNS, _SMALL_TABLE = 12, 40, 2000
# Most steps are turned down before they walk a cluster, so their time grows more slowly than its size.
_SIZE_EXPONENT = 0.8
# The ordered distance walks every band, where that of categories walks only a cluster's own values.
_COST_OF_BANDS = 1.6
# Unlimited edits mostly cancel out, so this share of t, tripled after each failure, covers the shift that they leave.
_FIRST_MARGIN, _MARGIN_ATTEMPTS = 0.04, 3
# A margin is harmless if this share of the random clusters that met the rules still do.
_HARMLESS = 0.97
# Of t. A wider margin may spare clusters of the usual size, but leaves no room to even out a lopsided block.
_LARGEST_MARGIN = 0.1


class Failures(NamedTuple):
    """The earlier attempts whose edits shifted the shares too far, and those in which a block broke the rules."""

    edits: int = 0
    blocks: int = 0


@dataclass(frozen=True, kw_only=True)
class Plan:
    k: int
    people: int
    mean_degree: float
    scales: Scales
    goal: Goal
    fuzziness: float
    rules: Rules  # with a margin for the edits
    margin: float
    edit_share: float  # 1 if edits are unlimited
    edit_pack: EditPack
    mixture: Mixture
    task_size: int
    block_size: int
    steps: int  # for each person
    step_cost: float  # in usual steps

    @property
    def is_degrees_alone(self) -> bool:
        return len(self.scales.columns) + len(self.rules.t) == 0


def _edit_share_and_margin(rules: Rules, privacy: Privacy, people: int, size: int, failed: int) -> tuple[float, float]:
    """The share of cells that may be edited, and the margin for the shift that edits cause in the published shares.

    With a limit on edits the two are equal, and are the largest that make clusters no harder to find: where T or gain
    is what binds, edits would cost more than they save.
    """
    if privacy.max_edited >= 1:
        margin = _FIRST_MARGIN * 3**failed * float(rules.t.min(initial=1.0))
        return (1.0, margin) if failed < _MARGIN_ATTEMPTS else (0.0, 0.0)
    share = 0.0 if failed else min(privacy.max_edited, _LARGEST_MARGIN * float(rules.t.min(initial=1.0)))
    unhindered = passing_shares(rules, size)
    while share * people >= 1:
        if (passing_shares(with_margin(rules, share), size) >= _HARMLESS * unhindered).all():
            return share, share
        share /= 2
    return 0.0, 0.0


def _step_cost(cluster_size: int, columns: int, people: int, has_bands: bool) -> float:
    """The time of an annealing step, in usual ones. A small table can afford its full steps however wide it is."""
    by_width = columns / _USUAL_COLUMNS * min(1.0, people / _SMALL_TABLE)
    return max(1.0, power(cluster_size / _USUAL_SIZE, _SIZE_EXPONENT), by_width) * (_COST_OF_BANDS if has_bands else 1)


def make_plan(graph: PackedGraph, columns: Columns, rules: Rules, job: Job, people: int, failures: Failures) -> Plan:
    """The plan for clustering so many of the graph's people. Raises PromiseError if the rules cannot be met."""
    privacy, search = job.privacy, job.search
    size = needed_cluster_size(columns, rules, privacy, people)
    edit_share, margin = _edit_share_and_margin(rules, privacy, people, size, failures.edits)
    rules = with_margin(rules, margin)
    if margin:
        size = max([size, *sizes_by_column(rules, privacy, people)])
    scales = Scales(columns.quasi_identifiers, graph.node_count, graph.engine)
    usual_steps = search.effort * max(LEAST_STEPS, STEPS * math.sqrt(min(1.0, _FULL_STEPS_UP_TO / people)))
    step_cost = _step_cost(size, len(scales.columns), people, bool(rules.ordered.any()))
    steps = max(int(usual_steps / step_cost), 1)
    least_block = max(CLUSTERS_IN_BLOCK * size, min(4 * CLUSTERS_IN_BLOCK * size, SMALL_BLOCK)) * 4**failures.blocks
    block_size = max(LARGE_BLOCK if steps > _STEPS_FOR_LARGE_BLOCKS else SMALL_BLOCK, 4 * least_block)
    width = max(len(columns.quasi_identifiers) + len(columns.sensitive), 1)
    return Plan(
        k=privacy.k,
        people=people,
        mean_degree=2 * graph.edge_count / graph.node_count or 1.0,
        scales=scales,
        goal=goal_for(scales.names, job, graph.edge_count > 0),
        fuzziness=search.fuzziness,
        rules=rules,
        margin=margin,
        edit_share=edit_share,
        edit_pack=EditPack(
            wolves=edit_pack.WOLVES,
            iterations=edit_pack.ITERATIONS,
            # A weight of 0 must not make needless edits free.
            cell_loss=search.attribute_weight / (people * width) or 1e-12,
            edge_loss=2 * search.graph_weight / people**2 or 1e-24,
            unlimited_edits=edit_share == 1,
        ),
        mixture=mixture_for(rules, least_block, size),
        task_size=max(min(TASK_PEOPLE, int(TASK_STEPS / usual_steps), TASK_CELLS // width), block_size),
        block_size=block_size,
        steps=steps,
        step_cost=step_cost,
    )
