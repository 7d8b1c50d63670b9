"""An export, or a sum over `dual_coef_`, gives the certified scores or says that it cannot."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp as sq
from svmqp import kernels, losses, penalties
from svmqp.estimators import SVC, SVR
from tests.references import sample

X, Y = sample(n=60)
TARGETS = sample("regression", n=60)[1]
THREE = np.digitize(TARGETS, [2.5, 4])
CUBIC = kernels.Polynomial(3)


def exported(model, path, format="libsvm"):
    sq.io.save(model, path / "model", format=format)
    return sq.io.load(path / "model")


def test_a_polynomial_on_raw_features_is_refused_also_after_loading(tmp_path):
    raw, y = sq.datasets.breast_cancer(standardize=False)
    solution = sq.solve(sq.soft_margin(raw[:150, :4], y[:150] == y[0], kernel=CUBIC))
    assert solution.certificate.ok
    for model in (solution, exported(solution, tmp_path, "svmqp")):
        with pytest.raises(sq.InputError, match="terms cancel. Standardise"):
            exported(model, tmp_path)


@pytest.mark.parametrize("y", [Y, THREE, TARGETS], ids=["two", "three", "numbers"])
def test_coefficients_that_are_slightly_off_are_fitted_to_the_weights(y, tmp_path):
    estimator = SVR(kernel=CUBIC, loss=losses.Squared()) if y is TARGETS else SVC(kernel=CUBIC)
    model = estimator.fit(X, y).model_
    off = replace(model._expansion, coefficients=1.001 * model._expansion.coefficients)
    scores = exported(replace(model, _expansion=off), tmp_path).decision_function(X)
    np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("format", ["libsvm", "liblinear"])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_scaling_is_folded_into_the_weights_only_where_digits_remain(kind, format, tmp_path):
    def fitted(rows):
        return make_pipeline(StandardScaler(), kind(kernel="linear")).fit(rows, Y)

    near = fitted(X + 1e6)
    np.testing.assert_allclose(exported(near, tmp_path, format).predict(X + 1e6), near.predict(X + 1e6), 1e-6)
    with pytest.raises(sq.InputError, match="far from zero"):
        exported(fitted(X + 1e14), tmp_path, format)


@pytest.mark.parametrize(
    ("options", "rows", "rebuilds"),
    [
        ({"kernel": CUBIC}, X, True),
        ({"kernel": kernels.RBF(1)}, X, True),
        ({"kernel": CUBIC}, X * [1, 30, 1000], False),
        ({"kernel": kernels.Linear(), "penalty": penalties.Lasso()}, X, False),
        ({"kernel": kernels.RBF(1), "constraints": {"low": lambda v: v.scores <= 0.5}}, X, False),
    ],
)
def test_dual_coef_warns_where_it_does_not_rebuild_the_scores(options, rows, rebuilds):
    svc = SVC(**options).fit(rows, Y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        scores = options["kernel"](rows, svc.support_vectors_) @ svc.dual_coef_[0] + svc.intercept_
    assert np.allclose(scores, svc.decision_function(rows), atol=1e-6) == rebuilds
    assert [warning.category for warning in caught] == [sq.SvmqpWarning] * (not rebuilds)
