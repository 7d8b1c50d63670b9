"""LIBSVM's model files, both ways.

The file lists classes in an order of its own, and a pair's score is positive for the one listed first. A
support vector belongs to one class, and has a coefficient against each of the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp import kernels
from svmqp._linalg.arrays import Array, Matrix, dense
from svmqp._model import FAITHFUL, Expansion, Model, Origin, Weights
from svmqp._probability import MARKS, Calibration
from svmqp.errors import InputError
from svmqp.io._files import Fault, format_number
from svmqp.io._libsvm_text import ParsedRows, format_pairs, parse_rows
from svmqp.io._limits import HIGHEST_DEGREE, LARGEST_INDEX, MOST_CLASSES, MOST_SUPPORT_VECTORS
from svmqp.io._model_text import (
    Header,
    Line,
    inexpressible,
    label_line,
    line_of,
    linear_form,
    parse_numbers,
    unscaled,
)

_KERNELS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "linear": (kernels.Linear, ()),
    "polynomial": (kernels.Polynomial, ("degree", "gamma", "coef0")),
    "rbf": (kernels.RBF, ("gamma",)),
    "sigmoid": (kernels.Sigmoid, ("gamma", "coef0")),
    "precomputed": (kernels.Precomputed, ()),
}
_FAMILIES = {
    "c_svc": None,
    "nu_svc": "nu_margin",
    "one_class": "one_class",
    "epsilon_svr": None,
    "nu_svr": "nu_regression",
}
_CERTAIN = "1e30"  # stands for the infinite rho that LIBSVM writes where a class has no weight


def read_libsvm_model(header: Header, body: Iterator[Line]) -> Model:
    kind = header.word("svm_type", _FAMILIES)
    kernel = _read_kernel(header)
    count = header.integer("nr_class", *((1, MOST_CLASSES) if kind.endswith("svc") else (2, 2)))
    total = header.integer("total_sv", 0, MOST_SUPPORT_VECTORS)
    intercepts = -_read_rho(header, count * (count - 1) // 2)
    coefficients, rows = _read_vectors(body, count - 1, total)
    base = int(rows.indices.min(initial=1) > 0)
    if kernel is not None and kernel._is_precomputed:
        centres = _read_serials(rows) - 1
    else:
        centres = rows.matrix(base, rows.width(base))

    task: dict[str, Any] = {"classes": np.array([-1, 1]) if kind == "one_class" else None}
    calibration = None
    if kind == "one_class" and "prob_density_marks" in header:
        calibration = Calibration("density", header.numbers("prob_density_marks", MARKS))
    elif kind.endswith("svr") and "probA" in header:
        calibration = Calibration("laplace", header.numbers("probA", 1))
    if kind.endswith("svc"):
        classes, order = header.classes(count)
        sizes = header.integers("nr_sv", count, 0, total)
        if sizes.sum() != total:
            raise Fault(f"nr_sv adds up to {sizes.sum():,}, but total_sv is {total:,}.", header["nr_sv"][0])
        pairs, signs = _our_pairs(order)
        coefficients = _by_pair(coefficients, sizes, pairs, signs)
        intercepts = (signs * intercepts)[np.argsort(pairs)]
        task = {"classes": classes, "_label_order": order, "_scheme": "single" if count == 2 else "ovo"}
        if "probA" in header or "probB" in header:
            slopes, offsets = (header.numbers(keyword, len(pairs)) for keyword in ("probA", "probB"))
            sigmoids = np.column_stack([slopes, signs * offsets])
            calibration = Calibration("sigmoid", sigmoids[np.argsort(pairs)])
    if kernel is None:  # every value is 1, so the scores are constants
        kernel, intercepts = kernels.Linear(), intercepts + coefficients.sum(axis=0)
        centres, coefficients = centres[:0], coefficients[:0]
    return Model(
        kernel=kernel,
        n_features=None,
        _terms=Expansion(centres, coefficients),
        _intercepts=intercepts,
        _origin=None if kernel._is_precomputed else Origin(index_base=base),
        _family=_FAMILIES[kind],
        _calibration=calibration,
        **task,
    )


def libsvm_lines(model: Model) -> Iterator[str]:
    if model._scheme == "ovr":
        raise inexpressible("LIBSVM", "it votes one against one, and this model is one-against-rest")
    if model._breaks_ties:
        raise inexpressible("LIBSVM", "it gives a tie to the first class, and this model has break_ties")
    kernel, factor = unscaled(model.kernel)
    name = next((name for name, (kind, _) in _KERNELS.items() if type(kernel) is kind), None)
    if name is None:
        raise inexpressible("LIBSVM", f"it has no kernel like {model.kernel!r}")
    centres, coefficients, intercepts = _as_expansion(model, factor)
    order = np.array([1, 0]) if model.classes is None else model._order
    pairs, signs = _our_pairs(order)
    vectors, owners, table = _by_class(sp.csr_array(coefficients)[:, pairs], signs, len(order))

    kind = "epsilon_svr" if model.classes is None else "c_svc"
    kind = next((each for each, family in _FAMILIES.items() if family and family == model._family), kind)
    yield f"svm_type {kind}\nkernel_type {name}"
    yield from (f"{field} {format_number(getattr(kernel, field))}" for field in _KERNELS[name][1])
    yield f"nr_class {len(order)}\ntotal_sv {len(vectors)}"
    yield line_of("rho", *-signs * intercepts[pairs])
    if kind.endswith("svc"):
        yield label_line(model, "LIBSVM")
    for keyword, values in _probability_lines(model, pairs, signs).items():
        yield line_of(keyword, *values)
    if kind.endswith("svc"):
        yield line_of("nr_sv", *np.bincount(owners, minlength=len(order)))
    yield "SV"
    origin = model._origin or Origin()
    base = 1 if origin.index_base is None else origin.index_base
    for vector, row in zip(vectors, table, strict=True):
        if kernel._is_precomputed:
            point = f" 0:{origin.serials[centres[vector]] if origin.serials else centres[vector] + 1}"
        else:
            point = format_pairs(centres, vector, base)
        yield line_of(*row) + point


def _probability_lines(model: Model, pairs: Array, signs: Array) -> dict[str, Array]:
    if model._is_logistic:
        return {"probA": -np.ones(len(pairs)), "probB": np.zeros(len(pairs))}
    if model._calibration is None:
        return {}
    method, parameters = model._calibration.method, model._calibration.parameters
    if method in ("laplace", "density"):
        return {"probA" if method == "laplace" else "prob_density_marks": parameters}
    if method == "class_sigmoid" and model._scheme != "single":
        raise inexpressible(
            "LIBSVM", "it has a sigmoid for each pair, as probability=True fits, not each class"
        )
    return {"probA": parameters[pairs, 0], "probB": signs * parameters[pairs, 1]}


def _read_rho(header: Header, count: int) -> Array:
    line, text = header["rho"]
    tokens = text.replace("inf", _CERTAIN).split()
    return np.array(parse_numbers(tokens, count, "rho", line))


def _read_kernel(header: Header) -> kernels.Kernel | None:
    """None for a polynomial of degree 0."""
    kind, fields = _KERNELS[header.word("kernel_type", _KERNELS)]
    if "degree" in fields and header.integer("degree", 0, HIGHEST_DEGREE) == 0:
        return None
    try:
        return kind(**{field: float(header.numbers(field, 1)[0]) for field in fields})
    except InputError as error:
        raise Fault(str(error), header["gamma"][0]) from None


def _read_vectors(body: Iterator[Line], columns: int, total: int) -> tuple[Array, ParsedRows]:
    coefficients, points, first = [], [], None
    for line, text in body:
        first = first or line
        tokens = text.split(None, columns)
        if tokens:
            coefficients.append(parse_numbers(tokens[:columns], columns, "a vector's coefficients", line))
        points.append(f"0 {''.join(tokens[columns:])}\n" if tokens else "\n")  # a data line, labelled 0
    if len(coefficients) != total:
        raise Fault(f"the header promises {total:,} support vectors, but {len(coefficients):,} follow.")
    blocks = (((first or 0) + i, "".join(points[i : i + 256])) for i in range(0, len(points), 256))
    return np.array(coefficients).reshape(total, columns), parse_rows(blocks)


def _read_serials(rows: ParsedRows) -> Array:
    serials, is_bad = rows.values, rows.counts != 1
    if not is_bad.any():
        is_bad = (rows.indices != 0) | (serials != np.rint(serials).clip(1, LARGEST_INDEX))
    for line in rows.lines[is_bad]:
        raise Fault("a precomputed kernel's vector must be 0:serial alone.", line)
    return serials.astype(np.int64)


def _pair_number(a: Array, b: Array, count: int) -> Array:
    """The place of {a, b} in (0, 1), (0, 2), …, (1, 2), …"""
    low, high = np.minimum(a, b), np.maximum(a, b)
    return low * (2 * count - low - 1) // 2 + high - low - 1


def _our_pairs(order: Array) -> tuple[Array, Array]:
    """For each of the file's pairs, our score's column and the sign between the two."""
    first, second = (order[side] for side in np.triu_indices(len(order), 1))
    signs = np.where(first < second, 1.0, -1.0)
    # With two classes our score is positive for the later class.
    return _pair_number(first, second, len(order)), -signs if len(order) == 2 else signs


def _by_pair(table: Array, sizes: Array, pairs: Array, signs: Array) -> Matrix:
    """The file's table of coefficients, spread out to one column for each of our scores."""
    vectors, columns = np.nonzero(table)
    owners = np.repeat(np.arange(len(sizes)), sizes)[vectors]
    pair = _pair_number(owners, columns + (columns >= owners), len(sizes))
    entries = signs[pair] * table[vectors, columns], (vectors, pairs[pair])
    spread = sp.csr_array(entries, shape=(len(table), len(pairs)))
    return dense(spread) if len(pairs) <= 1 else spread


