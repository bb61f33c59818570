"""sktime and skforecast, whose forecasters take the series first and predict a horizon."""

from typing import Any

from ..estimators import get_signature
from .base import Library


class ForecastingLibrary(Library):
    def accepts_features_and_labels(self, model: Any) -> bool:
        parameters = get_signature(getattr(model, "fit", model)).parameters
        return next(iter(parameters), None) not in ("y", "series")

    def is_fitted(self, model: Any) -> bool:
        # Their constructors already set attributes that end in an underscore.
        is_fitted = getattr(model, "is_fitted", None)
        return is_fitted if isinstance(is_fitted, bool) else super().is_fitted(model)
