"""The two-way tables of the columns and the degree: counted on the executors, then made noisy and pooled."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.tables import TableLayout, count_tables, table_layout
from kmfc_spark.arrays.typed import ByteMatrix, Int16Matrix, Int32s
from kmfc_spark.columns.domains import Columns, Domain, ranked
from kmfc_spark.columns.profile import Listed, Values
from kmfc_spark.counting.scales import codes_by_rank, scale_of
from kmfc_spark.facts.columns import ColumnFacts, Scale
from kmfc_spark.facts.noise import SPREAD, Noise
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import People
from kmfc_spark.input.snapshot import Column
from kmfc_spark.spark.shards import Shared, combined, join, summed

# Up to this many columns all pairs are tabled. Beyond, each column is tabled with the sensitive ones, the degree, and
# those that it goes with most, which keeps the fit's time in step with the table's size.
_MOST_FOR_ALL_PAIRS, _PARTNERS, _MOST_SENSITIVE_PARTNERS = 24, 3, 4
_PARTNER_SAMPLE = 4000
# Every task holds all tables, and should find them in the processor's cache. With the missing one, a cell fits a byte.
_MOST_CELLS_OF_A_COLUMN, _MOST_TABLE_CELLS = 255, 1_000_000
_POOLING_ROUNDS = 12


class CountedColumns(NamedTuple):
    facts: ColumnFacts
    # No fact: (people, mixed columns), for counting links and lists.
    mixed_cells: Shared

    @property
    def mixed_keys(self) -> list[Array]:
        return [self.facts.listed[column].cell_keys for column in self.facts.mixed]


class _Counted(NamedTuple):
    tables: Int32s
    mixed_cells: ByteMatrix


def _cells(cells_by_rank: list[Array], degrees: Shared, people: People) -> Array:
    """The last of `cells_by_rank` is by degree."""
    cells = np.empty((len(people.codes), len(cells_by_rank)), np.int16)
    ranks = [*people.codes.T, degrees.value[people.first : people.first + len(cells)]]
    for column, (by_rank, own) in enumerate(zip(cells_by_rank, ranks, strict=True)):
        cells[:, column] = by_rank[own]
    return cells


def _count(layout: TableLayout, mixed: Array, _: int, cells: Array) -> _Counted:
    return _Counted(count_tables(layout, cells), cells[:, mixed])


def _together(parts: list[_Counted]) -> _Counted:
    return _Counted(summed([part.tables for part in parts]), join([part.mixed_cells for part in parts]))


def _sample(size: int, _: int, cells: Array) -> Int16Matrix:
    return cells[:size]


def _strong_pairs(sample: Array, scales: list[Scale], always: list[int]) -> Array:
    """Each column with those in `always`, and with those whose halves agree most with its own in the sample."""
    middles = np.sort(sample, axis=0)[len(sample) // 2]
    is_ordered = np.array([scale.histogram is not None for scale in scales])
    # Sums of zeros and ones are exact, so this product is the same on every processor.
    halves = np.where(is_ordered, sample > middles, sample == middles).astype(np.float32)
    together, ones = (halves.T @ halves).astype(np.float64), halves.sum(axis=0, dtype=np.float64)
    spreads = np.sqrt(ones * (len(sample) - ones)) + 1
    strengths = np.abs(together * len(sample) - ones[:, None] * ones) / spreads[:, None] / spreads
    np.fill_diagonal(strengths, -1)
    partners = np.argsort(-strengths, axis=1, kind="stable")[:, :_PARTNERS]
    partners = np.hstack((partners, np.tile(always, (len(scales), 1))))
    pairs = np.sort(np.column_stack((np.repeat(np.arange(len(scales)), partners.shape[1]), partners.ravel())))
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)


def pooled_table(counts: Array, errors: Array, margins: tuple[Array, Array], k: int) -> Array:
    """A noisy table whose small cells are not used: they share what their rows and columns have left."""
    table = counts + SPREAD * errors
    is_large = (counts >= k) & (table >= k)
    table = np.where(is_large, table, 0)
    row_rest, column_rest = (np.maximum(margin - table.sum(axis=1 - side), 0) for side, margin in enumerate(margins))
    small = (~is_large).astype(np.float64)
    for _ in range(_POOLING_ROUNDS):
        small *= (row_rest / (small.sum(axis=1) + 1e-9))[:, None]
        small = np.minimum(small * column_rest / (small.sum(axis=0) + 1e-9), k)
    return np.asarray(table + small)


def _noisy_tables(layout: TableLayout, counts: Array, scales: list[Scale], k: int, noise: Noise) -> Array:
    tables, margins = np.empty(len(counts)), [np.bincount(scale.cells, scale.counts) for scale in scales]
    for table, (one, other) in enumerate(layout.pairs):
        area, keys = np.s_[layout.offsets[table] : layout.offsets[table + 1]], {}
        keys[scales[one].name], keys[scales[other].name] = scales[one].cell_keys[:, None], scales[other].cell_keys
        # By name, as the order of the columns may change within a series.
        errors = noise.normal(f"table {sorted(keys)}", *(keys[name] for name in sorted(keys)))
        tables[area] = pooled_table(
            counts[area].reshape(errors.shape), errors, (margins[one], margins[other]), k
        ).ravel()
    return tables


def _degree_domain(people_by_degree: Array) -> Domain:
    degrees = np.flatnonzero(people_by_degree)
    values = Values(pa.array([], pa.string()), degrees.astype(np.float64), np.append(people_by_degree[degrees], 0))
    # No column of a job has an empty name.
    return ranked(Listed(Column("", "numeric"), pa.int64(), values))


def count_columns(graph: PackedGraph, columns: Columns, k: int, noise: Noise) -> CountedColumns:
    domains = [*columns.listed, _degree_domain(graph.people_by_degree)]
    is_wide = len(domains) > _MOST_FOR_ALL_PAIRS
    table_count = len(domains) * (_PARTNERS + _MOST_SENSITIVE_PARTNERS if is_wide else len(domains) / 2)
    many_valued = sum(len(domain.labels) > 2 * _MOST_FOR_ALL_PAIRS for domain in domains)
    large_tables = table_count * (many_valued / len(domains)) ** 2
    most_cells = int(np.clip(np.sqrt(_MOST_TABLE_CELLS / (1 + large_tables)), 16, _MOST_CELLS_OF_A_COLUMN))
    scales = [scale_of(domain, k, most_cells, noise) for domain in domains]
    cells_by_rank = [s.cells[codes_by_rank(d, s.histogram)] for d, s in zip(domains, scales, strict=True)]
    cells_by_rank[-1] = cells_by_rank[-1][domains[-1].values.ranks(np.arange(len(graph.people_by_degree)))]
    degrees, share = graph.shared_degrees, graph.engine.share
    cells = graph.people.map(lambda _, people: _cells(cells_by_rank, degrees, people))

    first, last = len(columns.quasi_identifiers), len(columns.quasi_identifiers) + len(columns.sensitive)
    if is_wide:
        sample = np.concatenate(cells.collect(partial(_sample, -(-_PARTNER_SAMPLE // cells.count))))
        pairs = _strong_pairs(sample, scales, [*range(first, last)[:_MOST_SENSITIVE_PARTNERS], len(scales) - 1])
    else:
        pairs = np.array(list(combinations(range(len(scales)), 2)))
    layout = table_layout(np.array([len(scale.cell_keys) for scale in scales]), pairs)
    facts = ColumnFacts(scales[:first], scales[first:last], scales[last:-1], scales[-1], layout, np.zeros(0))
    if not columns.listed:
        return CountedColumns(facts, share(np.zeros((graph.node_count, 0), np.uint8)))
    mixed = facts.mixed[: None if graph.rows or graph.lists else 0]
    counted = combined(cells, partial(_count, layout, mixed), _together)
    tables = _noisy_tables(layout, counted.tables, scales, k, noise)
    return CountedColumns(facts._replace(tables=tables), share(counted.mixed_cells))
