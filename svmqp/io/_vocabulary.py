"""Kernels and labels as JSON values, for our model format."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from svmqp._linalg.arrays import Array
from svmqp.errors import InputError
from svmqp.io._files import Fault, shown
from svmqp.io._limits import HIGHEST_DEGREE, MOST_CLASSES
from svmqp.kernels import RBF, Kernel, Laplacian, Linear, Polynomial, Precomputed, Sigmoid
from svmqp.kernels._base import Product, Scaled, Sum

_LONGEST_LABEL_TABLE = 1 << 28  # characters, with every label padded to the longest
_KERNELS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Linear, Polynomial, RBF, Laplacian, Sigmoid, Precomputed, Sum, Product, Scaled)
}


def require(holds: object, field: str) -> None:
    if not holds:
        raise ValueError(f"its {field} is not valid")


def describe_kernel(kernel: Any) -> dict[str, Any]:
    if type(kernel) not in _KERNELS.values():
        raise InputError(
            f"The kernel {kernel!r} is Python code, and a model file holds none. Train with "
            "kernels.Precomputed() on its matrix to get a model that can be saved."
        )
    return {"name": type(kernel).__name__} | {name: getattr(kernel, name) for name in parameters_of(kernel)}


def parameters_of(kernel: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kernel)]


def build_kernel(name: str, **parameters: Any) -> Kernel:
    if name not in _KERNELS:
        raise Fault(f"the kernel {shown(name)} is not known here. A newer svmqp may have it.")
    require(
        set(parameters) == set(parameters_of(_KERNELS[name])) and None not in parameters.values(), "kernel"
    )
    if parameters.get("degree", 1) > HIGHEST_DEGREE:
        raise Fault(f"the kernel's degree is above the limit of {HIGHEST_DEGREE:,}.")
    return _KERNELS[name](**parameters)


def _are_plain(values: list[Any]) -> bool:
    return all(isinstance(value, str | int | float) for value in values)


def describe_classes(classes: Array) -> dict[str, Any]:
    kind = classes.dtype.kind
    values = classes.tolist()
    if kind == "S":
        return {"type": "bytes", "values": [value.decode("latin-1") for value in values]}
    if kind in "mM":
        return {"type": classes.dtype.name, "values": classes.astype(np.int64).tolist()}
    if not _are_plain(values):
        raise InputError(f"Labels such as {values[0]!r} cannot be saved. Use text, numbers or numpy dates.")
    return {"type": "str" if kind in "UT" else classes.dtype.name, "values": values}


def build_classes(description: dict[str, Any]) -> Array:
    name = description["type"]
    values = description["values"]
    require(
        isinstance(values, list) and _are_plain(values) and len(set(values)) == len(values), "list of labels"
    )
    if (
        not 0 < len(values) <= MOST_CLASSES
        or len(values) * max(map(len, map(str, values))) > _LONGEST_LABEL_TABLE
    ):
        raise Fault(
            f"the labels are too long, or their count is not from 1 to the limit of {MOST_CLASSES:,}."
        )
    if name == "bytes":
        return np.array([value.encode("latin-1") for value in values])
    require(name == "str" or (isinstance(name, str) and np.dtype(name).kind in "biufmMO"), "type of labels")
    with np.errstate(all="raise"):
        return np.array(values, dtype=name)
