"""The estimates of one model under one loss. Guards check them, and results are built from them."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from .._errors import BVError, check_choice
from .._inputs.holdout import Holdout
from .._statistics.budget import PrecisionRequest, ReplicateCounts
from .._statistics.effects import EffectEstimator
from .._statistics.estimates import Estimate
from .._statistics.evaluation_set import EvaluationSet, Subset
from .._statistics.losses.metrics import Split
from .._statistics.origins import PREDICTION_ORIGINS, PredictionOrigin
from .._statistics.swaps import SWAP_FITS
from .._statistics.terms import TermEstimator, Terms
from .._statistics.total_only import restrict_terms_to_total
from .._types import TERMS, Array
from .noise_bound import NoiseBound

#: An estimate for each term that is known, by term name.
type Estimates = Mapping[str, Estimate]
#: Under the keys "class" and "slice", the estimates for each label.
type SubsetEstimates = Mapping[str, Mapping[Hashable, Estimates]]

TOTAL_ONLY_HINT = (
    "Metrics on labels or on a ranking have a total only. To guard how much the predictions "
    "change, use max_churn or max_instability."
)
UNKNOWN_NOISE_HINT = (
    "One label per row can't separate noise from bias. Pass truth=, a number as noise=, "
    "noise='estimate' for an upper bound, or a Problem with a truth."
)

#: The default precision target: the half-width of the 95% interval, as a fraction of the estimate.
_RELATIVE_PRECISION = 0.1
#: A variance below this fraction of the constant model's loss is rounding error.
_NEGLIGIBLE_VARIANCE_FRACTION = 1e-18


def get_term_estimate(estimates: Estimates, term: str) -> Estimate:
    """Return ``estimates[term]``, or raise a `BVError` that says why the term is missing."""
    if check_choice("term", term, TERMS) in estimates:
        return estimates[term]
    if not estimates:
        raise BVError(f"term={term!r} has no value: the loss is undefined on these rows' labels.")
    if "total" not in estimates:
        raise BVError(f"term={term!r} needs labels, and test has none. Pass test=(X_test, y_test).")
    if term == "noise":
        raise BVError(f"term='noise' is unknown. {UNKNOWN_NOISE_HINT}")
    raise BVError(f"term={term!r} is undefined for this loss. {TOTAL_ONLY_HINT}")


def require_resampling(total_only_cause: str | None, subject: str) -> None:
    """Raise `BVError` if there is a ``total_only_cause``, which denies ``subject`` a variance."""
    if total_only_cause is not None:
        raise BVError(
            f"{subject} needs resampled training sets, and only the total can be measured: "
            f"{total_only_cause} To guard the total alone, use max_total or bv_baseline."
        )


def is_imprecise(estimate: Estimate, absolute_tolerance: float = 0.0) -> bool:
    """Return whether the 95% interval of ``estimate`` is wider than ±10% of its value.

    ``absolute_tolerance`` is added to the permitted width, for an estimate that may be zero.
    """
    low, high = estimate.compute_bounds((1 - 0.95) / 2)
    return high - low > 2 * _RELATIVE_PRECISION * abs(estimate.value) + absolute_tolerance


@dataclass(frozen=True)
class ModelMetadata:
    """Describes a measured model. A field is None where it is unknown or doesn't apply.

    Attributes
    ----------
    model
        The model's description in reports and baselines.
    method
        The resampling method, or "predictions" for `decompose_predictions`.
    seed
        The experiment's seed.
    n_train, n_rows
        The row counts of a training set and of the whole data set.
    source
        The ``source`` argument of `decompose_predictions`.
    total_only_cause
        Why the training rows were not resampled, and the remedy. None if they were.
    model_repr
        The text that identifies the model in a baseline entry without a parameter signature.
    parameters
        The text of each of the model's parameters that is not at its default.
    """

    model: str
    method: str
    seed: int | None = None
    n_train: int | None = None
    n_rows: int | None = None
    source: str | None = None
    total_only_cause: str | None = None
    model_repr: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)

    @property
    def origin(self) -> PredictionOrigin:
        """The adjustment for variance that fits from ``source`` can't show."""
        return PREDICTION_ORIGINS[self.source or "independent"]

    def adjust_terms(self, terms: Terms, estimator: TermEstimator) -> Terms:
        """Return the ``terms`` of ``estimator``, adjusted for how the training sets were drawn."""
        if self.total_only_cause is not None:
            return restrict_terms_to_total(terms, estimator.moments)
        return self.origin.adjust_terms(*terms)


