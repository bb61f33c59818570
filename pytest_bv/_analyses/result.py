"""The public result of a decomposition."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from .._errors import BVError, check_probability
from .._inputs.holdout import Holdout
from .._inputs.losses import get_loss_name
from .._reporting import plots, result_html, result_text, tables
from .._reporting.records import DecompositionRecord, FittedCurvesRecord
from .._types import DEFAULT_INSTABILITY_QUANTILE, TERMS, Array
from . import frames
from .data_errors import estimate_over_data, is_over_data
from .measurement import Estimates, Measurement
from .model_measurement import ModelMeasurement
from .notes import collect_notes
from .record_builders import build_decomposition_record, summarize_estimates
from .stability import Stability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: As in typeshed: marks a value that is None only for some losses, so that type checkers don't
#: require a None check from users of the other losses.
type MaybeNone = Any


class ResultsByLoss[Result](dict[str, Result]):
    """A dict by loss name, which also accepts any spelling that ``loss=`` accepts as a key.

    ``output_count`` is the number of outputs of ``y``, on which a scoring name's meaning depends.
    """

    def __init__(self, results: Mapping[str, Result], output_count: int = 1) -> None:
        super().__init__(results)
        self._output_count = output_count

    def __missing__(self, loss: object) -> Result:
        with suppress(BVError):
            name = get_loss_name(loss, output_count=self._output_count)
            if name in self:
                return self[name]
        raise KeyError(f"{loss!r} is not among the call's losses, which are {list(self)}")


@dataclass(frozen=True, eq=False)
class Pointwise:
    """The terms at each measured row, in the caller's row order.

    Attributes
    ----------
    total, bias, variance, noise : ndarray of shape (n_rows,) or None
        A term is None where the result's term is None. All are None for a scorer. A term that needs
        a label is NaN at a row without one.
    mean, std : ndarray or None
        Each row's mean prediction and its standard deviation over training sets, in the
        prediction's units. For a classifier they describe the probabilities: the second class's,
        if there are two. Several outputs, or more classes, have a column each. They are None for
        a model that predicts only labels, and where stability was not measured.
    """

    total: Array | MaybeNone
    bias: Array | MaybeNone
    variance: Array | MaybeNone
    noise: Array | None
    _stability: Stability = field(repr=False)
    _holdout: Holdout = field(repr=False)

    @property
    def mean(self) -> Array | MaybeNone:
        return self._stability.mean if "instability" in self._stability else None

    @property
    def std(self) -> Array | MaybeNone:
        return self._stability.std if "instability" in self._stability else None

    def to_frame(self) -> Any:
        """Return a data frame with a row per measured row, and a column per array that is not None.

        A pandas frame has the index of the caller's table, or else the rows' positions in it. The
        frame is polars if that table is, and then has the positions in the column "row". With
        several outputs or classes, the columns are "mean_0", "mean_1" and so on.
        """
        holdout = self._holdout
        return holdout.frame_builder.build_row_frame(self._collect_columns(), holdout.row_positions)

    def __iter__(self) -> Iterator[dict[str, float]]:
        """Yield a dict for each measured row, from which ``pandas.DataFrame`` builds a frame."""
        columns = self._collect_columns()
        for values in zip(*(column.tolist() for column in columns.values()), strict=True):
            yield dict(zip(columns, values, strict=True))

    def _collect_columns(self) -> dict[str, Array]:
        """Return the arrays that are not None, by column name, each with one dimension."""
        columns = {}
        for name in (*TERMS, "mean", "std"):
            values = getattr(self, name)
            if values is not None and values.ndim == 1:
                columns[name] = values
            elif values is not None:
                columns |= {f"{name}_{index}": column for index, column in enumerate(values.T)}
        return columns


@dataclass(frozen=True)
class Domingos:
    """The majority-vote terms of 0-1 loss. The total is ``bias + net_variance``."""

    bias: float
    variance: float
    net_variance: float


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The terms of the loss on a set of rows, such as one class or slice.

    Attributes
    ----------
    total, bias, variance : float
        ``total == bias + variance + (noise or 0)``.
    noise : float or None
        If it is None, ``bias`` includes the noise.
    n_rows : int
        The number of measured rows, excluding those of zero weight.
    """

    total: float | MaybeNone
    bias: float | MaybeNone
    variance: float | MaybeNone
    noise: float | None
    n_rows: int
    _estimates: Estimates = field(repr=False, compare=False)
    #: The measurement of all rows, and the ``(per, label)`` of a class or slice within it.
    _measurement: Measurement = field(repr=False, compare=False)
    _subset_key: tuple[str, Hashable] | None = field(default=None, repr=False, compare=False)

    def interval(
        self, term: str, level: float = 0.95, *, over: str = "seed"
    ) -> tuple[float, float]:
        """Return a confidence interval for a term.

        Parameters
        ----------
        term : {"total", "bias", "variance", "noise"}
        level : float, default 0.95
            The confidence level.
        over : {"seed", "data"}, default "seed"
            "seed" covers the term's value on this data set, over all seeds. "data" covers its mean
            over other samples of the same size. On a `Problem`, both cover the population's value.

        Returns
        -------
        low, high : float
        """
        measurement = self._measurement
        if self._subset_key is not None:
            measurement = measurement.select_subset(*self._subset_key)
        estimate = (
            estimate_over_data(measurement, term) if is_over_data(over) else measurement[term]
        )
        low, high = estimate.compute_interval(check_probability("level", level))
        return low, high

    def to_frame(self) -> Any:
        """Return a data frame with a row for each term. See `Decomposition.to_frame`."""
        rows = frames.build_term_rows(self._estimates)
        return frames.build_frame(self._measurement, {self._measurement.loss: rows})

    def _repr_html_(self) -> str:
        terms = summarize_estimates(self._estimates)
        table = tables.build_term_table(terms, self._measurement.split)
        return result_html.render_layout(result_text.ResultLayout([table]))


