"""Weka's ARFF files, dense or sparse, through liac-arff."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from svmqp.io._csv_header import SAMPLE_ROWS, Row
from svmqp.io._files import Fault
from svmqp.io._libsvm_text import format_number
from svmqp.io._limits import MOST_CELLS
from svmqp.io._record import ReadOptions
from svmqp.io._table import CsvTable, table_of

_START = re.compile(rb"(?:\s++|%[^\n]*+)*+@relation\s", re.IGNORECASE)
# liac-arff would cut an integer attribute's 1.5 down to 1, which Weka does not, and it knows no dates.
_TYPE = re.compile(
    r"""(@attribute +(?:'[^']*'|"[^"]*"|[^\s{]+)) *(?:(integer|real|numeric)\b.*|(date)\b.*|(\{.*))""",
    re.IGNORECASE,
)


def is_arff(text: bytes) -> bool:
    return bool(_START.match(text))


def arff_table(text: bytes, options: ReadOptions) -> CsvTable:
    import arff

    line = 0

    def lines() -> Iterator[str]:
        nonlocal line
        for raw in io.BytesIO(text):
            line, content = line + 1, raw.decode().strip()
            if content.startswith("@"):
                content = content.replace("\t", " ")
            if found := _TYPE.fullmatch(content):
                content = f"{found[1]} {'numeric' if found[2] else 'string' if found[3] else found[4]}"
            yield content

    try:
        document = arff.load(lines(), return_type=arff.DENSE_GEN)
        names = [name for name, _ in document["attributes"]]
        if len(names) * (text.count(b"\n") - line) > MOST_CELLS:  # sparse rows are filled out
            raise Fault(f"the table has more than the limit of {MOST_CELLS:,} cells. Use LIBSVM text.")
        rows = (Row(line, list(map(_text, values)), len(names)) for values in document["data"])
        top = list(islice(rows, SAMPLE_ROWS))
        table = table_of(Row(line, names, len(names)), top, rows)
    except arff.ArffException as error:
        reason = re.sub(r",? (?:at|in) line %d", "", error.message).rstrip(".")[:200]
        raise Fault(f"this is not valid ARFF ({reason}). Correct the line.", line or None) from None
    except (ValueError, IndexError, csv.Error) as error:
        raise Fault(f"this is not valid ARFF ({str(error)[:200]}). Correct the line.", line or None) from None
    table.nominal = [j for j, (_, kind) in enumerate(document["attributes"]) if isinstance(kind, list)]
    return table


def _text(value: Any) -> str:
    return "?" if value is None else format_number(value) if isinstance(value, float) else value.strip()
