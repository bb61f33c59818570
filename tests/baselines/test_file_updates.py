"""What pytest runs write to a baseline file, and that they never lose an entry."""

import codecs
import errno
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_bv._baselines.files import update_baselines

from .helpers import (
    assert_run,
    format_fast_test,
    format_test,
    get_baseline_file,
    read_baseline_directory,
    read_test_keys,
    record_baselines,
)


def test_special_characters_in_test_ids_are_kept_and_do_not_collide(project):
    ids = ["a/b", "a_b", "A_B", "a::b", "[x]", '"q"', "../up", "é", "a@b", ""]
    source = f"""
        @pytest.mark.bv_baseline
        @pytest.mark.parametrize("alpha", range(1, {len(ids) + 1}), ids={ids})
        def test_it(bv, alpha): bv(Ridge(alpha), X, y, fits=22, name="<\\ud800\\n>")
    """
    record_baselines(project, source, test_count=len(ids))
    assert_run(project, "--bv-prune", passed=len(ids))
    assert len(read_test_keys(project)) == len(ids)
    assert "test_it[../up]" in read_test_keys(project)


def test_file_is_small_and_contains_no_label(project):
    record_baselines(project, format_test(arguments="X, y + 0.123456, fits=100"))
    path = get_baseline_file(project)
    assert len(path.read_text().splitlines()) < 30
    assert path.stat().st_size < 4000
    assert "123456" not in path.read_text()


# The last statement of test_b, pytest's arguments, and its exit code.
PARTIAL_RUNS = {
    "deselected": ("", ["-k", "test_a"], pytest.ExitCode.OK),
    "selected by id": ("", ["test_model.py::test_a"], pytest.ExitCode.OK),
    "exit first": ("assert False", ["-x"], pytest.ExitCode.TESTS_FAILED),
    "skipped": ("pytest.skip()", [], pytest.ExitCode.OK),
    "xfailed": ("pytest.xfail()", [], pytest.ExitCode.OK),
    "failed": ("assert False", [], pytest.ExitCode.TESTS_FAILED),
    "teardown error": ("request.addfinalizer(lambda: 1 / 0)", [], pytest.ExitCode.TESTS_FAILED),
    "interrupted": ("raise KeyboardInterrupt", [], pytest.ExitCode.INTERRUPTED),
    "worker crash": (
        "import os; os._exit(1)",
        ["-n1", "--max-worker-restart=0"],
        pytest.ExitCode.TESTS_FAILED,
    ),
}


@pytest.mark.parametrize(
    ("last_statement", "arguments", "exit_code"), PARTIAL_RUNS.values(), ids=PARTIAL_RUNS
)
def test_partial_run_updates_only_the_tests_that_passed(
    project, last_statement, arguments, exit_code
):
    if "-n1" in arguments:
        pytest.importorskip("xdist")
    record_baselines(project, "".join(map(format_fast_test, "abc")), test_count=3)
    path = get_baseline_file(project)
    old_content = path.read_bytes()

    test_b = format_fast_test("b", "tree").replace("(bv)", "(bv, request)")
    project.write_module(
        format_fast_test("a", "tree") + f"{test_b}    {last_statement}\n" + format_fast_test("c")
    )
    project.run_pytest("--bv-update", "--bv-prune", *arguments, exit_code=exit_code)

    entry_a, key_b, later_entries = path.read_bytes().partition(b'"test_b"')
    assert b"DecisionTreeRegressor" in entry_a
    assert old_content.endswith(key_b + later_entries)
    assert read_test_keys(project) == ["test_a", "test_b", "test_c"]


def test_xdist_records_the_same_bytes_as_a_serial_run(project):
    pytest.importorskip("xdist")
    project.write_module(format_fast_test("a"), name="test_other")
    group = "pytestmark = pytest.mark.xdist_group('g')\n"
    record_baselines(project, group + format_fast_test("a") + format_fast_test("b", "tree"), 3)
    serial_files = read_baseline_directory(project)
    for name in serial_files:
        (project.path / "__bv__" / name).unlink()
    assert_run(project, "--bv-update", "-n2", "--dist=loadgroup", passed=3)
    assert read_baseline_directory(project) == serial_files


def test_concurrent_updates_lose_no_entry(project):
    record_baselines(project, format_fast_test("a"))

    def add_entry(index):
        update_baselines(
            get_baseline_file(project),
            lambda entries: {**entries, f"test_{index}": entries["test_a"]},
        )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_entry, range(24)))
    assert len(read_test_keys(project)) == 25


def test_failed_write_keeps_the_old_file(project, monkeypatch):
    record_baselines(project, format_fast_test("a"))
    old_files = read_baseline_directory(project)

    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    project.write_module(format_fast_test("a", "tree"))
    result = project.run_pytest("--bv-update", exit_code=pytest.ExitCode.TESTS_FAILED)
    result.stdout.fnmatch_lines(
        ["error: *test_model.json can't be written: No space left on device."]
    )
    assert read_baseline_directory(project) == old_files


def test_byte_order_mark_and_crlf_are_read_and_preserved(project):
    record_baselines(project, format_fast_test("a") + format_fast_test("b"), test_count=2)
    path = get_baseline_file(project)
    windows_content = codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(windows_content)
    assert_run(project, passed=2)

    record_baselines(project, format_fast_test("a") + format_fast_test("b", "tree"), test_count=2)
    entry_a, _, entry_b = path.read_bytes().partition(b"test_b")
    assert entry_a == windows_content.partition(b"test_b")[0]
    assert b"DecisionTreeRegressor" in entry_b


# A function that corrupts the file's text, and the expected error.
CORRUPTIONS = {
    "truncated": (lambda text: text[:200], "is damaged"),
    "empty": (lambda text: "", "is damaged"),
    "other JSON": (lambda text: "[1]", "is damaged"),
    "merge conflict": (
        lambda text: f"<<<<<<< HEAD\n{text}=======\n>>>>>>> b\n",
        "has merge-conflict markers",
    ),
    "newer format": (lambda text: text.replace('"format": 2', '"format": 3'), "has format 3"),
    "NaN": (lambda text: re.sub(r'"estimate": [\d.]+', '"estimate": NaN', text), "is damaged"),
    "string bound": (lambda text: re.sub(r'"high": [\d.]+', '"high": "9"', text), "is damaged"),
    "missing key": (lambda text: text.replace('"loss"', '"lost"'), "is damaged"),
    "duplicate test": (lambda text: text.replace('"test_b"', '"test_a"'), "is damaged*twice"),
}


@pytest.mark.parametrize(("corrupt", "message"), CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_invalid_file_is_reported_and_not_overwritten(project, corrupt, message):
    record_baselines(project, format_fast_test("a") + format_fast_test("b"), test_count=2)
    path = get_baseline_file(project)
    corrupted_text = corrupt(path.read_text())
    path.write_text(corrupted_text)
    for arguments in ([], ["--bv-update", "--bv-prune"]):
        assert_run(project, *arguments, failed=2, lines=[f"*__bv__?test_model.json {message}*"])
    assert path.read_text() == corrupted_text
