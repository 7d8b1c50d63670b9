"""The answer to a formulation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp._display.objects import OptimumDisplay
from svmqp._form.form import Form
from svmqp._form.written import by_name
from svmqp._inputs import as_labels
from svmqp._linalg.arrays import Array, dense, frozen, row_blocks
from svmqp._model import Model, Weights
from svmqp._optimality.certificate import Certificate
from svmqp._optimality.verdict import Verdict
from svmqp._programs.formulation import Formulation
from svmqp._programs.function import Function
from svmqp._solving.predictor import proof_of
from svmqp._solving.route import Route
from svmqp._solving.start import Start, start_of
from svmqp.errors import InputError


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Optimum(OptimumDisplay):
    """A solved formulation. `multipliers` has each constraint's shadow price, in its shape, by its name."""

    formulation: Formulation
    certificate: Certificate
    route: Route
    multipliers: dict[str, Any]
    _models: dict[Function, Model]
    _values: dict[int, Any]  # of the user's variables, and of the placeholders that were solved for
    _products: Array  # ⟨w, φ(x)⟩ at every point
    _support: int
    _start: Start

    @property
    def objective(self) -> float:
        return self.certificate.primal

    def value(self, expression: Any) -> Any:
        """Any expression of the formulation's variables and functions, also of f at new points."""
        from svmqp._programs.expressions import is_expression, value_of

        if not is_expression(expression):
            cure = "Call it on rows, or use model(f)." if isinstance(expression, Function) else ""
            raise InputError(
                f"value takes a CVXPY expression, but got {type(expression).__name__}. {cure}".strip()
            )
        if unset := [each.name() for each in expression.parameters() if each.value is None]:
            raise InputError(f"The parameter {unset[0]!r} has no value. Set its .value first.")
        values = {variable.id: self._value(variable) for variable in expression.variables()}
        value = np.array(dense(value_of(expression, values)), float) + 0.0
        return float(value) if value.ndim == 0 else value

    def model(self, function: Function, classes: Any = None) -> Model:
        """A `Model` that predicts the function, and can be saved.

        With `classes` it predicts labels. For one output, give two: the second is for a positive score. For
        several, give one each: the largest score wins.
        """
        model = self._model(function)
        if classes is None:
            return model
        wanted = max(function._outputs, 2)
        labels, codes = as_labels(classes, np.shape(classes)[0] if np.ndim(classes) else 0)
        if not len(labels) == len(codes) == wanted:
            raise InputError(
                f"classes must be {wanted} different labels, one for each "
                f"{'output' if function._outputs > 1 else 'sign'} of {function._name}, but has {len(codes)}."
            )
        return replace(model, classes=frozen(labels[codes]))

    def _model(self, function: Any) -> Model:
        if not isinstance(function, Function):
            raise InputError(f"model takes a Function, but got {type(function).__name__}. Pass f, not f(X).")
        if function not in self._models:
            raise InputError(
                f"The function {function._name!r} is never used in this formulation, so it has no value. Use "
                "it in the objective or a constraint."
            )
        return self._models[function]

    def _value(self, variable: Any) -> Array:
        from svmqp._programs.placeholders import InterceptOf, NormOf, Placeholder, ScoresOf

        if variable.id in self._values:
            return self._values[variable.id]
        if not isinstance(variable, Placeholder):
            raise InputError(
                f"The variable {variable.name()!r} is not in this formulation, so it has no value."
            )
        model = self._model(variable.function)
        if isinstance(variable, ScoresOf):
            value = replace(model, feature_names=None).decision_function(variable.rows)
        elif isinstance(variable, InterceptOf):
            value = model._intercepts
        else:
            value = _weights(model, variable.function.w.shape[0])
            value = np.array(np.linalg.norm(value)) if isinstance(variable, NormOf) else value
        return np.reshape(value, variable.shape)


def optimum_of(form: Form, verdict: Verdict, route: Route) -> Optimum:
    lowering, point = form.original.lowering, verdict.model
    values = lowering.values(form.unknowns(point.products, point.vector, point.u))
    models = {}
    for function in form.source._functions:
        terms, intercepts = lowering.functions.predictor(function, point.vector, values)
        rows = function._first.rows
        models[function] = Model(
            kernel=function.kernel,
            classes=None,
            n_features=rows.shape[1] if rows.ndim == 2 else None,
            feature_names=function._feature_names,
            _terms=terms,
            _intercepts=intercepts,
            _scheme="single" if function._outputs == 1 else "ovr",
            _proofs=(proof_of(verdict.certificate),),
        )
    return Optimum(
        formulation=form.source,
        certificate=verdict.certificate,
        route=route,
        multipliers=by_name(lowering.stated, lowering.stated_beta(verdict.beta, point.vector), verdict.bound),
        _models=models,
        _values=values,
        _products=frozen(point.products.astype(float)),
        _support=int(np.count_nonzero(form.coefficients(verdict.beta))),
        _start=start_of(form, verdict),
    )


def _weights(model: Model, width: int) -> Array:
    terms = model._terms
    w = np.zeros((width, len(model._intercepts)))
    if isinstance(terms, Weights):
        w[slice(None) if terms.columns is None else terms.columns] = terms.w
        return w
    for rows in row_blocks(terms.centres.shape[0], width):
        w += model.kernel._checked_features(terms.centres[rows]).T @ terms.coefficients[rows]
    return w
