import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp._solving import methods
from tests.references import FORMS, GRAMS, SOLVERS, margin_problem, sample

RBF = kernels.RBF(gamma=0.7)


@pytest.mark.parametrize("kernel", [*GRAMS, kernels.Precomputed()], ids=repr)
@pytest.mark.parametrize("kind", ["hard", "soft", "budget"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_form_and_solver_agrees(kind, kernel, solver, capfd):
    X, y = sq.datasets.blobs(200, noise=0.4, seed=3)
    gram = None
    if kernel == kernels.Precomputed():
        X = gram = GRAMS[RBF](X, X)
    problem, objective, scores = margin_problem(kind, X, y, kernel, gram=gram)
    solutions = [sq.solve(form(problem), solver=solver) for form in FORMS]
    for solution in solutions:
        assert solution.certificate.gap <= 1e-9
        assert solution.objective == pytest.approx(objective, rel=1e-8)
        np.testing.assert_allclose(solution.decision_function(X), scores, atol=1e-4)
        np.testing.assert_allclose(solution.alpha, solutions[0].alpha, atol=1e-8)
        assert solution.support.tolist() == solutions[0].support.tolist()
        assert (solution.alpha[solution.bounded] == solution.C).all()
        assert not np.delete(solution.alpha, solution.support).any()
    assert capfd.readouterr() == ("", "")


def test_a_failed_solver_falls_back_and_the_route_says_so(monkeypatch):
    real = methods.Solver.run
    monkeypatch.setattr(
        methods.Solver,
        "run",
        lambda self, *rest: methods.Outcome("failed") if self.solver == "osqp" else real(self, *rest),
    )
    route = sq.solve(sq.dual(sq.soft_margin(*sample()))).route
    assert [(attempt.solver, attempt.status) for attempt in route.attempts] == [
        ("osqp", "failed"),
        ("osqp", "failed"),
        ("clarabel", "solved"),
    ]
    assert (route.form, route.solver) == ("dual", "clarabel")
    assert "fallback" in route.reason
    assert "twin" in route.reason


def test_unpolished_numbers_keep_their_true_certificate():
    problem = sq.soft_margin(*sample(), kernel=RBF)
    raw = sq.solve(sq.dual(problem), solver="clarabel", polish=False, tol=1e-15)
    assert not raw.certificate.ok
    assert raw.alpha.all()


def test_an_unreachable_tolerance_warns_at_the_callers_line():
    with pytest.warns(sq.AccuracyWarning, match="round-off") as caught:
        solution = sq.solve(sq.soft_margin(*sample(), kernel=RBF), tol=1e-19)
    assert caught[0].filename == __file__
    assert not solution.certificate.ok


def test_a_hopeless_problem_keeps_its_best_attempt():
    X, y = sample("regression", n=30, d=40)
    with pytest.raises(sq.SolveError, match=r"C · max K.*lower C") as caught:
        sq.solve(sq.Problem(X, y, loss=losses.Absolute(), C=1e18))
    assert caught.value.solution.certificate.gap > 1e-3


@pytest.mark.parametrize("solver", [*SOLVERS, "native"])
def test_a_time_limit_returns_the_best_so_far_and_starts_nothing_more(solver):
    problem = sq.soft_margin(*sample(n=300), C=100, kernel=RBF)
    with pytest.warns(sq.AccuracyWarning, match="time limit"):
        solution = sq.solve(problem, solver=solver, time_limit=1e-6)
    assert not solution.certificate.ok
    assert len(solution.route.attempts) == 1
    assert solution.certificate.dual <= sq.solve(problem).objective <= solution.objective


def test_a_generous_time_limit_changes_nothing():
    problem = sq.soft_margin(*sample())
    assert sq.solve(problem, time_limit=600).objective == sq.solve(problem).objective


INTERRUPTED = """
import os, signal, subprocess, sys
import svmqp as sq
from svmqp._programs import solvers
from svmqp._solving import methods

name, calls = sys.argv[1], []
real = getattr(solvers, "_" + name)
def interrupted(data, solve, accuracy, watch):
    calls.append(name)
    subprocess.Popen(["sh", "-c", f"sleep 0.3; kill -INT {os.getpid()}"])
    return real(data, solve, 1e-16, watch)
setattr(solvers, "_" + name, interrupted)
methods.polished = lambda *_: calls.append("polish")
X, y = sq.datasets.moons(1000, noise=0.4)
try:
    sq.solve(sq.soft_margin(X, y, C=1e4, kernel=sq.kernels.Laplacian()), solver=name)
except KeyboardInterrupt:
    print("stopped after", calls)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("solver", SOLVERS)
def test_ctrl_c_stops_the_solve_and_starts_no_fallback(solver):
    result = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, solver],
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    assert (result.stdout, result.stderr) == (f"stopped after ['{solver}']\n", "")


def test_threads_give_the_same_answers():
    jobs = [
        (sq.Problem(*sample(loss.task, seed=seed), loss=loss, **options), solver)
        for seed, loss in enumerate([losses.Hinge(), losses.Logistic(), losses.Absolute()])
        for options, solver in [
            ({}, None),
            ({"kernel": RBF}, None),
            ({}, "native"),
            ({"kernel": RBF}, "native"),
            ({"penalty": penalties.Lasso()}, None),
        ]
    ]

    def beta(job):
        return sq.solve(job[0], solver=job[1]).beta

    handler, alone = signal.getsignal(signal.SIGINT), list(map(beta, jobs))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(beta, jobs * 2)), alone * 2)
    assert signal.getsignal(signal.SIGINT) is handler


def test_fields_that_do_not_exist_point_elsewhere():
    solution = sq.solve(sq.Problem(*sample("regression"), loss=losses.Absolute(), kernel=RBF))
    with pytest.raises(sq.InputError, match="decision_function"):
        _ = solution.w
    with pytest.raises(sq.InputError, match="use beta"):
        _ = solution.alpha
    with pytest.raises(sq.InputError, match="no probabilities"):
        solution.model.predict_proba(sample()[0])


def test_w_of_a_feature_map_too_large_to_train_in():
    X, y = sample(n=20, d=40)
    kernel = kernels.Polynomial(3, gamma=0.02)
    solution = sq.solve(sq.soft_margin(X, y, kernel=kernel))
    np.testing.assert_allclose(kernel.features(X) @ solution.w + solution.w0, solution.decision_function(X))


@pytest.mark.parametrize(
    "options",
    [
        {"tol": 0},
        {"tol": 2},
        {"time_limit": -1},
        {"cache_mb": 0},
        {"polish": "no"},
        {"progress": 3},
        {"solver": 7},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(sq.InputError, match=next(iter(options))):
        sq.solve(sq.soft_margin(*sample()), **options)


def test_import_and_prediction_load_nothing_heavy():
    code = """
import pickle, sys
import svmqp
assert pickle.load(sys.stdin.buffer).predict([[9, 0, 0]]) == [1]
print([name for name in "cvxpy numba sklearn joblib pandas matplotlib tqdm".split() if name in sys.modules])
"""
    model = pickle.dumps(sq.solve(sq.soft_margin(*sample())).model)
    assert (
        subprocess.run([sys.executable, "-c", code], input=model, capture_output=True).stdout.strip() == b"[]"
    )


@pytest.mark.parametrize("loss", [losses.Absolute(), losses.EpsilonInsensitive(0)], ids=repr)
def test_a_constant_target_is_fitted_by_the_intercept(loss):
    X, _ = sample()
    solution = sq.solve(sq.Problem(X, np.full(len(X), 3.3), loss=loss))
    assert solution.certificate.ok and solution.w0 == 3.3 and not solution.w.any()


def test_single_precision_in_a_gram_matrix_is_flagged_where_it_matters():
    X, y = sq.datasets.moons()
    problem = sq.soft_margin((X @ X.T).astype(np.float32), y, kernel=kernels.Precomputed())
    assert sq.solve(problem).certificate.ok
    with pytest.warns(sq.SvmqpWarning, match="negative eigenvalues.*float64"):
        sq.solve(sq.soft_margin(problem.X, y, kernel=kernels.Precomputed(), C=1e4))
    assert sq.solve(sq.soft_margin(X @ X.T, y, kernel=kernels.Precomputed(), C=1e4)).certificate.ok


def test_an_answer_cut_short_is_no_worse_than_none():
    X, y = sample(n=3000)
    problem = sq.Problem(X, y, loss=losses.Logistic(), kernel=RBF, C=100)
    with pytest.warns(sq.AccuracyWarning, match="time limit"):
        solution = sq.solve(problem, time_limit=1e-4)
    assert solution.objective <= 100 * len(y) * np.log(2)
