"""Estimates and measurements with chosen values, for testing verdict rules without fitting."""

import math
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
from scipy import stats

from pytest_bv._analyses.measurement import ModelMetadata, get_term_estimate
from pytest_bv._statistics.estimates import Estimate

REPLICATE_COUNT = 16


def make_bounded_estimate(value, low=None, high=None):
    """Return an estimate with the bounds ``low`` and ``high`` at every error rate.

    A bound of None equals ``value``.
    """
    downward = 0.0 if low is None else value - low
    upward = 0.0 if high is None else high - value
    return Estimate(value=value, systematic_error={"fits": (downward, upward)})


def make_student_estimate(value, standard_error, source="fits"):
    """Return an estimate whose margins are ``standard_error`` times `compute_t_quantile`."""
    signs = np.resize([1.0, -1.0], REPLICATE_COUNT)
    deviations = signs * standard_error / math.sqrt(REPLICATE_COUNT)
    return Estimate(value=value, errors={source: deviations})


def compute_t_quantile(alpha):
    """Return the one-sided critical value of Student's t for `REPLICATE_COUNT` replicates."""
    return stats.t.isf(alpha, REPLICATE_COUNT - 1)


@dataclass(frozen=True)
class StubSubset:
    """A class or a slice of a `StubMeasurement`."""

    estimates: dict
    row_count: int = 50
    initial_estimates: dict | None = None


@dataclass(frozen=True)
class StubMeasurement:
    """The attributes of a `Measurement` that guards read.

    ``slices`` and ``classes`` map labels to `StubSubset`. ``row_sampling_error`` is the standard
    error of each term over samples of the measured rows.
    """

    estimates: dict
    n_fits: int = 200
    initial_estimates: dict | None = None
    slices: dict = field(default_factory=dict)
    classes: dict = field(default_factory=dict)
    metadata: ModelMetadata = field(default_factory=lambda: ModelMetadata("M()", "calibrated", 0))
    loss: str = "squared_error"
    split: str = "exact"
    constant_loss: float = 10.0
    noise_bound: object = None
    data_checksum: int = 0
    labels: tuple = (1.0, 2.0)
    has_labels: bool = True
    row_sampling_error: float = 0.0
    is_quadratic: bool = True
    corrects_overlap: bool = True
    needs_swaps: bool = False

    def __getitem__(self, term):
        return get_term_estimate(self.estimates, term)

    @property
    def _subsets(self):
        return {"class": self.classes, "slice": self.slices}

    @property
    def subset_estimates(self):
        return {
            per: {label: subset.estimates for label, subset in subsets.items()}
            for per, subsets in self._subsets.items()
        }

    @property
    def points(self):
        row_counts = {
            per: {label: subset.row_count for label, subset in subsets.items()}
            for per, subsets in self._subsets.items()
        }
        return SimpleNamespace(
            has_labels=self.has_labels,
            labels=np.array(self.labels),
            row_counts=row_counts,
            loss=SimpleNamespace(quadratic=self.is_quadratic),
        )

    @property
    def holdout(self):
        return SimpleNamespace(checksum=self.data_checksum)

    @property
    def estimator(self):
        return SimpleNamespace(correction=self.corrects_overlap, needs_swaps=self.needs_swaps)

    def select_subset(self, per, label):
        subset = self._subsets[per][label]
        return replace(self, estimates=subset.estimates, initial_estimates=subset.initial_estimates)

    def compute_sampling_errors(self, term):
        return make_student_estimate(0.0, self.row_sampling_error).errors["fits"]


def get_statuses(verdict):
    """Return the status of each of the checks of ``verdict``, in order."""
    return [check.status for check in verdict.build_checks()]


def get_subset_statuses(verdict):
    """Return (label, status) for each of the checks of ``verdict`` on a class or slice."""
    return [(check.subset.label, check.status) for check in verdict.build_checks() if check.subset]


def count_requests(verdict):
    """Return the number of estimates for which ``verdict`` requests more fits."""
    return len(list(verdict.request_precision()))
