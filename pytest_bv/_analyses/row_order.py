"""Diagnostic fits that decide whether a model reads the order of a series' rows.

Resampling cuts gaps into a series, which break a forecaster's lags and seasons. Such a model is
trained on the unbroken rows instead, and has a total only.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.containers import count_rows, to_dense_array
from .._data.evaluation import encode_prediction
from .._errors import BVError
from .._fitting.fit import Fit
from .._fitting.job import Arm, Job
from .._fitting.stream import FitStream
from .._inputs.preparation import Inputs
from .._models.learner import Learner
from .._models.responses import PredictionCollector
from .._models.row_order import is_known_to_ignore_order
from .._reporting.notes import format_row_order_cause
from .._resampling.fixed_rows import fix_training_rows, get_train_indices
from .._resampling.sources import DataSource, Source
from .._resampling.splits import SplitSource
from .._resampling.tasks import Task, create_diagnostic_task
from .._statistics.evaluation_set import ALL_ROWS, EvaluationSet
from .._statistics.losses import Brier
from .._statistics.metric_scores import decode_targets
from .._types import Array

#: The fraction of the training times, the oldest, that the trimmed fit omits.
_TRIMMED_FRACTION = 0.05
#: A model reads row order if shuffling moves its predictions this many times as far as trimming
#: does, and by this fraction of its loss. benchmarks/row_order.py measures the error rates.
_MIN_SHUFFLE_RATIO = 5
_MIN_LOSS_FRACTION = 0.05
#: Above this ratio, any movement beyond rounding error counts. The model then forgets its oldest
#: rows, and a shuffle may by chance have ended on values that are close to the series' last ones.
_DECISIVE_SHUFFLE_RATIO = 1e4
_ROUNDING_LOSS_FRACTION = 1e-9


class OrderSensitivity(NamedTuple):
    """How far shuffling and trimming move a model's predictions, in the units of its ``loss``.

    If the model fails on the shuffled rows, ``shuffle_distance`` is infinite. If it fails on the
    trimmed rows, ``trim_distance`` is None.
    """

    shuffle_distance: float
    trim_distance: float | None
    loss: float

    @property
    def reads_order(self) -> bool:
        """Whether shuffling has an effect that other training rows or another seed don't explain."""
        is_large = self.shuffle_distance > _MIN_LOSS_FRACTION * self.loss
        if self.trim_distance is None:
            return is_large
        if self.shuffle_distance > _DECISIVE_SHUFFLE_RATIO * self.trim_distance:
            return self.shuffle_distance > _ROUNDING_LOSS_FRACTION * self.loss
        return is_large and self.shuffle_distance > _MIN_SHUFFLE_RATIO * self.trim_distance


def resolve_row_order(arms: Sequence[Arm], inputs: Inputs) -> Inputs:
    """Return ``inputs``, restricted to the total if the model of one of ``arms`` reads row order.

    All the arms then train on the same unbroken rows, so that their results stay paired. Raise
    `BVError` if a split of ``cv`` has no such rows.
    """
    __tracebackhide__ = True
    time_codes = inputs.time_codes
    if time_codes is None:
        return inputs
    for learner, arm in {arm.learner: arm for arm in arms}.items():
        if is_known_to_ignore_order(learner):
            continue
        source = fix_training_rows(arm.adapt_source(inputs.source), time_codes)
        if measure_order_sensitivity(learner, source, inputs).reads_order:
            if inputs.has_time_gaps:
                raise BVError(
                    f"y has placeholder labels of weight 0 within the series, but {learner.name} "
                    "reads the order of its rows, so they can't be removed. Replace them with "
                    "interpolated values, and keep their weight of 0."
                )
            _check_unbroken_splits(learner, source, time_codes)
            inputs = inputs.restrict_to_total(format_row_order_cause(learner.name))
            break
    return replace(inputs, time_codes=None)


def measure_order_sensitivity(
    learner: Learner, source: DataSource | SplitSource, inputs: Inputs
) -> OrderSensitivity:
    """Fit ``learner`` on one split of ``source``: in order, without its oldest rows, and shuffled.

    If the model fails on the rows in order, its exception is raised.
    """
    __tracebackhide__ = True
    time_codes = inputs.time_codes
    assert time_codes is not None
    split_source, train_indices = _select_split(source, time_codes)
    times = time_codes[train_indices]
    is_kept = times > np.quantile(times, _TRIMMED_FRACTION, method="lower")
    tasks = [
        # The first fit must be one that is audited for leakage, before it writes any shared state.
        Task(0, "repeat", 0, 0),
        create_diagnostic_task(0, train_indices[is_kept], None),
        create_diagnostic_task(0, _shuffle_rows(train_indices, _list_splits(source)[0]), None),
    ]
    holdout = inputs.primary_holdout
    response = holdout.points.loss.response
    collector = PredictionCollector(
        holdout.encoder, (response,), ("probabilities",) if response == "labels" else ()
    )
    job = Job(split_source, [Arm(learner)], collector, inputs.options["seed"])
    # There is no cache, since verifying cached fits of user code takes more fits than these three.
    with closing(FitStream(job, n_jobs=1, fit_bytes=1)) as stream:
        ordered, trimmed, shuffled = stream.iter_fits(tasks, 0)
    return _compare_fits(ordered, trimmed, shuffled, holdout.points)


