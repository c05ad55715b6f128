"""What is known of each cluster. Nodes are numbered cluster by cluster."""

from typing import NamedTuple

from kmfc_spark.arrays.typed import Float64Matrix, Int32Lists, Int32s, TextLists
from kmfc_spark.spark.shards import Shards

# Stands for the values that a set or a sensitive column does not name.
POOLED = "*"
MOST_SET_VALUES = 64


class ClusterFacts(NamedTuple):
    """The part of the clusters' rows that edges are drawn from."""

    sizes: Int32s
    degrees: Int32s
    # By node, where edges are drawn: the groups that the cluster's members lie in, sorted within a cluster.
    groups: Shards[Int32s] | None = None


class ClusterRows(NamedTuple):
    """The published rows of some clusters."""

    clusters: Int32s  # their numbers
    sizes: Int32s
    lows: Float64Matrix  # (clusters, numeric and date quasi-identifiers); NaN is an open end
    highs: Float64Matrix
    sets: list[TextLists]  # by categorical quasi-identifier; a hierarchy's label is a set of one
    sensitive: list[Int32Lists]  # by sensitive column: the members' published codes, sorted
