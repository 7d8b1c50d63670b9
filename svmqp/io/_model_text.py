"""What LIBSVM's and LIBLINEAR's model files share: the header, integer labels and linear weights."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import EPS, Array, dense, take_columns
from svmqp._model import FAITHFUL, Model, Weights
from svmqp.errors import InputError
from svmqp.io._files import Fault, blocks_of, shown, text_of
from svmqp.io._libsvm_text import parse_number
from svmqp.io._limits import LARGEST_INDEX, MOST_CLASSES
from svmqp.kernels import Kernel, Linear
from svmqp.kernels._base import Scaled

_KEYWORDS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"),
    *("probA", "probB", "prob_density_marks", "solver_type", "nr_feature", "bias"),
}


class ModelText(dict[str, tuple[int, str]]):
    """The line number and the text of each keyword in the header. `body` has the lines below it."""

    def __init__(self, contents: bytes) -> None:
        self.body = _lines(contents)
        for line, text in self.body:
            keyword, *rest = text.split(None, 1) or [""]
            if keyword in _KEYWORDS.difference(self):
                self[keyword] = line, "".join(rest).strip()
            elif keyword and not self:
                break
            elif keyword in ("SV", "w"):
                self.end = line
                return
            elif keyword:
                raise Fault(f"the keyword {shown(keyword)} is unknown or repeated.", line)
        if self:
            raise Fault("the model is cut short in its header.")
        raise Fault("this is not a model file of svmqp, LIBSVM or LIBLINEAR.")

    def __missing__(self, keyword: str) -> tuple[int, str]:
        raise Fault(f"the model has no {keyword} line.")

    def word(self, keyword: str, choices: Collection[str]) -> str:
        line, text = self[keyword]
        if text not in choices:
            raise Fault(f"{keyword} is {shown(text)}, but must be one of {', '.join(choices)}.", line)
        return text

    def numbers(self, keyword: str, count: int) -> Array:
        line, text = self[keyword]
        return np.array(_numbers(text.split(), count, keyword, line))

    def integers(self, keyword: str, count: int, lowest: int, highest: int) -> Array:
        values = self.numbers(keyword, count)
        if (values != np.rint(values).clip(lowest, highest)).any():
            raise Fault(
                f"{keyword} must be whole, and within the limits {lowest:,} and {highest:,}.",
                self[keyword][0],
            )
        return values.astype(np.int64)

    def integer(self, keyword: str, lowest: int, highest: int) -> int:
        return self.integers(keyword, 1, lowest, highest).item()

    def class_count(self, is_classifier: bool) -> int:
        return self.integer("nr_class", 1, MOST_CLASSES) if is_classifier else self.integer("nr_class", 2, 2)

    def classes(self, count: int) -> tuple[Array, Array]:
        """The sorted classes, and the position among them of each label of the file."""
        labels = self.integers("label", count, -LARGEST_INDEX - 1, LARGEST_INDEX)
        classes, order = np.unique(labels, return_inverse=True)
        if len(classes) < count:
            raise Fault("a label is repeated.", self["label"][0])
        return classes, order

    def table(self, rows: int, columns: int, *, has_points: bool) -> tuple[Array, str]:
        """The numbers that start each line of the body, and the rest as LIBSVM text with the label 0."""
        numbers = []
        points = []
        for line, text in self.body:
            if tokens := text.split(None, columns if has_points else -1):
                numbers.append(
                    _numbers(tokens[:columns] if has_points else tokens, columns, "the line", line)
                )
            points.append(" ".join(["0", *tokens[columns:]]) if tokens else "")
        if len(numbers) != rows:
            raise Fault(f"the header promises {rows:,} lines below it, but {len(numbers):,} follow.")
        return np.reshape(numbers, (rows, columns)), "\n".join(points)


def _numbers(tokens: list[str], count: int, what: str, line: int) -> list[float]:
    if len(tokens) != count:
        raise Fault(f"{what} should have {count:,} values, but has {len(tokens):,}.", line)
    return [parse_number(token, f"a value of {what}", line) for token in tokens]


def _lines(contents: bytes) -> Iterator[tuple[int, str]]:
    for first, text in blocks_of(contents):
        *whole, rest = text.split("\n")
        yield from enumerate(whole, first)
        if rest.strip():  # it may have lost digits, and nothing else would show that
            raise Fault(
                "the last line has no end, so the file may be cut short. If it is whole, add a newline.",
                first + len(whole),
            )


def inexpressible(tool: str, reason: str) -> InputError:
    return InputError(
        f"This model cannot be saved for {tool}: {reason}. The format 'svmqp' has no such limit."
    )


def line_of(*words: str | float) -> str:
    return " ".join(map(text_of, words))


def label_line(model: Any, tool: str) -> str:
    labels = model.classes[model._order].tolist()
    if not all(isinstance(x, int | float) and x == int(x) and abs(x) <= LARGEST_INDEX for x in labels):
        raise inexpressible(tool, f"its labels must be 32-bit integers, but they are {shown(labels)}")
    return line_of("label", *labels)


def unscaled(kernel: Kernel, factor: float = 1.0) -> tuple[Kernel, float]:
    """K and c, for the kernel c · K."""
    return unscaled(kernel.kernel, factor * kernel.factor) if isinstance(kernel, Scaled) else (kernel, factor)


def linear_form(model: Model) -> tuple[Array, Array, Array] | None:
    """Columns, weights and intercepts with scores = X[:, columns] @ weights + intercepts, on raw rows."""
    (kernel, factor) = unscaled(model.kernel)
    terms = model._terms
    scaling = model._scaling
    if type(kernel) is not Linear:
        return None
    if not isinstance(terms, Weights):
        centres = sp.csr_array(terms.centres)
        columns = np.unique(centres.indices)
        w = factor * dense(take_columns(centres, columns).T @ terms.coefficients)
    elif terms.columns is None:
        columns = np.arange(len(terms.w))
        w = np.sqrt(factor) * terms.w
    else:
        columns = terms.columns
        w = terms.w
    if scaling is None:
        return columns, w, model._intercepts
    unit = np.abs(w).sum() if model.classes is None else 1.0  # the range of f on scaled rows, or the margin
    w = w * scaling.factors_of(columns)[:, None]
    if scaling.shift is None:
        return columns, w, model._intercepts
    if EPS * (np.abs(scaling.shift[columns]) @ np.abs(w)).max() > FAITHFUL * unit:
        raise inexpressible(
            "LIBSVM or LIBLINEAR",
            "its features are so far from zero that the scores would lose their digits without the scaling. "
            "Centre the files themselves",
        )
    return columns, w, model._intercepts - scaling.shift[columns] @ w
