"""The commands and their flags."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from svmqp import __version__
from svmqp._cli import compare, predict, select, train
from svmqp._cli.files import is_picture
from svmqp._cli.statement import LOSSES, PENALTIES
from svmqp.errors import InputError
from svmqp.kernels._named import NAMES

_FILES = {
    "demo": "",
    "compare": "DATA",
    "train": "DATA [MODEL]",
    "predict": "DATA MODEL [OUTPUT]",
    "select": "DATA [MODEL]",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    (parser, commands), words = build_parser(), _in_argparse_form(argv)
    if words[0] not in commands:
        return parser.parse_args(words)
    parse_command = commands[words[0]].parse_intermixed_args  # flags may stand between the file names too
    if "--plot" in words[:-1]:  # its FILE is optional, so the next word may be DATA
        at = words.index("--plot")
        if os.path.exists(words[at + 1]) and not is_picture(words[at + 1]):
            with suppress(InputError):
                arguments = parse_command([*words[1:at], *words[at + 1 :], "--plot"])
                if arguments.data == words[at + 1]:
                    return arguments
    return parse_command(words[1:])


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, Any]]:
    """The parser, and that of each command by name."""
    parser = _Parser(prog="svmqp", description="Support vector machines, solved exactly and certified.")
    parser.epilog = "Each command has its own --help. A first example: svmqp demo"
    parser.add_argument("--version", action="version", version=f"svmqp {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(name: str, run: Callable[..., Any], summary: str, example: str) -> Any:
        sub = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"svmqp {name} [options] {_FILES[name]}",
            epilog=f"example: svmqp {name} {example}",
            add_help=False,
            allow_abbrev=False,
        )
        sub.add_argument(
            *(["--help"] if name == "train" else ["-h", "--help"]), action="help", help="show this help"
        )
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        if name != "demo":
            _data_flags(sub)
        sub.set_defaults(run=run)
        return sub

    command("demo", compare.demo, "compare the forms on the breast cancer data", "")

    sub = command("compare", compare.run, "solve the primal, dual and representer forms", "data.csv --plot")
    _problem_flags(sub, kernel="linear")
    sub.add_argument(
        "--plot",
        nargs="?",
        const="compare.png",
        metavar="FILE",
        help="draw the solution, as .png, .svg or .pdf (compare.png)",
    )

    sub = command(
        "train", train.run, "train a model; takes svm-train's flags", "--scale -c 10 data.csv my.model"
    )
    sub.add_argument("model", nargs="?", metavar="MODEL", help="where to save it (DATA's name + .model)")
    _problem_flags(sub, kernel="rbf")
    _format_flag(sub)
    sub.add_argument("-e", "--tol", type=float, default=1e-9, help="the certified gap (1e-9)")
    sub.add_argument("-m", "--cache", type=float, metavar="MB", default=100, help="the kernel cache (100)")
    sub.add_argument("-v", "--folds", type=_folds, metavar="N", help="cross-validate, and save no model")
    sub.add_argument("-h", dest="shrinking", choices=["0", "1"], help="shrinking: accepted, with no effect")
    sub.add_argument("-b", dest="probability", choices=["0", "1"], help="1: also fit probabilities (0)")

    sub = command(
        "predict", predict.run, "predict, and score if DATA has labels", "test.csv my.model out.csv"
    )
    sub.add_argument("model", metavar="MODEL", help="a model file of svmqp, LIBSVM or LIBLINEAR")
    sub.add_argument("output", nargs="?", metavar="OUTPUT", help="one prediction a line; .csv gets a header")
    sub.add_argument(
        "-b", dest="probability", choices=["0", "1"], help="1: probabilities, of a model that has them"
    )

    sub = command(
        "select", select.run, "choose the kernel and C by cross-validation", "--scale data.csv my.model"
    )
    sub.add_argument("model", nargs="?", metavar="MODEL", help="where to save the best model (not saved)")
    _grid_flags(sub)
    _format_flag(sub)
    sub.add_argument("-v", "--folds", type=_folds, default=5, metavar="N", help="the number of folds (5)")
    sub.add_argument("--scoring", help="a scikit-learn scorer's name (accuracy, or r2)")
    sub.add_argument("--jobs", type=int, default=-1, metavar="N", help="workers (one a core)")
    sub.add_argument(
        "--plot",
        nargs="?",
        const="select.png",
        metavar="FILE",
        help="draw the scores, as .png, .svg or .pdf (select.png)",
    )
    return parser, commands.choices


def _in_argparse_form(argv: Sequence[str]) -> list[str]:
    """`-wLABEL 5` names its label in the flag, and `-r -1e-3` looks to argparse like two flags."""
    if list(argv) == ["train", "-h"]:
        return ["train", "--help"]
    words, rest = [], iter(argv)
    for word in rest:
        if word == "-w":
            raise InputError("-w takes its label with no space between, as in -w1 5 or -w-1 5.")
        if re.fullmatch(r"-w.+", word):
            words.append(f"--weight={word[2:]}={next(rest, '')}")
        elif words and re.fullmatch(r"-\w|--[\w-]+", words[-1]) and re.fullmatch(r"-[\d.][\d.eE+=-]*", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words or ["--help"]


def _data_flags(parser: Any) -> None:
    parser.add_argument("data", metavar="DATA", help="LIBSVM text, CSV, an .xlsx workbook or ARFF")
    parser.add_argument("-q", "--quiet", action="store_true", help="no progress and no summary")
    group = parser.add_argument_group("reading DATA (all detected unless given)")
    group.add_argument(
        "--label", metavar="COLUMN", help="the label column, by name or position from 0 (last)"
    )
    group.add_argument(
        "--ignore", action="append", default=[], metavar="COLUMN", help="leave columns out: a, or a,b"
    )
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns"
    )
    group.add_argument("--separator", metavar="CHAR", help=r"between a table's cells; \t for a tab")
    group.add_argument("--decimal", metavar="CHAR", help="the decimal mark, . or ,")
    group.add_argument("--encoding", metavar="NAME", help="of the text, such as cp1251")
    group.add_argument(
        "--zero-based", action=argparse.BooleanOptionalAction, help="whether LIBSVM indices start at 0"
    )
    group.add_argument("--sheet", metavar="NAME", help="of a workbook, by name or position from 0")
    group.add_argument(
        "--data-format", choices=["libsvm", "precomputed", "csv", "xlsx", "arff"], help="the kind of file"
    )


def _loss_flags(parser: Any) -> Any:
    group = parser.add_argument_group("the problem")
    group.add_argument(
        "-s",
        dest="svm_type",
        type=int,
        choices=range(5),
        metavar="TYPE",
        help="0: C-SVC (default), 1: nu-SVC, 2: one-class, 3: epsilon-SVR, 4: nu-SVR",
    )
    group.add_argument("--loss", choices=LOSSES, help="the first three are for classification (hinge)")
    group.add_argument("-p", "--epsilon", type=float, default=0.1, help="the tube's half-width (0.1)")
    group.add_argument("--delta", type=float, default=1.0, help="where the huber loss turns linear (1)")
    group.add_argument("--tau", type=float, default=0.5, help="the quantile loss's share below the fit (0.5)")
    group.add_argument("--penalty", choices=PENALTIES, default="ridge", help="on the weights (ridge)")
    group.add_argument(
        "--l1-ratio", type=float, default=0.5, metavar="R", help="the lasso's share of elastic-net (0.5)"
    )
    group.add_argument(
        "--weight",
        action="append",
        default=[],
        metavar="LABEL=W",
        help="multiply one class's C by W; also -wLABEL W. --weight balanced evens out the classes",
    )
    group.add_argument(
        "--scale", action="store_true", help="scale each feature to [-1, 1], now and in predict"
    )
    group.add_argument(
        "--prepare", action="store_true", help="turn text into indicators and fill gaps, now and in predict"
    )
    return group


def _problem_flags(parser: Any, kernel: str) -> None:
    group = _loss_flags(parser)
    cost = group.add_mutually_exclusive_group()
    cost.add_argument("-c", "--cost", dest="C", type=float, default=1.0, help="the price of slack (1)")
    cost.add_argument("--hard", action="store_true", help="a hard margin")
    group.add_argument("-n", "--nu", type=float, default=0.5, help="of -s 1, 2 and 4 (0.5)")
    _kernel_flags(group, choices=NAMES, help=f"the kernel, by name ({kernel})")
    group.add_argument(
        "-g",
        "--gamma",
        type=float,
        default=0.0,
        help="of rbf, which is exp(-gamma |u - v|^2), and the other kernels (1 / features)",
    )
    parser.set_defaults(default_kernel=kernel)


def _grid_flags(parser: Any) -> None:
    group, listed = _loss_flags(parser), {"action": "extend", "metavar": "LIST"}
    group.add_argument("-c", "--cost", dest="C", type=_numbers, help="as in 1,10,100 (by the data)", **listed)
    _kernel_flags(group, type=_kernel_names, help=f"among {', '.join(NAMES)} (linear,rbf)", **listed)
    group.add_argument("-g", "--gamma", type=_numbers, help="as in 0.01,0.1,1 (by the data)", **listed)


def _kernel_flags(group: Any, **by_name: Any) -> None:
    kinds = group.add_mutually_exclusive_group()
    kinds.add_argument("--kernel", **by_name)
    kinds.add_argument(
        "-t",
        dest="kernel_type",
        type=int,
        choices=range(5),
        help="0: linear, 1: poly, 2: rbf, 3: sigmoid, 4: precomputed",
    )
    group.add_argument(
        "-d", "--degree", type=int, default=3, help="of poly, which is (gamma u.v + coef0)^degree (3)"
    )
    group.add_argument("-r", "--coef0", type=float, default=0.0, help="the constant in poly and sigmoid (0)")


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


def _format_flag(parser: Any) -> None:
    parser.add_argument(
        "--format",
        choices=["svmqp", "libsvm", "liblinear"],
        default="svmqp",
        help="the file format of MODEL (svmqp)",
    )
