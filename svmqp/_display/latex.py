"""LaTeX helpers. Each formula is written once, in LaTeX, and `plain` reads it out for a terminal."""

from __future__ import annotations

import re

# These leave \text{…}, because renderers disagree about escapes inside it.
_SPECIALS = {char: "\\" + char for char in "_%&#${}"} | {
    "\\": r"\backslash",
    "^": r"\hat{\ }",
    "~": r"\sim",
    "<": "<",
    ">": ">",
}
_SYMBOLS = {
    "alpha": "α", "beta": "β", "mu": "μ", "xi": "ξ", "phi": "φ", "Phi": "Φ", "varepsilon": "ε", "ell": "ℓ",
    "sum": "Σ", "top": "ᵀ", "le": "≤", "ge": "≥", "in": "∈", "cdot": "·", "times": "×", "infty": "∞",
    "lVert": "‖", "rVert": "‖", "lvert": "|", "rvert": "|", "langle": "⟨", "rangle": "⟩", "dots": "…",
    "partial": "∂", "nabla": "∇", "perp": "⊥", "Rightarrow": "⇒", "quad": "  ", "left": "", "right": "",
    "Big": "", "big": "",
}  # fmt: skip
_LOWERED = str.maketrans("0123456789ij", "₀₁₂₃₄₅₆₇₈₉ᵢⱼ", ",")
_RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


def text(words: object) -> str:
    """Any text, a user's label included, as it may stand in a formula."""
    pieces = re.split(f"([{re.escape(''.join(_SPECIALS))}])", " ".join(str(words).split()))
    return "".join(
        f"{{{_SPECIALS[piece]}}}" if piece in _SPECIALS else rf"\text{{{piece}}}" for piece in pieces if piece
    )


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
    formula = formula.replace(r"\tfrac{1}{2}", "½").replace(r"^\top", "ᵀ")
    formula = re.sub(r"\\(?:text|mathrm|mathcal|mathbf|operatorname)\{([^{}]*)\}", r"{\1}", formula)
    formula = re.sub(r"\\t?frac\{([^{}]*)\}\{([^{}]*)\}", _quotient, formula)
    formula = re.sub(r"\\(lVert|lvert|langle|partial) ", r"\\\1{}", formula)
    formula = re.sub(r" \\(rVert|rvert|rangle)", r"\\\1", formula)
    formula = re.sub(r"\\[,;! ]\s*", " ", formula)
    formula = re.sub(r"\\([A-Za-z]+)", lambda match: _SYMBOLS.get(match[1], match[1]), formula)
    formula = re.sub(r"_(?:\{([\dij,]+)\}|([\dij]))", lambda m: (m[1] or m[2]).translate(_LOWERED), formula)
    formula = re.sub(r"\^(?:\{(-?\d+)\}|(\d))", lambda m: (m[1] or m[2]).translate(_RAISED), formula)
    formula = re.sub(r"\^\{([^{}]*)\}", r"^(\1)", formula)
    return re.sub("[{}]", "", formula).replace(" - ", " − ").replace("ᵀ ", "ᵀ").replace("_∞", "∞")


def _quotient(match: re.Match[str]) -> str:
    return "/".join(f"({part})" if re.search(r" [-+] |^\d+ ?C", part) else part for part in match.groups())
