"""Trace one fit, to see which trained models it uses and whether it reads its labels."""

import re
import sys
from collections.abc import Iterable
from sys import monitoring
from types import CodeType, FrameType
from typing import Any, Self

from ..cloning import has_warm_start
from ..distributions import is_library_module
from ..libraries import LIBRARIES

_TRAINING_METHOD = re.compile(r"_?(partial_)?fit(_|$)|train$")
_PREDICTION_METHOD = re.compile(
    r"(inplace_|staged_)?predict|decision_function|(forward|call|refit)$"
)
#: The tool ids of `sys.monitoring`, starting with those that no debugger or profiler reserves.
_TOOL_IDS = (4, 3, 5, 2, 1, 0)


class CallTracer:
    """A context that records calls in all threads, without changing the user's objects.

    Parameters
    ----------
    models
        The objects to watch. Each is watched until one of its training methods is called.
    width
        The number of columns of a prediction. Wider output counts as features.
    labels
        The ``y`` of the fit, or None if it is known to be read.

    Attributes
    ----------
    predictors
        The watched models that predicted, or that a library was given to train further.
    warm_started
        The watched models that were fitted with ``warm_start=True``.
    transformer_inputs
        Each watched model whose ``transform`` was called, with its first input, by id.
    reads_labels
        Whether ``labels`` reached a library, or was the first argument of a call. Operators such as
        ``y - mean`` make no call, so False does not prove that the labels were ignored.
    """

    def __init__(self, models: Iterable[Any], width: int, labels: Any = None) -> None:
        self.predictors: list[Any] = []
        self.warm_started: list[Any] = []
        self.transformer_inputs: dict[int, tuple[Any, Any]] = {}
        self.reads_labels = labels is None
        self._labels = labels
        self._watched = {id(model): model for model in models}
        self._warm_start_ids = {
            id(model) for model in filter(has_warm_start, self._watched.values())
        }
        self._width = width

    def __enter__(self) -> Self:
        self._tool_id = next(index for index in _TOOL_IDS if monitoring.get_tool(index) is None)
        monitoring.use_tool_id(self._tool_id, "pytest-bv")
        monitoring.register_callback(self._tool_id, monitoring.events.CALL, self._handle_call)
        monitoring.register_callback(self._tool_id, monitoring.events.PY_START, self._handle_start)
        monitoring.register_callback(
            self._tool_id, monitoring.events.PY_RETURN, self._handle_return
        )
        self._update_events()
        return self

    def __exit__(self, *exception_info: object) -> None:
        monitoring.free_tool_id(self._tool_id)

    def _update_events(self) -> None:
        """Subscribe only to the events that can still show something, since each slows the fit."""
        events = monitoring.events.NO_EVENTS
        if self._watched:
            events |= monitoring.events.PY_START | monitoring.events.PY_RETURN
        if not self.reads_labels:
            events |= monitoring.events.PY_START | monitoring.events.CALL
        monitoring.set_events(self._tool_id, events)

    def _handle_call(self, code: CodeType, offset: int, function: Any, first_argument: Any) -> None:
        if first_argument is self._labels and _get_package(sys._getframe(1)) != "pytest_bv":
            self.reads_labels = True
            self._update_events()

    def _handle_start(self, code: CodeType, offset: int) -> None:
        frame = sys._getframe(1)
        if not self.reads_labels and any(value is self._labels for value in _get_arguments(frame)):
            package = _get_package(frame)
            self.reads_labels = package != "pytest_bv" and is_library_module(package)
            self._update_events()
        if _TRAINING_METHOD.match(code.co_name):
            model, *arguments = _get_arguments(frame)
            if self._watched.pop(id(model), None) is not None:
                self._update_events()
                if id(model) in self._warm_start_ids:
                    self.warm_started.append(model)
            if _get_package(frame) in LIBRARIES:
                self.predictors += [value for value in arguments if id(value) in self._watched]
        elif code.co_name in ("transform", "__getstate__"):
            model, X = [*_get_arguments(frame), None][:2]
            if id(model) in self._watched and code.co_name == "transform":
                self.transformer_inputs.setdefault(id(model), (model, X))
            elif id(model) in self._watched and id(model) in self._warm_start_ids:
                # A deep copy of a warm start continues from it.
                self.predictors.append(model)

    def _handle_return(self, code: CodeType, offset: int, returned: Any) -> None:
        if _PREDICTION_METHOD.match(code.co_name):
            model = _get_arguments(sys._getframe(1))[0]
            if id(model) in self._watched:
                shape = getattr(returned, "shape", (0,))
                if len(shape) < 2 or shape[-1] <= self._width:
                    self.predictors.append(model)


def _get_package(frame: FrameType) -> str:
    """Return the top-level package of the code that runs in ``frame``."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _get_arguments(frame: FrameType) -> list[Any]:
    """Return the values of the named parameters in ``frame``, or ``[None]`` if it has none."""
    code = frame.f_code
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return [frame.f_locals.get(name) for name in names] or [None]
