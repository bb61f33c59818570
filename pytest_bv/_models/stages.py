"""Learners that give a prediction for each of several training steps from a single fit."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from .._data.containers import flatten_column, to_dense_array
from .._errors import BVError
from .._resampling.sources import Fold
from .._statistics.losses.base import Response
from .._types import Array
from .distributions import get_package_name
from .estimators import (
    get_constructor_defaults,
    get_final_step,
    get_parameters,
    resolve_final_estimator,
)
from .learner import Learner
from .libraries import get_library
from .offsets import bind_offsets
from .responses import Prediction, PredictionCollector, get_method_name
from .variants import copy_with_parameter


def find_step_parameter(model: Any) -> str | None:
    """Return the parameter of ``model`` whose name says that it counts training steps."""
    final_step, prefix = get_final_step(model)
    candidates = (
        get_library(final_step).step_parameters if hasattr(final_step, "set_params") else ()
    )
    for parameters in (get_parameters(final_step), get_constructor_defaults(final_step)):
        for name in candidates:
            if name in parameters:
                return prefix + name
    return None


def find_verified_step_parameter(model: Any) -> str | None:
    """Return `find_step_parameter` if the model's library or ``staged_predict`` can confirm it."""
    final_step = get_final_step(model)[0]
    if get_library(final_step).has_known_step_parameter or hasattr(final_step, "staged_predict"):
        return find_step_parameter(model)
    return None


def create_staged_learner(
    model: Any,
    steps: Sequence[int],
    param_name: str | None,
    pretrained: bool,
    fit_params: Mapping[str, Any],
) -> StagedLearner | None:
    """Return a learner with a stage for each of ``steps``, or None if each needs its own fit."""
    final_step = get_final_step(model)[0]
    step_parameter = find_step_parameter(model)
    library = get_library(final_step)
    if param_name not in (None, step_parameter):
        return None
    if library.has_stages(final_step):
        # A refit that watches a validation set keeps its best round, which need not be its last.
        if library.has_known_step_parameter and any("eval_" in key for key in fit_params):
            return None
        if step_parameter:
            model = copy_with_parameter(model, step_parameter, steps[-1], pretrained)
        is_verified = get_package_name(final_step) == "sklearn"
        learner = _BoostingLearner(
            model, steps, pretrained, None if is_verified else step_parameter
        )
        learner.may_stop_early = step_parameter is not None
        return learner
    parameters = get_parameters(final_step)
    # With these settings, partial_fit raises an error or makes many passes.
    needs_full_fit = (
        parameters.get("early_stopping")
        or parameters.get("class_weight") == "balanced"
        or parameters.get("solver") == "lbfgs"
    )
    if needs_full_fit or not hasattr(final_step, "partial_fit"):
        return None
    step_parameter = param_name or find_verified_step_parameter(model)
    return _IncrementalLearner(model, steps, pretrained, step_parameter)


