"""All the classes in one problem, for the linear kernel without an intercept."""

from __future__ import annotations

import math
from dataclasses import replace

from svmqp._model import Model
from svmqp._optimality.certificate import Certificate
from svmqp._programs.setup import form_of
from svmqp._solving import outcome
from svmqp._solving.options import Options
from svmqp._solving.solve import solved
from svmqp._training.multiclass import train
from svmqp._training.training import Training
from svmqp.errors import InputError


def crammer_singer(training: Training, options: Options) -> tuple[Model, Certificate, int]:
    """The model, its certificate, and the number of routes tried."""
    assert training.classes is not None and training.codes is not None
    template = training.template
    if len(training.classes) == 2:
        # The two weight vectors are ±w/2, so twice the objective is that of a soft margin at 2C.
        trained = train(training.with_choice(template.kernel, 2 * template.C), "single", options)
        return trained.model, trained.pieces[0].certificate, trained.pieces[0].attempts
    if math.isinf(template.C):
        raise InputError('"crammer_singer" needs a finite C.')
    from svmqp._programs.crammer_singer import stated

    rows = template._weights > 0
    f, formulation = stated(template.X[rows], training.codes[rows], template._costs[rows])
    with options.watch:
        optimum, caveat = solved(form_of(formulation), replace(options, prefers_native=False))
    if caveat is not None:
        outcome.warn(caveat)
    return optimum.model(f, training.classes), optimum.certificate, len(optimum.route.attempts)
