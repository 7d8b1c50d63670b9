"""The program around svmqp keeps its warnings, output, signals, forks and thread limits."""

import ast
import ctypes
import io
import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from joblib import parallel_config

import svmqp as sq
from svmqp._solving import feasibility
from svmqp._training.workers import run_tasks
from svmqp._watch import Watch
from svmqp.estimators import SVC
from tests.references import SOLVERS, needs_ecos, sample

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and forks")
PAIR = sq.soft_margin([[0], [2]], [0, 1], C=10)  # w = 1


@contextmanager
def paused_in_thread(work):
    """The body runs while `work(pause)` stands in its first call of `pause`."""
    entered, resume = threading.Event(), threading.Event()

    def pause():
        if not entered.is_set():
            entered.set()
            assert resume.wait(60)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, pause)
        try:
            assert entered.wait(60)
            yield
        finally:
            resume.set()
        future.result()


@pytest.fixture
def in_osqp(monkeypatch):
    import osqp

    def work(pause, real=osqp.OSQP.solve):
        monkeypatch.setattr(osqp.OSQP, "solve", lambda *given, **named: pause() or real(*given, **named))
        sq.solve(PAIR, solver="osqp")

    return paused_in_thread(work)


@contextmanager
def handling(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def test_other_threads_keep_their_warnings_and_filters(in_osqp):
    with in_osqp:
        with pytest.raises(sq.AccuracyWarning):  # the suite turns warnings into errors
            warnings.warn("mine", sq.AccuracyWarning, stacklevel=1)
        expected = [entry for entry in warnings.filters if entry[2].__module__ != "svmqp._process"]
        warnings.simplefilter("ignore", BytesWarning)
    assert warnings.filters == [("ignore", None, BytesWarning, None, 0), *expected]


def test_a_filter_that_is_set_during_a_users_function_stays():
    with paused_in_thread(lambda pause: sq.primal(PAIR.subject_to(c=lambda v: pause() or v.w >= 0))):
        warnings.simplefilter("ignore", BytesWarning)
    assert warnings.filters[0] == ("ignore", None, BytesWarning, None, 0)


def test_other_threads_print_without_a_stream(in_osqp):
    with redirect_stdout(None), in_osqp:
        assert sys.stdout is None


def test_a_redirection_during_a_solve_stays(in_osqp):
    first, second = io.StringIO(), io.StringIO()
    with redirect_stdout(first):
        with in_osqp:
            print("one")
            sys.stdout = second
        print("two")
    assert (first.getvalue(), second.getvalue()) == ("one\n", "two\n")


def child_solves(problem):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12 on forking among threads
        child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(10)
            os._exit(int(not sq.solve(problem, solver="clarabel").certificate.ok))
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@posix
def test_a_child_forked_during_a_solver_can_solve(in_osqp):
    with in_osqp:
        assert child_solves(PAIR)


@posix
def test_a_child_forked_during_a_gram_matrix_can_solve():
    def work(pause):
        def kernel(A, B):
            if is_built:
                pause()
            return A @ B.T

        is_built = False
        problem = sq.soft_margin(*sample(), kernel=sq.kernels.Custom(kernel))
        is_built = True
        sq.solve(problem)

    with paused_in_thread(work):
        assert child_solves(sq.soft_margin(*sample(), kernel=sq.kernels.RBF()))


def signalled_inside(solver, monkeypatch, number=signal.SIGINT):
    """A problem whose solver gets a signal from outside, soon after it has first started."""
    owner, name = {
        "osqp": ("osqp.OSQP", "solve"),
        "ecos": ("ecos", "solve"),
        "clarabel": ("svmqp._programs.solvers", "_clarabel"),
    }[solver]
    real, command = getattr(resolve_name(owner), name), f"sleep 0.15; kill -{int(number)} {os.getpid()}"
    sender = threading.Thread(target=subprocess.run, args=(["sh", "-c", command],))

    def signalled(*given, **named):
        if sender.ident is None:
            sender.start()
            if solver == "osqp":  # or it would be done before the signal comes
                given[0].update_settings(check_termination=0, max_iter=20_000)
        try:
            return real(*given, **named)
        finally:
            sender.join()

    monkeypatch.setattr(f"{owner}.{name}", signalled)
    problem = sq.soft_margin(*sq.datasets.moons(250, noise=0.4), C=1e3, kernel=sq.kernels.Laplacian())
    return sq.dual(problem)


@posix
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_handler_that_returns_runs_and_the_solve_goes_on(solver, monkeypatch, capfd):
    program, calls = signalled_inside(solver, monkeypatch), []
    with handling(signal.SIGINT, lambda *_: calls.append(1)):
        solution = sq.solve(program, solver=solver)
    assert calls == [1] and solution.certificate.ok and "solved" in solution.route.attempts[0].status
    assert capfd.readouterr() == ("", "")


@posix
def test_an_ignored_interrupt_is_ignored(monkeypatch):
    with handling(signal.SIGINT, signal.SIG_IGN):
        assert sq.solve(signalled_inside("osqp", monkeypatch), solver="osqp").certificate.ok


@posix
def test_an_interrupt_that_a_thread_takes_goes_to_the_main_thread(monkeypatch):
    program, calls = signalled_inside("osqp", monkeypatch), []
    with handling(signal.SIGINT, lambda *_: calls.append(1)), ThreadPoolExecutor(1) as pool:
        assert pool.submit(sq.solve, program, solver="osqp").result().certificate.ok
    assert calls == [1]


def time_is_up(*_):
    raise TimeoutError


@posix
@pytest.mark.parametrize("solver", SOLVERS)
def test_what_a_handler_raises_is_no_failure_of_the_solver(solver, monkeypatch, capfd):
    with handling(signal.SIGUSR1, time_is_up), pytest.raises(TimeoutError):
        sq.solve(signalled_inside(solver, monkeypatch, signal.SIGUSR1), solver=solver)
    assert capfd.readouterr() == ("", "")


@posix
def test_the_search_for_the_least_budget_stops_for_a_signal(monkeypatch):
    real, stopped = feasibility._least_total_slack, []

    def search(*arguments):
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        stopped.append(True)
        real(*arguments)
        stopped.clear()

    monkeypatch.setattr(feasibility, "_least_total_slack", search)
    rng = np.random.default_rng(0)
    problem = sq.slack_budget(rng.normal(size=(4000, 100)), rng.integers(2, size=4000), budget=1)
    with handling(signal.SIGALRM, signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        sq.solve(problem)
    assert stopped == [True]


def test_an_interrupted_caller_stops_the_tasks_on_our_other_threads(monkeypatch):
    monkeypatch.setattr("svmqp._compiled.threads.thread_count", lambda: 2)
    theirs, both, caller = Watch(30), threading.Barrier(2, timeout=30), threading.current_thread()

    def task():
        both.wait()
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        while not theirs.expired:
            pass

    with pytest.raises(KeyboardInterrupt):
        run_tasks(task, [(), ()], None, Watch(), theirs)
    assert theirs.seconds < 30


def test_overlapping_calls_restore_the_limit_on_blas(monkeypatch):
    library = SimpleNamespace(num_threads=2)  # the suite's own BLAS may have only one thread to begin with
    library.set_num_threads = lambda count: setattr(library, "num_threads", count)
    blas = SimpleNamespace(lib_controllers=[library])

    def work(pause):
        run_tasks(lambda waits: waits and pause(), [(True,), (False,)], 2, Watch())

    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr("threadpoolctl.ThreadpoolController.select", lambda *_, **__: blas)
    first = paused_in_thread(work)
    first.__enter__()
    with paused_in_thread(work):
        first.__exit__(None, None, None)
        assert library.num_threads == 1
    assert library.num_threads == 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_any_joblib_backend_trains(backend):
    X, y = np.arange(9.0)[:, None], np.repeat([0, 1, 2], 3)
    alone = SVC(kernel="linear").fit(X, y)
    with parallel_config(backend=backend, n_jobs=2):
        assert np.array_equal(SVC(kernel="linear").fit(X, y).dual_coef_, alone.dual_coef_)


@pytest.mark.parametrize("error", [TypeError("new signature"), KeyError("x"), MemoryError(), ImportError()])
def test_a_solver_that_raises_falls_to_the_next(error, monkeypatch):
    def broken(*_, **__):
        raise error

    monkeypatch.setattr("osqp.OSQP.solve", broken)
    solution = sq.solve(sq.dual(PAIR))
    assert solution.route.attempts[0].status.startswith("failed: ") and solution.route.solver == "clarabel"
    assert solution.objective == pytest.approx(0.5)


@pytest.mark.parametrize(
    "cone",
    [
        lambda w: cp.norm(w) <= 0.5,
        lambda w: cp.exp(w) <= np.exp(0.5),
        lambda w: cp.bmat([[0.5, w[0]], [w[0], 0.5]]) >> 0,
        lambda w: cp.PowCone3D(0.5, 0.5, w[0], 0.3),
    ],
)
def test_every_cone_reaches_clarabel(cone):
    solution = sq.solve(PAIR.subject_to(half=lambda v: cone(v.w)), solver="clarabel", tol=1e-6)
    assert solution.w == pytest.approx([0.5], abs=1e-5)


@posix
@pytest.mark.parametrize("solver", [pytest.param("ecos", marks=needs_ecos), "osqp"])
def test_a_solver_still_exports_its_interrupt_flag(solver):
    from svmqp._programs.quiet import interrupt_flag

    sq.solve(PAIR, solver=solver)
    assert interrupt_flag(solver) == 0


@posix
def test_an_interrupt_after_the_last_iteration_of_osqp_is_passed_on(monkeypatch):
    import osqp

    def solve(*given, real=osqp.OSQP.solve, **named):
        result = real(*given, **named)
        library = ctypes.CDLL(osqp.ext_builtin.__file__)
        library.osqp_start_interrupt_listener()  # as it still listens while it polishes
        signal.raise_signal(signal.SIGINT)
        library.osqp_end_interrupt_listener()
        return result

    monkeypatch.setattr(osqp.OSQP, "solve", solve)
    with handling(signal.SIGINT, time_is_up), pytest.raises(TimeoutError):
        sq.solve(PAIR, solver="osqp")


def test_only_public_names_are_imported_from_cvxpy_joblib_and_scikit_learn():
    for path in Path(sq.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(("cvxpy", "joblib", "sklearn")):
                assert not any("._" in f"{node.module}.{name.name}" for name in node.names), path
                is_public = node.module in ("cvxpy", "cvxpy.constraints") or "cvxpy" not in node.module
                assert is_public or path.name == "cvxpy_internals.py", path


def test_cvxpy_still_has_the_table_of_linear_programs_that_we_read():
    import cvxpy as cp

    from svmqp._programs.cvxpy_internals import LINEAR_PROGRAMS

    x = cp.Variable(3)
    value, constraints = LINEAR_PROGRAMS[cp.sum_largest](cp.sum_largest(x, 2), [x])
    assert cp.Problem(cp.Minimize(value), [*constraints, x == [1, 5, 3]]).solve() == pytest.approx(8)


@posix
@pytest.mark.parametrize(
    ("engine", "time_limit"), [("engines.solve_linear", 99), ("kernel.small._solve", None)]
)
def test_what_a_handler_raises_is_no_failure_of_an_engine(engine, time_limit, monkeypatch):
    monkeypatch.setattr(f"svmqp._methods.{engine}", lambda *_, **__: signal.raise_signal(signal.SIGUSR1))
    with handling(signal.SIGUSR1, time_is_up), pytest.raises(TimeoutError):
        sq.solve(PAIR, solver="native", time_limit=time_limit)
