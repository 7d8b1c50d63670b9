import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels
from svmqp._programs.setup import form_of
from tests.language import gallery
from tests.language.gallery import CLASS, LINEAR, NEW, RBF, N, T, X, Y, hinge
from tests.references import GRAMS, sample


def formulation(entry, kernel=RBF):
    f, objective, constraints = entry(sq.Function, kernel)
    return f, sq.minimize(objective, **constraints)


@pytest.mark.parametrize("kernel", GRAMS, ids=repr)
@pytest.mark.parametrize("kind", ["hard", "soft", "budget"])
def test_the_textbook_problems_give_the_builders_answers(kind, kernel):
    rows, y = sq.datasets.blobs(30, noise=0.55, seed=1)
    f, xi = sq.Function(kernel), cp.Variable(30)
    margins, ridge = cp.multiply(y, f(rows)), f.squared_norm / 2
    written, problem = {
        "hard": (sq.minimize(ridge, margin=margins >= 1), sq.hard_margin(rows, y, kernel=kernel)),
        "soft": (
            sq.minimize(ridge + 2 * cp.sum(xi), margin=margins >= 1 - xi, slack=xi >= 0),
            sq.soft_margin(rows, y, C=2, kernel=kernel),
        ),
        "budget": (
            sq.minimize(ridge, margin=margins >= 1 - xi, slack=xi >= 0, total=cp.sum(xi) <= 4.3),
            sq.slack_budget(rows, y, budget=4.3, kernel=kernel),
        ),
    }[kind]
    optimum, solution = sq.solve(written), sq.solve(problem)
    room = np.ptp(solution.w0_interval)
    assert optimum.objective == pytest.approx(solution.objective, rel=1e-9)
    np.testing.assert_allclose(optimum.multipliers["margin"], solution.alpha, atol=1e-9)
    np.testing.assert_array_equal(optimum.multipliers["margin"] == 0, solution.alpha == 0)
    np.testing.assert_allclose(
        optimum.value(f(rows + 0.3)), solution.decision_function(rows + 0.3), atol=1e-8 + room
    )
    if kind != "hard":
        np.testing.assert_allclose(optimum.multipliers["slack"], solution.mu, atol=1e-9)
        np.testing.assert_allclose(optimum.value(xi), solution.slack, atol=1e-9 + room)
    assert xi.value is None and sq.compare(written).agree and sq.compare(optimum, solution).agree


@pytest.mark.parametrize(
    "loss",
    [
        lambda e: cp.sum(cp.pos(e)),
        lambda e: cp.sum(cp.neg(e)) + cp.sum(cp.pos(e - 1)),
        lambda e: cp.norm1(e),
        lambda e: cp.sum(cp.maximum(0.8 * e, -0.2 * e)),
        lambda e: cp.sum(cp.maximum(e - 0.1, 0, -e - 0.1)),
        lambda e: cp.sum_squares(cp.pos(cp.abs(e) - 0.1)),
        lambda e: cp.sum(cp.huber(e, 0.5)),
        lambda e: cp.norm(e) ** 2,
        lambda e: -cp.sum(cp.minimum(e, 0)),
    ],
)
def test_a_loss_of_each_row_ends_as_one_term_a_row(loss):
    f = sq.Function(RBF)
    form = form_of(sq.minimize(f.squared_norm + loss(T - f(X))))
    assert form.rows is not None and len(form.costs) == 1


@pytest.mark.parametrize(
    ("entry", "shared"),
    [
        (gallery.soft, 1),
        (gallery.svr, 1),
        (gallery.least_squares, 1),
        (gallery.nu, 2),
        (gallery.smooth_hinge, 1),
    ],
)
def test_slacks_written_by_hand_are_folded(entry, shared):
    assert len(form_of(formulation(entry)[1]).costs) == shared


def test_lowering_forms_no_gram_matrix():
    rows, y = sample(n=50_000)
    f, xi = sq.Function(RBF), cp.Variable(len(y))
    form = form_of(sq.minimize(f.squared_norm + cp.sum(xi), a=cp.multiply(y, f(rows)) >= 1 - xi, b=xi >= 0))
    assert form.rows is not None and not form.space.gram.is_stored


