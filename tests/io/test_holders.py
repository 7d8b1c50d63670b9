import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler

from svmqp.errors import InputError
from svmqp.estimators import SVC, SVR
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
