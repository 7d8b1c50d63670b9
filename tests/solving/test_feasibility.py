import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels
from svmqp._programs.setup import form_of
from svmqp._solving.feasibility import check_before
from svmqp._watch import Watch
from tests.references import FORMS, GRAMS, optimum, sample


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize("kind", ["dense", "sparse", "polynomial", "precomputed"])
def test_the_witness_is_a_point_in_both_hulls(kind, n, intercept):
    X, y = sample(n=n, noise=2)
    X *= [1e-3, 1, 1e3] if kind == "dense" else 1
    kernel = {"polynomial": kernels.Polynomial(2), "precomputed": kernels.Precomputed()}.get(
        kind, kernels.Linear()
    )
    given = {"sparse": sp.csr_array, "precomputed": lambda X: X @ X.T}.get(kind, np.array)(X)
    with pytest.raises(sq.NotSeparableError, match="margin is at most") as caught:
        sq.solve(sq.hard_margin(given, y, kernel=kernel, intercept=intercept))
    u = caught.value.witness.weights
    features = kernel.features(X) if kind == "polynomial" else X
    assert u.min() == 0
    assert caught.value.witness.rows.tolist() == np.flatnonzero(u).tolist()
    assert ([u[y < 0].sum(), u[y > 0].sum()] if intercept else [u.sum()] * 2) == pytest.approx([1, 1])
    assert np.abs((u * y) @ features / np.abs(features).max(axis=0)).max() < 1e-12


def test_one_stray_row_among_many_is_found():
    X, y = sample(n=20_000, noise=0)
    y[12_345] *= -1
    with pytest.raises(sq.NotSeparableError) as caught:
        sq.solve(sq.hard_margin(X, y))
    assert 12_345 in caught.value.witness.rows


def test_the_intercept_can_decide_separability():
    X, y = [[1], [2], [4], [5]], [-1, -1, 1, 1]
    assert sq.solve(sq.hard_margin(X, y)).w == pytest.approx([1])
    with pytest.raises(sq.NotSeparableError, match="without an intercept"):
        sq.solve(sq.hard_margin(X, y, intercept=False))


@pytest.mark.parametrize("form", [lambda problem: problem, *FORMS])
@pytest.mark.parametrize("margin", [1e-2, 1e-4, 1e-6])
def test_barely_separable_data_is_solved(margin, form):
    rng = np.random.default_rng(0)
    y = np.resize([1.0, -1.0], 40)
    X = np.column_stack([rng.uniform(-1, 1, 40), y * rng.uniform(2 * margin, 1, 40)])
    X[:3] = [[-1, margin], [0, -margin], [1, margin]]
    solution = sq.solve(form(sq.hard_margin(X @ [[0.6, 0.8], [-0.8, 0.6]], y)))
    assert solution.margin == pytest.approx(margin, rel=1e-8)
    assert solution.support.tolist() == [0, 1, 2]


def test_an_rbf_margin_below_resolution_is_not_called_inseparable():
    X, y = np.linspace(0, 1, 40)[:, None], np.resize([0, 1], 40)
    with pytest.raises(sq.SolveError, match="too narrow for float64"):
        sq.solve(sq.hard_margin(X, y, kernel=kernels.RBF(gamma=0.01)))


def too_tight():
    """Under RBF distinct points can have any scores, so all of these are feasible."""
    X, y, kernel = np.linspace(0, 1, 40)[:, None], np.resize([-1, 1], 40), kernels.RBF(gamma=0.01)
    f, g, pair = sq.Function(kernel), sq.Function(name="g"), sq.Function(kernel, outputs=2)
    twice = np.append(np.arange(40), 0)
    return {
        "hard": sq.minimize(f.squared_norm, sure=cp.multiply(y, f(X)) >= 1),
        "cone": sq.minimize(f.norm, sure=cp.multiply(y, f(X)) >= 1),
        "sum": sq.minimize(f.squared_norm + g.squared_norm, sure=cp.multiply(y, f(X) + g(X)) >= 1),
        "pair": sq.minimize(pair.squared_norm, sure=cp.multiply(y[twice], pair(X[twice]) @ [1, -1]) >= 1),
    } | {
        builder.__name__: builder(X, labels, kernel=kernel).subject_to(
            sure=lambda v: cp.multiply(y, v.scores) >= 1
        )
        for builder, labels in ((sq.soft_margin, y), (sq.nu_margin, y))
    }


@pytest.mark.parametrize(
    ("name", "solver"),
    [*((name, None) for name in too_tight()), ("hard", "native"), ("soft_margin", "native")],
)
def test_constraints_below_resolution_are_not_called_contradictory(name, solver):
    with pytest.raises(sq.SolveError, match="too little room.*oosen 'sure'") as caught:
        sq.solve(too_tight()[name], solver=solver)
    assert "soft_margin" not in str(caught.value)


