"""Made-up lists: sorted and without repeats; no item of fewer than k people; and no length that fewer reach."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.functions import collect_set

from kmfc_spark.audit.batches import to_arrow
from kmfc_spark.audit.members import quoted
from kmfc_spark.audit.verdict import Faults

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def check_form(nodes: DataFrame, name: str, faults: Faults) -> None:
    """Any other order could say something of its own."""
    is_sound = "items <=> array_sort(array_distinct(array_compact(items))) AND items IS NOT NULL"
    malformed = _lists(nodes, name).where(f"NOT ({is_sound})").count()
    faults.add(f"Format: nodes whose list {name!r} is null, out of order, or has a null or a repeat", malformed)


def check_holders(nodes: DataFrame, name: str, entries: DataFrame, k: int, faults: Faults) -> None:
    """`entries` has the input's rows of `source_id` and `item`."""
    true = _tally(entries.groupBy("source_id").agg(collect_set("item").alias("items")))
    made = _tally(_lists(nodes, name))
    common = true.filter(pc.greater_equal(true["count"], k))["item"].drop_null()
    is_rare = pc.invert(pc.is_in(made["item"].drop_null(), common.combine_chunks()))
    faults.add(f"Rare: items of {name!r} that fewer than {k} people hold", int(np.count_nonzero(is_rare)))
    lengths, people = _lengths(true)
    reached = lengths[np.cumsum(people) >= k].max(initial=0)
    lengths, nodes_with = _lengths(made)
    faults.add(f"Rare: lists {name!r} that are longer than those of {k} people", nodes_with[lengths > reached].sum())


def _lists(nodes: DataFrame, name: str) -> DataFrame:
    return nodes.selectExpr(f"{quoted(f'{name}_synthetic')} AS items")


def _tally(lists: DataFrame) -> pa.Table:
    """The `count` of the lists that hold each `item`, and of those of each `length`, in one pass."""
    cells = lists.selectExpr("explode(array_append(items, string(NULL))) AS item", "size(items) AS length")
    return to_arrow(
        cells.selectExpr("item", "IF(item IS NULL, length, NULL) AS length").groupBy("item", "length").count()
    )


def _lengths(tally: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The longest first, with their counts."""
    own = tally.filter(tally["length"].is_valid()).sort_by([("length", "descending")])
    return np.asarray(own["length"]), np.asarray(own["count"])
