"""LIBSVM's model files, both ways.

The file lists classes in an order of its own, and a pair's score is positive for the one listed first. A
support vector belongs to one class, and has a coefficient against each of the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, pairwise
from math import comb
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp import kernels
from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._model import FAITHFUL, Expansion, Model, Origin, Weights, pair_sides
from svmqp._probability import MARKS, Calibration
from svmqp.errors import InputError
from svmqp.io._files import Fault
from svmqp.io._libsvm_text import ParsedRows, format_pairs, parse_rows
from svmqp.io._limits import HIGHEST_DEGREE, LARGEST_INDEX, MOST_SUPPORT_VECTORS
from svmqp.io._model_text import (
    ModelText,
    inexpressible,
    label_line,
    line_of,
    linear_form,
    unscaled,
)
from svmqp.io._vocabulary import parameters_of

# A kernel's parameters have LIBSVM's names, in LIBSVM's order.
_KERNELS: dict[str, Any] = {
    "linear": kernels.Linear,
    "polynomial": kernels.Polynomial,
    "rbf": kernels.RBF,
    "sigmoid": kernels.Sigmoid,
    "precomputed": kernels.Precomputed,
}
_FAMILIES = {
    "c_svc": None,
    "nu_svc": "nu_margin",
    "one_class": "one_class",
    "epsilon_svr": None,
    "nu_svr": "nu_regression",
}
_CERTAIN = "1e30"  # stands for the infinite rho that LIBSVM writes where a class has no weight


def read_libsvm_model(text: ModelText) -> Model:
    kind = text.word("svm_type", _FAMILIES)
    kernel = _read_kernel(text)
    count = text.class_count(kind.endswith("svc"))
    total = text.integer("total_sv", 0, MOST_SUPPORT_VECTORS)
    line, rho = text["rho"]
    text["rho"] = line, rho.replace("inf", _CERTAIN)
    intercepts = -text.numbers("rho", comb(count, 2))
    coefficients, points = text.table(total, count - 1, has_points=True)
    rows = parse_rows(points.encode(), text.end + 1)
    base = int(rows.indices.all())
    is_precomputed = kernel and kernel._is_precomputed
    centres = _read_serials(rows) - 1 if is_precomputed else rows.matrix(base, rows.width(base))

    classes = order = calibration = None
    if kind == "one_class":
        classes = np.array([-1, 1])
        if "prob_density_marks" in text:
            calibration = Calibration("density", text.numbers("prob_density_marks", MARKS))
    elif kind.endswith("svc"):
        classes, order = text.classes(count)
        sizes = text.integers("nr_sv", count, 0, total)
        if sizes.sum() != total:
            raise Fault(f"nr_sv adds up to {sizes.sum():,}, but total_sv is {total:,}.", text["nr_sv"][0])
        theirs, signs = _their_pairs(order)
        coefficients = _by_pair(coefficients, sizes)[:, theirs] * signs
        coefficients = dense(coefficients) if count <= 2 else coefficients.tocsr()
        intercepts = intercepts[theirs] * signs
        if "probA" in text or "probB" in text:
            slopes, offsets = (text.numbers(keyword, len(signs))[theirs] for keyword in ("probA", "probB"))
            calibration = Calibration("sigmoid", np.column_stack([slopes, offsets * signs]))
    elif "probA" in text:
        calibration = Calibration("laplace", text.numbers("probA", 1))
    if kernel is None:  # every value is 1, so the scores are constants
        kernel = kernels.Linear()
        intercepts = intercepts + coefficients.sum(axis=0)
        centres = centres[:0]
        coefficients = coefficients[:0]
    return Model(
        kernel=kernel,
        classes=classes,
        n_features=None,
        _terms=Expansion(centres, coefficients),
        _intercepts=intercepts,
        _scheme="single" if count == 2 else "ovo",
        _label_order=order,
        _origin=None if is_precomputed else Origin(index_base=base),
        _family=_FAMILIES[kind],
        _calibration=calibration,
    )


def libsvm_lines(model: Model) -> Iterator[str]:
    if model._scheme == "ovr":
        raise inexpressible("LIBSVM", "it votes one against one, and this model is one-against-rest")
    if model._breaks_ties:
        raise inexpressible("LIBSVM", "it gives a tie to the first class, and this model has break_ties")
    kernel, factor = unscaled(model.kernel)
    name = type(kernel).__name__.lower()
    if type(kernel) is not _KERNELS.get(name):
        raise inexpressible("LIBSVM", f"it has no kernel like {model.kernel!r}")
    centres, coefficients, intercepts = _as_expansion(model, factor)
    theirs, signs = _their_pairs(model._order)
    ours = theirs.argsort()
    classes = list(_by_class(sp.csc_array(coefficients * signs)[:, ours], len(model._order)))

    kind = "epsilon_svr" if model.classes is None else "c_svc"
    kind = next((each for each, family in _FAMILIES.items() if family and family == model._family), kind)
    yield f"svm_type {kind}\nkernel_type {name}"
    yield from (line_of(field, getattr(kernel, field)) for field in parameters_of(kernel))
    yield f"nr_class {len(classes)}\ntotal_sv {sum(map(len, classes))}"
    yield line_of("rho", *(-signs * intercepts)[ours])
    if kind.endswith("svc"):
        yield label_line(model, "LIBSVM")
    yield from _probability_lines(model, ours, signs)
    if kind.endswith("svc"):
        yield line_of("nr_sv", *map(len, classes))
    yield "SV"
    origin = model._origin or Origin()
    for vector, row in chain(*classes):
        if kernel._is_precomputed:
            point = f" 0:{origin.serials[centres[vector]] if origin.serials else centres[vector] + 1}"
        else:
            point = format_pairs(centres, vector, int(origin.index_base != 0))
        yield line_of(*row) + point


def _probability_lines(model: Model, ours: Array, signs: Array) -> list[str]:
    if model._is_logistic:
        parameters = np.tile([-1.0, 0.0], (len(ours), 1))
    elif model._calibration:
        parameters = model._calibration.parameters
    else:
        return []
    if parameters.ndim == 1:
        return [line_of("probA" if model._method == "laplace" else "prob_density_marks", *parameters)]
    if model._method == "class_sigmoid" and model._scheme != "single":
        raise inexpressible(
            "LIBSVM", "it has a sigmoid for each pair, as probability=True fits, not each class"
        )
    slopes, offsets = parameters.T
    return [line_of("probA", *slopes[ours]), line_of("probB", *(signs * offsets)[ours])]


def _read_kernel(text: ModelText) -> kernels.Kernel | None:
    """None for a polynomial of degree 0."""
    kind = _KERNELS[text.word("kernel_type", _KERNELS)]
    if kind is kernels.Polynomial and text.integer("degree", 0, HIGHEST_DEGREE) == 0:
        return None
    try:
        return kind(**{field: text.numbers(field, 1).item() for field in parameters_of(kind)})
    except InputError as error:
        raise Fault(str(error), text["gamma"][0]) from None


def _read_serials(rows: ParsedRows) -> Array:
    serials = rows.values
    is_bad = rows.counts != 1
    if not is_bad.any():
        is_bad = (rows.indices != 0) | (serials != np.rint(serials).clip(1, LARGEST_INDEX))
    for line in rows.lines[is_bad]:
        raise Fault("a precomputed kernel's vector must be 0:serial alone.", line)
    return serials.astype(np.int64)


def _their_pairs(order: Array) -> tuple[Array, Array]:
    """For each of our scores, the place of its pair in the file, and the sign between the two."""
    pairs = order[np.array(np.triu_indices(len(order), 1))]
    theirs = np.lexsort([pairs.max(axis=0), pairs.min(axis=0)])
    signs = np.sign(pairs[1] - pairs[0])[theirs]
    return theirs, -signs if len(order) == 2 else signs  # with two classes ours is positive for the later


def _by_pair(table: Array, sizes: Array) -> Matrix:
    """The file's table of coefficients, spread out to a column for each pair."""
    spread = pair_sides(len(sizes))[np.repeat(range(len(sizes)), sizes)]
    spread.data = table.ravel()
    spread.eliminate_zeros()
    return spread


