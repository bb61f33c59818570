"""The estimators that a model is composed of, and their parameters."""

import inspect
import random
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import MethodType
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def has_method(value: Any, name: str) -> bool:
    """Return whether the class of ``value`` defines ``name``.

    Unlike `hasattr`, this runs no code of ``value``, which may answer to any attribute name.
    """
    return hasattr(type(value), name)


def is_rng(value: Any) -> bool:
    """Return whether ``value`` is a random number generator of Python, NumPy or PyTorch."""
    if issubclass(type(value), np.random.RandomState | np.random.Generator | random.Random):
        return True
    return has_method(value, "manual_seed") and has_method(value, "get_state")


def is_estimator(value: Any) -> bool:
    """Return whether ``value`` has scikit-learn's ``get_params``."""
    return has_method(value, "get_params")


def get_parameters(component: Any) -> dict[str, Any]:
    """Return the shallow parameters of an estimator, or the attributes of any other object."""
    if is_estimator(component):
        # get_params fails if the constructor stores an argument under another name.
        with suppress(AttributeError, TypeError):
            return dict(component.get_params(deep=False))
    state = object.__getstate__(component) if has_method(component, "__slots__") else None
    slot_values = state[1] if isinstance(state, tuple) else {}
    return {**getattr(component, "__dict__", {}), **slot_values}


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of ``function`` without evaluating its annotations, which may fail."""
    return inspect.signature(function, annotation_format=Format.STRING)


def get_constructor_defaults(component: Any) -> dict[str, Any]:
    """Return the default of each constructor parameter; ``get_params`` may omit the unset ones."""
    cls: type = type(component)
    return _get_class_defaults(cls)


@lru_cache(maxsize=256)
def _get_class_defaults(cls: type) -> dict[str, Any]:
    try:
        parameters = get_signature(cls).parameters.values()
    except TypeError, ValueError:
        return {}
    return {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def iter_components(
    value: Any, visited_ids: set[int] | None = None
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield each estimator, splitter and RNG among the parameters of ``value``, with its own.

    The order is depth-first, and decides which seed each component gets. Objects that are not
    parameters are found by `walk_object_graph`.
    """
    is_root = visited_ids is None
    visited_ids = visited_ids or set()
    if isinstance(value, str | int | float | type | None) or id(value) in visited_ids:
        return
    visited_ids.add(id(value))
    children: list[Any] = []
    if isinstance(value, FrozenEstimator) or is_rng(value):
        yield value, {}
    elif isinstance(value, dict):
        children = list(value.values())
    elif isinstance(value, list | tuple):
        children = list(value)
    elif isinstance(value, partial):
        children = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, MethodType):
        children = [value.__self__]
    elif is_root or has_method(value, "fit") or has_method(value, "get_n_splits"):
        parameters = get_parameters(value)
        yield value, parameters
        children = list(parameters.values())
    for child in children:
        yield from iter_components(child, visited_ids)


def get_final_step(model: Any) -> tuple[Any, str]:
    """Return the last step of nested pipelines, and the prefix of its parameter names."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return model, prefix


def resolve_final_estimator(
    fitted: Any, X: Any, *, is_transparent: Callable[[Any], bool] | None = None
) -> tuple[Any, Any]:
    """Return the estimator that predicts for fitted pipelines and searches, and its input.

    With ``is_transparent``, only the pipelines and searches for which it is true are unwrapped.
    """
    while is_transparent is None or is_transparent(fitted):
        if isinstance(fitted, Pipeline):
            *transformers, fitted = (step for _, step in fitted.steps)
            for step in transformers:
                # A sampler acts only on training rows.
                if hasattr(step, "transform") and not hasattr(step, "fit_resample"):
                    X = call_with_writable_input(step.transform, X)
        elif "best_estimator_" in getattr(fitted, "__dict__", ()):
            fitted = fitted.best_estimator_
        else:
            break
    return fitted, X


def call_with_writable_input(method: Callable[..., Any], X: Any, **keywords: Any) -> Any:
    """Return ``method(X, **keywords)``, with a copy of a read-only ``X`` if it needs to write."""
    try:
        return method(X, **keywords)
    except ValueError:
        # A large test set is passed read-only, to save a copy for each fit.
        if not isinstance(X, np.ndarray) or X.flags.writeable:
            raise
    return method(X.copy(), **keywords)
