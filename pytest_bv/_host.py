"""Callbacks through which lower layers query and notify the host program, such as the plugin."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import NamedTuple


class Host(NamedTuple):
    """The callbacks of the program that runs the analyses. The defaults suit a plain script.

    Attributes
    ----------
    count_processes
        Returns the number of processes like this one that share the machine's cores.
    is_unimportable
        Returns whether a worker process may be unable to import a module by its name.
    track_assertion
        Returns a context manager for the body of a result's ``assert_*`` method. The plugin uses
        it to fail a test whose assertion error is discarded by a thread or an asyncio task.
    notify_analysis
        Called when an analysis starts. The plugin uses it to learn that a test uses pytest-bv.
    """

    count_processes: Callable[[], int] = lambda: 1
    is_unimportable: Callable[[ModuleType], bool] = lambda module: False
    track_assertion: Callable[[], AbstractContextManager[None]] = nullcontext
    notify_analysis: Callable[[], None] = lambda: None


#: The active host is the last item. Each pytest run, nested ones included, pushes its own.
HOST_STACK = [Host()]
