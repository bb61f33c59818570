"""Short descriptions of a model, which are the same in every run."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sklearn.pipeline import Pipeline

from .estimators import iter_components

#: The maximum length, in characters, of a description that includes parameters.
_MAX_LENGTH = 100
_STEP_SEPARATOR = " → "


def describe_model(model: Any) -> str:
    """Return the name of ``model`` in results and reports. A pipeline is named by its steps.

    If a pipeline's description is too long, the transformers lose their parameters first, and
    then the last step does.
    """
    steps = list(_iter_steps(model)) if isinstance(model, Pipeline) else []
    if not steps:
        return format_model_repr(model)
    names = [type(step).__name__ for step in steps]
    descriptions = [_describe_step(step) for step in steps]
    for parts in (descriptions, [*names[:-1], descriptions[-1]]):
        text = _STEP_SEPARATOR.join(parts)
        if len(text) <= _MAX_LENGTH:
            return text
    return _STEP_SEPARATOR.join(names)


def format_model_repr(model: Any) -> str:
    """Return a function's name, or an object's ``repr`` unless it is long or has an address.

    A baseline entry without a parameter signature is identified by this text, so its format must
    not change.
    """
    if not hasattr(model, "fit"):
        function = getattr(model, "func", model)
        return str(getattr(function, "__name__", type(function).__name__))
    # An estimator's repr fails if its get_params does.
    with suppress(AttributeError):
        text = " ".join(repr(model).split())
        if len(text) <= _MAX_LENGTH and " at 0x" not in text:
            return text
    return f"{type(model).__name__}(...)"


def _iter_steps(pipeline: Pipeline) -> Iterator[Any]:
    """Yield the estimators of ``pipeline`` and of nested pipelines, without "passthrough" steps."""
    for _, step in pipeline.steps:
        if isinstance(step, Pipeline):
            yield from _iter_steps(step)
        elif hasattr(step, "fit"):
            yield step


def _describe_step(step: Any) -> str:
    """Return the class name of ``step``, with its parameters if they are short and not nested."""
    if len(list(iter_components(step))) > 1:
        return type(step).__name__
    return format_model_repr(step).removesuffix("()").removesuffix("(...)")
