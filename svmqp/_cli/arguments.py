"""The commands and their flags."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any, NoReturn

from svmqp import __version__
from svmqp._cli.files import is_picture
from svmqp._cli.statement import LOSSES, PENALTIES
from svmqp.errors import InputError
from svmqp.io._models import MODEL_FORMATS
from svmqp.io._reading import DATA_FORMATS
from svmqp.kernels._named import NAMES

_BITS = ["0", "1"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    (parser, commands) = build_parser()
    words = _in_argparse_form(argv)
    if words[0] not in commands:
        return parser.parse_args(words)
    return commands[words[0]].parse_intermixed_args(words[1:])  # flags may stand between the file names too


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, Any]]:
    """The parser, and that of each command by name."""
    parser = _Parser(prog="svmqp", description="Support vector machines, solved exactly and certified.")
    parser.epilog = "Each command has its own --help. A first example: svmqp demo"
    parser.add_argument("--version", action="version", version=f"svmqp {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(name: str, files: str, summary: str, example: str) -> tuple[Any, Callable[..., None]]:
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            usage=f"svmqp {name} [options] {files}",
            epilog=f"example: svmqp {name} {example}",
            add_help=name != "train",  # where -h is svm-train's
            allow_abbrev=False,
        )
        flag = _flags_of(sub)
        flag("--json", "print the result as JSON", False)
        if files:
            _data_flags(sub, flag)
        sub.set_defaults(command=name)
        return sub, flag

    command("demo", "", "compare the forms on the breast cancer data", "")

    sub, flag = command("compare", "DATA", "solve the primal, dual and representer forms", "data.csv --plot")
    _problem_flags(sub, "linear")
    flag(
        "--plot FILE",
        "draw the solution, as .png, .svg or .pdf (compare.png)",
        nargs="?",
        const="compare.png",
    )

    sub, flag = command(
        "train", "DATA [MODEL]", "train a model; takes svm-train's flags", "--scale -c 10 data.csv my.model"
    )
    sub.add_argument("--help", action="help", help="show this help")
    _model_flags(flag, "where to save it (DATA's name + .model)")
    _problem_flags(sub, "rbf")
    flag("-e --tol TOL", "the certified gap (1e-9)", 1e-9)
    flag("-m --cache MB", "the kernel cache (100)", 100, type=float)
    flag("-v --folds N", "cross-validate, and save no model", type=_folds)
    flag("-h 0|1", "shrinking: accepted, with no effect", dest="shrinking", choices=_BITS)
    flag("-b 0|1", "1: also fit probabilities (0)", dest="probability", choices=_BITS)

    sub, flag = command(
        "predict", "DATA MODEL [OUTPUT]", "predict, and score if DATA has labels", "test.csv my.model out.csv"
    )
    flag("model MODEL", "a model file of svmqp, LIBSVM or LIBLINEAR")
    flag("output OUTPUT", "one prediction a line; .csv gets a header", nargs="?")
    flag("-b 0|1", "1: probabilities, of a model that has them", dest="probability", choices=_BITS)

    sub, flag = command(
        "select", "DATA [MODEL]", "choose the kernel and C by cross-validation", "--scale data.csv my.model"
    )
    _model_flags(flag, "where to save the best model (not saved)")
    group = _loss_flags(sub, "--kernel LIST", "linear,rbf", type=_kernel_names, action="extend")
    listed = partial(_flags_of(group), type=_numbers, action="extend")
    listed("-c --cost LIST", "as in 1,10,100 (by the data)", dest="C")
    listed("-g --gamma LIST", "as in 0.01,0.1,1 (by the data)")
    flag("-v --folds N", "the number of folds (5)", 5, type=_folds)
    flag("--scoring NAME", "a scikit-learn scorer's name (accuracy, or r2)")
    flag("--jobs N", "workers (one a core)", -1)
    flag("--plot FILE", "draw the scores, as .png, .svg or .pdf (select.png)", nargs="?", const="select.png")
    return parser, commands.choices


def _flags_of(group: Any) -> Callable[..., None]:
    def flag(usage: str, help: str, default: Any = None, **settings: Any) -> None:
        """`usage` is the names and then the value's, as in "-m --cache MB". The default gives the type."""
        if default is False:
            group.add_argument(*usage.split(), help=help, action="store_true")
            return
        *names, value = usage.split()
        settings.setdefault("type", type(default) if isinstance(default, Real) else None)
        group.add_argument(*names, metavar=value, help=help, default=default, **settings)

    return flag


def _in_argparse_form(argv: Sequence[str]) -> list[str]:
    """`-wLABEL 5` names its label in the flag, and `-r -1e-3` looks to argparse like two flags."""
    if list(argv) == ["train", "-h"]:
        return ["train", "--help"]
    words: list[str] = []
    rest = iter(argv)
    last = ""
    for word in rest:
        if word == "-w":
            raise InputError("-w takes its label with no space between, as in -w1 5 or -w-1 5.")
        if re.fullmatch(r"-w.+", word):
            words.append(f"--weight={word[2:]}={next(rest, '')}")
        elif re.fullmatch(r"(-\w|--[\w-]+) -[\d.][\d.eE+=-]*", f"{last} {word}"):
            words[-1] += f"={word}"
        elif last == "--plot" and os.path.exists(word) and not is_picture(word):  # it is DATA, and not FILE
            words[-1:] = f"--plot={argv[0]}.png", word
        else:
            words.append(word)
        last = words[-1]
    return words or ["--help"]


