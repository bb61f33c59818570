"""`Fit`, the record of one fit's predictions, which is all that the statistics see of a model."""

import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from .._models.responses import EnsembleComposition, Prediction, PredictionCollector
from .._resampling.tasks import Task
from .._statistics.array_ops import is_close_to_rounding
from .._statistics.losses.base import Response
from .._types import Array


@dataclass(frozen=True)
class FitWarning:
    """A warning that was recorded during a fit, possibly in another process or an earlier run."""

    category: type[Warning]
    text: str
    filename: str
    lineno: int

    @property
    def deduplication_key(self) -> tuple[type[Warning], str]:
        """The category, and the text with its numbers masked, since these vary between fits."""
        return self.category, re.sub(r"[-+]?\d[\d.]*(e[-+]?\d+)?", "0", self.text)

    @property
    def module_name(self) -> str:
        """The name of the module at ``filename``, which warning filters are matched against."""
        matching_names = (
            name
            for name, module in list(sys.modules.items())
            if getattr(module, "__dict__", {}).get("__file__") == self.filename
        )
        return next(matching_names, self.filename.removesuffix(".py"))

    def emit(self) -> None:
        """Issue the warning under the caller's filters, attributed to its original location."""
        warnings.warn_explicit(
            self._create_instance(), self.category, self.filename, self.lineno, self.module_name
        )

    def _create_instance(self) -> Warning:
        """Return an instance of ``category`` whose ``str`` is ``text``."""
        with suppress(Exception):
            if str(warning := self.category(self.text)) == self.text:
                return warning
        # The class builds its text from other arguments, so use a subclass that takes the text.
        namespace = {
            "__init__": Warning.__init__,
            "__str__": Warning.__str__,
            "__module__": self.category.__module__,
        }
        subclass: type[Warning] = type(self.category.__name__, (self.category,), namespace)
        return subclass(self.text)


@dataclass(frozen=True)
class Fit:
    """The outcome of one task. Every field but ``task`` is plain data, so that it can be cached.

    Attributes
    ----------
    row_indices
        The indices of the measured rows that were predicted, or None for all of them.
    predictions
        One prediction for each stage of the model and each seed.
    failure
        The error summary of an auxiliary fit that failed. Other fits raise their exception.
    seconds, cpu_seconds
        The wall-clock and CPU time of the fit, which only decide where later fits run.
    training_row_count
        The size of the training set, which only decides how many threads later fits get.
    composition
        For an ensemble whose members are measured, their weights and spread.
    requested_responses
        The responses that were requested, including those that the model doesn't provide.
    extra_prediction
        Responses that only a later call with another loss needs. None if the fit can't serve a
        call that requests other responses, for example because predicting issued a warning.
    remaining_predictions
        For a cache probe, the predictions of all rows outside ``row_indices``. None if they
        weren't requested or the model failed on them.
    level_counts
        For a repeat, the number of training rows with each level of `Job.level_counter`, if any.
    """

    task: Task
    row_indices: Array | None = None
    predictions: Sequence[Prediction] = ()
    warnings: Sequence[FitWarning] = ()
    failure: str | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    training_row_count: int = 0
    composition: EnsembleComposition | None = None
    requested_responses: Sequence[Response] = ()
    extra_prediction: Prediction | None = None
    remaining_predictions: Sequence[Prediction] | None = None
    level_counts: Array | None = None

    def select_responses(self, reader: PredictionCollector) -> Fit | None:
        """Return the record as ``reader`` would have produced it, or None if that needs a refit."""
        requested = [*reader.responses, *reader.optional_responses]
        available = self.predictions[0] | (self.extra_prediction or {})
        absent = set(requested) - available.keys()
        if absent & set(reader.responses) or absent - set(self.requested_responses):
            return None
        if self.extra_prediction is None:
            return self if requested == self.requested_responses else None
        prediction = {name: available.pop(name) for name in requested if name in available}
        return replace(
            self,
            predictions=[prediction],
            requested_responses=requested,
            extra_prediction=available,
        )

    def matches(self, other: Fit | None) -> bool:
        """Return whether ``other`` has the same responses, with values equal to rounding."""
        return (
            other is not None
            and list(map(set, self.predictions)) == list(map(set, other.predictions))
            and all(map(match_shared_responses, self.predictions, other.predictions, strict=True))
            and all(
                map(
                    is_close_to_rounding,
                    other.composition or (),
                    self.composition or (),
                    strict=True,
                )
            )
        )


def match_shared_responses(first: Prediction, second: Prediction) -> bool:
    """Return whether each response that both predictions hold is equal to rounding."""
    return all(is_close_to_rounding(second[name], first[name]) for name in first if name in second)


def concatenate_fits(fits: Sequence[Fit]) -> Fit:
    """Merge ``fits``, which predict disjoint rows of one task, into one record in row order."""
    if len(fits) == 1:
        return fits[0]
    row_indices = np.concatenate([np.asarray(fit.row_indices) for fit in fits])
    order = np.argsort(row_indices)
    predictions = [
        {name: np.concatenate([part[name] for part in stage])[order] for name in stage[0]}
        for stage in zip(*(fit.predictions for fit in fits), strict=True)
    ]
    spreads = [fit.composition.spread for fit in fits if fit.composition]
    return replace(
        fits[0],
        row_indices=row_indices[order],
        predictions=predictions,
        composition=fits[0].composition
        and EnsembleComposition(fits[0].composition.weights, np.concatenate(spreads)[order]),
        extra_prediction=None,
    )
