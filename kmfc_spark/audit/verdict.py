"""The judgement of a whole release, from the findings of its buckets."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from kmfc_spark.audit.findings import TOLERANCE, Findings
from kmfc_spark.audit.generalization import Hierarchy, information_loss
from kmfc_spark.audit.series import judge_statement
from kmfc_spark.job.settings import LINK_LIMIT, LINK_WAIVER_DENSITY
from kmfc_spark.release.manifest import Promise


class Truth(NamedTuple):
    """What judging needs of the input, beside the findings."""

    hierarchies: Mapping[str, Hierarchy]
    # None in a series' first release.
    first_edited_cells: int | None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Whether a release keeps its promise. Its lines name columns and counts, never values."""

    failures: tuple[str, ...]
    reached: Mapping[str, Any] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)
    not_checked: tuple[str, ...] = ()
    # From the gate alone. It describes the input, so it is never published.
    loss: Mapping[str, Any] = field(default_factory=dict)
    # The manifest's `series`. It is empty in a first release.
    series: Mapping[str, Any] = field(default_factory=dict)

    @property
    def holds(self) -> bool:
        return not self.failures

    def to_json(self) -> dict[str, Any]:
        lines = {"failures": list(self.failures), "not_checked": list(self.not_checked)}
        series = {name: value for name, value in self.series.items() if name != "reference"}
        return {"holds": self.holds} | asdict(replace(self, series=series)) | lines


def stopped(failures: list[str]) -> Verdict:
    return Verdict(failures=tuple(failures), not_checked=("Everything else, because the tables are malformed.",))


def fault_lines(findings: Findings) -> list[str]:
    return [f"{what}: {count:,}" for what, count in sorted(findings.faults.items())]


def judge(
    promise: Promise, cluster_sizes: np.ndarray, findings: Findings, truth: Truth | None, series: Mapping[str, Any]
) -> Verdict:
    """`truth` is None where the input was not seen."""
    node_count, edge_count = int(cluster_sizes.sum()), int(findings.totals["edges", ""])
    counts = {"nodes": node_count, "edges": edge_count, "clusters": len(cluster_sizes)}
    findings.fault(f"K: clusters with fewer than {promise.k} nodes", cluster_sizes < promise.k)
    reached: dict[str, Any] = {
        "k": int(cluster_sizes.min()),
        "largest_cluster": int(cluster_sizes.max()),
        "l": _by_column(findings.least, "l", promise),
        "t": _by_column(findings.most, "t", promise),
    }
    if promise.diversity == "entropy":
        reached["entropy_l"] = _by_column(findings.least, "entropy_l", promise)
    elif promise.diversity == "recursive":
        reached["c"] = _by_column(findings.most, "c", promise)
    if promise.edges:
        reached |= _judge_links(promise, node_count, edge_count, findings)

    if series:
        judge_statement(series, node_count, findings)
    loss = {}
    if truth is not None:
        _judge_edits(promise, node_count, findings, truth, series)
        _judge_pools(promise, findings)
        loss = _loss(promise, node_count, findings, truth)
    return Verdict(
        failures=(*fault_lines(findings), *_misstatements(promise, counts, reached)),
        reached=reached,
        counts=counts,
        not_checked=tuple(_not_checked(promise, reached, saw_input=truth is not None, is_later=bool(series))),
        loss=loss,
        series=series,
    )


def _by_column(measures: Mapping[tuple[str, str], Any], measure: str, promise: Promise) -> dict[str, Any]:
    # Rounded, so that the manifest does not depend on the order of a sum.
    return {r.name: round(measures[measure, r.name], 12) for r in promise.sensitive if (measure, r.name) in measures}


