"""The people of the input as shards, numbered by the hash of their id."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import digest_of
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Float64s, Int32Matrix, Int64s, Texts
from kmfc_spark.columns.profile import (
    Listed,
    Profile,
    Values,
    as_numbers,
    count_values,
    merge_values,
    refuse_too_many_categories,
)
from kmfc_spark.input.snapshot import Snapshot
from kmfc_spark.spark.shards import Engine, Shards, Shared, by_shard, join, take

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Attributes(NamedTuple):
    """Some people as the input has them."""

    hashes: Int64s  # xxhash64(source_id)
    value_hashes: Int64s  # of their quasi-identifiers and sensitive values
    source_ids: Texts
    texts: list[Texts]  # by categorical column
    numbers: list[Float64s]  # by numeric or date column


class People(NamedTuple):
    """A shard's people, which are numbered from `first` on."""

    first: int
    codes: Int32Matrix  # (people, listed columns): each cell's rank among its column's values


class PackedPeople(NamedTuple):
    attributes: Shards[Attributes]
    people: Shards[People]
    bounds: Array
    hashes: Shared
    has_shared_hashes: bool  # two people have one
    profile: Profile
    digests: list[str]


class _Summary(NamedTuple):
    hashes: Int64s
    values: list[Values]
    digest: str


def shard_of(hashes: Array, count: int) -> Array:
    """Shards are ranges of hashes, so that people are in order across them."""
    return (((hashes >> 32) + 2**31) * count) >> 32


def _attributes(table: pa.Table) -> Attributes:
    hashes, value_hashes, source_ids, *cells = (column.combine_chunks() for column in table.columns)
    texts = [column for column in cells if pa.types.is_string(column.type)]
    numbers = [as_numbers(column) for column in cells if not pa.types.is_string(column.type)]
    return Attributes(np.asarray(hashes), np.asarray(value_hashes), source_ids, texts, numbers)


def _cells(is_text: Sequence[bool], own: Attributes) -> list[pa.Array | Array]:
    """The listed columns, in their order."""
    texts, numbers = iter(own.texts), iter(own.numbers)
    return [next(texts if text else numbers) for text in is_text]


def _route(count: int, table: pa.Table) -> Iterator[tuple[int, Attributes]]:
    own = _attributes(table)
    return by_shard(shard_of(own.hashes, count), count, own)


def _text_bytes(cells: pa.Array) -> Array:
    return np.frombuffer(repr(cells.to_pylist()).encode(), np.uint8)


def _sort(nobody: pa.Table, is_text: list[bool], _: int, parts: list[Attributes]) -> tuple[Attributes, _Summary]:
    own = join(parts or [_attributes(nobody)])
    own = take(own, np.argsort(own.hashes))
    cells, values, content = _cells(is_text, own), [], [own.hashes]
    for column in cells:
        values.append(merge_values([count_values(column)]))
        content += [values[-1].ranks(column), values[-1].numbers, _text_bytes(values[-1].texts)]
    return own, _Summary(own.hashes, values, digest_of(*content))


def _encode(values: list[Values], is_text: list[bool], bounds: Array, shard: int, own: Attributes) -> People:
    codes = np.empty((len(own.hashes), len(values)), np.int32)
    for position, cells in enumerate(_cells(is_text, own)):
        codes[:, position] = values[position].ranks(cells)
    return People(int(bounds[shard]), codes)


def _value_hashes(_: int, own: Attributes) -> Int64s:
    return own.value_hashes


def collect_value_hashes(attributes: Shards[Attributes]) -> Array:
    return join(attributes.collect(_value_hashes))


def pack_people(engine: Engine, nodes: "DataFrame", schema: pa.Schema, snapshot: Snapshot, count: int) -> PackedPeople:
    """`nodes` has the two hashes of `Attributes`, and then the snapshot's columns."""
    types = schema.types[3:]
    is_text = [pa.types.is_string(cell_type) for cell_type in types]
    scattered = engine.scatter(nodes, count, partial(_route, count))
    attributes, summaries = scattered.keep(partial(_sort, schema.empty_table(), is_text))
    bounds = offsets_of(np.array([len(summary.hashes) for summary in summaries]))
    values = [merge_values(parts) for parts in zip(*(summary.values for summary in summaries), strict=True)]
    facts = zip(types, values, strict=True)
    roles = (snapshot.quasi_identifiers, snapshot.sensitive, snapshot.synthetic)
    profile = Profile(*([Listed(column, *next(facts)) for column in role] for role in roles))
    refuse_too_many_categories(profile)
    return PackedPeople(
        attributes,
        attributes.map(partial(_encode, values, is_text, bounds)),
        bounds,
        engine.share(np.concatenate([summary.hashes for summary in summaries])),
        any((summary.hashes[1:] == summary.hashes[:-1]).any() for summary in summaries),
        profile,
        [summary.digest for summary in summaries],
    )
