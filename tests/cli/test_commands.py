import gzip
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import MinMaxScaler

import svmqp as sq
from svmqp._cli import main
from svmqp._cli.files import check_picture, picture
from tests.references import optimum, sample
from tests.shared_data import data_path

pytestmark = pytest.mark.filterwarnings("always::svmqp.SvmqpWarning")
X, Y = sample(n=60)
TARGETS = sample("regression", n=60)[1]
THREE = np.digitize(TARGETS, [2.5, 4])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, y in (("two", Y), ("three", THREE), ("numbers", TARGETS)):
        sq.io.write_data(name, X, y)
    table = pd.DataFrame(X * [1, 100, 1e4], columns=["a", "b", "c"])
    table.assign(kind=np.where(Y > 0, "=yes", "no"))[["kind", "a", "b", "c"]].to_csv(
        "table.csv", sep=";", decimal=",", index=False
    )
    table[["c", "a", "b"]].to_csv("unlabelled.csv", index=False)
    Path("line.csv").write_text("x,y\n0,a\n\n1,b\n2,a\n")
    Path("broken").write_text("1 1:2\n-1 1:x\n")


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr().err
        output = capsys.readouterr()
        assert not (status and output.out)
        return output.err if status else json.loads(output.out) if "--json" in command else output.out

    return run


@pytest.mark.parametrize(
    ("flags", "data", "peer"),
    [
        ("", "two", svm.SVC(gamma=1 / 3)),
        (
            "-s 0 -t 0 -c 0.3 -w-1 5 -h 0 -m 40 -e 1e-7 -b 0",
            "two",
            svm.SVC(kernel="linear", C=0.3, class_weight={-1: 5}),
        ),
        ("-t 1 -d 2 -g 0.5 -r 1", "three", svm.SVC(kernel="poly", degree=2, gamma=0.5, coef0=1)),
        ("--kernel rbf --gamma 2 --cost 4 --weight 2=3", "three", svm.SVC(gamma=2, C=4, class_weight={2: 3})),
        ("-s 3 -p 0.3 -g 0", "numbers", svm.SVR(gamma=1 / 3, epsilon=0.3)),
    ],
)
@pytest.mark.parametrize("format", ["svmqp", "libsvm"])
def test_svm_trains_flags_give_libsvms_model(run, flags, data, peer, format):
    y = {"two": Y, "three": THREE, "numbers": TARGETS}[data]
    assert run(f"train -q {flags} --format {format} {data}") == ""
    report = run(f"predict {data} {data}.model out --json")
    expected = (
        peer.set_params(tol=1e-9, decision_function_shape="ovo").fit(X, y)
        if data != "numbers"
        else peer.set_params(tol=1e-9).fit(X, y)
    )
    np.testing.assert_allclose(np.loadtxt("out"), expected.predict(X), atol=1e-5)
    if data == "numbers":
        assert report["mean_squared_error"] == pytest.approx(
            np.mean((expected.predict(X) - y) ** 2), rel=1e-4
        )
    else:
        assert report["accuracy"] == expected.score(X, y)
        np.testing.assert_allclose(
            sq.io.load(f"{data}.model").decision_function(X), expected.decision_function(X), atol=1e-4
        )


def test_heart_scale(run):
    path = data_path("libsvm/heart_scale")
    assert "Support vectors = 132" in run(f"train {path}")
    assert run(f"predict {path} {path.name}.model") == "Accuracy = 86.6667% (234/270) (classification)\n"


def test_a_spreadsheet_with_scaling(run):
    assert run("train table.csv --label kind m --scale --json")["classes"] == ["=yes", "no"]
    scaled = MinMaxScaler((-1, 1)).fit_transform(X)
    expected = svm.SVC(gamma=1 / 3).fit(scaled, Y).predict(scaled)
    assert run("predict table.csv m --json")["correct"] == (expected == Y).sum()
    assert run("predict unlabelled.csv m out.csv") == ""
    cells = np.where(expected > 0, "'=yes", "no").tolist()
    assert Path("out.csv").read_text().split() == ["prediction", *cells]
    assert run("predict unlabelled.csv m").split() == cells


def test_scaling_keeps_sparse_data_sparse(run):
    Path("wide").write_text("1 1:500\n-1 2000000000:0.01\n1 1:400 7:1\n")
    run("train --scale -t 0 wide")
    assert run("predict wide wide.model --json")["correct"] == 3


def test_cross_validation_saves_no_model(run):
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    right = (cross_val_predict(svm.SVC(gamma=1 / 3), X, THREE, cv=folds) == THREE).sum()
    assert f"Cross Validation Accuracy = {100 * right / 60:g}%" in run("train -v 4 three")
    assert not Path("three.model").exists()


