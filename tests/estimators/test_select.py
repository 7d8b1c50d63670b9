import os

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.preprocessing import MinMaxScaler

import svmqp as sq
from svmqp import kernels, losses
from svmqp._training.search import select
from svmqp._training.training import Training
from svmqp.estimators import SVC
from tests.references import sample
from tests.shared_data import data_path

pytestmark = pytest.mark.filterwarnings("ignore:The best point is on the grid's edge")
MOONS = sq.datasets.moons(120, noise=0.3)
GRID = {"kernels": [kernels.Linear(), kernels.RBF(gamma=0.5), kernels.RBF(gamma=2)], "C": [10, 0.5, 3]}


def peer(make, row):
    named = {"gamma": row.kernel.gamma} if isinstance(row.kernel, kernels.RBF) else {"kernel": "linear"}
    return make(C=row.C, tol=1e-9, **named)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (MOONS, {}),
        (load_iris(return_X_y=True), {"scoring": "f1_macro"}),
        (MOONS, {"scoring": "roc_auc", "cv": GroupKFold(3), "groups": np.arange(120) // 10}),
        (load_iris(return_X_y=True), {"cv": KFold(3)}),
        (sample("regression", n=80), {"loss": losses.EpsilonInsensitive(0.1)}),
    ],
)
def test_scores_equal_scikit_learns(data, options):
    is_regression = "loss" in options
    make, seeded = (svm.SVR, KFold) if is_regression else (svm.SVC, StratifiedKFold)
    result = select(*data, **GRID, **options)
    same = {"cv": seeded(5, shuffle=True, random_state=0)} | {k: v for k, v in options.items() if k != "loss"}
    for row in result.table.itertuples():
        assert row.score == pytest.approx(cross_val_score(peer(make, row), *data, **same).mean(), abs=1e-3)
    assert result.best.score == pytest.approx(result.table["score"].max())
    assert all(certificate.gap <= 1e-9 for certificate in result.certificates)
    np.testing.assert_allclose(
        result.model.predict(data[0]), peer(make, result.best).fit(*data).predict(data[0]), atol=1e-4
    )


@pytest.mark.parametrize("size", [1e-4, 1e4])
def test_the_defaults_follow_the_datas_scale(size):
    X, y = sq.datasets.circles(80)
    result = select(size * X, y)
    assert isinstance(result.best.kernel, kernels.RBF)
    assert result.best.score > 0.97
    assert select(size * X, size * np.sin(3 * X[:, 0]), loss=losses.Absolute()).best.score > 0.97


def test_a_precomputed_kernel():
    X, y = load_iris(return_X_y=True)
    by_matrix = select(X @ X.T, y, kernels=kernels.Precomputed(), C=[0.1, 1])
    assert (
        by_matrix.table["score"].tolist()
        == select(X, y, kernels=kernels.Linear(), C=[0.1, 1]).table["score"].tolist()
    )


def test_it_warns_of_an_edge_and_of_wild_scales():
    with pytest.warns(sq.SvmqpWarning, match="edge: C = 1 is the largest tried and gamma = 1 is the largest"):
        select(*MOONS, kernels=[kernels.RBF(gamma=0.01), kernels.RBF(gamma=1)], C=[0.001, 1])
    with pytest.warns(sq.SvmqpWarning, match="column 'b' spans .* column 'a' spans"):
        select(pd.DataFrame(MOONS[0] * [1, 1e4], columns=["a", "b"]), MOONS[1], kernels=kernels.RBF(), C=1)


def test_a_failed_fit_is_reported_and_the_rest_are_kept():
    candidates = [kernels.Sigmoid(gamma=5), kernels.RBF(gamma=1e-4)]
    result = select(*MOONS, kernels=candidates, C=[1, 1e20], cv=2)
    assert result.table["score"].isna().tolist() == [False, True, True, True]
    assert "No attempt came near" in result.table["error"][1]
    assert "indefinite" in result.table["error"][2]
    assert result.best[:2] == (kernels.RBF(gamma=1e-4), 1)
    assert "3 of 4 candidates failed" in str(result)
    with pytest.raises(sq.SolveError, match=r"Every candidate failed.*indefinite"):
        select(*MOONS, kernels=kernels.Sigmoid(gamma=5))


