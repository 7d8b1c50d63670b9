"""Random formulations against plain CVXPY. Only this finds a lowering that is too tight."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import svmqp as sq
from svmqp._form import atoms, tidy
from tests.language.gallery import LINEAR, OTHER, RBF, Plain, X
from tests.references import solved_alone

ROWS = X[:9]


def random_formulation(make, seed, has_cones):
    """The same objective and constraints for the same seed, whatever `make` stands for."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    functions = [
        make(pick(LINEAR, RBF), intercept=pick(True, False), name=name) for name in "fg"[: pick(1, 1, 2)]
    ]
    shared, constraints = cp.Variable(name="u"), {}

    def affine():
        f, count = pick(*functions), len(ROWS)
        scores = pick(
            lambda: f(ROWS),
            lambda: cp.multiply(rng.choice([-1.0, 2.0], count), f(ROWS)),
            lambda: f(ROWS) - f(ROWS[::-1]) + functions[0](ROWS),
            lambda: rng.normal(size=(count, len(OTHER))) @ f(OTHER),
        )()
        return pick(1.0, rng.normal(size=count)) - scores + pick(0, 0, 0.5) * shared

    def slack(bounds):
        name, style = f"c{len(constraints)}", pick("attribute", "constraint", "negative", "none")
        xi = cp.Variable(len(ROWS), nonneg=style == "attribute")
        size = -2 * xi if style == "negative" else xi
        constraints[name] = [size >= bound for bound in bounds]
        if style in ("constraint", "negative"):
            constraints[name].append(size >= pick(0, 0.1))
        return size if style != "none" else cp.pos(size)

    def nonnegative():
        e = affine()
        return pick(
            lambda: cp.pos(e),
            lambda: cp.neg(e),
            lambda: cp.abs(e),
            lambda: cp.pos(cp.abs(e) - 0.3),
            lambda: cp.maximum(0.7 * e, -0.3 * e, 0),
            lambda: cp.maximum(e, affine(), 0),
            lambda: cp.pos(cp.maximum(2 * e - 1, -e)),
            lambda: slack([e]),
            lambda: slack([e - 0.2, -e - 0.2]),
        )()

    def term():
        weights = pick(np.ones(len(ROWS)), rng.choice([0.0, 0.5, 3.0], len(ROWS)))
        value = pick(nonnegative, nonnegative, nonnegative, affine)()
        outer = [
            lambda: weights @ cp.square(value),
            lambda: weights @ cp.huber(value, 0.4),
            lambda: cp.sum_squares(value),
        ]
        if not value.is_nonneg():
            return (
                pick(*outer, lambda: cp.norm1(value), lambda: cp.norm_inf(value))()
                if value.is_affine()
                else 0
            )
        both = lambda: weights @ value + cp.sum_squares(value)  # noqa: E731
        return pick(*outer, both, *[lambda: weights @ value] * 4, lambda: cp.max(value))()

    objective = (
        sum(term() for _ in range(pick(1, 1, 2, 3))) + pick(0, 5.0) + pick(cp.square, cp.abs)(shared - 0.3)
    )
    objective += pick(0, 0, 0.2) * shared + pick(0, 0, 1) * cp.sum(
        cp.maximum(*[(e := affine()), -e + affine() * 0])
    )
    for f in functions:
        objective += pick(0.5, 0.5, 3.0) * f.squared_norm + cp.sum(cp.abs(f(ROWS[:1]) - 1))
    if rng.random() < 0.4:
        f = functions[0]
        constraints["side"] = pick(
            lambda: cp.abs(f(ROWS)[0] - f(ROWS)[1]) <= 0.1,
            lambda: cp.sum(cp.pos(f(OTHER))) <= 0.5,
            lambda: f(ROWS[2:3]) == shared,
        )()

    def curved(f, e):
        return pick(
            lambda: 0.7 * f.norm,
            lambda: cp.power(f.norm, 3),
            lambda: cp.norm(e, pick(2, 2, 3)),
            lambda: cp.sum(cp.power(nonnegative(), pick(1.5, 3))),
            lambda: cp.sum(cp.exp(e)),
            lambda: cp.sum(cp.logistic(e)),
            lambda: cp.log_sum_exp(e),
            lambda: cp.sum(cp.kl_div(cp.Variable(3, nonneg=True), 2 + f(ROWS[:3]))),
            lambda: cp.normNuc(cp.reshape(e, (3, 3), order="C")),
        )()

    for k in range(pick(1, 2) if has_cones else 0):
        objective += curved(f := pick(*functions), affine())
        if rng.random() < 0.5:
            table = cp.reshape(f(ROWS[:4]), (2, 2), order="C")
            constraints[f"cone{k}"] = pick(
                f.norm <= 0.4, cp.norm(f(OTHER)) <= 0.5, 0.3 * np.eye(2) - table - table.T >> 0
            )
    return functions[0], objective, constraints


