"""The one value that a release is drawn from."""

from typing import NamedTuple

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.facts.arcs import ArcFacts
from kmfc_spark.facts.clusters import ClusterFacts, ClusterRows
from kmfc_spark.facts.columns import ColumnFacts
from kmfc_spark.facts.links import LinkFacts
from kmfc_spark.facts.lists import ListFacts
from kmfc_spark.spark.shards import Shards


class Facts(NamedTuple):
    clusters: ClusterFacts
    # Clusters are in random order, and shard i has those from `row_bounds[i]` to `row_bounds[i + 1]`.
    rows: Shards[ClusterRows]
    row_bounds: Array
    is_old: Array  # by cluster: an earlier release wrote its row
    columns: ColumnFacts
    links: LinkFacts | None  # None unless edges are drawn
    arcs: ArcFacts | None  # None unless they are directed
    lists: list[ListFacts]  # their families are the last of the synthetic columns
