"""A problem, formulation or program on the page: its statement, its numbers, and the user's own names."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from svmqp._display import latex, statements
from svmqp._display.duality import Duality
from svmqp._display.expressions import written
from svmqp._display.reading import Reading
from svmqp._display.statements import LatexProgram, Notation, kind_of, parameters
from svmqp._display.vocabulary import is_formulation, own
from svmqp.kernels import Kernel, Linear
from svmqp.losses import Custom, Hinge
from svmqp.penalties import Ridge


class Page(NamedTuple):
    """`words` hold the user's text, and so never pass for LaTeX."""

    heading: str
    statement: LatexProgram | None
    numbers: list[str]
    words: list[tuple[str, str]]

    def latex(self) -> str:
        lines = [
            ("", latex.text(self.heading)),
            *(self.statement.lines(typeset=True) if self.statement else []),
        ]
        lines += [("", latex.scientific(formula)) for formula in self.numbers]
        lines += [(latex.text(lead), latex.text(words)) for lead, words in self.words]
        return f"$\\displaystyle {latex.aligned(lines)}$"

    def text(self) -> str:
        lines = self.statement.lines(typeset=False) if self.statement else []
        lines += [("", latex.plain(each)) for each in self.numbers]
        return f"{self.heading}\n{in_columns(lines + self.words)}"


def title(source: Any) -> str:
    if is_formulation(source):
        return "Formulation"
    if source._kind != "soft" or (type(source.loss) is Hinge and isinstance(source.penalty, Ridge)):
        return kind_of(source).title
    return f"{type(source.loss).__name__} loss with {type(source.penalty).__name__} penalty"


def page(source: Any, name: str | None = None, form: Any = None) -> Page:
    """Of a problem or formulation, or of its program of this name and this form."""
    heading, is_written = f"{title(source)}, {name} form" if name else title(source), is_formulation(source)
    has_own_parts = is_written or bool(source._constraints) or isinstance(source.loss, Custom)
    words = []
    if name == "dual":
        duality = dual_of(form)
        statement = duality.dual()
        given = [group for group in duality.groups if group.is_given and group.symbol in statement.variables]
        owners = [rf"{each.symbol} \text{{ is the multiplier of }} {latex.text(each.name)}" for each in given]
        statement = replace(statement, definitions=statement.definitions + owners)
    elif not (is_written or kind_of(source).primal or (name and is_quadratic(form))):
        return Page(
            heading,
            None,
            numbers(source),
            ([] if name else [("stated by", "primal(problem)")]) + _words(source),
        )
    elif name == "primal" and has_own_parts and not is_written and is_quadratic(form):
        statement = with_slacks(form).primal()
    else:
        statement = stated(source, form, in_span=name == "representer")
        if not is_written and source._constraints:
            words.append(("also subject to", ", ".join(name for name, _ in source._constraints)))
        if name == "representer" and not is_written and form.space.gram.size > len(source.y):
            words.append(("points", "G and β also cover the points at which the constraints read f"))
    return Page(heading, statement, numbers(source), words + _words(source))


def stated(source: Any, form: Any, *, in_span: bool = False) -> LatexProgram:
    """In the words in which it was asked."""
    if is_formulation(source):
        return written(source, in_span=in_span)
    if kind_of(source).primal is None:
        duality = with_slacks(form)
        statement, weights = duality.primal(), duality.unknowns[0]
        if not in_span:
            return statement
        beta, (w, *others) = duality.symbols.new(r"\beta"), statement.variables
        span = rf"{w} = [{'; '.join(weights.features)}]^\top {beta}"
        return replace(statement, variables=[beta, *others], definitions=[span, *statement.definitions])
    return statements.representer(source) if in_span else statements.primal(source)


def with_slacks(form: Any) -> Duality:
    return Duality(Reading(form).with_slacks().name_multipliers())


def dual_of(form: Any) -> Duality:
    reading, source = Reading(form).name_multipliers(), form.source
    is_plain = not (reading.is_written or source._constraints or isinstance(source.loss, Custom))
    margins = [group for group in reading.groups if len(group.terms) > 1 and not group.bounded]
    return Duality(reading, by_entry=is_plain and len(margins) == 1)


def is_quadratic(form: Any) -> bool:
    terms = form.stated.terms
    return not form.cones and not (terms.logistic & (terms.limit > 0)).any()


def in_columns(lines: list[tuple[str, str]]) -> str:
    width = max(len(lead) for lead, _ in lines)
    return "\n".join(f"  {lead.rjust(width)}  {rest}" for lead, rest in lines)


def numbers(source: Any) -> list[str]:
    """The kernels, and the values of a problem's symbols."""
    formulas = [f"{K}(x, z) = {kernel._latex}" for K, kernel in _kernels(source) if _has_formula(kernel)]
    if is_formulation(source):
        return formulas
    values = [f"{symbol} = {value:.6g}" for symbol, value in parameters(source).items()]
    if Notation(source).is_weighted and (cost := kind_of(source).cost):
        values.insert(0, rf"C_i = {f'{source.C:.6g}' if cost == 'C' else cost} \cdot \mathrm{{weight}}_i")
    if source._kind == "one_class":
        values.append(r"w_0 = -\rho")
    return [*formulas, r",\quad ".join([*values, rf"i = 1, \dots, {len(source.y)}"])]


def _kernels(source: Any) -> list[tuple[str, Kernel]]:
    if is_formulation(source):
        return [(own("K", each, source._functions), each.kernel) for each in source._functions]
    return [("K", source.kernel)]


def _has_formula(kernel: Kernel) -> bool:
    return not isinstance(kernel, Linear) and kernel._latex != Kernel()._latex


def _words(source: Any) -> list[tuple[str, str]]:
    lines = [("kernel", repr(kernel)) for _, kernel in _kernels(source) if kernel._latex == Kernel()._latex]
    if is_formulation(source):
        return lines
    if source.classes is not None and source.classes.tolist() != [-1, 1]:
        lines.append(("labels", "{} is −1, {} is +1".format(*source.classes.tolist())))
    if names := source.feature_names:
        more = f" and {len(names) - 4} more" if len(names) > 4 else ""
        lines.append(("features", ", ".join(names[:4]) + more))
    return lines
