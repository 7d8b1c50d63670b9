"""Run one command: results to standard output, and everything else to standard error."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from svmqp._cli.arguments import parse
from svmqp._cli.wording import words_of
from svmqp.errors import InputError, SvmqpError, _advice, _cure, _words


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 2 for bad input, 1 for a problem that cannot be solved, and 130 for Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a console may lack α and w₀
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            arguments = parse(sys.argv[1:] if argv is None else argv)
            _words.update(words_of(arguments.command))
            # Each command imports only what its own job needs.
            text, record = import_module(f"svmqp._cli.{arguments.command}").run(arguments)
        if arguments.json:
            # JSON has no NaN or infinity, so they become null.
            record = json.loads(json.dumps(record, default=_plain), parse_constant=lambda _: None)
            text = json.dumps(record, indent=2)
        if text:
            print(text, flush=True)
        return 0
    except SvmqpError as error:
        _say("error", error)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        _say("error", "Out of memory. " + _advice("use fewer rows", _cure("less memory")))
        return 1
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains on exit
        return 141
    finally:
        _words.clear()


def train_alone() -> int:
    """`svmqp-train`, for tools that take the path of svm-train, as LIBSVM's grid.py does."""
    return main(["train", *sys.argv[1:]])


def predict_alone() -> int:
    """`svmqp-predict`"""
    return main(["predict", *sys.argv[1:]])


def _say(kind: str, text: object) -> None:
    print(f"svmqp: {kind}: {text}".rstrip(), file=sys.stderr)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
