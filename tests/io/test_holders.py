import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler

from svmqp.errors import InputError
from svmqp.estimators import SVC, SVR, NuSVC
from svmqp.io import load, read_data, save
from tests.references import sample

ROWS, Y = sample(n=40)
X = pd.DataFrame(ROWS * [1, 100, 1e4] + [5, 0, -300], columns=["a", "b", "c"]).assign(constant=7.0)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize(
    "scaler",
    [
        StandardScaler(),
        StandardScaler(with_mean=False),
        MinMaxScaler((-1, 1)),
        MaxAbsScaler(),
        "passthrough",
    ],
    ids=str,
)
def test_a_pipeline_keeps_its_scaler(tmp_path, scaler, kernel):
    rows = X / X.abs().max() if scaler == "passthrough" else X
    pipeline = make_pipeline(scaler, SVC(kernel=kernel)).fit(rows, Y)
    save(pipeline, tmp_path / "model")
    model, new = load(tmp_path / "model"), 1.5 * rows
    new[["c", "constant", "a", "b"]].to_csv(tmp_path / "new.csv", index=False)
    scores = model.decision_function(read_data(tmp_path / "new.csv", model=model)[0])
    np.testing.assert_allclose(scores, pipeline.decision_function(new), atol=1e-9)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("is_set_late", [False, True])
def test_a_model_breaks_ties_as_its_estimator_does(tmp_path, kind, is_set_late):
    random, y = np.random.default_rng(0), np.arange(60) % 4
    rows, new = random.normal(size=(60, 2)), random.normal(size=(300, 2))
    pipeline = make_pipeline(StandardScaler(), kind(break_ties=not is_set_late)).fit(rows, y)
    fitted, scaled = pipeline[-1].set_params(break_ties=True), pipeline[0].transform(new)
    expected = pipeline.decision_function(new).argmax(axis=1)
    save(pipeline, tmp_path / "model")
    for found in pipeline.predict(new), fitted.model_.predict(scaled), load(tmp_path / "model").predict(new):
        np.testing.assert_array_equal(found, expected)
    with pytest.raises(InputError, match="LIBSVM.*break_ties"):
        save(fitted, tmp_path / "model", format="libsvm")
    save(fitted.set_params(break_ties=False), tmp_path / "model", format="libsvm")
    assert (load(tmp_path / "model").predict(scaled) != expected).any()


def test_a_search_saves_its_winner(tmp_path):
    search = GridSearchCV(make_pipeline(StandardScaler(), SVR()), {"svr__C": [0.01, 1]}, cv=2).fit(ROWS, Y)
    save(search, tmp_path / "model")
    np.testing.assert_allclose(load(tmp_path / "model").predict(ROWS), search.predict(ROWS), atol=1e-9)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Normalizer(), SVC()], "starts with .Normalizer"),
        ([MinMaxScaler(clip=True), SVC()], "without clipping"),
        ([StandardScaler(), MaxAbsScaler(), SVC()], "one StandardScaler"),
        ([StandardScaler(), svm.SVC()], "scikit-learn's SVC"),
    ],
)
def test_no_step_is_left_out_quietly(tmp_path, steps, message):
    with pytest.raises(InputError, match=message):
        save(make_pipeline(*steps).fit(ROWS, Y), tmp_path / "model")