def _by_class(coefficients: Matrix, count: int) -> Iterator[list[tuple[int, Array]]]:
    """The inverse of `_by_pair`: for each class, its centres and their coefficients.

    A coefficient goes to the class that it speaks for, so a centre that speaks for two is written twice.
    """
    for pairs in pair_sides(count):
        speaking = sp.csr_array(coefficients[:, pairs.indices] * pairs.data).maximum(0)
        vectors = np.unique(speaking.nonzero()[0])
        yield list(zip(vectors, dense(speaking[vectors]) * pairs.data, strict=True))


def _as_expansion(model: Model, factor: float) -> tuple[Matrix, Matrix, Array]:
    """Centres, coefficients and intercepts that act on raw rows through the kernel without its factor."""
    if form := linear_form(model):  # each w is written as one vector, which is exact and small
        columns, w, intercepts = form
        packed = sp.csr_array(w.T)
        shape = len(intercepts), LARGEST_INDEX + 1
        centres = sp.csr_array((packed.data, columns[packed.indices], packed.indptr), shape)
        return centres, sp.eye_array(len(intercepts)), intercepts
    if model._scaling:
        raise inexpressible("LIBSVM", "it cannot hold a scaling, so scale the files with svm-scale instead")
    terms = _faithful(model, model._terms.w) if isinstance(model._terms, Weights) else model._terms
    centres = terms.centres if model.kernel._is_precomputed else sp.csr_array(terms.centres).sorted_indices()
    return centres, factor * terms.coefficients, model._intercepts


def _faithful(model: Model, w: Array) -> Expansion:
    """The weights were certified, so the sum over support vectors must be shown to give the same scores."""
    if (terms := model._expansion) is None:
        raise inexpressible("LIBSVM", "its weights are not a combination of training rows")
    if model._drift(terms, terms.centres) <= FAITHFUL:
        return terms
    # A gap ties the dual variables to w only as closely as its square root, so fit them to w.
    coefficients = sp.csc_array(terms.coefficients, copy=True)
    for column, (start, stop) in enumerate(pairwise(coefficients.indptr)):
        features = model.kernel._checked_features(terms.centres[coefficients.indices[start:stop]]).T
        values = coefficients.data[start:stop]
        values += np.linalg.lstsq(features, w[:, column] - features @ values)[0]
    terms = Expansion(terms.centres, sp.csr_array(coefficients))
    if (drift := model._drift(terms, terms.centres)) <= FAITHFUL:
        return terms
    raise inexpressible(
        "LIBSVM",
        f"as a sum over support vectors its scores would be off by a relative {drift:.0e}, since large "
        "terms cancel. Standardise the features and train again",
    )
