"""The defaults, validation and text of each marker's arguments."""

import pytest

from pytest_bv import BVError
from pytest_bv._guards.markers import BaselineMarker, LimitMarker, StabilityMarker


@pytest.mark.parametrize(
    ("marker", "text"),
    [
        (LimitMarker("variance", 0.5), "max_variance(0.5)"),
        (
            LimitMarker("noise", 2, relative=True, per="slice", min_rows=1, loss="brier"),
            "max_noise(2, relative=True, per='slice', min_rows=1, loss='brier')",
        ),
        (StabilityMarker.from_max_churn(0.99, per="class"), "max_churn(0.99, per='class')"),
        (StabilityMarker.from_max_instability(2), "max_instability(2)"),
        (StabilityMarker.from_max_instability(2, quantile=0.5), "max_instability(2, quantile=0.5)"),
        (BaselineMarker(), "bv_baseline()"),
        (BaselineMarker(rel=0.1), "bv_baseline(rel=0.1)"),
        (
            BaselineMarker({"total": 0.02, "variance": 0.5}, {"bias": 3}),
            "bv_baseline(rel={'variance': 0.5, 'total': 0.02}, abs={'bias': 3})",
        ),
        (BaselineMarker(0, 0.5, loss="my_scorer"), "bv_baseline(rel=0, abs=0.5, loss='my_scorer')"),
    ],
)
def test_marker_is_formatted_as_it_is_written(marker, text):
    assert str(marker) == text


@pytest.mark.parametrize(
    ("create_marker", "message"),
    [
        (lambda: LimitMarker("bias", 1, relative=1), "relative must be True or False"),
        (lambda: LimitMarker("bias", 1, per="row"), "per must be one of"),
        (lambda: LimitMarker("bias", 1, min_rows=5), "min_rows=5 .* needs per="),
        (lambda: LimitMarker("bias", 1, per="class", min_rows=0), "min_rows must be"),
        (lambda: LimitMarker("noise", 1, per="class"), "per='class' has no noise term"),
        (lambda: StabilityMarker.from_max_churn(1), "must be a fraction of the rows"),
        (lambda: BaselineMarker(rel=-1), "rel must be"),
        (lambda: BaselineMarker(rel={"total": "1%"}), r"rel\['total'\] must be"),
        (lambda: BaselineMarker(rel={"totl": 0.1}), "each key of rel must be"),
        (lambda: BaselineMarker(abs={"noise": 1}), "abs has a tolerance for 'noise', which terms"),
        (lambda: BaselineMarker(abs=-1), "abs must be"),
        (lambda: BaselineMarker(terms=()), "terms must name one or more"),
        (lambda: BaselineMarker(terms=3), "terms must name one or more"),
    ],
)
def test_invalid_argument_is_rejected(create_marker, message):
    with pytest.raises(BVError, match=message):
        create_marker()


def test_only_the_default_terms_are_restricted_to_those_measured():
    assert BaselineMarker().restrict_default_terms(["total"]).terms == ("total",)
    explicit = BaselineMarker(terms=["total", "variance"])
    assert explicit.restrict_default_terms(["total"]).terms == ("variance", "total")
