"""Each node's made-up values, fitted on the executors.

A shard is a random sample of the clusters. All shards draw a start, and each then mends its share of what the sum of
their tables lacks.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.bands import Bands
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.tables import count_tables
from kmfc_spark.arrays.typed import ByteMatrix, Float64s, Int32Matrix, Int32s
from kmfc_spark.drawing.fit import Nodes, Tables, index_partners, start_values, sweep
from kmfc_spark.drawing.numbers import bins_within, numbers_within
from kmfc_spark.drawing.options import Options, options_of
from kmfc_spark.facts.clusters import ClusterRows
from kmfc_spark.facts.columns import ColumnFacts
from kmfc_spark.facts.facts import Facts
from kmfc_spark.facts.noise import SPREAD
from kmfc_spark.spark.shards import Shards, Shared, combined, summed

# Sweeps for 30,000 nodes and fewer. Larger tables have fuller cells, which settle in fewer.
SWEEPS, LEAST_SWEEPS, _NODES_FOR_ALL_SWEEPS = 40, 5, 30_000
# The fit ends once a sweep gains less than this for each cell; a second sample would be about 1 away in each.
_SETTLED = 0.001
# What a value outside its old row costs: it leaves where two cells of the tables are each about 2% off.
_LEAVING_PRICE = 0.08
# Rows can put a table out of reach, and that must not bend a column's own shares. So even a large share is held as
# tightly as a cell with this share of the nodes.
_SHARES_AS_CELLS_OF = 0.02
# In a series each release misses the tables afresh, by the noise's spread and this share of a second sample's error.
_JITTER = 0.25


class DrawnValues(NamedTuple):
    """A shard's clusters, and their nodes in turn."""

    rows: ClusterRows
    codes: Int32Matrix  # (listed columns, nodes)
    numbers: list[Float64s]  # by numeric or date column
    mixed_cells: ByteMatrix  # (nodes, mixed columns)


class MixedCells(NamedTuple):
    """A part of `DrawnValues`."""

    mixed_cells: ByteMatrix


class _Drawing(NamedTuple):
    """What every task needs."""

    columns: ColumnFacts
    degree_cells: Shared  # by cluster
    is_old: Shared
    chance: Chance


class _Start(NamedTuple):
    nodes: Nodes
    options: Options
    tables: Tables  # whose excess is still the count


def _start(drawing: _Drawing, shard: int, rows: ClusterRows) -> _Start:
    facts, scales, size = drawing.columns, drawing.columns.listed, int(rows.sizes.sum())
    code_offsets = offsets_of(np.array([len(scale.counts) for scale in scales]))
    partners = index_partners(facts.layout.widths, facts.layout.pairs, code_offsets[-1] + facts.layout.offsets[:-1])
    cell_of = np.concatenate([scale.cells for scale in scales])
    tables = Tables(np.zeros(0, np.int32), np.zeros(0, np.float32), code_offsets, cell_of, *partners)

    shape, owners = (size, len(scales)), np.repeat(np.arange(len(rows.sizes)), rows.sizes)
    codes, cells = np.zeros(shape, np.int32), np.zeros((size, len(scales) + 1), np.int16)
    is_dealt, may_leave = np.zeros(len(scales), bool), drawing.is_old.value[rows.clusters]
    cells[:, -1] = drawing.degree_cells.value[rows.clusters][owners]
    for column, dealt in enumerate(rows.sensitive, len(facts.quasi_identifiers)):
        # Each column apart, so that one sensitive value does not give another.
        order = drawing.chance.given(column).shuffled_within(owners, "deal", shard)
        codes[:, column], is_dealt[column] = np.asarray(dealt.flatten())[order], True
    nodes = Nodes(offsets_of(rows.sizes), codes, cells, np.zeros(shape, bool), may_leave, is_dealt)
    options = options_of(facts, rows)
    start_values(nodes, options, tables, drawing.chance.state("start", shard))
    shares = np.bincount((codes + code_offsets[:-1]).ravel(), minlength=code_offsets[-1]).astype(np.int32)
    return _Start(nodes, options, tables._replace(excess=np.append(shares, count_tables(facts.layout, cells))))


def _as_they_are(_: int, rows: ClusterRows) -> tuple[ClusterRows, int]:
    return rows, len(rows.sizes)


def _count_start(drawing: _Drawing, shard: int, rows: ClusterRows) -> Int32s:
    return _start(drawing, shard, rows).tables.excess


