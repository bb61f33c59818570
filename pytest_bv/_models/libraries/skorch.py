"""skorch."""

from typing import Any

from ..estimators import get_signature
from .base import Library


class Skorch(Library):
    step_parameters = ("max_epochs",)
    has_known_step_parameter = True

    def get_unlisted_params(self, model: Any) -> tuple[str, ...]:
        classes = {
            name: getattr(model, name, None) for name in ("module", "criterion", "optimizer")
        }
        return tuple(
            f"{name}__{parameter}"
            for name, cls in classes.items()
            if isinstance(cls, type)
            for parameter in get_signature(cls).parameters
        )

    def is_fitted(self, model: Any) -> bool:
        return bool(getattr(model, "initialized_", False))

    def set_single_epoch(self, model: Any) -> None:
        model.set_params(max_epochs=1)
