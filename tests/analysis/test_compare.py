import cvxpy as cp
import pytest

import svmqp as sq
from svmqp import penalties
from tests.references import sample

X, Y = [[0, 0], [1, 0], [0, 1], [3, 1], [4, 3], [2, 4]], [0, 0, 0, 1, 1, 1]


def test_every_form_has_a_row():
    comparison = sq.compare(sq.soft_margin(X, Y))
    lines = [line.split() for line in str(comparison).splitlines()]
    assert comparison.agree
    assert [solution.route.form for solution in comparison.solutions] == ["primal", "dual", "representer"]
    assert [line[2:5] + line[6:8] for line in lines[2:5]] == [
        [variables, constraints, "0.4", "-1.8", "2"]
        for variables, constraints in [("9", "12"), ("6", "13"), ("13", "12")]
    ]
    assert "not unique" not in str(comparison)


@pytest.mark.parametrize(
    ("rows", "y", "C", "note"),
    [
        ([[0], [1], [3], [8]], [0, 0, 1, 1], 0.01, "w₀ is not unique: any value from -1 to 0.2"),
        ([[0], [0], [0], [2], [5]], [0, 0, 0, 1, 1], 1, "α is not unique"),
        ([[0, 0], [0, 1], [2, 0], [2, 1]], [0, 0, 1, 1], 1, "α is not unique"),
    ],
)
def test_it_says_what_is_not_unique(rows, y, C, note):
    comparison = sq.compare(sq.soft_margin(rows, y, C=C))
    assert comparison.agree
    assert note in str(comparison)


def test_dependent_rows_that_their_bounds_pin_down_are_unique():
    assert "not unique" not in str(sq.compare(sq.hard_margin([[0, 0], [0, 1], [0, 2], [2, 0]], [0, 0, 0, 1])))


def test_a_budget_whose_multiplier_can_move_has_many_alphas():
    """The two rows at 0 cancel at any C, and the budget is all theirs."""
    problem = sq.slack_budget([[0], [0], [-2], [2]], [0, 1, 0, 1], budget=2)
    assert not sq.exact(sq.solve(problem))._alpha_is_unique
    assert "α is not unique" in str(sq.compare(problem))


def test_a_form_that_fails_is_a_row_that_says_why():
    comparison = sq.compare(sq.Problem(*sample(), penalty=penalties.Lasso()))
    assert len(comparison.solutions) == 2
    assert "representer theorem does not hold" in str(comparison)
    comparison = sq.compare(sq.hard_margin([[0], [1], [2]], ["<b>", "a", "<b>"]))
    assert (comparison.agree, comparison.solutions) == (False, ())
    assert "not separable" in str(comparison)
    assert "<b>" not in comparison._repr_html_()


def test_given_solutions():
    first, second, other = (sq.solve(sq.soft_margin(X, Y, C=C)) for C in (1, 2, 0.1))
    assert sq.compare(first, second).agree
    assert not sq.compare(first, other).agree
    with pytest.raises(sq.InputError, match="one problem, or any number of solutions"):
        sq.compare(first, first.problem)
    with pytest.raises(sq.InputError, match="different numbers of rows"):
        sq.compare(first, sq.solve(sq.soft_margin(*sample())))


def test_a_custom_tube_is_compared_like_the_built_in_one():
    X, y = [[0.0], [1.0], [2.0], [3.0]], [0.0, 2.0, 1.0, 4.0]
    tube = sq.losses.Custom(lambda y, f: cp.pos(cp.abs(y - f) - 0.5), task="regression")
    table = sq.compare(sq.Problem(X, y, loss=tube))
    built_in = sq.solve(sq.Problem(X, y, loss=sq.losses.EpsilonInsensitive(0.5)))
    assert table.agree and table.solutions[0].objective == pytest.approx(built_in.objective)
