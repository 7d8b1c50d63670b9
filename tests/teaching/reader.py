"""Reads a displayed statement back into CVXPY, from its LaTeX and the values of its symbols alone.

A symbol is known only from the line that defines it on. Everything is a matrix, and a vector is a column.
"""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp._display.duality import Duality
from svmqp.kernels import Kernel, Linear
from tests.references import root

WORDS = [r"\lVert", r"\rVert", r"\lvert", r"\rvert", r"\langle", r"\rangle", r"\mathbf{1}", r"\mathbf{I}"]
WORDS += [r"^\top", r"\tfrac", r"\frac", r"\sqrt", r"\sum_i", r"\sum_{ij}", r"\max", r"\log", r"\exp", "^*"]
WORDS += [r"\le", r"\ge", r"\succeq", r"\in", r"\cdot", r"\circ", "_i", "_{ij}", "_+", "[i]", "{:}"]
WORDS += [rf"\operatorname{{{name}}}" for name in ("tr", "sum", "huber", r"sum\_largest")]
WORDS += [*"(){}[];,+-=/^"]
NORMS = {"": 2, "_1": 1, r"_\infty": "inf", "_*": "nuc", r"_{\mathrm{op}}": "op"}
NUMBER = r"(?:[\d.]+ \\times )?10\^\{-?\d+\}|\d[\d.]*"
PATTERNS = [r"\\rVert(?:_\{[\d.]+\}|_1|_\\infty|_\*|_\{\\mathrm\{op\}\})?", r"\\sup_\{u[^ ]*\}", NUMBER]
PATTERNS += [r"\\mathbf\{1\}_\{[^}]+\}"]
PATTERNS += [r"\\text\{; [^}]*\}", r"\\text\{\w+\}(?:\{\\_\}\\text\{\w+\})*(?=\()"]
RELATIONS = r"\le", r"\ge", "=", r"\succeq", r"\in"
ENDS = {*"+-)}];,", "", r"\rvert", r"\rangle", *RELATIONS}
GRAM = re.compile(
    r"\(?(.+?)\)?_\{ij\} = (?:(.+)_i .+_j\\, )?(?:(.+)\(x_i, x_j\)|x_i\^\\top x_j)"
    r" \\text\{ over the rows of \} \[?(.+?)\]?"
)
SYMBOL = re.compile(r"(.+?) (?:=|\\in|\\text\{ (?:has|lists) )")


@dataclass
class Value:
    """`tag` remembers what CVXPY must see whole: a transpose, a square, a ratio, a logarithm or ones."""

    x: Any
    tag: tuple = ("",)
    is_entry: bool = False

    def __post_init__(self):
        if self.x is not None and not self.x.variables():
            self.x = matrix(self.x.value)


def matrix(value):
    value = value.toarray() if sp.issparse(value) else value
    if not isinstance(value, cp.Expression):
        value = cp.Constant(np.asarray(value, float))
    return value if value.ndim == 2 else cp.reshape(value, (value.size, 1), order="F")


def both(a, b):
    shape = np.broadcast_shapes(a.shape, b.shape)
    return [x if x.shape == shape else cp.multiply(np.ones(shape), x) for x in (a, b)]


def optima(primal, values=None):
    """Of the printed primal and the printed dual. `values` replace those of some symbols."""
    stated, duality = primal.statement(), Duality(primal)
    dual = duality.dual()
    return [Program(each, duality, values or {}).solved() for each in (stated, dual)]


