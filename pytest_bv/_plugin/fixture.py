"""The object that the ``bv`` fixture returns, and the implementation of ``bv_result``."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, Unpack, cast

from .._analyses.compare import CompareExperiment, Comparison
from .._analyses.curve import Curve
from .._analyses.curve_experiment import CurveExperiment
from .._analyses.decompose import DecomposeExperiment
from .._analyses.diversity import Diversity, DiversityExperiment
from .._analyses.result import Decomposition
from .._analyses.result_access import GuardableResult
from .._analyses.variance_sources import VarianceSources, VarianceSourcesExperiment
from .._errors import BVError
from .._inputs.options import Options
from .._resampling.problem import Problem
from .calls import CallRunner


def _track_errors[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate a `BVFixture` ``method`` so that its errors fail the test from any thread."""

    @wraps(method)
    def call_method(self: BVFixture, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        with self._runner.error_tracker.track_call():
            return method(self, *arguments, **keywords)

    return cast(Method, call_method)


class BVFixture:
    """Decomposes models with the run's options, checks the test's markers, and reports the results.

    Each method takes the arguments of the plain function of the same name, and ``name=``, which
    identifies one of a test's calls in baselines and reports.
    """

    def __init__(self, runner: CallRunner) -> None:
        self._runner = runner

    @_track_errors
    def __call__(
        self,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Decomposition:
        """Decompose ``model``, and raise `LimitExceeded` or `Unresolved` if a marker isn't met.

        `decompose` describes the arguments. With a marker, fits are added until it has a verdict,
        up to a ``max_fits`` of 2,000 by default. Fits are cached for later tests and runs.
        """
        __tracebackhide__ = True
        experiment = DecomposeExperiment(model, X, y, self._runner.merge_options(options))
        return self._runner.run_experiment(experiment, name)

    @_track_errors
    def check[Result: GuardableResult](self, result: Result, *, name: str | None = None) -> Result:
        """Check an existing ``result`` against the markers, without adding fits, and return it."""
        __tracebackhide__ = True
        if not isinstance(result, GuardableResult):
            raise BVError(f"result must be a Decomposition, got {type(result).__name__}.")
        return self._runner.check_result(result, name)

    @_track_errors
    def compare(
        self,
        candidate: Any,
        incumbent: Any,
        X: Any,
        y: Any = None,
        *,
        X_incumbent: Any = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Comparison:
        """Run `compare`, and check ``candidate`` against the markers."""
        __tracebackhide__ = True
        merged_options = self._runner.merge_options(options)
        experiment = CompareExperiment(candidate, incumbent, X, y, merged_options, X_incumbent)
        return self._runner.run_experiment(experiment, name)

    @_track_errors
    def variance_sources(
        self,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> VarianceSources:
        """Run `variance_sources`, and check its decomposition against the markers."""
        __tracebackhide__ = True
        experiment = VarianceSourcesExperiment(model, X, y, self._runner.merge_options(options))
        return self._runner.run_experiment(experiment, name)

    @_track_errors
    def diversity(
        self,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Diversity:
        """Run `diversity`, and check the decomposition of the whole ensemble against the markers."""
        __tracebackhide__ = True
        experiment = DiversityExperiment(model, X, y, self._runner.merge_options(options))
        return self._runner.run_experiment(experiment, name)

    @_track_errors
    def validation_curve(
        self,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        param_name: str,
        param_range: Iterable[Any],
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Curve:
        """Run `validation_curve`, and add it to the reports. Markers do not apply to a curve."""
        __tracebackhide__ = True
        merged_options = self._runner.merge_options(options)
        experiment = CurveExperiment.from_param_range(
            model, X, y, param_name, param_range, merged_options
        )
        return self._runner.run_curve(experiment, name)

    @_track_errors
    def learning_curve(
        self,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        train_sizes: Iterable[float],
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Curve:
        """Run `learning_curve`, and add it to the reports. Markers do not apply to a curve."""
        __tracebackhide__ = True
        merged_options = self._runner.merge_options(options)
        experiment = CurveExperiment.from_train_sizes(model, X, y, train_sizes, merged_options)
        return self._runner.run_curve(experiment, name)

    @_track_errors
    def training_curve(
        self,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        steps: Iterable[int],
        param_name: str | None = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> Curve:
        """Run `training_curve`, and add it to the reports. Markers do not apply to a curve."""
        __tracebackhide__ = True
        merged_options = self._runner.merge_options(options)
        experiment = CurveExperiment.from_steps(model, X, y, steps, param_name, merged_options)
        return self._runner.run_curve(experiment, name)


def decompose_fixture_values(runner: CallRunner, model: Any, data: Any) -> Decomposition:
    """Decompose the user's ``bv_model`` on their ``bv_data``, given as ``model`` and ``data``.

    This runs during setup, so ``runner`` defers the markers' verdicts to the call phase.
    """
    __tracebackhide__ = True
    if isinstance(data, Problem):
        data = {"X": data}
    elif isinstance(data, tuple | list) and len(data) == 2:
        data = {"X": data[0], "y": data[1]}
    if not isinstance(data, Mapping) or "X" not in data:
        raise BVError(
            "bv_data must be (X, y), a Problem, or a dict of decompose's arguments with X "
            f"among them, got {type(data).__name__}."
        )
    arguments = dict(data)
    X = arguments.pop("X")
    y = arguments.pop("y", None)
    options = runner.merge_options(cast(Options, arguments))
    return runner.run_deferred(DecomposeExperiment(model, X, y, options))
