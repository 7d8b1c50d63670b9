"""What is displayed is the program: each statement is read back from its LaTeX, and solved."""

import re
import shutil
import subprocess

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from svmqp import losses, penalties
from svmqp._display import latex
from svmqp._display.problems import in_symbols, is_formulation, page
from svmqp.losses import _Row
from tests.language import gallery
from tests.language.gallery import LINEAR, OTHER, RBF, N, T, X, Y
from tests.references import GRAMS, optimum, root
from tests.teaching.reader import optima

WEIGHTS = 1 + np.arange(N) % 3 / 2


GALLERY = [*gallery.QUADRATIC, *gallery.CONIC]
OWN = np.eye(3)[gallery.CLASS]


def assert_displays(source, expected):
    form = None if is_formulation(source) else sq.primal(source)._form
    # Numbers are displayed to six digits.
    assert optima(in_symbols(source, form)) == pytest.approx([expected] * 2, rel=2e-5, abs=1e-6)
    assert not re.search(r"[\\{}$#]", repr(sq.derivation(source)))


def dual_text(formulation):
    return latex.in_columns(page(formulation, "dual")[1])


@pytest.mark.parametrize("entry", GALLERY)
def test_the_statements_of_a_formulation_have_its_optimum(entry):
    _, formulation, expected, *_ = gallery.both(entry, RBF)
    assert_displays(formulation, expected)


def with_parameters(formulation, rng):
    """The same with a named parameter for each number, and a value near that number for each."""
    others = {}

    def rewritten(tree):
        if isinstance(tree, cp.Constant) and not tree.shape and tree.value and rng.random() < 0.8:
            sign = {"pos" if tree.value > 0 else "neg": True}
            others[parameter := cp.Parameter(name=f"c{len(others)}", **sign)] = tree.value * rng.uniform(
                0.95, 1.05
            )
            parameter.value = np.sign(tree.value) * rng.choice([1, 1, 1 / N, 0.5])
            return parameter
        return tree.copy([*map(rewritten, tree.args)]) if tree.args else tree

    constraints = {name: rewritten(each) for name, each in formulation.constraints.items()}
    return sq.minimize(rewritten(formulation.objective), **constraints), others


def assert_true_at_other_values(formulation, others):
    printed = optima(in_symbols(formulation), {latex.symbol(each.name()): others[each] for each in others})
    for each, value in others.items():
        each.value = value
    assert printed == pytest.approx([sq.solve(formulation, tol=1e-6).objective] * 2, rel=2e-5, abs=1e-6)


@pytest.mark.parametrize("entry", GALLERY)
def test_a_gallery_entry_is_printed_truly_for_every_value(entry):
    assert_true_at_other_values(*with_parameters(written(entry), np.random.default_rng(0)))


def margins(f):
    return cp.multiply(Y, f(X))


PENALTIES = [
    lambda f: 0.3 * f.squared_norm,
    lambda f: f.norm / 2,
    lambda f: f.squared_norm / 2 + 0.4 * f.norm,
    lambda f: 0.2 * f.norm**3,
    lambda f: cp.exp(0.5 * f.norm),
    lambda f: cp.huber(f.norm, 0.7),
    lambda f: cp.square(2 * f.norm + 0.1) / 5,
]
COSTS = [
    lambda f: 2 * cp.sum(cp.pos(1 - margins(f))),
    lambda f: WEIGHTS @ cp.square(cp.pos(1 - margins(f))) / 4,
    lambda f: 3 * cp.mean(cp.logistic(-margins(f))),
    lambda f: 0.4 * cp.sum(cp.exp(-0.5 * margins(f))),
    lambda f: cp.sum(cp.power(cp.pos(1 - margins(f)), 1.5)) * 0.6,
    lambda f: 2 * cp.norm(T - f(X)),
    lambda f: cp.norm(cp.pos(1 - margins(f)), 3) / 0.3,
    lambda f: 0.5 * cp.norm1(f(X)[Y > 0] - 1) + 2 * cp.norm_inf(f(X)[Y < 0] + 1),
    lambda f: cp.sum(cp.maximum(0.8 * (T - f(X)), (0.8 - cp.Constant(1)) * (T - f(X)))),
    lambda f: 2 * cp.sum_largest(cp.neg(margins(f) - 1), 4),
    lambda f: 5 * cp.log_sum_exp(1 - margins(f)),
    lambda f: -0.5 * cp.sum(cp.log(margins(f) + 2)),
    lambda f: -cp.sum(cp.sqrt(margins(f) + 2)) - 2 * cp.min(margins(f)),
    lambda f: cp.sum(cp.huber(cp.pos(cp.abs(T - f(X)) - 0.2), 0.5)),
    lambda f: cp.sum_squares(cp.cumsum(f(X)[:9] - T[:9])) + cp.sum(cp.abs(cp.diff(f(X)))) / 9,
]
LIMITS = [
    lambda f: f.norm <= 1.5,
    lambda f: f.squared_norm <= 2,
    lambda f: cp.abs(f(OTHER)) <= 0.9,
    lambda f: cp.sum(f(X)[:5]) == 0.7,
    lambda f: cp.norm(f(OTHER) - 0.2) <= 1.1,
    lambda f: cp.sum(cp.square(f(X))) <= 30,
    lambda f: cp.maximum(f.w0, 2 * f(X)[3]) <= 0.1,
]


