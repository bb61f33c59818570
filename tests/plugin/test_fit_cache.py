"""The fit cache, as a user's pytest runs see it."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

GUARDS = """
    X, y = load_breast_cancer(return_X_y=True)

    @pytest.mark.parametrize("loss", ["zero_one", "brier", "log_loss"])
    @pytest.mark.parametrize("limit", [pytest.param(n, marks=pytest.mark.max_total(n)) for n in (5, 6)])
    def test_guard(bv, loss, limit):
        bv(DecisionTreeClassifier(max_depth=1), X[:150, :3], y[:150], loss=loss, fits=22)
"""


@pytest.fixture
def project(project, monkeypatch):
    """A project with the cache in its default mode."""
    monkeypatch.delenv("PYTEST_ADDOPTS")
    return project


def parse_fit_counts(result):
    """Return the numbers of computed and reused fits in the summary, or None if it has none."""
    match = re.search(r"^Fits: (\d+) made, (\d+) reused\.$", result.stdout.str(), re.MULTILINE)
    return match and (int(match[1]), int(match[2]))


def test_cache_fill_reuse_and_clear_cycle(project):
    def run_guards(*arguments):
        result = project.run_pytest("--bv-report=report.json", *arguments)
        result.assert_outcomes(passed=6, warnings=0)
        reports.append(json.loads((project.path / "report.json").read_text()))
        return parse_fit_counts(result)

    reports = []
    project.write_module(GUARDS)
    assert run_guards("-p", "no:cacheprovider") is None
    assert not (project.path / ".pytest_cache").exists()
    assert run_guards() == (22 + 5, 5 * 21)
    assert run_guards() == (6, 6 * 21)
    assert run_guards("--cache-clear") == (22 + 5, 5 * 21)
    assert all(report == reports[0] for report in reports)


def test_reuse_modes(project):
    project.write_module("""
        def train(X, y):
            return Ridge().fit(X, y)

        @pytest.mark.parametrize("repetition", range(2))
        def test_user_code(bv, repetition):
            bv(train, X, y, fits=10)

        def test_plain_function():
            pytest_bv.decompose(ridge, X, y, fits=10)
    """)
    result = project.run_pytest()
    assert parse_fit_counts(result) == (20, 0)
    result.stdout.fnmatch_lines(["*because train is user code; --bv-reuse=all would cache them."])
    assert not list(project.path.glob(".pytest_cache/d/*/[!.]*"))
    project.pytester.makeini("[pytest]\nbv_reuse = all")
    assert parse_fit_counts(project.run_pytest()) == (15, 5)
    assert parse_fit_counts(project.run_pytest("--bv-reuse=off")) is None
    result = project.run_pytest("--bv-reuse=on", exit_code=pytest.ExitCode.USAGE_ERROR)
    result.stderr.fnmatch_lines(["*must be 'library', 'all' or 'off', got 'on'*"])


def test_unwritable_cache_is_silently_disabled(project):
    project.write_module("def test_it(bv): bv(ridge, X, y, fits=10)")
    (project.path / ".pytest_cache").mkdir()
    (project.path / ".pytest_cache" / "d").touch()
    result = project.run_pytest("-W", "error::UserWarning")
    result.assert_outcomes(passed=1, warnings=0)
    assert parse_fit_counts(result) is None


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_ignores_cache_directory_that_ci_restored(project):
    project.write_module("def test_it(bv): bv(ridge, X, y, fits=10)")
    # pytest writes its own .gitignore only when it creates .pytest_cache.
    cache_path = project.path / ".pytest_cache" / "d" / "pytest-bv"
    cache_path.mkdir(parents=True)
    project.run_pytest().assert_outcomes(passed=1)
    assert list(cache_path.glob("[!.]*"))
    for command in (["init", "--quiet"], ["add", "--all"], ["ls-files"]):
        git = subprocess.run(["git", *command], check=True, capture_output=True, text=True)
    assert "test_model.py" in git.stdout
    assert "pytest-bv" not in git.stdout


def test_xdist_worker_reuses_fits_of_killed_run(project):
    pytest.importorskip("xdist")
    project.write_module("""
        import os

        from pytest_bv._reporting.progress import ProgressLine

        @pytest.mark.parametrize("repetition", range(2))
        def test_it(bv, repetition, monkeypatch):
            if "PYTEST_XDIST_WORKER" not in os.environ:
                monkeypatch.setattr(ProgressLine, "update", lambda _, count: count == 15 and os._exit(9))
            bv(ridge, X, y, fits=22, n_jobs=1)
    """)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_XDIST_WORKER", raising=False)
        project.run_subprocess(exit_code=9)
    result = project.run_pytest("-n", "1")
    result.assert_outcomes(passed=2)
    assert parse_fit_counts(result) == ((1 + 7) + 1, 14 + 21)


CLIPPING_MODEL = """
import importlib.resources, os, pathlib, tomllib
import numpy as np
from sklearn.linear_model import Ridge

