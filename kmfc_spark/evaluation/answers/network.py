"""The measures of network science, with the gap that each may have before a conclusion changes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation.alignment import Aligned
from kmfc_spark.evaluation.answers import cores, epidemic, graph_frames, link_prediction, mixing, paths
from kmfc_spark.evaluation.answers.verdicts import answer, judge
from kmfc_spark.evaluation.estimates import EXACT, UNDEFINED, Estimate
from kmfc_spark.graph.communities import find_communities
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.report.metrics import Answer, Answers, Communities

# Figures that papers quote to one or two digits.
TENTH = 0.1
# For correlations and shares near zero, of which a tenth would be less than anyone reports.
POINTS = 0.02
# A community is worth naming from this share of the nodes.
LARGE = 0.01
# Of a perfect copy's agreement. Louvain's own runs differ from each other too.
DISAGREEMENT = 0.2


class Network(NamedTuple):
    utility: dict[str, Answer]
    answers: Answers
    communities: Array  # by person


def measure_network(aligned: Aligned, random: np.random.Generator) -> Network:
    graphs, seed = [side.graph for side in aligned.sides], int(random.integers(2**32))
    utility, answers, communities = _communities(aligned, seed)
    for part in (_triangles(graphs, random), _distances(graphs, random)):
        utility |= part.utility
        answers.update(part.answers)
    method = f"A sample of up to about {link_prediction.PAIRS:,} hidden edges and as many other pairs."
    predicted = (link_prediction.link_auc(side, random) for side in aligned.sides)
    utility["link_auc"] = answer(*predicted, least=1.5 * POINTS, method=method)
    answers["homophily"] = compare_homophily(aligned)
    answers["degree_assortativity"] = answer(*map(mixing.degree_assortativity, graphs), least=2.5 * POINTS)
    deepest, mean = zip(*map(cores.core_numbers, graphs), strict=True)
    method = EXACT if all(side.error == 0 for side in mean) else f"An upper bound, after {cores.MOST_ROUNDS} rounds."
    answers["deepest_core"] = answer(*deepest, share=TENTH, least=1, method=method)
    answers["mean_core"] = answer(*mean, share=TENTH, method=method)
    if graphs[0].edge_count:
        answers["epidemic"] = _epidemics(graphs, seed)
    return Network(utility, answers, communities)


def compare_homophily(aligned: Aligned) -> dict[str, Answer]:
    scales = [scale for scale in aligned.scales if scale.role != "degree"]
    found = zip(scales, *(mixing.homophily(side, scales) for side in aligned.sides), strict=True)
    return {scale.name: answer(source, release, share=TENTH, least=POINTS) for scale, source, release in found}


class _Part(NamedTuple):
    utility: dict[str, Answer]
    answers: Answers


def _communities(aligned: Aligned, seed: int) -> Network:
    if not all(side.graph.edge_count for side in aligned.sides):
        return Network({"modularity": answer(UNDEFINED, UNDEFINED)}, {}, np.zeros(len(aligned.counterparts), np.int32))
    source, release = found = [find_communities(side.graph, seed) for side in aligned.sides]
    method = "Exact, for the communities that Louvain finds in each graph."
    large = (Estimate(int((np.bincount(side.coarse) >= max(LARGE * len(side.coarse), 2)).sum())) for side in found)
    answers = Answers(
        communities=_agreement(aligned, source.coarse, release.coarse, seed),
        large_communities=answer(*large, share=2 * TENTH, least=1, method=method),
    )
    modularity = answer(*(Estimate(side.modularity) for side in found), share=TENTH, least=POINTS, method=method)
    return Network({"modularity": modularity}, answers, source.coarse)


def _agreement(aligned: Aligned, real: Array, drawn: Array, seed: int) -> Communities:
    """A person's node is any of their cluster's, so even a perfect copy of the graph would not agree in full."""
    nodes, real = aligned.counterparts[aligned.people], real[aligned.people]
    clusters = aligned.clusters[nodes]
    own, mates = (
        np.argsort(clusters, kind="stable"),
        np.argsort(clusters + np.random.default_rng(seed).random(len(nodes))),
    )
    agreement = float(normalized_mutual_info_score(real, drawn[nodes]))
    perfect = float(normalized_mutual_info_score(real[own], real[mates]))
    return Communities(
        agreement=agreement, perfect_copy=perfect, verdict=judge(perfect - agreement, DISAGREEMENT * perfect)
    )


def _triangles(graphs: Sequence[PackedGraph], random: np.random.Generator) -> _Part:
    colours = graph_frames.colour_count(graphs)
    method = EXACT if colours == 1 else f"From a sample of one triangle in {colours**2:,}."
    clustering, transitivity = (
        answer(*sides, share=TENTH, least=POINTS / 4, method=method)
        for sides in zip(*graph_frames.triangles(graphs, colours, random), strict=True)
    )
    return _Part({"clustering": clustering}, Answers(transitivity=transitivity))


def _distances(graphs: Sequence[PackedGraph], random: np.random.Generator) -> _Part:
    found = [paths.measure_paths(graph, random) for graph in graphs]
    if any(side.diameter.value == paths.MOST_STEPS for side in found):
        length_method = diameter_method = f"A lower bound: the search stopped after {paths.MOST_STEPS} steps."
    elif all(side.diameter.error == 0 for side in found):
        length_method = diameter_method = EXACT
    else:
        length_method = f"From a sample of {paths.landmark_count(graphs[0].node_count):,} landmarks to all nodes."
        diameter_method = "A lower bound: the longest path from the landmarks and from the nodes farthest from them."
    counts, largest = zip(*graph_frames.components(graphs, [side.anchors for side in found]), strict=True)
    utility = {
        "path_length": answer(*(side.length for side in found), share=TENTH, method=length_method),
        "diameter": answer(*(side.diameter for side in found), share=TENTH, least=1, method=diameter_method),
        "components": answer(*counts, share=TENTH, least=1),
    }
    return _Part(utility, Answers(largest_component=answer(*largest, least=POINTS)))


def _epidemics(graphs: Sequence[PackedGraph], seed: int) -> dict[str, Answer]:
    chances = epidemic.chances_of_infection(graphs[0].degrees)
    found = zip(epidemic.R0, chances, *(epidemic.outbreak_sizes(graph, chances, seed) for graph in graphs), strict=True)
    return {
        f"{r0:g}": answer(
            *sizes, share=1.5 * TENTH, method=f"Simulated. An edge infects with a chance of {chance:.2g}."
        )
        for r0, chance, *sizes in found
    }
