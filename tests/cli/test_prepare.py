import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

import svmqp as sq
from svmqp._cli import main
from svmqp._training import candidates
from tests.cli.tables import SHAPES, TRAINING_ROWS

pytestmark = pytest.mark.filterwarnings("always::svmqp.SvmqpWarning")
KEPT = Path(__file__).with_name("prepared.svmqp")  # trained on SMALL; every release must open it
SMALL = "size,colour,doors,kind\n1,red,2,a\n,blue,more,b\n4,red,4,a\n9,?,2,b\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.csv").write_text(SMALL)

    def run(command, *more, status=0):
        code, (out, err) = main([*command.split(), *more]), capsys.readouterr()
        assert code == status, err
        return json.loads(out) if "--json" in command else out, err

    return run


def pipeline(X, estimator, *, scale=True):
    texts = [name for name in X if X[name].dtype.kind not in "if"]
    columns = [
        ("numbers", SimpleImputer(strategy="median"), [name for name in X if name not in texts]),
        ("texts", OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts),
    ]
    return make_pipeline(ColumnTransformer(columns), *[MinMaxScaler((-1, 1))] * scale, estimator)


@pytest.mark.parametrize("name", SHAPES)
def test_a_real_shape_reaches_a_tuned_model_with_scikit_learns_scores(run, monkeypatch, name):
    shape = SHAPES[name](np.random.default_rng(0))
    train, test = shape.table[:TRAINING_ROWS], shape.table[TRAINING_ROWS:].copy()
    X, y = train.drop(columns=[shape.label, *shape.ignored]), train[shape.label]
    text, number = (next(c for c in X if (X[c].dtype.kind in "if") == wanted) for wanted in (False, True))
    test[number] = test[number].mask(test.index % 7 == 0)
    test.loc[TRAINING_ROWS + 1, text] = "unheard-of"
    shape.write(train, Path(f"train{shape.suffix}"))
    shape.write(test if name == "census" else test.iloc[:, ::-1], Path(f"test{shape.suffix}"))

    is_regression = name == "wines"
    kernels = [sq.kernels.Linear(), *[sq.kernels.RBF(0.25)] * (not is_regression)]
    monkeypatch.setattr(candidates, "default_kernels", lambda _: kernels)
    monkeypatch.setattr(candidates, "default_costs", lambda *_: [0.3, 3.0])
    result, _ = run(f"select --prepare --scale --json --jobs 1 -v 3 train{shape.suffix} m", *shape.flags)

    def peer(point):
        kernel = "rbf" if "RBF" in point["kernel"] else "linear"
        classifier = svm.SVC(kernel=kernel, gamma=0.25, C=point["C"], tol=1e-9)
        return pipeline(X, Ridge(alpha=0.5 / point["C"]) if is_regression else classifier)

    folds = (KFold if is_regression else StratifiedKFold)(3, shuffle=True, random_state=0)
    for point in result["table"]:
        assert point["score"] == pytest.approx(cross_val_score(peer(point), X, y, cv=folds).mean(), abs=1e-6)

    best, (scored, warned) = peer(result["best"]).fit(X, y), run(f"predict --json test{shape.suffix} m")
    assert re.search("never saw, in 1 of 20 rows: 'unheard-of'", warned)
    model = sq.io.load("m")
    rows = test[X.columns].to_numpy() if name == "census" else test.iloc[:, ::-1]
    with pytest.warns(sq.SvmqpWarning, match="unheard-of"):
        scores = model.decision_function(rows)
    if is_regression:
        np.testing.assert_allclose([scored["predictions"], scores], [best.predict(test)] * 2, atol=1e-7)
    else:
        assert scored["predictions"] == best.predict(test).tolist()
        assert scored["accuracy"] == pytest.approx(best.score(test, test[shape.label]))
        best[-1].decision_function_shape = "ovo"
        np.testing.assert_allclose(scores, best.decision_function(test), atol=1e-4)


def test_each_fold_has_its_own_median_and_categories(run):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"x": rng.normal(size=24), "group": ["rare", *rng.choice(["u", "v"], 23)]})
    y = X["x"] + rng.normal(size=24)
    X.loc[::3, "x"] = np.nan
    X.assign(y=y).to_csv("t.csv", index=False)
    ours = run("train --prepare --json --loss squared -t 0 -v 4 t.csv")[0]["mean_squared_error"]
    folds, peer = KFold(4, shuffle=True, random_state=0), pipeline(X, Ridge(alpha=0.5), scale=False)
    leaky = cross_val_predict(peer[-1], peer[:-1].fit_transform(X), y, cv=folds)
    assert ours == pytest.approx(np.mean((cross_val_predict(peer, X, y, cv=folds) - y) ** 2), rel=1e-7)
    assert ours != pytest.approx(np.mean((leaky - y) ** 2), rel=1e-3)


