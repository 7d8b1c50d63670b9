"""Lowering takes most of the time of a small solve, and its terms do not depend on the kernel."""

from __future__ import annotations

import pickle
from dataclasses import replace
from typing import Any

import cvxpy as cp

from svmqp._form.form import Form
from svmqp._gram.validity import check_kernel
from svmqp._programs.formulation import Formulation
from svmqp._programs.functions import Functions
from svmqp._programs.setup import form_of


def reused_form(formulation: Formulation, known: dict[bytes, Form]) -> Form:
    """The form of a formulation. Its `source` may be a known one, which differs only in its kernel."""
    f, *others = formulation._functions
    if others or f.kernel._is_precomputed or f.kernel._takes_objects:
        return form_of(formulation)
    key = pickle.dumps((f._has_intercept, _outline(formulation._trees, {})))
    form = known.get(key) or form_of(formulation)
    if form.space.explicit:
        return form
    use = replace(form.lowering.functions.uses[0], function=f)
    if key in known:
        check_kernel(f.kernel, use.points)
    known[key], space = form, Functions([use]).space  # a space of its own, so that no Gram matrix is kept
    return form_of(formulation) if space.explicit else replace(form, space=space)


def _outline(part: Any, seen: dict[int, int]) -> Any:
    """Everything that CVXPY would copy. A part that comes again is given by its number."""
    if type(part) in (list, tuple):
        return [_outline(each, seen) for each in part]
    if not hasattr(part, "get_data"):
        return part
    if id(part) in seen:
        return "again", seen[id(part)]
    seen[id(part)] = len(seen)
    if isinstance(part, cp.Variable):
        data = [part.shape, getattr(part, "rows", None), *part.attributes.values()]
    else:
        data = part.get_data() if part.args else [part.value]
    return type(part).__name__, _outline(
        [part.args, data[:-1] if isinstance(part, cp.Constraint) else data], seen
    )
