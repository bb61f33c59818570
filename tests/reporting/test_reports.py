"""The report files of a pytest run: JSON, Markdown, HTML and JUnit XML."""

import json
import os
import re
import shutil
import subprocess
import typing
from pathlib import Path
from xml.etree import ElementTree

import pytest
from sklearn.linear_model import Ridge

from pytest_bv import BVError, decompose
from pytest_bv._reporting import plots, records

# Text that is special in HTML, Markdown, matplotlib's mathtext and a terminal.
MARKUP_LABEL = "<img src=x onerror=document.title=1>|`*_$\\frac{$\x1b[31m"
MODULE_SOURCE = f"""
    label = {MARKUP_LABEL!r}

    @pytest.mark.bv_baseline(terms=["variance"])
    def test_baseline(bv): bv(ridge, X, y, fits=22)

    @pytest.mark.max_variance(1, per="slice")
    @pytest.mark.parametrize("_", [0], ids=["<script>document.title=1</script>"])
    def test_slices(bv, _): bv(ridge, X, y, slices=np.where(y > 140, label, "low"), name=label)

    def test_fitted_curves(bv): bv(tree, pytest_bv.problems.sine(), fits=10)
    def test_compare(bv): bv.compare(ridge, tree, X, y, fits=10)
    def test_sources(bv): bv.variance_sources(tree, X, y, fits=10)

    class TaggedRidge(Ridge):
        def __init__(self, tag=None):
            self.tag = tag
            super().__init__()

    def test_curve(bv):
        bv.validation_curve(TaggedRidge(), X, y, param_name="tag", param_range=[label, "名"], fits=10)
"""
# Stores facts about the rendered page in an attribute, which Chromium's --dump-dom prints.
PROBE_SCRIPT = """<script>onload = () => { document.body.dataset.probe = [
    [...document.images].map(image => image.naturalWidth > 0),
    document.querySelectorAll('.chart .fit').length,
    document.querySelector('.chart .truth').getBBox().width > 100,
    document.querySelector('.test').className,
    document.documentElement.scrollWidth <= innerWidth,
].join() }</script>"""


@pytest.fixture
def recorded_project(project):
    """A project with `MODULE_SOURCE`, whose baseline has been recorded."""
    project.write_module(MODULE_SOURCE)
    project.run_pytest("--bv-update", "-k", "baseline").assert_outcomes(passed=1)
    return project


def run_module(project, *arguments):
    """Run the tests of `MODULE_SOURCE`, assert that only the slice guard fails, and return that."""
    result = project.run_pytest(*arguments)
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines(["E *LimitExceeded*"])
    return result


def read_junit_properties(path):
    """Return the ``(name, value)`` properties of each test case in the JUnit file ``path``."""
    return {
        case.get("name"): [
            (element.get("name"), element.get("value")) for element in case.iter("property")
        ]
        for case in ElementTree.parse(path).iter("testcase")
    }


