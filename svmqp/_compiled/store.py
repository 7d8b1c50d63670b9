"""Compiled code on disk. A file is used only if it is whole, and was made from today's sources."""

from __future__ import annotations

import hashlib
import inspect
import pickle
import sys
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from svmqp._watch import announce

_PACKAGE = Path(__file__).parents[1]
# All that compiled code calls, or takes constants from.
_SOURCES = (
    "_linalg/arrays.py",
    "_compiled/*.py",
    "_methods/conditions.py",
    "_methods/plain_smo.py",
    "_methods/kernel/*.py",
    "_methods/linear/*.py",
)
_SEAL_BYTES = 32


class Store:
    """One file for each signature and processor: a seal, and then the pickled code."""

    def __init__(self, function: Callable[..., Any], folder: str, dumps: Callable[[Any], bytes]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._folder, self._dumps = Path(folder), dumps
        self._stamp = _stamp() + Path(inspect.getfile(function)).read_bytes()

    def load(self, key: Any) -> Any:
        path = self._path(key)
        content = path.read_bytes() if path.exists() else b""
        if content[:_SEAL_BYTES] == self._seal(path, code := content[_SEAL_BYTES:]):
            return pickle.loads(code)
        announce("compiling the engines, which happens once")
        return None

    def save(self, key: Any, data: Any) -> None:
        path, code = self._path(key), self._dumps(data)
        draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(self._seal(path, code) + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        signature, processor, *_ = key
        variant = f"{[str(kind) for kind in signature]} {processor} {sys.implementation.cache_tag}"
        return self._folder / f"{self._name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc"

    def _seal(self, path: Path, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + path.name.encode() + code).digest()


@cache
def _stamp() -> bytes:
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__} {np.__version__}".encode())
    for pattern in _SOURCES:
        for path in sorted(_PACKAGE.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.digest()
