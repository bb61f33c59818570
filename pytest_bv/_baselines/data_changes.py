"""Checksums of a call's data, and what they show to have changed since a recording."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._analyses.measurement import Measurement
from .._data.containers import count_features, get_column_names, is_sparse, iter_columns
from .._data.hashing import combine_hashes, compute_checksum, hash_rows
from .._types import Array
from .schema import BaselineEntry, BucketKey, DataEntry

#: The columns of a wider table are counted, and not listed.
_MAX_LISTED_COLUMNS = 200
#: Labels that change less often than this between consecutive rows don't identify those rows.
#: They are sorted classes, or the placeholders of unlabelled rows.
_MIN_LABEL_CHANGES = 20
_DIGEST_BYTES = 3


class DataFingerprint:
    """Identifies the data of ``measurement``. Each part is computed when it is first read."""

    def __init__(self, measurement: Measurement) -> None:
        self._identity = measurement.holdout.identity
        self._points = measurement.points
        self.checksum = f"{measurement.holdout.checksum:08x}"

    @cached_property
    def label_checksum(self) -> str:
        return _format_checksum(self._points.labels)

    @cached_property
    def training_label_checksum(self) -> str | None:
        labels = self._identity.training_labels
        return None if labels is None else _format_checksum(labels)

    @cached_property
    def unit_checksum(self) -> str:
        return _format_checksum(self._points.units)

    @property
    def row_count(self) -> int:
        """The number of rows in the training table or, without one, of measured rows."""
        labels = self._identity.training_labels
        return self._points.n_rows if labels is None else len(labels)

    @property
    def column_count(self) -> int | None:
        return None if self._identity.X is None else count_features(self._identity.X)

    @cached_property
    def column_digests(self) -> dict[str, str] | None:
        """A digest of each column by its name, or None if the columns are not listed."""
        if self._columns is None:
            return None
        return {name: self.compute_digest(column) for name, column in self._columns.items()}

    @property
    def has_identifying_labels(self) -> bool:
        """Whether other rows are unlikely to have the same sequence of labels."""
        labels = self._points.labels.reshape(len(self._points.labels), -1)
        return bool((labels[1:] != labels[:-1]).any(axis=1).sum() >= _MIN_LABEL_CHANGES)

    def compute_digest(self, values: Array) -> str:
        """Return a digest of ``values``, keyed by the labels so that a guess can't be tested."""
        checksum = _format_checksum(values).encode()
        return hashlib.blake2b(checksum, digest_size=_DIGEST_BYTES, key=self._key).hexdigest()

    def hash_measured_rows(self, column_names: Sequence[str] | None) -> Array:
        """Return a hash of each measured row's label, and of its values in ``column_names``.

        None selects all the columns. A name that the table lacks is skipped.
        """
        tables = [] if self._identity.X is None else [self._identity.X]
        if column_names is not None and self._columns is not None:
            tables = [self._columns[name] for name in column_names if name in self._columns]
        label_hashes = hash_rows(_round_to_float32(self._points.labels))
        if not tables:
            return label_hashes
        row_hashes = hash_rows(*map(_round_to_float32, tables))
        if self._identity.row_indices is not None:
            row_hashes = row_hashes[self._identity.row_indices]
        return combine_hashes(row_hashes, label_hashes)

    def serialize(self) -> DataEntry:
        """Return the "data" of a baseline entry."""
        return {
            "checksum": self.checksum,
            "labels": self.label_checksum,
            "training_labels": self.training_label_checksum,
            "units": self.unit_checksum,
            "n_columns": self.column_count,
            "columns": self.column_digests,
        }

    @cached_property
    def _key(self) -> bytes:
        return hashlib.blake2b(_round_to_float32(self._points.labels).tobytes()).digest()

    @cached_property
    def _columns(self) -> dict[str, Array] | None:
        """The columns by name, or else by index. None for a sparse, wide or unknown table."""
        X = self._identity.X
        if X is None or is_sparse(X) or count_features(X) > _MAX_LISTED_COLUMNS:
            return None
        columns = list(iter_columns(X))
        names = [str(name) for name in get_column_names(X) or ()]
        if len(names) != len(columns) or max(Counter(names).values(), default=0) > 1:
            names = [str(index) for index in range(len(columns))]
        return dict(zip(names, columns, strict=True))


