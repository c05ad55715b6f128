"""The rows of this release's clusters: carried over from the last release, or written now."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.clustering.find import Clustering
from kmfc_spark.clustering.members import Members
from kmfc_spark.columns.domains import Columns
from kmfc_spark.columns.generalize import generalize, sorted_lists
from kmfc_spark.facts.clusters import ClusterRows
from kmfc_spark.series.ledger import NONE
from kmfc_spark.series.membership import Places
from kmfc_spark.series.past import Past
from kmfc_spark.spark.shards import Shards, by_shard, join, take


def _send(places: Places, _: int, rows: ClusterRows) -> Iterator[tuple[int, ClusterRows]]:
    rows = rows._replace(clusters=places.numbers.value[rows.clusters])
    rows = take(rows, np.flatnonzero(rows.clusters != NONE))
    return by_shard(places.shards_of(rows.clusters), places.shard_count, rows)


def _send_new(
    places: Places, columns: Columns, k: int, firsts: Array, task: int, own: Members
) -> Iterator[tuple[int, ClusterRows]]:
    clusters = np.arange(len(own.sizes))
    sensitive = [sorted_lists(np.repeat(clusters, own.sizes), codes) for codes in own.sensitive]
    return _send(places, task, generalize(columns, k, firsts[task] + clusters, own.sizes, own.codes, sensitive))


def _in_order(parts: list[ClusterRows]) -> ClusterRows:
    rows = join(parts)
    return take(rows, np.argsort(rows.clusters))


def cluster_rows(past: Past, found: Clustering | None, places: Places, k: int) -> Shards[ClusterRows]:
    count, send_old = places.shard_count, partial(_send, places)
    if found is None:
        assert past.rows is not None
        return past.rows.exchange(count, send_old).map(lambda _, old: _in_order(old))
    firsts = offsets_of(found.counts) + (len(past.ledger.clusters.sizes) if past.ledger else 0)
    send_new = partial(_send_new, places, past.columns, k, firsts)
    if past.rows is None:
        return found.members.exchange(count, send_new).map(lambda _, new: _in_order(new))
    both = past.rows.meet(count, send_old, found.members, send_new)
    return both.map(lambda _, inbox: _in_order([*inbox[0], *inbox[1]]))
