"""L, T and the limits on edits, for one sensitive column in one bucket of clusters."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.audit.distributions import Domain, Histograms, changed_cells, distance, entropy, head_and_tail
from kmfc_spark.audit.findings import TOLERANCE, Findings
from kmfc_spark.release.manifest import Promise, Role


class SensitiveColumn(NamedTuple):
    role: Role
    domain: Domain
    reference_rows: int
    input_rows: int
    is_later_release: bool

    def from_reference(self, histograms: Histograms) -> np.ndarray:
        return distance(histograms, self.domain.reference, self.reference_rows, self.role.kind != "categorical")

    def from_input(self, histograms: Histograms) -> np.ndarray:
        return distance(histograms, self.domain.true, self.input_rows, self.role.kind != "categorical")


def check_published(column: SensitiveColumn, published: Histograms, promise: Promise, findings: Findings) -> None:
    name = column.role.name
    _check_diversity(name, published, promise, findings)
    distances = column.from_reference(published)
    findings.note_most(("t", name), distances)
    _check_closeness(name, distances, "first release" if column.is_later_release else "release", promise, findings)


def check_truth(
    column: SensitiveColumn, published: Histograms, true: Histograms, promise: Promise, findings: Findings
) -> None:
    """`true` is of each cluster's real members."""
    name = column.role.name
    findings.note_least(("true_l", name), true.distinct)
    findings.note_most(("true_t", name), column.from_input(true))
    edits = changed_cells(published, true)
    findings.totals["edited_cells", name] += edits.sum()
    if column.is_later_release:
        # Its values were fixed, under the rules below, against the input of an earlier day.
        return
    distances = column.from_input(published)
    findings.note_most(("t_against_input", name), distances)
    _check_closeness(name, distances, "input", promise, findings)
    if promise.max_edited < 1:
        findings.fault(f"Edits: clusters with more than one falsified cell of {name!r}", edits > 1)
        findings.fault(
            f"Edits: clusters where an edit hides that the true values of {name!r} are all the same",
            (edits > 0) & (true.distinct < 2),
        )


def _check_closeness(name: str, distances: np.ndarray, table: str, promise: Promise, findings: Findings) -> None:
    t = promise.t[name]
    findings.fault(
        f"T: clusters further than {t} from the {table}'s distribution of {name!r}", distances > t + TOLERANCE
    )


def _check_diversity(name: str, histograms: Histograms, promise: Promise, findings: Findings) -> None:
    l = promise.l
    findings.note_least(("l", name), histograms.distinct)
    findings.fault(f"L: clusters with fewer than {l} distinct values of {name!r}", histograms.distinct < l)
    if promise.diversity == "entropy":
        entropies = entropy(histograms)
        findings.note_least(("entropy_l", name), np.exp(entropies))
        findings.fault(f"L: clusters whose entropy of {name!r} is below log {l}", entropies < np.log(l) - TOLERANCE)
    elif promise.diversity == "recursive":
        head, tail = head_and_tail(histograms, l)
        findings.note_most(("c", name), head[tail > 0] / tail[tail > 0])
        # The inequality is strict and the counts are whole, so a tolerance would only let equality through.
        findings.fault(
            f"L: clusters that are not recursively ({promise.c:g}, {l})-diverse in {name!r}", head >= promise.c * tail
        )
