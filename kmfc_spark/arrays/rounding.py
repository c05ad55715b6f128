"""Round numbers and dates. They lie on a ladder of grids, from fine to coarse, and a rung is a place on it."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array

_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -300, 307
# Parsed and not computed, so that each is the double nearest to its decimal number on every processor.
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(_HIGHEST_EXPONENT + 1)])
_EXPONENTS = np.repeat(np.arange(_LOWEST_EXPONENT, _HIGHEST_EXPONENT + 1), 3)
_DIGITS = np.tile([1, 2, 5], len(_EXPONENTS) // 3)
_NUMBER_STEPS = np.array([float(f"{digit}e{exponent}") for digit, exponent in zip(_DIGITS, _EXPONENTS, strict=True)])
_DAYS = np.array([1, 2, 4, 7, 14])
_MONTHS = np.array([1, 2, 3, 6, *(12 * years for years in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000))])
_DATE_STEPS = np.concatenate((_DAYS, _MONTHS * 30.436875))
_FIRST_DAY, _LAST_DAY = -719162, 2932896  # the years 1 to 9999
# A column's grain is the coarsest grid that holds this share of its people.
_ON_THE_GRAIN = 0.9
_GRAIN_SAMPLE = 2000


class Ladder(NamedTuple):
    """Steps of 1, 2 and 5 times a power of ten; for dates, some days and then months and years."""

    dates: bool
    whole: bool  # no rung is finer than 1

    @property
    def steps(self) -> Array:
        return _DATE_STEPS if self.dates else _NUMBER_STEPS

    @property
    def top(self) -> int:
        return len(self.steps) - 1

    def rung_for(self, step: Array) -> Array:
        """The lowest rung whose step is at least this."""
        return np.minimum(np.searchsorted(self.steps, np.maximum(step, float(self.whole))), self.top)

    def down(self, values: Array, rungs: Array) -> Array:
        return self._onto_grid(values, rungs, -1)

    def up(self, values: Array, rungs: Array) -> Array:
        return self._onto_grid(values, rungs, 1)

    def _onto_grid(self, values: Array, rungs: Array, sign: int) -> Array:
        values, rungs = np.broadcast_arrays(values, rungs)
        with np.errstate(over="ignore", invalid="ignore"):
            # The estimate of the nearest grid point may be one off, and the points themselves are exact.
            nearest, result = np.rint(self._position(values, rungs)), values + 0.0
            for offset in (2 * sign, sign, 0, -sign):
                point = self._point(nearest + offset, rungs)
                result = np.where(sign * point >= sign * values, point, result)
        return (result.clip(_FIRST_DAY, _LAST_DAY) if self.dates else result) + 0.0

    def _position(self, values: Array, rungs: Array) -> Array:
        # Years are counted from 0, so that centuries start on the grid.
        origin = 1970 * 365.2425 * (rungs >= len(_DAYS)) if self.dates else 0
        return np.asarray((values + origin) / self.steps[rungs])

    def _point(self, positions: Array, rungs: Array) -> Array:
        if not self.dates:
            multiples, exponents = positions * _DIGITS[rungs], _EXPONENTS[rungs]
            return np.where(
                exponents < 0, multiples / _POWERS[np.abs(exponents)], multiples * _POWERS[np.abs(exponents)]
            )
        months = positions.astype(np.int64) * _MONTHS[np.maximum(rungs - len(_DAYS), 0)] - 1970 * 12
        days = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        return np.where(rungs < len(_DAYS), positions * self.steps[rungs], days)

    def roundest(self, lows: Array, highs: Array) -> Array:
        """A point of the coarsest grid that has one in each closed interval."""
        fitting = self.rung_for((highs / 2 - lows / 2) / 2)
        best = highs.astype(np.float64)
        # An interval is unlikely to hold a point of a grid that is a hundred times coarser.
        for rise in range(-1, 8):
            rungs = (fitting + rise).clip(self.rung_for(np.zeros(1))[0], self.top)
            middle = lows / 2 + highs / 2
            for point in (self.up(middle, rungs), self.down(middle, rungs)):
                best = np.where((lows <= point) & (point <= highs) & (lows < highs), point, best)
        return best

    def grain(self, numbers: Array, counts: Array) -> int:
        """The coarsest rung that most people's values lie on as they are, or -1. Rounding to it would hide nothing."""
        finest = int(self.rung_for(np.zeros(1))[0]) if self.whole else -1
        if len(numbers) < 2:
            return finest
        below = np.cumsum(counts)
        sample = numbers[np.searchsorted(below, (np.arange(_GRAIN_SAMPLE) + 0.5) / _GRAIN_SAMPLE * below[-1])]
        # Zero is on every grid, and doubles have about 12 digits to spare.
        sample = sample[sample != 0] if sample.any() else numbers[numbers != 0]
        typical = np.median(np.abs(sample))
        lowest, highest = (0, self.top) if self.dates else self.rung_for(np.array([typical * 1e-12, typical]))
        rungs = np.arange(lowest, highest + 1)
        on_grid = (self.down(sample, rungs[:, None]) == sample).mean(axis=1) >= _ON_THE_GRAIN
        return int(rungs[on_grid].max(initial=finest))
