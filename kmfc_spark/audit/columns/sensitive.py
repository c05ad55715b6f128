"""L, T, gain and the limits on edits: each cluster is measured in each sensitive column, and then held to the rules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyspark.sql.functions import expr

from kmfc_spark.audit.batches import map_partitions
from kmfc_spark.audit.columns import distributions
from kmfc_spark.audit.columns.distributions import Histograms
from kmfc_spark.audit.columns.domains import Domain
from kmfc_spark.audit.verdict import TOLERANCE, Faults
from kmfc_spark.release.manifest import Asked, Promise

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Each measure of the summaries below, by column.
Measures = Mapping[str, dict[str, float]]

# `head` and `tail` are r_1 and r_l + ... + r_m. `input_` is the published values against the input's distribution.
_OF_THE_RELEASE = ("column", "asked_l", "asked_t", "is_newcomers", "l", "entropy", "head", "tail", "t", "gain")
_OF_THE_INPUT = ("people", "input_t", "input_gain", "edits", "true_l", "true_t")
_SUMMARY = {
    "l": "bigint(min(l))",
    "t": "max(t)",
    "gain": "max(gain)",
    "entropy_l": "exp(min(entropy))",
    "c": "max(try_divide(head, tail))",
}
_PRIVATE_SUMMARY = {
    "edited_cells": "bigint(sum(edits))",
    "t_against_input": "max(input_t)",
    "true_l": "bigint(min(IF(people > 0, true_l, NULL)))",
    "true_t": "max(IF(people > 0, true_t, NULL))",
}


def _rules(promise: Promise, saw_input: bool) -> dict[str, str]:
    """Each fault, and when a cluster has it."""
    asked, reference = promise.asked, "first release" if promise.is_later else "release"
    limit_t, limit_gain = f"asked_t + {TOLERANCE}", asked.max_gain + TOLERANCE
    gain = f"Gain: clusters where a value of {{name}} is over {asked.max_gain:g} more common than in the"
    rules = {
        "L: clusters with fewer than {l} distinct values of {name}": "l < asked_l",
        f"T: clusters further than {{t}} from the {reference}'s distribution of {{name}}": f"t > {limit_t}",
        f"{gain} {reference}": f"gain > {limit_gain}",
    }
    if asked.diversity == "entropy":
        rules["L: clusters whose entropy of {name} is below log {l}"] = f"entropy < ln(asked_l) - {TOLERANCE}"
    if asked.diversity == "recursive":
        # The inequality is strict and the counts are whole, so a tolerance would only let equality through.
        rules[f"L: clusters that are not recursively ({asked.c:g}, {{l}})-diverse in {{name}}"] = (
            f"head >= {asked.c}D * tail"
        )
    if saw_input and promise.is_later:
        rules["Edits: new clusters with a falsified cell of {name}"] = "is_newcomers > 0 AND edits > 0"
    elif saw_input:
        rules["T: clusters further than {t} from the input's distribution of {name}"] = f"input_t > {limit_t}"
        rules[f"{gain} input"] = f"input_gain > {limit_gain}"
        if asked.max_edited < 1:
            rules["Edits: clusters with more than one falsified cell of {name}"] = "edits > 1"
            rules["Edits: clusters where an edit hides that the true values of {name} are all the same"] = (
                "edits > 0 AND true_l < 2"
            )
    return rules


def published_cell(domain: Domain) -> str:
    """SQL over the members for what `Domain.ranks` takes."""
    at = domain.position
    return f"IF(isnull(made_numbers[{at}]), NULL, lows[{at}])" if domain.is_banded else f"sets[{at}][0]"


def check_sensitive(
    members: DataFrame, domains: Sequence[Domain], promise: Promise, input_rows: int | None, faults: Faults
) -> Measures:
    """Each cluster of `members` lies in one partition. `input_rows` is None where the input is not seen."""
    summary = _SUMMARY | (_PRIVATE_SUMMARY if input_rows else {})
    found: dict[str, dict[str, float]] = {measure: {} for measure in summary}
    if not domains:
        return found
    cells = ["coalesce(cluster, -1) AS cluster", "is_newcomers", "isnotnull(person) AS is_person"]
    for at, domain in enumerate(domains):
        true = f"get({'true_numbers' if domain.is_banded else 'true_texts'}, {domain.position})"
        cells += [f"{published_cell(domain)} AS published{at}", f"{true} AS true{at}"]
    names = _OF_THE_RELEASE + (_OF_THE_INPUT if input_rows else ())
    schema = ", ".join(f"{name} double" for name in names)
    measured = map_partitions(members.selectExpr(*cells), partial(_measure, domains, promise.asked, input_rows), schema)
    rules = _rules(promise, input_rows is not None)
    totals = [*summary.values(), *(f"count_if({broken})" for broken in rules.values())]
    for column, *values in sorted(measured.groupBy("column").agg(*map(expr, totals)).collect()):
        name = domains[int(column)].column.role.name
        for measure, value in zip(summary, values, strict=False):
            # Rounded, so that the manifest does not depend on the order of a sum.
            found[measure] |= {} if value is None else {name: round(value, 12)}
        for what, count in zip(rules, values[len(summary) :], strict=True):
            faults.add(what.format(name=repr(name), l=promise.asked.l_of(name), t=promise.asked.t[name]), count)
    if input_rows and not promise.is_later:
        allowed = int(promise.asked.max_edited * input_rows + TOLERANCE)
        for name, edits in found["edited_cells"].items():
            faults.add(
                f"Edits: falsified cells of {name!r}, where max_edited allows {allowed:,}", (edits > allowed) * edits
            )
    return found


def _measure(
    domains: Sequence[Domain], asked: Asked, input_rows: int | None, table: pa.Table
) -> Iterator[pa.RecordBatch]:
    """One row for each cluster and column. It is in arrays as the ordered distance needs searches that SQL lacks."""
    members = {name: table[name].combine_chunks() for name in table.column_names}
    numbers, clusters = np.unique(np.asarray(members["cluster"]), return_inverse=True)
    count, is_person = len(numbers), np.asarray(members["is_person"])
    is_newcomers = np.bincount(clusters, np.asarray(members["is_newcomers"]))
    for at, domain in enumerate(domains):
        role = domain.column.role
        l, is_ordered = asked.l_of(role.name), role.kind != "categorical"
        published = Histograms.of(clusters, domain.ranks(members[f"published{at}"]), count)
        head, tail = distributions.head_and_tail(published, l)
        measures = {
            "column": at,
            "asked_l": l,
            "asked_t": asked.t[role.name],
            "is_newcomers": is_newcomers,
            "l": published.distinct,
            "entropy": distributions.entropy(published),
            "head": head,
            "tail": tail,
            "t": distributions.distance(published, domain.reference, domain.reference_rows, is_ordered),
            "gain": distributions.gain(published, domain.reference, domain.reference_rows),
        }
        if input_rows:
            true = Histograms.of(clusters[is_person], domain.ranks(members[f"true{at}"])[is_person], count)
            measures |= {
                "people": true.sizes,
                "input_t": distributions.distance(published, domain.true, input_rows, is_ordered),
                "input_gain": distributions.gain(published, domain.true, input_rows),
                "edits": distributions.changed_cells(published, true),
                "true_l": true.distinct,
                "true_t": distributions.distance(true, domain.true, input_rows, is_ordered),
            }
        yield pa.RecordBatch.from_pydict({name: np.full(count, cells, float) for name, cells in measures.items()})
