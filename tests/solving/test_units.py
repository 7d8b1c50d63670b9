"""No scale of a feature, weight or variable hides a violation or a residual."""

import warnings

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from benchmarks.sweep.trials import trial
from svmqp import kernels
from svmqp._programs import functions
from svmqp.estimators import SVC


@pytest.mark.parametrize("unit", [1, 1e-2, 1e-3])
def test_a_cubic_in_small_units_is_fitted_or_not_certified(unit):
    u = np.linspace(-1, 1, 5)
    # The fourth difference is orthogonal to every cubic, so it is the whole residual.
    targets, f = (
        u**3 + 0.1 * np.array([1, -4, 6, -4, 1]),
        sq.Function(kernels.Polynomial(3, gamma=1, coef0=1)),
    )
    with warnings.catch_warnings(action="ignore"):
        try:
            optimum = sq.solve(sq.minimize(cp.norm(f(unit * u[:, None]) - targets)))
        except sq.SolveError as error:
            optimum = error.solution
    assert optimum.certificate.ok or unit < 1
    assert optimum.certificate.dual <= 0.7**0.5 + 1e-9
    assert not optimum.certificate.ok or optimum.objective == pytest.approx(0.7**0.5, rel=1e-8)


@pytest.mark.parametrize("unit", [1, 1e5, 1e10])
def test_a_weight_is_measured_against_its_own_feature(unit):
    X, y = np.array([[1, 0], [-1, 0], [0, unit], [0, -unit]]), [1, -1, -1, 1]
    problem = sq.soft_margin(X, y, C=10).subject_to(signs=lambda v: v.w >= 0)
    free = {"alpha": [0.5, 0.5, 0.5 / unit**2, 0.5 / unit**2], "w": [1, -1 / unit], "w0": 0}
    assert sq.certify(sq.soft_margin(X, y, C=10), **free).ok
    assert not sq.certify(problem, **free, multipliers={"signs": [0, 0]}).ok
    assert sq.solve(problem).objective == pytest.approx(20.5)


@pytest.mark.parametrize("price", [1, 1e-9])
@pytest.mark.parametrize("reward", [cp.log, cp.sqrt, lambda v: v])
def test_a_small_reward_without_a_limit_is_unbounded(price, reward):
    (X, y), f, v = sq.datasets.moons(20), sq.Function(), cp.Variable(name="v")
    with pytest.raises(sq.UnboundedError, match="'v' moves"):
        sq.solve(sq.minimize(cp.sum_squares(f(X) - y) + f.squared_norm - price * reward(v)))


def test_a_limit_on_squares_in_tiny_units_is_met_or_not_certified():
    (X, y), f = sq.datasets.moons(12), sq.Function()
    errors = f(X) - X[:, 0]
    hinge = cp.sum(cp.pos(1 - cp.multiply(y, f(X))))
    formulation = sq.minimize(f.norm + hinge, near=cp.sum_squares(1e-14 * errors) <= 1e-30)
    with warnings.catch_warnings(action="ignore"):
        try:
            optimum = sq.solve(formulation, solver="clarabel")
        except sq.SolveError as error:
            optimum = error.solution
    assert not optimum.certificate.ok or optimum.value(cp.norm(errors)) <= 0.1 + 1e-6


def test_an_optimum_that_is_not_attained_has_no_certificate():
    (X, y), f = sq.datasets.blobs(20, noise=0.1), sq.Function()
    with pytest.raises(sq.SolveError, match="not attained.*no certificate exists"):
        sq.solve(sq.minimize(cp.sum(cp.exp(-cp.multiply(y, f(X))))))


@pytest.mark.parametrize("level", [0, 1e14])
def test_a_steep_term_that_is_idle_does_not_make_the_zero_model_look_good(level):
    X = sq.datasets.moons(20)[0]
    loss = sq.losses.Custom(lambda y, f: cp.square(y - f) + 1e9 * cp.pos(f - y - 1e9), task="regression")
    problem = sq.Problem(X, level + X[:, 0], loss=loss)
    assert not sq.certify(problem, w=[0, 0], w0=level).ok


