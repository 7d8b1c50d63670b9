import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp import kernels, losses, penalties

X, Y = np.array([[0, 0], [1, 0], [0, 1], [3, 1], [4, 3], [2, 4]]), np.array([0, 0, 0, 1, 1, 1])
TABLE = pd.DataFrame(X, columns=["age", "dose"], index=list("uvwxyz"))


def spoiled(value, container=np.array):
    rows = X.astype(object if isinstance(value, str) else float)
    rows[4, 1] = value
    return container(rows)


@pytest.mark.parametrize(
    "rows",
    [
        X.tolist(),
        *(X.astype(dtype) for dtype in (np.uint8, np.float16, np.float32, np.longdouble, object)),
        np.asfortranarray(X),
        TABLE,
        TABLE.astype("Int64"),
        *(container(X) for container in (sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_matrix)),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_any_container_of_rows(rows):
    solution = sq.solve(sq.soft_margin(rows, Y))
    assert solution.decision_function(rows) == pytest.approx([-1.8, -1.0, -1.4, 1.0, 2.6, 1.4])


@pytest.mark.parametrize(
    "labels",
    [
        Y > 0,
        Y + 0.5,
        ["no"] * 3 + ["yes"] * 3,
        pd.Series(["no"] * 3 + ["yes"] * 3),
        pd.Series(pd.Categorical(["no"] * 3 + ["yes"] * 3)),
        pd.DataFrame({"y": Y}),
    ],
)
def test_any_two_labels_come_back(labels):
    solution = sq.solve(sq.soft_margin(X, labels))
    assert solution.w == pytest.approx([0.8, 0.4])
    assert solution.predict(X).tolist() == np.ravel(labels).tolist()


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_the_callers_arrays_and_the_problem_are_independent(container):
    rows, y, weights = container(X.astype(float)), Y.astype(float), np.ones(6)
    problem = sq.soft_margin(rows, y, sample_weight=weights, class_weight="balanced")
    sq.solve(problem)
    assert (abs(rows - X).sum(), y.tolist(), weights.sum()) == (0, Y.tolist(), 6)
    rows *= 7
    y[:], weights[:] = 1 - y, 0
    assert sq.solve(pickle.loads(pickle.dumps(problem))).w == pytest.approx([0.8, 0.4])
    with pytest.raises(AttributeError, match="immutable"):
        problem.C = 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoiled(np.nan)}, "NaN.*row 4, column 1"),
        ({"X": spoiled(-np.inf, sp.csr_array)}, "infinity at row 4, column 1"),
        ({"X": TABLE.astype("Int64").mask(TABLE == 4)}, r"NaN.*row 4, column 0 \('age'\)"),
        ({"X": TABLE.assign(dose=list("abcdef"))}, r"text at row 0, column 1 \('dose'\)"),
        ({"X": spoiled("high")}, "text at row 4, column 1: 'high'"),
        ({"X": np.ma.masked_equal(X, 3)}, "masked value at row 3, column 0"),
        ({"X": X + 1j}, "complex"),
        ({"X": [[1, 2], [3]], "y": [0, 1]}, "row 1 has 1 values"),
        ({"X": X[:, 0]}, r"reshape\(-1, 1\)"),
        ({"X": X[:0], "y": []}, "no rows"),
        ({"X": X[:, :0]}, "no columns"),
        ({"X": 1e200 * X}, "overflows.*row 1"),
        ({"X": 1e6 * X, "kernel": kernels.Polynomial(40)}, "overflows.*row 1"),
        ({"y": Y[:5]}, "5 values, but there are 6 rows"),
        ({"y": np.c_[Y, Y]}, "one column"),
        ({"y": [0, 0, None, 1, 1, 1]}, "label of row 2 is missing"),
        ({"y": ["a", "a", "a", np.nan, "b", "b"]}, "label of row 3 is missing"),
        ({"y": pd.array([0, 0, 0, 1, pd.NA, 1])}, "label of row 4 is missing"),
        ({"y": [0, 0, 0, "a", "a", "a"]}, "mixes labels"),
        ({"y": [1] * 6}, r"Only one class \(1\) is present"),
        ({"y": [0, 0, 1, 1, 2, 2]}, "3 classes.*estimators.SVC"),
        ({"sample_weight": Y}, "Only one class.*positive weight"),
        ({"class_weight": {0: 0}}, "Only one class.*positive weight"),
        ({"sample_weight": [1, 1, -1, 1, 1, 1]}, "negative at row 2"),
        ({"class_weight": {1: -2}}, "negative"),
        ({"class_weight": {"yes": 2}}, r"names \['yes'\]"),
        ({"C": 0}, "C must be.*greater than 0"),
        ({"C": np.inf}, "hard_margin"),
        ({"C": 1, "lam": 1}, "not both"),
        ({"lam": -1}, "lam must be"),
        ({"kernel": "rbf"}, r"kernels.RBF\(\)"),
        ({"kernel": kernels.Precomputed()}, "square"),
        ({"X": np.triu(np.ones((6, 6))), "kernel": kernels.Precomputed()}, "not symmetric: row 0, column 1"),
        ({"kernel": kernels.Sigmoid(gamma=1, coef0=-1)}, "indefinite"),
        ({"kernel": kernels.Polynomial(2, coef0=-3)}, "indefinite"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(sq.InputError, match=message) as caught:
        sq.soft_margin(**{"X": X, "y": Y} | change)
    assert isinstance(caught.value, ValueError)


def test_bad_combinations():
    with pytest.raises(sq.InputError, match="representer theorem does not apply.*feature map"):
        sq.Problem(X, Y, penalty=penalties.Lasso(), kernel=kernels.RBF())
    with pytest.raises(sq.InputError, match="class_weight has no meaning"):
        sq.Problem(X, Y, loss=losses.Squared(), class_weight="balanced")
    with pytest.raises(sq.InputError, match="budget must be"):
        sq.slack_budget(X, Y, budget=-1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:, :1], "1 columns, but the model was trained on 2"),
        (TABLE[["dose", "age"]], "order differs"),
        (TABLE.rename(columns={"age": "years"}), r"missing \['age'\]; unknown \['years'\]"),
        (spoiled(np.nan), "NaN"),
    ],
)
def test_bad_rows_at_predict(rows, message):
    with pytest.raises(sq.InputError, match=message):
        sq.solve(sq.soft_margin(TABLE, Y)).predict(rows)


