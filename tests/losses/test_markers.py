"""Markers, baselines and reports under metrics and user-defined scorers."""

import json
from xml.etree import ElementTree

import pytest

MODULE_HEADER = """
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from pytest_bv.losses import Bregman, Pinball

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
y_continuous = X.sum(axis=1) + rng.normal(size=300)
y = (y_continuous > 0.5).astype(int)

def compute_miss_rate(y, predicted):
    return np.mean(y > predicted)

MISS_RATE = make_scorer(compute_miss_rate, greater_is_better=False)
"""


def get_failure_texts(run):
    """Return the failure text of each test in the pytest ``run``, by test name."""
    reports = run.reprec.getreports("pytest_runtest_logreport")
    return {report.head_line: report.longreprtext for report in reports if report.when == "call"}


def get_exception_types(run):
    """Return the name of the exception that failed each test in the pytest ``run``."""
    calls = run.reprec.getcalls("pytest_exception_interact")
    return {call.node.name: call.call.excinfo.typename for call in calls}


def test_each_marker_uses_its_own_loss(project):
    pytest.importorskip("jinja2")
    pytest.importorskip("matplotlib")
    project.write_module(
        MODULE_HEADER
        + """
@pytest.mark.max_total(0.4)
@pytest.mark.max_total(0.5, loss="roc_auc", relative=True, per="slice")
@pytest.mark.max_total(1, loss="absolute_error")
@pytest.mark.max_total(0.3, loss=MISS_RATE)
def test_passes(bv):
    result = bv(GaussianNB(), X, y, slices=X[:, 0] > 0)
    assert list(result.by_loss)[0] == "zero_one"
    assert set(result.by_loss) == {"zero_one", "roc_auc", "absolute_error", "compute_miss_rate"}

@pytest.mark.max_total(0.4)
@pytest.mark.max_total(0.02, loss="roc_auc")
def test_fails(bv):
    bv(GaussianNB(), X, y)

@pytest.mark.max_variance(1e-5, loss=Pinball(0.9))
def test_effect(bv):
    bv(LinearRegression(), X, y_continuous)

@pytest.mark.max_variance(1, loss="f1")
def test_no_variance(bv):
    bv(GaussianNB(), X, y)

@pytest.mark.max_noise(1, loss="roc_auc")
def test_no_noise(bv):
    bv(GaussianNB(), X, y)

@pytest.mark.max_total(1, loss="roc_auc", per="class")
def test_no_classes(bv):
    bv(GaussianNB(), X, y)

@pytest.mark.max_total(1, loss="roc_auc", per="slice")
def test_undefined(bv):
    bv(GaussianNB(), X, y, slices=np.where(y_continuous > 3, "positive", "mixed"))

@pytest.mark.max_total(1, loss="roc_acu")
def test_misspelled(bv):
    bv(GaussianNB(), X, y)

@pytest.mark.max_total(1, loss="f1")
def test_not_measured(bv):
    bv.check(pytest_bv.decompose(GaussianNB(), X, y, fits=10))

@pytest.mark.max_total(1e9)
def test_wrong_gradient(bv):
    loss = Bregman(np.square, lambda x: x, lambda u: u)
    bv.check(pytest_bv.decompose_predictions([y_continuous, y_continuous + 1], y_continuous, loss=loss))

def test_comparison_and_curve(bv):
    options = {"loss": ["f1", "roc_auc"], "fits": 10}
    bv.compare(GaussianNB(), LogisticRegression(), X, y, **options)
    bv.learning_curve(GaussianNB(), X, y, train_sizes=[0.5, 1.0], **options)
"""
    )
    reports = [f"--bv-report=out.{extension}" for extension in ("json", "md", "html")]
    run = project.run_pytest(*reports, "--junitxml=out.xml", "-o", "junit_family=xunit1")
    run.assert_outcomes(passed=2, failed=9)
    assert get_exception_types(run) == {
        "test_fails": "LimitExceeded",
        "test_effect": "LimitExceeded",
        "test_no_variance": "BVError",
        "test_no_noise": "BVError",
        "test_no_classes": "BVError",
        "test_undefined": "Unresolved",
        "test_misspelled": "BVError",
        "test_not_measured": "BVError",
        "test_wrong_gradient": "BVError",
    }
    failures = get_failure_texts(run)
    assert "is over max_total(0.02, loss='roc_auc')" in failures["test_fails"]
    assert "1 − roc_auc" in failures["test_fails"]
    assert "zero_one" not in failures["test_fails"]
    assert "variance effect" in failures["test_effect"]
    assert "max_churn" in failures["test_no_variance"]
    assert "Only an exact loss has one" in failures["test_no_noise"]
    assert "not a scorer" in failures["test_no_classes"]
    assert (
        "slice 'positive' has labels on which the loss is undefined" in failures["test_undefined"]
    )
    assert "The loss 'roc_auc' is undefined on the labels of slice" in failures["test_undefined"]
    assert "Maybe you meant 'roc_auc'" in failures["test_misspelled"]
    assert "gradient is not the derivative" in failures["test_wrong_gradient"]
    assert "The result has no loss 'f1'" in failures["test_not_measured"]

    tests = json.loads((project.path / "out.json").read_text("utf-8"))["tests"]
    results = next(test["results"] for test in tests if test["test"].endswith("test_passes"))
    summaries = {
        result["loss"]: (result["split"], result["first_loss"], len(result["checks"]))
        for result in results
    }
    assert summaries == {
        "zero_one": ("exact", True, 1),
        "roc_auc": ("total", False, 1),
        "absolute_error": ("effect", False, 1),
        "compute_miss_rate": ("total", False, 1),
    }
    for extension in ("md", "html"):
        report_text = (project.path / f"out.{extension}").read_text("utf-8")
        assert "1 − roc_auc" in report_text
        assert "variance effect" in report_text
    detail = (project.path / "out.md").read_text("utf-8").partition("::test_fails`\n")[2]
    assert detail.index("**`1 − roc_auc`**") < detail.index("**`zero_one`**")
    case = ElementTree.parse(project.path / "out.xml").find(".//*[@name='test_passes']")
    names = {element.get("name") for element in case.iter("property")}
    assert {"bv.total", "bv.absolute_error.variance", "bv.compute_miss_rate.total"} <= names


