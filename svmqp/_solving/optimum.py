"""The answer to a formulation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from textwrap import shorten
from typing import Any

import numpy as np

from svmqp._display.objects import OptimumDisplay
from svmqp._form.form import Form
from svmqp._form.multipliers import by_name
from svmqp._inputs import as_labels
from svmqp._linalg.arrays import Array, Matrix, dense, frozen, number_or_array
from svmqp._model import Expansion, Model, Weights
from svmqp._optimality.certificate import Certificate
from svmqp._optimality.verdict import Verdict
from svmqp._programs.formulation import Formulation
from svmqp._programs.function import Function
from svmqp._programs.identity import Key, key_of
from svmqp._programs.lock import CVXPY_LOCK
from svmqp._solving.predictor import proof_of, weights_of
from svmqp._solving.route import Route
from svmqp._solving.start import start_of
from svmqp._stored import Stored
from svmqp.errors import InputError

_IN_SPAN = 1e-4  # a gap of 1e-9 fixes w to about its square root
_TOO_OLD = "This optimum comes from an earlier release, which did not keep that. Solve its formulation again."
_NO_EXPANSION = (
    "The multipliers do not give {0}.w as a sum over points, since its entries are read or its norm has no "
    "cost. Use value({0}.w)."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Optimum(Stored, OptimumDisplay, kind="Optimum"):
    """A solved formulation. `multipliers` has each constraint's shadow price, in its shape, by its name."""

    formulation: Formulation
    certificate: Certificate
    route: Route
    multipliers: dict[str, Any]
    _models: dict[Key, Model]
    _values: dict[Key, Array]  # of the parameters, the user's variables, and the placeholders solved for
    _products: Array  # ⟨w, φ(x)⟩ at every point
    _support: int
    _start: dict[str, Any]
    # An earlier release's pickle has neither of these.
    _supports: dict[Key, tuple[Expansion, Array]] | None = None
    _gradients: dict[Key, Any] | None = None

    @property
    def objective(self) -> float:
        return self.certificate.primal

    @property
    def parameters(self) -> dict[str, Any]:
        """The values that it was solved with, by name. A second parameter named C is "C'"."""
        return {name: self.value(leaf) for name, leaf in self.formulation._parameters.items()}

    @property
    def support(self) -> Array:
        """The rows whose coefficient is not 0, counted through the calls of the main function in turn."""
        return frozen(self._support_of(self.formulation._main)[1])

    def coefficients(self, function: Function | str | None = None) -> tuple[Matrix, Array]:
        """`(points, a)` with w = Σaᵢφ(pointᵢ) and no aᵢ = 0. Several outputs have a column each."""
        function = self._function(function)
        model = self._model(function)
        terms, _ = self._support_of(function)
        if isinstance(model._terms, Weights):
            # Under any penalty on ‖w‖ alone, w is a multiple of the sum that the multipliers give.
            w, pull = (
                weights_of(each, function.w.shape[0]) for each in (model, replace(model, _terms=terms))
            )
            factor = np.vdot(w, pull) / (np.vdot(pull, pull) or 1.0)
            if np.linalg.norm(w - factor * pull) > _IN_SPAN * np.linalg.norm(w):
                raise InputError(_NO_EXPANSION.format(function._name))
            terms = replace(terms, coefficients=factor * terms.coefficients)
        return terms.centres.copy(), terms.coefficients.reshape(-1, *function._shape).copy()

    def sensitivity(self, parameter: Any) -> Any:
        """The derivative of the optimal objective in a parameter, or in the one of this name, in its shape.

        It is that of the Lagrangian at the optimum. At a kink of the optimal objective it is a subgradient.
        """
        leaf = self.formulation._parameter(parameter)
        if self._gradients is None:
            raise InputError(_TOO_OLD)
        value = np.zeros(leaf.shape) + self._gradients.get(key_of(leaf), 0.0)
        if not np.isfinite(value).all():
            raise InputError(
                f"An atom that holds {leaf.name()!r} has no derivative at this value. Make that whole "
                "expression the parameter, or solve at two values."
            )
        return number_or_array(value)

    def value(self, expression: Any) -> Any:
        """Any expression of the formulation's variables and functions, also of f at new points.

        A variable may be given by its name. Parameters have the values that they were solved with.
        """
        from svmqp._programs.expressions import is_expression, value_of, with_values

        if isinstance(expression, str):
            leaves = self.formulation._leaves.values()
            expression = _named("variable", expression, [(leaf.name(), leaf) for leaf in leaves])
        if not is_expression(expression):
            cure = "Call it on rows, or use model(f)." if isinstance(expression, Function) else ""
            raise InputError(
                f"value takes a CVXPY expression, but got {type(expression).__name__}. {cure}".strip()
            )
        return number_or_array(
            np.array(dense(value_of(with_values(expression, self._value), {})), float) + 0.0
        )

    def model(self, function: Function | str | None = None, classes: Any = None) -> Model:
        """A `Model` that predicts the function, and can be saved. By default it is the only function.

        With `classes` it predicts labels. For one output, give two: the second is for a positive score. For
        several, give one each: the largest score wins.
        """
        function = self._function(function)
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

    def _function(self, function: Function | str | None) -> Function:
        if function is None or isinstance(function, str):
            return _named("function", function, [(f._name, f) for f in self.formulation._functions])
        return function

    def _support_of(self, function: Function) -> tuple[Expansion, Array]:
        if self._supports is None:
            raise InputError(_TOO_OLD)
        if function._key not in self._supports:
            raise InputError(_NO_EXPANSION.format(function._name))
        return self._supports[function._key]

    def _model(self, function: Any) -> Model:
        if not isinstance(function, Function):
            raise InputError(f"model takes a Function, but got {type(function).__name__}. Pass f, not f(X).")
        if function._key not in self._models:
            raise InputError(
                f"The function {function._name!r} is never used in this formulation, so it has no value. Use "
                "it in the objective or a constraint."
            )
        return self._models[function._key]

    def _value(self, variable: Any) -> Array:
        from svmqp._programs.expressions import is_parameter
        from svmqp._programs.placeholders import InterceptOf, NormOf, Placeholder, ScoresOf

        if key_of(variable) in self._values:
            return self._values[key_of(variable)]
        if is_parameter(variable):  # the solve never read it
            if variable.value is None:
                raise InputError(f"The parameter {variable.name()!r} has no value. Set its .value first.")
            return variable.value
        if not isinstance(variable, Placeholder):
            raise InputError(
                f"The variable {variable.name()!r} is not in this formulation, so it has no value. If "
                "another process called minimize on a copy of it, pass its name instead."
            )
        model = self._model(variable.function)
        if isinstance(variable, ScoresOf):
            value: Any = model.decision_function(variable.rows)
        elif isinstance(variable, InterceptOf):
            value = model._intercepts
        else:
            value = weights_of(model, variable.function.w.shape[0])
            value = np.linalg.norm(value) if isinstance(variable, NormOf) else value
        return np.reshape(value, variable.shape)