@pytest.mark.parametrize(
    "options",
    [
        {"kernels": ["rbf"]},
        {"C": []},
        {"C": [0]},
        {"cv": 1},
        {"scoring": "best"},
        {"n_jobs": 0},
        {"multi_class": "all"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(sq.InputError, match=next(iter(options))):
        select(*MOONS, **options)


def test_progress_goes_to_standard_error(capsys):
    select(*MOONS, **GRID, progress=True)
    output = capsys.readouterr()
    assert (output.out, " of 15" in output.err) == ("", True)


@pytest.mark.servers
def test_a_dask_cluster_runs_the_fits_and_gets_the_data_once(tmp_path, monkeypatch):
    distributed = pytest.importorskip("dask.distributed")
    X, y = load_iris(return_X_y=True)

    def scorer(estimator, X, y):
        (tmp_path / str(os.getpid())).touch()
        return np.mean(estimator.predict(X) == y)

    select(X, y, **GRID)  # code that was just compiled may order its sums otherwise than code that was loaded
    with parallel_config(backend="loky"):
        local, sent = select(X, y, **GRID, n_jobs=2), []
    monkeypatch.setattr(Training, "__getstate__", lambda self: sent.append(1) or self.__dict__, raising=False)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with parallel_config(backend="dask"):
            remote = select(X, y, **GRID, scoring=scorer)
        workers = set(map(str, client.run(os.getpid).values()))
    assert {path.name for path in tmp_path.iterdir()} == workers
    assert 1 <= len(sent) <= 4  # the search and the refit, against 15 + 3 tasks
    pd.testing.assert_frame_equal(remote.table, local.table, atol=1e-12)
    np.testing.assert_allclose(remote.model.decision_function(X), local.model.decision_function(X), atol=1e-9)


def guide(number, scaled=True):
    X, y = sq.io.read_data(data_path(f"libsvm/svmguide{number}"))
    test, answers = sq.io.read_data(data_path(f"libsvm/svmguide{number}.t"), n_features=X.shape[1])
    X, test = X.toarray(), test.toarray()
    scaler = MinMaxScaler((-1, 1)).fit(X)
    return (scaler.transform(X), y, scaler.transform(test), answers) if scaled else (X, y, test, answers)


@pytest.mark.parametrize(
    ("number", "scaled", "C", "gamma", "right"),
    [(1, False, 1, 0.25, 2677), (1, True, 1, 0.25, 3845), (1, True, 2, 2, 3875), (3, True, 128, 0.125, 36)],
)
def test_the_guides_published_results(number, scaled, C, gamma, right):
    X, y, test, answers = guide(number, scaled)
    assert (SVC(C=C, gamma=gamma).fit(X, y).predict(test) == answers).sum() == right


def test_the_defaults_on_svmguide1():
    X, y, test, answers = guide(1)
    assert np.mean(select(X, y, n_jobs=2).model.predict(test) == answers) >= 0.965


@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": {0: 5, 2: 0.1}},
        {"multi_class": "ovr"},
        {"penalty": sq.penalties.ElasticNet(0.4)},
        {"constraints": {"signs": lambda v: v.w[:2] >= 0}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_changed_problem_is_scored_and_refitted_as_changed(options):
    (X, y), folds = load_iris(return_X_y=True), StratifiedKFold(3)
    grid = {"kernels": kernels.Linear(), "C": 0.03, "cv": folds}
    result, alone = select(X, y, **grid, **options), SVC(kernel="linear", C=0.03, **options)
    assert result.best.score == pytest.approx(cross_val_score(alone, X, y, cv=folds).mean())
    assert result.best.score != select(X, y, **grid).best.score
    np.testing.assert_allclose(result.model._terms.w.T, alone.fit(X, y).coef_, atol=1e-6)


def test_sample_weights_count_as_repeated_rows():
    (X, y), counts = MOONS, np.resize([1, 3, 0, 2, 1], 120)
    folds = np.arange(120) % 3
    weighted = select(X, y, **GRID, cv=PredefinedSplit(folds), sample_weight=counts)
    repeated = select(X.repeat(counts, 0), y.repeat(counts), **GRID, cv=PredefinedSplit(folds.repeat(counts)))
    np.testing.assert_allclose(weighted.table["score"], repeated.table["score"])


def test_leave_one_out_regression_pools_its_errors():
    X, y = sample("regression", n=12)
    predictions = cross_val_predict(svm.SVR(kernel="linear", tol=1e-9), X, y, cv=KFold(12))
    result = select(X, y, loss=losses.EpsilonInsensitive(), kernels=kernels.Linear(), C=1, cv=12)
    assert result.best.score == pytest.approx(r2_score(y, predictions), abs=1e-3)
