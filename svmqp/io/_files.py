"""Opening files: compression, encodings, bounded lines, atomic writes, and errors that say where."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from svmqp.errors import InputError, _cure, _message_of
from svmqp.io._limits import LONGEST_LINE

PathLike: TypeAlias = str | os.PathLike[str]
Block: TypeAlias = tuple[int, str]  # the number of its first line, and whole lines

_BLOCK_SIZE = 1 << 18  # small enough for the parser's arrays to stay in the processor's cache
_BY_SUFFIX: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_BY_MAGIC: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ\x00": lzma}
_BY_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Fault(Exception):
    """Something wrong in the file at hand. `naming` turns it into an InputError."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@contextmanager
def naming(path: PathLike) -> Iterator[Path]:
    """Report whatever goes wrong with a file as an InputError that names it."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"A file's path is needed, but {shown(path)} was given.")
    try:
        yield Path(os.path.expanduser(path))
    except Fault as fault:
        place = "" if fault.line is None else f", line {fault.line}"
        raise InputError(f"{path}{place}: " + _message_of(fault)) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"the file is damaged or cut short ({error})"
        raise InputError(f"{path}: {reason}.") from error


def shown(value: object) -> str:
    """A value from a file, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def plain_suffix(path: Path) -> str:
    """The suffix that names the contents: ".csv" for data.csv.gz."""
    return (Path(path.stem) if path.suffix.lower() in _BY_SUFFIX else path).suffix.lower()


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A binary stream with `peek`, decompressed if its first bytes call for that."""
    with ExitStack() as stack:
        stream = stack.enter_context(path.open("rb"))
        head = stream.peek(6)
        for magic, module in _BY_MAGIC.items():
            if head.startswith(magic):
                stream = stack.enter_context(module.open(stream, "rb"))
        yield stream


def text_blocks(stream: Any, encoding: str | None = None) -> Iterator[Block]:
    """The text in blocks of whole lines, with every kind of line end turned into a newline.

    With no encoding given or marked, bytes that are not UTF-8 come through as surrogates.
    """
    head = stream.peek(512)[:512]
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Fault("this is a workbook or an archive, not text. Save the sheet as CSV, or unpack it.")
    encoding = encoding or _evident_encoding(head)
    try:
        "".encode(encoding or "utf-8")  # unlike a look-up, this refuses codecs that are not for text
    except (LookupError, TypeError):
        raise InputError(
            _cure("encoding") + f" must be a name such as 'cp1252', but it is {encoding!r}."
        ) from None
    errors = "strict" if encoding else "surrogateescape"
    bytes_decoder = codecs.getincrementaldecoder(encoding or "utf-8")(errors)
    decoder = io.IncrementalNewlineDecoder(bytes_decoder, translate=True)
    line, unfinished, is_last = 1, "", False
    while not is_last:
        raw = stream.read(max(_BLOCK_SIZE, len(unfinished)))
        is_last = not raw
        try:
            text = unfinished + decoder.decode(raw, is_last)
        except UnicodeError as error:
            line += raw[: getattr(error, "start", 0)].count(b"\n")
            raise Fault(
                f"the text is not valid {encoding}. Pass the right " + _cure("encoding") + ".", line
            ) from None
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise Fault("this is binary data, not text.", line)
        if len(text) > LONGEST_LINE and text.find("\n", 0, LONGEST_LINE + 1) < 0:
            raise Fault(f"the line is longer than the limit of {LONGEST_LINE:,} characters.", line)
        end = len(text) if is_last else text.rfind("\n") + 1
        text, unfinished = text[:end], text[end:]
        if text:
            yield line, text.replace("\ufeff", "")  # joined files have byte-order marks inside too
            line += text.count("\n")


def _evident_encoding(head: bytes) -> str | None:
    for mark, encoding in _BY_MARK.items():
        if head.startswith(mark):
            return encoding
    # Digits in UTF-16 have a zero in every other byte.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


@contextmanager
def replacing(path: Path) -> Iterator[Any]:
    """A binary stream whose contents take the place of `path` only once they are complete."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        buffer = io.BytesIO()  # ZIP needs true positions, and /dev/null only pretends to have them
        yield buffer
        path.write_bytes(buffer.getbuffer())
        return
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".svmqp-{secrets.token_hex(8)}.tmp")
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
    with replacing(path) as stream, ExitStack() as stack:
        yield codecs.getwriter("utf-8")(stack.enter_context(module.open(stream, "wb")) if module else stream)
