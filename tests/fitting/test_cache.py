"""Cached fits of library models: what is reused, what forces a refit, and that no result changes."""

import importlib.metadata
import shutil
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pytest
import sklearn
from scipy import linalg, sparse, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor
from sklearn.utils import validation

from pytest_bv import problems
from pytest_bv._analyses.compare import CompareExperiment
from pytest_bv._analyses.decompose import DecomposeExperiment
from pytest_bv._fitting.cache import keys
from pytest_bv._fitting.cache.job_cache import CacheUsage
from pytest_bv._resampling.sources import DataSource

from ..helpers import get_terms, make_classification_data, make_regression_data
from .cache_runner import FIT_COUNT, FOLD_COUNT, X, y

ALL_COMPUTED = (FIT_COUNT, 0)
ONE_COMPUTED = (1, FIT_COUNT - 1)


def test_unchanged_library_model_costs_one_fit(run_cached):
    assert run_cached(ExtraTreeRegressor(), fits=22).counts == (22, 0)
    assert run_cached(ExtraTreeRegressor(), X.copy(), y.copy(), fits=22).counts == (1, 21)
    assert run_cached(ExtraTreeRegressor(), fits=22, include_user_code=True).counts == (1, 21)
    for options in ({"weights": 1 + np.arange(60)}, {"slices": y > 0}, {"noise": 0.1}):
        assert run_cached(ExtraTreeRegressor(), fits=22, **options).counts == (1, 21)


def test_longer_run_computes_only_its_new_fits(run_cached):
    run_cached(ExtraTreeRegressor(), fits=22)
    longer_run = run_cached(ExtraTreeRegressor(), fits=40)
    assert longer_run.counts == (longer_run.result.n_fits - 21, 21)


def perturb_one_cell(table):
    perturbed = table.copy()
    perturbed[7, 1] = np.nextafter(perturbed[7, 1], 9)
    return perturbed


#: A model that predicts the mean ignores these changes, so the key must detect them, not the probe.
KEY_CHANGES = {
    "parameter": {"model": DummyRegressor(quantile=0.5)},
    "cell": {"X": perturb_one_cell(X.astype(np.float32).astype(float))},
    "dtype": {"X": X.astype(np.float32)},
    "container": {"X": X.astype(np.float32).tolist()},
    "fit_params": {"fit_params": {"sample_weight": np.ones(60)}},
    "seed": {"seed": 1},
    "groups": {"groups": np.arange(60)},
}


def test_changed_model_data_or_option_forces_refit(run_cached):
    arguments = {"model": DummyRegressor(), "X": X.astype(np.float32).astype(float)}
    run_cached(**arguments)
    for name, change in KEY_CHANGES.items():
        assert run_cached(**arguments | change).counts == ALL_COMPUTED, name
    with sklearn.config_context(assume_finite=True):
        assert run_cached(**arguments).counts == ALL_COMPUTED
    assert run_cached(**arguments).counts == ONE_COMPUTED


@pytest.mark.parametrize(
    ("distribution_name", "expected_counts"),
    [("scikit-learn", ALL_COMPUTED), ("scipy", ALL_COMPUTED), ("lightgbm", ONE_COMPUTED)],
)
def test_only_versions_of_distributions_in_use_force_refit(
    run_cached, monkeypatch, distribution_name, expected_counts
):
    read_text = importlib.metadata.PathDistribution.read_text

    def read_upgraded_text(distribution, filename):
        text = read_text(distribution, filename)
        if text and f"\nName: {distribution_name}\n" in text:
            return text.replace("\nVersion: ", "\nVersion: 99")
        return text

    run_cached(DummyRegressor())
    monkeypatch.setattr(importlib.metadata.PathDistribution, "read_text", read_upgraded_text)
    assert run_cached(DummyRegressor()).counts == expected_counts


def test_plugin_source_counts_by_content_and_not_by_location(run_cached, tmp_path, monkeypatch):
    def run_from_checkout(name):
        monkeypatch.setattr(keys, "_PACKAGE_DIRECTORY", tmp_path / name)
        return run_cached(DummyRegressor()).counts

    monkeypatch.setattr(keys, "_hash_plugin_source", keys._hash_plugin_source.__wrapped__)  # noqa: SLF001
    source_path = tmp_path / "first" / "_fitting" / "job.py"
    source_path.parent.mkdir(parents=True)
    source_path.write_text("FOLD_COUNT = 5")
    shutil.copytree(tmp_path / "first", tmp_path / "second", copy_function=shutil.copyfile)
    assert run_from_checkout("first") == ALL_COMPUTED
    assert run_from_checkout("second") == ONE_COMPUTED
    source_path.write_text("FOLD_COUNT = 6")
    assert run_from_checkout("first") == ALL_COMPUTED


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frame_is_keyed_by_cells_and_column_names(run_cached, library):
    def create_frame(column_name="b", last_text="v"):
        columns = {"a": X[:, 0], column_name: X[:, 1], "text": ["u"] * 59 + [last_text]}
        return pytest.importorskip(library).DataFrame(columns)

    run_cached(DummyRegressor(), create_frame())
    assert run_cached(DummyRegressor(), create_frame()).counts == ONE_COMPUTED
    assert run_cached(DummyRegressor(), create_frame(column_name="c")).counts == ALL_COMPUTED
    assert run_cached(DummyRegressor(), create_frame(last_text="w")).counts == ALL_COMPUTED


