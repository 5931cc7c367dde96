"""Vector exp and log in float64."""

import math
from collections.abc import Sequence

from trellium.compute.inlining import inline
from trellium.compute.simd import (
    Vector,
    float_bits,
    from_float_bits,
    maximum,
    minimum,
    nearest,
    select,
)

LN2 = math.log(2)
_BIAS = 1023
_FRACTION_BITS = 52
# Added to a small whole number, this leaves the number in the low bits of the fraction.
_INTEGER_SHIFT = 2.0**_FRACTION_BITS
_EXP2_SERIES = [LN2**k / math.factorial(k) for k in range(13)]
_ATANH_SERIES = [2 / (2 * k + 1) for k in range(10)]


def _polynomial(coefficients: Sequence[float], x: Vector) -> Vector:
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def power_of_two(exponent: Vector) -> Vector:
    """2**exponent for whole exponents up to 1024; zero below -1022 and for NaN."""
    biased = maximum(exponent + (_INTEGER_SHIFT + _BIAS), _INTEGER_SHIFT)
    return from_float_bits(float_bits(biased) << _FRACTION_BITS)


def split(x: Vector) -> tuple[Vector, Vector]:
    """Return m in [1, 2) and a whole e with x = m * 2**e, for normal positive x."""
    bits = float_bits(x)
    mantissa = from_float_bits(bits & (2**_FRACTION_BITS - 1) | _BIAS << _FRACTION_BITS)
    shifted = from_float_bits(bits >> _FRACTION_BITS | (_BIAS + _FRACTION_BITS) << _FRACTION_BITS)
    return mantissa, shifted - (_INTEGER_SHIFT + _BIAS)


def split_exp(x: Vector) -> tuple[Vector, Vector]:
    """Return m near 1 and a whole e with exp(x) = m * 2**e. Nothing underflows."""
    binary = x * (1 / LN2)
    exponent = nearest(binary)
    # The limits act only on infinite and huge x, where the difference is NaN or rounding noise.
    fraction = minimum(maximum(binary - exponent, -0.6), 0.6)
    return _polynomial(_EXP2_SERIES, fraction), exponent


@inline
def exp(x: Vector) -> Vector:
    """exp(x), with a relative error of about (2 + |x|) * 1e-16. Subnormal results are zero."""
    mantissa, exponent = split_exp(x)
    return mantissa * power_of_two(minimum(exponent, _BIAS + 1))


@inline
def log(x: Vector) -> Vector:
    """ln(x) for finite x >= 0, to a few units in the last place; -inf at zero."""
    subnormal = x < 2.0**-1022
    mantissa, exponent = split(select(subnormal, x * 2.0**54, x))
    exponent = select(subnormal, exponent - 54, exponent)
    high = mantissa > math.sqrt(2)
    mantissa, exponent = (
        select(high, mantissa * 0.5, mantissa),
        select(high, exponent + 1, exponent),
    )
    ratio = (mantissa - 1) / (mantissa + 1)
    result = exponent * LN2 + ratio * _polynomial(_ATANH_SERIES, ratio * ratio)
    return select(x > 0, result, -math.inf)
