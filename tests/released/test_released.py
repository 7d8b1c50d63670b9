"""What an earlier release pickled or saved opens today, and says what it said then."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import svmqp as sq
from tests.released import analyses
from tests.released.objects import build, report

RECORDED = {
    path.parent / f"{entry['name']}.pickle": entry
    for path in sorted(Path(__file__).parent.glob("*/expected.jsonl"))
    for entry in map(json.loads, path.read_text().splitlines())
}


def each(*kinds):
    paths = [path for path in RECORDED if path.name.startswith(kinds or "")]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}-{path.stem}")


def opened(path):
    return pickle.loads(path.read_bytes())


def assert_alike(got, expected, where=""):
    """Today's object may have more to say."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert_alike(got[key], item, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(got) == len(expected), where
        for place, item in enumerate(expected):
            assert_alike(got[place], item, f"{where}[{place}]")
    elif isinstance(expected, float):
        assert got == pytest.approx(expected, rel=1e-12, abs=1e-13), where
    else:
        assert got == expected, where


@each()
@pytest.mark.filterwarnings("ignore:Scores rebuilt from dual_coef_")
def test_a_pickle_reports_alike_and_pickles_again(path):
    thing, entry = opened(path), RECORDED[path]
    for copy in (thing, pickle.loads(pickle.dumps(thing))):
        assert_alike(report(copy, np.array(entry["rows"])), entry["report"])


@each("problem", "solution", "model")
def test_a_pickle_displays(path):
    thing = opened(path)
    assert repr(thing)
    if isinstance(thing, sq.Solution):
        assert "<table" in thing._repr_html_() and "<table" in thing.certificate._repr_html_()
    if isinstance(thing, sq.Problem):
        assert "minimise" in thing._repr_latex_()


@each("model")
def test_a_saved_model_reports_alike(path, tmp_path):
    sq.io.save(opened(path), tmp_path / "again")
    for file in (path.with_suffix(".svmqp"), tmp_path / "again"):
        assert_alike(report(sq.io.load(file), np.array(RECORDED[path]["rows"])), RECORDED[path]["report"])


@each("solution")
def test_a_pickled_problem_has_the_same_optimum(path):
    solution = sq.solve(opened(path).problem)
    assert solution.certificate.ok
    assert solution.objective == pytest.approx(RECORDED[path]["report"]["objective"], rel=2e-9)


@each("svc", "svr")
def test_a_pickled_estimator_has_every_parameter(path):
    estimator = opened(path)
    assert repr(clone(estimator)) == repr(estimator)


ANALYSES = {
    path.parent: json.loads(path.read_text()) for path in Path(__file__).parent.glob("*/analyses.json")
}


@pytest.mark.parametrize(
    ("folder", "name"),
    [(folder, name) for folder in sorted(ANALYSES) for name in ANALYSES[folder]["reports"]],
    ids=lambda each: getattr(each, "name", each),
)
def test_a_pickled_program_or_analysis_works_alike(folder, name):
    if name.startswith(("program", "optimum")):  # they hold CVXPY's own objects
        pytest.importorskip("cvxpy", minversion=ANALYSES[folder]["cvxpy"])
    if name == "selection":  # it holds a table of pandas 3, which pandas 2 cannot open
        pytest.importorskip("pandas", minversion="3")
    thing, expected = opened(folder / f"{name}.pickle"), ANALYSES[folder]["reports"][name]
    for copy in (thing, pickle.loads(pickle.dumps(thing))):
        report = analyses.report(name, copy)
        if name.startswith("derivation"):  # it keeps its steps, however they are typeset today
            steps = re.findall(r"\\paragraph\{\d+\. (.*?)\.\}", expected)
            assert steps and all(step in report for step in steps)
        else:
            assert_alike(report, expected)


@pytest.mark.filterwarnings("ignore:Scores rebuilt")
def test_todays_answers_hold_plain_numbers():
    """Extended precision is for the certificate. JSON, and so the next release's record, cannot hold it."""
    for thing, rows in build().values():
        found = report(thing, rows)
        assert json.loads(json.dumps(found)).keys() == found.keys()