def close_fit():
    """Feasible, since an RBF model can meet any 200 targets."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), rng.choice([-1, 1], 200)
    problem = sq.soft_margin(X, y, kernel=kernels.RBF(gamma=0.5))
    return problem.subject_to(near=lambda v: cp.norm(v.scores - y) <= 0.5), y


def test_a_cone_below_resolution_is_not_called_contradictory():
    with pytest.raises(sq.SolveError) as caught:
        sq.solve(close_fit()[0])
    assert not isinstance(caught.value, sq.InfeasibleError)


def test_cones_that_clash_under_rbf_are_named():
    problem, y = close_fit()
    with pytest.raises(sq.InfeasibleError, match="'near' and 'odd' contradict"):
        sq.solve(problem.subject_to(odd=lambda v: y[0] * v.scores[0] <= -1))
    # |f(a) − f(b)| ≤ 2‖f‖ where K(x, x) = 1.
    with pytest.raises(sq.InfeasibleError, match="'flat' and 'near' contradict|'near' and 'flat' contradict"):
        sq.solve(problem.subject_to(flat=lambda v: v.norm <= 0.1))


@pytest.mark.parametrize("scale", [1, 1e4])
def test_a_bound_on_the_norm_clashes_at_any_scale_of_the_kernel(scale):
    X, y = sample(n=30, noise=0)
    X = scale * X
    # By Cauchy–Schwarz, ‖w‖ ≤ 1 lets two scores differ by at most the distance of their rows.
    apart = 2 * np.linalg.norm(X[0] - X[1])
    problem = sq.soft_margin(X @ X.T, y, kernel=kernels.Precomputed()).subject_to(
        flat=lambda v: v.norm <= 1, steep=lambda v: v.scores[0] - v.scores[1] >= apart
    )
    with pytest.raises(sq.InfeasibleError) as caught:
        sq.solve(problem)
    assert set(caught.value.constraints) == {"flat", "steep"}


@pytest.mark.parametrize(("scale", "offset"), [(3e8, 1.7e9), (1e9, 0), (1, 1e8)])
def test_a_raw_column_does_not_make_constraints_clash(scale, offset):
    X, y = sample(n=60, noise=0)
    X[:, 1] = offset + scale * X[:, 1]
    f = sq.Function()
    for stated in (
        sq.minimize(f.squared_norm, sure=cp.multiply(y, f(X)) >= 1),
        sq.soft_margin(X, y).subject_to(sure=lambda v: cp.multiply(y, v.scores) >= 1),
    ):
        check_before(form_of(stated), Watch())
    flipped = sq.minimize(f.squared_norm, sure=cp.multiply(y, f(X)) >= 1, odd=y[0] * f(X[:1]) <= 0)
    with pytest.raises(sq.InfeasibleError, match="'sure' and 'odd' contradict"):
        check_before(form_of(flipped), Watch())


@pytest.mark.parametrize(("n", "is_cone"), [(600, False), (50, True)])
def test_a_margin_that_pays_too_well_is_named_without_an_engine(n, is_cone, monkeypatch):
    monkeypatch.setattr("svmqp._methods.engines.run_engine", lambda *_, **__: pytest.fail("an engine ran"))
    (X, y), f, rho = sample(n=n), sq.Function(kernels.RBF(1)), cp.Variable(name="rho")
    objective = cp.sum(cp.pos(rho - cp.multiply(y, f(X)))) / n - 1.2 * rho
    with pytest.raises(sq.UnboundedError, match="'rho' move"):
        sq.solve(sq.minimize(objective + (f.norm if is_cone else f.squared_norm)))


@pytest.mark.parametrize("n", [300, 600])
def test_a_budget_that_a_constraint_overspends_is_named_before_any_solver_runs(n, monkeypatch):
    monkeypatch.setattr("svmqp._solving.methods.Solver.run", lambda *_: pytest.fail("a solver ran"))
    monkeypatch.setattr("svmqp._methods.engines.run_engine", lambda *_, **__: pytest.fail("an engine ran"))
    X, y = sample(n=n)
    problem = sq.slack_budget(X, y, budget=2, kernel=kernels.RBF(1))
    with pytest.raises(sq.InfeasibleError, match="'wrong' and the slack budget contradict") as caught:
        sq.solve(problem.subject_to(wrong=lambda v: y[0] * v.scores[0] <= -3))
    assert caught.value.least_budget == pytest.approx(4)


@pytest.mark.parametrize("solver", [None, "native"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", list(GRAMS)[:2], ids=repr)
def test_a_small_budget_gives_the_least_that_works(kernel, intercept, solver):
    X, y = sample(n=60, noise=1.5)
    features = kernel.features(X)
    f = features @ cp.Variable(features.shape[1]) + (cp.Variable() if intercept else 0)
    options = {"kernel": kernel, "intercept": intercept}
    with pytest.raises(sq.InfeasibleError, match="least budget that works") as caught:
        sq.solve(sq.slack_budget(X, y, budget=1, **options), solver=solver)
    least = caught.value.least_budget
    assert least == pytest.approx(optimum(cp.sum(cp.pos(1 - cp.multiply(y, f)))), rel=1e-8)
    assert sq.solve(
        sq.slack_budget(X, y, budget=least, **options), solver=solver
    ).slack.sum() == pytest.approx(least)


@pytest.mark.parametrize("seed", [8, 53, 62])
def test_the_least_budget_counts_clashing_rows_where_features_outnumber_the_distinct_rows(seed):
    rng = np.random.default_rng(seed)
    X, copies = rng.normal(size=(120, 20)), rng.integers(0, 40, 120)
    y = np.sign(X[copies, 0] + 0.5 * rng.normal(size=120))
    with pytest.raises(sq.InfeasibleError) as caught:
        sq.solve(sq.slack_budget(X[copies], y, budget=1, kernel=kernels.Polynomial(2, gamma=1 / 20)))
    clashes = np.minimum(np.bincount(copies, y > 0), np.bincount(copies, y < 0)).sum()
    assert caught.value.least_budget == pytest.approx(2 * clashes, rel=1e-12)


def test_the_least_budget_under_rbf_counts_clashing_rows():
    with pytest.raises(sq.InfeasibleError) as caught:
        sq.solve(
            sq.slack_budget([[0], [1], [1], [1], [2]], [0, 0, 1, 1, 1], budget=1, kernel=kernels.RBF(gamma=1))
        )
    assert caught.value.least_budget == 2


def test_a_zero_budget_is_the_hard_margin():
    solution = sq.solve(sq.slack_budget([[1], [2], [4], [5]], [0, 0, 1, 1], budget=0))
    assert (*solution.w, solution.w0, solution.C) == pytest.approx((1, -3, 0.5))


@pytest.mark.parametrize(("intercept", "budget", "w0"), [(True, 2, 1), (True, 50, 1), (False, 4, 0)])
def test_a_budget_that_does_not_bind(intercept, budget, w0):
    with pytest.warns(sq.SvmqpWarning, match="does not bind"):
        solution = sq.solve(
            sq.slack_budget([[-1], [2], [4], [5]], [0, 1, 1, 1], budget=budget, intercept=intercept)
        )
    assert (solution.w[0], solution.w0, solution.C, solution.objective) == (0, w0, 0, 0)
    assert solution.certificate.ok
    assert not solution.alpha.any()


@pytest.mark.parametrize("radius", [None, 0.3])
def test_the_least_budget_under_constraints_is_that_of_the_whole_problem(radius):
    X, y = sample(n=60, noise=1.5)
    f = X @ (w := cp.Variable(3)) + cp.Variable()
    slack, ball = cp.sum(cp.pos(1 - cp.multiply(y, f))), [cp.norm(w) <= radius] if radius else []
    problem = sq.slack_budget(X @ X.T, y, budget=optimum(slack) + 1, kernel=kernels.Precomputed())
    problem = problem.subject_to(wrong=lambda v: y[0] * v.scores[0] <= -100)
    with pytest.raises(sq.InfeasibleError) as caught:
        sq.solve(problem.subject_to(ball=lambda v: v.norm <= radius) if radius else problem)
    assert caught.value.least_budget == pytest.approx(optimum(slack, [y[0] * f[0] <= -100, *ball]), rel=1e-6)


def test_a_cap_on_the_slacks_that_copies_break_is_named_before_any_solver_runs(monkeypatch):
    monkeypatch.setattr("svmqp._solving.methods.Solver.run", lambda *_: pytest.fail("a solver ran"))
    X, y = sample(n=300)
    problem = sq.soft_margin(np.vstack([X, X[:1]]), np.append(y, -y[0]), kernel=kernels.RBF(1))
    with pytest.raises(sq.InfeasibleError, match="'cap' cannot be met"):
        sq.solve(problem.subject_to(cap=lambda v: v.slack <= 0.5))


def test_equalities_that_clash_only_by_rounding_are_left_to_the_solver():
    Z, y = sample(n=20)
    X, targets = Z[:, :1] + 1e8, 2 * Z[:, 0] + 1  # the offset rounds X by 1e-8
    check_before(form_of(sq.soft_margin(X, y).subject_to(fit=lambda v: v.scores == targets)), Watch())
    bent = sq.soft_margin(X, y).subject_to(fit=lambda v: v.scores == targets + 1e-3 * Z[:, 1])
    with pytest.raises(sq.InfeasibleError, match="'fit' cannot be met"):
        check_before(form_of(bent), Watch())
