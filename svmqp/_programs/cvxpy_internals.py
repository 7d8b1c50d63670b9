"""The parts of CVXPY that it does not export. Tests show when a release moves them."""

# ruff: noqa: F401
from __future__ import annotations

from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.cvxcore.python.canonInterface import get_problem_matrix
from cvxpy.lin_ops.lin_op import CONSTANT_ID
from cvxpy.lin_ops.lin_utils import ID_COUNTER, get_id, reshape
from cvxpy.reductions.cone2cone.approx import ApproxCone2Cone
from cvxpy.reductions.cone2cone.exact import ExactCone2Cone
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS as CONE_PROGRAMS
from cvxpy.reductions.eliminate_pwl.canonicalizers import CANON_METHODS as LINEAR_PROGRAMS
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from cvxpy.transforms.partial_optimize import PartialProblem

from svmqp._linalg.arrays import Matrix

# CONE_PROGRAMS has how CVXPY writes each atom, and LINEAR_PROGRAMS those that are piecewise linear.
CONE_CONVERSIONS = ExactCone2Cone.CANON_METHODS | ApproxCone2Cone.CANON_METHODS
# These two classes have other names from one release to the next.
HuberAtom = type(cp.huber(cp.Variable()))
Perspective = type(cp.perspective(cp.Variable(), cp.Variable(nonneg=True)))


def graph_of(part: Any, *arguments: Any) -> Any:
    """CVXPY's linear operator for a leaf, or for an affine atom of these operators."""
    if not arguments:
        return part.canonicalize()[0]
    # What stands in for an argument may have its entries in another shape.
    graphs = [
        graph if graph.shape == each.shape else reshape(graph, each.shape)
        for graph, each in zip(arguments, part.args, strict=True)
    ]
    return part.graph_implementation(graphs, part.shape, part.get_data())[0]


def coefficients(graphs: list[Any], starts: dict[int, int], height: int, width: int) -> Matrix:
    """The columns of [A b] as one sparse column, where these operators are Ax + b.

    `starts` has each variable's place in x by its id.
    """
    return get_problem_matrix(graphs, width, dict(starts), {CONSTANT_ID: 1}, {CONSTANT_ID: 0}, height, "COO")


def skip_ids(last: int) -> None:
    """Make CVXPY number its next objects from beyond `last`."""
    ID_COUNTER.count = max(ID_COUNTER.count, last + 1)


def give_new_id(part: Any) -> None:
    """Also drop what CVXPY has worked out for this expression or constraint, which holds the old ids."""
    part.id = get_id()
    for name in [name for name in vars(part) if name.startswith("_lazy")]:
        delattr(part, name)


def without_cache(problem: Any) -> Any:
    """The same CVXPY problem and outcome, without its compiled form and its solver."""
    twin = type(problem)(problem.objective, problem.constraints)
    twin._value = problem._value
    twin._status = problem._status
    return twin
