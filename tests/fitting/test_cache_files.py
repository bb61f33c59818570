"""The cache directory and the serialization of fits."""

import os
import stat
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from pytest_bv._fitting.cache.directory import CacheDirectory, iter_entries
from pytest_bv._fitting.cache.serialization import deserialize_fit, serialize_fit
from pytest_bv._fitting.fit import Fit, FitWarning
from pytest_bv._resampling.tasks import Task

TASK = Task(0, "repeat", 0, 0)


def read_bodies(path):
    return [entry.read_body() for entry in iter_entries(path)]


def test_truncated_or_corrupt_file_yields_only_written_bodies(tmp_path):
    directory = CacheDirectory(lambda: tmp_path)
    expected = [b"first", b"second", b"third"]
    path = directory.create_file_path("key")
    assert all(directory.append_entry(path, b"label", body) for body in expected)
    content = path.read_bytes()
    assert read_bodies(path) == expected
    for index in range(len(content)):
        path.write_bytes(content[:index])
        assert read_bodies(path) in ([], expected[:1], expected[:2])
        path.write_bytes(content[:index] + bytes([content[index] ^ 0xFF]) + content[index + 1 :])
        bodies = read_bodies(path)
        assert bodies != expected
        assert all(body in (None, written) for body, written in zip(bodies, expected, strict=False))


def test_writers_of_one_key_use_separate_files(tmp_path):
    directories = [CacheDirectory(lambda: tmp_path) for _ in range(2)]
    paths = [directory.create_file_path("key") for directory in directories]
    for step in range(6):
        directories[step % 2].append_entry(paths[step % 2], b"label", bytes([step]))
    contents = [b"".join(read_bodies(path)) for path in directories[0].list_files("key")]
    assert sorted(contents) == [b"\0\2\4", b"\1\3\5"]


def test_eviction_removes_least_recently_used_files_and_keeps_gitignore(tmp_path):
    directory = CacheDirectory(lambda: tmp_path, max_bytes=10_000)
    gitignore_path = directory.path / ".gitignore"
    os.utime(gitignore_path, (0, 0))
    paths = []
    for index in range(30):
        paths.append(directory.create_file_path(f"key{index}"))
        assert directory.append_entry(paths[-1], b"label", bytes(900))
        os.utime(paths[-1], (index, index))
        os.utime(paths[0])
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 10_000
    remaining_indices = [index for index, path in enumerate(paths) if path.exists()]
    assert remaining_indices == [0, *range(31 - len(remaining_indices), 30)]
    assert len(remaining_indices) >= 9
    assert not directory.append_entry(directory.create_file_path("large"), b"label", bytes(6_000))
    assert paths[-1].exists()
    assert gitignore_path.read_text() == "*\n"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_existing_directory_and_new_files_are_owner_only(tmp_path):
    tmp_path.chmod(0o777)
    directory = CacheDirectory(lambda: tmp_path)
    path = directory.create_file_path("key")
    directory.append_entry(path, b"label", b"body")
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_directory_that_cannot_be_created_is_disabled(tmp_path):
    (tmp_path / "file").touch()
    directory = CacheDirectory((tmp_path / "file" / "cache").mkdir)
    assert directory.path is None
    assert directory.list_files("key") == []


def test_deleted_directory_reads_as_empty(tmp_path):
    directory = CacheDirectory(lambda: tmp_path)
    path = directory.create_file_path("key")
    (tmp_path / ".gitignore").unlink()
    tmp_path.rmdir()
    assert not directory.append_entry(path, b"label", b"body")
    assert directory.list_files("key") == []
    assert read_bodies(path) == []


def test_fit_survives_serialization_round_trip():
    numbers = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(3, 2))
    warning = FitWarning(RuntimeWarning, "two\nlines, é and \udc80", "model.py", 3)
    fit = Fit(
        TASK,
        np.arange(3),
        [{"numbers": numbers}],
        [warning],
        requested_responses=["numbers"],
        remaining_predictions=[{"numbers": 2 * numbers}],
    )
    restored = deserialize_fit(serialize_fit(fit), TASK)
    assert repr(restored) == repr(fit)
    assert restored.predictions[0]["numbers"].flags.f_contiguous


def test_warning_from_another_installation_keeps_its_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "solver", SimpleNamespace(__file__="/first/solver.py"))
    warning = FitWarning(RuntimeWarning, "text", "/first/solver.py", 3)
    content = serialize_fit(Fit(TASK, warnings=[warning]))
    monkeypatch.setitem(sys.modules, "solver", SimpleNamespace(__file__="/second/solver.py"))
    (restored,) = deserialize_fit(content, TASK).warnings
    assert restored.filename == "/second/solver.py"
    assert restored.module_name == "solver"


def test_serialization_rejects_objects_and_local_warning_classes():
    class LocalWarning(Warning):
        pass

    fit = Fit(TASK)
    with pytest.raises(ValueError, match="ndarray can't be cached"):
        serialize_fit(replace(fit, row_indices=np.array([print])))
    with pytest.raises(ValueError, match="LocalWarning is not an imported warning class"):
        serialize_fit(replace(fit, warnings=[FitWarning(LocalWarning, "", "", 1)]))


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        (b"RuntimeWarning", b"print", "print is not an imported warning class"),
        (b"builtins", b"this", "RuntimeWarning is not an imported warning class"),
        (b"<i8", b"|O", "OBJECT array"),
        (b"row_indices", b"unknown_field", "content is not a cached fit"),
    ],
)
def test_deserialization_accepts_only_plain_data(original, replacement, message):
    warning = FitWarning(RuntimeWarning, "text", "model.py", 3)
    content = serialize_fit(Fit(TASK, np.arange(2), warnings=[warning]))
    assert original in content
    with pytest.raises(ValueError, match=message):
        deserialize_fit(content.replace(original, replacement), TASK)
