"""The diagnosis of which term limits a model. It claims only what the terms' intervals support."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .._statistics.estimates import Interval
from .labels import get_term_label
from .number_format import format_estimate, format_number
from .records import CheckRecord, DecompositionRecord, IntervalRecord

#: How to lower each term.
REMEDIES = {
    "variance": "regularize or simplify the model, bag it, or add data",
    "bias": "use a more flexible model, regularize less, or add features",
    "noise": "improve the labels or add features, since no model can do it",
}
#: The likely causes of an increase in each term, worded as facts so that none reads as a remedy.
_INCREASE_CAUSES = {
    "variance": "the training data has shrunk, regularization is weaker, or the model is more complex",
    "bias": "a feature was lost or changed, regularization is stronger, or the model is simpler",
    "noise": "the labels are noisier",
    "total": "the data, the features or the model changed",
}
#: A total counts as near the best achievable loss if it exceeds it by at most this fraction.
_NEAR_BEST_FRACTION = 0.1


class Diagnosis(NamedTuple):
    """A ``sentence`` for the user, and the ``term`` that it gives advice on, if there is one."""

    term: str | None
    sentence: str


def diagnose(record: DecompositionRecord) -> Diagnosis:
    """Name the term that limits the model of ``record`` or, if a baseline failed, that increased.

    The sentence is empty for a record without both a bias and a total.
    """
    baseline_failures = [
        check
        for check in record["checks"]
        if check["status"] == "failed" and check["change"] is not None
    ]
    if baseline_failures:
        return _diagnose_baseline_failure(baseline_failures, record)
    terms = record["terms"]
    if "total" not in terms or "bias" not in terms:
        return Diagnosis(None, "")
    if terms["total"]["estimate"] <= 0:
        return Diagnosis(None, "The model makes no error on these rows.")
    if record["best_loss"] is None:
        return _diagnose_with_unknown_noise(record)
    return _diagnose_with_known_noise(record, record["best_loss"])


def _diagnose_with_known_noise(record: DecompositionRecord, best_loss: float) -> Diagnosis:
    """Compare the total with ``best_loss`` and, if it is clearly higher, bias with variance."""
    terms = record["terms"]
    # Under 0-1 loss even the Bayes classifier has a bias: the Bayes error minus the noise.
    irreducible_bias = best_loss - terms["noise"]["estimate"]
    bias = _compute_excess(terms["bias"], irreducible_bias)
    variance = _compute_excess(terms["variance"])
    # The total's interval may include the sampling error of the noise, which the intervals of bias
    # and variance don't. So intersect it with the interval of their sum.
    total = _compute_excess(terms["total"], best_loss)
    sum_low = _compute_excess(terms["bias"], irreducible_bias - variance.low).low
    sum_high = _compute_excess(terms["bias"], irreducible_bias - variance.high).high

    best_loss_text = f"the {record['best_loss_name']} of {format_number(best_loss, 3)}"
    if min(total.high, sum_high) <= _NEAR_BEST_FRACTION * best_loss:
        return _recommend_remedy("noise", f"Near the best achievable, {best_loss_text}")
    if max(total.low, sum_low) <= _NEAR_BEST_FRACTION * best_loss:
        return Diagnosis(None, f"The fits can't tell whether the total is near {best_loss_text}.")
    if variance.low > bias.high:
        return _recommend_remedy("variance", "Limited by variance")
    if bias.low > variance.high:
        return _recommend_remedy("bias", "Limited by bias")
    return Diagnosis(
        None, f"The total is over {best_loss_text}. Neither bias nor variance clearly leads."
    )


def _diagnose_with_unknown_noise(record: DecompositionRecord) -> Diagnosis:
    """Diagnose a record whose bias term includes the noise, and so only bounds the true bias.

    The bias is named only if a reference learner shows that the noise is much smaller.
    """
    terms = record["terms"]
    bias = _compute_excess(terms["bias"])
    variance = _compute_excess(terms["variance"])
    total = _compute_excess(terms["total"])
    if variance.low > bias.high:
        return _recommend_remedy("variance", "Limited by variance")
    if variance.high >= terms["total"]["estimate"]:
        return Diagnosis(None, "The fits can't tell how much of the total is variance.")

    variance_sentence = _describe_variance_fraction(variance, terms["total"]["estimate"])
    if record["reference"] is None:
        conclusion = "The rest is bias or noise, which these labels can't tell apart."
        return Diagnosis(None, f"{variance_sentence} {conclusion}")
    reference_interval = record["reference"]["best_loss"]
    reference_loss = _compute_excess(reference_interval)
    if total.low <= (1 + _NEAR_BEST_FRACTION) * reference_loss.high:
        conclusion = "The rest is bias or noise, and no reference learner clearly does much better."
        return Diagnosis(None, f"{variance_sentence} {conclusion}")
    if bias.low - reference_loss.high > variance.high:
        return _recommend_remedy("bias", "Limited by bias")
    # Both models may share a bias that the labels don't reveal, so this claim concerns only the
    # difference between their losses.
    if variance.low > bias.high - reference_loss.low:
        reference = f"a reference learner that reaches {reference_interval['estimate']:.3g}"
        return _recommend_remedy("variance", f"Limited by variance, beside {reference}")
    conclusion = f"A reference learner does better, at {format_estimate(reference_interval)}."
    return Diagnosis(None, f"{variance_sentence} {conclusion}")


def _diagnose_baseline_failure(
    failures: Sequence[CheckRecord], record: DecompositionRecord
) -> Diagnosis:
    """Name the term among ``failures`` that increased most, which needn't be the largest term."""
    # The total is the sum of the other terms, so it is named only if none of them failed. A failure
    # on all rows takes precedence over one in a class or slice.
    main_failure = max(
        failures, key=lambda check: (check["term"] != "total", not check["per"], _get_change(check))
    )
    term = main_failure["term"]
    term_label = term
    causes = _INCREASE_CAUSES.get(term, _INCREASE_CAUSES["variance"])
    if term == "bias" and "noise" not in record["terms"]:
        term_label = get_term_label(term, record["terms"], record["split"])
        causes = f"{_INCREASE_CAUSES['noise']}, {causes}"

    increase = format_number(float(f"{_get_change(main_failure):.2g}"))
    sentence = f"Since the baseline, {term_label} has risen by {increase}"
    subset_failures = [check for check in failures if check["per"]]
    if main_failure["per"]:
        sentence += f" in {main_failure['per']} {main_failure['label']}"
    elif subset_failures:
        worst_failure = max(subset_failures, key=_get_change)
        sentence += f", and {worst_failure['per']} {worst_failure['label']} has worsened most"
    return Diagnosis(term, f"{sentence}. Likely causes: {causes}.")


def _get_change(check: CheckRecord) -> float:
    return check["change"] or 0


def _compute_excess(interval: IntervalRecord, offset: float = 0.0) -> Interval:
    """Return the bounds of ``interval`` minus ``offset``, clipped at zero."""
    low = interval["low"] or 0.0
    high = math.inf if interval["high"] is None else interval["high"]
    return Interval(max(low - offset, 0), max(high - offset, 0))


def _recommend_remedy(term: str, finding: str) -> Diagnosis:
    """Build the diagnosis that states ``finding``, followed by the remedy for ``term``."""
    return Diagnosis(term, f"{finding}: {REMEDIES[term]}.")


def _describe_variance_fraction(variance: Interval, total: float) -> str:
    """Return a sentence that gives the bounds on ``variance`` as percentages of ``total``."""
    low, high = (f"{bound / total:.0%}" for bound in variance)
    percentages = low if low == high else f"{low} to {high}"
    return f"Variance is {percentages} of the total."
