"""The tables of a result, as rows of text cells with the header first.

The terminal, the Markdown report and the HTML report each lay out the same rows.
"""

from collections.abc import Iterable, Mapping, Sequence

from . import verdicts
from .labels import get_term_label
from .number_format import APPROXIMATELY_ZERO, format_estimate, format_interval, get_total_estimate
from .records import (
    CheckRecord,
    ComparisonRecord,
    CurveRecord,
    DecompositionRecord,
    DiversityRecord,
    IntervalRecord,
    SourcesRecord,
    SubsetRecord,
)
from .text import escape_control_characters

type Table = list[list[str]]

#: A term below this fraction of the total is the rounding error of a subtraction from the total.
_ROUNDING_ERROR_FRACTION = 1e-12
#: The index of the "of total" column in a term table.
_FRACTION_COLUMN_INDEX = 3


def format_term_estimate(
    term: str, terms: Mapping[str, IntervalRecord], checks: Iterable[CheckRecord]
) -> str:
    """Format the estimate ``terms[term]``, with enough digits to compare it with its limits.

    The limits are those of the ``checks`` on ``term``. Without any, rounding error reads "≈0".
    """
    limits = verdicts.get_displayed_limits(check for check in checks if check["term"] == term)
    max_rounding_error = _ROUNDING_ERROR_FRACTION * get_total_estimate(terms)
    if not limits and 0 < terms[term]["estimate"] < max_rounding_error:
        return APPROXIMATELY_ZERO
    return format_estimate(terms[term], limits)


def build_term_table(
    terms: Mapping[str, IntervalRecord], split: str, checks: Sequence[CheckRecord] = ()
) -> Table:
    """Build a row for each of ``terms``: its label, estimate, interval and fraction of the total.

    ``split`` is the kind of decomposition, as in `LossRecord`. If there are ``checks``, a last
    column holds their verdicts.
    """
    header = ["", "estimate", "95% interval", "of total"]
    if checks:
        threshold_kinds = ("limit" if check["kind"] == "limit" else "change" for check in checks)
        header.append(" or ".join(dict.fromkeys(threshold_kinds)))
    rows = [header]
    total = get_total_estimate(terms)
    for term, interval in terms.items():
        # Unlike a variance, a variance effect can be negative. The bias then exceeds the total.
        signed = split == "effect" and term == "variance" and interval["estimate"] < 0
        row = [
            get_term_label(term, terms, split),
            format_estimate(interval, signed=True)
            if signed
            else format_term_estimate(term, terms, checks),
            format_interval(interval, signed, total),
            _format_fraction(interval["estimate"] / total) if total and term != "total" else "",
        ]
        if checks:
            row.append(_format_term_verdicts(term, checks))
        rows.append(row)
    return rows


def build_decomposition_table(record: DecompositionRecord) -> Table:
    """Build the term table of ``record`` for all measured rows, with the verdicts on them.

    The noise bound and each guarded churn or instability get a row too. The "of total" column is
    dropped if it is empty.
    """
    checks = [check for check in record["checks"] if not check["per"]]
    rows = build_term_table(record["terms"], record["split"], checks)
    reference = record["reference"]
    if reference is not None:
        estimate = format_term_estimate("noise", reference, checks)
        total = get_total_estimate(record["terms"])
        row = ["noise at most", estimate, format_interval(reference["noise"], total=total), ""]
        if checks:
            row.append(_format_term_verdicts("noise", checks))
        rows.append(row)
    for check in checks:
        if "figure" in check:
            estimate = format_estimate(check["figure"], [check["limit"]])
            interval = format_interval(check["figure"])
            rows.append([check["term"], estimate, interval, "", verdicts.format_verdict(check)])
    if not any(row[_FRACTION_COLUMN_INDEX] for row in rows[1:]):
        for row in rows:
            del row[_FRACTION_COLUMN_INDEX]
    return rows