def render_in_browser(executable, path, profile_directory):
    """Load the file ``path`` in a headless Chromium 500 pixels wide, and return its DOM."""
    disabled_features = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = [executable, "--headless", "--no-first-run", f"--user-data-dir={profile_directory}"]
    command += [f"--disable-{feature}" for feature in disabled_features]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    command += ["--window-size=500,800", "--dump-dom", path.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def test_reports_are_identical_under_xdist(recorded_project):
    pytest.importorskip("xdist")
    pytest.importorskip("matplotlib")
    suffixes = ("json", "md", "html")
    for stem, xdist_options in (("serial", []), ("xdist", ["-n2"])):
        report_options = [f"--bv-report=out/{stem}.{suffix}" for suffix in suffixes]
        run_module(recorded_project, *xdist_options, *report_options, f"--junitxml=out/{stem}.xml")

    output_directory = recorded_project.path / "out"
    for suffix in suffixes:
        serial_report = (output_directory / f"serial.{suffix}").read_bytes()
        assert (output_directory / f"xdist.{suffix}").read_bytes() == serial_report
    serial_properties = read_junit_properties(output_directory / "serial.xml")
    assert serial_properties["test_baseline"]
    assert read_junit_properties(output_directory / "xdist.xml") == serial_properties


def test_json_and_junit_match_direct_call(recorded_project, diabetes):
    options = ["--bv-report=r.json", "--junitxml=r.xml", "-ojunit_family=xunit1"]
    assert "\x1b" not in run_module(recorded_project, *options).stdout.str()
    expected = decompose(Ridge(alpha=0.1), *diabetes, fits=22)

    report = json.loads((recorded_project.path / "r.json").read_text(encoding="utf-8"))
    assert report["format"] == 1
    assert report["seed"] == 0
    tests = {test["test"].partition("::")[2].partition("[")[0]: test for test in report["tests"]}
    (result,) = tests["test_baseline"]["results"]
    low, high = expected.interval("variance")
    assert result["terms"]["variance"] == {"estimate": expected.variance, "low": low, "high": high}
    assert [(check["status"], check["change"]) for check in result["checks"]] == [("passed", 0)]
    assert tests["test_slices"]["results"][0]["name"] == MARKUP_LABEL

    properties = read_junit_properties(recorded_project.path / "r.xml")
    assert ("bv.variance", str(expected.variance)) in properties["test_baseline"]


def test_every_json_key_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
    record_types = filter(typing.is_typeddict, vars(records).values())
    keys = {key for record_type in record_types for key in record_type.__annotations__}
    assert {"terms", "checks", "status"} <= keys
    assert {key for key in keys if f"`{key}`" not in page and f'"{key}"' not in page} == set()


def test_markdown_lists_failures_first_and_escapes_labels(recorded_project):
    run_module(recorded_project, "--bv-report=r.md")
    page = (recorded_project.path / "r.md").read_text(encoding="utf-8")
    assert page.index("| **FAILED** |") < page.index("| passed |") < page.index("### Failed")
    assert "| `squared_error` | `bv_baseline()` | `no change from baseline` |" in page
    text_outside_code_spans = re.sub(r"(`+).+?\1(?!`)", "", page)
    assert "<img" in page
    assert "<" not in text_outside_code_spans

    tables = re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE)
    assert len(tables) == 3
    for table in tables:
        delimiter_counts = {len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}
        assert len(delimiter_counts) == 1


def test_html_renders_offline_and_escapes_labels(recorded_project, tmp_path):
    pytest.importorskip("matplotlib")
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    run_module(recorded_project, "--bv-report=r.html")
    path = recorded_project.path / "r.html"
    assert not re.search(r'(?:src|href)="(?!data:)|url\(|@import', path.read_text(encoding="utf-8"))

    path.write_bytes(path.read_bytes() + PROBE_SCRIPT.encode())
    dom = render_in_browser(chromium, path, tmp_path)
    assert 'data-probe="true,10,true,test failed,true"' in dom
    assert "<title>Bias and variance</title>" in dom
    assert "&lt;script&gt;document.title=1&lt;/script&gt;" in dom


def test_missing_report_extra_gives_install_command(project, monkeypatch, diabetes):
    monkeypatch.setattr(plots, "find_spec", lambda name: None)
    project.write_module("def test_creates_file(): open('ran', 'w').close()")
    result = project.run_pytest("--bv-report=r.html", exit_code=pytest.ExitCode.USAGE_ERROR)
    result.stderr.fnmatch_lines(["ERROR: *pip install 'pytest-bv[[]report[]]'"])
    assert not (project.path / "ran").exists()

    decomposition = decompose(Ridge(), *diabetes, fits=10)
    with pytest.raises(BVError, match=r"pip install 'pytest-bv\[report\]'"):
        decomposition.plot()


def test_unwritable_report_fails_run(project):
    project.write_module("def test_ridge(bv): bv(ridge, X, y, fits=10)")
    result = project.run_pytest(
        "--bv-report=test_model.py/r.json", exit_code=pytest.ExitCode.TESTS_FAILED
    )
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["error: *r.json can't be written*"])
