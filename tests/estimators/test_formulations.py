"""A user's formulation through scikit-learn, `select`, the files and the pictures."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from joblib import parallel_config
from matplotlib.figure import Figure
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmqp as sq
from svmqp import kernels
from svmqp._cli import main
from svmqp._programs import reuse
from svmqp._programs.setup import form_of
from svmqp._training import recipe
from svmqp.estimators import FormulationClassifier, FormulationRegressor

pytestmark = pytest.mark.filterwarnings("ignore:The best point is on the grid's edge")
X, CODES = make_blobs(80, centers=4, cluster_std=2.5, random_state=1)
X, NAMES = X / 4, np.array(["ash", "elm", "oak", "yew"])[CODES]
T = np.sin(X[:, 0]) + X[:, 1] + np.random.default_rng(0).normal(0, 0.2, 80)
GRID, FOLDS = {"C": [0.1, 1.0, 10.0], "gamma": [0.2, 2.0]}, StratifiedKFold(3)


def soft(X, y, C=1.0, gamma=None, kernel=None):
    f = sq.Function(kernel or kernels.RBF(gamma))
    return sq.minimize(f.squared_norm / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, f(X)))))


def tube(X, y, C=1.0, epsilon=0.1):
    f = sq.Function(kernels.RBF())
    return sq.minimize(f.squared_norm / 2 + C * cp.sum(cp.pos(cp.abs(y - f(X)) - epsilon)))


def crammer_singer(X, y, C=1.0):
    f, others = sq.Function(outputs=y.max() + 1, intercept=False), 1 - np.eye(y.max() + 1)[y]
    losses = cp.max(f(X) + others, axis=1) - f(X)[np.arange(len(y)), y]
    return sq.minimize(f.squared_norm / 2 + C * cp.sum(losses))


# Without its own ids, which hold the address of `state`, and so differ between workers.
@pytest.mark.parametrize(
    *parametrize_with_checks([FormulationClassifier(soft), FormulationRegressor(tube)]).args
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("y", [CODES % 2, NAMES], ids=["two", "four"])
def test_a_search_on_processes_has_svcs_scores(y):
    ours = GridSearchCV(FormulationClassifier(soft), GRID, cv=FOLDS, n_jobs=2).fit(X, y)
    theirs = GridSearchCV(svm.SVC(tol=1e-8), GRID, cv=FOLDS).fit(X, y)
    assert ours.cv_results_["mean_test_score"].tolist() == theirs.cv_results_["mean_test_score"].tolist()
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (FormulationClassifier(soft), svm.SVC(tol=1e-8), NAMES),  # every pair has the gamma of all rows
        (FormulationClassifier(soft, kernel=kernels.Linear()), svm.SVC(kernel="linear", tol=1e-8), NAMES),
        (FormulationClassifier(soft, "ovr", C=3), OneVsRestClassifier(svm.SVC(C=3, tol=1e-8)), NAMES),
        *(
            (
                FormulationClassifier(crammer_singer, "joint"),
                svm.LinearSVC(
                    multi_class="crammer_singer",
                    fit_intercept=False,
                    tol=1e-8,
                    max_iter=10**6,
                    random_state=0,
                ),
                y,
            )
            for y in (NAMES, CODES == 1)
        ),
        (FormulationRegressor(tube, C=3), svm.SVR(C=3, tol=1e-8), T),
    ],
)
def test_it_predicts_as_its_namesake_also_from_a_file(ours, theirs, y, tmp_path):
    ours = pickle.loads(pickle.dumps(ours.fit(sp.csr_array(X), y)))
    method = "predict" if y is T else "decision_function"
    assert getattr(ours, method)(X) == pytest.approx(getattr(theirs.fit(X, y), method)(X), abs=1e-4)
    assert all(certificate.ok for certificate in ours.certificates_)
    sq.io.save(ours, tmp_path / "model")
    assert np.array_equal(sq.io.load(tmp_path / "model").predict(X), ours.predict(X))


def test_a_calibrated_pipeline_is_saved_and_the_command_predicts(tmp_path):
    pipeline = make_pipeline(StandardScaler(), FormulationClassifier(soft))
    calibrated = CalibratedClassifierCV(pipeline, cv=2, ensemble=False).fit(X, CODES)
    model, data, out = (str(tmp_path / name) for name in ("model.svmqp", "data.txt", "out"))
    sq.io.save(calibrated, model)
    sq.io.write_data(data, X, CODES)
    assert sq.io.load(model).predict_proba(X) == pytest.approx(calibrated.predict_proba(X))
    assert main(["predict", data, model, out]) == 0
    assert np.array_equal(np.loadtxt(out), calibrated.predict(X))


def test_each_keyword_is_a_parameter():
    estimator = FormulationClassifier(soft, C=2).set_params(gamma=3, multi_class="ovr")
    expected = {"state": soft, "multi_class": "ovr", "C": 2, "gamma": 3, "kernel": None}
    assert clone(estimator).get_params() == expected and estimator.C == 2
    estimator.C = 5
    assert clone(estimator).C == 5 and clone(estimator.set_params(C=6)).C == 6
    assert "C=6" in repr(estimator) and "gamma" in estimator._repr_html_()


def two_functions(X, y):
    g, h = sq.Function(name="g"), sq.Function(name="h")
    return sq.minimize(g.squared_norm + h.squared_norm + cp.sum_squares(y - g(X) - h(X)))


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (FormulationClassifier(lambda X, y: None), "state returned NoneType"),
        (FormulationClassifier(sq.soft_margin), "state returned Problem"),
        (FormulationClassifier(3), "state cannot be called"),
        (FormulationClassifier(soft).set_params(tau=1), "keyword argument 'tau'"),
        (FormulationClassifier(lambda X, y, C: None), "argument: 'C'"),
        (FormulationClassifier(two_functions), "which one predicts"),
        (FormulationClassifier(soft, "joint"), "must have 4"),
        (FormulationClassifier(soft, "all"), "multi_class must be"),
        (FormulationClassifier(lambda X, y: soft(X[:, :1], y)), "in a pipeline"),
        (FormulationClassifier(lambda X, y: soft(X / 3, y, gamma=1)), "in a pipeline"),
        (FormulationClassifier(lambda X, y: soft(X, y, gamma=X.var())), "different kernels"),
    ],
)
def test_a_bad_state_is_named_at_fit(estimator, words):
    with pytest.raises(sq.InputError, match=words):
        estimator.fit(X, NAMES)


@pytest.mark.parametrize("estimator", [FormulationClassifier(soft), FormulationRegressor(tube)])
def test_a_masked_value_is_refused(estimator):
    with pytest.raises(sq.InputError, match="masked value at row 3"):
        estimator.fit(np.ma.masked_equal(X, X[3, 1]), CODES)


def test_select_has_svcs_scores_and_starts_each_fit_from_its_neighbour(monkeypatch):
    starts, solved = [], recipe.solved
    monkeypatch.setattr(recipe, "solved", lambda form, how: starts.append(how.start) or solved(form, how))
    table = pd.DataFrame(X, columns=["a", "b"])
    selection = sq.select(
        table, CODES % 2, estimator=FormulationClassifier(soft), grid=GRID, cv=FOLDS, n_jobs=2
    )
    theirs = GridSearchCV(svm.SVC(tol=1e-8), GRID, cv=FOLDS).fit(X, CODES % 2)
    assert selection.table[["C", "gamma"]].to_dict("records") == theirs.cv_results_["params"]
    assert selection.table["score"].tolist() == pytest.approx(theirs.cv_results_["mean_test_score"])
    assert selection.best.score == pytest.approx(theirs.best_score_)
    refit = svm.SVC(tol=1e-8, **selection.best.parameters).fit(X, CODES % 2)
    assert selection.model.decision_function(table) == pytest.approx(refit.decision_function(X), abs=1e-4)
    assert selection.model.feature_names == ("a", "b") and selection.certificates[0].ok
    assert (len(starts), starts.count(None)) == (3 * 6 + 1, 3 + 1)


def test_select_lowers_once_for_all_kernels_and_anew_for_any_other_change(monkeypatch):
    def state(X, y, kernel=None, intercept=True, corner=1.0, low=-9, rows=0):
        f, t = sq.Function(kernel, intercept=intercept), cp.Variable(bounds=[low, None])
        misfit = cp.sum(cp.huber(y - f(X), corner)) + cp.abs(t)
        return sq.minimize(f.squared_norm + misfit, level=f(X[[rows]]) == t + 3)

    grid = {"kernel": [kernels.RBF(0.3), kernels.Laplacian(1), kernels.Linear()]}
    grid |= {"intercept": [True, False], "corner": [0.1, 1], "low": [-9, 0], "rows": [0, 1]}
    fold, estimator, lowered = [(np.arange(20), np.arange(20, 40))], FormulationRegressor(state), []
    monkeypatch.setattr(reuse, "form_of", lambda each: lowered.append(each) or form_of(each))
    ours = sq.select(X, T, estimator=estimator, grid=grid, cv=fold).table
    assert set(ours["error"]) == {""}
    assert len(lowered) == 2 * 16  # the linear kernel has features in place of a Gram matrix
    for *point, score in ours[[*grid, "score"]].itertuples(index=False):
        alone = sq.solve(state(X[:20], T[:20], *point), solver="newton").model()
        assert score == pytest.approx(r2_score(T[20:40], alone.predict(X[20:40])), abs=1e-3)


def test_select_leaves_one_out_for_a_regressor():
    options = {"cv": LeaveOneOut(), "scoring": "neg_mean_absolute_error"}
    selection = sq.select(X[:6], T[:6], estimator=FormulationRegressor(tube), grid={"C": [9]}, **options)
    theirs = cross_val_score(svm.SVR(C=9, tol=1e-8), X[:6], T[:6], **options)
    assert selection.best.score == pytest.approx(theirs.mean(), abs=1e-5)


def test_a_fit_that_fails_is_a_row_and_a_cross():
    grid = {"C": [-1, 1, None], "kernel": [kernels.Linear(), kernels.RBF(1)]}
    selection = sq.select(X, CODES % 2, estimator=FormulationClassifier(soft), grid=grid, cv=2)
    selection = pickle.loads(pickle.dumps(selection))
    errors = selection.table["error"]
    assert "not convex" in errors[0] and errors[2] == errors[3] == "" != errors[4]
    assert "4 of 6 candidates failed" in repr(selection) and "Best: C = 1, kernel = " in repr(selection)
    ax = sq.plot.selection(selection, ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.texts].count("×") == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grid": None}, "grid must have"),
        ({"grid": {"C": 1}}, "grid must have"),
        ({"grid": {"C": []}}, "grid must have"),
        ({"grid": {"tau": [1]}}, "'tau'"),
        ({"grid": {"gap": [1]}}, "its own column"),
        ({"C": [1]}, "states the whole problem"),
        ({"estimator": svm.SVC()}, "must be a FormulationClassifier"),
    ],
)
def test_select_refuses_a_bad_grid(options, words):
    with pytest.raises(sq.InputError, match=words):
        sq.select(X, NAMES, **{"estimator": FormulationClassifier(soft), "grid": GRID} | options)


@pytest.mark.servers
def test_a_dask_cluster_runs_a_formulations_fits():
    distributed = pytest.importorskip("dask.distributed")
    estimator = FormulationRegressor(lambda X, y, C=1.0: tube(X, y, C))
    theirs = cross_val_score(svm.SVR(C=3, tol=1e-8), X, T, cv=KFold(3))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster),
        parallel_config(backend="dask"),
    ):
        selection = sq.select(X, T, estimator=estimator, grid={"C": [3]}, cv=KFold(3))
        ours = cross_val_score(estimator.set_params(C=3), X, T, cv=KFold(3))
    assert [*ours, selection.best.score] == pytest.approx([*theirs, theirs.mean()], abs=1e-5)


def ringed(ax):
    (marks,) = [each for each in ax.collections if each.get_label() == "support vector"]
    return marks.get_offsets().tolist()


def test_the_pictures_take_an_optimum():
    y, x = 2 * (CODES % 2) - 1, X[:, :1]
    ax = sq.plot.boundary(sq.solve(soft(X, y)), X=X, y=y, ax=Figure().add_subplot())
    assert ringed(ax) == X[np.sort(svm.SVC(tol=1e-8).fit(X, y).support_)].tolist()
    ax = sq.plot.tube(sq.solve(tube(x, T, epsilon=1)), X=x, y=T, ax=Figure().add_subplot())
    assert ringed(ax) == np.column_stack([x, T])[svm.SVR(epsilon=1, tol=1e-8).fit(x, T).support_].tolist()
    for labels in CODES, CODES % 2:
        optimum = sq.solve(crammer_singer(X, labels))
        assert len(ringed(sq.plot.boundary(optimum, X=X, y=labels, ax=Figure().add_subplot()))) == len(
            optimum.support
        )
    with pytest.raises(sq.InputError, match="does not know its labels"):
        sq.plot.boundary(optimum, X=X)


@pytest.mark.parametrize("rows", [X * 1e-6, X - X[0]], ids=["small units", "first row at the origin"])
def test_a_state_that_rescales_its_rows_is_refused(rows):
    with pytest.raises(sq.InputError, match="never called on rows of X"):
        FormulationRegressor(lambda X, y: tube(10 * X, y)).fit(rows, T)
    assert FormulationRegressor(tube).fit(rows, T).score(rows, T) > 0.5
