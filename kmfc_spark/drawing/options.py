"""The made-up values that each cluster's row allows, and how likely each is to be proposed."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.bands import Bands
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.drawing.numbers import mass_below
from kmfc_spark.facts.clusters import MOST_SET_VALUES, POOLED, ClusterRows
from kmfc_spark.facts.columns import ColumnFacts, Scale

# A code that the facts give nobody can still be all that a row allows.
_LEAST_MASS = 1e-3


class Options(NamedTuple):
    """Lists of codes, end to end. A cluster's choice in a column is a stretch of their cumulative mass.

    The matrices are (clusters + 1, columns): the last row is the whole column, for values that leave their row.
    """

    codes: Array
    cumulative: Array  # by code listed: the mass up to and including it
    firsts: Array  # the stretch's first and last place in `codes`
    lasts: Array
    starts: Array  # its ends, as masses
    ends: Array
    missing_chances: Array


class _Stretches(NamedTuple):
    """One column's part of the options."""

    codes: Array
    masses: Array
    starts: Array
    ends: Array
    missing_chances: Array


def _whole(scale: Scale, clusters: int) -> _Stretches:
    masses = np.maximum(scale.counts, _LEAST_MASS * scale.counts.any())
    masses[-1] = scale.counts[-1] if scale.counts[:-1].any() else 1
    ends = np.full(clusters + 1, masses.sum())
    return _Stretches(np.arange(len(masses)), masses, np.zeros(clusters + 1), ends, np.zeros(clusters + 1))


def _within_ranges(scale: Scale, ranges: Bands) -> _Stretches:
    whole = _whole(scale, len(ranges.lows))
    if scale.histogram is None or not scale.counts[:-1].any():
        return whole
    histogram = scale.histogram._replace(counts=whole.masses[:-1])
    whole.starts[:-1] = np.where(np.isnan(ranges.lows), 0, mass_below(histogram, ranges.lows, False))
    whole.ends[:-1] = np.where(
        np.isnan(ranges.highs), histogram.counts.sum(), mass_below(histogram, ranges.highs, True)
    )
    # A range can lie beyond the last bin's round end.
    whole.starts[:-1] = np.minimum(whole.starts[:-1], histogram.counts.sum() - _LEAST_MASS / 2)
    # A range says nothing of its members' missing values.
    whole.missing_chances[:-1] = scale.counts[-1] / scale.counts.sum()
    return whole


def _within_lists(scale: Scale, sizes: Array, codes: Array, list_of: Array) -> _Stretches:
    """Cluster c chooses from list `list_of[c]`; from the whole column if that is empty."""
    whole, owners = _whole(scale, len(list_of)), np.repeat(np.arange(len(sizes)), sizes)
    # Half by share, as common values fill most of a cluster, and half evenly, as each listed value has a member.
    shares = whole.masses[codes] + _LEAST_MASS
    masses = np.append(whole.masses, shares / np.bincount(owners, shares)[owners] + 1 / sizes[owners])
    bounds = np.cumsum(masses)[len(whole.masses) - 1 + offsets_of(sizes)]
    listed = np.flatnonzero(sizes[list_of] > 0)
    whole.starts[listed], whole.ends[listed] = bounds[list_of[listed]], bounds[list_of[listed] + 1]
    return whole._replace(codes=np.append(whole.codes, codes), masses=masses)


def _within_sets(scale: Scale, sets: pa.Array, cluster_sizes: Array) -> _Stretches:
    names, owners = sets.flatten(), np.asarray(pc.list_parent_indices(sets))
    codes = np.asarray(pc.index_in(names, scale.labels).fill_null(-1))
    codes = np.where(np.asarray(names.is_null()), len(scale.labels), codes)
    # A large cluster's lone `*` may stand for a set that was too long. An old row may name what is now rare.
    is_lone = np.asarray(pc.equal(names, POOLED).fill_null(False)) & (np.bincount(owners)[owners] == 1)
    usable = (codes >= 0) & ~(is_lone & (cluster_sizes[owners] > MOST_SET_VALUES))
    return _within_lists(scale, np.bincount(owners[usable], minlength=len(sets)), codes[usable], np.arange(len(sets)))


def _under_labels(scale: Scale, labels: pa.Array) -> _Stretches:
    paths, missing = scale.hierarchy or {}, len(scale.labels)
    under: dict[str | None, list[int]] = {label: [] for label in labels.unique().to_pylist()}
    for code, name in enumerate(scale.labels.to_pylist()):
        # Rare values can lie under any label but a value's own. The root allows the whole column.
        above = set(paths[name][:-1]) if name in paths else under.keys() - paths.keys()
        for label in above & under.keys():
            under[label].append(code)
    under |= {path[-1]: [] for path in paths.values() if path[-1] in under} | (
        {None: [missing]} if None in under else {}
    )
    list_of = np.asarray(pc.index_in(labels, pa.array(under, pa.string())))
    codes = np.array([code for codes in under.values() for code in codes], np.int64)
    return _within_lists(scale, np.array([len(codes) for codes in under.values()]), codes, list_of)


def options_of(facts: ColumnFacts, rows: ClusterRows) -> Options:
    ranges, sets, parts = map(Bands, rows.lows.T, rows.highs.T), iter(rows.sets), []
    for scale in facts.quasi_identifiers:
        if scale.histogram is not None:
            parts.append(_within_ranges(scale, next(ranges)))
        elif scale.hierarchy is not None:
            parts.append(_under_labels(scale, next(sets).flatten()))
        else:
            parts.append(_within_sets(scale, next(sets), rows.sizes))
    parts += [_whole(scale, len(rows.sizes)) for scale in (*facts.sensitive, *facts.synthetic)]

    firsts, lasts, cumulative = [], [], [np.cumsum(part.masses) for part in parts]
    for part, below, base in zip(parts, cumulative, offsets_of(np.array([len(p.codes) for p in parts])), strict=False):
        # The margin keeps rounding errors from reaching into a neighbouring list.
        margin = _LEAST_MASS / 1000
        first = np.minimum(np.searchsorted(below, part.starts + margin), len(below) - 1)
        firsts.append(base + first)
        lasts.append(base + np.searchsorted(below, part.ends - margin).clip(first, len(below) - 1))
    return Options(
        np.concatenate([part.codes for part in parts]).astype(np.int32),
        np.concatenate(cumulative),
        np.column_stack(firsts),
        np.column_stack(lasts),
        *(np.column_stack([getattr(part, name) for part in parts]) for name in ("starts", "ends", "missing_chances")),
    )
