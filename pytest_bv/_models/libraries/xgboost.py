"""XGBoost."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from ..._types import Array
from .base import Library, has_base_class


class XGBoost(Library):
    # It brings its own OpenMP, which can be limited only once it is loaded.
    has_global_state = True
    step_parameters = ("n_estimators",)
    has_known_step_parameter = True
    parameter_aliases = (
        ("learning_rate", "eta"),
        ("gamma", "min_split_loss"),
        ("reg_alpha", "alpha"),
        ("reg_lambda", "lambda"),
        ("random_state", "seed"),
        ("n_jobs", "nthread"),
    )

    def is_multithreaded(self, model: Any) -> bool:
        return True

    def set_threads(self, model: Any, get_thread_limit: Callable[[], int]) -> None:
        # Without a positive count of its own, it follows OpenMP's limit.
        params = model.get_params()
        for name in self.get_aliases("n_jobs"):
            if isinstance(params.get(name), Integral) and params[name] > get_thread_limit():
                model.set_params(**{name: get_thread_limit()})

    def reset_callbacks(self, model: Any) -> None:
        # Otherwise a fit stops as soon as it fails to beat the best score of the earlier one.
        for callback in getattr(model, "callbacks", None) or ():
            if has_base_class(callback, "EarlyStopping"):
                callback.current_rounds = 0
                callback.stopping_history = {}
                callback.best_scores = {}

    def is_fitted(self, model: Any) -> bool:
        return has_base_class(model, "Booster") or super().is_fitted(model)

    def get_query_params(self, model: Any, queries: Array) -> dict[str, Any] | None:
        return {"qid": queries} if has_base_class(model, "XGBRanker") else None

    def has_stages(self, model: Any) -> bool:
        params = model.get_params()
        # A forest grows in one round. With dropout, later rounds reweigh the earlier ones.
        has_dropout = (
            params.get("booster") == "dart" or params.get("rate_drop") or params.get("one_drop")
        )
        return not (
            has_base_class(model, "XGBRF") or has_dropout or params.get("booster") == "gblinear"
        )

    def get_stage_predictor(self, fitted: Any, step: int) -> tuple[Any, dict[str, Any]]:
        round_count = fitted.get_booster().num_boosted_rounds()
        return fitted, {"iteration_range": (0, min(step, round_count))}
