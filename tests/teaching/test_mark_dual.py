"""Duals as textbooks have them, in several spellings and with the usual slips."""

import pickle
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import svmqp as sq
from svmqp import kernels, losses
from tests.references import root

C, NU, TAU = 2.0, 0.4, 0.5


def linear(X):
    return X @ X.T


def gaussian(X):
    return np.exp(-0.5 * cdist(X, X, "sqeuclidean"))


def pinball(X, y):
    f = sq.Function()
    shortfall = 1 - cp.multiply(y, f(X))
    return sq.minimize(f.squared_norm / 2 + C * cp.sum(cp.maximum(shortfall, -TAU * shortfall)))


# The primal, its Gram matrix, and for n rows the dual's lower and upper limits, gain and other constraints.
MODELS = {
    "hard": (sq.hard_margin, linear, lambda a, n: (0, None, cp.sum(a), [])),
    "soft": (partial(sq.soft_margin, C=C), linear, lambda a, n: (0, C, cp.sum(a), [])),
    "mean": (
        partial(sq.soft_margin, lam=2 * C, kernel=kernels.RBF(0.5)),
        gaussian,
        lambda a, n: (0, C / n, cp.sum(a), []),
    ),
    "squared": (
        partial(sq.Problem, loss=losses.SquaredHinge(), C=C),
        linear,
        lambda a, n: (0, None, cp.sum(a) - cp.sum_squares(a) / (4 * C), []),
    ),
    "nu": (
        partial(sq.nu_margin, nu=NU, kernel=kernels.RBF(0.5)),
        gaussian,
        lambda a, n: (0, 1 / n, 0, [cp.sum(a) >= NU]),
    ),
    "pinball": (pinball, linear, lambda a, n: (-TAU * C, C, cp.sum(a), [])),
}


def marked(model, spelling="maximum", slip=None):
    state, gram, parts = MODELS[model]

    def dual(X, y):
        G, variable = gram(X), cp.Variable(len(y))
        alpha = cp.multiply(y, variable) if spelling == "signed" else variable
        low, high, gain, constraints = parts(alpha, 1 if slip == "C for C/n" else len(y))
        Q = G if slip == "G for Q" else np.outer(y, y) * G
        square = cp.quad_form(alpha, cp.psd_wrap(Q))
        if spelling == "signed":
            square = cp.sum_squares(root(G).T @ variable)
        if slip != "no lower limit":
            constraints.append(alpha >= low)
        if high is not None and slip != "no upper limit":
            constraints.append(alpha <= high)
        if slip != "no balance":
            constraints.append(y @ alpha == 0)
        gain = (-gain if slip == "wrong sign" else gain) - (square if slip == "lost half" else square / 2)
        return cp.Problem(cp.Minimize(-gain) if spelling == "minimum" else cp.Maximize(gain), constraints)

    return sq.mark_dual(state, dual)


@pytest.mark.parametrize("spelling", ["maximum", "minimum", "signed"])
@pytest.mark.parametrize("model", MODELS)
def test_a_right_dual_is_accepted(model, spelling):
    marking = marked(model, spelling)
    assert (marking.correct, marking.notes) == (True, ())


@pytest.mark.parametrize(
    ("model", "slip", "words"),
    [
        ("soft", "no upper limit", ["a constraint is missing", "above its limit C = 2"]),
        ("soft", "no balance", ["above the primal", "Σαy is"]),
        ("soft", "no lower limit", ["a constraint is missing", "below 0"]),
        ("soft", "lost half", ["below the primal", "Your α is feasible"]),
        ("soft", "G for Q", ["yᵢyⱼK"]),
        ("soft", "wrong sign", ["below the primal"]),
        ("hard", "lost half", ["the factor 0.5"]),
        ("hard", "no balance", ["Σαy is"]),
        ("mean", "C for C/n", ["above the primal", "above its limit"]),
        ("nu", "lost half", ["the factor 2"]),
        ("nu", "C for C/n", ["above its limit"]),
        ("squared", "no lower limit", ["below 0"]),
        ("pinball", "no upper limit", ["a constraint is missing"]),
        ("pinball", "no lower limit", ["a constraint is missing"]),
        ("pinball", "G for Q", ["the primal"]),
    ],
)
def test_a_slip_is_named(model, slip, words):
    marking = marked(model, slip=slip)
    assert not marking
    assert [each for each in words if each not in " ".join(marking.notes)] == [], marking


