"""Reads a displayed statement back into CVXPY, from its LaTeX and the values of its symbols alone."""

import re

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.sparse as sp

from svmqp._display.reading import Points
from tests.references import GRAMS, root

FIXED = [r"\lVert", r"\rVert_1", r"\rVert_\infty", r"\rVert", r"\lvert", r"\rvert", r"\mathbf{1}", r"^\top"]
FIXED += [r"\tfrac", r"\frac", r"\sum_i", r"\sum_j", r"\max", r"\le", r"\ge", r"\cdot", r"\circ", "^{-1}"]
FIXED += ["^2", "_i", "_j", "H", *"(){}[];,+-=/"]
ENDS = {*"+-=)}];,", "", r"\le", r"\ge", *(each for each in FIXED if each.startswith(r"\r"))}
NUMBER = r"(?:[\d.]+ \\times )?10\^\{-?\d+\}|\d[\d.]*"
ONES = object()  # of whatever length is needed


class Row:
    def __init__(self, vector):
        self.vector = vector


def evaluated(value):
    if not isinstance(value, Points):
        return value.toarray() if sp.issparse(value) else value
    kernel = value.gram.function.kernel if hasattr(value.gram, "function") else value.gram.kernel
    points = value.gram.points
    features = points if type(kernel).__name__ == "Linear" else root(GRAMS[kernel](points, points))
    features = scipy.linalg.block_diag(*[features] * value.outputs)
    return features @ features.T if value.rows is None else features[value.rows]


def optimum_of(statement, duality):
    """Only the sizes of the variables, and the values of the data, come from `duality`."""
    names = {symbol: evaluated(value) for symbol, value in duality.symbols.values.items()}
    sizes = {group.symbol: len(group.terms) for group in duality.groups}
    for each in duality.unknowns:
        sizes[each.symbol] = each.size or evaluated(each.points._replace(rows=slice(None))).shape[1]
    is_weights = {each.symbol for each in duality.unknowns if each.points}
    for symbol in statement.variables:
        names[symbol] = cp.Variable(sizes[symbol] if sizes[symbol] > 1 or symbol in is_weights else ())
    for definition in statement.definitions:
        symbol, _, formula = definition.partition(" = ")
        if symbol == "Q_{ij}":
            assert formula.startswith("y_i y_j")
            names["Q"] = np.outer(names["y"], names["y"]) * names["G"]
        elif formula.startswith(r"\operatorname{diag}"):
            names[symbol] = np.diag(names[formula.partition("(")[2][:-1]])
        elif re.fullmatch(r"\{?(v|\\beta|\\gamma)\}?(_\{\d\})?", symbol) and symbol not in names:
            names[symbol] = Reader(formula, names).whole()
    objective = Reader(statement.objective, names).whole()
    constraints = [each for text in statement.constraints for each in Reader(text, names).comparisons()]
    program = cp.Problem(
        (cp.Minimize if statement.sense == "minimise" else cp.Maximize)(objective), constraints
    )
    return program.solve(solver=cp.CLARABEL)


class Reader:
    def __init__(self, formula, names):
        words = sorted([*FIXED, *names], key=len, reverse=True)
        pattern = "|".join([NUMBER, *map(re.escape, words)])
        formula = re.sub(r"\\[, ]", " ", formula)
        assert not re.sub(pattern, "", formula).strip(), f"undefined symbols in {formula}"
        self.tokens, self.names = [*re.findall(pattern, formula), ""], names

    def take(self, *wanted):
        return self.tokens.pop(0) if self.tokens[0] in wanted else None

    def until(self, *ends):
        value = self.sum()
        end = self.take(*ends)
        assert end is not None, self.tokens
        return value, end

    def whole(self):
        return self.until("")[0]

    def comparisons(self):
        left, relation = self.until(r"\le", r"\ge", "=")
        while relation:
            right, following = self.until(r"\le", r"\ge", "=", "")
            gap = left - right + cp.Constant(0)
            yield gap == 0 if relation == "=" else gap <= 0 if relation == r"\le" else gap >= 0
            left, relation = right, following

    def sum(self):
        value = -self.product() if self.take("-") else self.product()
        while sign := self.take("+", "-"):
            value = value + self.product() if sign == "+" else value - self.product()
        return value

    def product(self):
        factors = []
        while self.tokens[0] not in ENDS:
            if self.take(r"\sum_i", r"\sum_j"):
                factors.append(cp.sum(self.product()))
            elif self.take("/"):
                factors.append(1 / self.power())
            elif not self.take(r"\cdot", r"\circ"):
                factors.append(self.power())
        return multiplied(factors)

    def power(self):
        value = self.atom()
        while mark := self.take(r"^\top", "^2", "^{-1}", "_i", "_j"):
            if mark == r"^\top":
                value = value.T if value is not ONES and np.ndim(value) == 2 else Row(value)
            elif mark in ("^2", "^{-1}"):
                value = value ** (2 if mark == "^2" else -1)
        return value

    def atom(self):
        token = self.tokens.pop(0)
        if token in self.names:
            return self.names[token]
        if token in ("(", "{"):
            return self.until(")", "}")[0]
        if token == "[":
            return cp.hstack([self.until(";")[0], self.until("]")[0]])
        if token in (r"\tfrac", r"\frac"):
            return multiplied([self.atom(), 1 / self.atom()])
        if token == r"\lVert":
            value, end = self.until(r"\rVert", r"\rVert_1", r"\rVert_\infty")
            if end == r"\rVert":
                assert self.take("^2")
                return cp.sum_squares(value)
            return cp.norm(value, 1 if end == r"\rVert_1" else "inf")
        if token == r"\lvert":
            return cp.abs(self.until(r"\rvert")[0])
        if token == r"\max":
            assert self.take("(")
            return cp.maximum(self.until(",")[0], self.until(")")[0])
        if token == "H":
            share = self.atom()
            return cp.entr(share) + cp.entr(1 - share)
        if token == r"\mathbf{1}":
            return ONES
        return float(
            re.sub(r"(?: \\times )?10\^\{(.*)\}", r"e\1", token if token[:3] != "10^" else f"1{token}")
        )


def multiplied(factors):
    """From the right. Vectors side by side, as in a sum over i, are multiplied entry by entry."""
    rows = [place for place, each in enumerate(factors) if isinstance(each, Row)]
    if rows and isinstance(x := factors[rows[0]].vector, cp.Expression):
        assert str(x) == str(factors[-1])
        matrix = np.linalg.multi_dot([np.eye(x.size), *factors[rows[0] + 1 : -1]])
        return multiplied([*factors[: rows[0]], cp.sum_squares(root(matrix).T @ x)])
    value = 1.0 if factors[-1] is ONES else factors[-1]
    for factor in reversed(factors[:-1]):
        if isinstance(factor, Row):
            value = cp.sum(value if factor.vector is ONES else cp.multiply(factor.vector, value))
        elif np.ndim(factor) == 2:
            value = factor @ (value if np.ndim(value) else value * np.ones(factor.shape[1]))
        else:
            is_constant = not any(isinstance(each, cp.Expression) for each in (factor, value))
            value = factor * value if is_constant else cp.multiply(factor, value)
    return value
