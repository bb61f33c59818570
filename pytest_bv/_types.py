"""Type aliases and term names that every layer shares. Importing this module loads no NumPy."""

from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Array = NDArray[Any]

#: The terms of a decomposition, in display order.
TERMS = ("bias", "variance", "noise", "total")

#: The outcome of a check. "open" means that it was undecided when another check's failure stopped
#: the fitting.
type Status = Literal["passed", "close", "failed", "unresolved", "open", "recorded", "discarded"]

#: The quantile of the rows' standard deviations that reports show and guards use by default.
DEFAULT_INSTABILITY_QUANTILE = 0.9
