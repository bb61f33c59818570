"""The estimates of one model under all of a call's losses."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._errors import BVError
from .._inputs.losses import get_loss_name
from .measurement import Measurement, ModelMetadata
from .stability import Stability


@dataclass(frozen=True, eq=False)
class ModelMeasurement:
    """Everything that is estimated from one model's fits, at one look.

    Attributes
    ----------
    by_loss
        A measurement for each loss name, in the order of ``loss=``.
    stability
        Churn and instability, which don't depend on the loss.
    """

    by_loss: Mapping[str, Measurement]
    stability: Stability

    @property
    def primary(self) -> Measurement:
        """The measurement under the call's first loss."""
        return next(iter(self.by_loss.values()))

    @property
    def metadata(self) -> ModelMetadata:
        return self.primary.metadata

    @property
    def n_fits(self) -> int:
        return self.primary.n_fits

    def select_loss(self, loss: object) -> Measurement:
        """Return the measurement under ``loss``: a name, a loss object, a scorer or None.

        None selects the first loss. Raise `BVError` if the call didn't measure ``loss``.
        """
        if loss is None:
            return self.primary
        name = get_loss_name(loss, self.by_loss, self.primary.holdout.encoder.output_count)
        if name not in self.by_loss:
            raise BVError(
                f"The result has no loss {name!r}, only {', '.join(map(repr, self.by_loss))}. Add "
                "it to the list in the call's loss=."
            )
        return self.by_loss[name]