class StagedLearner(Learner):
    """A learner with a stage for each of ``steps``.

    If ``step_parameter`` is set, one stage must match a refit before the stages are trusted.
    """

    def __init__(
        self, model: Any, steps: Sequence[int], pretrained: bool, step_parameter: str | None
    ) -> None:
        super().__init__(model, pretrained=pretrained)
        self.steps = steps
        self.stage_count = len(steps)
        self.step_parameter = step_parameter

    def create_verification_learners(self, step_parameter: str) -> tuple[Learner, Learner]:
        """Return a staged learner, and a plain one that should predict as its first stage does."""
        is_known = get_library(get_final_step(self.model)[0]).has_known_step_parameter
        # A refit of one step also shows whether the parameter counts the steps at all.
        step = self.steps[(self.stage_count - 1) // 2] if is_known else 1
        staged = copy(self)
        staged.steps = [step, self.steps[-1]]
        staged.stage_count = 2
        model = copy_with_parameter(self.model, step_parameter, step, self.pretrained)
        learner_class = Learner if is_known else _SingleStepLearner
        return staged, learner_class(model, pretrained=self.pretrained)


class _SingleStepLearner(Learner):
    """A model whose step parameter is 1. It is an error if it still has several stages."""

    def predict(
        self, fitted: Any, fold: Fold, collector: PredictionCollector
    ) -> Iterator[Prediction]:
        model, X = resolve_final_estimator(fitted, fold.X_measured)
        if hasattr(model, "staged_predict") and len(list(islice(model.staged_predict(X), 2))) > 1:
            raise BVError(
                f"{find_step_parameter(self.model)} doesn't count the model's steps. Pass "
                "param_name, the parameter that does."
            )
        # The stages that it is compared with may have only the responses that the loss needs.
        return super().predict(fitted, fold, replace(collector, optional_responses=()))


class _BoostingLearner(StagedLearner):
    """Reads each stage from a model that was fitted for the last of the steps."""

    #: Whether a model with too few stages stopped early, so that its last stage holds from then on.
    may_stop_early = False

    def predict(
        self, fitted: Any, fold: Fold, collector: PredictionCollector
    ) -> Iterator[Prediction]:
        model, X = resolve_final_estimator(fitted, fold.X_measured)
        fold = fold._replace(X_measured=X)
        offset_model = bind_offsets(model, fold)[0]
        outputs = {
            response: self._iter_staged_outputs(offset_model, response, X)
            for response in collector.responses
        }
        for step in self.steps:
            stage = get_library(model).get_stage_predictor(model, step)
            if stage is None:
                yield {
                    response: collector.encode_output(response, next(stream), model, fold)
                    for response, stream in outputs.items()
                }
            else:
                predictor = stage[0] if offset_model is model else offset_model
                yield collector.collect(predictor, fold, **stage[1])

    def _iter_staged_outputs(self, model: Any, response: Response, X: Any) -> Iterator[Any]:
        """Yield the output of the ``staged_*`` method for ``response`` at each of the steps."""
        method_name = f"staged_{get_method_name(model, response)}"
        if not hasattr(model, method_name):
            raise BVError(f"The loss needs {method_name}, which {type(model).__name__} lacks.")
        stages = iter(getattr(model, method_name)(X))
        latest_output = None
        for stage_count in range(self.steps[-1]):
            output = next(stages, None)
            if output is not None:
                latest_output = output
            elif not self.may_stop_early:
                raise BVError(
                    f"The model has {stage_count} stages, and steps go up to {self.steps[-1]}. "
                    "Pass param_name, the parameter that counts its steps."
                )
            if stage_count + 1 in self.steps:
                # The generator may go on to change its array in place.
                yield deepcopy(latest_output)


class _IncrementalLearner(StagedLearner):
    """Makes each step by one call of ``partial_fit`` on the whole training set."""

    #: `predict` does the training, and reads the model between its passes.
    trains_in_fit = False

    def predict(
        self, fitted: Any, fold: Fold, collector: PredictionCollector
    ) -> Iterator[Prediction]:
        model = get_final_step(fitted)[0]
        X, y, fit_params = _fit_transformers(fitted, self._adapt_fold(fitted, fold))
        fold = fold._replace(X_measured=resolve_final_estimator(fitted, fold.X_measured)[1])
        if self.kind == "classifier":
            labels = flatten_column(to_dense_array("y", y))
            fit_params.setdefault("classes", _get_partial_fit_classes(model, labels))
        get_library(model).set_single_epoch(model)
        for step in range(1, self.steps[-1] + 1):
            model.partial_fit(X, y, **fit_params)
            if step in self.steps:
                yield deepcopy(next(super().predict(model, fold, collector)))


def _fit_transformers(model: Any, fold: Fold) -> tuple[Any, Any, dict[str, Any]]:
    """Fit all but the last step of a pipeline, and return the arguments of that step's ``fit``.

    The pipeline itself does the work, so that its samplers and its routing apply.
    """
    final_step = get_final_step(model)[0]
    if final_step is model:
        return fold.X, fold.y, dict(fold.fit_params)
    calls = []
    final_step.fit = lambda X, y, **fit_params: calls.append((X, y, fit_params))
    try:
        model.fit(fold.X, fold.y, **fold.fit_params)
    finally:
        del final_step.fit
    return calls[0]


def _get_partial_fit_classes(model: Any, y: Array) -> Any:
    """Return ``classes`` for ``partial_fit``. A multi-output wrapper takes those of each output."""
    if y.ndim == 1:
        return np.unique(y)
    if hasattr(model, "estimator"):
        return [np.unique(column) for column in y.T]
    return range(y.shape[1])
