"""The models and data on which speed is measured, and a new process in which to time them."""

import importlib.util
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from joblib.externals.loky import get_reusable_executor
from sklearn import datasets, ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor


def make_friedman_data(row_count=5000):
    """Return a fixed ``(X, y)`` from Friedman's first function, with ten features."""
    return datasets.make_friedman1(row_count, noise=1, random_state=0)


def _make_text_data():
    """Return 2,000 documents of 40 words, and two classes with different word frequencies."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    word_weights = rng.lognormal(sigma=0.35, size=(2, 2000)) / np.arange(5, 2005)
    documents = []
    for label in y:
        word_indices = rng.choice(2000, 40, p=word_weights[label] / word_weights[label].sum())
        documents.append(" ".join(f"w{index}" for index in word_indices))
    return np.array(documents, dtype=object), y


def _make_frame_data():
    """Return a pandas frame of ten numeric and two categorical columns, and a numeric target."""
    X, y = make_friedman_data()
    shop_ids = np.random.default_rng(0).integers(30, size=len(y))
    shop_names = [f"shop {shop_id}" for shop_id in shop_ids]
    frame = pd.DataFrame(X).assign(shop=shop_names, tier=shop_ids % 3)
    return frame.rename(columns=str), y + shop_ids % 5


# Columns are selected by index, since mlxtend passes the model an array.
_FRAME_PREPROCESSOR = make_column_transformer(
    (StandardScaler(), list(range(10))), (OneHotEncoder(), [10, 11])
)
#: (model, function that returns X and y).
SKLEARN_WORKLOADS = {
    "ridge, diabetes": (Ridge(alpha=0.1), partial(datasets.load_diabetes, return_X_y=True)),
    "tree, Friedman": (DecisionTreeRegressor(), make_friedman_data),
    "boosting, Friedman": (ensemble.HistGradientBoostingRegressor(), make_friedman_data),
    "forest, cancer": (
        ensemble.RandomForestClassifier(50),
        partial(datasets.load_breast_cancer, return_X_y=True),
    ),
    "SVC, digits": (
        make_pipeline(StandardScaler(), SVC()),
        partial(datasets.load_digits, return_X_y=True),
    ),
    "text pipeline": (make_pipeline(TfidfVectorizer(), LogisticRegression()), _make_text_data),
    "frame pipeline": (make_pipeline(_FRAME_PREPROCESSOR, Ridge()), _make_frame_data),
}


class TorchRegressor(RegressorMixin, BaseEstimator):
    """A small network in user code, whose fits are cached only under ``--bv-reuse=all``."""

    def fit(self, X, y):
        import torch
        from torch import nn

        X = torch.tensor(X, dtype=torch.float32)
        y = torch.tensor(y, dtype=torch.float32)
        self.network_ = nn.Sequential(nn.Linear(X.shape[1], 32), nn.ReLU(), nn.Linear(32, 1))
        optimizer = torch.optim.Adam(self.network_.parameters(), lr=0.03)
        for _ in range(100):
            optimizer.zero_grad()
            nn.functional.mse_loss(self.network_(X)[:, 0], y).backward()
            optimizer.step()
        return self

    def predict(self, X):
        import torch

        return self.network_(torch.tensor(X, dtype=torch.float32))[:, 0].detach().numpy()


def _create_lightgbm_model():
    from lightgbm import LGBMRegressor

    return LGBMRegressor(verbose=-1)


#: (required library, function that returns the model, function that returns X and y).
OPTIONAL_WORKLOADS = {
    "LightGBM, Friedman": ("lightgbm", _create_lightgbm_model, make_friedman_data),
    "PyTorch, Friedman": ("torch", TorchRegressor, partial(make_friedman_data, 2000)),
}


def list_available_workloads():
    """Return the names of the workloads whose libraries are installed."""
    optional_names = [
        name
        for name, (library, _, _) in OPTIONAL_WORKLOADS.items()
        if importlib.util.find_spec(library)
    ]
    return [*SKLEARN_WORKLOADS, *optional_names]


def load_workload(name):
    """Return the workload's ``(model, X, y)``, after a warm-up fit that triggers lazy imports."""
    if name in SKLEARN_WORKLOADS:
        model, load_data = SKLEARN_WORKLOADS[name]
    else:
        _, create_model, load_data = OPTIONAL_WORKLOADS[name]
        model = create_model()
    X, y = load_data()
    clone(model).fit(X, y).predict(X)
    return model, X, y


def split_train_test(X, y):
    """Return a fixed 80/20 split, as ``X_train, X_test, y_train, y_test``."""
    return train_test_split(X, y, test_size=0.2, random_state=0)


def _call_and_stop_workers(function, *arguments):
    """Return ``function(*arguments)``, after stopping any joblib workers that it started."""
    result = function(*arguments)
    if "joblib.externals.loky.backend.resource_tracker" in sys.modules:
        get_reusable_executor().shutdown(kill_workers=True)
    return result


def run_in_new_process(function, *arguments):
    """Return ``function(*arguments)``, computed in a newly spawned interpreter."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        return executor.submit(_call_and_stop_workers, function, *arguments).result()
