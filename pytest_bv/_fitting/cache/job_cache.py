"""Decides which cached fits a job may reuse.

The cache key covers the known inputs of a model's fits. To detect any other input, each call
computes its first fits again, as *probes*. Each cache file starts with its writer's probes, and is
reused only by a call whose own probes match them.
"""

import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from ..._resampling.tasks import Task
from ..._statistics.losses.base import Response
from ..fit import Fit, match_shared_responses
from ..job import Job
from ..workers import is_backend_local
from .directory import CacheDirectory, CacheEntry, iter_entries
from .keys import KeyBuilder, NotCacheableError
from .serialization import deserialize_fit, serialize_fit

#: The responses that a classifier's cached fits hold, to serve later calls with other losses.
EXTRA_RESPONSES: tuple[Response, ...] = ("labels", "probabilities")
#: The size of one fit's predictions above which `EXTRA_RESPONSES` aren't collected.
_MAX_EXTRA_RESPONSE_BYTES = 2**22
#: The minimum number of probes for user code. With a test set, a repeat is a single fit on a random
#: 80% of the rows. Five such fits leave a given row out with probability 0.2^5 = 0.03%.
_MIN_USER_CODE_PROBE_COUNT = 5
#: The label of an empty entry, which records that threads reproduced the model's fits.
_MULTITHREADED_LABEL = b"multithreaded"


@dataclass
class CacheUsage:
    """One test's cache settings and counters. ``include_user_code`` is ``--bv-reuse=all``."""

    directory: CacheDirectory
    include_user_code: bool
    computed_count: int = 0
    reused_count: int = 0
    #: Why some fits weren't cached, as clauses that follow "because".
    skip_reasons: list[str] = field(default_factory=list)


class JobCache:
    """The cached fits of ``job``, for a test with the given ``usage`` (None disables the cache).

    Compute the other fits with the attribute ``job``, which adds what the cache needs to each fit,
    and pass them to `save`. ``fit_bytes`` is the size of one fit's predictions.
    """

    def __init__(self, job: Job, usage: CacheUsage | None, fit_bytes: int) -> None:
        self.job = job
        self._usage = usage
        self._arm_caches: dict[int, _ArmCache] = {}
        if usage is not None and not is_backend_local():
            usage.skip_reasons.append("a cluster's library versions are unknown")
        elif usage is not None and usage.directory.path is not None:
            self._open_arm_caches(usage)
        if (
            self._arm_caches
            and job.reader.encoder.classes
            and fit_bytes <= _MAX_EXTRA_RESPONSE_BYTES
        ):
            self.job = replace(self.job, extra_responses=EXTRA_RESPONSES)

    def _open_arm_caches(self, usage: CacheUsage) -> None:
        """Open the cache of each arm that has a key, and request the probes of library models."""
        key_builder = KeyBuilder(self.job, usage.include_user_code)
        for arm_index, arm in enumerate(self.job.arms):
            try:
                key, has_user_code = key_builder.build_key(arm)
            except NotCacheableError as error:
                usage.skip_reasons.append(str(error))
                continue
            self._arm_caches[arm_index] = _ArmCache(self.job, usage.directory, key)
            if not has_user_code:
                probe_tasks = (*self.job.probe_tasks, Task(arm_index, "repeat", 0, 0))
                self.job = replace(self.job, probe_tasks=probe_tasks)

    def select_tasks_to_compute(self, tasks: Iterable[Task]) -> tuple[deque[Task], bool]:
        """Return the pending probes among ``tasks`` and True, or else the cache misses and False."""
        pending_counts = {arm: cache.pending_probe_count for arm, cache in self._arm_caches.items()}
        probes = deque[Task]()
        misses = deque[Task]()
        for task in tasks:
            if pending_counts.get(task.arm):
                pending_counts[task.arm] -= 1
                probes.append(task)
            elif task.arm not in self._arm_caches or task not in self._arm_caches[task.arm]:
                misses.append(task)
        return probes or misses, bool(probes)

    def get_next_probe_task(self, arm_index: int) -> Task | None:
        """Return the arm's next probe in a run of repeats, or None if it needs no more probes."""
        arm_cache = self._arm_caches.get(arm_index)
        if arm_cache is None or arm_cache.has_all_probes:
            return None
        number, part = divmod(arm_cache.probe_count, self.job.source.fold_count)
        return Task(arm_index, "repeat", number, part)

    def mark_multithreaded(self, arm_index: int) -> None:
        """Record that threads reproduced the arm's fit, so that later probes may use them."""
        if arm_index in self._arm_caches:
            self._arm_caches[arm_index].needs_multithreaded_entry = True

    def is_multithreaded_probe(self, task: Task) -> bool:
        """Return whether ``task`` is the probe of a model that an earlier call gave its threads."""
        return (
            task in self.job.probe_tasks
            and task.arm in self._arm_caches
            and self.job.arms[task.arm].learner.uses_openmp
            and self._arm_caches[task.arm].has_multithreaded_entry()
        )

    def has_matching_probe(self, fit: Fit) -> bool:
        """Return whether a cache file of its arm starts with ``fit``."""
        return self._arm_caches[fit.task.arm].has_matching_probe(fit)

    def disable_arm(self, arm_index: int) -> None:
        """Stop loading and saving the fits of the arm."""
        del self._arm_caches[arm_index]

    def load(self, task: Task) -> Fit | None:
        """Return the cached fit of ``task``, or None if no verified file holds a usable one."""
        fit = self._arm_caches[task.arm].load(task) if task.arm in self._arm_caches else None
        if self._usage and fit:
            self._usage.reused_count += 1
        return fit

    def save(self, fit: Fit) -> None:
        """Count ``fit`` as computed, and cache it unless it failed: a failure may be transient."""
        if self._usage:
            self._usage.computed_count += 1
        if fit.task.arm in self._arm_caches and fit.failure is None:
            self._arm_caches[fit.task.arm].save(fit)


