"""The clusters of a release, however they were found."""

from typing import NamedTuple

import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.series.ledger import Ledger
from kmfc_spark.spark.shards import Shards


class Roster(NamedTuple):
    """One task's places, cluster by cluster."""

    places: Array  # positions in `Clusters.nodes`
    sizes: Array
    table: pa.Table  # the holders' input rows; a stand-in has a mate's
    values: list[pa.Array]  # the sensitive values to publish


class Clusters(NamedTuple):
    rosters: Shards
    nodes: Array  # by place, cluster by cluster; VACANT for a stand-in
    sizes: Array
    target_degrees: Array
    # For the series' next release: the ledger, and shards of (seats, their values).
    ledger: Ledger
    seat_values: Shards
    counts: dict[str, int]
    convergence: dict[str, list[float]]
