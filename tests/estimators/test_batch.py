"""Many small problems at once: the same answers and proofs as one at a time."""

import os
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict, cross_val_score

import svmqp as sq
from svmqp import estimators, kernels, losses
from svmqp._form.rows import RowAnswers
from svmqp._methods.kernel.small import SmallEngine
from svmqp._methods.linear.engine import LinearEngine
from svmqp._solving import plan
from svmqp._solving.options import Options
from svmqp._training import jobs
from svmqp._training.folds import held_out_predictions
from svmqp._training.multiclass import train
from svmqp._training.training import Training
from svmqp._watch import Watch
from tests.engines.processes import python

LOSSES = [
    losses.Hinge(),
    losses.SquaredHinge(),
    losses.EpsilonInsensitive(0.2),
    losses.Squared(),
    losses.Huber(0.5),
    losses.Quantile(0.8),
]
KERNELS = [kernels.Linear(), kernels.RBF(0.4), kernels.Polynomial(2), kernels.Laplacian(0.3) + kernels.RBF(1)]


def data(size, classes, seed=0, noise=0.7):
    random = np.random.default_rng(seed)
    X = random.normal(size=(size, 4))
    score = X[:, 0] + np.sin(2 * X[:, 1]) + noise * random.normal(size=size)
    return X, score.argsort().argsort() * classes // size if classes else score


def options():
    return Options(Watch(), first="native")


@pytest.fixture
def alone(monkeypatch):
    """Counts the problems that no batch certified."""
    calls, solved = [], jobs.solved
    monkeypatch.setattr(jobs, "solved", lambda *given: calls.append(1) or solved(*given))
    return calls


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.integers(6, 150),
    st.sampled_from(LOSSES),
    st.sampled_from(KERNELS),
    st.floats(-2, 2),
    st.booleans(),
    st.booleans(),
)
def test_a_batch_agrees_with_the_general_certificate(seed, size, loss, kernel, power, intercept, is_sparse):
    X, y = data(size, 3 * (loss.task == "classification"), seed)
    X[-1], weights = X[0], np.random.default_rng(seed).choice([0.5, 1, 3], size)
    statement = {"loss": loss, "kernel": kernel, "C": 10**power, "intercept": intercept}
    training = Training.of(sp.csr_array(X) if is_sparse else X, y, sample_weight=weights, **statement)
    for task, fit in zip(training.tasks("ovo"), train(training, "ovo", options()).fits, strict=True):
        rows, problem = training.problem(task)
        beta = np.bincount(fit.support, fit.beta, size)[rows]
        w = {"w": fit.model._terms.w[:, 0]} if hasattr(fit.model._terms, "w") else {}
        general = sq.certify(problem, beta=beta, w0=fit.model._intercepts[0], **w)
        assert fit.certificate.ok and general.ok
        assert fit.certificate.residuals.keys() == general.residuals.keys()
        assert fit.certificate.primal == pytest.approx(general.primal, rel=1e-10)
        assert fit.certificate.dual == pytest.approx(general.dual, rel=1e-10)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_ordinary_problems_need_nothing_else(loss, kernel, alone):
    X, y = data(300, 4 * (loss.task == "classification"))
    train(Training.of(X, y, loss=loss, kernel=kernel), "ovo", options())
    assert not alone


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.integers(12, 150),
    st.sampled_from(["nu_margin", "nu_regression", "one_class"]),
    st.sampled_from(KERNELS[1:]),
    st.floats(0.45, 0.6),
)
def test_a_batch_of_nu_problems_has_the_optimum_of_a_general_solver(seed, size, family, kernel, nu):
    X, y = data(size, 2 * (family == "nu_margin"), seed, noise=0.2)
    weights, y = (
        np.random.default_rng(seed).choice([1, 1.5], size),
        np.ones(size) if family == "one_class" else y,
    )
    loss = losses.Hinge() if family == "nu_margin" else losses.Absolute()
    training = Training.of(X, y, loss=loss, kernel=kernel, family=family, nu=nu, sample_weight=weights)
    (fit,) = train(training, "ovo", options()).fits
    expected = sq.solve(training.problem(training.tasks("single")[0])[1], solver="clarabel")
    assert fit.certificate.ok and fit.certificate.primal == pytest.approx(expected.objective, rel=3e-9)


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_the_nu_estimators_need_nothing_but_the_batch(name, kernel, alone):
    X, y = data(300, 3 * (name == "NuSVC"), noise=0.2)
    settings = {"kernel": kernel, "coef0": 1, "tol": 1e-9}
    ours, theirs = (getattr(home, name)(**settings).fit(X, y) for home in (estimators, svm))
    assert not alone and ours.intercept_ == pytest.approx(theirs.intercept_, rel=1e-4)
    assert ours.dual_coef_.shape == theirs.dual_coef_.shape


