"""Losses that take parameters, for ``loss=``. Those that take none are given by name."""

from ._statistics.losses.bregman import Bregman, Tweedie
from ._statistics.losses.metrics import Pinball

__all__ = ["Bregman", "Pinball", "Tweedie"]