class Program:
    """Only shapes, and the values of the data, come from `duality`."""

    def __init__(self, statement, duality, values):
        primal, self.statement = duality.primal, statement
        self.values, self.constraints = primal.values | values, []
        self.shapes = {each.text: each.shape for each in (*primal.variables, *duality.multipliers)}
        self.names = {"y": self.values["y"]} if primal.by_entry else {}
        self.identities, self.features, self.trees = {}, {}, {}
        for formula in (primal.objective, *(each.excess for each in primal.constraints)):
            self.find_identities(formula)
        for w, f in primal.functions.items():
            self.features[f.symbol] = self.coordinates(f)
            for features, points in f.points.items():
                self.values[features.text] = self.features[f.symbol][points.text]
                self.shapes[w.text] = self.values[features.text].shape[1], w.shape[1]
        self.names |= {name: cp.Variable(self.shapes[name]) for name in statement.variables}
        for line in statement.definitions:
            self.define(line)

    def find_identities(self, formula):
        """The size of each I, which a reader takes from what stands beside it."""
        for term in formula.terms:
            for how in term.maps:
                if "[" in how.kind:
                    self.identities[how.by.text] = how.source["{:}" in how.kind]
            for argument in term.leaf.args:
                self.find_identities(argument)

    def coordinates(self, f):
        kernel, sets = self.values[f._K], {each.text: self.values[each.text] for each in f.points.values()}
        if isinstance(kernel, Linear):
            return sets
        every = np.vstack([*sets.values()])
        parts = np.split(root(kernel(every, every)), np.cumsum([*map(len, sets.values())]))
        return dict(zip(sets, parts, strict=False))

    def define(self, line):
        if match := GRAM.fullmatch(line):
            points = np.vstack([self.names[each] for each in match[4].split(r";\, ")])
            labels = match[2] and self.names[match[2].strip("()")]
            gram = self.names[match[3]](points, points) if match[3] else points @ points.T
            self.names[match[1]] = gram if labels is None else np.outer(labels, labels) * gram
        elif match := re.fullmatch(
            r"(\S+)\(x\) = (?:\\langle )?(\S+?)(?:,|\^\\top) .*?(?: \+ ([^ ]+?))?(\\text.*)?", line
        ):
            w0 = self.names[match[3]].T if match[3] else matrix(0)
            scores = {
                x: sum(both(Phi @ self.names[match[2]], w0)) for x, Phi in self.features[match[1]].items()
            }
            self.names |= {f"{match[1]}({x})": each for x, each in scores.items()}
            self.names |= {f"{match[1]}({x.lower()}_i)": each for x, each in scores.items()}
        elif match := re.fullmatch(r"(\S+)\(x, z\) = .*", line):
            self.names[match[1]] = self.values[match[1]]
            assert isinstance(self.names[match[1]], Kernel)
        elif match := re.fullmatch(r"(\S*(?:\\mathcal\{[AK]\})\S*?)(?:\(u|\\ \\text\{is CVXPY).*", line):
            self.trees[match[1]] = self.values[match[1]]
        elif match := re.fullmatch(r"(v\S*) = (.*)", line):
            self.names[match[1]] = Reader(match[2], self).until("")[0].x
        elif line.startswith("C_i ="):
            self.names["C"] = self.values["C"]
        elif (match := SYMBOL.match(line)) and self.values.get(match[1]) is not None:
            self.names[match[1]] = self.values[match[1]]

    def solved(self):
        objective = Reader(self.statement.objective, self).until("")[0].x
        for line in self.statement.constraints:
            self.constraints += Reader(line.partition(r" \quad (")[0], self).comparisons()
        sense = cp.Minimize if self.statement.sense == "minimise" else cp.Maximize
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return cp.Problem(sense(objective), self.constraints).solve(solver=cp.CLARABEL)


