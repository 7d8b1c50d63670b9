"""The exercises, as a student meets them."""

import ast
import json
from functools import cache

import numpy as np
import pytest

import svmqp as sq
from tests.notebooks.support import NOTEBOOKS, require_modules


def cells(number):
    found = json.loads(NOTEBOOKS[number - 1].read_text(encoding="utf-8"))["cells"]
    return [(cell["cell_type"], "".join(cell["source"])) for cell in found]


def code(number, after=""):
    start = next(place for place, (_, source) in enumerate(cells(number)) if after in source)
    return [source for kind, source in cells(number)[start:] if kind == "code"]


def run(source, names):
    """What Jupyter would show for the cell."""
    *body, last = ast.parse(source).body
    if not isinstance(last, ast.Expr):
        return exec(source, names)
    exec(compile(ast.Module(body, []), "cell", "exec"), names)
    return eval(ast.unparse(last), names)


@cache
def after_the_first_cell(number):
    if number == 8:
        require_modules("anywidget")
    run(code(number)[0], names := {})
    return names


def attempt(number, marker, changes):
    """Run the exercise that calls `marker`, with the student's changes to its guess."""
    source = next(source for source in code(number, "## Exercises") if f"sq.{marker}(" in source)
    for guess, answer in changes.items():
        assert source.count(guess) == 1
        source = source.replace(guess, answer)
    return run(source, dict(after_the_first_cell(number)))


@pytest.mark.parametrize("number", range(1, 12))
def test_the_exercises_need_only_the_first_cell_and_no_guess_is_right(number):
    names = dict(after_the_first_cell(number))
    for source in code(number, "## Exercises"):
        assert "# Solution" not in source  # Jupyter shows the source of a cell that fails
        assert not run(source, names)


def test_other_data_breaks_no_cell():
    first, *rest = code(2)
    assert "blobs(30," in first
    names = {}
    for source in [first.replace("blobs(30,", "blobs(60,"), *rest]:
        run(source, names)


SCALED = {"w=solution.w, w0=solution.w0": "w=solution.w / solution.rho, w0=solution.w0 / solution.rho"}
OWN = "sq.solve(sq.soft_margin(X, y, C=0.1))"
SQUARES = "/ 2 - cp.sum_squares(alpha) / ({} * C)\n"


@pytest.mark.parametrize(
    ("number", "marker", "changes", "is_right"),
    [
        (1, "mark", {'["1/2", "1/2"], w0=-1': "[0.8, 0.4], w0=-1.8"}, True),
        (1, "mark", {'["1/2", "1/2"], w0=-1': "[2, 1], w0=-4.5"}, False),
        (2, "mark", {"[C, C]": "[min(C, 1 / 8)] * 2"}, True),
        (2, "mark", {"[C, C]": "[C if C < 0.5 else 1 / 8] * 2"}, False),
        (2, "mark", {"[C, C]": "[C if C < 0.1 else 1 / 8] * 2"}, False),
        (3, "mark", {'["1/2", 0, 0, "1/2"]': "[0.1, 0.4, 0.1, 0.4]"}, True),
        (3, "mark", {'["1/2", 0, 0, "1/2"]': "[0.5, 0.5, 0.5, 0.5]"}, False),
        (3, "mark_dual", {"/ 2\n": SQUARES.format(4), "alpha <= C, ": ""}, True),
        (3, "mark_dual", {"/ 2\n": SQUARES.format(2), "alpha <= C, ": ""}, False),
        (4, "mark", {"[1, 1, 1, 1]": "[1 / 8] * 4"}, True),
        (4, "mark", {"[1, 1, 1, 1]": "[1 / 9] * 4"}, False),
        (5, "mark_dual", {", ball]": "]", "cp.sum(alpha)": "cp.sum(alpha) - ball.args[0]"}, False),
        (10, "mark_dual", {"alpha <= C,": "alpha <= C, cp.sum(alpha) <= k,"}, False),
        (11, "mark", {"C=1 / len(X)": "C=0.048", **SCALED}, True),
        (11, "mark", {"C=1 / len(X)": "C=0.047", **SCALED}, False),
        (11, "mark", {"C=1 / len(X)": "C=0.048"}, False),
        (
            11,
            "mark",
            {"C=1 / len(X)": "C=0.1", "solution.w,": f"{OWN}.w,", "solution.w0": f"{OWN}.w0"},
            False,
        ),
    ],
)
def test_a_right_answer_passes_and_a_plausible_wrong_one_does_not(number, marker, changes, is_right):
    shown = attempt(number, marker, changes)
    assert bool(shown) == is_right
    if number != 11 or is_right:  # there a wrong C gets a note alone
        assert "orrect" in shown._repr_html_()


def test_one_number_for_two_rows_gets_a_note(capsys):
    assert not attempt(2, "mark", {"[C, C]": "min(C, 1 / 8)"})
    assert "2 rows" in capsys.readouterr().out


@pytest.mark.parametrize("answer", [{"alpha": 0.125}, {"w": [1, 2]}, {"w0": [1, 2]}, {"w0": "two"}])
def test_an_unreadable_answer_shows_one_line_and_no_traceback(answer):
    with pytest.raises(sq.InputError) as raised:
        sq.mark(sq.soft_margin([[0], [4]], [-1, 1]), **answer)
    assert raised.value._render_traceback_() == [str(raised.value)]


def test_each_cell_of_the_playground_stands_alone(capsys):
    require_modules("anywidget")
    for source in code(8):
        run(source, {})
    assert "no model to draw" in capsys.readouterr().out


def test_the_text_and_the_slider_agree_on_what_rbf_separates():
    require_modules("anywidget")
    (claim,) = [line for _, source in cells(8) for line in source.split("\n6. ")[1:]]
    playground = run(code(8)[2], dict(after_the_first_cell(8)))
    playground.hard = True
    for playground.gamma in np.geomspace(100, 0.01, 9).tolist():  # the slider's range
        if playground.solution is None:
            assert "too thin" in playground._drawn["message"] and "too thin" in claim
        else:
            assert playground.solution.slack.max() < 1e-3
