"""The container of our model format: an uncompressed ZIP of one JSON document and raw arrays.

Nothing is compressed and every array is read once, so the memory for loading is bounded by the file's size.
"""

from __future__ import annotations

import zipfile
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._linalg.arrays import Array, Matrix
from svmqp.io._limits import LARGEST_INDEX

_TYPES = {"float64": "<f8", "int64": "<i8"}


class Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def array(self, name: str, values: Matrix | None) -> dict[str, Any] | None:
        """Store an array, and return what stands for it in the document."""
        if values is None:
            return None
        if sp.issparse(values):
            values = sp.csr_array(values, dtype=float, copy=True)
            values.sum_duplicates()
            stored = {
                part: self.array(f"{name}.{part}", getattr(values, part))
                for part in ("data", "indices", "indptr")
            }
            return {"type": "csr", "shape": list(map(int, values.shape)), **stored}
        kind = "int64" if values.dtype.kind in "iu" else "float64"
        self.store(name, values.astype(_TYPES[kind], copy=False).tobytes())
        return {"type": kind, "shape": values.shape, "member": name}

    def store(self, name: str, contents: bytes | str) -> None:
        self._archive.writestr(zipfile.ZipInfo(name), contents)  # with no date, equal models give equal files


class Reader:
    """Raises ValueError, or whatever zipfile and json raise, for anything amiss."""

    def __init__(self, archive: zipfile.ZipFile, file_size: int) -> None:
        self._archive = archive
        self._unread = file_size

    def numbers(self, entry: dict[str, Any], *shape: int | None) -> Array:
        """Finite floats of the given shape, in which None stands for any size."""
        values = self._array(entry, "float64", shape)
        if not np.isfinite(values).all():
            raise ValueError(f"{entry['member']} is not finite")
        return values

    def indices(self, entry: dict[str, Any], length: int | None, below: int) -> Array:
        values = self._array(entry, "int64", (length,))
        if ((values < 0) | (values >= below)).any():
            raise ValueError(f"{entry['member']} is out of range")
        return values

    def columns(self, entry: dict[str, Any] | None, width: int | None) -> Array | None:
        if entry is None:
            return None
        columns = self.indices(entry, None, width or LARGEST_INDEX + 1)
        if (np.diff(columns) <= 0).any():
            raise ValueError(f"{entry['member']} does not rise")
        return columns

    def matrix(self, entry: dict[str, Any], rows: int | None, columns: int | None) -> Matrix:
        if entry["type"] != "csr":
            return self.numbers(entry, rows, columns)
        shape = _shape(entry, (rows, columns))
        data = self.numbers(entry["data"], None)
        indices = self.indices(entry["indices"], len(data), shape[1])
        starts = self.indices(entry["indptr"], shape[0] + 1, len(data) + 1)
        matrix = sp.csr_array((data, indices, starts), shape=shape)
        if (np.diff(starts) < 0).any() or starts[-1] != len(data) or not matrix.has_canonical_format:
            raise ValueError("the rows of a sparse matrix overlap, or their indices do not rise")
        return matrix

    def _array(self, entry: dict[str, Any], kind: str, shape: tuple[int | None, ...]) -> Array:
        if entry["type"] != kind:
            raise ValueError(f"an array that should be {kind} is not")
        declared = _shape(entry, shape)
        return np.frombuffer(self.member(entry["member"]), _TYPES[kind]).reshape(declared).astype(kind)

    def member(self, name: str) -> bytes:
        member = self._archive.getinfo(name)
        self._unread -= max(member.file_size, member.compress_size)
        if member.compress_type != zipfile.ZIP_STORED or self._unread < 0:
            raise ValueError(f"{name} is compressed, or claims more bytes than the file has")
        return self._archive.read(member)


def _shape(entry: dict[str, Any], expected: tuple[int | None, ...]) -> tuple[int, ...]:
    shape = tuple(entry["shape"])
    if not all(type(size) is int and 0 <= size <= LARGEST_INDEX + 1 for size in shape):
        raise ValueError(f"an array's size is not within the limit of {LARGEST_INDEX + 1:,}")
    if len(shape) != len(expected) or any(b not in (None, a) for a, b in zip(shape, expected, strict=True)):
        raise ValueError(f"an array has the shape {shape[:4]} where {expected} is needed")
    return shape
