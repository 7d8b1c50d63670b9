import pickle
import re
from dataclasses import replace
from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels, losses, penalties

X = [[0, 0], [1, 0], [0, 1], [3, 1], [4, 3], [2, 4]]
y = [0, 0, 0, 1, 1, 1]
BUILDERS = {
    "hard": sq.hard_margin,
    "soft": sq.soft_margin,
    "budget": lambda *data, **options: sq.slack_budget(*data, budget=1, **options),
}


def hostile_problem():
    table = pd.DataFrame(X, columns=["<b>a_1</b>", "$x^2$ & 5% }"])
    return sq.soft_margin(table, np.where(y, "<script>", r"\bad{#"))


def test_the_textbook_statements():
    problem = sq.soft_margin(X, y, C=10)
    assert "½ ‖w‖² + C Σᵢ ξᵢ" in repr(problem)
    assert "C = 10\n" in repr(problem)
    assert "0 is −1, 1 is +1" in repr(problem)
    assert "Σᵢ αᵢ − ½ αᵀQ α" in repr(sq.dual(problem))
    assert "0 ≤ αᵢ ≤ C" in repr(sq.dual(problem))
    assert "½ βᵀG β" in repr(sq.representer(problem))
    assert "0 ≤ αᵢ ≤ Cᵢ" in repr(sq.dual(sq.soft_margin(X, y, class_weight={0: 2})))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (losses.SquaredHinge(), "Σᵢ αᵢ − 1/(4 C) Σᵢ αᵢ² − ½ αᵀQ α"),
        (losses.Logistic(), "-Σᵢ (αᵢ log(αᵢ / C) + (C − αᵢ) log((C − αᵢ) / C)) − ½ αᵀQ α"),
        (losses.Squared(), "Σᵢ yᵢ βᵢ − 1/(4 C) Σᵢ βᵢ² − ½ βᵀG β"),
        (losses.Absolute(), "|βᵢ| ≤ C"),
        (losses.EpsilonInsensitive(0.2), "Σᵢ yᵢ βᵢ − ε Σᵢ |βᵢ| − ½ βᵀG β"),
    ],
)
def test_the_dual_of_each_loss(loss, expected):
    assert expected in repr(sq.dual(sq.Problem(X, y, loss=loss)))
    assert re.search("‖Xᵀ.*‖∞ ≤ 1", repr(sq.dual(sq.Problem(X, y, loss=loss, penalty=penalties.Lasso()))))


@pytest.mark.parametrize(
    ("kind", "kernel", "intercept"), list(product(BUILDERS, [kernels.Linear(), kernels.RBF()], [True, False]))
)
def test_a_derivation_has_only_the_parts_that_its_problem_has(kind, kernel, intercept):
    problem = BUILDERS[kind](X, y, kernel=kernel, intercept=intercept)
    text = repr(sq.derivation(problem))
    titles = [
        "Primal",
        "Lagrangian",
        "Stationarity",
        "Dual",
        "Dual in matrix form",
        "Complementary slackness",
    ]
    assert re.findall(r"^\d\. ([^.]+)\.", text, re.MULTILINE) == titles
    assert ("Σᵢ αᵢ yᵢ = 0" in text) is ("w₀" in text) is intercept
    assert ("αᵢ + μᵢ = C" in text) is ("ξ" in text) is (kind != "hard")
    assert ("− B C" in text) is (kind == "budget")
    assert ("K(xᵢ, xⱼ)" in text) is ("φ" in text) is (kernel != kernels.Linear())
    assert not re.search(r"[\\{}$]", text)
    source = sq.derivation(problem).latex
    assert source.count("{") == source.count("}")
    assert source.isascii()


def test_the_representer_derivation():
    text = repr(sq.derivation(sq.representer(sq.Problem(X, y, loss=losses.Logistic(), kernel=kernels.RBF()))))
    for formula in ("w = Σⱼ βⱼ φ(xⱼ) + w_⊥", "= (G β)ᵢ", "‖w‖² = βᵀG β + ‖w_⊥‖²"):
        assert formula in text


def test_what_cannot_be_derived():
    with pytest.raises(sq.InputError, match="Expected a problem"):
        sq.derivation(X)


