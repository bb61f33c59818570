"""skrub, whose learners forward any arguments to a ``fit`` that takes one dictionary."""

from typing import Any

from .base import Library, has_base_class


class Skrub(Library):
    def accepts_features_and_labels(self, model: Any) -> bool:
        return not has_base_class(model, "SkrubLearner") or has_base_class(model, "_XyPipeline")