@pytest.mark.parametrize("solver", [None, "native"])
@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(gamma=0.1)], ids=repr)
def test_a_huge_sparse_width_costs_nothing(kernel, solver):
    import tracemalloc

    narrow = sp.csr_array(X)
    wide = sp.csr_array(
        (narrow.data, narrow.indices * 1_999_999_999, narrow.indptr), shape=(6, 2_000_000_000)
    )
    expected = sq.solve(sq.soft_margin(X, Y, kernel=kernel), solver=solver).decision_function(X)
    tracemalloc.start()
    scores = sq.solve(sq.soft_margin(wide, Y, kernel=kernel), solver=solver).decision_function(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores == pytest.approx(expected)
    assert peak < 200e6


@pytest.mark.parametrize("name", ["blobs", "moons", "circles", "xor"])
def test_generated_data_is_seeded_balanced_and_learnable(name):
    make = getattr(sq.datasets, name)
    rows, y = make(80)
    assert (rows.shape, y.sum()) == ((80, 2), 0)
    assert np.array_equal(rows, make(80)[0])
    test_rows, test_y = make(200, seed=1)
    assert not np.array_equal(rows, test_rows[:80])
    model = sq.solve(sq.soft_margin(rows, y, C=10, kernel=kernels.RBF())).model
    assert np.mean(model.predict(test_rows) == test_y) > 0.93


@pytest.mark.parametrize("dtype", ["T", "U", object])
def test_long_labels_of_any_string_type_keep_their_rows(dtype):
    labels = np.array(["positive sentiment", "negative sentiment"] * 3).astype(dtype)
    problem = sq.soft_margin(np.arange(6.0)[:, None], labels)
    assert problem.y.tolist() == [1, -1] * 3
