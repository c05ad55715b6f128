"""A DataFrame's rows as Arrow, for the few checks that SQL cannot do, in ways that Spark 3.5 and 4 both have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_schema

from kmfc_spark.spark import workers

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def map_batches(
    frame: DataFrame, function: Callable[[pa.RecordBatch], Iterable[pa.RecordBatch]], schema: str
) -> DataFrame:
    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with workers.task():
            for batch in filter(len, batches):
                yield from function(batch)

    return frame.mapInArrow(run, schema)


def map_partitions(
    frame: DataFrame, function: Callable[[pa.Table], Iterable[pa.RecordBatch]], schema: str
) -> DataFrame:
    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with workers.task():
            if whole := list(filter(len, batches)):
                yield from function(pa.Table.from_batches(whole))

    return frame.mapInArrow(run, schema)


def totals(frame: DataFrame, *aggregates: str) -> list[int]:
    """SQL aggregates of whole numbers over all rows. A sum over none is 0."""
    return [int(total or 0) for total in frame.selectExpr(*aggregates).collect()[0]]


def to_arrow(frame: DataFrame) -> pa.Table:
    """On the driver, whatever the session's settings. Only Spark 4 has a call for that."""
    if hasattr(frame, "toArrow"):
        return frame.toArrow()
    schema, rows = to_arrow_schema(frame.schema), map_batches(frame, _serialize, "batch binary").collect()
    return pa.Table.from_batches([pa.ipc.read_record_batch(pa.py_buffer(row.batch), schema) for row in rows], schema)


def _serialize(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch([[batch.serialize().to_pybytes()]], ["batch"])
