"""LIBSVM's and LIBLINEAR's model files, against the makers' own packages."""

import re
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from svmqp._cli import main
from svmqp._model import Origin
from svmqp.errors import InputError
from svmqp.io import load, read_data, save, write_data
from tests.io.examples import examples
from tests.shared_data import data_path

svm = pytest.importorskip("libsvm.svmutil")
linear = pytest.importorskip("liblinear.liblinearutil")

EXAMPLES = examples()
TOOLS = {
    "libsvm": (svm.svm_train, svm.svm_save_model, svm.svm_load_model, svm.svm_predict),
    "liblinear": (linear.train, linear.save_model, linear.load_model, linear.predict),
}
LABELS = [(1, -1), (-1, 1), (0, 1), (1, 0), (3, 1, 2), (5, 9, -2, 7)]
REFUSALS = {
    "libsvm": {
        "rbf-scaled": "scaling",
        "combined": "no kernel like",
        "text-labels": "integers",
        "one-against-rest": "one-against-rest",
    },
    "liblinear": {
        **{
            kind: "only the linear" for kind, e in EXAMPLES.items() if not repr(e.model).endswith("Linear()>")
        },
        "text-labels": "integers",
        "wide-linear": "zeros too",
        "linear-one-against-one": "one-against-one",
    },
}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    # LIBSVM's OpenMP threads spin for each row, which takes seconds on a busy machine.
    with threadpool_limits(1, user_api="openmp"):
        yield


def as_dicts(X, serials=False):
    X = sp.csr_array(X)
    parts = (slice(*ends) for ends in zip(X.indptr, X.indptr[1:], strict=False))
    rows = [dict(zip((X.indices[part] + 1).tolist(), X.data[part].tolist(), strict=True)) for part in parts]
    return [{0: i + 1, **row} for i, row in enumerate(rows)] if serials else rows


def their_predictions(tool, path, rows, options=""):
    _, _, load_model, predict = TOOLS[tool]
    labels, _, values = predict([], rows, load_model(str(path)), f"-q {options}")
    return np.array(labels), np.array(values)


def train_with(tool, path, labels, options):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(48, 4))
    y = X[:, 0] + rng.normal(size=48) if labels is None else np.resize(labels, 48)
    X[:, 1] += 0.3 * y
    train, save_model, _, _ = TOOLS[tool]
    save_model(str(path), train(y.tolist(), as_dicts(X), f"-q {options}"))
    return rng.normal(size=(60, 6))


def check_both_ways(tool, folder, labels, options):
    rows = train_with(tool, folder / "theirs", labels, options)
    model = load(folder / "theirs")
    save(model, folder / "ours")
    save(load(folder / "ours"), folder / "back", format=tool)
    for X in (rows[:, :4], rows[:, :2], rows):  # as wide as in training, narrower and wider
        expected, _ = their_predictions(tool, folder / "theirs", as_dicts(X))
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-10)
        np.testing.assert_allclose(
            their_predictions(tool, folder / "back", as_dicts(X))[0], expected, atol=1e-10
        )


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("options", ["-t 0", "-t 1 -r 1", "-t 2", "-t 3", "-b 1"])
def test_libsvm_classifiers(tmp_path, labels, options):
    check_both_ways("libsvm", tmp_path, labels, options)


@pytest.mark.parametrize("labels", [(0, 1), (1, 0)])
def test_libsvm_nu_classifiers(tmp_path, labels):
    # Two classes only: with more, svm_predict of libsvm-official 3.37 overruns its buffer and crashes.
    check_both_ways("libsvm", tmp_path, labels, "-s 1")


@pytest.mark.parametrize("tool", TOOLS)
def test_a_model_trained_on_a_single_label(tmp_path, tool):
    rows = train_with(tool, tmp_path / "m", (4,), "")
    assert set(load(tmp_path / "m").predict(rows)) == {4}


@pytest.mark.parametrize("options", ["-s 2", "-s 3", "-s 3 -t 0 -b 1", "-s 4 -t 1", "-s 3 -p 100"])
def test_libsvm_regressors_and_one_class(tmp_path, options):
    check_both_ways("libsvm", tmp_path, None, options)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "options", ["-s 0", "-s 1 -B 2", "-s 2", "-s 3", "-s 4 -B 1", "-s 5", "-s 6", "-s 7"]
)
def test_liblinear_classifiers(tmp_path, labels, options):
    check_both_ways("liblinear", tmp_path, labels, options)


@pytest.mark.parametrize("options", ["-s 11 -B 3", "-s 12", "-s 13", "-s 21"])
def test_liblinear_regressors_and_one_class(tmp_path, options):
    check_both_ways("liblinear", tmp_path, None, options)


@pytest.mark.parametrize("labels", [(0, 1), (1, 0), (3, 1, 2)])
def test_liblinear_probabilities(tmp_path, labels):
    X = train_with("liblinear", tmp_path / "m", labels, "-s 0 -B 1")
    _, expected = their_predictions("liblinear", tmp_path / "m", as_dicts(X), "-b 1")
    np.testing.assert_allclose(load(tmp_path / "m").predict_proba(X), expected[:, np.argsort(labels)])


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("kind", EXAMPLES)
def test_our_models_predict_the_same_there_or_are_refused(tmp_path, tool, kind):
    model, X, scores = EXAMPLES[kind]
    if kind in REFUSALS[tool]:
        with pytest.raises(InputError, match=REFUSALS[tool][kind]):
            save(model, tmp_path / "m", format=tool)
        assert not list(tmp_path.iterdir())
        return
    save(model, tmp_path / "m", format=tool)
    labels, values = their_predictions(tool, tmp_path / "m", as_dicts(X, kind == "precomputed"))
    np.testing.assert_allclose(values.reshape(scores.shape), scores, atol=1e-12)
    np.testing.assert_allclose(labels, model.predict(X), atol=1e-12)
    np.testing.assert_allclose(load(tmp_path / "m").decision_function(X), scores, atol=1e-12)


