"""The container of our model format: an uncompressed ZIP of one JSON document and raw arrays.

Nothing is compressed and every array is read once, so the memory for loading is bounded by the file's size.
"""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp._inputs import as_matrix
from svmqp._linalg.arrays import Array
from svmqp.io._files import Fault, replacing
from svmqp.io._limits import LARGEST_INDEX
from svmqp.io._vocabulary import build_kernel, describe_kernel, require
from svmqp.kernels import Kernel

FORMAT = "svmqp-model"
VERSION = 3
_TYPES = {"float64": "<f8", "int64": "<i8"}
_CSR_PARTS = "data", "indices", "indptr"


def write_archive(document: dict[str, Any], path: Path) -> None:
    """The document may hold arrays, kernels and dataclasses."""

    def store(name: str, contents: bytes | str) -> None:
        archive.writestr(zipfile.ZipInfo(name), contents)  # with no date, equal models give equal files

    def encoded(value: Any) -> Any:
        if isinstance(value, Kernel):
            return describe_kernel(value)
        if isinstance(value, np.generic):
            return value.item()
        if sp.issparse(value):
            value = as_matrix(value, empty=True)
            return {"type": "csr", "shape": value.shape} | {part: getattr(value, part) for part in _CSR_PARTS}
        if not isinstance(value, np.ndarray):
            return vars(value)
        kind = "int64" if value.dtype.kind in "iu" else "float64"
        name = f"array{len(archive.filelist)}"
        store(name, value.astype(_TYPES[kind], copy=False).tobytes())
        return {"type": kind, "shape": value.shape, "member": name}

    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        store("model.json", json.dumps(document, indent=1, allow_nan=False, default=encoded))


def read_archive(data: bytes) -> Any:
    """The document, with its arrays and kernels. Anything amiss raises one of the errors in `DAMAGE`."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.infolist()
    if any(each.compress_type for each in members) or sum(each.compress_size for each in members) > len(data):
        raise ValueError("its members are compressed, or claim more bytes than the file has")
    unread = dict(archive.NameToInfo)
    text = archive.read(unread.pop("model.json"))
    plain = json.loads(text)
    require(plain["format"] == FORMAT and is_within(plain["version"], 1, LARGEST_INDEX), "format or version")
    if plain["version"] > VERSION:
        raise Fault(
            f"the model has format version {plain['version']}, and this svmqp reads up to {VERSION}. "
            "Upgrade svmqp."
        )

    def decoded(entry: dict[str, Any]) -> Any:
        if "name" in entry:
            return build_kernel(**entry)
        if "shape" not in entry:
            return entry
        kind = entry["type"]
        shape = tuple(entry["shape"])
        require(all(is_within(size, 0, LARGEST_INDEX + 1) for size in shape), "size of an array")
        if kind != "csr":
            values = np.frombuffer(archive.read(unread.pop(entry["member"])), _TYPES[kind])
            require(np.isfinite(values).all(), entry["member"])
            return values.reshape(shape).astype(kind)
        values, indices, starts = (entry[part] for part in _CSR_PARTS)
        check_numbers(values, None)
        check_indices(indices, shape[1])
        check_indices(starts, len(values) + 1)
        matrix = sp.csr_array((values, indices, starts), shape)
        is_whole = (np.diff(starts) >= 0).all() and starts[-1] == len(values)
        require(is_whole and matrix.has_canonical_format, "sparse matrix")
        return matrix

    return json.loads(text, object_hook=decoded)


def is_within(value: Any, lowest: int, highest: int) -> bool:
    return type(value) is int and lowest <= value <= highest


def check_numbers(values: Any, *shape: int | None, may_be_sparse: bool = False) -> None:
    """Floats of this shape, in which None stands for any size."""
    fits = all(wanted in (None, size) for wanted, size in zip(shape, values.shape, strict=True))
    require(fits and values.dtype == float and (may_be_sparse or not sp.issparse(values)), "array of numbers")


def check_indices(values: Array, below: int) -> None:
    is_list = values.ndim == 1 and values.dtype == np.int64
    require(is_list and ((values >= 0) & (values < below)).all(), "array of indices")