def _judge_links(promise: Promise, node_count: int, edge_count: int, findings: Findings) -> dict[str, Any]:
    density = edge_count / max(1, node_count * (node_count - 1) // 2)
    if promise.structure != "resample":
        link_limit = "not promised"
    elif density > LINK_WAIVER_DENSITY:
        link_limit = "waived"
    else:
        link_limit = "applies"
        findings.fault(
            f"Links: pairs of clusters, or insides of one, that are over {LINK_LIMIT:.0%} linked",
            findings.totals["dense_pairs", ""],
        )
    return {"density": density, "link_density": findings.most.get(("link_density", ""), 0.0), "link_limit": link_limit}


def _judge_edits(
    promise: Promise, node_count: int, findings: Findings, truth: Truth, series: Mapping[str, Any]
) -> None:
    if truth.first_edited_cells is None:
        allowed, limit = int(promise.max_edited * node_count + TOLERANCE), "max_edited allows"
    else:
        allowed, limit = truth.first_edited_cells + series["stale"], "the first edits and the stale values explain"
    for role in promise.sensitive:
        if (edited := findings.totals["edited_cells", role.name]) > allowed:
            findings.fault(f"Edits: falsified cells of {role.name!r}, where {limit} {allowed:,}", edited)


def _judge_pools(promise: Promise, findings: Findings) -> None:
    needed = min(promise.weight_l, len(findings.tallies["input_weights", ""]))
    findings.fault(
        f"Weights: pools with fewer than {needed} distinct weights",
        sum(pools for distinct, pools in findings.tallies["pool_sizes", ""].items() if distinct < needed),
    )


def _loss(promise: Promise, node_count: int, findings: Findings, truth: Truth) -> dict[str, Any]:
    ncp = {
        role.name: information_loss(role, truth.hierarchies.get(role.name), findings, node_count)
        for role in promise.quasi_identifiers
    }
    edited = {role.name: int(findings.totals["edited_cells", role.name]) for role in promise.sensitive}
    return {
        "ncp": sum(ncp.values()) / max(1, len(ncp)),
        "ncp_by_column": ncp,
        "edited": sum(edited.values()) / max(1, len(edited) * node_count),
        "edited_cells": edited,
        "true_l": _by_column(findings.least, "true_l", promise),
        "true_t": _by_column(findings.most, "true_t", promise),
        "t_against_input": _by_column(findings.most, "t_against_input", promise),
    } | ({} if truth.first_edited_cells is None else {"first_edited_cells": truth.first_edited_cells})


def _misstatements(promise: Promise, counts: Mapping[str, int], reached: Mapping[str, Any]) -> Iterator[str]:
    if promise.stated_counts is not None:
        for name, count in counts.items():
            if (stated := promise.stated_counts.get(name)) != count:
                yield f"Manifest: it states {stated} {name}, and the tables hold {count}"
    if promise.stated_reached is not None:
        # c is left out: it depends on l, and the caller may ask about another l than the manifest's.
        names = [n for n in reached if n != "c" and not _agree(promise.stated_reached.get(n), reached[n])]
        if names:
            yield f"Manifest: what it states as reached is not what the tables show: {', '.join(names)}"


def _agree(stated: Any, found: Any) -> bool:
    if isinstance(found, dict):
        return isinstance(stated, dict) and all(_agree(stated.get(name), value) for name, value in found.items())
    if isinstance(found, float):
        return isinstance(stated, int | float) and abs(stated - found) <= TOLERANCE
    return bool(stated == found)


def _not_checked(promise: Promise, reached: Mapping[str, Any], saw_input: bool, is_later: bool) -> Iterator[str]:
    if reached.get("link_limit") == "waived":
        yield f"The link limit: it is waived, because the graph is over {LINK_WAIVER_DENSITY:.0%} dense."
    elif reached.get("link_limit") == "not promised":
        yield 'Links: structure = "edit" publishes real edges, so one who knows a person\'s friends can find them.'
    if not saw_input:
        if is_later:
            yield "That the counts of stand-ins, stale values and people held back are right (needs the input)."
            yield "That each person's cluster has the same sensitive values as before (needs the private state)."
            yield "That the manifest's reference for T is the first release's distribution (needs that release)."
        else:
            yield "That each node stands for one person of the input (needs the input)."
        if promise.quasi_identifiers:
            yield "That ranges, sets and labels cover each person's true values (needs the input)."
        if promise.sensitive and not is_later:
            yield "T against the input, the limits on edits, and l and t over the true values (need the input)."
        if promise.weights and promise.structure == "edit":
            yield f"That each node's true weights fit {promise.weight_l} nodes of its cluster (needs the input)."
        elif promise.weights:
            yield f"That each weight was dealt from a pool of {promise.weight_l} distinct ones (needs the input)."
    drawn = ["ids", "row order"]
    drawn += ["the dealing of sensitive values"] if promise.sensitive else []
    drawn += ["edges"] if promise.edges and promise.structure == "resample" else []
    yield f"That {', '.join(drawn[:-1])} and {drawn[-1]} are random (holds by construction)."
