import numpy as np
import pytest

import svmqp as sq
from tests.language.gallery import CONIC, LINEAR, NEW, NOT_UNIQUE, QUADRATIC, RBF, X, both
from tests.references import FORMS, solved_alone

KERNELS = pytest.mark.parametrize("kernel", [LINEAR, RBF], ids=repr)


def assert_same_function(optimum, f, plain, atol):
    """Up to the intercept, which need not be unique."""
    ours, theirs = optimum.value(f(NEW)) - optimum.value(f.w0), plain(NEW).value - plain.w0.value
    np.testing.assert_allclose(ours, theirs, atol=atol)
    np.testing.assert_allclose(optimum.model(f).decision_function(X), optimum.value(f(X)), atol=1e-10)


@KERNELS
@pytest.mark.parametrize("entry", QUADRATIC)
def test_a_quadratic_program_is_certified_independently(entry, kernel):
    f, formulation, expected, plain, constraints = both(entry, kernel)
    optimum = sq.solve(formulation)
    assert (optimum.certificate.ok, optimum.certificate.basis) == (True, "independent")
    assert optimum.objective == pytest.approx(expected, rel=1e-8)
    assert optimum.value(formulation.objective) == pytest.approx(expected, rel=1e-8)
    assert_same_function(optimum, f, plain, 1e-4)
    for name, constraint in constraints.items():
        np.testing.assert_allclose(optimum.multipliers[name], constraint.dual_value, atol=1e-4, err_msg=name)


@KERNELS
@pytest.mark.parametrize("entry", QUADRATIC)
def test_every_program_reaches_the_optimum_alone_and_unpolished(entry, kernel):
    _, formulation, expected, *_ = both(entry, kernel)
    for form in FORMS:
        try:
            program = form(formulation)
        except sq.InputError:
            assert form is sq.representer and entry.__name__ in ("semiparametric", "elastic_net")
            continue
        if form is not sq.representer or kernel == RBF:  # over a G of rank 3, a solver alone may fail
            assert solved_alone(program) == pytest.approx(expected, rel=1e-5)
        raw = sq.solve(program, solver="clarabel", polish=False)
        assert raw.objective == pytest.approx(expected, rel=1e-5)


@KERNELS
@pytest.mark.parametrize("entry", CONIC)
def test_a_conic_program_is_certified_independently_and_has_a_dual(entry, kernel):
    f, formulation, expected, plain, _ = both(entry, kernel)
    for solver in None, "newton":
        optimum = sq.solve(formulation, solver=solver)
        assert (optimum.certificate.ok, optimum.certificate.basis) == (True, "independent")
        assert optimum.objective == pytest.approx(expected, rel=1e-7)
    if entry not in NOT_UNIQUE:
        assert_same_function(optimum, f, plain, 1e-3)
    for build in sq.primal, sq.dual:
        assert solved_alone(build(formulation)) == pytest.approx(expected, rel=1e-5)
