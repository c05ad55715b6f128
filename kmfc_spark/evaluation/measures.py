"""Every measure that applies to a job, for the input and the release side by side."""

from collections.abc import Sequence

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.errors import KmfcError
from kmfc_spark.evaluation.alignment import Aligned, align
from kmfc_spark.evaluation.answers.arcs import compare_arcs
from kmfc_spark.evaluation.answers.lists import compare_list
from kmfc_spark.evaluation.answers.network import measure_network
from kmfc_spark.evaluation.answers.regression import regressions
from kmfc_spark.evaluation.answers.tables import compare_tables, sensitive_distributions
from kmfc_spark.evaluation.attacks.control import choose_sample, describe_control, hold_out
from kmfc_spark.evaluation.attacks.controlled import attack_links, attack_people
from kmfc_spark.evaluation.attacks.lists import attack_list
from kmfc_spark.evaluation.attacks.reidentification import match_from_seeds, reidentify
from kmfc_spark.evaluation.attacks.sensitive import guess_from_rows
from kmfc_spark.evaluation.attacks.series import attack_series
from kmfc_spark.evaluation.attacks.success import ON_THE_CONTROL
from kmfc_spark.evaluation.loss import EdgeComparison, compare_edges, measure_loss
from kmfc_spark.evaluation.published import of_run
from kmfc_spark.evaluation.scales import scales_of
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job
from kmfc_spark.report.metrics import Answer, Attack, Control, Distributions, Histogram, Metrics
from kmfc_spark.storage.private import LatestRun

# Samples are the same each time. They hide nobody, so the seed is no secret.
SEED = 0


def measure(graph: PackedGraph, runs: Sequence[LatestRun], job: Job) -> Metrics:
    """The content of metrics.json. `graph` is the input from which the last run made its release.

    Any runs before that one are the earlier releases of its series.
    """
    random, record = np.random.default_rng(SEED), runs[-1].record
    published = of_run(runs[-1])
    aligned = align(graph, published, scales_of(graph, job.privacy.k))
    utility: dict[str, Answer] = {}
    edges, communities = None, np.zeros(graph.node_count, np.int32)
    answers = compare_tables(aligned, SEED)
    answers["regression"] = regressions(aligned)
    if graph.lists:
        answers["lists"] = {own.name: compare_list(aligned, published, own) for own in graph.lists}
    if graph.rows is not None:
        edges = compare_edges(aligned)
        utility, network_answers, communities = measure_network(aligned, random)
        answers.update(network_answers)
    if graph.arcs is not None:
        answers.update(compare_arcs(aligned, published))
    attacks, control = run_attacks(aligned, edges, communities, job, random)
    guesses, exposure = guess_from_rows(aligned)
    metrics = Metrics(
        run_id=record["run_id"],
        loss=measure_loss(aligned, record["verdict"]["loss"], edges, job),
        attacks=attacks | guesses,
        control=control,
        exposure=exposure,
        utility=utility,
        answers=answers,
        distributions=_distributions(aligned),
    )
    if len(runs) > 1 and graph.profile.sensitive:
        l_by_column = record["manifest"]["asked"]["l_by_column"]
        metrics["series"] = attack_series(aligned, [of_run(run) for run in runs], l_by_column, random)
    return metrics


def run_attacks(
    aligned: Aligned,
    edges: EdgeComparison | None,
    communities: Array,
    job: Job,
    random: np.random.Generator,
) -> tuple[dict[str, Attack], Control]:
    graph, k = aligned.source.graph, job.privacy.k
    sample = choose_sample(graph, communities, random)
    experiment = problem = None
    attacks: dict[str, Attack] = {}
    try:
        experiment = hold_out(aligned.source, aligned.scales, sample, job, random)
        attacks |= attack_people(experiment, random)
    except KmfcError as error:
        problem = str(error)
    if on_lists := [attack for own in graph.lists if (attack := attack_list(graph, own, job, random))]:
        attacks["nearest_list"] = max(on_lists, key=lambda attack: attack["added"] or 0)
    if edges is not None and graph.edge_count:
        attacks |= reidentify(aligned, k, random) | attack_links(
            edges.inferable / graph.edge_count, graph.edge_count, experiment
        )
        if len(sample) == graph.node_count:
            attacks |= match_from_seeds(aligned, k, "On the release.", random)
        elif experiment:
            attacks |= match_from_seeds(experiment.aligned, k, ON_THE_CONTROL, random)
    return attacks, describe_control(graph, sample, experiment, problem)


def _distributions(aligned: Aligned) -> Distributions:
    sizes = _histogram(np.bincount(aligned.clusters))
    distributions = Distributions(cluster_sizes=sizes, sensitive=sensitive_distributions(aligned))
    if aligned.source.links is not None:
        source, release = (_histogram(side.graph.degrees) for side in aligned.sides)
        distributions["degrees"] = {"source": source, "release": release}
    return distributions


def _histogram(values: Array) -> Histogram:
    distinct, counts = np.unique(values, return_counts=True)
    return Histogram(values=distinct.tolist(), counts=counts.tolist())