def test_other_losses_penalties_and_probabilities(run):
    run("train --loss logistic --penalty lasso --format liblinear three m")
    run("predict -b 1 three m out")
    assert Path("out").read_text().startswith("labels 0 1 2\n")
    assert np.loadtxt("out", skiprows=1)[:, 1:].sum(axis=1) == pytest.approx(1)
    assert run("train --hard -g 2 two --json")["ok"]
    assert run("predict two two.model --json")["accuracy"] == 1


def test_a_precomputed_kernel(run):
    rows = [
        f"{label:g} 0:{i + 1} " + " ".join(f"{j + 1}:{value:.17g}" for j, value in enumerate(row))
        for i, (label, row) in enumerate(zip(Y, X @ X.T, strict=True))
    ]
    Path("kernel").write_text("\n".join(rows[::-1]) + "\n")
    objectives = [
        run(f"train {flags} --json")["certificates"][0]["primal"] for flags in ("-t 4 kernel", "-t 0 two")
    ]
    assert objectives[0] == pytest.approx(objectives[1])
    assert run("predict kernel kernel.model") == run("predict two two.model")
    assert "feature map" in run("train --penalty lasso kernel", status=2)


@pytest.mark.parametrize("flags", ["two", "table.csv --label 0 --ignore c --scale -t 2", "numbers -s 3"])
def test_compare(run, flags):
    result = run(f"compare {flags} --plot --json")
    assert result["agree"]
    assert [form["form"] for form in result["forms"]] == ["primal", "dual", "representer"]
    assert Path("compare.png").read_bytes().startswith(b"\x89PNG")


def test_select(run):
    result = run("select --scale --label kind table.csv m --plot grid.svg --json")
    assert result["best"]["score"] == pytest.approx(max(row["score"] for row in result["table"]))
    assert run("predict table.csv m --json")["accuracy"] > 0.8
    assert "<svg" in Path("grid.svg").read_text()


def scores_by_cvxpy(y, C):
    w, w0 = cp.Variable(X.shape[1]), cp.Variable()
    optimum(cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, X @ w + w0))))
    return X @ w.value + w0.value


@pytest.mark.parametrize("flags", ["--loss logistic", "--format liblinear"])
def test_select_saves_a_score_for_each_class_where_that_is_needed(run, flags):
    best = run(f"select {flags} -v 2 three m --json")["best"]
    if "logistic" in flags:
        assert np.sum(run("predict -b 1 three m --json")["probabilities"], axis=1) == pytest.approx(1)
    else:
        scores = [scores_by_cvxpy(np.where(label == THREE, 1, -1), best["C"]) for label in range(3)]
        assert Path("m").read_text().startswith("solver_type")
        # The middle class scores −1 everywhere, so it ties with another class on that one's margin.
        chosen = np.choose(run("predict three m --json")["predictions"], scores)
        assert chosen == pytest.approx(np.max(scores, axis=0), abs=1e-6)


def test_plot_may_stand_before_data(run):
    assert run("compare --plot two").startswith("60 rows × 3 features, 2 classes")
    assert Path("compare.png").exists()


def test_devices_take_models_and_predictions(run):
    run(f"train two {os.devnull}")
    run("train two m")
    assert "Accuracy" in run(f"predict two m {os.devnull}")


