"""Shards as DataFrames. A row is a packet: the shard that it is for, its sender, and its payload as a typed column.

Steps between two shuffles fuse into one Python stage.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Generic, NamedTuple, cast, get_args

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.spark import workers
from kmfc_spark.spark.payloads import codec_of, returned_by, routed_by
from kmfc_spark.spark.shards import Other, Payload, Second, Shards, Shared, Value, part_of
from kmfc_spark.spark.sharing import shared

# Rows are routed in pieces of this size: large enough for NumPy, and small beside a worker's memory.
_SCATTER_BYTES = 32 << 20
# Spark renders a cached plan twice for each cache beneath it, so longer chains are cut by writing them out.
_DEEPEST_CACHE = 8


class _Packets(NamedTuple):
    """The schema of some packets, with a column for each kind of payload."""

    kinds: tuple[Any, ...]
    lanes: list[int]

    @property
    def names(self) -> list[str]:
        return ["payload", "other_payload"][: len(self.kinds)]

    @property
    def schema(self) -> pa.Schema:
        address = [(name, pa.int32()) for name in ("shard", "lane", "sender")]
        payloads = [(name, codec_of(kind).type) for name, kind in zip(self.names, self.kinds, strict=True)]
        return pa.schema([*address, *payloads])

    def write(self, shard: int, sender: int, source: int | None = None, payload: object = None) -> pa.RecordBatch:
        """Without a source the packet is empty: it is there because a shard that receives nothing would not run."""
        address = [pa.array([number], pa.int32()) for number in (shard, self.lanes[shard], sender)]
        codecs = map(codec_of, self.kinds)
        cells = [codec.write(payload) if at == source else pa.nulls(1, codec.type) for at, codec in enumerate(codecs)]
        return pa.record_batch(address + cells, schema=self.schema)

    def read(self, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, list[list[Any]]]]:
        """Each shard of a partition, with a list of payloads for each kind."""
        inboxes: dict[int, list[list[tuple[int, Any]]]] = {}
        for batch in batches:
            for row, shard in enumerate(batch["shard"].to_pylist()):
                inbox = inboxes.setdefault(shard, [[] for _ in self.kinds])
                for name, kind, received in zip(self.names, self.kinds, inbox, strict=True):
                    if (cell := batch[name][row]).is_valid:
                        received.append((batch["sender"][row].as_py(), codec_of(kind).read(cell)))
        for shard in sorted(inboxes):
            in_order = (sorted(received, key=lambda packet: packet[0]) for received in inboxes.pop(shard))
            yield shard, [[payload for _, payload in received] for received in in_order]


class SparkEngine:
    """`scratch` is the URI of a private folder that all executors reach, and that the caller removes."""

    def __init__(self, spark: SparkSession, scratch: str | None = None) -> None:
        self.spark, self.scratch, self.cleanup = spark, scratch, ExitStack()
        self._lanes = {1: [0]}

    def lanes(self, count: int) -> list[int]:
        """For each of `count` partitions, an int that Spark's hash partitioning sends to it."""
        if count not in self._lanes:
            # Each partition is missed by all of these with a chance of e^-40.
            tried = self.spark.range(0, 40 * count, 1, 1).selectExpr(f"pmod(hash(int(id)), {count})").collect()
            self._lanes[count] = np.unique([row[0] for row in tried], return_index=True)[1].tolist()
        return self._lanes[count]

    def scatter(
        self, frame: DataFrame, count: int, route: Callable[[pa.Table], Iterable[tuple[int, Payload]]]
    ) -> Shards[list[Payload]]:
        packets = _Packets((routed_by(route),), self.lanes(count))

        def send(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            with workers.task():
                for table in _pieces(batches):
                    yield from (packets.write(shard, 0, 0, payload) for shard, payload in route(table))

        sent = frame.mapInArrow(send, from_arrow_schema(packets.schema))
        everyone = sent.unionByName(self._addresses(count), allowMissingColumns=True)
        return SparkShards(self, everyone.repartition(count, "lane"), packets, lambda _, inbox: inbox[0], count)

    def spread(self, count: int) -> Shards[None]:
        # A range has one row in each of its partitions, so this takes no shuffle.
        addresses = self.spark.range(0, count, 1, count).selectExpr("int(id) AS shard", "0 AS lane", "0 AS sender")
        return SparkShards(self, addresses, _Packets((), self.lanes(count)), lambda *_: None, count)

    def _addresses(self, count: int) -> DataFrame:
        lane = f"array({', '.join(map(str, self.lanes(count)))})[int(id)]"
        return self.spark.range(0, count, 1, 1).selectExpr("int(id) AS shard", f"{lane} AS lane", "0 AS sender")

    def share(self, array: Array) -> Shared:
        return self.cleanup.enter_context(self.lend(array))

    def lend(self, array: Array) -> AbstractContextManager[Shared]:
        return shared(array, self.spark, self.scratch)

    def cached(self, frame: DataFrame) -> DataFrame:
        self.cleanup.callback(frame.unpersist)
        return frame.persist()

    def written_out(self, frame: DataFrame) -> DataFrame:
        """The same rows with no lineage. Unlike a local checkpoint, they outlive an executor."""
        path = f"{self.scratch}/{secrets.token_hex(8)}"
        frame.write.parquet(path)
        return self.spark.read.schema(frame.schema).parquet(path)

    def close(self) -> None:
        self.cleanup.close()


@dataclass
class SparkShards(Generic[Value]):
    engine: Any
    frame: DataFrame
    packets: _Packets
    work: Callable[[int, list[list[Any]]], Value]  # from what a shard received to its value
    count: int
    caches_beneath: int = 0

    def _run(self, emit: Callable[[int, Value], Iterable[pa.RecordBatch]], schema: pa.Schema) -> DataFrame:
        packets, work = self.packets, self.work

        def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            with workers.task():
                for shard, inbox in packets.read(batches):
                    yield from emit(shard, work(shard, inbox))

        return self.frame.select(*packets.schema.names).mapInArrow(run, from_arrow_schema(schema))

    def _sent(self, route: Callable[[int, Value], Iterable[Any]], packets: _Packets, source: int) -> DataFrame:
        senders = self.count

        def emit(sender: int, value: Value) -> Iterator[pa.RecordBatch]:
            yield from (packets.write(shard, sender, source, payload) for shard, payload in route(sender, value))
            yield from (packets.write(shard, sender) for shard in range(sender, len(packets.lanes), senders))

        return self._run(emit, packets.schema)

    def _shuffled(self, count: int, *mail: tuple[Any, Any]) -> SparkShards[list[list[Any]]]:
        packets = _Packets(tuple(routed_by(route) for _, route in mail), self.engine.lanes(count))
        frames = [shards._sent(route, packets, source) for source, (shards, route) in enumerate(mail)]
        frame = reduce(lambda one, other: one.union(other), frames).repartition(count, "lane")
        beneath = max(shards.caches_beneath for shards, _ in mail)
        return SparkShards(self.engine, frame, packets, lambda _, inbox: inbox, count, beneath)

    def map(self, function: Callable[[int, Value], Other]) -> Shards[Other]:
        work = self.work

        def both(shard: int, inbox: list[list[Any]]) -> Other:
            return function(shard, work(shard, inbox))

        mapped = SparkShards(self.engine, self.frame, self.packets, both, self.count, self.caches_beneath)
        return cast("Shards[Other]", mapped)

    def exchange(
        self, count: int, route: Callable[[int, Value], Iterable[tuple[int, Payload]]]
    ) -> Shards[list[Payload]]:
        if self.count == count == 1:  # as one stage, which is most of what a small input's exchange costs
            kind = routed_by(route)
            return self.map(lambda _, value: [codec_of(kind).passed(payload) for _, payload in route(0, value)])
        return self._shuffled(count, (self, route)).map(lambda _, inbox: inbox[0])

    def meet(
        self,
        count: int,
        route: Callable[[int, Value], Iterable[tuple[int, Payload]]],
        others: Shards[Other],
        their_route: Callable[[int, Other], Iterable[tuple[int, Second]]],
    ) -> Shards[tuple[list[Payload], list[Second]]]:
        return self._shuffled(count, (self, route), (others, their_route)).map(lambda _, inbox: (inbox[0], inbox[1]))

    def collect(self, function: Callable[[int, Value], Payload]) -> list[Payload]:
        kind = returned_by(function)
        schema = pa.schema([("shard", pa.int32()), ("summary", pa.binary())])

        def emit(shard: int, value: Value) -> list[pa.RecordBatch]:
            return [pa.record_batch([[shard], [codec_of(kind).to_bytes(function(shard, value))]], schema=schema)]

        return _summaries(self._run(emit, schema), kind)

    def keep(self, function: Callable[[int, Value], tuple[Payload, Second]]) -> tuple[Shards[Payload], list[Second]]:
        kept_kind, summary_kind = get_args(returned_by(function))
        packets = _Packets((kept_kind,), self.packets.lanes)
        schema = packets.schema.append(pa.field("summary", pa.binary()))

        def emit(shard: int, value: Value) -> list[pa.RecordBatch]:
            kept, summary = function(shard, value)
            cells = [*packets.write(shard, 0, 0, kept).columns, [codec_of(summary_kind).to_bytes(summary)]]
            return [pa.record_batch(cells, schema=schema)]

        frame, beneath = self._run(emit, schema), self.caches_beneath + 1
        if beneath > _DEEPEST_CACHE and self.engine.scratch is not None:
            frame, beneath = self.engine.written_out(frame).repartition(self.count, "lane"), 1
        frame = self.engine.cached(frame)
        shards = SparkShards(self.engine, frame, packets, _kept, self.count, beneath)
        return shards, _summaries(frame, summary_kind)

    def part(self, kind: Any) -> Shards[Any]:
        if self.work is not _kept:
            return self.map(partial(part_of, kind))
        fields = ", ".join(f"payload.`{name}`" for name in kind._fields)
        frame = self.frame.selectExpr("shard", "lane", "sender", f"struct({fields}) AS payload")
        return replace(self, frame=frame, packets=self.packets._replace(kinds=(kind,)))

    def free(self) -> None:
        self.frame.unpersist()

    def rows(self, function: Callable[[int, Value], Sequence[Array | pa.Array]], schema: pa.Schema) -> DataFrame:
        # mapInArrow trips on dotted names.
        plain = pa.schema([field.with_name(f"c{position}") for position, field in enumerate(schema)])

        def emit(shard: int, value: Value) -> list[pa.RecordBatch]:
            return list(pa.Table.from_arrays(list(function(shard, value)), schema=plain).to_batches())

        return self._run(emit, plain).toDF(*schema.names)


def _kept(_: int, inbox: list[list[Any]]) -> Any:
    return inbox[0][0]


def _pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    pending, size = [], 0
    for batch in batches:
        pending.append(batch)
        size += batch.nbytes
        if size >= _SCATTER_BYTES:
            yield pa.Table.from_batches(pending)
            pending, size = [], 0
    if pending:
        yield pa.Table.from_batches(pending)


def _summaries(frame: DataFrame, kind: Any) -> list[Any]:
    rows = sorted(frame.select("shard", "summary").collect(), key=lambda row: -row.shard)
    # Each row goes as soon as it is read, so that the driver never holds everything twice.
    return [codec_of(kind).from_bytes(rows.pop().summary) for _ in range(len(rows))]
