from dataclasses import replace

import pytest

import svmqp as sq
from svmqp._solving.dispatch import Facts, dispatch

TALL = Facts(rows=100, features=5, forms=("primal", "dual", "representer"))
KERNEL = replace(TALL, features=None)
CONE = replace(
    TALL, forms=("primal",), cones="the constraint 'ball'", not_native="side constraints", reducible=True
)


def routes(facts, form=None, solver=None):
    return [
        f"{step.form} {step.solver}" + " reduced" * step.reduced for step in dispatch(facts, form, solver)
    ]


@pytest.mark.parametrize(
    ("facts", "form", "first"),
    [
        (TALL, None, "primal ecos"),
        (replace(TALL, features=500), None, "dual osqp"),
        (KERNEL, None, "dual osqp"),
        (KERNEL, "representer", "representer ecos"),
        (replace(TALL, has_ecos=False), None, "primal clarabel"),
        (replace(TALL, logistic=True, cones="the logistic loss"), "dual", "dual clarabel"),
        (replace(TALL, l1=True), "dual", "dual ecos"),
        (replace(TALL, l1=True, rows=600, features=2000, not_native="lasso"), None, "primal clarabel"),
        (replace(TALL, l1=True, rows=400, features=2000), None, "primal native"),
        (CONE, None, "primal ecos"),
        (replace(CONE, features=None, rows=400, reducible=False), None, "primal clarabel"),
        (replace(KERNEL, rows=400), "primal", "primal clarabel"),
        (replace(CONE, rows=10**5), None, "primal ecos reduced"),
        (replace(KERNEL, rows=10**5), None, "dual native"),
        (replace(KERNEL, rows=10**5), "dual", "dual osqp"),
    ],
)
def test_the_first_choice(facts, form, first):
    assert routes(facts, form)[0] == first


def test_a_given_form_or_solver_is_never_swapped():
    assert routes(KERNEL, "dual") == ["dual osqp", "dual clarabel"]
    assert routes(KERNEL, None, "ecos") == ["dual ecos", "primal ecos"]
    assert routes(KERNEL, "primal", "osqp") == ["primal osqp"]
    assert routes(KERNEL, None, "native") == ["dual native"]


@pytest.mark.parametrize(
    ("facts", "form", "solver", "message"),
    [
        (TALL, None, "gurobi", "Unknown solver 'gurobi'.*osqp, ecos"),
        (replace(TALL, has_ecos=False), None, "ecos", "not installed.*pip install ecos"),
        (TALL, "dual", "native", "program.problem"),
        (CONE, None, "native", "side constraints"),
    ],
)
def test_a_solver_that_cannot_be_used(facts, form, solver, message):
    with pytest.raises(sq.InputError, match=message):
        dispatch(facts, form, solver)
