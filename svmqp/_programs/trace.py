"""Call a problem's own loss, penalty and constraints on placeholders, and turn them into plain arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._form.draft import ROWS, Piece
from svmqp._form.fold import fold
from svmqp._form.form import Evaluate, Unknowns
from svmqp._form.terms import Terms
from svmqp._form.tidy import tidy
from svmqp._form.written import Variable, Written
from svmqp._inputs import check_columns
from svmqp._linalg.arrays import Matrix
from svmqp._problem import Problem
from svmqp._programs.checks import checked_constraints
from svmqp._programs.cones import ConicPart
from svmqp._programs.custom import call, of_norm, total_loss
from svmqp._programs.expressions import shaped, value_of
from svmqp._programs.identity import keep_apart
from svmqp._programs.layout import Layout
from svmqp._programs.memory import check_features_fit
from svmqp._programs.parse import Parser
from svmqp._programs.placeholders import NormOf, ScoresOf
from svmqp.errors import InputError
from svmqp.losses import Custom
from svmqp.penalties import OfNorm

_OURS = {"alpha", "alpha_star", "beta", "mu", "delta", "C", "loss", "linear", "rho", "epsilon", "scores"}


class View:
    """The `v` of `subject_to`: the data, and the model as CVXPY expressions."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self.f = trace, trace.at_points
        self.X, self.y = trace.problem.X, trace.problem.y

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in ("w", "w0", "slack", "scores", "norm"):
            raise InputError(
                f"there is no v.{name}. Use v.w, v.w0, v.norm, v.slack, v.scores, v.f(Z), v.X or v.y."
            )
        return cp.abs(self._trace.norm) if name == "norm" else self._trace.placeholder(name)


