"""The terms of fits that all train on the same rows, and so differ only by their seeds."""

from dataclasses import replace

import numpy as np

from .moments import RunningMoments
from .terms import Terms

#: The terms that need no resampled training sets.
_MEASURABLE_TERMS = ("noise", "total")
#: A spread of at most this fraction of the loss is rounding error.
_ROUNDING_FRACTION = 1e-12


def is_deterministic(moments: RunningMoments) -> bool:
    """Return whether the repeats in ``moments`` show that the seed doesn't change a prediction.

    Labels can't show that, since two different fits may agree on all of them.
    """
    if moments.points.loss.discrete:
        return False
    return bool(moments.spread.sum() <= _ROUNDING_FRACTION * moments.observed.sum())


def restrict_terms_to_total(terms: Terms, moments: RunningMoments) -> Terms:
    """Return ``terms`` without the bias and the variance.

    The total of a deterministic model is exact: no further fit could differ from ``moments``.
    """
    all_estimates, all_pointwise = terms
    estimates = {term: all_estimates[term] for term in _MEASURABLE_TERMS if term in all_estimates}
    pointwise = {term: all_pointwise[term] for term in _MEASURABLE_TERMS if term in all_pointwise}
    if "total" in estimates and is_deterministic(moments):
        total = estimates["total"]
        estimates["total"] = replace(
            total,
            errors={source: np.zeros(len(errors)) for source, errors in total.errors.items()},
            rare_event_margin=(0.0, 0.0),
            systematic_error={},
            floor=None,
            ceiling=None,
        )
    return estimates, pointwise