LIMIT = 10.0
PREFIX = "TEAM_"

class ClippedRidge(Ridge):
    def predict(self, X):
        limit = max(
            LIMIT,
            tomllib.loads(pathlib.Path("config.toml").read_text())["limit"],
            float((pathlib.Path("config") / "limit.txt").read_text()),
            float(importlib.resources.files("team_models").joinpath("limit.txt").read_text()),
            float(os.environ.get(PREFIX + "LIMIT", 10)),
        )
        return np.clip(super().predict(X), -limit, limit)
"""
OUTLIER_GUARD = """
    import os
    import team_models

    @pytest.mark.max_total(5)
    def test_guard(bv, monkeypatch):
        if "PATCH_LIMIT" in os.environ:
            monkeypatch.setattr(team_models, "LIMIT", 1e9)
        rng = np.random.default_rng(0)
        X = rng.normal(size=(300, 3))
        y = X.sum(axis=1) + rng.normal(size=300) / 10
        # Only a fit that holds this row out predicts beyond the limit.
        X[%d, 0] = 1e4
        bv(team_models.ClippedRidge(), X, y, fits=22, n_jobs=1)
"""


@pytest.mark.parametrize("mode", ["library", "all"])
def test_lifted_limit_in_installed_team_package_fails_guard(project, monkeypatch, mode):
    site_path = project.path / "venv" / "site-packages"
    files = {
        site_path / "team_models" / "__init__.py": CLIPPING_MODEL,
        site_path / "team_models" / "limit.txt": "10.0",
        site_path / "team_models-1.dist-info" / "METADATA": "Name: team-models\nVersion: 1\n",
        site_path / "team_models-1.dist-info" / "RECORD": "team_models/__init__.py,,\n",
        project.path / "config.toml": "limit = 10.0",
        project.path / "config" / "limit.txt": "10.0",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(site_path)
    project.write_module(OUTLIER_GUARD % 123)
    option = f"--bv-reuse={mode}"
    assert project.collect_failures(option, passed=1) == {}
    expected_counts = (5, 17) if mode == "all" else (22, 0)
    assert parse_fit_counts(project.run_pytest(option)) == expected_counts

    def assert_guard_fails():
        assert project.collect_failures(option) == {"test_guard": "LimitExceeded"}

    for path, text in files.items():
        if "10.0" in text:
            path.write_text(text.replace("10.0", "1e9"))
            assert_guard_fails()
            path.write_text(text)
    for variable in ("TEAM_LIMIT", "PATCH_LIMIT"):
        with monkeypatch.context() as patch:
            patch.setenv(variable, "1e9")
            assert_guard_fails()


def install_by_symlinks(distribution_name, target_path):
    """Install a distribution in ``target_path`` as ``uv --link-mode=symlink --target`` does."""
    distribution = importlib.metadata.distribution(distribution_name)
    for file in distribution.files:
        if ".." not in file.parts and Path(distribution.locate_file(file)).exists():
            (target_path / file).parent.mkdir(parents=True, exist_ok=True)
            (target_path / file).symlink_to(distribution.locate_file(file))


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_another_installation_reuses_fits(project, monkeypatch, tmp_path):
    project.write_module("""
        import os, sklearn
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.pipeline import make_pipeline

        def test_it(bv):
            assert sklearn.__file__.startswith(os.environ.get("TARGET_PATH", ""))
            # The order of a set of strings depends on PYTHONHASHSEED.
            model = make_pipeline(CountVectorizer(vocabulary={"aa", "bb", "cc", "dd"}), ridge)
            bv(model, [f"aa bb{index}" for index in range(60)], y[:60], fits=10)
    """)
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    assert parse_fit_counts(project.run_subprocess()) == (10, 0)

    install_by_symlinks("scikit-learn", tmp_path)
    (dist_info_path,) = tmp_path.glob("*.dist-info")
    # uv records the time of a build in a file that RECORD lists.
    (dist_info_path / "RECORD").unlink()
    (dist_info_path / "RECORD").write_text(f"{dist_info_path.name}/uv_cache.json,sha256=abc,1\n")
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    monkeypatch.setenv("TARGET_PATH", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert parse_fit_counts(project.run_subprocess()) == (1, 9)
