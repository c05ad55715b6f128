"""The way into the search: clusters that keep the promise, or a forecast of them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Int32s
from kmfc_spark.clustering.blocks import task_blocks
from kmfc_spark.clustering.describe import describe
from kmfc_spark.clustering.figures import Losses, SearchFigures, losses_of, search_figures
from kmfc_spark.clustering.members import Members, TaskReport, mean_losses, search_tasks, summed
from kmfc_spark.clustering.partition import partition
from kmfc_spark.clustering.plan import Failures, Plan, make_plan
from kmfc_spark.clustering.prices import Prices, StoredPrices, fixed_prices, restored, stored
from kmfc_spark.clustering.traits import Traits
from kmfc_spark.clustering.wolves.contest import Contest, last_trial, search_by_the_better
from kmfc_spark.clustering.wolves.price_pack import PackSize, find_prices, pack_size
from kmfc_spark.clustering.wolves.sample import sample_blocks
from kmfc_spark.clustering.wolves.trials import try_prices
from kmfc_spark.columns.domains import Columns
from kmfc_spark.errors import PromiseError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job
from kmfc_spark.rules.diversity import Rules, against, breaches
from kmfc_spark.rules.feasibility import refuse_all_pooled, single_cluster_error
from kmfc_spark.spark.shards import Shards, join

Step = Callable[[str], AbstractContextManager[object]]
# Blocks grow fourfold after each failure. If sixteen times the size does not do, nothing will.
_MOST_FAILED_BLOCKS = 2
# Enough for each column's loss to within about a fifth, in a second or two.
_FORECAST_PEOPLE = 15_000


class Clustering(NamedTuple):
    members: Shards[Members]
    counts: Array  # by task: its clusters, which are numbered task by task
    sizes: Array
    target_degrees: Array
    edited_cells: int
    prices: StoredPrices
    figures: SearchFigures

    def collect_people(self) -> Array:
        """Cluster by cluster."""
        return join(self.members.part(_People).collect(_people))


class _People(NamedTuple):
    people: Int32s


def _people(_: int, own: _People) -> Int32s:
    return own.people


class Forecast(NamedTuple):
    """From a sample of blocks, before ranges are rounded."""

    typical_cluster: int
    largest_cluster: int
    loss: Losses


class _Attempt(NamedTuple):
    members: Shards[Members]
    reports: list[TaskReport]
    prices: Prices
    contest: Contest | None  # if the pack ran
    objectives: list[float]  # of the map-reduce FCM


def _hold_after_edits(members: Shards[Members], reports: list[TaskReport], rules: Rules, plan: Plan) -> bool:
    """Whether T and gain, which the search kept against the input's shares, hold against the published ones too."""
    shifts = np.bincount(join([report.edited_to for report in reports]), minlength=len(rules.counts))
    shifts -= np.bincount(join([report.edited_from for report in reports]), minlength=len(rules.counts))
    by_column = np.split(shifts, rules.offsets[1:-1])[: len(rules.t)]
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


def _attempt(
    people: Shards[Traits], plan: Plan, prices: Prices, pack: PackSize | None, chance: Chance, step: Step
) -> _Attempt:
    with ExitStack() as caches:
        with step("partition"):
            parts = partition(people, plan, chance, caches)
        with step("cluster"):
            tasks = parts.tasks.map(partial(task_blocks, plan, chance))
            if pack is None:
                return _Attempt(*search_tasks(tasks, plan, chance, prices), prices, None, parts.objectives)
            tasks, sample = sample_blocks(tasks, pack.people, pack.block_size, plan, chance, caches)
            found = find_prices(people.engine, sample, plan, pack, chance)
            searched, contest = search_by_the_better(tasks, found, sample, plan, chance)
            return _Attempt(*searched, contest.winner, contest, parts.objectives)


def _clustering(attempt: _Attempt, contest: Contest | None, columns: Columns, plan: Plan) -> Clustering:
    reports, prices = attempt.reports, stored(attempt.prices, plan.scales.names)
    loss = losses_of(mean_losses(reports, plan), columns, plan)
    curves, hunts = summed([report.curves for report in reports]), sum(report.hunts for report in reports)
    return Clustering(
        members=attempt.members,
        counts=np.array([len(report.sizes) for report in reports]),
        sizes=join([report.sizes for report in reports]),
        target_degrees=join([report.target_degrees for report in reports]),
        edited_cells=sum(len(report.edited_to) for report in reports),
        prices=prices,
        figures=search_figures(loss, attempt.objectives, curves, contest, hunts, prices),
    )


def _refuse_single_cluster(largest: int, loss: Losses, columns: Columns, rules: Rules, job: Job, people: int) -> None:
    """Under 2k people one cluster is all that there can be, and identical people lose nothing in one."""
    if largest == people >= 2 * job.privacy.k and columns.sensitive and loss["search"] > 0:
        raise single_cluster_error(columns, rules, job.privacy, people)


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
    count, failures, contest = graph.node_count if among is None else len(among), Failures(), None
    if among is not None:
        job = replace(job, privacy=replace(job.privacy, max_edited=0.0))
    while failures.blocks <= _MOST_FAILED_BLOCKS:
        plan = make_plan(graph, columns, rules, job, count, failures)
        if among is None:
            refuse_all_pooled(columns, job.privacy, count)
        by_weight = graph.weighted and plan.is_degrees_alone and job.privacy.structure == "edit"
        given = fixed_prices(plan.goal) if prices is None else restored(prices, plan.scales.names)
        pack = pack_size(plan, job.search) if prices is None else None
        attempt = _attempt(describe(graph, columns, among, by_weight), plan, given, pack, secret, step)
        prices, contest = stored(attempt.prices, plan.scales.names), contest or attempt.contest
        if any(report.penalty for report in attempt.reports):
            failures = failures._replace(blocks=failures.blocks + 1)
        elif not _hold_after_edits(attempt.members, attempt.reports, rules, plan):
            failures = failures._replace(edits=failures.edits + 1)
        else:
            clustering = _clustering(attempt, contest, columns, plan)
            if among is None:
                _refuse_single_cluster(clustering.sizes.max(), clustering.figures["loss"], columns, rules, job, count)
            return clustering
        attempt.members.free()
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
            found = find_prices(graph.engine, blocks, plan, size, secret)
            prices = last_trial(graph.engine, found, blocks, plan, secret).winner
        _, blocks = sample_blocks(tasks, _FORECAST_PEOPLE, plan.block_size, plan, secret, caches)
    (outcome,) = try_prices(graph.engine, [prices], blocks, plan, secret)
    loss = losses_of(outcome.losses, columns, plan)
    _refuse_single_cluster(outcome.largest_cluster, loss, columns, rules, job, plan.people)
    return Forecast(plan.mixture.cluster_size, outcome.largest_cluster, loss)
