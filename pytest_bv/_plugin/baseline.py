"""Connects the calls of one test with their entries in the module's baseline file."""

import os
import shlex
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import NoReturn

import pytest

from .._analyses.measurement import Measurement, ModelMetadata
from .._baselines.call_comparison import Comparator
from .._baselines.entries import (
    build_call_keys,
    combine_loss_entries,
    index_entries_by_call,
    index_entries_by_loss,
)
from .._baselines.files import BASELINE_DIRECTORY, get_baseline_path, read_baselines
from .._baselines.recording import Recorder, Recording
from .._baselines.schema import BaselineEntry, EntriesByTest
from .._errors import BVError
from .._guards.markers import BaselineMarker
from .._guards.verdict import Guard, Verdict, bind_guard_to_loss
from .._reporting.check_messages import UPDATE_COMMAND
from . import options, parameters
from .payloads import BaselinePayload, build_baseline_payload, get_test_key

#: The parsed baseline files of this process. No file is written until all tests have finished.
_PARSED_FILES_KEY = pytest.StashKey[dict[Path, EntriesByTest]]()
_IS_WINDOWS = os.name == "nt"


def format_update_command(module_path: PurePath, test: str, working_directory: PurePath) -> str:
    """Return the shell command that records the baseline of ``test`` from ``working_directory``."""
    if module_path.drive == working_directory.drive:
        node_id = f"{os.path.relpath(module_path, working_directory)}::{test}"
    else:
        node_id = f"{module_path}::{test}"
    if _IS_WINDOWS:
        escaped = node_id.replace('"', r"\"")
        return f'{UPDATE_COMMAND} "{escaped}"'
    return f"{UPDATE_COMMAND} {shlex.quote(node_id)}"