def test_only_a_model_is_replaced(run):
    for format in ("svmqp", "libsvm", "liblinear", "svmqp"):
        run(f"train -t 0 --format {format} two m")
    with zipfile.ZipFile("book.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
    assert "is not a model" in run("train two book.xlsx", status=2)


def zipped(member):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(member, "{}")
    return stream.getvalue()


USERS_FILES = {
    "keys.csv": b"PK,a,y\n1,2,3\n",
    "settings.csv": b"svm_type,C\nnu,1\n",
    "notes": b"solver_type is what to try next\n",
    "book.xlsx": zipped("sheet.xml"),
    "torn.xlsx": zipped("sheet.xml")[:40],
    "other.zip": zipped("model.json"),
    "rows.gz": gzip.compress(b"1 1:2\n"),
    "torn.gz": gzip.compress(b"1\n" * 99)[:20],
    "marked.csv": b"prediction,checked\n1,yes\n",
    "column.csv": b"1\n-1\n",
    "spaced": b"labels a b\n1 0.5 0.5\n",
    "labels": b"1\n-1\n" * 30,
    "weights": b"0.25\n1.5\n",
    "late": b"1\n" * 50_000 + b"the end\n",
}


@pytest.mark.parametrize("name", USERS_FILES)
def test_no_command_overwrites_a_users_file(run, name):
    run("train -t 0 two m")
    Path(name).write_bytes(USERS_FILES[name])
    for command in "train -t 0 two", "select -t 0 -c 1 --jobs 1 two", "predict two m":
        for spelling in name, f"{name}/":
            assert "would be overwritten" in run(f"{command} {spelling}", status=2)
    assert Path(name).read_bytes() == USERS_FILES[name]


def test_only_predictions_replace_predictions(run):
    for data, flags in ("three", ""), ("two", "-b 1"), ("table.csv", "-b 1 --label kind --scale"):
        run(f"train -t 0 {flags} {data} m")
        for name in "out", "out.csv", "out.tsv", "out.gz":
            for flag in "", "-b 1" if "-b" in flags else "", "":
                run(f"predict {flag} {data} m {name}")
    run("train -t 0 -s 3 numbers m")
    for _ in range(2):
        run("predict numbers m values")
    assert "is not a model" in run("train two out", status=2)
    Path("values").write_text("0.5\n" * 60)  # the user's own, under the old name
    assert "is not a file of predictions" in run("predict numbers m values", status=2)
    run("train -t 0 two other")
    assert "is not a file of predictions" in run("predict two m other", status=2)


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_only_our_own_picture_is_drawn_over(run, suffix):
    from matplotlib.figure import Figure

    Figure().savefig(f"mine.{suffix}")
    for command in "select -t 0 -c 1,2 --jobs 1 two", "compare two":
        assert "would be overwritten" in run(f"{command} --plot mine.{suffix}", status=2)
    with picture(f"ours.{suffix}", 1, (1, 1)):
        pass
    check_picture(f"ours.{suffix}")


def test_the_command_breaks_ties_as_the_estimator_did(run):
    random = np.random.default_rng(0)
    fitted = sq.estimators.SVC(break_ties=True).fit(random.normal(size=(60, 2)), np.arange(60) % 4)
    rows = random.normal(size=(300, 2))
    sq.io.save(fitted, "m")
    sq.io.write_data("rows", rows, fitted.predict(rows))
    assert "100%" in run("predict rows m")


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        (["train --label kind table.csv"], "differ wildly: column 'c' .* Pass --scale"),
        (["train --label kind --scale table.csv"], "^$"),
        (["train -t 0 --ignore PatientID numbered.csv"], "^$"),
        (["train -t 0 --scale --label kind table.csv m", "predict unlabelled.csv m"], "no labels.*'kind'"),
    ],
)
def test_a_likely_mistake_is_pointed_out(capsys, commands, message):
    Path("numbered.csv").write_text("PatientID,grid,y\n1,5,a\n2,3,b\n3,4,a\n")
    assert not any(main(command.split()) for command in commands)
    assert re.search(message, capsys.readouterr().err)


def test_text_cannot_score_a_regression(run):
    run("train -s 3 -t 0 numbers m")
    Path("words.csv").write_text("1,2,3,high\n4,5,6,high\n")
    assert "words.csv, line 1" in run("predict --label 3 words.csv m", status=2)


def test_the_demo_in_a_process_of_its_own():
    result = subprocess.run([sys.executable, "-m", "svmqp", "demo"], capture_output=True, encoding="utf-8")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.count("The solutions agree.") == result.stdout.count("Held-out accuracy: 9") == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing", "missing"),
        ("train broken", "broken, line 2"),
        ("train table.csv", "--label 'kind'"),
        ("train -s 5 two", "-s"),
        ("train -s 2 unlabelled.csv", "look like a feature"),
        ("train -s 1 -n 0.99 three", "The largest nu that works"),
        ("train -s 4 --loss huber numbers", "Leave out --loss"),
        ("train --weight even two", "or balanced"),
        ("select -s 1 two", "select tunes -s 0 and -s 3"),
        ("select -c 1,x two", "not a list of numbers"),
        ("select --kernel rbf,gauss two", "not a list from"),
        ("train -z two", "-z"),
        ("train -t 7 two", "-t"),
        ("train -c -1 two", "C must be"),
        ("train -t 3 -r -1e-3 two", "indefinite"),
        ("train numbers", "not classes. For regression use -s 3"),
        ("train two two", "would be overwritten"),
        ("train three two", "two is not a model, and would be overwritten"),
        ("select three two", "two is not a model, and would be overwritten"),
        ("train --tol x two", "-e/--tol"),
        ("train -e 0 two", "-e must be"),
        ("train tol.csv", "tol.csv: "),
        ("train -w 1 5 two", "as in -w1 5"),
        ("train -s 3 --label kind table.csv", "regression needs numbers"),
        ("train -t 2 --penalty lasso two", "--penalty ridge"),
        ("train two nowhere/m", "cannot be written"),
        ("train -t 0 table.csv m --label kind --format libsvm", "kept in svmqp's format as m.svmqp"),
        ("predict two two", "two"),
        ("compare three", "svmqp train or svmqp select"),
        ("compare two --plot new.jpg", ".png"),
        ("select two -v 1", "-v/--folds: cross-validation needs at least 2 folds"),
        ("train two -v 1", "-v/--folds: cross-validation needs at least 2 folds"),
    ],
)
def test_bad_input_gives_one_line(run, command, message):
    before = Path("two").read_bytes()
    error = run(command, status=2)
    assert message in error
    assert error.count("\n") == 1
    assert Path("two").read_bytes() == before


