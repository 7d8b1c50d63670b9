"""Support vector machines written as mathematics, solved exactly, and proved optimal."""

# ruff: noqa: F405
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from svmqp import _stored

if _TYPE_CHECKING:
    from svmqp._public import *  # noqa: F403

_stored.OLD_NAMES.serve()

__version__ = "0.3.0"

__all__ = [
    "AccuracyWarning",
    "Certificate",
    "Formulation",
    "Function",
    "InfeasibleError",
    "InputError",
    "Model",
    "NotSeparableError",
    "Optimum",
    "Problem",
    "Program",
    "Solution",
    "SolveError",
    "SvmqpError",
    "SvmqpWarning",
    "UnboundedError",
    "certify",
    "compare",
    "datasets",
    "derivation",
    "dual",
    "errors",
    "exact",
    "hard_margin",
    "kernels",
    "losses",
    "mark",
    "mark_dual",
    "minimize",
    "nu_margin",
    "nu_regression",
    "one_class",
    "penalties",
    "primal",
    "recover",
    "regularization_path",
    "representer",
    "select",
    "slack_budget",
    "soft_margin",
    "solve",
]


def __getattr__(name: str) -> _Any:
    # A module loads on first use, and alone.
    if name in ("datasets", "estimators", "io", "kernels", "losses", "penalties", "plot", "widgets"):
        return _import_module(f"svmqp.{name}")
    if name in __all__:
        return globals().setdefault(name, getattr(_import_module("svmqp._public"), name))
    raise AttributeError(f"module 'svmqp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list({*globals(), *__all__})
