"""The passes over a list's entries that give `ListFacts`."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, pair_keys, row_nodes, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.holders import cell_columns, count_pairs
from kmfc_spark.arrays.typed import Int32Matrix, Int32s, Int64s
from kmfc_spark.counting.columns import CountedColumns, pooled_table
from kmfc_spark.counting.lists.sorting import SortedList
from kmfc_spark.counting.lists.tastes import NODES, families_of
from kmfc_spark.counting.scales import noisy
from kmfc_spark.facts.lists import LENGTH_STEPS, Holdings, ListFacts, Tastes
from kmfc_spark.facts.noise import SPREAD, Noise
from kmfc_spark.spark.shards import Shared, by_shard, combined, join, summed, take

# Every task holds all holdings. Beyond this many entries for each of k people, the smaller counts are pooled too.
_MOST_HOLDINGS = 8_000_000
# Pairs are counted among this many items, whose table fits a processor's cache.
_MOST_PAIRED = 512
# A table with more patterns than this is well above its noise, and is used as it is.
_MOST_PATTERNS, _POWER_STEPS = 32, 25


class _Level(NamedTuple):
    """Tastes, families, or everyone."""

    groups: Array  # by taste
    keys: Array  # by group: what identifies it in every release


class _Counts(NamedTuple):
    keys: Int64s  # of an item and a taste
    holders: Int32s


def _send(tastes: Shared, count: int, _: int, rows: Rows) -> Iterator[tuple[int, _Counts]]:
    keys, holders = np.unique(pair_keys(rows.neighbours, tastes.value[row_nodes(rows)]), return_counts=True)
    return by_shard((keys >> 32) % count, count, _Counts(keys, holders.astype(np.int32)))


def _holdings(
    name: str, levels: list[_Level], item_keys: Shared, least: int, noise: Noise, _: int, parts: list[_Counts]
) -> list[Holdings]:
    """From everyone down to the tastes: each level takes its counts out of the one above. The totals come last."""
    counted = join(parts)
    (items, tastes), found = split_keys(counted.keys), list[Holdings]()
    above = np.zeros(len(items), np.int64)
    for depth, level in enumerate(levels):
        keys, firsts, cells = np.unique(pair_keys(items, level.groups[tastes]), True, True)
        (own_items, groups), true = split_keys(keys), np.bincount(cells, counted.holders)
        counts = noisy(
            true, least, noise.normal(f"list {name} {depth}", item_keys.value[own_items], level.keys[groups])
        )
        counts[counts < least] = 0
        if found:
            parents, left = above[firsts], found[-1].counts
            taken = np.bincount(parents, counts, len(left))
            counts *= np.minimum(left / np.maximum(taken, 1), 1)[parents]
            found[-1] = found[-1]._replace(counts=np.maximum(left - taken, 0))
        else:
            totals = Holdings(groups, own_items, counts)
        found.append(Holdings(groups, own_items, counts))
        above = cells
    return [take(own, np.flatnonzero(own.counts > 0)) for own in (*found[::-1], totals)]


def _tastes(own: SortedList, tastes: Array, nodes: Array, families: Array, k: int, noise: Noise) -> Tastes:
    bands = np.searchsorted(LENGTH_STEPS, own.lengths, "right") - 1
    true = np.bincount(tastes * len(LENGTH_STEPS) + bands, minlength=len(nodes) * len(LENGTH_STEPS))
    true = true.reshape(len(nodes), -1)
    people = noisy(true.sum(axis=1), k, noise.normal(f"tastes {own.name}", nodes))
    by_band = noisy(true.sum(axis=0), k, noise.normal(f"lengths {own.name}", LENGTH_STEPS))
    errors = noise.normal(f"lengths by taste {own.name}", nodes[:, None], LENGTH_STEPS)
    # One person moves a taste's entries by their length. Rounded, so that the noise lasts.
    entries = np.bincount(tastes, own.lengths)
    spreads = SPREAD * LENGTH_STEPS[np.searchsorted(LENGTH_STEPS, entries / true.sum(axis=1))]
    entries = np.maximum(entries + spreads * noise.normal(f"entries {own.name}", nodes), 0)
    entries *= true[:, 1:].sum(axis=1) >= k
    return Tastes(families, people, entries, pooled_table(true, errors, (people, by_band), k))


def _count_pairs(ranks: Shared, paired: int, cells: Shared, widths: Array, _: int, rows: Rows) -> Int32Matrix:
    own = cell_columns(cells.value[rows.first : rows.first + len(rows.offsets) - 1], widths, paired)
    return count_pairs(rows.offsets, ranks.value[rows.neighbours], own, paired, paired + int(widths.sum()))


def _smoothed(table: Array, spread: float) -> Array:
    """The patterns of a symmetric table that stand out from its noise, whose eigenvalues are below 2 spread root(n).

    Among a few hundred people the noise is as large as most counts. Plain sums are the same on every processor.
    """
    rest = table.copy()
    for _ in range(min(_MOST_PATTERNS, len(table))):
        pattern, strength = rest[np.argmax((rest * rest).sum(axis=1))], 0.0
        for _ in range(_POWER_STEPS):
            unit = pattern / max(np.sqrt((pattern * pattern).sum()), 1e-9)
            pattern = (rest * unit).sum(axis=1)
            strength = (pattern * unit).sum()
        if abs(strength) < 2 * spread * np.sqrt(len(table)):
            return np.asarray(table - rest)
        rest -= strength * np.outer(unit, unit)
    return table


def _pairs(own: SortedList, order: Array, totals: Array, columns: CountedColumns, k: int, noise: Noise) -> Array:
    people, share = len(own.lengths), own.rows.engine.share
    paired = min(int(np.count_nonzero(totals)), _MOST_PAIRED, people)
    scales = [columns.facts.listed[column] for column in columns.facts.mixed]
    widths, totals = np.array([len(scale.cell_keys) for scale in scales]), totals[order[:paired]]
    count = partial(_count_pairs, share(np.argsort(order).astype(np.int32)), paired, columns.mixed_cells, widths)
    true, keys = combined(own.rows, count, summed), own.item_keys[order[:paired]]
    errors = [noise.normal(f"pairs {own.name}", np.minimum.outer(keys, keys), np.maximum.outer(keys, keys))]
    errors += [noise.normal(f"list {own.name} by {scale.name}", keys[:, None], scale.cell_keys) for scale in scales]
    # One person moves an item's row by their number of items, as they do a mixing table by their degree.
    spread = SPREAD * max(round(np.sqrt(totals.sum() / people)), 1)
    others = np.concatenate([totals, *(np.bincount(scale.cells, scale.counts) for scale in scales)])
    by_chance = np.minimum(np.outer(totals, others) / people, k - 1)
    counts = np.where(true >= k, true, by_chance) + spread * np.hstack(errors)
    counts[:, :paired] = _smoothed(counts[:, :paired], spread)
    return np.asarray(counts.clip(0))


def count_list(own: SortedList, columns: CountedColumns, k: int, noise: Noise) -> ListFacts:
    rows, family_of = own.rows, families_of(own.splits)
    nodes = np.unique(own.leaves)
    nodes = nodes[np.argsort(family_of[nodes], kind="stable")]
    family_nodes, families = np.unique(family_of[nodes], return_inverse=True)
    numbers = np.zeros(NODES, np.int32)
    numbers[nodes] = np.arange(len(nodes))
    tastes, everyone = numbers[own.leaves], np.zeros(len(nodes), np.int32)
    levels = [_Level(everyone, everyone), _Level(families, family_nodes), _Level(numbers[nodes], nodes)]

    least, share = max(k, int(own.lengths.sum()) // _MOST_HOLDINGS), rows.engine.share
    by_item = rows.exchange(rows.count, partial(_send, share(tastes), rows.count))
    *holdings, held = join(by_item.collect(partial(_holdings, own.name, levels, share(own.item_keys), least, noise)))
    totals = np.bincount(held.items, held.counts, len(own.items))
    order = np.argsort(-totals, kind="stable")
    ranks = np.argsort(order).astype(np.int32)
    holdings = [level._replace(items=ranks[level.items]) for level in holdings]
    return ListFacts(
        items=own.items.take(order[: np.count_nonzero(totals)]),
        longest=own.longest,
        tastes=_tastes(own, tastes, nodes, families, k, noise),
        holdings=[take(level, np.argsort(pair_keys(level.groups, level.items))) for level in holdings],
        pairs=_pairs(own, order, totals, columns, k, noise),
    )