def test_the_users_words_are_escaped():
    problem = hostile_problem()
    formula, solution = problem._repr_latex_(), sq.solve(problem)
    assert not any(re.search(r"[\\$%&#_^<>]", words) for words in re.findall(r"\\text\{([^}]*)\}", formula))
    assert r"\bad" not in formula
    assert r"\bad{#" in repr(problem)
    assert "&lt;b&gt;a_1&lt;/b&gt;" in solution._repr_html_()
    assert "<script>" not in solution.kkt_table()._repr_html_()


def test_solutions_and_certificates():
    problem = sq.soft_margin([[0], [1], [3], [8]], [-1, -1, 1, 1], C=0.01)
    text = repr(sq.solve(problem))
    assert "any value from -1 to 0.2" in text
    assert "0 free, 4 bounded" in text
    assert "certified optimal" in text
    assert "NOT certified" in sq.certify(problem, w=[1.0])._repr_html_()
    constrained = sq.solve(sq.hard_margin([[-1], [1]], [0, 1]).subject_to(steep=lambda v: v.w >= 3))
    assert re.search(r"multipliers of steep +3\n", repr(constrained))


def test_the_kkt_table():
    # The two inner rows are bounded, the outer pair is free with w = 1/2, and the last is beyond the margin.
    table = sq.solve(sq.soft_margin([[-2], [-1], [1], [2], [6]], list("aabbb"), C=0.2)).kkt_table()
    assert table.role.tolist() == ["free", "bounded", "bounded", "free", "non-support"]
    assert table.label.tolist() == list("aabbb")
    expected = {
        "alpha": [0.025, 0.2, 0.2, 0.025, 0],
        "mu": [0.175, 0, 0, 0.175, 0.2],
        "xi": [0, 0.5, 0.5, 0, 0],
        "yf": [1, 0.5, 0.5, 1, 3],
    }
    for name, values in expected.items():
        assert table[name].tolist() == pytest.approx(values)
    assert table.iloc[:, -2:].abs().max(axis=None) < 1e-15


def test_the_kkt_table_shows_a_raw_answers_faults():
    raw = sq.solve(sq.soft_margin(*sq.datasets.blobs(30, noise=1)), solver="clarabel", polish=False)
    assert raw.kkt_table()["alpha(1-xi-yf)"].abs().max() > 1e-14


def test_the_kkt_table_of_other_losses():
    table = sq.solve(sq.Problem(X, [1, 3, 0, 9, 2, 4], loss=losses.EpsilonInsensitive(0.5))).kkt_table()
    assert table.beta.abs().max() == 1
    assert table.iloc[:, -2:].abs().max(axis=None) < 1e-12
    with pytest.raises(sq.InputError, match="no margin constraints"):
        sq.solve(sq.Problem(X, y, loss=losses.Logistic())).kkt_table()


def unusual_problems():
    words, rows = ["ab", "abc", "x", "xy"], np.array(X, float)
    shared_letters = kernels.Custom(lambda a, b: len(set(a) & set(b)))
    own_loss = losses.Custom(lambda y, f: cp.square(y - f), task="regression")
    yield sq.soft_margin(words, [0, 0, 1, 1], kernel=shared_letters), "Custom(<lambda>)"
    yield sq.soft_margin(rows @ rows.T, y, kernel=kernels.Precomputed()), "Precomputed()"
    yield sq.soft_margin(sp.csr_array(rows), y, intercept=False), "f(x) = wᵀx\n"
    yield sq.Problem(X, y, loss=own_loss, penalty=penalties.OfNorm(cp.square)), "R(‖w‖) + C Σᵢ ℓ(yᵢ, f(xᵢ))"
    yield sq.soft_margin(X, y).subject_to(ball=lambda v: [cp.norm(v.w) <= 0.5, v.w0 <= 0]), "ball"


@pytest.mark.parametrize(("problem", "expected"), list(unusual_problems()))
def test_unusual_problems_and_their_solutions_show_themselves(problem, expected):
    assert expected in repr(problem)
    solution = sq.solve(problem, tol=1e-6)
    assert f"{solution.objective:.10g}" in solution._repr_html_()


def test_only_a_loss_with_slack_reports_it():
    for loss, has_slack in ((losses.Hinge(), True), (losses.Logistic(), False)):
        solution = sq.solve(sq.Problem([[0], [1]], [0, 1], loss=loss))
        assert ("total slack" in repr(solution)) is has_slack


POINTS, SIGNS = sq.datasets.blobs(30, noise=1.0)
TARGETS = POINTS @ [1.0, -2.0] + np.sin(np.arange(30))


