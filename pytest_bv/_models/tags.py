"""What a model declares about itself through scikit-learn's tags."""

from contextlib import suppress
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import get_tags

from .estimators import has_method

_UNSUPERVISED_KINDS = ("clusterer", "density_estimator", "DensityEstimator", "outlier_detector")


class ModelTags(NamedTuple):
    """``kind`` is the estimator type. With ``is_pairwise``, X is a precomputed kernel."""

    kind: str | None = None
    is_pairwise: bool = False


def get_model_tags(model: Any) -> ModelTags:
    """Return the tags of ``model``, with a ``kind`` of "classifier", "regressor" or None."""
    kind, is_pairwise = _read_tags(model)
    return ModelTags(kind if kind in ("classifier", "regressor") else None, is_pairwise)


def is_supervised(model: Any) -> bool:
    """Return whether ``model`` predicts, and may have learned that from labels."""
    # A pipeline's class always has predict, and its instances only if their last step has.
    can_predict = has_method(model, "predict") and hasattr(model, "predict")
    return can_predict and _read_tags(model).kind not in _UNSUPERVISED_KINDS


def requires_labels(transformer: Any) -> bool:
    """Return whether the tags of ``transformer`` say that its ``fit`` needs y."""
    with suppress(AttributeError):
        return bool(get_tags(transformer).target_tags.required)
    return False


def _read_tags(model: Any) -> ModelTags:
    """Return the estimator type and the pairwise tag that ``model`` declares."""
    # Models that predate scikit-learn's tags declare their kind only under this name.
    kind = getattr(model, "_estimator_type", None)
    if isinstance(model, ClassifierMixin | RegressorMixin) and not isinstance(model, BaseEstimator):
        return ModelTags("classifier" if isinstance(model, ClassifierMixin) else "regressor")
    if hasattr(model, "__sklearn_tags__"):
        # A wrapper's tags fail if the model within it has none.
        with suppress(AttributeError):
            tags = get_tags(model)
            return ModelTags(tags.estimator_type or kind, tags.input_tags.pairwise)
    return ModelTags(kind)
