"""One-way and two-way tables. Their yardstick is a second sample: a bootstrap of the input."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Float64s, Int32s
from kmfc_spark.evaluation.alignment import Aligned
from kmfc_spark.evaluation.answers.verdicts import judge
from kmfc_spark.evaluation.scales import MOST_COLUMNS, Scale
from kmfc_spark.report.metrics import Answers, Distribution, Shares, TwoWay
from kmfc_spark.spark.shards import join

# Rarer categories count as one, which bounds what the driver receives.
MOST_CLASSES = 1_000
# A share is usually reported to the point.
SHARE_TOLERANCE = 0.01
# Of a second sample's error. One bootstrap's own error varies by about a tenth.
TWO_WAY_TOLERANCE = 0.25
MOST_VALUES_SHOWN = 15
QUANTILES = np.linspace(0, 1, 51)[1:-1]


class _Table(NamedTuple):
    """The cells that hold somebody."""

    cells: Int32s
    counts: Float64s
    resampled: Float64s


def compare_tables(aligned: Aligned, seed: int) -> Answers:
    scales = aligned.scales
    listed = aligned.places("quasi-identifier", "sensitive", "synthetic")
    pairs = list(combinations([*listed[:MOST_COLUMNS], *aligned.places("degree")], 2))
    tables: list[tuple[int, ...]] = [*((place,) for place in listed), *pairs]
    source, release = (side.values.collect(partial(_count, scales, tables, seed)) for side in aligned.sides)
    shares, distances = {}, []
    for number, places in enumerate(tables):
        gaps, second_gaps = _gaps(join([own[number] for own in source]), join([own[number] for own in release]))
        if len(places) == 1:
            gap = float(gaps.max())
            verdict = judge(gap, max(SHARE_TOLERANCE, second_gaps.max()))
            shares[scales[places[0]].name] = Shares(largest_gap=gap, verdict=verdict)
        else:
            distances.append((gaps.sum() / 2, second_gaps.sum() / 2))
    answers = Answers(shares=shares)
    if distances:
        distance, second = np.mean(distances, axis=0).tolist()
        verdict = judge(distance - second, TWO_WAY_TOLERANCE * second)
        answers["two_way"] = TwoWay(release=distance, second_sample=second, pairs=len(pairs), verdict=verdict)
    return answers


def _count(scales: list[Scale], tables: list[tuple[int, ...]], seed: int, shard: int, values: Array) -> list[_Table]:
    classes = [np.minimum(scale.classes(column), MOST_CLASSES) for scale, column in zip(scales, values.T, strict=True)]
    sizes = [min(scale.missing, MOST_CLASSES) + 1 for scale in scales]
    # Poisson weights are a bootstrap that needs no word between shards.
    draws = np.random.default_rng([seed, shard]).poisson(size=len(values))
    counted = []
    for places in tables:
        cells = np.ravel_multi_index([classes[place] for place in places], [sizes[place] for place in places])
        counts = np.bincount(cells)
        filled = np.flatnonzero(counts)
        resampled: Array = np.bincount(cells, draws)
        counted.append(_Table(filled.astype(np.int32), counts[filled].astype(float), resampled[filled]))
    return counted


def _gaps(source: _Table, release: _Table) -> tuple[Array, Array]:
    """How far each cell's share is from the input's: in the release, and in the second sample."""
    size = max(source.cells.max(), release.cells.max()) + 1

    def shares(cells: Array, counts: Array) -> Array:
        return np.bincount(cells, counts, size) / max(counts.sum(), 1)

    true = shares(source.cells, source.counts)
    return abs(shares(release.cells, release.counts) - true), abs(shares(source.cells, source.resampled) - true)


def sensitive_distributions(aligned: Aligned) -> dict[str, Distribution]:
    places, found = aligned.places("sensitive"), {}
    for place, *columns in zip(places, *(side.columns(places) for side in aligned.sides), strict=True):
        scale = aligned.scales[place]
        if not any(np.isnan(values).all() for values in columns):
            found[scale.name] = _quantiles(scale, columns) if scale.ordered else _bars(scale, columns)
    return found


def _quantiles(scale: Scale, columns: Sequence[Array]) -> Distribution:
    found = (np.nanquantile(values, QUANTILES, method="inverted_cdf").tolist() for values in columns)
    source, release = ([scale.shown(value) if scale.kind == "date" else value for value in side] for side in found)
    return Distribution(kind=scale.kind, shares=QUANTILES.round(2).tolist(), source=source, release=release)


def _bars(scale: Scale, columns: Sequence[Array]) -> Distribution:
    counts = np.array([np.bincount(scale.classes(values), minlength=scale.missing + 1) for values in columns])
    shown = min(scale.missing, MOST_VALUES_SHOWN)
    labels = [*map(scale.label, range(shown)), f"({scale.missing - shown:,} others)", "(missing)"]
    bars = np.column_stack((counts[:, :shown], counts[:, shown:-1].sum(axis=1), counts[:, -1]))
    filled = np.flatnonzero(bars.any(axis=0))
    source, release = bars[:, filled].tolist()
    return Distribution(kind=scale.kind, values=[labels[bar] for bar in filled], source=source, release=release)
