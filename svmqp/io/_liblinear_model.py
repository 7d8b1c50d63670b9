"""LIBLINEAR's model files, both ways."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from svmqp._model import Model, Origin, Weights
from svmqp.errors import _cure
from svmqp.io._files import Fault
from svmqp.io._limits import LARGEST_INDEX, MOST_LIBLINEAR_WEIGHTS
from svmqp.io._model_text import ModelText, inexpressible, label_line, line_of, linear_form
from svmqp.kernels import Linear

_LOGISTIC = ("L2R_LR", "L1R_LR", "L2R_LR_DUAL")
_MARGIN = ("L2R_L2LOSS_SVC_DUAL", "L2R_L2LOSS_SVC", "L2R_L1LOSS_SVC_DUAL", "L1R_L2LOSS_SVC", "MCSVM_CS")
_REGRESSION = ("L2R_L2LOSS_SVR", "L2R_L2LOSS_SVR_DUAL", "L2R_L1LOSS_SVR_DUAL")


def read_liblinear_model(text: ModelText) -> Model:
    solver = text.word("solver_type", (*_LOGISTIC, *_MARGIN, *_REGRESSION, "ONECLASS_SVM"))
    is_classifier = solver in _LOGISTIC + _MARGIN
    is_one_class = solver == "ONECLASS_SVM"
    count = text.class_count(is_classifier)
    width = text.integer("nr_feature", 0, LARGEST_INDEX)
    (bias,) = text.numbers("bias", 1)
    w, _ = text.table(
        width + (bias >= 0), 1 if count == 2 and solver != "MCSVM_CS" else count, has_points=False
    )
    classes = np.array([-1, 1]) if is_one_class else None
    order = None
    if is_classifier:
        classes, order = text.classes(count)
        # With two classes LIBLINEAR looks at the first column alone, which is positive for the first label.
        w = w[:, :1] * (1 if order[0] else -1) if count == 2 else w[:, order.argsort()]
    with np.errstate(over="ignore"):
        intercepts = bias * w[width] if bias >= 0 else np.zeros(w.shape[1])
        if is_one_class:
            intercepts -= text.numbers("rho", 1)
    if not np.isfinite(intercepts).all():
        raise Fault("the intercept overflows.", text["bias"][0])
    return Model(
        kernel=Linear(),
        classes=classes,
        n_features=None,
        _terms=Weights(w[:width], np.arange(width)),
        _intercepts=intercepts,
        _scheme="single" if count == 2 else "ovr",
        _label_order=order,
        _is_logistic=solver in _LOGISTIC,
        _family="one_class" if is_one_class else None,
        _origin=Origin(index_base=1),
    )


def liblinear_lines(model: Model) -> Iterator[str]:
    form = linear_form(model)
    libsvm = _cure("format", "format='libsvm'", "libsvm")
    if form is None:
        raise inexpressible("LIBLINEAR", f"it has only the linear kernel, and this is {model.kernel!r}")
    if model._scheme == "ovo":
        raise inexpressible("LIBLINEAR", f"it has no one-against-one voting, as {libsvm} has")
    if model._calibration:
        raise inexpressible("LIBLINEAR", f"it has no place for fitted probabilities, as {libsvm} has")
    if model._origin and model._origin.index_base == 0:
        raise inexpressible("LIBLINEAR", "its indices start at 1, and the training file's started at 0")
    columns, w, intercepts = form
    width = model.n_features or int(columns.max(initial=-1)) + 1
    if (count := width * w.shape[1]) > MOST_LIBLINEAR_WEIGHTS:
        raise inexpressible("LIBLINEAR", f"it would list {count:,} weights, zeros too, unlike {libsvm}")
    is_one_class = model._family == "one_class"
    w = np.vstack([w, intercepts])  # the intercept is the weight of a constant feature 1
    if is_one_class:
        yield "solver_type ONECLASS_SVM\nnr_class 2"
    elif model.classes is None:
        yield "solver_type L2R_L1LOSS_SVR_DUAL\nnr_class 2"
    else:
        order = model._order
        if model._scheme == "single":
            w = w if order[0] else -w
        else:
            w = w[:, order[:1]] - w[:, order[1:]] if len(order) == 2 else w[:, order]
        yield f"solver_type {'L2R_LR' if model._is_logistic else 'L2R_L1LOSS_SVC_DUAL'}"
        yield f"nr_class {len(order)}\n{label_line(model, 'LIBLINEAR')}"
    yield f"nr_feature {width}"
    yield line_of("bias -1\nrho", -intercepts[0]) + "\nw" if is_one_class else "bias 1\nw"
    rows = dict(zip([*columns, width], w, strict=True))
    zeros = np.zeros(w.shape[1])
    for column in range(width + (not is_one_class)):
        yield line_of(*rows.get(column, zeros))