def optimum_of(form: Form, verdict: Verdict, route: Route) -> Optimum:
    lowering, point = form.lowering, verdict.model
    values = lowering.values(form.unknowns(point))
    models = {}
    for function in form.source._functions:
        terms, intercepts = lowering.functions.predictor(function, point.vector, values)
        rows = function._first.rows
        models[function._key] = Model(
            kernel=function.kernel,
            classes=None,
            n_features=rows.shape[1] if rows.ndim == 2 else None,
            feature_names=function._feature_names,
            _terms=terms,
            _intercepts=intercepts,
            _scheme="single" if function._outputs == 1 else "ovr",
            _proofs=(proof_of(verdict.certificate),),
        )
    beta = lowering.stated_beta(verdict.beta, point.vector)
    coefficients = form.coefficients(verdict.beta)
    optimum = Optimum(
        formulation=form.source,
        certificate=verdict.certificate,
        route=route,
        multipliers=by_name(lowering.stated, beta),
        _models=models,
        _values=_kept_values(form.source, values),
        _products=frozen(point.products.astype(float)),
        _support=int(np.count_nonzero(coefficients)),
        _start=start_of(form, verdict),
        _supports=lowering.functions.supports(coefficients if form.space.explicit else point.vector),
    )
    if not form.source._parameters:
        return optimum
    # Now, as the form is not kept. A w that appears only in ‖w‖² was not solved for by name.
    weights = {f._w.id: optimum._value(f._w) for f in form.source._functions if f._w is not None}
    with CVXPY_LOCK:
        return replace(optimum, _gradients=lowering.sensitivities(weights | values, beta))


def _kept_values(formulation: Formulation, by_id: dict[int, Any]) -> dict[Key, Array]:
    """Copies of what was solved for, and of the parameters as they are now."""
    from svmqp._programs.expressions import is_parameter

    return {
        key: np.array(dense(leaf.value if is_parameter(leaf) else by_id[leaf.id]))
        for key, leaf in formulation._leaves.items()
        if is_parameter(leaf) or leaf.id in by_id
    }


def _named(noun: str, name: str | None, choices: list[tuple[str, Any]]) -> Any:
    found = [thing for each, thing in choices if name in (each, None)]
    if len(found) != 1:
        called = "" if name is None else f" named {name!r}"
        listed = shorten(", ".join(each for each, _ in choices), 200)
        raise InputError(
            f"The formulation has {len(found)} {noun}s{called}. Pass the {noun} itself, or a name that only "
            f"one has. The names are {listed}."
        )
    return found[0]
