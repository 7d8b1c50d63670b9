"""The sweep's judges pass a right answer, and notice a wrong one."""

from dataclasses import replace

import numpy as np
import pytest

import svmqp as sq
from benchmarks.sweep import judges
from benchmarks.sweep.reference import Reference

X, y = sq.datasets.moons(30, noise=0.3)


@pytest.mark.parametrize("mean", [0, 1e9])
def test_the_gap_sees_a_wrong_intercept_whatever_the_mean(mean):
    solution = sq.solve(sq.Problem(X, y + mean, loss=sq.losses.Squared()))
    assert judges.by_gap_and_predictions(solution) is None
    assert "silently wrong" in judges.by_gap(replace(solution, w0=solution.w0 + 1e-3))


def test_the_reference_sees_a_broken_constraint_and_a_needless_one():
    problem, cap = sq.soft_margin(X, y), lambda v: v.scores <= 0.5
    reference, capped = Reference(problem, X[:0]), sq.solve(problem.subject_to(cap=cap))
    assert reference.judge(capped, [cap]) is None
    assert "violates" in reference.judge(sq.solve(problem), [cap])
    assert "Clarabel finds" in reference.judge(capped, [])


def test_an_export_that_predicts_otherwise_is_seen(monkeypatch):
    solution, other = (sq.solve(sq.soft_margin(X, np.sign(y), C=C)) for C in (1, 0.1))
    assert judges.by_exports(solution) is None
    monkeypatch.setattr(sq.io, "load", lambda path: other.model)
    assert "predicts" in judges.by_exports(solution)
