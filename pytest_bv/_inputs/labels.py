"""Conversion of a call's targets to arrays that have a valid label in every row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.containers import (
    convert_target_list,
    count_rows,
    make_indexable,
    take_columns,
    take_rows,
    to_dense_array,
)
from .._data.opaque_targets import (
    OpaqueTargets,
    compute_identifiers,
    extract_numeric_fields,
    is_opaque,
    is_record_frame,
)
from .._data.placeholders import (
    check_weights,
    find_missing_labels,
    find_zero_weights,
    has_unknown_class,
    substitute_labels,
    substitute_rows,
)
from .._data.validation import check_finite, check_row_count
from .._errors import BVError
from .._models import semi_supervised
from .._models.learner import Learner
from .._resampling.fit_params import split_fit_params, take_param_rows
from .._resampling.sources import Fold
from .._types import Array
from .data_checks import validate_test_set
from .losses import is_custom_scorer, parse_loss_list
from .options import Options

#: The most rows of each label on which a model is fitted to see whether it is semi-supervised.
_MAX_TRIAL_ROWS_PER_LABEL = 50
#: A semi-supervised problem has at least two classes besides -1, and at most this many.
_MAX_TRIAL_CLASS_COUNT = 1000


@dataclass(frozen=True)
class SeparateTestSet:
    """The validated rows of the ``test`` option, or of a `Problem`'s test sample.

    Attributes
    ----------
    labels, is_substituted
        As in `DataSet`.
    comparable_labels
        The labels for the checks for duplicate rows.
    options
        The call's options, with ``weights`` of 0 in ``is_substituted``.
    opaque_targets
        The targets, if they are opaque.
    """

    X: Any
    labels: Array
    comparable_labels: Array
    options: Options
    is_substituted: Array | None = None
    opaque_targets: OpaqueTargets | None = None


@dataclass(frozen=True)
class LabelReader:
    """Reads the training and test targets of one call in the same way.

    Attributes
    ----------
    is_opaque
        Whether only a scorer can read the targets. Their identifiers are then used as labels.
    is_semi_supervised
        Whether the label -1 marks an unlabelled row.
    """

    is_opaque: bool
    is_semi_supervised: bool

    def read_values(self, name: str, y: Any) -> Array:
        """Return the argument ``name``, whose value is ``y``, as an array that isn't validated."""
        return compute_identifiers(y) if self.is_opaque else to_dense_array(name, y)

    def find_unlabelled(self, values: Array) -> Array:
        """Return a mask of the unlabelled rows in ``values``."""
        if not self.is_semi_supervised:
            return np.zeros(len(values), dtype=bool)
        return semi_supervised.find_unlabelled_rows(values)

    def read_labelled(self, name: str, y: Any) -> Array:
        """Return the validated labels of the rows of ``y`` that aren't unlabelled."""
        values = check_finite(name, self.read_values(name, y))
        return values[~self.find_unlabelled(values)] if self.is_semi_supervised else values

    def read_comparable(self, y: Any) -> Array:
        """Return the labels of ``y`` that the checks for duplicate and dependent rows compare."""
        if self.is_opaque:
            return extract_numeric_fields(y)
        values = to_dense_array("y", y)
        # Text labels and -1 can't be sorted together.
        return (
            values.astype(str) if self.is_semi_supervised and values.dtype.kind == "O" else values
        )

    def read_test_set(
        self, X: Any, training_labels: Array, test_set: tuple[Any, Any], options: Options
    ) -> SeparateTestSet:
        """Validate the pair ``test_set`` against ``X`` and its ``training_labels``.

        Its unlabelled and placeholder rows get substitute labels. They aren't removed, since a
        forecaster needs every row of its horizon.
        """
        X_test, y_test = test_set
        if y_test is None:
            X_test, labels = validate_test_set(X, training_labels, X_test, None)
            return SeparateTestSet(X_test, labels, labels, options)
        row_count = count_rows(make_indexable("X_test", X_test))
        y_test = check_row_count("y_test", y_test, row_count, "X_test")
        if row_count == 0:
            raise BVError("test must have at least one row, got 0.")
        values = self.read_values("y_test", y_test)
        has_zero_weight = find_zero_weights(options.get("weights"), row_count, "X_test")
        is_substituted = self.find_unlabelled(values) | find_missing_labels(values, has_zero_weight)
        labels = substitute_labels("y_test", values, is_substituted)
        is_candidate = has_zero_weight & ~is_substituted
        if has_unknown_class(labels, is_candidate, training_labels):
            is_substituted |= is_candidate
            labels = substitute_labels("y_test", values, is_substituted)
        X_test, labels = validate_test_set(X, training_labels, X_test, labels)
        options = exclude_rows(options, "X_test", is_substituted, is_substituted)
        if not self.is_opaque:
            return SeparateTestSet(X_test, labels, labels, options, is_substituted)
        return SeparateTestSet(
            X_test,
            labels,
            self.read_comparable(y_test),
            options,
            opaque_targets=OpaqueTargets.from_values(y_test),
        )


