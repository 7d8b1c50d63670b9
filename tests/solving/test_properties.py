import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import svmqp as sq
from svmqp import kernels
from tests.references import GRAMS, LOSSES, PENALTIES, sample

pytestmark = pytest.mark.parametrize("solver", [None, "native"])
seeds = st.integers(0, 10**6)
costs = st.floats(-2, 3).map(lambda power: 10**power)
any_kernel = st.sampled_from(list(GRAMS))


@st.composite
def data(draw):
    X, y = sample(n=draw(st.integers(2, 30)), d=draw(st.integers(1, 4)), seed=draw(seeds))
    y[:2] = -1, 1
    return np.round(X) if draw(st.booleans()) else X, y


def assert_same(first, second, X, Z=None, sign=1):
    assert first.objective == pytest.approx(second.objective, rel=2e-9)
    np.testing.assert_allclose(
        first.decision_function(X), sign * second.decision_function(X if Z is None else Z), atol=1e-6
    )


@given(data(), costs, st.sampled_from(list(LOSSES)), st.sampled_from(list(PENALTIES)), st.booleans(), seeds)
def test_weak_duality(solver, data, C, loss, penalty, intercept, seed):
    problem = sq.Problem(
        *data, loss=loss, penalty=next(iter(PENALTIES)) if solver else penalty, C=C, intercept=intercept
    )
    best, rng = sq.solve(problem, solver=solver), np.random.default_rng(seed)
    for size in (1e-3, 1.0):
        beta, w = (value + size * rng.standard_normal(len(value)) for value in (best.beta, best.w))
        anyone = sq.certify(problem, beta=beta, w=w)
        assert anyone.dual - 1e-12 <= best.objective * (1 + 1e-9)
        assert anyone.primal + 1e-12 >= best.objective * (1 - 1e-9)


@given(data(), costs, any_kernel, seeds)
def test_row_order(solver, data, C, kernel, seed):
    X, y = data
    order = np.random.default_rng(seed).permutation(len(y))
    first, second = (
        sq.solve(sq.soft_margin(X[r], y[r], C=C, kernel=kernel), solver=solver) for r in (slice(None), order)
    )
    assert_same(first, second, X)


@given(data(), costs, any_kernel)
def test_swapped_labels(solver, data, C, kernel):
    X, y = data
    first, second = (sq.solve(sq.soft_margin(X, s * y, C=C, kernel=kernel), solver=solver) for s in (1, -1))
    assert_same(first, second, X, sign=-1)


@given(
    data(),
    costs,
    st.sampled_from([*GRAMS, kernels.RBF()]),
    seeds,
    st.sampled_from([None, "balanced", {1: 3}]),
)
def test_weights_equal_repeated_rows(solver, data, lam, kernel, seed, class_weight):
    X, y = data
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    counts[:2] += 1
    options = {"lam": lam, "kernel": kernel, "class_weight": class_weight}
    weighted = sq.solve(sq.soft_margin(X, y, sample_weight=counts, **options), solver=solver)
    repeated = sq.solve(sq.soft_margin(X.repeat(counts, axis=0), y.repeat(counts), **options), solver=solver)
    assert_same(weighted, repeated, X)
    assert counts[weighted.support].all()


@given(data(), costs, st.sampled_from([kernels.Linear(), kernels.RBF(gamma=0.7)]), st.floats(-100, 100))
def test_a_shift_of_the_rows(solver, data, C, kernel, shift):
    X, y = data
    Z = X + shift * np.arange(1, X.shape[1] + 1)
    assert_same(
        *(sq.solve(sq.soft_margin(rows, y, C=C, kernel=kernel), solver=solver) for rows in (X, Z)), X, Z
    )


@given(data(), costs, any_kernel)
def test_lam_against_C(solver, data, C, kernel):
    options = [{"C": C}, {"lam": 2 * len(data[1]) * C}]
    assert_same(
        *(sq.solve(sq.soft_margin(*data, kernel=kernel, **each), solver=solver) for each in options), data[0]
    )


@given(data(), costs, any_kernel, st.booleans())
def test_a_budget_against_its_C(solver, data, C, kernel, intercept):
    options = {"kernel": kernel, "intercept": intercept}
    soft = sq.solve(sq.soft_margin(*data, C=C, **options), solver=solver)
    assume(soft.margin < 1e3)
    budget = sq.solve(sq.slack_budget(*data, budget=soft.slack.sum(), **options), solver=solver)
    assert budget.margin == pytest.approx(soft.margin, rel=1e-6)
    again = sq.solve(sq.soft_margin(*data, C=budget.C, **options), solver=solver)
    np.testing.assert_allclose(again.decision_function(data[0]), budget.decision_function(data[0]), atol=1e-5)


@given(data(), costs, st.integers(1, 3), st.sampled_from([0, 0.5, 1]))
def test_the_polynomial_kernel_against_its_feature_map(solver, data, C, degree, coef0):
    X, y = data
    features, gram = (
        kernels.Polynomial(degree, gamma=0.5, coef0=coef0).features(X),
        (0.5 * X @ X.T + coef0) ** degree,
    )
    explicit = sq.solve(sq.soft_margin(features, y, C=C), solver=solver)
    implicit = sq.solve(sq.soft_margin(gram, y, C=C, kernel=kernels.Precomputed()), solver=solver)
    assert_same(explicit, implicit, features, gram)
