"""The ν problems and the robust losses, against plain CVXPY and scikit-learn."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import NuSVC, NuSVR, OneClassSVM

import svmqp as sq
from svmqp import kernels, losses
from tests.references import FORMS, GRAMS, optimum, root, sample, solved_alone

X, Y = sample(noise=0.3)
X, T = X + 1, sample("regression")[1]
RBF, WEIGHTS = kernels.RBF(gamma=0.7), np.resize([1.0, 2.5, 0.0, 0.5], len(Y))


def stated(kind, kernel, weights):
    """The problem, and by hand its objective, constraints, scores and slacks."""
    features, n, options = (
        root(GRAMS[kernel](X, X)),
        weights.sum(),
        {"kernel": kernel, "sample_weight": weights},
    )
    w, w0, level, xi = cp.Variable(features.shape[1]), cp.Variable(), cp.Variable(), cp.Variable(len(X))
    f, ridge, floors = features @ w + w0, cp.sum_squares(w) / 2, [xi >= 0, level >= 0]
    if kind == "nu_margin":
        objective, margins = ridge - 0.45 * level + weights @ xi / n, cp.multiply(Y, f) >= level - xi
        return sq.nu_margin(X, Y, nu=0.45, **options), objective, [margins, *floors], f, xi
    if kind == "nu_regression":
        objective, tube = ridge + 2 * (0.43 * n * level + weights @ xi), cp.abs(T - f) <= level + xi
        return sq.nu_regression(X, T, nu=0.43, C=2, **options), objective, [tube, *floors], f, xi
    if kind == "one_class":
        return (
            sq.one_class(X, nu=0.63, **options),
            ridge + w0 + weights @ xi / (0.63 * n),
            [f >= -xi, xi >= 0],
            f,
            xi,
        )
    if kind == "huber":
        loss, values = losses.Huber(0.4), cp.huber(xi, 0.4) / 2
    else:
        loss, values = losses.Quantile(0.8), xi / 2 + 0.3 * (T - f)
    return (
        sq.Problem(X, T, loss=loss, C=2, **options),
        ridge + 2 * weights @ values,
        [cp.abs(T - f) <= xi],
        f,
        xi,
    )


KINDS = pytest.mark.parametrize("kind", ["nu_margin", "nu_regression", "one_class", "huber", "quantile"])


@KINDS
@pytest.mark.parametrize("kernel", [kernels.Polynomial(2), RBF], ids=repr)
@pytest.mark.parametrize("is_constrained", [False, True])
def test_every_form_equals_plain_cvxpy(kind, kernel, is_constrained):
    problem, objective, constraints, f, xi = stated(kind, kernel, WEIGHTS)
    expected, counted = optimum(objective, constraints), WEIGHTS > 0
    if is_constrained:
        cap, lead = 0.7 * xi.value[counted].sum(), (f[0] - f[1]).value + 0.01
        expected = (
            optimum(objective, [*constraints, cp.sum(xi[counted]) <= cap, f[0] - f[1] >= lead])
            if kernel == RBF
            else optimum(objective, [*constraints, f[0] - f[1] >= lead])
        )
        problem = problem.subject_to(lead=lambda v: v.scores[0] - v.scores[1] >= lead)
        if kernel == RBF:
            problem = problem.subject_to(cap=lambda v: cp.sum(v.slack[counted]) <= cap)
    for form in FORMS:
        program = form(problem)
        assert solved_alone(program) == pytest.approx(expected, rel=1e-4)
        raw = sq.solve(program, solver="clarabel", polish=False)
        assert (raw.objective, raw.certificate.dual) == pytest.approx((expected, expected), rel=1e-5)
        solution = sq.solve(program)
        assert (solution.certificate.ok, solution.certificate.basis) == (True, "independent")
        assert solution.objective == pytest.approx(expected, rel=1e-7)
        np.testing.assert_allclose(solution.decision_function(X), f.value, atol=1e-4)
    assert len(sq.compare(problem).solutions) == 3


@pytest.mark.parametrize("nu", [0.25, 0.6])
def test_scikit_learn_agrees_up_to_its_scaling(nu):
    theirs = {"gamma": 0.7, "tol": 1e-10, "nu": nu}
    margin = sq.solve(sq.nu_margin(X, Y, nu=nu, kernel=RBF))
    np.testing.assert_allclose(
        margin.decision_function(X) / margin.rho, NuSVC(**theirs).fit(X, Y).decision_function(X), atol=1e-5
    )
    tube = sq.solve(sq.nu_regression(X, T, nu=nu, C=2, kernel=RBF))
    np.testing.assert_allclose(tube.predict(X), NuSVR(C=2, **theirs).fit(X, T).predict(X), atol=1e-5)
    region, peer = sq.solve(sq.one_class(X, nu=nu, kernel=RBF)), OneClassSVM(**theirs).fit(X)
    np.testing.assert_allclose(
        nu * len(X) * region.decision_function(X), peer.decision_function(X), atol=1e-5
    )
    assert nu * len(X) * region.rho == pytest.approx(peer.offset_[0]) and region.w0 == -region.rho
    assert (
        region.predict([X.mean(axis=0), [50, 50, 50]]).tolist()
        == peer.predict([X.mean(axis=0), [50] * 3]).tolist()
    )


@given(
    st.sampled_from(["nu_margin", "nu_regression", "one_class"]), st.floats(0.1, 0.6), st.integers(0, 10**6)
)
def test_nu_bounds_the_errors_and_the_support(kind, nu, seed):
    rows, y = sample("regression", n=25, seed=seed)
    targets = {"nu_margin": [y > np.median(y)], "nu_regression": [y], "one_class": []}[kind]
    solution = sq.solve(getattr(sq, kind)(rows, *targets, nu=nu, kernel=RBF))
    assert np.mean(solution.slack > 0) <= nu + 1e-12
    assert len(solution.support) / 25 >= nu - 1e-12 or solution.epsilon == 0
    assert sq.certify(solution.problem, beta=solution.beta).ok
    assert not sq.certify(solution.problem, beta=np.roll(solution.beta, 1)).ok


@given(st.sampled_from(["nu_margin", "nu_regression", "one_class"]), st.integers(0, 10**6))
def test_weights_equal_repeated_rows(kind, seed):
    counts = np.random.default_rng(seed).integers(0, 4, len(X))
    targets = {"nu_margin": [Y], "nu_regression": [T], "one_class": []}[kind]
    weighted = sq.solve(getattr(sq, kind)(X, *targets, nu=0.3, kernel=RBF, sample_weight=counts))
    repeated = sq.solve(
        getattr(sq, kind)(*(each.repeat(counts, axis=0) for each in (X, *targets)), nu=0.3, kernel=RBF)
    )
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-9)
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-7)


def test_two_points_by_hand():
    # α = ν/2 on each, so w = ν, and both lie on the margin ρ = ν.
    solution = sq.solve(sq.nu_margin([[0], [2]], ["a", "b"], nu=0.5))
    assert (*solution.w, solution.w0, solution.rho, solution.margin) == pytest.approx((0.5, -0.5, 0.5, 1))
    assert solution.alpha == pytest.approx([0.25, 0.25])
    every = sq.solve(sq.one_class([[1], [3]], nu=1))  # every row is bounded, so ρ may be any value from 6 up
    assert (every.rho, *every.w0_interval) == pytest.approx((6, -np.inf, -6))


@KINDS
def test_a_saved_model_predicts_alike(kind, tmp_path):
    solution = sq.solve(stated(kind, RBF, WEIGHTS)[0])
    for format in ("svmqp", "libsvm"):
        sq.io.save(solution, tmp_path / "model", format=format)
        loaded = sq.io.load(tmp_path / "model")
        np.testing.assert_allclose(loaded.predict(X + 0.1), solution.predict(X + 0.1), atol=1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sq.nu_margin(X, Y, nu=0), "nu .* above 0 and at most 1, but it is 0"),
        (lambda: sq.nu_regression(X, T, nu=1.5), "nu .* but it is 1.5"),
        (lambda: sq.one_class(X, nu="half"), "nu must be a finite number"),
        (lambda: sq.nu_margin([[0], [1], [2], [3]], [0, 1, 1, 1], nu=0.6), "largest nu that works is 0.5"),
        (lambda: losses.Quantile(1), "tau must be between 0 and 1"),
        (lambda: losses.Huber(0), "delta must be .* greater than 0"),
        (lambda: sq.solve(sq.soft_margin(X, Y)).rho, "rho belongs to"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(sq.InputError, match=message):
        make()


def test_the_largest_nu_works():
    y = np.arange(len(X)) < 13
    with pytest.raises(sq.InputError) as caught:
        sq.nu_margin(X, y, nu=0.9)
    largest = float(str(caught.value).split("works is ")[1].split(",")[0])
    assert sq.solve(sq.nu_margin(X, y, nu=largest, kernel=RBF)).certificate.ok


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.Precomputed()], ids=repr)
def test_a_collapse_warns(kernel):
    rows, y = sample(noise=2)
    with pytest.warns(sq.SvmqpWarning, match="collapses to w = 0.*Raise nu"):
        solution = sq.solve(
            sq.nu_margin(rows if kernel == kernels.Linear() else rows @ rows.T, y, nu=0.1, kernel=kernel)
        )
    assert (solution.objective, solution.rho, solution.certificate.ok) == (0, 0, True)


def test_a_constraint_reads_the_rows_that_are_fitted():
    from sklearn.model_selection import cross_validate

    def parity(v):
        return cp.abs((v.X[:, 0] - v.X[:, 0].mean()) @ v.scores) / len(v.y) <= 0.05

    svc = sq.estimators.SVC(constraints={"parity": parity})
    result = cross_validate(svc, X, Y, cv=3, return_estimator=True, return_indices=True, error_score="raise")
    for fit, rows in zip(result["estimator"], result["indices"]["train"], strict=True):
        assert np.cov(X[rows, 0], fit.decision_function(X[rows]), bias=True)[0, 1] == pytest.approx(0.05)


def test_a_constraint_on_the_norm_works_for_any_kernel():
    features = root(GRAMS[RBF](X, X))
    w = cp.Variable(features.shape[1])
    loss = cp.sum(cp.pos(1 - cp.multiply(Y, features @ w + cp.Variable())))
    solution = sq.solve(sq.soft_margin(X, Y, kernel=RBF).subject_to(short=lambda v: v.norm <= 1.5))
    assert solution.objective == pytest.approx(optimum(cp.sum_squares(w) / 2 + loss, [cp.norm(w) <= 1.5]))
    assert solution.margin == pytest.approx(1 / 1.5)
