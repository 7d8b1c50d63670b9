"""Changed models on the engines. Unpolished, so that the engines' own answers are judged."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp._methods.linear import proximal
from svmqp._programs.setup import form_of
from svmqp._solving.options import Options
from svmqp._solving.plan import plan
from svmqp._solving.start import candidate_from
from tests.engines.test_long_work import Recorder
from tests.language import gallery
from tests.programs.test_side_constraints import AFFINE, GRID, ON_W, RBF, X, Y, hinge_optimum
from tests.references import LOSSES, PENALTIES, optimum, sample


def by_engine(problem, **options):
    return sq.solve(problem, solver="native", polish=False, **options)


@pytest.mark.parametrize("kernel", [gallery.LINEAR, gallery.RBF], ids=repr)
@pytest.mark.parametrize("entry", gallery.QUADRATIC)
def test_the_gallery(entry, kernel):
    _, formulation, expected, *_ = gallery.both(entry, kernel)
    assert by_engine(formulation).objective == pytest.approx(expected, rel=1e-7)
    assert sq.solve(formulation, solver="native").certificate.ok


@pytest.mark.parametrize(
    ("name", "kernel"),
    [(name, k) for name in AFFINE for k in (None, RBF) if "slack" not in name and not (k and name in ON_W)],
    ids=repr,
)
def test_side_constraints(name, kernel):
    def rule(v):
        return cp.diff(v.f(GRID)) >= 0.05 if name == "monotone" else AFFINE[name](v, 0)

    problem = sq.soft_margin(X, Y, kernel=kernel or kernels.Linear()).subject_to(rule=rule)
    assert by_engine(problem).objective == pytest.approx(hinge_optimum(AFFINE[name], kernel)[0], rel=1e-7)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("penalty", [each for each in PENALTIES if each != penalties.Ridge()], ids=repr)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_l1_has_exact_zeros_and_a_free_intercept(loss, penalty, is_sparse):
    rows, y = sample(loss.task, n=60)
    rows = np.hstack([rows, np.random.default_rng(1).normal(size=(60, 5)) / 200])
    y = y + 50 * (loss.task == "regression")
    w, w0 = cp.Variable(rows.shape[1]), cp.Variable()
    expected = optimum(PENALTIES[penalty](w) + cp.sum(LOSSES[loss](y, rows @ w + w0)))
    solution = by_engine(sq.Problem(sp.csr_array(rows) if is_sparse else rows, y, loss=loss, penalty=penalty))
    assert solution.objective == pytest.approx(expected, rel=1e-7)
    assert 0 < np.count_nonzero(solution.w) == np.count_nonzero(np.abs(w.value) > 1e-5) < rows.shape[1]


def test_the_logistic_loss_under_a_constraint():
    w, w0 = cp.Variable(X.shape[1]), cp.Variable()
    expected = optimum(cp.sum_squares(w) / 2 + cp.sum(LOSSES[losses.Logistic()](Y, X @ w + w0)), [w <= 0.3])
    problem = sq.Problem(X, Y, loss=losses.Logistic()).subject_to(cap=lambda v: v.w <= 0.3)
    assert w.value.max() == pytest.approx(0.3)
    assert by_engine(problem).objective == pytest.approx(expected, rel=1e-7)


def noisy(rows, columns):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(rows, columns))
    return data, np.sign(data[:, 0] + data[:, 1] ** 2 - 1 + rng.normal(size=rows))


def fair(rows, columns, C=1.0, **options):
    data, y = noisy(rows, columns)
    contrast = (data[:, 0] - data[:, 0].mean()) / rows
    problem = sq.Problem(data, y, **{"loss": losses.Hinge(), "C": C, **options})
    return problem.subject_to(fair=lambda v: cp.abs(contrast @ v.scores) <= 0.05)


def lasso(loss, rows=2500, columns=30, C=1.0):
    return sq.Problem(*noisy(rows, columns), loss=loss, penalty=penalties.Lasso(), C=C)


SMOOTH = kernels.RBF(0.3)
PATHS = {
    "kernel limit": lambda C=1.0: fair(1500, 4, 10 * C, kernel=SMOOTH),
    "linear limit": lambda C=1.0: fair(4000, 10, C),
    "nu": lambda C=1.0: sq.nu_margin(*noisy(1500, 4), nu=0.5 * C, kernel=SMOOTH),
    "hinge lasso": lambda C=1.0: lasso(losses.Hinge(), C=C),
    "logistic lasso": lambda C=1.0: lasso(losses.Logistic(), C=C),
    "kernel logistic": lambda C=1.0: sq.Problem(*noisy(700, 4), loss=losses.Logistic(), kernel=SMOOTH, C=C),
}


def test_the_logistic_loss_over_a_kernel_goes_to_the_general_method():
    solution = sq.solve(PATHS["kernel logistic"]())
    assert solution.certificate.ok and [each.solver for each in solution.route.attempts] == ["newton"]


@pytest.mark.parametrize("path", [each for each in PATHS if each != "kernel logistic"])
def test_goes_native_by_itself_and_depends_on_no_thread(path):
    problem = PATHS[path]()
    with threadpool_limits(1):
        alone = sq.solve(problem)
    assert alone.certificate.ok
    assert [attempt.solver for attempt in alone.route.attempts] == ["native"]
    with ThreadPoolExecutor(2) as pool:
        for solution in pool.map(sq.solve, [problem] * 2):
            assert np.array_equal(solution.beta, alone.beta)


def engines_verdict(form, **options):
    options = Options(solver="native", **options)
    return next(plan(form, options)).run(form, options).verdict


@pytest.mark.parametrize("path", PATHS)
def test_reports_progress_and_stops_when_time_is_up(path, monkeypatch):
    monkeypatch.setattr(proximal, "_STEPS_A_CALL", 2)
    form, whole, cut = form_of(PATHS[path]()), Recorder(), Recorder(reports=1)
    done, early = (engines_verdict(form, watch=watch).certificate for watch in (whole, cut))
    assert len(cut.gaps) < len(whole.gaps)
    assert done.gap <= 1e-9 < early.gap
    assert early.dual <= done.primal


@pytest.mark.parametrize("path", PATHS)
def test_a_warm_start_changes_the_work_and_not_the_optimum(path, monkeypatch):
    monkeypatch.setattr(proximal, "_STEPS_A_CALL", 2)
    problem = PATHS[path]()
    cold = sq.solve(problem)
    assert sq.solve(problem, start=sq.solve(PATHS[path](1.2))).objective == pytest.approx(
        cold.objective, rel=2e-9
    )
    form, fresh, warm = form_of(problem), Recorder(), Recorder()
    engines_verdict(form, watch=fresh)
    engines_verdict(form, watch=warm, start=candidate_from(cold, form))
    assert len(warm.gaps) < len(fresh.gaps)


@pytest.mark.parametrize(
    "problem",
    [fair(1500, 4, 0.01, kernel=SMOOTH), sq.nu_margin(*noisy(3000, 2), nu=0.8, kernel=kernels.RBF(1))],
    ids=["a small C", "a large nu"],
)
def test_the_kernel_engine_finds_the_free_variables_where_few_rows_are_free(problem):
    assert by_engine(problem).certificate.ok


LONG = {
    "kernel limit": lambda: fair(30_000, 6, 1e4, kernel=kernels.RBF(3)),
    "hinge lasso": lambda: lasso(losses.Hinge(), 20_000, 400, 100),
}


@pytest.mark.parametrize("path", LONG)
def test_ctrl_c_stops_a_long_solve(path):
    sq.solve(PATHS[path]())  # compiles
    problem, timer = LONG[path](), threading.Timer(0.5, lambda: signal.raise_signal(signal.SIGINT))
    previous, started = signal.signal(signal.SIGINT, signal.default_int_handler), time.perf_counter()
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            sq.solve(problem, time_limit=30)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.perf_counter() - started < 30


@pytest.mark.parametrize("kernel", [kernels.Linear(), SMOOTH], ids=repr)
def test_constraints_that_clash_are_named_before_an_engine_runs(kernel):
    problem = sq.soft_margin(*noisy(2500, 4), kernel=kernel).subject_to(
        high=lambda v: cp.sum(v.scores) >= 2, idle=lambda v: v.w0 <= 5
    )
    assert sq.solve(problem).certificate.ok
    with pytest.raises(sq.InfeasibleError, match="'high' and 'low' contradict"):
        sq.solve(problem.subject_to(low=lambda v: cp.sum(v.scores) <= 1), time_limit=10)


@pytest.mark.parametrize("model", ["unsquared", "bounded", "robust"])
def test_ridge_models_bring_an_unsquared_norm_near_its_optimum(model, monkeypatch):
    monkeypatch.setattr("svmqp._solving.methods._ROWS_FOR_A_NORM", 0)
    (data, y), f = noisy(300, 4), sq.Function(SMOOTH)
    hinge = cp.sum(cp.pos(1 - cp.multiply(y, f(data)) + (0.05 * f.norm if model == "robust" else 0)))
    penalty = {"unsquared": 3 * f.norm, "bounded": 0, "robust": f.squared_norm}[model]
    written = sq.minimize(hinge + penalty, **({"ball": f.norm <= 3} if model == "bounded" else {}))
    raw, expected = sq.solve(written, solver="native", polish=False), sq.solve(written, solver="clarabel")
    assert raw.route.solver == "native"
    assert raw.certificate.dual == pytest.approx(expected.objective, rel=1e-4)


def test_the_bar_says_why_before_a_long_program(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")  # tqdm cuts its line at the terminal's edge
    monkeypatch.setenv("LINES", "50")
    problem = sq.soft_margin(*noisy(1000, 4), kernel=kernels.RBF(0.001))
    with pytest.warns(sq.AccuracyWarning, match="time limit"):
        sq.solve(problem, solver="osqp", progress=True, time_limit=1e-3)
    assert "osqp may take minutes on 1,000 rows; the dual has no more unknowns" in capsys.readouterr().err


def test_many_constraints_that_clash_are_named_before_an_engine_runs(monkeypatch):
    monkeypatch.setattr("svmqp._solving.methods.Engine.run", lambda *_: pytest.fail("an engine ran"))
    data, y = noisy(600, 4)
    soft = sq.soft_margin(data, y, kernel=SMOOTH)
    with pytest.raises(sq.InfeasibleError, match="'high' and 'low' contradict"):
        sq.solve(soft.subject_to(high=lambda v: v.scores >= 1, low=lambda v: cp.sum(v.scores) <= 0))
    with pytest.raises(sq.InfeasibleError, match="'tie' and the hard margin contradict"):
        sq.solve(sq.hard_margin(data, y, kernel=SMOOTH).subject_to(tie=lambda v: v.scores[:3] == 0))


def test_a_formulation_or_a_budget_has_its_clash_named_before_an_engine_runs(monkeypatch):
    monkeypatch.setattr("svmqp._methods.engines.run_engine", lambda *_, **__: pytest.fail("an engine ran"))
    (data, y), f, xi = noisy(600, 4), sq.Function(SMOOTH), cp.Variable(600)
    clash = {"high": f(data[:1]) >= 1, "low": f(data[:1]) <= -1}
    margins = {"margin": cp.multiply(y, f(data)) >= 1 - xi, "floor": xi >= 0}
    for stated in (
        sq.minimize(f.squared_norm + cp.sum(cp.pos(1 - cp.multiply(y, f(data)))), **clash),
        sq.minimize(f.squared_norm + cp.sum(xi), **margins, **clash),
        sq.minimize(f.squared_norm + cp.sum(xi), **margins, high=f(data) >= 1, low=cp.sum(f(data)) <= 0),
        sq.slack_budget(data, y, budget=200, kernel=SMOOTH).subject_to(
            high=lambda v: v.scores[0] >= 1, low=lambda v: v.scores[0] <= -1
        ),
    ):
        with pytest.raises(sq.InfeasibleError, match="'high' and 'low' contradict"):
            sq.solve(stated)


def test_many_constraints_that_hold_are_solved():
    problem = sq.soft_margin(*noisy(600, 4), kernel=SMOOTH).subject_to(high=lambda v: v.scores >= 0.1)
    assert sq.solve(problem).certificate.ok


@pytest.mark.parametrize(("rows", "C"), [(800, 1e-4), (2500, 1e-5)])
def test_the_kernel_engine_meets_the_equalities_under_a_tiny_C(rows, C):
    data = np.random.default_rng(1).normal(size=(rows, 40))
    grid = np.outer(np.linspace(-3, 3, 30), np.eye(40)[2])
    problem = sq.soft_margin(data, data[:, 0] - data[:, 2] > 2, C=C, kernel=kernels.RBF())
    assert by_engine(problem.subject_to(rises=lambda v: cp.diff(v.f(grid)) >= 0)).certificate.ok


def test_the_slack_of_a_constant_is_no_free_variable():
    data, _ = noisy(70, 2)
    classes, f = np.digitize(data[:, 0], [-0.5, 0.5]), sq.Function(outputs=3)
    W, b = cp.Variable((2, 3)), cp.Variable((1, 3))

    def weston_watkins(scores):  # a row's own class costs a constant 1
        return cp.sum(cp.pos(1 + scores - scores[np.arange(70), classes][:, None]))

    expected = optimum(cp.sum_squares(W) / 2 + weston_watkins(data @ W + b))
    found = by_engine(sq.minimize(f.squared_norm / 2 + weston_watkins(f(data))))
    assert found.objective == pytest.approx(expected, rel=1e-7)


def test_an_unbounded_objective_blames_the_variable_and_not_its_slacks():
    f, rho = sq.Function(), cp.Variable(name="rho")
    slacks = cp.pos(rho - cp.multiply(Y, f(X)))
    with pytest.raises(sq.UnboundedError, match="'rho'"):
        sq.solve(sq.minimize(f.squared_norm - 2 * rho + cp.mean(slacks)))
