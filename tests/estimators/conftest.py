import pytest


@pytest.fixture(autouse=True)
def sparse_rows_stay_sparse(monkeypatch):
    """Or the small data of these tests would never reach the sparse code."""
    monkeypatch.setattr("svmqp.estimators._kernel._SMALL_ENTRIES", 0)
