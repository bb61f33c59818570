"""The console outputs in the README and the manual match real runs.

A page is replayed from the top. A Python or ini block that starts with ``# name`` is saved as that
file, a diff block that starts so is applied to it, and the command of each console block is run. To
write the current outputs into the pages, run

    BV_REWRITE_DOCS=1 pytest tests/test_tutorial.py
"""

import contextlib
import io
import os
import platform
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn

ROOT = Path(__file__).parents[1]
CODE_BLOCK = re.compile(
    r"^```(?P<language>\w+)\n(?:# (?P<file_name>\w+\.\w+)|\$ (?P<command>.*?))\n(?P<body>.*?)^```",
    re.MULTILINE | re.DOTALL,
)
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
#: The tutorial states the environment that produced its outputs. In another environment a tree may
#: break ties differently, so only the outcomes are compared.
ENVIRONMENT_PATTERN = re.compile(r"scikit-learn\s\d+\.\d+\sand\sNumPy\s\d+\.\d+\son\s\w+")
CURRENT_ENVIRONMENT = "scikit-learn {}.{} and NumPy {}.{} on {}".format(
    *sklearn.__version__.split(".")[:2], *np.__version__.split(".")[:2], platform.machine()
)


def extract_excerpt(result):
    """Return the failure message of a run, or else the plugin's summary, and the outcome counts."""
    lines = [line.rstrip() for line in result.outlines]
    excerpt = [line for line in lines if line == "E" or line.startswith("E ")]
    if not excerpt:
        start = next(index for index, line in enumerate(lines) if "= bias and variance =" in line)
        excerpt = lines[start + 1 : -1]
    outcome_counts = result.parseoutcomes()
    # A new release of any library may add a warning.
    outcome_counts.pop("warnings", None)
    counts_line = ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.items())
    return "".join(f"{line}\n" for line in [*excerpt, counts_line])


def run_script(path):
    """Run the Python script at ``path``, and return what it prints."""
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as output:
        patch.syspath_prepend(path.parent)
        runpy.run_path(str(path), run_name="__main__")
    # A later command must import the project's modules again, since a diff may change them.
    for module_path in path.parent.glob("*.py"):
        sys.modules.pop(module_path.stem, None)
    return "".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines())


def run_command(project, command):
    """Run ``pytest ARGUMENTS`` or ``python SCRIPT`` in ``project``, and return the text to show."""
    program, *arguments = command.split()
    if program == "python":
        return run_script(project.path / arguments[0])
    assert program == "pytest"
    return extract_excerpt(project.run_pytest(*arguments))


def apply_diff(path, diff):
    """Replace each line that ``diff`` removes from ``path`` with the added line that follows it."""
    text = path.read_text(encoding="utf-8")
    for removed_line, added_line in re.findall(r"^-(.*\n)\+(.*\n)", diff, re.MULTILINE):
        assert text.count(removed_line) == 1
        text = text.replace(removed_line, added_line)
    path.write_text(text, encoding="utf-8")


def extract_words(text):
    """Return the words of ``text``, with each number replaced by ``#``."""
    return NUMBER.sub("#", text).split()


def extract_numbers(text):
    """Return the numbers in ``text`` as floats."""
    return [float(number.replace(",", "")) for number in NUMBER.findall(text)]


@pytest.mark.parametrize("page_name", ["README.md", "docs/tutorial.md", "docs/recipes.md"])
def test_documented_outputs_match_real_runs(project, libraries, monkeypatch, page_name):
    monkeypatch.setenv("COLUMNS", "88")
    # The fit cache is on, as it is for a user. Worker processes could change the count of fits.
    monkeypatch.setenv("PYTEST_ADDOPTS", "--bv-jobs=1")
    if page_name == "README.md":
        shutil.copytree(ROOT / "docs/examples", project.path / "docs/examples")
    if page_name == "docs/tutorial.md":
        pytest.importorskip("statsmodels.datasets", reason="the test extra")
    replayed_commands = []

    def replay_block(block):
        if block["command"]:
            actual = run_command(project, block["command"])
            replayed_commands.append((block["command"], block["body"], actual))
            return f"```console\n$ {block['command']}\n{actual}```"
        path = project.path / block["file_name"]
        if block["language"] == "diff":
            apply_diff(path, block["body"])
        else:
            path.write_text(block["body"], encoding="utf-8")
        return block[0]

    page = ROOT / page_name
    replayed_text = CODE_BLOCK.sub(replay_block, page.read_text(encoding="utf-8"))
    # pytester would unload the libraries that a script imported, and few can be imported twice.
    libraries.update(sys.modules)
    assert replayed_commands
    if os.environ.get("BV_REWRITE_DOCS"):
        replayed_text = ENVIRONMENT_PATTERN.sub(CURRENT_ENVIRONMENT, replayed_text)
        page.write_text(replayed_text, encoding="utf-8")
        pytest.skip(f"rewrote {page_name}")
    tutorial_text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for command, documented, actual in replayed_commands:
        if command.startswith("pytest"):
            assert documented.splitlines()[-1] == actual.splitlines()[-1]
            assert ("LimitExceeded" in documented) == ("LimitExceeded" in actual)
        if CURRENT_ENVIRONMENT in tutorial_text:
            assert extract_words(documented) == extract_words(actual), __doc__
            # Another processor may round the last digit differently.
            expected_numbers = pytest.approx(extract_numbers(actual), rel=0.1)
            assert extract_numbers(documented) == expected_numbers, __doc__
