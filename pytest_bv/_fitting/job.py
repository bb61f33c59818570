"""Runs one fit, with the same outcome in any process and no lasting change to global state."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import sklearn

from .._data.class_order import list_present_classes
from .._data.containers import count_rows
from .._errors import FIT_NOTE_PREFIX, BVError, summarize_error
from .._models import threads
from .._models.leakage.audit import LeakageAudit
from .._models.learner import Learner
from .._models.libraries import get_libraries_with_global_state
from .._models.responses import Prediction, PredictionCollector
from .._models.seeding import seed_global_rngs
from .._resampling.other_features import replace_features
from .._resampling.rare_classes import RowSplit
from .._resampling.rare_levels import LevelCounter
from .._resampling.sources import Fold, Source
from .._resampling.tasks import Task
from .._statistics.losses.base import Response
from .fit import Fit, FitWarning, concatenate_fits


class Arm(NamedTuple):
    """One of the models or training-set sizes that an experiment compares.

    ``n_train`` is the size of its training sets, or None for the full size. Each training set is
    fitted ``seed_count`` times, with different seeds. ``features`` replaces the source's ``X``,
    unless it is None.
    """

    learner: Learner
    n_train: int | None = None
    seed_count: int = 1
    features: Any = None

    @property
    def prediction_count(self) -> int:
        """The length of `Fit.predictions` for this arm."""
        return self.learner.stage_count * self.seed_count

    def adapt_source(self, source: Source) -> Source:
        """Return the experiment's ``source``, on this arm's features."""
        return source if self.features is None else replace_features(source, self.features)


@dataclass(frozen=True)
class Job:
    """Everything that a process needs to run any task of an experiment.

    ``config`` is scikit-learn's configuration. The cache sets the last two fields, which never
    change `Fit.predictions`: ``extra_responses`` are collected into `Fit.extra_prediction`, and
    the fits of ``probe_tasks`` also get `Fit.remaining_predictions`.

    A fit runs on one thread, unless its model uses OpenMP and it has at most
    ``max_multithreaded_rows`` training rows. Only `ThreadSelector` sets that field.
    ``level_counter`` fills `Fit.level_counts`.
    """

    source: Source
    arms: Sequence[Arm]
    reader: PredictionCollector
    seed: int
    config: Mapping[str, Any] = field(default_factory=sklearn.get_config)
    max_multithreaded_rows: int = 0
    level_counter: LevelCounter | None = None
    extra_responses: tuple[Response, ...] = ()
    probe_tasks: Sequence[Task] = ()

    @cached_property
    def arm_sources(self) -> list[Source]:
        """The source of each arm's folds. All of them draw the same rows."""
        return [arm.adapt_source(self.source) for arm in self.arms]

    def get_reader(self, task: Task) -> PredictionCollector:
        """Return the collector for ``task``. Computed and cached fits must both use this one."""
        return _adapt_reader(self.reader, task)

    def build_fold(self, task: Task) -> Fold:
        """Return the data that `fit` uses, even if a sampler draws from the global generators."""
        arm = self.arms[task.arm]
        seed = _draw_global_seed(task.create_rng(self.seed, "model"))
        with _isolate_fit(arm.learner, seed, allow_openmp=False):
            return self.arm_sources[task.arm].build_fold(task, arm.n_train, arm.learner.is_pairwise)

    def fit(self, task: Task) -> Fit:
        """Return the fit of ``task``, on a fallback training set if the model fails on its own.

        If the fallbacks fail too, an auxiliary task returns a `Fit` with ``failure`` set, and any
        other task raises the model's exception.
        """
        outcome = self._run_attempt(task)
        if isinstance(outcome, Exception) and task.kind == "thirds":
            # A model that needs more rows may still show its rare outlying fits on half of them.
            outcome = self._run_attempt(task._replace(kind="halves"))
        if isinstance(outcome, Fit):
            return replace(outcome, task=task)
        if task.is_auxiliary:
            return Fit(task, failure=summarize_error(outcome))
        if _may_lack_class_rows(outcome) and (fit := self._fit_with_more_class_rows(task)):
            return fit
        raise outcome

    def try_fit(self, task: Task) -> Fit | None:
        """Return the fit of ``task``, or None if it fails. The main process then repeats it."""
        with suppress(Exception):
            fit = self.fit(task)
            if fit.failure is None:
                return fit
        return None

    def _fit_with_more_class_rows(self, task: Task) -> Fit | None:
        """Refit with more and more rows of the rare classes. Return None if no number suffices."""
        for splits in self.source.iter_fallback_splits(task, self.arms[task.arm].n_train):
            fits = []
            for split in splits:
                outcome = self._run_attempt(task, split)
                if isinstance(outcome, Fit):
                    fits.append(outcome)
                elif _may_lack_class_rows(outcome):
                    break
                else:
                    raise outcome
            else:
                return concatenate_fits(fits)
        return None

    def _run_attempt(self, task: Task, split: RowSplit | None = None) -> Fit | Exception:
        """Return the fit of ``task`` on ``split`` (default: its own rows), or the model's error."""
        while True:
            # The attempt starts again if the model imports a library that then needs seeding.
            if outcome := _FitAttempt(self, task, split).run():
                return outcome


