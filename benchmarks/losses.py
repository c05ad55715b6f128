"""The losses that any grouping would have once its ranges are rounded and its rare values pooled, with no JVM.

The definitions follow the verifier's. Hierarchies are not covered.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import entropy

from benchmarks.in_memory import Case, pack_case
from kmfc_spark.columns.domains import Columns, Domain, columns_of
from kmfc_spark.columns.ranges import round_ranges
from kmfc_spark.facts.clusters import MOST_SET_VALUES
from kmfc_spark.graph.pack import PackedGraph


class Packed(NamedTuple):
    graph: PackedGraph
    columns: Columns
    ranks: np.ndarray  # (people, listed columns)


class Loss(NamedTuple):
    ncp: float
    search: float


def packed(case: Case) -> Packed:
    graph = pack_case(case)
    ranks = np.concatenate([graph.people.value_of(shard).codes for shard in range(graph.people.count)])
    return Packed(graph, columns_of(graph.profile, case.job.privacy.k), ranks)


def input_rows(data: Packed) -> np.ndarray:
    """Each person's row in the case."""
    shards = data.graph.attributes
    return np.concatenate([shards.value_of(shard).source_ids.cast("int64") for shard in range(shards.count)])


def _range_losses(domain: Domain, ranks: np.ndarray, labels: np.ndarray, k: int) -> tuple[float, float]:
    numbers, counts = domain.values.numbers, domain.values.counts[:-1]
    if len(numbers) < 2:
        return 0.0, 0.0
    is_known = ranks < len(numbers)
    ends = pd.DataFrame({"low": ranks, "high": np.where(is_known, ranks, -1)}).groupby(labels)
    lows, highs = round_ranges(ends["low"].min().to_numpy(), ends["high"].max().to_numpy(), domain, k)
    has_end = ~(np.isnan(lows) & np.isnan(highs))[labels]
    lows, highs = np.fmax(lows, numbers[0])[labels], np.fmin(highs, numbers[-1])[labels]
    below = np.append(0, np.cumsum(counts))
    covered = below[np.searchsorted(numbers, highs, "right")] - below[np.searchsorted(numbers, lows)]
    ncp = np.mean((highs - lows) * (has_end | is_known)) / (numbers[-1] - numbers[0])
    return ncp, np.mean(covered[is_known] - counts[ranks[is_known]]) / counts.sum()


def _set_losses(domain: Domain, ranks: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    codes, distinct = domain.published[ranks], np.count_nonzero(domain.values.counts)
    owners, listed = np.divmod(np.unique(labels * len(domain.counts) + codes), len(domain.counts))
    is_long = np.bincount(owners) > MOST_SET_VALUES
    values_under = np.bincount(domain.published, domain.values.counts > 0, len(domain.counts))
    values = np.where(is_long, distinct, np.bincount(owners, values_under[listed]))
    people = np.where(is_long, len(ranks), np.bincount(owners, domain.counts[listed]))
    logs = np.log(people[labels] / domain.counts[codes])
    return (values[labels].mean() - 1) / max(distinct - 1, 1), logs.mean() / (entropy(domain.counts) or 1)


def published_loss(data: Packed, labels: np.ndarray, k: int) -> Loss:
    """`labels` gives each person's cluster, numbered from 0. A cluster's degree is its members' rounded mean."""
    labels, degrees = labels.astype(np.int64), data.graph.degrees
    both = [
        _range_losses(domain, ranks, labels, k) if domain.ordered else _set_losses(domain, ranks, labels)
        for domain, ranks in zip(data.columns.quasi_identifiers, data.ranks.T, strict=False)
    ]
    ncps, losses = (list(part) for part in zip(*both, strict=True))
    if degrees.any():
        targets = np.floor(np.bincount(labels, degrees) / np.bincount(labels) + 0.5)
        losses.append(np.abs(targets[labels] - degrees).sum() / degrees.sum())
    return Loss(float(np.mean(ncps)), float(np.sqrt(np.mean(np.square(losses)))))
