from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp.losses import _Row
from tests.references import LOSSES, optimum, sample

X, Y = [[0, 0], [1, 0], [0, 1], [3, 1], [4, 3], [2, 4]], [0, 0, 0, 1, 1, 1]
ALPHA, W, W0 = [0, 0.4, 0, 0.4, 0, 0], [0.8, 0.4], -1.8
SOFT = sq.soft_margin(X, Y)


@pytest.mark.parametrize(
    "answer",
    [{"alpha": ALPHA}, {"w": W}, {"w": W, "w0": W0}, {"beta": [0, -0.4, 0, 0.4, 0, 0], "w": W, "w0": W0}],
)
@pytest.mark.parametrize("problem", [SOFT, sq.hard_margin(X, Y)])
def test_an_answer_found_by_hand(problem, answer):
    certificate = sq.certify(problem, **answer)
    assert (certificate.ok, certificate.basis) == (True, "independent")
    assert (certificate.primal, certificate.dual) == pytest.approx((0.4, 0.4))


def test_the_numbers_of_a_wrong_answer():
    certificate = sq.certify(SOFT, alpha=[0, 0.2, 0, 0.2, 0, 0], w=[1, 0], w0=-1.5)
    assert (certificate.primal, certificate.dual, certificate.gap) == pytest.approx((1.5, 0.3, 0.8))


@pytest.mark.parametrize(
    "answer",
    [
        {"w": W, "w0": W0 + 1e-6},
        {"w": [0.8, 0.4001]},
        {"alpha": [0, 0.4, 0, 0.4, 0, 1e-3]},
        {"alpha": [-1, 0.4, 0, 0.4, 0, -1], "w": W},
        {"alpha": [0, 0.4, 0, 0.9, 0, 0], "w": W},
        {"alpha": np.zeros(6)},
        {"alpha": np.full(6, 1e200)},
    ],
)
@pytest.mark.parametrize("problem", [SOFT, sq.hard_margin(X, Y)])
def test_spoiled_answers_are_rejected(problem, answer):
    assert not sq.certify(problem, **answer).ok


def test_an_infeasible_model_cannot_undercut_the_optimum():
    hard = sq.certify(sq.hard_margin(X, Y), w=[0.4, 0.2], w0=-0.9)
    assert (hard.ok, hard.residuals["margin"], hard.primal) == (False, pytest.approx(0.5), pytest.approx(0.4))
    budget = sq.certify(sq.slack_budget(X, Y, budget=0.5), w=[0.4, 0.2], w0=-0.9)
    assert not budget.ok
    assert budget.residuals["budget"] == pytest.approx(1.2)


def test_cancellation_cannot_hide_a_gap():
    rows, y = sample()
    problem = sq.soft_margin(rows, y, C=1e10, kernel=kernels.RBF(gamma=1e-11))
    with pytest.warns(sq.AccuracyWarning):
        certificate = sq.solve(problem).certificate
    assert certificate.residuals["round-off"] > 1e-9


def test_multipliers():
    problem = sq.hard_margin([[0, 0], [2, 1]], [0, 1]).subject_to(cap=lambda v: cp.abs(v.w[0]) <= 0.5)
    assert sq.certify(problem, alpha=[1, 1], multipliers={"cap": 1.5}).ok
    assert sq.certify(problem, w=[0.5, 1]).ok
    assert not sq.certify(problem, alpha=[1, 1], w=[0.5, 1], multipliers={"cap": 1.0}).ok
    assert sq.certify(problem, w=[0.8, 0.4]).residuals["constraint cap"] > 0.1
    with pytest.raises(sq.InputError, match=r"one entry for each.*\['cap'\]"):
        sq.certify(problem, alpha=[1, 1], multipliers={"top": 1.5})


def test_a_model_outside_a_cone_is_not_certified():
    problem = SOFT.subject_to(ball=lambda v: cp.norm(v.w) <= 0.5)
    solution = sq.solve(problem)
    assert sq.certify(problem, w=solution.w, w0=solution.w0).ok
    outside = sq.certify(problem, w=W, w0=W0)
    assert (outside.ok, outside.basis) == (False, "independent")
    assert outside.residuals["constraint ball"] > 0.1


@pytest.mark.parametrize(
    ("problem", "answer", "message"),
    [
        (SOFT, {}, "needs an answer"),
        (SOFT, {"alpha": ALPHA, "beta": ALPHA}, "not both"),
        (SOFT, {"alpha": [1, 2]}, "2 values, but there are 6 rows"),
        (SOFT, {"w": [1, 2, 3]}, "3 values, but there are 2 features"),
        (SOFT, {"w": [1, np.nan]}, "NaN"),
        (sq.soft_margin(X, Y, kernel=kernels.RBF()), {"w": W}, "no finite feature map"),
        (sq.soft_margin(X, Y, intercept=False), {"w": W, "w0": 1}, "no intercept"),
        (sq.Problem(X, Y, penalty=penalties.Lasso()), {"alpha": ALPHA}, "Pass w"),
    ],
)
def test_bad_answers(problem, answer, message):
    with pytest.raises(sq.InputError, match=message):
        sq.certify(problem, **answer)


