"""Runs the ``bv`` calls of one test: merges their options, applies guards and keeps records."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import pytest

from .._analyses.curve import Curve
from .._analyses.experiment import Experiment
from .._analyses.model_measurement import ModelMeasurement
from .._analyses.result import Decomposition
from .._analyses.result_access import GuardableResult, build_loss_records, get_measurement
from .._errors import BVError, LimitExceeded, Unresolved
from .._guards.limits import LimitVerdict
from .._guards.markers import BaselineMarker, LimitMarker, StabilityMarker
from .._guards.stability import StabilityVerdict
from .._guards.verdict import (
    Guard,
    Verdict,
    bind_guard_to_loss,
    fit_until_resolved,
    limits_total_only,
    require_prediction_source,
)
from .._inputs.losses import parse_loss_list
from .._inputs.options import Options
from .._reporting.check_records import build_check_record
from .._reporting.failure import format_failure
from .._reporting.guard_notes import format_note
from .._reporting.records import DecompositionRecord, Record, get_guarded_decomposition
from .._reporting.summary import has_failing_check
from . import fit_cache, options, payloads
from .baseline import BaselineTracker
from .markers import GuardMarkers, read_markers, reject_misspelled_markers
from .running_test import get_error_tracker


class _CheckedCall(NamedTuple):
    """A finished call, with the markers that were applied and its record for each loss."""

    measurement: ModelMeasurement
    markers: GuardMarkers
    decompositions: list[DecompositionRecord]


class _GuardState(NamedTuple):
    """Everything that determines the guards of the next unnamed call."""

    markers: GuardMarkers
    call_count: int


class _DeferredCall(NamedTuple):
    """The call behind ``bv_result``, which is fitted during set-up and enforced later.

    ``verdicts`` are valid while the test's state equals ``guard_state``, which is None if the
    guards could not be created.
    """

    result: Decomposition
    verdicts: list[Verdict]
    guard_state: _GuardState | None


class CallRunner:
    """Applies the markers of the test ``item`` to each call, and collects the calls' records."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._run_options = item.config.stash[options.RUN_OPTIONS_KEY]
        self._baseline_tracker = BaselineTracker(item)
        self.error_tracker = get_error_tracker(item)
        self._cache_usage = fit_cache.create_cache_usage(item.config)
        self._records: list[Record] = []
        self._checked_calls: list[_CheckedCall] = []
        self._deferred_call: _DeferredCall | None = None
        # Invalid markers fail at set-up. Each call reads them again, since a test can add some.
        reject_misspelled_markers(item)
        read_markers(item)

    @property
    def applied_markers(self) -> set[LimitMarker | BaselineMarker]:
        """The markers that have been applied to at least one call."""
        return {marker for call in self._checked_calls for marker in call.markers}

    def merge_options(self, call_options: Options) -> Options:
        """Return ``call_options`` with the run's defaults, and with what the markers need."""
        merged = call_options.copy()
        if call_options.get("seed") is None:
            merged["seed"] = self._run_options.seed
        if call_options.get("fits") is None and call_options.get("max_fits") is None:
            merged["max_fits"] = self._run_options.max_fits
        if call_options.get("n_jobs") is None:
            merged["n_jobs"] = self._run_options.jobs

        markers = read_markers(self._item)
        marker_losses = [marker.loss for marker in markers if marker.loss is not None]
        if marker_losses:
            # Strings come last, since one may be the name of another marker's scorer.
            marker_losses.sort(key=lambda loss: isinstance(loss, str))
            merged["loss"] = [*parse_loss_list(call_options.get("loss")), *marker_losses]
        needs_stability = any(isinstance(marker, StabilityMarker) for marker in markers)
        if needs_stability and call_options.get("stability") is None:
            merged["stability"] = True
        return merged

    def run_experiment[Result: GuardableResult](
        self, experiment: Experiment[Result], name: str | None
    ) -> Result:
        """Fit ``experiment`` until its guards are resolved, and return its result if they pass.

        Raises `LimitExceeded` or `Unresolved` otherwise. ``name`` is the call's ``name=``.
        """
        __tracebackhide__ = True
        guards = self._create_guards(name)
        experiment.cache_usage = self._cache_usage
        precise = self._run_options.suggest or not guards
        verdicts = self._fit_until_resolved(experiment, guards, precise)
        return self._finish_call(experiment.build_result(), verdicts, name)

    def run_curve(self, experiment: Experiment[Curve], name: str | None) -> Curve:
        """Fit ``experiment`` and keep its curve for the reports. Markers don't apply to curves."""
        __tracebackhide__ = True
        self._validate_name(name)
        experiment.cache_usage = self._cache_usage
        fit_until_resolved(experiment, [], show=self._show_progress)
        curve = experiment.build_result()
        for record in build_loss_records(curve):
            record["name"] = name
            self._records.append(record)
        return curve

    def check_result[Result: GuardableResult](self, result: Result, name: str | None) -> Result:
        """Apply the markers to a finished ``result``, and return it if they pass."""
        __tracebackhide__ = True
        measurement = get_measurement(result)
        markers = read_markers(self._item)
        require_prediction_source(measurement, markers)
        for call in self._checked_calls:
            if call.measurement is measurement and name is None and call.markers == markers:
                # A repeated check is not a new call, so it gets no record and no baseline entry.
                self._raise_if_failing(call.decompositions)
                return result
        verdicts = [guard(measurement) for guard in self._create_guards(name)]
        return self._finish_call(result, verdicts, name)

    def run_deferred(self, experiment: Experiment[Decomposition]) -> Decomposition:
        """Fit ``experiment`` during set-up, and leave its verdicts to `enforce_deferred`.

        pytest reports an exception during set-up as an error, and one in the call as a failure.
        """
        __tracebackhide__ = True
        guards: list[Guard] = []
        guard_state = None
        # Without a baseline, only the initial fits are made. `enforce_deferred` then fails.
        with suppress(pytest.fail.Exception):
            guards = self._create_guards(None)
            guard_state = self._guard_state
        precise = self._run_options.suggest or (guard_state is not None and not guards)
        experiment.cache_usage = self._cache_usage
        verdicts = self._fit_until_resolved(experiment, guards, precise)
        result = experiment.build_result()
        self._deferred_call = _DeferredCall(result, verdicts, guard_state)
        return result

    def enforce_deferred(self) -> None:
        """Raise if the result of `run_deferred`, if any, fails the test's current markers."""
        __tracebackhide__ = True
        call = self._deferred_call
        if call is None:
            return
        self._deferred_call = None
        if call.guard_state == self._guard_state:
            self._finish_call(call.result, call.verdicts, None)
        else:
            self.check_result(call.result, None)

    def attach_to_report(self, report: pytest.TestReport) -> None:
        """Attach the records so far to ``report``, which is the test's or one of its subtests'."""
        if report.skipped:
            self._baseline_tracker.has_skipped_subtest = True
        baseline_payload = self._baseline_tracker.build_payload()
        payloads.attach_payload(self._item, report, self._records, baseline_payload)
        fit_cache.attach_cache_usage(report, self._cache_usage)

    @property
    def _guard_state(self) -> _GuardState:
        return _GuardState(read_markers(self._item), len(self._checked_calls))

    def _fit_until_resolved(
        self, experiment: Experiment[Any], guards: Sequence[Guard], precise: bool
    ) -> list[Verdict]:
        """Return the final verdicts of ``guards``, which are those of the test's markers."""
        __tracebackhide__ = True
        is_total_only = limits_total_only(read_markers(self._item))
        return fit_until_resolved(
            experiment, guards, precise, self._show_progress, is_total_only=is_total_only
        )

    def _validate_name(self, name: object) -> None:
        """Raise `BVError` unless ``name`` is None, or a string that no earlier call has used."""
        __tracebackhide__ = True
        if not isinstance(name, str | None):
            raise BVError(f"name must be a string, got {name!r}.")
        if name is not None and any(record["name"] == name for record in self._records):
            raise BVError(
                f"name={name!r} is taken by an earlier call in this test. Choose another."
            )

    def _create_guards(self, name: str | None) -> list[Guard]:
        """Return a guard for each marker, in order, for the next call, which has this ``name``."""
        __tracebackhide__ = True
        self._validate_name(name)
        is_concurrent = len(set(self.error_tracker.active_threads)) > 1
        guards: list[Guard] = []
        for marker in read_markers(self._item):
            if isinstance(marker, BaselineMarker):
                guards.append(self._baseline_tracker.create_guard(marker, name, is_concurrent))
            elif isinstance(marker, StabilityMarker):
                guards.append(partial(StabilityVerdict, marker))
            else:
                guards.append(bind_guard_to_loss(marker.loss, partial(LimitVerdict, marker)))
        return guards

    def _finish_call[Result: GuardableResult](
        self, result: Result, verdicts: list[Verdict], name: str | None
    ) -> Result:
        """Record ``result`` with ``verdicts``, one per marker, and return it unless one fails."""
        __tracebackhide__ = True
        markers = read_markers(self._item)
        measurement = get_measurement(result)
        records = build_loss_records(result)
        decompositions = []
        for record in records:
            record["name"] = name
            decomposition = get_guarded_decomposition(record)
            if decomposition is not None:
                decomposition["name"] = name
                decompositions.append(decomposition)

        by_loss = {decomposition["loss"]: decomposition for decomposition in decompositions}
        for marker, verdict in zip(markers, verdicts, strict=True):
            decomposition = by_loss[measurement.select_loss(marker.loss).loss]
            decomposition["checks"] += map(build_check_record, verdict.build_checks())
            decomposition["notes"] += map(format_note, verdict.build_notes())

        if any(isinstance(marker, BaselineMarker) for marker in markers):
            self._baseline_tracker.register_call(name, verdicts)
        self._records += records
        self._checked_calls.append(_CheckedCall(measurement, markers, decompositions))
        self._raise_if_failing(decompositions)
        return result

    def _raise_if_failing(self, decompositions: Sequence[DecompositionRecord]) -> None:
        """Raise `LimitExceeded` for a failed check, or else `Unresolved` for an unresolved one."""
        __tracebackhide__ = True
        failing = list(filter(has_failing_check, decompositions))
        if not failing:
            return
        seed_prefix = "--bv-seed=" if failing[0]["seed"] == self._run_options.seed else "seed="
        # pytest's short summary shows only the first line, so a failed check comes first.
        failing.sort(key=_has_failed_status, reverse=True)
        message = "\n\n".join(format_failure(record, seed_prefix) for record in failing)
        if _has_failed_status(failing[0]):
            raise LimitExceeded(message)
        raise Unresolved(message)

    def _show_progress(self, line: str) -> None:
        """Write ``line`` past pytest's capture, if this is the main process on a terminal."""
        config = self._item.config
        is_xdist_worker = hasattr(config, "workerinput")
        if is_xdist_worker or not config.pluginmanager.has_plugin("terminalreporter"):
            return
        capture = config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            if sys.stdout.isatty():
                print(line, end="", flush=True)


def _has_failed_status(decomposition: DecompositionRecord) -> bool:
    return any(check["status"] == "failed" for check in decomposition["checks"])
