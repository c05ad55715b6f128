"""Runs the real steps on the in-memory engine, for benchmarks and for tests of hundreds of cases."""

import contextlib
import hashlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.graph.pack import pack_hashed
from kmfc_spark.input.snapshot import Column, ItemList, Snapshot
from kmfc_spark.job.settings import Edges, Job, Nodes, Output, Privacy, Search
from kmfc_spark.pipeline import draft_release
from kmfc_spark.secret import Secret
from kmfc_spark.series.past import State
from kmfc_spark.spark.in_memory import MemoryEngine


class Case(NamedTuple):
    """Nodes are numbered from 0. `columns` maps each listed name to an Arrow array; `edges` is (edges, 2) or None."""

    job: Job
    node_count: int
    columns: dict
    edges: np.ndarray | None
    weights: np.ndarray | None = None
    hierarchies: dict | None = None
    ids: np.ndarray | None = None  # who each node is across a series; by default, its number


class Released(NamedTuple):
    """`nodes` has a row for each input row, then the stand-ins; `edges` counts those rows. Held back: all null."""

    nodes: pa.Table
    edges: np.ndarray | None
    draft: object
    run_id: str


def make_case(
    node_count,
    edges=None,
    quasi=None,
    sensitive=None,
    weights=None,
    hierarchies=None,
    search=None,
    synthetic=None,
    direction="either",
    **privacy,
):
    """Columns are lists or arrays; their types give their kinds."""
    columns = {
        name: pa.array(cells) for name, cells in {**(quasi or {}), **(sensitive or {}), **(synthetic or {})}.items()
    }

    def kinds(names):
        known = {pa.string(): "categorical", pa.date32(): "date", pa.list_(pa.string()): "list"}
        return {name: known.get(columns[name].type, "numeric") for name in names or {}}

    job = Job(
        nodes=Nodes(quasi_identifiers=kinds(quasi), sensitive=kinds(sensitive), synthetic=kinds(synthetic)),
        edges=None if edges is None else Edges(weight=None if weights is None else "weight", direction=direction),
        privacy=Privacy(**privacy),
        search=search or Search(),
        output=Output(path="release", private="private"),
    )
    edges = None if edges is None else np.array(edges, np.int64).reshape(-1, 2)
    return Case(job, node_count, columns, edges, weights, hierarchies)


def _hashes(texts):
    return np.frombuffer(b"".join(hashlib.blake2b(str(text).encode(), digest_size=8).digest() for text in texts), "i8")


def hashed_tables(case):
    """The nodes and the edges as `pack_hashed` takes them, and their snapshot."""
    roles = case.job.nodes or Nodes()
    quasi, sensitive, synthetic = (
        tuple(Column(name, kind, (case.hierarchies or {}).get(name)) for name, kind in role.items() if kind != "list")
        for role in (roles.quasi_identifiers, roles.sensitive, roles.synthetic)
    )
    ids, listed = (
        _hashes(range(case.node_count) if case.ids is None else case.ids),
        [case.columns[column.name] for column in quasi + sensitive + synthetic],
    )
    in_rows = [case.columns[column.name].to_pylist() for column in quasi + sensitive]
    content = _hashes(zip([0] * case.node_count, *in_rows, strict=True))
    arrays = [ids, content, pa.array(np.arange(case.node_count)).cast(pa.string()), *listed]
    nodes, edges = pa.table(arrays, [f"c{position}" for position in range(len(arrays))]), None
    if case.edges is not None:
        weights = {} if case.weights is None else {"weight": np.asarray(case.weights, float)}
        edges = pa.table({"src": ids[case.edges[:, 0]], "dst": ids[case.edges[:, 1]], **weights})
    lists = {name: case.columns[name] for name, kind in roles.synthetic.items() if kind == "list"}
    entries = [
        pa.table({"person": ids[np.asarray(pc.list_parent_indices(own))], "item": own.flatten()})
        for own in lists.values()
    ]
    snapshot = Snapshot(
        nodes=None,
        node_count=case.node_count,
        quasi_identifiers=quasi,
        sensitive=sensitive,
        synthetic=synthetic,
        lists=tuple(ItemList(name, table, len(table)) for name, table in zip(lists, entries, strict=True)),
        edges=None,
        edge_rows=0 if edges is None else len(edges),
        locate_dangling=str,
        dropped_columns=(),
        counts={},
    )
    return nodes, edges, snapshot


def pack_case(case):
    nodes, edges, snapshot = hashed_tables(case)
    return pack_hashed(
        MemoryEngine(), nodes, nodes.schema, edges, snapshot, case.job, [own.entries for own in snapshot.lists]
    )


def release(case, key=b"key", step=lambda _: contextlib.nullcontext(), earlier=None):
    graph = pack_case(case)
    secret = Secret(key, case.job, graph.fingerprint, earlier and earlier.run_id)
    last = earlier and earlier.draft
    state = last and State(last.nodes, last.nodes.column_names, last.people, last.memory)
    draft = draft_release(graph, case.job, secret, step, state)
    published, edges = draft.nodes["id"].to_numpy(), None
    owners = np.full(len(published), -1)
    owners[np.searchsorted(published, draft.mapping["id"].to_numpy())] = draft.mapping["source_id"].cast(pa.int64())
    owners[owners < 0] = case.node_count + np.arange((owners < 0).sum())
    rows = np.full(max(case.node_count, owners.max() + 1), -1)
    rows[owners] = np.arange(len(owners))
    if draft.edges is not None:
        ends = np.column_stack([draft.edges[side].to_numpy() for side in ("src", "dst")])
        edges = owners[np.searchsorted(published, ends)]
    return Released(draft.nodes.take(pa.array(rows, mask=rows < 0)), edges, draft, secret.run_id)
