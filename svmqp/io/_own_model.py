"""Our model format, which docs/files.md specifies."""

from __future__ import annotations

import dataclasses
import io
import json
import math
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from svmqp._model import Expansion, Model, Origin, Proof, Scaling, Weights
from svmqp._preparation import Preparation
from svmqp._probability import MARKS, Calibration
from svmqp.io._archive import Reader, Writer
from svmqp.io._files import DAMAGE, Fault, shown
from svmqp.io._limits import LARGEST_INDEX
from svmqp.io._vocabulary import build_classes, build_kernel, describe_classes, describe_kernel
from svmqp.kernels import Kernel

VERSION = 3
_BOUNDS = ("primal", "dual", "gap")
_FORMAT = "svmqp-model"


def write_own_model(model: Model, stream: Any) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        writer = Writer(archive)

        def arrays(name: str, record: Any) -> dict[str, Any] | None:
            return record and {
                key: writer.array(f"{name}.{key}", array) for key, array in vars(record).items()
            }

        has_weights, calibration = isinstance(model._terms, Weights), model._calibration
        document = {
            "format": _FORMAT,
            # The lowest that holds the model, so that an older svmqp reads it rightly or not at all.
            "version": 3 if model._breaks_ties else 2,
            "kernel": describe_kernel(model.kernel),
            "classes": None if model.classes is None else describe_classes(model.classes),
            "scheme": model._scheme,
            "break_ties": model._breaks_ties,
            "label_order": None if model._label_order is None else model._label_order.tolist(),
            "logistic": bool(model._is_logistic),
            "family": model._family,
            "calibration": calibration
            and {
                "method": calibration.method,
                "parameters": writer.array("calibration", calibration.parameters),
            },
            "n_features": model.n_features and int(model.n_features),
            "feature_names": model.feature_names,
            "preparation": model._preparation and model._preparation.columns,
            "origin": model._origin and dataclasses.asdict(model._origin),
            "certificates": list(map(_describe_proof, model._proofs)),
            "intercepts": writer.array("intercepts", np.asarray(model._intercepts, float)),
            "weights": arrays("weights", model._terms if has_weights else None),
            "expansion": arrays("expansion", model._expansion if has_weights else model._terms),
            "scaling": arrays("scaling", model._scaling),
        }
        writer.store("model.json", json.dumps(document, indent=1, allow_nan=False))


def read_own_model(data: bytes) -> Model:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            reader = Reader(archive, len(data))
            document = json.loads(reader.member("model.json"))
            _require(document["format"] == _FORMAT, "format")
            version = document["version"]
            _require(_is_within(version, 1, LARGEST_INDEX), "version")
            if version > VERSION:
                raise Fault(
                    f"the model has format version {shown(version)}, and this svmqp reads up to {VERSION}. "
                    "Upgrade svmqp."
                )
            return _build_model(document, reader)
    except DAMAGE as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise Fault(f"the file is damaged, or is not an svmqp model ({detail[:200]}).") from None


def _require(holds: object, field: str) -> None:
    if not holds:
        raise ValueError(f"its {field} is not valid")


def _describe_proof(proof: Proof) -> dict[str, Any]:
    # As text, because a bound can be infinite and JSON has no such number.
    numbers = {name: repr(float(getattr(proof, name))) for name in _BOUNDS}
    return {**numbers, "ok": bool(proof.ok), "basis": proof.basis}


def _build_proof(entry: dict[str, Any]) -> Proof:
    _require(isinstance(entry["ok"], bool) and isinstance(entry["basis"], str), "certificate")
    numbers: Any = {name: float(entry[name]) for name in _BOUNDS}
    return Proof(**entry | numbers)


def _build_calibration(entry: Any, reader: Reader, classes: Any, scores: int) -> Calibration | None:
    if entry is None:
        return None
    shapes: dict[str, tuple[int, ...]] = {"laplace": (1,)}
    if classes is not None:
        shapes = {"sigmoid": (scores, 2), "class_sigmoid": (1 if scores == 1 else len(classes), 2)}
        shapes |= {"density": (MARKS,)} if scores == 1 else {}
    _require(entry["method"] in shapes, "calibration")
    return Calibration(entry["method"], reader.numbers(entry["parameters"], *shapes[entry["method"]]))


