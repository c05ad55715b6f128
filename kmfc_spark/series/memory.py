"""What a series settles in its first release and keeps in series.json, and what its manifests say of it."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from kmfc_spark.arrays.bands import Bands
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import digest_of
from kmfc_spark.columns.domains import Columns, Domain, columns_of
from kmfc_spark.columns.profile import Listed, Profile, from_numbers
from kmfc_spark.counting.lists.tastes import Split
from kmfc_spark.facts.noise import Noise
from kmfc_spark.release.draft import Terms
from kmfc_spark.release.manifest import Band, Reference, Shares
from kmfc_spark.rules.diversity import Rules, column_counts


class SensitiveMemory(BaseModel):
    l: int
    # All that any release has named; or the bands' ends, None being open.
    labels: list[str]
    lows: list[float | None]
    highs: list[float | None]
    # The first release's, by label or band and then missing. T and gain refer to them.
    counts: list[int]


class Memory(BaseModel):
    sensitive: dict[str, SensitiveMemory]
    # Columns that have been published as doubles. They stay so in a snapshot that holds only whole numbers.
    fractional: list[str]
    prices: dict[str, Any] | None
    tastes: dict[str, list[Split]] = {}


def remember(columns: Columns, rules: Rules, prices: Any, tastes: dict[str, list[Split]]) -> Memory:
    def ends(numbers: Array) -> list[float | None]:
        return list(from_numbers(numbers, pa.float64()).to_pylist())

    sensitive = {
        domain.name: SensitiveMemory(
            l=l,
            labels=domain.labels.to_pylist(),
            lows=ends(domain.bands.lows),
            highs=ends(domain.bands.highs),
            counts=counts.tolist(),
        )
        for domain, l, counts in zip(columns.sensitive, rules.l.tolist(), column_counts(rules), strict=True)
    }
    fractional = [domain.name for domain in columns.listed if pa.types.is_floating(domain.type)]
    return Memory(sensitive=sensitive, fractional=fractional, prices=prices, tastes=tastes)


def columns_as_before(profile: Profile, k: int, memory: Memory) -> Columns:
    def typed(listed: Listed) -> Listed:
        return listed._replace(type=pa.float64()) if listed.column.name in memory.fractional else listed

    earlier = {
        name: Bands(np.array(own.lows, float), np.array(own.highs, float))
        if own.lows
        else pa.array(own.labels, pa.string())
        for name, own in memory.sensitive.items()
    }
    return columns_of(Profile(*([typed(listed) for listed in role] for role in profile)), k, earlier)


def reference_counts(domain: Domain, memory: Memory) -> Array:
    """By today's codes. A category that is new has a count of 0."""
    own = memory.sensitive[domain.name]
    if domain.ordered:
        return np.array(own.counts)
    codes = np.append(pc.index_in(pa.array(own.labels, pa.string()), domain.labels), len(domain.labels))
    return np.bincount(codes.astype(np.int64), own.counts, len(domain.labels) + 1).astype(np.int64)


def _stated(domain: Domain, kept: Array) -> tuple[str | Band, ...]:
    if not domain.ordered:
        return tuple(domain.labels.filter(kept).to_pylist())
    ends = [from_numbers(numbers[kept], domain.type).to_pylist() for numbers in domain.bands]
    return tuple(
        zip(*([end.isoformat() if isinstance(end, date) else end for end in side] for side in ends), strict=True)
    )


def _shares(domain: Domain, k: int, noise: Noise) -> Shares:
    """Any change draws all of a column's noise again, so that two manifests do not show which value changed."""
    counts, codes = domain.counts, np.arange(len(domain.counts))
    errors = noise.normal(f"manifest {domain.name} {digest_of(counts)}", codes)
    # Half a second sample's error, and far more than what one person can change.
    noisy = np.where(counts >= k, np.maximum(counts + errors * np.maximum(k, np.sqrt(counts) / 2), k), 0)
    shares, kept = np.round(noisy / max(noisy.sum(), 1), 5), counts[:-1] >= k
    return Shares(values=_stated(domain, kept), shares=tuple(shares[:-1][kept].tolist()), missing=float(shares[-1]))


def terms_of(columns: Columns, rules: Rules, k: int, noise: Noise, is_later: bool) -> Terms:
    reference: Mapping[str, Reference] = {
        domain.name: Reference(
            values=_stated(domain, counts[:-1] > 0),
            counts=tuple(counts[:-1][counts[:-1] > 0].tolist()),
            missing=int(counts[-1]),
        )
        for domain, counts in zip(columns.sensitive, column_counts(rules), strict=True)
    }
    return Terms(
        l=dict(zip((domain.name for domain in columns.sensitive), rules.l.tolist(), strict=True)),
        shares={domain.name: _shares(domain, k, noise) for domain in columns.sensitive},
        reference=reference if is_later else None,
    )
