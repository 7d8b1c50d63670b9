import re
from typing import get_args

import pytest

import svmqp as sq
from svmqp._cli import main
from svmqp._cli.arguments import build_parser
from svmqp._cli.wording import WORDS, words_of
from svmqp.errors import _advice, _cure, _CureName

COMMANDS = build_parser()[1]


def test_every_cure_has_the_commands_words():
    assert set(WORDS) == set(get_args(_CureName))


@pytest.mark.parametrize("command", ["train", "predict", "select", "compare"])
def test_no_flag_is_advised_that_the_command_lacks(command):
    for name, text in words_of(command).items():
        other = re.search(r"`svmqp (\w+)", text)
        flags = set(COMMANDS[other[1] if other else command]._option_string_actions)
        flags |= {"-w"} if "--weight" in flags else set()
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)) <= flags, name


def test_rewording_the_library_keeps_the_commands_advice(monkeypatch, capsys):
    def read(*_, **__):
        raise sq.InputError("Odd column. Try " + _cure("ignore", "any new words", "'id'") + ".")

    monkeypatch.setattr("svmqp._cli.files.read_file", read)
    assert main(["compare", "data.csv"]) == 2
    assert capsys.readouterr().err == "svmqp: error: Odd column. Try --ignore 'id'.\n"


def test_the_users_own_words_are_not_taken_for_options(tmp_path, capsys):
    path = tmp_path / "data.csv"
    path.write_text("a,the label=x header=True,y\n1,u,0\n2,v,1\n")
    assert main(["compare", str(path)]) == 2
    assert "--ignore 'the label=x header=True' to leave it out" in capsys.readouterr().err
    with pytest.raises(sq.InputError, match=re.escape("ignore=['the label=x header=True'] to leave it out")):
        sq.io.read_data(path)


def test_a_cure_with_no_flag_is_left_out_and_the_library_keeps_its_words(monkeypatch, capsys):
    def stuck(*_, **__):
        raise sq.SolveError("Stuck. " + _advice(_cure("larger tol", "accept a larger tol"), "lower C"))

    monkeypatch.setattr("svmqp._cli.files.read_file", stuck)
    for command, advice in ("train", "Accept a larger -e, or lower C."), ("compare", "Lower C."):
        assert main([command, "data.csv"]) == 1
        assert capsys.readouterr().err == f"svmqp: error: Stuck. {advice}\n"
    with pytest.raises(sq.SolveError, match="Stuck. Accept a larger tol, or lower C."):
        stuck()


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("train --hard -t 0 line", r"\)\. Use -c instead of --hard, or check those rows' labels\. Those .*"),
        ("train --hard -t 0 three", r"'a' against 'b'.*\)\. Use -c instead of --hard, .*"),
        ("compare three", "use svmqp train or svmqp select; for numeric targets, a regression loss."),
        ("train -t 2 --penalty lasso line", r"feature map\. Use -t 0, -t 1 or --penalty ridge\."),
        ("train -e 2 line", ": -e is a relative gap.*"),
        ("train -m 0 line", ": -m must be.*"),
        ("train --decimal x line", ": --decimal must be.*"),
        ("select -v 2 --jobs 0 three", ": --jobs must be.*"),
    ],
)
def test_cures_reach_the_command_through_every_layer(command, ending, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line").write_text("x,y\n0,a\n1,b\n2,a\n")
    (tmp_path / "three").write_text("x,y\n0,a\n1,b\n2,a\n3,b\n4,c\n5,c\n")
    assert main(command.split()) in (1, 2)
    assert re.search(f"{ending}$", capsys.readouterr().err)
