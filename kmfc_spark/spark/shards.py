"""Data packed into shards: DataFrame rows that each hold a shard's arrays in one binary cell.

A row an edge costs Spark ten times what a packed shard does. Steps between two shuffles fuse into one Python stage.
What a shard receives comes in the order of its senders, so results do not depend on executors or retries.
"""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from threadpoolctl import ThreadpoolController

from kmfc_spark.spark.workers import task

Work = Callable[[int, Any], Any]
Route = Callable[[int, Any], Iterable[tuple[int, Any]]]

_PACKETS = "shard int, lane int, source int, sender int, payload binary, summary binary"
_SCATTER_BYTES = 32 << 20
# Spark renders a cached plan twice for each cache beneath it, so long chains are cut.
_DEEPEST_CACHE = 7


@cache
def _lanes(count: int) -> list[int]:
    """For each partition, an int that Spark's hash partitioning (Murmur3, seed 42) sends to it."""

    def rotated(bits: Any, places: int) -> Any:
        return (bits << np.uint32(places)) | (bits >> np.uint32(32 - places))

    bits = rotated(np.arange(40 * count, dtype=np.uint32) * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    bits = (rotated(bits ^ np.uint32(42), 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    bits = (bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35)
    partitions = (bits ^ (bits >> np.uint32(16))).view(np.int32) % count
    return [int(lane) for lane in np.unique(partitions, return_index=True)[1]]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _packet(shard: int, count: int, source: int, sender: int, payload: Any, summary: Any = None) -> pa.RecordBatch:
    numbers = [pa.array([number], pa.int32()) for number in (shard, _lanes(count)[shard], source, sender)]
    cells = [pa.array([pickle.dumps(value, protocol=5)], pa.binary()) for value in (payload, summary)]
    return pa.RecordBatch.from_arrays(numbers + cells, ["shard", "lane", "source", "sender", "payload", "summary"])


def _received(batches: Iterable[pa.RecordBatch], sources: int) -> Iterator[tuple[int, list[list[Any]]]]:
    """Each shard of a partition, with one list of payloads for each source."""
    packets = defaultdict(list)
    for batch in batches:
        columns = [batch[name].to_pylist() for name in ("shard", "source", "sender")]
        for shard, source, sender, cell in zip(*columns, batch["payload"], strict=True):
            packets[shard].append((source, sender, pickle.loads(cell.as_buffer())))
    for shard in sorted(packets):
        inbox: list[list[Any]] = [[] for _ in range(sources)]
        for source, _, payload in sorted(packets.pop(shard), key=lambda packet: packet[:2]):
            if payload is not None:
                inbox[source].append(payload)
        yield shard, inbox


def _tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    pending, size = [], 0
    for batch in batches:
        pending.append(batch)
        size += batch.nbytes
        if size >= _SCATTER_BYTES:
            yield pa.Table.from_batches(pending)
            pending, size = [], 0
    if pending:
        yield pa.Table.from_batches(pending)


class Engine:
    """Makes shards, and frees what they cached."""

    def __init__(self) -> None:
        self.cached: list[DataFrame] = []

    def scatter(self, frame: DataFrame, count: int, route: Callable[[pa.Table], Iterable[tuple[int, Any]]]) -> Shards:
        """Shards of what `route` makes of the frame's rows: lists, in no fixed order."""

        def send(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for table in _tables(batches):
                yield from (_packet(shard, count, 0, 0, payload) for shard, payload in route(table))

        # An empty packet for each shard, since a shard that receives nothing would not run.
        nothing = f"X'{pickle.dumps(None).hex()}'"
        lanes = ", ".join(map(str, _lanes(count)))
        empty = frame.sparkSession.range(0, count, 1, 1).selectExpr(
            "int(id)", f"array({lanes})[int(id)]", "0", "0", nothing, nothing
        )
        packets = frame.mapInArrow(send, _PACKETS).union(empty).repartition(count, "lane")
        return Shards(self, packets, count, 1, lambda _, inbox: inbox[0], 0)

    def meet(self, count: int, *routes: tuple[Shards, Route]) -> Shards:
        """New shards, each holding one list for every route: what that route sent to it."""
        frames = [shards.sent(route, count, source) for source, (shards, route) in enumerate(routes)]
        packets = reduce(DataFrame.union, frames).repartition(count, "lane")
        return Shards(self, packets, count, len(routes), lambda _, inbox: inbox, max(s.depth for s, _ in routes))

    def close(self) -> None:
        while self.cached:
            self.cached.pop().unpersist()


class Shards:
    """`count` values on the executors. Functions are called with a shard's number and its value."""

    def __init__(self, engine: Engine, packets: DataFrame, count: int, sources: int, work: Work, depth: int) -> None:
        self.engine, self.count, self.depth = engine, count, depth
        self._packets, self._sources, self._work = packets, sources, work

    def _apply(self, emit: Callable[[int, Any], Iterable[pa.RecordBatch]], schema: Any = _PACKETS) -> DataFrame:
        sources, work = self._sources, self._work

        def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            # Spark already runs a task on every core, and threads would change the order of sums.
            with task(), _thread_pools().limit(limits=1):
                for shard, inbox in _received(batches, sources):
                    yield from emit(shard, work(shard, inbox))

        return self._packets.mapInArrow(run, schema)

    def sent(self, route: Route, count: int, source: int) -> DataFrame:
        own_count = self.count

        def emit(shard: int, value: Any) -> Iterator[pa.RecordBatch]:
            yield from (_packet(target, count, source, shard, payload) for target, payload in route(shard, value))
            yield from (_packet(target, count, source, shard, None) for target in range(shard, count, own_count))

        return self._apply(emit)

    def map(self, function: Work) -> Shards:
        work = self._work
        return Shards(
            self.engine,
            self._packets,
            self.count,
            self._sources,
            lambda shard, inbox: function(shard, work(shard, inbox)),
            self.depth,
        )

    def exchange(self, count: int, route: Route) -> Shards:
        """New shards, each holding the list of what `route` sent to it."""
        return self.engine.meet(count, (self, route)).map(lambda _, inbox: inbox[0])

    def collect(self, function: Work) -> list[Any]:
        count = self.count
        return _summaries(self._apply(lambda shard, value: [_packet(shard, count, 0, 0, None, function(shard, value))]))

    def keep(self, function: Callable[[int, Any], tuple[Any, Any]]) -> tuple[Shards, list[Any]]:
        """Cache the first of what `function` returns, and collect the second."""
        count = self.count
        packets = self._apply(lambda shard, value: [_packet(shard, count, 0, 0, *function(shard, value))])
        depth = (self.depth + 1) % _DEEPEST_CACHE
        packets = packets.persist() if depth else packets.localCheckpoint()
        self.engine.cached.append(packets)
        return Shards(self.engine, packets, count, 1, lambda _, inbox: inbox[0][0], depth), _summaries(packets)

    def free(self) -> None:
        """Drop kept shards from the cache. Using them again would compute them again."""
        self._packets.unpersist()

    def rows(self, function: Callable[[int, Any], list[Any]], schema: pa.Schema) -> DataFrame:
        """A DataFrame of the columns that `function` returns, one partition a shard."""
        plain = pa.schema([field.with_name(f"c{position}") for position, field in enumerate(schema)])

        def emit(shard: int, value: Any) -> list[pa.RecordBatch]:
            return list(pa.Table.from_arrays(function(shard, value), schema=plain).to_batches())

        return self._apply(emit, from_arrow_schema(plain)).toDF(*schema.names)


def _summaries(packets: DataFrame) -> list[Any]:
    rows = packets.select("shard", "summary").collect()
    return [pickle.loads(summary) for _, summary in sorted(rows, key=lambda row: row[0])]
