"""Round numbers, bands and ranges, against exact arithmetic."""

import datetime
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.in_memory import make_case, release
from kmfc_spark.arrays.bands import cut_bands
from kmfc_spark.arrays.rounding import Ladder
from kmfc_spark.job.settings import Search
from tests.brute_force import check_promise

EPOCH = datetime.date(1970, 1, 1)
QUICK = Search(effort=0.1)


@pytest.mark.parametrize("step", ["0.002", "0.1", "5", "2000"])
def test_numbers_are_rounded_to_the_nearest_doubles_of_a_decimal_grid(step):
    ladder, exact = Ladder(dates=False, whole=False), Fraction(step)
    values = np.round(np.random.default_rng(0).normal(size=300) * 30 * float(exact), 4)
    rung = ladder.rung_for(np.array([float(exact)]))
    multiples = [Fraction(str(value)) / exact for value in values]
    assert ladder.down(values, rung).tolist() == [float(multiple // 1 * exact) for multiple in multiples]
    assert ladder.up(values, rung).tolist() == [float(-(-multiple // 1) * exact) for multiple in multiples]


def test_dates_are_rounded_to_the_calendar():
    ladder, days = Ladder(dates=True, whole=True), np.arange(-30_000, 30_000, 37.0)
    dates = [EPOCH + datetime.timedelta(day) for day in days]
    starts = {
        90: [date.replace(month=(date.month - 1) // 3 * 3 + 1, day=1) for date in dates],
        3000: [datetime.date(date.year // 10 * 10, 1, 1) for date in dates],
    }
    for step, expected in starts.items():
        assert ladder.down(days, ladder.rung_for(np.array([step]))).tolist() == [(e - EPOCH).days for e in expected]


@pytest.mark.parametrize("seed", range(40))
def test_every_band_holds_enough_people_and_no_end_is_one_persons_odd_value(seed):
    generator, least = np.random.default_rng(seed), 2 + seed % 7
    values = generator.lognormal(seed % 12, 1 + seed % 3, int(generator.integers(1, 3000)))
    values = np.floor(values) if seed % 2 else values
    numbers, counts = np.unique(values, return_counts=True)
    bands = cut_bands(numbers, counts, least, 12, Ladder(dates=False, whole=bool(seed % 2)))
    own = bands.of(values)
    assert len(bands.lows) == 1 or np.bincount(own).min() >= least
    assert len(bands.lows) <= 12
    assert not ((values < bands.lows[own]) | (values > bands.highs[own])).any()
    assert all(cut % 2 == 0 or cut % 5 == 0 for cut in np.intersect1d(bands.lows, numbers[counts < least]))


def ends_of(released, name):
    return {*released.nodes[f"{name}_min"].to_pylist(), *released.nodes[f"{name}_max"].to_pylist()} - {None}


def test_a_range_end_does_not_tell_who_is_in_the_data():
    days = [EPOCH + datetime.timedelta(day) for day in range(-9000, 12_000)]
    born = [days[day] for day in np.random.default_rng(0).integers(len(days), size=4000)]
    ends = ends_of(release(make_case(4000, quasi={"born": born}, search=QUICK)), "born")
    # One who is not in the data is as likely to be born on any of the days.
    members, others = (np.mean([date in ends for date in part]) for part in (born, days))
    assert members / (members + others) < 0.6


def test_a_lone_known_value_is_not_published_as_its_range():
    incomes = pa.array(np.arange(300) * 1001 + 7, mask=np.arange(300) % 6 > 0)
    case = make_case(300, quasi={"home": (np.arange(300) // 6).astype(str), "income": incomes}, search=QUICK)
    released = release(case)
    check_promise(case, released)
    assert len(ends_of(released, "income")) > 10
    assert not ends_of(released, "income") & set(incomes.to_pylist())


def test_an_outlier_neither_shows_nor_widens_the_others():
    incomes = np.random.default_rng(0).lognormal(10, 0.5, 1000).astype(int)
    plain, odd = (
        release(make_case(1000, quasi={"pay": np.append(incomes[1:], top)})) for top in (incomes.max() + 1, 10**12)
    )
    assert odd.draft.nodes == plain.draft.nodes
    assert max(odd.nodes["pay_synthetic"].to_pylist()) < incomes.max()
