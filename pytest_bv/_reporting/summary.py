"""The results and notes of a run's tests, grouped and ordered for display."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from .._checks.check import FAILING_STATUSES
from . import result_text
from .records import CheckRecord, Record, TestRecord, get_guarded_decomposition, get_loss_record
from .text import join_truncated

#: The maximum number of calls that are named before a note.
_MAX_CALLS_PER_NOTE = 3


def sort_and_count_outcomes(tests: Iterable[TestRecord]) -> tuple[list[TestRecord], Counter[str]]:
    """Return ``tests`` with the failed ones first, and the number of tests with each outcome."""
    sorted_tests = sorted(tests, key=lambda test: test["outcome"] != "failed")
    return sorted_tests, Counter(test["outcome"] for test in sorted_tests)


def collect_checks(results: Iterable[Record]) -> list[CheckRecord]:
    """Return the checks of all ``results``, in order."""
    decompositions = filter(None, map(get_guarded_decomposition, results))
    return [check for decomposition in decompositions for check in decomposition["checks"]]


def has_failing_check(record: Record) -> bool:
    """Return whether any check of ``record`` is failed or unresolved."""
    return any(check["status"] in FAILING_STATUSES for check in collect_checks([record]))


def group_by_call(results: Iterable[Record]) -> list[list[Record]]:
    """Group ``results`` by the call that made them. A call has a consecutive record per loss."""
    calls: list[list[Record]] = []
    for record in results:
        if get_loss_record(record)["first_loss"]:
            calls.append([])
        calls[-1].append(record)
    return calls


def iter_titled_results(test: TestRecord) -> Iterator[tuple[str, Record]]:
    """Yield each result of ``test`` with a title that identifies its call in the whole run.

    The title is the test's node id, then the call's name or, if it is one of several unnamed
    calls, its number.
    """
    calls = group_by_call(test["results"])
    for call_number, records in enumerate(calls, 1):
        call_name = records[0]["name"] or (f"#{call_number}" if len(calls) > 1 else None)
        title = test["test"] if call_name is None else f"{test['test']} ({call_name})"
        for record in records:
            yield title, record


def iter_named_results(results: Sequence[Record]) -> Iterator[tuple[str, Record]]:
    """Yield each of one test's ``results`` with its heading, which may be empty.

    The heading is the call's name, then the loss unless the call has a single, exactly decomposed
    one. Within a call, the results with a failing check come first.
    """
    for records in group_by_call(results):
        for record in sorted(records, key=has_failing_check, reverse=True):
            loss = get_loss_record(record)
            heading_parts = [record["name"]]
            if len(records) > 1 or loss["split"] != "exact":
                heading_parts.append(loss["loss_label"])
            yield ", ".join(filter(None, heading_parts)), record


def split_title(title: str) -> tuple[str, str]:
    """Split a node id, or a title from `iter_titled_results`, into the module path and the rest."""
    module, _, name = title.partition("::")
    return module, name


def collect_notes(tests: Iterable[TestRecord]) -> list[tuple[str, str]]:
    """Return ``(call_names, note)`` for each distinct note on the results of ``tests``.

    ``call_names`` lists the first few calls that have the note, and counts the rest.
    """
    call_names_by_note = defaultdict[str, list[str]](list)
    for test in tests:
        for title, record in iter_titled_results(test):
            _, call_name = split_title(title)
            for note in _list_notes(record):
                # The losses of one call may have the same note.
                if call_name not in call_names_by_note[note][-1:]:
                    call_names_by_note[note].append(call_name)
    return [
        (join_truncated(call_names, _MAX_CALLS_PER_NOTE), note)
        for note, call_names in call_names_by_note.items()
    ]


def _list_notes(record: Record) -> list[str]:
    """Return the notes of ``record``, with the definition that its table needs."""
    notes = []
    if get_loss_record(record)["split"] == "effect":
        notes.append(result_text.VARIANCE_EFFECT_DEFINITION)
    annotated_record = record if record["kind"] == "curve" else get_guarded_decomposition(record)
    if annotated_record is not None:
        notes += annotated_record["notes"]
    return notes
