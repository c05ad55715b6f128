"""Runs the real stages in this process, with lists in place of Spark, so that hundreds of cases need no JVM."""

import contextlib
import hashlib
import pickle
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.draft import draft_release
from kmfc_spark.graph.pack import pack_hashed
from kmfc_spark.input.snapshot import Column, Snapshot
from kmfc_spark.job.settings import Edges, Job, Nodes, Output, Privacy, Search
from kmfc_spark.secret import Secret


def _copy(value):
    return pickle.loads(pickle.dumps(value, protocol=5))


class ListEngine:
    def scatter(self, table, count, route):
        values = [[] for _ in range(count)]
        for shard, payload in route(table) if len(table) else []:
            values[shard].append(payload)
        return ListShards(self, values)

    def meet(self, count, *routes):
        values = [[[] for _ in routes] for _ in range(count)]
        for source, (shards, route) in enumerate(routes):
            for sender, value in enumerate(shards.values):
                for shard, payload in route(sender, _copy(value)):
                    values[shard][source].append(payload)
        return ListShards(self, values)


class ListShards:
    def __init__(self, engine, values):
        self.engine, self.values, self.count = engine, values, len(values)

    def collect(self, function):
        return [function(shard, _copy(value)) for shard, value in enumerate(self.values)]

    def map(self, function):
        return ListShards(self.engine, self.collect(function))

    def exchange(self, count, route):
        return self.engine.meet(count, (self, route)).map(lambda _, inbox: inbox[0])

    def keep(self, function):
        values, summaries = zip(*self.collect(function), strict=True)
        return ListShards(self.engine, values), list(summaries)

    def free(self):
        pass

    def rows(self, function, schema):
        return pa.concat_tables(pa.Table.from_arrays(columns, schema=schema) for columns in self.collect(function))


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
    node_count, edges=None, quasi=None, sensitive=None, weights=None, hierarchies=None, search=None, **privacy
):
    """Columns are lists or arrays; their types give their kinds."""
    columns = {name: pa.array(cells) for name, cells in {**(quasi or {}), **(sensitive or {})}.items()}

    def kinds(names):
        types = {name: columns[name].type for name in names or {}}
        return {
            n: "categorical" if t == pa.string() else "date" if t == pa.date32() else "numeric"
            for n, t in types.items()
        }

    job = Job(
        nodes=Nodes(quasi_identifiers=kinds(quasi), sensitive=kinds(sensitive)),
        edges=None if edges is None else Edges(weight=None if weights is None else "weight"),
        privacy=Privacy(**privacy),
        search=search or Search(),
        output=Output(path="release", private="private"),
    )
    edges = None if edges is None else np.array(edges, np.int64).reshape(-1, 2)
    return Case(job, node_count, columns, edges, weights, hierarchies)


def _hashes(texts):
    return np.frombuffer(b"".join(hashlib.blake2b(str(text).encode(), digest_size=8).digest() for text in texts), "i8")


def pack_case(case):
    roles = case.job.nodes or Nodes()
    quasi, sensitive = (
        tuple(Column(name, kind, (case.hierarchies or {}).get(name)) for name, kind in role.items())
        for role in (roles.quasi_identifiers, roles.sensitive)
    )
    ids, listed = (
        _hashes(range(case.node_count) if case.ids is None else case.ids),
        [case.columns[column.name] for column in quasi + sensitive],
    )
    content = _hashes(zip(ids, *(cells.to_pylist() for cells in listed), strict=True))
    arrays = [ids, content, pa.array(np.arange(case.node_count)).cast(pa.string()), *listed]
    nodes, edges = pa.table(arrays, [f"c{position}" for position in range(len(arrays))]), None
    if case.edges is not None:
        weights = {} if case.weights is None else {"weight": np.asarray(case.weights, float)}
        edges = pa.table({"src": ids[case.edges[:, 0]], "dst": ids[case.edges[:, 1]], **weights})
    snapshot = Snapshot(
        nodes=None,
        node_count=case.node_count,
        quasi_identifiers=quasi,
        sensitive=sensitive,
        edges=None,
        edge_rows=0 if edges is None else len(edges),
        locate_dangling=str,
        dropped_columns=(),
        counts={},
    )
    return pack_hashed(ListEngine(), nodes, edges, nodes.slice(0, 0), snapshot, case.job)


def release(case, key=b"key", step=lambda _: contextlib.nullcontext(), earlier=None):
    graph = pack_case(case)
    secret = Secret(key, case.job, graph.fingerprint, earlier and earlier.run_id)
    draft = draft_release(graph, case.job, secret, step, earlier and earlier.draft.state)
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
