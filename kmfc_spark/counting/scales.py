"""Each column's noisy shares."""

import zlib

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.bands import bands_at, round_cuts
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import renumber
from kmfc_spark.columns.domains import Domain
from kmfc_spark.facts.columns import Histogram, Scale
from kmfc_spark.facts.noise import SPREAD, Noise

# Bins of a few dozen people, whose counts the noise hardly moves, and at most half a percent each.
_PEOPLE_IN_A_BIN, _MOST_BINS = 40, 240
# Numbers are tabled in twelfths; from this many people on in 24ths, as those still fill the tables.
_TWELFTHS, _PEOPLE_FOR_FINER_CELLS = 12, 20_000
_MISSING_KEY = -1


def noisy(counts: Array, k: int, errors: Array) -> Array:
    """A count under k is never used alone: it is 0, and the others make up the total."""
    return np.where(counts >= k, np.maximum(counts + SPREAD * errors, 1), 0.0)


def _cuts(domain: Domain, k: int) -> Array:
    """Round cuts within each band, if there are bands; and ever finer ones into both tails, which can be long."""
    numbers, counts, ladder = domain.values.numbers, domain.values.counts[:-1], domain.ladder
    most = int(np.clip(counts.sum() // _PEOPLE_IN_A_BIN, 2 * _TWELFTHS, _MOST_BINS))
    cuts = domain.bands.lows[1:]
    for run in np.split(np.arange(len(numbers)), np.searchsorted(numbers, cuts)):
        within = round_cuts(numbers[run], counts[run], k, max(most // max(len(domain.bands.lows), 1), 2), ladder)
        cuts = np.union1d(cuts, within)
    while len(cuts):
        tails = np.s_[: np.searchsorted(numbers, cuts[0])], np.s_[np.searchsorted(numbers, cuts[-1]) :]
        finer = np.concatenate([round_cuts(numbers[tail], counts[tail], 2 * k, 2, ladder) for tail in tails])
        if not len(finer):
            break
        cuts = np.union1d(cuts, finer)
    return cuts


def _histogram(domain: Domain, k: int, noise: Noise) -> Histogram:
    numbers, counts, ladder = domain.values.numbers, domain.values.counts[:-1], domain.ladder
    cuts, known = _cuts(domain, k), int(counts.sum())
    bins = bands_at(cuts, numbers)
    true = np.bincount(bins.of(numbers), counts, len(bins.lows))
    errors = noise.normal(f"bins {domain.name}", number_keys(bins.lows))
    ends = np.zeros(2) if not len(cuts) else cuts[[0, -1]]
    if known >= k:
        # Somewhere among the second k people from each end; where there are too few, among all.
        places = np.array([k - 1, 2 * k - 1, known - 2 * k, known - k]) if known >= 3 * k else [0, known - 1] * 2
        ranks = np.searchsorted(np.cumsum(counts), places, "right")
        ends = ladder.roundest(numbers[ranks[::2]], numbers[ranks[1::2]])
        ends = np.where(counts[ranks[[0, 3]]] >= k, numbers[ranks[[0, 3]]], ends)
    bins.lows[0], bins.highs[-1] = cuts.min(initial=ends.min()), cuts.max(initial=ends.max())
    return Histogram(bins, noisy(true, k, errors), ladder, ladder.grain(numbers, counts) if known >= k else -1)


def number_keys(numbers: Array) -> Array:
    return np.nan_to_num(numbers, nan=-np.inf).view(np.int64)


def label_keys(labels: pa.Array) -> Array:
    return np.array([zlib.crc32(label.encode()) for label in labels.to_pylist()], np.int64)


def _cells(counts: Array, keys: Array, ordered: bool, most: int) -> Array:
    """By known code: runs of about equal counts, or a cell for each category as far as there are cells."""
    if not ordered:
        # The rest are spread over half of the cells. In a single one, friends would no longer share a value.
        places = np.argsort(np.argsort(-counts, kind="stable"), kind="stable")
        has_own = (places < most // 2) | (len(counts) <= most)
        return renumber(np.where(has_own, np.arange(len(counts)), len(counts) + keys % (most // 2)))
    wanted = min(most, _TWELFTHS * (1 + int(counts.sum() >= _PEOPLE_FOR_FINER_CELLS)))
    if len(counts) <= min(most, 2 * _TWELFTHS):
        return np.arange(len(counts), dtype=np.int32)
    return renumber(((np.cumsum(counts) - counts / 2) / (counts.sum() + 1) * wanted).astype(np.int32))


def scale_of(domain: Domain, k: int, most_cells: int, noise: Noise) -> Scale:
    histogram = _histogram(domain, k, noise) if domain.ordered else None
    if histogram is None:
        keys = label_keys(domain.labels)
    else:
        keys = number_keys(np.append(np.nan, (domain.bands if len(domain.bands.lows) else histogram.bins).lows[1:]))
    keys = np.append(keys, _MISSING_KEY)
    true = np.bincount(codes_by_rank(domain, histogram), domain.values.counts, len(keys))
    counts = noisy(true, k, noise.normal(f"shares {domain.name}", keys))
    cells = _cells(counts[:-1], keys[:-1], domain.ordered, most_cells)
    cells = np.append(cells, cells.max(initial=-1) + 1).astype(np.int16)
    paths = domain.column.hierarchy
    hierarchy = paths and {label: paths[label] for label in domain.labels.to_pylist() if label in paths}
    cell_keys = keys[np.unique(cells, return_index=True)[1]]
    return Scale(domain.name, domain.type, domain.labels, hierarchy, domain.bands, histogram, counts, cells, cell_keys)


def codes_by_rank(domain: Domain, histogram: Histogram | None) -> Array:
    if histogram is None or len(domain.bands.lows):
        return domain.published
    return histogram.bins.of(np.append(domain.values.numbers, np.nan))
