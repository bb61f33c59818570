"""The Poisson and gamma deviances. `Tweedie` covers the other powers."""

import numpy as np
from scipy import special

from ..._types import Array
from ..array_ops import sum_rows
from .base import Loss


class _Deviance(Loss):
    """Twice a log-likelihood ratio, for positive predictions."""

    prediction_domain = "positive"

    @property
    def scale(self) -> float:
        return 2 / self.output_count


class Poisson(_Deviance):
    """scikit-learn's ``mean_poisson_deviance``. Its centre is the geometric mean."""

    name = "poisson"
    target_domain = "non-negative"

    def compute_divergence(self, target: Array, prediction: Array) -> Array:
        return self.scale * sum_rows(special.kl_div(target, prediction))

    def to_dual(self, prediction: Array) -> Array:
        return np.asarray(np.log(prediction))

    def to_primal(self, dual: Array) -> Array:
        return np.asarray(np.exp(dual))

    def compute_rounding_scale(self, labels: Array) -> float:
        return super().compute_rounding_scale(labels) * (1 + float(labels.max()))


class Gamma(_Deviance):
    """scikit-learn's ``mean_gamma_deviance``. Its centre is the harmonic mean."""

    name = "gamma"
    target_domain = "positive"

    def compute_divergence(self, target: Array, prediction: Array) -> Array:
        ratio = target / prediction
        return self.scale * sum_rows(ratio - 1 - np.log(ratio))

    def to_dual(self, prediction: Array) -> Array:
        return -1 / prediction

    def to_primal(self, dual: Array) -> Array:
        return -1 / dual
