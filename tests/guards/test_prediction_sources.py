"""The ``source`` of precomputed predictions determines their bounds and their verdicts."""

import numpy as np
import pytest

from pytest_bv import BVError, decompose_predictions

Y = np.random.default_rng(0).normal(size=100)


def predict_out_of_fold_means(repeat_count):
    """Predict each fold of `Y` by the mean of the other four, whose variance is var(y) / 80."""
    rng = np.random.default_rng(1)
    predictions = np.empty((repeat_count, len(Y)))
    for repeat in predictions:
        for fold in np.split(rng.permutation(len(Y)), 5):
            repeat[fold] = np.delete(Y, fold).mean()
    return predictions


def test_cross_validation_brackets_the_variance_of_a_mean():
    predictions = predict_out_of_fold_means(200)
    true_variance = Y.var(ddof=1) / 80
    naive = decompose_predictions(predictions, Y)
    result = decompose_predictions(predictions, Y, source="cross_validation", slices=Y > 0)
    assert naive.interval("variance")[1] < true_variance / 4
    for terms in (result, *result.by_slice.values()):
        low, high = terms.interval("variance")
        # The other folds are 80 of 99 rows, and not quite four fifths of them.
        assert low < true_variance / 4 < 5 * (1 - 80 / 99) * true_variance < high
        assert terms.variance == pytest.approx(true_variance, rel=0.15)
        assert terms.bias + terms.variance == pytest.approx(terms.total)
    assert result.total == naive.total
    assert result.pointwise.variance.mean() == pytest.approx(result.variance)
    with pytest.raises(BVError, match="Maybe you meant 'cross_validation'"):
        decompose_predictions(predictions, Y, source="cross-validation")


def test_verdicts_depend_on_the_prediction_source(project):
    project.write_module("""
        predictions = y + np.random.default_rng(0).normal(size=(30, len(y)))

        def check_predictions(bv, source):
            bv.check(pytest_bv.decompose_predictions(predictions, y, source=source))

        @pytest.mark.parametrize("source", [None, "independent", "cross_validation", "seeds"])
        class TestIt:
            @pytest.mark.max_variance(0.5)
            def test_low(self, bv, source): check_predictions(bv, source)
            @pytest.mark.max_variance(3)
            def test_middle(self, bv, source): check_predictions(bv, source)
            @pytest.mark.max_variance(8)
            def test_high(self, bv, source): check_predictions(bv, source)
            @pytest.mark.max_total(2)
            def test_total(self, bv, source): check_predictions(bv, source)
    """)
    assert project.collect_failures(passed=7) == {
        **{f"test_{limit}[None]": "BVError" for limit in ("low", "middle", "high")},
        **{
            f"test_low[{source}]": "LimitExceeded"
            for source in ("independent", "cross_validation", "seeds")
        },
        "test_middle[cross_validation]": "Unresolved",
        "test_middle[seeds]": "Unresolved",
        "test_high[seeds]": "Unresolved",
    }
