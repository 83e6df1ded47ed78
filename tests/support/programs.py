import os
import shutil

import pytest


def unavailable(reason):
    """Skips the test, except in CI, which installs every program."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def need_program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")
