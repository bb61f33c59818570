"""The sizes and the overlap of training sets, at the full size and at half of it.

Sizes count sampling units: rows, groups or blocks of time.
"""

from dataclasses import dataclass
from typing import NamedTuple

from scipy import special


class SwapSize(NamedTuple):
    """The units in each training set of a swap (``size``), and in a swapped block (``share``)."""

    size: int
    share: int


@dataclass(frozen=True)
class TrainingSize:
    """Training sets of ``unit_count`` units out of ``pool_size``, and the ``swap`` at that size."""

    unit_count: float
    pool_size: float
    swap: SwapSize

    @property
    def distinct_probability(self) -> float:
        """The probability that two training sets differ, which is below 1 only for a few groups."""
        return 1 - 1 / float(special.binom(self.pool_size, self.unit_count))

    @property
    def shared_fraction(self) -> float:
        """The mean fraction of its units that a training set shares with a different one."""
        return 1 - (1 - self.unit_count / self.pool_size) / self.distinct_probability


@dataclass(frozen=True)
class Overlap:
    """The ``full`` and ``half`` training sizes. ``features_per_row`` refers to the full one."""

    full: TrainingSize
    half: TrainingSize
    features_per_row: float = 0.0

    @property
    def size_ratio(self) -> float:
        """The full size divided by the half size, which rounding may move away from 2."""
        return self.full.unit_count / self.half.unit_count

    @property
    def ceiling(self) -> float:
        """Hoeffding's upper bound on κ, which a statistic that is linear in the rows attains."""
        return 1 / (1 - self.full.unit_count / self.full.pool_size)

    def extrapolate_kappa(self, half_kappa: float) -> float:
        """Convert ``half_kappa`` from the overlap of the half size to that of the full size.

        The overlaps differ when sizes are rounded to whole groups. Between distinct training sets,
        κ - 1 is proportional to the odds that a unit is shared.
        """
        kappa = half_kappa * self.half.distinct_probability
        if kappa > 1 and self.half.shared_fraction > 0:
            full_odds = self.full.shared_fraction / (1 - self.full.shared_fraction)
            half_odds = self.half.shared_fraction / (1 - self.half.shared_fraction)
            kappa = 1 + (kappa - 1) * full_odds / half_odds
        return kappa / self.full.distinct_probability
