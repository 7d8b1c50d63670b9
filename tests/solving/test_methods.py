"""The general method and the repair on their own, since a fallback would hide a broken one."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp._form.form import Candidate
from svmqp._methods.polish import polished
from svmqp._optimality.repair import repaired
from svmqp._optimality.verdict import conclude
from svmqp._programs.setup import form_of
from svmqp._watch import Watch
from tests.language import gallery
from tests.references import GRAMS, LOSSES, PENALTIES, fitted, margin_problem, optimum, root, sample

X, Y = sample()
RBF = kernels.RBF(gamma=0.7)


def objective_from_zero(problem):
    form = form_of(problem)
    with np.errstate(all="ignore"):
        verdict = polished(form, form.zero, 1e-9, Watch())
    assert verdict.certificate.ok
    return verdict.certificate.primal


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", [kernels.Linear(), RBF], ids=repr)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_the_general_method_takes_any_loss(loss, kernel, intercept):
    y = sample(loss.task)[1]
    problem = sq.Problem(X, y, loss=loss, kernel=kernel, C=2, intercept=intercept)
    expected = fitted(root(GRAMS[kernel](X, X)), y, loss, penalties.Ridge(), 2.0, intercept)[0]
    assert objective_from_zero(problem) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_the_general_method_takes_any_penalty(penalty):
    expected = fitted(X, Y, losses.Hinge(), penalty, 0.3)[0]
    problem = sq.Problem(X, Y, penalty=penalty, C=0.3)
    assert objective_from_zero(problem) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("entry", [gallery.nu, gallery.ordinal, gallery.privileged, gallery.crammer_singer])
def test_the_general_method_takes_free_variables(entry):
    _, formulation, expected, *_ = gallery.both(entry, RBF)
    assert objective_from_zero(formulation) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("kernel", [kernels.Linear(), RBF], ids=repr)
def test_the_general_method_takes_a_budget(kernel):
    problem, expected, _ = margin_problem("budget", *sq.datasets.blobs(30, noise=0.55, seed=1), kernel)
    assert objective_from_zero(problem) == pytest.approx(expected, rel=1e-8)


FORMS = [
    form_of(each)
    for each in (
        sq.soft_margin(X, Y),
        sq.nu_margin(X, Y, nu=0.4),
        sq.one_class(X, nu=0.3, kernel=RBF),
        sq.slack_budget(X, Y, budget=9),
        sq.soft_margin(X, Y).subject_to(cap=lambda v: cp.sum(v.slack) <= 9, low=lambda v: v.w0 >= 1),
        *(
            sq.minimize(o, **c)
            for _, o, c in (e(sq.Function, RBF) for e in (gallery.weston_watkins, gallery.crammer_singer))
        ),
    )
]


@given(st.integers(0, len(FORMS) - 1), st.integers(0, 10**6), st.sampled_from([1e-9, 1e-3, 1.0]))
def test_the_repair_gives_a_feasible_point_nearby(index, seed, noise):
    form = FORMS[index]
    best = sq.solve(form.source)
    exact = repaired(form, np.zeros(len(form.terms))).beta
    beta = exact + noise * np.random.default_rng(seed).standard_normal(len(exact))
    point = repaired(form, beta).beta
    assert (form.terms.lower <= point).all() and (point <= form.terms.upper).all()
    np.testing.assert_allclose(point @ form.on_free, form.costs, atol=1e-13 * max(1, np.abs(point).max()))
    assert np.abs(point - exact).max() <= 100 * noise
    assert conclude(form, Candidate(point), 1e-9).certificate.dual <= best.objective + 1e-9


def test_the_repair_keeps_zeros_and_bounds():
    form = form_of(sq.soft_margin([[0], [1], [2], [3], [4]], [0, 0, 1, 1, 1]))
    assert repaired(form, np.array([-1, -0.5, 1, 0.25, 0])).beta == pytest.approx([-1, -1 / 3, 1, 1 / 3, 0])


def test_a_constant_feature_with_no_penalty_beside_an_intercept():
    X, y = sq.datasets.moons(60, noise=0.4)
    f, w = sq.Function(), cp.Variable(2)
    found = sq.solve(
        sq.minimize(cp.sum(cp.pos(1 - cp.multiply(y, f(np.c_[X, np.full(60, 0.3)]))))), solver="newton"
    )
    expected = cp.Problem(cp.Minimize(cp.sum(cp.pos(1 - cp.multiply(y, X @ w + cp.Variable()))))).solve(
        "CLARABEL"
    )
    assert found.certificate.ok and found.objective == pytest.approx(expected, rel=1e-7)


def test_the_general_method_certifies_a_nuclear_norm_of_scores():
    def loss(f):
        table = cp.reshape((X[:, 1] - f)[:12], (4, 3), order="C")
        return cp.normNuc(table) + cp.sum(cp.pos(1 - cp.multiply(y, f)))

    X, y = sample(n=45)
    f, w = sq.Function(sq.kernels.Linear()), cp.Variable(3)
    found = sq.solve(sq.minimize(f.squared_norm / 2 + loss(f(X))), solver="newton")
    assert found.certificate.ok
    expected = optimum(cp.sum_squares(w) / 2 + loss(X @ w + cp.Variable()))
    assert found.objective == pytest.approx(expected, rel=1e-8)