def check(seed, has_cones=False):
    _, objective, constraints = random_formulation(Plain, seed, has_cones)
    flat = [
        each for stated in constraints.values() for each in (stated if isinstance(stated, list) else [stated])
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = cp.Problem(cp.Minimize(objective), flat).solve(
            "CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10
        )
        _, objective, ours = random_formulation(sq.Function, seed, has_cones)
        written = sq.minimize(objective, **ours)
        optimum = sq.solve(written)
    assert (optimum.certificate.ok, optimum.certificate.basis) == (True, "independent")
    assert optimum.objective == pytest.approx(expected, rel=1e-7, abs=1e-8)
    assert solved_alone(sq.dual(written)) == pytest.approx(expected, rel=1e-5, abs=1e-6)
    # Multipliers are right if they price their constraints exactly: the Lagrangian has the same minimum.
    _, objective, constraints = random_formulation(Plain, seed, has_cones)
    for name, stated in constraints.items():
        pairs = (
            zip(stated, optimum.multipliers[name], strict=True)
            if isinstance(stated, list)
            else [(stated, optimum.multipliers[name])]
        )
        for each, price in pairs:
            objective += cp.sum(cp.multiply(price, -each.expr if isinstance(each, cp.PSD) else each.expr))
    variables = objective.variables()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        priced = cp.Problem(cp.Minimize(objective), [cp.abs(each) <= 1e3 for each in variables]).solve(
            "CLARABEL"
        )
    assert priced == pytest.approx(expected, rel=1e-4, abs=1e-4)


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_a_random_formulation_equals_plain_cvxpy(seed):
    check(seed)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
@example(106)  # the optimum is at w = 0, where only a norm has a multiplier
def test_a_random_formulation_with_cones_equals_plain_cvxpy(seed):
    check(seed, has_cones=True)


@pytest.mark.parametrize(
    ("kind", "method", "spoil", "cost"),
    [
        (atoms.Exponential, "conjugate", lambda right: right - 0.01, lambda e: cp.sum(cp.exp(e))),
        (atoms.Power, "conjugate", lambda right: 0.99 * right, lambda e: cp.sum(cp.power(cp.pos(e), 3))),
        (atoms.SecondOrderCone, "projection", lambda right: (1.01 * right[0], right[1]), cp.norm),
    ],
)
def test_a_wrong_conjugate_or_projection_gets_no_certificate(kind, method, spoil, cost, monkeypatch):
    f, right = sq.Function(RBF), getattr(kind, method)
    written = sq.minimize(f.squared_norm + cost(np.arange(9) % 3 - f(ROWS)) + cp.sum_squares(f.w0))
    assert sq.solve(written, solver="newton").certificate.ok
    monkeypatch.setattr(kind, method, lambda *given: spoil(right(*given)))
    with pytest.raises((sq.SolveError, sq.AccuracyWarning)):
        sq.solve(written, solver="newton")


def test_a_lowering_that_is_too_tight_is_caught(monkeypatch):
    merged = tidy._merged

    def too_tight(matrix, terms):
        terms.upper[np.isfinite(terms.upper) & (terms.upper > 0)] *= 50
        return merged(matrix, terms)

    monkeypatch.setattr(tidy, "_merged", too_tight)
    with pytest.raises((AssertionError, sq.SolveError)):
        for seed in range(10):
            check(seed)
