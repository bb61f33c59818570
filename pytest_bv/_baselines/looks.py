"""The estimates of a run at each of its looks, and the selection of those that a file stores."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .._analyses.measurement import Estimates, Measurement
from .._statistics.budget import ReplicateCounts
from .schema import LookEntry
from .serialization import serialize_look_term

#: The maximum number of looks that are stored, including the first and the last.
_MAX_STORED_LOOKS = 4
#: The minimum ratio of the fit counts of a stored look and of the one before it.
_MIN_FIT_COUNT_RATIO = 1.4


class Look(NamedTuple):
    """The ``estimates`` after ``replicates``, which is None at the first look of a run."""

    fit_count: int
    replicates: ReplicateCounts | None
    estimates: Estimates


class LookHistory:
    """Collects the looks of one run, for all rows and for each guarded class and slice."""

    def __init__(self) -> None:
        self._looks: dict[tuple[str | None, Hashable], list[Look]] = {}

    def add_look(self, measurement: Measurement) -> list[Look]:
        """Add ``measurement``, and return the looks so far of its subset, the latest last."""
        subset = measurement.subset
        key = (None, None) if subset is None else (subset.per, subset.label)
        looks = self._looks.setdefault(key, [])
        initial_estimates = measurement.initial_estimates
        if not looks and initial_estimates and initial_estimates is not measurement.estimates:
            # With fits=, guards are applied only after the last look.
            looks.append(Look(0, None, initial_estimates))
        replicates = measurement.replicate_counts if looks else None
        looks.append(Look(measurement.n_fits, replicates, measurement.estimates))
        return list(looks)


def serialize_looks(looks: Sequence[Look]) -> list[LookEntry]:
    """Return the first and the last of ``looks``, and up to two that are evenly spaced between."""
    first_look, *later_looks = looks
    stored_looks = [first_look]
    if later_looks:
        last_look = later_looks.pop()
        overall_ratio = last_look.fit_count / max(first_look.fit_count, 1)
        ratio = max(overall_ratio ** (1 / (_MAX_STORED_LOOKS - 1)), _MIN_FIT_COUNT_RATIO)
        max_fit_count = last_look.fit_count / _MIN_FIT_COUNT_RATIO
        for look in later_looks:
            if ratio * stored_looks[-1].fit_count <= look.fit_count <= max_fit_count:
                stored_looks.append(look)
        stored_looks.append(last_look)
    return [
        {
            "replicates": None if look.replicates is None else list(look.replicates),
            "terms": {term: serialize_look_term(value) for term, value in look.estimates.items()},
        }
        for look in stored_looks
    ]
