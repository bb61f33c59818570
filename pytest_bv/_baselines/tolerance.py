"""The increase that a baseline tolerates, and the precision that this requires of a recording."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from .._guards.markers import BaselineMarker
from .schema import TermEntry
from .serialization import deserialize_bounds

#: The relative tolerance of each term for which the marker gives none.
_DEFAULT_RELATIVE_TOLERANCES = {"bias": 0.1, "variance": 0.25, "noise": 0.1, "total": 0.1}
#: The default total's second tolerance, for an increase that the sampling of rows can't explain.
_FINE_RELATIVE_TOLERANCE = 0.01
#: The minimum tolerance of the bias, as a fraction of the recorded total. The bias can be near 0,
#: where a relative tolerance would allow no change.
_MIN_BIAS_TOLERANCE_FRACTION = 0.01

#: A term passes when an increase of this multiple of its tolerance is rejected.
_DETECTABLE_MULTIPLE = 2.5
#: The same for the fine tolerance, which is to detect an increase of 1.5%.
_FINE_DETECTABLE_MULTIPLE = 1.5
#: The same for the default variance of a class or slice, which is to detect a doubling. At 2.5,
#: a few slices triple the fits of a recording.
_SUBSET_VARIANCE_DETECTABLE_MULTIPLE = 4


class Tolerance(NamedTuple):
    """The increase of a term that passes: ``amount``, in the loss's units.

    Attributes
    ----------
    detectable_multiple
        A pass rejects an increase of this multiple of ``amount``.
    is_fine
        Whether this is the smaller tolerance of a default total. An increase over it fails if it
        also exceeds the row margin, but a check is never "unresolved" because of it.
    """

    amount: float
    detectable_multiple: float = _DETECTABLE_MULTIPLE
    is_fine: bool = False

    @property
    def detectable_increase(self) -> float:
        return self.detectable_multiple * self.amount

    def compute_width_ratio(self, recorded: TermEntry) -> float:
        """Return the width of the ``recorded`` bounds divided by `detectable_increase`.

        Above 1, the recording is too imprecise for this tolerance.
        """
        low, high = deserialize_bounds(recorded)
        if self.amount > 0:
            return (high - low) / self.detectable_increase
        return math.inf if high > low else 0.0


def compute_tolerances(
    marker: BaselineMarker,
    term: str,
    recorded_terms: Mapping[str, TermEntry],
    is_subset: bool = False,
) -> list[Tolerance]:
    """Return the tolerance that ``marker`` gives ``term``, followed by any fine tolerance."""
    magnitude = abs(recorded_terms[term]["estimate"])
    minimum = marker.get_absolute_tolerance(term)
    if term == "bias":
        minimum = max(minimum, _MIN_BIAS_TOLERANCE_FRACTION * recorded_terms["total"]["estimate"])
    relative = marker.get_relative_tolerance(term)
    if relative is not None:
        return [Tolerance(max(relative * magnitude, minimum))]

    amount = max(_DEFAULT_RELATIVE_TOLERANCES[term] * magnitude, minimum)
    if term == "total":
        fine_amount = max(_FINE_RELATIVE_TOLERANCE * magnitude, minimum)
        return [Tolerance(amount), Tolerance(fine_amount, _FINE_DETECTABLE_MULTIPLE, is_fine=True)]
    if term == "variance" and is_subset:
        return [Tolerance(amount, _SUBSET_VARIANCE_DETECTABLE_MULTIPLE)]
    return [Tolerance(amount)]
