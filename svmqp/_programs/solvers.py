"""Run a solver on a CVXPY problem. OSQP, ECOS and Clarabel run silently, in time, and open to Ctrl-C."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from threading import Event
from types import MappingProxyType, SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._process import is_from_signal_handler, on_own_thread, own_warnings
from svmqp._programs.cvxpy_internals import dims_to_solver_cones
from svmqp._programs.quiet import interrupt_flag, passing_on_interrupts, silenced
from svmqp._watch import Watch

Solve = Callable[[dict[str, Any]], Any]  # from a solver's options to its result
Raw = tuple[str, Any]  # a status, and any result in the shape that CVXPY reads back

_NO_OPTIONS: Mapping[str, Any] = MappingProxyType({})
_OSQP_INTERRUPTED = 10
_ECOS_INTERRUPTED = -4
_OSQP_VERDICTS = {3: "infeasible", 4: "infeasible", 5: "unbounded", 6: "unbounded"}
_OSQP_ANSWERS = (1, 2, 7, 8)
_ECOS_VERDICTS = {1: "infeasible", 11: "infeasible", 2: "unbounded", 12: "unbounded"}
_STATUS = {  # of an answer from ECOS, from Clarabel and from CVXPY
    **dict.fromkeys((0, "Solved", cp.OPTIMAL), "solved"),
    **dict.fromkeys((10, "AlmostSolved", cp.OPTIMAL_INACCURATE), "nearly solved"),
}


def installed() -> tuple[str, ...]:
    return tuple(map(str.lower, cp.installed_solvers()))


def run(
    program: Any, solver: str, accuracy: float, watch: Watch, given: Mapping[str, Any] = _NO_OPTIONS
) -> tuple[str, bool]:
    """The status, and whether the variables are filled. A failure of any kind is a status too."""
    call: dict[str, Callable[..., Raw]] = {
        "osqp": _osqp,
        "ecos": _ecos,
        "clarabel": partial(_clarabel, **given),
    }
    with own_warnings("ignore"), np.errstate(all="ignore"):
        try:
            if solver not in call:
                with silenced():
                    program.solve(solver=solver.upper(), **given)
                status = _STATUS.get(program.status, program.status)
                return status.removesuffix("_inaccurate"), _is_filled(program)
            data, chain, inverse = program.get_problem_data(solver.upper(), solver_opts={})
            if watch.expired:
                return "out of time", False

            def solve(options: dict[str, Any]) -> Any:
                return chain.solve_via_data(program, dict(data), solver_opts={**options, **given})

            status, result = call[solver](data, solve, accuracy, watch)
            if result is None:
                return status, False
            program.unpack_results(result, chain, inverse)
            return status, _is_filled(program)
        except BaseException as error:
            # Rust's panics are no Exception, and have no import.
            is_failure = isinstance(error, Exception) or type(error).__name__ == "PanicException"
            if not is_failure or is_from_signal_handler(error):
                raise
            return f"failed: {str(error) or type(error).__name__}".splitlines()[0][:120], False


def _is_filled(program: Any) -> bool:
    return all(each.value is not None and np.isfinite(each.value).all() for each in program.variables())


def _osqp(data: dict[str, Any], solve: Solve, accuracy: float, watch: Watch) -> Raw:
    is_start = accuracy >= 1e-5  # for the general method
    options = {
        "eps_abs": accuracy,
        "eps_rel": accuracy,
        "max_iter": 4000 if is_start else 50_000,
        "polishing": is_start,  # one solve on its active set, which spares most Newton steps
        "adaptive_rho_interval": 50,  # the default depends on the clock
    }

    @silenced()
    def solve_silently() -> Any:
        return solve(options | {"time_limit": min(max(watch.remaining, 1e-6), 1e10)})

    result = passing_on_interrupts(
        solve_silently, lambda result: result.info.status_val == _OSQP_INTERRUPTED or interrupt_flag("osqp")
    )
    code = result.info.status_val
    return _OSQP_VERDICTS.get(code, result.info.status), result if code in _OSQP_ANSWERS else None


def _ecos(data: dict[str, Any], solve: Solve, accuracy: float, watch: Watch) -> Raw:
    def iterate(iterations: int) -> Any:
        options = {
            "abstol": accuracy * 1e-3,
            "reltol": accuracy,
            "feastol": accuracy,
            "max_iters": iterations,
        }
        return passing_on_interrupts(
            lambda: solve(options),
            lambda result: result["info"]["exitFlag"] == _ECOS_INTERRUPTED or interrupt_flag("ecos"),
        )

    iterations = 200
    if math.isfinite(watch.remaining):
        # ECOS has no time limit, so one iteration is timed to see how many fit.
        started = time.perf_counter()
        result = iterate(1)
        iterations = min(iterations, int(watch.remaining / (time.perf_counter() - started)))
    if iterations > 1:
        result = iterate(iterations)
    if (code := result["info"]["exitFlag"]) in _ECOS_VERDICTS:
        return _ECOS_VERDICTS[code], None
    result["info"]["exitFlag"] = 0  # CVXPY would drop the numbers, but the certificate is the judge
    return _STATUS.get(code, "stopped early"), result


def _clarabel(data: dict[str, Any], _: Solve, accuracy: float, watch: Watch, /, **given: Any) -> Raw:
    """Called directly, since CVXPY has no way to pass on a callback."""
    import clarabel

    settings = clarabel.DefaultSettings()
    options = {
        "verbose": False,
        "max_threads": 1,
        "tol_gap_abs": accuracy * 1e-3,
        "tol_gap_rel": accuracy,
        "tol_feas": accuracy,
        "time_limit": max(watch.remaining, 1e-6),
    }
    for name, value in (options | given).items():
        setattr(settings, name, value)
    c = data["c"]
    A = data["A"]
    b = data["b"]
    P = data.get("P", sp.csc_array((len(c), len(c))))
    cones = dims_to_solver_cones(data["dims"])

    def solve(stop: Event) -> Any:
        solver = clarabel.DefaultSolver(sp.triu(P).tocsc(), c, A, b, cones, settings)
        solver.set_termination_callback(lambda _: stop.is_set())
        return solver.solve()

    solution = on_own_thread(solve)
    name = str(solution.status)
    z = np.array(solution.z)
    if name.endswith("DualInfeasible"):
        return "unbounded", None
    if name.endswith("Infeasible"):
        # Its proof has Aᵀz ≈ 0 beside bᵀz < 0, which any large enough b passes. Ask for it at b's own scale.
        is_proof = np.abs(A.T @ z).max() * np.abs(b).max() <= 1e-3 * abs(b @ z) * (abs(A).max() or 1.0)
        return "infeasible" if is_proof else "failed", None
    result = SimpleNamespace(
        status="Solved", x=np.array(solution.x), z=z, obj_val=solution.obj_val, solve_time=0.0, iterations=0
    )
    return _STATUS.get(name, "stopped early"), result
