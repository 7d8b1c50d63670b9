import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from svmqp import losses, penalties
from tests.references import GRAMS, LOSSES, optimum, root, sample, solved_alone


def pinball(y, f):
    return cp.maximum(0.8 * (y - f), 0.2 * (f - y))


CUSTOM = {
    "pinball": (pinball, "regression"),
    "huber": (lambda y, f: cp.huber(y - f, 0.5), "regression"),
    "worst case": (lambda y, f: cp.norm_inf(y - f), "regression"),
    "root of squares": (lambda y, f: cp.norm(y - f), "regression"),
    "poisson": (lambda y, f: cp.exp(f) - cp.multiply(y, f), "regression"),
    "exponential": (lambda y, f: cp.exp(-cp.multiply(y, f)), "classification"),
}


@pytest.mark.parametrize("form", [sq.primal, sq.representer])
@pytest.mark.parametrize("kernel", GRAMS, ids=repr)
@pytest.mark.parametrize("name", CUSTOM)
def test_custom_loss(name, kernel, form):
    function, task = CUSTOM[name]
    X, y = sample(task)
    features = root(GRAMS[kernel](X, X))
    w = cp.Variable(features.shape[1])
    f = features @ w + cp.Variable()
    expected = optimum(cp.sum_squares(w) / 2 + 2 * cp.sum(function(y, f)))
    solution = sq.solve(form(sq.Problem(X, y, loss=losses.Custom(function, task=task), C=2, kernel=kernel)))
    basis = "independent"
    assert (solution.certificate.ok, solution.certificate.basis) == (True, basis)
    assert solution.objective == pytest.approx(expected, rel=1e-8)
    np.testing.assert_allclose(solution.decision_function(X), f.value, atol=1e-4)


@pytest.mark.parametrize("form", [sq.primal, sq.representer])
@pytest.mark.parametrize("function", [lambda t: t, cp.square, lambda t: cp.power(t, 3), cp.exp])
@pytest.mark.parametrize("kernel", GRAMS, ids=repr)
def test_any_increasing_function_of_the_norm(kernel, function, form):
    X, y = sample()
    features = root(GRAMS[kernel](X, X))
    w = cp.Variable(features.shape[1])
    expected = optimum(function(cp.norm(w)) + cp.sum(LOSSES[losses.Hinge()](y, features @ w + cp.Variable())))
    program = form(sq.Problem(X, y, penalty=penalties.OfNorm(function), kernel=kernel))
    assert solved_alone(program) == pytest.approx(expected, rel=1e-6)
    solution = sq.solve(program)
    assert solution.objective == pytest.approx(expected, rel=1e-8)
    assert not solution.alpha[y * solution.decision_function(X) > 1.001].any()


def test_a_custom_hinge_has_the_multipliers_of_the_built_in_one():
    X, y = sample()
    weights = np.resize([1.0, 0.0, 3.0], len(y))
    custom = losses.Custom(LOSSES[losses.Hinge()], task="classification")
    ours, theirs = (
        sq.solve(sq.Problem(X, y, loss=loss, sample_weight=weights)) for loss in (losses.Hinge(), custom)
    )
    np.testing.assert_allclose(theirs.alpha, ours.alpha, atol=1e-6)
    np.testing.assert_array_equal(theirs.support, ours.support)


def regression(function, **options):
    return sq.Problem(*sample("regression"), loss=losses.Custom(function, task="regression"), **options)


def concave_root(y, f):
    return cp.sqrt(y - f)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (regression(concave_root), "custom loss concave_root is not convex"),
        (regression(lambda y, f: np.abs(y - f)), "custom loss raised"),
        (regression(lambda y, f: 1.0), "Expected a CVXPY expression"),
        (regression(lambda y, f: cp.abs(f[:3])), r"shape \(3,\)"),
        (regression(lambda y, f: cp.norm(y - f), sample_weight=np.arange(40)), "scalar, so weights"),
        (regression(pinball, penalty=penalties.OfNorm(cp.sqrt)), "OfNorm is not convex"),
        (regression(pinball, penalty=penalties.OfNorm(lambda t: cp.square(t - 1))), "increasing"),
    ],
)
def test_bad_expressions_are_named(problem, message):
    with pytest.raises(sq.InputError, match=message):
        sq.solve(problem)


def test_an_unbounded_problem_says_so():
    with pytest.raises(sq.UnboundedError, match="without limit"):
        sq.solve(regression(lambda y, f: y - f))


def test_osqp_takes_a_quadratic_custom_loss_and_refuses_a_cone():
    assert sq.solve(regression(pinball), solver="osqp").certificate.ok
    with pytest.raises(sq.InputError, match="the objective needs cones.*clarabel"):
        sq.solve(regression(CUSTOM["poisson"][0]), solver="osqp")


def test_a_penalty_that_is_flat_near_zero_can_cost_nothing():
    X, y = sq.datasets.blobs(noise=0.3)
    solution = sq.solve(sq.Problem(X, y, penalty=penalties.OfNorm(lambda t: cp.pos(t - 5))))
    assert solution.certificate.ok
    assert np.linalg.norm(solution.w) <= 5 and (y * solution.decision_function(X) >= 1).all()


def test_a_star_between_vectors_is_refused():
    with pytest.raises(sq.InputError, match=r"cp\.multiply"):
        sq.solve(regression(lambda y, f: cp.pos(1 - y * f)))
