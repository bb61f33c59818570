"""statsmodels, whose results object delegates prediction to its model."""

from collections.abc import Hashable, Sequence
from typing import Any

from .base import Library


class Statsmodels(Library):
    def is_fitted(self, model: Any) -> bool:
        return "Results" in type(model).__name__

    def get_classes(self, fitted: Any, known_classes: Sequence[Hashable]) -> Any:
        model = getattr(fitted, "model", None)
        # OrderedModel has labels. MNLogit has no public record of the order of its columns.
        names = getattr(model, "labels", list(getattr(model, "_ynames_map", {}).values()))
        classes_by_text = {str(label): label for label in known_classes}
        classes = [classes_by_text.get(str(name)) for name in names]
        # Codes that stand for the labels say nothing about them.
        return classes if classes and None not in classes else None

    def get_predict_method(self, fitted: Any) -> Any:
        return getattr(fitted, "model", fitted).predict