def jittered(targets: Array, chance: Chance) -> Array:
    """Else two releases would differ in just the cells of the one person who joined, left or changed."""
    errors = chance.generator("jitter").uniform(-1, 1, targets.shape) * np.sqrt(3)
    return np.asarray(targets + errors * np.minimum(SPREAD + _JITTER * np.sqrt(targets), targets / 2))


def _targets(facts: ColumnFacts, node_count: int, jitter: bool, chance: Chance) -> Array:
    parts = [*(scale.counts for scale in facts.listed), *np.split(facts.tables, facts.layout.offsets[1:-1])]
    targets = np.concatenate([part * node_count / max(part.sum(), 1) for part in parts])
    return jittered(targets, chance) if jitter else targets


class _Goal(NamedTuple):
    targets: Shared
    started: Shared | None  # the counts of all shards' starts; None if there is one shard
    shares: Array  # by shard: the share of the nodes that lie before it
    sweeps: int


def _fit(drawing: _Drawing, goal: _Goal, shard: int, rows: ClusterRows) -> tuple[DrawnValues, int]:
    nodes, options, tables = _start(drawing, shard, rows)
    targets, (before, after) = goal.targets.value, goal.shares[shard : shard + 2]
    lacking = targets - (tables.excess if goal.started is None else goal.started.value)
    # All shards round at the same random point, so that their whole shares add up to what is lacking.
    point = drawing.chance.generator("shares").random(len(targets))
    excess = np.floor(lacking * before + point) - np.floor(lacking * after + point)
    weights, shares = 1 / (targets + SPREAD**2), np.s_[: tables.code_offsets[-1]]
    weights[shares] += (after - before) / len(nodes.codes) / _SHARES_AS_CELLS_OF
    weights /= after - before
    tables = tables._replace(excess=excess.astype(np.int32), weights=weights.astype(np.float32))
    state = drawing.chance.state("fit", shard)
    for _ in range(goal.sweeps):
        if sweep(nodes, options, tables, _LEAVING_PRICE, state) < _SETTLED * np.count_nonzero(targets >= 1):
            break
    numbers = _numbers(drawing.columns, rows, nodes, drawing.chance.generator("numbers", shard))
    return DrawnValues(rows, nodes.codes.T, numbers, nodes.cells[:, drawing.columns.mixed]), len(nodes.codes)


def _numbers(facts: ColumnFacts, rows: ClusterRows, nodes: Nodes, generator: np.random.Generator) -> list[Array]:
    numbers, ranges = [], map(Bands, rows.lows.T, rows.highs.T)
    for column, scale in enumerate(facts.listed):
        if scale.histogram is None:
            continue
        bins = nodes.codes[:, column]
        limits = Bands(*np.full((2, len(bins)), np.nan))
        if nodes.is_dealt[column]:
            limits = Bands(*(np.append(ends, np.nan)[bins] for ends in scale.bands))
            bins = bins_within(scale.histogram, scale.bands, bins, generator)
        elif column < len(facts.quasi_identifiers):
            limits = Bands(
                *(np.where(nodes.outside[:, column], np.nan, np.repeat(e, rows.sizes)) for e in next(ranges))
            )
        numbers.append(numbers_within(scale.histogram, bins, limits, generator))
    return numbers


def draw_values(facts: Facts, chance: Chance, effort: float) -> Shards[DrawnValues]:
    rows, columns, sizes = facts.rows, facts.columns, facts.clusters.sizes
    engine, node_count = rows.engine, int(sizes.sum())
    if not columns.listed:
        return rows.map(
            lambda _, own: DrawnValues(own, np.zeros((0, 0), np.int32), [], np.zeros((own.sizes.sum(), 0), np.uint8))
        )
    assert columns.degree.histogram is not None
    degree_cells = columns.degree.cells[columns.degree.histogram.bins.of(facts.clusters.degrees)]
    drawing = _Drawing(columns, engine.share(degree_cells), engine.share(facts.is_old), chance)
    started = None
    if rows.count > 1:
        rows, _ = rows.keep(_as_they_are)
        started = engine.share(combined(rows, partial(_count_start, drawing), summed))
    sweeps = max(LEAST_SWEEPS, SWEEPS * min(1.0, _NODES_FOR_ALL_SWEEPS / node_count) ** 0.6) * max(effort, 0.2)
    targets = engine.share(_targets(columns, node_count, bool(facts.is_old.any()), chance))
    goal = _Goal(targets, started, offsets_of(sizes)[facts.row_bounds] / node_count, int(sweeps))
    shards, _ = rows.keep(partial(_fit, drawing, goal))
    if rows is not facts.rows:
        rows.free()
    return shards
