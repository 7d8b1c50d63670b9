"""All that is known about earlier releases' pickles: the names in them, and how their data is upgraded.

To change a stored class's attributes, add a step to `_UPGRADES`. To delete one, add its kind to `RETIRED`,
and let an upgrade of its holder read the stand-in. To move or rename one, do nothing. Only give no other
class an old name in its old module, where pickle would find that first.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec
from typing import Any

import numpy as np

TOO_NEW = "This pickle was made by a newer svmqp. Upgrade svmqp to open it."

# Releases 0.1.0 and 0.2.0 named classes by module. Each class was called as its kind is, after any dot.
_OLD_NAMES = {
    "_analysis": "",
    "_analysis.answers": "Coefficients",
    "_analysis.compare": "Comparison",
    "_analysis.derivation": "Derivation _Step",
    "_analysis.exact": "Exact",
    "_analysis.mark": "Marking",
    "_analysis.path": "Event Path",
    "_display": "",
    "_display.statements": "Statement",
    "_display.steps": "Step",
    "_display.table": "Table",
    "_inputs": "",
    "_inputs.container": "Container",
    "_model": "Expansion Model Origin Proof Scaling Weights",
    "_optimality": "",
    "_optimality.affine": "Affine Part",
    "_optimality.certificate": "Certificate",
    "_optimality.instance": "Instance",
    "_optimality.separability": "Witness",
    "_optimality.space": "Space",
    "_optimality.standard_form": "StandardForm",
    "_preparation": "Preparation",
    "_probability": "Calibration",
    "_problem": "Problem",
    "_programs": "",
    "_programs.formulation": "Formulation",
    "_programs.function": "Function",
    "_programs.placeholders": "placeholders.InterceptOf placeholders.NormOf placeholders.ScoresOf "
    "placeholders.WeightsOf",
    "_programs.program": "Program",
    "_programs.setup": "Setup",
    "_programs.side_constraints": "Stated Trace",
    "_selection": "",
    "_selection.search": "Best Selection",
    "_solving": "",
    "_solving.optimum": "Optimum",
    "_solving.route": "Attempt Route",
    "_solving.solution": "Solution _NoSuchField",
    "_solving.start": "Start",
    "errors": "_Advice _Cure _Message",
    "estimators._linear": "estimators.LinearSVC estimators.LinearSVR estimators._SquaredEpsilonInsensitive",
    "estimators._one_class": "estimators.OneClassSVM",
    "estimators._svc": "estimators.NuSVC estimators.SVC",
    "estimators._svr": "estimators.NuSVR estimators.SVR",
    "kernels._base": "kernels.Product kernels.Scaled kernels.Sum",
    "kernels._given": "kernels.Custom kernels.Precomputed",
    "kernels._gram": "Factor Gram",
    "kernels._standard": "kernels.Laplacian kernels.Linear kernels.Polynomial kernels.RBF kernels.Sigmoid",
}
_RENAMED = {"_Step": "Step", "_Advice": "_Message", "_Cure": "_Message"}
RETIRED = "Affine Factor Gram Instance Part Setup Space StandardForm Start Stated Trace".split()  # noqa: SIM905


class Retired:
    """Stands in for a class that is gone, and holds the attributes that a pickle gives it."""

    def __new__(cls, *_: Any) -> Retired:
        return super().__new__(cls)


def _to_version_1(kind: str, data: dict[str, Any]) -> dict[str, Any]:
    """From 0.1.0 and 0.2.0, whose pickles have no version."""
    if isinstance(start := data.get("_start"), Retired):
        data["_start"] = vars(start)
    match kind:
        case "Problem":
            return {"nu": None, "_family": None, "_lam": None, "_is_centred": False} | data
        case "estimators.SVC" | "estimators.SVR":
            return {"_names": None, "_dual_drift": 0.0} | data
        case "Program":
            return {name: data[name] for name in ("cvxpy", "variables", "form", "problem")}
        case "Path" if "_instance" in data:
            data["_problem"] = data.pop("_instance").problem
        case "Solution" if data.get("_mu") is None:
            mu = np.where(np.isfinite(data["_limits"]), data["_limits"] - np.abs(data["beta"]), 0.0)
            return data | {"_mu": mu, "_free": {}, "_start": None}
        case "Optimum":
            # Values were kept by CVXPY's id, which ends a key. A parameter has only its own .value.
            by_id, leaves = data["_values"], data["formulation"]._leaves
            values = {key: by_id.get(key[1], leaf.value) for key, leaf in leaves.items()}
            data["_values"] = {key: np.array(value) for key, value in values.items() if value is not None}
            data["_models"] = {function._key: model for function, model in data["_models"].items()}
    return data


_UPGRADES = [_to_version_1]
VERSION = len(_UPGRADES)


def upgraded(kind: str, state: Any) -> dict[str, Any]:
    """A pickled object's attributes, as its class has them today."""
    data = dict(state[0] if isinstance(state, tuple) else state)  # a placeholder of 0.2.0 has a pair
    if (version := data.pop("_version", 0)) > VERSION:
        raise pickle.UnpicklingError(TOO_NEW)
    for upgrade in _UPGRADES[version:]:
        data = upgrade(kind, data)
    return data


class OldNames:
    """Lets pickle import the old names. As Python's last finder, it stands in for modules that are gone."""

    def __init__(self, class_of: Callable[[str], type]) -> None:
        self._class_of = class_of
        sys.meta_path.append(self)

    def serve(self, *_: Any) -> None:
        """Have each old module that is loaded give the classes that it no longer has."""
        for name in _OLD_NAMES:
            if module := sys.modules.get(f"svmqp.{name}"):
                vars(module).setdefault("__getattr__", partial(self._old_class, name))

    def _old_class(self, module: str, name: str) -> type:
        for kind in _OLD_NAMES[module].split():
            if kind.rpartition(".")[2] == name:
                return self._class_of(_RENAMED.get(kind, kind))
        raise AttributeError(f"module 'svmqp.{module}' has no attribute {name!r}")

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        is_old = name.startswith("svmqp.") and name.removeprefix("svmqp.") in _OLD_NAMES
        return ModuleSpec(name, self, is_package=True) if is_old else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        """Python's own kind of module will do."""

    exec_module = serve
