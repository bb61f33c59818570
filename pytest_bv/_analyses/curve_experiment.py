"""Curves over a parameter, the training-set size or the number of training steps."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self, Unpack

from .._errors import BVError, check_integer
from .._fitting.job import Arm, Job
from .._inputs.options import Options
from .._inputs.preparation import Inputs, prepare_inputs
from .._models.learner import Learner
from .._models.stages import StagedLearner, create_staged_learner, find_verified_step_parameter
from .._models.variants import copy_with_parameter
from .._resampling.problem import Problem
from .._resampling.tasks import Task
from .._statistics.array_ops import is_close_to_rounding
from .._statistics.budget import PrecisionRequest
from .curve import Curve
from .differences import estimate_difference, get_comparable_terms, request_sign_resolution
from .experiment import Experiment
from .row_order import resolve_row_order

#: The largest difference between a staged prediction and a refit's, as a fraction of the
#: predictions' range. It allows for models that predict in single precision.
_STAGE_TOLERANCE = 1e-5


def validation_curve(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    param_name: str,
    param_range: Iterable[Any],
    **options: Unpack[Options],
) -> Curve:
    """Decompose an estimator at each value of one of its parameters.

    Parameters
    ----------
    model, X, y
        As for `decompose`.
    param_name : str
        The parameter's name, as ``set_params`` takes it.
    param_range : iterable
        Two values or more, in the order in which `Curve.assert_rises` and `Curve.assert_falls`
        compare them.
    **options
        The keyword arguments of `decompose`. ``fits`` and ``max_fits`` apply to each value.

    Returns
    -------
    Curve
    """
    __tracebackhide__ = True
    return CurveExperiment.from_param_range(model, X, y, param_name, param_range, options).run()


def learning_curve(
    model: Any, X: Any, y: Any = None, *, train_sizes: Iterable[float], **options: Unpack[Options]
) -> Curve:
    """Decompose a model on nested training sets of each size.

    Parameters
    ----------
    model, X, y
        As for `decompose`.
    train_sizes : iterable of int or float
        Counts of rows, or fractions of a full training set, which is 80% of a data set or a
        `Problem`'s ``n_train``. On a `Problem`, a count may be of any size. The curve's values are
        counts.
    **options
        The keyword arguments of `decompose`. ``fits`` and ``max_fits`` apply to each size.

    Returns
    -------
    Curve
    """
    __tracebackhide__ = True
    return CurveExperiment.from_train_sizes(model, X, y, train_sizes, options).run()


def training_curve(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    steps: Iterable[int],
    param_name: str | None = None,
    **options: Unpack[Options],
) -> Curve:
    """Decompose a model after each number of ``steps``: boosting rounds, or passes over the data.

    Each training set is fitted once, and every step is read from that fit, if the model or a
    pipeline's last step has ``staged_predict`` or ``partial_fit``, or is from CatBoost, LightGBM or
    XGBoost. Otherwise, or if a staged prediction differs from a refit's, the model is refitted for
    each step.

    Parameters
    ----------
    model, X, y
        As for `decompose`.
    steps : iterable of int
        Two numbers of steps or more, in increasing order.
    param_name : str, optional
        The parameter that sets the number of steps. It is needed only if it can't be inferred.
    **options
        The keyword arguments of `decompose`. ``fits`` and ``max_fits`` apply to each step.

    Returns
    -------
    Curve
    """
    __tracebackhide__ = True
    return CurveExperiment.from_steps(model, X, y, steps, param_name, options).run()


class CurveExperiment(Experiment[Curve]):
    """Measures one model at each of ``values`` of ``parameter``, on the same training sets.

    ``arms`` must produce one prediction for each value, in order.
    """

    label_requirement_name = "A curve"

    def __init__(
        self,
        arms: Sequence[Arm],
        inputs: Inputs,
        model_description: str,
        parameter: str,
        values: Sequence[Any],
    ) -> None:
        super().__init__(arms, inputs)
        self._model_description = model_description
        self._parameter = parameter
        self._values = tuple(values)

    @classmethod
    def from_param_range(
        cls,
        model: Any,
        X: Any,
        y: Any,
        param_name: str,
        param_range: Iterable[Any],
        options: Options,
    ) -> Self:
        """Return the experiment behind `validation_curve`."""
        description = _create_learner(model, options).describe()
        values = _parse_curve_values("param_range", param_range)
        learners = _create_variant_learners(model, param_name, values, options)
        arms = [Arm(learner) for learner in learners]
        return cls(arms, prepare_inputs(learners, X, y, options), description, param_name, values)

    @classmethod
    def from_train_sizes(
        cls, model: Any, X: Any, y: Any, train_sizes: Iterable[float], options: Options
    ) -> Self:
        """Return the experiment behind `learning_curve`."""
        learner = _create_learner(model, options)
        sizes = _parse_curve_values("train_sizes", train_sizes)
        if isinstance(X, Problem):
            sizes = [_resolve_train_size(size, X.n_train, allow_larger=True) for size in sizes]
            # Each training set is a subset of the largest, so the Problem must draw that many rows.
            X = replace(X, n_train=max(X.n_train, *sizes))
        # A model that reads row order has a larger full size, so that is decided first.
        inputs = resolve_row_order([Arm(learner)], prepare_inputs([learner], X, y, options))
        source = inputs.source
        full_size = source.resolve_n_train(None)
        row_counts = [
            source.resolve_n_train(_resolve_train_size(size, full_size)) for size in sizes
        ]
        if len(set(row_counts)) < len(row_counts):
            raise BVError(
                f"train_sizes must give different sizes, got {sizes}, which give {row_counts}."
            )
        arms = [Arm(learner, row_count) for row_count in row_counts]
        return cls(arms, inputs, learner.describe(), "n_train", row_counts)

    @classmethod
    def from_steps(
        cls,
        model: Any,
        X: Any,
        y: Any,
        steps: Iterable[int],
        param_name: str | None,
        options: Options,
    ) -> Self:
        """Return the experiment behind `training_curve`, using staged predictions if possible."""
        description = _create_learner(model, options).describe()
        step_counts = [
            check_integer("each of steps", step, 1) for step in _parse_curve_values("steps", steps)
        ]
        if step_counts != sorted(set(step_counts)):
            raise BVError(f"steps must increase, got {step_counts}.")
        axis_name = param_name or "steps"
        refit_parameter = param_name or find_verified_step_parameter(model)
        staged_learner = create_staged_learner(
            model,
            step_counts,
            param_name,
            options.get("pretrained", False),
            options.get("fit_params") or {},
        )
        if staged_learner is not None:
            inputs = prepare_inputs([staged_learner], X, y, options)
            experiment = cls([Arm(staged_learner)], inputs, description, axis_name, step_counts)
            if _is_stage_equal_to_refit(staged_learner, experiment.job):
                return experiment
        if refit_parameter is None:
            raise BVError(
                f"param_name is None, and {description} has no usable staged predictions. Pass "
                "param_name, the parameter that sets its number of steps, to refit it for each."
            )
        learners = _create_variant_learners(model, refit_parameter, step_counts, options)
        arms = [Arm(learner) for learner in learners]
        inputs = prepare_inputs(learners, X, y, options)
        return cls(arms, inputs, description, axis_name, step_counts)

    def request_precision(self, precise: bool) -> Iterator[PrecisionRequest]:
        """Also request the sign of each term's difference between the two ends of the curve."""
        for loss_name, first in self.measurements[0].by_loss.items():
            last = self.measurements[-1].by_loss[loss_name]
            differences = (
                estimate_difference(first, last, term) for term in get_comparable_terms(first)
            )
            yield from request_sign_resolution(differences, first.n_fits)
        yield from super().request_precision(precise)

    def build_result(self) -> Curve:
        results = tuple(self.build_decompositions())
        return Curve(self._parameter, self._values, results, self._model_description)


