"""The interface of a guard, and the loop that adds fits until every guard is resolved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._analyses.experiment import Experiment
from .._analyses.measurement import Measurement
from .._analyses.model_measurement import ModelMeasurement
from .._checks.check import Check
from .._checks.notes import Note
from .._errors import BVError
from .._statistics.budget import PrecisionRequest
from .markers import BaselineMarker, LimitMarker

#: The terms whose estimates don't depend on how many training rows the fits share.
_OVERLAP_INDEPENDENT_TERMS = {"total", "noise"}


class Verdict(ABC):
    """The result of applying one marker to one measurement."""

    @abstractmethod
    def request_precision(self) -> Iterable[PrecisionRequest]:
        """Return the estimates that more fits should narrow: none once the verdict is final."""

    @abstractmethod
    def build_checks(self) -> list[Check]:
        """Return the checks to report, assuming that no more fits will be made."""

    def build_notes(self) -> list[Note]:
        """Return facts to report that don't affect the test's outcome."""
        return []


#: A marker's rule, which is applied to the model's measurement at each look.
type Guard = Callable[[ModelMeasurement], Verdict]


def select_guarded_loss(measurement: ModelMeasurement, loss: object) -> Measurement:
    """Return the part of ``measurement`` for ``loss``, as the user gave it. None is the first.

    Raises `BVError` if the loss is inconsistent. `decompose_predictions` accepts such a loss, so
    that ``assert_identity`` can explain the inconsistency, but a guard must not.
    """
    selected = measurement.select_loss(loss)
    if selected.metadata.method == "predictions":
        selected.points.loss.check_consistency(selected.points.labels)
    return selected


def bind_guard_to_loss(loss: object, create_verdict: Callable[[Measurement], Verdict]) -> Guard:
    """Return a guard that calls ``create_verdict`` on the measurement of ``loss``."""
    return lambda measurement: create_verdict(select_guarded_loss(measurement, loss))


def fit_until_resolved(
    experiment: Experiment[Any],
    guards: Sequence[Guard],
    precise: bool = False,
    show: Callable[[str], None] | None = None,
    *,
    is_total_only: bool = False,
) -> list[Verdict]:
    """Add fits to ``experiment`` until nothing requests more precision or its budget is spent.

    Parameters
    ----------
    guards
        Each is applied at every look to the measurement of the experiment's first model.
    precise
        Whether to continue until the variance reaches the default precision, even if the guards
        are resolved.
    show
        Receives progress lines.
    is_total_only
        The result of `limits_total_only` for the markers of ``guards``.

    Returns
    -------
    The verdict of each guard at the last look.
    """
    __tracebackhide__ = True
    verdicts: list[Verdict] = []

    def apply_guards(measurement: ModelMeasurement) -> list[PrecisionRequest]:
        __tracebackhide__ = True
        verdicts[:] = [guard(measurement) for guard in guards]
        return [request for verdict in verdicts for request in verdict.request_precision()]

    def is_passing(measurement: ModelMeasurement) -> bool:
        __tracebackhide__ = True
        checks = [check for guard in guards for check in guard(measurement).build_checks()]
        return all(check.status == "passed" for check in checks)

    experiment.run_fits(apply_guards, precise, show, is_passing if is_total_only else None)
    return verdicts


def limits_total_only(markers: Iterable[LimitMarker | BaselineMarker]) -> bool:
    """Return whether there are ``markers``, and each is a limit on the total of all rows."""
    matches = [
        isinstance(marker, LimitMarker) and marker.term == "total" and marker.per is None
        for marker in markers
    ]
    return bool(matches) and all(matches)


def require_prediction_source(
    measurement: ModelMeasurement, markers: Iterable[LimitMarker | BaselineMarker]
) -> None:
    """Raise `BVError` if a marker needs the ``source=`` of precomputed predictions, and it is None.

    Fits that share training rows understate the variance, so every term but the total and the
    noise depends on how the predictions were made.
    """
    metadata = measurement.metadata
    if metadata.method != "predictions" or metadata.source is not None:
        return
    for marker in markers:
        if measurement.select_loss(marker.loss).split == "total":
            continue
        terms = marker.terms if isinstance(marker, BaselineMarker) else (marker.term,)
        if not _OVERLAP_INDEPENDENT_TERMS.issuperset(terms):
            raise BVError(
                f"{marker} needs to know how these predictions were made, since fits that share "
                "rows hide variance. Give decompose_predictions source='independent' (a fresh "
                "training set for each fit), 'cross_validation' or 'seeds' (one training set)."
            )
