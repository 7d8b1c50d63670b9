"""144 badly conditioned soft-margin problems: svmqp beside plain CVXPY and scikit-learn's SVC.

python -m benchmarks.hard_grid --data FOLDER [--float64]
"""

import argparse
import contextlib
import csv
import io
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import svmqp as sq
from benchmarks.oracle import kernel_matrix, objectives, true_gap, wide


def cases(folder):
    """Each case's name, problem, and objective from 80-bit arithmetic."""
    with open(Path(folder) / "optima.csv") as file:
        for row in csv.DictReader(file):
            table = np.loadtxt(Path(folder) / f"{row['data']}.csv", delimiter=",", skiprows=1)
            named = {"linear": sq.kernels.Linear(), "cubic": sq.kernels.Polynomial(3)}
            kernel = named.get(row["kernel"]) or sq.kernels.RBF(gamma=float(row["gamma"]))
            problem = sq.soft_margin(table[:, :-1], table[:, -1], C=float(row["C"]), kernel=kernel)
            yield f"{row['data']} {kernel} C={row['C']}", problem, float(row["objective"])


def stiffness(problem):
    return problem.C * problem.kernel(problem.X).max()


def reduce_extended_precision():
    """Leave svmqp only float64, as on Windows and Apple processors. The oracle keeps its 80 bits."""
    for name, module in list(sys.modules.items()):
        if name.startswith("svmqp."):
            for constant, value in {"Wide": np.float64, "WIDE_EPS": float(np.finfo(float).eps)}.items():
                if constant in vars(module):
                    setattr(module, constant, value)


def by_svmqp(problem, solver=None):
    """The recomputed gap, and whether the answer was called optimal."""
    try:
        solution = sq.solve(problem, solver=solver)
    except sq.SolveError as error:
        solution = error.solution
    return true_gap(solution), solution.certificate.ok


def gap_of_dual(problem, beta, w0):
    gram, beta = kernel_matrix(problem.kernel, problem.X, problem.X), wide(beta)
    primal, dual = objectives(problem, gram @ beta + w0, beta @ gram @ beta / 2, beta, gram=gram)
    return float(abs(primal - dual) / abs(primal))


def by_cvxpy(problem, solver):
    import cvxpy as cp

    y, alpha = problem.y, cp.Variable(len(problem.y))
    Q = cp.psd_wrap(np.outer(y, y) * problem.kernel(problem.X))
    balance = y @ alpha == 0
    program = cp.Problem(
        cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, Q) / 2), [alpha >= 0, alpha <= problem.C, balance]
    )
    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
        program.solve(solver=solver)
    if alpha.value is None:
        return np.inf, False
    return gap_of_dual(problem, y * alpha.value, balance.dual_value), program.status == "optimal"


def by_svc(problem):
    from sklearn.svm import SVC

    model = SVC(C=problem.C, kernel="precomputed", max_iter=10**7).fit(problem.kernel(problem.X), problem.y)
    beta = np.zeros(len(problem.y))
    beta[model.support_] = model.dual_coef_[0]
    return gap_of_dual(problem, beta, model.intercept_[0]), model.fit_status_ == 0


def beside_peers(problems):
    mild = np.array([stiffness(problem) <= 1e6 for problem in problems])
    contenders = {
        "svmqp": by_svmqp,
        "svmqp, native engines": lambda problem: by_svmqp(problem, "native"),
        "CVXPY dual on OSQP": lambda problem: by_cvxpy(problem, "OSQP"),
        "CVXPY dual on ECOS": lambda problem: by_cvxpy(problem, "ECOS"),
        "CVXPY dual on Clarabel": lambda problem: by_cvxpy(problem, "CLARABEL"),
        "scikit-learn SVC": by_svc,
    }
    print(
        f"| | gap ≤ 1e-9, of the {mild.sum()} mild | ≤ 1e-9, of {len(mild)} | ≤ 1e-5 | ≤ 1e-3 "
        "| called optimal, yet > 1e-3 | seconds |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, solve in contenders.items():
        started = time.perf_counter()
        gaps, claimed = map(np.array, zip(*map(solve, problems), strict=True))
        counts = [(gaps[mild] <= 1e-9).sum(), *((gaps <= limit).sum() for limit in (1e-9, 1e-5, 1e-3))]
        cells = [name, *counts, (claimed & ~(gaps <= 1e-3)).sum(), f"{time.perf_counter() - started:.0f}"]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def without_extended_precision(problems):
    """Print how many answers are `ok`, and return whether any of those has a true gap above 1e-8."""
    reduce_extended_precision()
    print(f"| | `ok`, of {len(problems)} | `ok`, yet gap > 1e-8 | largest gap of an `ok` | largest gap |")
    print("|---|---|---|---|---|")
    false_oks = 0
    for name, solver in {"svmqp": None, "svmqp, native engines": "native"}.items():
        gaps, ok = map(np.array, zip(*(by_svmqp(problem, solver) for problem in problems), strict=True))
        false_oks += (count := (ok & ~(gaps <= 1e-8)).sum())
        print(f"| {name} | {ok.sum()} | {count} | {gaps[ok].max():.0e} | {gaps.max():.0e} |", flush=True)
    return bool(false_oks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder that holds hard-grid/")
    parser.add_argument("--float64", action="store_true", help="svmqp alone, without extended precision")
    arguments = parser.parse_args()
    problems = [problem for _, problem, _ in cases(Path(arguments.data) / "hard-grid")]
    warnings.simplefilter("ignore")
    return without_extended_precision(problems) if arguments.float64 else beside_peers(problems)


if __name__ == "__main__":
    sys.exit(main())
