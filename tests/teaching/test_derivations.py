"""What is displayed is the program: each statement is read back from its LaTeX, and solved."""

import re

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from svmqp import losses, penalties
from svmqp._display.problems import dual_of, with_slacks
from svmqp._form.draft import ROWS
from svmqp._form.lower import LOWERINGS
from svmqp._form.terms import Terms
from svmqp.losses import _Row
from tests.language import gallery
from tests.language.gallery import LINEAR, OTHER, RBF, N, T, X, Y
from tests.references import optimum
from tests.teaching.reader import optimum_of

WEIGHTS = 1 + np.arange(N) % 3 / 2


def assert_displays(source, expected, *, is_quadratic=True):
    form = sq.dual(source)._form
    shown = [(dual_of(form), "dual")]
    if is_quadratic:
        derived = with_slacks(form)
        shown += [(derived, "primal"), (derived, "dual")]
        assert not re.search(r"[\\{}$]", repr(sq.derivation(source)))
    for duality, side in shown:
        # Numbers are displayed to six digits.
        assert optimum_of(getattr(duality, side)(), duality) == pytest.approx(expected, rel=2e-5, abs=1e-7)


@pytest.mark.parametrize("entry", gallery.QUADRATIC)
def test_the_statements_of_a_formulation_have_its_optimum(entry):
    _, formulation, expected, *_ = gallery.both(entry, RBF)
    assert_displays(formulation, expected)


class Lopsided(losses.Loss):
    task = "regression"
    _row = _Row(slope=0.8, curvature=2.0, epsilon=0.15)

    def __call__(self, y, f):
        excess = np.maximum(np.abs(y - f) - 0.15, 0)
        return np.where(excess <= 1.6, excess**2 / 4, 0.8 * excess - 0.64)


def hinge(f):
    return cp.pos(1 - cp.multiply(Y, f))


LOSSES = {
    "hinge": (losses.Hinge(), hinge),
    "squared hinge": (losses.SquaredHinge(), lambda f: hinge(f) ** 2),
    "logistic": (losses.Logistic(), lambda f: cp.logistic(-cp.multiply(Y, f))),
    "squared": (losses.Squared(), lambda f: (T - f) ** 2),
    "tube": (losses.EpsilonInsensitive(0.2), lambda f: cp.pos(cp.abs(T - f) - 0.2)),
    "huber": (losses.Huber(0.4), lambda f: cp.huber(T - f, 0.4) / 2),
    "quantile": (losses.Quantile(0.8), lambda f: cp.maximum(0.8 * (T - f), 0.2 * (f - T))),
    "subclass": (Lopsided(), lambda f: cp.huber(cp.pos(cp.abs(T - f) - 0.15), 1.6) / 4),
    "custom": (
        losses.Custom(lambda y, f: cp.pos(2 - cp.multiply(y, f)) + cp.square(f), task="classification"),
        lambda f: cp.pos(2 - cp.multiply(Y, f)) + f**2,
    ),
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("kernel", "share", "weights"), [(RBF, 0, np.ones(N)), (LINEAR, 0.3, WEIGHTS)])
def test_the_statements_of_each_loss_have_its_optimum(name, kernel, share, weights):
    (loss, formula), f = LOSSES[name], gallery.Plain(kernel)
    penalty = penalties.ElasticNet(share) if share else penalties.Ridge()
    y = T if loss.task == "regression" else Y
    problem = sq.Problem(X, y, loss=loss, penalty=penalty, C=0.7, kernel=kernel, sample_weight=weights)
    objective = share * cp.norm1(f.w) + (1 - share) * f.squared_norm / 2 + 0.7 * weights @ formula(f(X))
    assert_displays(problem, optimum(objective, []), is_quadratic=name != "logistic")


@pytest.mark.parametrize("weights", [np.ones(N), WEIGHTS, WEIGHTS - 1])
def test_the_statements_of_the_nu_family_have_its_optimum(weights):
    f, level, n = gallery.Plain(RBF), cp.Variable(nonneg=True), weights.sum()
    options, half = {"nu": 0.6, "kernel": RBF, "sample_weight": weights}, f.squared_norm / 2
    margin = half - 0.6 * level + weights @ cp.pos(level - cp.multiply(Y, f(X))) / n
    assert_displays(sq.nu_margin(X, Y, **options), optimum(margin, []))
    tube = half + 2 * (0.6 * n * level + weights @ cp.pos(cp.abs(T - f(X)) - level))
    assert_displays(sq.nu_regression(X, T + 1e4, C=2, **options), optimum(tube, []))
    assert_displays(
        sq.one_class(X, **options), optimum(half + f.w0 + weights @ cp.pos(-f(X)) / (0.6 * n), [])
    )


