"""Each judge takes a certified solution, and returns what is wrong with it, or None."""

import tempfile
from pathlib import Path

import numpy as np

import svmqp as sq
from benchmarks import oracle

LARGEST_GAP = 1e-8
FAITHFUL = 1e-6  # what docs/files.md promises of an export's scores


def by_gap(solution, builder=None, nu=None):
    gap = oracle.true_nu_gap(solution, builder, nu) if builder else oracle.true_gap(solution)
    return None if gap <= LARGEST_GAP else f"silently wrong, with a true gap of {gap:.0e}"


def drift(problem, scores, expected):
    """The largest error as a share of the margin or the range, beyond the rounding of the score itself."""
    is_regression = problem.classes is None
    unit = (np.ptp(problem.y) or 1.0) if is_regression else np.maximum(abs(expected), 1)
    return float(((abs(scores - expected) - 64 * oracle.EPS * abs(expected)) / unit).max())


def by_gap_and_predictions(solution):
    problem = solution.problem
    expected = oracle.fit_of(solution).f + oracle.target_origin(problem)
    error = drift(problem, solution.decision_function(problem.X), expected)
    return by_gap(solution) or (
        None if error <= FAITHFUL else f"predicts {error:.0e} off the certified model"
    )


def by_exports(solution):
    """Every format predicts as the solution does, or is refused. svmqp's own loses nothing."""
    problem = solution.problem
    rows = problem.X.toarray() if hasattr(problem.X, "toarray") else problem.X
    rows = np.vstack([rows, (rows + rows[::-1]) / 2])
    expected, labels = solution.decision_function(rows), solution.predict(rows)
    for format in ("svmqp", "libsvm", "liblinear"):
        with tempfile.TemporaryDirectory() as folder:
            try:
                sq.io.save(solution, path := Path(folder, "model"), format=format)
            except sq.InputError as error:
                if format == "svmqp" and not isinstance(problem.kernel, sq.kernels.Custom):
                    return f"cannot be saved: {error}"
                continue
            model = sq.io.load(path)
        error = drift(problem, model.decision_function(rows), expected)
        if not error <= (0 if format == "svmqp" else FAITHFUL):
            return f"the {format} file predicts {error:.0e} off"
        if problem.classes is not None and (model.predict(rows) != labels)[abs(expected) > FAITHFUL].any():
            return f"the {format} file gives other labels"
    return None
