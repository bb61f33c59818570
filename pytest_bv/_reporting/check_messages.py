"""The message of a check: what was found and, if the check is unresolved, what to do about it.

An advice is one sentence and comes last, so that a failure report can omit its repetitions.
"""

import math
from typing import assert_never

from .._checks.advice import Advice, UnresolvedCause
from .._checks.check import Check
from .._checks.findings import (
    BaselineFinding,
    IncomparableBaseline,
    LimitFinding,
    MissingSubset,
    OutdatedEstimator,
    TermRecorded,
    UnmeasurableSubset,
    UnrecordedSubset,
)
from .._checks.labels import SubsetDescriptor, TermDescriptor, format_label
from . import labels
from .number_format import format_estimate, format_limit, format_number, format_term
from .records import build_interval_record

UPDATE_COMMAND = "pytest --bv-update"
_UPDATE_HINT = f"If that is meant, run {UPDATE_COMMAND}"


def format_check_message(check: Check) -> str:
    """Return the sentence that explains the status of ``check``."""
    finding = check.finding
    match finding:
        case LimitFinding():
            return _format_limit_finding(check, finding)
        case UnmeasurableSubset() | UnrecordedSubset() | MissingSubset():
            return _format_unmeasured_subset(check, finding)
        case TermRecorded():
            return "recorded"
        case BaselineFinding():
            message = _format_baseline_finding(check, finding)
        case IncomparableBaseline():
            message = (
                f"not comparable with the baseline: the {finding.setting} was "
                f"{finding.recorded_value} and is now {finding.current_value}. {_UPDATE_HINT}"
            )
        case OutdatedEstimator():
            message = format_outdated_estimator(finding)
        case _:
            assert_never(finding)
    if check.subset is None:
        return message
    return f"in {_describe_subset(check.subset)}, {message}"


def format_outdated_estimator(finding: OutdatedEstimator) -> str:
    """Return the request to record again a baseline from version 0.1.0."""
    return (
        f"The baseline's {describe_term(finding.term)} is from pytest-bv 0.1, whose method differs "
        "for this model, so its change says nothing of the model. "
        f"Record it again: {UPDATE_COMMAND}."
    )


def describe_term(term: TermDescriptor) -> str:
    """Return the display name of ``term``, such as "bias² + noise"."""
    return labels.get_term_label(term.name, term.measured_terms, term.split)


def _describe_subset(subset: SubsetDescriptor) -> str:
    """Return text such as "slice 'north' (15 rows)"."""
    return labels.format_subset(subset.per, subset.label, subset.row_count)


def _format_limit_finding(check: Check, finding: LimitFinding) -> str:
    """Return text such as "variance 49 is under max_variance(60)", with any advice."""
    assert check.estimate is not None
    assert check.limit is not None
    name = "the bound on noise" if finding.is_noise_bound else describe_term(finding.term)
    figure = build_interval_record(check.estimate, *finding.interval)
    subject = f"{name} {format_estimate(figure, [check.limit])}"
    if check.subset is not None:
        subject += f" of {_describe_subset(check.subset)}"
    limit = check.marker
    if finding.is_relative:
        limit += f", which is {format_limit(check.limit, check.estimate)}"
    is_over = check.estimate > check.limit
    statement = f"{subject} is {'over' if is_over else 'under'} {limit}"

    if finding.advice is None:
        return f"{statement} (close)" if check.status == "close" else statement
    if is_over:
        extent = f"as low as {format_number(finding.bounds.low, 3)}"
    else:
        bounds = finding.bounds.widen_for_display(check.estimate, finding.term.total)
        extent = f"as high as {_format_upper_bound(bounds.high, 3)}"
    advice = _format_advice(finding.advice, zero_remedy="set a limit above that")
    return f"{statement}, but after {finding.fit_count} fits it could be {extent}. {advice}"


def _format_baseline_finding(check: Check, finding: BaselineFinding) -> str:
    """Return text such as "total 3030 is within bv_baseline(rel=0.1) of its baseline of 3020"."""
    assert check.estimate is not None
    assert check.baseline is not None
    figure = build_interval_record(check.estimate, *finding.interval)
    subject = f"{describe_term(finding.term)} {format_estimate(figure, [check.limit])}"
    baseline = f"its baseline of {format_term(check.baseline, 3)}"

    if finding.advice is not None:
        bounds = finding.change_bounds.widen_for_display(check.estimate, finding.term.total)
        max_increase = _format_upper_bound(bounds.high, 2)
        advice = _format_advice(finding.advice, zero_remedy="give bv_baseline an abs=")
        return f"{subject} could be as much as {max_increase} over {baseline}. {advice}"
    if check.status == "failed":
        return f"{subject} is over {baseline} by more than {check.marker} allows. {_UPDATE_HINT}"
    if check.status == "close":
        return f"{subject} is not clearly over {baseline} by more than {check.marker} allows"
    return f"{subject} is within {check.marker} of {baseline}"


def _format_upper_bound(bound: float, digit_count: int) -> str:
    return "∞" if bound == math.inf else format_number(bound, digit_count)


def _format_unmeasured_subset(
    check: Check, finding: UnmeasurableSubset | UnrecordedSubset | MissingSubset
) -> str:
    """Return why the class or slice of ``check`` has no estimate, and the remedy."""
    subset = check.subset
    assert subset is not None
    if isinstance(finding, UnrecordedSubset):
        return (
            f"there is no baseline for {_describe_subset(subset)}. "
            f"To record one, run {UPDATE_COMMAND}"
        )
    if isinstance(finding, MissingSubset):
        return (
            f"{subset.per} {subset.label} is in the baseline, and has no measured row. "
            f"{_UPDATE_HINT}"
        )
    reason = "labels on which the loss is undefined" if subset.row_count else "no measured row"
    return (
        f"{subset.per} {format_label(subset.label, quote=True)} has {reason}, so {check.marker} "
        "can't be checked on it. To leave it out, give the marker min_rows=1"
    )


def _format_advice(advice: Advice, zero_remedy: str) -> str:
    """Return the remedy for an unresolved check. ``zero_remedy`` is for a threshold of 0."""
    match advice.cause:
        case UnresolvedCause.HIDDEN_VARIANCE:
            return (
                "More fits will not narrow the interval, because fits that share training rows "
                "hide an unknown amount of variance."
            )
        case UnresolvedCause.TEST_SET_SAMPLING:
            return (
                "Raising max_fits will not narrow the interval, because test-set sampling error "
                "dominates: add test rows or raise n_test."
            )
        case UnresolvedCause.ZERO_THRESHOLD:
            return f"No number of fits shows that it is exactly 0: {zero_remedy}."
        case UnresolvedCause.TOO_FEW_FITS:
            return (
                f"About {advice.required_fit_count} fits would settle it "
                "(max_fits, --bv-max-fits), or a looser limit."
            )
        case UnresolvedCause.NEAR_THRESHOLD:
            return "Unless the estimate moves, no practical number of fits would settle it: loosen the limit."
        case UnresolvedCause.OUTLIER_FITS:
            fit_count = advice.required_fit_count
            remedy = "loosen the limit" if fit_count is None else f"set max_fits={fit_count}"
            return (
                "A few fits are outliers, as when they diverge or lack a rare category: regularize "
                f"the model, pool such categories, or {remedy}."
            )
        case UnresolvedCause.IMPRECISE_BASELINE:
            return "The baseline is too imprecise: record it with more fits, or raise rel or abs."
        case _:
            assert_never(advice.cause)