def _list_splits(source: DataSource | SplitSource) -> Sequence[DataSource]:
    """Return a source for each split of ``source``."""
    return source.sources if isinstance(source, SplitSource) else [source]


def _has_gap(source: DataSource, time_codes: Array) -> bool:
    """Return whether a time between the first and the last training time has no training row."""
    return bool(np.any(np.diff(np.unique(time_codes[get_train_indices(source)])) > 1))


def _select_split(source: DataSource | SplitSource, time_codes: Array) -> tuple[Source, Array]:
    """Return the longest split of ``source``, without a gap if possible, and its training rows."""
    if isinstance(source, DataSource):
        return source, get_train_indices(source)
    split, measured_indices = max(
        zip(source.sources, source.measured_indices, strict=True),
        key=lambda pair: (not _has_gap(pair[0], time_codes), pair[0].n_rows),
    )
    return SplitSource([split], [measured_indices]), get_train_indices(split)


def _shuffle_rows(train_indices: Array, source: DataSource) -> Array:
    """Return ``train_indices`` in a random order that is the same for every seed.

    A row whose label differs from the latest one comes last, or else a forecast of the last value
    would often be unchanged on counts or classes.
    """
    labels = to_dense_array("y", source.y).reshape(count_rows(source.y), -1)[:, 0]
    shuffled = np.random.default_rng(0).permutation(train_indices)
    differing_positions = np.flatnonzero(labels[shuffled] != labels[train_indices[-1]])
    if len(differing_positions):
        position = int(differing_positions[-1])
        shuffled[[position, -1]] = shuffled[[-1, position]]
    return shuffled


def _compare_fits(
    ordered: Fit, trimmed: Fit, shuffled: Fit, points: EvaluationSet
) -> OrderSensitivity:
    """Return the distances between the three fits' last predictions, which are for ``points``."""
    loss = points.loss
    labels = points.labels
    if loss.discrete and "probabilities" in ordered.predictions[0]:
        # Few labels change between two fits, so the ratio of their counts is noisy.
        loss = Brier().with_shape(loss.output_count, loss.class_count)
        labels = loss.encode_targets(decode_targets(points))
    row_indices = ALL_ROWS if ordered.row_indices is None else ordered.row_indices
    labels = labels[row_indices]
    weights = np.ones(len(labels)) if points.weights is None else points.weights[row_indices]

    def encode_fit(fit: Fit) -> Array | None:
        """Return the encoded prediction of ``fit``, or None if it failed or is invalid."""
        # An ensemble's prediction comes before its members', and a last stage after the others.
        index = 0 if fit.composition else -1
        try:
            return encode_prediction(loss, fit.predictions[index][loss.response])
        except BVError, LookupError:
            return None

    def compute_mean(values: Array) -> float:
        return float(values[weights > 0] @ weights[weights > 0] / (weights.sum() or 1))

    def compute_distance(first: Array, second: Array) -> float:
        # The sample variance of two values is half of their squared distance.
        return 2 * compute_mean(loss.compute_disagreement(first, second))

    reference = encode_fit(ordered)
    if reference is None:
        # The ordinary fits report the invalid prediction.
        return OrderSensitivity(0.0, 0.0, 0.0)
    trimmed_prediction = encode_fit(trimmed)
    shuffled_prediction = encode_fit(shuffled)
    with np.errstate(over="ignore", invalid="ignore"):
        mean_loss = compute_mean(loss.compute_divergence(labels, reference))
        if shuffled_prediction is None:
            return OrderSensitivity(np.inf, 0.0, mean_loss)
        shuffle_distance = compute_distance(reference, shuffled_prediction)
        if trimmed_prediction is None:
            return OrderSensitivity(shuffle_distance, None, mean_loss)
        # The ordered fit has another seed, so the distance from it alone could be the seed's doing.
        shuffle_distance = min(
            shuffle_distance, compute_distance(trimmed_prediction, shuffled_prediction)
        )
        trim_distance = compute_distance(reference, trimmed_prediction)
    if loss.discrete:
        # Two fits can agree on every label by chance, so allow for one more changed row.
        trim_distance += 1 / len(labels)
    return OrderSensitivity(shuffle_distance, trim_distance, mean_loss)


def _check_unbroken_splits(
    learner: Learner, source: DataSource | SplitSource, time_codes: Array
) -> None:
    """Raise `BVError` if the training times of a split of ``source`` have a gap."""
    for split_index, split in enumerate(_list_splits(source)):
        if _has_gap(split, time_codes):
            raise BVError(
                f"cv split {split_index} leaves a gap in the training times, but {learner.name} "
                "reads the order of its rows and needs an unbroken series. Use a rolling origin, "
                "such as cv=TimeSeriesSplit()."
            )