class Reader:
    def __init__(self, formula, program, names=None):
        self.program, self.names = program, program.names | (names or {})
        dummies = (
            re.findall(r"u(?:_\{\d+\})?_\{\d\}|\(u_\{\d+\}\)_\{\d\}", formula) if r"\sup" in formula else []
        )
        words = sorted([*WORDS, *self.names, *program.trees, *dummies], key=len, reverse=True)
        pattern = "|".join([*PATTERNS, *map(re.escape, words)])
        formula = re.sub(r"\\[, ]", " ", formula)
        assert not re.sub(pattern, "", formula).strip(), f"undefined symbols in {formula}"
        self.tokens = [*re.findall(pattern, formula), ""]

    def take(self, *wanted):
        return self.tokens.pop(0) if self.tokens[0] in wanted else None

    def until(self, *ends):
        value, end = self.sum(), self.take(*ends)
        assert end is not None, self.tokens
        return value, end

    def listed(self, *ends):
        values, end = [], ","
        while end in (",", ";"):
            value, last = self.until(",", ";", *ends)
            values, separator, end = [*values, value], end, last
        return values, separator

    def comparisons(self):
        if r"\in" in self.tokens:
            return self.membership()
        (left, relation), found = self.until(*RELATIONS), []
        while relation:
            right, following = self.until(*RELATIONS, "")
            gap = cp.sum([each * sign for each, sign in zip(both(left.x, right.x), (1, -1), strict=True)])
            if relation == r"\succeq":
                found += [gap == gap.T, gap >> 0]
            else:
                found.append(gap == 0 if relation == "=" else gap <= 0 if relation == r"\le" else gap >= 0)
            left, relation = right, following
        return found

    def membership(self):
        self.take("(")
        parts, tree = [each.x for each in self.listed(")")[0]], self.program.trees[self.tokens[1]]
        parts = [cp.reshape(x, like.shape, order="F") for x, like in zip(parts, tree.args, strict=True)]
        return [tree._dual_cone(*parts) if self.tokens[2] else type(tree)(*parts, *tree.get_data()[:-1])]

    def sum(self):
        is_negative, value = self.take("-"), self.product()
        value = Value(-value.x, is_entry=value.is_entry) if is_negative else value
        while sign := self.take("+", "-"):
            other = self.product()
            a, b = both(value.x, other.x)
            tag = ("ones",) if value.tag[0] == other.tag[0] == "ones" else ("",)
            value = Value(a + b if sign == "+" else a - b, tag, value.is_entry or other.is_entry)
        return value

    def product(self):
        factors = []
        while self.tokens[0] not in ENDS and not self.tokens[0].startswith((r"\rVert", r"\text{;")):
            if self.take(r"\sum_i", r"\sum_{ij}"):
                factors.append(Value(matrix(cp.sum(self.product().x))))
            elif self.take("/"):
                return Value(None, ("ratio", multiplied(factors), self.power()))
            elif self.take(r"\circ"):
                factors[-1] = Value(cp.multiply(*both(factors[-1].x, self.power().x)))
            elif not self.take(r"\cdot"):
                factors.append(self.power())
        return multiplied(factors)

    def power(self):
        value = self.atom()
        while mark := self.take(r"^\top", "^", "_i", "_{ij}", "_+", "[i]", "["):
            if mark == r"^\top":
                value = Value(value.x.T, ("ones T",) if value.tag[0] == "ones" else ("T", value))
            elif mark == "^":
                value = raised(value, number(self.atom()))
            elif mark == "_+":
                value = Value(cp.pos(value.x), is_entry=value.is_entry)
            elif mark == "[":
                is_columns = self.take("{:}") and self.take(",")
                value = Value(value.x[:, self.key()[0]] if is_columns else value.x[self.key()[0], :])
            else:
                value = Value(value.x, ("rows",) if mark == "[i]" else ("",), mark != "[i]")
        return value

    def key(self):
        words = [self.tokens.pop(0) for _ in range(self.tokens.index("]") + 1)][:-1]
        if words[0] in self.names:
            return self.names[words[0]], words[0]
        return np.arange(int(words[0]), int(words[-1]) + (len(words) == 1)), "".join(words)

    def atom(self):
        token = self.tokens.pop(0)
        if token in self.names:
            return Value(matrix(self.names[token]), is_entry=token.endswith("_i)"))
        if token in ("(", "{"):
            return self.until(")", "}")[0]
        if token == "[":
            values, separator = self.listed("]")
            if len(values) == 1:
                return self.take("_i") and Value(values[0].x)
            return Value((cp.vstack if separator == ";" else cp.hstack)([each.x for each in values]))
        if token in (r"\tfrac", r"\frac"):
            return quotient(self.atom(), self.atom())
        if token == r"\sqrt":
            return raised(self.atom(), 0.5)
        if token == r"\lVert":
            return self.norm(self.sum(), self.tokens.pop(0).removeprefix(r"\rVert"))
        if token == r"\lvert":
            value = self.until(r"\rvert")[0]
            return Value(cp.abs(value.x), is_entry=value.is_entry)
        if token == r"\langle":
            return Value(matrix(cp.sum(cp.multiply(*both(*(each.x for each in self.listed(r"\rangle")[0]))))))
        if token == r"\mathbf{1}":
            return Value(matrix(1), ("ones",))
        if token.startswith(r"\mathbf{1}_"):
            return Value(matrix(np.ones([*map(int, re.findall(r"\d+", token[12:]))])))
        if token == r"\mathbf{I}":
            indices, text = self.take("[") and self.key()
            return Value(matrix(np.eye(self.program.identities[text])[indices]))
        if token == r"\log":
            return logarithm(self.power() if self.tokens[0] != "(" else self.atom())
        if token in self.program.trees:
            return self.operator(self.program.trees[token])
        if token.startswith(r"\sup"):
            return self.supremum(token[6:-1])
        if token.startswith(r"\text"):
            return self.named_atom(token)
        if token[0] == "\\":
            return self.take("(") and function(token, self.listed(")")[0])
        return Value(
            matrix(float(re.sub(r"(?: \\times )?10\^\{(.*)\}", r"e\1", "1" * (token[:3] == "10^") + token)))
        )

    def norm(self, value, subscript):
        p = NORMS.get(subscript) or float(subscript[2:-1])
        if value.tag[0] == "rows":
            columns = value.x.shape[1]
            rows = cp.vstack([cp.norm(row, p) for row in value.x]) if p not in (1, 2, "inf") else None
            return Value(
                matrix(cp.norm(value.x, p, axis=1) if rows is None or columns == 1 else rows), is_entry=True
            )
        x = value.x if p in ("nuc", "op") else cp.vec(value.x, order="F")
        return Value(
            matrix(cp.sigma_max(x) if p == "op" else cp.norm(x, p)), ("norm", x) if p == 2 else ("",)
        )

    def operator(self, tree):
        is_adjoint, x = self.take("^*"), self.atom().x
        ((place, source),) = [pair for pair in enumerate(tree.args) if pair[1].variables()]
        others = [each.value if k != place else None for k, each in enumerate(tree.args)]
        units = [each.reshape(source.shape, order="F") for each in np.eye(source.size)]
        columns = [tree.numeric([*others[:place], unit, *others[place + 1 :]]) for unit in units]
        A = np.column_stack([np.ravel(matrix(each).value, order="F") for each in columns])
        A, like = (A.T, source) if is_adjoint else (A, tree)
        x = cp.vec(x, order="F") if x.size == A.shape[1] else x[0, 0] * np.ones(A.shape[1])
        return Value(cp.reshape(A @ x, matrix(np.zeros(like.shape)).shape, order="F"))

    def named_atom(self, token):
        name = "".join(re.findall(r"(?<=\{)\w+|_", token))
        trees = [each for each in self.program.values.values() if type(each).__name__.startswith(name)]
        args = []
        while self.take("(", ","):
            x = self.sum().x
            tree = next(each for each in trees if each.args[len(args)].size == x.size)
            args.append(cp.reshape(x, tree.args[len(args)].shape, order="F"))
        del self.tokens[: self.tokens.index(")") + 1]
        return Value(matrix(tree.copy(args)))

    def supremum(self, u):
        """sup (Σ⟨mₖ, uₖ⟩ − c·f(u)) is the support function of f's epigraph at (m, −c)."""
        tree, slopes = self.program.values[u], []
        varying = [place for place, each in enumerate(tree.args) if each.variables()]
        depth, end = 0, 0
        while not end or depth:
            depth, end = depth + (self.tokens[end] == "(") - (self.tokens[end] == ")"), end + 1
        body, self.tokens = self.tokens[1 : end - 1], self.tokens[end:]
        start = next(
            k for k, each in enumerate(body) if re.match(r"\\text\{\w", each) and each not in self.names
        )
        stop = body.index(")", start) + 1
        body[start:stop] = ["epigraph"]
        # The body is linear in u and in f's value, so its slopes are its values at unit vectors.
        stem = f"({u})" if "_" in u else u
        sizes = {
            f"{stem}_{{{place + 1}}}": matrix(np.zeros(tree.args[place].shape)).shape for place in varying
        }
        sizes["epigraph"] = matrix(np.zeros(tree.shape)).shape
        counts = [int(np.prod(shape)) for shape in sizes.values()]
        for unit in np.eye(sum(counts)):
            parts = zip(sizes.items(), np.split(unit, np.cumsum(counts)), strict=False)
            reader = Reader(
                "", self.program, {name: x.reshape(shape, order="F") for (name, shape), x in parts}
            )
            reader.tokens = [*body, ""]
            slopes.append(reader.until("")[0].x[0])
        point = cp.Variable(sum(counts))
        pieces = [point[a:b] for a, b in zip(np.cumsum([0, *counts]), np.cumsum(counts), strict=False)]
        args = list(tree.args)
        for place, piece in zip(varying, pieces, strict=False):
            args[place] = cp.reshape(piece, args[place].shape, order="F")
        value = cp.vec(tree.copy(args), order="F")
        epigraph = value <= pieces[-1] if value.is_convex() else value >= pieces[-1]
        return Value(matrix(cp.suppfunc(point, [epigraph])(cp.hstack(slopes))))


