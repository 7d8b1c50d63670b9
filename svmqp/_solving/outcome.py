"""Whether the best answer is returned quietly, with a warning, or inside an error."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from svmqp._form.form import Form
from svmqp._gram.validity import is_above
from svmqp._linalg.arrays import EPS, squared_norms
from svmqp._methods.progress import USABLE_GAP
from svmqp._problem import Problem
from svmqp._solving.options import Options
from svmqp._solving.route import Attempt
from svmqp._solving.solution import Solution
from svmqp.errors import AccuracyWarning, SolveError, SvmqpWarning, _advice, _cure
from svmqp.kernels import RBF, Laplacian, Polynomial

# Root mean squares between which data counts as scaled. Two classes out of many may be well off 1.
_SMALL, _LARGE = 0.1, 5.0
_SPECTRUM_ROWS, _HARMLESS_SHARE = 1000, 1e-5
_INDEFINITE = (
    "The Gram matrix has slightly negative eigenvalues, as float32 leaves, and at this C they matter. "
    "Compute the kernel in float64, or lower C."
)
_LARGER_TOL = _cure("larger tol", "accept a larger tol")
_PACKAGE = str(Path(__file__).parents[1])


def warn(warning: Warning) -> None:
    """Warn at the line of the user's code that called us."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def caveat(form: Form, solution: Solution, options: Options) -> Warning | None:
    """The warning that goes with this solution, if any. One too poor to return is raised in a SolveError."""
    certificate = solution.certificate
    if not options.polish:
        return None
    if certificate.ok:
        if _is_indefinite(form, solution):
            return SvmqpWarning(
                f"The certificate shows a stationary point, but no lower bound. {_INDEFINITE}"
            )
        return _collapse(form, solution)
    found = f"The gap is {certificate.gap:.1e}, and the tolerance is {options.tol:g}."
    if certificate.gap < certificate._worst:
        name = max(certificate.residuals, key=lambda key: certificate.residuals[key])
        found += f" The {name} is violated by {certificate.residuals[name]:.1e}."
    if options.watch.expired:
        return AccuracyWarning(f"The time limit came first. {found} Raise time_limit.")
    if certificate._worst <= USABLE_GAP:
        return AccuracyWarning(f"The solution is not certified. {found} " + _cause(form, solution))
    raise SolveError(
        f"No attempt came near the optimum ({_listed(solution.route.attempts)}). {found} "
        + _cause(form, solution)
        + _cure("attribute", " The best attempt is in .solution."),
        solution=solution,
    )


def no_engine(status: str) -> SolveError:
    return SolveError(
        f"The native engine {status}. It needs a working numba, with NUMBA_DISABLE_JIT unset. "
        "Leave the solver out, and a general solver stands in."
    )


def no_answer(form: Form, attempts: tuple[Attempt, ...], options: Options) -> SolveError:
    cure = (
        "Raise time_limit."
        if options.watch.expired
        else _advice(*_scaling(form.source), _cure("another solver", "try another solver"))
    )
    return SolveError(f"No solver returned an answer ({_listed(attempts) or 'out of time'}). " + cure)


def _listed(attempts: tuple[Attempt, ...]) -> str:
    return "; ".join(f"{attempt.form} on {attempt.solver}: {attempt.status}" for attempt in attempts)


def _cause(form: Form, solution: Solution) -> str:
    problem, certificate = form.source, solution.certificate
    if _is_indefinite(form, solution):
        return _INDEFINITE
    scaling, kernel = _scaling(problem), problem.kernel
    if certificate.basis == "solver":
        return (
            "With a custom loss or penalty, or a constraint that is not affine, the answer is only as exact "
            "as the solver. " + _advice(*scaling, _LARGER_TOL)
        )
    if problem._kind != "soft":
        cures = [
            _cure("soft margin", "use soft_margin") if problem.budget is None else "use a larger budget",
            *scaling,
        ]
        cures += ["raise gamma"] * isinstance(kernel, RBF | Laplacian)
        return "The margin is probably too narrow for float64 to resolve. " + _advice(*cures)
    stiffness = float(problem._costs.max() * form.space.gram.diagonal.max())
    if stiffness > 1e5:
        limit = (
            f"limits the gap to about {EPS * stiffness:.0e}" if EPS * stiffness < 0.01 else "is too coarse"
        )
        cures = [*scaling, "choose a lower C"]
        cures += ["lower the kernel's gamma or degree"] * isinstance(kernel, Polynomial)
        cures += [_LARGER_TOL] * (certificate._worst <= USABLE_GAP)
        return f"C · max K(x, x) is {stiffness:.0e}, so float64 {limit}. " + _advice(*cures)
    if certificate.gap <= 4 * certificate.residuals["round-off"] or certificate.gap < 1e-13:
        return "That is the round-off of float64 here. " + _advice(*scaling, _LARGER_TOL)
    other = _cure("another solver", "try another form or solver")
    return "Progress stopped there. " + _advice(*scaling, "choose a lower C", other)


def _scaling(problem: Problem) -> list[str]:
    """The advice to scale, for the data that is not scaled already."""
    X, y, cures = problem.X, problem.y, []
    with np.errstate(over="ignore", invalid="ignore"):
        if X.ndim == 2 and not problem.kernel._is_precomputed:
            if sp.issparse(X):  # only the columns in use, since there may be billions
                squares = np.bincount(np.unique(X.indices, return_inverse=True)[1], X.data**2)
            else:
                squares = squared_norms(X.T)
            if not _SMALL <= np.sqrt(squares.max(initial=0.0) / len(y)) <= _LARGE:
                cures.append(_cure("standardise", "centre and standardise the features"))
        if problem.classes is None and not _SMALL <= np.sqrt(np.mean(y**2)) <= _LARGE:
            cures.append("centre and standardise the target")
    return cures


def _collapse(form: Form, solution: Solution) -> Warning | None:
    if not (form.source._constraints and solution.beta.any()):  # with β = 0, the loss is content
        return None
    # Compare with what w could be at this C, so that a tiny C alone does not look like a collapse.
    length = float(form.space.lengths.max()) or 1.0
    possible = min(form.target_size / length, float(np.abs(solution.beta).sum()) * length)
    if 1 / solution.margin <= (1e-10 if solution.certificate.basis == "independent" else 1e-6) * possible:
        names = ", ".join(repr(name) for name, _ in form.source._constraints)
        return SvmqpWarning(
            f"w is 0 under the constraints {names}, so the model ignores its input. "
            "Check their signs, or loosen them."
        )
    return None


def _is_indefinite(form: Form, solution: Solution) -> bool:
    """A negative eigenvalue λ that passed as round-off still moves the objective, by up to |λ|·‖β‖²/2."""
    if form.source.kernel._is_psd or not len(solution.support):
        return False
    rows = np.sort(np.argsort(-np.abs(solution.beta))[: min(len(solution.support), _SPECTRUM_ROWS)])
    block = form.space.gram.block(rows, rows)
    harmless = 2 * _HARMLESS_SHARE * abs(solution.objective) / float(solution.beta @ solution.beta)
    size = float(np.abs(block).max())
    return size > 0 and not is_above(block, -max(harmless, 8 * len(rows) * EPS * size))
