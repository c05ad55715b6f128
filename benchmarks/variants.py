"""What the papers' experiments share: the real stages with one step swapped out, and the edits that a release made."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from unittest import mock

import numpy as np

from benchmarks.in_memory import Case, Released
from kmfc_spark.clustering import cluster_block
from kmfc_spark.clustering.annealing.anneal import Annealed


def swap(step: str, replacement: object) -> AbstractContextManager[object]:
    """Replace a step of the clustering of a block. It fails if there is no such step."""
    return mock.patch.object(cluster_block, step, replacement)


def without_annealing() -> AbstractContextManager[object]:
    return swap("anneal", lambda _block, start, *_: Annealed(start.labels, True, []))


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