@pytest.mark.parametrize("seed", range(2 * len(COSTS)))
def test_a_random_formulation_is_printed_truly_for_every_value(seed):
    rng = np.random.default_rng(seed)
    f = sq.Function([RBF, LINEAR][rng.integers(2)])
    objective = rng.choice(PENALTIES)(f) + COSTS[seed % len(COSTS)](f)
    limits = {"limit": rng.choice(LIMITS)(f)} if seed >= len(COSTS) else {}
    assert_true_at_other_values(*with_parameters(sq.minimize(objective, **limits), rng))


def nine(make):
    """Models with cones: the primal, what its dual shows, and that dual by hand in α and √(αᵀQα)."""
    C, r = (cp.Parameter(name=name, value=value, pos=True) for name, value in (("C", 2.0), ("r", 1.5)))
    radii, e, f = np.where(Y > 0, 0.1, 0.02), cp.Variable(N, name="e", nonneg=True), make(RBF)
    g, h = make(LINEAR, intercept=False, name="g"), make(RBF, intercept=False, outputs=3)
    xi, half = cp.pos(1 - margins(f)), f.squared_norm / 2
    a, b, P, L = cp.Variable(N, nonneg=True), cp.Variable(N), cp.Variable((N, 3)), root(GRAMS[RBF](X, X)).T
    length, balanced = cp.norm(L @ cp.multiply(Y, a)), [Y @ a == 0]
    box = [a <= C, *balanced]
    longest = cp.maximum(length, cp.norm(X.T @ cp.multiply(Y, a)))
    return [
        (
            f.norm + C * cp.sum(xi),
            {},
            ["α  1ᵀα\n", "0 ≤ α ≤ C", "√(αᵀQ α) ≤ 1"],
            cp.sum(a),
            [*box, length <= 1],
        ),
        (
            cp.sum(xi),
            {"ball": f.norm <= r},
            ["α  1ᵀα − r √(αᵀQ α)\n"],
            cp.sum(a) - r * length,
            [a <= 1, *balanced],
        ),
        (
            half + C * cp.sum(cp.pos(1 - margins(f) + radii * f.norm)),
            {},
            ["α  1ᵀα − ½ (√(αᵀQ α) − aᵀα)₊²\n"],
            cp.sum(a) - cp.pos(length - radii @ a) ** 2 / 2,
            box,
        ),
        (
            cp.sum(cp.inv_pos(margins(f) + e)) + C * cp.sum(e),
            {"unit": f.norm <= 1},
            ["α  2 Σᵢ √αᵢ − √(αᵀQ α)\n", "0 ≤ α ≤ C"],
            2 * cp.sum(cp.sqrt(a)) - length,
            box,
        ),
        (
            (f.norm + g.norm) ** 2 / 2 + C * cp.sum(cp.pos(1 - margins(lambda rows: f(rows) + g(rows)))),
            {},
            ["α  1ᵀα − ½ max(√(αᵀQ_f α), √(αᵀQ_g α))²\n"],
            cp.sum(a) - longest**2 / 2,
            box,
        ),
        (
            half + C * cp.sum_largest(xi, 5),
            {},
            ["α  1ᵀα − ½ αᵀQ α\n", "0 ≤ α ≤ C", "1ᵀα ≤ 5 C"],
            cp.sum(a) - length**2 / 2,
            [*box, cp.sum(a) <= 5 * C],
        ),
        (
            half + C * cp.sum(cp.exp(-margins(f))),
            {},
            ["α  Σᵢ (αᵢ − αᵢ log(αᵢ / C)) − ½ αᵀQ α\n"],
            cp.sum(a - cp.rel_entr(a, C)) - length**2 / 2,
            balanced,
        ),
        (
            half + C * cp.norm(T - f(X)),
            {},
            ["β  yᵀβ − ½ βᵀG β\n", "‖β‖ ≤ C", "1ᵀβ = 0"],
            T @ b - cp.sum_squares(L @ b) / 2,
            [cp.norm(b) <= C, cp.sum(b) == 0],
        ),
        (
            h.squared_norm / 2 + C * cp.sum(cp.log_sum_exp(h(X), axis=1) - h(X)[gallery.ROWS, gallery.CLASS]),
            {},
            ["P  -C Σᵢⱼ Pᵢⱼ log Pᵢⱼ − C²/2 tr((Y − P)ᵀG (Y − P))\n", "P 1 = 1"],
            C * cp.sum(cp.entr(P)) - C.value**2 * cp.sum_squares(L @ (OWN - P)) / 2,
            [cp.sum(P, axis=1) == 1],
        ),
    ]