@dataclass(frozen=True, kw_only=True, repr=False)
class Decomposition(Terms):
    """A model's error, split into bias, variance and noise.

    Attributes
    ----------
    total, bias, variance : float
        ``total == bias + variance + (noise or 0)``. Nothing is clipped, so a bias near zero can be
        slightly negative. Under a metric on numbers or scores, ``variance`` is the variance
        effect. Under a metric on labels or ranks, ``bias`` and ``variance`` are None. On
        unlabelled rows there is only ``variance``.
    by_loss : dict
        Maps the name of each of the call's losses to its `Decomposition`, all from the same fits.
    noise : float or None
        None unless a truth or a numeric ``noise`` was passed.
    observed, cross : float
        The loss against the observed labels, and the cross terms: ``observed == total + cross``.
    noise_bound : float or None
        With ``noise="estimate"``, an upper bound on the noise.
    constant_loss : float or None
        The loss of the best constant prediction, which a limit with ``relative=True`` is relative
        to. It is None on unlabelled rows.
    churn : float or None
        The probability that fits on two independent training sets give a row different labels.
    pointwise : Pointwise
        The terms at each measured row.
    by_class, by_slice : dict
        Maps each label to the `Terms` of its rows. With several slicing columns, a slice's key is
        ``(column, label)``. A missing label is None.
    domingos : Domingos or None
        The majority-vote terms, for 0-1 loss on independent or bootstrap fits.
    loss : str
        The name of the loss.
    n_fits : int
        The number of fits.
    n_train, seed : int or None
        The size of a training set, and the seed. They are None for `decompose_predictions`.
    notes : tuple of str
        Caveats on these values.
    """

    observed: float | MaybeNone
    cross: float | MaybeNone
    noise_bound: float | None
    pointwise: Pointwise = field(compare=False)
    by_class: dict[Hashable, Terms] = field(hash=False)
    by_slice: dict[Hashable, Terms] = field(hash=False)
    domingos: Domingos | None
    loss: str
    n_fits: int
    n_train: int | None
    seed: int | None
    notes: tuple[str, ...] = field(compare=False)
    _model_measurement: ModelMeasurement = field(compare=False)
    _fitted_curves: FittedCurvesRecord | None = field(compare=False)
    #: The single-loss result for each loss name. It is empty in those results themselves, so that
    #: no reference cycle delays the release of their arrays.
    _results_by_loss: Mapping[str, Decomposition] = field(default_factory=dict, compare=False)

    @property
    def by_loss(self) -> dict[str, Decomposition]:
        return ResultsByLoss({**self._results_by_loss, self.loss: self}, self._output_count)

    @property
    def constant_loss(self) -> float | MaybeNone:
        """The loss of the best constant prediction, or None on unlabelled rows."""
        measurement = self._measurement
        return float(measurement.constant_loss) if measurement.points.has_labels else None

    @property
    def churn(self) -> float | MaybeNone:
        """The probability that fits on two independent training sets give a row different labels.

        It is None for a model that predicts no labels, and where stability was not measured.
        """
        if "churn" not in self._stability:
            return None
        return float(self._stability.estimate_churn().value)

    def instability(self, quantile: float = DEFAULT_INSTABILITY_QUANTILE) -> float:
        """Return a quantile of ``pointwise.std`` over the measured rows.

        For a row with several outputs or classes, the largest standard deviation is used.

        Parameters
        ----------
        quantile : float, default 0.9
            The fraction of rows whose standard deviation is at most the returned value.

        Returns
        -------
        float
        """
        return self._stability.estimate_instability(check_probability("quantile", quantile)).value

    def interval(
        self, term: str, level: float = 0.95, *, over: str = "seed"
    ) -> tuple[float, float]:
        """Return a confidence interval for a term. See `Terms.interval` for what it covers.

        Parameters
        ----------
        term : {"total", "bias", "variance", "noise", "churn", "instability"}
            "instability" is taken at its default quantile.
        level : float, default 0.95
            The confidence level.
        over : {"seed", "data"}, default "seed"
            "data" is not available for "instability".

        Returns
        -------
        low, high : float
        """
        if term == "churn" and is_over_data(over):
            estimate = estimate_over_data(self._stability.get_measurement(term), "variance").scale(
                2
            )
        elif term == "churn":
            estimate = self._stability.estimate_churn()
        elif term == "instability":
            if is_over_data(over):
                raise BVError("over='data' is not available for 'instability'. Use 'variance'.")
            estimate = self._stability.estimate_instability(DEFAULT_INSTABILITY_QUANTILE)
        else:
            return super().interval(term, level, over=over)
        low, high = estimate.compute_interval(check_probability("level", level))
        return low, high

    def to_frame(self) -> Any:
        """Return the terms as a tidy data frame: polars if ``X`` is, and otherwise pandas.

        Returns
        -------
        DataFrame
            Its columns are "term", "estimate", and the 95% interval's "low" and "high". Several
            losses add "loss". Classes and slices add "class", "slice" and "n_rows", and named
            slicing columns add "slice_column". These labels are missing in the terms of all rows.
        """
        rows_by_loss = {
            name: frames.build_measurement_rows(result._measurement)
            for name, result in self.by_loss.items()
        }
        return frames.build_frame(self._measurement, rows_by_loss)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the terms with their intervals on ``ax`` or a new figure, and return the axes."""
        return plots.plot_terms(self._build_record(), ax)

    def plot_instability(self, ax: Axes | None = None) -> Axes:
        """Plot each row's 95% band against its mean prediction on ``ax`` or a new figure."""
        means, deviations = self._stability.compute_bands()
        return plots.plot_instability(means, deviations, self._stability.unit, ax)

    def __repr__(self) -> str:
        return result_text.format_result(self._build_record())

    def _repr_html_(self) -> str:
        return result_html.render_layout(result_text.build_layout(self._build_record()))

    @property
    def _output_count(self) -> int:
        return self._measurement.holdout.encoder.output_count

    @property
    def _stability(self) -> Stability:
        return self._model_measurement.stability

    def _build_record(self) -> DecompositionRecord:
        return build_decomposition_record(self._model_measurement, self.notes, self._fitted_curves)