class _FitAttempt:
    """One run of a ``job``'s ``task``, without retries. ``split`` replaces the task's own rows."""

    def __init__(self, job: Job, task: Task, split: RowSplit | None) -> None:
        self._job = job
        self._task = task
        self._arm = job.arms[task.arm]
        self._source = job.arm_sources[task.arm]
        self._reader = job.get_reader(task)
        self._fold_arguments = self._arm.n_train, self._arm.learner.is_pairwise, split

    def run(self) -> Fit | Exception | None:
        """Return the fit or the model's exception, or None if an imported library was unseeded."""
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        learner = self._arm.learner
        rng = self._task.create_rng(self._job.seed, "model")
        seed = _draw_global_seed(rng)
        seeded_libraries = get_libraries_with_global_state()
        audit = self._create_audit(seed, rng)
        predictions: list[Prediction] = []
        max_rows = self._job.max_multithreaded_rows if learner.uses_openmp else 0
        with _isolate_fit(learner, seed, max_rows > 0) as warning_log, ExitStack() as stack:
            fold = self._source.build_fold(self._task, *self._fold_arguments)
            training_row_count = count_rows(fold.y)
            if 0 < max_rows < training_row_count:
                stack.enter_context(threads.limit_threads(1))
            level_counts = None
            if self._job.level_counter is not None and not self._task.is_auxiliary:
                level_counts = self._job.level_counter.count_levels(fold)
            try:
                # A fit may modify its data in place, so every seed but the last gets a copy.
                for seed_fold in [*(fold.copy() for _ in range(self._arm.seed_count - 1)), fold]:
                    with audit or nullcontext():
                        fitted = learner.fit(seed_fold, rng, audit.begin if audit else None)
                        training_warning_count = len(warning_log)
                        output = learner.collect_output(fitted, seed_fold, self._reader)
                    predictions += output.predictions
                    if get_libraries_with_global_state() != seeded_libraries:
                        return None
                    if audit:
                        audit.conclude(fitted, predictions)
                    audit = None
            except Exception as error:
                error.add_note(self._describe_training_set(fold.y))
                return error
            fit = Fit(
                self._task,
                fold.measured_indices,
                predictions,
                _deduplicate_warnings(warning_log),
                training_row_count=training_row_count,
                composition=output.composition,
                requested_responses=[*self._reader.responses, *self._reader.optional_responses],
                level_counts=level_counts,
            )
            # Stages, members and seeds have several predictions, which more predicting can change.
            is_single_prediction = type(learner) is Learner and self._arm.seed_count == 1
            if is_single_prediction and len(warning_log) == training_warning_count:
                fit = self._add_extra_responses(fit, fitted, fold)
            # Arguments are evaluated in order, so the timings leave out the cache probe.
            return replace(
                fit,
                seconds=time.perf_counter() - wall_start,
                cpu_seconds=time.process_time() - cpu_start,
                remaining_predictions=self._predict_remaining_rows(fitted),
            )

    def _create_audit(self, seed: int, rng: np.random.Generator) -> LeakageAudit | None:
        """Return a leakage audit if this is the first fit of the arm's learner, or else None."""
        learner = self._arm.learner
        if (
            not learner.is_audited
            or self._task != Task(self._task.arm, "repeat", 0, 0)
            or any(arm.learner is learner for arm in self._job.arms[: self._task.arm])
        ):
            return None
        build_fold = self._source.build_fold
        return LeakageAudit(
            learner,
            self._reader,
            partial(build_fold, self._task, *self._fold_arguments),
            partial(
                build_fold, self._task._replace(number=1), self._arm.n_train, learner.is_pairwise
            ),
            seed,
            rng,
        )

    def _add_extra_responses(self, fit: Fit, fitted: Any, fold: Fold) -> Fit:
        """Return ``fit`` with the job's extra responses that cause no error and no warning."""
        extra_reader = _adapt_reader(
            PredictionCollector(self._reader.encoder, self._job.extra_responses), self._task
        )
        extra_prediction: Prediction = {}
        requested = list(fit.requested_responses)
        for response in (*extra_reader.responses, *extra_reader.optional_responses):
            if response not in fit.predictions[0]:
                reader = replace(self._reader, responses=(), optional_responses=(response,))
                with warnings.catch_warnings(record=True) as warning_log, suppress(Exception):
                    (prediction,) = self._arm.learner.predict(fitted, fold, reader)
                    if not warning_log:
                        extra_prediction |= prediction
                        # Recording an unsupported response spares later calls a refit for it.
                        requested += [] if prediction else [response]
        return replace(fit, requested_responses=requested, extra_prediction=extra_prediction)

    def _predict_remaining_rows(self, fitted: Any) -> list[Prediction] | None:
        """For a probe task, predict the rows that its fold doesn't. Return None on any error."""
        if self._task in self._job.probe_tasks:
            optional_responses = (*self._reader.optional_responses, *self._job.extra_responses)
            reader = replace(self._reader, optional_responses=optional_responses)
            with suppress(Exception):
                fold = self._source.build_remaining_rows_fold(self._task, *self._fold_arguments)
                if fold is None:
                    return []
                return self._arm.learner.collect_output(fitted, fold, reader).predictions
        return None

    def _describe_training_set(self, y: Any) -> str:
        """Return an exception note that identifies the fit, whose training labels are ``y``."""
        fit_number = self._task.number * self._job.source.fold_count + self._task.part + 1
        note = (
            f"{FIT_NOTE_PREFIX} {fit_number}, on {count_rows(y)} rows, with seed {self._job.seed}."
        )
        classes = self._reader.encoder.classes
        training_classes = list_present_classes(y, classes)
        if absent_classes := [repr(label) for label in classes if label not in training_classes]:
            note += f" Its training set had no row of class {', '.join(absent_classes[:10])}."
        return note


