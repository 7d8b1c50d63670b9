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


def facts_of(form: Form, engine_form: Form, options: Options, solver: str | None) -> Facts:
    space, logistic = form.space, bool(np.any(form.terms.logistic))
    return Facts(
        rows=max(form.samples, space.gram.size),
        features=space.dimension if space.explicit else None,
        forms=tuple(name for name in FORMS if why_not(form, name) is None),
        cones="the logistic loss" * logistic,
        logistic=logistic,
        l1=not form.regulariser.is_ridge,
        not_native=why_not_native(engine_form)
        or "a fit that is too small to compile for" * options.avoids_native,
        prefers_native=options.prefers_native,
        has_start=options.start is not None and options.polish,
        installed=() if solver is None or solver in SOLVERS else _installed(),
        has_ecos=_has_ecos(),
    )


def _installed() -> tuple[str, ...]:
    from svmqp._programs.solvers import installed

    return installed()


@cache
def _has_ecos() -> bool:
    return find_spec("ecos") is not None
