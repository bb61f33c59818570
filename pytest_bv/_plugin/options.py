"""Declares the plugin's markers, command-line options and ini keys, and parses their values."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

_LIMIT_DESCRIPTION = (
    "(limit, *, relative=False, per=None, min_rows=None, loss=None): "
    "fail if the model's {} is over the limit."
)
#: The signature and help text of each marker, as ``pytest --markers`` shows them after the name.
MARKER_DESCRIPTIONS = {
    "max_bias": _LIMIT_DESCRIPTION.format("squared bias"),
    "max_variance": _LIMIT_DESCRIPTION.format("variance"),
    "max_noise": _LIMIT_DESCRIPTION.format("noise term"),
    "max_total": _LIMIT_DESCRIPTION.format("total error"),
    "max_churn": "(limit, *, per=None, min_rows=None): fail if fits on two training sets give "
    "more than this share of the rows different labels.",
    "max_instability": "(limit, *, quantile=0.9): fail if that quantile of the rows' standard "
    "deviations over training sets is over the limit.",
    "bv_baseline": "(rel=None, abs=0.0, terms=('bias', 'variance', 'total'), per=None, "
    "min_rows=None, loss=None): "
    "fail if a term rises above its recorded baseline. rel and abs are numbers, or dicts by "
    "term. By default the variance may rise by 25%, the bias by 10%, and the total by 1% or by "
    "what the sampling of rows can explain.",
}
#: The metavar and help text of each setting that is both a command-line option and an ini key.
_SETTING_HELP = {
    "seed": ("N|random", "seed for training sets and models (default: 0)"),
    "max_fits": ("N", "maximum fits per decomposition (default: 2000, or 300 with no limit)"),
    "jobs": ("N|auto", "worker processes; -1 is one per core (default: auto, if they are faster)"),
    "reuse": (
        "library|all|off",
        "which models' fits to cache: those made only of supported libraries (the default), "
        "those with any other code too, or none",
    ),
}
_FLAG_HELP = {
    "update": "record the baselines of the bv_baseline tests that pass",
    "prune": "remove the baselines of tests that no longer exist",
    "suggest": "print markers, ready to paste, for each test that uses bv",
}
_REPORT_HELP = "write a report: .html, .json or .md"


class RunOptions(NamedTuple):
    """The run's ``--bv-*`` settings. None in ``max_fits`` or ``jobs`` selects the default."""

    seed: int
    max_fits: int | None
    jobs: int | None
    reuse: str
    update: bool
    prune: bool
    suggest: bool
    reports: list[Path]


RUN_OPTIONS_KEY = pytest.StashKey[RunOptions]()
#: The key of the seed in xdist's ``workerinput``, so that all workers share a random seed.
WORKER_SEED_KEY = "pytest_bv_seed"
#: The attribute of a `TestReport` that holds the test's results as JSON.
PAYLOAD_ATTRIBUTE = "pytest_bv"
#: The attribute of a `TestReport` that holds the type name of an exception raised by the model.
MODEL_ERROR_ATTRIBUTE = "pytest_bv_model_error"


def add_options(parser: pytest.Parser) -> None:
    """Add the ``--bv-*`` options and the ``bv_*`` ini keys to ``parser``."""
    group = parser.getgroup("bv", "bias and variance guards")
    for name, (metavar, help_text) in _SETTING_HELP.items():
        group.addoption(_get_option_name(name), metavar=metavar, help=help_text)
        parser.addini(f"bv_{name}", help_text, type=str | int, default="")
    for name, help_text in _FLAG_HELP.items():
        group.addoption(_get_option_name(name), action="store_true", help=help_text)
    group.addoption(
        "--bv-report", action="append", metavar="PATH", help=f"{_REPORT_HELP} (repeatable)"
    )
    parser.addini("bv_report", _REPORT_HELP, type="linelist")


def parse_options(config: pytest.Config) -> RunOptions:
    """Return the settings in ``config``, or raise `pytest.UsageError` for an invalid one."""
    return RunOptions(
        seed=_parse_seed(config),
        max_fits=_parse_max_fits(config),
        jobs=_parse_jobs(config),
        reuse=_parse_reuse_mode(config),
        update=bool(config.getoption("bv_update")),
        prune=bool(config.getoption("bv_prune")),
        suggest=bool(config.getoption("bv_suggest")),
        reports=_parse_report_paths(config),
    )


