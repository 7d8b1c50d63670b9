"""The symbols that a problem or a formulation brings with it, for its numbers and its functions."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from svmqp._display import latex
from svmqp._display.statements import HALF, kind_of, parameters
from svmqp._display.symbols import PRICES, Known, Symbols
from svmqp._linalg.arrays import dense
from svmqp.losses import Huber, Quantile


def is_formulation(source: Any) -> bool:
    return hasattr(source, "_functions")


def trees_of(formulation: Any) -> list[tuple[str, Any]]:
    """Each constraint, with its name."""
    given = formulation._constraints
    return [(name, each) for name, some in given for each in (some if isinstance(some, tuple) else [some])]


def know_problem(symbols: Symbols, problem: Any) -> None:
    kind, loss = kind_of(problem), problem.loss
    for symbol, value in parameters(problem).items():
        symbols.new(symbol, value=value)
        if symbol in ("B", r"\varepsilon"):
            symbols.known.append(Known(symbol, value, ("level",)))
    if np.ptp(problem.y):
        symbols.new_vector(problem.y, "y", definition="")
    if not kind.cost:
        return
    factors: list[tuple[str, float, tuple[str, ...]]] = [("", 1.0, PRICES)]
    if isinstance(loss, Huber):
        factors.insert(0, (r"\delta", loss.delta, ("upper", "lower")))
    if isinstance(loss, Quantile):
        factors[:0] = [(r"\tau", loss.tau, ("upper",)), (r"(1 - \tau)", 1 - loss.tau, ("lower",))]
    is_weighted = (problem._weights != 1).any()
    if kind.price is not None:
        scalar = kind.weighted_price if is_weighted and kind.weighted_price else kind.price[0]
        symbols.known.append(Known(scalar, kind.price[1](problem), ("cost",)))
    if is_weighted:
        symbols.new_vector(problem._costs, "C", definition="")
        symbols.known += [Known(text, k * problem._costs, roles, "C") for text, k, roles in factors]
    else:
        symbols.known += [
            Known(f"{kind.cost} {text}".strip(), k * problem.C, roles) for text, k, roles in factors
        ]
        symbols.unit = symbols.known[-1] if kind.cost == "C" else None


def know_formulation(symbols: Symbols, formulation: Any) -> dict[int, str]:
    """Returns the symbol of each parameter, by its id."""
    constraints, names, prices = [each for _, each in trees_of(formulation)], {}, []
    for trees, outermost in ([formulation.objective], PRICES), (constraints, ("given",)):
        for each, roles in (pair for tree in trees for pair in _parameters(tree, outermost)):
            value: Any = None if each.value is None else dense(each.value)
            if each.id not in names:
                wanted = latex.symbol(each.name()) if each.name() != f"param{each.id}" else "p"
                if value is not None and each.ndim == 1:
                    names[each.id] = symbols.new_vector(value, wanted)
                else:
                    told = f"@ = {latex.number(value)}" if value is not None and not each.ndim else ""
                    names[each.id] = symbols.new(wanted, value=value, definition=told)
            if not each.ndim and value:
                symbols.known.append(Known(names[each.id], float(value), roles))
                if roles is PRICES and value > 0:
                    prices.append((names[each.id], float(value)))
        arrays = (each.value for tree in trees for each in tree.constants() if not each.parameters())
        symbols.unnamed += [
            np.ravel(each) for each in arrays if isinstance(each, np.ndarray) and each.size in each.shape
        ]
    count = next((f._first.shape[0] for f in formulation._functions if f._first is not None), 1)
    if count > 1:
        n, prices = symbols.new("n", value=count, definition=f"@ = {count}"), list(dict.fromkeys(prices))
        pairs = [(f"{p} {q}", a * b) for (p, a), (q, b) in combinations(prices, 2)]
        products = [(rf"\tfrac{{1}}{{{n}}}", 1 / count), *pairs]
        for p, a in prices:
            products += [(rf"\tfrac{{{p}}}{{{n}}}", a / count), (rf"\tfrac{{1}}{{{p} {n}}}", 1 / (a * count))]
        products += [(f"{p} {n}", a * count) for p, a in pairs + prices]
        products = [(text, value) for text, value in products if value != 1]
        symbols.known += [Known(text, value, PRICES) for text, value in products]
        # A square's weight is doubled by its gradient, and once more in the dual.
        multiples = ((HALF, 0.5), ("2", 2), ("4", 4))
        symbols.known += [Known(f"{k} {p}", m * a, ("curvature",)) for p, a in prices for k, m in multiples]
        symbols.known.append(Known(n, count, ("level",)))
    return names


def _parameters(tree: Any, roles: tuple[str, ...]) -> Iterator[tuple[Any, tuple[str, ...]]]:
    """Each with its roles. Inside a loss it is no price, but a level such as ε."""
    if not tree.args:
        yield from ((each, roles) for each in tree.parameters())
    elif roles is PRICES and tree.variables() and not tree.is_atom_affine():
        roles = ("given",)
    for argument in tree.args:
        yield from _parameters(argument, roles)


def own(symbol: str, function: Any, functions: Any) -> str:
    """With its function's name, where there are several."""
    if len(functions) == 1:
        return symbol
    stem, _, index = symbol.partition("_")
    return f"{stem}_{{{index + ',' if index else ''}{latex.symbol(function._name)}}}"


def variable_names(name: str, size: int) -> tuple[str, ...]:
    """The symbols to try for a variable. One that the user did not name gets a usual letter."""
    return usual_names(size) if is_nameless(name) else (latex.symbol(name),)


def is_nameless(name: str) -> bool:
    """Whether CVXPY made it up."""
    return name.startswith("var") and name[3:].isdigit()


def usual_names(size: int) -> tuple[str, ...]:
    return (r"\xi", r"\xi^*") if size > 1 else ("u",)