@pytest.mark.parametrize("kind", ["sparse", "table", "precomputed", "custom"])
def test_every_kind_of_rows_and_kernel(kind):
    gram = GRAMS[RBF]
    kernel, convert = {
        "sparse": (RBF, sp.csr_array),
        "table": (RBF, lambda rows: pd.DataFrame(rows, columns=list("abc"))),
        "precomputed": (kernels.Precomputed(), lambda rows: gram(rows, X)),
        "custom": (kernels.Custom(gram), np.array),
    }[kind]
    f = sq.Function(kernel)
    loss = cp.sum(cp.pos(1 - cp.multiply(Y, f(convert(X)))))
    optimum = sq.solve(sq.minimize(f.squared_norm / 2 + loss, first=f(convert(X[:2])) >= 2))
    solution = sq.solve(sq.soft_margin(X, Y, kernel=RBF).subject_to(first=lambda v: v.scores[:2] >= 2))
    np.testing.assert_allclose(optimum.value(f(convert(NEW))), solution.decision_function(NEW), atol=1e-8)
    np.testing.assert_allclose(
        optimum.model(f).predict(convert(NEW)), solution.decision_function(NEW), atol=1e-8
    )


def test_parameters_are_read_at_each_solve_and_a_start_is_used():
    f, C = sq.Function(RBF), cp.Parameter(nonneg=True, name="C")
    written = sq.minimize(f.squared_norm / 2 + C * hinge(f))
    with pytest.raises(sq.InputError, match="parameter 'C', which has no value"):
        sq.solve(written)
    C.value = 1
    program, first = sq.dual(written), sq.solve(written)
    C.value = 1.2
    expected = sq.solve(sq.soft_margin(X, Y, C=1.2, kernel=RBF)).objective
    assert sq.solve(program).objective == pytest.approx(expected)
    warm = sq.solve(written, start=first)
    assert warm.objective == pytest.approx(expected) and [each.solver for each in warm.route.attempts] == [
        "newton"
    ]


@pytest.mark.parametrize(
    "make", [sq.soft_margin, sq.nu_margin, lambda *data: sq.slack_budget(*data, budget=14)]
)
def test_a_problem_starts_from_a_solution(make):
    cold = sq.solve(make(X, Y))
    warm = sq.solve(make(X + 0.01 * NEW[0] * X, Y), start=cold)
    assert warm.certificate.ok and warm.route.solver == "newton"
    with pytest.raises(sq.InputError, match="other rows"):
        sq.solve(sq.soft_margin(X[:20], Y[:20]), start=cold)
    with pytest.raises(sq.InputError, match="start must be a Solution"):
        sq.solve(cold.problem, start=cold.beta)


@pytest.mark.parametrize("entry", [gallery.nu, gallery.robust])
def test_any_installed_solver_gets_the_same_certificate(entry):
    _, written, expected, *_ = gallery.both(entry, LINEAR)
    optimum = sq.solve(written, solver="SCS", solver_options={"eps": 1e-10}, tol=1e-7)
    assert optimum.certificate.ok and optimum.route.solver == "scs"
    assert optimum.objective == pytest.approx(expected, rel=1e-6)
    assert (
        sq.solve(written, solver="scs", solver_options={"max_iters": 30}, polish=False).certificate.gap > 1e-6
    )


@pytest.mark.parametrize(("solver", "name"), [("osqp", "max_iter"), ("clarabel", "max_iter")])
def test_solver_options_reach_our_solvers(solver, name):
    problem = sq.soft_margin(X, Y, kernel=RBF)
    assert sq.solve(problem, solver=solver, polish=False).certificate.gap < 1e-4
    assert sq.solve(problem, solver=solver, polish=False, solver_options={name: 1}).certificate.gap > 1e-3
    with pytest.raises(sq.InputError, match="Check solver_options"):
        sq.solve(problem, solver=solver, solver_options={"no_such_option": 1})
    with pytest.raises(sq.InputError, match="Name it too"):
        sq.solve(problem, solver_options={name: 1})


@pytest.mark.parametrize("kernel", [LINEAR, RBF], ids=repr)
def test_models_predict_labels_and_can_be_saved(kernel, tmp_path):
    for entry, classes in (gallery.soft, ["yes", "no"]), (gallery.weston_watkins, ["low", "mid", "high"]):
        f, written = formulation(entry, kernel)
        optimum = sq.solve(written)
        scores = optimum.value(f(NEW))
        labels = np.take(classes, scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0))
        for model, expected in (optimum.model(f, classes=classes), labels), (optimum.model(f), scores):
            sq.io.save(model, tmp_path / "model")
            for each in model, sq.io.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
                np.testing.assert_array_equal(each.predict(NEW), expected)
        again = pickle.loads(pickle.dumps(optimum))
        assert again.value(again.formulation.objective) == pytest.approx(optimum.objective)
    assert np.mean(optimum.model(f, classes=[0, 1, 2]).predict(X) == CLASS) > 0.7


