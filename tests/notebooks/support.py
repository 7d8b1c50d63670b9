"""What the notebook tests share."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def require(is_present, what):
    """Skip without it, unless SVMQP_REQUIRE_BROWSER=1 says that everything must run."""
    if not is_present:
        give_up = pytest.fail if os.environ.get("SVMQP_REQUIRE_BROWSER") == "1" else pytest.skip
        give_up(f"needs {what}")


def require_modules(*names):
    for name in names:
        require(find_spec(name), f"the package {name}")


def find_chromium():
    require_modules("playwright")
    path = os.environ.get("SVMQP_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "chromium on PATH, or its path in SVMQP_CHROMIUM")
    return path
