"""Whether the best answer is returned quietly, with a warning, or inside an error."""

from __future__ import annotations

import math
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Block, Form
from svmqp._form.space import STIFF
from svmqp._gram.validity import hides_curvature
from svmqp._linalg.arrays import EPS, inverse, largest_finite, take_columns
from svmqp._methods.progress import USABLE_GAP
from svmqp._optimality.verdict import NEARLY_CANCELLED, Verdict, share_left
from svmqp._solving.options import Options
from svmqp._solving.route import Attempt
from svmqp.errors import AccuracyWarning, SolveError, SvmqpWarning, _advice, _cure
from svmqp.kernels import RBF, Laplacian, Polynomial

# Root mean squares between which data counts as scaled. Two classes out of many may be well off 1.
_SMALL, _LARGE = 0.1, 5.0
_COLLAPSED = 1e-10  # beside what it could be, a polished w this short is 0
_COARSE = 1e-11  # of the targets' spread: an intercept rounded by this much starts to show in the gap
_INDEFINITE = (
    "The Gram matrix has slightly negative eigenvalues, as float32 or a few printed digits leave, and at "
    "this C they matter. Keep the kernel in float64, or lower C."
)
_NO_CERTIFICATE = (
    "If the optimum is not attained, or no model meets the cones with room to spare, then no certificate "
    "exists. "
)
_larger_tol = partial(_cure, "larger tol", "accept a larger tol")
_PACKAGE = str(Path(__file__).parents[1])


