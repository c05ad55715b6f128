"""Median-cut Mondrian (LeFevre, DeWitt and Ramakrishnan), the baseline for NCP.

    python -m benchmarks.mondrian DATA/amherst/job.toml ...

It keeps the job's k, distinct l and t, and falsifies nothing. It cuts on degree as well, because a release must make
a cluster's degrees equal, but degree does not count toward its NCP. It uses no hierarchies.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.cases import load_case
from benchmarks.variants import degrees_of
from kmfc_spark.audit.arrays import Clusters
from kmfc_spark.audit.distributions import Histograms, distance
from kmfc_spark.audit.findings import TOLERANCE
from kmfc_spark.job.settings import Kind, Privacy


class Dimension(NamedTuple):
    """Numbers with NaN where missing, or a category's codes, where missing is one more."""

    values: np.ndarray
    categorical: bool

    def spread(self, rows: np.ndarray | slice) -> float:
        values = self.values[rows]
        if self.categorical:
            return len(np.unique(values)) - 1
        return float(np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values)))


class Sensitive(NamedTuple):
    """Each row's rank among the known values, or -1."""

    ranks: np.ndarray
    ordered: bool
    t: float


def mondrian_ncp(job_path: str | Path) -> float:
    case = load_case(job_path)
    roles, privacy = case.job.nodes, case.job.privacy
    if roles is None or roles.hierarchies or privacy.diversity != "distinct":
        raise ValueError("This baseline needs a job with nodes, distinct l-diversity and no hierarchies.")
    columns = [_dimension(case.columns[name], kind) for name, kind in roles.quasi_identifiers.items()]
    sensitive = [
        Sensitive(_ranks(case.columns[name]), kind != "categorical", privacy.t_for(name, kind))
        for name, kind in roles.sensitive.items()
    ]
    degree = [] if case.edges is None else [Dimension(degrees_of(case).astype(float), False)]
    return ncp(columns, mondrian(columns + degree, sensitive, privacy))


def mondrian(dimensions: list[Dimension], sensitive: list[Sensitive], privacy: Privacy) -> list[np.ndarray]:
    """Cut each group at the median of its widest dimension that leaves the promise kept on both sides."""
    count = len(dimensions[0].values)
    wholes = np.array([dimension.spread(slice(None)) or 1 for dimension in dimensions])
    overall = [np.bincount(column.ranks[column.ranks >= 0]) for column in sensitive]

    def allowed(rows: np.ndarray, is_left: np.ndarray) -> bool:
        if min(is_left.sum(), (~is_left).sum()) < privacy.k:
            return False
        sides = Clusters.of_sorted(np.sort(is_left))
        for column, counts in zip(sensitive, overall, strict=True):
            histograms = Histograms.of(column.ranks[rows[np.argsort(is_left)]], sides)
            if histograms.distinct.min() < privacy.l:
                return False
            if distance(histograms, counts, count, column.ordered).max() > column.t + TOLERANCE:
                return False
        return True

    def cut(rows: np.ndarray) -> np.ndarray | None:
        widths = np.array([dimension.spread(rows) for dimension in dimensions]) / wholes
        for number in np.argsort(-widths, kind="stable")[: np.count_nonzero(widths)]:
            values = np.nan_to_num(dimensions[number].values[rows], nan=-np.inf)
            median = np.sort(values)[len(rows) // 2]
            # Rows at the median may go to either side. The more even cut is tried first.
            for is_left in sorted((values < median, values <= median), key=lambda side: abs(side.mean() - 0.5)):
                if allowed(rows, is_left):
                    return is_left
        return None

    pending, groups = [np.arange(count)], []
    while pending:
        rows = pending.pop()
        is_left = cut(rows) if len(rows) >= 2 * privacy.k else None
        if is_left is None:
            groups.append(rows)
        else:
            pending += [rows[is_left], rows[~is_left]]
    return groups


def ncp(columns: list[Dimension], groups: list[np.ndarray]) -> float:
    losses = [
        sum(len(rows) * column.spread(rows) for rows in groups) / (column.spread(slice(None)) or 1)
        for column in columns
    ]
    return float(np.mean(losses) / len(columns[0].values))


def _ranks(cells: pa.Array) -> np.ndarray:
    return pd.factorize(cells.to_pandas(), sort=True)[0]


def _dimension(cells: pa.Array, kind: Kind) -> Dimension:
    if kind == "categorical":
        return Dimension(_ranks(cells).astype(float), True)
    return Dimension((cells.cast(pa.int32()) if kind == "date" else cells).to_pandas().to_numpy(float), False)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(f"{mondrian_ncp(path):.4f}  {path}")