FAULTS = {
    "scaled": lambda beta, w0: (beta * 0.999, w0),
    "intercept": lambda beta, w0: (beta, w0 + 1e-4),
    "outside the box": lambda beta, w0: (beta * (1 + 1e-12), w0),
    "unbalanced": lambda beta, w0: (np.where(beta > 0, beta * (1 - 1e-10), beta), w0),
    "not a number": lambda beta, w0: (beta * np.nan, w0),
    "an error": lambda beta, w0: 1 / 0,
}


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_answer_of_the_engine_is_solved_again(name, fault, monkeypatch, alone):
    solve, (X, y) = SmallEngine.solve, data(90, 3)
    monkeypatch.setattr(SmallEngine, "solve", lambda *given: RowAnswers(*FAULTS[fault](*solve(*given)[:2])))
    ours, theirs = (
        getattr(kind, name)(tol=1e-10, decision_function_shape="ovo").fit(X, y) for kind in (estimators, svm)
    )
    assert len(alone) == 3 and ours.decision_function(X) == pytest.approx(
        theirs.decision_function(X), abs=1e-5
    )


def texts(size, classes):
    X = sp.random(size, 900, 0.02, "csr", random_state=0)
    score = X @ np.random.default_rng(0).normal(size=900)
    return X, score.argsort().argsort() * classes // size if classes else score


@pytest.mark.parametrize("make", [data, texts])
@pytest.mark.parametrize("scaling", [1, 7])
@pytest.mark.parametrize(("name", "classes"), [("LinearSVC", 2), ("LinearSVC", 4), ("LinearSVR", 0)])
def test_the_linear_estimators_need_nothing_but_the_batch(name, classes, scaling, make, alone):
    X, y = make(700, classes)
    settings = {"intercept_scaling": scaling, "tol": 1e-10, "max_iter": 10**6, "random_state": 0}
    ours, theirs = (getattr(home, name)(**settings).fit(X, y) for home in (estimators, svm))
    assert not alone and ours.coef_ == pytest.approx(theirs.coef_, abs=1e-4)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-4)


@pytest.mark.parametrize(
    "fault",
    [
        lambda found: found._replace(ws=[w * 1.001 for w in found.ws]),
        lambda found: found._replace(ws=[w * 0.999 for w in found.ws], beta=found.beta * 0.999),
        lambda found: found._replace(beta=found.beta * 1.001),
    ],
    ids=["w", "both", "beta"],
)
def test_a_wrong_answer_of_the_linear_engine_is_solved_again(fault, monkeypatch, alone):
    solve, (X, y) = LinearEngine.solve, data(600, 3)
    monkeypatch.setattr(LinearEngine, "solve", lambda *given: fault(solve(*given)))
    ours, theirs = (home.LinearSVC(tol=1e-10).fit(X, y) for home in (estimators, svm))
    assert len(alone) == 3 and ours.coef_ == pytest.approx(theirs.coef_, abs=1e-5)


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_one_solve_takes_the_batch_and_goes_on_from_its_failure(fault, monkeypatch):
    solve, calls, (X, y) = SmallEngine.solve, [], data(600, 2)
    spoil = FAULTS.get(fault, lambda *found: found)
    monkeypatch.setattr(
        SmallEngine, "solve", lambda *given: calls.append(1) or (*spoil(*solve(*given)[:2]), ())
    )
    solution = sq.solve(sq.soft_margin(X, y, kernel=kernels.RBF(0.4)))
    assert calls == [1] and [each.solver for each in solution.route.attempts] == ["native"]
    expected = svm.SVC(gamma=0.4, tol=1e-10).fit(X, y).decision_function(X)
    assert solution.certificate.ok and solution.decision_function(X) == pytest.approx(expected, abs=1e-5)


