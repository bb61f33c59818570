"""The ways in which a fit can know more than its training set, and the remedy for each."""

from typing import Any

from sklearn.frozen import FrozenEstimator

from .._errors import BVError
from .estimators import iter_components
from .libraries import get_library
from .tags import is_supervised

_PRETRAINED_REMEDY = (
    "If it never saw the measured rows, and every fit is to start from it, pass pretrained=True."
)


def reject_frozen_predictors(model: Any, name: str) -> None:
    """Raise `BVError` if a component of ``model`` is a frozen supervised predictor."""
    for component, _ in iter_components(model):
        if isinstance(component, FrozenEstimator) and is_supervised(component.estimator):
            class_name = type(component.estimator).__name__
            raise create_trained_model_error(name, f"{class_name} in a FrozenEstimator")


def reject_prefit_components(model: Any, name: str) -> None:
    """Raise `BVError` if ``model`` has a fitted component, as one with ``cv="prefit"`` needs."""
    for component, _ in iter_components(model):
        if component is not model and get_library(component).is_fitted(component):
            raise create_trained_model_error(name, type(component).__name__)


def create_trained_model_error(name: str, class_name: str) -> BVError:
    """Return the error for a fit that uses a model which was trained on labels beforehand."""
    return BVError(
        f"{name} relies on an already trained {class_name}, which no training set changes and "
        "which may have seen the labels of the measured rows. Train it within the fit. "
        f"{_PRETRAINED_REMEDY}"
    )


def create_initial_weights_error(name: str, holder: str) -> BVError:
    """Return the error for a fit that starts from the weights in ``holder``."""
    return BVError(
        f"{name} starts every fit from the weights that its {holder} already has. Trained weights "
        "may have seen the measured rows, and weights that were drawn once hide their variance. "
        f"Build it within fit, or within a training function. {_PRETRAINED_REMEDY}"
    )


def create_earlier_trials_error(name: str, trial_count: int) -> BVError:
    """Return the error for a search that continues a study."""
    return BVError(
        f"{name} continues a study that already has {trial_count} trials, which may have been "
        "scored on the measured rows and which hide the variance of the search. Create the study "
        f"within the fit, or leave study unset. {_PRETRAINED_REMEDY}"
    )


def create_shared_state_error(name: str, holder: str) -> BVError:
    """Return the error for fits that pass state to each other through ``holder``."""
    return BVError(
        f"{name}'s fits share one {holder}, so each would continue from the previous one. Build it "
        "within the fit, or fit a sklearn.base.clone of it. To fine-tune, fit a copy.deepcopy of "
        "it and pass pretrained=True."
    )


def create_ignored_data_error(name: str, pretrained: bool) -> BVError:
    """Return the error for a fit whose result does not depend on its X and y."""
    message = (
        f"{name} ignores its training set: other rows and labels gave the same predictions. Fit on "
        "the X and y that it is given, and not on data from outside."
    )
    if not pretrained:
        message += " For a fixed rule that never saw the measured rows, pass pretrained=True."
    return BVError(message)
