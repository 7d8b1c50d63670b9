"""The command beside LIBSVM's own programs, from Debian's libsvm-tools."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.preprocessing import minmax_scale

import svmqp as sq
from svmqp._cli import main

pytestmark = [
    pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools"),
    pytest.mark.filterwarnings("always::svmqp.SvmqpWarning"),
]
ROOT = Path(__file__).parents[2]
ORDER = np.random.default_rng(0).permutation(178)
X, WINE = minmax_scale(load_wine().data[ORDER], (-1, 1)).round(4), load_wine().target[ORDER]
LABELS = {
    "three": np.array([7, 2, 5])[WINE],
    "two": 1 * (WINE[0] != WINE),
    "signs": np.where(WINE[0] == WINE, -1, 1),
    "numbers": X[:, 0] * X[:, 1],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, y in LABELS.items():
        sq.io.write_data(name, X[:100], y[:100])
        sq.io.write_data(f"{name}.t", X[100:], y[100:])


@pytest.fixture
def ours(capsys):
    def run(command):
        assert main(command.split()) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


def theirs(command):
    return subprocess.run(f"svm-{command}".split(), capture_output=True, text=True, check=True).stdout


def assert_same_output(atol, header=False):
    assert not header or Path("a").read_text().split("\n")[0] == Path("b").read_text().split("\n")[0]
    np.testing.assert_allclose(*(np.loadtxt(name, skiprows=int(header)) for name in "ab"), atol=atol)


@pytest.mark.parametrize(
    ("flags", "data"),
    [
        ("-s 1 -n 0.3", "three"),
        ("-s 1 -t 0", "two"),
        ("-s 2 -n 0.2", "two"),
        ("-s 4 -n 0.3 -c 2", "numbers"),
        ("-c 0.05 -w1 2 -w1 3 -w9 4", "two"),
    ],
)
def test_each_tool_predicts_with_the_others_model(ours, flags, data):
    theirs(f"train -e 1e-9 {flags} {data} their.model")
    ours(f"train --format libsvm {flags} {data} our.model")
    assert len({Path(name).read_text().split("\n")[0] for name in ("our.model", "their.model")}) == 1
    theirs(f"predict {data}.t their.model a")
    for run, model in ((ours, "their"), (theirs, "our"), (ours, "our")):
        run(f"predict {data}.t {model}.model b")
        assert_same_output(1e-5)
        Path("b").unlink()


@pytest.mark.parametrize(
    ("flags", "data"), [("", "three"), ("-s 1", "three"), ("", "two"), ("-t 0", "signs")]
)
def test_probabilities_are_svm_predicts(ours, flags, data):
    theirs(f"train -b 1 {flags} {data} their.model")
    ours(f"train -b 1 --format libsvm {flags} {data} our.model")
    ours(f"train -b 1 {flags} {data} own.model")
    headers = set()
    for there, here in (("their", "their"), ("our", "our"), ("our", "own")):
        assert theirs(f"predict -b 1 {data}.t {there}.model a") == ours(
            f"predict -b 1 {data}.t {here}.model b"
        )
        assert_same_output(1e-6, header=True)
        headers.add(Path("b").read_text().split("\n")[0])
    assert len(headers) == 1


def test_a_logistic_models_probabilities_reach_libsvm(ours):
    ours("train --loss logistic --format libsvm three m")
    theirs("predict -b 1 three.t m a")
    ours("predict -b 1 three.t m b")
    assert_same_output(1e-6, header=True)


def test_a_regressions_error_scale(ours):
    theirs("train -s 3 -b 1 numbers their.model")
    ours("train -s 3 -b 1 --format libsvm numbers our.model")
    texts = [theirs(f"predict -b 1 numbers.t {name}.model a") for name in ("their", "our")]
    assert texts == [ours(f"predict -b 1 numbers.t {name}.model b") for name in ("their", "our")]
    expected, found = (float(re.search(r",sigma=(\S+)", text)[1]) for text in texts)
    assert found == pytest.approx(expected, rel=0.1)  # the folds differ


@pytest.mark.parametrize(("flags", "data"), [("-w1 0", "two"), ("-w2 0", "three"), ("-t 1 -d 0", "three")])
def test_degenerate_models_load(ours, flags, data):
    theirs(f"train {flags} {data} m")
    assert theirs(f"predict {data}.t m a") == ours(f"predict {data}.t m b")
    assert_same_output(0)


@pytest.mark.parametrize(("flags", "data"), [("", "three"), ("-s 3 -t 0", "numbers")])
def test_leave_one_out_prints_the_same_lines(ours, flags, data):
    Path("few").write_text("".join(Path(data).read_text().splitlines(True)[:24]))
    command = f"train -q -e 1e-9 -v 24 {flags} few unused.model"
    found, expected = ours(command), theirs(command)
    number = r"\d[\d.]*"
    assert re.sub(number, "", found) == re.sub(number, "", expected)
    assert [*map(float, re.findall(number, found))] == pytest.approx(
        [*map(float, re.findall(number, expected))], rel=1e-4
    )
    assert not Path("unused.model").exists()


@pytest.mark.skipif(not shutil.which("svm-grid"), reason="needs libsvm-tools")
def test_svm_grid_drives_the_command():
    """Through the entry point that an installation puts on the path."""
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]
    module, function = scripts["svmqp-train"].split(":")
    program = Path("svmqp-train").absolute()
    program.write_text(f"#!{sys.executable}\nfrom {module} import {function}\nexit({function}())\n")
    program.chmod(0o755)
    grid = f"-log2c 3,3,1 -log2g -2,-2,1 -v 2 -gnuplot null -out null -svmtrain {program} three"
    command = [sys.executable, shutil.which("svm-grid"), *grid.split()]  # it asks for `python`, often absent
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    C, gamma, accuracy = map(float, result.stdout.splitlines()[-1].split())
    assert (C, gamma) == (8, 0.25)
    assert accuracy > 90