@pytest.mark.parametrize("number", range(9))
def test_the_duals_of_models_with_cones_are_the_hand_written_ones(number):
    objective, constraints, shown, gain, conditions = nine(sq.Function)[number]
    formulation = sq.minimize(objective, **constraints)
    assert_displays(formulation, -optimum(-gain, conditions))
    assert [each for each in shown if each not in dual_text(formulation)] == []


def unusual(make):
    """Matrices, cones, and atoms with no rule of their own."""
    f, g = make(LINEAR), make(LINEAR, outputs=3)
    S, t = cp.Variable((2, 2), name="S", PSD=True), cp.Variable(name="t")
    box = cp.Variable(3, bounds=[np.array([0, -np.inf, 0.5]), 1])
    base, scores = gallery.hinge(f) + f.squared_norm, f(X)
    fit = cp.sum_squares(g(X) - OWN)
    return [
        (fit + 2 * cp.norm(g.w, "nuc"), []),
        (fit + 2 * cp.sigma_max(g.w) + cp.norm(g.w0), []),
        (fit + 3 * cp.sum(cp.norm(g.w, axis=1)) + cp.sum(cp.max(cp.abs(g.w), axis=0)), []),
        (fit + g.squared_norm, [g(X)[:, 0] <= g(X)[:, 1] + 0.2, g(X)[2, :] >= 0.1]),
        (base + cp.norm(cp.reshape(scores[:6], (2, 3), order="F"), "nuc"), []),
        (base + cp.trace(S), [S >> cp.diag(f.w[:2]), S[0, 1] == 0.3]),
        (base + t, [cp.SOC(t, f.w - 1)]),
        (base + t, [cp.ExpCone(f.w[0], cp.Constant(1.0), t)]),
        (base - cp.geo_mean(f.w + 2), []),
        (base + cp.quad_over_lin(scores[:3], t) + 2 * t, []),
        (base - cp.sum(cp.entr(f.w + 2)), []),
        (base + cp.norm(cp.hstack([f.norm, 2 * cp.abs(f.w0), 1])), []),
        (base + cp.sum(cp.pos(scores[Y > 5])) + cp.sum(cp.power(f.w, 0)), [cp.NonNeg(f.w), cp.Zero(f.w0)]),
        (base + t + 0 * cp.power(t, 3), []),
        (base + cp.norm(scores[Y > 0] - cp.mean(scores[Y > 0])), [cp.mean(scores[Y > 0]) >= 2]),
        (base + cp.sum_squares(box - f.w), []),
        (base + cp.sum_squares(cp.kron(np.array([[1.0], [2.0]]), cp.vstack([f.w, 1 - f.w])) - 1), []),
        (fit + cp.lambda_max(g.w + g.w.T) + g.squared_norm, []),
        (fit + cp.sum(cp.sum_squares(g.w - g.w0[None, :], axis=0)) + cp.norm(cp.mean(g(X), axis=0), 1), []),
        (fit + cp.norm(cp.hstack([g.w, 2 * g.w[:, :1]]), "fro") + cp.sum(cp.abs(g(X)[[3, 1, 3]])), []),
        (base + cp.sum(cp.power(scores[:4] - 1, 4)) + cp.sum(cp.power(scores[4:8] + 1, 3)), []),
        (base + cp.sum_squares(np.ones((2, 3)) @ f.w - 1) + cp.sum(np.ones((2, 3)) @ cp.abs(f.w)), []),
        (base + cp.sum(cp.abs(cp.reshape(scores[:8], (2, 2, 2), order="F") + 0.5)), []),
    ]


