"""Data in shards: one typed value a task. `SparkEngine` holds them in DataFrames, and `MemoryEngine` in lists.

A row for each edge costs Spark ten times what a row for each shard does. Whatever a function hands to Spark is a
payload (see payloads.py), and the function's return annotation gives its schema. What a shard receives comes in the
order of its senders, so results do not depend on executors or retries.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import runs_by_label
from kmfc_spark.spark.payloads import returned_by

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Held = TypeVar("Held", covariant=True)
Value = TypeVar("Value")
Other = TypeVar("Other")
Payload = TypeVar("Payload")
Second = TypeVar("Second")

# The most results that the driver, or one task, puts together.
FAN_IN = 32


class Shared(Protocol):
    """An array that every task can read, and that is sent to each executor once."""

    @property
    def value(self) -> Array: ...


class Shards(Protocol[Held]):
    """`count` values. A function is called with a shard's number and its value; a route yields (shard, payload)."""

    @property
    def engine(self) -> Engine: ...

    @property
    def count(self) -> int: ...

    def map(self, function: Callable[[int, Held], Other]) -> Shards[Other]:
        """Lazy, and part of the next task, so the result need not be a payload."""

    def exchange(
        self, count: int, route: Callable[[int, Held], Iterable[tuple[int, Payload]]]
    ) -> Shards[list[Payload]]:
        """New shards, each with what was sent to it."""

    def meet(
        self,
        count: int,
        route: Callable[[int, Held], Iterable[tuple[int, Payload]]],
        others: Shards[Other],
        their_route: Callable[[int, Other], Iterable[tuple[int, Second]]],
    ) -> Shards[tuple[list[Payload], list[Second]]]:
        """`exchange` from two sets of shards at once."""

    def collect(self, function: Callable[[int, Held], Payload]) -> list[Payload]:
        """The results on the driver, by shard."""

    def keep(self, function: Callable[[int, Held], tuple[Payload, Second]]) -> tuple[Shards[Payload], list[Second]]:
        """Cache the first of what `function` returns, and collect the second."""

    def part(self, kind: type[Payload]) -> Shards[Payload]:
        """The fields of each value that the named tuple `kind` has too. Of kept shards, only those reach Python."""

    def free(self) -> None:
        """Drop kept shards from the cache. Using them again would compute them again."""

    def rows(self, function: Callable[[int, Held], Sequence[Array | pa.Array]], schema: pa.Schema) -> DataFrame:
        """A table of the columns that `function` returns, one partition a shard."""


class Engine(Protocol):
    def scatter(
        self, frame: DataFrame, count: int, route: Callable[[pa.Table], Iterable[tuple[int, Payload]]]
    ) -> Shards[list[Payload]]:
        """Shards of what `route` makes of the frame's rows: in no fixed order, and perhaps nothing."""

    def spread(self, count: int) -> Shards[None]:
        """Empty shards, for tasks that work from shared arrays alone."""

    def share(self, array: Array) -> Shared:
        """A copy that lasts as long as the engine."""

    def lend(self, array: Array) -> AbstractContextManager[Shared]:
        """`share` for a while. Nothing that is kept may follow from it, as that could not be computed again."""

    def close(self) -> None:
        """Free all that was kept and shared."""


def combined(
    shards: Shards[Value], function: Callable[[int, Value], Payload], combine: Callable[[list[Payload]], Payload]
) -> Payload:
    """The shards' results as one, in a tree. `combine` is given neighbours, in order."""
    if shards.count <= FAN_IN:
        return combine(shards.collect(function))

    def route(shard: int, value: Value) -> Iterator[tuple[int, Payload]]:
        yield shard // FAN_IN, function(shard, value)

    def merge(_: int, parts: list[Payload]) -> Payload:
        return combine(parts)

    kind = returned_by(function)
    route.__annotations__, merge.__annotations__ = {"return": Iterator[tuple[int, kind]]}, {"return": kind}  # type: ignore[valid-type]
    return combined(shards.exchange(-(-shards.count // FAN_IN), route), merge, combine)


def part_of(kind: Any, _: int, value: object) -> Any:
    return kind._make(getattr(value, name) for name in kind._fields)


def summed(arrays: list[Array]) -> Array:
    """For `combined`."""
    return np.asarray(sum(arrays[1:], arrays[0]))


def by_shard(targets: Array, count: int, payload: Payload) -> Iterator[tuple[int, Payload]]:
    """Route each row of a payload to its target. Every shard gets a part, which may have no rows."""
    for shard, rows in enumerate(runs_by_label(targets, count)):
        yield shard, take(payload, rows)


def take(payload: Payload, rows: Array) -> Payload:
    """Some rows of an array, or of each array in a named tuple or list. An array that is not in use stays empty."""
    if isinstance(payload, tuple | list):
        return _like(payload, [take(part, rows) for part in payload])
    array: Any = payload
    if len(array) == 0:
        return payload
    return cast(Payload, array[rows] if isinstance(array, np.ndarray) else array.take(rows))


def join(parts: Sequence[Payload]) -> Payload:
    """The rows of one or more like payloads, in turn."""
    first: Any = parts[0]
    arrays: Any = parts
    if len(parts) == 1:
        return first
    if isinstance(first, tuple | list):
        return _like(first, [join(field) for field in zip(*arrays, strict=True)])
    return cast(Payload, np.concatenate(arrays) if isinstance(first, np.ndarray) else pa.concat_arrays(arrays))


def _like(model: Any, parts: list[Any]) -> Any:
    return parts if isinstance(model, list) else model._make(parts)
