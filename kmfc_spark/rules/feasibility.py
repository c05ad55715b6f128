"""Whether k, l and t can be met at all, and by clusters of what size."""

from collections.abc import Sequence

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.clustering.blocks import diverse_cluster_count
from kmfc_spark.columns.profile import Profile
from kmfc_spark.errors import PromiseError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules.cluster_size import workable_size
from kmfc_spark.rules.diversity import Rules, diversity_gap, make_rules

LARGEST_CLUSTER = 20_000


def rules_for(profile: Profile, privacy: Privacy, margin: float = 0.0, counts: Sequence[Array] | None = None) -> Rules:
    """The rules against the input's counts of each value, or against other `counts`, with t lowered by `margin`."""
    return make_rules(
        [values.counts for _, values in profile.sensitive] if counts is None else counts,
        [column.kind != "categorical" for column, _ in profile.sensitive],
        [max(privacy.t_for(column.name, column.kind) - margin, 0.0) for column, _ in profile.sensitive],
        privacy.l,
        privacy.diversity,
        privacy.c,
    )


def _largest_l(rules: Rules, known_counts: Array) -> int:
    """The highest l, up to the one asked for, that all nodes as one cluster would meet."""
    known_counts = known_counts[known_counts > 0]
    l = min(rules.l, len(known_counts))
    while l > 0 and diversity_gap(rules._replace(l=l), known_counts.astype(np.int32)) > 0:
        l -= 1
    return l


def needed_cluster_size(graph: PackedGraph, privacy: Privacy) -> int:
    """The typical size of a cluster that keeps the promise. Raises PromiseError if there can be none."""
    nodes, rules, size = graph.node_count, rules_for(graph.profile, privacy), privacy.k
    problems = []
    if nodes < privacy.k:
        problems.append(f"k = {privacy.k} cannot be met: the input has {nodes} nodes, so k can be at most {nodes}")
    for column, values in graph.profile.sensitive:
        largest = _largest_l(rules, values.counts[:-1])
        if largest < privacy.l:
            problems.append(
                f"l = {privacy.l} ({privacy.diversity}) cannot be met: {column.name!r} has {len(values.known):,} "
                f"distinct values in the whole input, and with their counts l can be at most {largest}"
            )
        elif privacy.max_edited < 1:
            size = max(size, int(values.counts.sum()) // int(diverse_cluster_count(values.counts[:-1], privacy.l)))
    if problems:
        raise PromiseError("\n".join(problems))
    size = workable_size(rules, size, min(nodes, LARGEST_CLUSTER + 1), privacy.max_edited >= 1)
    if size > LARGEST_CLUSTER:
        raise PromiseError(f"l and t would need clusters of over {LARGEST_CLUSTER:,} nodes: lower l or raise t")
    return size
