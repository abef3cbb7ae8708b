"""exp for vectors of float64, which the compiler would turn into one call for each lane."""

import math

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper

_ROUNDER = 1.5 * 2.0**52 + 1023  # Adding this leaves a rounded, biased exponent in the low bits.
_LOG_2_HIGH, _LOG_2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


@helper
def exp_of_negative(values: simd.Vector) -> simd.Vector:
    """exp(-values) to a few roundings, for values from 0 to 700."""
    biased = simd.multiply_add(values, -1 / math.log(2), _ROUNDER)
    halvings = biased - _ROUNDER
    rest = simd.multiply_add(
        halvings, -_LOG_2_LOW, simd.multiply_add(halvings, -_LOG_2_HIGH, values * -1.0)
    )
    series = simd.multiply_add(rest, 1 / 479001600, _SERIES[0])
    for at in range(1, len(_SERIES)):
        series = simd.multiply_add(series, rest, _SERIES[at])
    return series * simd.reinterpret(simd.reinterpret(biased, np.int64) << 52, np.float64)