@pytest.mark.parametrize("number", range(23))
def test_any_convex_model_has_a_true_dual(number):
    objective, constraints = unusual(sq.Function)[number]
    formulation = sq.minimize(objective, **{f"rule {k}": each for k, each in enumerate(constraints)})
    assert_displays(formulation, optimum(*unusual(gallery.Plain)[number]))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(tmp_path):
    pairs = [
        *(each[:2] for each in nine(sq.Function)),
        *((a, {"rule_1": b} if b else {}) for a, b in unusual(sq.Function)),
    ]
    sources = [*map(written, GALLERY), *(sq.minimize(objective, **rules) for objective, rules in pairs)]
    sources += [sq.nu_margin(X, np.where(Y > 0, "50% & up", "#_down")), sq.one_class(X, kernel=RBF)]
    sources += [sq.soft_margin(X, Y, lam=3, sample_weight=WEIGHTS), sq.nu_regression(X, T)]
    sources += [
        sq.Problem(X, T, loss=loss, sample_weight=WEIGHTS)
        for loss, _ in LOSSES.values()
        if loss.task == "regression"
    ]
    shown = [each for source in sources for each in (source, sq.derivation(source))]
    shown += [program(sources[0]) for program in (sq.primal, sq.dual, sq.representer)]
    body = "\n\n".join(each.latex for each in shown)
    preamble = r"\documentclass{article} \usepackage{amsmath,amssymb} \begin{document}"
    (tmp_path / "all.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}\n", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False
    )
    assert result.returncode == 0, result.stdout[-1500:]


def parameter(name, value):
    return cp.Parameter(name=name, value=value, nonneg=True)


def test_a_weight_of_one_on_the_norm_is_no_bound():
    f = sq.Function()
    formulation = sq.minimize(parameter("lam", 1) * f.squared_norm / 2 + gallery.hinge(f))
    assert "1ᵀα − 1/(2 λ) αᵀQ α\n" in repr(sq.dual(formulation))
    assert "0 ≤ α ≤ 1\n" in repr(sq.dual(formulation))
    assert "λ/2 ‖w‖² + Σᵢ (1 − yᵢ f(xᵢ))₊\n" in repr(sq.derivation(formulation))


def test_a_parameter_that_equals_one_over_n_is_not_taken_for_it():
    f, rho, xi = sq.Function(), cp.Variable(name="rho"), cp.Variable(N, name="xi", nonneg=True)
    objective = f.squared_norm / 2 - parameter("nu", 1 / N) * rho + cp.sum(xi) / N
    text = repr(sq.dual(sq.minimize(objective, margin=margins(f) >= rho - xi)))
    assert "0 ≤ α ≤ 1/n\n" in text
    assert "1ᵀα = ν\n" in text


def test_equal_parameters_stay_apart():
    f = sq.Function()
    costs = [parameter(f"C{k}", 2) * cp.sum(cp.pos(1 - y * f(X[y == Y]))) for k, y in ((1, 1), (2, -1))]
    text = repr(sq.dual(sq.minimize(f.squared_norm / 2 + sum(costs))))
    assert "0 ≤ α ≤ C₁\n" in text
    assert "0 ≤ α* ≤ C₂\n" in text


