import numpy as np
import pytest

from svmqp._compiled.cholesky import Cholesky
from svmqp._watch import Watch


@pytest.mark.parametrize("size", [1, 2, 15, 16, 17, 33, 100, 385, 700])
def test_matches_lapack(size):
    random = np.random.default_rng(size)
    root = random.normal(size=(size + 5, size + 5))
    matrix, extra, order = root @ root.T, 1 + random.random(size + 5), random.permutation(size + 5)[:size]
    factor = Cholesky(size)
    assert factor.factor(matrix, order, 0.5, extra, Watch())
    expected = np.linalg.cholesky((matrix + 0.5 + np.diag(extra))[np.ix_(order, order)])
    assert factor.entries == pytest.approx(expected[np.tril_indices(size)], abs=1e-9)


def test_a_singular_system_that_has_a_solution():
    root = np.random.default_rng(0).normal(size=(60, 3))
    matrix, factor = root @ root.T, Cholesky(60)
    assert factor.factor(matrix, np.arange(60), 0.0, np.zeros(60), Watch())
    assert matrix @ factor.solve(root[:, 0]) == pytest.approx(root[:, 0], abs=1e-9)


def test_refuses_an_indefinite_matrix():
    assert not Cholesky(2).factor(np.array([[1.0, 2], [2, 1]]), np.arange(2), 0.0, np.zeros(2), Watch())


@pytest.mark.parametrize("row", [100, 400, 690])
def test_a_lost_pivot_in_any_panel_ends_the_attempt(row):
    matrix = np.eye(700)
    matrix[row, 0] = matrix[0, row] = 2.0
    assert not Cholesky(700).factor(matrix, np.arange(700), 0.0, np.zeros(700), Watch())
