"""The Markdown report, for a pull request or a job summary: a table of guards, then failures."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from . import result_text, summary, summary_rows, tables, verdicts
from .diagnosis import diagnose
from .labels import get_term_label
from .number_format import format_interval, get_total_estimate
from .records import (
    CheckRecord,
    DecompositionRecord,
    Record,
    RunRecord,
    TestRecord,
    get_guarded_decomposition,
)
from .text import escape_control_characters

#: GitHub's limit on a comment is 65,536 characters. The headline and the counts of omitted items
#: take less than the 1,000 that this leaves.
_MAX_CONTENT_BYTES = 65_536 - 1_000
_TABLE_HEADER_LINE_COUNT = 2
#: The maximum number of failed tests that are given in detail, since a comment's size is limited.
_MAX_DETAILED_FAILURES = 20
#: The maximum number of checks on classes or slices that are listed for one result.
_MAX_SUBSET_CHECKS = 15


def render_report(run: RunRecord) -> str:
    """Render ``run`` as GitHub-flavoured Markdown, with all user-supplied text in code spans."""
    tests, outcome_counts = summary.sort_and_count_outcomes(run["tests"])
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.items())
    blocks = [
        "## Bias and variance",
        f"{outcomes or 'No guard ran'}, with `--bv-seed={run['seed']}`.",
    ]
    remarks = list(map(_format_code, run["remarks"]))
    rows = summary_rows.build_run_rows(tests)
    header = ["verdict", "test", "loss", "guard", "result"]
    table_lines = _format_table([header, *map(_build_summary_cells, rows)]).split("\n")
    list_items = [f"- {item}" for item in verdicts.explain_statuses(row.verdict for row in rows)]
    for call_names, note in summary.collect_notes(tests):
        list_items.append(f"- {_format_code(call_names)}: {_format_code(note)}")
    failed_tests = tests[: outcome_counts["failed"]]
    failure_sections = [
        "\n\n".join(_iter_failure_blocks(test)) for test in failed_tests[:_MAX_DETAILED_FAILURES]
    ]

    shown_remarks, shown_items, shown_sections, shown_lines = _truncate_parts(
        [remarks, list_items, failure_sections, table_lines]
    )
    blocks += shown_remarks
    shown_row_count = max(len(shown_lines) - _TABLE_HEADER_LINE_COUNT, 0)
    if shown_row_count:
        blocks.append("\n".join(shown_lines))
    if shown_items:
        blocks.append("\n".join(shown_items))
    omitted_counts = {
        "table rows": len(rows) - shown_row_count,
        "notes": len(remarks) + len(list_items) - len(shown_remarks) - len(shown_items),
    }
    omissions = [f"{count:,} more {noun}" for noun, count in omitted_counts.items() if count]
    if omissions:
        blocks.append(f"{' and '.join(omissions)} don't fit here. The JSON report has them all.")
    blocks += shown_sections
    if len(failed_tests) > len(shown_sections):
        omitted_count = len(failed_tests) - len(shown_sections)
        blocks.append(f"pytest's output has the detail of {omitted_count:,} more.")
    return "\n\n".join(blocks) + "\n"


def _truncate_parts(parts: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Return the leading items of each of ``parts``, such that all fit in `_MAX_CONTENT_BYTES`.

    Each part gets an equal share of the limit, and what a part doesn't need goes to larger ones.
    """
    # Each item is followed by at most two newlines.
    end_offsets = [list(accumulate(len(item.encode()) + 2 for item in part)) for part in parts]
    truncated_parts = list(parts)
    free_bytes = _MAX_CONTENT_BYTES
    order = sorted(range(len(parts)), key=lambda index: end_offsets[index][-1:])
    for rank, index in enumerate(order):
        item_count = bisect_right(end_offsets[index], free_bytes // (len(parts) - rank))
        truncated_parts[index] = parts[index][:item_count]
        if item_count:
            free_bytes -= end_offsets[index][item_count - 1]
    return truncated_parts


def _format_code(content: str) -> str:
    """Wrap non-empty ``content`` in a code span, where nothing is markup, a link or a mention."""
    if not content:
        return ""
    content = escape_control_characters(content)
    if "`" not in content:
        return f"`{content}`"
    delimiter = "`" * (1 + max(map(len, re.findall("`+", content))))
    return f"{delimiter} {content} {delimiter}"


def _format_table(rows: Sequence[Sequence[str]]) -> str:
    """Format ``rows`` as a Markdown table whose header is the first row."""
    header, *body = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    delimiter_row = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, delimiter_row, *body))


