"""Conversion of labels and predictions to plain arrays with a fixed column layout."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import BVError
from .._statistics.array_ops import sum_rows
from .._statistics.losses.base import Loss, Response
from .._types import Array
from .class_order import match_columns_to_classes
from .containers import to_dense_array
from .validation import build_value_error, check_finite, check_numeric, factorize

#: The tolerance on the sum of a row of probabilities. It admits float16, and rounding to four
#: decimals.
_PROBABILITY_SUM_TOLERANCE = 2e-3
#: The maximum number of classes that an error message lists.
_MAX_LISTED_CLASSES = 10


@dataclass(frozen=True)
class Encoder:
    """Validates and encodes the labels and predictions of one data set.

    In every method, ``name`` is the parameter that a `BVError` names, and ``row_count`` is the
    expected number of rows.

    Attributes
    ----------
    output_count
        The number of columns of ``y``.
    classes
        The class labels that all outputs share, in the order of their codes. Empty for regression.
    """

    output_count: int
    classes: tuple[Hashable, ...] = ()

    @classmethod
    def from_targets(cls, loss: Loss, *targets: Array, classes: Any = None) -> Encoder:
        """Return an encoder with the outputs of ``targets[0]``.

        If ``loss`` is on classes, they are ``classes`` or, by default, the sorted distinct labels
        of all ``targets``.
        """
        y = targets[0]
        if y.ndim not in (1, 2) or y.size == 0:
            raise BVError(f"y must have shape (rows,) or (rows, outputs), got {y.shape}.")
        output_count = y.size // len(y)
        if loss.response == "numbers":
            if classes is not None:
                raise BVError(
                    f"classes is not supported with loss={loss.name!r}, which is a regression "
                    "loss. Omit classes, or pass a classification loss."
                )
            return cls(output_count)
        if classes is None:
            return cls(output_count, tuple(_infer_classes(targets)))
        labels = check_finite("classes", classes).tolist()
        if len(set(labels)) < len(labels):
            raise BVError(f"classes must be distinct, got {labels}.")
        return cls(output_count, tuple(labels))

    def extend_classes(self, probabilities: Any) -> Encoder:
        """Return an encoder with a class for every column of ``probabilities``, if unambiguous.

        That requires ``classes`` to be a proper subset of the column indices. Otherwise the result
        is this encoder.
        """
        shape = to_dense_array("truth", probabilities).shape
        class_axis = 2 if self.output_count > 1 else 1
        # A single column holds the probability of the second of two classes.
        class_count = shape[-1] if len(shape) > class_axis and shape[-1] > 1 else 2
        # Without the label 0, the labels might be one-based column numbers.
        is_zero_based = 0 in self.classes or class_count == 2
        if is_zero_based and set(self.classes) < set(range(class_count)):
            return Encoder(self.output_count, tuple(range(class_count)))
        return self

    def adapt_to_loss(self, loss: Loss) -> Encoder:
        """Return the encoder for one of several losses, without classes for a regression loss."""
        return Encoder(self.output_count) if loss.response == "numbers" else self

    @property
    def column_count(self) -> int:
        """The number of columns of an encoded prediction: one for each output and class."""
        return self.output_count * (len(self.classes) or 1)

    @cached_property
    def _code_by_label(self) -> dict[Hashable, int]:
        return {label: code for code, label in enumerate(self.classes)}

    def encode_labels(self, name: str, labels: Array) -> Array:
        """Return each label's index in ``classes``, or raise `BVError` for an unknown label."""
        distinct_labels, inverse = factorize(name, labels)
        for label in distinct_labels:
            if label not in self._code_by_label:
                class_list = ", ".join(map(repr, self.classes[:_MAX_LISTED_CLASSES]))
                if len(self.classes) > _MAX_LISTED_CLASSES:
                    class_list += ", ..."
                raise BVError(
                    f"{name} must be among the classes ({class_list}), got {label!r}. For "
                    "probabilities, pass loss='brier' or 'log_loss'; for numbers, 'squared_error'."
                )
        codes = np.array([self._code_by_label[label] for label in distinct_labels])
        return np.asarray(codes[inverse])

    def encode_response(
        self, response: Response, name: str, data: Any, row_count: int, column_classes: Any = None
    ) -> Array:
        """Return ``data``, which holds values of the type ``response``, as a `Fit` stores it.

        The result has ``row_count`` rows. Numbers are floats and labels are indices into
        ``classes``, with one column per output. Probabilities have one column per output and class,
        and keep their floating-point dtype. ``column_classes`` gives the class of each column of
        probabilities in ``data``; with several outputs, it is a list with an entry for each.
        """
        if response == "probabilities":
            return self._encode_probabilities(name, data, row_count, column_classes)
        if response == "ranking":
            return self._encode_ranking(name, data, row_count, column_classes)
        if response == "scores":
            return check_numeric(name, data).reshape(row_count, -1)
        if response == "labels":
            labels = self._reshape_to_outputs(name, check_finite(name, data), row_count)
            return self.encode_labels(name, labels)
        return self._reshape_to_outputs(name, check_numeric(name, data), row_count)

    def encode_targets(self, name: str, data: Any, row_count: int) -> Array:
        """Return the targets ``data`` as class codes or floats, with one column per output."""
        return self.encode_response("labels" if self.classes else "numbers", name, data, row_count)

    def encode_truth(self, data: Any, row_count: int) -> Array:
        """Return ``truth=`` as floats: conditional means, or normalized class probabilities."""
        if not self.classes:
            return self.encode_response("numbers", "truth", data, row_count)
        probabilities = self.encode_response("probabilities", "truth", data, row_count)
        probabilities = probabilities.astype(float).reshape(row_count, self.output_count, -1)
        normalized = probabilities / probabilities.sum(axis=2, keepdims=True)
        return np.asarray(normalized).reshape(row_count, -1)

    def _reshape_to_outputs(self, name: str, values: Array, row_count: int) -> Array:
        """Return ``values`` with shape ``(row_count, output_count)``, or raise `BVError`."""
        matrix_shape = (row_count, self.output_count)
        expected_shape = matrix_shape if self.output_count > 1 else (row_count,)
        if values.shape not in (matrix_shape, expected_shape):
            raise BVError(
                f"{name} must have shape {expected_shape}, to match y, got {values.shape}."
            )
        return values.reshape(matrix_shape)

    def _encode_ranking(self, name: str, data: Any, row_count: int, column_classes: Any) -> Array:
        """Return scores or probabilities as floats; for two classes, only the second's."""
        is_binary = len(self.classes) == 2
        is_probabilities = column_classes is not None or (
            is_binary and to_dense_array(name, data).size == row_count * self.column_count
        )
        if not is_probabilities:
            return self.encode_response("scores", name, data, row_count)
        probabilities = self._encode_probabilities(name, data, row_count, column_classes)
        return np.array(probabilities[:, 1::2] if is_binary else probabilities, dtype=float)

    def _encode_probabilities(
        self, name: str, data: Any, row_count: int, column_classes: Any
    ) -> Array:
        """Return all outputs' probabilities side by side, each in the order of ``classes``."""
        if self.output_count == 1:
            outputs = [data]
            classes_by_output = [
                match_columns_to_classes(name, data, self.classes) or column_classes
            ]
        else:
            outputs = self._split_outputs(name, data, row_count)
            is_per_output = isinstance(column_classes, list)
            classes_by_output = column_classes if is_per_output else [None] * self.output_count
        arrays = [to_dense_array(name, output) for output in outputs]
        aligned = [
            self._align_columns(name, array, row_count, output_classes)
            for array, output_classes in zip(arrays, classes_by_output, strict=True)
        ]
        dtype: Any = arrays[0].dtype if arrays[0].dtype.kind == "f" else np.dtype(float)
        return np.hstack(aligned, dtype=dtype)

    def _split_outputs(self, name: str, data: Any, row_count: int) -> list[Any]:
        """Return the multi-output probabilities ``data`` as a list with one entry per output."""
        # scikit-learn returns either such a list, or an array with one column per binary output.
        if isinstance(data, list) and len(data) == self.output_count and len(data[0]) == row_count:
            return data
        outputs = list(np.moveaxis(np.atleast_2d(to_dense_array(name, data)), 1, 0))
        if len(outputs) != self.output_count:
            raise BVError(
                f"{name} must have {self.output_count} outputs, to match y, got {len(outputs)}."
            )
        return outputs

    def _align_columns(self, name: str, data: Array, row_count: int, column_classes: Any) -> Array:
        """Return one output's probabilities with a column for each of ``classes``, in that order.

        A class that ``column_classes`` lacks gets probability zero.
        """
        values = check_numeric(name, data, "non-negative")
        class_count = len(self.classes)
        all_codes = np.arange(class_count)
        codes = all_codes
        if column_classes is not None:
            codes = self.encode_labels("classes_", np.asarray(column_classes))

        # For two classes, a vector is the probability of the last of `codes`. So is a single
        # column, unless the model was trained on only one class.
        is_vector = values.shape == (row_count,) and len(codes) > 0
        is_single_column = values.shape == (row_count, 1) and len(codes) > 1
        if class_count == 2 and (is_vector or is_single_column):
            positive = values.reshape(row_count)
            if (positive > 1).any():
                raise build_value_error(name, positive, positive > 1, "probabilities")
            values = np.column_stack([1 - positive, positive])
            codes = np.resize(codes, 2)
            codes[0] = 1 - codes[1]
        if values.shape == (row_count, class_count) and len(codes) < class_count:
            # The model has a column for every class, although its training set lacked some.
            codes = all_codes
        if values.shape != (row_count, len(codes)):
            labels = [self.classes[code] for code in codes[:_MAX_LISTED_CLASSES]]
            raise BVError(
                f"{name} must have shape {(row_count, len(codes))}, with a column of probabilities "
                f"for each of {labels}, got {values.shape}. In decompose_predictions, pass "
                "classes= to name the columns."
            )

        row_sums = sum_rows(values)
        is_unnormalized = abs(row_sums - 1) > _PROBABILITY_SUM_TOLERANCE
        if is_unnormalized.any():
            requirement = "probabilities with a sum of 1 in each row"
            raise build_value_error(name, row_sums, is_unnormalized, requirement)
        if np.array_equal(codes, all_codes):
            return values
        aligned = np.zeros((row_count, class_count))
        aligned[:, codes] = values
        return aligned


def _infer_classes(targets: tuple[Array, ...]) -> list[Hashable]:
    """Return the sorted distinct labels of ``targets``, or raise `BVError` if one is fractional."""
    all_labels = [label for values in targets for label in factorize("y", values)[0]]
    labels, _ = factorize("y and the other labels", np.array(all_labels, dtype=object))
    if any(isinstance(label, float) and not label.is_integer() for label in labels):
        raise BVError(
            "y or the predictions have non-integer values, but the loss needs class labels. "
            "For regression, pass loss='squared_error'."
        )
    return labels
