from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp._programs.setup import form_of
from tests.references import GRAMS, LOSSES, PENALTIES, optimum, root, sample, solved_alone

X, Y = sample()
GROUP = (X[:, 0] > 0) - np.mean(X[:, 0] > 0)
GRID = np.column_stack([np.zeros(6), np.linspace(-2, 2, 6), np.zeros(6)])


class Plain:
    """What `v` offers, written straight in CVXPY."""

    def __init__(self, kernel=None):
        self.points = (
            np.vstack([X, GRID]) if kernel is None else root(GRAMS[kernel](*[np.vstack([X, GRID])] * 2))
        )
        self.w, self.w0, self.slack = cp.Variable(self.points.shape[1]), cp.Variable(), cp.Variable(len(X))
        self.scores = self.points[: len(X)] @ self.w + self.w0
        self.margins = [cp.multiply(Y, self.scores) >= 1 - self.slack, self.slack >= 0]

    def f(self, _):
        return self.points[len(X) :] @ self.w + self.w0


# Each takes the amount by which it is loosened.
AFFINE = {
    "signs": lambda v, t: v.w >= -t,
    "sum": lambda v, t: cp.sum(v.w) == 1 + t,
    "intercept": lambda v, t: v.w0 <= -0.5 + t,
    "mixed": lambda v, t: v.w[0] + 2 * v.w0 <= 0.2 + t,
    "fair": lambda v, t: cp.abs(GROUP @ v.scores) / len(X) <= 0.05 + t,
    "mean score": lambda v, t: cp.sum(v.scores) / len(X) <= -0.8 + t,
    "monotone": lambda v, t: cp.diff(v.f(GRID)) >= 0.05 - t,
    "total slack": lambda v, t: cp.sum(v.slack[Y > 0]) <= 1 + t,
    "each slack": lambda v, t: v.slack <= 1.1 + t,
    "forced slack": lambda v, t: v.slack[:5] >= 0.5 - t,
    "equal slack": lambda v, t: cp.sum(v.slack[Y > 0]) - 3 * cp.sum(v.slack[Y < 0]) == t,
}
CONES = {
    "ball": lambda v, t: cp.norm(v.w) <= 0.8 + t,
    "diamond": lambda v, t: cp.norm1(v.w) <= 1 + t,
    "robust": lambda v, t: cp.multiply(Y, v.scores) >= 1 - v.slack + 0.2 * cp.norm(v.w) - t,
}
ON_W = {"signs", "sum", "mixed", *CONES}


def hinge_optimum(rule, kernel=None, loosened=0.0):
    v = Plain(kernel)
    return optimum(cp.sum_squares(v.w) / 2 + cp.sum(v.slack), [*v.margins, rule(v, loosened)]), v


@pytest.mark.parametrize("name", AFFINE | CONES)
def test_matches_plain_cvxpy_and_prices_the_constraint(name):
    rule = (AFFINE | CONES)[name]
    problem = sq.soft_margin(X, Y).subject_to(rule=lambda v: rule(v, 0))
    objective, v = hinge_optimum(rule)
    assert solved_alone(sq.primal(problem)) == pytest.approx(objective, rel=1e-6)
    assert sq.solve(problem, polish=False).objective == pytest.approx(objective, rel=1e-6)
    solution = sq.solve(problem)
    assert solution.certificate.ok
    assert solution.certificate.basis == "independent"
    assert solution.objective == pytest.approx(objective, rel=1e-8)
    np.testing.assert_allclose(solution.w, v.w.value, atol=1e-4)
    step, price = 1e-3, np.sum(solution.multipliers["rule"])
    gained, lost = (
        objective - hinge_optimum(rule, None, step)[0],
        hinge_optimum(rule, None, -step)[0] - objective,
    )
    assert abs(price) > 1e-3
    assert gained / step - 1e-5 <= price <= lost / step + 1e-5


@pytest.mark.parametrize("form", [sq.primal, sq.representer])
@pytest.mark.parametrize("kernel", list(GRAMS)[1:], ids=repr)
@pytest.mark.parametrize("name", sorted(set(AFFINE) - ON_W))
def test_with_a_kernel(name, kernel, form):
    objective, v = hinge_optimum(AFFINE[name], kernel)
    program = form(sq.soft_margin(X, Y, kernel=kernel).subject_to(rule=lambda v: AFFINE[name](v, 0)))
    assert solved_alone(program) == pytest.approx(objective, rel=1e-6)
    solution = sq.solve(program)
    assert (solution.certificate.ok, solution.certificate.basis) == (True, "independent")
    assert solution.objective == pytest.approx(objective, rel=1e-8)
    np.testing.assert_allclose(solution.decision_function(GRID), v.f(GRID).value, atol=1e-4)


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_every_pair_under_affine_constraints(loss, penalty):
    y, v = sample(loss.task)[1], Plain()
    rules = {name: (lambda v, name=name: AFFINE[name](v, 0)) for name in ("signs", "fair", "mixed")}
    loss_sum = cp.sum(LOSSES[loss](y, v.scores))
    objective = optimum(PENALTIES[penalty](v.w) + 5 * loss_sum, [rule(v) for rule in rules.values()])
    solution = sq.solve(sq.Problem(X, y, loss=loss, penalty=penalty, C=5).subject_to(**rules))
    assert solution.certificate.gap < 1e-12
    assert solution.objective == pytest.approx(objective, rel=1e-8)
    assert solution.w.min() == 0


