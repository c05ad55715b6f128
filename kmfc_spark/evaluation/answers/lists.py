"""What the made-up lists keep. Each list is read as one long, with a bit for each of the input's commonest items."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.adjacency import Rows, row_nodes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Float64s, Int64s
from kmfc_spark.evaluation.alignment import Aligned
from kmfc_spark.evaluation.answers.verdicts import answer, judge
from kmfc_spark.evaluation.estimates import UNDEFINED, Estimate, sample_mean
from kmfc_spark.evaluation.published import Published, long_columns, selected
from kmfc_spark.graph.entries import PackedList
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.report.metrics import Correlations, ListAnswers, Shares
from kmfc_spark.spark.shards import Shared, join

COMMONEST, CORRELATED = 60, 30
SHARE_TOLERANCE, CORRELATION_TOLERANCE, TENTH = 0.01, 0.02, 0.1
# Friends' overlap is measured on about this many edges, and items are counted for this many people at a time.
_MOST_EDGES, _PEOPLE_AT_ONCE = 200_000, 100_000


def compare_list(aligned: Aligned, published: Published, own: PackedList) -> ListAnswers:
    graph, holders = aligned.source.graph, own.items.counts[:-1]
    common = np.argsort(-holders, kind="stable")[:COMMONEST]
    bits = np.zeros(len(holders), np.int64)
    bits[common] = 1 << np.arange(len(common))
    source = join(own.rows.collect(partial(_source_bits, graph.engine.share(bits))))
    table = selected(published.nodes, ["id", f"{own.name}_synthetic"])
    _, release, lengths = long_columns(graph, table, partial(_release_bits, own.items.texts.take(common)))

    true, made = (_shares_of_pairs(side) for side in (source, release))
    gap, pairs = float(np.abs(np.diag(true - made)).max()), np.triu_indices(min(len(common), CORRELATED), 1)
    # A second sample of the same people would be about two standard errors off, at worst.
    second_sample = 2 * np.sqrt(np.diag(true) * (1 - np.diag(true)) / len(source)).max()
    found = ListAnswers(
        shares=Shares(largest_gap=gap, verdict=judge(gap, max(SHARE_TOLERANCE, second_sample))),
        length=answer(Estimate(float(own.lengths.mean())), Estimate(float(lengths.mean())), share=TENTH),
    )
    if len(common) > 1:
        gap = float(np.abs(_correlations(true) - _correlations(made))[pairs].mean())
        tolerance = max(CORRELATION_TOLERANCE, 1 / np.sqrt(len(source)))
        found["correlations"] = Correlations(mean_gap=gap, verdict=judge(gap, tolerance))
    if graph.rows is not None:
        overlaps = (_overlap(side.graph, held) for side, held in zip(aligned.sides, (source, release), strict=True))
        found["overlap"] = answer(*overlaps, share=TENTH, method=f"Among the {COMMONEST} commonest items.")
    return found


def _packed(owners: Array, bits: Array, count: int) -> Array:
    packed = np.zeros(count, np.int64)
    np.bitwise_or.at(packed, owners[bits > 0], bits[bits > 0])
    return packed


def _source_bits(bits: Shared, _: int, rows: Rows) -> Int64s:
    return _packed(row_nodes(rows) - rows.first, bits.value[rows.neighbours], len(rows.offsets) - 1)


def _release_bits(common: pa.Array, table: pa.Table) -> list[Array]:
    lists = table[1].combine_chunks()
    places, lengths = np.asarray(pc.index_in(lists.flatten(), common).fill_null(-1), np.int64), lists.value_lengths()
    bits, owners = (1 << places.clip(0)) * (places >= 0), np.repeat(np.arange(len(lists)), lengths)
    return [table[0].to_numpy(), _packed(owners, bits, len(lists)), np.asarray(lengths, np.int64)]


def _unpacked(packed: Array) -> Array:
    return np.unpackbits(packed.astype("<i8").view(np.uint8), bitorder="little").reshape(-1, 64)


def _shares_of_pairs(packed: Array) -> Array:
    together = np.zeros((64, 64))
    for start in range(0, len(packed), _PEOPLE_AT_ONCE):
        held = _unpacked(packed[start : start + _PEOPLE_AT_ONCE]).astype(np.float32)
        together += held.T @ held
    return together / len(packed)


def _correlations(together: Array) -> Array:
    shares = np.diag(together)
    spreads = np.sqrt(shares * (1 - shares)).clip(1e-9)
    return np.asarray((together - np.outer(shares, shares)) / np.outer(spreads, spreads))


def _overlap(graph: PackedGraph, packed: Array) -> Estimate:
    if graph.rows is None or not graph.edge_count:
        return UNDEFINED
    step = 1 + graph.edge_count // _MOST_EDGES
    found = sample_mean(join(graph.rows.collect(partial(_jaccard, graph.engine.share(packed), step))))
    return found._replace(error=0.0) if step == 1 else found


def _jaccard(packed: Shared, step: int, _: int, rows: Rows) -> Float64s:
    near, far = packed.value[row_nodes(rows)[::step]], packed.value[rows.neighbours[::step]]
    return np.asarray(_unpacked(near & far).sum(axis=1) / _unpacked(near | far).sum(axis=1).clip(1))
