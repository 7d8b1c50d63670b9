"""svmqp compare"""

from __future__ import annotations

import math
from argparse import Namespace
from typing import Any

from svmqp._analysis.compare import Comparison, compare
from svmqp._cli.files import TrainingData, about, check_picture, picture
from svmqp._cli.statement import FAMILIES, loss_of, statement_of, targets_of
from svmqp._problem import Problem, with_nu
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solve
from svmqp.errors import InputError


def run(arguments: Namespace) -> tuple[str, dict[str, Any]]:
    loss = loss_of(arguments)
    check_picture(arguments.plot)
    if arguments.hard and arguments.weight:
        raise InputError("A hard margin has no cost to weight. Leave out --hard or the weights.")
    data = TrainingData(arguments)
    with about(arguments.data, data.file):
        y = targets_of(arguments, data.file, loss)
        problem = Problem(data.X, y, C=arguments.C, **statement_of(arguments, data.file, loss))
        if arguments.svm_type in FAMILIES:
            problem = with_nu(problem, FAMILIES[arguments.svm_type], arguments.nu)
        elif arguments.hard:
            problem = problem._replace(C=math.inf)
        comparison = compare(problem)
        if not comparison.solutions:
            solve(problem)  # raises the cause, with its witness
    lines = [data.described(problem, problem.classes), str(comparison)]
    if arguments.plot and comparison.solutions:
        _draw(comparison.solutions[0], arguments.plot)
        lines.append(f"Saved {arguments.plot}")
    return "\n".join(lines), record_of(comparison)


def record_of(comparison: Comparison) -> dict[str, Any]:
    forms = [
        {
            "form": solution.route.form,
            "solver": solution.route.solver,
            "objective": solution.objective,
            "gap": solution.certificate.gap,
            "ok": solution.certificate.ok,
            "w0": solution.w0,
            "support_vectors": len(solution.support),
            "seconds": solution.route.seconds,
        }
        for solution in comparison.solutions
    ]
    failed = {row[0]: row[1] for row in comparison._table.rows if len(row) == 2}
    return {
        "agree": comparison.agree,
        "forms": forms,
        "failed": failed,
        "notes": comparison._table.notes,
    }


def _draw(solution: Solution, path: str) -> None:
    from svmqp import plot
    from svmqp.plot._duals import title_with_objectives
    from svmqp.plot._style import axes

    problem = solution.problem
    with picture(path, 2, (10.4, 4.7)) as (left, right):
        if problem.classes is not None and problem.X.shape[1] == 2 and not problem.kernel._is_precomputed:
            plot.primal_dual(solution, ax=(left, right))
        elif problem.classes is not None:
            plot.margins(solution, ax=left)
            plot.complementarity(solution, ax=right)
        else:
            plot.tube(solution, ax=left)
            axes(right).scatter(problem.y - solution._scores, solution.beta, s=14)
            right.set(xlabel="$y - f(x)$", ylabel=r"$\beta$")
        title_with_objectives(left, right, solution)
