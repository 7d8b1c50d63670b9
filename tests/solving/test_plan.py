from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp._programs.setup import form_of
from svmqp._solving.batch import Batch
from svmqp._solving.options import checked_options
from svmqp._solving.plan import plan

RBF = kernels.RBF(1)


def problem(rows=100, features=5, **options):
    X = np.random.default_rng(0).normal(size=(rows, features))
    return sq.Problem(X, np.arange(rows) % 2, **{"loss": losses.Hinge(), "C": 1} | options)


def in_a_ball(stated):
    return stated.subject_to(ball=lambda v: v.norm <= 1)


def routes(stated, program=None, solver=None):
    options = replace(checked_options(1e-9, True, None, None, False), program=program, solver=solver)
    return [
        f"{method.program} {method.solver}"
        + (" twin" if getattr(method, "on_twin", False) else " batch" if isinstance(method, Batch) else "")
        for method in plan(form_of(stated), options)
    ]


@pytest.mark.parametrize(
    ("stated", "program", "first"),
    [
        (problem(), None, "primal ecos"),
        (problem(features=200), None, "dual osqp"),
        (problem(kernel=RBF), None, "dual osqp"),
        (problem(kernel=RBF), "representer", "representer ecos twin"),
        (problem(loss=losses.Logistic()), "dual", "dual clarabel"),
        (problem(penalty=penalties.Lasso()), "dual", "dual ecos"),
        (problem(400, 2000, penalty=penalties.Lasso()), None, "primal native"),
        (in_a_ball(problem()), None, "primal ecos"),
        (problem(400, kernel=RBF), "primal", "primal clarabel"),
        (in_a_ball(problem(1000, kernel=RBF)), None, "dual newton"),
        (in_a_ball(problem(10**4, kernel=RBF)), None, "dual native"),
        (problem(1000, kernel=RBF), None, "dual native batch"),
        (problem(10**4, intercept=False), None, "primal native batch"),
        (problem(1000, kernel=RBF, loss=losses.Logistic()), None, "dual newton"),
        (problem(10**4, kernel=RBF), None, "dual native"),
        (problem(10**4, kernel=RBF), "dual", "dual osqp"),
    ],
)
def test_the_first_choice(stated, program, first):
    assert routes(stated, program)[0] == first


def test_clarabel_stands_in_for_a_missing_ecos(monkeypatch):
    monkeypatch.setattr("svmqp._solving.plan.has_ecos", lambda: False)
    monkeypatch.setattr("svmqp._solving.methods.has_ecos", lambda: False)
    assert routes(problem())[0] == "primal clarabel"
    with pytest.raises(sq.InputError, match="not installed.*pip install ecos"):
        routes(problem(), solver="ecos")


def test_a_given_program_or_solver_is_never_swapped():
    stated = problem(kernel=RBF)
    assert routes(stated, "dual") == ["dual osqp", "dual osqp twin", "dual clarabel twin", "dual newton"]
    assert routes(stated, None, "ecos") == ["dual ecos twin", "primal ecos twin", "dual newton"]
    assert routes(stated, None, "native") == ["dual native batch", "dual native", "dual newton"]
    assert routes(stated, None, "newton") == ["dual newton"]


@pytest.mark.parametrize(
    ("stated", "program", "solver", "message"),
    [
        (problem(), None, "gurobi", "Unknown solver 'gurobi'.*osqp, ecos"),
        (problem(), "dual", "native", "program.problem"),
        (in_a_ball(problem()), None, "osqp", "norm that is not squared needs cones"),
    ],
)
def test_a_solver_that_cannot_be_used(stated, program, solver, message):
    with pytest.raises(sq.InputError, match=message):
        routes(stated, program, solver)


def test_the_largest_absolute_error_reaches_an_engine():
    X, f = np.linspace(0, 1, 600)[:, None], sq.Function(sq.kernels.RBF(1.0))
    y = np.resize([3.0, -1.0], 600)  # too rough to follow, so the best f is nearly the midpoint
    found = sq.solve(sq.minimize(f.squared_norm / 2 + cp.max(cp.abs(y - f(X)))))
    assert found.route.solver == "native" and found.objective == pytest.approx(2, abs=1e-4)


def test_a_solver_follows_the_own_methods_on_a_large_lasso():
    random = np.random.default_rng(0)
    problem = sq.Problem(random.normal(size=(600, 200)), np.arange(600) % 2, penalty=sq.penalties.Lasso())
    solvers = [method.solver for method in plan(form_of(problem), checked_options())]
    assert solvers.index("newton") < solvers.index("clarabel")
