"""Observes where exceptions stop propagating, with the ``PY_UNWIND`` event of `sys.monitoring`.

The first entry of an exception's traceback is the outermost frame that it reached. The traceback
does not say whether that frame caught it, or exited with it into C code such as an asyncio task.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, TracebackType

#: The `sys.monitoring` tool ids that are not reserved for debuggers, coverage or profilers.
_UNRESERVED_TOOL_IDS = (3, 4)


@dataclass
class _Propagation:
    """The last observed state of one ``exception``.

    Attributes
    ----------
    exit_traceback
        The exception's traceback when a frame last exited with it.
    wrapper
        The exception group or chained exception that has since propagated in its place.
    """

    exception: BaseException
    exit_traceback: TracebackType | None = None
    wrapper: BaseException | None = None


class ExceptionMonitor:
    """Follows the exceptions given to `watch` until `stop`. It costs nothing before the first."""

    def __init__(self) -> None:
        #: Keyed by ``id(exception)``, because an exception need not be hashable.
        self._propagations: dict[int, _Propagation] = {}
        self._tool_id: int | None = None

    @property
    def is_active(self) -> bool:
        """Whether events are being received. Other tools may hold all the unreserved tool ids."""
        return self._tool_id is not None

    def watch(self, exception: BaseException) -> None:
        """Start following ``exception``, which is propagating in the current thread."""
        self._propagations.setdefault(id(exception), _Propagation(exception))
        if self._tool_id is not None:
            return
        for tool_id in _UNRESERVED_TOOL_IDS:
            if sys.monitoring.get_tool(tool_id) is None:
                event = sys.monitoring.events.PY_UNWIND
                sys.monitoring.use_tool_id(tool_id, "pytest-bv")
                sys.monitoring.register_callback(tool_id, event, self._record_unwind)
                sys.monitoring.set_events(tool_id, event)
                self._tool_id = tool_id
                return

    def stop(self) -> None:
        """Stop receiving events, and release the tool id."""
        if self._tool_id is not None:
            sys.monitoring.clear_tool_id(self._tool_id)
            sys.monitoring.free_tool_id(self._tool_id)
            self._tool_id = None

    def get_outermost_wrapper(self, exception: BaseException) -> BaseException:
        """Return the exception that last propagated in place of ``exception``, or itself."""
        wrapper = self._propagations[id(exception)].wrapper
        return exception if wrapper is None else self.get_outermost_wrapper(wrapper)

    def has_exited_last_frame(self, exception: BaseException) -> bool:
        """Return whether the outermost frame that ``exception`` reached exited with it."""
        return self._propagations[id(exception)].exit_traceback is exception.__traceback__

    def _record_unwind(self, code: CodeType, offset: int, exception: BaseException) -> None:
        """Record that a frame is exiting with ``exception``, if that is or wraps a watched one."""
        for inner_exception in _iter_wrapped_exceptions(exception):
            if id(inner_exception) in self._propagations:
                self._propagations.setdefault(id(exception), _Propagation(exception))
                self._propagations[id(inner_exception)].wrapper = exception
        propagation = self._propagations.get(id(exception))
        if propagation is not None:
            propagation.exit_traceback = exception.__traceback__
            propagation.wrapper = None


def _iter_wrapped_exceptions(exception: BaseException) -> Iterator[BaseException]:
    """Yield the members of ``exception`` if it is a group, and any exception that it replaces.

    It replaces its cause or context only when it leaves the frame that caught that exception. An
    exception that is raised and caught inside a handler has the same context, but replaces nothing.
    """
    yield from _iter_group_members(exception)
    traceback = exception.__traceback__
    for chained in (exception.__cause__, exception.__context__):
        if chained is None or chained.__traceback__ is None or traceback is None:
            continue
        if chained.__traceback__.tb_frame is traceback.tb_frame:
            yield chained


def _iter_group_members(exception: BaseException) -> Iterator[BaseException]:
    """Yield the members of an exception group recursively, and nothing for another exception."""
    if isinstance(exception, BaseExceptionGroup):
        for member in exception.exceptions:
            yield member
            yield from _iter_group_members(member)
