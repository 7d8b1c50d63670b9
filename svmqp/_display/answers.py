"""Solutions and certificates as tables."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from svmqp._display import latex, monomials
from svmqp._display.problems import title
from svmqp._display.table import Table
from svmqp._linalg.arrays import Array, dense
from svmqp.errors import InputError
from svmqp.kernels import Polynomial

ROLES = ("non-support", "free", "bounded")
_SHOWN = 6
_NOISE = 1e-13  # a term this much smaller than the largest beside it is round-off, and shows as 0


def roles(solution: Any) -> Array:
    """Each row's, by name."""
    codes = np.zeros(len(solution.beta), int)
    codes[solution.free], codes[solution.bounded] = 1, 2
    return np.take(ROLES, codes)


def solution_table(solution: Any) -> Table:
    problem, row, margin = solution.problem, solution.problem.loss._row, solution.margin
    rows = {}
    if problem.kernel._dimension(problem.X) <= 10_000:
        rows["w"] = _named(w := _weights(solution), problem)
        margin = margin if w.any() else math.inf
    if problem.intercept:
        w0, low, high = _cleaned(np.r_[solution.w0, solution.w0_interval], solution._scores, _unit(solution))
        rows["w₀"] = f"{w0:.6g}"
        if low < high:
            rows["w₀"] += f" (any value from {low:.6g} to {high:.6g} is optimal)"
    if hasattr(solution, "rho"):
        # A one-class solution's `margin` is 1/‖w‖.
        width = solution.margin * (solution.rho if problem._kind == "one_class" and solution.rho else 1)
        rows["ρ"], rows["margin ρ/‖w‖"] = f"{solution.rho:z.6g}", f"{width:.6g}"
    elif problem.classes is not None:
        rows["margin 1/‖w‖"] = f"{margin:.6g}"
    elif problem.nu or getattr(solution, "epsilon", 0.0):
        rows["ε, half the tube's width"] = f"{solution.epsilon:.6g}"
    split = f"{len(solution.free)} free, {len(solution.bounded)} bounded"
    if row and row.curvature and not len(solution.bounded):
        split = "each has slack, as the loss is curved"
    if np.isnan(solution.mu).any():
        split = "which are free or bounded is unknown under this loss"
    rows["support vectors"] = f"{len(solution.support)} of {len(problem.y)} rows: {split}"
    if row and problem._kind != "hard":  # the logistic loss and custom ones have no slack
        rows["total slack"] = f"{solution.slack.sum():.6g}"
    if problem.nu:
        rows["ν"] = f"{problem.nu:.6g}"
    if problem._lam:
        rows["λ"] = f"{problem._lam[0]:.6g}, so C = λ/(2n) = {solution.C:.6g}"
    elif name := {"soft": "C", "nu_regression": "C", "budget": "C, the budget's price"}.get(problem._kind):
        rows[name] = f"{solution.C:.6g}"
    return _answer_table(solution, ("Solution", title(problem)), rows.items())


def optimum_table(optimum: Any) -> Table:
    formulation, rows = optimum.formulation, []
    for function in formulation._functions:
        rows.append((f"{function._name}.norm", f"{optimum.value(function.norm):.6g}"))
        if function._has_intercept:
            rows.append((f"{function._name}.w0", _multipliers(optimum.value(function.w0))))
    rows += [(each.name(), _multipliers(optimum.value(each))) for each in formulation._variables]
    return _answer_table(optimum, ("Optimum", ", ".join(f._name for f in formulation._functions)), rows)


def _answer_table(answer: Any, headers: tuple[str, str], rows: Iterable[tuple[str, str]]) -> Table:
    return Table(
        headers,
        [
            ("objective", f"{answer.objective:.10g}"),
            ("gap", f"{answer.certificate.gap:.1e}, {_verdict(answer.certificate)}"),
            *rows,
            *((f"multipliers of {name}", _multipliers(value)) for name, value in answer.multipliers.items()),
            ("route", f"{answer.route.form} on {answer.route.solver}"),
        ],
    )


