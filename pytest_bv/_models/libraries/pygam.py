"""pyGAM."""

from typing import Any

from .base import Library


class PyGAM(Library):
    def set_params(self, model: Any, **params: Any) -> None:
        # A constructor argument overrides the terms' own values when the fit begins.
        for name, value in params.items():
            if name in vars(model):
                vars(model)[name] = value
            else:
                model.set_params(**{name: value})

    def get_unlisted_params(self, model: Any) -> tuple[str, ...]:
        # A GAM passes these to each of its terms.
        return "lam", "n_splines", "spline_order", "penalties", "constraints"