def test_a_constant_or_a_mean_does_not_shrink_the_gap():
    f = sq.Function(RBF)

    def gap(offset, constant):
        written = sq.minimize(f.squared_norm + cp.norm1(T + offset - f(X)) + 0.1 * cp.sum(f(X)) + constant)
        return sq.solve(written, solver="osqp", solver_options={"max_iter": 10}, polish=False).certificate.gap

    assert gap(0, 0) > 1e-3
    assert gap(0, 1e12) == pytest.approx(gap(0, 0), rel=0.01) and gap(1e9, 0) > gap(0, 0) / 10


def test_a_wrong_lowering_is_caught(monkeypatch):
    monkeypatch.setattr("svmqp._programs.parse.inverse", lambda values: 1.2 / values)
    with pytest.raises(sq.SolveError):
        sq.solve(formulation(gallery.least_squares)[1])


def slip(make):
    f = sq.Function(RBF)
    return sq.solve(make(f, f.squared_norm + hinge(f)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda f, fit: sq.minimize(fit - cp.sum_squares(f(X))),
            r"not convex.*quad_over_lin\(f\(X\).*convex atoms",
        ),
        (
            lambda f, fit: sq.minimize(fit, far=cp.abs(f(X)) >= 1),
            r"'far' is not convex.*abs\(f\(X\)\).*convex <= concave",
        ),
        (lambda f, fit: sq.minimize(hinge(f) - f.norm), "f.norm.*only be pushed down.*representer"),
        (lambda f, fit: sq.minimize(fit, long=f.norm >= 1), "'long'.*f.norm.*representer"),
        (lambda f, fit: sq.minimize(fit, long=f.squared_norm == 1), "'long'.*representer"),
        (lambda f, fit: sq.minimize(cp.Parameter(name="C") * fit), "'C'.*nonneg=True"),
        (lambda f, fit: f.w, "no f.w.*no finite feature map.*f.norm"),
        (lambda f, fit: sq.Function().w, r"seen rows.*f\(X\)"),
        (lambda f, fit: f(X[:, :2]), r"\(36, 3\).*\(36, 2\).*same columns"),
        (lambda f, fit: sq.minimize(fit + cp.Variable(integer=True, name="k")), "integer variable 'k'"),
        (lambda f, fit: sq.minimize(fit + sq.Function(name="g").norm), "'g' is never used"),
        (lambda f, fit: sq.minimize(cp.sum_squares(cp.Variable())), "uses no Function"),
        (lambda f, fit: sq.minimize(cp.pos(f(X))), r"shape \(36,\).*cp.sum"),
        (lambda f, fit: sq.minimize(cp.Minimize(fit)), "expression itself"),
        (lambda f, fit: sq.minimize(fit, sure=True), "'sure' is bool"),
        (lambda f, fit: sq.minimize(fit, gap=f(X) >= np.full(N, np.nan)), "'gap' holds NaN"),
        (lambda f, fit: sq.solve(sq.minimize(fit)).value(cp.Variable(name="z")), "'z' is not in this"),
        (lambda f, fit: sq.solve(sq.minimize(fit)).model(sq.Function(name="g")), "'g' is never used"),
        (lambda f, fit: sq.solve(sq.minimize(fit)).model(f, classes=[1, 2, 3]), "2 different labels"),
        (lambda f, fit: sq.dual(sq.minimize(fit + cp.norm1(f(sample(n=11_000)[0])))), "Gram matrix.*limit"),
    ],
)
def test_a_slip_is_named_with_its_cure(make, message):
    with pytest.raises(sq.InputError, match=message):
        slip(make)


@pytest.mark.parametrize("extra", [lambda f: 0, lambda f: f.norm])
def test_contradictions_and_unbounded_objectives_are_named(extra):
    with pytest.raises(sq.InfeasibleError, match="'up' and 'down' contradict") as caught:
        slip(lambda f, fit: sq.minimize(fit + extra(f), up=f(X[:1]) >= 1, far=f.w0 <= 9, down=f(X[:2]) <= 0))
    assert caught.value.constraints == ("up", "down")
    rho, idle = cp.Variable(name="rho"), cp.Variable(name="idle")
    with pytest.raises(sq.UnboundedError, match="as 'rho' moves"):
        slip(lambda f, fit: sq.minimize(fit + extra(f) - rho + cp.square(idle), positive=rho >= 0))


def test_an_exact_fit_under_a_cone_is_certified():
    rows, f = sq.datasets.moons(60)[0], sq.Function()
    misfit = cp.norm(f(rows) - rows @ [1, 2])
    exact = sq.solve(sq.minimize(misfit))
    assert exact.certificate.ok
    np.testing.assert_allclose(exact.value(f.w), [1, 2], atol=1e-12)
    assert sq.solve(sq.minimize(misfit + f.squared_norm / 100)).objective == pytest.approx(5 / 100)
