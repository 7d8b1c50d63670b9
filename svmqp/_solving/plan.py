"""The one table of methods: which are worth trying on a form, in order."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from svmqp._form.form import Form
from svmqp._solving.batch import Batch
from svmqp._solving.methods import OWN_SOLVERS, Engine, General, Method, Solver, has_ecos
from svmqp._solving.options import Options
from svmqp._solving.warm_up import spares_the_compiler
from svmqp.errors import InputError

OWN_METHODS: tuple[str, ...] = ("native", "newton")
# Below these sizes a CVXPY solver takes a fraction of a second, and an engine may have to be compiled.
KERNEL_ROWS, _LINEAR_ROWS = 500, 2000
_WIDE_WORK = 5_000_000  # rows · features², from which on explicit features count as a kernel
_LASSO_ENTRIES = 100_000  # rows · features
_CLARABEL_ENTRIES = 20_000  # in the matrix of a program; from here on ECOS is the slower


def plan(form: Form, options: Options) -> Iterator[Method]:
    """A program or solver that was asked for is never swapped. The first certified answer ends it."""
    _check(form, options)
    return (method for method in _table(form, options) if not method.refusal(form))


def rows_of(form: Form) -> int:
    return max(form.samples, form.space.gram.size)


def entries_of(form: Form) -> int:
    return rows_of(form) * (form.space.dimension if form.space.explicit else rows_of(form))


def _table(form: Form, options: Options) -> Iterator[Method]:
    rows = rows_of(form)
    is_open = not (options.program or options.solver)
    side = options.program or ("primal" if form.space.explicit else "dual")
    first = options.solver or options.first
    reason = "it was asked for"
    if is_open and _is_large(form):
        first, reason = first or "native", f"{rows:,} rows are too many for a CVXPY solver"
    if first in OWN_METHODS:
        batch = Batch(
            side, first, reason, [rows] if options.sizes is None else options.sizes, options.cache_mb
        )
        if (
            is_open
            and first == "native"
            and spares_the_compiler(rows, batch.sizes, _compiled_part(form, batch))
        ):
            first, reason = "newton", f"{reason}, and too few to wait for the compiler"
        # It reads no clock. Its numpy engine is only for a training set, whose fits have no route to tell.
        if options.polish and options.watch.remaining == math.inf and (first == "native" or options.sizes):
            yield replace(batch, solver=first)
        engine = Engine(side, "native", reason)
        if first == "native":
            yield engine
            reason = f"no engine takes it, as {engine.refusal(form) or 'they cannot run here'}"
        yield General(side, "newton", reason)
        # A solver's status can show an objective to be unbounded, and cones are harder for Newton's method.
        if (
            options.solver
            or rows > _LINEAR_ROWS
            or (form.is_quadratic and form.regulariser.is_ridge and not form.has_costs)
        ):
            return
    elif is_open and options.start and options.polish:
        yield General(side, "newton", "the start may be near enough")
    for k, (program, why) in enumerate(_programs(form, options.program)):
        for j, (solver, because) in enumerate(_solvers(form, program, options.solver)):
            reason = f"{why}; {because}" if why else because
            if k == j == 0:
                yield (own := Solver(program, solver, reason))
                reason += f"; {own.refusal(form) or 'the program as written was not certified'}"
            yield Solver(program, solver, reason, on_twin=True)
    if options.polish and first not in OWN_METHODS:
        yield General(side, "newton", "no solver gave a usable start, so the general method began at 0")


def _compiled_part(form: Form, batch: Batch) -> str:
    if not (batch.refusal(form) or batch.is_linear(form)):
        return "kernel.small"
    return "linear.*" if form.space.explicit else "kernel.*"


def _is_large(form: Form) -> bool:
    space = form.space
    rows = rows_of(form)
    is_wide = not space.explicit or rows * space.dimension**2 > _WIDE_WORK
    is_lasso = space.explicit and not form.regulariser.is_ridge
    return rows > (KERNEL_ROWS if is_wide else _LINEAR_ROWS) or (
        is_lasso and entries_of(form) > _LASSO_ENTRIES
    )


def _programs(form: Form, given: str | None) -> list[tuple[str, str]]:
    if given:
        return [(given, "")]
    if not form.is_quadratic:
        why = f"{form.curved_part} is easier to solve in the primal"
    elif not form.regulariser.is_ridge:
        why = "only the primal holds the zeros of w"
    elif form.space.explicit and form.space.dimension < rows_of(form):
        why = "there are more rows than features"
    else:
        return [
            ("dual", "the dual has no more unknowns than the primal"),
            ("primal", "the dual was not certified"),
        ]
    return [("primal", why), ("dual", "the primal was not certified")]


def _solvers(form: Form, program: str, given: str | None) -> list[tuple[str, str]]:
    if given:
        return [(given, "it was asked for")]
    fallback = ("clarabel", "Clarabel is the fallback")
    if program == "dual" and form.is_quadratic and form.regulariser.is_ridge:
        return [("osqp", "OSQP suits a box-constrained quadratic program"), fallback]
    if form.terms.atoms or entries_of(form) > _CLARABEL_ENTRIES:
        merit = "more reliable on such cones" if form.terms.atoms else "faster on a large program"
        return [("clarabel", f"Clarabel is the {merit}"), ("ecos", "ECOS is the fallback")]
    if not has_ecos():
        return [("clarabel", "Clarabel stands in for ECOS, which is not installed")]
    return [("ecos", "general constraints suit an interior-point method"), fallback]


def _check(form: Form, options: Options) -> None:
    solver = options.solver
    names = OWN_SOLVERS + OWN_METHODS
    if solver is None:
        return
    if solver not in names:
        from svmqp._programs.solvers import installed

        if solver not in (names := tuple(dict.fromkeys(names + installed()))):
            raise InputError(f"Unknown solver {solver!r}. Choose one of {', '.join(names)}, or leave it out.")
    if solver in OWN_METHODS and options.program:
        raise InputError(f"solver={solver!r} solves problems, not CVXPY programs. Pass program.problem.")
    if refusal := Solver("primal", solver, "").refusal(form):
        raise InputError(
            f"{solver.upper()} cannot be used, as {refusal}. Use solver='clarabel', or leave the solver out."
        )
