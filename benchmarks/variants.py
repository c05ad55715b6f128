"""What the papers' experiments share: the real stages with one step swapped out, and the edits that a release made."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from unittest import mock

import numpy as np
import pyarrow as pa

from benchmarks.in_memory import Case, Released
from benchmarks.losses import Packed
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.clustering import cluster_block
from kmfc_spark.clustering.annealing.anneal import Annealed
from kmfc_spark.clustering.find import Clustering, find_clusters
from kmfc_spark.job.settings import Job
from kmfc_spark.rules.feasibility import rules_for

# KMFC-GWO keeps the real edges, edits any number of cells, and has no limit on gain.
PAPER = ("privacy.structure=edit", "privacy.max_edited=1", "privacy.max_gain=1")


def swap(step: str, replacement: object) -> AbstractContextManager[object]:
    """Replace a step of the clustering of a block. It fails if there is no such step."""
    return mock.patch.object(cluster_block, step, replacement)


def without_annealing() -> AbstractContextManager[object]:
    return swap("anneal", lambda block, start, *_: Annealed(start.labels, True, 0 * block.column_prices, []))


def pooled(cells: pa.Array, k: int) -> list[str | None]:
    """A sensitive category as it may be published."""
    holders = Counter(cells.to_pylist())
    return [cell if cell is None or holders[cell] >= k else "*" for cell in cells.to_pylist()]


def edge_keys(edges: np.ndarray) -> np.ndarray:
    """One number for each edge of the simple graph."""
    ends = np.sort(edges[edges[:, 0] != edges[:, 1]]).astype(np.int64)
    return np.unique(ends[:, 0] << 32 | ends[:, 1])


def degrees_of(case: Case) -> np.ndarray:
    keys = edge_keys(case.edges)
    return np.bincount(np.concatenate([keys >> 32, keys & 0xFFFFFFFF]), minlength=case.node_count)


def edge_changes(case: Case, released: Released) -> tuple[int, float]:
    """Edges added plus removed, and the share of published edges that are real."""
    true, published = edge_keys(case.edges), edge_keys(released.edges)
    kept = len(np.intersect1d(true, published, assume_unique=True))
    return len(true) + len(published) - 2 * kept, kept / len(published)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def search(data: Packed, job: Job, key: int) -> tuple[np.ndarray, Clustering]:
    """The product's search alone: each person's cluster, and all that it found."""
    rules, chance = rules_for(data.columns, job.privacy), Chance(b"%d" % key)
    found = find_clusters(data.graph, data.columns, rules, job, chance, lambda _: nullcontext())
    return np.repeat(np.arange(len(found.sizes)), found.sizes)[np.argsort(found.collect_people())], found
