"""Checks that reject data on which a measurement would be impossible or misleading."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.containers import count_rows, get_column_names, make_indexable, take_rows
from .._data.encoding import Encoder
from .._data.hashing import hash_rows
from .._data.validation import check_finite, check_row_count
from .._errors import BVError
from .._statistics.losses.metrics import AnyLoss, Metric
from .._types import Array
from .options import Options

#: The minimum number of rows, groups or blocks from which partly overlapping half-samples can be
#: drawn, when folds of them are held out for measurement.
MIN_UNITS_WITH_FOLDS = 10
#: The same minimum when the measured rows are separate, so that all units are for training.
MIN_UNITS_WITHOUT_FOLDS = 6
#: The maximum number of test rows that are looked up in the training set.
_MAX_SAMPLED_TEST_ROWS = 1000
#: If at most this fraction of the training rows are distinct, equal rows are expected by chance.
_MIN_DISTINCT_FRACTION = 0.9


def validate_test_set(X: Any, y: Array, X_test: Any, y_test: Any) -> tuple[Any, Array]:
    """Check that ``X_test`` and ``y_test`` have the columns of ``X`` and ``y``, and return them.

    If ``y_test`` is None, evenly spaced values of ``y`` are returned as placeholder labels, which
    give the accumulated sums their shape.
    """
    X_test = make_indexable("X_test", X_test)
    row_count = count_rows(X_test)
    if y_test is None:
        y_test = y[np.linspace(0, len(y) - 1, row_count).astype(int)]
    test_labels = check_finite("y_test", check_row_count("y_test", y_test, row_count, "X_test"))
    if row_count == 0:
        raise BVError("test must have at least one row, got 0.")

    column_names = get_column_names(X)
    test_column_names = get_column_names(X_test)
    if None not in (column_names, test_column_names) and column_names != test_column_names:
        raise BVError(
            f"X_test must have the columns of X, in order: {column_names}, got {test_column_names}."
        )
    row_shapes = [tuple(table.shape[1:]) for table in (X, X_test) if hasattr(table, "shape")]
    if len(set(row_shapes)) > 1:
        raise BVError(
            f"X_test must have rows of shape {row_shapes[0]}, as X does, got {row_shapes[1]}."
        )
    if test_labels.size // row_count != y.size // len(y):
        raise BVError(
            f"y_test must have as many outputs as y, whose shape is {y.shape}, got shape "
            f"{test_labels.shape}."
        )
    return X_test, test_labels


def check_unlabelled_options(losses: Sequence[AnyLoss], options: Options) -> None:
    """Raise `BVError` if ``losses`` or ``options`` need labels, which the test rows lack."""
    for name in ("truth", "noise"):
        if options.get(name) is not None:
            raise BVError(
                f"{name}= needs labels, and test has none. To measure against a known truth alone, "
                "pass it as the labels: test=(X_test, truth)."
            )
    for loss in losses:
        if isinstance(loss, Metric):
            raise BVError(
                f"loss={loss.name!r} needs labels, and test has none. Omit it: the variance, "
                "churn and instability need no labels."
            )


def check_test_set_overlap(
    X: Any, y: Array, X_test: Any, y_test: Array, reject_partial_overlap: bool
) -> None:
    """Raise `BVError` if the test set is the training set, in any order.

    With ``reject_partial_overlap``, also raise it if over half of the test rows are training rows.
    """
    train_hashes = np.sort(hash_rows(X, y))
    sample_indices = np.arange(0, len(y_test), len(y_test) // _MAX_SAMPLED_TEST_ROWS + 1)
    test_hashes = hash_rows(take_rows(X_test, sample_indices), y_test[sample_indices])
    nearest_train_hashes = train_hashes[np.searchsorted(train_hashes, test_hashes) % len(y)]
    overlap_fraction = np.mean(nearest_train_hashes == test_hashes)
    # Discrete rows recur by chance, and then they also recur within the training set.
    distinct_count = np.count_nonzero(np.diff(train_hashes)) + 1
    has_distinct_rows = distinct_count > _MIN_DISTINCT_FRACTION * len(y)

    is_contained = len(y) == len(y_test) and overlap_fraction == 1
    if is_contained and (has_distinct_rows or np.array_equal(y, y_test)):
        finding = "test is the training set"
    elif reject_partial_overlap and has_distinct_rows and overlap_fraction > 0.5:
        finding = f"test is mostly taken from the training set ({overlap_fraction:.0%} of its rows)"
    else:
        return
    raise BVError(
        f"{finding}, on which a model that memorizes shows no error. Omit test: every row is then "
        "measured by fits that did not train on it."
    )


def check_unit_count(
    unit_name: str, unit_count: int, uses_folds: bool, has_cv: bool = False
) -> None:
    """Raise `BVError` if ``unit_count`` sampling units are too few to draw training sets from.

    ``unit_name`` and ``uses_folds`` are as in `RowLayout`. With ``has_cv``, ``unit_count`` is that
    of the smallest split of the user's ``cv``.
    """
    minimum = MIN_UNITS_WITH_FOLDS if uses_folds else MIN_UNITS_WITHOUT_FOLDS
    if unit_count >= minimum:
        return
    remedy = "Use a smaller block_size." if unit_name == "blocks" else "Add data, or use a Problem."
    if has_cv and unit_name == "groups":
        remedy = (
            "To measure on each of a few sites, omit groups and identify the sites in cv alone, "
            "as in cv=PredefinedSplit(site_numbers)."
        )
    scope = " in each split of cv" if has_cv else ""
    raise BVError(
        f"{_get_unit_parameter(unit_name)} must provide at least {minimum} {unit_name} to train "
        f"on{scope}, got {unit_count}. {remedy}"
    )


def _get_unit_parameter(unit_name: str) -> str:
    """Return the name of the parameter that defines the sampling units called ``unit_name``."""
    if unit_name == "blocks":
        return "block_size"
    return "groups" if unit_name.startswith("groups") else "X"


def check_training_classes(
    encoder: Encoder, class_codes: Array | None, unit_codes: Array, unit_name: str, uses_folds: bool
) -> None:
    """Raise `BVError` if some training set of a single-output classifier would have one class.

    ``class_codes`` has each training row's index into ``encoder.classes``, in one column, and is
    None for regression. The other arguments are as in `RowLayout`.
    """
    if class_codes is None or encoder.output_count > 1:
        return
    present_codes = np.unique(class_codes)
    if len(present_codes) < 2:
        found = f"only {encoder.classes[present_codes[0]]!r}" if len(present_codes) else "none"
        raise BVError(f"y must have two classes or more in the rows to train on, got {found}.")
    if uses_folds and len(present_codes) == 2:
        for code in present_codes:
            if np.ptp(unit_codes[class_codes[:, 0] == code]) == 0:
                raise BVError(
                    f"y has class {encoder.classes[code]!r} in only one of the {unit_name}, so the "
                    f"class can't be both trained on and measured. Add {unit_name} of that class, "
                    "or pass test=."
                )
