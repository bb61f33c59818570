"""Pass ``groups`` to the models that need them: those with an inner group splitter, and rankers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .._errors import BVError
from .._resampling.sources import Fold
from .distributions import get_package_name
from .estimators import get_final_step, get_signature, iter_components
from .libraries import get_library
from .libraries.base import has_base_class

#: The parameters under which the rankers of LightGBM, XGBoost and CatBoost take their queries.
_QUERY_PARAMETERS = ("group", "qid", "group_id")


def needs_groups(model: Any) -> bool:
    """Return whether `add_group_params` applies to ``model``."""
    if _is_ranker(get_final_step(model)[0]):
        return True
    if not any(_is_group_splitter(component) for component, _ in iter_components(model)):
        return False
    # A fit of the user's own may find its groups elsewhere, such as in a column of X.
    is_standard = isinstance(model, Pipeline) or get_package_name(model) == "sklearn"
    return is_standard or any(_iter_group_consumers(model, ""))


def add_group_params(model: Any, fold: Fold) -> Fold:
    """Return ``fold`` with its groups among the ``fit_params``, in the form that ``model`` takes."""
    final_step, prefix = get_final_step(model)
    has_routing = sklearn.get_config()["enable_metadata_routing"]
    if _is_ranker(final_step):
        return _add_query_params(final_step, "" if has_routing else prefix, fold)
    splitters = [part for part, _ in iter_components(model) if _is_group_splitter(part)]
    if not splitters or any("group" in key for key in fold.fit_params):
        return fold
    if fold.groups is None:
        splitter_name = type(splitters[0]).__name__
        raise BVError(f"The model's {splitter_name} needs each row's group. Pass groups=.")
    if has_routing:
        return fold._replace(fit_params=fold.fit_params | {"groups": fold.groups})
    consumers = dict(_iter_group_consumers(model, ""))
    consumer_ids = set(map(id, consumers.values()))
    unreached_splitters = [
        parameters["cv"]
        for component, parameters in iter_components(model)
        if get_package_name(component) == "sklearn" and id(component) not in consumer_ids
        if _is_group_splitter(parameters.get("cv"))
    ]
    if unreached_splitters or not consumers:
        splitter_name = type((unreached_splitters or splitters)[0]).__name__
        raise BVError(
            f"The model's fit has no way to pass groups on to its {splitter_name}. Turn on "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return fold._replace(fit_params=fold.fit_params | dict.fromkeys(consumers, fold.groups))


def _is_ranker(estimator: Any) -> bool:
    return get_library(estimator).get_query_params(estimator, np.zeros(0)) is not None


def _is_group_splitter(component: Any) -> bool:
    is_splitter = hasattr(component, "get_n_splits")
    return is_splitter and bool(get_routing_for_object(component).consumes("split", ["groups"]))


def _iter_group_consumers(model: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield each search or selector that takes groups without routing, after its ``fit_params`` key."""
    if isinstance(model, Pipeline):
        for name, step in model.steps:
            yield from _iter_group_consumers(step, f"{prefix}{name}__")
    elif _is_group_splitter(getattr(model, "cv", None)) and _accepts_groups(model):
        yield f"{prefix}groups", model


def _accepts_groups(estimator: Any) -> bool:
    """Return whether ``estimator.fit`` passes ``groups`` to its splitter without metadata routing."""
    if "groups" in get_signature(estimator.fit).parameters:
        return True
    if get_package_name(estimator) == "sklearn":
        # Its other estimators, such as SequentialFeatureSelector, reject unrouted keywords.
        return has_base_class(estimator, "BaseSearchCV") or has_base_class(estimator, "RFECV")
    return hasattr(estimator, "scoring") and hasattr(estimator, "estimator")


def _add_query_params(ranker: Any, prefix: str, fold: Fold) -> Fold:
    """Return ``fold`` sorted by group, with the groups as the queries of ``ranker``."""
    query_keys = [key for key in fold.fit_params if key.rpartition("__")[2] in _QUERY_PARAMETERS]
    if query_keys and query_keys[0] in fold.measured_params:
        return fold
    if query_keys or fold.groups is None:
        raise BVError(
            f"{type(ranker).__name__} needs the queries of each training set, which a list of "
            "sizes can't give. Pass each row's query as groups=, and leave it out of fit_params."
        )
    order = np.argsort(fold.groups, kind="stable")
    query_params = get_library(ranker).get_query_params(ranker, fold.groups[order]) or {}
    fold = fold.select_training_rows(order)
    prefixed_params = {prefix + key: value for key, value in query_params.items()}
    return fold._replace(fit_params=fold.fit_params | prefixed_params)
