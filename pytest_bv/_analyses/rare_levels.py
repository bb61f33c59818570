"""Plans the diagnostic fits that show how far predictions move when a rare level is absent."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .._data.evaluation import encode_prediction
from .._errors import BVError
from .._fitting.fit import Fit
from .._fitting.job import Arm
from .._inputs.preparation import Inputs
from .._resampling.rare_levels import RareLevels, find_rare_levels
from .._resampling.schemes import TRAIN_FRACTION
from .._resampling.sources import Fold
from .._resampling.tasks import Task
from .._statistics.evaluation_set import EvaluationSet
from .._statistics.level_absences import LevelAbsences, Shortfalls
from .._statistics.moments import RunningMoments
from .._types import Array

#: The most diagnostic fits of one model for rare levels.
_MAX_FIT_COUNT = 3
#: The share of the rows that one of them may omit for several levels: that of a held-out fold.
_MAX_OMITTED_SHARE = 1 - TRAIN_FRACTION
#: The share of the rows that it may omit for a single level, which only a small sample can lack.
_MAX_LEVEL_SHARE = 0.5
#: A level that is absent less often than this isn't tested. It is 0.2^8, the probability that
#: `MAX_RARE_COUNT` rows are all outside a training set of 80%, divided by 10 for small data sets.
_MIN_ABSENCE_PROBABILITY = 2.6e-7


def find_call_levels(arms: Sequence[Arm], inputs: Inputs) -> RareLevels | None:
    """Return the rare levels in ``inputs``, or None if it has none or ``X`` is a kernel matrix."""
    if any(arm.learner.is_pairwise for arm in arms):
        return None
    return find_rare_levels(inputs.source, partial(_score_rows, inputs.primary_holdout.points))


def create_level_monitors(
    rare_levels: RareLevels | None, arms: Sequence[Arm], inputs: Inputs
) -> dict[int, LevelMonitor]:
    """Return a monitor for the index of each arm that has the full training size.

    Smaller training sets, as in a learning curve, lack these levels often enough to show them.
    """
    if rare_levels is None:
        return {}
    source = inputs.source
    return {
        arm_index: LevelMonitor(rare_levels, inputs.primary_holdout.points)
        for arm_index, arm in enumerate(arms)
        if source.resolve_n_train(arm.n_train) == source.resolve_n_train(None)
    }


def _score_rows(points: EvaluationSet) -> Array:
    """Return each label's squared distance from the mean label, as a guess at its level's effect.

    It only decides which levels are tested when there are too many to test all.
    """
    if not points.has_labels:
        return np.ones(len(points))
    return np.asarray(np.square(points.labels - points.labels.mean(axis=0)).sum(axis=1))


class LevelMonitor:
    """Records which of ``rare_levels`` one arm's fits have lacked, and plans its diagnostic fits."""

    def __init__(self, rare_levels: RareLevels, points: EvaluationSet) -> None:
        self.occurrences = rare_levels.occurrences
        self._rare_levels = rare_levels
        self._points = points
        self._level_counts: list[Array] = []
        self._has_plan = False
        self._is_tested = np.zeros(len(rare_levels.levels), dtype=bool)
        #: For each diagnostic task, the occurrences that it tests and their prediction indices.
        self._indices_by_task: dict[Task, list[tuple[Array, Array]]] = defaultdict(list)

    def add_fit(self, fit: Fit) -> None:
        """Record the level counts of ``fit``, if it has any."""
        if fit.level_counts is not None:
            self._level_counts.append(fit.level_counts)

    def plan_tasks(self, arm_index: int, build_fold: Callable[[Task], Fold]) -> list[Task]:
        """Return the diagnostic tasks on the first call, and none on later calls.

        ``build_fold`` returns the data that the fit of a task gets.
        """
        if self._has_plan:
            return []
        self._has_plan = True
        level_counts = np.array(self._level_counts)
        row_indices, level_indices = self.occurrences
        for batch in self._build_batches(level_counts):
            self._is_tested[batch] = True
            occurrence_indices = np.flatnonzero(np.isin(level_indices, batch))
            task, prediction_indices = self._rare_levels.create_task(
                arm_index, batch, row_indices[occurrence_indices], build_fold
            )
            # Two batches have the same task if they omit the same rows and predict a test set.
            self._indices_by_task[task].append((occurrence_indices, prediction_indices))
        return list(self._indices_by_task)

    def get_tested_indices(self, task: Task) -> tuple[Array, Array]:
        """Return the occurrences that ``task`` tests, and their indices in its predictions."""
        occurrence_indices, prediction_indices = np.hstack(self._indices_by_task[task])
        return occurrence_indices, prediction_indices

    def estimate_probabilities_and_weights(self) -> tuple[Array, Array]:
        """Return the arguments of `LevelAbsences.compute_shortfalls`. Untested levels weigh 0."""
        level_counts = np.array(self._level_counts)
        weights = self._rare_levels.compute_population_weights(level_counts)
        return (
            self._rare_levels.estimate_absence_probabilities(level_counts),
            weights * self._is_tested[self.occurrences.level_indices],
        )

    def _build_batches(self, level_counts: Array) -> list[Array]:
        """Return the level indices for each diagnostic fit, taking the likeliest to matter first.

        No row has two levels of one batch, so a change in its prediction is due to a known level.
        """
        row_indices, level_indices = self.occurrences
        probabilities = self._rare_levels.estimate_absence_probabilities(level_counts)
        variances = probabilities * (1 - probabilities)
        shares = self._rare_levels.estimate_shares(level_counts)
        is_rare = np.bincount(level_indices, variances >= _MIN_ABSENCE_PROBABILITY) > 0
        candidates = np.flatnonzero(is_rare & (shares <= _MAX_LEVEL_SHARE))
        if not len(candidates):
            return []
        priorities = np.bincount(level_indices, variances * _score_rows(self._points)[row_indices])
        rows_by_level = np.split(
            row_indices[np.lexsort((row_indices, level_indices))],
            np.bincount(level_indices).cumsum()[:-1],
        )

        batches: list[list[int]] = [[] for _ in range(_MAX_FIT_COUNT)]
        batch_shares = np.zeros(_MAX_FIT_COUNT)
        is_in_batch = np.zeros((_MAX_FIT_COUNT, len(self._points)), dtype=bool)
        seen_row_sets = set()
        for level_index in candidates[np.argsort(-priorities[candidates], kind="stable")].tolist():
            level_rows = rows_by_level[level_index]
            # Two columns can encode the same level, whose change must not count twice.
            if level_rows.tobytes() in seen_row_sets:
                continue
            seen_row_sets.add(level_rows.tobytes())
            for batch_index, batch in enumerate(batches):
                has_room = batch_shares[batch_index] + shares[level_index] <= _MAX_OMITTED_SHARE
                if not batch or (has_room and not is_in_batch[batch_index, level_rows].any()):
                    batch.append(level_index)
                    batch_shares[batch_index] += shares[level_index]
                    is_in_batch[batch_index, level_rows] = True
                    break
        return [np.array(batch) for batch in batches if batch]


