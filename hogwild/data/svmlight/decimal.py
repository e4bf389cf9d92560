"""Decimal numbers in bytes, rounded as Python's `float` rounds them.

A text must end with a newline, which stops every scan.
"""

import math
from fractions import Fraction

import numpy as np

from hogwild.kernels.intrinsics import fused_multiply_add
from hogwild.kernels.jit import inlined, inlined_exactly
from hogwild.kernels.lanes import load, rounded

MAX_DIGITS = 18  # that fit an int64 whatever they are
_ZERO, _POINT, _PLUS, _MINUS, _LOWER_E, _CASE_BIT = b"0.+-e "
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_MAX_POWER = 345


def _split_power(power: int) -> tuple[float, float, int]:
    """(high, low, twos) with 10 ** power = (high + low) · 2 ** twos, to 106 bits."""
    twos = math.floor(power * math.log2(10))
    exact = Fraction(10) ** power / Fraction(2) ** twos
    return float(exact), float(exact - Fraction(float(exact))), twos


_POWERS = np.array([_split_power(power) for power in range(-_MAX_POWER, _MAX_POWER + 1)])


@inlined
def byte_at(text: np.ndarray, position: int) -> int:
    return np.intp(load(text, position, 0))  # type: ignore[return-value]


@inlined
def read_digits(text: np.ndarray, position: int, value: int) -> tuple[int, int]:
    """Append a run of digits to `value`, which wraps if it overflows. Returns it and their end."""
    while True:
        digit = byte_at(text, position) - _ZERO
        if not 0 <= digit <= 9:
            return value, position
        value = 10 * value + digit
        position += 1


@inlined
def read_sign(text: np.ndarray, position: int) -> tuple[int, int]:
    first = byte_at(text, position)
    return 1 - 2 * (first == _MINUS), position + ((first == _MINUS) | (first == _PLUS))


@inlined_exactly
def read_number(text: np.ndarray, start: int) -> tuple[float, int]:
    """The number at `start` and its end, which is `start` if there is none.

    The value is NaN in the rare cases that need exact arithmetic: ties, and extreme exponents.
    """
    sign, first = read_sign(text, start)
    mantissa, position = read_digits(text, first, 0)
    n_digits, power, fraction = position - first, 0, 0.0
    if byte_at(text, position) == _POINT:
        mantissa, end = read_digits(text, position + 1, mantissa)
        power = position + 1 - end
        n_digits, position = n_digits - power, end
    if n_digits == 0:
        return 0.0, start
    if n_digits > MAX_DIGITS:
        mantissa, fraction, dropped = _leading_digits(text, first, position)
        power += dropped
    if byte_at(text, position) | _CASE_BIT == _LOWER_E:
        direction, first = read_sign(text, position + 1)
        exponent, position = read_digits(text, first, 0)
        if position == first:
            return 0.0, start
        if position - first > 9:
            return np.nan, position
        power += direction * exponent
    return sign * _nearest(mantissa, fraction, power), position


@inlined_exactly
def _leading_digits(text: np.ndarray, start: int, stop: int) -> tuple[int, float, int]:
    """The significant digits that fit, the rest as a fraction of the last, and their number."""
    mantissa, fraction, unit, dropped = 0, 0.0, 1.0, 0
    for position in range(start, stop):
        digit = byte_at(text, position) - _ZERO
        if digit >= 0 and mantissa < 10 ** (MAX_DIGITS - 1):
            mantissa = 10 * mantissa + digit
        elif digit >= 0:
            unit /= 10
            fraction += digit * unit
            dropped += 1
    return mantissa, fraction, dropped


@inlined_exactly
def _times_ten_to(high: float, low: float, power: int) -> tuple[float, float, int]:
    """(high + low) · 10 ** power, in the form of `_split_power`."""
    ten = _POWERS[power + _MAX_POWER]
    product = high * ten[0]
    error = fused_multiply_add(high, ten[0], -product)
    return product, error + (high * ten[1] + low * ten[0]), int(ten[2])


@inlined_exactly
def _nearest(mantissa: int, fraction: float, power: int) -> float:
    high = float(mantissa)
    if mantissa < 2**53 and abs(power) < len(_EXACT_POWERS):  # one rounding, so the right one
        return high / _EXACT_POWERS[-power] if power < 0 else high * _EXACT_POWERS[power]
    if not -307 <= power <= 308:
        return np.nan
    high, low, twos = _times_ten_to(high, float(mantissa - int(high)) + fraction, power)
    doubt = high * 2.0**-95
    return math.ldexp(high + low, twos) if high + (low - doubt) == high + (low + doubt) else np.nan


@inlined
def write_integer(text: np.ndarray, position: int, value: int) -> int:
    """Write an integer above −2 ** 63, and return its end."""
    if value < 0:
        text[position] = _MINUS
        position += 1
    return _write_digits(text, position, abs(value), _count_digits(abs(value)))


@inlined
def _count_digits(value: int) -> int:
    count = 1
    while value >= 10:
        value //= 10
        count += 1
    return count


@inlined
def _write_digits(text: np.ndarray, position: int, value: int, count: int) -> int:
    for place in range(position + count - 1, position - 1, -1):
        text[place] = _ZERO + value % 10
        value //= 10
    return position + count


@inlined_exactly
def _shortest(value: float, single: bool) -> tuple[int, int]:
    """Few digits, and their power of ten, that read back as this positive value."""
    significand, twos = math.frexp(float(value))
    # This may be one short of the true magnitude, which only yields a digit more.
    magnitude = math.floor((twos - 1) * math.log10(2.0))
    mantissa = power = 0
    for n_digits in range(6 if single else 14, 10 if single else 18):
        power = magnitude + 1 - n_digits
        high, low, more_twos = _times_ten_to(significand, 0.0, -power)
        high, low = math.ldexp(high, twos + more_twos), math.ldexp(low, twos + more_twos)
        mantissa = int(high) + math.floor(high - int(high) + low + 0.5)
        if rounded(_nearest(mantissa, 0.0, power), value) == value:
            break
    while mantissa % 10 == 0:
        mantissa, power = mantissa // 10, power + 1
    return mantissa, power


@inlined
def write_number(text: np.ndarray, position: int, value: float, single: bool) -> int:
    """Write a finite number in at most 25 bytes, and return its end."""
    if abs(value) < 1e15 and value == int(value):
        return write_integer(text, position, int(value))
    if value < 0:
        text[position] = _MINUS
        position += 1
    mantissa, power = _shortest(abs(value), single)
    if not -MAX_DIGITS <= power < 0:
        position = write_integer(text, position, mantissa)
        text[position] = _LOWER_E
        return write_integer(text, position + 1, power)
    unit = int(_EXACT_POWERS[-power])
    position = write_integer(text, position, mantissa // unit)
    text[position] = _POINT
    return _write_digits(text, position + 1, mantissa % unit, -power)
