"""The loop that fits models on shared training sets until their estimates are precise enough."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import product

from .._data.memory import check_moment_memory
from .._errors import BVError
from .._fitting.cache.job_cache import CacheUsage
from .._fitting.fit import Fit
from .._fitting.job import Arm, Job
from .._fitting.stream import FitStream
from .._host import HOST_STACK
from .._inputs.preparation import Inputs
from .._models.descriptions import format_model_repr
from .._models.parameters import describe_parameters
from .._models.responses import PredictionCollector
from .._reporting.notes import format_auxiliary_warnings
from .._reporting.progress import ProgressLine
from .._resampling.tasks import ReplicateKind, Task
from .._statistics.budget import FitBudget, PrecisionRequest
from .._statistics.half_samples import HALF_SAMPLE_FITS
from .._statistics.swaps import SWAP_FITS
from .._statistics.total_only import is_deterministic
from . import early_pass
from .accumulator import ResamplingDesign
from .entity_check import check_entity_memorization
from .measurement import ModelMetadata, require_resampling
from .model_accumulator import ModelAccumulator
from .model_measurement import ModelMeasurement
from .noise_bound import estimate_noise_bounds
from .rare_levels import LevelMonitor, create_level_monitors, find_call_levels
from .result import Decomposition
from .row_order import resolve_row_order
from .stability_accumulator import should_measure_stability

#: Receives the first model's measurement at a look, and returns the estimates to narrow further.
type LookCallback = Callable[[ModelMeasurement], Iterable[PrecisionRequest]]
#: Returns whether every guard clearly passes on the first model's measurement.
type PassPredicate = Callable[[ModelMeasurement], bool]

#: Stability is measured by default for at most this many models. That excludes most curves, for
#: which it would be costly and rarely read.
_MAX_DEFAULT_STABILITY_MODELS = 2
#: The fits on identical rows, with different seeds, that must agree for a total to count as exact.
_MIN_AGREEING_FITS = 5
#: The size of a predicted value, which is a float64.
_BYTES_PER_VALUE = 8


class Experiment[Result](ABC):
    """Fits each of ``arms`` on the training sets of ``inputs``, and accumulates the predictions.

    Fitting pauses at a sequence of looks, at which `measurements` is updated. It has one entry for
    each prediction of each arm, and markers apply to the first.
    """

    #: Whether the variances must reach ±10% even if the guards are resolved sooner.
    always_precise = True
    #: The analysis's name in the error for unlabelled rows, or None if it needs no labels.
    label_requirement_name: str | None = None
    #: The analysis's name in the error for a total-only run, or None if a total is of use to it.
    variance_requirement_name: str | None = None
    #: The fit cache. The plugin sets it, and the plain functions cache nothing.
    cache_usage: CacheUsage | None = None

    def __init__(self, arms: Sequence[Arm], inputs: Inputs) -> None:
        __tracebackhide__ = True
        HOST_STACK[-1].notify_analysis()
        if self.label_requirement_name and not inputs.primary_holdout.points.has_labels:
            raise BVError(
                f"{self.label_requirement_name} needs labels, and test has none. Pass "
                "test=(X_test, y_test)."
            )
        inputs = resolve_row_order(arms, inputs)
        if self.variance_requirement_name:
            require_resampling(inputs.total_only_cause, self.variance_requirement_name)
        if not inputs.primary_holdout.points.has_labels:
            require_resampling(inputs.total_only_cause, "A test set without labels")
        self.inputs = inputs
        self.measurements: list[ModelMeasurement] = []
        self.rare_levels = find_call_levels(arms, inputs)
        #: By arm index, for the arms whose rare levels are tested.
        self._level_monitors = create_level_monitors(self.rare_levels, arms, inputs)
        #: For each arm, an accumulator for each of its predictions.
        self._accumulators = _create_accumulators(arms, inputs, self._level_monitors)
        collector = _create_collector(inputs, self._accumulators[0][0])
        level_counter = self.rare_levels.counter if self.rare_levels else None
        self.job = Job(
            inputs.source, arms, collector, inputs.options["seed"], level_counter=level_counter
        )
        self._design = build_design(inputs, n_train=None)
        #: The fits that have been made so far, for each arm.
        self._budget = self._create_empty_budget()
        self._entity_notes: list[str] = []
        self._emitted_warning_keys: set[object] = set()
        self._auxiliary_warning_names: list[set[str]] = [set() for _ in arms]

    @abstractmethod
    def build_result(self) -> Result:
        """Return the public result of the fits that were made."""

    def run(self) -> Result:
        """Fit until the analysis's own estimates are precise, and return the result."""
        __tracebackhide__ = True
        self.run_fits(precise=True)
        return self.build_result()

    def run_fits(
        self,
        on_look: LookCallback | None = None,
        precise: bool = False,
        show: Callable[[str], None] | None = None,
        is_passing: PassPredicate | None = None,
    ) -> None:
        """Fit until no request for precision remains, or until ``fits`` or ``max_fits`` is reached.

        Parameters
        ----------
        on_look
            Called after each look or, with the ``fits`` option, once after the last fit.
        precise
            Passed to `request_precision`, whose requests are added to those of ``on_look``.
        show
            Writes the progress line. The default writes to stderr if that is a terminal.
        is_passing
            Pass it only if the guards read nothing but the total of all rows. On a large data set,
            the run may then end before the half-sample fits, with a total only.
        """
        __tracebackhide__ = True
        with self._open_resources(show):
            self._run_initial_fits(None if precise or self.always_precise else is_passing)
            while True:
                requests = [] if on_look is None else list(on_look(self.measurements[0]))
                if self.inputs.options.get("fits") is not None:
                    return
                requests += self.request_precision(precise)
                if not self._run_requested_fits(requests):
                    return

    def run_initial_fits(self) -> None:
        """Make only the fits that precede the first call of ``on_look`` in `run_fits`."""
        with self._open_resources(show=None):
            self._run_initial_fits()

    def request_precision(self, precise: bool) -> Iterator[PrecisionRequest]:
        """Yield a request for each of the analysis's own estimates that is still imprecise.

        The variances are included if ``precise`` or `always_precise` is true.
        """
        if not precise and not self.always_precise:
            return
        for model_measurement in self.measurements:
            for measurement in model_measurement.by_loss.values():
                yield from measurement.request_precision()
            if self.inputs.options.get("stability"):
                yield from model_measurement.stability.request_precision()

    def open_stream(self) -> FitStream:
        """Return the stream that runs this experiment's tasks. The caller closes it."""
        job = self.job
        holdout = self.inputs.primary_holdout
        prediction_count = max(arm.prediction_count for arm in job.arms)
        response_count = len(job.reader.responses) + len(job.reader.optional_responses)
        values_per_row = prediction_count * response_count * holdout.encoder.column_count
        bytes_per_repeat = _BYTES_PER_VALUE * values_per_row * len(holdout.points)
        bytes_per_fit = bytes_per_repeat // job.source.fold_count + 1
        return FitStream(job, self.inputs.options.get("n_jobs"), bytes_per_fit, self.cache_usage)

    def run_diagnostic_fits(self, tasks: Sequence[Task]) -> list[Fit]:
        """Return the fits of ``tasks`` from `create_diagnostic_task`, while the stream is open.

        They count toward no budget, and their warnings are not emitted. If the model raises an
        exception, its fit has ``failure`` set.
        """
        return list(self._stream.iter_fits(tasks, 0))

    def add_fit(self, fit: Fit) -> None:
        """Emit the new warnings of ``fit``, and pass its predictions to its arm's accumulators."""
        __tracebackhide__ = True
        for warning in fit.warnings:
            if warning.deduplication_key in self._emitted_warning_keys:
                continue
            if fit.task.is_auxiliary:
                # The user didn't request these fits, so their warnings must not fail a test.
                self._auxiliary_warning_names[fit.task.arm].add(warning.category.__name__)
            else:
                self._emitted_warning_keys.add(warning.deduplication_key)
                warning.emit()
        if fit.task.arm in self._level_monitors:
            self._level_monitors[fit.task.arm].add_fit(fit)
        self._accumulate_fit(fit)

    def build_decompositions(self) -> list[Decomposition]:
        """Return a public result for each of `measurements`."""
        results: list[Decomposition] = []
        for accumulators, warning_names in zip(
            self._accumulators, self._auxiliary_warning_names, strict=True
        ):
            notes = [*self.inputs.notes, *self._entity_notes, *self._stream.notes]
            if self.inputs.block_note is not None:
                notes.insert(0, self.inputs.block_note)
            if warning_names:
                notes.insert(0, format_auxiliary_warnings(warning_names))
            for accumulator in accumulators:
                results.append(accumulator.build_result(self.measurements[len(results)], notes))
        return results

    def _accumulate_fit(self, fit: Fit) -> None:
        __tracebackhide__ = True
        for prediction_index, accumulator in enumerate(self._accumulators[fit.task.arm]):
            accumulator.add_fit(fit, prediction_index)

    def _run_rare_level_fits(self) -> None:
        """Make and accumulate the diagnostic fits for rare levels, unless that has been done."""
        tasks = [
            task
            for arm_index, monitor in self._level_monitors.items()
            for task in monitor.plan_tasks(arm_index, self.job.build_fold)
        ]
        for fit in self.run_diagnostic_fits(tasks):
            self._accumulate_fit(fit)

    def _create_empty_budget(self) -> FitBudget:
        """Return a budget of no fits, which knows the kinds of replicate that are needed."""
        has_half_samples = any(
            accumulators[0].accepts_fits(self._design.subsample_kind)
            for accumulators in self._accumulators
        )
        corrects_overlap = has_half_samples and self._design.overlap is not None
        budget = FitBudget(self._design.fold_count, has_half_samples, corrects_overlap)
        options = self.inputs.options
        return budget.restrict_to_cap(options.get("fits") or options.get("max_fits"))

    @contextmanager
    def _open_resources(self, show: Callable[[str], None] | None) -> Iterator[None]:
        """Open the fit stream and the progress line, and close both on exit."""
        with closing(self.open_stream()) as self._stream, ProgressLine(show) as self._progress:
            yield

    def _run_initial_fits(self, is_passing: PassPredicate | None = None) -> None:
        """Make all the fits of the ``fits`` option or, without it, those of the first look."""
        __tracebackhide__ = True
        if self._budget.fit_count:
            return
        fixed_count = self.inputs.options.get("fits")
        if fixed_count is not None:
            self._run_fixed_fits(fixed_count)
            return
        if self.inputs.total_only_cause is not None and self._confirm_exact_totals():
            return
        initial_count = self._budget.initial.fit_count
        fit_count = min(self.inputs.options.get("max_fits") or initial_count, initial_count)
        budget = self._budget.allocate_fixed(fit_count, "max_fits")
        if is_passing is None or not self._try_early_pass(budget, is_passing):
            self._advance_to_look(budget, 0)

    def _try_early_pass(self, budget: FitBudget, is_passing: PassPredicate) -> bool:
        """Make only the repeats of the first look's ``budget``, and return whether they suffice."""
        __tracebackhide__ = True
        if not budget.halves or not early_pass.allows_early_pass(self.inputs):
            return False
        self._advance_to_look(replace(budget, halves=0), 0)
        measurement = early_pass.run_early_look(
            self.measurements[0], self.inputs.source, self.run_diagnostic_fits, is_passing
        )
        if measurement is not None:
            self.measurements = [measurement]
        return measurement is not None

    def _confirm_exact_totals(self) -> bool:
        """Make a few fits on the fixed training rows, and return whether no seed changed any."""
        __tracebackhide__ = True
        fit_count = max(_MIN_AGREEING_FITS, 2 * self._budget.fold_count)
        fit_count = min(self.inputs.options.get("max_fits") or fit_count, fit_count)
        self._advance_to_look(self._budget.allocate_fixed(fit_count, "max_fits"), 0)
        return all(
            is_deterministic(measurement.estimator.moments)
            for model_measurement in self.measurements
            for measurement in model_measurement.by_loss.values()
        )

    def _run_fixed_fits(self, fit_count: int) -> None:
        """Make at most ``fit_count`` fits for each arm.

        The first look provides the estimates that a baseline is paired with. Later looks refresh
        the progress line, and reallocate the remaining fits if swap replicates are needed.
        """
        __tracebackhide__ = True
        target = self._budget.allocate_fixed(fit_count)
        while self._budget != target:
            budget = self._budget.step_toward(target)
            self._advance_to_look(budget, target.fit_count - budget.fit_count)
            if not target.swaps and self._needs_swaps():
                target = budget.allocate_with_swaps(fit_count) or target

    def _run_requested_fits(self, requests: Iterable[PrecisionRequest]) -> bool:
        """Make the fits of one more look for ``requests``, and return whether any were made."""
        __tracebackhide__ = True
        budget = self._budget
        max_fits = self.inputs.options.get("max_fits")
        active_requests = [
            request
            for request in requests
            if budget.fit_count < (max_fits or request.max_fits) and request.is_reducible
        ]
        if not active_requests:
            return False
        max_fits = max_fits or max(request.max_fits for request in active_requests)
        next_budget = budget.allocate_next_look(active_requests, max_fits)
        if next_budget == budget:
            return False
        # A run that has needed n fits is expected to need about n / 2 more after this look.
        expected_later_count = min(budget.fit_count // 2, max_fits - next_budget.fit_count)
        self._advance_to_look(next_budget, expected_later_count)
        return True

    def _advance_to_look(self, budget: FitBudget, expected_later_count: int) -> None:
        """Make the fits that ``budget`` adds to the current one, and update `measurements`.

        ``expected_later_count`` is the number of fits per arm that are expected after this look.
        The stream uses it to decide whether to start worker processes.
        """
        __tracebackhide__ = True
        arm_count = len(self.job.arms)
        # New fits invalidate the measurements, and dropping them now frees their arrays.
        self.measurements = []
        fits = self._stream.iter_fits(self._build_tasks(budget), expected_later_count * arm_count)
        for completed_count, fit in enumerate(fits, self._budget.fit_count * arm_count + 1):
            self.add_fit(fit)
            self._progress.update(completed_count)
        self._run_rare_level_fits()
        is_first_look = not self._budget.fit_count
        self._budget = budget
        self._update_measurements()
        if is_first_look and self.inputs.entities is not None:
            self._entity_notes = check_entity_memorization(
                self.inputs.entities,
                self.measurements,
                [arm.prediction_count for arm in self.job.arms],
                self.run_diagnostic_fits,
            )

    def _build_tasks(self, budget: FitBudget) -> list[Task]:
        """Return the tasks that ``budget`` adds, omitting those that no accumulator would use."""
        current = self._budget
        replicates: list[tuple[ReplicateKind, range, int]] = [
            ("repeat", range(current.repeats, budget.repeats), budget.fold_count),
            (self._design.subsample_kind, range(current.halves, budget.halves), HALF_SAMPLE_FITS),
            ("swaps", range(current.swaps, budget.swaps), SWAP_FITS),
        ]
        tasks = []
        for kind, replicate_indices, fits_per_replicate in replicates:
            arm_indices = [
                arm_index
                for arm_index, accumulators in enumerate(self._accumulators)
                if any(accumulator.accepts_fits(kind) for accumulator in accumulators)
            ]
            for replicate_index, part_index, arm_index in product(
                replicate_indices, range(fits_per_replicate), arm_indices
            ):
                tasks.append(Task(arm_index, kind, replicate_index, part_index))
        return tasks

    def _update_measurements(self) -> None:
        """Estimate the terms of each model, and show the first model's on the progress line."""
        is_initial_look = self._budget == self._budget.initial
        self.measurements = [
            accumulator.compute_measurement(is_initial_look)
            for accumulators in self._accumulators
            for accumulator in accumulators
        ]
        primary = self.measurements[0].primary
        self._progress.set_term(
            primary.primary_term, primary.split, primary.primary_estimate.compute_interval
        )

    def _needs_swaps(self) -> bool:
        """Return whether any measurement needs swap replicates to extrapolate κ to the full size."""
        return any(
            measurement.estimator.needs_swaps
            for model_measurement in self.measurements
            for measurement in model_measurement.by_loss.values()
        )


def build_design(inputs: Inputs, n_train: int | None) -> ResamplingDesign:
    """Return the design for training sets of ``n_train`` rows, or of the full size if None."""
    return ResamplingDesign(inputs.source.fold_count, inputs.source.compute_overlap(n_train))


def _create_accumulators(
    arms: Sequence[Arm], inputs: Inputs, level_monitors: Mapping[int, LevelMonitor]
) -> list[list[ModelAccumulator]]:
    """Return an accumulator for each prediction of each arm, after checking that they fit in memory."""
    source = inputs.source
    row_count = len(inputs.primary_holdout.points)
    column_count = inputs.primary_holdout.encoder.column_count
    model_count = sum(arm.prediction_count for arm in arms)
    stability_option = inputs.options.get("stability")
    # stability=True may add an accumulator for churn and one for instability.
    accumulators_per_model = len(inputs.holdouts) + (2 if stability_option is True else 0)
    check_moment_memory(row_count, column_count, model_count * accumulators_per_model)
    has_few_models = model_count <= _MAX_DEFAULT_STABILITY_MODELS
    prediction_size = row_count * column_count if has_few_models else math.inf
    measure_stability = should_measure_stability(stability_option, prediction_size)
    noise_bounds = estimate_noise_bounds(inputs)

    accumulators = []
    for arm_index, arm in enumerate(arms):
        metadata = ModelMetadata(
            model=arm.learner.describe(),
            model_repr=format_model_repr(arm.learner.model),
            method=source.method,
            seed=inputs.options["seed"],
            n_train=source.resolve_n_train(arm.n_train),
            n_rows=source.n_rows,
            total_only_cause=inputs.total_only_cause,
            parameters=describe_parameters(arm.learner.model),
        )
        arm_inputs = replace(inputs, source=arm.adapt_source(source))
        design = replace(
            build_design(arm_inputs, arm.n_train), level_monitor=level_monitors.get(arm_index)
        )
        accumulators.append(
            [
                ModelAccumulator(
                    metadata,
                    inputs.holdouts,
                    design,
                    measure_stability=measure_stability,
                    noise_bounds=noise_bounds,
                )
                for _ in range(arm.prediction_count)
            ]
        )
    return accumulators


def _create_collector(inputs: Inputs, accumulator: ModelAccumulator) -> PredictionCollector:
    """Return a collector of the responses that the losses require, and that stability can use."""
    responses = tuple(
        dict.fromkeys(holdout.points.loss.response for holdout in inputs.holdouts.values())
    )
    optional_responses = tuple(
        response for response in accumulator.stability.responses if response not in responses
    )
    return PredictionCollector(
        inputs.primary_holdout.encoder, responses, optional_responses=optional_responses
    )
