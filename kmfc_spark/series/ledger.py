"""Who is in which cluster of a series: the private `people/` table, to and from arrays on the driver."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Bools, Int32s, Int64s
from kmfc_spark.spark.shards import Engine, Payload, Shared, by_shard, join, take
from kmfc_spark.spark.sizing import shard_count

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

NONE = -1
# A keyed hash is this with a chance of 1 in 2^64.
NO_TOKEN = 0


class Ledger(NamedTuple):
    """An entry for each node, and one for each known person who is in no row."""

    person: Int64s  # their token; NO_TOKEN if erased
    cluster: Int32s
    present: Bools  # in the snapshot
    waiting: Bools  # never yet in a row
    values: Int64s  # a keyed hash of their values when their row was written
    degree: Int32s  # the cluster's
    group: Int32s
    community: Int32s
    node_group: Int32s  # the group that the row gives the node: its person's, when the row was written
    out_degree: Int32s  # the cluster's, in a directed graph
    in_degree: Int32s

    @property
    def sizes(self) -> Array:
        return np.bincount(self.cluster[self.cluster != NONE])


_SCHEMA = pa.schema(
    zip(Ledger._fields, [pa.int64(), pa.int64(), pa.bool_(), pa.bool_(), pa.int64(), *[pa.int32()] * 6], strict=True)
)
# What null stands for in each column.
_NULLS = (NO_TOKEN, NONE, None, None, NO_TOKEN, *[NONE] * 6)


def new_entries(tokens: Array, clusters: Array, values: Array) -> Ledger:
    """For people of today's snapshot. Those without a cluster wait."""
    unset = (np.full(len(tokens), NONE, np.int32) for _ in range(6))
    return Ledger(tokens, clusters.astype(np.int32), np.ones(len(tokens), bool), clusters == NONE, values, *unset)


def people_of(entry_tokens: Array, tokens: Array) -> Array:
    """For each entry, the number of its person in today's snapshot, or NONE."""
    order = np.argsort(tokens)
    people = order[np.minimum(np.searchsorted(tokens[order], entry_tokens), len(tokens) - 1)]
    return np.where(tokens[people] == entry_tokens, people, NONE).astype(np.int32)


def ledger_table(engine: Engine, ledger: Ledger) -> "DataFrame":
    count, fields = shard_count(0, len(ledger) * len(ledger.person)), [engine.share(field) for field in ledger]
    return engine.spread(count).rows(partial(_columns, fields, count), _SCHEMA)


def _columns(fields: list[Shared], count: int, shard: int, _: None) -> list[pa.Array]:
    own = (field.value[shard::count] for field in fields)
    return [
        pa.array(cells, mask=None if null is None else cells == null) for cells, null in zip(own, _NULLS, strict=True)
    ]


def _route(count: int, table: pa.Table) -> Iterator[tuple[int, Ledger]]:
    cells = zip((table[name] for name in Ledger._fields), _NULLS, strict=True)
    own = Ledger(*(np.asarray(column if null is None else column.fill_null(null)) for column, null in cells))
    return by_shard(own.person % count, count, own)


def _parts(_: int, parts: list[Ledger]) -> list[Ledger]:
    return parts


def joined(shards: list[list[Payload]]) -> Payload:
    return join([part for parts in shards for part in parts])


def read_ledger(engine: Engine, table: "DataFrame", entries: int) -> Ledger:
    """`entries` is about how many there are."""
    count = shard_count(0, len(Ledger._fields) * entries)
    ledger = joined(engine.scatter(table, count, partial(_route, count)).collect(_parts))
    return take(ledger, np.lexsort((ledger.node_group, ledger.cluster, ledger.person)))