def test_recall_baseline_detects_threshold_change_that_accuracy_accepts(project):
    def write_test(threshold, extra_marker=""):
        project.write_module(
            MODULE_HEADER
            + f"""
{extra_marker}
@pytest.mark.bv_baseline(terms="total")
@pytest.mark.bv_baseline(loss="recall")
def test_model(bv):
    model = FixedThresholdClassifier(GaussianNB(), threshold={threshold})
    bv(model, X, y, fits=40)
"""
        )

    write_test(0.3)
    project.run_pytest("--bv-update").assert_outcomes(passed=1)
    project.run_pytest().assert_outcomes(passed=1)
    write_test(0.5)
    run = project.run_pytest()
    run.assert_outcomes(failed=1)
    assert get_exception_types(run) == {"test_model": "LimitExceeded"}
    assert "bv_baseline(loss='recall')" in get_failure_texts(run)["test_model"]
    assert "zero_one" not in get_failure_texts(run)["test_model"]
    write_test(0.3, "@pytest.mark.bv_baseline(loss='f1')")
    run = project.run_pytest()
    assert get_exception_types(run) == {"test_model": "Failed"}
    assert "no baseline under 'f1'" in get_failure_texts(run)["test_model"]


def test_suggested_markers_name_their_loss_and_pass(project):
    body = """
def test_model(bv):
    bv(LinearRegression(), X, y_continuous, loss=["r2", Pinball(0.9)], max_fits=150)
"""
    project.write_module(MODULE_HEADER + body)
    lines = [line for line in project.run_pytest("--bv-suggest").outlines if "@pytest.m" in line]
    for term in ("variance", "total"):
        assert any(f"max_{term}" in line and 'loss="pinball(0.9)"' in line for line in lines)
    assert any("max_total" in line and "loss=" not in line for line in lines)
    project.write_module(MODULE_HEADER + "\n".join(lines) + body)
    project.run_pytest("--bv-seed=1").assert_outcomes(passed=1)


def test_failure_takes_precedence_over_unresolved_verdict_on_another_loss(project):
    project.write_module(
        MODULE_HEADER
        + """
@pytest.mark.max_variance(0.02)
@pytest.mark.max_total(0.01, loss="neg_mean_absolute_error")
def test_both(bv):
    bv(LinearRegression(), X, y_continuous, fits=10)
"""
    )
    run = project.run_pytest()
    assert get_exception_types(run) == {"test_both": "LimitExceeded"}
    text = get_failure_texts(run)["test_both"]
    assert "LimitExceeded: total" in text
    assert "it could be as" in text


def test_per_class_limit_requires_test_labels(project):
    project.write_module(
        MODULE_HEADER
        + """
@pytest.mark.max_churn(0.5, per="class")
def test_unlabelled(bv):
    bv(GaussianNB(), X, y, test=(X[:20] + 1, None))
"""
    )
    run = project.run_pytest()
    assert get_exception_types(run) == {"test_unlabelled": "BVError"}
    assert "needs labels, and test has none" in get_failure_texts(run)["test_unlabelled"]