@pytest.mark.parametrize("command", ["train", "compare", "select -v 2 --jobs 1"])
def test_it_reports_each_column(run, command):
    out, err = run(f"{command} --prepare small.csv")
    assert "4 rows × 7 features" in out
    assert "size: 1 gap filled with the median, 4\n" in err
    assert "colour: 2 indicators, for 'blue' and 'red'; one more marks 1 gap\n" in err
    assert "doors: 3 indicators, for '2', '4' and 'more'\n" in err


def test_without_it_one_error_lists_every_column(run):
    _, err = run("train small.csv", status=2)
    assert re.findall(r"line (\d): column '(\w+)'", err) == [("2", "colour"), ("3", "size"), ("3", "doors")]
    assert err.count("error") == err.count("--prepare") == 1


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"name {i}" for i in range(20)], r"line 2: column 'c' has 20 different texts.*--ignore 'c'"),
        ([*(f"{i}.5" for i in range(19)), "3 kg"], r"line 21: column 'c' holds '3 kg'"),
        ([*map(str, range(19)), "l2"], r"line 21: column 'c' holds 'l2'"),
        ([*(f"{i}.5" for i in range(13)), *["unknown"] * 27], r"line 15: column 'c' holds 'unknown'"),
        (["1"] * 19 + ["inf"], r"line 21: column 'c' holds 'inf'"),
        (["NA"] * 20, "column 'c' is empty"),
        (["NA"] * 200, "column 'c' is empty"),
        (["1", "NA"] * 99 + ["2", "inf"], r"line 201: column 'c' holds 'inf'"),
        (["$12", "$7"] * 10, r"line 2: column 'c' holds '\$12', a number with '\$'"),
        (["NA", "5%", "12.5 %", "0"] * 5, "line 3: column 'c' holds '5%', a number with '%'"),
        (["3", "4"] * 9 + ["5", "-€1,200"], "line 21: column 'c' holds '-€1,200', a number with '€'"),
        ([f"{i}.5 kg" for i in range(20)] * 2, "line 2: column 'c' holds '0.5 kg', a number with 'kg'"),
        ([*(f"{i} kg" for i in range(19)), "500 g"] * 2, "line 2: column 'c' holds '0 kg', a number with"),
        ([*(f"${i}" for i in range(19)), "free"] * 2, r"line 2: column 'c' holds '\$0', a number with"),
        *(
            ([style.format(day) for day in range(1, 21)] * copies, "line 2: column 'c' holds dates or times")
            for style in (
                "2024-03-{:02}",
                "{}/3/24 9:30 PM",
                "{}.03.2024",
                "Mar {}, 2024",
                "{}-Mar-24",
                "{}:30",
                "{}.3.24",
                "2024-03-{:02}T09:30:00-05:00",
            )
            for copies in (1, 3)
        ),
    ],
)
def test_a_column_that_preparing_would_spoil_is_refused(run, cells, message):
    table = pd.DataFrame({"x": range(len(cells)), "c": cells, "y": [0, 1] * (len(cells) // 2)})
    table.to_csv("t.csv", index=False)
    assert re.search(message, run("train --prepare t.csv", status=2)[1])


@pytest.mark.parametrize(
    "kinds", [["36 months", "60 months"], ["<$50", "$50-99"], ["2024-01-01", "2024-07-01"], ["2WD", "4WD"]]
)
def test_a_few_kinds_with_digits_are_categories(run, kinds):
    pd.DataFrame({"c": kinds * 4, "x": range(8), "y": [0, 0, 1, 1] * 2}).to_csv("t.csv", index=False)
    assert "c: 2 indicators" in run("train --prepare t.csv")[1]


@pytest.mark.parametrize(
    "kinds",
    [
        [f"{grade}th" for grade in range(4, 20)],
        [f"{major}.{minor}.{patch}" for major in (0, 1) for minor in (0, 1) for patch in range(10, 14)],
        [f"{part}-{variant}" for part in range(4710, 4714) for variant in range(1, 5)],
        [f"{hour:02}:00-{hour + 1:02}:00" for hour in range(6, 22)],
        ["1%", "2%", "whole"],
    ],
)
def test_codes_that_only_resemble_dates_or_quantities_are_categories(run, kinds):
    pd.DataFrame({"c": kinds * 4, "x": 1.5, "y": [0, 1] * 2 * len(kinds)}).to_csv("t.csv", index=False)
    assert f"c: {len(kinds)} indicators" in run("train --prepare t.csv")[1]


@pytest.mark.parametrize("gap", ["", "NA", "?"])
def test_a_columns_one_spelling_of_a_gap_stands_for_all(run, gap):
    Path("t.csv").write_text("c,x,y\n" + f"u,1,a\nv,1,a\n{gap},1,b\n" * 3)
    assert "one more marks 3 gaps" in run("train --prepare -c 100 t.csv m")[1]
    assert sq.io.load("m").predict([[None, 1], ["NA", 1], ["?", 1], ["u", 1]]).tolist() == list("bbba")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (SMALL + "3,red,2,\n", "line 6: the label is missing"),
        ("shop,kind\nu,1\nv,0\nu,1\nTotal,2\n", "line 5: the last row holds totals"),
        (SMALL + "3,red,a\n", "line 6: "),
        ("kind,u,v\na,1,2\nb,3\na,4,5\n", "line 3: the row has only 2 values"),
    ],
)
def test_no_row_is_dropped_or_shifted(run, contents, message):
    Path("t.csv").write_text(contents)
    assert message in run("train --prepare --label kind t.csv", status=2)[1]


def test_the_model_holds_plain_data_and_takes_raw_rows(run):
    run("train --prepare -t 0 small.csv m")
    with zipfile.ZipFile("m") as archive:
        stored = json.loads(archive.read("model.json"))["preparation"]
    assert stored == [4.0, ["", "blue", "red"], ["2", "4", "more"]]
    model = sq.io.load("m")
    assert (model.n_features, model.feature_names) == (3, ("size", "colour", "doors"))
    peer = svm.SVC(kernel="linear", tol=1e-9).fit(
        [[1, 0, 0, 1, 1, 0, 0], [4, 0, 1, 0, 0, 0, 1], [4, 0, 0, 1, 0, 1, 0], [9, 1, 0, 0, 1, 0, 0]],
        list("abab"),
    )
    Path("t.csv").write_text("doors,size,colour\n4,NA,\n")
    for rows in ([[None, "?", 4.0]], pd.read_csv("t.csv"), sq.io.read_data("t.csv", model=model)[0]):
        expected = peer.decision_function([[4, 1, 0, 0, 0, 1, 0]])
        for each in (model, sq.io.load(KEPT)):
            np.testing.assert_allclose(each.decision_function(rows), expected, atol=1e-5)
    for rows, message in [
        ([["big", "red", 2]], "'size' held numbers"),
        ([[np.inf, "red", 2]], "infinity"),
        ([[1, "red"]], "3 columns"),
        (pd.DataFrame({"size": [1]}), "colour"),
    ]:
        with pytest.raises(sq.InputError, match=message):
            model.predict(rows)
    with pytest.raises(sq.InputError, match="cannot hold"):
        sq.io.save(model, "other", format="libsvm")
    Path("t.csv").write_text("doors,size,colour\n4,2,red\n4,big,red\n")
    assert "line 3: column 'size' holds 'big'" in run("predict t.csv m", status=2)[1]


@pytest.mark.parametrize(
    "damage", [[4.0], [4.0, [], []], ["4", ["a"] * 3, ["b"] * 3], [4.0, ["a"], ["b"]], 7]
)
def test_a_damaged_preparation_is_refused(run, damage):
    run("train --prepare -t 0 small.csv m")
    with zipfile.ZipFile("m") as old, zipfile.ZipFile("damaged", "w") as new:
        for name in old.namelist():
            member = old.read(name)
            is_document = name == "model.json"
            new.writestr(
                name, json.dumps(json.loads(member) | {"preparation": damage}) if is_document else member
            )
    with pytest.raises(sq.InputError, match="damaged"):
        sq.io.load("damaged")


def test_a_code_is_one_category_with_or_without_a_decimal_point(run):
    run("train --prepare -t 0 small.csv m")
    model = sq.io.load("m")
    Path("t.csv").write_text("size,colour,doors\n1,red,2.0\n1,red,4.0\n")  # as pandas writes floats
    scores = model.decision_function(sq.io.read_data("t.csv", model=model)[0])
    assert scores.tolist() == model.decision_function([[1, "red", 2], [1, "red", 4]]).tolist()


@pytest.mark.parametrize("flags", ["--prepare", ""])
def test_predict_never_advises_leaving_out_a_column_that_the_model_needs(run, flags):
    Path("t.csv").write_text("u,v,kind\n1,2,a\n2,1,b\n")
    run(f"train {flags} t.csv m")
    Path("t.csv").write_text("u,v\nten,2\n")
    _, err = run("predict t.csv m", status=2)
    assert "column 'u' holds 'ten'" in err and "--ignore" not in err and "--label" not in err
    assert "needs the column 'u', so it cannot be ignored" in run("predict --ignore u t.csv m", status=2)[1]


def test_another_format_is_refused_before_training(run):
    assert "--format" in run("train --prepare --format libsvm small.csv", status=2)[1]


def test_a_table_of_text_alone_loses_no_row(run):
    Path("t.data").write_text("Caps\n\n" + "flat,red,e\nbell,red,p\nflat,grey,e\nbell,?,p\n" * 2)
    assert run("train --prepare --json t.data m")[0]["rows"] == 8
    Path("one.data").write_text("bell,red\n,\nflat,grey\n")
    first, _, last = run("predict --json one.data m")[0]["predictions"]
    assert (first, last) == ("p", "e")


def test_a_trained_category_in_the_last_row_is_no_total(run):
    Path("t.csv").write_text("plan,x,y\n" + "basic,1,a\ntotal,1,b\n" * 4)
    Path("new.csv").write_text("plan,x\nbasic,1\ntotal,1\n")
    run("train --prepare t.csv m")
    assert run("predict new.csv m")[0].split() == ["a", "b"]
