"""The multipliers of a user's constraints, by name and in the shapes that the user wrote."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmqp._form.form import Form
from svmqp._linalg.arrays import Array, number_or_array
from svmqp.errors import InputError


def by_name(form: Form, beta: Array) -> dict[str, Any]:
    """Multipliers in the shape the user wrote: a number, an array, or a list of them."""
    named: dict[str, Any] = {}
    for part in form.parts:
        values = np.sum([beta[form.rows_by_name[name]] for name in part.blocks], axis=0).reshape(
            part.shape, order="F"
        )
        value = number_or_array(form.weight * values + 0.0)
        named[part.name] = [*named.get(part.name, []), value] if part.in_list else value
    return named


def with_multipliers(form: Form, beta: Array, multipliers: Mapping[str, Any], residuals: Array) -> Array:
    """The inverse of `by_name`. The multiplier of `|a| <= b` goes to the side that is nearer."""
    beta = beta.copy()
    rows = form.rows_by_name
    names = list(dict.fromkeys(part.name for part in form.parts))
    if not isinstance(multipliers, Mapping) or set(multipliers) != set(names):
        raise InputError(f"multipliers must be a dict with one entry for each of the constraints {names}.")
    for name in names:
        parts = [part for part in form.parts if part.name == name]
        try:
            given = multipliers[name] if parts[0].in_list else [multipliers[name]]
            for part, value in zip(parts, given, strict=True):
                values = np.asarray_chkfinite(value, float).reshape(part.shape).ravel(order="F")
                nearer = np.argmax([residuals[rows[block]] for block in part.blocks], axis=0)
                for side, block in enumerate(part.blocks):
                    beta[rows[block]] = np.where(nearer == side, values / form.weight, 0.0)
        except (TypeError, ValueError):
            shapes = [part.shape for part in parts]
            raise InputError(
                f"multipliers[{name!r}] must be finite numbers in its constraints' shapes, {shapes}."
            ) from None
    return beta
