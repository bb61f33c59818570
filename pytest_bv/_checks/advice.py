"""Why a check is unresolved, which determines the remedy that its message offers."""

from dataclasses import dataclass
from enum import Enum, auto


class UnresolvedCause(Enum):
    """The main reason why the bounds of an estimate contain its threshold."""

    #: Precomputed predictions share training rows, and hide an unknown amount of variance.
    HIDDEN_VARIANCE = auto()
    #: The sampling error of the measured rows dominates, and more fits don't reduce it.
    TEST_SET_SAMPLING = auto()
    #: The threshold is 0, which no upper bound reaches.
    ZERO_THRESHOLD = auto()
    #: A predictable number of fits would resolve the check.
    TOO_FEW_FITS = auto()
    #: The estimate is so near the threshold that no practical number of fits would resolve it.
    NEAR_THRESHOLD = auto()
    #: A few fits are outliers, and keep the interval wide.
    OUTLIER_FITS = auto()
    #: The recorded bounds are too wide for any later run to pass.
    IMPRECISE_BASELINE = auto()


@dataclass(frozen=True)
class Advice:
    """The ``cause`` of an unresolved check. ``required_fit_count`` would resolve it, if known."""

    cause: UnresolvedCause
    required_fit_count: int | None = None
