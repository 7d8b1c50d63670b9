"""Run OSQP, ECOS or Clarabel on a CVXPY problem: silently, within the time limit, and open to Ctrl-C."""

from __future__ import annotations

import math
import time
import warnings
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._arrays import Array
from svmqp._programs.quiet import deferred_interrupt, ecos_saw_interrupt, silenced
from svmqp._watch import Watch

_OSQP_INTERRUPTED, _ECOS_INTERRUPTED = 10, -4
_OSQP_VERDICTS = {3: "infeasible", 4: "infeasible", 5: "unbounded", 6: "unbounded"}
_ECOS_STATUS = {
    0: "solved",
    10: "nearly solved",
    1: "infeasible",
    11: "infeasible",
    2: "unbounded",
    12: "unbounded",
}
_CLARABEL_STATUS = {"Solved": "solved", "AlmostSolved": "nearly solved"}


@dataclass(frozen=True)
class Run:
    """With `has_answer` the variables are filled. For a minimisation, `bound` is the solver's dual objective,
    which its dual residual makes uncertain by `doubt`."""

    status: str
    has_answer: bool = False
    bound: float = -math.inf
    doubt: float = 0.0


@dataclass(frozen=True, eq=False)
class _Raw:
    status: str
    result: Any = None  # in the shape that CVXPY reads back
    gap: float = math.inf
    doubt: float = 0.0


def run(program: Any, solver: str, accuracy: float, watch: Watch) -> Run:
    call = {"osqp": _osqp, "ecos": _ecos, "clarabel": _clarabel}[solver]
    with warnings.catch_warnings(), silenced(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            data, chain, inverse = program.get_problem_data(solver.upper(), solver_opts={})
            if watch.expired:
                return Run("out of time")
            raw = call(data, chain.solver, accuracy, watch)
            if raw.result is None:
                return Run(raw.status)
            solution = chain.invert(raw.result, inverse)
            program.unpack(solution)
        except (cp.error.SolverError, ValueError, ArithmeticError) as error:
            return Run(f"failed: {error}".splitlines()[0][:120])
    return Run(raw.status, True, float(solution.opt_val) - raw.gap, raw.doubt)


def _osqp(data: dict[str, Any], interface: Any, accuracy: float, watch: Watch) -> _Raw:
    options = {
        "eps_abs": accuracy,
        "eps_rel": accuracy,
        "max_iter": 4000 if accuracy >= 1e-5 else 50_000,
        "polishing": False,  # it prints, and ours follows
        "adaptive_rho_interval": 50,  # the default depends on the clock
        "time_limit": min(max(watch.remaining, 1e-6), 1e10),
    }
    result = interface.solve_via_data(data, False, False, options)
    if result.info.status_val == _OSQP_INTERRUPTED:
        raise KeyboardInterrupt
    if result.info.status_val in _OSQP_VERDICTS:
        return _Raw(_OSQP_VERDICTS[result.info.status_val])
    if result.info.status_val not in (1, 2, 7, 8):
        return _Raw(result.info.status)
    A, b = sp.vstack([data["A"], data["F"]]), np.concatenate([data["b"], data["G"]])
    return _with_gap(result.info.status, result, data["P"], data["q"], A, b, result.x, result.y)


def _ecos(data: dict[str, Any], interface: Any, accuracy: float, watch: Watch) -> _Raw:
    def solve(iterations: int) -> Any:
        options = {
            "abstol": accuracy * 1e-3,
            "reltol": accuracy,
            "feastol": accuracy,
            "max_iters": iterations,
        }
        result = interface.solve_via_data(dict(data), False, False, options)
        if result["info"]["exitFlag"] == _ECOS_INTERRUPTED or ecos_saw_interrupt():
            raise KeyboardInterrupt
        return result

    iterations, result = 200, None
    if math.isfinite(watch.remaining):
        # ECOS has no time limit, so one iteration is timed to see how many fit.
        started = time.perf_counter()
        result = solve(1)
        iterations = min(iterations, int(watch.remaining / (time.perf_counter() - started)))
    if result is None or iterations > 1:
        result = solve(iterations)
    status = _ECOS_STATUS.get(result["info"]["exitFlag"], "stopped early")
    if status in ("infeasible", "unbounded"):
        return _Raw(status)
    result["info"]["exitFlag"] = 0  # CVXPY would drop the numbers, but the certificate is the judge
    given = [(data[A], data[b], result[z]) for A, b, z in ("Aby", "Ghz") if data[A] is not None]
    A, b, z = zip(*given, strict=True)
    return _with_gap(status, result, None, data["c"], sp.vstack(A), np.hstack(b), result["x"], np.hstack(z))


def _clarabel(data: dict[str, Any], interface: Any, accuracy: float, watch: Watch) -> _Raw:
    import clarabel
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs, settings.tol_gap_rel, settings.tol_feas = accuracy * 1e-3, accuracy, accuracy
    settings.time_limit = max(watch.remaining, 1e-6)
    c, A, b = data["c"], data["A"], data["b"]
    P = data.get("P", sp.csc_array((len(c), len(c))))
    solver = clarabel.DefaultSolver(sp.triu(P).tocsc(), c, A, b, dims_to_solver_cones(data["dims"]), settings)
    with deferred_interrupt() as interrupted:
        solver.set_termination_callback(lambda _: interrupted())
        try:
            solution = solver.solve()
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # Rust's panics are no Exception, and have no import
                raise
            return _Raw("failed")
    name = str(solution.status)
    x, z = np.array(solution.x), np.array(solution.z)
    if name.endswith("DualInfeasible"):
        return _Raw("unbounded")
    if name.endswith("Infeasible"):
        # Its proof has Aᵀz ≈ 0 beside bᵀz < 0, which any large enough b passes. Ask for it at b's own scale.
        is_proof = np.abs(A.T @ z).max() * np.abs(b).max() <= 1e-3 * abs(b @ z) * (abs(A).max() or 1.0)
        return _Raw("infeasible" if is_proof else "failed")
    result = SimpleNamespace(
        status="Solved", x=x, z=z, obj_val=solution.obj_val, solve_time=0.0, iterations=0
    )
    return _with_gap(_CLARABEL_STATUS.get(name, "stopped early"), result, P, c, A, b, x, z)


def _with_gap(status: str, result: Any, P: Any, c: Array, A: Any, b: Array, x: Array, z: Array) -> _Raw:
    """Primal minus dual objective of min ½xᵀPx + cᵀx with Ax + s = b, from the solver's numbers."""
    if not (np.isfinite(x).all() and np.isfinite(z).all()):
        return _Raw("failed")
    gradient = c if P is None else P @ x + c
    return _Raw(status, result, float(gradient @ x + b @ z), float(np.abs(gradient + A.T @ z) @ np.abs(x)))