def test_a_batch_copies_the_features_of_one_problem_at_a_time():
    X = np.random.default_rng(0).normal(size=(100, 4000))
    model = estimators.SVC(kernel="linear").fit(X[:, :9], np.arange(100) % 20)
    tracemalloc.start()
    model.fit(X, np.arange(100) % 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * X.nbytes  # the 190 pairs' weights, twice, are 4 of these, and all their rows 19


def test_targets_far_from_zero_are_not_certified_by_rounding():
    X, y = data(80, 0)
    near, far = (estimators.SVR().fit(X, y + shift) for shift in (0, 1e6))
    assert far.certificates_[0].primal == pytest.approx(near.certificates_[0].primal, rel=1e-9)
    with pytest.warns(sq.AccuracyWarning, match="far from 0"):
        estimators.SVR().fit(X, y + 1e12)


@pytest.mark.parametrize("how", ["computed", "shared", "precomputed", "small cache", "workers"])
def test_many_classes_equal_scikit_learn_however_the_kernel_arrives(how):
    X, y = data(1100, 5, noise=0.2)
    X = np.tile(X, 40) / 40**0.5 if how == "shared" else X
    settings = {"gamma": 0.5, "tol": 1e-9, "decision_function_shape": "ovo"}
    if how == "precomputed":
        X, settings = rbf_kernel(X, gamma=0.5), settings | {"kernel": how}
    more = {"small cache": {"cache_size": 0.2}, "workers": {"n_jobs": 2}}.get(how, {})
    ours, theirs = estimators.SVC(**settings, **more).fit(X, y), svm.SVC(**settings).fit(X, y)
    assert ours.decision_function(X[:50]) == pytest.approx(theirs.decision_function(X[:50]), abs=1e-4)


@pytest.mark.parametrize(
    ("classes", "C", "kernel"),
    [
        (2, 3.0, "rbf"),
        (3, 3.0, "rbf"),
        (0, 1.0, "rbf"),
        (2, 1.0, "linear"),
        (2, 1e-3, "rbf"),
        (3, 2.0, "precomputed"),
    ],
)
def test_leave_one_out_equals_every_refit(classes, C, kernel):
    X, y = data(46, classes)
    X = rbf_kernel(X, gamma=0.4) if kernel == "precomputed" else X
    peer = (svm.SVC if classes else svm.SVR)(C=C, kernel=kernel, gamma=0.4, tol=1e-10)
    named = {"rbf": kernels.RBF(0.4), "linear": kernels.Linear(), "precomputed": kernels.Precomputed()}
    training = Training.of(
        X, y, loss=losses.Hinge() if classes else losses.EpsilonInsensitive(0.1), C=C, kernel=named[kernel]
    )
    expected = cross_val_predict(peer, X, y, cv=LeaveOneOut())
    assert held_out_predictions(training, "ovo", 46, options()) == pytest.approx(expected, abs=1e-5)


def test_only_support_vectors_are_refitted(monkeypatch):
    (X, y), counts, solve = data(200, 2, noise=0.1), [], SmallEngine.solve
    monkeypatch.setattr(
        SmallEngine, "solve", lambda *given: counts.append(len(given[3]) - 1) or solve(*given)
    )
    peer = svm.SVC(C=10, gamma=0.4, tol=1e-10)
    result = sq.select(X, y, kernels=[kernels.RBF(0.4)], C=[10], cv=LeaveOneOut())
    scores = cross_val_score(peer, X, y, cv=LeaveOneOut())
    assert (result.best.score, result.table["std"][0]) == pytest.approx((scores.mean(), scores.std()))
    assert sum(counts) == len(peer.fit(X, y).support_) + 2  # and all rows twice


@pytest.mark.parametrize(
    ("loss", "scoring"),
    [
        (losses.Hinge(), "balanced_accuracy"),
        (losses.Logistic(), None),
        (losses.Squared(), "neg_mean_squared_error"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_leave_one_out_with_any_scorer_and_a_class_of_one(loss, scoring):
    X, y = data(25, 3 * (loss.task == "classification"))
    y[0] = 7
    each_fold, quick = (
        sq.select(X, y, loss=loss, kernels=[kernels.RBF(0.4)], C=[2], cv=cv, scoring=scoring).table
        for cv in (KFold(25), LeaveOneOut())
    )
    assert quick[["score", "std"]].to_numpy() == pytest.approx(
        each_fold[["score", "std"]].to_numpy(), rel=1e-4
    )


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("intercept", [True, False])
def test_numpy_alone_finds_the_same_models(loss, intercept, monkeypatch, alone):
    X, y = data(70, 3 * (loss.task == "classification"))
    training = Training.of(X, y, loss=loss, kernel=kernels.RBF(1.0), intercept=intercept)
    expected = train(training, "ovo", Options(Watch())).model.decision_function(X)
    alone.clear()
    monkeypatch.setattr(plan, "spares_the_compiler", lambda *_: True)
    monkeypatch.setattr(SmallEngine, "solve", None)
    assert train(training, "ovo", options()).model.decision_function(X) == pytest.approx(expected, abs=1e-7)
    assert bool(alone) != intercept


def test_a_huge_cost_on_separated_classes_needs_nothing_else(alone):
    X, y = data(90, 3)
    ours, theirs = (kind.SVC(C=1e10, gamma=5, tol=1e-9).fit(X, y) for kind in (estimators, svm))
    assert not alone and ours.dual_coef_ == pytest.approx(theirs.dual_coef_, abs=1e-5)


def test_a_gap_that_is_all_round_off_gets_no_second_opinion():
    with pytest.warns(sq.AccuracyWarning, match="lower C"):
        assert estimators.SVC(C=1e8, gamma=1e-6).fit(*data(90, 2)).n_iter_.tolist() == [1]


def test_a_first_small_fit_needs_neither_the_compiler_nor_cvxpy(tmp_path):
    script = """
import sys, svmqp
from sklearn import datasets
from svmqp.estimators import SVC, NuSVR, OneClassSVM
X, y = datasets.load_iris(return_X_y=True)
model = SVC().fit(X, y)
assert not (NuSVR().fit(X, y).fit_status_ or OneClassSVM().fit(X).fit_status_)
rows = datasets.make_moons(2200, noise=0.2, random_state=0)
assert not SVC().fit(*rows).fit_status_ and svmqp.solve(svmqp.soft_margin(*rows)).certificate.ok
print(round(model.score(X, y), 3), not model.fit_status_, {"cvxpy", "numba"} & set(sys.modules))
"""
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["0.973", "True", "set()"]
    assert not list(tmp_path.rglob("*.nbc"))


SPARES = "from svmqp._solving import warm_up; print(warm_up.spares_the_compiler(9, [9], 'kernel.small'))"


def test_once_compiled_a_first_small_fit_uses_the_engine():
    estimators.SVC().fit(*data(20, 2))
    assert python(SPARES).split() == ["False"]


def test_code_that_was_compiled_before_an_upgrade_does_not_count(tmp_path):
    (tmp_path / "kernel").mkdir()
    (file := tmp_path / "kernel/svmqp._methods.kernel.small._solve-0.nbc").touch()
    assert python(SPARES, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["False"]
    os.utime(file, (0, 0))
    assert python(SPARES, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["True"]


def test_the_bar_says_when_the_compiler_runs(tmp_path):
    script = """
import sys
sys.stderr = sys.stdout
from svmqp._compiled.cholesky import least_ridge
from svmqp._watch import Watch
with Watch(progress=True):
    least_ridge(3)
"""
    assert ["compiling" in python(script, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("in_numpy", [True, False])
def test_round_off_at_a_bound_does_not_pin_the_intercept(in_numpy, monkeypatch, alone):
    monkeypatch.setattr(plan, "spares_the_compiler", lambda *sizes: in_numpy)
    for seed in range(40):
        random = np.random.default_rng(seed)
        X, weights = random.normal(size=(12, 2)), random.integers(1, 4, 12)
        for name, y in (("SVC", np.resize([-1, 1], 12)), ("SVR", random.normal(size=12))):
            ours, theirs = (
                getattr(each, name)(C=0.05, gamma=0.5, tol=1e-9).fit(X, y, weights)
                for each in (estimators, svm)
            )
            # The loss is linear between its kinks, so the best of them are the ends of the interval.
            residuals = y - rbf_kernel(X, theirs.support_vectors_, gamma=0.5) @ theirs.dual_coef_[0]
            kinks = residuals if name == "SVC" else np.r_[residuals - 0.1, residuals + 0.1]
            errors = residuals - kinks[:, None]
            totals = np.maximum(y * errors if name == "SVC" else np.abs(errors) - 0.1, 0) @ weights
            best = kinks[totals < totals.min() + 1e-9]
            assert ours.intercept_[0] == pytest.approx((best.min() + best.max()) / 2, abs=1e-6)
    assert not alone
