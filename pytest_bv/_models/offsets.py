"""Per-row inputs that belong to the prediction as well as to the fit, such as an exposure."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from .._data.containers import to_dense_array
from .._errors import BVError
from .._resampling.sources import Fold
from .._types import Array
from .estimators import get_signature, resolve_final_estimator
from .libraries import get_library

#: A model that was fitted with one of these predicts only the remainder if it doesn't get it again.
_OFFSET_NAMES = ("offset", "exposure", "base_margin", "init_score", "baseline")
_INVERSE_LINKS: tuple[Callable[[Array], Array], ...] = (
    np.asarray,
    np.exp,
    expit,
    partial(softmax, axis=-1),
)


def bind_offsets(fitted: Any, fold: Fold) -> tuple[Any, Fold]:
    """Return a predictor that applies the offsets of the measured rows, and the fold to give it."""
    # Some models multiply their predictions by a weight, which would change their units.
    row_params = {
        key: values for key, values in fold.measured_params.items() if "weight" not in key
    }
    if not row_params:
        return fitted, fold
    predictor, X = resolve_final_estimator(fitted, fold.X_measured)
    estimator = getattr(predictor, "__self__", predictor)
    library = get_library(estimator)
    accepted_names = _get_keyword_names(library.get_predict_method(estimator))
    if estimator is not predictor:
        accepted_names += _get_keyword_names(predictor)
    keywords = {}
    margin = None
    for key, values in row_params.items():
        name = _resolve_parameter_name(estimator, key)
        is_margin = estimator is predictor and name == library.margin_parameter
        if values is not None and name in accepted_names:
            keywords[name] = values
        elif values is not None and is_margin:
            margin = to_dense_array(key, values)
        elif name in (*accepted_names, *_OFFSET_NAMES):
            raise _create_offset_error(key, name, has_values=values is not None)
    if margin is not None:
        predictor = _MarginPredictor(predictor, margin, library.raw_score_keywords)
    elif keywords and hasattr(predictor, "predict"):
        predictor = _KeywordPredictor(predictor, keywords)
    elif keywords:
        predictor = partial(predictor, **keywords)
    return predictor, fold._replace(X_measured=X)


def _resolve_parameter_name(estimator: Any, key: str) -> str:
    """Return the parameter of ``estimator.fit`` that ``key`` stands for, under any routing."""
    with suppress(AttributeError):
        for name, alias in estimator.get_metadata_routing().fit.requests.items():
            if alias == key:
                return str(name)
    return key.rpartition("__")[2]


def _get_keyword_names(method: Any) -> list[str]:
    """Return the names of the parameters of ``method`` that follow X."""
    with suppress(TypeError, ValueError):
        return list(get_signature(method).parameters)[1:]
    return []


def _create_offset_error(key: str, name: str, has_values: bool) -> BVError:
    """Return the error for an offset that can't reach the prediction."""
    cause = f"the model's predict takes no {name}" if has_values else "the test rows have none"
    remedy = f"Return a function predict(X, {name})" if has_values else "Leave test out"
    return BVError(
        f"fit_params[{key!r}] belongs to each prediction too, but {cause}. {remedy}, or make it a "
        "column of X that a training function passes to both fit and predict. If it only weighs "
        "the rows, call it sample_weight."
    )


class _KeywordPredictor:
    """A proxy that passes ``keywords`` to every prediction method of ``model``."""

    def __init__(self, model: Any, keywords: Mapping[str, Any]) -> None:
        self._model = model
        self._keywords = keywords

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._model, name)
        is_prediction_method = "predict" in name or name == "decision_function"
        return partial(attribute, **self._keywords) if is_prediction_method else attribute


class _MarginPredictor:
    """A proxy that adds ``margin`` to a booster's raw scores, before its inverse link."""

    def __init__(self, model: Any, margin: Array, raw_score_keywords: Mapping[str, Any]) -> None:
        self._model = model
        self._margin = margin
        self._predict_raw_scores = partial(model.predict, **raw_score_keywords)
        if hasattr(model, "predict_proba"):
            self.classes_ = model.classes_
            self.predict_proba = partial(self._predict_with_margin, model.predict_proba)

    def predict(self, X: Any, **keywords: Any) -> Any:
        if hasattr(self, "classes_"):
            return np.asarray(self.classes_)[self.predict_proba(X, **keywords).argmax(axis=1)]
        return self._predict_with_margin(self._model.predict, X, **keywords)

    def _predict_with_margin(self, method: Callable[..., Array], X: Any, **keywords: Any) -> Array:
        """Return what ``method(X)`` would give if its raw scores included the margin."""
        raw_scores = self._predict_raw_scores(X, **keywords)
        output = method(X, **keywords)
        is_binary = raw_scores.ndim < output.ndim
        # The link is whichever one turns the raw scores into the model's own output.
        for inverse_link in _INVERSE_LINKS:
            with np.errstate(over="ignore"):
                expected = output[:, 1] if is_binary else output
                if np.allclose(inverse_link(raw_scores), expected, rtol=1e-6, atol=1e-12):
                    shifted = inverse_link(raw_scores + self._margin.reshape(raw_scores.shape))
                    return np.column_stack([1 - shifted, shifted]) if is_binary else shifted
        raise BVError(
            f"{type(self._model).__name__}'s link function is unknown, so the offset in fit_params "
            "can't be added to its predictions. Make the offset a column of X, and add it in a "
            "training function."
        )