class _ArmCache:
    """The cache files with one ``key``, which identifies a model in any arm of any experiment."""

    def __init__(self, job: Job, directory: CacheDirectory, key: str) -> None:
        self._job = job
        self._directory = directory
        self._candidate_paths = directory.list_files(key)
        self._output_path = directory.create_file_path(key)
        self._probes: list[Fit] = []
        self._has_written_probes = False
        self.needs_multithreaded_entry = False
        self._entries: dict[bytes, list[CacheEntry]] = {}

    @property
    def _required_probe_count(self) -> int:
        """One if the first fit predicts every row, and otherwise at least a whole repeat."""
        if not self._probes or self._probes[0].remaining_predictions is not None:
            return 1
        return max(self._job.source.fold_count, _MIN_USER_CODE_PROBE_COUNT)

    @property
    def probe_count(self) -> int:
        return len(self._probes)

    @property
    def has_all_probes(self) -> bool:
        return self.probe_count >= self._required_probe_count

    @property
    def pending_probe_count(self) -> int:
        """The probes still to compute before the candidate files can be verified."""
        return self._required_probe_count - len(self._probes) if self._candidate_paths else 0

    def __contains__(self, task: Task) -> bool:
        return _create_label(task) in self._entries

    def load(self, task: Task) -> Fit | None:
        entries = self._entries.pop(_create_label(task), ())
        return next(filter(None, (self._read_fit(entry, task) for entry in entries)), None)

    def save(self, fit: Fit) -> None:
        """Keep ``fit`` as a probe if more are required, and otherwise append it to the file."""
        if not self.has_all_probes:
            self._probes.append(fit)
            if self.has_all_probes:
                self._index_verified_files()
        else:
            # A file is created only when there is more than the probes to put in it.
            for unwritten_fit in [fit] if self._has_written_probes else [*self._probes, fit]:
                if not self._write_fit(unwritten_fit):
                    self._output_path = None
            self._has_written_probes = True
            if self.needs_multithreaded_entry and self._output_path is not None:
                self.needs_multithreaded_entry = False
                if not self._directory.append_entry(self._output_path, _MULTITHREADED_LABEL, b""):
                    self._output_path = None

    def has_multithreaded_entry(self) -> bool:
        return any(
            entry.label == _MULTITHREADED_LABEL
            for path in self._candidate_paths
            for entry in iter_entries(path)
        )

    def has_matching_probe(self, fit: Fit) -> bool:
        return any(
            self._matches_probe(entry, fit)
            for path in self._candidate_paths
            for entry in islice(iter_entries(path), 1)
        )

    def _index_verified_files(self) -> None:
        """Make available the entries of each candidate file that starts with matching probes."""
        for path in self._candidate_paths:
            entries = list(iter_entries(path))
            reusable_entries = entries[len(self._probes) :]
            if reusable_entries and all(
                map(self._matches_probe, entries, self._probes, strict=False)
            ):
                for entry in reusable_entries:
                    self._entries.setdefault(entry.label, []).append(entry)
                # Eviction goes by modification time.
                with suppress(OSError):
                    os.utime(path)

    def _matches_probe(self, entry: CacheEntry, probe: Fit) -> bool:
        """Return whether ``entry`` holds the same task, predictions and warnings as ``probe``."""
        cached = self._read_fit(entry, probe.task)
        if cached is None or entry.label != _create_label(probe.task):
            return False
        remaining = probe.remaining_predictions or []
        cached_remaining = cached.remaining_predictions or []
        return (
            probe.matches(cached)
            and len(remaining) == len(cached_remaining)
            and all(map(match_shared_responses, remaining, cached_remaining, strict=True))
            # Extra responses reveal changes that leave the labels alone, or depend on call order.
            and match_shared_responses(probe.extra_prediction or {}, cached.extra_prediction or {})
            and [warning.deduplication_key for warning in probe.warnings]
            == [warning.deduplication_key for warning in cached.warnings]
        )

    def _read_fit(self, entry: CacheEntry, task: Task) -> Fit | None:
        """Return the fit in ``entry``, or None if it is corrupt or lacks a required response."""
        with suppress(ValueError):
            fit = deserialize_fit(entry.read_body() or b"", task)
            return fit.select_responses(self._job.get_reader(task))
        return None

    def _write_fit(self, fit: Fit) -> bool:
        """Append ``fit`` to this call's file, and return whether that succeeded."""
        with suppress(ValueError):
            return self._output_path is not None and self._directory.append_entry(
                self._output_path, _create_label(fit.task), serialize_fit(fit)
            )
        return False


def _create_label(task: Task) -> bytes:
    """Return the entry label of ``task``. It omits the arm, which the cache key identifies."""
    return repr(task._replace(arm=0)).encode()
