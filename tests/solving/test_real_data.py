"""Published results, and the hard grid."""

import warnings

import numpy as np
import pytest

import svmqp as sq
from benchmarks import hard_grid, sweep
from benchmarks.oracle import true_gap
from svmqp import kernels, losses
from tests.references import FORMS, LOSSES, PENALTIES
from tests.shared_data import data_path


def test_heart_scale():
    X, y = sq.io.read_data(data_path("libsvm/heart_scale"))
    solution = sq.solve(sq.soft_margin(X, y, kernel=kernels.RBF(gamma=1 / 13)))
    assert (solution.objective, solution.w0) == pytest.approx((100.877292, -0.424508), abs=1e-6)
    assert (len(solution.support), len(solution.bounded), (solution.predict(X) == y).sum()) == (132, 107, 234)
    solution = sq.solve(sq.Problem(X, y, loss=losses.SquaredHinge(), intercept=False))
    assert solution.objective == pytest.approx(121.1347244, abs=1e-7)
    assert (solution.predict(X) == y).sum() == 228


def test_mixture():
    train, lattice = (
        np.loadtxt(data_path(f"esl/mixture_{part}.csv"), delimiter=",", skiprows=1)
        for part in ("train", "lattice")
    )

    def fit(**options):
        solution = sq.solve(sq.soft_margin(train[:, :2], train[:, 2], **options))
        wrong = np.where(solution.predict(lattice[:, :2]) == 1, 1 - lattice[:, 2], lattice[:, 2])
        return (
            solution,
            np.mean(solution.predict(train[:, :2]) != train[:, 2]),
            round(lattice[:, 3] @ wrong, 3),
        )

    solution, _, test_error = fit(C=10_000)
    assert solution.objective == pytest.approx(1_229_796.4436, abs=1e-4)
    assert (*solution.w, solution.w0) == pytest.approx((-0.18973639, 1.20770478, -0.73142188), abs=1e-8)
    assert (len(solution.support), test_error) == (124, 0.288)
    solution, _, test_error = fit(C=0.01)
    assert solution.objective == pytest.approx(1.52779446, abs=1e-8)
    assert (len(solution.free), test_error) == (0, 0.300)
    assert fit(kernel=kernels.Polynomial(4))[1:] == (0.180, 0.245)
    assert fit(kernel=kernels.RBF(gamma=1))[1:] == (0.160, 0.218)


def test_a9a():
    solution = sq.solve(sq.soft_margin(*sq.io.read_data(data_path("libsvm/a9a"))))
    assert solution.objective == pytest.approx(11_433.3872, abs=1e-4)


@pytest.mark.parametrize("solver", [None, "native"])
def test_the_hard_grid(solver):
    near = 0
    for name, problem, objective in hard_grid.cases(data_path("hard-grid")):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sq.AccuracyWarning)
            solution = sq.solve(problem, solver=solver)
        gap = true_gap(solution)
        near += max(gap, solution.certificate.gap) <= 1e-5
        assert solution.certificate.ok or hard_grid.stiffness(problem) > 1e6, name
        if solution.certificate.ok:
            assert gap <= 1e-8, name
            assert solution.objective == pytest.approx(objective, rel=1e-8), name
    assert near >= 140


def real_data(name):
    if name != "sonar":
        return getattr(sq.datasets, name)()
    X, y = sq.io.read_data(data_path("uci/sonar.csv"))
    return X.to_numpy(), y


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize(
    ("name", "loss"),
    [
        pytest.param(name, loss, id=f"{name}-{loss}")
        for loss in LOSSES
        for name in (["breast_cancer", "sonar"] if loss.task == "classification" else ["diabetes"])
    ],
)
def test_every_pair_in_every_form(name, loss, penalty):
    X, y = real_data(name)
    for C in (0.01, 1, 100):
        problem = sq.Problem(X, y, loss=loss, penalty=penalty, C=C)
        for form in FORMS[:2] if penalty._l1 else FORMS:
            solution = sq.solve(form(problem))
            assert solution.certificate.ok
            assert true_gap(solution) <= 1e-9


def test_a_sample_of_the_sweep():
    verdicts = [sweep.trial(seed).verdict for seed in range(60)]
    assert not [verdict for verdict in verdicts if verdict.startswith("FAULT")]
    assert verdicts.count("certified") >= 40
