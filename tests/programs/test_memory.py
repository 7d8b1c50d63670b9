"""What cannot fit is refused before it is allocated, and what can be done in blocks is."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels, penalties

WIDEST = sp.csr_array(([1.0, -1.0], [0, 2**31 - 2], [0, 1, 2]), shape=(2, 2**31 - 1))


@pytest.fixture(autouse=True)
def one_gigabyte(monkeypatch):
    monkeypatch.setattr("svmqp._process.memory_limit", lambda: 1e9)


@contextmanager
def within(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def refused(match=r"GB of memory.*limit here is 1\.0 GB"):
    return pytest.raises(sq.InputError, match=match)


def noise(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns)), np.arange(rows) % 2


def test_a_feature_map_too_large_for_a_program():
    data, kernel = noise(2000, 57), kernels.Polynomial(3)
    lasso = sq.Problem(*data, kernel=kernel, penalty=penalties.Lasso())
    signed = sq.Problem(*data, kernel=kernel).subject_to(signs=lambda v: v.w >= 0)
    for problem in (lasso, signed):
        with within(100), refused():
            sq.solve(problem)


def test_rows_too_many_for_a_program():
    with refused():
        sq.solve(sq.primal(sq.soft_margin(*noise(40_000, 100))))


def test_a_constraint_on_very_wide_weights():
    with within(100), refused():
        sq.solve(sq.soft_margin(WIDEST, [0, 1]).subject_to(signs=lambda v: v.w >= 0))
