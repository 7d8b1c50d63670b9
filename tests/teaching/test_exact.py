import pickle
from dataclasses import replace
from fractions import Fraction as F

import numpy as np
import pytest

import svmqp as sq
from svmqp import kernels, losses

X = [[0, 0], [1, 0], [0, 1], [3, 1], [4, 3], [2, 4]]
y = [0, 0, 0, 1, 1, 1]


def key(problem):
    return sq.exact(sq.solve(problem))


@pytest.mark.parametrize(
    "problem", [sq.soft_margin(X, y), sq.hard_margin(X, y), sq.slack_budget(X, y, budget=0)]
)
def test_labels_0_1(problem):
    answer = key(problem)
    assert answer.w == (F(4, 5), F(2, 5))
    assert (answer.w0, answer.objective) == (F(-9, 5), F(2, 5))
    assert answer.alpha == (0, F(2, 5), 0, F(2, 5), 0, 0)
    assert all(type(value) is F for value in (*answer.alpha, *answer.w, answer.w0, answer.objective))
    assert answer.unique
    assert "(4/5, 2/5)" in repr(answer)


@pytest.mark.parametrize(
    "change",
    [
        {"beta": np.array([0, -0.41, 0, 0.41, 0, 0])},
        {"beta": np.array([-0.2, 0, 0, 0.2, 0, 0])},
        {"beta": np.array([0, -1.0, 0, 1.0, 0, 0])},
        {"beta": np.array([0, -1.0, 0, 0, 0, 0])},
        {"beta": np.zeros(6)},
        {"w0": -1.7},
    ],
)
def test_a_spoiled_solution_fails(change):
    with pytest.raises(sq.SolveError, match="not the exact optimum"):
        sq.exact(replace(sq.solve(sq.soft_margin(X, y)), **change))


def test_a_spoiled_model_fails():
    solution, other = (sq.solve(sq.soft_margin(X, y, C=C)) for C in (1, 0.1))
    with pytest.raises(sq.SolveError, match="f\\(x\\) is off"):
        sq.exact(replace(solution, model=other.model))


def test_decimals_are_read_as_written():
    answer = key(sq.hard_margin([[0.1], [0.4]], [-1, 1]))
    assert (answer.w, answer.w0) == ((F(20, 3),), F(-5, 3))
    assert key(sq.soft_margin([[0], [1], [2]], [-1, 1, 1], lam=1)).alpha[0] == F(1, 6)


def test_an_interval_of_intercepts():
    answer = key(sq.soft_margin([[0], [1], [3], [8]], [-1, -1, 1, 1], C=0.01))
    assert (answer.w0_interval, answer.w0, answer.objective) == ((-1, F(1, 5)), F(-2, 5), F(7, 200))
    assert not answer.unique
    assert "w₀ is not unique" in repr(answer)


