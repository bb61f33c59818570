"""Formatting of numbers, with as many significant digits as their intervals support."""

import math
from collections.abc import Iterable, Mapping

from .._statistics.estimates import Interval
from .records import IntervalRecord

APPROXIMATELY_ZERO = "≈0"

#: The significant digits of an estimate with a wide interval.
_MIN_DIGITS = 2
#: The significant digits of an estimate with a narrow interval, and of an exact number.
_MAX_DIGITS = 4
#: The significant digits that distinguish any two double-precision floats.
_FLOAT_DIGITS = 17


def format_number(value: float, digit_count: int | None = None) -> str:
    """Format ``value`` to ``digit_count`` significant digits.

    The default is four digits without trailing zeros. Magnitudes from 1e-4 up to 1e9 use
    fixed-point notation, with thousands separators from 10,000.
    """
    precision = digit_count or _MAX_DIGITS
    # Adding 0.0 turns -0.0 into 0.0.
    rounded = _round_to_digits(value, precision) + 0.0
    if not 1e-4 <= abs(rounded) < 1e9:
        return f"{rounded:.{precision}g}"
    decimal_count = max(precision - 1 - _compute_exponent(rounded), 0)
    separator = "," if abs(rounded) >= 1e4 else ""
    formatted = f"{rounded:{separator}.{decimal_count}f}"
    if decimal_count and digit_count is None:
        return formatted.rstrip("0").rstrip(".")
    return formatted


def format_term(value: float, digit_count: int | None = None) -> str:
    """Format ``value`` like `format_number`, but as "≈0" if it is negative.

    A term can't be negative, although its unbiased estimate can.
    """
    return APPROXIMATELY_ZERO if value < 0 else format_number(value, digit_count)


def count_significant_digits(interval: IntervalRecord) -> int:
    """Count the digits of the estimate down to the leading digit of its margin of error.

    The count is clipped to the range from 2 to 4.
    """
    estimate = interval["estimate"]
    low = interval["low"]
    high = interval["high"]
    if low is None or high is None or estimate == 0:
        return _MIN_DIGITS
    if high <= low:
        return _MAX_DIGITS
    digit_count = _compute_exponent(estimate) - _compute_exponent((high - low) / 2) + 1
    return min(max(digit_count, _MIN_DIGITS), _MAX_DIGITS)


def format_estimate(
    interval: IntervalRecord, limits: Iterable[float | None] = (), signed: bool = False
) -> str:
    """Format the estimate of ``interval``, to the significant digits that its width supports.

    Digits are added until rounding keeps the estimate on the same side of each of ``limits``.
    A negative estimate reads "≈0" unless it is ``signed``.
    """
    estimate = interval["estimate"]
    digit_count = count_significant_digits(interval)
    for limit in limits:
        if limit is not None:
            digit_count = max(digit_count, _count_digits_to_compare(estimate, limit))
    is_exact = interval["low"] == interval["high"] == estimate and digit_count == _MAX_DIGITS
    format_value = format_number if signed else format_term
    return format_value(estimate, None if is_exact else digit_count)


def format_limit(limit: float, estimate: float | None) -> str:
    """Format ``limit`` to four digits, or more if needed to keep it on its side of ``estimate``."""
    digit_count = _MAX_DIGITS if estimate is None else _count_digits_to_compare(estimate, limit)
    return format_number(limit, digit_count if digit_count > _MAX_DIGITS else None)


def compute_display_bounds(interval: IntervalRecord, total: float = 0.0) -> Interval:
    """Return the bounds of ``interval``, as infinite where absent or too large to be informative.

    `Interval.widen_for_display` defines "too large", relative to the estimate and to ``total``, the
    total loss if it is known. The lower bound of a difference follows the mirrored rule.
    """
    estimate = interval["estimate"]
    low = estimate if interval["low"] is None else interval["low"]
    high = estimate if interval["high"] is None else interval["high"]
    display_low = -Interval(-high, -low).widen_for_display(estimate, total).high
    display_high = Interval(low, high).widen_for_display(estimate, total).high
    return Interval(
        -math.inf if interval["low"] is None else display_low,
        math.inf if interval["high"] is None else display_high,
    )


def get_total_estimate(terms: Mapping[str, IntervalRecord]) -> float:
    """Return the estimate of the total in ``terms``, or 0 for unlabelled rows, which have none."""
    return terms["total"]["estimate"] if "total" in terms else 0.0


def format_interval(interval: IntervalRecord, signed: bool = False, total: float = 0.0) -> str:
    """Format the bounds of ``interval`` as "low – high", clipped at zero, with "∞" if unbounded.

    If it is ``signed``, the bounds aren't clipped, and "to" replaces the dash, which would read as
    a minus sign. ``total`` is as in `compute_display_bounds`.
    """
    digit_count = count_significant_digits(interval)
    low, high = compute_display_bounds(interval, total)
    if not signed:
        low = max(low, 0)
        high = max(high, 0)
    low_text = "-∞" if low == -math.inf else format_number(low, digit_count)
    high_text = "∞" if high == math.inf else format_number(high, digit_count)
    return f"{low_text} {'to' if signed else '–'} {high_text}"


def _compute_exponent(value: float) -> int:
    """Return the power of ten of the leading digit of ``value``, which must not be zero."""
    return math.floor(math.log10(abs(value)))


def _round_to_digits(value: float, digit_count: int) -> float:
    return float(f"{value:.{digit_count}g}")


def _count_digits_to_compare(estimate: float, limit: float) -> int:
    """Return the fewest significant digits at which rounding keeps the order of the two numbers.

    ``limit`` is rounded to at least four digits, as `format_limit` does.
    """
    exact_order = (estimate < limit, estimate > limit)
    for digit_count in range(_MIN_DIGITS, _FLOAT_DIGITS):
        rounded_estimate = _round_to_digits(estimate, digit_count)
        rounded_limit = _round_to_digits(limit, max(digit_count, _MAX_DIGITS))
        if (rounded_estimate < rounded_limit, rounded_estimate > rounded_limit) == exact_order:
            return digit_count
    return _FLOAT_DIGITS
