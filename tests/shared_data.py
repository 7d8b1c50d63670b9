"""Public data sets that are not part of the repository. Tests that need them skip without them."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("SVMQP_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_path(name):
    """The path of a data file or folder, or a skip."""
    for path in (DATA / name, DATA / f"{name}.gz"):
        if path.exists():
            return path
    pytest.skip(f"needs the data set {name}; set SVMQP_DATA to its folder")