def build_subset_table(
    subsets: Sequence[SubsetRecord], checks: Sequence[CheckRecord], split: str
) -> Table:
    """Build a row for each class or slice in ``subsets``: its size, terms and worst verdict."""
    terms = subsets[0]["terms"]
    rows = [[subsets[0]["per"], "rows", *_get_term_labels(terms, split), ""]]
    for subset in subsets:
        subset_checks = [
            check
            for check in verdicts.sort_by_severity(checks)
            if (check["per"], check["label"]) == (subset["per"], subset["label"])
        ]
        row = [escape_control_characters(subset["label"]), f"{subset['n_rows']:,}"]
        total = get_total_estimate(subset["terms"])
        for term in terms:
            estimate = format_term_estimate(term, subset["terms"], subset_checks)
            row.append(f"{estimate} ({format_interval(subset['terms'][term], total=total)})")
        row.append(verdicts.format_status(subset_checks[0]) if subset_checks else "")
        rows.append(row)
    return rows


def build_comparison_table(record: ComparisonRecord) -> Table:
    """Build a row for each compared term: both models' estimates, and their difference."""
    candidate_terms = record["candidate"]["terms"]
    incumbent_terms = record["incumbent"]["terms"]
    rows = [["", "candidate", "incumbent", "difference", "95% interval"]]
    for term, difference in record["differences"].items():
        rows.append(
            [
                get_term_label(term, candidate_terms, record["candidate"]["split"]),
                format_estimate(candidate_terms[term]),
                format_estimate(incumbent_terms[term]),
                format_estimate(difference, signed=True),
                format_interval(difference, signed=True, total=get_total_estimate(candidate_terms)),
            ]
        )
    return rows


def build_curve_table(record: CurveRecord) -> Table:
    """Build a row of terms for each parameter value, and mark the one with the lowest total."""
    rows = [[record["parameter"], *_get_term_labels(record["terms"][0], record["split"]), ""]]
    for index, (value, terms) in enumerate(zip(record["values"], record["terms"], strict=True)):
        total = get_total_estimate(terms)
        cells = [
            f"{format_estimate(interval)} ({format_interval(interval, total=total)})"
            for interval in terms.values()
        ]
        rows.append([value, *cells, "best" if index == record["best"] else ""])
    return rows


def build_diversity_table(record: DiversityRecord) -> Table:
    """Build the terms of an ensemble as a sum: bias + variance − diversity + noise = total."""
    term_labels = {
        "member_bias": f"  members' {get_term_label('bias', record['terms'])}",
        "member_variance": "+ members' variance",
        "diversity": "− diversity effect" if record["by_effect"] else "− diversity",
        "noise": "+ noise",
        "total": "= total",
    }
    rows = [["", "estimate", "95% interval"]]
    total = get_total_estimate(record["terms"])
    for term, interval in record["terms"].items():
        signed = term == "diversity" and record["by_effect"]
        estimate = format_estimate(interval, signed=signed)
        rows.append([term_labels[term], estimate, format_interval(interval, signed, total)])
    return rows


def build_source_table(record: SourcesRecord) -> Table:
    """Build a row for each source of variance in ``record``: the data and the seed."""
    total = get_total_estimate(record["decomposition"]["terms"])
    rows = [["variance from", "estimate", "95% interval"]]
    for source, interval in record["sources"].items():
        rows.append([source, format_estimate(interval), format_interval(interval, total=total)])
    return rows


def _get_term_labels(terms: Mapping[str, IntervalRecord], split: str) -> list[str]:
    return [get_term_label(term, terms, split) for term in terms]


def _format_fraction(fraction: float) -> str:
    """Format ``fraction`` as a percentage, with a decimal near 0% or 100%; "" outside [0, 1]."""
    if not 0 <= fraction <= 1:
        return ""
    return f"{fraction:.1%}" if min(fraction, 1 - fraction) < 0.01 else f"{fraction:.0%}"


def _format_term_verdicts(term: str, checks: Iterable[CheckRecord]) -> str:
    """Join the verdicts of the ``checks`` on ``term`` into one cell."""
    return "; ".join(verdicts.format_verdict(check) for check in checks if check["term"] == term)
