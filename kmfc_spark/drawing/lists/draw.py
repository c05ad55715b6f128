"""Each node's lists. A shard's nodes are a random sample, so each shard draws its share of every count by itself."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.holders import cell_columns, count_pairs
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.drawing.lists.dealing import Hands, deal
from kmfc_spark.drawing.lists.trading import Lists, Table, trade
from kmfc_spark.drawing.values import DrawnValues, jittered
from kmfc_spark.facts.columns import ColumnFacts
from kmfc_spark.facts.facts import Facts
from kmfc_spark.facts.lists import LENGTH_STEPS, Holdings, ListFacts, Tastes
from kmfc_spark.facts.noise import SPREAD
from kmfc_spark.spark.shards import Shards, Shared

# Sweeps for up to this many entries, which take a second or two. Larger lists have fuller counts, and need fewer.
_SWEEPS, _LEAST_SWEEPS, _ENTRIES_FOR_ALL_SWEEPS = 30, 2, 200_000


class DrawnNodes(NamedTuple):
    values: DrawnValues
    lists: list[pa.Array]  # by list: each node's sorted items


class _Drawing(NamedTuple):
    """A list's facts, with the large ones sent to each executor once."""

    letters: Shared  # the items' sorted names in UTF-8, end to end
    name_offsets: Shared
    places: Shared  # by item: that of its name
    longest: int
    tastes: Tastes
    holdings: list[list[Shared]]
    pairs: Shared
    sweeps: int
    chance: Chance


def _rounded(counts: Array, generator: np.random.Generator) -> Array:
    """Each up or down at random, so that every run of them keeps its sum to within one."""
    return np.diff(np.floor(np.append(0, np.cumsum(counts)) + generator.random())).astype(np.int64)


def _taste_sizes(tastes: Tastes, family_sizes: Array, generator: np.random.Generator) -> Array:
    people = tastes.people + 1e-6
    shares = people / np.bincount(tastes.families, people)[tastes.families]
    # Away from 0 and 1, so that no error of rounding moves a node to another family.
    ends = np.floor(np.cumsum(shares * family_sizes[tastes.families]) + generator.uniform(0.01, 0.99))
    return np.diff(ends, prepend=0).astype(np.int64)


