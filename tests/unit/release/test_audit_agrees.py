"""The ranges and bands that the pipeline makes pass the verifier's rules, on columns of many odd shapes.

The two are written apart, and a disagreement would stop a sound job at its last step.
"""

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.in_memory import make_case, pack_case
from kmfc_spark.audit.columns import domains, ranges
from kmfc_spark.audit.columns.holders import Holders, Numbers
from kmfc_spark.audit.members import Listed
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.columns.domains import columns_of
from kmfc_spark.columns.ranges import round_ranges
from kmfc_spark.release.manifest import Role
from tests.handmade import Case

SHAPES = {
    "ages": lambda random, n: random.integers(18, 90, n),
    "few": lambda random, n: random.choice([0, 1, 7, 1000], n, p=[0.8, 0.15, 0.04, 0.01]),
    "counts": lambda random, n: random.zipf(1.6, n) % 10**15,
    "thousands": lambda random, n: random.integers(-50, 300, n) * 1000,
    "huge": lambda random, n: 2**60 + random.integers(0, 10 ** random.integers(2, 17), n),
    "normal": lambda random, n: random.normal(random.choice([0, 5, 1e6]), 1, n) * 10.0 ** random.integers(-30, 30),
    "cents": lambda random, n: np.round(random.lognormal(2, 2, n), 2),
    "zeros": lambda random, n: np.round(random.exponential(9, n), 1) * (random.random(n) < 0.3),
    "days": lambda random, n: random.integers(-9000, -9000 + 10 ** random.uniform(0.5, 4.5), n).astype("M8[D]"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_ranges_and_bands_pass(shape, tmp_path, seeds=range(15)):
    unchanged = Case(None, tmp_path).promise()
    for seed in seeds:
        random, faults = np.random.default_rng(seed), Faults()
        count, k = random.choice([20, 100, 1000]), int(random.choice([2, 3, 6]))
        values = SHAPES[shape](random, count)
        is_missing = random.random(count) < random.choice([0, 0.1, 0.7])
        cells, numbers = pa.array(values, mask=is_missing), values.astype(np.int64 if shape == "days" else float)
        columns = columns_of(pack_case(make_case(count, quasi={"q": cells}, sensitive={"s": cells})).profile, k)
        role, promise = Role(name="q", kind="date" if shape == "days" else "numeric"), unchanged.asking(k=k)
        true = Numbers.of(*np.unique(numbers[~is_missing] * 1.0, return_counts=True), values.dtype.kind != "f")

        # Clusters of neighbours, more or less.
        order = np.argsort(np.argsort(numbers).argsort() + random.normal(0, random.choice([0.1, 5, 100]), count))
        known = [numbers[own[~is_missing[own]]] for own in np.array_split(order, count // k)]
        ranks = [np.searchsorted(columns.quasi_identifiers[0].values.numbers, own) for own in known]
        lowest, highest = np.array([(min(own, default=0), max(own, default=-1)) for own in ranks]).T
        lows, highs = opened(*round_ranges(lowest, highest, columns.quasi_identifiers[0], k))
        tallies = [
            ranges.Range(low, high, True, k, len(own), ((own < low) | (own > high)).sum(), 0, 0, 0)
            for low, high, own in zip(lows, highs, known, strict=True)
        ]
        ranges.check_form(role, tallies, promise, faults)
        ranges.check_truth(role, tallies, true, k, faults)

        ends = zip(*opened(*columns.sensitive[0].bands), strict=True)
        bands = [ranges.Range(low, high, True, 1, 1, 0, 1, 0, 0) for low, high in ends]
        domains.of_bands(Listed(role, "sensitive", "s0"), 0, bands, promise, Holders({"s0": true}, {}, {}), faults)
        assert faults.lines() == (), seed


def opened(lows, highs):
    return np.where(np.isnan(lows), -np.inf, lows).tolist(), np.where(np.isnan(highs), np.inf, highs).tolist()
