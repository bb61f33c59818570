"""Distinguishes installed distributions from the project's own files, by package metadata."""

from functools import cache
from importlib import metadata
from pathlib import Path


@cache
def is_installed_file(path: Path) -> bool:
    """Return whether ``path`` is in a package or module that an installer has recorded.

    This is true wherever the distribution is installed, as with ``pip --target``, and false for
    the sources of an editable install.
    """
    for directory in path.parents:
        installed_names = _list_installed_names(directory)
        if installed_names is None or path.relative_to(directory).parts[0] in installed_names:
            return True
    return False


@cache
def _list_installed_names(directory: Path) -> frozenset[str] | None:
    """Return the names of the children of ``directory`` that its distributions' RECORD files list.

    Returns None, meaning every child, if a system package manager has removed a wheel's RECORD.
    """
    names: set[str] = set()
    for distribution in metadata.distributions(path=[str(directory)]):
        # Distribution.files is too slow, because it checks that each file exists.
        record = distribution.read_text("RECORD")
        if record is not None:
            names.update(line.partition(",")[0].partition("/")[0] for line in record.splitlines())
        elif distribution.read_text("WHEEL") is not None:
            return None
    return frozenset(names)
