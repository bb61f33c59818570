"""Get predictions from a fitted model, and encode them as plain arrays."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from .._data.class_order import check_class_order, list_present_classes, match_columns_to_classes
from .._data.containers import count_rows
from .._data.encoding import Encoder
from .._errors import BVError
from .._resampling.sources import Fold
from .._statistics.losses.base import Response
from .._types import Array
from .estimators import call_with_writable_input, get_final_step, resolve_final_estimator
from .libraries import get_library
from .tags import get_model_tags

#: What one fitted model predicted, in each form that it was asked for.
type Prediction = dict[Response, Array]
_METHOD_NAMES = {"probabilities": "predict_proba", "scores": "decision_function"}


class EnsembleComposition(NamedTuple):
    """How the members of an ensemble combine.

    ``weights`` has one entry for each member's prediction, and sums to 1. ``spread`` is, for each
    measured row, the mean divergence from their centroid of members that were pooled as one.
    """

    weights: Array
    spread: Array


class ModelOutput(NamedTuple):
    """The predictions of one fitted model: one for each stage, or for an ensemble and its members."""

    predictions: list[Prediction]
    composition: EnsembleComposition | None = None


@dataclass(frozen=True)
class PredictionCollector:
    """Gets each of ``responses`` from a fitted model, for the measured rows of a fold.

    It also gets each of ``optional_responses`` that the model gives without an error.
    """

    encoder: Encoder
    responses: tuple[Response, ...]
    optional_responses: tuple[Response, ...] = ()

    def collect(self, fitted: Any, fold: Fold, **keywords: Any) -> Prediction:
        """Return the responses of ``fitted`` for ``fold.X_measured``, called with ``keywords``."""
        requested = (*self.responses, *self.optional_responses)
        predictor, X = fitted, fold.X_measured
        if len(requested) > 1 and not keywords:
            # Several responses share one pass through the transformers. A subclass may do more.
            predictor, X = resolve_final_estimator(
                fitted, X, is_transparent=lambda model: type(model) is Pipeline
            )

        def get_response(response: Response) -> Array:
            output = call_with_writable_input(_get_method(predictor, response), X, **keywords)
            return self.encode_output(response, output, fitted, fold)

        prediction: Prediction = {}
        final_step = get_final_step(fitted)[0]
        needs_both = {"labels", "probabilities"} <= set(
            requested
        ) and self.encoder.output_count == 1
        if needs_both and get_library(final_step).is_label_argmax(final_step):
            prediction["probabilities"] = get_response("probabilities")
            prediction["labels"] = prediction["probabilities"].argmax(axis=1)[:, None]
        for response in self.responses:
            if response not in prediction:
                prediction[response] = get_response(response)
        for response in self.optional_responses:
            if response not in prediction and _supports_response(fitted, response):
                with suppress(Exception):
                    prediction[response] = get_response(response)
        return prediction

    def encode_output(self, response: Response, output: Any, fitted: Any, fold: Fold) -> Array:
        """Return the raw ``output`` of ``fitted`` as an array whose columns follow the classes."""
        column_classes = None
        model = getattr(fitted, "__self__", fitted)
        classes = self.encoder.classes
        if response == "probabilities" or get_method_name(fitted, response) == "predict_proba":
            column_classes = self._get_column_classes(output, model, fold)
        elif response == "ranking" and self.encoder.output_count == 1 and classes:
            # The output may be scores, which are read in sorted order and need no list of columns.
            order = self._get_column_classes(output, model, fold)
            is_sorted = list(order) == [label for label in classes if label in list(order)]
            column_classes = match_columns_to_classes("predictions", output, classes)
            column_classes = column_classes or (None if is_sorted else order)
        row_count = count_rows(fold.X_measured)
        return self.encoder.encode_response(
            response, "predictions", output, row_count, column_classes
        )

    def _get_column_classes(self, output: Any, model: Any, fold: Fold) -> Any:
        """Return the class of each column of probabilities, unless column names override that."""
        column_classes = get_library(model).get_classes(model, self.encoder.classes)
        if column_classes is not None or self.encoder.output_count > 1:
            return column_classes
        check_class_order("predictions", output, fold.y, self.encoder.classes)
        return list_present_classes(fold.y, self.encoder.classes)


def get_method_name(fitted: Any, response: Response) -> str:
    """Return the name of the method that gives ``response``; "predict" if ``fitted`` lacks it."""
    forms = ("scores", "probabilities") if response == "ranking" else (response,)
    names = (_METHOD_NAMES[form] for form in forms if form in _METHOD_NAMES)
    return next((name for name in names if hasattr(fitted, name)), "predict")


def _supports_response(fitted: Any, response: Response) -> bool:
    """Return whether ``fitted`` has a method that is known to give ``response``."""
    if response == "labels" and get_method_name(fitted, "ranking") == "predict":
        # With no other method, predict may be what gives the probabilities.
        return False
    return hasattr(fitted, _METHOD_NAMES.get(response, "predict"))


def _get_method(fitted: Any, response: Response) -> Any:
    """Return the callable that gives ``response``, or raise `BVError` if ``fitted`` has none."""
    name = get_method_name(fitted, response)
    if name != "predict":
        return getattr(fitted, name)
    if response == "scores" and get_model_tags(fitted).kind == "classifier":
        raise BVError(
            f"The loss needs decision scores, and {type(fitted).__name__} has no "
            "decision_function. Give its scorer response_method='predict_proba'."
        )
    if response in ("probabilities", "ranking") and get_model_tags(fitted).kind == "classifier":
        raise BVError(
            f"The loss needs probabilities, and {type(fitted).__name__} has no predict_proba. "
            "Use loss='zero_one', or wrap it in CalibratedClassifierCV."
        )
    method = getattr(fitted, "predict", fitted)
    if not callable(method):
        raise BVError(
            "model must have predict once fitted, and a training function must return a "
            f"predict function or such an object, got {type(fitted).__name__}."
        )
    return method