def _build_model(document: dict[str, Any], reader: Reader) -> Model:
    kernel = build_kernel(document["kernel"])
    classes = None if document["classes"] is None else build_classes(document["classes"])
    count = 2 if classes is None else len(classes)
    scheme, order = document["scheme"], document["label_order"]
    _require(
        count == 2 if scheme == "single" else scheme == "ovr" or (scheme == "ovo" and classes is not None),
        "scheme",
    )
    if scheme == "ovr" and classes is None:  # a function with several outputs and no labels
        count = len(reader.numbers(document["intercepts"], None))
    _require(order is None or sorted(order) == list(range(count)), "label_order")
    breaks_ties = document.get("break_ties", False)
    _require(type(breaks_ties) is type(document["logistic"]) is bool, "logistic or break_ties")
    scores = count if scheme == "ovr" else count * (count - 1) // 2
    width, names = document["n_features"], document["feature_names"]
    _require(width is None or _is_within(width, 1, LARGEST_INDEX + 1), "n_features")
    are_names = isinstance(names, list) and set(map(type, names)) == {str}
    _require(names is None or (are_names and len(names) == width), "feature_names")

    family, calibration = document.get("family"), document.get("calibration")  # version 1 has neither
    _require(isinstance(family, str | None), "family")
    _require(family != "one_class" or (scheme == "single" and classes is not None), "family")

    columns, preparation = width, _build_preparation(document.get("preparation"), width)
    width = preparation.width if preparation else width

    def part(key: str, build: Callable[..., Any], *needs: Any) -> Any:
        return None if document[key] is None else build(document[key], *needs)

    expansion = part("expansion", _build_expansion, reader, kernel, width, scores)
    weights = part("weights", _build_weights, reader, kernel, width, scores)
    _require(weights or expansion, "weights or expansion")
    return Model(
        kernel=kernel,
        classes=classes,
        n_features=columns,
        feature_names=names and tuple(names),
        _terms=weights or expansion,
        _expansion=weights and expansion,
        _intercepts=reader.numbers(document["intercepts"], scores),
        _scheme=scheme,
        _breaks_ties=breaks_ties,
        _label_order=None if order is None else np.array(order, np.int64),
        _is_logistic=document["logistic"],
        _family=family,
        _preparation=preparation,
        _calibration=_build_calibration(calibration, reader, classes, scores),
        _scaling=part("scaling", _build_scaling, reader, width),
        _proofs=tuple(map(_build_proof, document["certificates"])),
        _origin=part("origin", _build_origin, width),
    )


def _build_preparation(entry: Any, width: int | None) -> Preparation | None:
    if entry is None:
        return None
    _require(isinstance(entry, list) and len(entry) == width, "preparation")
    columns = tuple(tuple(column) if isinstance(column, list) else column for column in entry)
    for column in columns:
        if isinstance(column, tuple):
            _require(set(map(type, column)) == {str} and len(set(column)) == len(column), "preparation")
        else:
            _require(math.isfinite(column), "preparation")
    return Preparation(columns)


def _is_within(value: Any, lowest: int, highest: int) -> bool:
    return type(value) is int and lowest <= value <= highest


def _build_weights(entry: Any, reader: Reader, kernel: Kernel, width: int | None, scores: int) -> Weights:
    columns = reader.columns(entry["columns"], width)
    length = len(columns) if columns is not None else width and kernel._feature_count(width)
    _require(length is not None, "kernel, for explicit weights,")
    return Weights(reader.numbers(entry["w"], length, scores), columns)


def _build_expansion(entry: Any, reader: Reader, kernel: Kernel, width: int | None, scores: int) -> Expansion:
    if kernel._is_precomputed:
        centres = reader.indices(entry["centres"], None, width or LARGEST_INDEX)
    else:
        centres = reader.matrix(entry["centres"], None, width)
    return Expansion(centres, reader.matrix(entry["coefficients"], centres.shape[0], scores))


def _build_scaling(entry: Any, reader: Reader, width: int | None) -> Scaling:
    columns = reader.columns(entry["columns"], width)
    _require(width is not None and (columns is None or entry["shift"] is None), "scaling")
    length = width if columns is None else len(columns)
    shift = None if entry["shift"] is None else reader.numbers(entry["shift"], length)
    return Scaling(reader.numbers(entry["factor"], length), shift, columns)


def _build_origin(entry: Any, width: int | None) -> Origin:
    origin = Origin(**entry)
    _require(
        _is_within(origin.index_base or 0, 0, 1)
        and _is_within(origin.label_position or 0, 0, width or 0)
        and isinstance(origin.label_name, str | None)
        and isinstance(origin.ignored, int),
        "origin",
    )
    if serials := origin.serials:
        _require(len(serials) == width and all(_is_within(s, 1, LARGEST_INDEX) for s in serials), "serials")
    return dataclasses.replace(origin, serials=serials and tuple(serials))
