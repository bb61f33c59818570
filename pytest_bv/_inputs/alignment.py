"""Detection of pandas arguments that list the same rows in different orders.

Rows are matched by position, so such arguments would silently pair the wrong values.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from .._data.containers import is_pandas
from .._errors import BVError
from .options import Options

#: The options with an entry per row of ``X``.
_TRAINING_OPTIONS = ("groups", "time", "fit_params")
#: The options with an entry per row of ``X_test`` if there is a test set, and otherwise of ``X``.
_EVALUATION_OPTIONS = ("truth", "weights", "slices")


def check_alignment(X: Any, y: Any, options: Options) -> None:
    """Apply `check_index_order` to each set of arguments that describe the same rows."""
    training_arguments = {"X": X, "y": y} | {name: options.get(name) for name in _TRAINING_OPTIONS}
    evaluation_arguments = {name: options.get(name) for name in _EVALUATION_OPTIONS}
    test_set = options.get("test")
    if test_set is None:
        check_index_order(training_arguments | evaluation_arguments)
    else:
        check_index_order(training_arguments)
        check_index_order({"X_test": test_set[0], "y_test": test_set[1], **evaluation_arguments})


def check_index_order(arguments: Mapping[str, Any]) -> None:
    """Raise `BVError` if two of ``arguments`` have the same index labels in different orders.

    ``arguments`` maps parameter names to values. Values without a pandas index are ignored.
    """
    for (name, index), (other_name, other_index) in combinations(_iter_indexes(arguments), 2):
        if _is_reordering(index, other_index):
            raise BVError(
                f"{other_name} has the index labels of {name} in another order, and rows are "
                f"matched by position. To match them by label, pass "
                f"{other_name}.loc[{name}.index]; if the positions are right, pass "
                f"{other_name}.to_numpy()."
            )


def _is_reordering(index: Any, other_index: Any) -> bool:
    """Return whether two unequal pandas indexes have the same length and the same set of labels."""
    if len(index) != len(other_index) or index.nlevels != other_index.nlevels:
        return False
    if index.equals(other_index):
        return False
    return bool(index.isin(other_index).all() and other_index.isin(index).all())


def _iter_indexes(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the name and index of each pandas object in ``arguments``, or in a nested mapping."""
    for name, argument in arguments.items():
        if isinstance(argument, Mapping):
            yield from _iter_indexes({f"{name}[{key!r}]": value for key, value in argument.items()})
        elif is_pandas(argument):
            yield name, argument.index
