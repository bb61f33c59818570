"""The check that a model learns from its training set alone.

The first fit of a run is traced, between snapshots of the model's objects. Only if that shows
something suspect are more fits made, on a copy. One is on other rows and labels, to see what
depends on them. In another, the numbers that might carry knowledge into a fit are NaN, which spreads
to whatever is computed from them. Neither can mistake randomness for a leak.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

import numpy as np

from ..._resampling.sources import Fold
from ..learner import Learner
from ..responses import Prediction, PredictionCollector
from .initial_weights import reject_initial_weights
from .observation import FitObservation, FitOutcome
from .refits import Refitter
from .shared_state import reject_shared_state
from .trained_models import reject_continued_studies, reject_trained_models


class LeakageAudit(ExitStack):
    """Audits one fit. Within this context, call `begin`, fit and predict; then call `conclude`.

    The parameters are those of `Refitter`, with ``rng`` as the audited fit finds it.
    """

    def __init__(
        self,
        learner: Learner,
        collector: PredictionCollector,
        build_fold: Callable[[], Fold],
        build_other_fold: Callable[[], Fold],
        seed: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self._refitter = Refitter(
            learner, collector, build_fold, build_other_fold, seed, deepcopy(rng)
        )

    def begin(self, model_copy: Any, arguments: dict[str, Any], fold: Fold) -> None:
        """Record the state before ``model_copy`` is fitted with ``arguments``, and start tracing."""
        width = self._refitter.collector.encoder.column_count
        self._first = FitObservation(self._refitter.learner, model_copy, arguments, fold, width)
        self.enter_context(self._first.tracer)

    def conclude(self, fitted: Any, predictions: Sequence[Prediction]) -> None:
        """Raise `BVError` if ``fitted``, which made ``predictions``, had outside knowledge."""
        self._first.outcome = FitOutcome(fitted, predictions)
        reject_continued_studies(self._first)
        reject_trained_models(self._first)
        reject_shared_state(self._first, self._refitter)
        reject_initial_weights(self._first, self._refitter)
