import os

# Tests run one process a core, so more threads in each would only fight.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import HealthCheck, settings

from svmqp._training import warm_up

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def engines_from_the_first_fit(monkeypatch):
    """Otherwise the route of a small fit would depend on the tests before it."""
    monkeypatch.setattr(warm_up, "_PATIENCE", 0)
