"""Seeded random problems over every loss, penalty, kernel, form and solver, checked in extended precision.

python -m benchmarks.sweep [--count 2000] [--first 0] [--verbose]
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import scipy.sparse as sp

import svmqp as sq
from benchmarks.oracle import true_gap
from svmqp import kernels, losses, penalties

HANG_SECONDS = 60


@dataclass
class Outcome:
    seed: int
    verdict: str
    automatic: bool
    mild: bool = False
    detail: str = ""


def random_rows(rng):
    n = int(rng.choice([2, 3, 5, 10, 30, 60, 120], p=[0.05, 0.05, 0.1, 0.2, 0.3, 0.2, 0.1]))
    d = int(rng.choice([1, 2, 3, 5, 10, 40, 150], p=[0.1, 0.25, 0.2, 0.2, 0.15, 0.07, 0.03]))
    X = rng.standard_normal((n, d))
    if rng.random() < 0.2:
        X = np.round(X)  # ties, zeros and repeated rows
    signal = X @ rng.standard_normal(d) / np.sqrt(d) + rng.choice([0, 0.1, 1, 10]) * rng.standard_normal(n)
    if rng.random() < 0.2:
        X[rng.integers(n, size=n // 3 + 1)] = X[rng.integers(n, size=n // 3 + 1)]
    if rng.random() < 0.2:
        X[:, rng.integers(d)] = X[:, 0]
    if rng.random() < 0.2:
        X[:, rng.integers(d)] = rng.choice([0, 1, 7.5])
    if rng.random() < 0.15:
        X += 10 ** rng.uniform(0, 3)
    if rng.random() < 0.2:
        X *= 10 ** rng.uniform(-3, 3, d)
    if rng.random() < 0.4:
        X *= 10 ** rng.uniform(-6, 6)
    return X, signal


def random_kernel(rng, X, explicit):
    spread = X.shape[1] * X.var() or 1.0
    gamma = 10 ** rng.uniform(-3, 2) / spread
    degree = int(rng.integers(2, 4)) if X.shape[1] <= 10 else 2 - (X.shape[1] > 40 and explicit)
    polynomial = kernels.Polynomial(degree, gamma=rng.choice([1, 1 / spread]), coef0=rng.choice([0, 1]))
    if explicit:
        return polynomial if rng.random() < 0.15 else kernels.Linear()
    choices = [
        *[kernels.Linear()] * 5,
        *[kernels.RBF(gamma=gamma)] * 3,
        *[polynomial] * 2,
        kernels.RBF(),
        kernels.Laplacian(gamma=np.sqrt(gamma)),
        kernels.Sigmoid(gamma=1e-3 * gamma),
        kernels.Precomputed(),
        kernels.Custom(lambda A, B: np.exp(-gamma * ((A[:, None] - B) ** 2).sum(axis=2))),
        kernels.RBF(gamma=gamma) + 1 / spread * kernels.Linear(),
        kernels.RBF(gamma=gamma) * polynomial,
    ]
    return choices[rng.integers(len(choices))]


def random_problem(rng):
    X, signal = random_rows(rng)
    n, kind = len(X), rng.choice(["hard", "budget", "soft"], p=[0.08, 0.08, 0.84])
    penalty = [penalties.Lasso(), penalties.ElasticNet(rng.uniform(0.05, 0.95)), *[penalties.Ridge()] * 3][
        rng.integers(5)
    ]
    kernel = random_kernel(rng, X, explicit=kind == "soft" and penalty != penalties.Ridge())
    if isinstance(kernel, kernels.Precomputed):
        X = [kernels.Linear(), kernels.RBF()][rng.integers(2)](X)
    elif not isinstance(kernel, kernels.Custom) and rng.random() < 0.1:
        X = sp.csr_array(X)
    positives = 1 if rng.random() < 0.15 else rng.integers(1, n)
    labels = np.argsort(np.argsort(signal)) < positives
    shared = {"kernel": kernel, "intercept": bool(rng.random() < 0.75)}
    if kind == "hard":
        return sq.hard_margin(X, labels, **shared)
    if kind == "budget":
        return sq.slack_budget(
            X, labels, budget=rng.uniform(0, 2.1) * min(positives, n - positives), **shared
        )
    scale = 10 ** rng.uniform(-6, 6) if rng.random() < 0.3 else 1.0
    choices = [losses.Hinge(), losses.SquaredHinge(), losses.Logistic(), losses.Squared(), losses.Absolute()]
    loss = [*choices, losses.EpsilonInsensitive(scale * 10 ** rng.uniform(-2, 0.3))][rng.integers(6)]
    y = labels if loss.task == "classification" else scale * (signal + rng.choice([0, 0, 100]))
    weights = None
    if rng.random() < 0.3:
        weights = 10 ** rng.uniform(-2, 2, n) * (rng.random(n) < 0.85)
        weights[[np.argmax(labels), np.argmin(labels)]] = 1.0
    return sq.Problem(
        X, y, loss=loss, penalty=penalty, C=10 ** rng.uniform(-4, 5), sample_weight=weights, **shared
    )


def random_route(rng):
    """A form and a solver; half of the problems leave both to the dispatcher."""
    if rng.random() < 0.5:
        return None, None
    solvers = [None, "osqp", "clarabel", "native", *["ecos"] * (find_spec("ecos") is not None)]
    solver = solvers[rng.integers(len(solvers))]
    return None if solver == "native" else [sq.primal, sq.dual, sq.representer][rng.integers(3)], solver


def trial(seed):
    rng = np.random.default_rng(seed)
    form, solver = random_route(rng)
    outcome = Outcome(seed, "", automatic=form is None and solver is None)
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            problem = random_problem(rng)
            size = (
                problem.X.max()
                if isinstance(problem.kernel, kernels.Precomputed)
                else problem.kernel(problem.X).max()
            )
            stiffness = float(problem._costs.max()) * float(size)
            # A hard margin or a budget has no C of its own, so its largest multiplier stands in, if found.
            outcome.mild = np.isinf(problem.C) or stiffness <= 1e6
            outcome.detail = (
                f"{form and form.__name__} {solver} {problem._kind} {problem.X.shape} {problem.loss} "
                f"{problem.penalty} {problem.kernel} C·K={stiffness:.0e}"
            )
            try:
                solution = sq.solve(form(problem) if form else problem, solver=solver)
            except sq.SolveError as error:
                solution, outcome.verdict = error.solution, "SolveError"
            if solution is not None:
                if np.isinf(problem.C):
                    outcome.mild = np.abs(solution.beta).max() * size <= 1e6
                outcome.verdict = outcome.verdict or verdict_on(solution, caught)
                outcome.detail += f" gap={solution.certificate.gap:.0e} true={true_gap(solution):.0e}"
        except (sq.InfeasibleError, sq.InputError) as error:
            outcome.verdict = "infeasible" if isinstance(error, sq.InfeasibleError) else "InputError"
        except Exception as error:
            outcome.verdict, outcome.detail = "FAULT: foreign exception", f"{outcome.detail} {error!r}"
    if foreign := [item for item in caught if not issubclass(item.category, sq.SvmqpWarning)]:
        outcome.verdict, outcome.detail = "FAULT: foreign warning", f"{outcome.detail} {foreign[0]}"
    if time.perf_counter() - started > HANG_SECONDS:
        outcome.verdict = "FAULT: hang"
    return outcome


def verdict_on(solution, caught):
    if solution.certificate.ok:
        return "certified" if true_gap(solution) <= 1e-8 else "FAULT: silently wrong"
    warned = any(issubclass(item.category, sq.AccuracyWarning) for item in caught)
    return "AccuracyWarning" if warned else "FAULT: not certified, and no warning"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--verbose", action="store_true", help="list every problem that is not certified")
    arguments = parser.parse_args()
    outcomes = []
    for seed in range(arguments.first, arguments.first + arguments.count):
        outcomes.append(outcome := trial(seed))
        is_miss = outcome.verdict in ("AccuracyWarning", "SolveError")
        if outcome.verdict.startswith("FAULT") or (is_miss and arguments.verbose):
            print(seed, outcome.verdict, "mild" * bool(outcome.mild), outcome.detail, flush=True)
    print("| Outcome | All routes | Automatic route |\n|---|---|---|")
    for verdict, count in Counter(outcome.verdict for outcome in outcomes).most_common():
        print(f"| {verdict} | {count} | {sum(o.automatic and o.verdict == verdict for o in outcomes)} |")
    mild = [
        o.verdict
        for o in outcomes
        if o.automatic and o.mild and o.verdict not in ("infeasible", "InputError")
    ]
    share = mild.count("certified") / len(mild)
    print(
        f"\nFeasible, automatic and C · max K ≤ 1e6: {mild.count('certified')} of {len(mild)} ({share:.1%})"
    )
    return int(share < 0.99 or any(outcome.verdict.startswith("FAULT") for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
