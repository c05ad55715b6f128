"""What a release promises, and the manifest that says so. It holds no path, key or seed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, get_args

from kmfc_spark.errors import JobError
from kmfc_spark.job.settings import Job, Kind

if TYPE_CHECKING:
    from kmfc_spark.audit.verdict import Verdict
    from kmfc_spark.input.snapshot import Snapshot

FORMAT_VERSION = 1
_ASKED = ("k", "l", "diversity", "c", "t", "structure", "weight_l", "max_edited")


@dataclass(frozen=True)
class Role:
    """A listed column."""

    name: str
    kind: Kind
    hierarchy: bool = False

    @property
    def is_range(self) -> bool:
        return self.kind != "categorical" and not self.hierarchy

    @property
    def published_names(self) -> tuple[str, ...]:
        """The columns that stand for it in a release, as a quasi-identifier."""
        return (f"{self.name}_min", f"{self.name}_max") if self.is_range else (self.name,)


@dataclass(frozen=True, kw_only=True)
class Promise:
    """The column roles of a release, and what was asked of it."""

    quasi_identifiers: tuple[Role, ...]
    sensitive: tuple[Role, ...]
    edges: bool
    weights: bool
    k: int
    l: int
    diversity: str
    c: float
    t: Mapping[str, float]
    structure: str
    weight_l: int
    max_edited: float
    # What a manifest says of its tables. A release that is not yet published has said nothing.
    stated_counts: Mapping[str, int] | None = None
    stated_reached: Mapping[str, Any] | None = None
    stated_series: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, job: Job, snapshot: Snapshot) -> Promise:
        privacy = job.privacy
        return cls(
            quasi_identifiers=tuple(Role(c.name, c.kind, c.hierarchy is not None) for c in snapshot.quasi_identifiers),
            sensitive=tuple(Role(column.name, column.kind) for column in snapshot.sensitive),
            edges=snapshot.edges is not None,
            weights=snapshot.edges is not None and job.edges is not None and job.edges.weight is not None,
            k=privacy.k,
            l=privacy.l,
            diversity=privacy.diversity,
            c=privacy.c,
            t={column.name: privacy.t_for(column.name, column.kind) for column in snapshot.sensitive},
            structure=privacy.structure,
            weight_l=privacy.weight_group_size,
            max_edited=privacy.max_edited,
        )

    @classmethod
    def from_manifest(cls, manifest: Mapping[str, Any]) -> Promise:
        """Read a manifest, or what `to_json` gave."""
        try:
            if manifest["format_version"] != FORMAT_VERSION:
                raise JobError(
                    f"manifest.json has format version {manifest['format_version']!r}, "
                    f"and this version of kmfc-spark reads {FORMAT_VERSION}"
                )
            columns = manifest["columns"]
            published = "run_id" in manifest
            promise = cls(
                quasi_identifiers=tuple(Role(**role) for role in columns["quasi_identifiers"]),
                sensitive=tuple(Role(**role) for role in columns["sensitive"]),
                edges=columns["edges"],
                weights=columns["weights"],
                stated_counts=dict(manifest["counts"]) if published else None,
                stated_reached=dict(manifest["reached"]) if published else None,
                stated_series=None if manifest.get("series", {}).get("number") == 1 else manifest.get("series"),
                **{key: manifest["asked"][key] for key in _ASKED},
            )
            return promise._checked("manifest.json")
        except KeyError as error:
            raise JobError(f"manifest.json lacks the key {error}") from error
        except (TypeError, ValueError, AttributeError) as error:
            raise JobError(f"manifest.json is malformed: {error}") from error

    def asking(self, k: int | None = None, l: int | None = None, t: float | None = None) -> Promise:
        """The same promise with another k, l or t, to see whether a release keeps that one."""
        return replace(
            self,
            k=self.k if k is None else k,
            l=self.l if l is None else l,
            t=self.t if t is None else dict.fromkeys(self.t, t),
        )._checked("the promise to verify")

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "directed": False,
            "columns": {
                "quasi_identifiers": [asdict(role) for role in self.quasi_identifiers],
                "sensitive": [{"name": role.name, "kind": role.kind} for role in self.sensitive],
                "edges": self.edges,
                "weights": self.weights,
            },
            "asked": {key: getattr(self, key) for key in _ASKED} | {"t": dict(self.t)},
        }

    def _checked(self, where: str) -> Promise:
        # A misspelt word or a NaN would switch a check off, so neither gets as far as the verifier.
        roles = self.quasi_identifiers + self.sensitive
        rules = {
            "k, l and weight_l must be whole numbers of at least 1": all(
                isinstance(number, int) and number >= 1 for number in (self.k, self.l, self.weight_l)
            ),
            "t must be between 0 and 1 for each sensitive column": all(
                0 <= self.t.get(role.name, -1) <= 1 for role in self.sensitive
            ),
            "series must have counts and a max_stale of at least 0": self.stated_series is None
            or all(self.stated_series[key] >= 0 for key in ("stand_ins", "stale", "held_back", "max_stale")),
            "c must be positive": self.c > 0,
            "diversity must be distinct, entropy or recursive": self.diversity in ("distinct", "entropy", "recursive"),
            "structure must be resample or edit": self.structure in ("resample", "edit"),
            "a column must have a name, and be numeric, date or categorical": all(
                isinstance(role.name, str) and role.kind in get_args(Kind) for role in roles
            ),
        }
        if broken := [rule for rule, kept in rules.items() if not kept]:
            raise JobError(f"In {where}, " + "; ".join(broken))
        return self


def build(promise: Promise, verdict: Verdict, run_id: str) -> dict[str, Any]:
    """The manifest. The verdict's `loss` describes the input, and stays private."""
    found = {"run_id": run_id, "reached": dict(verdict.reached), "counts": dict(verdict.counts)}
    return promise.to_json() | found | ({"series": dict(verdict.series)} if verdict.series else {})
