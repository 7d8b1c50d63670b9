import os
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from svmqp import kernels
from svmqp._compiled import threads
from svmqp._compiled.threads import run_all, thread_count
from svmqp._methods.linear import proximal
from svmqp._watch import Watch
from tests.engines.problems import bounds, by_features, by_kernel, make
from tests.engines.processes import python

CASES = {
    "kernel": (by_kernel, {"rows": 2000, "kernel": kernels.RBF(0.3), "C": 10}),
    "tall": (by_features, {"rows": 60_000, "columns": 12}),
    "wide": (by_features, {"rows": 2000, "columns": 5000, "density": 0.004, "intercept": False}),
    "logistic": (by_features, {"loss": "logistic", "rows": 60_000, "columns": 12}),
}


class Recorder(Watch):
    """Keeps the gaps, and runs out of time after a given number of them."""

    def __init__(self, reports=np.inf):
        super().__init__()
        self.gaps, self._reports = [], reports

    def report(self, gap, tol):
        self.gaps.append(gap)

    @property
    def expired(self):
        return len(self.gaps) >= self._reports


@pytest.mark.parametrize("case", CASES)
def test_reports_progress_and_stops_when_time_is_up(case, monkeypatch):
    monkeypatch.setattr(proximal, "_STEPS_A_CALL", 2)
    solve, options = CASES[case]
    problem, whole, cut = make(**options), Recorder(), Recorder(reports=2)
    solve(problem, watch=whole)
    beta = solve(problem, watch=cut).beta
    assert whole.gaps[-1] <= 1e-9 < cut.gaps[-1]
    assert len(cut.gaps) < len(whole.gaps)
    assert beta.any()
    assert ((problem.y * beta >= 0) & (problem.y * beta <= problem.C)).all()


def test_an_unfinished_kernel_answer_is_a_bound():
    problem = make(rows=1200, kernel=kernels.RBF(0.3), C=10)
    early, optimum = (bounds(problem, by_kernel(problem, watch=Recorder(n)))[1] for n in (2, np.inf))
    assert 0 < early < optimum


@pytest.mark.parametrize("case", CASES)
def test_the_answer_depends_on_no_thread(case):
    solve, options = CASES[case]
    problem = make(**options)
    with threadpool_limits(1):
        alone = solve(problem).beta
    with ThreadPoolExecutor(3) as pool:
        for answer in pool.map(solve, [problem] * 3):
            assert np.array_equal(answer.beta, alone)


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_thread_limit_in_the_environment(name, monkeypatch):
    monkeypatch.setenv(name, "1")
    used = set()
    run_all(lambda _: (used.add(threading.get_ident()), time.sleep(0.001)), range(20))
    assert used == {threading.get_ident()}


def test_thread_limit_of_threadpoolctl():
    with threadpool_limits(1):
        assert thread_count() == 1


def test_an_error_in_a_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_all(lambda task: 1 / (task - 7), range(20))


@pytest.mark.parametrize("kernel", [kernels.RBF(0.3), 2 * kernels.RBF(0.3)], ids=repr)
def test_memory_follows_the_budget(kernel):
    problem = make(rows=9000, columns=3, kernel=kernel)
    by_kernel(make(rows=1000, columns=3, kernel=kernel))  # compiles
    tracemalloc.start()
    by_kernel(problem, cache_mb=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (20 + 130) * 2**20  # the whole matrix is 620 MB


@pytest.mark.parametrize("case", ["kernel", "tall"])
def test_ctrl_c_stops_a_long_solve(case):
    solve, options = CASES[case]
    solve(make(**options))  # compiles
    long = {
        "kernel": {"rows": 60_000, "kernel": kernels.RBF(3), "C": 1e4},
        "tall": {"rows": 12_000, "columns": 1500, "C": 1e4},
    }
    problem, sent = make(**long[case]), []
    timer = threading.Timer(
        0.3, lambda: (sent.append(time.perf_counter()), signal.raise_signal(signal.SIGINT))
    )
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            solve(problem, watch=Watch(30))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.perf_counter() - sent[0] < 1


def test_small_problems_never_load_numba():
    script = """
import sys, numpy as np, svmqp as sq, svmqp._methods
X = np.random.default_rng(0).normal(size=(120, 3))
for kernel in (sq.kernels.RBF(), sq.kernels.Linear()):
    sq.solve(sq.soft_margin(X, X[:, 0] > 0, kernel=kernel)).predict(X)
print("numba" in sys.modules)
"""
    assert python(script).split()[-1] == "False"


def test_work_goes_on_where_no_thread_can_be_started(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    monkeypatch.setattr(ThreadPoolExecutor, "submit", refuse)
    done = []
    run_all(done.append, range(20))
    assert done == list(range(20))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_threads_and_a_compiler_of_its_own():
    script = """
import os, signal, threading, time, numba
from numba.extending import overload
from svmqp._compiled import jit, threads
threads.thread_count = lambda: 2
os.cpu_count = lambda: 2
def meet():  # returns only if two threads work
    barrier = threading.Barrier(2, timeout=20)
    threads.run_all(lambda _: barrier.wait(), range(2))
meet()
compiling = threading.Event()
def slow(): pass
overload(slow)(lambda: (compiling.set(), time.sleep(0.3), lambda: 1)[-1])
threading.Thread(target=numba.njit(lambda: slow())).start()
compiling.wait()
if not os.fork():
    signal.alarm(30)
    meet()
    os._exit(numba.njit(lambda: 7)())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python(script).split() == ["7"]
