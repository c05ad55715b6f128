"""A release before it is written, and the promise that it is held to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NotRequired, TypedDict

from pydantic import JsonValue

from kmfc_spark.job.settings import Job
from kmfc_spark.release.manifest import (
    FORMAT_VERSION,
    Asked,
    Columns,
    Promise,
    Reference,
    Role,
    Series,
    Shares,
    count_step,
)

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from kmfc_spark.input.snapshot import Column, Snapshot

SERIES_COUNTS = ("stand_ins", "stale", "held_back", "unlisted")


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What a run settles beyond its job, by sensitive column."""

    l: Mapping[str, int]
    shares: Mapping[str, Shares]
    # None in a first release.
    reference: Mapping[str, Reference] | None = None


class Figures(TypedDict):
    """Private figures of a run, for the gate, the summary and the report."""

    # Exact. With edges: `degree_l1`, the sum of all changes of degree, and `degree_sum`, the input's sum of degrees.
    # In a later release: SERIES_COUNTS.
    counts: dict[str, int]
    # Each search's costs over time.
    convergence: Mapping[str, JsonValue]
    wolves: NotRequired[JsonValue]


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A release that is neither written nor verified, in the published format and row order."""

    nodes: DataFrame
    edges: DataFrame | None
    # `source_id` and `id`, for each person who is in a row.
    mapping: DataFrame
    # With structure = "edit", for the gate and never published: `src`, `dst` and the `weight` behind each edge.
    weights: DataFrame | None = None
    # The `people/` table and the series.json of the series' new state. None where the job forms no series.
    people: DataFrame | None = None
    memory: Mapping[str, JsonValue] | None = None
    terms: Terms
    figures: Figures

    def promise(self, job: Job, snapshot: Snapshot, series_id: str | None = None, number: int = 1) -> Promise:
        """`series_id` is None where the job forms no series."""
        series = None if series_id is None else Series(id=series_id, number=1)
        if number > 1:
            step = count_step(job.privacy.k)
            rounded = {name: self.figures["counts"][name] // step * step for name in SERIES_COUNTS}
            stated = {"max_stale": job.privacy.max_stale, "reference": self.terms.reference or {}, **rounded}
            series = Series.model_validate({"id": series_id, "number": number, **stated})
        return Promise(
            format_version=FORMAT_VERSION,
            directed=job.is_directed,
            columns=columns_of(job, snapshot),
            asked=asked_of(job, snapshot, self.terms.l),
            shares=self.terms.shares,
            series=series,
        )


def columns_of(job: Job, snapshot: Snapshot) -> Columns:
    def roles(columns: Sequence[Column]) -> tuple[Role, ...]:
        return tuple(Role(name=c.name, kind=c.kind, hierarchy=c.hierarchy is not None) for c in columns)

    return Columns(
        quasi_identifiers=roles(snapshot.quasi_identifiers),
        sensitive=roles(snapshot.sensitive),
        synthetic=roles(snapshot.synthetic),
        lists=tuple(own.name for own in snapshot.lists),
        edges=snapshot.edges is not None,
        weights=snapshot.edges is not None and job.edges is not None and job.edges.weight is not None,
    )


def asked_of(job: Job, snapshot: Snapshot, l_by_column: Mapping[str, int]) -> Asked:
    privacy = job.privacy
    return Asked(
        k=privacy.k,
        l=privacy.l or min(l_by_column.values(), default=1),
        l_by_column=l_by_column,
        diversity=privacy.diversity,
        c=privacy.c,
        t={column.name: privacy.t_for(column.name, column.kind) for column in snapshot.sensitive},
        max_gain=privacy.gain_limit,
        structure=privacy.structure,
        weight_l=privacy.weight_group_size,
        max_edited=privacy.max_edited,
    )