@pytest.mark.parametrize(
    "convert", [sparse.csr_matrix, np.ndarray.tolist, partial(np.array, dtype=object)]
)
def test_other_containers_are_keyed_by_cells(run_cached, convert):
    X, y = make_regression_data(100)
    run_cached(DummyRegressor(), convert(X), y)
    assert run_cached(DummyRegressor(), convert(X), y).counts == ONE_COMPUTED
    assert run_cached(DummyRegressor(), convert(perturb_one_cell(X)), y).counts == ALL_COMPUTED


@pytest.mark.parametrize("container", [list, np.array, partial(np.array, dtype=object)])
@pytest.mark.parametrize("first_text", ["/", __file__], ids=["directory", "file"])
def test_text_that_is_also_a_path_is_cached(run_cached, container, first_text):
    texts = container([first_text, *(f"word{index % 7} row{index}" for index in range(59))])
    model = make_pipeline(CountVectorizer(), Ridge())
    assert run_cached(model, texts).skip_reasons == []
    assert run_cached(model, texts).counts == ONE_COMPUTED


def test_vectorizer_that_reads_files_is_not_cached(run_cached, tmp_path):
    paths = [tmp_path / f"{index}.txt" for index in range(60)]
    for index, path in enumerate(paths):
        path.write_text(f"word{index % 7}")
    model = make_pipeline(CountVectorizer(input="filename"), DummyRegressor())
    for documents in (paths, list(map(str, paths))):
        reasons = run_cached(model, documents).skip_reasons
        assert reasons == ["CountVectorizer reads files, which may change"]
    assert run_cached.list_cache_files() == []


def test_state_of_global_generator_in_scipy_distribution_is_ignored(run_cached):
    def create_search(upper_bound):
        np.random.rand()
        distributions = {"constant": stats.uniform(0, upper_bound)}
        return RandomizedSearchCV(DummyRegressor(), distributions, n_iter=1, cv=2)

    counts = [run_cached(create_search(upper_bound)).counts for upper_bound in (1, 1, 2)]
    assert counts == [ALL_COMPUTED, ONE_COMPUTED, ALL_COMPUTED]


def test_problem_is_keyed_by_its_parameters(run_cached):
    create_problem = partial(problems.friedman1, 30, n_test=40)
    run_cached(Ridge(), create_problem(), None)
    assert run_cached(Ridge(), create_problem(), None).counts == ONE_COMPUTED
    assert run_cached(Ridge(), create_problem(noise=0.3), None).counts == ALL_COMPUTED


def test_pairwise_model_costs_one_fit(run_cached):
    run_cached(KernelRidge(kernel="precomputed"), X @ X.T)
    assert run_cached(KernelRidge(kernel="precomputed"), X @ X.T).counts == ONE_COMPUTED


@pytest.mark.parametrize("include_user_code", [False, True])
def test_patched_library_is_not_cached_even_if_probe_is_unchanged(run_cached, include_user_code):
    fit = Ridge.fit
    solve = linalg.solve
    patches = {
        "Ridge.fit": [
            mock.patch.object(Ridge, "fit", lambda self, X, y: fit(self, X, y)),
            mock.patch.object(Ridge, "fit", autospec=True, side_effect=fit),
        ],
        "sklearn.linear_model._ridge._solve_svd": [
            mock.patch("sklearn.linear_model._ridge._solve_svd")
        ],
        "scipy.linalg.solve": [
            mock.patch.object(linalg, "solve", lambda *args, **kwargs: solve(*args, **kwargs))
        ],
    }
    run_cached(Ridge())
    for target, target_patches in patches.items():
        for patch in target_patches:
            with patch:
                patched_run = run_cached(Ridge(), include_user_code=include_user_code)
            assert patched_run.counts == ALL_COMPUTED
            assert patched_run.skip_reasons == [f"{target} is patched"]
    assert run_cached(Ridge()).counts == ONE_COMPUTED


@pytest.mark.parametrize(
    "options", [{}, {"cv": KFold(3)}, {"time": np.arange(60), "block_size": 2}], ids=str
)
def test_probe_detects_deep_patch_that_changes_one_predicted_row(run_cached, monkeypatch, options):
    check_array = validation.check_array

    def shift_one_row(array, *args, row_index, **kwargs):
        checked = check_array(array, *args, **kwargs)
        if kwargs.get("input_name") != "X":
            return checked
        return checked + (checked == X[row_index]).all(axis=1, keepdims=True)

    run_cached(Ridge(), **options)
    for row_index in range(0, 60, 7):
        with monkeypatch.context() as patch:
            # The key doesn't cover this module, and fit validates its data with check_X_y.
            patch.setattr(validation, "check_X_y", lambda X, y, **_: (X, y))
            patch.setattr(validation, "check_array", partial(shift_one_row, row_index=row_index))
            patched_run = run_cached(Ridge(), **options)
        assert patched_run.skip_reasons == []
        assert patched_run.reused_count == 0
    # The fits that were cached under the patches are in other files, and aren't used.
    assert run_cached(Ridge(), **options).computed_count == 1