def _by_class(coefficients: Matrix, signs: Array, count: int) -> tuple[Array, Array, Array]:
    """The inverse of `_by_pair`: each line's centre, its class and its coefficients.

    A coefficient goes to the class that it speaks for, so a centre that speaks for two is written twice.
    """
    entries = sp.coo_array(coefficients)
    entries.eliminate_zeros()
    values = signs[entries.col] * entries.data
    first, second = (side[entries.col] for side in np.triu_indices(count, 1))
    owners, others = np.where(values > 0, first, second), np.where(values > 0, second, first)
    stride = max(coefficients.shape[0], 1)
    keys, lines = np.unique(owners * stride + entries.row, return_inverse=True)
    table = np.zeros((len(keys), count - 1))
    np.add.at(table, (lines, others - (others > owners)), values)
    return keys % stride, keys // stride, table


def _as_expansion(model: Model, factor: float) -> tuple[Matrix, Matrix, Array]:
    """Centres, coefficients and intercepts that act on raw rows through the kernel without its factor."""
    form = linear_form(model)
    if form is not None:  # each w is written as one vector, which is exact and small
        columns, w, intercepts = form
        packed = sp.csr_array(w.T)
        shape = (w.shape[1], int(columns.max(initial=0)) + 1)
        centres = sp.csr_array((packed.data, columns[packed.indices], packed.indptr), shape)
        return centres, sp.eye_array(shape[0], format="csr"), intercepts
    if model._scaling is not None:
        raise inexpressible("LIBSVM", "it cannot hold a scaling, so scale the files with svm-scale instead")
    terms = model._terms if isinstance(model._terms, Expansion) else model._expansion
    if terms is None:
        raise inexpressible("LIBSVM", "its weights are not a combination of training rows")
    if isinstance(model._terms, Weights):
        terms = _faithful(model, model._terms.w, terms)
    centres = terms.centres if model.kernel._is_precomputed else sp.csr_array(terms.centres).sorted_indices()
    return centres, factor * terms.coefficients, model._intercepts


def _faithful(model: Model, w: Array, terms: Expansion) -> Expansion:
    """The weights were certified, so the sum over support vectors must be shown to give the same scores."""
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
