"""A test file is matched to its model or refused."""

import json
from pathlib import Path

import numpy as np
import pytest

import svmqp as sq
from svmqp._cli import main

pytestmark = pytest.mark.filterwarnings("always::svmqp.SvmqpWarning")
GRID = [(a, b) for a in range(4) for b in range(4)]
FIT = "train -q -t 0 --loss absolute -c 1000"  # y = a + 10b exactly


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, text, status=0):
        """The command on a file `t` of this text. It gives the predictions, or else what it says."""
        Path("t").write_text(text)
        code, (out, err) = main([*command.split(), "--json"]), capsys.readouterr()
        assert code == status, err
        return err if status else json.loads(out).get("predictions", err)

    return run


def rows(pattern):
    return "".join(pattern.format(i=i, a=a, b=b, y=a + 10 * b) + "\n" for i, (a, b) in enumerate(GRID))


@pytest.mark.parametrize("format", ["libsvm", "liblinear"])
def test_an_exported_model_takes_no_feature_for_the_label(run, format):
    run(f"{FIT} --label y --format {format} t m", "y,a,b\n" + rows("{y},{a},{b}"))
    assert run("predict t m", "a,b\n1,3\n2,1\n") == pytest.approx([31, 12])
    assert "Pass --label COLUMN" in run("predict t m", "y,a,b\n31,1,3\n12,2,1\n", status=2)
    assert run("predict --label y t m", "y,a,b\n31,1,3\n12,2,1\n") == pytest.approx([31, 12])
    assert "the model needs 2" in run("predict t m", "a\n1\n2\n", status=2)


def test_a_label_of_unknown_place_is_found_by_the_models_classes(run):
    sq.io.save(sq.solve(sq.soft_margin([[0, 0], [4, 0]], [5, 7])), "m")
    assert run("predict t m", "5,0,9\n7,4,0\n") == run("predict t m", "0,9,5\n4,0,7\n") == [5, 7]
    assert "cannot tell which" in run("predict t m", "5,0,7\n7,4,5\n", status=2)


def test_a_column_that_training_ignored_shifts_nothing(run):
    run(f"{FIT} --ignore 0 t m", rows("{i},{a},{b},{y}"))
    assert "--ignore COLUMN" in run("predict t m", "8,1,3\n9,2,1\n", status=2)
    for flag, text in (
        ("--ignore 0", "8,1,3\n9,2,1\n"),
        ("--ignore 0", "8,1,3,0\n9,2,1,0\n"),
        ("", "1,3\n2,1\n"),
    ):
        assert run(f"predict {flag} t m", text) == pytest.approx([31, 12])


def test_an_unknown_index_base_is_not_guessed(run):
    X = np.array(GRID, float)
    sq.io.save(sq.estimators.SVR(kernel="linear", C=1000, epsilon=0).fit(X, X @ [1, 10]), "m")
    assert "--zero-based or --no-zero-based" in run("predict t m", "0 1:3\n", status=2)
    assert run("predict --zero-based t m", "0 1:3\n") == run("predict t m", "0 2:3\n") == pytest.approx([30])
    assert run("predict --no-zero-based t m", "0 1:3\n") == pytest.approx([3])


def test_to_libsvms_model_index_0_is_a_feature_like_any_other(run):
    header = "svm_type epsilon_svr\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 1\nrho 0\nSV\n"
    Path("m").write_text(header + "1 1:1 3:1\n")
    assert run("predict t m", "0 0:2 1:1\n0 1:1\n") == pytest.approx(np.exp([-5, -1]))
    assert "Leave out --zero-based" in run("predict --zero-based t m", "0 0:2 1:1\n", status=2)


@pytest.mark.parametrize("zero", ["", " 20:0"])
def test_a_scaling_drops_a_feature_that_training_never_set(run, zero):
    run("train -q --scale -g 1 t m", f"1 1:5{zero}\n1 1:4\n-1 50:5\n-1 50:4\n")
    assert run("predict t m", "1 1:5 20:1000\n-1 20:1000 50:5\n") == [1, -1]


def test_categories_are_kept_apart_and_matched_in_any_case(run):
    run(
        "train -q --prepare -c 100 t m",
        "c,x,y\n" + "NA,1,america\n,1,unknown\nred,1,colour\nNa,1,sodium\n" * 2,
    )
    assert run("predict t m", "c,x\nNA,1\n,1\nRed,1\n,\nNa,1\n,\n") == [
        *("america", "unknown", "colour", "unknown", "sodium", "unknown")
    ]
    assert "both 'red' and 'Red'" in run("train --prepare t n", "c,y\nred,a\nRed,b\n", status=2)


@pytest.mark.parametrize("style", ["${}k", "USD {}.50", "{} sq ft", "{} km/h", "{}.5 m2"])
def test_measurements_with_a_unit_are_no_categories(run, style):
    text = "c,y\n" + "".join(f"{style.format(i)},{i % 2}\n" for i in range(20)) * 3
    assert "Write the numbers alone" in run("train --prepare t m", text, status=2)