def test_a_tube_of_width_one_shows_its_width_once():
    f, xi = sq.Function(), cp.Variable(N, name="xi", nonneg=True)
    tube = cp.abs(T - f(X)) <= parameter("eps", 1) + xi
    text = repr(sq.dual(sq.minimize(f.squared_norm / 2 + cp.sum(xi), tube=tube)))
    assert "β  yᵀβ − ε Σᵢ |βᵢ| − ½ βᵀG β\n" in text
    assert text.count("ε") == 2  # and its value


def test_a_quantile_keeps_its_name_in_both_slopes():
    f, tau = sq.Function(), parameter("tau", 0.3)
    formulation = sq.minimize(
        f.squared_norm / 2 + cp.sum(cp.maximum(tau * (T - f(X)), (tau - 1) * (T - f(X))))
    )
    text = repr(sq.derivation(formulation))
    assert "(τ − 1)" in text
    assert not re.search(r"(?<!τ = )0\.[37]", text)
    assert_true_at_other_values(formulation, {tau: 0.8})


def test_named_arrays_keep_their_names_and_numbers_are_plain():
    f, steps = sq.Function(RBF), np.diff(np.eye(len(OTHER)), axis=0)
    L = cp.Parameter((len(OTHER),) * 2, name="L", value=steps.T @ steps, PSD=True)
    graph = sq.minimize(f.squared_norm / 2 + gallery.hinge(f) + cp.quad_form(f(OTHER), L))
    assert "1/4 βᵀL β" in repr(sq.dual(graph))
    assert_true_at_other_values(graph, {L: np.diag(np.arange(8.0))})
    twin = sq.minimize(f.squared_norm + 0.05 * cp.sum_squares(f(X[Y > 0])) + cp.sum(cp.pos(1 + f(X[Y < 0]))))
    assert "− 5 ‖β‖²" in repr(sq.dual(twin))
    logistic = sq.minimize(f.squared_norm / 2 + cp.sum(cp.logistic(-margins(f))))
    assert "-Σᵢ (αᵢ log αᵢ + (1 − αᵢ) log (1 − αᵢ))" in repr(sq.dual(logistic))


def test_quantiles_that_must_not_cross_need_no_new_arrays():
    f = sq.Function(outputs=3)
    errors = [(tau, T - f(X)[:, k]) for k, tau in enumerate((0.2, 0.5, 0.8))]
    loss = sum(cp.sum(cp.maximum(tau * e, (tau - 1) * e)) for tau, e in errors)
    formulation = sq.minimize(f.squared_norm / 2 + loss, order=f(X)[:, :2] <= f(X)[:, 1:])
    assert re.findall(r"(\S+) ∈", repr(sq.dual(formulation))) == ["y"]
    assert_true_at_other_values(formulation, {})


def test_an_array_has_one_name_in_the_primal_and_in_the_dual():
    f = sq.Function()
    formulation = sq.minimize(f.squared_norm + WEIGHTS @ cp.pos(T - f(X)), cap=f(X) <= T[::-1])
    assert "Σᵢ aᵢ (yᵢ − f(xᵢ))₊" in repr(formulation)
    assert "f(X) ≤ b" in repr(formulation)
    assert "yᵀα* − bᵀα" in repr(sq.dual(formulation))
    assert "0 ≤ α* ≤ a" in repr(sq.dual(formulation))


def test_the_substitution_labels_each_line_and_defines_the_gram_matrix_first():
    step = re.search(r"Substituting back\..*?\n\n", repr(sq.derivation(written(gallery.svr))), re.DOTALL)[0]
    lines = [line.strip() for line in step.splitlines() if line.startswith("  ")]
    assert lines[0] == "Gᵢⱼ = K(xᵢ, xⱼ) over the rows of X"
    assert [line.split()[0] for line in lines[1:]] == ["min_w", "min_w₀", "min_ξ", "min_ξ*"]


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
    assert_displays(problem, optimum(objective, []))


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


