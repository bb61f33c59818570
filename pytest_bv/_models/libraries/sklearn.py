"""scikit-learn."""

from typing import Any

from ..distributions import get_package_name
from .base import Library, has_base_class


class ScikitLearn(Library):
    def is_multithreaded(self, model: Any) -> bool:
        return has_base_class(model, "HistGradientBoosting")

    def is_label_argmax(self, fitted: Any) -> bool:
        # A subclass may predict otherwise, and weighted votes that tie may round either way.
        name = type(fitted).__name__ if get_package_name(type(fitted)) == "sklearn" else None
        if name == "KNeighborsClassifier":
            return bool(fitted.weights == "uniform")
        return name in ("ExtraTreesClassifier", "RandomForestClassifier")
