"""Support vector machines written as mathematics, solved exactly, and proved optimal."""

from importlib import import_module as _import_module
from typing import Any as _Any

from svmqp import _stored, datasets, errors, kernels, losses, penalties
from svmqp._analysis.certify import certify, recover
from svmqp._analysis.compare import compare
from svmqp._analysis.derivation import derivation
from svmqp._analysis.exact import exact
from svmqp._analysis.mark import mark
from svmqp._analysis.mark_dual import mark_dual
from svmqp._analysis.path import regularization_path
from svmqp._model import Model
from svmqp._optimality.certificate import Certificate
from svmqp._problem import (
    Problem,
    hard_margin,
    nu_margin,
    nu_regression,
    one_class,
    slack_budget,
    soft_margin,
)
from svmqp._programs.formulation import Formulation, minimize
from svmqp._programs.function import Function
from svmqp._programs.program import Program, dual, primal, representer
from svmqp._solving.optimum import Optimum
from svmqp._solving.solution import Solution
from svmqp._solving.solve import solve
from svmqp._training.search import select
from svmqp.errors import (
    AccuracyWarning,
    InfeasibleError,
    InputError,
    NotSeparableError,
    SolveError,
    SvmqpError,
    SvmqpWarning,
    UnboundedError,
)

_stored.OLD_NAMES.serve()

__version__ = "0.2.0"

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
    # These bring heavy libraries with them, so they load on first use.
    if name in ("estimators", "io", "plot", "widgets"):
        return _import_module(f"svmqp.{name}")
    raise AttributeError(f"module 'svmqp' has no attribute {name!r}")