@pytest.mark.parametrize(
    "loss", [losses.Squared(), losses.Absolute(), losses.EpsilonInsensitive(0.3)], ids=repr
)
def test_regression_with_limited_slack(loss):
    y, v = sample("regression")[1], Plain()
    limit = cp.abs(y - v.scores) <= 1.15 + getattr(loss, "epsilon", 0) / 2
    objective = optimum(cp.sum_squares(v.w) / 2 + 0.05 * cp.sum(LOSSES[loss](y, v.scores)), [limit])
    problem = sq.Problem(X, y, loss=loss, C=0.05)
    solution = sq.solve(problem.subject_to(cap=lambda v: v.slack <= 1.15 - getattr(loss, "epsilon", 0) / 2))
    assert solution.certificate.gap < 1e-12
    assert solution.objective == pytest.approx(objective, rel=1e-8)
    assert solution.multipliers["cap"].max() > 0


@pytest.mark.parametrize(
    ("rule", "terms", "free"),
    [
        ("each slack", 2 * len(X), 1),
        ("forced slack", len(X), 1),
        ("total slack", len(X) + (Y > 0).sum() + 1, 1 + (Y > 0).sum()),
        ("fair", len(X) + 1, 1),
        ("signs", len(X) + 3, 1),
    ],
)
def test_subject_to_and_minimize_give_the_same_form(rule, terms, free):
    f, slack = sq.Function(), cp.Variable(len(X), nonneg=True)
    v = SimpleNamespace(scores=f(X), w=f.w, slack=slack)
    margins = cp.multiply(Y, v.scores) >= 1 - slack
    written = sq.minimize(f.squared_norm / 2 + cp.sum(slack), margins=margins, rule=AFFINE[rule](v, 0))
    for model in written, sq.soft_margin(X, Y).subject_to(rule=lambda v: AFFINE[rule](v, 0)):
        form = form_of(model)
        assert (len(form.terms), len(form.costs)) == (terms, free)


def test_a_budget_has_one_form_however_it_is_spelled():
    f = sq.Function()
    for model in (
        sq.slack_budget(X, Y, budget=20),
        sq.soft_margin(X, Y).subject_to(total=lambda v: cp.sum(v.slack) <= 20),
        sq.minimize(f.squared_norm / 2, total=cp.sum(cp.pos(1 - cp.multiply(Y, f(X)))) <= 20),
    ):
        form = form_of(model)
        assert (len(form.terms), len(form.costs)) == (2 * len(X) + 1, len(X) + 1)


@pytest.mark.parametrize("rule", ["each slack", "forced slack", "total slack"])
def test_the_rows_keep_their_roles_when_their_slacks_are_folded(rule):
    problem = sq.soft_margin(X, Y).subject_to(rule=lambda v: AFFINE[rule](v, 0))
    solution, v = sq.solve(problem), hinge_optimum(AFFINE[rule])[1]
    np.testing.assert_allclose(solution.slack, v.slack.value, atol=1e-5)
    np.testing.assert_allclose(solution.alpha, v.margins[0].dual_value, atol=1e-4)
    np.testing.assert_allclose(solution.mu, v.margins[1].dual_value, atol=1e-4)
    np.testing.assert_array_equal(
        solution.bounded, np.intersect1d(solution.support, np.where(solution.mu == 0))
    )
    assert sq.certify(problem, alpha=solution.alpha, multipliers=solution.multipliers).ok


def test_a_squared_norm_as_a_penalty_is_ridge_in_other_units():
    def solved(**options):
        problem = sq.Problem(X, Y, **options).subject_to(fair=lambda v: AFFINE["fair"](v, 0))
        return problem, sq.solve(problem)

    problem, own = solved(penalty=penalties.OfNorm(lambda t: 0.35 * cp.square(t)), C=0.7 * 3)
    ridge = solved(C=3)[1]
    np.testing.assert_allclose(own.alpha, 0.7 * ridge.alpha, atol=1e-9)
    np.testing.assert_array_equal(own.bounded, ridge.bounded)
    assert own.multipliers["fair"] == pytest.approx(0.7 * ridge.multipliers["fair"])
    assert sq.certify(problem, alpha=own.alpha, multipliers=own.multipliers).ok


