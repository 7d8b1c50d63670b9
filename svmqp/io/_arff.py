"""Weka's ARFF files, dense or sparse. Each value has the type that its attribute declares."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from svmqp.io._files import Fault, shown
from svmqp.io._table import DataTable, check_cells

# As in Weka, commas and spaces only part the tokens, and % starts a comment anywhere outside quotes.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_INDEX = re.compile(r"\d{1,10}")


def arff_table(text: bytes) -> DataTable:
    rows = _tokens(text)
    names: list[str] = []
    codes: dict[int, dict[str, int]] = {}  # for each attribute that is not numeric, its values' numbers
    nominal = set()
    line = 0
    for line, (keyword, *rest) in rows:
        j = len(names)
        match keyword.lower(), *map(str.lower, rest):
            case ("@data",) if names:
                break
            case "@relation", *_:
                continue
            case "@attribute", _, "{", _, *_, "}":
                nominal.add(j)
                codes[j] = dict(zip(dict.fromkeys(map(_unquoted, rest[2:-1])), count()))
            case "@attribute", _, "string" | "date", *_:
                codes[j] = {"": 0}
            case "@attribute", _, "numeric" | "real" | "integer", *_:
                pass
            case _:
                cure = "Declare a numeric, nominal, string or date attribute, or start the @data."
                raise Fault(f"this is not a line of an ARFF header. {cure}", line)
        names.append(_unquoted(rest[0]))

    def number(j: int, token: str) -> float:
        if token == "?":
            return np.nan
        value = _unquoted(token)
        try:
            if j in codes:
                return codes[j][value] if j in nominal else codes[j].setdefault(value, len(codes[j]))
            return float(value)
        except (KeyError, ValueError):
            kind = "among its declared values" if j in nominal else "numerical"
            raise Fault(
                f"column {shown(names[j])} holds {shown(value)}, which is not {kind}.", line
            ) from None

    width = len(names)
    most_rows = text.count(b"\n") + 1 - line
    check_cells(most_rows * width)
    # What a sparse row leaves out is 0, which for a nominal attribute is its first value.
    cells = np.zeros((width, most_rows))
    lines: list[int] = []
    for line, tokens in rows:
        places: Sequence[int] = range(width)
        if tokens[0] + tokens[-1] == "{}":
            places = [int(index) if _INDEX.fullmatch(index) else -1 for index in tokens[1:-1:2]]
            tokens = tokens[2:-1:2]
        if (
            len(tokens) != len(places)
            or "{" in tokens
            or len({j for j in places if 0 <= j < width}) < len(places)
        ):
            raise Fault(
                f"an ARFF row needs {width} values, or {{index value, ...}} with distinct indices below "
                "that, and no weight. Correct it, and quote values that hold spaces.",
                line,
            )
        cells[places, len(lines)] = list(map(number, places, tokens))
        lines.append(line)
    if not lines:
        raise Fault("there are no rows of data below an @data line.")
    columns = list(cells[:, : len(lines)])
    for j, known in codes.items():
        columns[j] = np.array([*known, ""], object)[np.nan_to_num(columns[j], nan=-1).astype(int)]
    return DataTable(names, columns, np.array(lines), np.zeros(len(lines), bool), "plain", nominal=nominal)


def _tokens(text: bytes) -> Iterator[tuple[int, list[str]]]:
    for line, content in enumerate(io.BytesIO(text), 1):
        if tokens := [token for token in _TOKEN.findall(content.decode()) if token[0] != "%"]:
            yield line, tokens


def _unquoted(token: str) -> str:
    if token[0] + token[-1] not in ("''", '""'):
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
