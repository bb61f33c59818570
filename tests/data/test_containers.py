"""Every supported container and dtype gives the same terms as plain NumPy arrays."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from pytest_bv import decompose, decompose_predictions
from pytest_bv._analyses.result_access import build_record

from ..helpers import (
    assert_same_terms,
    fit_mean_model,
    make_classification_data,
    make_regression_data,
)

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

X, y = make_regression_data()
COLUMNS = dict(zip("abc", X.T, strict=True))
SHUFFLED_INDEX = np.random.default_rng(0).permutation(len(y))


def run_decomposition(model, *data, **options):
    """Call `decompose` with a fixed number of fits, so that results are comparable."""
    return decompose(model, *data, fits=30, **options)


def get_type_name(value):
    return type(value).__name__


@pytest.mark.parametrize(
    "features",
    [
        X.tolist(),
        tuple(map(tuple, X)),
        np.asfortranarray(X),
        X.astype(object),
        sparse.csr_matrix(X).todense(),
        pd.DataFrame(X),
        pd.DataFrame(COLUMNS, index=SHUFFLED_INDEX),
        pd.DataFrame(COLUMNS, index=np.arange(120) + 1000),
        pd.DataFrame(COLUMNS, index=np.arange(120) % 7),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
    ],
    ids=get_type_name,
)
def test_feature_container_does_not_change_terms(features):
    assert_same_terms(run_decomposition(Ridge(), features, y), run_decomposition(Ridge(), X, y))


@pytest.mark.parametrize("sparse_format", ["coo", "csr", "csc", "lil", "dok", "bsr"])
@pytest.mark.parametrize("sparse_type", [sparse.coo_matrix, sparse.coo_array])
def test_sparse_format_does_not_change_terms(sparse_format, sparse_type):
    model = Ridge(fit_intercept=False, solver="cholesky")
    features = sparse_type(X).asformat(sparse_format)
    assert_same_terms(run_decomposition(model, features, y), run_decomposition(model, X, y))


@pytest.mark.parametrize(
    "targets",
    [
        y.tolist(),
        y[:, None],
        y[:, None].tolist(),
        y.astype(object),
        pd.Series(y, index=SHUFFLED_INDEX),
        pd.Series(y, dtype="Float64"),
        pd.DataFrame({"y": y}),
        pl.Series(y),
        pl.DataFrame({"y": y}),
        pa.chunked_array([y]),
        pa.array(y),
        pa.table({"y": y}),
    ],
    ids=get_type_name,
)
@pytest.mark.filterwarnings("error")
def test_target_container_does_not_change_terms(targets):
    assert_same_terms(run_decomposition(SVR(), X, targets), run_decomposition(SVR(), X, y))


def test_float32_matches_float64():
    result = run_decomposition(Ridge(), X.astype(np.float32), y.astype(np.float32))
    assert_same_terms(result, run_decomposition(Ridge(), X, y), rel=1e-4)


def test_uint8_values_do_not_overflow():
    predictions = np.array([[200, 3], [10, 250]], np.uint8)
    labels = np.array([255, 0], np.uint8)
    expected = decompose_predictions(predictions.astype(float), labels.astype(float))
    assert_same_terms(decompose_predictions(predictions, labels), expected)


def test_three_dimensional_features_are_indexed_by_first_axis():
    flattener = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    result = run_decomposition(make_pipeline(flattener, Ridge()), X[:, :, None], y)
    assert_same_terms(result, run_decomposition(Ridge(), X, y))


def test_large_target_offset_does_not_lose_precision():
    result = run_decomposition(fit_mean_model, X, y + 1e9)
    assert_same_terms(result, run_decomposition(fit_mean_model, X, y), rel=1e-5)


@pytest.mark.parametrize("loss", ["zero_one", "log_loss"])
@pytest.mark.parametrize(
    "convert_labels",
    [
        pytest.param(lambda y: y.astype(str), id="string array"),
        pytest.param(lambda y: np.array(["yes", "no"])[y].tolist(), id="string list"),
        pytest.param(lambda y: 2 * y - 1, id="signed"),
        pytest.param(lambda y: y.astype(bool), id="bool"),
        pytest.param(lambda y: y.astype(float), id="float"),
        pytest.param(
            lambda y: pd.Series(pd.Categorical.from_codes(y, ["z", "a"])), id="categorical series"
        ),
        pytest.param(lambda y: pd.Categorical.from_codes(y, ["z", "a"]), id="categorical"),
        pytest.param(lambda y: pd.Series(y.astype(str), dtype="string"), id="pandas string"),
        pytest.param(lambda y: pl.Series(y.astype(str), dtype=pl.Categorical), id="polars"),
    ],
)
def test_label_type_does_not_change_terms(convert_labels, loss):
    X, y = make_classification_data()
    model = KNeighborsClassifier()
    result = run_decomposition(model, X, convert_labels(y), loss=loss)
    assert_same_terms(result, run_decomposition(model, X, y, loss=loss))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_pipeline_selects_categorical_column_by_name(library):
    colours = np.array(["red", "green", "blue"])[np.arange(120) % 3]
    targets = y + 2 * (colours == "red")
    columns = {**COLUMNS, "colour": colours}
    if library == "pandas":
        frame = pd.DataFrame(columns).astype({"colour": "category"})
    else:
        frame = pl.DataFrame(columns).cast({"colour": pl.Categorical})
    transformer = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["colour"]), remainder="passthrough"
    )
    encoded = np.hstack([X, colours[:, None] == np.unique(colours)])

    result = run_decomposition(make_pipeline(transformer, Ridge()), frame, targets)

    assert_same_terms(result, run_decomposition(Ridge(), encoded, targets))


def test_model_receives_original_dtypes_and_aligned_indexes():
    frame = pd.DataFrame(
        {"a": X[:, 0].astype(np.float32), "b": pd.Categorical(SHUFFLED_INDEX % 3)},
        index=SHUFFLED_INDEX,
    )
    training_sets = []

    def train(X, y):
        training_sets.append((X, y))
        return fit_mean_model(X, y)

    result = run_decomposition(train, frame, pd.Series(y, index=SHUFFLED_INDEX), n_jobs=1)

    assert len(training_sets) >= result.n_fits
    for X_train, y_train in training_sets:
        assert X_train.dtypes.equals(frame.dtypes)
        assert X_train.index.equals(y_train.index)
    assert_same_terms(result, run_decomposition(fit_mean_model, X, y))


def test_report_identifies_rows_by_position_not_index_label():
    features = X.copy()
    features[17] = 30
    frame = pd.DataFrame(features, index=[f"row-{index}" for index in range(120)])
    noise = y - X.sum(axis=1)
    result = run_decomposition(Ridge(), frame, features.sum(axis=1) + noise)
    assert build_record(result)["least_stable"][0]["row"] == "17"


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_raw_text_matches_vectorized_text(container):
    X, y = make_classification_data()
    texts = [
        " ".join(f"w{index}{int(value)}" for index, value in enumerate(row * 2 + 9)) for row in X
    ]
    vectorizer = CountVectorizer().fit(texts)
    model = make_pipeline(CountVectorizer(vocabulary=vectorizer.vocabulary_), MultinomialNB())
    expected = run_decomposition(MultinomialNB(), vectorizer.transform(texts), y)
    assert_same_terms(run_decomposition(model, container(texts), y), expected)


@pytest.mark.parametrize(
    "container", [np.array, list, lambda weights: pd.Series(weights, index=SHUFFLED_INDEX)]
)
def test_sample_weight_is_resampled_with_rows(container):
    weights = np.random.default_rng(0).exponential(size=120)

    def train_with_weight_column(X, y):
        model = Ridge().fit(X[:, :-1], y, sample_weight=X[:, -1])
        return lambda X: model.predict(X[:, :-1])

    result = run_decomposition(Ridge(), X, y, fit_params={"sample_weight": container(weights)})
    expected = run_decomposition(train_with_weight_column, np.column_stack([X, weights]), y)
    assert_same_terms(result, expected)


def test_validation_data_with_training_row_count_is_not_resampled():
    def train(X, y, eval_set, X_val):
        assert len(eval_set[0][0]) == len(X_val) == 120
        return fit_mean_model(X, y)

    result = run_decomposition(train, X, y, fit_params={"eval_set": [(X, y)], "X_val": X})
    assert_same_terms(result, run_decomposition(fit_mean_model, X, y))


@pytest.mark.parametrize("has_test_set", [False, True])
def test_precomputed_kernel_matches_built_in_kernel(has_test_set):
    X_test, y_test = make_regression_data(40, seed=1)
    kernel_test = (rbf_kernel(X_test, X, gamma=0.3), y_test) if has_test_set else None
    feature_test = (X_test, y_test) if has_test_set else None
    kernel = rbf_kernel(X, gamma=0.3)
    result = run_decomposition(SVR(kernel="precomputed", tol=1e-9), kernel, y, test=kernel_test)
    expected = run_decomposition(SVR(gamma=0.3, tol=1e-9), X, y, test=feature_test)
    assert_same_terms(result, expected, rel=1e-5)


def test_missing_features_are_passed_to_model():
    features = np.where(np.arange(120)[:, None] % 9 == 0, np.nan, X)
    assert run_decomposition(DecisionTreeRegressor(), features, y).variance > 0
    with pytest.raises(ValueError, match="Input X contains NaN"):
        run_decomposition(Ridge(), features, y)


# The larger test set is passed as a read-only view instead of a copy.
@pytest.mark.parametrize("test_row_count", [50, 200_000])
def test_in_place_modification_affects_neither_other_fits_nor_caller(test_row_count):
    def train(X, y):
        def predict_in_place(X):
            X += 1
            return X[:, 0] + y.mean()

        return predict_in_place

    test = make_regression_data(test_row_count, seed=1)

    result = run_decomposition(train, X, y, test=test)
    expected = run_decomposition(fit_mean_model, X, y, test=test)
    assert result.variance == pytest.approx(expected.variance)

    in_place_model = make_pipeline(StandardScaler(copy=False), Ridge(copy_X=False))
    result = run_decomposition(in_place_model, X, y, test=test)
    expected = run_decomposition(make_pipeline(StandardScaler(), Ridge()), X, y, test=test)
    assert_same_terms(result, expected)

    originals = (*make_regression_data(), *make_regression_data(test_row_count, seed=1))
    for array, original in zip((X, y, *test), originals, strict=True):
        assert np.array_equal(array, original)


def test_weights_and_slices_are_matched_by_position():
    weights = np.arange(120) % 3
    slices = np.where(X[:, 0] > 0, "high", "low")
    row_totals = run_decomposition(Ridge(), X, y).pointwise.total

    result = run_decomposition(
        Ridge(), X, y, weights=pd.Series(weights, index=SHUFFLED_INDEX), slices=pl.Series(slices)
    )

    assert result.total == pytest.approx(np.average(row_totals, weights=weights))
    is_high = slices == "high"
    expected_total = np.average(row_totals[is_high], weights=weights[is_high])
    assert result.by_slice["high"].total == pytest.approx(expected_total)