class BaselineTracker:
    """Creates the baseline guards of the test ``item``, and collects the entries that it records.

    Attributes
    ----------
    has_skipped_subtest
        Whether a subtest was skipped, after which unnamed calls can't be identified by order.
    """

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._is_recording = item.config.stash[options.RUN_OPTIONS_KEY].update
        self._path = get_baseline_path(item.path)
        self._call_names: list[str | None] = []
        self._recorded_entries: list[BaselineEntry] = []
        self.has_skipped_subtest = False

    def create_guard(self, marker: BaselineMarker, name: str | None, is_concurrent: bool) -> Guard:
        """Return the guard of ``marker`` for the next call, whose ``name=`` is ``name``.

        The guard records under ``--bv-update``, and compares otherwise. The test fails if the file
        is unreadable, if there is no entry to compare with, or if an unnamed call has no reliable
        index, as when it ``is_concurrent`` with another.
        """
        if name is None and (self.has_skipped_subtest or is_concurrent):
            cause = "Another call is running" if is_concurrent else "A subtest was skipped"
            pytest.fail(
                f"{cause}, so this call can't be matched with its baseline by order. "
                "Give each call a name=.",
                pytrace=False,
            )
        entry = self._find_entry(get_test_key(self._item), name)
        if self._numbered_item is not None:
            # This caches the parameters' signature before the fits, which may modify them.
            parameters.get_parameter_signature(self._numbered_item)
        if self._is_recording:
            return _bind_guard_at_first_look(marker, partial(self._create_recorder, marker, entry))
        if entry is None:
            self._fail_missing_baseline("" if name is None else f" named {name!r}")
        return _bind_guard_at_first_look(marker, partial(self._create_comparator, marker, entry))

    def register_call(self, name: str | None, verdicts: Iterable[Verdict]) -> None:
        """Count a finished call, and keep the entry of any recordings among its ``verdicts``."""
        loss_entries = [
            verdict.build_entry(name) for verdict in verdicts if isinstance(verdict, Recording)
        ]
        if loss_entries:
            entry = combine_loss_entries(loss_entries)
            if self._numbered_item is not None:
                entry["parameters"] = parameters.get_parameter_signature(self._numbered_item)
            self._recorded_entries.append(entry)
        self._call_names.append(name)

    def build_payload(self) -> BaselinePayload | None:
        """Return the calls and new entries for the test's report, or None if there was no call."""
        if not self._call_names:
            return None
        return build_baseline_payload(self._item, self._call_names, self._recorded_entries)

    def _create_recorder(
        self, marker: BaselineMarker, entry: BaselineEntry | None, measurement: Measurement
    ) -> Recorder:
        """Return the recorder for the run of ``measurement``, which will replace the call's ``entry``."""
        previous_entry = None
        if entry is not None and self._matches_parameters(entry, measurement.metadata):
            previous_entry = index_entries_by_loss(entry).get(measurement.loss)
        return Recorder(marker, previous_entry)

    def _create_comparator(
        self, marker: BaselineMarker, entry: BaselineEntry, measurement: Measurement
    ) -> Comparator:
        """Return the comparator with the call's ``entry`` for the loss of ``measurement``."""
        __tracebackhide__ = True
        if not self._matches_parameters(entry, measurement.metadata):
            test = get_test_key(self._item)
            pytest.fail(
                f"The baseline of {test} may be that of another parameter: the id only numbers "
                "them, and their list has changed. Name them with ids=, and run: "
                + self._format_command(_strip_parameter_id(test)),
                pytrace=False,
            )
        entries_by_loss = index_entries_by_loss(entry)
        if marker.loss is not None and measurement.loss not in entries_by_loss:
            self._fail_missing_baseline(f" under {measurement.loss!r}")
        # If the call's first loss has changed, the verdict reports the entry as not comparable.
        loss_entry = entries_by_loss.get(measurement.loss, entry)
        return Comparator(marker, loss_entry)

    def _load_entries(self) -> EntriesByTest:
        """Return the entries of the module's baseline file, or fail the test if it is invalid."""
        parsed_files = self._item.config.stash.setdefault(_PARSED_FILES_KEY, {})
        if self._path not in parsed_files:
            try:
                parsed_files[self._path] = read_baselines(self._path)
            except BVError as error:
                raise pytest.fail.Exception(str(error), pytrace=False) from None
        return parsed_files[self._path]

    def _find_entry(self, test: str, name: str | None) -> BaselineEntry | None:
        """Return the entry that ``test`` has for the next call, whose ``name=`` is ``name``."""
        call_key = build_call_keys([*self._call_names, name])[-1]
        return index_entries_by_call(self._load_entries().get(test, [])).get(call_key)

    @cached_property
    def _numbered_item(self) -> pytest.Function | None:
        """The test, if its id only numbers its parameters, as ``test[model0]`` does."""
        if isinstance(self._item, pytest.Function) and parameters.has_positional_id(self._item):
            return self._item
        return None

    def _matches_parameters(self, entry: BaselineEntry, metadata: ModelMetadata) -> bool:
        """Return whether ``entry`` was recorded for this test's parameters, and not a sibling's."""
        if self._numbered_item is None:
            return True
        test = get_test_key(self._item)
        prefix = _strip_parameter_id(test) + "["
        sibling_entries = [
            sibling_entry
            for sibling in self._load_entries()
            if sibling != test and sibling.startswith(prefix)
            if (sibling_entry := self._find_entry(sibling, entry["name"])) is not None
        ]
        return parameters.matches_baseline_entry(
            self._numbered_item, metadata, entry, sibling_entries
        )

    def _fail_missing_baseline(self, qualifier: str) -> NoReturn:
        """Fail with the command that records a baseline. ``qualifier`` names the call or loss."""
        pytest.fail(
            f"There is no baseline{qualifier} for this call in "
            f"{BASELINE_DIRECTORY}/{self._path.name}. "
            f"To record one, run: {self._format_command(get_test_key(self._item))}",
            pytrace=False,
        )

    def _format_command(self, test: str) -> str:
        return format_update_command(self._item.path, test, self._item.config.invocation_params.dir)


def _bind_guard_at_first_look(
    marker: BaselineMarker, create_rule: Callable[[Measurement], Recorder | Comparator]
) -> Guard:
    """Return a guard that calls ``create_rule`` at its first look, and applies the rule at each."""
    rule: Recorder | Comparator | None = None

    def create_verdict(measurement: Measurement) -> Verdict:
        __tracebackhide__ = True
        nonlocal rule
        if rule is None:
            rule = create_rule(measurement)
        return rule(measurement)

    return bind_guard_to_loss(marker.loss, create_verdict)


def _strip_parameter_id(test: str) -> str:
    return test.partition("[")[0]
