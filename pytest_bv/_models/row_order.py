"""The models that are known to ignore the order of their rows."""

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from .distributions import get_package_name
from .estimators import iter_components
from .learner import Learner

#: The packages whose estimators predict a row from its own features and an unordered training set.
#: NumPy's components are random generators.
_ORDER_INDEPENDENT_PACKAGES = {
    *("catboost", "glum", "imblearn", "lightgbm", "numpy", "pygam", "sklearn", "xgboost"),
}


def is_known_to_ignore_order(learner: Learner) -> bool:
    """Return whether ``learner`` consists only of library estimators for independent rows."""
    if learner.has_user_code:
        return False
    for component, parameters in iter_components(learner.model):
        if get_package_name(component) not in _ORDER_INDEPENDENT_PACKAGES:
            return False
        # A library's function, such as DataFrame.shift, can read order as well as the user's.
        if isinstance(component, FunctionTransformer) and not isinstance(
            parameters["func"], np.ufunc | None
        ):
            return False
    return True
