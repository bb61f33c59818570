"""Conversion between estimates and the rounded values that a baseline file stores."""

import base64
import math

import numpy as np

from .._analyses.measurement import Estimates
from .._checks.labels import SubsetDescriptor, format_label
from .._statistics.estimates import Estimate, Interval
from .._types import Array
from .schema import LookTermEntry, TermEntry

#: The significant digits of a term's estimate and bounds, and of its estimate at a look, from
#: which paired differences are computed.
_STORED_DIGITS = 4
LOOK_DIGITS = 6
#: The significant digits of a margin, and of the scale of a packed array.
_SCALE_DIGITS = 3
#: The largest magnitude in a packed array, in steps of its scale. Each value is one byte.
_MAX_STEP_COUNT = 126
#: The maximum number of stored errors per source. Student's 99.8% quantile for 31 degrees of
#: freedom is within 8% of the normal one.
_MAX_ERROR_COUNT = 32


def round_for_storage(value: float, digit_count: int = _STORED_DIGITS) -> float:
    """Round ``value`` to ``digit_count`` significant digits."""
    return float(f"{value:.{digit_count}g}")


def pack_array(values: Array) -> str:
    """Return the finite ``values`` as "scale:base64", with a signed byte for each value."""
    scale = round_for_storage(np.abs(values).max(initial=0) / _MAX_STEP_COUNT, _SCALE_DIGITS)
    steps = np.rint(values / (scale or 1)).astype(np.int8)
    return f"{scale:g}:{base64.b64encode(steps.tobytes()).decode()}"


def unpack_array(text: str) -> Array:
    """Return the values that `pack_array` stored as ``text``, or raise `ValueError`."""
    scale_text, encoded = text.split(":")
    scale = float(scale_text)
    steps = np.frombuffer(base64.b64decode(encoded, validate=True), dtype=np.int8)
    if not (0 <= scale * _MAX_STEP_COUNT < math.inf and len(steps)):
        raise ValueError(f"text={text!r} is not a packed array.")
    return np.asarray(steps * scale)


def pack_fit_errors(deviations: Array) -> str:
    """Pack the replicates' ``deviations``, summing those whose indices are equal modulo 32.

    Sums over the same replicates still cancel between two runs, and their squares still sum to
    the variance on average.
    """
    rounded = [round_for_storage(deviation) for deviation in deviations.tolist()]
    indices = np.arange(len(rounded)) % _MAX_ERROR_COUNT
    return pack_array(np.bincount(indices, rounded, minlength=1))


def serialize_terms(estimates: Estimates, alpha: float) -> dict[str, TermEntry]:
    """Return each of ``estimates`` with its bounds at the one-sided error rate ``alpha``."""
    entries: dict[str, TermEntry] = {}
    for term, estimate in estimates.items():
        bounds = estimate.compute_bounds(alpha)
        entries[term] = {
            "estimate": round_for_storage(estimate.value),
            "low": _serialize_bound(bounds.low),
            "high": _serialize_bound(bounds.high),
        }
    return entries


def _serialize_bound(bound: float) -> float | None:
    rounded = round_for_storage(bound)
    return rounded if math.isfinite(rounded) else None


def deserialize_bounds(entry: TermEntry) -> Interval:
    """Return the recorded bounds of a term, with infinity in place of None."""
    return Interval(
        -math.inf if entry["low"] is None else entry["low"],
        math.inf if entry["high"] is None else entry["high"],
    )


def serialize_look_term(estimate: Estimate) -> LookTermEntry:
    """Return ``estimate`` with its errors by replicate, which a later run pairs with its own.

    The sampling errors of the measured rows ("points") are omitted. So are all the errors, if one
    is infinite.
    """
    if estimate.floor is not None and estimate.floor.value == estimate.value:
        # A metric's total has a second set of errors, by fold, with more degrees of freedom.
        is_alternative = estimate.floor.errors.keys() - estimate.errors.keys()
        estimate = estimate.floor if is_alternative else estimate
    errors = {source: values for source, values in estimate.errors.items() if source != "points"}
    systematic = [
        sum(distances[side] for distances in estimate.systematic_error.values()) for side in (0, 1)
    ]
    value = round_for_storage(estimate.value, LOOK_DIGITS)
    numbers = np.concatenate([*errors.values(), estimate.rare_event_margin, systematic])
    if not np.isfinite(numbers).all():
        return {"estimate": value, "errors": None, "rare": None, "systematic": None}
    return {
        "estimate": value,
        "errors": {source: pack_fit_errors(values) for source, values in errors.items()},
        "rare": [round_for_storage(margin, _SCALE_DIGITS) for margin in estimate.rare_event_margin],
        "systematic": [round_for_storage(distance, _SCALE_DIGITS) for distance in systematic],
    }


def get_subset_key(subset: SubsetDescriptor) -> tuple[str, str]:
    """Return the "per" and the "label" that identify ``subset`` in a baseline file."""
    return subset.per, format_label(subset.label, quote=True)