@dataclass(frozen=True)
class Huber(losses.Loss):
    task = "regression"
    _row = _Row(slope=1.0, curvature=0.5)

    def __call__(self, y, f):
        error = np.abs(y - f)
        return np.where(error <= 0.5, error**2, error - 0.25)


@pytest.mark.parametrize(
    ("form", "solver"), [(sq.primal, None), (sq.dual, None), (sq.representer, None), (lambda p: p, "native")]
)
def test_a_new_loss_is_one_row(form, solver):
    rows, y = sample("regression")
    w = cp.Variable(3)
    expected = optimum(cp.sum_squares(w) / 2 + cp.sum(cp.huber(y - rows @ w - cp.Variable(), 0.5)))
    program = form(sq.Problem(rows, y, loss=Huber()))
    assert sq.solve(program, solver=solver).objective == pytest.approx(expected, rel=1e-9)
    assert sq.solve(program, solver=solver, polish=False).objective == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss._row], ids=repr)
def test_a_wrong_row_shows_up_as_a_gap(loss, monkeypatch):
    row = loss._row
    monkeypatch.setattr(type(loss), "_row", row._replace(slope=row.slope / 2, curvature=2 * row.curvature))
    with pytest.raises(sq.SolveError):
        sq.solve(sq.Problem(*sample(loss.task), loss=loss))


@pytest.mark.parametrize("answer", [{"alpha": ALPHA}, {"coefficients": [7, 0.8, 0.4, 0, 0, 0]}])
def test_an_answer_becomes_a_solution(answer):
    solution = sq.recover(SOFT, **answer)
    assert [*solution.w, solution.w0] == pytest.approx([*W, W0])
    assert solution.certificate.ok and solution.predict(X).tolist() == Y and "given" in repr(solution)


def test_recover_does_not_improve_the_answer():
    solution = sq.recover(SOFT, alpha=np.multiply(ALPHA, 0.5), w0=-1)
    assert [*solution.w, solution.w0] == pytest.approx([0.4, 0.2, -1])
    assert (solution.objective, solution.certificate.dual) == pytest.approx((0.1 + 1.6, 0.3))


@pytest.mark.parametrize(
    ("alpha", "words"),
    [([0, 2, 0, 2, 0, 0], "row 1 is 2, above its limit"), ([0, 0, 0, 1, 0, 0], "Σαy is 1")],
)
def test_recover_names_the_condition_that_is_broken(alpha, words):
    with pytest.warns(sq.SvmqpWarning, match=words):
        assert not sq.recover(SOFT, alpha=alpha).certificate.ok


@pytest.mark.parametrize("name", ["alpha", "beta", "coefficients"])
def test_recover_names_a_wrong_length(name):
    with pytest.raises(sq.InputError, match=f"{name}.* 6 "):
        sq.recover(SOFT, **{name: [1, 2]})


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)], ids=repr)
def test_the_answer_of_a_representer_program_is_a_model_and_no_dual_point(kernel):
    rows, y = sq.datasets.moons(60, noise=0.2)
    G, a = kernel(rows, rows), cp.Variable(60)
    loss = cp.sum(cp.pos(1 - cp.multiply(y, G @ a)))
    program = cp.Problem(cp.Minimize(cp.quad_form(a, cp.psd_wrap(G)) + 50 / 60 * loss))
    program.solve("CLARABEL")
    problem = sq.soft_margin(rows, y, lam=50, kernel=kernel, intercept=False)
    certificate = sq.certify(problem, coefficients=a.value, tol=1e-7)
    assert certificate.ok and 2 * certificate.primal == pytest.approx(program.value)
    assert sq.recover(problem, coefficients=a.value).decision_function(rows) == pytest.approx(G @ a.value)
    assert not sq.certify(problem, coefficients=1.1 * a.value, tol=1e-7).ok
    with pytest.warns(sq.SvmqpWarning, match="pass it as coefficients"):
        assert not sq.certify(problem, beta=a.value).ok


def test_the_tube_and_the_intercept_are_chosen_together():
    rows, y = sample("regression", n=30)
    solution = sq.solve(problem := sq.nu_regression(rows, y - 5, nu=0.43, kernel=kernels.RBF(1)))
    found = sq.recover(problem, beta=solution.beta)
    assert found.certificate.ok and (found.w0, found.epsilon) == pytest.approx(
        (solution.w0, solution.epsilon)
    )
