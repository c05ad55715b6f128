"""Both engines give the same shards, in DataFrames that SQL can read."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.typed import Float32Matrix, Int64s, TextLists
from kmfc_spark.spark import engine as spark_engine
from kmfc_spark.spark import shards as all_shards
from kmfc_spark.spark.engine import SparkEngine
from kmfc_spark.spark.in_memory import MemoryEngine
from kmfc_spark.spark.shards import by_shard, combined, join, take

COUNT = 5


class Things(NamedTuple):
    ids: Int64s
    points: Float32Matrix
    tags: list[TextLists]


def route(table) -> Iterator[tuple[int, Things]]:
    ids = table["id"].to_numpy()
    tags = pa.array([[str(number), None] for number in ids])
    return by_shard(ids % (COUNT - 1), COUNT, Things(ids, np.column_stack((ids, ids / 2)), [tags]))


def in_order(_, parts) -> tuple[Things, int]:
    things = join(parts)
    return take(things, np.argsort(things.ids)), len(things.ids)


def onward(offsets, _, things) -> Iterator[tuple[int, Things]]:
    return by_shard(offsets.value[things.ids] % COUNT, COUNT, things)


def numbers(shard, _) -> Iterator[tuple[int, int]]:
    yield 0, shard


def senders(_, inbox) -> list[int]:
    return inbox[1]


def run(engine, frame, rounds):
    shards, sizes = engine.scatter(frame, COUNT, route).keep(in_order)
    for turn in range(rounds):
        offsets = engine.share(np.arange(50_000) // (turn + 2))
        shards, sizes = shards.exchange(COUNT, partial(onward, offsets)).keep(in_order)
    met = shards.meet(COUNT, partial(onward, offsets), engine.spread(3), numbers)
    schema = pa.schema([("the.id", pa.int64()), ("half", pa.float32()), ("tags", pa.list_(pa.string()))])
    return (
        shards,
        sizes,
        met.collect(senders),
        shards.rows(lambda _, own: [own.ids, own.points[:, 1], own.tags[0]], schema),
    )


def test_spark_and_memory_agree_also_across_a_cut_lineage(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(spark_engine, "_DEEPEST_CACHE", 2)
    _, *expected, table = run(MemoryEngine(), pa.table({"id": np.arange(40)}), 2)
    with closing(SparkEngine(spark, tmp_path.as_uri())) as engine:
        shards, *found, frame = run(engine, spark.range(0, 40, 1, 3), 2)
        assert found == expected == [[9, 9, 9, 7, 6], [[0, 1, 2], [], [], [], []]]
        assert [row.asDict() for row in frame.collect()] == table.to_pylist()
        assert shards.frame.selectExpr("explode(payload.ids) AS id").groupBy().sum().first()[0] == sum(range(40))
        assert shards.frame.selectExpr("spark_partition_id()").distinct().count() == COUNT
        assert len(list(tmp_path.iterdir())) == 1
    assert not shards.frame.is_cached


class Ids(NamedTuple):
    ids: Int64s


def ids_of(_, own) -> Int64s:
    return own.ids


def test_parts_of_kept_shards_are_combined_in_order_through_a_tree(spark, monkeypatch):
    monkeypatch.setattr(all_shards, "FAN_IN", 2)
    with closing(SparkEngine(spark)) as engine:
        kept, _ = engine.scatter(spark.range(0, 12, 1, 3), COUNT, route).keep(in_order)
        part = kept.part(Ids)
        assert part.frame.schema["payload"].dataType.names == ["ids"]
        assert combined(part, ids_of, join).tolist() == [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11]


def test_a_lent_array_arrives_whole_whatever_its_layout(spark):
    matrix = np.arange(300_000, dtype=np.int32).reshape(-1, 3).T

    def last_row(*_) -> Int64s:
        return lent.value[-1]

    with closing(SparkEngine(spark)) as engine, engine.lend(matrix) as lent:
        assert all(np.array_equal(row, matrix[-1]) for row in engine.spread(2).collect(last_row))
