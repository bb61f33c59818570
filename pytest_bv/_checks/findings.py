"""The evidence behind a check's status. Each kind of finding has its own message."""

from dataclasses import dataclass

from .._statistics.estimates import Interval
from .advice import Advice
from .labels import TermDescriptor

#: The confidence level of the intervals that messages and reports show.
REPORTED_CONFIDENCE = 0.95


@dataclass(frozen=True, kw_only=True)
class LimitFinding:
    """A term was compared with a limit.

    Attributes
    ----------
    interval
        The estimate's interval at `REPORTED_CONFIDENCE`.
    bounds
        The wider interval that determined the status.
    is_relative
        Whether the marker gave the limit as a multiple of the best constant's loss.
    is_noise_bound
        Whether the estimate is an upper bound on the noise, and not the noise itself.
    advice
        None unless the bounds were too wide for a decision.
    """

    term: TermDescriptor
    interval: Interval
    bounds: Interval
    fit_count: int
    is_relative: bool
    is_noise_bound: bool
    advice: Advice | None


@dataclass(frozen=True, kw_only=True)
class BaselineFinding:
    """A term was compared with its recorded value.

    Attributes
    ----------
    interval
        The current estimate's interval at `REPORTED_CONFIDENCE`.
    change_bounds
        Bounds on the change from the recorded value.
    advice
        None unless the bounds were too wide for a decision.
    """

    term: TermDescriptor
    interval: Interval
    change_bounds: Interval
    advice: Advice | None


@dataclass(frozen=True)
class TermRecorded:
    """The term was measured for a new baseline."""


@dataclass(frozen=True)
class IncomparableBaseline:
    """A ``setting`` that defines the terms, such as the loss, differs from the recorded one."""

    setting: str
    recorded_value: str
    current_value: str


@dataclass(frozen=True)
class OutdatedEstimator:
    """The change in ``term`` may be due to the different variance estimator of version 0.1.0."""

    term: TermDescriptor


@dataclass(frozen=True)
class UnmeasurableSubset:
    """The class or slice has no measured row, or the loss is undefined on its labels."""


@dataclass(frozen=True)
class UnrecordedSubset:
    """The class or slice was measured, but the baseline has no entry for it."""


@dataclass(frozen=True)
class MissingSubset:
    """The baseline has an entry for a class or slice that the data no longer contains.

    The check's subset has the label as the baseline file stores it: already quoted.
    """


type Finding = (
    LimitFinding
    | BaselineFinding
    | TermRecorded
    | IncomparableBaseline
    | OutdatedEstimator
    | UnmeasurableSubset
    | UnrecordedSubset
    | MissingSubset
)