def test_certify_charges_a_model_for_its_own_slacks():
    problem, w = sq.soft_margin(X, Y).subject_to(cap=lambda v: v.slack <= 50), np.array([0.3, -0.2, 0.1])
    certificate = sq.certify(problem, w=w, w0=0.1)
    assert certificate.primal == pytest.approx(w @ w / 2 + np.maximum(0, 1 - Y * (X @ w + 0.1)).sum())


def test_hard_margin_and_budget_by_hand():
    rows, labels = [[0, 0], [2, 1]], [0, 1]
    hard = sq.solve(sq.hard_margin(rows, labels).subject_to(first=lambda v: v.w[0] <= 0.5))
    assert hard.w == pytest.approx([0.5, 1.0])
    assert hard.multipliers == {"first": pytest.approx(1.5)}
    budget = sq.solve(sq.slack_budget(rows, labels, budget=0.5).subject_to(first=lambda v: v.w[0] <= 0.5))
    assert budget.w == pytest.approx([0.5, 0.5])
    assert (budget.C, budget.multipliers["first"]) == pytest.approx((0.5, 0.5))


def test_lists_shapes_helpers_and_sparse_rows():
    def bounded_total(v):
        size = cp.Variable(3)
        return [v.w <= size, -v.w <= size, cp.sum(size) <= 1]

    problem = sq.soft_margin(sp.csr_array(X), Y)
    solution = sq.solve(problem.subject_to(total=bounded_total))
    assert solution.objective == pytest.approx(hinge_optimum(CONES["diamond"])[0], rel=1e-8)
    assert [np.shape(value) for value in solution.multipliers["total"]] == [(3,), (3,), ()]
    assert sq.solve(problem).multipliers == {}


def test_the_intercept_interval_respects_the_constraints():
    problem = sq.soft_margin([[0], [1], [3], [8]], [-1, -1, 1, 1], C=0.01)
    solution = sq.solve(problem.subject_to(floor=lambda v: v.w0 >= -0.4))
    assert (*solution.w0_interval, solution.w0) == pytest.approx((-0.4, 0.2, -0.1))


def test_contradictions_are_named_and_bystanders_are_not():
    problem = sq.soft_margin(X, Y).subject_to(
        high=lambda v: v.w[0] >= 1, bystander=lambda v: v.w[1] <= 5, ball=lambda v: cp.norm(v.w) <= 0.5
    )
    with pytest.raises(sq.InfeasibleError, match="'high' and 'ball' contradict") as caught:
        sq.solve(problem)
    assert caught.value.constraints == ("high", "ball")
    with pytest.raises(sq.InfeasibleError, match="'down' and the hard margin"):
        sq.solve(sq.hard_margin([[0], [1]], [0, 1]).subject_to(down=lambda v: v.w <= 0))
    with pytest.raises(sq.InfeasibleError, match="slack budget") as caught:
        sq.solve(sq.slack_budget([[0], [1]], [0, 1], budget=0.5).subject_to(small=lambda v: v.w <= 1))
    assert caught.value.least_budget == pytest.approx(1.0)
    with pytest.raises(sq.InfeasibleError, match="'offset' cannot be met"):
        sq.solve(sq.soft_margin(X, Y, intercept=False).subject_to(offset=lambda v: v.w0 >= 1))


def test_a_collapse_of_w_warns():
    with pytest.warns(sq.SvmqpWarning, match="w is 0 under the constraints 'down'"):
        solution = sq.solve(sq.soft_margin([[0], [1], [2]], [0, 1, 1]).subject_to(down=lambda v: v.w <= 0))
    assert solution.w[0] == 0


@pytest.mark.parametrize(
    ("options", "rule", "message"),
    [
        ({}, lambda v: cp.norm(v.w) >= 1, "'rule' is not convex"),
        ({}, lambda v: True, "'rule' returned bool"),
        ({}, lambda v: v.weights >= 0, "'rule'.*no v.weights"),
        ({}, lambda v: v.w >= np.ones(7), "'rule' raised"),
        ({}, lambda v: v.w >= np.full(3, np.nan), "'rule'.*NaN"),
        ({}, lambda v: v.f([[1.0]]) >= 0, "'rule'.*Use X's columns"),
        ({"kernel": kernels.RBF()}, lambda v: v.w >= 0, "'rule'.*no finite feature map"),
        ({"loss": losses.Logistic()}, lambda v: v.slack <= 1, "no v.slack for Logistic"),
    ],
)
def test_bad_constraints_are_named(options, rule, message):
    with pytest.raises(sq.InputError, match=message):
        sq.solve(sq.Problem(X, Y, **options).subject_to(rule=rule))


