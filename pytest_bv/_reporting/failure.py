"""The message of the exception that a failing guard raises."""

from collections.abc import Iterable, Sequence

from .._checks.check import FAILING_STATUSES
from . import result_text, tables, verdicts
from .diagnosis import REMEDIES, diagnose
from .records import CheckRecord, DecompositionRecord, SubsetRecord
from .text import format_table, join_lines, join_truncated

#: Identifies a class or slice: "class" or "slice", and its label.
type _SubsetKey = tuple[str | None, str | None]

#: The maximum number of failing classes or slices whose verdicts are quoted in full.
_MAX_DETAILED_SUBSETS = 3
#: The maximum number of labels in a list of further classes or slices.
_MAX_LISTED_SUBSETS = 8


def format_failure(record: DecompositionRecord, seed_prefix: str) -> str:
    """Format the failing checks of ``record``, then its term tables, then the remedies.

    ``seed_prefix`` is how the user sets the seed to reproduce it: "seed=" or "--bv-seed=".
    """
    checks = verdicts.sort_by_severity(record["checks"])
    failing_checks = [check for check in checks if check["status"] in FAILING_STATUSES]
    failing_subsets = _list_subsets(failing_checks)

    lines = _format_failing_checks(failing_checks, record["name"])
    over_threshold_subsets = _list_subsets(filter(verdicts.exceeds_threshold, checks))
    undecided_subsets = [key for key in over_threshold_subsets if key not in failing_subsets]
    if undecided_subsets:
        lines.append(f"Also over, though not clearly: {_join_labels(undecided_subsets)}.")
    lines.append("")

    if failing_subsets:
        lines += _format_subset_terms(record, failing_subsets[0], checks)
    include_stability = any(_get_remedy_term(check) == "variance" for check in failing_checks)
    lines += result_text.format_decomposition_lines(record, seed_prefix, include_stability)
    lines += verdicts.explain_statuses(
        verdicts.format_status(check)
        for check in checks
        if not check["per"] and check not in failing_checks
    )
    return join_lines(lines + _format_advice(record, failing_checks))


def _format_failing_checks(checks: Sequence[CheckRecord], call_name: str | None) -> list[str]:
    """Return the messages of the failing ``checks``, each prefixed with ``call_name``.

    Classes or slices after the first `_MAX_DETAILED_SUBSETS` are only listed.
    """
    subsets = _list_subsets(checks)
    prefix = "" if call_name is None else f"{call_name}: "
    messages = [
        prefix + check["message"]
        for check in checks
        if not check["per"] or _get_subset_key(check) in subsets[:_MAX_DETAILED_SUBSETS]
    ]
    lines = _drop_repeated_advice(dict.fromkeys(messages))
    if len(subsets) > _MAX_DETAILED_SUBSETS:
        lines.append(f"It also fails in {_join_labels(subsets[_MAX_DETAILED_SUBSETS:])}.")
    return lines


def _drop_repeated_advice(messages: Iterable[str]) -> list[str]:
    """Return ``messages``, each without its last sentence if an earlier one ends with the same."""
    lines: list[str] = []
    for message in messages:
        finding, separator, advice = message.rpartition(". ")
        is_repeated = separator and any(line.endswith(separator + advice) for line in lines)
        lines.append(finding if is_repeated else message)
    return lines


def _format_subset_terms(
    record: DecompositionRecord, key: _SubsetKey, checks: Sequence[CheckRecord]
) -> list[str]:
    """Return the term table of the class or slice ``key``, and the heading of the overall table.

    The list is empty if the subset has no measured rows, or none of ``checks`` is on its terms.
    """
    term_checks = [
        check for check in checks if _get_subset_key(check) == key and "figure" not in check
    ]
    subsets_by_key = {_get_subset_key(subset): subset for subset in record["subsets"]}
    if not term_checks or key not in subsets_by_key:
        return []
    subset = subsets_by_key[key]
    return [
        f"In {subset['per']} {verdicts.format_subset(subset)}:",
        *format_table(tables.build_term_table(subset["terms"], record["split"], term_checks)),
        "",
        "In all rows:",
    ]


def _format_advice(record: DecompositionRecord, failing_checks: Sequence[CheckRecord]) -> list[str]:
    """Return the least stable rows, the diagnosis, and a remedy for each other failed term."""
    diagnosis = diagnose(record)
    sentences = [result_text.describe_least_stable_rows(record), diagnosis.sentence]
    lines = [sentence for sentence in sentences if sentence]
    failed_terms = (
        _get_remedy_term(check) for check in failing_checks if check["status"] == "failed"
    )
    for term in dict.fromkeys(failed_terms):
        if term in REMEDIES and term != diagnosis.term:
            lines.append(f"To lower {term}: {REMEDIES[term]}.")
    return lines


def _get_remedy_term(check: CheckRecord) -> str:
    """Return the term to lower for ``check`` to pass. Churn and instability follow the variance."""
    return "variance" if "figure" in check else check["term"]


def _get_subset_key(record: CheckRecord | SubsetRecord) -> _SubsetKey:
    return record["per"], record["label"]


def _list_subsets(checks: Iterable[CheckRecord]) -> list[_SubsetKey]:
    """Return the distinct classes and slices of ``checks``, in order of first occurrence."""
    return list(dict.fromkeys(_get_subset_key(check) for check in checks if check["per"]))


def _join_labels(subsets: Sequence[_SubsetKey]) -> str:
    return join_truncated([str(label) for _, label in subsets], _MAX_LISTED_SUBSETS)
