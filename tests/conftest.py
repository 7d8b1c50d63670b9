import gc
import os
import sys

# Tests run one process a core, so more threads in each would only fight.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import HealthCheck, settings

# Without bytecode, each of the many interpreters that tests start would compile svmqp's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Imports and collection make a great many objects and little garbage. They are frozen below.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("seeded")


SLOW_FILES = (
    *("language/test_atoms.py", "language/test_random.py", "language/test_parameters.py"),
    *("solving/test_real_data.py", "solving/test_properties.py"),
    *("estimators/test_formulations.py", "engines/test_endings.py"),
)


def pytest_itemcollected(item):
    """These are left to CI, so that the README's command stays within five minutes."""
    if item.path.as_posix().endswith(SLOW_FILES):
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def engines_from_the_first_fit(monkeypatch):
    """Otherwise the route of a small fit would depend on the tests before it."""
    monkeypatch.setattr("svmqp._solving.warm_up._MOST_ROWS_IN_NUMPY", 0)
