"""The rows of the last release, read back from its nodes."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.columns.domains import Columns, Domain
from kmfc_spark.columns.generalize import as_matrix, lists_of, sorted_lists
from kmfc_spark.columns.profile import as_numbers
from kmfc_spark.facts.clusters import ClusterRows
from kmfc_spark.spark.shards import Engine, Shards, by_shard, join, take

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def _one_row_each(rows: ClusterRows) -> ClusterRows:
    """Join the parts of each cluster."""
    _, firsts, owners = np.unique(rows.clusters, return_index=True, return_inverse=True)
    sensitive = [sorted_lists(np.repeat(owners, rows.sizes), np.asarray(codes.flatten())) for codes in rows.sensitive]
    sizes = np.bincount(owners, rows.sizes).astype(np.int32)
    return take(rows._replace(sensitive=[]), firsts)._replace(sizes=sizes, sensitive=sensitive)


def _sensitive_codes(domain: Domain, cells: dict[str, pa.Array]) -> Array:
    if not domain.ordered:
        return np.asarray(pc.index_in(cells[domain.name], domain.labels).fill_null(len(domain.labels)))
    lows = np.nan_to_num(as_numbers(cells[f"{domain.name}_min"]), nan=-np.inf)
    return domain.bands.of(np.where(np.asarray(cells[domain.name].is_null()), np.nan, lows))


def _route(columns: Columns, names: list[str], count: int, table: pa.Table) -> Iterator[tuple[int, ClusterRows]]:
    cells = {name: column.combine_chunks() for name, column in zip(names, table.columns, strict=True)}
    ones, ranges = np.ones(len(table), np.int32), [own.name for own in columns.quasi_identifiers if own.ordered]
    lows, highs = (
        as_matrix([as_numbers(cells[name + end]) for name in ranges], len(table)) for end in ("_min", "_max")
    )
    sets = [
        lists_of(ones, cells[domain.name]) if domain.column.hierarchy else cells[domain.name]
        for domain in columns.quasi_identifiers
        if not domain.ordered
    ]
    sensitive = [lists_of(ones, _sensitive_codes(domain, cells)) for domain in columns.sensitive]
    rows = _one_row_each(ClusterRows(np.asarray(cells["cluster"]), ones, lows, highs, sets, sensitive))
    return by_shard(rows.clusters % count, count, rows)


def read_rows(
    engine: Engine, nodes: "DataFrame", names: list[str], columns: Columns, count: int
) -> Shards[ClusterRows]:
    """`names` are those of the columns of `nodes`."""
    scattered = engine.scatter(nodes, count, partial(_route, columns, names, count))
    return scattered.map(lambda _, parts: _one_row_each(join(parts)))
