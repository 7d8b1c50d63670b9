"""An optimum keeps what it was solved with, and no unknown is taken for another.

The model is two points at ±1 under a cost C < ½, so w = 2C, ξ = 1 − 2C and the objective is 2C − 2C².
"""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.lin_ops.lin_utils import ID_COUNTER

import svmqp as sq

X, Y = np.array([[-1.0], [1.0]]), np.array([-1.0, 1.0])


def stated(cost=0.1, rows=X):
    f, xi = sq.Function(intercept=False), cp.Variable(2, name="xi")
    C = cp.Parameter(nonneg=True, name="C", value=cost)
    margin = cp.multiply(Y, f(rows)) >= 1 - xi
    formulation = sq.minimize(f.squared_norm / 2 + C * cp.sum(xi), margin=margin, floor=xi >= 0)
    return SimpleNamespace(f=f, xi=xi, C=C, formulation=formulation)


@contextmanager
def new_process():
    """CVXPY counts its ids from 1 again."""
    before, ID_COUNTER.count = ID_COUNTER.count, 1
    try:
        yield
    finally:
        ID_COUNTER.count = max(before, ID_COUNTER.count)


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def test_parameters_keep_the_values_that_were_solved_with():
    it = stated()
    optimum = sq.solve(it.formulation)
    for it.C.value in 10, None:
        for each in optimum, pickled(optimum), copy.deepcopy(optimum):
            assert each.parameters == {"C": 0.1}
            assert each.value(it.C * cp.sum(it.xi)) == pytest.approx(0.16)
            assert each.value(each.formulation.objective) == pytest.approx(0.18)
    assert optimum.value(cp.Parameter(value=3.0) * it.xi) == pytest.approx([2.4, 2.4])


def test_a_parameter_inside_an_atom_and_two_of_one_name():
    f = sq.Function(intercept=False)
    M, weight = cp.Parameter(nonneg=True, name="M", value=0.1), cp.Parameter(nonneg=True, name="M", value=0.5)
    loss = cp.sum(cp.huber(f(X) - Y, M))
    optimum = sq.solve(sq.minimize(weight * f.squared_norm + loss))  # w = 4M
    M.value = 5
    assert optimum.parameters == {"M": 0.1, "M'": 0.5}
    assert optimum.value(loss) == pytest.approx(2 * (2 * 0.1 * 0.6 - 0.01))


def test_arrays_that_change_after_the_solve():
    rows, costs, f = X.copy(), np.full(2, 0.1), sq.Function(intercept=False)
    C = cp.Parameter(2, nonneg=True, name="C", value=costs)
    loss = C @ cp.pos(1 - cp.multiply(Y, f(rows)))
    optimum = sq.solve(sq.minimize(f.squared_norm / 2 + loss))
    for array in rows, costs, C.value, optimum.parameters["C"], optimum.value(f(X)):
        array[:] = 7
    assert optimum.parameters["C"].tolist() == [0.1, 0.1]
    assert optimum.value(loss) == pytest.approx(0.16)
    assert optimum.model(f).predict([[1]]) == pytest.approx([0.2])


def test_a_program_reads_parameters_when_its_formulation_would():
    it = stated()
    program = sq.dual(it.formulation)
    first = sq.solve(program)
    it.C.value = 0.25
    for each in program, pickled(program):
        optimum = sq.solve(each)
        assert optimum.parameters == {"C": 0.25} and optimum.objective == pytest.approx(0.375)
        assert repr(each) == repr(sq.dual(it.formulation))
        assert each.cvxpy.solve(solver="CLARABEL") == pytest.approx(0.18, abs=1e-6)
    assert first.parameters == {"C": 0.1}


def in_a_worker(formulation):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(sq.solve, formulation).result()


