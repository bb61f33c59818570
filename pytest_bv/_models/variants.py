"""A copy of a model with one of its parameters changed."""

from typing import Any

from .._errors import BVError, format_suggestion
from .cloning import select_copy_function
from .estimators import get_constructor_defaults, get_parameters, is_estimator
from .libraries import get_library
from .seeding import seed_global_rngs


def copy_with_parameter(model: Any, name: str, value: Any, pretrained: bool) -> Any:
    """Return a copy of ``model`` whose parameter ``name``, which may be nested, is ``value``."""
    if not hasattr(model, "set_params"):
        raise BVError("model must have get_params and set_params, for param_name to be set.")
    # Several libraries accept unknown parameters, so a misspelt one would pass.
    names = _get_parameter_names(model)
    if name not in names:
        raise BVError(f"The model has no parameter {name!r}.{format_suggestion(name, names)}")
    with seed_global_rngs(0):
        model_copy = select_copy_function(model, pretrained)(model)
        prefix, _, local_name = name.rpartition("__")
        owner = model_copy.get_params().get(prefix)
        if is_estimator(owner) and hasattr(owner, "fit"):
            _set_parameter(owner, local_name, value)
        else:
            _set_parameter(model_copy, name, value)
    return model_copy


def _set_parameter(estimator: Any, name: str, value: Any) -> None:
    """Set ``name`` under each of its aliases that has a value, any of which may take precedence."""
    library = get_library(estimator)
    parameters = get_parameters(estimator)
    names = [alias for alias in library.get_aliases(name) if parameters.get(alias) is not None]
    library.set_params(estimator, **dict.fromkeys(names or [name], value))


def _get_parameter_names(model: Any) -> set[str]:
    """Return the names that ``get_params`` lists, and those that it omits while they are unset."""
    parameters = model.get_params()
    estimators = {f"{key}__": value for key, value in parameters.items() if is_estimator(value)}
    return set(parameters) | {
        prefix + name
        for prefix, estimator in {"": model, **estimators}.items()
        for name in (
            *get_constructor_defaults(estimator),
            *get_library(estimator).get_unlisted_params(estimator),
        )
    }
