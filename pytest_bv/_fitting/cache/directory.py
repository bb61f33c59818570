"""A directory of append-only cache files, which any number of processes may share.

Each file has one writer, so no lock is needed. Each entry has a checksum, so a truncated or
corrupt one reads as absent. No public method raises `OSError`.
"""

import os
import stat
import struct
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

#: The minimum size that is charged for a file, as a share of the limit. It caps the file count.
_MIN_FILE_SHARE = 2**-13
#: The share of the limit that a process may write before it measures the directory again.
_HEADROOM_SHARE = 2**-4
#: Precedes each entry: the sizes of its label and its body, then the CRC-32 of each.
_ENTRY_HEADER = struct.Struct("<IQII")


class CacheEntry(NamedTuple):
    """The ``label`` of an entry, and the location of its body, which is read on demand."""

    label: bytes
    path: Path
    offset: int
    size: int
    checksum: int

    def read_body(self) -> bytes | None:
        """Return the body, or None if it is unreadable or fails its checksum."""
        with suppress(OSError), self.path.open("rb", buffering=0) as file:
            file.seek(self.offset)
            if zlib.crc32(body := file.read(self.size)) == self.checksum:
                return body
        return None


@dataclass
class CacheDirectory:
    """Holds about ``max_bytes`` of cache files. ``create_directory`` is called on first use."""

    create_directory: Callable[[], Path]
    max_bytes: int = 2**29
    #: The bytes that this process may still write before it has to evict files.
    _headroom_bytes: float = 0.0

    @cached_property
    def path(self) -> Path | None:
        """The directory, made private, or None if it can't be made private or written."""
        with suppress(OSError):
            path = self.create_directory()
            # Predictions can reveal labels. CI may restore this directory with other permissions,
            # and without the .gitignore that pytest writes above it.
            path.chmod(path.stat().st_mode & stat.S_IRWXU)
            (path / ".gitignore").write_text("*\n", encoding="utf-8")
            return path
        return None

    def list_files(self, key: str) -> list[Path]:
        """Return the files that any process has written for the cache ``key``."""
        return sorted(self.path.glob(f"{key}.*")) if self.path else []

    def create_file_path(self, key: str) -> Path | None:
        """Return an unused path for a file with the cache ``key``."""
        return self.path and self.path / f"{key}.{uuid.uuid4().hex}"

    def append_entry(self, path: Path, label: bytes, body: bytes) -> bool:
        """Append an entry and return True. After False, ``path`` must not be appended to again."""
        header = _ENTRY_HEADER.pack(len(label), len(body), zlib.crc32(label), zlib.crc32(body))
        content = header + label + body
        with suppress(OSError), open(path, "ab", opener=_open_private) as file:
            # A larger file would evict all the others, and then itself.
            if file.tell() + len(content) <= self.max_bytes / 2:
                new_file_bytes = 0 if file.tell() else _MIN_FILE_SHARE * self.max_bytes
                self._reserve_bytes(len(content) + new_file_bytes, path)
                file.write(content)
                return True
        return False

    def _reserve_bytes(self, byte_count: float, current_path: Path) -> None:
        """Evict the least recently used files, never ``current_path``, to fit ``byte_count``."""
        if byte_count > self._headroom_bytes:
            self._headroom_bytes = max(byte_count, _HEADROOM_SHARE * self.max_bytes)
            files = []
            for path in current_path.parent.glob("[!.]*"):
                with suppress(OSError):
                    status = path.stat()
                    files.append((path == current_path, status.st_mtime, status.st_size, path))
            total_bytes = self._headroom_bytes
            for is_current, _, size, path in sorted(files, reverse=True):
                total_bytes += max(size, _MIN_FILE_SHARE * self.max_bytes)
                if total_bytes > self.max_bytes and not is_current:
                    with suppress(OSError):
                        path.unlink()
        self._headroom_bytes -= byte_count


def iter_entries(path: Path) -> Iterator[CacheEntry]:
    """Yield the entries of the file at ``path``, up to the first with a corrupt header or label."""
    with suppress(OSError, struct.error), path.open("rb") as file:
        file_size = os.fstat(file.fileno()).st_size
        while True:
            header = file.read(_ENTRY_HEADER.size)
            label_size, body_size, label_checksum, body_checksum = _ENTRY_HEADER.unpack(header)
            if (
                not 0 < label_size <= file_size - file.tell() - body_size
                or zlib.crc32(label := file.read(label_size)) != label_checksum
            ):
                return
            yield CacheEntry(label, path, file.tell(), body_size, body_checksum)
            file.seek(body_size, os.SEEK_CUR)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, stat.S_IRUSR | stat.S_IWUSR)
