"""Kernels and labels as JSON values, for our model format."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from svmqp import kernels
from svmqp._linalg.arrays import Array
from svmqp.errors import InputError
from svmqp.io._files import Fault, shown
from svmqp.io._limits import HIGHEST_DEGREE, MOST_CLASSES
from svmqp.kernels._base import Product, Scaled, Sum

_LONGEST_LABEL_TABLE = 1 << 28  # characters, with every label padded to the longest
_KERNELS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (*map(vars(kernels).get, kernels.__all__), Sum, Product, Scaled)
    if kind and kind not in (kernels.Kernel, kernels.Custom)
}


def describe_kernel(kernel: Any) -> dict[str, Any]:
    if type(kernel) not in _KERNELS.values():
        raise InputError(
            f"The kernel {kernel!r} is Python code, and a model file holds none. Train with "
            "kernels.Precomputed() on its matrix to get a model that can be saved."
        )
    description: dict[str, Any] = {"name": type(kernel).__name__}
    for field in dataclasses.fields(kernel):
        value = getattr(kernel, field.name)
        description[field.name] = describe_kernel(value) if isinstance(value, kernels.Kernel) else value
    return description


def build_kernel(description: dict[str, Any]) -> kernels.Kernel:
    parameters = dict(description)
    name = parameters.pop("name")
    if name not in _KERNELS:
        raise Fault(f"the kernel {shown(name)} is not known here. A newer svmqp may have it.")
    kind = _KERNELS[name]
    if set(parameters) != {field.name for field in dataclasses.fields(kind)} or None in parameters.values():
        raise ValueError(f"the parameters of {name} are wrong")
    if parameters.get("degree", 1) > HIGHEST_DEGREE:
        raise Fault(f"the kernel's degree is above the limit of {HIGHEST_DEGREE:,}.")
    parts = {key: build_kernel(value) for key, value in parameters.items() if isinstance(value, dict)}
    if kind is Scaled:  # only the operator checks the factor
        return parts["kernel"] * float(parameters["factor"])
    return kind(**parameters | parts)


def _are_plain(values: list[Any]) -> bool:
    return all(isinstance(value, str | int | float) for value in values)


def describe_classes(classes: Array) -> dict[str, Any]:
    kind, values = classes.dtype.kind, classes.tolist()
    if kind == "S":
        return {"type": "bytes", "values": [value.decode("latin-1") for value in values]}
    if kind in "mM":
        return {"type": classes.dtype.name, "values": classes.astype(np.int64).tolist()}
    if not _are_plain(values):
        raise InputError(f"Labels such as {values[0]!r} cannot be saved. Use text, numbers or numpy dates.")
    return {"type": "str" if kind in "UT" else classes.dtype.name, "values": values}


def build_classes(description: dict[str, Any]) -> Array:
    name, values = description["type"], description["values"]
    if not isinstance(values, list) or not _are_plain(values):
        raise ValueError("the labels are not plain values")
    if (
        not 0 < len(values) <= MOST_CLASSES
        or len(values) * max(map(len, map(str, values))) > _LONGEST_LABEL_TABLE
    ):
        raise Fault(
            f"the labels are too long, or their count is not from 1 to the limit of {MOST_CLASSES:,}."
        )
    if len(set(values)) < len(values):
        raise ValueError("a label is repeated")
    if name == "bytes":
        return np.array([value.encode("latin-1") for value in values])
    if name != "str" and (not isinstance(name, str) or np.dtype(name).kind not in "biufmMO"):
        raise ValueError(f"labels cannot have the type {shown(name)}")
    with np.errstate(all="raise"):
        return np.array(values, dtype=name)
