"""The diagnosis of which term limits a model, or has increased since its baseline."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import decompose, problems
from pytest_bv._reporting.diagnosis import diagnose

from ..simulation.diagnosis import DIAGNOSIS_CASES, diagnose_limiting_term
from .builders import make_interval


def make_record(terms, best_loss=None, reference_loss=None, checks=()):
    """Return a partial record. Each term, and ``reference_loss``, is ``(estimate, low, high)``."""
    return {
        "terms": {term: make_interval(*values) for term, values in terms.items()},
        "best_loss": best_loss,
        "best_loss_name": "noise",
        "reference": reference_loss and {"best_loss": make_interval(*reference_loss)},
        "checks": checks,
        "split": "exact",
    }


def make_baseline_check(term, change, slice_label=None, status="failed"):
    return {
        "kind": "baseline",
        "term": term,
        "change": change,
        "status": status,
        "per": "slice" if slice_label else None,
        "label": slice_label,
    }


@pytest.mark.parametrize(
    "name", ["a line on a sine", "a deep tree on a sine", "a line on a line", "logistic regression"]
)
def test_limiting_term_is_identified_with_known_truth(name):
    expected = DIAGNOSIS_CASES[name].limiting_term
    assert diagnose_limiting_term(name, "truth=", seed=0, fits=100) == expected


@pytest.mark.parametrize(
    ("model", "problem", "expected_prefix"),
    [
        (Ridge(), problems.sine(), "Limited by bias"),
        (DecisionTreeRegressor(), problems.sine(), "Limited by variance"),
        (Ridge(), problems.linear(300), "Near the best achievable, the noise"),
        (LogisticRegression(), problems.logistic(500), "Near the best achievable, the Bayes error"),
    ],
)
def test_printed_result_ends_with_diagnosis(model, problem, expected_prefix):
    assert repr(decompose(model, problem, fits=20)).splitlines()[-1].startswith(expected_prefix)


def test_bias_is_diagnosed_only_when_noise_is_bounded():
    X, y, _ = problems.sine().sample(np.random.default_rng(0), 500)
    assert "bias or noise" in repr(decompose(Ridge(), X, y, fits=20))
    assert "Limited by bias" in repr(decompose(Ridge(), X, y, fits=20, noise="estimate"))


def test_bayes_error_is_not_diagnosed_as_bias():
    X, y, _ = problems.logistic(strength=1).sample(np.random.default_rng(0), 3000)
    result = decompose(LogisticRegression(), X, y, noise="estimate", fits=22)
    assert result.bias - result.noise_bound > 3 * result.variance
    assert "no reference learner clearly does much better" in repr(result)


@pytest.mark.parametrize(
    ("variance", "options", "expected_term", "expected_text"),
    [
        ((0.1, 0.002, 0.213), {}, None, "can't tell how much of the total is variance"),
        ((0.05, 0.04, 0.07), {}, None, "Variance is 40% to 70% of the total. The rest is bias or"),
        ((0.1, 0.08, None), {}, "variance", "Limited by variance: regularize"),
        ((0.01, 0.008, 0.012), {"reference_loss": (0.01, 0.009, 0.011)}, "bias", "Limited by bias"),
        ((0.01, 0.008, 0.012), {"reference_loss": (0.02, 0.01, 0.04)}, None, "learner does better"),
        (
            (0.04, 0.03, 0.05),
            {"reference_loss": (0.045, 0.04, 0.05)},
            "variance",
            "beside a reference",
        ),
        (
            (0.01, 0.008, 0.012),
            {"reference_loss": (0.01, 0.001, None)},
            None,
            "no reference learner",
        ),
        ((0.1, 0.002, 0.213), {"best_loss": 0.01}, None, "Neither bias nor variance clearly leads"),
        ((0.03, 0.02, 0.04), {"best_loss": 0.8}, None, "can't tell whether the total is near"),
        ((0.03, 0.02, 0.04), {"best_loss": 1.1}, "noise", "Near the best achievable"),
    ],
)
def test_diagnosis_claims_only_what_intervals_support(
    variance, options, expected_term, expected_text
):
    bias = (0.05, 0.04, 0.06)
    noise = options.get("best_loss", 0)
    total = [
        np.inf if variance_value is None else bias_value + variance_value + noise
        for bias_value, variance_value in zip(bias, variance, strict=True)
    ]
    terms = {"bias": bias, "variance": variance, "total": total}
    if noise:
        terms["noise"] = (noise, noise, noise)
    diagnosis = diagnose(make_record(terms, **options))
    assert diagnosis.term == expected_term
    assert expected_text in diagnosis.sentence


@pytest.mark.parametrize(
    ("checks", "expected_text"),
    [
        (
            [
                make_baseline_check("total", 0.5),
                make_baseline_check("bias", 0.3),
                make_baseline_check("variance", 0.4, status="passed"),
            ],
            "bias² + noise has risen by 0.3. Likely causes: the labels are noisier, a feature was",
        ),
        (
            [
                make_baseline_check("bias", 0.1),
                make_baseline_check("bias", 0.2, "north"),
                make_baseline_check("bias", 0.8, "south"),
            ],
            "bias² + noise has risen by 0.1, and slice south has worsened most.",
        ),
        ([make_baseline_check("total", 0.8, "south")], "total has risen by 0.8 in slice south."),
    ],
)
def test_baseline_failure_names_increased_term_instead_of_largest(checks, expected_text):
    terms = {"bias": (1, 0.9, 1.1), "variance": (5, 4, 6), "total": (6, 5, 7)}
    diagnosis = diagnose(make_record(terms, checks=checks))
    assert diagnosis.sentence.startswith(f"Since the baseline, {expected_text}")
