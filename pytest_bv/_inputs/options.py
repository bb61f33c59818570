"""The keyword options that every analysis accepts, and their validation."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, TypedDict

from .._errors import BVError, check_choice, check_integer, format_suggestion
from .._resampling.schemes import SCHEMES
from .losses import parse_loss_list


class Options(TypedDict, total=False):
    """The keyword options of a call. The docstring of `decompose` describes each of them."""

    test: tuple[Any, Any] | None
    loss: Any
    cv: Any
    groups: Any
    time: Any
    block_size: int | None
    independent: bool
    resampling: str
    noise: float | Literal["estimate"] | None
    truth: Any
    weights: Any
    slices: Any
    stability: bool | None
    fit_params: Mapping[str, Any] | None
    pretrained: bool
    fits: int | None
    max_fits: int | None
    seed: int
    n_jobs: int | None


DEFAULT_OPTIONS: Options = {"resampling": "calibrated", "seed": 0}

#: The pairs of options that can't be combined.
_EXCLUSIVE_OPTIONS = (("groups", "block_size"), ("groups", "time"), ("test", "cv"))


def validate_options(user_options: Options) -> Options:
    """Return ``user_options`` merged over the defaults, with integers converted to ``int``.

    Raise `BVError` for any error that is detectable without the data.
    """
    unknown_names = user_options.keys() - Options.__optional_keys__
    if unknown_names:
        name = min(unknown_names)
        suggestion = format_suggestion(name, Options.__optional_keys__)
        raise BVError(f"There is no argument {name!r}.{suggestion}")
    options = DEFAULT_OPTIONS | user_options
    # The parsed losses aren't needed yet, but parsing rejects invalid ones.
    parse_loss_list(options.get("loss"))
    check_choice("resampling", options["resampling"], SCHEMES)
    options["seed"] = check_integer("seed", options["seed"], 0)
    for count_name in ("block_size", "fits", "max_fits"):
        count = options.get(count_name)
        if count is not None:
            minimum = 1 if count_name == "block_size" else 2
            options[count_name] = check_integer(count_name, count, minimum)
    _check_exclusive_options(options)
    _check_option_types(options)
    return options


def is_unlabelled(options: Options) -> bool:
    """Return whether the test set has no labels, as in ``test=(X_test, None)``."""
    test_set = options.get("test")
    return test_set is not None and test_set[1] is None


def should_estimate_noise(options: Options) -> bool:
    """Return whether the call has ``noise="estimate"``."""
    noise = options.get("noise")
    return isinstance(noise, str) and noise == "estimate"


def _check_exclusive_options(options: Options) -> None:
    """Raise `BVError` if ``options`` sets two options that exclude each other."""
    if options.get("fits") and options.get("max_fits"):
        raise BVError(
            f"fits={options['fits']} can't be combined with max_fits={options['max_fits']}. "
            "Pass fits for a fixed number of fits, or max_fits for a maximum."
        )
    for name, other_name in _EXCLUSIVE_OPTIONS:
        if options.get(name) is not None and options.get(other_name) is not None:
            raise BVError(f"{name} can't be combined with {other_name}. Pass only one of them.")


def _check_option_types(options: Options) -> None:
    """Raise `BVError` if ``n_jobs``, ``test``, ``fit_params`` or a flag has an invalid value."""
    n_jobs = options.get("n_jobs")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise BVError(f"n_jobs must be a non-zero integer, got {n_jobs!r}.")
    test_set = options.get("test")
    if test_set is not None and not (isinstance(test_set, tuple | list) and len(test_set) == 2):
        raise BVError(f"test must be a pair (X_test, y_test), got {type(test_set).__name__}.")
    fit_params = options.get("fit_params")
    if fit_params is not None and not isinstance(fit_params, Mapping):
        raise BVError(f"fit_params must be a dict, got {type(fit_params).__name__}.")
    for flag_name in ("independent", "pretrained"):
        if options.get(flag_name, False) not in (True, False):
            raise BVError(f"{flag_name} must be True or False, got {options.get(flag_name)!r}.")