def test_the_notes_give_the_smallest_set_that_shows_the_fault():
    marking = pickle.loads(pickle.dumps(marked("hard", slip="lost half")))
    names = {}
    exec(marking.notes[-1].removeprefix("That set is ").rstrip(".").replace(", y =", "; y ="), names)
    assert len(names["y"]) == 3 and "Not correct\n" in repr(marking)
    assert f"optimum is {sq.solve(sq.hard_margin(names['X'], names['y'])).objective:.6g}," in marking.notes[0]


def test_a_primal_that_collapses_on_some_sets_draws_no_warning():
    def dual(X, y):
        alpha = cp.Variable(len(y), nonneg=True)
        limits = [alpha <= 1 / len(y), y @ alpha == 0, cp.sum(alpha) >= 0.1]
        return cp.Problem(cp.Minimize(cp.sum_squares(X.T @ cp.multiply(y, alpha)) / 2), limits)

    assert sq.mark_dual(partial(sq.nu_margin, nu=0.1), dual)


def test_your_own_data_serves_for_regression():
    def dual(X, y, limit=1):
        beta = cp.Variable(len(y))
        gain = y @ beta - cp.sum_squares(X.T @ beta) / 2
        return cp.Problem(cp.Maximize(gain), [cp.sum(beta) == 0, cp.abs(beta) <= limit])

    state = partial(sq.Problem, loss=losses.Absolute())
    data = [([[0], [1], [2], [4]], [0.5, 3, -1, 2])]
    assert sq.mark_dual(state, dual, data)
    assert "β of row" in " ".join(sq.mark_dual(state, partial(dual, limit=2), data).notes)
    for wrong in data[0], 3, []:
        with pytest.raises(sq.InputError, match="data"):
            sq.mark_dual(state, dual, wrong)


@pytest.mark.parametrize(
    ("dual", "words"),
    [
        (lambda X, y: 1 / 0, "raised ZeroDivisionError"),
        (lambda X, y: None, "returned NoneType"),
        (lambda X, y: cp.Problem(cp.Maximize(cp.sum_squares(cp.Variable(3)))), "not convex"),
        (lambda X, y: cp.Problem(cp.Maximize(a := cp.Variable()), [cp.square(a) >= 1]), "not convex"),
        (lambda X, y: cp.Problem(cp.Maximize(cp.Variable())), "unbounded"),
        (lambda X, y: cp.Problem(cp.Maximize(a := cp.Variable()), [a >= 1, a <= 0]), "infeasible"),
    ],
)
def test_a_broken_dual_gets_a_note(dual, words):
    marking = sq.mark_dual(sq.soft_margin, dual)
    assert not marking and words in " ".join(marking.notes)


def test_a_broken_state_is_an_error():
    with pytest.raises(sq.InputError, match="Expected a problem"):
        sq.mark_dual(lambda X, y: None, print)
    with pytest.raises(sq.InputError, match="two functions"):
        sq.mark_dual(sq.soft_margin([[0], [1]], [0, 1]), print)


def test_a_box_on_the_hard_margins_dual_is_no_wrong_factor():
    def boxed(X, y):
        alpha = cp.Variable(len(y))
        gain = cp.sum(alpha) - cp.sum_squares(X.T @ cp.multiply(y, alpha)) / 2
        return cp.Problem(cp.Maximize(gain), [alpha >= 0, alpha <= 1000, y @ alpha == 0])

    assert "a constraint is too tight" in sq.mark_dual(sq.hard_margin, boxed).notes[1]
