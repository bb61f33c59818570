"""The number of fits to make, and their allocation to repeats, half-samples and swaps."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._errors import BVError
from . import safeguards
from .estimates import UNMEASURABLE, Estimate
from .half_samples import HALF_SAMPLE_FITS
from .swaps import MIN_SWAPS, SWAP_FITS

#: The default cap on fits for a run that has a verdict to reach.
MAX_FITS_GUARDED = 2000
#: The default cap on fits for any other run.
MAX_FITS_PLAIN = 300

#: The fits that each look adds, as a fraction of the fits so far.
_GROWTH_FRACTION = 0.25
#: The fraction of a fixed number of fits that goes to swaps, if they are needed.
_SWAP_FRACTION = 0.4
#: The half-sample replicates before the first look.
_INITIAL_HALF_SAMPLES = 3
#: The minimum fits before the first look with the overlap correction: 2 × 5 folds + 3 × 4 fits.
_MIN_INITIAL_CORRECTED_FITS = 22
#: Without the overlap correction, the full-size fits that come before any half-sample fit.
_MIN_UNCORRECTED_REPEAT_FITS = 20


class ReplicateCounts(NamedTuple):
    """The numbers of repeats, half-sample replicates and swap replicates at a look."""

    repeats: int
    halves: int
    swaps: int


class PrecisionRequest(NamedTuple):
    """A request for more fits, to narrow the bounds of ``estimate``.

    ``target`` is the value that the bounds have to exclude, if there is one. ``max_fits`` is the
    cap on fits for this request, unless the user has set one. ``replicates`` asks for a look with
    those replicates, which a baseline can pair with the ones that it recorded.
    """

    estimate: Estimate
    target: float | None = None
    max_fits: int = MAX_FITS_PLAIN
    replicates: ReplicateCounts | None = None

    @property
    def is_reducible(self) -> bool:
        """Whether the margins that more fits would reduce exceed a fifth of the other margins."""
        margins = self.estimate.compute_margins(self.target)
        irreducible = math.hypot(margins.pop("points", 0), margins.pop(UNMEASURABLE, 0))
        return math.hypot(*margins.values()) > min(irreducible / 5, 1e300)


@dataclass(frozen=True)
class FitBudget:
    """A number of replicates of each kind.

    Attributes
    ----------
    fold_count
        The fits per repeat.
    has_half_samples, corrects_overlap
        Whether there are half-sample fits, and whether they measure κ. If they don't, they only
        detect outlier fits.
    repeats, halves, swaps
        The numbers of repeats, half-sample replicates and swap replicates.
    """

    fold_count: int
    has_half_samples: bool
    corrects_overlap: bool
    repeats: int = 0
    halves: int = 0
    swaps: int = 0

    @property
    def fits_per_replicate(self) -> dict[str, int]:
        """The fits in one replicate, by the name of the attribute that counts those replicates."""
        return {"repeats": self.fold_count, "halves": HALF_SAMPLE_FITS, "swaps": SWAP_FITS}

    @property
    def fit_count(self) -> int:
        """The number of fits in all the replicates."""
        return (
            self.repeats * self.fold_count + self.halves * HALF_SAMPLE_FITS + self.swaps * SWAP_FITS
        )

    @property
    def initial(self) -> FitBudget:
        """The budget of the first look."""
        fit_count = self._min_repeat_fit_count
        if self.has_half_samples:
            fit_count += _INITIAL_HALF_SAMPLES * HALF_SAMPLE_FITS
        if self.corrects_overlap:
            fit_count = max(fit_count, _MIN_INITIAL_CORRECTED_FITS)
        return self.allocate_fixed(fit_count)

    @property
    def needs_half_samples(self) -> bool:
        """Whether half-sample fits are below the quota that detecting outlier fits requires."""
        return self.has_half_samples and safeguards.needs_half_samples(
            self.halves, self.halves * HALF_SAMPLE_FITS, self.fit_count
        )

    def get_replicate_count(self, kind: str) -> int:
        """Return the number of replicates of ``kind``: "repeats", "halves" or "swaps"."""
        return int(getattr(self, kind))

    def restrict_to_cap(self, max_fits: int | None) -> FitBudget:
        """Drop half-sample fits that don't measure κ, if `initial` exceeds ``max_fits``."""
        if not self.corrects_overlap and max_fits and max_fits < self.initial.fit_count:
            return replace(self, has_half_samples=False)
        return self

    def allocate_fixed(self, fit_count: int, name: str = "fits") -> FitBudget:
        """Allocate at most ``fit_count`` fits to repeats and half-samples, in fixed proportions.

        Raises `BVError`, about the parameter called ``name``, if two repeats don't fit.
        """
        min_fit_count = 2 * self.fold_count
        if fit_count < min_fit_count:
            raise BVError(
                f"{name}={fit_count} is too few to predict every row twice: {name} must be at "
                f"least {min_fit_count}."
            )
        proportional = round(safeguards.HALF_SAMPLE_FRACTION * fit_count / HALF_SAMPLE_FITS)
        affordable = (fit_count - self._min_repeat_fit_count) // HALF_SAMPLE_FITS
        halves = min(max(_INITIAL_HALF_SAMPLES, proportional), affordable)
        if not self.corrects_overlap:
            halves = min(halves, safeguards.MIN_AGREEING_HALF_SAMPLES)
        if not self.has_half_samples or halves < 2:
            halves = 0
        repeats = (fit_count - halves * HALF_SAMPLE_FITS) // self.fold_count
        return replace(self, repeats=repeats, halves=halves, swaps=0)

    def allocate_with_swaps(self, fit_count: int) -> FitBudget | None:
        """Extend this budget to at most ``fit_count`` fits, including swaps.

        Returns None if fewer than `MIN_SWAPS` swap replicates fit.
        """
        proportional = max(MIN_SWAPS, round(_SWAP_FRACTION * fit_count / SWAP_FITS))
        swaps = min(proportional, (fit_count - self.fit_count) // SWAP_FITS)
        if swaps < MIN_SWAPS:
            return None
        remaining_fits = fit_count - swaps * SWAP_FITS
        affordable = (remaining_fits - self.repeats * self.fold_count) // HALF_SAMPLE_FITS
        halves = min(max(self.halves, remaining_fits // 2 // HALF_SAMPLE_FITS), affordable)
        repeats = (remaining_fits - halves * HALF_SAMPLE_FITS) // self.fold_count
        return replace(self, repeats=repeats, halves=halves, swaps=swaps)

    def step_toward(self, goal: FitBudget) -> FitBudget:
        """Return the next budget up to ``goal``: `initial` first, then doubling every count."""
        if not self.fit_count:
            initial = self.initial
            is_within_goal = initial.repeats <= goal.repeats and initial.halves <= goal.halves
            return initial if is_within_goal else goal
        return replace(
            self,
            repeats=min(2 * self.repeats, goal.repeats),
            halves=min(2 * self.halves, goal.halves),
            swaps=min(max(2 * self.swaps, MIN_SWAPS), goal.swaps),
        )

    def allocate_next_look(self, requests: Sequence[PrecisionRequest], max_fits: int) -> FitBudget:
        """Return the next look's budget, of at most ``max_fits`` fits.

        Replicates are added one at a time, each of the kind that most narrows the bounds in
        ``requests`` per fit, unless a request names the replicates.
        """
        for request in requests:
            if request.replicates is not None:
                requested_budget = self._extend_to(request.replicates)
                if self.fit_count < requested_budget.fit_count <= max_fits:
                    return requested_budget
        error_shares = self._sum_error_shares(requests)
        if self._should_start_swaps(error_shares, max_fits):
            return replace(self, swaps=MIN_SWAPS)

        def compute_gain_per_fit(kind: str) -> float:
            # A squared margin falls as 1/n, so the next replicate removes 1/(n (n + 1)) of it.
            count = max(budget.get_replicate_count(kind), 1)
            single_replicate_share = error_shares[kind] * self.get_replicate_count(kind)
            return single_replicate_share / (count * (count + 1) * self.fits_per_replicate[kind])

        budget = self
        target_fit_count = self.fit_count * (1 + _GROWTH_FRACTION) - HALF_SAMPLE_FITS / 2
        while budget.fit_count < target_fit_count:
            best_kind = max(error_shares, key=compute_gain_per_fit)
            kind = "halves" if budget.needs_half_samples else best_kind
            if budget.fit_count + self.fits_per_replicate[kind] > max_fits:
                break
            budget = budget._add_replicate(kind)
        return budget

    @property
    def _min_repeat_fit_count(self) -> int:
        """The number of full-size fits that come before any half-sample fit."""
        minimum = 0 if self.corrects_overlap else _MIN_UNCORRECTED_REPEAT_FITS
        return max(2 * self.fold_count, minimum)

    def _extend_to(self, replicates: ReplicateCounts) -> FitBudget:
        """Return this budget with at least ``replicates``, of the kinds that it uses."""
        return replace(
            self,
            repeats=max(self.repeats, replicates.repeats),
            halves=max(self.halves, replicates.halves) if self.has_half_samples else 0,
            swaps=max(self.swaps, replicates.swaps) if self.corrects_overlap else 0,
        )

    def _add_replicate(self, kind: str) -> FitBudget:
        """Return this budget with one more replicate of ``kind``."""
        if kind == "repeats":
            return replace(self, repeats=self.repeats + 1)
        if kind == "halves":
            return replace(self, halves=self.halves + 1)
        return replace(self, swaps=self.swaps + 1)

    def _sum_error_shares(self, requests: Iterable[PrecisionRequest]) -> dict[str, float]:
        """Return each replicate kind's fraction of the squared margin, summed over ``requests``."""
        shares = dict.fromkeys(self.fits_per_replicate, 0.0)
        for request in requests:
            # The cap keeps the ratios below finite when a margin is infinite.
            margins = {
                source: min(margin, 1e150)
                for source, margin in request.estimate.compute_margins(request.target).items()
            }
            margins["repeats"] = math.hypot(margins.get("fits", 0), margins.get("repeats", 0))
            combined_margin = math.hypot(*(margins.get(kind, 0) for kind in shares))
            if combined_margin:
                for kind in shares:
                    shares[kind] += (margins.get(kind, 0) / combined_margin) ** 2
        return shares

    def _should_start_swaps(self, error_shares: Mapping[str, float], max_fits: int) -> bool:
        """Return whether the next look should add the first `MIN_SWAPS` swap replicates at once.

        They are deferred while as many other fits would remove more of ``error_shares``, unless
        they would no longer fit within ``max_fits`` after one more look.
        """
        fit_count_with_swaps = self.fit_count + MIN_SWAPS * SWAP_FITS
        if self.swaps or fit_count_with_swaps > max_fits:
            return False
        if self.fit_count * _GROWTH_FRACTION + fit_count_with_swaps > max_fits:
            return error_shares["swaps"] > 0
        other_share = error_shares["repeats"] + error_shares["halves"]
        return error_shares["swaps"] > other_share * (1 - self.fit_count / fit_count_with_swaps)
