"""LaTeX helpers. Each formula is written once, in LaTeX, and `plain` reads it out for a terminal."""

from __future__ import annotations

import re
from html.entities import entitydefs
from typing import Any

# These leave \text{…}, because renderers disagree about escapes inside it.
_SPECIALS = {char: "\\" + char for char in "_%&#${}"} | {
    "\\": r"\backslash",
    "^": r"\hat{\ }",
    "~": r"\sim",
    "<": "<",
    ">": ">",
}
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega "
    "Gamma Delta Theta Lambda Xi Phi Psi Omega"
)
GREEK = {name: entitydefs[name] for name in _GREEK_NAMES.split()}
_SPECIALS |= {letter: f"\\{name}{{}}" for name, letter in GREEK.items()} | {"−": "-{}"}  # pdfLaTeX lacks them
_LETTERS = {spelling: f"\\{name}" for name, letter in GREEK.items() for spelling in (name, letter)}
_LETTERS |= dict.fromkeys(["eps", "epsilon", "ε"], r"\varepsilon") | {"lam": r"\lambda"}
_SYMBOLS = GREEK | {
    "varepsilon": "ε", "ell": "ℓ", "circ": "∘", "pm": "±", "oslash": "⊘", "succeq": "⪰",
    "sum": "Σ", "top": "ᵀ", "le": "≤", "ge": "≥", "in": "∈", "cdot": "·", "times": "×", "infty": "∞",
    "lVert": "‖", "rVert": "‖", "lvert": "|", "rvert": "|", "langle": "⟨", "rangle": "⟩", "dots": "…",
    "partial": "∂", "nabla": "∇", "perp": "⊥", "Rightarrow": "⇒", "quad": "  ",
}  # fmt: skip
_PRIVATE = 0xF0000  # the start of a plane that Unicode leaves unassigned
_ENCLOSED = re.compile(
    r"\\text\{[^{}]*\}|\\[{}]|"  # the user's own brackets, which need not match
    r"([(\[{]|\\l[Vv]ert|\\langle)(?:(?![(\[{]|\\l[Vv]ert|\\langle|\\\}).)*?([)\]}]|\\r[Vv]ert|\\rangle)"
)
_LOOSE = {"##": r" [-+] |^-|\\sum|\\circ", "###": r"[- ]|frac|sqrt|top"}  # marks of a sum, and of a product
_GROUP = r"\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*)\}"  # braces, with more inside
_LOWERED = str.maketrans("0123456789ij+-", "₀₁₂₃₄₅₆₇₈₉ᵢⱼ₊₋", ",")
_RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


def text(words: object) -> str:
    """Any text, a user's label included, as it may stand in a formula."""
    pieces = re.split(f"([{re.escape(''.join(_SPECIALS))}])", " ".join(str(words).split()))
    return "".join(
        f"{{{_SPECIALS[piece]}}}" if piece in _SPECIALS else rf"\text{{{piece}}}" for piece in pieces if piece
    )


def symbol(name: str) -> str:
    """A letter or a Greek name, also with a number or `_star` after it, is a symbol. Any other is text."""
    match = re.fullmatch(r"([^\W\d_]+)(?:_?([0-9]+)|(_star))?", name)
    if not match or not (match[1] in _LETTERS or re.fullmatch("[A-Za-z]", match[1])):
        return f"{{{text(name)}}}"
    return _LETTERS.get(match[1], match[1]) + (f"_{{{match[2]}}}" if match[2] else "^*" if match[3] else "")


def bracketed(formula: str, slot: str, script: str = "") -> str:
    """In brackets if it binds too loosely for this slot of a template, or already has the ^ or _ to come."""
    if slot not in _LOOSE:
        return formula
    outline = formula
    while _ENCLOSED.search(outline):
        outline = _ENCLOSED.sub("", outline)
    return f"({formula})" if re.search(_LOOSE[slot], outline) or script in set(outline) else formula


