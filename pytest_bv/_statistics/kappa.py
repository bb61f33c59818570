"""The overlap correction κ as an estimate with a known range, and its product with a spread."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from .estimates import Estimate


class KappaCaveat(NamedTuple):
    """The reason why κ is poorly known.

    Attributes
    ----------
    reason
        With "half_sample_failure", "too_few_fits" or "no_disagreement", κ is unmeasured and set to
        its ceiling. With "swap_failure", it is measured only at half the size.
    failure
        For the two failures, a summary of the error.
    """

    reason: Literal["half_sample_failure", "too_few_fits", "no_disagreement", "swap_failure"]
    failure: str | None = None


@dataclass(frozen=True)
class Kappa:
    """The ratio κ of the variance to the spread, which lies between 1 and ``ceiling``.

    ``unclipped`` is its estimate before that range is applied. ``caveat`` is None if κ is measured.
    """

    unclipped: Estimate
    ceiling: float
    caveat: KappaCaveat | None = None

    @classmethod
    def create_unmeasured(cls, ceiling: float, source: str, caveat: KappaCaveat) -> Kappa:
        """Return a κ at ``ceiling``, whose systematic error from ``source`` extends down to 1."""
        estimate = Estimate(value=ceiling, systematic_error={source: (ceiling - 1, 0.0)})
        return cls(estimate, ceiling, caveat)

    @property
    def value(self) -> float:
        """The point estimate, clipped to the range of κ."""
        return min(max(self.unclipped.value, 1.0), self.ceiling)

    def scale_spread(self, spread: Estimate) -> Estimate:
        """Return the variance ``κ * spread``, with the errors of both factors."""
        if spread.value == 0:
            # The errors of κ are relative, so they would vanish from the bound on a zero spread.
            return spread.scale(self.ceiling)
        with_spread_errors = spread.scale(self.value)
        with_kappa_errors = self.unclipped.scale(spread.value * self.value / self.unclipped.value)
        # A systematic error can't move κ out of its range.
        max_downward = (self.value - 1) * spread.value
        max_upward = (self.ceiling - self.value) * spread.value
        kappa_systematic_error = {
            source: (min(downward, max_downward), min(upward, max_upward))
            for source, (downward, upward) in with_kappa_errors.systematic_error.items()
        }
        return replace(
            with_spread_errors,
            errors={**with_spread_errors.errors, **with_kappa_errors.errors},
            systematic_error={**with_spread_errors.systematic_error, **kappa_systematic_error},
            floor=spread,
            ceiling=spread.scale(self.ceiling),
        )