def exclude_rows(
    options: Options, table_name: str, is_unmeasured: Array, is_substituted: Array
) -> Options:
    """Return ``options`` with ``weights`` of 0 in ``is_unmeasured``.

    ``truth`` gets another row's values in ``is_substituted``, where it may be missing too.
    """
    if not is_unmeasured.any():
        return options
    row_count = len(is_unmeasured)
    weights = np.ones(row_count)
    if options.get("weights") is not None:
        weights = check_weights("weights", options["weights"], row_count, table_name)
    overrides: Options = {
        "weights": np.where(is_unmeasured, 0.0, weights),
        "truth": substitute_rows("truth", options.get("truth"), is_substituted, table_name),
    }
    return options | overrides


def create_label_reader(
    learners: Sequence[Learner],
    X: Any,
    y: Any,
    options: Options,
    has_zero_weight: Array | None = None,
) -> LabelReader:
    """Return the reader for fitting ``learners`` on ``X`` and ``y``.

    ``has_zero_weight`` marks the rows at which the ``weights`` option is 0.
    """
    if is_opaque(y) or (
        is_record_frame(y) and all(map(is_custom_scorer, parse_loss_list(options.get("loss"))))
    ):
        return LabelReader(is_opaque=True, is_semi_supervised=False)
    is_unlabelled = semi_supervised.find_unlabelled_rows(to_dense_array("y", y))
    # A model can be declared semi-supervised although only the test set has unlabelled rows.
    flags = [semi_supervised.is_semi_supervised(learner.model) for learner in learners]
    if is_unlabelled.any():
        is_excluded = has_zero_weight is not None and bool(has_zero_weight[is_unlabelled].all())
        flags = [
            flag or _is_semi_supervised_wrapper(learner, X, y, options, is_excluded)
            for learner, flag in zip(learners, flags, strict=True)
        ]
        if any(flags):
            _check_supervised_learners(learners, flags)
    return LabelReader(is_opaque=False, is_semi_supervised=any(flags))


def _is_semi_supervised_wrapper(
    learner: Learner, X: Any, y: Any, options: Options, is_excluded: bool
) -> bool:
    """Return whether a trial fit shows that ``learner`` takes -1 as unlabelled.

    The fit is made only if the model references a semi-supervised estimator, or if it has user code
    and the rows labelled -1 all have weight 0, as ``is_excluded`` says.
    """
    is_candidate = learner.kind != "regressor" and (
        (is_excluded and learner.has_user_code)
        or semi_supervised.references_semi_supervised(learner.model)
    )
    if not is_candidate:
        return False
    values = to_dense_array("y", y).ravel()
    distinct_labels, codes = np.unique(values.astype(str), return_inverse=True)
    if not 3 <= len(distinct_labels) <= _MAX_TRIAL_CLASS_COUNT:
        return False
    row_indices = np.sort(
        np.concatenate(
            [
                np.flatnonzero(codes == code)[:_MAX_TRIAL_ROWS_PER_LABEL]
                for code in range(len(distinct_labels))
            ]
        )
    )
    unlabelled_indices = row_indices[semi_supervised.find_unlabelled_rows(values[row_indices])]
    tables = [take_rows(X, indices) for indices in (row_indices, unlabelled_indices)]
    if learner.is_pairwise:
        tables = [take_columns(table, row_indices) for table in tables]
    row_params, other_params = split_fit_params(options.get("fit_params") or {}, len(values))
    fold = Fold(
        X=tables[0],
        y=take_rows(convert_target_list(y), row_indices),
        fit_params=other_params | take_param_rows(row_params, row_indices),
        X_measured=tables[1],
        measured_indices=None,
        measured_params=dict.fromkeys(row_params),
    )
    return semi_supervised.ignores_unlabelled_class(learner, fold)


def _check_supervised_learners(learners: Sequence[Learner], flags: Sequence[bool]) -> None:
    """Raise `BVError` if a library's model among ``learners`` would learn -1 as a class.

    ``flags`` says which are semi-supervised. User code may drop the unlabelled rows itself.
    """
    for learner, is_semi_supervised in zip(learners, flags, strict=True):
        if not is_semi_supervised and not learner.has_user_code:
            raise BVError(
                f"{learner.name} would learn the label -1 as a class, but the other model takes it "
                "as unlabelled. Wrap it in a function train(X, y) that fits on the rows where "
                "y != -1."
            )