@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_large_column_does_not_make_a_margin_of_zero_look_optimal(unit):
    X = np.array([[1, unit], [1, -unit], [-1, unit], [-1, -unit]])  # α = ν/4 gives w = (ν, 0) and −ν²/2
    assert not sq.certify(sq.nu_margin(X, [1, 1, -1, -1], nu=0.5), w=[0, 0], w0=0).ok


def test_a_model_under_an_idle_cone_holds_only_its_support_vectors(tmp_path):
    X, y = sq.datasets.moons(60)
    fitted = SVC(C=10, gamma=1, constraints={"idle": lambda v: cp.norm(v.scores[:3]) <= 100}).fit(X, y)
    sq.io.save(fitted, path := tmp_path / "model.svmqp")
    held = sq.io.load(path)._terms.centres
    assert sorted(held.tolist()) == sorted(X[SVC(C=10, gamma=1).fit(X, y).support_].tolist())


@pytest.mark.parametrize("seed", range(12))
def test_the_sweeps_rescaled_family_finds_no_false_proof(seed):
    assert not trial(seed, "rescaled").verdict.startswith("FAULT")


def _with_outliers(columns, far):
    random = np.random.default_rng(1)
    X = random.normal(size=(300, columns))
    y = np.sign(X[:, 0] + X[:, 1] ** 2 - 1 + 0.1 * random.normal(size=300))
    X[:8] *= np.where(random.random((8, columns)) < 0.5, far, 1)
    return X, y


@pytest.mark.parametrize("solver", [None, "native", "newton"])
@pytest.mark.parametrize(
    ("columns", "degree", "far", "tol"), [(8, 1, 1e9, 1e-8), (5, 2, 1e6, 5e-4), (4, 3, 1e4, 5e-4)]
)
def test_a_few_huge_rows_leave_the_others_their_digits(solver, columns, degree, far, tol):
    """Each tolerance is a few times what rounding the huge rows' scores costs."""
    X, y = _with_outliers(columns, far)
    problem = sq.soft_margin(X, y, C=10, kernel=kernels.Polynomial(degree))
    assert sq.solve(problem, solver=solver, tol=tol).certificate.ok


def _with_timestamps():
    """A model with an unsquared norm, and its optimum by plain CVXPY on the column in days."""
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 5))
    y, milliseconds = np.sign(X[:, 0] + 0.5 * random.normal(size=200)), np.round(1e9 * random.random(200))
    w, per_day, w0 = cp.Variable(5), cp.Variable(), cp.Variable()
    scores = X @ w + per_day * milliseconds / 864e5 + w0
    norm = cp.norm(cp.hstack([w, per_day / 864e5]))
    optimum = cp.Problem(cp.Minimize(norm + cp.sum(cp.pos(1 - cp.multiply(y, scores))))).solve("CLARABEL")
    f, X = sq.Function(kernels.Linear()), np.c_[X, 1.7e12 + milliseconds]
    return sq.minimize(f.norm + cp.sum(cp.pos(1 - cp.multiply(y, f(X))))), optimum


def test_an_unsquared_norm_beside_timestamps():
    formulation, optimum = _with_timestamps()
    assert sq.solve(formulation).objective == pytest.approx(optimum, rel=1e-7)


def test_timestamps_do_not_hide_a_pull_that_is_too_long(monkeypatch):
    monkeypatch.setattr(functions, "_CONE_WEIGHTS", 0)  # as for wide data
    formulation, optimum = _with_timestamps()
    with warnings.catch_warnings(action="ignore"):
        try:
            found = sq.solve(formulation)
        except sq.SolveError as error:
            found = error.solution
    assert not found.certificate.ok or found.objective == pytest.approx(optimum, rel=1e-7)
