"""Classes that release 0.1.0 put in pickles of programs and paths. They held caches, which are rebuilt."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

_CLASSES = {
    "_optimality.affine": ("Affine", "Part"),
    "_optimality.instance": ("Instance",),
    "_optimality.space": ("Space",),
    "_optimality.standard_form": ("StandardForm",),
    "_programs.side_constraints": ("Stated", "Trace"),
    "kernels._gram": ("Factor", "Gram"),
}


class Retired:
    """Takes whatever a pickle gives it."""

    def __new__(cls, *_: Any) -> Retired:
        return super().__new__(cls)


for _name, _classes in _CLASSES.items():
    sys.modules[f"svmqp.{_name}"] = _module = ModuleType(f"svmqp.{_name}")
    vars(_module).update(dict.fromkeys(_classes, Retired))
