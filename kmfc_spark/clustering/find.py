"""The way into the search: clusters that keep the promise, or a forecast of them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.clustering.blocks import task_blocks
from kmfc_spark.clustering.describe import describe
from kmfc_spark.clustering.figures import Losses, SearchFigures, losses_of, search_figures
from kmfc_spark.clustering.members import Members, TaskReport, cluster_task, summed
from kmfc_spark.clustering.partition import partition
from kmfc_spark.clustering.plan import Failures, Plan, make_plan
from kmfc_spark.clustering.prices import StoredPrices, fixed_prices, restored, stored
from kmfc_spark.clustering.wolves.price_pack import find_prices, pack_size
from kmfc_spark.clustering.wolves.sample import sample_blocks
from kmfc_spark.clustering.wolves.trials import try_prices
from kmfc_spark.columns.domains import Columns
from kmfc_spark.errors import PromiseError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job
from kmfc_spark.rules.diversity import Rules, against, breaches
from kmfc_spark.rules.feasibility import refuse_all_pooled, single_cluster_error
from kmfc_spark.spark.shards import Shards

Step = Callable[[str], AbstractContextManager[object]]
# Blocks grow fourfold after each failure. If sixteen times the size does not do, nothing will.
_MOST_FAILED_BLOCKS = 2
# Enough people for each column's loss to within a few percent.
_FORECAST_PEOPLE = 15_000


class Clustering(NamedTuple):
    members: Shards[Members]
    people: Array  # cluster by cluster, in the order of the tasks
    sizes: Array
    target_degrees: Array
    edited_cells: int
    prices: StoredPrices
    figures: SearchFigures


class Forecast(NamedTuple):
    """From a sample of blocks, before ranges are rounded."""

    typical_cluster: int
    largest_cluster: int
    loss: Losses


def _hold_after_edits(members: Shards[Members], reports: list[TaskReport], rules: Rules, plan: Plan) -> bool:
    """Whether T and gain, which the search kept against the input's shares, hold against the published ones too."""
    shifts = sum(
        np.bincount(r.edited_to, minlength=len(rules.counts)) - np.bincount(r.edited_from, minlength=len(rules.counts))
        for r in reports
    )
    by_column = np.split(np.asarray(shifts), rules.offsets[1:-1])[: len(rules.t)]
    moved = np.array([np.abs(run).sum() / 2 / plan.people for run in by_column])
    if ((moved == 0) | (~rules.ordered & (moved <= np.minimum(plan.margin, rules.t)))).all():
        return True
    counts = np.split(rules.counts + shifts, rules.offsets[1:-1])
    if any(ordered and not run[:-1].all() for ordered, run in zip(rules.ordered, counts, strict=True)):
        return False  # a band was edited away, and the others' ranks with it
    published = against(rules, counts)

    def breaks_a_rule(_: int, own: Members) -> bool:
        return bool(breaches(published, own.sensitive, own.sizes).any())

    return not any(members.collect(breaks_a_rule))


def find_clusters(
    graph: PackedGraph,
    columns: Columns,
    rules: Rules,
    job: Job,
    secret: Chance,
    step: Step,
    *,
    among: Array | None = None,
    prices: StoredPrices | None = None,
) -> Clustering:
    """Clusters that meet K, L, T and gain. The rare search that fails is repeated with larger blocks or fewer edits.

    `among` limits it to these sorted people, who are then not edited. With `prices`, no pack looks for any.
    """
    if among is not None:
        job = replace(job, privacy=replace(job.privacy, max_edited=0.0))
    count, failures, hunt = graph.node_count if among is None else len(among), Failures(), None
    while failures.blocks <= _MOST_FAILED_BLOCKS:
        plan = make_plan(graph, columns, rules, job, count, failures)
        if among is None:
            refuse_all_pooled(columns, job.privacy, count)
        chosen = fixed_prices(plan.goal) if prices is None else restored(prices, plan.scales.names)
        with ExitStack() as caches:
            with step("partition"):
                by_weight = graph.weighted and plan.is_degrees_alone and job.privacy.structure == "edit"
                parts = partition(describe(graph, columns, among, by_weight), plan, secret, caches)
                tasks = parts.tasks.map(partial(task_blocks, plan, secret))
            with step("cluster"):
                if prices is None and (size := pack_size(plan, job.search)):
                    tasks, blocks = sample_blocks(tasks, size.people, size.block_size, plan, secret, caches)
                    hunt = find_prices(graph.engine, blocks, plan, size, secret)
                    chosen = hunt.prices
                members, reports = tasks.keep(partial(cluster_task, plan, chosen, secret))
                prices, are_blocks_fine = stored(chosen, plan.scales.names), not any(r.penalty for r in reports)
                is_done = are_blocks_fine and _hold_after_edits(members, reports, rules, plan)
        if not is_done:
            members.free()
            failures = Failures(failures.edits + are_blocks_fine, failures.blocks + (not are_blocks_fine))
            continue
        sizes = np.concatenate([report.sizes for report in reports])
        losses = np.sum([report.losses for report in reports], axis=0) / count
        if among is None and len(sizes) == 1 and count >= 2 * plan.k and columns.sensitive and losses.any():
            members.free()
            raise single_cluster_error(columns, rules, job.privacy, count)
        curves, hunts = summed([report.curves for report in reports]), sum(report.hunts for report in reports)
        return Clustering(
            members=members,
            people=np.concatenate([report.people for report in reports]),
            sizes=sizes,
            target_degrees=np.concatenate([report.target_degrees for report in reports]),
            edited_cells=sum(len(report.edited_to) for report in reports),
            prices=prices,
            figures=search_figures(losses_of(losses, columns, plan), parts.objectives, curves, hunt, hunts, prices),
        )
    raise PromiseError("no clusters were found that meet l, t and max_gain: lower l, or raise t or max_gain")


def forecast(graph: PackedGraph, columns: Columns, rules: Rules, job: Job, secret: Chance) -> Forecast:
    """The real search on a sample of blocks. Raises PromiseError where `find_clusters` is known to."""
    plan = make_plan(graph, columns, rules, job, graph.node_count, Failures())
    refuse_all_pooled(columns, job.privacy, plan.people)
    prices, size = fixed_prices(plan.goal), pack_size(plan, job.search)
    with ExitStack() as caches:
        parts = partition(describe(graph, columns, None, False), plan, secret, caches)
        tasks = parts.tasks.map(partial(task_blocks, plan, secret))
        if size:
            tasks, blocks = sample_blocks(tasks, size.people, size.block_size, plan, secret, caches)
            prices = find_prices(graph.engine, blocks, plan, size, secret).prices
        _, blocks = sample_blocks(tasks, _FORECAST_PEOPLE, plan.block_size, plan, secret, caches)
    (outcome,) = try_prices(graph.engine, [prices], blocks, plan, secret)
    if outcome.largest_cluster == plan.people >= 2 * plan.k and columns.sensitive and outcome.losses.any():
        raise single_cluster_error(columns, rules, job.privacy, plan.people)
    return Forecast(plan.mixture.cluster_size, outcome.largest_cluster, losses_of(outcome.losses, columns, plan))
