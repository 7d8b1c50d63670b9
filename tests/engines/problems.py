"""Problems for the engines, the calls that solve them, and their restatement for the judges."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from svmqp import kernels, losses
from svmqp._form.form import Candidate
from svmqp._form.lower import loss_terms, lower
from svmqp._form.rows import RowForm
from svmqp._form.space import Space
from svmqp._gram.matrix import Gram
from svmqp._methods.kernel.engine import solve_kernel
from svmqp._methods.linear.engine import solve_linear
from svmqp._methods.polish import polished
from svmqp._problem import Problem
from svmqp._watch import Watch
from svmqp.kernels._base import Scaled, Sum
from tests.engines import reference

LOSSES = {
    "hinge": losses.Hinge(),
    "squared hinge": losses.SquaredHinge(),
    "logistic": losses.Logistic(),
    "squared": losses.Squared(),
    "absolute": losses.Absolute(),
    "insensitive": losses.EpsilonInsensitive(reference.EPSILON),
}


def make(loss="hinge", rows=80, columns=6, density=None, weighted=False, seed=0, **options):
    random = np.random.default_rng(seed)
    if density is None:
        X = random.normal(size=(rows, columns))
    else:
        X = sp.random_array((rows, columns), density=density, rng=random, format="csr")
    signal = X @ random.normal(size=columns)
    y = (signal - signal.mean()) / signal.std() + 0.3 + 0.5 * random.normal(size=rows)
    weights = random.choice([0.0, 0.5, 1.0, 3.0], rows) if weighted else None
    loss = LOSSES[loss]
    return Problem(
        X, y > 0 if loss.task == "classification" else y, loss=loss, sample_weight=weights, **options
    )


def standard_form(problem):
    return RowForm.of_terms(loss_terms(problem), problem.intercept)


def by_kernel(problem, *, stored=False, watch=None, cache_mb=None, start=None):
    gram = Gram(problem.kernel, problem.X)
    if stored:
        assert gram.matrix.ndim == 2
    watch = watch or Watch()
    if problem.loss == losses.Logistic():  # which no engine takes over a Gram matrix
        form = lower(problem, Space(gram, explicit=False))
        found = polished(
            form, form.zero if start is None else Candidate(start), 1e-9, watch, cache_mb
        ).candidate
        return reference.Answer(found.beta, w0=found.u.sum(), coefficients=found.w)
    form = standard_form(problem)
    return reference.Answer(solve_kernel(form, gram, tol=1e-9, watch=watch, cache_mb=cache_mb, start=start))


def by_features(problem, *, watch=None, start=None):
    start = None if start is None else Candidate(start, start @ problem.X)
    found = solve_linear(standard_form(problem), problem.X, tol=1e-9, watch=watch or Watch(), start=start)
    return reference.Answer(found.beta, found.w, found.u.sum())


def clarabel_optimum(problem):
    return reference.clarabel_optimum(_restated(problem))


def bounds(problem, answer):
    return reference.bounds(_restated(problem), answer)


def gap(problem, answer):
    primal, dual = bounds(problem, answer)
    return abs(primal - dual) / primal


def _restated(problem):
    loss = next(name for name, each in LOSSES.items() if each == problem.loss)
    kernel = None if isinstance(problem.kernel, kernels.Linear) else partial(_gram, problem.kernel)
    return reference.Statement(
        problem.X, problem.y, problem.C * problem._weights, loss, problem.intercept, kernel
    )


def _gram(kernel, X):
    """By the formula, with only the parameters taken from the kernel."""
    match kernel:
        case kernels.Linear():
            return reference.inner_products(X)
        case kernels.Polynomial():
            return (kernel.gamma * reference.inner_products(X) + kernel.coef0) ** kernel.degree
        case kernels.RBF():
            return reference.radial(X, kernel.gamma, 2)
        case kernels.Laplacian():
            return reference.radial(X, kernel.gamma, 1)
        case Scaled():
            return kernel.factor * _gram(kernel.kernel, X)
        case Sum():
            return _gram(kernel.left, X) + _gram(kernel.right, X)
    return kernel.function(X, X)
