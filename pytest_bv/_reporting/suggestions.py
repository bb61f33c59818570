"""The output of ``--bv-suggest``: markers whose limits let other seeds pass after few fits."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence

from .number_format import compute_display_bounds, get_total_estimate
from .records import DecompositionRecord, TestRecord, get_guarded_decomposition
from .summary import collect_checks

#: The minimum limit on the variance, as a multiple of its estimate.
_MIN_VARIANCE_MULTIPLE = 2
#: The minimum limit on the variance, as a fraction of the constant predictor's loss. It keeps the
#: limit of a model without variance above rounding error.
_MIN_RELATIVE_VARIANCE = 1e-12
#: The minimum margin above an estimate of the bias or the total, as a fraction of the total.
_MIN_MARGIN_FRACTION = 0.15
#: A limit on the bias is omitted from this fraction of the limit that the total's implies. The two
#: are then within the factor of 1.25 that a close pass allows.
_REDUNDANT_BIAS_FRACTION = 0.8
_BASELINE_SUGGESTION = (
    "# These limits catch only large changes. To catch small ones, add the marker",
    "# pytest.mark.bv_baseline, and record the baseline with: pytest --bv-update",
)


def suggest_markers(tests: Sequence[TestRecord]) -> list[str]:
    """Return lines to paste: for each of ``tests``, a marker per loss and term that it measured.

    A comment at the end suggests a baseline, unless every test has one.
    """
    lines = []
    lacks_baseline = False
    for test in tests:
        decompositions_by_loss = defaultdict[str, list[DecompositionRecord]](list)
        for decomposition in filter(None, map(get_guarded_decomposition, test["results"])):
            decompositions_by_loss[_format_loss_argument(decomposition)].append(decomposition)
        if not decompositions_by_loss:
            continue
        lines += ["", f"# {test['test']}"]
        for loss_argument, decompositions in decompositions_by_loss.items():
            for term in _select_terms(decompositions):
                lines.append(_format_marker(term, loss_argument, decompositions))
        if all(check["kind"] != "baseline" for check in collect_checks(test["results"])):
            lacks_baseline = True
    return [*lines, "", *_BASELINE_SUGGESTION] if lacks_baseline else lines


def _select_terms(decompositions: Sequence[DecompositionRecord]) -> list[str]:
    """Return the terms that all ``decompositions`` have, without a redundant bias."""
    terms = [
        term
        for term in ("bias", "variance", "total")
        if all(term in decomposition["terms"] for decomposition in decompositions)
    ]
    if "bias" in terms and all(map(_is_bias_limit_redundant, decompositions)):
        terms.remove("bias")
    return terms


def _is_bias_limit_redundant(decomposition: DecompositionRecord) -> bool:
    """Return whether the limit on the total already implies nearly the same limit on the bias."""
    noise = decomposition["terms"].get("noise")
    implied_limit = _compute_limit("total", decomposition) - (noise["estimate"] if noise else 0)
    bias_limit = _compute_limit("bias", decomposition)
    return math.isfinite(implied_limit) and bias_limit >= _REDUNDANT_BIAS_FRACTION * implied_limit


def _format_loss_argument(decomposition: DecompositionRecord) -> str:
    """Return a marker's ``, loss=...`` argument, or "" for a call's first loss, the default."""
    return "" if decomposition["first_loss"] else f", loss={json.dumps(decomposition['loss'])}"


def _format_marker(
    term: str, loss_argument: str, decompositions: Sequence[DecompositionRecord]
) -> str:
    """Format a marker on ``term`` that all ``decompositions`` pass, or a comment if none would.

    A marker applies to every call in its test, so the highest limit is used. The limit is relative
    unless a constant predictor has zero loss.
    """
    is_relative = all(decomposition["constant_loss"] > 0 for decomposition in decompositions)
    limit = max(
        _compute_limit(term, decomposition) / (decomposition["constant_loss"] if is_relative else 1)
        for decomposition in decompositions
    )
    if not math.isfinite(limit):
        reason = "a few fits dominate the estimate, so no limit would be steady"
        return f"# max_{term}{loss_argument}: {reason}"
    relative_argument = ", relative=True" if is_relative else ""
    return f"@pytest.mark.max_{term}({_round_up(limit):g}{relative_argument}{loss_argument})"


def _compute_limit(term: str, decomposition: DecompositionRecord) -> float:
    """Return a limit on ``term`` in the loss's units, or infinity if its interval is unbounded."""
    terms = decomposition["terms"]
    estimate = terms[term]["estimate"]
    high = compute_display_bounds(terms[term], get_total_estimate(terms)).high
    # Allow one margin of error for another seed's estimate, and one for that seed's upper bound.
    limit = high + 2 * (high - estimate)
    if term == "variance":
        rounding_floor = _MIN_RELATIVE_VARIANCE * decomposition["constant_loss"]
        return max(limit, _MIN_VARIANCE_MULTIPLE * estimate, rounding_floor)
    limit = max(limit, estimate + _MIN_MARGIN_FRACTION * terms["total"]["estimate"])
    if term == "bias":
        # The bias is the total minus the variance, so it inherits the variance's error.
        limit = max(limit, estimate + terms["variance"]["estimate"] / 2)
    return limit


def _round_up(value: float) -> float:
    """Round ``value`` up to two significant digits. A negative value gives zero."""
    if value <= 0:
        return 0.0
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / step) * step:.2g}")
