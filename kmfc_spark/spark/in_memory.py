"""Shards as lists, and Arrow tables for DataFrames, so that tests and benchmarks run the real steps with no JVM.

Payloads pass through Arrow as they do on Spark, which makes the results the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar, get_args

import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.spark.payloads import codec_of, returned_by, routed_by
from kmfc_spark.spark.shards import Engine, Other, Payload, Second, Shards, Shared, Value, part_of


class _Here(NamedTuple):
    value: Array


def _through_arrow(kind: Any, value: Payload) -> Payload:
    return codec_of(kind).passed(value)


_Result = TypeVar("_Result")


def _shards(engine: Engine, count: int, value_of: Callable[[int], _Result]) -> Shards[_Result]:
    # Within a method, mypy confuses its type variables with those of the protocol's.
    return MemoryShards(engine, count, value_of)


class MemoryEngine:
    def scatter(
        self, frame: Any, count: int, route: Callable[[pa.Table], Iterable[tuple[int, Payload]]]
    ) -> Shards[list[Payload]]:
        return self.delivered(count, routed_by(route), route(frame) if len(frame) else [])

    def delivered(self, count: int, kind: Any, mail: Iterable[tuple[int, Any]]) -> MemoryShards[list[Any]]:
        codec, inboxes = codec_of(kind), [list[pa.Array]() for _ in range(count)]
        for shard, payload in mail:
            inboxes[shard].append(codec.write(payload))
        return MemoryShards(self, count, lambda shard: [codec.read(cell[0]) for cell in inboxes[shard]])

    def spread(self, count: int) -> Shards[None]:
        return MemoryShards(self, count, lambda _: None)

    def share(self, array: Array) -> Shared:
        # A task that writes to a shared array would give other results on each executor.
        return _Here(array.copy())

    def lend(self, array: Array) -> AbstractContextManager[Shared]:
        return nullcontext(self.share(array))

    def close(self) -> None:
        pass


@dataclass
class MemoryShards(Generic[Value]):
    engine: Engine
    count: int
    value_of: Callable[[int], Value]

    def _results(self, function: Callable[[int, Value], Other]) -> list[Other]:
        return [function(shard, self.value_of(shard)) for shard in range(self.count)]

    def map(self, function: Callable[[int, Value], Other]) -> Shards[Other]:
        return _shards(self.engine, self.count, lambda shard: function(shard, self.value_of(shard)))

    def exchange(
        self, count: int, route: Callable[[int, Value], Iterable[tuple[int, Payload]]]
    ) -> Shards[list[Payload]]:
        return self._sent(count, route)

    def _sent(self, count: int, route: Callable[[int, Value], Iterable[tuple[int, Any]]]) -> MemoryShards[list[Any]]:
        mail = (packet for shard in range(self.count) for packet in route(shard, self.value_of(shard)))
        return MemoryEngine().delivered(count, routed_by(route), mail)

    def meet(
        self,
        count: int,
        route: Callable[[int, Value], Iterable[tuple[int, Payload]]],
        others: Shards[Other],
        their_route: Callable[[int, Other], Iterable[tuple[int, Second]]],
    ) -> Shards[tuple[list[Payload], list[Second]]]:
        assert isinstance(others, MemoryShards)
        own, theirs = self._sent(count, route), others._sent(count, their_route)
        return _shards(self.engine, count, lambda shard: (own.value_of(shard), theirs.value_of(shard)))

    def collect(self, function: Callable[[int, Value], Payload]) -> list[Payload]:
        return [_through_arrow(returned_by(function), result) for result in self._results(function)]

    def keep(self, function: Callable[[int, Value], tuple[Payload, Second]]) -> tuple[Shards[Payload], list[Second]]:
        kept_kind, summary_kind = get_args(returned_by(function))
        results = self._results(function)
        kept = MemoryEngine().delivered(self.count, kept_kind, enumerate(kept for kept, _ in results))
        return kept.map(lambda _, only: only[0]), [_through_arrow(summary_kind, summary) for _, summary in results]

    def part(self, kind: type[Payload]) -> Shards[Payload]:
        return self.map(partial(part_of, kind))

    def free(self) -> None:
        pass

    def rows(self, function: Callable[[int, Value], Sequence[Array | pa.Array]], schema: pa.Schema) -> Any:
        return pa.concat_tables(pa.Table.from_arrays(list(part), schema=schema) for part in self._results(function))
