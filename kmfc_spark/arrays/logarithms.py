"""Logarithms and powers that give the same bits on every processor.

NumPy and the C library pick their code by the processor, and its versions differ in the last place. These use only
the four operations, which IEEE 754 fixes.
"""

import numpy as np

from kmfc_spark.arrays.compiled import Array, fused, hot, kernel

LOG_2 = 0.6931471805599453
_FRACTION_BITS, _BIAS = 52, 1023
_ROOT_OF_HALF = 0x3FE6A09E667F3BCD  # as the bits of a double


@fused
def _reduced(value: float) -> tuple[int, float]:
    """e and s such that log(value) = e log(2) + 2 artanh(s), with |s| < 0.172."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _ROOT_OF_HALF) >> _FRACTION_BITS
    mantissa = np.int64(bits - (exponent << _FRACTION_BITS)).view(np.float64)
    return int(exponent), float((mantissa - 1) / (mantissa + 1))


@fused
def rough_log(value: float) -> float:
    """The natural logarithm of a positive number, within 0.0001. It is exact at 1, and finite at 0."""
    exponent, ratio = _reduced(value)
    return exponent * LOG_2 + ratio * (2 + ratio * ratio * (2 / 3))


@hot
def log(value: float) -> float:
    """The natural logarithm of a positive number, to a double's precision."""
    exponent, ratio = _reduced(value)
    series = 0.0
    for odd in range(21, 0, -2):
        series = series * (ratio * ratio) + 2 / odd
    return exponent * LOG_2 + ratio * series


@hot
def power(base: float, exponent: float) -> float:
    """`base ** exponent` for a positive base, to about 13 digits, and kept within 1e-304 to 1e304."""
    logarithm = min(max(exponent * log(base), -700.0), 700.0)
    twos = int(np.floor(logarithm / LOG_2 + 0.5))
    rest, series = logarithm - twos * LOG_2, 1.0
    for term in range(12, 0, -1):
        series = 1 + series * rest * (1 / term)
    return float(series * np.int64((twos + _BIAS) << _FRACTION_BITS).view(np.float64))


@kernel
def logs(values: Array) -> Array:
    """The natural logarithm of each of a vector's positive numbers; finite for 0."""
    results = np.empty(len(values))
    for position in range(len(values)):
        results[position] = log(float(values[position]))
    return results
