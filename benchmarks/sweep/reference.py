"""Problems with constraints or a custom loss, written again in plain CVXPY and solved by Clarabel."""

import warnings
from types import SimpleNamespace

import cvxpy as cp
import numpy as np

from benchmarks import oracle
from benchmarks.sweep.problems import has_features

AGREEMENT = 1e-6  # Clarabel's answer is feasible only to its tolerance, so it can lie a little too low
FEASIBILITY = 1e-7  # absolute, since these problems have rows and scores of about unit size


def slack_of(loss, y, f):
    """The least ξ that the scores allow, as an expression."""
    if loss.task == "classification":
        return cp.pos(1 - cp.multiply(y, f))
    return cp.pos(cp.abs(y - f) - getattr(loss, "epsilon", 0))


def losses_of(loss, y, f, slack):
    name = type(loss).__name__
    if name == "Custom":
        return loss.function(y, f)
    if name == "Logistic":
        return cp.logistic(-cp.multiply(y, f))
    if name == "Quantile":
        return cp.maximum(loss.tau * (y - f), (loss.tau - 1) * (y - f))
    if name == "Huber":
        return cp.huber(slack, loss.delta) / 2
    return cp.square(slack) if "Squared" in name else slack


class Reference:
    """A problem over the features of its rows and of the further points Z."""

    def __init__(self, problem, Z):
        self.problem, self.Z, self.n = problem, Z, len(problem.y)
        points = np.vstack([problem.X, Z])
        if has_features(problem.kernel):
            self.features = oracle.feature_matrix(problem.kernel, points).astype(float)
        else:
            values, vectors = np.linalg.eigh(
                oracle.kernel_matrix(problem.kernel, points, points).astype(float)
            )
            self.features = vectors[:, values > 0] * np.sqrt(values[values > 0])

    def view(self, w, w0, slack=None, scores=None):
        """The `v` that a constraint takes. f is known only at Z."""
        scores = self.features @ w + w0 if scores is None else scores
        own = scores[: self.n]
        slack = slack_of(self.problem.loss, self.problem.y, own) if slack is None else slack
        return SimpleNamespace(w=w, w0=w0, scores=own, slack=slack, f=lambda Z: scores[self.n :])

    def optimum(self, constraints):
        """Clarabel's objective, or None if it fails."""
        problem, w, slack = self.problem, cp.Variable(self.features.shape[1]), cp.Variable(self.n)
        v = self.view(w, cp.Variable() if problem.intercept else 0.0, slack)
        l1 = oracle.l1_ratio(problem.penalty)
        objective = (1 - l1) * cp.sum_squares(w) / 2 + (l1 * cp.norm1(w) if l1 else 0)
        rules = [slack >= slack_of(problem.loss, problem.y, v.scores), *(rule(v) for rule in constraints)]
        if problem.budget is None:
            objective += problem._costs @ losses_of(problem.loss, problem.y, v.scores, slack)
        else:
            rules.append(cp.sum(slack) <= problem.budget)
        program = cp.Problem(cp.Minimize(objective), rules)
        with warnings.catch_warnings(action="ignore"):
            try:
                program.solve(solver="CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)
            except cp.SolverError:
                return None
        return program.value if program.status == "optimal" else None

    def judge(self, solution, constraints):
        """The model must be feasible, have the objective that it claims, and be no worse than Clarabel's."""
        problem = self.problem
        scores = cp.Constant(solution.decision_function(np.vstack([problem.X, self.Z])))
        w = cp.Constant(solution.w) if has_features(problem.kernel) else None
        v = self.view(w, cp.Constant(solution.w0), scores=scores)
        violations = [np.max(rule(v).violation()) for rule in constraints]
        primal = float(oracle.fit_of(solution).penalty)
        if problem.budget is None:
            primal += problem._costs @ losses_of(problem.loss, problem.y, v.scores, v.slack).value
        else:
            violations.append(v.slack.value.sum() - problem.budget)
        if not (worst := max(violations, default=0)) <= FEASIBILITY:
            return f"violates a constraint by {worst:.0e}"
        allowance = AGREEMENT * max(abs(primal), 1e-2)  # Clarabel's tolerance is also absolute
        if not abs(primal - solution.objective) <= allowance:
            return f"claims the objective {solution.objective:.9g}, but has {primal:.9g}"
        optimum = self.optimum(constraints)
        if optimum is not None and primal > optimum + allowance:
            return f"has the objective {primal:.9g}, but Clarabel finds {optimum:.9g}"
        return None
