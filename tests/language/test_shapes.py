"""A column that would broadcast against scores is refused. Broadcasts that are meant are solved."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq

X, Y = np.array([[-1.0], [1.0], [2.0]]), np.array([-1.0, 1.0, 1.0])
COLUMN = Y[:, None]


@pytest.mark.parametrize(
    "slip",
    [
        lambda s: 1 - cp.multiply(COLUMN, s),
        lambda s: 1 - cp.multiply(Y, s) - cp.Variable((3, 1)),
        lambda s: 1 - cp.multiply(Y, s[:, None]),
        lambda s: cp.multiply(Y, s)[:, None] - cp.Variable(3),
        lambda s: cp.abs(COLUMN - s),
        lambda s: s / COLUMN,
        lambda s: cp.maximum(s, COLUMN),
        lambda s: s + 1 - cp.Parameter((3, 1), value=COLUMN),
    ],
)
def test_a_column_against_a_vector_is_refused_with_both_shapes(slip):
    f, loss = sq.Function(), sq.losses.Custom(lambda y, s: cp.sum(slip(s)), task="classification")
    for state in (
        lambda: sq.minimize(f.squared_norm + cp.sum(cp.pos(slip(f(X))))),
        lambda: sq.minimize(f.squared_norm, margin=slip(f(X)) <= 5),
        lambda: sq.soft_margin(X, Y).subject_to(margin=lambda v: slip(v.scores) <= 5),
        lambda: sq.Problem(X, Y, loss=loss),
    ):
        with pytest.raises(sq.InputError, match=r"\(3, 1\) and \(3,\).*ravel"):
            sq.solve(state())


def test_the_two_sides_of_a_constraint_are_compared_too():
    f, one = sq.Function(), sq.Function(outputs=1)
    for margin in f(X) >= 1 - cp.Variable((3, 1)), f(X) == COLUMN, one(X) >= Y, one(X) >= f(X):
        with pytest.raises(sq.InputError, match=r"'margin'.*\(3, 1\) and \(3,\)"):
            sq.minimize(f.squared_norm, margin=margin)


@pytest.mark.parametrize("row", [lambda s: s[None, :], lambda s: s])
@pytest.mark.filterwarnings("ignore:The problem includes expressions that don't support CPP")
def test_a_table_of_all_pairs_is_solved(row):
    f, above, below = sq.Function(), X + 5, X  # the nearest pair is 2 apart, so w = 1/2
    pairs = f(above)[:, None] - row(f(below))
    assert sq.solve(sq.minimize(f.squared_norm, ranked=pairs >= 1)).objective == pytest.approx(1 / 4)
    problem = sq.soft_margin(X, Y).subject_to(ranked=lambda v: v.f(above)[:, None] - row(v.f(below)) >= 4)
    assert sq.solve(problem).w == pytest.approx([2])


def test_a_column_and_a_row_each_broadcast_against_several_outputs():
    f, offsets = sq.Function(outputs=3), np.array([1.0, 2.0, 3.0])  # as many outputs as rows
    optimum = sq.solve(sq.minimize(f.squared_norm, exact=f(X) - X - offsets == 0))
    np.testing.assert_allclose(optimum.value(f.w0), offsets, atol=1e-8)
    assert optimum.objective == pytest.approx(3)
