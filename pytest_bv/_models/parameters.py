"""A model's parameters as text, from which a baseline reports those that have changed."""

import functools
import inspect
import re
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

#: The maximum number of characters in a value's text.
_MAX_TEXT_LENGTH = 40
#: A string is shown only if it looks like the name of an option, and not like a path or a token.
_OPTION_PATTERN = re.compile(r"[a-z][a-z0-9_+:-]{0,23}")


def describe_parameters(model: Any) -> dict[str, str]:
    """Return the text of each parameter of ``model``, or of its parts, that is not at its default.

    Names are those of ``get_params(deep=True)``. A training function has only the keywords of a
    `functools.partial`. Omitting defaults means that a library's new parameter is not a change.
    """
    if isinstance(model, functools.partial):
        return {name: _describe_value(value) for name, value in model.keywords.items()}
    try:
        parameters = dict(model.get_params(deep=True))
    except Exception:
        return {}
    descriptions = {}
    for name, value in parameters.items():
        owner_name, _, own_name = str(name).rpartition("__")
        owner = parameters.get(owner_name) if owner_name else model
        text = _describe_value(value)
        owner_type: type = type(owner)
        if text != _describe_defaults(owner_type).get(own_name, "None"):
            descriptions[str(name)] = text
    return descriptions


@functools.lru_cache(maxsize=256)
def _describe_defaults(model_type: type) -> dict[str, str]:
    """Return the text of each default in the constructors of ``model_type`` and of its bases."""
    defaults = {}
    for base in reversed(model_type.__mro__):
        with suppress(KeyError, TypeError, ValueError):
            for name, parameter in inspect.signature(vars(base)["__init__"]).parameters.items():
                if parameter.default is not parameter.empty:
                    defaults[name] = _describe_value(parameter.default)
    return defaults


def _describe_value(value: Any) -> str:
    """Return text for ``value`` that is the same in every run, and contains none of the data."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, Real):
        return str(value)
    if isinstance(value, str) and _OPTION_PATTERN.fullmatch(value):
        return repr(value)
    if isinstance(value, tuple | list) and all(isinstance(item, Real) for item in value):
        text = f"[{', '.join(map(_describe_value, value))}]"
        if len(text) <= _MAX_TEXT_LENGTH:
            return text
    if inspect.isfunction(value) or inspect.isclass(value):
        return value.__name__
    return f"{type(value).__name__}(...)"