def test_further_refusals(tmp_path):
    with pytest.raises(InputError, match="combination of training rows"):
        save(replace(EXAMPLES["polynomial"].model, _expansion=None), tmp_path / "m", format="libsvm")
    with pytest.raises(InputError, match="start at 1"):
        save(replace(EXAMPLES["linear"].model, _origin=Origin(0)), tmp_path / "m", format="liblinear")


@pytest.mark.parametrize(
    ("labels", "rho"),
    [("1 0", "0"), ("0 1", "0"), ("3 1 2", "0 0 0"), ("3 1 2", "-1 1 -1"), ("2 3 1", "0 -1 0")],
)
def test_ties_fall_as_in_libsvm(tmp_path, labels, rho):
    count = len(labels.split())
    (tmp_path / "m").write_text(
        f"svm_type c_svc\nkernel_type linear\nnr_class {count}\ntotal_sv 1\nrho {rho}\nlabel {labels}\n"
        f"nr_sv 1{' 0' * (count - 1)}\nSV\n{'1 ' * (count - 1)}1:1\n"
    )
    expected, _ = their_predictions("libsvm", tmp_path / "m", [{2: 1}])
    assert load(tmp_path / "m").predict([[0, 1]]) == expected


def test_a_precomputed_model_of_libsvm(tmp_path):
    points = np.random.default_rng(0).normal(size=(30, 3))
    K, y = points @ points.T, np.resize([2, 1, 3], 30)
    svm.svm_save_model(str(tmp_path / "m"), svm.svm_train(y.tolist(), as_dicts(K, True), "-q -t 4"))
    write_data(tmp_path / "test", K[:9], y[:9], format="precomputed")
    model = load(tmp_path / "m")
    expected, _ = their_predictions("libsvm", tmp_path / "m", as_dicts(K[:9], True))
    np.testing.assert_array_equal(model.predict(read_data(tmp_path / "test", model=model)[0]), expected)
    with pytest.raises(InputError, match="only 2 columns"):
        model.predict(K[:2, :2])


def test_heart_scale_gives_the_published_result(tmp_path):
    X, y = read_data(data_path("libsvm/heart_scale"))
    svm.svm_save_model(str(tmp_path / "m"), svm.svm_train(y.tolist(), as_dicts(X), "-q"))
    assert (load(tmp_path / "m").predict(X) == y).sum() == 234


@pytest.mark.parametrize(
    ("tool", "keyword"),
    [("libsvm", "total_sv"), ("libsvm", "nr_class"), ("liblinear", "nr_feature"), ("liblinear", "nr_class")],
)
@pytest.mark.parametrize("size", [90_000, 2_000_000_000, 10**15])
def test_declared_sizes_are_not_trusted(tmp_path, tool, keyword, size):
    path = tmp_path / "m"
    save(EXAMPLES["linear"].model, path, format=tool)
    path.write_text(re.sub(rf"{keyword} \d+", f"{keyword} {size}", path.read_text()))
    with pytest.raises(InputError, match=r"limits|promises|should have"):
        load(path)


@pytest.mark.parametrize(("tool", "kind"), [("libsvm", "one-against-one"), ("liblinear", "one-against-rest")])
class TestDamage:
    def test_every_truncation_is_refused(self, tmp_path, tool, kind):
        save(EXAMPLES[kind].model, tmp_path / "m", format=tool)
        contents = (tmp_path / "m").read_bytes()
        for length in range(len(contents)):
            (tmp_path / "m").write_bytes(contents[:length])
            with pytest.raises(InputError):
                load(tmp_path / "m")

    @settings(max_examples=150)
    @given(
        st.integers(0, 999), st.sampled_from(["", "-1", "0", "1", "nan", "1e9", "x", "\n", "0:1", "SV", "w"])
    )
    def test_an_altered_word_gives_only_our_errors(self, tmp_path, tool, kind, place, word):
        save(EXAMPLES[kind].model, tmp_path / "m", format=tool)
        words = re.split(r"(\s)", (tmp_path / "m").read_text())
        words[place % len(words)] = word
        (tmp_path / "m").write_text("".join(words))
        try:
            predictions = load(tmp_path / "m").predict(EXAMPLES[kind].rows)
        except InputError:
            return
        assert predictions.shape == (12,)


def test_one_class_probabilities_are_libsvms(tmp_path):
    X, rows = np.random.default_rng(0).normal(size=(2, 200, 3))
    theirs = svm.svm_train([1] * 200, as_dicts(X), "-q -s 2 -n 0.3 -b 1 -e 1e-9")
    svm.svm_save_model(str(tmp_path / "theirs"), theirs)
    write_data(tmp_path / "data", X, np.ones(200))
    main(f"train -s 2 -n 0.3 -b 1 --format libsvm {tmp_path}/data {tmp_path}/ours".split())
    found = {}
    for name in ("theirs", "ours"):
        found[name] = load(tmp_path / name).predict_proba(rows)
        expected = their_predictions("libsvm", tmp_path / name, as_dicts(rows), "-b 1")[1]
        np.testing.assert_allclose(found[name][:, ::-1], expected)
    # Rounding decides the side of LIBSVM's rows on the boundary, which moves its marks a little.
    assert np.abs(found["ours"] - found["theirs"]).mean() < 0.02
