"""Tells who is in the data by how close their list is to a published one, with a control of the list alone."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Int32s
from kmfc_spark.evaluation.attacks.control import FEWEST_HELD_OUT, MOST_PEOPLE, PEOPLE_HELD_OUT
from kmfc_spark.evaluation.attacks.success import Attempts, against_held_out
from kmfc_spark.graph.entries import PackedList
from kmfc_spark.graph.pack import PackedGraph, pack_hashed
from kmfc_spark.input.snapshot import ItemList
from kmfc_spark.job.settings import Job
from kmfc_spark.report.metrics import Attack
from kmfc_spark.secret import Secret
from kmfc_spark.spark.in_memory import MemoryEngine
from kmfc_spark.spark.shards import join

# Every target is compared with every made-up list, some at a time.
MOST_ENTRIES, MOST_TARGETS, _AT_ONCE = 500_000, 1_500, 250


def attack_list(graph: PackedGraph, own: PackedList, job: Job, random: np.random.Generator) -> Attack | None:
    """None where there are too few people to hold some out."""
    # People are in the order of their hashes, so the first are as good as any.
    count = int(np.searchsorted(np.cumsum(own.lengths[:MOST_PEOPLE]), MOST_ENTRIES, "right"))
    held_out = round(PEOPLE_HELD_OUT * count)
    if held_out < FEWEST_HELD_OUT or count - held_out < job.privacy.k:
        return None
    items = join(own.rows.collect(partial(_first_items, count)))
    true, order = _matrix(own.lengths[:count], items, own), random.permutation(count)
    inside, targets = true[order[held_out:]], min(held_out, MOST_TARGETS)
    made = _release(graph, inside, own, job, random)
    known = true[np.r_[order[-targets:], order[:targets]]]
    before, after = (_nearest(known, side) for side in (inside, made))
    claimed = after > np.median(after)
    attempts = Attempts(claimed[:targets], after[:targets])
    attack = against_held_out("inference", before[:targets] == 1, attempts, claimed[targets:])
    attack["column"], attack["method"] = own.name, "On a control's release of this list alone."
    return attack


def _first_items(count: int, _: int, rows: Rows) -> Int32s:
    return rows.neighbours[: rows.offsets[np.clip(count - rows.first, 0, len(rows.offsets) - 1)]]


def _matrix(lengths: Array, items: Array, own: PackedList) -> csr_array:
    return csr_array(
        (np.ones(len(items), np.float32), items, offsets_of(lengths)), (len(lengths), len(own.items.texts))
    )


def _release(graph: PackedGraph, held: csr_array, own: PackedList, job: Job, random: np.random.Generator) -> csr_array:
    # Imported late, as the steps bring all of their kernels.
    from kmfc_spark.pipeline import draft_release

    hashes = graph.hashes.value[: held.shape[0]]
    nodes = pa.table([hashes, hashes, pa.array(hashes).cast(pa.string())], ["hash", "values", "source_id"])
    entries = pa.table({"person": np.repeat(hashes, np.diff(held.indptr)), "item": own.items.texts.take(held.indices)})
    alone = {"quasi_identifiers": (), "sensitive": (), "synthetic": (), "edges": None, "edge_rows": 0}
    lists, job = (ItemList(own.name, entries, len(entries)),), replace(job, edges=None)
    snapshot = replace(graph.snapshot, nodes=nodes, node_count=len(nodes), lists=lists, **alone)  # type: ignore[arg-type]
    rest = pack_hashed(MemoryEngine(), nodes, nodes.schema, None, snapshot, job, [entries])
    draft = draft_release(rest, job, Secret(random.bytes(32), job, rest.fingerprint), lambda _: nullcontext())
    made: pa.ChunkedArray = draft.nodes[f"{own.name}_synthetic"]
    return _matrix(np.asarray(pc.list_value_length(made)), own.items.ranks(pc.list_flatten(made)), own)


def _nearest(known: csr_array, seen: csr_array) -> Array:
    """For each known list, its largest Jaccard index with one that is seen. Two empty lists are alike."""
    found, lengths = [], np.diff(seen.indptr)
    for start in range(0, known.shape[0], _AT_ONCE):
        own = known[start : start + _AT_ONCE]
        both = (own @ seen.T).toarray()
        either = np.diff(own.indptr)[:, None] + lengths - both
        found.append(np.where(either > 0, both / either.clip(1), 1).max(axis=1))
    return np.concatenate(found)