def test_forms_and_solvers_that_cannot_take_a_constraint():
    problem = sq.soft_margin(X, Y).subject_to(ball=lambda v: cp.norm(v.w) <= 1)
    with pytest.raises(sq.InputError, match=r"constraint on v.w.*Use primal\(problem\) or dual"):
        sq.representer(problem)
    with pytest.raises(sq.InputError, match="'ball' needs cones"):
        sq.solve(problem, solver="osqp")
    with pytest.raises(sq.InputError, match="already has"):
        problem.subject_to(ball=lambda v: v.w >= 0)


@pytest.mark.parametrize("loss", [losses.Hinge(), losses.EpsilonInsensitive(0.3)], ids=repr)
@pytest.mark.parametrize("rule", [AFFINE["signs"], CONES["ball"], AFFINE["monotone"], None])
def test_many_rows_go_to_an_engine_or_with_cones_to_the_general_method(rule, loss):
    rows, y = sample(loss.task, n=5200)
    weights, v = np.resize([1.0, 0.0, 2.0], len(y)), Plain()
    penalty = penalties.Ridge() if rule else penalties.Lasso()
    total = weights @ LOSSES[loss](y, rows @ v.w + v.w0)
    objective = optimum(PENALTIES[penalty](v.w) + total, [rule(v, 0)] if rule else [])
    problem = sq.Problem(rows, y, loss=loss, penalty=penalty, sample_weight=weights)
    solution = sq.solve(problem.subject_to(rule=lambda v: rule(v, 0)) if rule else problem)
    assert solution.route.solver == ("newton" if rule is CONES["ball"] else "native")
    assert len(solution.route.attempts) == 1
    assert solution.objective == pytest.approx(objective, rel=1e-8)


RBF = kernels.RBF(gamma=0.7)
ORIGIN = np.zeros((1, 3))


def test_opposite_demands_on_one_point_contradict_under_a_kernel():
    problem = sq.soft_margin(*sq.datasets.moons(), kernel=kernels.RBF(1))
    problem = problem.subject_to(up=lambda v: v.f([[0, 0]]) >= 1, down=lambda v: v.f([[0, 0]]) <= -1)
    with pytest.raises(sq.InfeasibleError) as caught:
        sq.solve(problem)
    assert caught.value.constraints == ("up", "down")


def test_certify_takes_multipliers_at_new_points():
    problem = sq.soft_margin(X, Y, kernel=RBF).subject_to(up=lambda v: v.f(ORIGIN) >= 2)
    solution = sq.solve(problem)
    assert sq.certify(problem, alpha=solution.alpha, multipliers=solution.multipliers).ok
    assert not sq.certify(problem, alpha=solution.alpha, multipliers={"up": np.zeros(1)}).ok


def test_a_far_bound_is_not_called_infeasible():
    solution = sq.solve(sq.soft_margin(X, Y).subject_to(far=lambda v: v.w[0] >= 1e10))
    assert solution.w[0] == pytest.approx(1e10)


def test_an_idle_cone_with_an_optimum_of_zero():
    problem = sq.Problem(*sample("regression"), loss=losses.EpsilonInsensitive(50))
    solution = sq.solve(problem.subject_to(ball=lambda v: cp.norm(v.w) <= 1))
    assert solution.certificate.ok and solution.objective == 0 and not solution.w.any()


@pytest.mark.parametrize(
    ("rule", "cure"),
    [
        (lambda v: v.w > 0, "Write >= or <="),
        (lambda v: 0 <= v.w <= 1, "list of single comparisons"),
        (lambda v: v.w <= np.ones(7), "shapes"),
        (lambda v: np.ones(3) * v.w <= 1, "cp.multiply"),
    ],
)
def test_a_slip_in_a_constraint_gets_its_own_cure(rule, cure):
    with pytest.raises(sq.InputError, match=cure):
        sq.solve(sq.soft_margin(X, Y).subject_to(rule=rule))


def test_the_polish_gives_exact_zeros_where_it_may_not_factor(monkeypatch):
    problem = sq.Problem(*sample(d=12), penalty=penalties.Lasso(), C=0.1)
    factored = sq.solve(problem)
    monkeypatch.setattr("svmqp._methods.general.newton_system._SMALL_SIDE", 0)
    iterated = sq.solve(problem, cache_mb=1e-6)
    assert 0 < np.count_nonzero(factored.w) < 12
    np.testing.assert_array_equal(iterated.w == 0, factored.w == 0)
    np.testing.assert_array_equal(iterated.support, factored.support)