def _parse_curve_values(name: str, values: object) -> list[Any]:
    """Return ``values``, the argument ``name``, as a list with NumPy numbers made built-in."""
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if len(items) < 2:
        raise BVError(f"{name} must hold two values or more, got {values!r}.")
    return [
        value.item() if isinstance(value, Real) and hasattr(value, "item") else value
        for value in items
    ]


def _resolve_train_size(size: object, full_size: int, allow_larger: bool = False) -> int:
    """Return the row count for ``size``, which is a count or a fraction of ``full_size``.

    A count above ``full_size`` is an error unless ``allow_larger``.
    """
    if isinstance(size, Integral) and int(size) >= 1 and (allow_larger or int(size) <= full_size):
        return int(size)
    if isinstance(size, float) and 0 < size <= 1:
        return max(1, round(size * full_size))
    valid_counts = "whole numbers of rows" if allow_larger else f"counts from 1 to {full_size}"
    raise BVError(f"train_sizes must be {valid_counts}, or fractions in (0, 1], got {size!r}.")


def _create_learner(model: Any, options: Options) -> Learner:
    return Learner(model, pretrained=options.get("pretrained", False))


def _create_variant_learners(
    model: Any, param_name: str, values: Sequence[Any], options: Options
) -> list[Learner]:
    """Return a learner for a copy of ``model`` with ``param_name`` set to each of ``values``."""
    pretrained = options.get("pretrained", False)
    learners = [
        _create_learner(copy_with_parameter(model, param_name, value, pretrained), options)
        for value in values
    ]
    for learner, value in zip(learners[1:], values[1:], strict=True):
        # A numeric value can't hold trained state, so the first variant's leakage audit covers it.
        learner.is_audited = not isinstance(value, Real)
    return learners


def _is_stage_equal_to_refit(learner: StagedLearner, job: Job) -> bool:
    """Return whether a staged prediction equals that of a model refitted with that many steps.

    Return True without fitting if ``learner`` has no step parameter with which to refit.
    """
    if learner.step_parameter is None:
        return True
    verification_learners = learner.create_verification_learners(learner.step_parameter)
    job = replace(job, arms=[Arm(arm_learner) for arm_learner in verification_learners])
    # Repeat 1 is used because a fit of repeat 0 would also run the leakage audit.
    refit = job.fit(Task(1, "repeat", 1, 0))
    staged_fit = job.try_fit(Task(0, "repeat", 1, 0))
    if staged_fit is None:
        return False
    return all(
        is_close_to_rounding(
            staged_fit.predictions[0][response],
            refit_values,
            range_tolerance=_STAGE_TOLERANCE,
            magnitude_tolerance=0,
        )
        for response, refit_values in refit.predictions[0].items()
    )
