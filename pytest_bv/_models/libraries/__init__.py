"""What is particular to each library of models. None of the libraries is imported from here."""

import sys
from functools import lru_cache
from typing import Any

from ..distributions import get_package_name
from .base import Library
from .catboost import CatBoost
from .forecasters import ForecastingLibrary
from .keras import Keras
from .lightgbm import LightGBM
from .optuna import Optuna
from .pygam import PyGAM
from .sklearn import ScikitLearn
from .skorch import Skorch
from .skrub import Skrub
from .statsmodels import Statsmodels
from .torch import PyTorch
from .xgboost import XGBoost

__all__ = ["LIBRARIES", "Library", "get_libraries_with_global_state", "get_library"]

#: The adapter of each library, by the name of its package.
LIBRARIES: dict[str, Library] = {
    "catboost": CatBoost(),
    "keras": Keras(),
    "lightgbm": LightGBM(),
    "optuna": Optuna(),
    "pygam": PyGAM(),
    "skforecast": ForecastingLibrary(),
    "sklearn": ScikitLearn(),
    "skorch": Skorch(),
    "skrub": Skrub(),
    "sktime": ForecastingLibrary(),
    "statsmodels": Statsmodels(),
    "torch": PyTorch(),
    "xgboost": XGBoost(),
}
_DEFAULT_LIBRARY = Library()


def get_library(value: Any) -> Library:
    """Return the adapter for the class of ``value``, or for its nearest base class that has one."""
    cls: type = type(value)
    return _get_library_of_class(cls)


@lru_cache(maxsize=1024)
def _get_library_of_class(cls: type) -> Library:
    packages = [get_package_name(base) for base in cls.__mro__]
    # Other libraries' classes list scikit-learn's mixins first.
    packages.sort(key=lambda package: package == "sklearn")
    return next((LIBRARIES[name] for name in packages if name in LIBRARIES), _DEFAULT_LIBRARY)


def get_libraries_with_global_state() -> list[Library]:
    """Return the adapters of the imported libraries that have their own global RNGs or threads."""
    return [
        library
        for name, library in LIBRARIES.items()
        if library.has_global_state and sys.modules.get(name)
    ]
