"""The interface of a library adapter, with the defaults that suit most models."""

import copy
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ..._types import Array


class Library:
    """An adapter for one library. A subclass overrides what its library does differently."""

    #: Whether `seed_global_rngs` or `limit_threads` does anything.
    has_global_state = False
    #: Whether `get_training_layers` can find any.
    has_training_mode = False
    #: Parameters that count training steps. The first that a model has is the one that counts.
    step_parameters: tuple[str, ...] = ("n_estimators", "max_iter", "n_iter")
    #: Whether its models are known to count their training steps in one of `step_parameters`.
    has_known_step_parameter = False
    #: Groups of names that all set the same parameter.
    parameter_aliases: Sequence[Collection[str]] = ()
    #: An offset that ``fit`` takes and ``predict`` doesn't.
    margin_parameter: str | None = None
    #: The arguments with which ``predict`` gives the raw scores to which that offset is added.
    raw_score_keywords: Mapping[str, Any] = {}

    def accepts_features_and_labels(self, model: Any) -> bool:
        """Return False if ``model.fit`` takes no X and y, although its signature allows them."""
        return True

    def seed_global_rngs(self, seed: int) -> AbstractContextManager[None]:
        """Return a context in which the library's global RNGs are seeded with ``seed``."""
        return nullcontext()

    def limit_threads(self, count: int) -> AbstractContextManager[None]:
        """Return a context that limits the threads which threadpoolctl doesn't reach to ``count``."""
        return nullcontext()

    def is_multithreaded(self, model: Any) -> bool:
        """Return whether ``model`` trains faster on several threads, whatever its output is then."""
        return False

    def set_threads(self, model: Any, get_thread_limit: Callable[[], int]) -> None:
        """Set the thread count of an unfitted copy that doesn't follow OpenMP's limit."""

    def reset_callbacks(self, model: Any) -> None:
        """Clear the state that an earlier fit left in the callbacks of a copy."""

    def set_params(self, model: Any, **params: Any) -> None:
        """Set ``params`` on a copy, so that its next fit uses them."""
        model.set_params(**params)

    def get_aliases(self, name: str) -> Collection[str]:
        """Return all the names of the parameter ``name``, or none if it has only that one."""
        return next((names for names in self.parameter_aliases if name in names), ())

    def get_unlisted_params(self, model: Any) -> tuple[str, ...]:
        """Return the parameters that are in neither ``get_params`` nor the constructor."""
        return ()

    def is_fitted(self, model: Any) -> bool:
        """Return whether ``model`` has been fitted, by scikit-learn's convention."""
        if hasattr(type(model), "__sklearn_is_fitted__"):
            return bool(model.__sklearn_is_fitted__())
        names = getattr(model, "__dict__", ())
        return any(name.endswith("_") and not name.startswith("__") for name in names)

    def count_trials(self, value: Any) -> int:
        """Return the number of trials if ``value`` is a hyperparameter study, and otherwise 0."""
        return 0

    def is_network(self, value: Any) -> bool:
        """Return whether ``value`` is a neural network or one of its layers."""
        return False

    def has_weights(self, value: Any) -> bool:
        """Return whether ``value`` is a network or a tensor, which `get_weights` can read."""
        return self.is_network(value)

    def get_weights(self, value: Any) -> list[Array]:
        """Return the floating-point arrays of a network or a tensor."""
        return []

    def copy_weights(self, value: Any, memo: dict[int, Any]) -> Any:
        """Return a deep copy of an array, a tensor or a network. ``memo`` is that of `deepcopy`."""
        return copy.deepcopy(value, memo)

    def fill_with_nan(self, value: Any) -> None:
        """Overwrite the floats of ``value``, a result of `copy_weights`, with NaN."""
        value[...] = np.nan

    def get_training_layers(self, value: Any) -> list[Any]:
        """Return the layers of a network whose ``training`` flag is set."""
        return []

    def get_classes(self, fitted: Any, known_classes: Sequence[Hashable]) -> Any:
        """Return the class of each column of probabilities, or None if ``fitted`` doesn't say."""
        return getattr(fitted, "classes_", None)

    def is_label_argmax(self, fitted: Any) -> bool:
        """Return whether ``predict`` is certain to give the first class of highest probability.

        That saves a second call, which matters where predicting takes longer than fitting.
        """
        return False

    def get_predict_method(self, fitted: Any) -> Any:
        """Return the method whose signature lists the arguments that prediction takes."""
        return getattr(fitted, "predict", fitted)

    def get_query_params(self, model: Any, queries: Array) -> dict[str, Any] | None:
        """Return a ranker's ``fit`` arguments for the sorted ``queries``; None for other models."""
        return None

    def has_stages(self, model: Any) -> bool:
        """Return whether ``model``, once fitted, can predict as it would have after fewer steps."""
        return hasattr(model, "staged_predict")

    def get_stage_predictor(self, fitted: Any, step: int) -> tuple[Any, dict[str, Any]] | None:
        """Return a predictor and the arguments that stop it at ``step``; None for staged_predict."""
        return None

    def set_single_epoch(self, model: Any) -> None:
        """Make each ``partial_fit`` of an unfitted copy a single pass over the data."""


def has_base_class(model: Any, name_prefix: str) -> bool:
    """Return whether the name of the class of ``model``, or of a base, has ``name_prefix``."""
    return any(base.__name__.startswith(name_prefix) for base in type(model).__mro__)
