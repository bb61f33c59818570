"""The user's tables behind a holdout, from which a baseline finds what has changed in the data."""

from dataclasses import dataclass
from typing import Any

from .._types import Array


@dataclass(frozen=True, eq=False)
class DataIdentity:
    """References to a call's data. Nothing is computed from them unless there is a baseline.

    Attributes
    ----------
    X
        The table that contains the measured rows, or None if the features are unknown.
    row_indices
        The rows of ``X`` that are measured, or None if all are.
    training_labels
        The labels of the table that training sets are drawn from, or None if there is no table.
    """

    X: Any = None
    row_indices: Array | None = None
    training_labels: Array | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Omit ``X``, so that a pickled result doesn't contain the user's features."""
        return DataIdentity, (None, None, self.training_labels)
