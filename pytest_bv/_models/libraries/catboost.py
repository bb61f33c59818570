"""CatBoost, whose ``get_params`` lists only what was set, and whose threads are its own."""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ..._types import Array
from ..estimators import get_signature
from .base import Library, has_base_class


@cache
def _list_parameter_names() -> tuple[str, ...]:
    """Return the names of CatBoost's training parameters, which its classifier's signature lists."""
    return tuple(get_signature(sys.modules["catboost"].CatBoostClassifier).parameters)


class CatBoost(Library):
    step_parameters = ("iterations", "n_estimators", "num_boost_round", "num_trees")
    has_known_step_parameter = True
    parameter_aliases = (
        step_parameters,
        ("learning_rate", "eta"),
        ("border_count", "max_bin"),
        ("depth", "max_depth"),
        ("rsm", "colsample_bylevel"),
        ("random_seed", "random_state"),
        ("l2_leaf_reg", "reg_lambda"),
        ("od_wait", "early_stopping_rounds"),
        ("custom_metric", "custom_loss"),
        ("max_leaves", "num_leaves"),
        ("min_data_in_leaf", "min_child_samples"),
        ("loss_function", "objective"),
    )
    margin_parameter = "baseline"
    raw_score_keywords: Mapping[str, Any] = {"prediction_type": "RawFormulaVal"}

    def is_multithreaded(self, model: Any) -> bool:
        return True

    def set_threads(self, model: Any, get_thread_limit: Callable[[], int]) -> None:
        if model.get_params().get("thread_count", -1) == -1:
            self.set_params(model, thread_count=get_thread_limit())

    def set_params(self, model: Any, **params: Any) -> None:
        # A fitted model refuses new parameters. A copy is fitted only under pretrained=True.
        if not self.is_fitted(model):
            model.set_params(**params)

    def get_unlisted_params(self, model: Any) -> tuple[str, ...]:
        # The base class takes one dict, and a user's subclass may take **kwargs.
        return _list_parameter_names()

    def is_fitted(self, model: Any) -> bool:
        return hasattr(model, "is_fitted") and bool(model.is_fitted())

    def get_query_params(self, model: Any, queries: Array) -> dict[str, Any] | None:
        return {"group_id": queries} if has_base_class(model, "CatBoostRanker") else None

    def has_stages(self, model: Any) -> bool:
        # The default learning rate depends on the number of iterations.
        return bool({"learning_rate", "eta"} & model.get_params().keys())

    def get_stage_predictor(self, fitted: Any, step: int) -> tuple[Any, dict[str, Any]]:
        return fitted, {"ntree_end": min(step, fitted.tree_count_)}