def function(name, args):
    first, is_entry = args[0], any(each.is_entry for each in args)
    axis = 1 if first.tag[0] == "rows" else None
    if name == r"\exp":
        return Value(cp.exp(first.x), ("exp", first.x, axis), is_entry)
    if name == r"\operatorname{sum}":
        return Value(None, ("sum exp", *first.tag[1:]), bool(first.tag[2]))
    if name == r"\operatorname{tr}":
        return first
    if name == r"\operatorname{huber}":
        return Value(cp.huber(first.x, args[1].x.value.item()) / 2, is_entry=is_entry)
    if name == r"\operatorname{sum\_largest}":
        return Value(matrix(cp.sum_largest(first.x, args[1].x.value.item(), axis=axis)), is_entry=bool(axis))
    assert name == r"\max"
    if len(args) == 1:
        return Value(matrix(cp.max(first.x, axis=axis)), is_entry=bool(axis))
    return Value(cp.maximum(*(each.x for each in args)), is_entry=is_entry)


def logarithm(value):
    if value.tag[0] == "sum exp":
        return Value(matrix(cp.log_sum_exp(value.tag[1], axis=value.tag[2])), is_entry=value.is_entry)
    top, bottom = value.tag[1:] if value.tag[0] == "ratio" else (value, Value(matrix(1)))
    if isinstance(power := top.x.args[-1] if top.x.args else None, cp.exp):  # log(1 + exp(x))
        return Value(cp.logistic(power.args[0]), is_entry=top.is_entry)
    return Value(cp.log(top.x) - cp.log(bottom.x), ("log", top.x, bottom.x), top.is_entry)