def _build_summary_cells(row: summary_rows.SummaryRow) -> list[str]:
    """Return the verdict, test, loss, guard and result of ``row``, with a failure in bold."""
    test_id = "::".join(filter(None, [row.module, row.name]))
    verdict = f"**{row.verdict}**" if row.is_failure else row.verdict
    result = row.finding or row.term_phrase
    return [verdict, *map(_format_code, (test_id, row.loss, row.guard, result))]


def _iter_failure_blocks(test: TestRecord) -> Iterator[str]:
    """Yield the Markdown blocks of a failed ``test``: a heading, its message and its results."""
    yield f"### Failed: {_format_code(test['test'])}"
    if test["message"]:
        yield _format_code(test["message"].partition("\n")[0])
    for heading, record in summary.iter_named_results(test["results"]):
        if heading:
            yield f"**{_format_code(heading)}**"
        yield from _iter_result_blocks(record)


def _iter_result_blocks(record: Record) -> Iterator[str]:
    """Yield the table for the kind of ``record``, then the blocks of its decomposition."""
    if record["kind"] == "curve":
        rows = tables.build_curve_table(record)
        yield _format_table([[_format_code(value), *cells] for value, *cells in rows])
    elif record["kind"] == "comparison":
        yield _format_table(tables.build_comparison_table(record))
    elif record["kind"] == "variance_sources":
        yield _format_table(tables.build_source_table(record))
    elif record["kind"] == "diversity":
        yield _format_table(tables.build_diversity_table(record))
    decomposition = get_guarded_decomposition(record)
    if decomposition is not None:
        yield from _iter_decomposition_blocks(decomposition)


def _iter_decomposition_blocks(record: DecompositionRecord) -> Iterator[str]:
    """Yield the term table of ``record``, its checks on subsets, its diagnosis and its setup."""
    yield _format_table(tables.build_decomposition_table(record))
    subset_checks = [check for check in verdicts.sort_by_severity(record["checks"]) if check["per"]]
    if subset_checks:
        yield _format_table(_build_subset_check_table(subset_checks, record))
    diagnosis = diagnose(record)
    if diagnosis.sentence:
        yield _format_code(diagnosis.sentence)
    setup = _format_code(result_text.format_setup(record))
    yield f"{setup}. {result_text.describe_interval_coverage(record)}"


def _build_subset_check_table(
    checks: Sequence[CheckRecord], record: DecompositionRecord
) -> tables.Table:
    """Build a row for each of the first `_MAX_SUBSET_CHECKS` ``checks``, and count the rest."""
    header = ["class or slice", "term", "estimate", "95% interval", "limit or change", "verdict"]
    rows = [header]
    total = get_total_estimate(record["terms"])
    for check in checks[:_MAX_SUBSET_CHECKS]:
        estimate = summary_rows.format_check_estimate(check, record)
        interval = summary_rows.get_check_interval(check, record)
        rows.append(
            [
                _format_code(verdicts.format_subset(check)),
                get_term_label(check["term"], record["terms"], record["split"]),
                estimate,
                format_interval(interval, total=total) if estimate else "",
                verdicts.format_threshold(check),
                verdicts.format_status(check),
            ]
        )
    if len(checks) > _MAX_SUBSET_CHECKS:
        empty_cells = [""] * (len(header) - 1)
        rows.append([f"{len(checks) - _MAX_SUBSET_CHECKS:,} more", *empty_cells])
    return rows
