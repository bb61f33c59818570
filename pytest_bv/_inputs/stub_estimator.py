"""The stubs that a scikit-learn scorer receives instead of a fitted model and its ``X``."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from sklearn.base import BaseEstimator


class StubEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose prediction methods ignore ``X`` and call a function of no arguments.

    Parameters
    ----------
    handlers
        Maps the name of each method, such as "predict", to the function that gives its result.
    classes
        The value of ``classes_``, or None for a regressor.
    """

    def __init__(self, handlers: Mapping[str, Callable[[], Any]], classes: Any) -> None:
        self.handlers = handlers
        self.classes = classes
        if classes is not None:
            self.classes_ = classes
        for method_name, handler in handlers.items():
            setattr(self, method_name, _create_method(method_name, handler))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes is None else "classifier"
        return tags


class StubFeatures:
    """A substitute for ``X`` that has only a length. Reading its values raises an exception."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count

    def __len__(self) -> int:
        return self._row_count

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("StubFeatures has no values")


def is_stub_error(error: Exception) -> bool:
    """Return whether ``error`` names a stub, and so comes from an unsupported use of it."""
    return any(stub.__name__ in str(error) for stub in (StubEstimator, StubFeatures))


def _create_method(name: str, handler: Callable[[], Any]) -> Callable[[Any], Any]:
    """Create a prediction method that accepts only `StubFeatures`, and returns ``handler()``."""

    def predict(X: Any) -> Any:
        if not isinstance(X, StubFeatures):
            raise TypeError("StubEstimator predicts only the rows that it is scored on")
        return handler()

    # scikit-learn post-processes a prediction according to the name of the method.
    predict.__name__ = name
    return predict
