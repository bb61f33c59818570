"""One interface for fitting the user's model and getting its predictions, whatever its form."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from .._data.containers import flatten_column
from .._errors import BVError
from .._resampling.sources import Fold
from . import threads
from .cloning import copy_argument, select_copy_function
from .descriptions import describe_model
from .distributions import get_package_name
from .estimators import get_parameters, get_signature, is_estimator, iter_components
from .evaluation_mode import use_evaluation_mode
from .groups import add_group_params, needs_groups
from .leakage_errors import reject_frozen_predictors, reject_prefit_components
from .libraries import get_libraries_with_global_state, get_library
from .object_graph import is_user_code, walk_object_graph
from .offsets import bind_offsets
from .responses import ModelOutput, Prediction, PredictionCollector
from .seeding import (
    bind_training_arguments,
    draw_seed,
    find_external_rngs,
    seed_component,
    seed_global_rngs,
)
from .tags import ModelTags, get_model_tags

#: Estimators of these packages flatten a column of labels themselves, with a warning. A network may
#: need the column, and would silently broadcast without it.
_PACKAGES_WITH_FLAT_LABELS = {"sklearn", "lightgbm", "numpy"}


class Learner:
    """A model under test. Each fit yields ``stage_count`` predictions.

    Parameters
    ----------
    model
        An object with ``fit``, or a training function.
    name
        The parameter under which the user passed ``model``, for error messages.
    pretrained
        Whether every fit starts from what ``model`` has already learned.
    """

    stage_count = 1
    #: Whether the first fit is checked for knowledge from outside its training set.
    is_audited = True
    #: Whether `fit` trains its copy of the model, or only creates it.
    trains_in_fit = True

    def __init__(self, model: Any, name: str = "model", *, pretrained: bool = False) -> None:
        _check_model(model, name)
        self.model = model
        self.name = name
        self.pretrained = pretrained
        has_fit = hasattr(model, "fit")
        self.kind, self.is_pairwise = get_model_tags(model) if has_fit else ModelTags()
        self._needs_groups = has_fit and needs_groups(model)
        packages = {get_package_name(component) for component, _ in iter_components(model)}
        self._flattens_labels = has_fit and packages <= _PACKAGES_WITH_FLAT_LABELS
        if not pretrained:
            reject_frozen_predictors(model, name)
        self.uses_openmp = threads.can_use_openmp(model)
        nodes = walk_object_graph(model)
        #: Whether the model includes a function or a class from outside the libraries.
        self.has_user_code = any(is_user_code(node.value) for node in nodes)
        self._has_external_rngs = bool(find_external_rngs(model, nodes))
        # A constructor may draw from the global RNGs.
        with seed_global_rngs(0):
            self._copy_model = select_copy_function(model, pretrained)
            self._has_hidden_estimators = self.has_user_code and bool(
                self._find_hidden_estimators(self._copy_model(model))
            )

    def get_external_rngs(self, model: Any) -> list[Any]:
        """Return the RNGs that the model, or its copy ``model``, reaches outside its parameters."""
        if not self._has_external_rngs:
            return []
        return find_external_rngs(model, walk_object_graph(model))

    def describe(self) -> str:
        """Return a short name of the model for reports, which is the same in every run."""
        return describe_model(self.model)

    def fit(
        self,
        fold: Fold,
        rng: np.random.Generator,
        before: Callable[[Any, dict[str, Any], Fold], None] | None = None,
    ) -> Any:
        """Fit a copy of the model on ``fold``, with seeds from ``rng``, and return the predictor.

        ``before`` is called with the copies of the model and of its arguments, and ``fold``.
        """
        model, arguments = self._create_seeded_copies(fold, rng)
        if before is not None:
            before(model, arguments, fold)
        fold = fold._replace(fit_params=fold.fit_params | arguments)
        if not self.trains_in_fit:
            return model
        if not hasattr(model, "fit"):
            fixed_names = model.keywords if isinstance(model, partial) else ()
            bound = bind_training_arguments(
                get_signature(model), fixed_names, draw_seed(rng), fold.fit_params
            )
            return model(fold.X, fold.y, *bound.args[2:], **bound.kwargs)
        fold = self._adapt_fold(model, fold)
        try:
            returned = model.fit(fold.X, fold.y, **fold.fit_params)
        except NotFittedError:
            if not self.pretrained:
                reject_prefit_components(self.model, self.name)
            raise
        return model if hasattr(model, "predict") or returned is None else returned

    def collect_output(
        self, fitted: Any, fold: Fold, collector: PredictionCollector
    ) -> ModelOutput:
        """Return all that a fit records of ``fitted`` for the measured rows of ``fold``."""
        return ModelOutput(list(self.predict(fitted, fold, collector)))

    def predict(
        self, fitted: Any, fold: Fold, collector: PredictionCollector
    ) -> Iterator[Prediction]:
        """Yield the prediction of each stage of ``fitted`` for the measured rows of ``fold``."""
        with self._use_evaluation_mode(fitted, fold) as predictor:
            prediction = collector.collect(*bind_offsets(predictor, fold))
        yield prediction

    def _use_evaluation_mode(self, fitted: Any, fold: Fold) -> AbstractContextManager[Any]:
        """Return a context that gives ``fitted`` with its networks in evaluation mode."""
        # A library's estimators switch their own networks.
        libraries = get_libraries_with_global_state()
        if self.has_user_code and any(library.has_training_mode for library in libraries):
            return use_evaluation_mode(fitted, (self.model, get_shared_fit_params(fold)))
        return nullcontext(fitted)

    def _create_seeded_copies(
        self, fold: Fold, rng: np.random.Generator
    ) -> tuple[Any, dict[str, Any]]:
        """Return one fit's copies of the model and of the ``fit_params`` that aren't per row."""
        model = self._copy_model(self.model)
        originals = get_shared_fit_params(fold)
        arguments = {
            # A fit may write to an array, as SGDRegressor does to coef_init.
            key: value.copy("K")
            if isinstance(value, np.ndarray)
            else copy_argument(value, self.pretrained)
            for key, value in originals.items()
        }
        copies = [value for key, value in arguments.items() if value is not originals[key]]
        # Some arguments of a partial are not copied, and are still the caller's objects.
        caller_components = iter_components(self.model) if isinstance(model, partial) else ()
        caller_ids = {id(component) for component, _ in caller_components}
        for component, parameters in (*iter_components(model), *iter_components(copies)):
            if id(component) not in caller_ids:
                _prepare_component(component, parameters, rng)
        for external_rng in self.get_external_rngs(model):
            seed_component(external_rng, {}, rng)
        if self._has_hidden_estimators:
            for estimator in self._find_hidden_estimators(model):
                _prepare_component(estimator, get_parameters(estimator), rng)
        return model, arguments

    def _find_hidden_estimators(self, model_copy: Any) -> list[Any]:
        """Return the unfitted estimators that ``model_copy`` owns outside its parameters."""
        excluded_ids = {id(component) for component, _ in iter_components(model_copy)}
        nodes = walk_object_graph(self.model, include_code=False)
        excluded_ids.update(id(node.value) for node in nodes)
        return [
            node.value
            for node in walk_object_graph(model_copy, include_code=False)
            if is_estimator(node.value) and id(node.value) not in excluded_ids
            if not any(_is_fitted_estimator(owner.value) for owner in node.iter_ancestors())
        ]

    def _adapt_fold(self, model: Any, fold: Fold) -> Fold:
        """Return ``fold`` with the shape of labels and the groups that ``model.fit`` needs."""
        if self._flattens_labels:
            fold = fold._replace(y=flatten_column(fold.y))
        return add_group_params(model, fold) if self._needs_groups else fold


def get_shared_fit_params(fold: Fold) -> dict[str, Any]:
    """Return the ``fit_params`` of ``fold`` that are the same for every training set."""
    return {key: value for key, value in fold.fit_params.items() if key not in fold.measured_params}


def _is_fitted_estimator(value: Any) -> bool:
    return is_estimator(value) and get_library(value).is_fitted(value)


def _prepare_component(
    component: Any, parameters: dict[str, Any], rng: np.random.Generator
) -> None:
    """Set the seed, the thread count and the callbacks of a copied component for one fit."""
    seed_component(component, parameters, rng)
    if is_estimator(component):
        get_library(component).set_threads(component, threads.get_openmp_thread_limit)
        get_library(component).reset_callbacks(component)


def _check_model(model: Any, name: str) -> None:
    """Raise `BVError` unless ``model``, or its ``fit``, can be called with X and y."""
    if inspect.isclass(model):
        raise BVError(f"{name} must be an instance, got the class. Pass {model.__name__}().")
    train = getattr(model, "fit", model)
    if not callable(train):
        raise BVError(
            f"{name} must have fit and predict, or be a function train(X, y), "
            f"got {type(model).__name__}."
        )
    try:
        get_signature(train).bind_partial("X", "y")
        is_callable = get_library(model).accepts_features_and_labels(model)
    except TypeError:
        is_callable = False
    except ValueError:
        is_callable = True  # A compiled function may have no signature.
    if not is_callable and train is model:
        raise BVError(
            f"{name} must be train(X, y) or train(X, y, seed), got {get_signature(train)}."
        )
    if not is_callable:
        raise BVError(
            f"{name} is a {type(model).__name__}, whose fit takes no X and y. Wrap it in a function "
            "train(X, y) that returns a predict function."
        )