@pytest.mark.parametrize(
    ("rows", "labels", "unique"),
    [
        ([[0], [0], [0], [2], [5]], [-1, -1, -1, 1, 1], False),
        ([[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1], False),
        ([[0, 0], [0, -1], [0, 1], [2, 0]], [-1, -1, -1, 1], False),
        # All four are on the margin and dependent, but only one pair faces each other.
        ([[0, 0], [0, -1], [2, 0], [2, 1]], [-1, -1, 1, 1], True),
    ],
)
def test_uniqueness_of_alpha(rows, labels, unique):
    answer = key(sq.hard_margin(rows, labels))
    assert answer.objective == F(1, 2)
    assert answer.unique is unique
    assert ("α is not unique" not in repr(answer)) is unique


def test_xor_with_the_quadratic_kernel():
    answer = key(
        sq.hard_margin([[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1], kernel=kernels.Polynomial(2))
    )
    assert answer.alpha == (F(1, 8),) * 4
    assert answer.w == (0, 0, 0, 0, 1, 0)  # f = x₁x₂
    assert "x₁ x₂" in repr(answer)


def test_a_long_key_prints_every_alpha():
    # Only x = 12 and 13 matter: w = 2, so both have α = 2.
    text = repr(key(sq.hard_margin(np.arange(20)[:, None], np.arange(20) > 12)))
    assert "2 in rows 12, 13\n" in text
    assert "0 in the other rows" in text


def test_a_budget():
    # The total slack is 2 − 2w, so w = 3/4.
    answer = key(sq.slack_budget([[-1], [1]], [-1, 1], budget=0.5))
    assert (answer.w, answer.objective, answer.alpha) == ((F(3, 4),), F(9, 32), (F(3, 8), F(3, 8)))


@pytest.mark.parametrize("seed", range(12))
def test_lattices_agree_with_floating_point(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(-3, 4, (20, 2)) / 2
    labels = rows.sum(axis=1) + rng.normal(size=20) > 0
    kernel = kernels.Polynomial(2, gamma=0.5, coef0=2) if seed % 2 else kernels.Linear()
    options = {"kernel": kernel, "intercept": seed % 3 > 0}
    solution = sq.solve(sq.soft_margin(rows, labels, C=0.3, sample_weight=np.arange(20) % 3, **options))
    answer = sq.exact(solution)
    first, second = rows.T
    monomials = [np.ones(20), first, second, first**2, first * second, second**2] if seed % 2 else rows.T
    scores = np.array(answer.w, float) @ monomials + float(answer.w0)
    assert scores == pytest.approx(solution.decision_function(rows), abs=1e-9)
    budget = round(sq.solve(sq.soft_margin(rows, labels, C=0.3, **options)).slack.sum() + 0.1, 1)
    budgeted = sq.solve(sq.slack_budget(rows, labels, budget=budget, **options))
    assert float(sq.exact(budgeted).objective) == pytest.approx(budgeted.objective, rel=1e-9)


def test_refusals():
    for problem, message in [
        (sq.soft_margin(X, y, kernel=kernels.RBF()), "rational kernel"),
        (sq.Problem(X, y, loss=losses.Logistic()), "hard_margin, soft_margin"),
        (sq.soft_margin(*sq.datasets.blobs(201)), "at most 200 rows"),
        (sq.hard_margin(np.eye(40), np.arange(40) % 2), "at most 30 free"),
    ]:
        with pytest.raises(sq.InputError, match=message):
            key(problem)
    with pytest.raises(sq.InputError, match="takes a solution"):
        sq.exact(sq.soft_margin(X, y))


@pytest.mark.parametrize("solver", ["auto", "ecos", "native"])
def test_a_key_holds_no_solver_noise(solver):
    def alpha(problem):
        return sq.exact(sq.solve(problem, **({} if solver == "auto" else {"solver": solver}))).alpha

    # Each facing pair has the same α, and each class sums to 1/2.
    square = alpha(sq.hard_margin([[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1]))
    assert square == (F(1, 4),) * 4
    copies = alpha(sq.soft_margin([[0], [0], [0], [2]], [-1, -1, -1, 1], sample_weight=[0.1, 1, 1, 1]))
    assert (sum(copies), max(value.denominator for value in copies) <= 10) == (1, True)
    # Any C from 1/12 to 1/4 is the budget's price, with α = (1/4 − C)/2 on the outer rows.
    outer, C, *_ = alpha(sq.slack_budget([[-2], [-1], [1], [2]], [0, 0, 1, 1], budget=1))
    assert (C + 2 * outer, C.denominator <= 20) == (F(1, 4), True)


def test_a_budget_that_is_spent_at_a_kink():
    rows = [[25, -15, -15], [5, 5, 15], [25, 15, -5], [15, 15, 5], [-5, 5, -15]]
    problem = sq.slack_budget(rows, [0, 1, 0, 1, 0], budget=1)
    answer = key(problem)
    margins = problem.y.astype(int) * (np.array(rows) @ np.array(answer.w) + answer.w0)
    assert sum(max(0, 1 - margin) for margin in margins) == 1
    assert sq.mark(problem, answer, digits=5).correct


def test_a_precomputed_matrix_of_fractions():
    # α(1/3 + 1/2) = 2, and the second row has α/2 + w₀ = 1.
    problem = sq.hard_margin([[F(1, 3), 0], [0, 0.5]], [-1, 1], kernel=kernels.Precomputed())
    answer = key(problem)
    assert (answer.alpha, answer.w, answer.w0) == ((F(12, 5),) * 2, (), F(-1, 5))
    assert sq.mark(problem, answer).correct
    rows = np.array([[1], [2], [4]]) / 7
    for matrix, message in (
        (np.exp(rows @ rows.T), "long decimals"),
        ((rows @ rows.T).round(8), "semidefinite"),
    ):
        with pytest.raises(sq.InputError, match=message):
            key(sq.soft_margin(matrix, [0, 1, 1], kernel=kernels.Precomputed()))


def test_weights_are_named_by_their_monomials():
    problem = sq.hard_margin(
        [[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1], kernel=kernels.Polynomial(2)
    )
    answer = key(problem)
    assert answer.monomials == ("1", "x₁", "x₂", "x₁²", "x₁x₂", "x₂²")
    assert "(0, 0, 0, 0, 1, 0) on (1, x₁, x₂, x₁², x₁ x₂, x₂²)" in repr(answer)
    assert "x₁x₂: 1, x₂²: 0" in repr(pickle.loads(pickle.dumps(answer)).w)
    assert sq.certify(problem, w=answer.w).ok
    shown = " ".join(repr(sq.solve(problem)).split())
    assert "w 1: 0, √2 x₁: 0, √2 x₂: 0, x₁²: 0, √2 x₁ x₂: 0.707107, x₂²: 0 w₀ 0 margin" in shown


def test_a_printed_key_writes_every_fraction_and_sign_alike():
    corners = key(sq.hard_margin([[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1]))
    assert "objective  1/2\n" in repr(corners)
    assert r"w_0 \quad & {-1}" in corners._repr_latex_()  # or TeX would space the sign as a subtraction
    line = sq.soft_margin([[1], [2], [4], [5], [6]], [1, 1, -1, -1, 1], C=100, kernel=kernels.Polynomial(2))
    assert "f(x) − w₀  -16/3 x + 2/3 x²" in repr(key(line))
