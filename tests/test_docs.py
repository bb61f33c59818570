"""Every Python example in the manual runs, and the manual covers every public name."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pytest_bv
from pytest_bv._inputs.options import Options
from pytest_bv._plugin.options import MARKER_DESCRIPTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_examples(page):
    """Return the source of each Python code block in the Markdown file ``page``.

    A block that starts with ``# name.py`` is omitted, since test_tutorial.py replays it.
    """
    pattern = r"^```python\n(?!# \w+\.py\n)(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_examples(page)], ids=lambda page: page.name
)
def test_page_examples_pass(project, page):
    pytest.importorskip("lightgbm", reason="the test extra")
    source = "\n\n".join(extract_examples(page))
    project.pytester.makepyfile(test_page=source)
    if "bv_baseline" in source:
        project.run_pytest("--bv-update", "-m", "bv_baseline", exit_code=pytest.ExitCode.OK)
    result = project.run_pytest(exit_code=pytest.ExitCode.OK)
    assert result.parseoutcomes()["passed"] > 0


def test_quickstart_passes_ridge_and_xfails_tree(project):
    project.pytester.makepyfile(
        (ROOT / "docs/examples/test_quickstart.py").read_text(encoding="utf-8")
    )
    result = project.run_pytest("--xfail-tb")
    result.assert_outcomes(passed=1, xfailed=1)
    result.stdout.fnmatch_lines(["E *LimitExceeded: variance * is over max_variance*"])


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    targets = re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8"))
    for target, anchor in targets:
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]


def test_pages_named_in_source_exist():
    sources = [*ROOT.glob("pytest_bv/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    text = "\n".join(path.read_text(encoding="utf-8") for path in sources)
    page_names = set(re.findall(r"docs/[\w-]+\.md", text))
    assert page_names
    assert [name for name in page_names if not (ROOT / name).exists()] == []


def test_reference_lists_every_public_name_and_option(project):
    help_text = project.run_pytest("--help", exit_code=pytest.ExitCode.OK).stdout.str()
    options = re.findall(r"--bv-[a-z-]+|\bbv_[a-z_]+(?= \()", help_text)
    names = [
        *pytest_bv.__all__,
        *pytest_bv.problems.__all__,
        *pytest_bv.strategies.__all__,
        *MARKER_DESCRIPTIONS,
    ]
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert len(options) > 10
    assert [name for name in (*names, *options) if name not in reference] == []
    assert all(getattr(pytest_bv, name).__doc__ for name in pytest_bv.__all__)


def get_documented_parameters(function):
    """Return the parameter names that have a description in the numpydoc of ``function``."""
    parameters = inspect.getdoc(function).split("\nReturns\n")[0]
    entries = re.findall(r"^(\w+(?:, \w+)*)(?: : .*)?\n {4}\S", parameters, re.M)
    return {name for entry in entries for name in entry.split(", ")}


def test_every_option_is_documented():
    assert get_documented_parameters(pytest_bv.decompose) == {
        "model",
        "X",
        "y",
        *Options.__annotations__,
    }
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    section = reference.split("### The options")[1].split("###")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", section, re.M)) == set(Options.__annotations__)


@pytest.mark.parametrize(
    "name", ["decompose_predictions", "validation_curve", "learning_curve", "training_curve"]
)
def test_every_keyword_parameter_is_documented(name):
    function = getattr(pytest_bv, name)
    parameters = inspect.signature(function).parameters.values()
    keywords = {
        parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY
    }
    assert keywords <= get_documented_parameters(function)


def test_every_fixture_method_has_a_docstring():
    methods = inspect.getmembers(pytest_bv.BVFixture, inspect.isfunction)
    assert [name for name, method in methods if not method.__doc__] == ["__init__"]


def test_figure_script_writes_png_files(tmp_path):
    pytest.importorskip("matplotlib")
    script = ROOT / "docs/examples/draw_textbook.py"
    subprocess.run([sys.executable, script, tmp_path, "--fits=5"], check=True)
    for name in ("bagging.png", "trade-off.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