def build_decomposition(
    model_measurement: ModelMeasurement,
    fitted_curves: Mapping[str, FittedCurvesRecord | None],
    extra_notes: Sequence[str],
) -> Decomposition:
    """Return the result of the first loss, whose ``by_loss`` holds the results of all losses.

    ``fitted_curves`` maps loss names to plot data. ``extra_notes`` concern the whole run, so they
    are added only to the returned result.
    """
    results = {
        name: _build_single_loss_result(
            ModelMeasurement({name: measurement}, model_measurement.stability),
            fitted_curves.get(name),
        )
        for name, measurement in model_measurement.by_loss.items()
    }
    primary_result = results[model_measurement.primary.loss]
    return replace(
        primary_result,
        notes=(*primary_result.notes, *extra_notes),
        _model_measurement=model_measurement,
        _results_by_loss=results,
    )


def _build_single_loss_result(
    model_measurement: ModelMeasurement, fitted_curves: FittedCurvesRecord | None
) -> Decomposition:
    """Return the result of a ``model_measurement`` that has one loss."""
    measurement = model_measurement.primary
    points = measurement.points
    pointwise = _mask_substituted_rows(measurement)
    for values in pointwise.values():
        values.flags.writeable = False
    observed = cross = domingos = None
    if points.has_labels:
        observed = _compute_observed_loss(measurement)
        cross = _compute_cross_term(measurement)
    if "bias" in measurement.estimates:
        vote_terms = measurement.estimator.compute_vote_terms()
        domingos = None if vote_terms is None else Domingos(*vote_terms)
    noise_bound = measurement.noise_bound
    return Decomposition(
        **_build_term_fields(measurement.estimates),
        n_rows=points.n_rows,
        observed=observed,
        cross=cross,
        noise_bound=None if noise_bound is None else noise_bound.noise.value,
        pointwise=Pointwise(
            total=pointwise.get("total"),
            bias=pointwise.get("bias"),
            variance=pointwise.get("variance"),
            noise=pointwise.get("noise"),
            _stability=model_measurement.stability,
            _holdout=measurement.holdout,
        ),
        by_class=_build_subset_terms(measurement, "class"),
        by_slice=_build_subset_terms(measurement, "slice"),
        domingos=domingos,
        loss=measurement.loss,
        n_fits=measurement.n_fits,
        n_train=measurement.metadata.n_train,
        seed=measurement.metadata.seed,
        notes=tuple(collect_notes(measurement)),
        _measurement=measurement,
        _model_measurement=model_measurement,
        _fitted_curves=fitted_curves,
    )


