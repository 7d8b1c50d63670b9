"""The parts of CVXPY that it does not export. Tests show when a release moves them."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.reductions.cone2cone.approx import ApproxCone2Cone
from cvxpy.reductions.cone2cone.exact import ExactCone2Cone
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS as CONE_PROGRAMS
from cvxpy.reductions.eliminate_pwl.canonicalizers import CANON_METHODS as LINEAR_PROGRAMS
from cvxpy.transforms.partial_optimize import PartialProblem

__all__ = [
    "CONE_PROGRAMS",  # how CVXPY writes each atom
    "LINEAR_PROGRAMS",  # those that are piecewise linear
    "Concatenate",
    "DivExpression",
    "Elementwise",
    "Hstack",
    "NegExpression",
    "PartialProblem",
    "Promote",
    "SuppFuncAtom",
    "Vstack",
]

CONE_CONVERSIONS = ExactCone2Cone.CANON_METHODS | ApproxCone2Cone.CANON_METHODS
# These two classes have other names from one release to the next.
HuberAtom = type(cp.huber(cp.Variable()))
Perspective = type(cp.perspective(cp.Variable(), cp.Variable(nonneg=True)))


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
