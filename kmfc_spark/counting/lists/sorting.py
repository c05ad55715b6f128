"""Trims the lists and sorts their people into tastes. Each list's families become a column of the graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import Rows, row_nodes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Int16s, Int32s
from kmfc_spark.columns.profile import Listed, Values
from kmfc_spark.counting.lists import tastes
from kmfc_spark.counting.lists.tastes import Split, Tree
from kmfc_spark.counting.scales import label_keys
from kmfc_spark.facts.lists import LENGTH_STEPS
from kmfc_spark.facts.noise import Noise
from kmfc_spark.graph.entries import PackedList
from kmfc_spark.graph.groups import least_group_size
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import People
from kmfc_spark.input.snapshot import Column
from kmfc_spark.spark.shards import Shards, Shared, join

# The longest lists are cut: those of k people, or of this share if that is more.
_CUT_SHARE = 0.005
# The tree is fitted to this much, which takes a few seconds.
_SAMPLE_PEOPLE, _SAMPLE_ENTRIES = 100_000, 1_500_000


class SortedList(NamedTuple):
    """No fact."""

    name: str
    rows: Shards[Rows]  # without rare items, and cut to `longest`
    items: pa.Array
    item_keys: Array  # what identifies each item in every release
    longest: int
    lengths: Array  # by person
    leaves: Array  # by person: their taste, as a node of the tree
    splits: list[Split]


class _Trimming(NamedTuple):
    codes: Shared  # by item of the input: its place among those with k holders, or -1
    item_keys: Shared
    hashes: Shared
    longest: int
    noise: Noise


class _Sample(NamedTuple):
    lengths: Int32s
    items: Int32s


class _Sorted(NamedTuple):
    lengths: Int32s
    leaves: Int16s


def longest_kept(lengths: Array, k: int) -> int:
    """A round length that at least k people's lists reach."""
    cut = max(k, int(_CUT_SHARE * np.count_nonzero(lengths)))
    reached = np.sort(lengths)[-cut] if cut <= len(lengths) else 0
    return int(LENGTH_STEPS[np.searchsorted(LENGTH_STEPS, reached, "right") - 1])


def _trim(trimming: _Trimming, _: int, rows: Rows) -> Rows:
    items, count = trimming.codes.value[rows.neighbours], len(rows.offsets) - 1
    people, items = row_nodes(rows)[items >= 0], items[items >= 0]
    lengths = np.bincount(people - rows.first, minlength=count)
    long = np.flatnonzero(np.repeat(lengths > trimming.longest, lengths))
    # A long list keeps the same items in every release.
    lots = trimming.noise.normal(
        "kept items", trimming.hashes.value[people[long]], trimming.item_keys.value[items[long]]
    )
    places = long - offsets_of(lengths)[people[long] - rows.first]
    dropped = long[np.lexsort((lots, people[long]))][places >= trimming.longest]
    return Rows(rows.first, offsets_of(np.minimum(lengths, trimming.longest)), np.delete(items, dropped), rows.weights)


def _sample(share: float, _: int, rows: Rows) -> _Sample:
    # People are in the order of their hashes, so the first are as good as any.
    offsets = rows.offsets[: 1 + round(share * (len(rows.offsets) - 1))]
    return _Sample(np.diff(offsets), rows.neighbours[: offsets[-1]])


def _sort(tree: Sequence[Shared], _: int, rows: Rows) -> _Sorted:
    return _Sorted(np.diff(rows.offsets), tastes.leaves_of(rows, Tree(*(part.value for part in tree))))


def _sort_list(graph: PackedGraph, packed: PackedList, splits: list[Split] | None, k: int, noise: Noise) -> SortedList:
    share, is_named, least = graph.engine.share, packed.items.counts[:-1] >= k, least_group_size(k)
    items, longest = packed.items.texts.filter(is_named), longest_kept(packed.lengths, k)
    keys, codes = label_keys(items), np.where(is_named, np.cumsum(is_named) - 1, -1).astype(np.int32)
    rows = packed.rows.map(partial(_trim, _Trimming(share(codes), share(keys), graph.hashes, longest, noise)))
    if not splits:
        part = min(1.0, _SAMPLE_PEOPLE / graph.node_count, _SAMPLE_ENTRIES / max(packed.lengths.sum(), 1))
        lengths, held = join(rows.collect(partial(_sample, part)))
        sample = Rows(0, offsets_of(lengths), held, np.zeros(0))
        splits = tastes.fit_splits(sample, items, k, least, noise.normal("first direction", keys))
    tree = tastes.tree_of(splits, items)
    found = join(rows.collect(partial(_sort, list(map(share, tree)))))
    # In a series a taste may shrink to half, so that one leaver does not end it.
    if pruned := tastes.without_small_tastes(tree, found.leaves, least // 2):
        found = join(rows.collect(partial(_sort, list(map(share, pruned)))))
    return SortedList(packed.name, rows, items, keys, longest, found.lengths, found.leaves, splits)


def _with_columns(families: Shared, _: int, people: People) -> People:
    own = families.value[people.first : people.first + len(people.codes)]
    return people._replace(codes=np.hstack((people.codes, own), dtype=np.int32))


def sort_lists(
    graph: PackedGraph, earlier: Mapping[str, list[Split]], k: int, noise: Noise
) -> tuple[PackedGraph, list[SortedList]]:
    """The graph gets a last synthetic column for each list, of its name. `earlier` has the series' trees."""
    lists = [_sort_list(graph, packed, earlier.get(packed.name), k, noise) for packed in graph.lists]
    if not lists:
        return graph, lists
    columns, codes = [], []
    for own in lists:
        families = tastes.families_of(own.splits)[own.leaves]
        nodes, ranks, counts = np.unique(families, return_inverse=True, return_counts=True)
        values = Values(pa.array([f"{node:04d}" for node in nodes]), np.zeros(0), np.append(counts, 0))
        columns.append(Listed(Column(own.name, "categorical"), pa.string(), values))
        codes.append(ranks.astype(np.int8))
    people = graph.people.map(partial(_with_columns, graph.engine.share(np.column_stack(codes))))
    profile = graph.profile._replace(synthetic=[*graph.profile.synthetic, *columns])
    return replace(graph, people=people, profile=profile), lists