def subscripted(formula: str, index: str | None) -> str:
    return f"{bracketed(formula, '###', '_')}_{index}" if index else formula


def number(value: float) -> str:
    return scientific(f"{value:z.6g}")


def size(shape: tuple[int, ...]) -> str:
    return rf"{shape[0]} \times {shape[1]}" if shape[1] > 1 else str(shape[0])


def scientific(formula: str) -> str:
    """The formula with every 1e-05 written as a power of ten."""

    def power(match: re.Match[str]) -> str:
        factor = "" if match[1] == "1" else rf"{match[1]} \times "
        return rf"{factor}10^{{{int(match[2])}}}"

    return re.sub(r"(\d[\d.]*)e([-+]\d+)", power, formula)


def aligned(lines: list[tuple[str, str]]) -> str:
    """Lines of a right-aligned lead and a left-aligned body."""
    body = " \\\\\n".join(rf"{lead} \quad & {rest}" if lead else f"& {rest}" for lead, rest in lines)
    return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"


def in_columns(lines: list[tuple[str, str]]) -> str:
    """The same for a terminal."""
    width = max(len(plain(lead)) for lead, _ in lines)
    return "\n".join(f"  {plain(lead).rjust(width)}  {plain(rest)}" for lead, rest in lines)


def plain(formula: str) -> str:
    """One of our own formulas in Unicode. It knows only the commands that we use."""
    for pattern, replacement in _READINGS:
        formula = re.sub(pattern, replacement, formula)
    return formula


def _hidden(match: re.Match[str]) -> str:
    """Text waits in private characters, so that nothing takes it for a formula."""
    words = _UNESCAPED.get(match[0], match[1])
    return "".join(chr(ord(char) + _PRIVATE) if char.isascii() else char for char in words)


# In order. A fraction or a root may stand inside another, so those come twice.
_NESTED = (
    (rf"\\t?frac{_GROUP}{_GROUP}", lambda match: f"{bracketed(match[1], '##')}/{bracketed(match[2], '###')}"),
    (rf"\\sqrt{_GROUP}", lambda match: f"√{bracketed(match[1], '###')}"),
)
_UNESCAPED = {f"{{{escape}}}": char for char, escape in _SPECIALS.items()}
_READINGS: list[tuple[str, Any]] = [
    (r" (?=\\text\{ )|(?<= \}) ", ""),  # the text has these spaces already
    ("|".join([r"\\text\{([^{}]*)\}", *map(re.escape, _UNESCAPED)]), _hidden),
    (r"\\underset\{(.*)\}\{(.*)\}", r"\2 over \1"),
    (r"\\tfrac\{1\}\{2\}", "½"),
    (r"\^(\\top|\*)", r"\1"),
    (r"\\mathbb\{R\}", "ℝ"),
    (r"\\(?:mathrm|mathcal|mathbf|operatorname|left|right|[Bb]ig)\b", ""),
    *_NESTED,
    *_NESTED,
    (r"\\(lVert|lvert|langle|partial|pm) ", r"\\\1{}"),
    (r" (?=\\(rVert|rvert|rangle))", ""),
    (r"\\[,;! ]\s*", " "),
    (r"\\([A-Za-z]+|_)", lambda match: _SYMBOLS.get(match[1], match[1])),
    (r"_(\{([\dij]+|i,j)\}|[-+\dij])", lambda match: match[1].translate(_LOWERED)),
    (r"\^(\{-?\d+\}|\d)", lambda match: match[1].translate(_RAISED)),
    (r"(\^|_(?=\{\d+ ))\{([^{}]*)\}", r"\1(\2)"),
    ("[{}]|_(?=∞)", ""),
    (" - ", " − "),
    ("ᵀ (?![−+=≤≥⪰])", "ᵀ"),
    ("[\U000f0000-\U000f007f]", lambda match: chr(ord(match[0]) - _PRIVATE)),
]


def shortened(parts: list[str], most: int, dots: str = r"\dots") -> list[str]:
    return parts if len(parts) <= most else [*parts[:most], dots]
