"""A series' state table (see Draft.state), to and from a ledger on the driver and the seats' values in shards."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import runs_by_label
from kmfc_spark.columns.profile import Profile, Values, count_values, merge_values
from kmfc_spark.errors import JobError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.series.ledger import Departed, Ledger
from kmfc_spark.spark.shards import Shards

_FIELDS = [
    ("seat", pa.int64()),
    ("cluster", pa.int64()),
    ("first", pa.bool_()),
    ("edited", pa.bool_()),
    ("person", pa.int64()),
]


class State(NamedTuple):
    ledger: Ledger
    seat_values: Shards  # (seats, their values); a cluster is in the shard of its number modulo the count
    value_hashes: Array  # by seat
    reference: Profile  # today's, with the first release's sensitive distributions


def _schema(profile: Profile) -> pa.Schema:
    return pa.schema([*_FIELDS, *((f"s{at}", values.known.type) for at, (_, values) in enumerate(profile.sensitive))])


def hash_rows(columns: Sequence[Any]) -> Array:
    """One number for each row of sensitive values. It is compared within a run only, and never stored."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for cells in columns:
        encoded = pa.chunked_array(cells).combine_chunks().dictionary_encode()
        known = pd.util.hash_array(np.asarray(encoded.dictionary.cast(pa.string()), object), categorize=False)
        own = np.append(known, np.uint64(1))[np.asarray(encoded.indices.fill_null(len(known)))]
        hashes = pd.util.hash_array(3 * hashes + own)  # mixed last, as sums of these tell clusters apart
    return hashes.view(np.int64)


def state_table(seat_values: Shards, ledger: Ledger, profile: Profile) -> DataFrame:
    schema, count = _schema(profile), seat_values.count

    def columns(shard: int, own: tuple[Array, list[pa.Array]]) -> list[pa.Array]:
        seats, values = own
        people = pa.array(ledger.people[seats], mask=~ledger.occupied[seats])
        table = pa.table(
            [seats, ledger.clusters[seats], ledger.first[seats], ledger.edited[seats], people, *values], schema=schema
        )
        gone = Departed(*(field[shard::count] for field in ledger.departed))
        left = pa.table({"seat": gone.seats, "edited": gone.edited, "person": gone.people})
        return list(pa.concat_tables([table, left], promote_options="default").columns)

    return seat_values.rows(columns, schema)


def _route(count: int, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    for shard, rows in enumerate(runs_by_label(table["cluster"].fill_null(0).to_numpy() % count, count)):
        yield shard, table.take(rows)


def _unpack(schema: pa.Schema, _: int, parts: list[pa.Table]) -> tuple[Any, Any]:
    table = pa.concat_tables(parts) if parts else schema.empty_table()
    try:
        table = table.select(schema.names).cast(schema)
    except pa.ArrowInvalid:
        return None, None
    seats, gone = table.filter(table["cluster"].is_valid()).sort_by("seat"), table.filter(table["cluster"].is_null())
    values = [cells.combine_chunks() for cells in seats.columns[len(_FIELDS) :]]
    by_seat = [seats["seat"], seats["cluster"].cast(pa.int32()), seats["first"], seats["person"].is_valid()]
    by_seat += [seats["person"].fill_null(0), seats["edited"], hash_rows(values)]
    return (np.asarray(seats["seat"]), values), (
        [np.asarray(cells) for cells in by_seat],
        [np.asarray(gone[name]) for name in ("person", "seat", "edited")],
        [count_values(cells.filter(seats["first"])) for cells in values],
    )


def _reference(parts: Sequence[Values], today: Values) -> Values:
    """A category that is new today has a share of 0. A new number needs no place: it takes the next one's rank."""
    unseen = [Values(today.known, np.zeros_like(today.counts))] if pa.types.is_string(today.known.type) else []
    return merge_values([*parts, *unseen])


def read_state(state: DataFrame, graph: PackedGraph) -> State:
    profile, count = graph.profile, graph.tables.count
    scattered = graph.tables.engine.scatter(state, count, partial(_route, count))
    seat_values, summaries = scattered.keep(partial(_unpack, _schema(profile)))
    if any(summary is None for summary in summaries):
        raise JobError("a sensitive column holds whole numbers, and earlier held fractions: give it as a double")
    by_seat, gone, counts = zip(*summaries, strict=True)
    seats, *fields = map(np.concatenate, zip(*by_seat, strict=True))
    *fields, value_hashes = (field[np.argsort(seats)] for field in fields)
    departed = [np.concatenate(field) for field in zip(*gone, strict=True)]
    sensitive = [
        (column, _reference(parts, values))
        for (column, values), parts in zip(profile.sensitive, zip(*counts, strict=True), strict=True)
    ]
    ledger = Ledger._make([*fields, Departed(*(field[np.argsort(departed[0])] for field in departed))])
    return State(ledger, seat_values, value_hashes, profile._replace(sensitive=sensitive))