@pytest.mark.parametrize("command", ["train -t 0", "compare"])
def test_data_that_is_not_separable_names_its_lines(run, command):
    assert "on lines 2, 4, 5." in run(f"{command} --hard line.csv", status=1)


@pytest.mark.parametrize("command", ["", "demo", "compare", "train", "predict", "select"])
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit) as caught:
        main([*command.split(), "--help"])
    assert caught.value.code == 0
    assert f"example: svmqp {command}" in capsys.readouterr().out


@pytest.mark.parametrize("options", ["--loss logistic", "--format liblinear"])
def test_select_scores_the_scheme_that_it_saves(run, options, monkeypatch):
    monkeypatch.setattr("svmqp._training.candidates.default_kernels", lambda _: [sq.kernels.Linear()])
    monkeypatch.setattr("svmqp._training.candidates.default_costs", lambda *_: [0.5])
    y = np.repeat(np.arange(5), 6)
    x = 1.0 + y[:, None]  # one-against-one gets every row right, and no line cuts off a middle class
    sq.io.write_data("row", x, y)
    score = run(f"select row row.model {options} -v 3 --jobs 1 --json")["best"]["score"]
    assert score < 0.9 and (sq.io.load("row.model").predict(x) == y).mean() < 0.9


@pytest.mark.parametrize(
    ("flags", "data", "peer"),
    [
        ("--weight balanced", "three", svm.SVC(gamma=1 / 3, class_weight="balanced", tol=1e-9)),
        ("-s 4 -n 0.2", "numbers", svm.NuSVR(gamma=1 / 3, nu=0.2, tol=1e-9)),
        ("--loss huber --delta 0.3", "numbers", sq.estimators.SVR(gamma=1 / 3, loss=sq.losses.Huber(0.3))),
        (
            "--loss quantile --tau 0.9",
            "numbers",
            sq.estimators.SVR(gamma=1 / 3, loss=sq.losses.Quantile(0.9)),
        ),
    ],
)
def test_balanced_weights_and_further_losses(run, flags, data, peer):
    run(f"train {flags} {data} m")
    peer.fit(X, THREE if data == "three" else TARGETS)
    np.testing.assert_allclose(sq.io.load("m").predict(3 * X), peer.predict(3 * X), atol=1e-4)


@pytest.mark.parametrize(("kind", "data"), [(1, "two"), (2, "three"), (4, "numbers")])
def test_compare_takes_the_nu_types(run, kind, data):
    assert run(f"compare -s {kind} -n 0.6 -t 2 {data} --json")["agree"]


def test_select_takes_lists_and_weights(run):
    table = run("select --kernel linear,rbf -c 0.1,1 -c 5 -g 0.5,2 -v 2 three --json")["table"]
    kernels = ["Linear()", "RBF(gamma=0.5)", "RBF(gamma=2.0)"]
    assert [(row["kernel"], row["C"]) for row in table] == [(k, C) for k in kernels for C in (0.1, 1, 5)]
    run("select -t 0 -c 0.01 -w-1 1000 -v 2 two m")
    assert set(sq.io.load("m").predict(X)) == {-1}


def test_probabilities_are_advised_where_they_lack(run):
    run("train two m")
    assert "Train with -b 1." in run("predict -b 1 two m", status=2)
    run("train -b 1 two m")
    assert np.sum(run("predict -b 1 two m --json")["probabilities"]) == pytest.approx(len(X))


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [("train -q two m", "cvxpy numba pandas sklearn"), ("predict -q two m", "cvxpy pandas svmqp._solving")],
)
def test_a_command_imports_only_what_its_job_needs(run, command, unneeded):
    run("train two m")
    code = f"import sys; from svmqp._cli import main; assert not main({command.split()}); print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not set(unneeded.split()) & set(result.stdout.split())