@dataclass(frozen=True, kw_only=True, eq=False)
class Measurement:
    """The terms of one model under one loss, at one look.

    ``estimator`` reads the accumulator's running sums, so anything that is computed lazily must be
    read before another fit is added.

    Attributes
    ----------
    estimates, pointwise
        For each term, its estimate and its value at each measured row.
    initial_estimates, initial_subset_estimates
        The estimates at the first look. They depend on the seed and not on any guard's limit, so a
        baseline can be paired with them. They are None and empty if that look was skipped.
    subset
        The class or slice of a measurement from `select_subset`, and otherwise None.
    noise_bound
        The upper bound that ``noise="estimate"`` requests, and otherwise None.
    """

    metadata: ModelMetadata
    holdout: Holdout
    estimator: TermEstimator
    estimates: Estimates
    pointwise: Mapping[str, Array]
    n_fits: int
    initial_estimates: Estimates | None
    initial_subset_estimates: SubsetEstimates = field(default_factory=dict)
    subset: Subset | None = None
    noise_bound: NoiseBound | None = None

    @property
    def points(self) -> EvaluationSet:
        return self.holdout.points

    @property
    def loss(self) -> str:
        """The name of the loss."""
        return self.holdout.loss_name

    @property
    def split(self) -> Split:
        """How the loss decomposes: "exact", by "effect", or not at all ("total")."""
        return "exact" if self.holdout.metric is None else self.holdout.metric.split

    @property
    def constant_loss(self) -> float:
        """The loss of the best constant prediction."""
        if isinstance(self.estimator, EffectEstimator):
            return self.estimator.scores.constant_loss
        return self.points.constant_loss

    @property
    def primary_term(self) -> str:
        """The term whose precision decides when to stop: the variance, or else the total."""
        is_total_only = self.split == "total" or self.metadata.total_only_cause is not None
        return "total" if is_total_only else "variance"

    @property
    def primary_estimate(self) -> Estimate:
        return self[self.primary_term]

    @property
    def replicate_counts(self) -> ReplicateCounts:
        """The replicates that the estimates are computed from."""
        half_samples = self.estimator.half_samples
        correction = self.estimator.correction
        return ReplicateCounts(
            repeats=self.estimator.moments.repeat_count,
            halves=0 if half_samples is None else len(half_samples.replicates),
            swaps=0 if correction is None else correction.size_factor.fit_count // SWAP_FITS,
        )

    @cached_property
    def subset_estimates(self) -> SubsetEstimates:
        """The estimates of each class and slice. They are empty where the loss is undefined."""
        if self.initial_estimates is self.estimates and self.initial_subset_estimates:
            return self.initial_subset_estimates
        estimates: dict[str, dict[Hashable, Estimates]] = {"class": {}, "slice": {}}
        for subset in self.points.subsets:
            if subset.per is not None:
                estimates[subset.per][subset.label], _ = self._estimate_subset_terms(subset)
        return estimates

    def __getitem__(self, term: str) -> Estimate:
        """Return the estimate of ``term``, or raise a `BVError` that says why there is none."""
        if term == "noise" and self.split != "exact":
            raise BVError(f"loss={self.loss!r} has no noise term, which only an exact loss has.")
        if term in ("bias", "variance"):
            require_resampling(self.metadata.total_only_cause, f"term={term!r}")
        return get_term_estimate(self.estimates, term)

    def select_subset(self, per: str, label: Hashable) -> Measurement:
        """Return the measurement of one subset. ``per`` is "class" or "slice"."""
        return replace(
            self,
            estimates=self.subset_estimates[per][label],
            initial_estimates=self.initial_subset_estimates.get(per, {}).get(label),
            pointwise={},
            subset=self.points.subsets_by_label[per, label],
        )

    def compute_pointwise(self) -> Mapping[str, Array]:
        """Return each term at the rows of `subset`, or at all rows. A scorer has no such terms."""
        if self.subset is None:
            return self.pointwise
        _, pointwise = self._estimate_subset_terms(self.subset)
        return pointwise

    def compute_sampling_errors(self, term: str) -> Array:
        """Return the error components of ``term`` that come from sampling the measured rows."""
        subset = self.subset or self.points.subsets[0]
        pointwise = self.compute_pointwise()
        if not pointwise and isinstance(self.estimator, EffectEstimator):
            return self.estimator.compute_sampling_errors(term, subset)
        return self.points.compute_sampling_errors(pointwise[term], subset.row_indices)

    def request_precision(self) -> Iterator[PrecisionRequest]:
        """Yield a request for `primary_estimate` if it is not yet known to ±10%."""
        estimate = self.primary_estimate
        if is_imprecise(estimate, _NEGLIGIBLE_VARIANCE_FRACTION * self.constant_loss):
            yield PrecisionRequest(estimate)

    def _estimate_subset_terms(self, subset: Subset) -> tuple[Estimates, Mapping[str, Array]]:
        """Return the estimates of ``subset``, and the terms at each of its rows."""
        return self.metadata.adjust_terms(self.estimator.estimate_terms(subset), self.estimator)
