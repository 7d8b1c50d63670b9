"""Opening files: compression, encodings, size limits, atomic writes, and errors that say where."""

from __future__ import annotations

import bz2
import codecs
import csv
import gzip
import io
import lzma
import os
import re
import shutil
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from svmqp._process import check_fits
from svmqp.errors import InputError, SvmqpWarning, _cure
from svmqp.io._limits import ANY_EXPANSION, LARGEST_FILE, LONGEST_LINE, MOST_EXPANSION

PathLike: TypeAlias = str | os.PathLike[str]

_BLOCK_SIZE = 1 << 18  # small enough for the parser's arrays to stay in the processor's cache
_COPIES = 3  # of a text while it is decoded
_BY_SUFFIX: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_BY_MAGIC: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip, b"BZh": bz2, b"\xfd7z": lzma}
_TELLING_BYTES = 1 << 23  # the first accent may come late
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_FORMULA = re.compile(r"'*[\s=+\-@＝＋－＠]")
# A damaged archive can hold anything in any place, and its readers let out whatever that causes.
DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError, SyntaxError),
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError),
)


@dataclass(eq=False)
class Fault(Exception):
    """Something wrong in the file at hand. `naming` turns it into an InputError."""

    message: str
    line: int | None = None


@contextmanager
def naming(path: PathLike) -> Iterator[Path]:
    """Report whatever goes wrong with a file as an InputError that names it."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"A file's path is needed, but {shown(path)} was given.")
    try:
        yield Path(os.path.expanduser(path))
    except Fault as fault:
        place = "" if fault.line is None else f", line {fault.line}"
        raise InputError(f"{path}{place}: {fault.message}") from None
    except csv.Error as error:
        raise InputError(
            f"{path}: a quotation mark is not closed, or a cell is too long ({error})."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"the file is damaged or cut short ({error})"
        raise InputError(f"{path}: {reason}.") from error


def shown(value: object) -> str:
    """A value from a file, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def warn(message: str) -> None:
    warnings.warn(SvmqpWarning(message), stacklevel=2)


def format_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def text_of(cell: str | float) -> str:
    return cell if isinstance(cell, str) else format_number(cell).replace("nan", "")


def as_text(text: str) -> str:
    """Text with an apostrophe before it if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def plain_suffix(path: Path) -> str:
    """The suffix that names the contents: ".csv" for data.csv.gz."""
    return (Path(path.stem) if path.suffix.lower() in _BY_SUFFIX else path).suffix.lower()


def contents(path: Path) -> bytes:
    """The file's bytes, unpacked if its first ones call for that, up to the limit for a file of its size."""
    size = path.stat().st_size
    pieces = []
    check_size(size, size)
    with path.open("rb") as raw:
        module = _BY_MAGIC.get(raw.peek()[:3])
        with module.open(raw) if module else raw as stream:
            while piece := stream.read(max(size, 1 << 22)):
                pieces.append(piece)
                check_size(sum(map(len, pieces)), size)
    return b"".join(pieces)


def check_size(expanded: int, stored: int) -> None:
    """A pipe has no stored size."""
    limit = min(max(MOST_EXPANSION * (stored or LARGEST_FILE), ANY_EXPANSION), LARGEST_FILE)
    if expanded > limit:
        cure = "Unpack it first." if limit < LARGEST_FILE else "Split it."
        raise Fault(f"the contents are larger than the limit of {limit:,} bytes for this file. {cure}")
    check_fits(_COPIES * expanded, "Reading this file", "Split it.")


def read_text(data: bytes, encoding: str | None = None) -> bytes:
    """The text in UTF-8, which pandas parses in place, with a newline for every kind of line end."""
    data, cure = data.rstrip(b"\x1a"), _cure("encoding")  # \x1a ends DOS files
    codec = encoding or _encoding_of(data)
    try:  # joined files have byte-order marks inside too
        data = data.decode(codec).replace("\ufeff", "").replace("\x1a", "").encode()
    except (LookupError, TypeError):
        raise InputError(f"{cure} must be a name such as 'cp1252', but it is {encoding!r}.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Fault(f"this is not valid {codec} text. If it is text, pass its {cure}.", line) from None
    if b"\0" in data:
        raise Fault("this is binary data, not text.", data.count(b"\n", 0, data.index(b"\0")) + 1)
    if not encoding and "1252" in codec:
        warn(f"The text is read as {codec}. If its letters look wrong, pass its {cure}.")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _encoding_of(data: bytes) -> str:
    if data.isascii() and b"\0" not in data:
        return "utf-8"
    import chardet

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=_TELLING_BYTES)["encoding"]
    return (found or "ascii").replace("ascii", "utf-8")


def spans_of(text: bytes, start: int, size: int) -> Iterator[slice]:
    """Whole lines, about `size` bytes at a time."""
    while start < len(text):
        yield slice(start, start := text.find(b"\n", start + size) + 1 or len(text))


def blocks_of(text: bytes, line: int = 1) -> Iterator[tuple[int, str]]:
    """Whole lines, after the number of the first."""
    for span in spans_of(text, 0, _BLOCK_SIZE):
        block = text[span]
        last = line + block.count(b"\n", 0, -1)
        if len(block) > LONGEST_LINE + _BLOCK_SIZE:
            raise Fault(f"the line is longer than the limit of {LONGEST_LINE:,} bytes.", last)
        yield line, block.decode()
        line = last + 1


@contextmanager
def replacing(path: Path) -> Iterator[Any]:
    """A binary stream whose contents take the place of `path` only once they are complete."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        buffer = io.BytesIO()  # ZIP needs true positions, and /dev/null only pretends to have them
        yield buffer
        path.write_bytes(buffer.getbuffer())
        return
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".svmqp-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_text(path: Path) -> Iterator[Any]:
    """As `replacing`, for UTF-8 text, compressed if the suffix asks for that."""
    module = _BY_SUFFIX.get(path.suffix.lower())
    with replacing(path) as raw, module.open(raw, "wb") if module else nullcontext(raw) as stream:
        yield codecs.getwriter("utf-8")(stream)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing_text(path) as stream:
        for line in lines:
            stream.write(f"{line}\n")
