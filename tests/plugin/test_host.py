"""The plugin tells the worker pool which modules to serialize by value."""

import sys

import pytest

from pytest_bv._host import HOST_STACK


def test_only_the_projects_test_modules_are_unimportable(helpers, tmp_path):
    metadata_directory = tmp_path / "vendored-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "RECORD").write_text("installed_test.py,,\n")
    is_unimportable = HOST_STACK[-1].is_unimportable
    assert is_unimportable(sys.modules[__name__])
    assert is_unimportable(helpers(local_test=""))
    assert not is_unimportable(helpers(installed_test=""))
    assert not is_unimportable(helpers(local_model=""))
    assert not is_unimportable(pytest)
    assert not is_unimportable(sys)