class Trace:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.norm = problem, NormOf(name="norm")
        self._used: dict[str, Any] = {}
        self._points: list[tuple[Matrix, Any]] = []
        self._names: dict[int, str] = {}  # of the variables in u, by id
        self._taken = _OURS | {"w", "w0", "slack"}

    def placeholder(self, name: str) -> Any:
        if name not in self._used:
            kind = ScoresOf if name == "scores" else cp.Variable
            self._used[name] = kind(self._shape(name), name=name)
        return self._used[name]

    def at_points(self, Z: Any) -> Any:
        problem = self.problem
        if problem.kernel._is_precomputed:
            raise InputError(
                "v.f(Z) needs the kernel between the new points, which a precomputed matrix lacks. Add them "
                "to the matrix with sample_weight 0, and constrain v.scores."
            )
        check_columns(Z, problem.feature_names)
        points = problem.kernel._rows(Z, "Z")
        if points.shape[1:] != problem.X.shape[1:]:
            raise InputError(f"Z has the shape {points.shape}, but X has {problem.X.shape}. Use X's columns.")
        self._points.append((points, ScoresOf(points.shape[0], name="f(Z)")))
        return self._points[-1][1]

    def written(self) -> Written:
        problem, sides, view = self.problem, Parser(self._taken), View(self)
        stated = []
        for name, function in problem._constraints:
            result = call(f"the constraint {name!r}", function, view)
            stated += [
                (name, each, isinstance(result, list | tuple)) for each in checked_constraints(name, result)
            ]
        # A worker gets the user's own variables with the ids that they had in another process.
        keep_apart([*self._ours, *(constraint for _, constraint, _ in stated)])
        for name, constraint, in_list in stated:
            sides.require(name, constraint, in_list=in_list)
        layout = self._layout(sides)
        system, blocks = layout.system(sides)
        constraints = layout.blocks(sides, system, blocks)
        variables = [
            each for each in layout.variables(system, layout.columns()) if each.name not in self._used
        ]
        loss, constant, objective, cone, total = None, 0.0, None, "", None
        if isinstance(problem.loss, Custom):
            total = total_loss(problem, self.placeholder("scores"))
            loss, helpers, constant, objective = self._lowered_loss(total)
            variables, cone = helpers + variables, "the custom loss" * (objective is not None)
        least, loss_at = (-math.inf, partial(self._at_one_score, total)) if cone else (0.0, None)
        if isinstance(problem.penalty, OfNorm):
            penalty = of_norm(problem, cp.abs(self.norm))
            least += float(np.sum(value_of(penalty, {self.norm.id: 0.0})))
            objective, cone = (
                penalty if objective is None else penalty + objective,
                cone or "the penalty OfNorm",
            )
        cone = cone or next((f"the constraint {name!r}" for name, _ in sides.cones), "")
        weights = frozenset([self._used["w"].id] if "w" in self._used else [])

        def cones(columns: Mapping[str, slice]) -> ConicPart:
            return ConicPart(
                cone, objective, sides.cones, partial(self._bound, sides, columns), weights, least
            )

        return Written(
            loss=loss,
            loss_at=loss_at,
            constraints=constraints,
            variables=variables,
            constant=constant,
            parts=tuple(sides.parts),
            points=[points for points, _ in self._points],
            reads=frozenset(self._used) & {"w", "slack"},
            cones=cones if cone else None,
            evaluate=None if cone or total is None else partial(self._evaluator, total, sides),
        )

    @property
    def _ours(self) -> list[Any]:
        return [self.norm, *self._used.values(), *(variable for _, variable in self._points)]

    def _layout(self, parser: Parser) -> Layout:
        scores = [self._used.get("scores"), *(variable for _, variable in self._points)]
        ends = np.cumsum([0, len(self.problem.y), *(points.shape[0] for points, _ in self._points)])
        layout = Layout(int(ends[-1]))
        layout.scores = [
            (v, np.arange(*at)) for v, *at in zip(scores, ends, ends[1:], strict=False) if v is not None
        ]
        if (w := self._used.get("w")) is not None:
            layout.features, layout.weights = w.size, [(w, np.arange(w.size))]
        for name in ("w0", "slack") if self.problem.intercept else ("slack",):
            if name in self._used:
                layout.free[name] = self._used[name]
        ours = {variable.id for variable in self._ours}
        for variable in parser.variables.values():
            if variable.id not in ours:
                layout.free[self._names.setdefault(variable.id, parser.name(variable.name()))] = variable
        return layout

    def _lowered_loss(self, total: Any) -> tuple[list[Piece], list[Variable], float, Any]:
        """Its pieces, the helpers that could not be folded, its constant, and its conic part."""
        parser, count = Parser(self._taken), len(self.problem.y)
        parser.minimise(total)
        name = "beta" if self.problem.classes is None else "alpha"
        layout = self._layout(parser)
        layout.free = {
            each: variable for each, variable in layout.free.items() if variable.id in parser.helpers
        }
        system = layout.system(parser)[0]
        if parser.cone_costs:
            # The scores get a variable of their own, and the multiplier of that equality is β.
            scores = cp.Variable(count, name="scores")
            self._names[scores.id] = "scores"
            link = Piece(
                name, Terms.of(np.zeros(count), -np.inf, np.inf), ROWS, free={"scores": -sp.eye_array(count)}
            )
            return (
                [link],
                [Variable("scores", (count,))],
                system.constant,
                total_loss(self.problem, scores) - system.constant,
            )
        folded, is_gone = fold(system, np.arange(layout.size) >= layout.model_size)
        system = tidy(folded.system, count).system
        columns = {each: at[~is_gone[at]] for each, at in layout.columns().items() if not is_gone[at].all()}
        details = {"residual": "loss"} if system.terms.is_constraint.any() else {}
        pieces = [layout.piece(name, system.matrix, system.terms, columns, details=details)] * bool(
            len(system.terms)
        )
        return (
            pieces + layout.linear_cost("linear", system),
            layout.variables(system, columns),
            system.constant,
            None,
        )

    def _bound(self, parser: Parser, columns: Mapping[str, slice], unknowns: Unknowns) -> dict[int, Any]:
        """What each placeholder and each of the user's variables stands for."""
        w0 = unknowns.u[columns["w0"]][0] if "w0" in columns else 0.0
        scores, start = unknowns.products + w0, len(self.problem.y)
        known = {"w": unknowns.w, "w0": w0, "scores": scores[:start]}
        if "slack" in columns:
            known["slack"] = unknowns.u[columns["slack"]]
        bound = {variable.id: known[name] for name, variable in self._used.items()}
        bound[self.norm.id] = unknowns.norms[0]
        for _, variable in self._points:
            bound[variable.id], start = scores[start : start + variable.size], start + variable.size
        for key, name in self._names.items():
            if key in parser.variables:
                bound[key] = shaped(unknowns.u[columns[name]], parser.variables[key].shape)
            elif name == "scores":
                # A program pays for its own variable. An answer is judged at the scores that it really has.
                is_program = isinstance(scores, cp.Expression)
                bound[key] = unknowns.u[columns[name]] if is_program else known["scores"]
        return bound

    def _at_one_score(self, total: Any, score: float) -> float:
        scores = self._used["scores"]
        with np.errstate(all="ignore"):
            return float(np.sum(value_of(total, {scores.id: np.full(scores.shape, score)})))

    def _evaluator(self, total: Any, parser: Parser, columns: Mapping[str, slice]) -> Evaluate:
        share = self.problem.penalty._l1

        def evaluate(unknowns: Unknowns, _: tuple[float, float]) -> tuple[float, dict[str, float]]:
            penalty = share * np.abs(unknowns.w).sum() + (1 - share) * unknowns.norms[0] ** 2 / 2
            return float(penalty + np.sum(value_of(total, self._bound(parser, columns, unknowns)))), {}

        return evaluate

    def _shape(self, name: str) -> tuple[int, ...]:
        problem = self.problem
        if name == "w":
            width = problem.kernel._checked_features(problem.X[:1]).shape[1]
            check_features_fit(len(problem.y), width, 0)
            return (width,)
        if name == "slack" and (problem.loss._row is None or problem._kind == "hard"):
            subject = "a hard margin" if problem._kind == "hard" else type(problem.loss).__name__
            raise InputError(f"there is no v.slack for {subject}. Constrain v.scores instead.")
        return () if name == "w0" else (len(problem.y),)
