"""What the dispatch rule needs to know of a form, and which methods take it."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec

import numpy as np

from svmqp._form.form import Form
from svmqp._programs.program import FORMS, why_not
from svmqp._solving.dispatch import SOLVERS, Facts
from svmqp._solving.native import why_not_native
from svmqp._solving.options import Options

_TALL = 10  # rows for each feature, from which on few rows are near the margin


def facts_of(form: Form, options: Options, solver: str | None) -> Facts:
    space, logistic, not_native = form.space, bool(np.any(form.terms.logistic)), why_not_native(form)
    return Facts(
        rows=max(form.samples, space.gram.size) if form.slacks is None else space.gram.size,
        features=space.dimension if space.explicit else None,
        forms=tuple(name for name in FORMS if why_not(form, name) is None),
        cones=form.cones.name if form.cones else "the logistic loss" * logistic,
        logistic=logistic,
        l1=not form.regulariser.is_ridge and form.cones is None,
        not_native=not_native or "a fit that is too small to compile for" * options.avoids_native,
        reducible=form.cones is not None and _is_reducible(form),
        prefers_native=options.prefers_native,
        has_start=options.start is not None and options.polish and form.cones is None,
        installed=() if solver is None or solver in SOLVERS else _installed(),
        has_ecos=_has_ecos(),
    )


def _is_reducible(form: Form) -> bool:
    """Whether the data's terms are many, piecewise linear, and alike but for their weights."""
    space, terms = form.space, form.terms.take(slice(form.samples))
    if not space.explicit or _TALL * (space.dimension + len(form.costs)) >= form.samples:
        return False
    if form.blocks[0].rows.stop != form.samples or terms.is_curved.any() or np.ptp(terms.epsilon) > 0:
        return False
    is_two_sided = (terms.side == 0) & (terms.limit > 0)
    skews = terms.slope[is_two_sided] / terms.limit[is_two_sided]
    return bool(np.allclose(skews, skews[:1]) and len(np.unique(terms.is_constraint[terms.limit > 0])) == 1)


def _installed() -> tuple[str, ...]:
    from svmqp._programs.solvers import installed

    return installed()


@cache
def _has_ecos() -> bool:
    return find_spec("ecos") is not None
