"""LIBSVM's `label index:value ...` lines, as flat arrays.

A block of plain lines is parsed with array operations. Any other block goes through the line-by-line parser,
which defines the format and words the errors.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Array, Matrix
from svmqp.io._files import Block, Fault, shown
from svmqp.io._limits import LARGEST_INDEX

_COMMENT = re.compile(r"#[^\n]*")
_QUERY = re.compile(r"[ \t]qid:[0-9]+(?=\s)")
_PADDING = re.compile(r"(?<=[0-9d])[ \t]*+:[ \t]*")  # Fortran's fixed widths give `3: .75`
_SPACE, _NEWLINE, _COLON, _ZERO = b" \n:0"
_INDEX_DIGITS = len(str(LARGEST_INDEX))


class ParsedRows(NamedTuple):
    lines: Array  # the line of each row
    labels: Array  # NaN where a row has none
    counts: Array  # of pairs in each row
    indices: Array  # as written
    values: Array

    def line_of(self, entry: int | np.integer) -> int:
        return int(self.lines[np.searchsorted(np.cumsum(self.counts), entry, side="right")])

    def matrix(self, base: int, width: int) -> Matrix:
        """The rows as canonical CSR."""
        # scikit-learn's estimators take only 32-bit indices.
        kind = np.int32 if max(width, len(self.values)) <= LARGEST_INDEX else np.int64
        starts = np.concatenate([[0], np.cumsum(self.counts)]).astype(kind)
        columns = (self.indices - base).astype(kind, copy=False)
        return sp.csr_array((self.values, columns, starts), shape=(len(self.counts), width))


def parse_rows(blocks: Iterable[Block]) -> ParsedRows:
    """Every row, with its indices in rising order."""
    parts = [_parse_by_line(1, "")]
    for line, text in blocks:
        text = _COMMENT.sub("", text) if "#" in text else text
        parts.append(_in_order(_parse_plain(line, text) or _parse_by_line(line, _PADDING.sub(":", text))))
    return ParsedRows(*map(np.concatenate, zip(*parts, strict=True)))


def format_pairs(X: Matrix, row: int, base: int) -> str:
    """One row of a CSR matrix as ` index:value` pairs, with every digit."""
    part = slice(X.indptr[row], X.indptr[row + 1])
    pairs = zip(X.indices[part].tolist(), X.data[part].tolist(), strict=True)
    return "".join(f" {column + base}:{format_number(value)}" for column, value in pairs)


def format_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def parse_number(token: str, what: str, line: int) -> float:
    try:
        number = math.nan if "_" in token else float(token.replace("−", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        cure = " The format takes one number there, with a decimal point." if "," in token else ""
        raise Fault(f"{what} is {shown(token)}, which is not a finite number.{cure}", line)
    return number


def _parse_by_line(first_line: int, text: str) -> ParsedRows:
    lines, labels, counts, indices, values = [], [], [], [], []
    for line, content in enumerate(text.split("\n"), first_line):
        tokens = content.split()
        if not tokens:
            continue
        labels.append(math.nan if ":" in tokens[0] else parse_number(tokens.pop(0), "the label", line))
        pairs = [token for token in tokens if not (token.startswith("qid:") and token[4:].isdigit())]
        for pair in pairs:
            index, colon, value = pair.partition(":")
            if not (colon and index.isascii() and index.removeprefix("+").isdigit()):
                raise Fault(f"{shown(pair)} is not index:value, with a whole index of 0 or more.", line)
            index = index.lstrip("+0") or "0"
            if len(index) > _INDEX_DIGITS or int(index) > LARGEST_INDEX:
                raise Fault(f"the index {shown(index)} is above the limit of {LARGEST_INDEX:,}.", line)
            indices.append(int(index))
            values.append(parse_number(value, f"the value of index {index}", line))
        lines.append(line)
        counts.append(len(pairs))
    return ParsedRows(
        np.array(lines, np.int64),
        np.array(labels, float),
        np.array(counts, np.int64),
        np.array(indices, np.int32),
        np.array(values, float),
    )


def _parse_plain(first_line: int, text: str) -> ParsedRows | None:
    """The rows, or None unless every line is blank or a label with well-formed pairs."""
    if not text.isascii() or "_" in text:  # `float` refuses every other stray character
        return None
    raw = f"\n{_QUERY.sub('', text) if 'q' in text else text}\n".encode()
    characters = np.frombuffer(raw, np.uint8).copy()
    is_blank = characters <= _SPACE
    edges = np.flatnonzero(is_blank[1:] != is_blank[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]

    tokens_before = np.searchsorted(starts, np.flatnonzero(characters == _NEWLINE))
    tokens_in_line = np.diff(tokens_before)
    filled = np.flatnonzero(tokens_in_line)
    is_pair = np.ones(len(starts), bool)
    is_pair[tokens_before[filled]] = False
    colons = np.flatnonzero(characters == _COLON)
    if not len(colons) or len(colons) != len(starts) - len(filled):
        return None
    digits = colons - starts[is_pair]
    if digits.min() < 1 or digits.max() > _INDEX_DIGITS or (colons + 1 >= ends[is_pair]).any():
        return None

    # Indices are read and blanked out, which leaves one number for each token.
    indices = np.zeros(len(colons), np.int64)
    characters[colons] = _SPACE
    for place in range(digits.max()):
        positions = colons - (place + 1) * (digits > place)
        digit = (characters[positions] - _ZERO) * (digits > place)
        if digit.max() > 9:
            return None
        indices += digit * np.int64(10**place)
        characters[positions] = _SPACE
    try:
        numbers = np.array(characters.tobytes().split(), float)
    except ValueError:
        return None
    if indices.max() > LARGEST_INDEX or not np.isfinite(numbers).all():
        return None
    counts = tokens_in_line[filled] - 1
    return ParsedRows(
        first_line + filled, numbers[~is_pair], counts, indices.astype(np.int32), numbers[is_pair]
    )


def _in_order(rows: ParsedRows) -> ParsedRows:
    keys = np.repeat(np.arange(len(rows.counts)) << 32, rows.counts) + rows.indices
    if (keys[1:] > keys[:-1]).all():
        return rows
    order = np.argsort(keys)
    repeats = order[1:][np.diff(keys[order]) == 0]
    if len(repeats):
        raise Fault(
            f"index {rows.indices[repeats[0]]} is repeated. Keep one value.", rows.line_of(repeats[0])
        )
    return rows._replace(indices=rows.indices[order], values=rows.values[order])