def _parse_seed(config: pytest.Config) -> int:
    """Return the seed. For "random", the xdist controller draws it and the workers receive it."""
    source, value = _get_setting(config, "seed")
    if value is None:
        return 0
    if str(value).strip() == "random":
        random_seed = int.from_bytes(os.urandom(4)) % 10**9
        return int(getattr(config, "workerinput", {}).get(WORKER_SEED_KEY, random_seed))
    requirement = "a whole number, 0 or more, or 'random'"
    return _parse_integer(source, value, lambda seed: seed >= 0, requirement)


def _parse_max_fits(config: pytest.Config) -> int | None:
    """Return the maximum number of fits per decomposition, or None if it is unset."""
    source, value = _get_setting(config, "max_fits")
    if value is None:
        return None
    return _parse_integer(source, value, lambda count: count >= 2, "a whole number, 2 or more")


def _parse_jobs(config: pytest.Config) -> int | None:
    """Return the number of worker processes, or None if it is unset or "auto"."""
    source, value = _get_setting(config, "jobs")
    if value is None or str(value).strip() == "auto":
        return None
    requirement = "a whole number other than 0, or 'auto'"
    return _parse_integer(source, value, lambda count: count != 0, requirement)


def _parse_integer(
    source: str, value: object, is_valid: Callable[[int], bool], requirement: str
) -> int:
    """Return ``value`` as an int that satisfies ``is_valid``, or raise `pytest.UsageError`.

    The error message names the setting ``source``, and states ``requirement``.
    """
    text = str(value).strip()
    if not text.removeprefix("-").isdecimal() or not is_valid(int(text)):
        raise pytest.UsageError(f"{source} must be {requirement}, got {value!r}.")
    return int(text)


def _parse_reuse_mode(config: pytest.Config) -> str:
    """Return the mode of the fit cache: "library", "all" or "off"."""
    source, value = _get_setting(config, "reuse")
    if value not in (None, "library", "all", "off"):
        raise pytest.UsageError(f"{source} must be 'library', 'all' or 'off', got {value!r}.")
    return str(value or "library")


def _get_setting(config: pytest.Config, name: str) -> tuple[str, object]:
    """Return the source of the setting ``name``, for error messages, and its value or None.

    The command-line option takes precedence over the ini key.
    """
    value = config.getoption(f"bv_{name}")
    if value is not None:
        return _get_option_name(name), value
    value = config.getini(f"bv_{name}")
    return f"the ini key bv_{name}", None if value == "" else value


def _get_option_name(name: str) -> str:
    """Return the command-line option of the setting ``name``, such as ``--bv-max-fits``."""
    return f"--bv-{name.replace('_', '-')}"


def _parse_report_paths(config: pytest.Config) -> list[Path]:
    """Return the absolute report paths.

    A command-line path is relative to the invocation directory, and an ini path to the rootdir.
    """
    if config.getoption("bv_report"):
        source = "--bv-report"
        base_directory = config.invocation_params.dir
        file_names = config.getoption("bv_report")
    else:
        source = "the ini key bv_report"
        base_directory = config.rootpath
        file_names = config.getini("bv_report")
    paths = [base_directory / Path(file_name).expanduser() for file_name in file_names]
    for path in paths:
        _check_report_path(source, path)
    return paths


def _check_report_path(source: str, path: Path) -> None:
    """Raise `pytest.UsageError`, naming the setting ``source``, if ``path`` can't be a report."""
    suffix = path.suffix.lower()
    if suffix not in (".html", ".json", ".md") or path.is_dir():
        raise pytest.UsageError(f"{source} must be a .html, .json or .md file, got {str(path)!r}.")
    if path.parent.name == "__bv__":
        raise pytest.UsageError(
            f"{source} must be outside __bv__, which holds the baselines, got {str(path)!r}."
        )
    if suffix == ".html":
        from .._errors import BVError
        from .._reporting.plots import require_report_extra

        try:
            require_report_extra(f"{source} with {path.name}")
        except BVError as error:
            raise pytest.UsageError(error) from None
