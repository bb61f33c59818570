"""The public exceptions, and the argument validators that raise `BVError`."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real

#: The prefix of the note that is added to an exception raised by a user's model.
FIT_NOTE_PREFIX = "pytest-bv: raised in fit"
#: The maximum length, in characters, of the text that `summarize_error` returns.
_MAX_SUMMARY_LENGTH = 200


class BVError(ValueError):
    """An argument, a model or the data is invalid. No verdict was reached."""

    __module__ = "pytest_bv"


class LimitExceeded(AssertionError):
    """A term is over its limit, or an asserted relation between models is false."""

    __module__ = "pytest_bv"


class Unresolved(AssertionError):
    """The confidence interval is too wide to show that a limit or a relation holds."""

    __module__ = "pytest_bv"


def summarize_error(error: BaseException) -> str:
    """Return the first line of a `BVError`, or the type name of any other ``error``.

    The message of another exception is omitted, because it may quote the user's data.
    """
    if isinstance(error, BVError):
        first_line = str(error).strip().partition("\n")[0]
        return first_line[:_MAX_SUMMARY_LENGTH].removesuffix(".")
    return type(error).__name__


def format_argument(value: object) -> str:
    """Return ``repr(value)``, or only the type of a collection, which may be the user's data."""
    if isinstance(value, Collection) and not isinstance(value, str):
        return f"a value of type {type(value).__name__}"
    return repr(value)


def format_suggestion(word: object, choices: Iterable[str]) -> str:
    """Return `` Maybe you meant 'x'.`` for the item of ``choices`` that is closest to ``word``.

    Returns an empty string if no choice is similar.
    """
    import difflib

    matches = difflib.get_close_matches(str(word), list(choices), n=1)
    return f" Maybe you meant {matches[0]!r}." if matches else ""


def check_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """Return ``value`` if it is in ``choices``, or raise `BVError` for the parameter ``name``."""
    valid_values = list(choices)
    if not isinstance(value, str) or value not in valid_values:
        formatted_values = ", ".join(map(repr, valid_values))
        suggestion = format_suggestion(value, valid_values)
        raise BVError(
            f"{name} must be one of {formatted_values}, got {format_argument(value)}.{suggestion}"
        )
    return value


def check_integer(name: str, value: object, minimum: int) -> int:
    """Return ``value`` as an int >= ``minimum``, or raise `BVError` for the parameter ``name``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise BVError(
            f"{name} must be a whole number, {minimum} or more, got {format_argument(value)}."
        )
    return int(value)


def check_non_negative(name: str, value: object) -> float:
    """Return ``value`` as a finite float >= 0, or raise `BVError` for the parameter ``name``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise BVError(f"{name} must be a finite number, 0 or more, got {format_argument(value)}.")
    return float(value)


def check_probability(name: str, value: object) -> float:
    """Return ``value`` as a float in (0, 1), or raise `BVError` for the parameter ``name``."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise BVError(
            f"{name} must be a number between 0 and 1, exclusive, got {format_argument(value)}."
        )
    return float(value)