@pytest.mark.parametrize("name", ["hinge", "squared hinge", "tube", "huber"])
def test_the_statements_under_side_constraints_have_their_optimum(name):
    (loss, formula), f = LOSSES[name], gallery.Plain(LINEAR)
    y, slack = (
        (T, cp.pos(cp.abs(T - f(X)) - 0.2 * (name == "tube")))
        if loss.task == "regression"
        else (Y, hinge(f(X)))
    )
    problem = sq.Problem(X, y, loss=loss, C=0.7).subject_to(
        few=lambda v: cp.sum(v.slack[1:3]) <= 2.5,
        near=lambda v: cp.abs(v.f(OTHER)) <= 5,
        signs=lambda v: [v.w[0] <= 0.3, v.w0 == y.mean()],
    )
    constraints = [cp.sum(slack[1:3]) <= 2.5, cp.abs(f(OTHER)) <= 5, f.w[0] <= 0.3, f.w0 == y.mean()]
    assert_displays(problem, optimum(f.squared_norm / 2 + 0.7 * cp.sum(formula(f(X))), constraints))


def test_the_statements_of_a_lasso_and_a_budget_have_their_optimum():
    f = gallery.Plain(LINEAR)
    lasso = sq.Problem(X, Y, penalty=penalties.Lasso())
    assert_displays(lasso, optimum(cp.norm1(f.w) + cp.sum(hinge(f(X))), []))
    budget = sq.slack_budget(X, Y, budget=25).subject_to(first=lambda v: v.scores[0] >= 1)
    assert_displays(budget, optimum(f.squared_norm / 2, [cp.sum(hinge(f(X))) <= 25, f(X)[0] >= 1]))


def looped(make, kernel):
    f, b = make(kernel), cp.Variable(name="w", nonpos=True)
    losses = sum(weight * cp.pos(1 - Y[i] * f(X)[i] + b) for i, weight in enumerate(WEIGHTS))
    return f, f.squared_norm / N + losses - 9 * b, {"cap": [f(X)[i] <= 1 + i / 9 for i in range(N)]}


def test_what_a_loop_made_is_shown_as_one_vector():
    _, objective, constraints = looped(sq.Function, RBF)
    formulation = sq.minimize(objective, **constraints)
    _, objective, constraints = looped(gallery.Plain, RBF)
    assert_displays(formulation, optimum(objective, constraints["cap"]))
    assert len(dual_step(formulation).splitlines()) < 20
    assert "minimise over w₂, w₀, w " in repr(formulation)


def test_a_parameter_is_shown_only_where_it_stands():
    f, C, width = (
        sq.Function(),
        cp.Parameter(name="C", value=2, nonneg=True),
        cp.Parameter(name="eps", value=0.2),
    )
    svr = sq.minimize(f.squared_norm / 2 + C * cp.sum(cp.pos(cp.abs(T - f(X)) - width)))
    assert "yᵀ(α − α*) − ε 1ᵀ(α + α*) − ½ (α − α*)ᵀG (α − α*)" in dual_step(svr)
    assert "α + α* ≤ C" in dual_step(svr)
    lam = cp.Parameter(name="lambda", value=0.3, nonneg=True)
    assert "1/(4 λ) αᵀY G Y α" in dual_step(sq.minimize(lam * f.squared_norm + gallery.hinge(f)))


def test_a_new_kind_of_problem_is_displayed_from_its_lowering_alone(monkeypatch):
    def lower_minimax(problem, draft):
        draft.variable("epsilon", cost=problem.C)
        draft.add("alpha", Terms.of(problem.y, 0, np.inf), scores=ROWS, free={"epsilon": 1}, residual="tube")
        draft.add(
            "alpha_star", Terms.of(problem.y, -np.inf, 0), scores=ROWS, free={"epsilon": -1}, residual="tube"
        )

    monkeypatch.setitem(LOWERINGS, "minimax", lower_minimax)
    problem, f = (
        sq.Problem(X, T, loss=losses.Absolute(), C=3)._replace(_family="minimax"),
        gallery.Plain(LINEAR),
    )
    assert_displays(problem, optimum(f.squared_norm / 2 + 3 * cp.max(cp.abs(T - f(X))), []))
    assert "1ᵀ(α + α*) = C" in repr(sq.dual(problem))
    for each in sq.primal(problem), sq.representer(problem), sq.derivation(sq.representer(problem)):
        assert "½ ‖w‖² + C ε\n" in repr(each)
    assert all("Minimax" in repr(each) for each in (problem, sq.solve(problem)))