class LevelAccumulator:
    """Accumulates the fits that lack a level of ``monitor``, under the loss of ``points``."""

    def __init__(self, monitor: LevelMonitor, points: EvaluationSet) -> None:
        self._monitor = monitor
        self._loss = points.loss
        self.absences = LevelAbsences(points, *monitor.occurrences)

    def add_diagnostic_fit(self, fit: Fit, prediction_index: int) -> None:
        """Accumulate ``fit.predictions[prediction_index]``, unless it failed or is invalid.

        A model that can't predict an absent level has no change to add. It fails the call only if
        an ordinary fit lacks the level.
        """
        if fit.failure is not None:
            return
        occurrence_indices, prediction_indices = self._monitor.get_tested_indices(fit.task)
        prediction = fit.predictions[prediction_index][self._loss.response]
        try:
            encoded = encode_prediction(self._loss, prediction[prediction_indices])
        except BVError:
            return
        self.absences.add_diagnostic_fit(encoded, occurrence_indices)

    def compute_shortfalls(self, moments: RunningMoments) -> Shortfalls | None:
        """Return what the absences so far leave out of ``moments``, or None if none is measured."""
        probabilities, weights = self._monitor.estimate_probabilities_and_weights()
        return self.absences.compute_shortfalls(moments, probabilities, weights)
