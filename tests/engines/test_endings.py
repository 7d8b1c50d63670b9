"""Solves that float64 cannot finish end by themselves. Work is counted here, and timed in the benchmark."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.preprocessing import scale

import svmqp as sq
from benchmarks.endings import overlapping
from svmqp._form.form import Candidate
from svmqp._methods import polish
from svmqp._methods.general.newton_system import LinearSolver
from svmqp._methods.kernel import engine as kernel
from svmqp._methods.linear import newton_system, proximal
from svmqp._methods.linear.newton_system import NewtonSystem
from svmqp._methods.polish import polished
from svmqp._methods.progress import Trend, digits_lost
from svmqp._programs.setup import prepare
from svmqp._watch import Watch
from svmqp.kernels import RBF, Laplacian, Polynomial
from tests.engines.problems import by_features, by_kernel, gap, make
from tests.engines.reference import Answer
from tests.shared_data import data_path


def counted(monkeypatch, owner, name, most):
    """Fails the test at once where a loop would go on."""
    function, calls = getattr(owner, name), []

    def counting(*arguments, **options):
        calls.append(name)
        if len(calls) > most:
            pytest.fail(f"{name} was called over {most} times")
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, counting)
    return calls


def test_a_trend_needs_halvings():
    trend, stalls = Trend(patience=2), []
    for value in (8, 7, 3.9, 3, np.nan, 2, 1.9):
        trend.spend(1)
        trend.note(gap=value)
        stalls.append(trend.has_stalled)
    assert stalls == [False] * 5 + [True, False]


@pytest.mark.parametrize(("distance", "is_hopeless"), [(1e-5, False), (1e-7, True)])
def test_two_close_points(distance, is_hopeless):
    # Two unit vectors this far apart have α = D = 2 / distance², and scores that are off by about ε·α.
    alpha = 2 / distance**2
    assert (digits_lost(np.array([alpha, -alpha]), np.ones(2), 1.0) > 1) == is_hopeless


@pytest.mark.parametrize("rows", [1000, 20_000])
def test_a_hard_margin_on_overlapping_classes(rows, monkeypatch):
    counted(monkeypatch, LinearSolver, "solve", 500)
    with pytest.raises(
        sq.SolveError, match="too narrow for float64.*Use soft_margin, or raise gamma"
    ) as caught:
        sq.solve(sq.hard_margin(*overlapping(rows), kernel=RBF()))
    assert len(caught.value.solution.route.attempts) == 1


def test_a_hard_margin_that_float32_cannot_see():
    problem = sq.hard_margin(*overlapping(1000), kernel=Laplacian(1e-6))
    assert gap(problem, by_kernel(problem)) < 1e-3


def test_the_polish_keeps_a_good_start_among_huge_coefficients(monkeypatch):
    problem = sq.hard_margin(*overlapping(700, 3), kernel=RBF(0.4))
    start = by_kernel(problem)
    counted(monkeypatch, LinearSolver, "solve", 200)
    form = prepare(problem)
    with np.errstate(all="ignore"):
        verdict = polished(form, Candidate(start.beta), 1e-9, Watch())
    assert gap(problem, Answer(verdict.beta)) < 1e-2


@pytest.mark.parametrize("loss", [sq.losses.Hinge(), sq.losses.SquaredHinge(), sq.losses.Logistic()])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("degree", [2, 3])
def test_few_rows_of_many_raw_features_are_not_left_to_iterations(monkeypatch, loss, intercept, degree):
    """Conjugate gradients would use all their steps on each of hundreds of systems."""
    counted(monkeypatch, newton_system, "conjugate_gradients", 20)
    X, y = load_breast_cancer(return_X_y=True)
    problem = sq.Problem(X[:100], y[:100], loss=loss, kernel=Polynomial(degree), intercept=intercept)
    assert sq.solve(problem, solver="native").certificate.ok


def test_no_cvxpy_solver_follows_an_engine_that_left_only_round_off():
    """On a large ν problem five of them would take a hundred times as long, to end at the same gap."""
    problem = sq.nu_margin(*overlapping(520, 4), nu=0.7, kernel=RBF(0.1))
    with pytest.warns(sq.AccuracyWarning):
        round_off = sq.solve(problem, tol=1e-17).certificate.residuals["round-off"]
    with pytest.warns(sq.AccuracyWarning):
        solution = sq.solve(problem, tol=round_off / 5)
    assert len(solution.route.attempts) == 1


def test_a_budget_that_only_a_huge_w_could_meet():
    with pytest.raises(sq.SolveError, match="Use a larger budget") as caught:
        sq.solve(sq.slack_budget(*overlapping(520, 1), budget=5, kernel=RBF()))
    assert len(caught.value.solution.route.attempts) == 1


def test_the_polish_soon_gives_up_on_a_tolerance_just_under_the_round_off(monkeypatch):
    counted(monkeypatch, polish, "finished", 12)
    X, y = load_iris(return_X_y=True)
    problem = sq.soft_margin(scale(X)[50:], y[50:], C=1e7, kernel=RBF(1e-6))
    with pytest.warns(sq.AccuracyWarning):
        assert sq.solve(problem, solver="newton", tol=5e-10).certificate.gap < 5e-9


def test_an_answer_that_is_exact_to_round_off_is_not_sought_again(monkeypatch):
    counted(monkeypatch, LinearSolver, "solve", 800)
    X, y = load_iris(return_X_y=True)
    rows = np.random.default_rng(3).permutation(150)[:120]
    with pytest.warns(sq.AccuracyWarning, match=r"about 2e-06\. Choose a lower C, or accept a larger tol\.$"):
        solution = sq.solve(sq.soft_margin(scale(X[rows]), y[rows] == 1, C=1e10, kernel=RBF(1e-5)))
    assert solution.certificate.gap < 1e-5 and len(solution.route.attempts) == 1


@pytest.mark.parametrize(
    ("x_scale", "y_scale", "named"), [(1, 1, []), (100, 1, ["features"]), (1, 100, ["target"])]
)
def test_only_unscaled_data_is_told_to_scale(x_scale, y_scale, named):
    X, y = overlapping(30, 1)
    problem = sq.Problem(
        x_scale * X, y_scale * y, C=1e15, kernel=RBF(1e-3 / x_scale**2), loss=sq.losses.Absolute()
    )
    with pytest.raises(sq.SolveError, match="lower C") as caught:
        sq.solve(problem)
    assert [
        part for part in ("features", "target") if f"standardise the {part}" in str(caught.value)
    ] == named


def test_the_kernel_engine_stops_where_its_rounds_only_creep(monkeypatch):
    def creep(matrix, terms, beta, slopes, *_):
        step = 1e-9 * (terms.lower + terms.upper) * (1 if beta.any() else 1e6)
        beta += step
        slopes -= matrix[:, : len(beta)] @ step
        return True

    monkeypatch.setattr(kernel, "solve_block", creep)
    calls = counted(monkeypatch, kernel, "solve_block", 100)
    by_kernel(make(kernel=RBF(0.3), intercept=False))
    assert len(calls) > 10


def test_the_linear_engine_stops_where_newton_steps_never_arrive(monkeypatch):
    monkeypatch.setattr(proximal, "_STEPS_A_CALL", 0)  # so that every step comes from `NewtonSystem`
    monkeypatch.setattr(NewtonSystem, "solve", lambda _, curvatures, downhill: 1e-6 * downhill)
    monkeypatch.setattr(NewtonSystem, "is_exact", property(lambda _: False, lambda *_: None), raising=False)
    calls = counted(monkeypatch, NewtonSystem, "solve", 2000)
    by_features(make(rows=400))
    assert len(calls) > 200


def test_a_cubic_kernel_on_raw_spam(monkeypatch):
    X, labels = sq.io.read_data(data_path("uci/spam.csv.gz"))
    counted(monkeypatch, kernel, "solve_block", 2000)
    with pytest.raises(sq.SolveError, match="Centre and standardise the features"):
        sq.solve(sq.soft_margin(X, labels, kernel=Polynomial(3)))


@pytest.mark.parametrize("column", [0, 2])
def test_a_limit_that_reads_every_score_leaves_newton_its_digits(monkeypatch, column):
    X, labels = map(np.asarray, sq.io.read_data(data_path("uci/shuttle.csv.gz")))
    X = scale(X)
    plain, group = sq.soft_margin(X, labels == "Rad.Flow"), X[:, column] > 0
    c = group - group.mean()
    limit = abs(c @ sq.solve(plain).decision_function(X)) / 2
    monkeypatch.setattr(proximal, "_STEPS_A_CALL", 0)
    counted(monkeypatch, NewtonSystem, "solve", 200)  # a plain fit takes about 40
    assert sq.solve(plain.subject_to(fair=lambda v: cp.abs(c @ v.scores) <= limit)).certificate.ok