def test_probe_is_whole_repeat_if_remaining_rows_cannot_be_predicted(run_cached):
    with mock.patch.object(DataSource, "build_remaining_rows_fold", side_effect=ValueError):
        run_cached(Ridge())
        assert run_cached(Ridge()).counts == (FOLD_COUNT, FIT_COUNT - FOLD_COUNT)


def test_label_and_probability_losses_share_fits(run_cached):
    model = DecisionTreeClassifier(max_depth=2)
    data = make_classification_data(60, 3)
    for seed, losses in enumerate([("zero_one", "log_loss", "brier"), ("brier", "zero_one")]):
        runs = [run_cached(model, *data, loss=loss, seed=seed, fits=22) for loss in losses]
        assert [run.computed_count for run in runs] == [22, 1, 1][: len(losses)]


@pytest.mark.parametrize("model", [LinearDiscriminantAnalysis(), GaussianNB()])
def test_swap_fits_on_wide_data_are_shared_between_losses(run_cached, model):
    X, y = make_regression_data(40, feature_count=20)
    first_run = run_cached(model, X, y > 0, loss="brier", fits=100)
    assert run_cached(model, X, y > 0, fits=100).counts == (1, first_run.computed_count - 1)


def test_fits_for_score_loss_serve_other_losses(run_cached):
    data = make_classification_data(60)
    losses = ("roc_auc", "zero_one", "log_loss", "f1", ["brier", "roc_auc"])
    runs = [run_cached(LinearDiscriminantAnalysis(), *data, loss=loss) for loss in losses]
    assert [run.computed_count for run in runs] == [FIT_COUNT, 1, 1, 1, 1]


def test_in_place_transform_gives_same_results_for_any_order_of_losses(run_cached):
    model = make_pipeline(StandardScaler(copy=False), GaussianNB())
    for seed, losses in enumerate([("zero_one", "brier"), ("brier", "zero_one")]):
        for loss in losses:
            run = run_cached(model, *make_classification_data(60), loss=loss, seed=seed)
            assert run.skip_reasons == []


def test_fits_on_fallback_training_sets_are_reused(run_cached):
    rare_labels = np.arange(60) < 2
    runs = [run_cached(LogisticRegression(), X, rare_labels, fits=40) for _ in range(2)]
    assert runs[1].counts[1] >= 20
    assert runs[1].computed_count < runs[0].computed_count


@pytest.mark.parametrize(
    "create_options",
    [
        lambda variant: {"cv": KFold(2 + variant)},
        lambda variant: {"time": np.roll(np.arange(60), variant), "block_size": 2},
        lambda variant: {"test": make_regression_data(20, seed=1 + variant)},
    ],
    ids=["cv", "time", "test"],
)
def test_row_selection_options_are_in_key(run_cached, create_options):
    run_cached(DummyRegressor(), **create_options(0))
    assert run_cached(DummyRegressor(), **create_options(0)).computed_count == 1
    assert run_cached(DummyRegressor(), **create_options(1)).reused_count == 0


def test_cached_warnings_obey_filters(run_cached):
    model = Lasso(alpha=1e-6, max_iter=1)
    run_cached(model)
    assert run_cached(model).counts == ONE_COMPUTED
    experiment = DecomposeExperiment(model, X, y, {"fits": FIT_COUNT})
    experiment.cache_usage = CacheUsage(run_cached.directory, include_user_code=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="sklearn")
        with pytest.raises(ConvergenceWarning, match="did not converge"):
            experiment.run()


@pytest.mark.parametrize("n_jobs", [1, None])
def test_comparison_reuses_fits_of_each_model(run_cached, n_jobs):
    run_cached(Ridge(), fits=22)
    usage = CacheUsage(run_cached.directory, include_user_code=False)
    terms = []
    for cache_usage in (None, usage):
        options = {"fits": 22, "n_jobs": n_jobs}
        experiment = CompareExperiment(ExtraTreeRegressor(), Ridge(), X, y, options)
        experiment.cache_usage = cache_usage
        result = experiment.run()
        terms.append(get_terms(result.candidate) + get_terms(result.incumbent))
    assert (usage.computed_count, usage.reused_count) == (23, 21)
    assert terms[0] == terms[1]


def test_corrupt_cache_file_only_costs_refits(run_cached):
    run_cached(Ridge())
    (path,) = run_cached.list_cache_files()
    content = path.read_bytes()
    middle = len(content) // 2
    flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
    cases = [(content[:-1], 8), (flipped, 3), (b"", 0), (bytes(len(content)), 0)]
    for corrupt_content, min_reused_count in cases:
        for cache_path in run_cached.list_cache_files():
            cache_path.unlink()
        path.write_bytes(corrupt_content)
        assert min_reused_count <= run_cached(Ridge()).reused_count < FIT_COUNT - 1
        assert run_cached(Ridge()).counts == ONE_COMPUTED
