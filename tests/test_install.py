"""The package runs the quickstart when it is installed outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip"]

pytestmark = pytest.mark.slow


def run_command(*command, cwd):
    """Run ``command`` in the directory ``cwd``, assert that it succeeds, and return its stdout."""
    process = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def build_requirement(kind, source_directory):
    """Return a pip requirement for ``source_directory``, as a "wheel" or as a "git" URL."""
    if kind == "wheel":
        run_command(*PIP, "wheel", "--no-deps", "-w", "dist", ".", cwd=source_directory)
        (wheel_path,) = source_directory.glob("dist/*.whl")
        return wheel_path
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Release"]):
        run_command(*git, *arguments, cwd=source_directory)
    return f"git+{source_directory.as_uri()}"


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_installed_package_runs_the_quickstart(kind, tmp_path):
    source_directory = tmp_path / "project"
    shutil.copytree(ROOT / "pytest_bv", source_directory / "pytest_bv")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source_directory)
    requirement = build_requirement(kind, source_directory)

    venv_directory = tmp_path / "env"
    venv.create(venv_directory)
    python = venv_directory / ("Scripts" if os.name == "nt" else "bin") / "python"
    run_command(*PIP, "--python", python, "install", "--no-deps", requirement, cwd=tmp_path)
    source_directory.rename(tmp_path / "moved")

    def run_python(*arguments):
        return run_command(python, *arguments, cwd=venv_directory).strip()

    # The dependencies come from this environment, which follows the new one on sys.path.
    site_packages = Path(run_python("-c", "import sysconfig; print(sysconfig.get_path('purelib'))"))
    (site_packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    shutil.copy(ROOT / "docs/examples/test_quickstart.py", venv_directory)
    output = run_python("-m", "pytest", "test_quickstart.py", "--xfail-tb", "--bv-report=r.html")
    assert "1 passed, 1 xfailed" in output
    assert "LimitExceeded: variance" in output
    package_path = Path(run_python("-c", "import pytest_bv; print(pytest_bv.__file__)"))
    assert package_path.is_relative_to(site_packages)
    assert (site_packages / "pytest_bv/py.typed").exists()
