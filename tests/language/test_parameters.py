"""Values for one solve, the derivative of the optimum in them, and the points that carry w."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import SVC

import svmqp as sq
from svmqp import kernels
from tests.language import gallery
from tests.language.gallery import LINEAR, OTHER, RBF, N, T, X, Y, hinge

PAGE = (Path(__file__).parents[2] / "docs" / "gallery.md").read_text("utf-8")
SETUP = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
ENTRIES = dict(re.findall(r"^### (.*?)\n.*?```python\n(.*?)```", PAGE, re.M | re.S))


def soft(kernel=RBF):
    f, C = sq.Function(kernel), cp.Parameter(nonneg=True, name="C")
    return f, C, sq.minimize(f.squared_norm / 2 + C * hinge(f))


def reference(C):
    return sq.solve(sq.soft_margin(X, Y, C=C, kernel=RBF)).objective


def assert_is_the_derivative(formulation, step=1e-5):
    """Along one seeded direction in all parameters."""
    optimum, rng = sq.solve(formulation), np.random.default_rng(0)
    values, slope, moves = optimum.parameters, 0.0, {}
    for name, value in values.items():
        move = value * rng.uniform(0.5, 1.5, np.shape(value))
        moves[name] = (move + move.T) / 2 if np.ndim(value) == 2 else move
        assert np.shape(optimum.sensitivity(name)) == np.shape(value)
        slope += np.sum(optimum.sensitivity(name) * moves[name])
    up, down = (
        sq.solve(formulation, parameters={k: values[k] + t * moves[k] for k in values}, start=optimum)
        for t in (step, -step)
    )
    assert slope == pytest.approx((up.objective - down.objective) / (2 * step), rel=1e-4) != 0


def test_a_value_holds_for_one_solve_and_every_form():
    _, C, formulation = soft()
    C.value = 100
    answers = [
        sq.solve(formulation, parameters={C: 2}),
        sq.solve(pickle.loads(pickle.dumps(formulation)), parameters={C: 2}),
        sq.solve(sq.dual(formulation), parameters={"C": 2}),
        *(sq.solve(form(formulation, parameters={"C": 2})) for form in (sq.primal, sq.dual, sq.representer)),
        *sq.compare(formulation, parameters={C: 2}).solutions,
    ]
    assert [each.objective for each in answers] == pytest.approx([reference(2)] * 9)
    assert all(each.parameters == {"C": 2} and each.value(C) == 2 for each in answers)
    assert "C = 2" in sq.derivation(formulation, parameters={C: 2}).latex
    assert C.value == 100


def test_eight_threads_get_the_serial_answers():
    _, C, formulation = soft()
    costs = np.geomspace(0.1, 100, 24)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda cost: sq.solve(formulation, parameters={C: cost}).objective, costs))
    assert found == pytest.approx([reference(cost) for cost in costs], rel=1e-9)
    assert C.value is None


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"C": -1}, "'C'.*nonnegative"),
        ({"C": [1, 2]}, "'C', of the shape"),
        ({"C": "large"}, "'C'"),
        ({"C": None}, "'C'|NaN"),
        ({"C": np.inf}, "'C'|infinity"),
        ({"nu": 1}, r"no parameter 'nu'.*\['C'\]"),
        ({cp.Parameter(name="C"): 1}, "no parameter"),
        ([2], "takes a dict"),
    ],
)
def test_a_bad_value_is_refused(parameters, words):
    with pytest.raises(sq.InputError, match=words):
        sq.solve(soft()[2], parameters=parameters)


def test_only_a_formulation_has_parameters():
    with pytest.raises(sq.InputError, match="state it again"):
        sq.solve(sq.soft_margin(X, Y), parameters={"C": 2})


def with_parameters(tree, made):
    """Each single number that is not 0 or ±1 becomes a parameter."""
    if id(tree) not in made:
        is_number = isinstance(tree, cp.Constant) and tree.size == 1 and abs(tree.value) not in (0, 1)
        if is_number:
            sign = "nonneg" if tree.value > 0 else "nonpos"
            made[id(tree)] = cp.Parameter(tree.shape, value=1.013 * tree.value, **{sign: True})
        else:
            made[id(tree)] = (
                tree.copy([with_parameters(each, made) for each in tree.args]) if tree.args else tree
            )
    return made[id(tree)]


def parametrised(objective, constraints):
    made = {}
    named = {name: with_parameters(each, made) for name, each in constraints.items()}
    return sq.minimize(cp.Parameter(nonneg=True, value=1.1) * with_parameters(objective, made), **named)


@pytest.mark.parametrize("title", ENTRIES)
def test_sensitivities_on_the_gallery_page(title):
    names = {}
    exec(SETUP + ENTRIES[title], names)
    formulation = names["optimum"].formulation
    assert_is_the_derivative(parametrised(formulation.objective, formulation.constraints))


@pytest.mark.parametrize(
    "entry",
    [gallery.svr, gallery.nu_svr, gallery.squared_tube, gallery.semiparametric, gallery.elastic_net],
    ids=lambda entry: entry.__name__,
)
def test_sensitivities_of_other_models(entry):
    assert_is_the_derivative(parametrised(*entry(sq.Function, RBF)[1:]))


PLACES = {
    "row weights": lambda f, p, v, P: (f.squared_norm + v @ cp.pos(1 - cp.multiply(Y, f(X))), {}),
    "targets": lambda f, p, v, P: (f.squared_norm + cp.norm1(cp.multiply(v, T) - f(X)), {}),
    "divisor": lambda f, p, v, P: (f.squared_norm / (2 * p) + hinge(f) / cp.sqrt(p), {}),
    "corner": lambda f, p, v, P: (f.squared_norm + cp.sum(cp.huber(T - p - f(X), p)), {}),
    "corner in a limit": lambda f, p, v, P: (f.squared_norm, {"fit": cp.sum(cp.huber(T - f(X), p)) <= 20}),
    "matrix": lambda f, p, v, P: (f.squared_norm + hinge(f) + cp.quad_form(f(OTHER) - p, P), {}),
    "matrix in a limit": lambda f, p, v, P: (
        f.squared_norm + hinge(f),
        {"low": cp.quad_form(f(OTHER), P) <= p},
    ),
    "product": lambda f, p, v, P: (f.squared_norm + hinge(f) + cp.norm(P @ f(OTHER) - 1), {}),
    "scaled norm": lambda f, p, v, P: (cp.square(p * f.norm) + cp.quad_over_lin(T - f(X), p), {}),
    "powers": lambda f, p, v, P: (f.squared_norm + cp.sum((T - v - f(X)) ** 4 + cp.logistic(p * f(X))), {}),
    "shared": lambda f, p, v, P: (
        (fit := cp.quad_over_lin(T - v - f(X), p)) + 9 * f.squared_norm,
        {"fit": fit <= 30},
    ),
    "divergence": lambda f, p, v, P: (f.squared_norm + cp.sum(cp.kl_div(f(X), v)), {}),
    "bounds": lambda f, p, v, P: (
        f.squared_norm + hinge(f) + cp.abs(f.w0 + cp.Variable(bounds=[p, None]) + 3),
        {},
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_parameter_may_stand_anywhere(place):
    p = cp.Parameter(nonneg=True, value=0.7)
    v = cp.Parameter(N, nonneg=True, value=np.linspace(0.5, 2, N))
    P = cp.Parameter((8, 8), PSD=True, value=np.eye(8) + 0.1)
    objective, constraints = PLACES[place](sq.Function(RBF), p, v, P)
    assert_is_the_derivative(sq.minimize(objective, **constraints))


def test_equal_weights_on_w_each_have_their_own_derivative():
    f, v = sq.Function(), cp.Parameter(X.shape[1], nonneg=True, value=np.ones(X.shape[1]))
    assert_is_the_derivative(sq.minimize(hinge(f) + v @ cp.square(f.w)))


def test_a_row_weight_has_the_rows_loss_as_its_price():
    f, weights = sq.Function(RBF), cp.Parameter(N, nonneg=True, name="weights", value=np.arange(N) % 3)
    optimum = sq.solve(sq.minimize(f.squared_norm / 2 + weights @ cp.pos(1 - cp.multiply(Y, f(X)))))
    solution = sq.solve(sq.soft_margin(X, Y, kernel=RBF, sample_weight=weights.value))
    price = pickle.loads(pickle.dumps(optimum)).sensitivity(weights)
    assert price == pytest.approx(np.maximum(0, 1 - Y * solution.decision_function(X)), abs=1e-7)


def test_a_missing_derivative_is_named():
    f, p = sq.Function(RBF), cp.Parameter(nonneg=True, name="p", value=0)
    optimum = sq.solve(sq.minimize(f.squared_norm + (1 + cp.sqrt(p)) * hinge(f)))
    with pytest.raises(sq.InputError, match="'p' has no derivative"):
        optimum.sensitivity(p)


@pytest.mark.parametrize(("kernel", "name"), [(RBF, "rbf"), (LINEAR, "linear")])
def test_support_and_coefficients_are_libsvms(kernel, name):
    f, C, formulation = soft(kernel)
    optimum = sq.solve(formulation, parameters={C: 2})
    theirs = SVC(C=2, kernel=name, gamma=0.7, tol=1e-9).fit(X, Y)
    order, (points, a) = np.argsort(theirs.support_), optimum.coefficients(f)
    assert optimum.support.tolist() == theirs.support_[order].tolist()
    assert np.array_equal(points, X[optimum.support])
    assert a == pytest.approx(theirs.dual_coef_[0, order], abs=1e-4)


@pytest.mark.parametrize("kernel", [RBF, LINEAR, kernels.Polynomial(2)], ids=repr)
@pytest.mark.parametrize(
    "entry",
    [gallery.universum, gallery.ranking, gallery.privileged, gallery.weston_watkins, gallery.unsquared_norm],
    ids=lambda entry: entry.__name__,
)
def test_coefficients_rebuild_the_function(entry, kernel):
    f, objective, constraints = entry(sq.Function, kernel)
    optimum = sq.solve(sq.minimize(objective, **constraints))
    points, a = optimum.coefficients("f")
    assert kernel(gallery.NEW, points) @ a + optimum.value(f.w0) == pytest.approx(
        optimum.value(f(gallery.NEW)), abs=1e-5
    )


def test_a_w_outside_the_span_has_no_coefficients():
    f, objective, constraints = gallery.elastic_net(sq.Function, LINEAR)
    with pytest.raises(sq.InputError, match=r"Use value\(f.w\)"):
        sq.solve(sq.minimize(objective, **constraints)).coefficients(f)


def test_a_parameter_that_is_given_twice_is_refused():
    f, price = sq.Function(), cp.Parameter(nonneg=True, name="price")
    written = sq.minimize(price * f.squared_norm + cp.sum_squares(f([[0], [1]]) - np.arange(2)))
    with pytest.raises(sq.InputError, match="twice"):
        sq.solve(written, parameters={price: 1, "price": 2})
