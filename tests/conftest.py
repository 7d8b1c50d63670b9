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


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def engines_from_the_first_fit(monkeypatch):
    """Otherwise the route of a small fit would depend on the tests before it."""
    monkeypatch.setattr("svmqp._solving.warm_up._MOST_ROWS_IN_NUMPY", 0)