def written(entry):
    _, objective, constraints = entry(sq.Function, RBF)
    return sq.minimize(objective, **constraints)


def dual_step(source):
    return re.search(r"5\. Dual\..*?(maximise.*?)\n\n", repr(sq.derivation(source)), re.DOTALL)[1]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (sq.nu_margin(X, Y), ["-½ αᵀY G Y α\n", "0 ≤ α ≤ 1/n", "yᵀα = 0", "1ᵀα ≥ ν", "Y = diag(y)"]),
        (written(gallery.nu), ["-½ αᵀY G Y α\n", "0 ≤ α ≤ 1/n", "yᵀα = 0", "1ᵀα = 0.6"]),
        (
            sq.Problem(X, T, loss=losses.EpsilonInsensitive()),
            ["yᵀ(α − α*) − ε 1ᵀ(α + α*) − ½ (α − α*)ᵀG (α − α*)", "0 ≤ α* ≤ C", "1ᵀ(α − α*) = 0"],
        ),
        (written(gallery.svr), ["yᵀ(α − α*) − 0.3 · 1ᵀ(α + α*) − ½ (α − α*)ᵀG (α − α*)", "0 ≤ α* ≤ 1"]),
        (sq.nu_regression(X, T), ["1ᵀ(α + α*) ≤ C ν n"]),
        (written(gallery.nu_svr), ["over α, α*  ", "α + α* ≤ 1", "1ᵀ(α + α*) ≤ 13.32"]),
        (sq.one_class(X), ["0 ≤ α ≤ 1/(ν n)", "1ᵀα = 1"]),
    ],
)
def test_derived_duals_read_as_the_textbooks_do(source, expected):
    text = dual_step(source)
    assert [formula for formula in expected if formula not in text] == []


def test_parameters_and_names_become_symbols_and_other_words_stay_text():
    f, nu = sq.Function(RBF), cp.Parameter(name="nu", value=0.4)
    rho, xi = cp.Variable(name="rho"), cp.Variable(N, name=r"my_$slack}\bad", nonneg=True)
    margin = cp.multiply(Y, f(X)) >= rho - xi
    formulation = sq.minimize(f.squared_norm / 2 - nu * rho + cp.sum(xi) / N, **{"50% & $more": margin})
    assert "1ᵀα = ν" in dual_step(formulation)
    for text in repr(formulation), repr(sq.derivation(sq.dual(formulation))):
        assert r"ν ρ + 1/n 1ᵀmy_$slack}\bad" in text
        assert "(50% & $more)" in text
    for source in (
        formulation._repr_latex_()[1:-1],
        sq.derivation(formulation).latex.replace(r"$\mathcal{L}$", ""),
    ):
        assert r"\bad" not in source
        assert not re.search(r"(?<!\\)[$%]", source)


@pytest.mark.parametrize("entry", [gallery.nu, gallery.crammer_singer, *gallery.CONIC])
def test_a_formulation_and_its_programs_show_themselves(entry):
    formulation = written(entry)
    shown = [formulation, sq.primal(formulation)]
    if entry is not gallery.group_lasso:
        shown += [sq.representer(formulation), sq.derivation(sq.representer(formulation))]
        assert "βᵀG β" in repr(shown[2]) or "β_fᵀG_f β_f" in repr(shown[2])
    for each in shown:
        assert "minimise over" in repr(each)
        assert not re.search(r"[\\{}$]", repr(each))
    if entry in gallery.CONIC:
        with pytest.raises(sq.InputError, match="needs cones"):
            sq.derivation(formulation)


def test_the_first_derivations_write_out_the_substitution():
    text = repr(sq.derivation(sq.soft_margin(X, Y)))
    assert "Σᵢ (C − αᵢ − μᵢ) ξᵢ" in text
    assert "= ½ ‖w‖² − ‖w‖² − 0 + 0 + Σᵢ αᵢ" in text
