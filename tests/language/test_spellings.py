"""Other ways to write the same thing, and to carry or misuse a formulation."""

import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from tests.language.gallery import LINEAR, NEW, RBF, X, Y, both, hinge, soft


def first_power(make, kernel):
    f = make(kernel)
    return f, (f.squared_norm / 2) ** 1 + cp.sum(cp.pos(1 - cp.multiply(Y, f(X))) ** 1), {}


def stacked_norms(make, kernel):
    f, g = make(kernel), make(LINEAR, intercept=False, name="g")
    squares = cp.square(cp.hstack([f.norm, g.norm]))
    return f, np.array([0.5, 3.0]) @ squares + hinge(lambda rows: f(rows) + g(rows)), {}


@pytest.mark.parametrize("entry", [first_power, stacked_norms])
def test_it_stays_a_quadratic_program(entry):
    _, formulation, expected, *_ = both(entry, RBF)
    optimum = sq.solve(formulation)
    assert (optimum.certificate.ok, optimum.certificate.basis) == (True, "independent")
    assert optimum.objective == pytest.approx(expected, rel=1e-8)


def test_plain_cvxpy_does_not_solve_for_a_function():
    f = sq.Function(RBF)
    with pytest.raises(sq.InputError, match="svmqp.minimize"):
        cp.Problem(cp.Minimize(f.squared_norm + hinge(f))).solve(solver="CLARABEL")


def test_a_product_with_itself_is_told_its_spelling():
    f = sq.Function()
    with pytest.raises(sq.InputError, match="cp.sum_squares"):
        sq.minimize(hinge(f) + f.w @ f.w / 2)
    with pytest.raises(sq.InputError, match="f.squared_norm"):
        sq.minimize(hinge(f) + f.norm * f.norm)


@pytest.mark.parametrize("kernel", [LINEAR, RBF], ids=repr)
def test_weights_that_run_away_are_named(kernel):
    f = sq.Function(kernel)
    with pytest.raises(sq.UnboundedError, match="as 'w' moves"):
        sq.solve(sq.minimize(cp.abs(f.w0) - Y @ f(X)))


def test_an_optimum_is_saved_through_its_model(tmp_path):
    _, objective, constraints = soft(sq.Function, RBF)
    with pytest.raises(sq.InputError, match=r"optimum\.model\(f\)"):
        sq.io.save(sq.solve(sq.minimize(objective, **constraints)), tmp_path / "model.svmqp")


ELSEWHERE = """
import pickle, sys
import svmqp as sq
from tests.language.gallery import RBF, soft
f, objective, constraints = soft(sq.Function, RBF)
pickle.dump((f, sq.solve(sq.minimize(objective, **constraints))), sys.stdout.buffer)
"""


def test_an_optimum_from_another_process_keeps_its_variables_apart(monkeypatch):
    pickled = subprocess.run([sys.executable, "-c", ELSEWHERE], capture_output=True, check=True).stdout
    monkeypatch.setattr(cp.lin_ops.lin_utils.ID_COUNTER, "count", 1)  # as in a new process
    f, optimum = pickle.loads(pickled)
    for row in NEW:
        assert optimum.value(f([row])) == pytest.approx(optimum.model(f).decision_function([row]))
    assert sq.solve(optimum.formulation).objective == pytest.approx(optimum.objective)


def weights_beside_a_kernel(make, kernel):
    f, g = make(kernel, outputs=2, intercept=False), make(LINEAR, outputs=2, name="g")
    misfit = cp.sum_squares(f(X) + g(X) - X[:, :2]) + cp.sum_squares(g(NEW) - 1)
    objective = f.squared_norm + g.squared_norm + cp.norm1(g.w) + misfit
    return f, objective, {"short": g.norm <= 0.2, "level": g.w0 <= 0.1}


def test_a_function_whose_weights_are_read_keeps_its_norm_beside_a_kernel():
    _, formulation, expected, *_ = both(weights_beside_a_kernel, RBF)
    assert sq.solve(formulation).objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("squares", [cp.sum_squares, lambda e: 2 * cp.mean(cp.square(e))])
def test_a_limit_on_squares_is_certified_in_any_unit(squares, unit):
    f = sq.Function()  # the two scores are ±w, and each may miss its target by 1, so w = 2
    misfit = squares(f([[-1], [1]]) - unit * np.array([-3, 3]))
    optimum = sq.solve(sq.minimize(f.squared_norm, fit=misfit <= 2 * unit**2))
    assert optimum.certificate.ok and optimum.objective / unit**2 == pytest.approx(4)
    assert optimum.multipliers["fit"] == pytest.approx(1, rel=1e-6)