def written(entry):
    _, objective, constraints = entry(sq.Function, RBF)
    return sq.minimize(objective, **constraints)


def dual_step(source):
    return re.search(r"\. Dual\..*?(maximise.*?)(\n\n|$)", repr(sq.derivation(source)), re.DOTALL)[1]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (sq.nu_margin(X, Y), ["-½ αᵀQ α\n", "0 ≤ αᵢ ≤ 1/n", "Σᵢ yᵢ αᵢ = 0", "Σᵢ αᵢ ≥ ν"]),
        (written(gallery.nu), ["-½ αᵀQ α\n", "0 ≤ α ≤ 1/n", "yᵀα = 0", "1ᵀα = 0.6"]),
        (sq.Problem(X, T, loss=losses.EpsilonInsensitive()), ["Σᵢ yᵢ βᵢ − ε Σᵢ |βᵢ| − ½ βᵀG β", "|βᵢ| ≤ C"]),
        (sq.Problem(X, T, loss=losses.Quantile()), ["C τ − C ≤ βᵢ ≤ C τ"]),
        (written(gallery.svr), ["yᵀ(α − α*) − 0.3 · 1ᵀ(α + α*) − ½ (α − α*)ᵀG (α − α*)", "0 ≤ α* ≤ 1"]),
        (sq.nu_regression(X, T), ["Σᵢ (αᵢ + α*ᵢ) ≤ C ν n"]),
        (written(gallery.nu_svr), ["over β  ", "|β| ≤ 1", "Σᵢ |βᵢ| ≤ 13.32"]),
        (sq.one_class(X), ["0 ≤ αᵢ ≤ 1/(ν n)", "Σᵢ αᵢ = 1"]),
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
        re.sub(r"\$(\\mathcal\{L\}|-\\infty)\$", "", sq.derivation(formulation).latex),
    ):
        assert r"\bad" not in source
        assert not re.search(r"(?<!\\)[$%]", source)


@pytest.mark.parametrize("entry", [gallery.nu, gallery.crammer_singer, *gallery.CONIC])
def test_a_formulation_and_its_programs_show_themselves(entry):
    formulation = written(entry)
    shown = [formulation, sq.primal(formulation)]
    if entry not in (gallery.group_lasso, gallery.low_rank):
        shown += [sq.representer(formulation), sq.derivation(sq.representer(formulation))]
        assert "βᵀG β" in repr(shown[2]) or "β_fᵀG_f β_f" in repr(shown[2])
    for each in shown:
        assert "minimise over" in repr(each)
        assert not re.search(r"[\\{}$]", repr(each))


def test_a_positive_part_keeps_its_plus_before_a_minus():
    text = repr(sq.derivation(sq.Problem(X, Y, loss=losses.SquaredHinge())))
    assert "(1 − y ∘ f(X))₊ − 1/(4 C)" in text


@pytest.mark.parametrize("name", ["a)b", "(", "x + y", r"}\lVert{"])
def test_what_is_in_a_name_changes_no_bracket(name):
    f, v = sq.Function(), cp.Variable(name=name)
    text = repr(sq.minimize(f.squared_norm + gallery.hinge(f) + cp.power(cp.pos(v) + 1, 3) + cp.power(v, 4)))
    assert f"(({name})₊ + 1)³ + {name}⁴" in text


def test_the_slacks_keep_their_multiplier_beside_that_of_a_function():
    f, xi = sq.Function(), cp.Variable(N, name="xi")
    worst = sq.minimize(f.squared_norm + cp.sum_largest(xi, 9), fit=margins(f) >= 1 - xi, slack=xi >= 0)
    text = repr(sq.derivation(worst))
    assert "0 ≤ α ≤ γ\n" in text
    assert "μᵢ ξᵢ = 0" in text


def test_the_first_derivations_write_out_the_substitution():
    text = repr(sq.derivation(sq.soft_margin(X, Y)))
    assert "Σᵢ (C − αᵢ − μᵢ) ξᵢ" in text
    assert "= ½ ‖w‖² − ‖w‖² − 0 + 0 + Σᵢ αᵢ" in text
