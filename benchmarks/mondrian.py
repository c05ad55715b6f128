"""Median-cut Mondrian (LeFevre, DeWitt and Ramakrishnan), the baseline for NCP.

    python -m benchmarks.mondrian DATA/amherst/job.toml ...

It keeps the job's k, l, t and gain, and falsifies nothing. It cuts on degree as well, because a release must make
a cluster's degrees equal, but degree does not count toward NCP. Its ranges are rounded and its rare values pooled
like the product's. It uses no hierarchies.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cases import load_case
from benchmarks.losses import Loss, Packed, packed, published_loss
from benchmarks.variants import print_table, search
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules.diversity import Rules, breaches
from kmfc_spark.rules.feasibility import rules_for


class Dimension(NamedTuple):
    """Numbers with NaN where missing, or a category's codes, where missing is one more."""

    values: np.ndarray
    categorical: bool

    def spread(self, rows: np.ndarray | slice) -> float:
        values = self.values[rows]
        if self.categorical:
            return len(np.unique(values)) - 1
        return float(np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values)))


def mondrian_loss(data: Packed, privacy: Privacy) -> Loss:
    dimensions = [
        Dimension(np.append(domain.values.numbers, np.nan)[ranks], False)
        if domain.ordered
        else Dimension(domain.published[ranks].astype(float), True)
        for domain, ranks in zip(data.columns.quasi_identifiers, data.ranks.T, strict=False)
    ]
    dimensions.append(Dimension(data.graph.degrees.astype(float), False))
    sensitive, labels = data.columns.sensitive_codes(data.ranks), np.zeros(len(data.ranks), int)
    for label, rows in enumerate(mondrian(dimensions, sensitive, rules_for(data.columns, privacy), privacy.k)):
        labels[rows] = label
    return published_loss(data, labels, privacy.k)


def mondrian_ncp(job_path: str | Path) -> float:
    case = load_case(job_path)
    if case.job.nodes is None or case.job.nodes.hierarchies:
        raise ValueError("This baseline needs a job with nodes and no hierarchies.")
    return mondrian_loss(packed(case), case.job.privacy).ncp


def mondrian(dimensions: list[Dimension], sensitive: np.ndarray, rules: Rules, k: int) -> list[np.ndarray]:
    """Cut each group at the median of its widest dimension that leaves the promise kept on both sides."""
    count = len(dimensions[0].values)
    wholes = np.array([dimension.spread(slice(None)) or 1 for dimension in dimensions])

    def allowed(rows: np.ndarray, is_left: np.ndarray) -> bool:
        sizes = np.bincount(is_left, minlength=2)
        return sizes.min() >= k and not breaches(rules, sensitive[:, rows[np.argsort(is_left)]], sizes).any()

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
        is_left = cut(rows) if len(rows) >= 2 * k else None
        if is_left is None:
            groups.append(rows)
        else:
            pending += [rows[is_left], rows[~is_left]]
    return groups


def _rows(paths: list[str]) -> Iterator[list[str]]:
    for path in paths:
        case = load_case(path)
        data, privacy = packed(case), case.job.privacy
        theirs, ours = mondrian_loss(data, privacy), published_loss(data, search(data, case.job, 0)[0], privacy.k)
        yield [Path(path).parent.name, *(f"{loss:.4f}" for loss in (ours.ncp, theirs.ncp, ours.search, theirs.search))]


if __name__ == "__main__":
    print_table("Beside Mondrian", ["Data", "NCP", "Mondrian's", "loss.search", "Mondrian's"], _rows(sys.argv[1:]))