@pytest.mark.parametrize(
    "solved",
    [
        lambda it: pickled(sq.solve(it)),
        lambda it: copy.deepcopy(pickled(copy.deepcopy(sq.solve(it)))),
        in_a_worker,
    ],
    ids=["pickle", "deepcopy", "worker"],
)
def test_a_copy_answers_for_the_original_objects_and_for_its_own(solved):
    it = stated()
    loaded = solved(it.formulation)
    (own,) = loaded.formulation.constraints["floor"].variables()
    for xi in it.xi, own, "xi", (it.xi + own) / 2:
        assert loaded.value(xi) == pytest.approx([0.8, 0.8])
    for model in loaded.model(it.f), loaded.model("f"), loaded.model():
        assert model.predict([[3]]) == pytest.approx([0.6])
    assert loaded.value(it.f([[3]]) + it.f.norm + it.f.w) == pytest.approx([1.0])
    assert sq.solve(loaded.formulation, start=loaded).objective == pytest.approx(0.18)
    assert "xi" in repr(loaded)
    other = stated()
    with pytest.raises(sq.InputError, match="'xi' is not in this formulation"):
        loaded.value(other.xi)
    with pytest.raises(sq.InputError, match="'f' is never used"):
        loaded.model(other.f)


def test_a_name_must_be_that_of_one_unknown():
    f, g = sq.Function(), sq.Function(name="g")
    optimum = sq.solve(sq.minimize(f.squared_norm + g.squared_norm + cp.sum_squares(f(X) + g(X) - Y)))
    with pytest.raises(sq.InputError, match=r"2 functions.*f, g"):
        optimum.model()
    with pytest.raises(sq.InputError, match="0 variables named 'xi'"):
        optimum.value("xi")


@pytest.mark.parametrize("made", ["before", "after"])
def test_new_variables_never_merge_with_loaded_ones(made):
    with new_process():
        stored = pickle.dumps(sq.solve(stated().formulation))
    with new_process():
        loaded = pickle.loads(stored) if made == "after" else None
        new = [cp.Variable(2) for _ in range(30)]
        loaded = loaded or pickle.loads(stored)
        pull = sum(cp.sum_squares(v - 5) for v in new)
        optimum = sq.solve(sq.minimize(loaded.formulation.objective + pull, **loaded.formulation.constraints))
        assert optimum.objective == pytest.approx(0.18)
        assert optimum.value("xi") == pytest.approx([0.8, 0.8])
        for v in new:
            assert optimum.value(v) == pytest.approx([5, 5])
            with pytest.raises(sq.InputError, match="not in this formulation"):
                loaded.value(v)


@pytest.mark.parametrize("is_whole", [True, False], ids=["formulations", "bare expressions"])
def test_pickles_from_two_processes_stay_apart(is_whole):
    stored = []
    for cost in 0.1, 0.25:
        with new_process():
            it = stated(cost).formulation
            parts = SimpleNamespace(objective=it.objective, constraints=dict(it.constraints))
            stored.append(pickle.dumps(it if is_whole else parts))
    with new_process():
        a, b = map(pickle.loads, stored)
        both = sq.minimize(
            a.objective + b.objective, a=[*a.constraints.values()], b=[*b.constraints.values()]
        )
        optimum = sq.solve(both)
        assert optimum.certificate.ok
        assert [optimum.value(each.objective) for each in (a, b)] == pytest.approx([0.18, 0.375])


def test_a_loaded_program_takes_new_variables_in_plain_cvxpy():
    with new_process():
        program = sq.primal(sq.soft_margin(X, Y, C=0.1))
        program.cvxpy.solve(solver="CLARABEL")
        stored, count = pickle.dumps(program), ID_COUNTER.count
    with new_process():
        new = [cp.Variable(2) for _ in range(count)]
        loaded = pickle.loads(stored).cvxpy
        pull = cp.sum_squares(cp.hstack(new) - 5)
        for problem in loaded, cp.Problem(cp.Minimize(loaded.objective.expr + pull), loaded.constraints):
            assert problem.solve(solver="CLARABEL") == pytest.approx(0.18, abs=1e-6)


def test_a_side_constraint_keeps_a_variable_from_another_process():
    for number in range(1, 8):
        with new_process():
            t = cp.Variable(var_id=number)
            problem = sq.soft_margin(X, Y, C=0.1).subject_to(idle=lambda v, t=t: [v.w <= t, t >= 3])
            assert sq.solve(problem).objective == pytest.approx(0.18)


def test_an_unknown_beside_its_own_copy_is_refused():
    it = stated()
    with pytest.raises(sq.InputError, match="and a copy of it"):
        sq.minimize(pickled(it.formulation).objective, **it.formulation.constraints)
