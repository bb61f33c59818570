"""Serializes a fit as a line of JSON followed by array bytes. Loading runs and imports no code."""

import inspect
import json
import math
import sys
from functools import reduce
from typing import Any, Literal

import numpy as np

from ..._models.responses import EnsembleComposition
from ..._resampling.tasks import Task
from ..fit import Fit, FitWarning


def serialize_fit(fit: Fit) -> bytes:
    """Return ``fit`` as bytes. Raise `ValueError` if `deserialize_fit` couldn't restore it."""
    array_bytes = bytearray()

    def encode_value(value: Any) -> dict[str, Any]:
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            # Memory order is preserved, since it determines how sums are rounded.
            order: Literal["C", "F"] = "F" if value.flags.f_contiguous else "C"
            offset = len(array_bytes)
            array_bytes.extend(value.tobytes(order))
            return {"__array__": [value.dtype.str, value.shape, order, offset]}
        if type(value) is FitWarning:
            category_name = value.category.__module__, value.category.__qualname__
            if _get_warning_class(*category_name) is value.category:
                location = value.module_name, value.filename, value.lineno
                return {"__warning__": [category_name, value.text, *location]}
        raise ValueError(f"A {type(value).__name__} can't be cached.")

    header = json.dumps(vars(fit) | {"task": None}, default=encode_value)
    return b"\n".join([header.encode(), array_bytes])


def deserialize_fit(content: bytes, task: Task) -> Fit:
    """Return the fit of ``task`` that is serialized in ``content``.

    Raises `ValueError` if ``content`` is invalid, or has a warning whose class isn't imported.
    """
    header, _, array_bytes = content.partition(b"\n")

    def decode_object(members: dict[str, Any]) -> Any:
        match members:
            case {"__array__": [dtype, shape, order, offset]}:
                flat_array = np.frombuffer(array_bytes, dtype, math.prod(shape), offset)
                return flat_array.copy().reshape(shape, order=order)
            case {"__warning__": [category_name, text, module_name, filename, lineno]}:
                # Another installation may have written the cache, with the module at another path.
                filename = getattr(sys.modules.get(module_name), "__file__", filename)
                return FitWarning(_get_warning_class(*category_name), text, filename, lineno)
            case {"composition": [weights, spread]}:
                return members | {"composition": EnsembleComposition(weights, spread)}
        return members

    try:
        return Fit(**json.loads(header, object_hook=decode_object) | {"task": task})
    except TypeError as error:
        raise ValueError("content is not a cached fit.") from error


def _get_warning_class(module_name: str, qualified_name: str) -> type[Warning]:
    """Return a warning class from a module that is already imported, or raise `ValueError`."""
    category = reduce(
        lambda owner, name: inspect.getattr_static(owner, name, None),
        qualified_name.split("."),
        sys.modules.get(module_name),
    )
    if isinstance(category, type) and issubclass(category, Warning):
        return category
    raise ValueError(f"{qualified_name} is not an imported warning class, so it can't be cached.")
