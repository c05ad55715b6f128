"""The people of the input as shards, numbered by the hash of their id."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import digest_of
from kmfc_spark.arrays.runs import offsets_of, renumber, sums_by_label
from kmfc_spark.arrays.typed import Float64Matrix, Float64s, Int32Matrix, Int32s, Int64s, Texts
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
from kmfc_spark.spark.shards import Engine, Shards, Shared, by_shard, join

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Attributes(NamedTuple):
    """A shard's people as the input has them. A cell is a rank among its column's values in this shard."""

    hashes: Int64s  # xxhash64(source_id)
    value_hashes: Int64s  # of their quasi-identifiers and sensitive values
    source_ids: Texts
    ranks: Int32Matrix  # (people, listed columns)
    # The values of the categorical columns, and those of the others, column after column.
    texts: Texts
    numbers: Float64s
    value_counts: Int32s  # by column


class Hashes(NamedTuple):
    """A part of `Attributes`, as are the next two."""

    hashes: Int64s
    value_hashes: Int64s


class SourceIds(NamedTuple):
    source_ids: Texts


class _Cells(NamedTuple):
    ranks: Int32Matrix
    texts: Texts
    numbers: Float64s
    value_counts: Int32s


class _Arrivals(NamedTuple):
    """Some people on their way to their shard. Spark copies a number several times as fast as a text."""

    hashes: Int64s
    value_hashes: Int64s
    source_ids: Texts
    numbers: Float64Matrix  # (people, numeric and date columns)
    codes: Int32Matrix  # (people, categorical columns): places in `texts`
    texts: Texts  # with a null, if a cell is missing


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


def _route(count: int, table: pa.Table) -> Iterator[tuple[int, _Arrivals]]:
    hashes, value_hashes, source_ids, *cells = table.columns
    numbers = [as_numbers(column) for column in cells if not pa.types.is_string(column.type)]
    texts = [chunk for column in cells if pa.types.is_string(column.type) for chunk in column.chunks]
    coded = pa.chunked_array(texts, pa.string()).dictionary_encode(null_encoding="encode").combine_chunks()
    codes = np.asarray(coded.indices).reshape(len(cells) - len(numbers), len(table)).T
    matrix = np.array(numbers).reshape(len(numbers), len(table)).T
    everyone = _Arrivals(np.asarray(hashes), np.asarray(value_hashes), source_ids.combine_chunks(), matrix, codes, [])
    for shard, own in by_shard(shard_of(everyone.hashes, count), count, everyone):
        used = np.flatnonzero(sums_by_label(own.codes.ravel(), len(coded.dictionary)))
        yield shard, own._replace(codes=renumber(own.codes), texts=coded.dictionary.take(used))


def _text_bytes(cells: pa.Array) -> Array:
    return np.frombuffer(repr(cells.to_pylist()).encode(), np.uint8)


def _sort(nobody: pa.Table, is_text: list[bool], _: int, parts: list[_Arrivals]) -> tuple[Attributes, _Summary]:
    parts = parts or [own for _, own in _route(1, nobody)]
    firsts = offsets_of(np.array([len(part.texts) for part in parts]))
    own = join([part._replace(codes=part.codes + int(first)) for part, first in zip(parts, firsts, strict=False)])
    order = np.argsort(own.hashes)
    codes, numbers = iter(own.codes[order].T), iter(own.numbers[order].T)
    ranks, values = np.empty((len(is_text), len(order)), np.int32), []
    content: list[Array] = [own.hashes[order]]
    for column, text in enumerate(is_text):
        cells = own.texts.take(next(codes)) if text else next(numbers)
        values.append(merge_values([count_values(cells)]))
        ranks[column] = values[-1].ranks(cells)
        content += [ranks[column], values[-1].numbers, _text_bytes(values[-1].texts)]
    attributes = Attributes(
        hashes=own.hashes[order],
        value_hashes=own.value_hashes[order],
        source_ids=own.source_ids.take(order),
        ranks=ranks.T,
        texts=join([own.texts[:0], *(column.texts for column in values)]),
        numbers=join([np.zeros(0), *(column.numbers for column in values)]),
        value_counts=np.array([len(column.counts) - 1 for column in values], np.int32),
    )
    return attributes, _Summary(attributes.hashes, values, digest_of(*content))


def _encode(values: list[Values], is_text: list[bool], bounds: Array, shard: int, own: _Cells) -> People:
    codes, starts = np.empty_like(own.ranks), {True: 0, False: 0}
    for column, (text, count) in enumerate(zip(is_text, own.value_counts.tolist(), strict=True)):
        here = (own.texts if text else own.numbers)[starts[text] : starts[text] + count]
        by_rank = np.append(values[column].ranks(here), len(values[column].counts) - 1)
        codes[:, column] = by_rank[own.ranks[:, column]]
        starts[text] += count
    return People(int(bounds[shard]), codes)


def _value_hashes(_: int, own: Hashes) -> Int64s:
    return own.value_hashes


def collect_value_hashes(attributes: Shards[Attributes]) -> Array:
    return join(attributes.part(Hashes).collect(_value_hashes))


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
        attributes.part(_Cells).map(partial(_encode, values, is_text, bounds)),
        bounds,
        engine.share(np.concatenate([summary.hashes for summary in summaries])),
        any((summary.hashes[1:] == summary.hashes[:-1]).any() for summary in summaries),
        profile,
        [summary.digest for summary in summaries],
    )
