"""A scikit-learn scorer: its name, its sign, and the predictions that it requests."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Number
from typing import Any, NoReturn

import numpy as np

from .._errors import BVError, summarize_error
from .._models.estimators import get_signature
from .._statistics.losses.base import Response
from .._types import Array
from .stub_estimator import StubEstimator, StubFeatures, is_stub_error

_PREDICTION_METHODS = ("predict", "predict_proba", "decision_function")
#: The maximum length of a list argument whose items are part of a scorer's name.
_MAX_NAMED_LIST_LENGTH = 10
#: Advice for a scorer that rejects a ``y`` with several outputs.
_MULTIOUTPUT_REMEDY = (
    "It may be undefined for these {output_count} outputs of y. Measure each output in a call of "
    "its own, or use a built-in loss such as 'zero_one' or 'squared_error', which is their mean."
)
#: Advice for a scorer's exception, by the first of these keywords that its message contains.
_REMEDIES_BY_KEYWORD = {
    "sample_weight": "With weights=, it must take sample_weight.",
    "average='binary'": "Unless y is binary, choose an average, as 'f1_macro' does.",
    "Samplewise": "An average over samples needs a multilabel y. Choose another, as 'f1_macro' does.",
    "multi_class": "For more than two classes, use 'roc_auc_ovr' or 'roc_auc_ovo'.",
    "multiclass": "For more than two classes, choose an average, as 'f1_macro' does.",
    "pos_label": (
        "Name the positive class, as in make_scorer(recall_score, pos_label='yes'), or "
        "make_scorer(average_precision_score, response_method='predict_proba', pos_label='yes')."
    ),
}
#: The keywords whose advice also holds for a ``y`` with several outputs.
_MULTIOUTPUT_KEYWORDS = ("sample_weight", "average='binary'")


class _PredictionRequested(BaseException):
    """Stops a scorer at its first prediction request, even if it catches every `Exception`.

    Its argument is the name of the requested method.
    """


@dataclass(frozen=True, eq=False)
class Scorer:
    """A scikit-learn scorer, with what is known about it before there are labels.

    Attributes
    ----------
    function
        A callable ``(estimator, X, y)`` whose value is higher for a better model.
    name
        The name of the loss in results and baselines.
    is_negated
        Whether the score is a negated error. The loss is then ``-score``, and else ``1 - score``.
    predict_response
        Whether the scorer expects "numbers" or "labels" from ``predict``, if that is known.
    """

    function: Callable[..., Any]
    name: str
    is_negated: bool
    predict_response: Response | None = None

    @classmethod
    def from_callable(cls, function: Callable[..., Any]) -> Scorer:
        """Wrap a result of ``make_scorer``, or a function of ``(estimator, X, y)``.

        A function is read as a negated error if its name starts with "neg_".
        """
        # make_scorer has no public record of its arguments, and its repr varies between versions.
        sign = getattr(function, "_sign", None)
        if sign is not None:
            attributes = vars(function)
            name = _format_function_name(attributes["_score_func"], attributes["_kwargs"])
            return cls(function, name, is_negated=sign < 0)
        name = _format_function_name(function, {})
        try:
            get_signature(function).bind("estimator", "X", "y")
        except TypeError:
            raise BVError(
                f"loss={name} must be a scorer, which takes (estimator, X, y). Wrap {name} in "
                "sklearn.metrics.make_scorer, with greater_is_better=False for an error."
            ) from None
        return cls(function, name.removeprefix("neg_"), is_negated=name.startswith("neg_"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scorer) and is_same_scorer(self.function, other.function)

    def __hash__(self) -> int:
        return hash(self.name)

    def detect_response(self, classes: Array | None, model_kind: str | None) -> Response:
        """Return the kind of prediction that the scorer requests, by calling it on a stub.

        ``classes`` are the distinct labels if they could be classes, and otherwise None.
        ``model_kind`` is "classifier", "regressor" or, if it is unknown, None.
        """
        method_name = self._find_requested_method(_PREDICTION_METHODS, classes)
        if method_name == "predict":
            is_regression = classes is None or model_kind == "regressor"
            return self.predict_response or ("numbers" if is_regression else "labels")
        if method_name == "predict_proba":
            return "probabilities"
        # The scorer prefers decision_function. It needs only a ranking if predict_proba will do.
        try:
            self._find_requested_method(["predict_proba"], classes)
        except BVError:
            return "scores"
        return "ranking"

    def compute_score(self, estimator: StubEstimator, y: Any, weights: Array | None) -> float:
        """Score the predictions of ``estimator`` against ``y``. Any failure raises `BVError`."""
        kwargs = {} if weights is None else {"sample_weight": weights}
        try:
            # A fold with no positive prediction would warn, but its score is still used.
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                return float(self.function(estimator, StubFeatures(len(y)), y, **kwargs))
        except Exception as error:
            remedy = _find_remedy(error, y)
            message = f"loss={self.name!r} failed ({summarize_error(error)}). {remedy}"
            raise BVError(message.strip()) from error

    def _find_requested_method(self, method_names: Sequence[str], classes: Array | None) -> str:
        """Return the method that the scorer calls first, on a stub that has ``method_names``."""

        def abort_scoring(method_name: str) -> NoReturn:
            raise _PredictionRequested(method_name)

        handlers = {name: partial(abort_scoring, name) for name in method_names}
        y = np.array([1.0, 2.0]) if classes is None else classes
        try:
            self.compute_score(StubEstimator(handlers, classes), y, None)
        except _PredictionRequested as request:
            return str(request)
        raise BVError(
            f"loss={self.name!r} requested no predictions. A scorer must call its estimator's "
            "predict, predict_proba or decision_function."
        )


def is_same_scorer(function: Any, other_function: Any) -> bool:
    """Return whether two callables are equal, or come from equal calls of ``make_scorer``."""
    try:
        if function == other_function:
            return True
        return hasattr(function, "_sign") and vars(function) == vars(other_function)
    except ValueError:
        # Array arguments have no single truth value for equality.
        return repr(function) == repr(other_function)


def _find_remedy(error: Exception, y: Any) -> str:
    """Return advice on the ``error`` that a scorer raised on ``y``, or "" if there is none."""
    if is_stub_error(error):
        return (
            "A scorer receives recorded predictions, so it may use y and one of predict, "
            "predict_proba and decision_function, but not X or the model's attributes."
        )
    output_count = y.shape[1] if isinstance(y, np.ndarray) and y.ndim == 2 else 1
    for keyword, remedy in _REMEDIES_BY_KEYWORD.items():
        if keyword in str(error) and (output_count == 1 or keyword in _MULTIOUTPUT_KEYWORDS):
            return remedy
    if output_count > 1 and isinstance(error, ValueError):
        return _MULTIOUTPUT_REMEDY.format(output_count=output_count)
    return ""


def _format_function_name(function: Any, kwargs: Mapping[str, Any]) -> str:
    """Format ``function`` with ``kwargs``, as in "fbeta_score(beta=2)".

    Baseline files store the result, so it must be the same in every run.
    """
    if isinstance(function, partial):
        return _format_function_name(function.func, {**function.keywords, **kwargs})
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    arguments = ", ".join(f"{key}={_format_argument(kwargs[key])}" for key in sorted(kwargs))
    return f"{name}({arguments})" if arguments else str(name)


def _format_argument(value: Any) -> str:
    """Format a scalar or a short list by value, and any other object by the name of its type."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple) and len(value) <= _MAX_NAMED_LIST_LENGTH:
        return f"[{', '.join(map(_format_argument, value))}]"
    if value is None or isinstance(value, Number | str):
        return repr(value)
    return type(value).__name__
