"""The builders alone. The polish would hide their faults, so it never runs here."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from svmqp import kernels, penalties
from tests.references import (
    FORMS,
    GRAMS,
    LOSSES,
    PENALTIES,
    SOLVERS,
    fitted,
    margin_problem,
    optimum,
    root,
    sample,
    solved_alone,
)

KINDS = ["hard", "soft", "budget"]
BLOBS = sq.datasets.blobs(30, noise=0.55, seed=1)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", GRAMS, ids=repr)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_textbook_program_reaches_the_optimum(kind, form, kernel, intercept):
    problem, objective, _ = margin_problem(kind, *BLOBS, kernel, intercept)
    program = form(problem)
    assert solved_alone(program) == pytest.approx(objective, rel=1e-5)
    assert {variable.id for variable in program.variables.values()} == {
        v.id for v in program.cvxpy.variables()
    }
    assert all(variable.name() == name for name, variable in program.variables.items())


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", GRAMS, ids=repr)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_twin_reaches_the_optimum(kind, form, kernel, solver):
    X, y = 1.5 * BLOBS[0] + 0.3, BLOBS[1]
    problem, objective, scores = margin_problem(kind, X, y, kernel)
    raw = sq.solve(form(problem), solver=solver, polish=False)
    assert (raw.route.form, raw.route.solver) == (form.__name__, solver)
    assert raw.objective == pytest.approx(objective, rel=1e-3)
    assert raw.certificate.dual == pytest.approx(objective, rel=1e-3)
    assert np.abs(raw.decision_function(X) - scores).max() <= 2e-3 + np.ptp(sq.solve(problem).w0_interval)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_every_pair_in_every_form(loss, penalty, intercept):
    X, y = sample(loss.task)
    weights = np.resize([1.0, 2.5, 0.0, 0.5, 1.0], len(y))
    problem = sq.Problem(X, y, loss=loss, penalty=penalty, C=0.7, sample_weight=weights, intercept=intercept)
    objective, scores = fitted(X, y, loss, penalty, 0.7 * weights, intercept)
    for form in FORMS if penalty == penalties.Ridge() else FORMS[:2]:
        program = form(problem)
        assert solved_alone(program) == pytest.approx(objective, rel=1e-5)
        raw = sq.solve(program, polish=False)
        assert raw.objective == pytest.approx(objective, rel=1e-4)
        assert raw.certificate.dual == pytest.approx(objective, rel=1e-4)
        np.testing.assert_allclose(raw.decision_function(X), scores, atol=2e-3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_every_loss_with_a_kernel(loss, form):
    X, y = sample(loss.task)
    kernel = kernels.RBF(gamma=0.7)
    objective, scores = fitted(root(GRAMS[kernel](X, X)), y, loss, penalties.Ridge(), 3.0)
    program = form(sq.Problem(X, y, loss=loss, C=3, kernel=kernel))
    assert solved_alone(program) == pytest.approx(objective, rel=1e-5)
    np.testing.assert_allclose(sq.solve(program, polish=False).decision_function(X), scores, atol=2e-3)


def test_representer_is_half_the_literal_formula():
    X, y = sample()
    kernel, lam = kernels.RBF(gamma=0.7), 30.0
    G, beta = GRAMS[kernel](X, X), cp.Variable(len(y))
    hinge = cp.sum(cp.pos(1 - cp.multiply(y, G @ beta)))
    literal = optimum(cp.quad_form(beta, cp.psd_wrap(G)) + lam / len(y) * hinge)
    program = sq.representer(sq.soft_margin(X, y, lam=lam, kernel=kernel, intercept=False))
    assert 2 * solved_alone(program) == pytest.approx(literal, rel=1e-6)
    np.testing.assert_allclose(G @ program.variables["beta"].value, G @ beta.value, atol=1e-4)


def test_the_builders_own_program_is_the_one_that_runs():
    program = sq.dual(sq.soft_margin([[0], [2]], [0, 1], C=10))
    assert sq.solve(program).objective == pytest.approx(0.5)
    raw = sq.solve(program, polish=False)
    assert raw.alpha.tolist() == program.variables["alpha"].value.tolist()
    assert raw.w0 == program.cvxpy.constraints[-1].dual_value == pytest.approx(-1, abs=1e-5)
    assert "twin" not in raw.route.reason
    program.variables["alpha"].value = np.array([7.0, 7.0])
    assert sq.solve(program).alpha == pytest.approx([0.5, 0.5])


def test_a_program_too_large_for_memory_is_refused_before_allocating():
    import tracemalloc

    problem = sq.soft_margin(*sq.datasets.moons(200_000), kernel=kernels.RBF(gamma=1))
    tracemalloc.start()
    for form in FORMS:
        with pytest.raises(sq.InputError, match=r"200,000 × 200,000 Gram matrix.*limit.*solve\(problem\)"):
            form(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_a_form_that_does_not_exist_says_what_would_work():
    with pytest.raises(sq.InputError, match=r"representer theorem.*primal\(problem\) or dual"):
        sq.representer(sq.Problem(*sample(), penalty=penalties.Lasso()))
