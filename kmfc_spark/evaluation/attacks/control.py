"""The control: hold some people and edges out, and anonymize the rest on the driver.

What an attack gets right about those who were held out, it would get right about any stranger. The rest of its
success is what the release adds (Giomi and others, Anonymeter).
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import edges_between
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Int32Matrix
from kmfc_spark.columns.profile import Profile
from kmfc_spark.errors import JobError
from kmfc_spark.evaluation.alignment import Aligned, align
from kmfc_spark.evaluation.published import of_draft
from kmfc_spark.evaluation.scales import Scale, cells_by_rank
from kmfc_spark.evaluation.sides import Side
from kmfc_spark.graph.pack import PackedGraph, pack_hashed
from kmfc_spark.graph.people import People
from kmfc_spark.input.snapshot import Snapshot
from kmfc_spark.job.settings import Job
from kmfc_spark.report.metrics import Control
from kmfc_spark.secret import Secret
from kmfc_spark.spark.in_memory import MemoryEngine
from kmfc_spark.spark.shards import join

# One core anonymizes this much in some seconds, and it gives the attacks errors of about a point.
MOST_PEOPLE, MOST_EDGE_ENDS, MOST_CELLS = 20_000, 600_000, 2_000_000
PEOPLE_HELD_OUT = 0.2
# More would change the graph that is being judged.
EDGES_HELD_OUT = 0.05
# With fewer people held out, no difference could be told from chance.
FEWEST_HELD_OUT = 10


class Experiment(NamedTuple):
    aligned: Aligned  # the rest, and its release
    nodes: pa.Table  # of that release
    # (people, scales): plain values. Everybody's degree counts the edges to the rest that were not held out.
    inside: Array
    outside: Array
    # (edges, 2), between people of the rest.
    edges_inside: Array
    edges_outside: Array

    @property
    def everybody(self) -> Array:
        return np.concatenate((self.inside, self.outside))


def choose_sample(graph: PackedGraph, communities: Array, random: np.random.Generator) -> Array:
    """Everybody, or else random communities up to the limits, with a random part of the last. Ascending."""
    turns = random.permutation(communities.max() + 1)[communities] + random.random(graph.node_count)
    most = min(MOST_PEOPLE, MOST_CELLS // max(len(graph.profile.listed), 1), graph.node_count)
    first = np.argpartition(turns, most - 1)[:most]
    first = first[np.argsort(turns[first])]
    return np.sort(first[np.cumsum(graph.degrees[first]) <= MOST_EDGE_ENDS])


def hold_out(whole: Side, scales: list[Scale], sample: Array, job: Job, random: np.random.Generator) -> Experiment:
    """Raises a KmfcError where the rest cannot keep the job's promise."""
    # Here, so that executors, which import this file, need not load every step.
    from kmfc_spark.pipeline import draft_release

    graph, held_out = whole.graph, round(PEOPLE_HELD_OUT * len(sample))
    if held_out < FEWEST_HELD_OUT:
        raise JobError("there are too few people to hold some out")
    is_inside = random.permutation(len(sample)) >= held_out
    codes = join(graph.people.collect(partial(_codes_of, sample)))
    cells = [cells_by_rank(listed).take(ranks) for listed, ranks in zip(graph.profile.listed, codes.T, strict=True)]
    edges, weights = _edges_within(whole, sample)
    is_hidden, is_within = random.random(len(edges)) < EDGES_HELD_OUT, is_inside[edges].all(axis=1)
    visible, kept = edges[~is_hidden], is_within & ~is_hidden
    degrees = np.bincount(visible[is_inside[visible[:, ::-1]]], minlength=len(sample))

    hashes = graph.hashes.value[sample]
    # The second hash serves a series alone.
    people = [hashes, hashes, pa.array(sample).cast(pa.string()), *cells]
    nodes = pa.table(people, [f"c{position}" for position in range(len(people))]).filter(is_inside)
    edge_table = None
    if job.edges is not None:
        ends = {"src": hashes[edges[kept, 0]], "dst": hashes[edges[kept, 1]]}
        edge_table = pa.table(ends | ({"weight": weights[kept]} if graph.weighted else {}))
        job = replace(
            job, edges=replace(job.edges, direction="either", weight=job.edges.weight if graph.weighted else None)
        )
    rest = _packed(graph.profile, nodes, edge_table, job)
    draft = draft_release(rest, job, Secret(random.bytes(32), job, rest.fingerprint), lambda _: nullcontext())

    columns = [degrees if scale.role == "degree" else scale.values_of(cells[scale.position]) for scale in scales]
    values = np.array(columns, np.float64).reshape(len(columns), len(sample)).T
    # People are in the order of their hashes, in the sample as in the rest.
    in_rest = np.cumsum(is_inside) - 1
    return Experiment(
        aligned=align(rest, of_draft(rest, draft), scales),
        nodes=draft.nodes,
        inside=values[is_inside],
        outside=values[~is_inside],
        edges_inside=in_rest[edges[kept]],
        edges_outside=in_rest[edges[is_within & is_hidden]],
    )


def describe_control(graph: PackedGraph, sample: Array, experiment: Experiment | None, problem: str | None) -> Control:
    held_out = len(experiment.outside) if experiment else 0
    return Control(people=len(sample), held_out=held_out, whole_input=len(sample) == graph.node_count, problem=problem)


def _packed(profile: Profile, nodes: pa.Table, edges: pa.Table | None, job: Job) -> PackedGraph:
    quasi_identifiers, sensitive, synthetic = (tuple(listed.column for listed in role) for role in profile)
    snapshot = Snapshot(
        nodes=nodes,
        node_count=len(nodes),
        quasi_identifiers=quasi_identifiers,
        sensitive=sensitive,
        synthetic=synthetic,
        edges=edges,
        edge_rows=0 if edges is None else len(edges),
        locate_dangling=str,
        dropped_columns=(),
        counts={},
    )
    return pack_hashed(MemoryEngine(), nodes, nodes.schema, edges, snapshot, job)


def _codes_of(sample: Array, _: int, people: People) -> Int32Matrix:
    rows = sample - people.first
    return people.codes[rows[(rows >= 0) & (rows < len(people.codes))]]


def _edges_within(whole: Side, sample: Array) -> tuple[Array, Array]:
    """Between places in the sample, with their weights."""
    if whole.links is None:
        return np.zeros((0, 2), np.int32), np.zeros(0)
    rows = whole.links_of(sample).rows
    places = np.full(whole.graph.node_count, len(sample), np.int32)
    places[sample] = np.arange(len(sample))
    # All who are not in the sample share one place, which is no vertex.
    return edges_between(rows._replace(neighbours=places[rows.neighbours]), np.append(np.arange(len(sample)), -1))
