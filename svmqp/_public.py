"""The names of `svmqp`. They load on first use, so that the command imports only what its job needs."""

# ruff: noqa: F401
from svmqp import datasets, errors, kernels, losses, penalties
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
