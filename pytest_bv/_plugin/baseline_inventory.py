"""Compares baseline files with the collected tests, for ``--bv-prune``.

A test that was not collected may still exist: it may be deselected, skipped with its module, or
defined only on other machines. An entry is therefore obsolete only on positive evidence. Source
text is searched only for reasons to keep an entry, since this run can't observe other runs.
"""

import re
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .._baselines import files
from .._errors import BVError
from . import payloads
from .collection_tree import requests_bv_fixture
from .payloads import get_test_key, to_portable_path
from .run_state import RUN_STATE_KEY, WORKER_FINDINGS_KEY, InventoryFindings

#: A source line that applies ``bv_baseline`` on every machine and with any options.
_UNCONDITIONAL_MARKER = re.compile(
    rb"^([ \t]*@|pytestmark = )(pytest\.)?mark\.bv_baseline\b", re.MULTILINE
)


class BaselineInventory:
    """A pytest plugin that reports `InventoryFindings` from each process that collects tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        #: The paths of modules that have a baseline file and no longer exist.
        self._deleted_modules: set[Path] = set()
        self._imported_modules: dict[Path, Any] = {}
        #: By module path and function name, the items by test key, including deselected ones.
        self._items_by_function: dict[tuple[Path, str], dict[str, pytest.Item]] = {}
        self._recorded_tests: dict[Path, list[str]] = {}
        self._has_conditional_marker: dict[Path, bool] = {}
        self._errors: list[str] = []

    def pytest_collect_file(self, file_path: Path) -> None:
        """Record the module of ``file_path`` as deleted, if that is an orphaned baseline file."""
        if file_path.parent.name == files.BASELINE_DIRECTORY and file_path.suffix == ".json":
            module_path = file_path.parent.parent / f"{file_path.stem}.py"
            if not module_path.exists():
                self._deleted_modules.add(module_path)

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Module) -> Generator[None, Any, Any]:
        """Record the module of ``collector``, and the test items that it creates."""
        result = yield
        if isinstance(collector, pytest.Module):
            self._imported_modules[collector.path] = collector.obj
        nodes = result if isinstance(result, list) else [result]
        for node in nodes:
            if isinstance(node, pytest.Function):
                self._register_item(node)
        return result

    def pytest_collection_finish(self) -> None:
        """Send the findings to the main process."""
        items = [item for by_key in self._items_by_function.values() for item in by_key.values()]
        # A plugin may have renamed items since their creation, and either name may be recorded.
        for item in items:
            self._register_item(item)
        root = self._config.rootpath
        findings: InventoryFindings = {
            "obsolete_tests": [
                (to_portable_path(module_path, root), test_key)
                for module_path in (*self._deleted_modules, *self._imported_modules)
                for test_key in self._read_recorded_tests(module_path)
                if self._is_obsolete(module_path, test_key)
            ],
            "unrecorded_tests": [
                (to_portable_path(item.path, root), get_test_key(item))
                for item in items
                if self._is_unrecorded(item)
            ],
            "errors": self._errors,
        }
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[WORKER_FINDINGS_KEY] = findings
        if RUN_STATE_KEY in self._config.stash:
            self._config.stash[RUN_STATE_KEY].findings.append(findings)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Report no baseline calls for a test that passes without its marker, to prune its entries."""
        report = yield
        if report.when == "call" and report.passed and self._has_removed_marker(item):
            payload = payloads.read_payload(report)
            results = payload["results"] if payload else []
            baseline = payloads.build_baseline_payload(item, names=[], recorded=[])
            payloads.attach_payload(item, report, results, baseline)
        return report

    def _register_item(self, item: pytest.Item) -> None:
        """Index ``item`` under its current test key."""
        test_key = get_test_key(item)
        function_name = test_key.partition("[")[0]
        self._items_by_function.setdefault((item.path, function_name), {})[test_key] = item

    def _is_unrecorded(self, item: pytest.Item) -> bool:
        """Return whether ``item`` needs a baseline entry and has none."""
        if item.get_closest_marker("bv_baseline") is None or not requests_bv_fixture(item):
            return False
        return get_test_key(item) not in self._read_recorded_tests(item.path)

    def _is_obsolete(self, module_path: Path, test_key: str) -> bool:
        """Return whether the test ``test_key`` is known to be absent from ``module_path``."""
        if module_path in self._deleted_modules:
            return True
        function_name = test_key.partition("[")[0]
        items = self._items_by_function.get((module_path, function_name))
        if items is None:
            return not self._may_define_function(module_path, function_name)
        # An empty parameter list yields one skipped item, which says nothing of other parameters.
        is_skipped = all(item.get_closest_marker("skip") for item in items.values())
        return test_key not in items and not is_skipped

    def _may_define_function(self, module_path: Path, function_name: str) -> bool:
        """Return whether the module has ``function_name``, or may define it conditionally.

        ``function_name`` includes any classes, as in ``TestModel::test_variance``.
        """
        namespace = self._imported_modules[module_path]
        for name in function_name.split("::"):
            if not hasattr(namespace, name):
                pattern = rb"\b%s\b" % re.escape(name.encode())
                return re.search(pattern, module_path.read_bytes()) is not None
            namespace = getattr(namespace, name)
        return True

    def _has_removed_marker(self, item: pytest.Item) -> bool:
        """Return whether ``item`` has baseline entries, but no ``bv_baseline`` marker in any run."""
        if item.path not in self._imported_modules or item.get_closest_marker("bv_baseline"):
            return False
        if get_test_key(item) not in self._read_recorded_tests(item.path):
            return False
        return not any(map(self._may_apply_marker_conditionally, self._list_loaded_sources()))

    def _list_loaded_sources(self) -> list[Path]:
        """Return the Python files under the rootdir that this run loaded, other than pytest-bv's."""
        paths = set(self._imported_modules)
        for module in (*sys.modules.values(), *self._config.pluginmanager.get_plugins()):
            # Attribute access could trigger the import of a lazy module.
            namespace = getattr(module, "__dict__", {})
            package_name = str(namespace.get("__name__")).partition(".")[0]
            if namespace.get("__file__") and package_name != "pytest_bv":
                paths.add(Path(namespace["__file__"]))
        root = self._config.rootpath
        return [path for path in paths if path.suffix == ".py" and path.is_relative_to(root)]

    def _may_apply_marker_conditionally(self, path: Path) -> bool:
        """Return whether the file ``path`` names ``bv_baseline`` other than to always apply it."""
        if path not in self._has_conditional_marker:
            source = path.read_bytes() if path.is_file() else b""
            remaining_source = _UNCONDITIONAL_MARKER.sub(b"", source)
            self._has_conditional_marker[path] = b"bv_baseline" in remaining_source
        return self._has_conditional_marker[path]

    def _read_recorded_tests(self, module_path: Path) -> list[str]:
        """Return the test keys in the baseline file of ``module_path``, or none if it is damaged."""
        if module_path not in self._recorded_tests:
            try:
                test_keys = list(files.read_baselines(files.get_baseline_path(module_path)))
            except BVError as error:
                self._errors.append(str(error))
                test_keys = []
            self._recorded_tests[module_path] = test_keys
        return self._recorded_tests[module_path]
