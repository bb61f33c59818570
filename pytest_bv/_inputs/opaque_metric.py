"""The metric of a scorer on targets that only the scorer can read, such as survival records."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.opaque_targets import OpaqueTargets
from .._errors import BVError
from .._statistics.losses.metrics import Split
from .._types import Array
from .scorer_metric import ScorerMetric


@dataclass(frozen=True, eq=False, kw_only=True)
class OpaqueTargetMetric(ScorerMetric):
    """A `ScorerMetric` whose encoded targets are the identifiers of ``opaque_targets``."""

    opaque_targets: OpaqueTargets

    @property
    def split(self) -> Split:
        # The scorer may depend only on the order of the predictions, as a concordance index does.
        return "total"

    @property
    def has_opaque_targets(self) -> bool:
        return True

    def check_direction(self, targets: Array, perfect_prediction: Array) -> None:
        """Do nothing, since the perfect prediction of an opaque target is unknown."""

    def _is_undefined_on(self, targets: Array, weights: Array | None) -> bool:
        """Return whether the scorer fails on ``targets``, and not on all rows, for any prediction.

        A concordance index does so on a fold or a slice in which every row is censored.
        """
        all_targets = self.opaque_targets.identifiers[:, None]
        return not self._can_score(targets, weights) and self._can_score(
            all_targets, None if weights is None else np.ones(len(all_targets))
        )

    def _can_score(self, targets: Array, weights: Array | None) -> bool:
        """Return whether distinct predictions between 0 and 1 have a finite loss on ``targets``."""
        prediction = np.linspace(0.25, 0.75, len(targets))[:, None]
        try:
            return bool(np.isfinite(self._compute_unchecked_loss(targets, prediction, weights)))
        except BVError:
            return False

    def _decode_targets(self, targets: Array) -> Any:
        return self.opaque_targets.select_values(targets)