def certificate_table(certificate: Any) -> Table:
    bound = "recomputed from the data" if certificate.basis == "independent" else "the solver's own"
    rows = [
        ("primal objective", f"{certificate.primal:.15g}"),
        ("dual bound", f"{certificate.dual:.15g}"),
        ("relative gap", f"{certificate.gap:.1e}"),
        *((f"residual: {name}", f"{value:.1e}") for name, value in certificate.residuals.items()),
        ("basis", f"{certificate.basis}: the bound is {bound}"),
    ]
    return Table(("Certificate", _verdict(certificate)), rows)


def kkt_table(solution: Any) -> Any:
    import pandas as pd

    problem, slack, scores = solution.problem, solution.slack, solution._scores
    row = problem.loss._row
    if row is None:
        raise InputError(
            f"{type(problem.loss).__name__} has no margin constraints, so there is no complementary "
            "slackness to tabulate. Use solution.beta and decision_function."
        )
    if problem._kind == "hard":
        slack = np.zeros(len(slack))  # a hard margin has no ξ, so a raw answer's shortfall must show
    if problem.classes is None:
        columns = {"y": problem.y, "beta": solution.beta, "mu": solution.mu, "xi": slack, "f": scores}
        shortfall = np.sign(solution.beta) * (problem.y - scores) - solution.epsilon - slack
        name, product = "|beta|(|y-f|-eps-xi)", np.abs(solution.beta) * shortfall
    else:
        margins, labels = problem.y * scores, problem.classes[(problem.y > 0).astype(int)]
        columns = {"label": labels, "alpha": solution.alpha, "mu": solution.mu, "xi": slack, "yf": margins}
        level = "rho" if problem._kind == "nu_margin" else f"{solution._level:g}"
        name, product = f"alpha({level}-xi-yf)", solution.alpha * (solution._level - slack - margins)
    columns |= {"role": roles(solution), name: product + 0.0, "mu*xi": solution.mu * slack}
    return pd.DataFrame(columns).rename_axis("row")


def _verdict(certificate: Any) -> str:
    return "certified optimal" if certificate.ok else "NOT certified"


def _unit(solution: Any) -> float:
    """The size of f that counts: its value on the margin, or the spread of the targets."""
    problem = solution.problem
    return np.ptp(problem.y) if problem.classes is None else solution._level


def _cleaned(values: Array, beside: Array, unit: float = 0.0) -> Array:
    return np.where(np.abs(values) < _NOISE * np.abs(beside).max(initial=unit), 0.0, values) + 0.0


def _weights(solution: Any) -> Array:
    """Cleaned. A weight is judged by the most that it can add to f, since the columns may differ in scale."""
    problem, w = solution.problem, solution.w
    with np.errstate(all="ignore"):
        largest = np.ravel(dense(abs(problem.X).max(axis=0)))
        terms = np.abs(w) * np.ravel(dense(problem.kernel._features(largest[None])))
    if not np.isfinite(terms).all():
        return w
    return np.where(_cleaned(terms, terms, _unit(solution)), w, 0.0)


def _named(w: Array, problem: Any) -> str:
    names = problem.feature_names or ()
    if isinstance(problem.kernel, Polynomial):
        names = monomials.feature_formulas(problem.kernel, problem.X.shape[1], names)
        return _listed(w, map(latex.plain, names))
    return _listed(w, names if len(names) == len(w) else ())


def _multipliers(value: Any) -> str:
    flat = np.concatenate(value if isinstance(value, list) else [value], axis=None)
    return _listed(_cleaned(flat, flat))


def _listed(values: Array, names: Iterable[str] = ()) -> str:
    shown = [f"{value:.6g}" for value in values[:_SHOWN]]
    text = ", ".join([f"{name}: {value}" for value, name in zip(shown, names, strict=False)] or shown)
    return text if len(values) <= _SHOWN else f"{text}, … ({len(values):,} in all)"