class DataComparison:
    """Compares the data of ``measurement`` with that of the recording in ``entry``.

    Attributes
    ----------
    is_unchanged
        Whether all the data is as recorded.
    has_same_labels
        Whether the measured rows are the recorded ones, position by position.
    has_same_training_rows
        The same for the table that training sets are drawn from.
    has_same_splits
        Whether the seed draws the same training sets, whatever happened to the columns.
    """

    def __init__(self, entry: BaselineEntry, measurement: Measurement) -> None:
        self._recorded = entry["data"]
        self.fingerprint = DataFingerprint(measurement)
        metadata = measurement.metadata
        # A Problem draws its measured rows from the seed, and its bounds include their error.
        self._is_population = metadata.method == "problem"
        has_same_seed = entry["seed"] == metadata.seed

        self.is_unchanged = self._recorded["checksum"] == self.fingerprint.checksum
        if self.is_unchanged:
            self.has_same_labels = has_same_seed or not self._is_population
            self.has_same_training_rows = True
            has_same_units = True
        else:
            has_same_size = entry["n_train"] == metadata.n_train
            self.has_same_labels = self._compare_labels(has_same_size)
            self.has_same_training_rows = self._compare_training_labels(has_same_size)
            has_same_units = self._recorded["units"] == self.fingerprint.unit_checksum
        self.has_same_splits = (
            has_same_seed
            and has_same_units
            and self.has_same_labels
            and self.has_same_training_rows
            and entry["method"] == metadata.method
        )

    @property
    def has_other_rows(self) -> bool:
        """Whether the rows have changed, and the terms' own bounds don't allow for that."""
        return not (self._is_population or (self.has_same_labels and self.has_same_training_rows))

    @property
    def are_rows_identified(self) -> bool:
        """Whether `has_other_rows` rests on a checksum, and not only on the number of rows."""
        return self.is_unchanged or self._recorded["labels"] is not None

    @property
    def bucket_key(self) -> BucketKey:
        """The assignment to buckets under which the rows that both runs share are aligned."""
        return "position" if self.has_same_labels else "content"

    @cached_property
    def row_keys(self) -> Array | None:
        """The hash of each measured row, or None if rows are identified by their position."""
        if self.has_same_labels:
            return None
        columns = self._recorded["columns"]
        return self.fingerprint.hash_measured_rows(None if columns is None else list(columns))

    def _compare_labels(self, has_same_size: bool) -> bool:
        """Return whether the measured rows are the recorded ones, although the data has changed."""
        if self._recorded["labels"] is None:
            return has_same_size
        if self._recorded["labels"] != self.fingerprint.label_checksum:
            return False
        recorded_columns = self._recorded["columns"]
        if self.fingerprint.has_identifying_labels or recorded_columns is None:
            return True
        current_digests = (self.fingerprint.column_digests or {}).values()
        return not set(current_digests).isdisjoint(recorded_columns.values())

    def _compare_training_labels(self, has_same_size: bool) -> bool:
        if self._recorded["training_labels"] is None:
            return has_same_size
        return self._recorded["training_labels"] == self.fingerprint.training_label_checksum


def _format_checksum(values: Array | None) -> str:
    return f"{compute_checksum(values):08x}"


def _round_to_float32(table: Any) -> Any:
    """Return a dense array of floats in single precision, so that rounding doesn't change a hash."""
    if not isinstance(table, np.ndarray) or table.dtype.kind != "f":
        return table
    with np.errstate(over="ignore"):
        return table.astype(np.float32)
