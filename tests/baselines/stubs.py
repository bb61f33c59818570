"""Measurements with chosen estimates, and single looks of a recording or a comparison."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from pytest_bv._analyses.measurement import ModelMetadata
from pytest_bv._baselines.call_comparison import Comparator
from pytest_bv._baselines.recording import Recorder
from pytest_bv._inputs.data_identity import DataIdentity
from pytest_bv._statistics.budget import ReplicateCounts

from ..guards import stubs

OTHER_SEED = ModelMetadata("M()", "calibrated", seed=1)
#: The fields of a `StubMeasurement` on other rows than the default ones.
OTHER_ROWS = {"data_checksum": 1, "labels": (3.0, 4.0)}


@dataclass(frozen=True)
class StubMeasurement(stubs.StubMeasurement):
    """Adds the attributes that baselines read. It has too few labels for buckets of rows."""

    subset: object = None

    @property
    def replicate_counts(self):
        return ReplicateCounts(self.n_fits // 10, self.n_fits // 8, 0)

    @property
    def points(self):
        fields = {"n_rows": len(self.labels), "units": None, "weights": None}
        return SimpleNamespace(**vars(super().points) | fields)

    @property
    def holdout(self):
        return SimpleNamespace(checksum=self.data_checksum, identity=DataIdentity())

    @property
    def estimator(self):
        return SimpleNamespace(**vars(super().estimator), moments=SimpleNamespace(fold_count=5))

    def select_subset(self, per, label):
        subset = SimpleNamespace(per=per, label=label, row_indices=np.arange(1))
        return replace(super().select_subset(per, label), subset=subset)


def record_look(marker, measurement):
    """Return the `Recording` of a run whose last look is ``measurement``."""
    return Recorder(marker)(measurement)


def compare_look(marker, entry, measurement):
    """Return the verdict against ``entry`` on a run whose last look is ``measurement``."""
    return Comparator(marker, entry)(measurement)
