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
_SPELLINGS = {"eps": "epsilon", "lam": "lambda"} | {letter: name for name, letter in GREEK.items()}
_SYMBOLS = GREEK | {
    "varepsilon": "ε", "ell": "ℓ", "circ": "∘", "pm": "±", "oslash": "⊘", "succeq": "⪰",
    "sum": "Σ", "top": "ᵀ", "le": "≤", "ge": "≥", "in": "∈", "cdot": "·", "times": "×", "infty": "∞",
    "lVert": "‖", "rVert": "‖", "lvert": "|", "rvert": "|", "langle": "⟨", "rangle": "⟩", "dots": "…",
    "partial": "∂", "nabla": "∇", "perp": "⊥", "Rightarrow": "⇒", "quad": "  ", "left": "", "right": "",
    "Big": "", "big": "",
}  # fmt: skip
_PRIVATE = 0xF0000  # the start of a plane that Unicode leaves unassigned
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
    stem = _SPELLINGS.get(match[1], match[1]) if match else ""
    if not match or not (stem in GREEK or (len(stem) == 1 and stem.isascii())):
        words = text(name)
        return words if words.count("{") == 1 else f"{{{words}}}"
    stem = r"\varepsilon" if stem == "epsilon" else "\\" + stem if stem in GREEK else stem
    return stem + (f"_{{{match[2]}}}" if match[2] else "^*" if match[3] else "")


def number(value: float) -> str:
    return scientific(f"{value + 0.0:.6g}")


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


def plain(formula: str) -> str:
    """One of our own formulas in Unicode. It knows only the commands that we use."""
    kept: list[str] = []

    def keep(words: str) -> str:
        """Text waits behind a private character, so that nothing below takes it for a formula."""
        kept.append(words)
        return chr(_PRIVATE + len(kept) - 1)

    formula = re.sub(r" (?=\\text\{ )|(?<= \}) ", "", formula)  # the text has these spaces already
    escapes = {f"{{{escape}}}": char for char, escape in _SPECIALS.items()}
    pattern = "|".join([r"\\text\{([^{}]*)\}", *map(re.escape, escapes)])
    formula = re.sub(pattern, lambda match: keep(escapes.get(match[0], match[1])), formula)
    for pattern, replacement in _READINGS:
        formula = re.sub(pattern, replacement, formula)
    return formula.translate(dict(enumerate(kept, _PRIVATE)))


def _quotient(match: re.Match[str]) -> str:
    top, bottom = match.groups()
    top = f"({top})" if re.search(r" [-+] ", top) and top[0] != "(" else top
    return f"{top}/({bottom})" if " " in bottom else f"{top}/{bottom}"


# In order. A fraction or a root may stand inside another, so those come twice.
_NESTED = (
    (rf"\\t?frac{_GROUP}{_GROUP}", _quotient),
    (rf"\\sqrt{_GROUP}", lambda match: f"√({match[1]})" if " " in match[1] else f"√{match[1]}"),
)
_READINGS: list[tuple[str, Any]] = [
    (r"\\tfrac\{1\}\{2\}", "½"),
    (r"\^(\\top|\*)", r"\1"),
    (r"\\mathbb\{R\}", "ℝ"),
    (r"\\(?:mathrm|mathcal|mathbf|operatorname)(?=\{)", ""),
    *_NESTED,
    *_NESTED,
    (r"\\(lVert|lvert|langle|partial|pm) ", r"\\\1{}"),
    (r" (?=\\(rVert|rvert|rangle))", ""),
    (r"\\[,;! ]\s*", " "),
    (r"\\([A-Za-z]+|_)", lambda match: _SYMBOLS.get(match[1], match[1])),
    (r"_(\{([\dij]+|i,j)\}|[-+\dij])", lambda match: match[1].translate(_LOWERED)),
    (r"\^(\{-?\d+\}|\d)", lambda match: match[1].translate(_RAISED)),
    (r"\^\{([^{}]*)\}", r"^(\1)"),
    ("[{}]|_(?=∞)", ""),
    (" - ", " − "),
    ("ᵀ (?![−+=≤≥])", "ᵀ"),
]


def shortened(parts: list[str], most: int, dots: str = r"\dots") -> list[str]:
    return parts if len(parts) <= most else [*parts[:most], dots]
