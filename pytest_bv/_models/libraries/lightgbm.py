"""LightGBM, most of whose parameters have several names."""

import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from ctypes import byref, c_int
from typing import Any

import numpy as np

from ..._types import Array
from .base import Library, has_base_class


class LightGBM(Library):
    has_global_state = True
    step_parameters = (
        *("num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round"),
        *("num_rounds", "nrounds", "num_boost_round", "max_iter", "n_estimators"),
    )
    has_known_step_parameter = True
    margin_parameter = "init_score"
    raw_score_keywords: Mapping[str, Any] = {"raw_score": True}

    @contextmanager
    def limit_threads(self, count: int) -> Iterator[None]:
        # Its estimators ask for every core, whatever OpenMP's limit. The C API has had a cap since
        # version 4.2, which Python can reach only through this handle.
        api: Any = getattr(sys.modules.get("lightgbm.basic"), "_LIB", None)
        if not hasattr(api, "LGBM_SetMaxThreads"):
            yield
            return
        previous_count = c_int()
        api.LGBM_GetMaxThreads(byref(previous_count))
        api.LGBM_SetMaxThreads(
            min(count, previous_count.value) if previous_count.value > 0 else count
        )
        try:
            yield
        finally:
            api.LGBM_SetMaxThreads(previous_count)

    def is_multithreaded(self, model: Any) -> bool:
        return True

    def get_aliases(self, name: str) -> Collection[str]:
        # This class holds the table of the installed C library, and has no public equivalent.
        alias_table = getattr(sys.modules.get("lightgbm.basic"), "_ConfigAliases", None)
        return () if alias_table is None else sorted(alias_table.get_by_alias(name))

    def is_fitted(self, model: Any) -> bool:
        return hasattr(model, "model_to_string") or super().is_fitted(model)

    def get_query_params(self, model: Any, queries: Array) -> dict[str, Any] | None:
        is_ranker = has_base_class(model, "LGBMRanker")
        return {"group": np.unique(queries, return_counts=True)[1]} if is_ranker else None

    def has_stages(self, model: Any) -> bool:
        # With dropout, later rounds reweigh the earlier ones.
        params = model.get_params()
        return all(str(params.get(name)).lower() != "dart" for name in self.get_aliases("boosting"))

    def get_stage_predictor(self, fitted: Any, step: int) -> tuple[Any, dict[str, Any]]:
        # A regressor's booster gives the same numbers, without the wrapper's costly checks.
        is_regressor = type(fitted).__name__ == "LGBMRegressor"
        return fitted.booster_ if is_regressor else fitted, {"num_iteration": step}