def raised(value, p):
    kind = value.tag[0]
    if value.x.is_constant():
        return Value(matrix(value.x.value**p), is_entry=value.is_entry)
    if kind == "square" and p == 0.5:
        return Value(matrix(cp.norm(cp.vec(value.tag[1], order="F"))))
    if kind == "norm" and p == 2:
        return Value(matrix(cp.sum_squares(value.tag[1])), ("square", value.tag[1]))
    return Value(cp.power(value.x, p), ("power", value.x, p), value.is_entry)


def number(value):
    return (quotient(*value.tag[1:]) if value.tag[0] == "ratio" else value).x.value.item()


def quotient(top, bottom):
    if not (top.x.variables() and bottom.x.variables()):
        return multiplied([raised(bottom, -1), top])
    if top.tag[0] == "square":
        return Value(matrix(cp.quad_over_lin(top.tag[1], bottom.x)))
    assert top.tag[::2] == ("power", 2)
    pairs = zip(*(cp.vec(x, order="F") for x in both(top.tag[1], bottom.x)), strict=True)
    return Value(matrix(cp.hstack([cp.quad_over_lin(*pair) for pair in pairs])), is_entry=True)


def multiplied(factors):
    """From the right. Entries side by side, as in a sum over i, are multiplied entry by entry."""
    for place, each in enumerate(factors[:-2]):
        if each.tag[0] == "T" and each.x.variables() and factors[-1].x.variables():  # xᵀ M x
            M = multiplied(factors[place + 1 : -1]).x.value
            assert str(each.tag[1].x) == str(factors[-1].x)
            x = root(M).T @ both(factors[-1].x, matrix(np.zeros(len(M))))[0]
            return multiplied([*factors[:place], Value(matrix(cp.sum_squares(x)), ("square", x))])
    if len(factors) > 2 and factors[-1].tag[0] in ("ones T", "T") and not factors[-1].x.variables():
        return multiplied([multiplied(factors[:-1]), factors[-1]])
    value = factors[-1]
    for factor in reversed(factors[:-1]):
        value = product(factor, value)
    return value


def product(a, b):
    is_entry = a.is_entry or b.is_entry
    if a.tag[0] == "ones T":
        return Value(cp.sum(b.x, axis=0, keepdims=True))
    if b.tag[0] == "ones":  # a matrix's row sums, or a number in every entry
        return Value(cp.sum(a.x, axis=1, keepdims=True) @ b.x, b.tag if a.x.size == 1 else ("",))
    if a.x.variables() and b.x.variables():  # x log(x/c)
        assert b.tag[0] == "log" and str(a.x) == str(b.tag[1])
        return Value(cp.rel_entr(*both(*b.tag[1:])), is_entry=True)
    if is_entry or 1 in (a.x.size, b.x.size):
        is_scaled = b.tag[0] == "square" and a.x.size == 1 and a.x.value >= 0
        tag = ("square", a.x.value.item() ** 0.5 * b.tag[1]) if is_scaled else ("",)
        return Value(cp.multiply(*both(a.x, b.x)), tag, is_entry)
    return Value(a.x @ b.x)