def test_the_nu_family_says_what_it_solves():
    assert "ν-SVM\n" in repr(sq.nu_margin(X, y))
    assert "½ ‖w‖² − ν ρ + 1/n Σᵢ ξᵢ" in repr(sq.nu_margin(X, y))
    assert "½ βᵀG β + C ν n ε + C Σᵢ ξᵢ" in repr(sq.representer(sq.nu_regression(X, y)))
    assert "½ ‖w‖² + w₀ + 1/(ν n) Σᵢ ξᵢ" in repr(sq.one_class(X))
    # The two rows have α = ν/2 each, so w = ν = 1/2 and the margin is their distance from 0.
    text = repr(sq.solve(sq.nu_margin([[-1], [1]], [0, 1])))
    assert re.search(r"ρ +0.5\nmargin ρ/‖w‖ +1\n", text)
    # All the weight is on the row at 2, so w = 2 and ρ = 4.
    assert re.search(r"ρ +4\nmargin ρ/‖w‖ +2\n", repr(sq.solve(sq.one_class([[2], [3]], nu=0.25))))
    tube = sq.solve(sq.nu_regression([[0], [0]], [1, 4]))
    assert re.search(r"tube's width +1.5\n", repr(tube))


def test_a_table_says_when_roles_are_unknown():
    loss = losses.Custom(lambda y, f: cp.exp(-cp.multiply(y, f)), task="classification")
    assert "free or bounded is unknown" in repr(sq.solve(sq.Problem(X, y, loss=loss), tol=1e-6))


@pytest.mark.parametrize(
    "problem",
    [
        sq.nu_margin(POINTS, SIGNS, nu=0.6),
        sq.nu_regression(POINTS, TARGETS),
        sq.one_class(POINTS, kernel=kernels.RBF()),
        sq.Problem(POINTS, TARGETS, loss=losses.Huber(0.5)),
        sq.Problem(POINTS, TARGETS, loss=losses.Quantile(0.8)),
        sq.Problem(POINTS, SIGNS, loss=losses.SquaredHinge()).subject_to(few=lambda v: v.slack <= 1.2),
        sq.nu_margin(POINTS, SIGNS, nu=0.6).subject_to(few=lambda v: cp.sum(v.slack[SIGNS > 0]) <= 1),
    ],
)
def test_the_products_of_a_kkt_table_vanish_at_the_optimum_and_not_beside_it(problem):
    solution = sq.solve(problem)
    assert solution.kkt_table().iloc[:, -2:].abs().max(axis=None) < 1e-9
    moved = replace(solution, _scores=solution._scores + 0.1)
    assert moved.kkt_table().iloc[:, -2:].abs().max(axis=None) > 1e-3


def test_lam_and_width_show_as_stated():
    problem = sq.soft_margin(X, y, lam=3, kernel=kernels.RBF(width=49))
    for each in (problem, pickle.loads(pickle.dumps(problem))):
        assert "½ (‖w‖² + λ/n Σᵢ ξᵢ)" in repr(each)
        assert "exp(-‖x − z‖² / 49)" in repr(each)
        assert re.search(r"λ = 3\s+n = 6\n", repr(each))
    assert "½ (βᵀG β + λ/n Σᵢ ξᵢ)" in repr(sq.representer(problem))
    assert "0 ≤ αᵢ ≤ λ/(2 n)" in repr(sq.dual(problem))
    assert not re.search(r"\bC\b", repr(sq.derivation(problem)))
    assert "3, so C = λ/(2n) = 0.25" in repr(sq.solve(problem))
    assert "Cᵢ = λ/(2 n) · weightᵢ" in repr(sq.soft_margin(X, y, lam=3, class_weight={0: 2}))
    assert "λ" not in repr(sq.regularization_path(problem, C_min=1, C_max=3).at(2).problem)
    assert (repr(problem.kernel), repr(kernels.RBF(0.5))) == ("RBF(width=49.0)", "RBF(gamma=0.5)")
    assert kernels.RBF(width=2) == kernels.RBF(0.5)


def test_a_small_weight_is_not_taken_for_round_off():
    shown = repr(sq.solve(sq.hard_margin([[-1e15], [1e15]], [0, 1])))
    assert re.search(r"^w +1e-15$", shown, re.MULTILINE)


def test_a_curved_loss_has_no_free_support_vectors():
    assert "each has slack" in repr(sq.solve(sq.Problem(X, y, loss=losses.SquaredHinge())))