def warn(warning: Warning | str) -> None:
    """Warn at the line of the user's code that called us."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(warning, SvmqpWarning, level)


def caveat(form: Form, verdict: Verdict, answer: Any, options: Options) -> Warning | None:
    """The warning that goes with this answer, if any. One too poor to return is raised in a SolveError."""
    certificate = verdict.certificate
    if not options.polish:
        return None
    if certificate.ok:
        if _is_indefinite(form, verdict):
            return SvmqpWarning(
                f"The certificate shows a stationary point, but no lower bound. {_INDEFINITE}"
            )
        return _collapse(form, verdict)
    found = f"The gap is {certificate.gap:.1e}, and the tolerance is {options.tol:g}."
    if certificate.gap < certificate._worst:
        name = max(certificate.residuals, key=certificate.residuals.__getitem__)
        found += f" The {name} is violated by {certificate._worst:.1e}."
    if options.watch.expired:
        return AccuracyWarning(f"The time limit came first. {found} Raise time_limit.")
    found += " " + _cause(form, verdict)
    if certificate._worst <= USABLE_GAP:
        return AccuracyWarning(f"The solution is not certified. {found}")
    if answer is None:
        raise SolveError(f"No attempt came near the optimum. {found}")
    raise SolveError(
        f"No attempt came near the optimum ({_listed(answer.route.attempts)}). {found}"
        + _cure("attribute", " The best attempt is in .solution."),
        solution=answer,
    )


def no_answer(form: Form, attempts: tuple[Attempt, ...], options: Options) -> SolveError:
    if options.watch.expired:
        cure = "Raise time_limit."
    elif any(each.form != "dual" and each.status == "infeasible" for each in attempts) and _titled(form):
        cure = _too_little_room(form, _scaling(form))  # since no clash was found
    else:
        cure = _advice(*_scaling(form), _cure("another solver", "try another solver"))
    return SolveError(f"No solver returned an answer ({_listed(attempts) or 'out of time'}). " + cure)


def _listed(attempts: tuple[Attempt, ...]) -> str:
    return "; ".join(f"{attempt.form} on {attempt.solver}: {attempt.status}" for attempt in attempts)


def _cause(form: Form, verdict: Verdict) -> str:
    certificate = verdict.certificate
    scaling = _scaling(form)
    terms = form.terms
    if _is_indefinite(form, verdict):
        return _INDEFINITE
    if (step := EPS * np.abs(form.origin).max(initial=0.0)) > _COARSE * form.target_size:
        lead = f"The targets are so far from 0 that float64 holds the intercept only to {step:.0e}. "
        return lead + _advice("subtract their mean", _larger_tol())
    cost = largest_finite(np.abs([terms.lower, terms.upper, inverse(2 * terms.kappa)]))
    stiffness = cost * form.space.gram.diagonal.max()
    unmet = [certificate.residuals.get(block.residual, 0.0) for block in _titled(form)]
    is_all_hard = not (cost or form.has_costs or not form.is_quadratic)
    is_infeasible = max(unmet, default=0) > USABLE_GAP or certificate.dual > 2 * abs(certificate.primal)
    if unmet and (is_all_hard or (is_infeasible and stiffness <= STIFF / 10)):
        return _too_little_room(form, scaling)
    if not math.isfinite(certificate.dual) or not np.all(form.regulariser.ridge + form.regulariser.l1):
        return _NO_CERTIFICATE + _advice("give f.squared_norm a cost", "bound the variables", *scaling)
    if form.has_costs and share_left(form, verdict) < NEARLY_CANCELLED:
        cure = "raise nu" if getattr(form.source, "nu", None) else "reward a wide margin more"
        return "w is so near 0 that float64 leaves it few digits. " + _advice(cure, *scaling, _larger_tol())
    if stiffness > STIFF / 10:
        limit = (
            f"limits the gap to about {EPS * stiffness:.0e}" if EPS * stiffness < 0.01 else "is too coarse"
        )
        advice = _advice(
            *scaling,
            "choose a lower C",
            "lower the kernel's gamma or degree" if isinstance(form.space.gram.kernel, Polynomial) else "",
            _larger_tol() if certificate._worst <= USABLE_GAP else "",
        )
        return f"C · max K(x, x) is {stiffness:.0e}, so float64 {limit}. {advice}"
    if certificate.gap <= 4 * certificate.residuals["round-off"] or certificate.gap < 1e-13:
        return "That is the round-off of float64 here. " + _advice(*scaling, _larger_tol())
    other = _cure("another solver", "try another form or solver")
    return "Progress stopped there. " + _advice(*scaling, "choose a lower C", other)


def _too_little_room(form: Form, scaling: list[str]) -> str:
    blocks = _titled(form)
    names = ", ".join(dict.fromkeys(block.title for block in blocks if not block.cure))
    cures = [block.cure for block in blocks] + [names and f"loosen {names}", *scaling]
    if isinstance(form.space.gram.kernel, RBF | Laplacian):
        cures.append("raise gamma")
    lead = "The constraints probably leave too little room" if names else "The margin is probably too narrow"
    return f"{lead} for float64 to resolve. " + _advice(*cures)


def _titled(form: Form) -> list[Block]:
    return [block for block in form.stated.blocks if block.title]


def _scaling(form: Form) -> list[str]:
    """The advice to scale, for the data that is not scaled already."""
    X = form.space.gram.points
    terms = form.terms.take(slice(form.samples))
    cures = []
    with np.errstate(over="ignore", invalid="ignore"):
        is_stacked = form.space.groups[0].stop
        if X.ndim == 2 and not (form.space.gram.kernel._is_precomputed or is_stacked):
            if sp.issparse(X):  # only the columns in use, since there may be billions
                X = take_columns(X, np.unique(X.indices))
            if not _SMALL <= np.sqrt((X * X).mean(axis=0).max(initial=0.0)) <= _LARGE:
                cures.append(_cure("standardise", "centre and standardise the features"))
        size = np.sqrt(np.mean(terms.target**2)) + np.abs(form.origin).max(initial=0.0)
        if size and not _SMALL <= size <= _LARGE:
            cures.append("centre and standardise the target")
    return cures


def _collapse(form: Form, verdict: Verdict) -> Warning | None:
    """Where a loss alone is least at w = 0, that is simply the fit. Constraints or a small ν force it."""
    pull = np.abs(form.coefficients(verdict.beta)).sum()
    nu = getattr(form.source, "nu", None) if not form.terms.target[: form.samples].any() else None
    if not (pull and (nu or form.parts)):
        return None
    # Compare with what w could be at this C, so that a tiny C alone does not look like a collapse.
    longest = form.space.lengths.max() or 1.0
    possible = min(form.target_size / longest, pull * longest)
    if form.length(verdict.model) > _COLLAPSED * possible:
        return None
    if nu:
        return SvmqpWarning(
            f"At nu = {nu:g} the solution collapses to w = 0 and ρ = 0, so the model ignores its input: no "
            "margin leaves out so small a share of these rows. Raise nu, or use a more flexible kernel."
        )
    names = ", ".join(dict.fromkeys(repr(part.name) for part in form.parts))
    return SvmqpWarning(
        f"w is 0 under the constraints {names}, so the model ignores its input. "
        "Check their signs, or loosen them."
    )


def _is_indefinite(form: Form, verdict: Verdict) -> bool:
    beta = form.coefficients(verdict.beta)
    rows = np.flatnonzero(beta)
    objective = abs(verdict.certificate.primal - form.constant) / form.weight
    return hides_curvature(form.space.gram, rows, beta[rows], objective)
