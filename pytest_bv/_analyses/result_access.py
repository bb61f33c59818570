"""Gives the plugin access to the measurements and records that public results keep private."""

from .._reporting.records import Record, get_loss_record
from .compare import Comparison
from .curve import Curve
from .diversity import Diversity
from .model_measurement import ModelMeasurement
from .result import Decomposition
from .variance_sources import VarianceSources

#: The results that markers can apply to.
GuardableResult = Decomposition | Comparison | VarianceSources | Diversity


def get_measurement(result: GuardableResult) -> ModelMeasurement:
    """Return the measurement that markers apply to. For a comparison, it is the candidate's."""
    if isinstance(result, Decomposition):
        return result._model_measurement
    if isinstance(result, Comparison):
        return result.candidate._model_measurement
    return result.decomposition._model_measurement


def build_record(result: GuardableResult | Curve) -> Record:
    """Return the record of ``result`` under its first loss."""
    return result._build_record()


def build_loss_records(result: GuardableResult | Curve) -> list[Record]:
    """Return a record for each loss of ``result``, in the order of ``loss=``.

    Variance sources and diversity exist only for the first loss, so their later records are
    plain decompositions.
    """
    parent = result.decomposition if isinstance(result, VarianceSources | Diversity) else result
    results_by_loss = parent.by_loss
    records = [build_record(result)]
    for name in list(results_by_loss)[1:]:
        record = build_record(results_by_loss[name])
        get_loss_record(record)["first_loss"] = False
        records.append(record)
    return records
