"""Our model format, which docs/files.md specifies."""

from __future__ import annotations

import dataclasses
import io
import math
import zipfile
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
_FORMAT = "svmqp-model"


def write_own_model(model: Model, stream: Any) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        writer = Writer(archive)

        def arrays(name: str, record: Any) -> dict[str, Any] | None:
            return record and {
                key: writer.array(f"{name}.{key}", array) for key, array in vars(record).items()
            }

        has_weights = isinstance(model._terms, Weights)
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
            "calibration": model._calibration and _describe_calibration(model._calibration, writer),
            "n_features": None if model.n_features is None else int(model.n_features),
            "feature_names": model.feature_names,
            "preparation": model._preparation and model._preparation.columns,
            "origin": model._origin and dataclasses.asdict(model._origin),
            "certificates": [_describe_proof(proof) for proof in model._proofs],
            "intercepts": writer.array("intercepts", np.asarray(model._intercepts, float)),
            "weights": arrays("weights", model._terms if has_weights else None),
            "expansion": arrays("expansion", model._expansion if has_weights else model._terms),
            "scaling": arrays("scaling", model._scaling),
        }
        writer.document(document)


def read_own_model(data: bytes) -> Model:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            reader = Reader(archive, len(data))
            document = reader.document()
            _require(document["format"] == _FORMAT, "format")
            version = document["version"]
            _require(type(version) is int and version >= 1, "version")
            if version > VERSION:
                raise Fault(
                    f"the model has format version {shown(version)}, and this svmqp reads up to {VERSION}. "
                    "Upgrade svmqp."
                )
            return _build_model(document, reader)
    except DAMAGE as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise Fault(f"the file is damaged, or is not an svmqp model ({detail[:200]}).") from None


def _require(holds: bool, field: str) -> None:
    if not holds:
        raise ValueError(f"its {field} is not valid")


def _describe_proof(proof: Proof) -> dict[str, Any]:
    # As text, because a bound can be infinite and JSON has no such number.
    numbers = {name: repr(float(getattr(proof, name))) for name in ("primal", "dual", "gap")}
    return {**numbers, "ok": bool(proof.ok), "basis": proof.basis}


def _build_proof(entry: dict[str, Any]) -> Proof:
    _require(isinstance(entry["ok"], bool) and isinstance(entry["basis"], str), "certificate")
    return Proof(
        float(entry["primal"]), float(entry["dual"]), float(entry["gap"]), entry["ok"], entry["basis"]
    )


def _describe_calibration(calibration: Calibration, writer: Writer) -> dict[str, Any]:
    return {"method": calibration.method, "parameters": writer.array("calibration", calibration.parameters)}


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
    _require(isinstance(document["logistic"], bool), "logistic")
    breaks_ties = document.get("break_ties", False)
    _require(isinstance(breaks_ties, bool), "break_ties")
    scores = count if scheme == "ovr" else count * (count - 1) // 2
    width, names = document["n_features"], document["feature_names"]
    _require(width is None or _is_within(width, 1, LARGEST_INDEX + 1), "n_features")
    are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    _require(names is None or (are_names and len(names) == width), "feature_names")

    family, calibration = document.get("family"), document.get("calibration")  # version 1 has neither
    _require(family is None or isinstance(family, str), "family")
    _require(family != "one_class" or (scheme == "single" and classes is not None), "family")

    columns, preparation = width, _build_preparation(document.get("preparation"), width)
    width = preparation.width if preparation else width

    weights, expansion, scaling = document["weights"], document["expansion"], document["scaling"]
    expansion = None if expansion is None else _build_expansion(expansion, reader, kernel, width, scores)
    terms = expansion if weights is None else _build_weights(weights, reader, kernel, width, scores)
    if terms is None:
        raise ValueError("it has neither weights nor an expansion")
    return Model(
        kernel=kernel,
        classes=classes,
        n_features=columns,
        feature_names=None if names is None else tuple(names),
        _terms=terms,
        _expansion=None if weights is None else expansion,
        _intercepts=reader.numbers(document["intercepts"], scores),
        _scheme=scheme,
        _breaks_ties=breaks_ties,
        _label_order=None if order is None else np.array(order, np.int64),
        _is_logistic=document["logistic"],
        _family=family,
        _preparation=preparation,
        _calibration=_build_calibration(calibration, reader, classes, scores),
        _scaling=None if scaling is None else _build_scaling(scaling, reader, width),
        _proofs=tuple(map(_build_proof, document["certificates"])),
        _origin=None if document["origin"] is None else _build_origin(document["origin"], width),
    )


def _build_preparation(entry: Any, width: int | None) -> Preparation | None:
    if entry is None:
        return None
    _require(isinstance(entry, list) and len(entry) == width, "preparation")
    for column in entry:
        if isinstance(column, list):
            _require(0 < len(column) == len({c for c in column if isinstance(c, str)}), "preparation")
        else:
            _require(type(column) in (int, float) and math.isfinite(column), "preparation")
    return Preparation(
        tuple(tuple(column) if isinstance(column, list) else float(column) for column in entry)
    )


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
    _require(origin.index_base is None or _is_within(origin.index_base, 0, 1), "index_base")
    _require(isinstance(origin.label_name, str | None), "label_name")
    _require(_is_within(origin.label_position or 0, 0, width or 0), "label_position")
    _require(type(origin.ignored) is int, "ignored")
    if (serials := origin.serials) is not None:
        _require(len(serials) == width and all(_is_within(s, 1, LARGEST_INDEX) for s in serials), "serials")
    return dataclasses.replace(origin, serials=serials and tuple(serials))
