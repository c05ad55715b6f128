"""People's lists as shards: for each person, the sorted codes of their items."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import Rows, find_hashes, pair_keys, rows_from_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import digest_of
from kmfc_spark.arrays.runs import run_starts
from kmfc_spark.arrays.typed import Int32s, Texts
from kmfc_spark.columns.profile import MOST_CATEGORIES, Values, merge_values
from kmfc_spark.errors import JobError
from kmfc_spark.graph.people import PackedPeople, shard_of
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class PackedList(NamedTuple):
    name: str
    rows: Shards[Rows]  # laid out as the people; a `neighbour` is a place in `items`
    items: Values  # with the number of people who hold each
    lengths: Array  # by person
    dangling: int  # rows of unknown people
    digests: list[str]


class _Entries(NamedTuple):
    people: Int32s
    items: Texts


class _Delivery(NamedTuple):
    entries: _Entries
    dangling: int


class _Summary(NamedTuple):
    dangling: int
    items: Values
    lengths: Int32s
    digest: str


def _route(hashes: Shared, count: int, table: pa.Table) -> Iterator[tuple[int, _Delivery]]:
    named = table[0].to_numpy()
    people = find_hashes(hashes.value, named)
    known = people >= 0
    entries = _Entries(people[known], table[1].combine_chunks().filter(known))
    for shard, own in by_shard(shard_of(named[known], count), count, entries):
        yield shard, _Delivery(own, 0 if shard else int((~known).sum()))


def _sort(bounds: Array, shard: int, parts: list[_Delivery]) -> tuple[Rows, _Summary]:
    """The items get codes of this shard's own."""
    entries = join([part.entries for part in parts] or [_Entries(np.zeros(0, np.int32), pa.array([], pa.string()))])
    items = Values(entries.items.unique().sort(), np.zeros(0), np.zeros(0, np.int64))
    keys = np.sort(pair_keys(entries.people, items.ranks(entries.items)))
    keys = keys[run_starts(keys)]
    rows = rows_from_keys(int(bounds[shard]), int(bounds[shard + 1]), keys, np.zeros(0))
    items = items._replace(counts=np.bincount(split_keys(keys)[1], minlength=len(items.texts) + 1))
    digest = digest_of(keys, np.frombuffer(repr(items.texts.to_pylist()).encode(), np.uint8))
    return rows, _Summary(sum(part.dangling for part in parts), items, np.diff(rows.offsets).astype(np.int32), digest)


def _recode(codes: list[Shared], shard: int, rows: Rows) -> Rows:
    return rows._replace(neighbours=codes[shard].value[rows.neighbours])


def pack_list(people: PackedPeople, name: str, entries: "DataFrame") -> PackedList:
    """`entries` has the hash of a person's id and an item. Repeats are merged, and unknown people left out."""
    engine, count = people.attributes.engine, people.attributes.count
    scattered = engine.scatter(entries, count, partial(_route, people.hashes, count))
    rows, summaries = scattered.keep(partial(_sort, people.bounds))
    items = merge_values([summary.items for summary in summaries])
    if len(items.texts) > MOST_CATEGORIES:
        raise JobError(
            f"The list `{name}` has {len(items.texts):,} different items, and the limit is {MOST_CATEGORIES:,}. "
            "Leave out the rarest, which would not be named anyway."
        )
    codes = [engine.share(items.ranks(summary.items.texts)) for summary in summaries]
    lengths = np.concatenate([summary.lengths for summary in summaries])
    return PackedList(
        name,
        rows.map(partial(_recode, codes)),
        items,
        lengths,
        sum(own.dangling for own in summaries),
        [own.digest for own in summaries],
    )
