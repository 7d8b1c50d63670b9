"""Our model format, which docs/files.md specifies."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from svmqp._model import Expansion, Model, Origin, Proof, Scaling, Weights
from svmqp._preparation import Preparation
from svmqp._probability import MARKS, Calibration
from svmqp.io._archive import FORMAT, check_indices, check_numbers, is_within, read_archive, write_archive
from svmqp.io._files import DAMAGE, Fault
from svmqp.io._limits import LARGEST_INDEX
from svmqp.io._vocabulary import build_classes, describe_classes, require
from svmqp.kernels import Kernel

_BOUNDS = "primal", "dual", "gap"  # kept as text, because a bound can be infinite and JSON has no such number


def write_own_model(model: Model, path: Path) -> None:
    has_weights = isinstance(model._terms, Weights)
    document = {
        "format": FORMAT,
        # The lowest that holds the model, so that an older svmqp reads it rightly or not at all.
        "version": 3 if model._breaks_ties else 2,
        "kernel": model.kernel,
        "classes": None if model.classes is None else describe_classes(model.classes),
        "scheme": model._scheme,
        "break_ties": model._breaks_ties,
        "label_order": None if model._label_order is None else model._label_order.tolist(),
        "logistic": model._is_logistic,
        "family": model._family,
        "calibration": model._calibration,
        "n_features": model.n_features,
        "feature_names": model.feature_names,
        "preparation": model._preparation and model._preparation.columns,
        "origin": model._origin,
        "certificates": [
            vars(proof) | {name: repr(float(getattr(proof, name))) for name in _BOUNDS}
            for proof in model._proofs
        ],
        "intercepts": np.asarray(model._intercepts, float),
        "weights": model._terms if has_weights else None,
        "expansion": model._expansion if has_weights else model._terms,
        "scaling": model._scaling,
    }
    write_archive(document, path)


def read_own_model(data: bytes) -> Model:
    try:
        return _build_model(read_archive(data))
    except DAMAGE as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise Fault(f"the file is damaged, or is not an svmqp model ({detail[:200]}).") from None


def _build_model(document: dict[str, Any]) -> Model:
    def part(key: str, build: Any, *needs: Any) -> Any:
        return None if document[key] is None else build(document[key], *needs)

    # What the earlier versions lack.
    document = {"break_ties": False, "family": None, "calibration": None, "preparation": None} | document
    kernel = document["kernel"]
    classes = part("classes", build_classes)
    scheme = document["scheme"]
    intercepts = document["intercepts"]
    family = document["family"]
    order = document["label_order"]
    require(isinstance(kernel, Kernel), "kernel")
    check_numbers(intercepts, None)
    count = scores = len(intercepts)  # without labels, a function may have any number of outputs
    if classes is None:
        require(scheme == "ovr" or (scheme == "single" and scores == 1), "scheme")
    else:
        count = len(classes)
        needed = {"single": 1 if count == 2 else None, "ovo": math.comb(count, 2), "ovr": count}
        require(scores == needed[scheme], "scheme")
    require(order is None or sorted(order) == list(range(count)), "label_order")
    require(type(document["break_ties"]) is type(document["logistic"]) is bool, "logistic or break_ties")
    require(isinstance(family, str | None), "family")
    require(family != "one_class" or (scheme == "single" and classes is not None), "family")

    columns = document["n_features"]
    require(columns is None or is_within(columns, 1, LARGEST_INDEX + 1), "n_features")
    preparation = part("preparation", _build_preparation, columns)
    width = preparation.width if preparation else columns
    expansion = part("expansion", _build_expansion, kernel, width, scores)
    weights = part("weights", _build_weights, kernel, width, scores)
    require(weights or expansion, "weights or expansion")
    return Model(
        kernel=kernel,
        classes=classes,
        n_features=columns,
        feature_names=part("feature_names", _build_texts, columns),
        _terms=weights or expansion,
        _expansion=weights and expansion,
        _intercepts=intercepts,
        _scheme=scheme,
        _breaks_ties=document["break_ties"],
        _label_order=part("label_order", np.array, np.int64),
        _is_logistic=document["logistic"],
        _family=family,
        _preparation=preparation,
        _calibration=part("calibration", _build_calibration, classes, scores),
        _scaling=part("scaling", _build_scaling, width),
        _proofs=tuple(map(_build_proof, document["certificates"])),
        _origin=part("origin", _build_origin, width),
    )


def _build_texts(entry: Any, count: int | None) -> tuple[str, ...]:
    require(
        isinstance(entry, list) and set(map(type, entry)) == {str} and len(entry) == count, "list of names"
    )
    return tuple(entry)


def _build_proof(entry: Any) -> Proof:
    require(isinstance(entry["ok"], bool) and isinstance(entry["basis"], str), "certificate")
    return Proof(**entry | {name: float(entry[name]) for name in _BOUNDS})


def _build_calibration(entry: Any, classes: Any, scores: int) -> Calibration:
    shapes: dict[str, tuple[int, ...]] = {"laplace": (1,)}
    if classes is not None:
        shapes = {"sigmoid": (scores, 2), "class_sigmoid": (1 if scores == 1 else len(classes), 2)}
        shapes |= {"density": (MARKS,)} if scores == 1 else {}
    check_numbers(entry["parameters"], *shapes[entry["method"]])
    return Calibration(**entry)


def _build_preparation(entry: Any, width: int | None) -> Preparation:
    require(
        len(entry) == width and all(isinstance(x, list) or math.isfinite(x) for x in entry), "preparation"
    )
    return Preparation(tuple(_build_texts(x, len(set(x))) if isinstance(x, list) else x for x in entry))


def _covered(columns: Any, width: int | None) -> int:
    check_indices(columns, width or LARGEST_INDEX + 1)
    require((np.diff(columns) > 0).all(), "order of columns")
    return len(columns)


def _build_weights(entry: Any, kernel: Kernel, width: Any, scores: int) -> Weights:
    columns = entry["columns"]
    length = width and kernel._feature_count(width) if columns is None else _covered(columns, width)
    require(length is not None, "kernel, for explicit weights,")
    check_numbers(entry["w"], length, scores)
    return Weights(**entry)


def _build_expansion(entry: Any, kernel: Kernel, width: int | None, scores: int) -> Expansion:
    centres = entry["centres"]
    if kernel._is_precomputed:
        check_indices(centres, width or LARGEST_INDEX)
    else:
        check_numbers(centres, None, width, may_be_sparse=True)
    check_numbers(entry["coefficients"], centres.shape[0], scores, may_be_sparse=True)
    return Expansion(**entry)


def _build_scaling(entry: Any, width: int | None) -> Scaling:
    columns = entry["columns"]
    shift = entry["shift"]
    require(width and (columns is None or shift is None), "scaling")
    check_numbers(entry["factor"], width if columns is None else _covered(columns, width))
    if shift is not None:
        check_numbers(shift, width)
    return Scaling(**entry)


def _build_origin(entry: Any, width: int | None) -> Origin:
    origin = Origin(**entry)
    require(
        is_within(origin.index_base or 0, 0, 1)
        and is_within(origin.label_position or 0, 0, width or 0)
        and isinstance(origin.label_name, str | None)
        and isinstance(origin.ignored, int),
        "origin",
    )
    if serials := origin.serials:
        require(len(serials) == width and all(is_within(s, 1, LARGEST_INDEX) for s in serials), "serials")
    return replace(origin, serials=serials and tuple(serials))