def _lengths(tastes: Tastes, sizes: Array, entries: Array, longest: int, generator: np.random.Generator) -> Array:
    """By list: drawn from its taste's bands, and stretched to make room for its taste's `entries`."""
    shares = tastes.lengths + 1e-6 * (LENGTH_STEPS == 1)
    wanted = _rounded((shares / shares.sum(axis=1)[:, None] * sizes[:, None]).ravel(), generator)
    bands = np.resize(np.repeat(np.arange(len(wanted)) % len(LENGTH_STEPS), wanted), sizes.sum())
    lengths = generator.integers(LENGTH_STEPS[bands], np.append(LENGTH_STEPS[1:], LENGTH_STEPS[-1] + 1)[bands]) * 1.0
    owners, most = np.repeat(np.arange(len(sizes)), sizes), LENGTH_STEPS[tastes.lengths.any(axis=0)].max(initial=1)
    for _ in range(4):
        stretches = entries / np.maximum(np.bincount(owners, lengths, len(sizes)), 1)
        lengths = (lengths * stretches[owners]).clip(lengths > 0, min(longest, most * 5 // 4))
    return np.minimum(_rounded(lengths, generator), longest)


def _deal(drawing: _Drawing, sizes: Array, chance: Chance) -> Hands:
    """Lists for tastes of these sizes."""
    tastes, generator, state = drawing.tastes, chance.generator("copies"), chance.state("deal")
    entries = tastes.entries * sizes / np.maximum(tastes.people, 1)
    lengths = _lengths(tastes, sizes, entries, drawing.longest, generator)
    hands = Hands(offsets_of(lengths), np.zeros(len(lengths), np.int32), np.full(lengths.sum(), -1, np.int32))
    for groups, shared in zip((np.arange(len(sizes)), tastes.families, 0 * sizes), drawing.holdings, strict=True):
        held, nodes = Holdings(*(part.value for part in shared)), np.bincount(groups, sizes).astype(np.int64)
        copies = _rounded(
            held.counts * (nodes / np.maximum(np.bincount(groups, tastes.people), 1))[held.groups], generator
        )
        deal(hands, offsets_of(nodes), held.groups, held.items, copies, state)
    return Hands(offsets_of(hands.filled), hands.filled, hands.items[hands.items >= 0])


def _draw(drawing: _Drawing, families: Array, cells: Array, widths: Array, shard: int) -> pa.Array:
    tastes, chance = drawing.tastes, drawing.chance.given(shard)
    family_sizes = np.bincount(families, minlength=tastes.families[-1] + 1)
    sizes = _taste_sizes(tastes, family_sizes, chance.generator("tastes"))
    hands, nodes = _deal(drawing, sizes, chance), chance.shuffled_within(families, "nodes")

    targets, places = drawing.pairs.value * len(nodes) / max(tastes.people.sum(), 1), drawing.places.value
    lists = Lists(hands.offsets, hands.items, nodes, cell_columns(cells, widths, len(targets)))
    counts = count_pairs(lists.offsets, lists.items, lists.columns[nodes], *targets.shape)
    table = Table((counts - targets).astype(np.float32), (1 / (targets + SPREAD**2)).astype(np.float32))
    trade(lists, table, offsets_of(sizes), offsets_of(family_sizes), len(places), drawing.sweeps, chance.state("trade"))

    owners, items = split_keys(np.sort(pair_keys(np.repeat(nodes, hands.filled), places[lists.items])))
    offsets = offsets_of(np.bincount(owners, minlength=len(nodes))).astype(np.int32)
    names = pa.StringArray.from_buffers(
        len(places), *map(pa.py_buffer, (drawing.name_offsets.value, drawing.letters.value))
    )
    return pa.ListArray.from_arrays(offsets, names.take(items))


def _with_lists(drawings: list[_Drawing], columns: ColumnFacts, shard: int, own: DrawnValues) -> DrawnNodes:
    if not drawings:
        return DrawnNodes(own, [])
    scales = [columns.listed[column] for column in columns.mixed]
    widths, families = np.array([len(scale.cell_keys) for scale in scales]), own.codes[-len(drawings) :]
    return DrawnNodes(
        own, [_draw(*pair, own.mixed_cells, widths, shard) for pair in zip(drawings, families, strict=True)]
    )


def _drawing(facts: Facts, own: ListFacts, chance: Chance, effort: float) -> _Drawing:
    share, holdings, pairs = facts.rows.engine.share, own.holdings, own.pairs
    if facts.is_old.any():
        holdings = [held._replace(counts=jittered(held.counts, chance.given(at))) for at, held in enumerate(holdings)]
        pairs = jittered(pairs, chance)
        pairs[:, : len(pairs)] = np.triu(pairs[:, : len(pairs)]) + np.triu(pairs[:, : len(pairs)], 1).T
    order, entries = np.asarray(pc.sort_indices(own.items)), max(own.tastes.entries.sum(), 1)
    sweeps = max(_LEAST_SWEEPS, _SWEEPS * np.sqrt(min(1.0, _ENTRIES_FOR_ALL_SWEEPS / entries))) * effort
    names = own.items.take(order).cast(pa.binary()).to_pylist()
    return _Drawing(
        letters=share(np.frombuffer(b"".join(names), np.uint8)),
        name_offsets=share(offsets_of(np.array([len(name) for name in names])).astype(np.int32)),
        places=share(np.argsort(order).astype(np.int32)),
        longest=own.longest,
        tastes=own.tastes,
        holdings=[list(map(share, held)) for held in holdings],
        pairs=share(pairs),
        sweeps=max(round(sweeps), 1),
        chance=chance,
    )


def draw_lists(facts: Facts, values: Shards[DrawnValues], chance: Chance, effort: float) -> Shards[DrawnNodes]:
    """Lazy. The last of the values' columns hold the nodes' families, one for each list."""
    drawings = [_drawing(facts, own, chance.given("list", at), effort) for at, own in enumerate(facts.lists)]
    return values.map(partial(_with_lists, drawings, facts.columns))
