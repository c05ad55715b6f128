"""Who is in which cluster of a series: the private `people/` table, to and from arrays."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.typed import Bools, Int32s, Int64s
from kmfc_spark.spark.shards import Shards, Value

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


_SCHEMA = pa.schema(
    zip(Ledger._fields, [pa.int64(), pa.int64(), pa.bool_(), pa.bool_(), pa.int64(), *[pa.int32()] * 6], strict=True)
)
# What null stands for in each column.
_NULLS = (NO_TOKEN, NONE, None, None, NO_TOKEN, *[NONE] * 6)


def ledger_table(shards: Shards[Value], ledger_of: Callable[[int, Value], Ledger]) -> "DataFrame":
    def columns(shard: int, value: Value) -> list[pa.Array]:
        fields = zip(ledger_of(shard, value), _NULLS, strict=True)
        return [pa.array(cells, mask=None if null is None else cells == null) for cells, null in fields]

    return shards.rows(columns, _SCHEMA)


def read_ledger(table: pa.Table) -> Ledger:
    cells = zip((table[name] for name in Ledger._fields), _NULLS, strict=True)
    return Ledger(*(np.asarray(column if null is None else column.fill_null(null)) for column, null in cells))