def _data_flags(parser: Any, flag: Callable[..., None]) -> None:
    flag("data DATA", "LIBSVM text, CSV, an .xlsx workbook or ARFF")
    flag("-q --quiet", "no progress and no summary", False)
    group = parser.add_argument_group("reading DATA (all detected unless given)")
    flag = _flags_of(group)
    either = partial(group.add_argument, action=argparse.BooleanOptionalAction)
    flag("--label COLUMN", "the label column, by name or position from 0 (last)", type=_column)
    flag("--ignore COLUMN", "leave columns out: a, or a,b", [], type=_column, action="append")
    either("--header", help="whether a row names the columns")
    flag(
        "--separator CHAR",
        r"between a table's cells; \t for a tab",
        type=lambda text: text.replace("\\t", "\t"),
    )
    flag("--decimal CHAR", "the decimal mark, . or ,")
    flag("--encoding NAME", "of the text, such as cp1251")
    either("--zero-based", help="whether LIBSVM indices start at 0")
    flag("--sheet NAME", "of a workbook, by name or position from 0")
    flag("--data-format KIND", "%(choices)s", choices=DATA_FORMATS)


def _model_flags(flag: Callable[..., None], help: str) -> None:
    flag("model MODEL", help, nargs="?")
    flag("--format KIND", "of MODEL: %(choices)s (svmqp)", "svmqp", choices=MODEL_FORMATS)


def _loss_flags(parser: Any, kernel_usage: str, kernel: str, **by_name: Any) -> Any:
    """What states the problem, but for C and gamma, of which `select` takes lists."""
    group = parser.add_argument_group("the problem")
    flag = _flags_of(group)
    kind = _flags_of(group.add_mutually_exclusive_group())
    coded = {"type": int, "choices": range(5)}
    flag(
        "-s TYPE",
        "0: C-SVC (default), 1: nu-SVC, 2: one-class, 3: epsilon-SVR, 4: nu-SVR",
        dest="svm_type",
        **coded,
    )
    flag("--loss NAME", "%(choices)s; the first three are for classification (hinge)", choices=LOSSES)
    flag("-p --epsilon EPSILON", "the tube's half-width (0.1)", 0.1)
    flag("--delta DELTA", "where the huber loss turns linear (1)", 1.0)
    flag("--tau TAU", "the quantile loss's share below the fit (0.5)", 0.5)
    flag("--penalty NAME", "on the weights: %(choices)s (ridge)", "ridge", choices=PENALTIES)
    flag("--l1-ratio R", "the lasso's share of elastic-net (0.5)", 0.5)
    flag(
        "--weight LABEL=W",
        "multiply one class's C by W; also -wLABEL W. --weight balanced evens out the classes",
        [],
        action="append",
    )
    flag("--scale", "scale each feature to [-1, 1], now and in predict", False)
    flag("--prepare", "turn text into indicators and fill gaps, now and in predict", False)
    kind(kernel_usage, f"among {', '.join(NAMES)} ({kernel})", **by_name)
    kind("-t TYPE", "0: linear, 1: poly, 2: rbf, 3: sigmoid, 4: precomputed", dest="kernel_type", **coded)
    flag("-d --degree DEGREE", "of poly, which is (gamma u.v + coef0)^degree (3)", 3)
    flag("-r --coef0 COEF0", "the constant in poly and sigmoid (0)", 0.0)
    parser.set_defaults(default_kernel=kernel)
    return group


def _problem_flags(parser: Any, kernel: str) -> None:
    group = _loss_flags(parser, "--kernel NAME", kernel, choices=NAMES, nargs=1)
    flag = _flags_of(group)
    cost = _flags_of(group.add_mutually_exclusive_group())
    cost("-c --cost C", "the price of slack (1)", 1.0, dest="C")
    cost("--hard", "a hard margin", False)
    flag("-n --nu NU", "of -s 1, 2 and 4 (0.5)", 0.5)
    flag(
        "-g --gamma GAMMA",
        "of rbf, which is exp(-gamma |u - v|^2), and the other kernels (1 / features)",
        0.0,
    )


def _column(text: str) -> str | int:
    return int(text) if text.removeprefix("-").isdecimal() else text


def _folds(text: str) -> int:
    with suppress(ValueError):
        if (count := int(text)) >= 2:
            return count
    raise argparse.ArgumentTypeError(
        f"cross-validation needs at least 2 folds, such as -v 5, but got {text!r}"
    )


def _numbers(text: str) -> list[float]:
    with suppress(ValueError):
        if numbers := [float(word) for word in text.replace(",", " ").split()]:
            return numbers
    raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers, such as 0.1,1,10")


def _kernel_names(text: str) -> list[str]:
    names = text.replace(",", " ").split()
    if not names or not set(names) <= set(NAMES):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list from {', '.join(NAMES)}")
    return names