def _draw_global_seed(rng: np.random.Generator) -> int:
    """Return a seed for the global generators, as the first draw of a task's model ``rng``."""
    return int(rng.integers(2**32))


@contextmanager
def _isolate_fit(
    learner: Learner, seed: int, allow_openmp: bool
) -> Iterator[list[warnings.WarningMessage]]:
    """Seed the global generators, limit threads, and yield a list that records every warning."""
    with (
        seed_global_rngs(seed, learner.get_external_rngs(learner.model)),
        threads.limit_threads(1, openmp=not allow_openmp),
        warnings.catch_warnings(record=True) as warning_log,
    ):
        # scikit-learn reinstalls every filter for each tree of a forest, so keep only one.
        warnings.resetwarnings()
        warnings.simplefilter("always")
        yield warning_log


def _deduplicate_warnings(warning_log: Sequence[warnings.WarningMessage]) -> list[FitWarning]:
    """Return one `FitWarning` for each distinct `FitWarning.deduplication_key` in the log."""
    fit_warnings = (
        FitWarning(record.category, str(record.message), record.filename, record.lineno)
        for record in warning_log
    )
    return list({warning.deduplication_key: warning for warning in fit_warnings}.values())


def _adapt_reader(reader: PredictionCollector, task: Task) -> PredictionCollector:
    """Add decision scores for a swap task, whose few rows make labels too coarse a measure."""
    if task.kind == "swaps" and "labels" in reader.responses:
        return replace(reader, optional_responses=(*reader.optional_responses, "scores"))
    return reader


def _may_lack_class_rows(error: Exception) -> bool:
    """Return whether ``error`` is what a model raises when a class has too few training rows."""
    return isinstance(error, ValueError) and not isinstance(error, BVError)
