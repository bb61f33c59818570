"""Copies of a model that have all its settings, and no state from an earlier fit."""

import copy
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from .._errors import BVError
from .estimators import (
    get_parameters,
    get_signature,
    has_method,
    is_estimator,
    is_rng,
    iter_components,
)
from .libraries import get_library
from .object_graph import MIN_TABLE_LENGTH, get_container_length, walk_object_graph

#: Types whose values are compared with ``==``.
_SCALAR_TYPES = str | bytes | int | float | np.generic | type | None
#: These can't be copied and learn nothing, so all copies share them.
_SHARED_TYPES = (ModuleType, type(threading.Lock()), type(threading.RLock()))


def select_copy_function(model: Any, pretrained: bool) -> Callable[[Any], Any]:
    """Return the function that copies ``model``: the faster `clone`, if that loses no setting."""
    if not pretrained and is_estimator(model) and _try_clone(model) is not None:
        return clone  # type: ignore[no-any-return]
    return partial(_copy_model, pretrained=pretrained)


def copy_argument(value: Any, pretrained: bool) -> Any:
    """Return a copy of a model or an RNG for one fit, and any other ``value`` as it is.

    Other arguments may be large or impossible to copy. The leakage audit detects writes to them.
    """
    if isinstance(value, type) or not (hasattr(value, "fit") or is_rng(value)):
        return value
    return _deep_copy(value, pretrained)


def copy_unfitted(value: Any) -> Any:
    """Return an unfitted copy, also of an estimator that `clone` rejects or copies incompletely."""
    if type(value) in (list, tuple):
        return type(value)(map(copy_unfitted, value))
    if type(value) is dict:
        return {key: copy_unfitted(item) for key, item in value.items()}
    if not is_estimator(value):
        return _deep_copy(value, pretrained=False)
    cloned = _try_clone(value)
    if cloned is not None:
        return cloned
    parameters = get_parameters(value)
    if get_library(value).is_fitted(value):
        with suppress(Exception):
            rebuilt = type(value)(**copy_unfitted(parameters))
            if _has_same_settings(value, rebuilt):
                return rebuilt
    replacements = {
        id(component): copy_unfitted(component)
        for component, _ in iter_components(parameters)
        if is_estimator(component) and component is not value
    }
    return _deep_copy(value, pretrained=False, replacements=replacements)


def _copy_model(model: Any, pretrained: bool) -> Any:
    """Return a copy of an estimator, a training function or a `functools.partial` of one."""
    if isinstance(model, partial):
        arguments = [copy_argument(value, pretrained) for value in model.args]
        keywords = {key: copy_argument(value, pretrained) for key, value in model.keywords.items()}
        return partial(_copy_model(model.func, pretrained), *arguments, **keywords)
    return _deep_copy(model, pretrained=True) if pretrained else copy_unfitted(model)


def _deep_copy(value: Any, pretrained: bool, replacements: dict[int, Any] | None = None) -> Any:
    """Return a deep copy of ``value``, with ``replacements`` for some objects, by their id.

    Unless ``pretrained``, an estimator with ``warm_start=True`` is replaced by an unfitted one.
    """
    memo = dict(replacements or {})
    for node in walk_object_graph(value, include_code=False):
        if issubclass(type(node.value), _SHARED_TYPES) or (
            pretrained and type(node.value) is FrozenEstimator
        ):
            memo[id(node.value)] = node.value
        elif not pretrained and replacements is None and has_warm_start(node.value):
            memo[id(node.value)] = copy_unfitted(node.value)
    try:
        return copy.deepcopy(value, memo)
    except TypeError as error:
        raise BVError(
            f"Each fit needs its own {type(value).__name__}, and a part of it can't be copied. "
            "Pass a function train(X, y) that builds it and fits it."
        ) from error


def has_warm_start(value: Any) -> bool:
    """Return whether ``value`` is an estimator whose ``fit`` continues from the previous fit."""
    return is_estimator(value) and get_parameters(value).get("warm_start") is True


def _try_clone(model: Any) -> Any:
    """Return ``clone(model)``, or None if that fails or loses a setting."""
    with suppress(Exception):
        cloned = clone(model)
        # If two clones differ, the constructor draws random values, as it should for each fit.
        if _has_same_settings(model, cloned) or not _has_same_settings(cloned, clone(model)):
            return cloned
    return None


def _has_same_settings(original: Any, other: Any) -> bool:
    """Return whether ``other`` has the settings of ``original``; opaque objects match by type."""
    if original is other:
        return True
    if type(original) is not type(other):
        return False
    if isinstance(original, _SCALAR_TYPES):
        # A constructor may create its own classes, and NaN differs from itself.
        return callable(original) or bool(original == other) or bool(original != original)
    if isinstance(original, list | tuple):
        return len(original) == len(other) and all(
            map(_has_same_settings, original, other, strict=True)
        )
    if isinstance(original, dict):
        return all(
            key in other and _has_same_settings(original[key], other[key]) for key in original
        )
    if not is_estimator(original):
        return True
    if not _has_same_settings(get_parameters(original), get_parameters(other)):
        return False
    # A setting may have been assigned later, or stored under a name that isn't a parameter.
    other_attributes = getattr(other, "__dict__", {})
    differing_names = {
        name
        for name, value in getattr(original, "__dict__", {}).items()
        if not _has_same_settings({name: value}, other_attributes)
    }
    return not differing_names or not _includes_setting(original, differing_names, other_attributes)


def _includes_setting(model: Any, names: set[str], clone_attributes: dict[str, Any]) -> bool:
    """Return whether the user set the attributes ``names`` of ``model``, and not an earlier fit."""
    if not hasattr(model, "fit"):
        return not all(name.endswith("_") for name in names)
    if type(model).get_params is BaseEstimator.get_params:
        # This get_params omits the constructor's **kwargs.
        for name, parameter in get_signature(type(model).__init__).parameters.items():
            stored_names = {name, f"_{name}"} & names & clone_attributes.keys()
            if parameter.kind == parameter.VAR_KEYWORD and stored_names:
                return True
    if any(get_library(component).is_fitted(component) for component, _ in iter_components(model)):
        return False
    nodes = walk_object_graph(*(vars(model)[name] for name in names), include_code=False)
    return not any(_is_learned(node.value) for node in nodes)


def _is_learned(value: Any) -> bool:
    """Return whether ``value`` is an array, a table or a fitted model, as a fit leaves behind."""
    if has_method(value, "shape") or get_container_length(value) >= MIN_TABLE_LENGTH:
        return True
    return has_method(value, "fit") and get_library(value).is_fitted(value)
