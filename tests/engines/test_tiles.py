import numpy as np
import pytest
import scipy.sparse as sp

from svmqp import kernels
from svmqp._compiled.tiles import Tiles
from svmqp._gram.expansion import expand
from svmqp._gram.matrix import Gram
from svmqp._gram.tiled import as_tiled
from svmqp._linalg.arrays import EPS, dense
from svmqp._linalg.repeats import representatives
from svmqp._methods.kernel.columns import Columns
from svmqp._methods.kernel.single_precision import SingleColumns
from svmqp.errors import InputError


def textbook(kernel, X, centres):
    differences = np.abs(dense(X).astype(np.longdouble)[:, None] - dense(centres))
    return np.exp(-kernel.gamma * (differences ** (2 if isinstance(kernel, kernels.RBF) else 1)).sum(axis=2))


def rows(kind, count, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 20)) / 2
    if "sparse" in kind:
        X *= random.random(X.shape) < 0.2
    if "timestamps" in kind:
        X[:, 0] += 1.7e9
    if "counts" in kind:
        X = np.round(X * 3)
        X[:, 0] += 1e5
    if "far" in kind:
        X[::7, 3] += 1e6
    return sp.csr_array(X) if "sparse" in kind else X


@pytest.mark.parametrize("kernel", [kernels.RBF(0.3), kernels.Laplacian(0.3)], ids=repr)
@pytest.mark.parametrize(
    "kind", ["dense", "timestamps", "far", "sparse", "sparse timestamps", "sparse counts", "sparse far"]
)
@pytest.mark.parametrize("layout", [lambda X: X, dense, sp.csr_array], ids=["same", "dense", "sparse"])
def test_entries_are_right_to_round_off(kernel, kind, layout):
    X, centres = layout(rows(kind, 101, 0)), rows(kind, 53, 1)
    out = np.empty((53, 101))
    Tiles(*as_tiled(kernel, X, centres)).columns(np.arange(101), np.arange(53), out)
    assert np.abs(out.T - textbook(kernel, X, centres)).max() <= 4 * EPS


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_polynomial_entries(degree, kind):
    kernel, X, centres = (
        kernels.Polynomial(degree, gamma=0.3, coef0=-0.5),
        rows(kind, 101, 0),
        rows(kind, 53, 1),
    )
    out = np.empty((53, 101))
    Tiles(*as_tiled(kernel, X, centres)).columns(np.arange(101), np.arange(53), out)
    expected = (0.3 * dense(X).astype(np.longdouble) @ dense(centres).T - 0.5) ** degree
    assert np.abs(out.T - expected).max() <= 4 * degree * EPS * np.abs(expected).max()


def test_a_polynomial_that_overflows_is_refused():
    X = rows("dense", 101, 0)
    with pytest.raises(InputError, match="overflows"):
        expand(kernels.Polynomial(3), X * 1e120, X, np.ones(101))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_square_of_wide_rows_is_mirrored_exactly(offset):
    kernel, X = kernels.RBF(0.01), np.random.default_rng(0).normal(size=(301, 70)) + offset
    chosen, out = np.arange(1, 301), np.full((300, 304), np.nan)
    Tiles(*as_tiled(kernel, X, X)).square(chosen, out)
    assert (out[:, :300] == out[:, :300].T).all()
    assert np.abs(out[:, :300] - textbook(kernel, X[chosen], X[chosen])).max() <= 4 * EPS


def from_origin(X, manhattan):
    blocks = Tiles(X, np.zeros((1, 1)), 1.0, manhattan)
    return blocks.product(np.arange(len(X)), np.arange(1), np.ones(1))


def test_the_exponential_over_its_whole_range():
    X = np.linspace(0, 707, 20_001)[:, None]
    values = from_origin(X, True)
    assert np.abs(values / np.exp(-X[:, 0].astype(np.longdouble)) - 1).max() <= 2 * EPS
    assert not from_origin(np.array([[30.0], [1e200]]), False).any()


@pytest.mark.parametrize(
    "layout", [lambda c: c[:, 0], lambda c: c, sp.csr_array], ids=["vector", "dense", "sparse"]
)
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_expansions(layout, kind):
    kernel, X, centres = kernels.RBF(0.3), rows(kind, 700, 0), rows(kind, 130, 1)
    random = np.random.default_rng(2)
    coefficients = layout(random.normal(size=(130, 45)) * (random.random((130, 45)) < 0.3))
    expected = (textbook(kernel, X, centres) @ dense(coefficients)).astype(float)
    assert expand(kernel, X, centres, coefficients) == pytest.approx(expected, abs=1e-13)


def test_very_wide_rows_stay_sparse():
    narrow, kernel = rows("sparse", 100, 0), kernels.RBF(0.3)
    X = sp.csr_array(
        (narrow.data, narrow.indices.astype(np.int64) * 10**9, narrow.indptr), shape=(100, 10**11)
    )
    expected = textbook(kernel, narrow, narrow).sum(axis=1).astype(float)
    assert expand(kernel, X, X, np.ones(100)) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("kernel", [kernels.RBF(0.3), kernels.Laplacian(0.3), kernels.RBF(1e-4)], ids=repr)
@pytest.mark.parametrize("kind", ["dense", "timestamps", "sparse", "sparse timestamps"])
def test_a_single_precision_product_is_within_its_stated_error(kernel, kind):
    X, random = rows(kind, 1001, 0), np.random.default_rng(1)
    gram = Gram(kernel, X)
    single = SingleColumns.of(Columns(gram, None))
    chosen, columns = np.arange(3, 1001, 5), np.sort(random.choice(1001, 400, replace=False))
    coefficients = 1e-30 * np.sort(random.normal(size=400))  # sorted, so that partial sums grow large
    expected = textbook(kernel, X[chosen], X[columns]) @ coefficients
    assert np.abs(single.times(columns, coefficients, chosen) - expected).max() <= single.error(
        coefficients, columns
    )
    single.fill(chosen, block := np.empty((200, 200), np.float32))
    assert np.abs(block - textbook(kernel, X[chosen], X[chosen])).max() <= 1e-6


def test_points_that_float32_would_blur_stay_in_float64():
    gram = Gram(kernels.RBF(0.3), rows("far", 1001, 0))
    assert SingleColumns.of(Columns(gram, None)) is None


@pytest.mark.parametrize("layout", [np.array, sp.csr_array], ids=["dense", "sparse"])
def test_only_equal_rows_share_a_representative(layout):
    # The last two differ by too little to change any sum of their entries.
    X = layout(np.array([[1.0, 2], [0, 0], [2, 1], [1, 2], [0, 0], [1e20, 1], [1e20, 2]]))
    source = representatives(X)
    assert source[0] == source[3] in (0, 3) and source[1] == source[4] in (1, 4)
    assert source[[2, 5, 6]].tolist() == [2, 5, 6]


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_a_product_over_repeated_rows(kind):
    random, kernel = np.random.default_rng(0), kernels.RBF(0.3)
    X, coefficients = rows(kind, 90, 0)[random.integers(90, size=300)], random.normal(size=300)
    expected = (textbook(kernel, X, X) @ coefficients).astype(float)
    assert Gram(kernel, X).times(coefficients) == pytest.approx(expected, abs=1e-13)
