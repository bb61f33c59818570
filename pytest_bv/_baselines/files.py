"""Reading and writing a baseline file, ``__bv__/<module>.json``.

These files are users' data: no operation may lose an entry that it wasn't asked to remove.
"""

import codecs
import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._errors import BVError
from .migration import migrate_format_1
from .schema import FORMAT_VERSION, EntriesByTest
from .validation import validate_document

BASELINE_DIRECTORY = "__bv__"

_LOCK_TIMEOUT_SECONDS = 60
#: The nesting depth of an entry's values: document > "tests" > test id > entry > value.
_ENTRY_VALUE_DEPTH = 4
#: The values of an entry that are written on one line each, because reviewers can skip them.
_SINGLE_LINE_KEYS = ("model_parameters", "data", "pairing")


def get_baseline_path(module_path: Path) -> Path:
    """Return the path of the baseline file of the test module at ``module_path``."""
    return module_path.parent / BASELINE_DIRECTORY / f"{module_path.stem}.json"


def read_baselines(path: Path) -> EntriesByTest:
    """Return the entries in the file at ``path``, or none if it doesn't exist.

    Raises `BVError` if the file is unreadable, invalid, or in a newer format.
    """
    return _parse_content(path, _read_content(path))


def update_baselines(path: Path, transform: Callable[[EntriesByTest], EntriesByTest]) -> bool:
    """Apply ``transform`` to the entries at ``path``, and return whether they changed.

    The file is locked meanwhile, and replaced atomically. It is deleted if no entry remains.
    """
    from filelock import SoftFileLock, Timeout

    path = path.resolve()
    lock_path = path.with_name(f".{path.name}.lock")
    try:
        path.parent.mkdir(exist_ok=True)
        with SoftFileLock(lock_path, timeout=_LOCK_TIMEOUT_SECONDS):
            old_content = _read_content(path)
            old_entries = _parse_content(path, old_content)
            new_entries = transform(old_entries)
            if new_entries == old_entries:
                return False
            if new_entries:
                _write_atomically(path, new_entries, old_content or b"")
            else:
                path.unlink()
    except Timeout:
        raise BVError(
            f"{path} is locked. If no other update is running, delete {lock_path}."
        ) from None
    except OSError as error:
        raise BVError(f"{path} can't be written: {error.strerror}.") from None
    return True


def _read_content(path: Path) -> bytes | None:
    """Return the bytes of the file at ``path``, or None if it doesn't exist."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BVError(f"{path} can't be read: {error.strerror}.") from None


def _parse_content(path: Path, content: bytes | None) -> EntriesByTest:
    """Parse and validate the ``content`` of a baseline file. ``path`` is for error messages."""
    if content is None:
        return {}
    if re.search(rb"^(<{7}|>{7})", content, re.MULTILINE):
        raise BVError(f"{path} has merge-conflict markers. Keep either side, then run the tests.")
    try:
        document = json.loads(content, object_pairs_hook=_reject_duplicate_keys)
        version = document.get("format") if isinstance(document, dict) else None
        if type(version) is not int or version < 1:
            raise ValueError("unknown format")
        if version <= FORMAT_VERSION:
            return validate_document(migrate_format_1(document) if version == 1 else document)
    except (ValueError, RecursionError) as error:
        raise BVError(
            f"{path} is damaged ({error}). Restore it from version control, or delete it and "
            "record again."
        ) from None
    raise BVError(
        f"{path} has format {version}, and this pytest-bv reads up to {FORMAT_VERSION}. Upgrade it."
    )


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object from ``pairs``, and raise `ValueError` for a duplicate key.

    A merge can leave a test in the file twice, and `json.loads` would silently drop the first.
    """
    json_object: dict[str, Any] = {}
    for key, value in pairs:
        if key in json_object:
            raise ValueError(f"{key!r} occurs twice")
        json_object[key] = value
    return json_object


def _write_atomically(path: Path, entries: EntriesByTest, old_content: bytes) -> None:
    """Replace the file at ``path`` with ``entries``, by renaming a temporary file.

    The byte order mark and line endings of ``old_content`` are kept, so that unchanged entries
    stay byte for byte.
    """
    document = {"format": FORMAT_VERSION, "tests": dict(sorted(entries.items()))}
    text = _render_json(document) + "\n"
    encoding = "utf-8-sig" if old_content.startswith(codecs.BOM_UTF8) else "utf-8"
    newline = "\r\n" if b"\r\n" in old_content else "\n"
    temporary_path = path.with_name(f".{path.name}.draft")
    try:
        # backslashreplace writes a lone surrogate as \udXXX, which is also its JSON escape.
        with temporary_path.open(
            "w", encoding=encoding, errors="backslashreplace", newline=newline
        ) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if old_content:
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _render_json(value: Any, depth: int = 0, key: str = "") -> str:
    """Serialize ``value``, which is under ``key`` at nesting level ``depth``, for readable diffs.

    Each term, class and slice gets one line.
    """
    is_single_line = depth > _ENTRY_VALUE_DEPTH or (
        depth == _ENTRY_VALUE_DEPTH and key in _SINGLE_LINE_KEYS
    )
    if is_single_line or not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    if isinstance(value, dict):
        items = [
            f"{_render_json(name)}: {_render_json(item, depth + 1, name)}"
            for name, item in value.items()
        ]
    else:
        items = [_render_json(item, depth + 1) for item in value]
    opening_bracket, closing_bracket = "{}" if isinstance(value, dict) else "[]"
    indent = "  " * depth
    lines = ",\n".join(f"{indent}  {item}" for item in items)
    return f"{opening_bracket}\n{lines}\n{indent}{closing_bracket}"