def _mask_substituted_rows(measurement: Measurement) -> Mapping[str, Array]:
    """Return the pointwise terms, with NaN for those that need a label at rows without one."""
    row_indices = measurement.holdout.substituted_indices
    if row_indices is None or not len(row_indices):
        return measurement.pointwise
    pointwise = {term: values.copy() for term, values in measurement.pointwise.items()}
    for term, values in pointwise.items():
        if term != "variance" or measurement.split != "exact":
            values[row_indices] = math.nan
    return pointwise


def _compute_observed_loss(measurement: Measurement) -> float:
    """Return the mean loss of the fits against the observed labels."""
    if measurement.split != "exact":
        return measurement["total"].value
    moments = measurement.estimator.moments
    return measurement.points.compute_mean(moments.observed) / moments.repeat_count


def _compute_cross_term(measurement: Measurement) -> float:
    """Return the sum of the model's cross term and, if there is a truth, the noise's."""
    estimator = measurement.estimator
    model_cross = measurement.points.compute_mean(estimator.compute_model_cross_term())
    noise_cross = estimator.estimate_noise_cross_term()
    return model_cross + (0.0 if noise_cross is None else noise_cross[0])


def _build_subset_terms(measurement: Measurement, per: str) -> dict[Hashable, Terms]:
    """Return the terms of each label. ``per`` is "class" or "slice"."""
    row_counts = measurement.points.row_counts
    return {
        label: Terms(
            **_build_term_fields(estimates),
            n_rows=row_counts[per][label],
            _measurement=measurement,
            _subset_key=(per, label),
        )
        for label, estimates in measurement.subset_estimates[per].items()
    }


def _build_term_fields(estimates: Estimates) -> dict[str, Any]:
    """Return the keyword arguments of `Terms` other than ``n_rows``. A missing term is None."""
    values = {term: float(estimate.value) for term, estimate in estimates.items()}
    return {**dict.fromkeys(TERMS), **values, "_estimates": estimates}
