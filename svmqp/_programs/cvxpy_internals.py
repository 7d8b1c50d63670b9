"""The private parts of CVXPY that we use. Tests show when a release moves them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any


def skip_ids(last: int) -> None:
    """Make CVXPY number its next objects from beyond `last`."""
    from cvxpy.lin_ops.lin_utils import ID_COUNTER

    ID_COUNTER.count = max(ID_COUNTER.count, last + 1)


def give_new_id(part: Any) -> None:
    """Also drop what CVXPY has worked out for this expression or constraint, which holds the old ids."""
    from cvxpy.lin_ops.lin_utils import get_id

    part.id = get_id()
    for name in [name for name in vars(part) if name.startswith("_lazy")]:
        delattr(part, name)


def without_cache(problem: Any) -> Any:
    """The same CVXPY problem and outcome, without its compiled form and its solver."""
    twin = type(problem)(problem.objective, problem.constraints)
    twin._value, twin._status = problem._value, problem._status
    return twin


@cache
def linear_programs() -> dict[type, Callable[[Any, list[Any]], tuple[Any, list[Any]]]]:
    """How CVXPY writes each piecewise linear atom."""
    try:
        from cvxpy.reductions.eliminate_pwl.canonicalizers import CANON_METHODS
    except ImportError:  # the rarer atoms then count as cones
        return {}
    return CANON_METHODS
