"""The rows on which a model is measured, encoded once for each of a call's losses."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.containers import count_rows, is_sparse, iter_columns, take_rows
from .._data.encoding import Encoder
from .._data.frames import FrameBuilder
from .._data.hashing import compute_checksum
from .._statistics.evaluation_set import ALL_ROWS, EvaluationSet
from .._statistics.losses.metrics import AnyLoss, Metric
from .._types import Array
from .data_checks import check_unlabelled_options
from .data_identity import DataIdentity
from .losses import build_evaluation_sets
from .options import Options, is_unlabelled, should_estimate_noise


@dataclass(frozen=True)
class Holdout:
    """The measured rows under one loss.

    Attributes
    ----------
    encoder
        Converts labels and model outputs to arrays. All of a call's losses share it.
    points
        The encoded labels, weights and subsets. If there is a ``metric``, they are encoded for the
        squared distance between that metric's predictions.
    row_positions
        The position of each measured row in the user's table. Reports show these in place of the
        table's index, which may hold private data.
    checksum
        A checksum of all the call's data, from which a baseline detects that the data has changed.
    feature
        The only column of ``X`` in a one-feature regression, which reports plot. Otherwise None.
    metric
        The loss, if it has no exact decomposition. Otherwise None, and the loss is ``points.loss``.
    frame_builder
        Builds the frames of ``to_frame``, to match the table that contains the measured rows.
    identity
        The tables from which a baseline finds what has changed in the data.
    substituted_indices
        The measured rows whose labels are another row's, since they have none. Their weight is 0.
    """

    encoder: Encoder
    points: EvaluationSet
    row_positions: Sequence[Hashable]
    checksum: int
    feature: Array | None = None
    metric: Metric | None = None
    frame_builder: FrameBuilder = field(default_factory=FrameBuilder)
    identity: DataIdentity = field(default_factory=DataIdentity)
    substituted_indices: Array | None = None

    @property
    def loss_name(self) -> str:
        return (self.metric or self.points.loss).name


#: A holdout for each loss name, in the order of ``loss=``.
type HoldoutsByLoss = Mapping[str, Holdout]


class RowRemoval(NamedTuple):
    """The user's ``table``, and the positions in it of the rows that weren't removed."""

    table: Any
    kept_indices: Array


@dataclass(frozen=True, kw_only=True)
class MeasuredRows:
    """The table that contains the measured rows, before encoding.

    Attributes
    ----------
    X, labels
        The table's features and labels.
    table_name
        The name of ``X`` in error messages.
    unit_codes
        The group or time block of each measured row, or None if the rows are independent.
    row_indices
        The rows of the table that are measured, or None if all are.
    training_labels
        The labels of the table that training sets are drawn from, or None for a `Problem`.
    is_substituted
        For each row of the table, whether its label is another row's. None means that none is.
    removal
        How ``X`` was taken from the user's table, or None if it is that table.
    """

    X: Any
    labels: Array
    table_name: str
    unit_codes: Array | None = None
    row_indices: Array | None = None
    training_labels: Array | None = None
    is_substituted: Array | None = None
    removal: RowRemoval | None = None

    def select_features(self) -> Any:
        """Return the rows of ``X`` that are measured."""
        return self.X if self.row_indices is None else take_rows(self.X, self.row_indices)


def build_holdouts(
    losses: Sequence[AnyLoss], encoder: Encoder, measured: MeasuredRows, options: Options
) -> HoldoutsByLoss:
    """Encode the ``measured`` rows under each of ``losses``.

    ``options`` supplies ``truth``, ``noise``, ``weights`` and ``slices``. The checksum of the
    returned holdouts covers only the table in ``measured``; see `replace_checksum`.
    """
    unlabelled = is_unlabelled(options)
    if unlabelled:
        check_unlabelled_options(losses, options)
    row_indices = measured.row_indices
    selection = ALL_ROWS if row_indices is None else row_indices
    evaluation_sets = list(
        build_evaluation_sets(
            losses,
            encoder,
            measured.labels,
            measured.table_name,
            truth=options.get("truth"),
            noise=None if should_estimate_noise(options) else options.get("noise"),
            weights=options.get("weights"),
            slices=options.get("slices"),
            unit_codes=measured.unit_codes,
            measured_indices=selection,
        )
    )
    primary_points, _ = evaluation_sets[0]
    checksum = compute_checksum(
        measured.X, measured.labels, primary_points.weights, primary_points.truth
    )
    row_positions = range(count_rows(measured.X)) if row_indices is None else row_indices.tolist()
    user_table = measured.X
    if measured.removal is not None:
        user_table = measured.removal.table
        row_positions = measured.removal.kept_indices[selection].tolist()
    substituted_indices = None
    if measured.is_substituted is not None:
        substituted_indices = np.flatnonzero(measured.is_substituted[selection])
    has_opaque_targets = isinstance(losses[0], Metric) and losses[0].has_opaque_targets
    feature = None
    if encoder.output_count == 1 and not (encoder.classes or unlabelled or has_opaque_targets):
        feature = _find_single_feature(measured.select_features())

    frame_builder = FrameBuilder.from_table(user_table)
    identity = DataIdentity(measured.X, row_indices, measured.training_labels)
    holdouts = []
    for points, metric in evaluation_sets:
        points.loss.check_consistency(points.labels)
        if unlabelled:
            points = points.drop_labels()
        holdouts.append(
            Holdout(
                encoder,
                points,
                row_positions,
                checksum,
                feature,
                metric,
                frame_builder,
                identity,
                substituted_indices,
            )
        )
    return {holdout.loss_name: holdout for holdout in holdouts}


def get_primary_holdout(holdouts: HoldoutsByLoss) -> Holdout:
    """Return the holdout of the call's first loss."""
    return next(iter(holdouts.values()))


def replace_checksum(holdouts: HoldoutsByLoss, checksum: int) -> HoldoutsByLoss:
    """Return copies of ``holdouts`` with ``checksum``, which also covers the training data."""
    return {name: replace(holdout, checksum=checksum) for name, holdout in holdouts.items()}


def _find_single_feature(X: Any) -> Array | None:
    """Return the column of ``X`` if it is dense and has one finite, numeric column, else None."""
    if is_sparse(X):
        return None
    columns = iter_columns(X)
    column = next(columns, None)
    if column is None or column.dtype.kind not in "iuf" or next(columns, None) is not None:
        return None
    return column if np.isfinite(column).all() else None
