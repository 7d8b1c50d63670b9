import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict

import svmqp as sq
from svmqp import kernels, losses
from svmqp._solving.options import Options
from svmqp._training.folds import held_out_predictions, split
from svmqp._training.held_out import FOLDS, dealt, held_out_scores
from svmqp._training.multiclass import train
from svmqp._training.training import Task, Training
from svmqp._watch import Watch

X, Y = sq.datasets.moons(24, noise=0.4)


def options():
    return Options(Watch(), first="native")


def training_of(X, y, **statement):
    return Training.of(X, y, loss=losses.Hinge(), kernel=kernels.RBF(0.5), **statement)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=4).filter(lambda sizes: sum(sizes) > 2),
    st.integers(2, 12),
)
def test_folds_are_even_for_any_class_sizes(sizes, count):
    y = np.repeat(np.arange(len(sizes)), sizes)
    count = min(count, len(y) - 1)
    held_out = [test for _, test in split(training_of(y[:, None], y), count)]
    assert sorted(np.concatenate(held_out)) == list(range(len(y)))
    table = np.array([np.bincount(y[test], minlength=len(sizes)) for test in held_out])
    assert len(table) == count
    assert np.ptp(table, axis=0).max() <= 1


def test_as_many_folds_as_rows_is_leave_one_out():
    expected = cross_val_predict(svm.SVC(gamma=0.5, tol=1e-9), X, Y, cv=LeaveOneOut())
    assert (held_out_predictions(training_of(X, Y), "ovo", 24, options()) == expected).all()
    with pytest.warns(sq.SvmqpWarning, match="each row is one"):
        assert (held_out_predictions(training_of(X, Y), "ovo", 500, options()) == expected).all()


def test_a_fold_of_one_class_predicts_it():
    y = np.array(["many"] * 23 + ["one"])
    assert set(held_out_predictions(training_of(X, y), "ovo", 3, options())) == {"many"}
    assert sq.select(X, y, kernels=kernels.RBF(0.5), C=1, cv=3).best.score == pytest.approx(23 / 24)


def test_a_constraint_never_sees_the_rows_that_are_held_out():
    fold = training_of(X, Y, constraints={"level": lambda v: v.w0 <= 1}).among(np.arange(4, 24))
    assert fold.problem(Task(1, 0))[0].tolist() == list(range(4, 24))


def test_held_out_scores_are_those_of_the_other_folds_models():
    training = training_of(X, Y)
    ((rows, scores),) = held_out_scores(training, train(training, "ovo", options()), 7, options())
    folds = PredefinedSplit(dealt(Y, FOLDS, np.random.default_rng(7)))
    expected = cross_val_predict(svm.SVC(gamma=0.5, tol=1e-9), X, Y, cv=folds, method="decision_function")
    np.testing.assert_allclose(scores, expected[rows], atol=1e-2)


def test_a_fold_without_weight_is_not_scored():
    weights = np.arange(24) >= 8
    peer, search = (
        svm.SVC(gamma=0.5, tol=1e-9),
        {"kernels": kernels.RBF(0.5), "C": 1, "sample_weight": weights},
    )
    for cv in (LeaveOneOut(), PredefinedSplit(np.arange(24) // 4)):
        same = cv if type(cv) is LeaveOneOut else PredefinedSplit(np.arange(16) // 4)
        expected = np.mean(cross_val_predict(peer, X[8:], Y[8:], cv=same) == Y[8:])
        assert sq.select(X, Y, cv=cv, **search).best.score == pytest.approx(expected)
    with pytest.raises(sq.InputError, match="no fold with a row of positive weight"):
        sq.select(X, Y, cv=[(np.arange(8, 24), np.arange(8))], **search)
