"""The edges at one bucket's nodes: a simple graph, one degree in a cluster, and no pair of clusters too dense."""

import numpy as np

from kmfc_spark.audit.arrays import Clusters, pair, runs, unpair
from kmfc_spark.audit.findings import TOLERANCE, Findings
from kmfc_spark.job.settings import LINK_LIMIT


def check_links(
    ends: np.ndarray,
    nodes: np.ndarray,
    clusters: Clusters,
    cluster_of: np.ndarray,
    findings: Findings,
) -> None:
    """`ends` holds, sorted, a (node, neighbour) pair for every edge at each of `nodes`."""
    node, neighbour = unpair(ends)
    repeats = (ends[1:] == ends[:-1]) & (node[1:] < neighbour[1:])
    findings.fault("Format: edges that repeat another", repeats)

    degrees = np.searchsorted(node, nodes, side="right") - np.searchsorted(node, nodes)
    findings.fault("K: clusters whose members differ in degree", clusters.any(degrees != degrees[clusters.first_row]))

    own, other = cluster_of[node], cluster_of[neighbour]
    pairs = np.sort(pair(own, other)[own <= other])
    starts, end_counts = runs(pairs)
    own, other = unpair(pairs[starts])
    sizes = np.bincount(cluster_of)
    # An edge inside a cluster has both its ends here, so it is set against ordered pairs of members.
    densities = end_counts / (sizes[own] * (sizes[other] - (own == other)))
    findings.note_most(("link_density", ""), densities)
    findings.totals["dense_pairs", ""] += np.count_nonzero(densities > LINK_LIMIT + TOLERANCE)
