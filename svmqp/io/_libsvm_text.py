"""LIBSVM's `label index:value ...` lines, as flat arrays.

A block of plain lines is parsed by NumPy. Any other block goes through the line-by-line parser,
which defines the format and words the errors.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse, starmap
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Array, Matrix
from svmqp._process import own_warnings
from svmqp.io._files import Fault, blocks_of, format_number, shown
from svmqp.io._limits import LARGEST_INDEX

_LABEL = LARGEST_INDEX + 1  # a label is read as one more pair, with this index
_ENTRY = "u4,f8"
_COMMENT = re.compile(r"#.*")
_QUERY = re.compile(r"qid(?<=\S[ \t]qid):\d+(?!\S)")
_PADDING = re.compile(r"(?<=[0-9d])[ \t]*+:[ \t]*")  # Fortran's fixed widths give `3: .75`
_QUERY_TOKEN = re.compile(r"qid:\d+")
_PAIR = re.compile(r"\+?0*([1-9][0-9]*|0):(.*)")


class ParsedRows(NamedTuple):
    lines: Array  # the line of each row
    labels: Array  # NaN where a row has none
    counts: Array  # of pairs in each row
    indices: Array  # as written
    values: Array

    def line_of(self, entry: int | np.integer) -> int:
        return self.lines.repeat(self.counts)[entry]

    def width(self, base: int) -> int:
        return max(int(self.indices.max(initial=0)) + 1 - base, 1)

    def matrix(self, base: int, width: int) -> Matrix:
        """The rows as canonical CSR."""
        # scikit-learn's estimators take only 32-bit indices.
        kind = sp.get_index_dtype(maxval=len(self.values))
        starts = np.cumsum(np.append(0, self.counts), dtype=kind)
        return sp.csr_array((self.values, self.indices - base, starts), shape=(len(self.counts), width))


def parse_rows(text: bytes, first_line: int = 1) -> ParsedRows:
    """Every row, with its indices in rising order."""
    parts = starmap(_parse_block, blocks_of(text or b"\n", first_line))
    return ParsedRows(*map(np.concatenate, zip(*parts, strict=True)))


def _parse_block(first_line: int, text: str) -> ParsedRows:
    text = _COMMENT.sub("", text)
    lines = first_line + np.flatnonzero([bool(row.strip()) for row in text.split("\n")])
    entries = _parse_plain(text) if text.isascii() and ":" in text else None
    if entries is None:
        entries = np.fromiter(_parse_by_line(first_line, text), _ENTRY)
    is_pair = entries["f0"] < _LABEL
    labels = entries["f1"][~is_pair]
    indices = entries["f0"][is_pair].view("i4")
    values = entries["f1"][is_pair]
    counts = np.diff(np.flatnonzero(~is_pair), append=len(entries)) - 1
    keys = np.repeat(lines << 32, counts) + indices
    order = keys.argsort(kind="stable")  # which takes one pass if they are in order
    for entry in order[1:][np.diff(keys[order]) == 0]:
        raise Fault(f"index {indices[entry]} is repeated. Keep one value.", keys[entry] >> 32)
    return ParsedRows(lines, labels, counts, indices[order], values[order])


def format_pairs(X: Matrix, row: int, base: int) -> str:
    """One row of a CSR matrix as ` index:value` pairs, with every digit."""
    part = slice(*X.indptr[row : row + 2])
    pairs = zip(X.indices[part].tolist(), X.data[part].tolist(), strict=True)
    return "".join(f" {column + base}:{format_number(value)}" for column, value in pairs)


def parse_number(token: str, what: str, line: int) -> float:
    with suppress(ValueError):
        if "_" not in token and math.isfinite(number := float(token.replace("−", "-"))):
            return number
    cure = " The format takes one number there, with a decimal point." if "," in token else ""
    raise Fault(f"{what} is {shown(token)}, which is not a finite number.{cure}", line)


def _parse_by_line(first_line: int, text: str) -> Iterator[tuple[int, float]]:
    for line, content in enumerate(_PADDING.sub(":", text).split("\n"), first_line):
        if tokens := content.split():
            yield _LABEL, math.nan if ":" in tokens[0] else parse_number(tokens.pop(0), "the label", line)
        for token in filterfalse(_QUERY_TOKEN.fullmatch, tokens):
            if not (pair := _PAIR.fullmatch(token)):
                raise Fault(f"{shown(token)} is not index:value, with a whole index of 0 or more.", line)
            if float(index := pair[1]) > LARGEST_INDEX:
                raise Fault(f"the index {shown(index)} is above the limit of {LARGEST_INDEX:,}.", line)
            yield int(index), parse_number(pair[2], f"the value of index {index}", line)


def _parse_plain(text: str) -> Array | None:
    """The entries, or None unless every line is blank or a label with well-formed pairs."""
    rows = list(filter(None, map(str.strip, _QUERY.sub("", text).split("\n"))))
    try:
        with own_warnings("error"):  # of an index such as 2.5, NumPy before 2.3 only warns
            entries = np.loadtxt(f" {_LABEL}:".join(["", *rows]).split(), _ENTRY, delimiter=":", ndmin=1)
    except ValueError:
        return None
    return (
        entries if (entries["f0"] >= _LABEL).sum() == len(rows) and np.isfinite(entries["f1"]).all() else None
    )
