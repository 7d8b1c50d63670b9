import json
import os
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from svmqp import kernels
from svmqp.errors import InputError
from svmqp.io import load, save
from tests.io.examples import examples

EXAMPLES = examples()
KEPT = Path(__file__).parent / "models"


def rewrite(path, change, compression=zipfile.ZIP_STORED):
    """Alter the document and keep the checksums right."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, contents in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, contents)


@pytest.mark.parametrize("kind", EXAMPLES)
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_a_model_comes_back_to_the_last_bit(tmp_path, kind, seed):
    model, rows, scores = examples(seed)[kind]
    save(model, tmp_path / "first")
    loaded = load(tmp_path / "first")
    np.testing.assert_allclose(loaded.decision_function(rows), scores, atol=1e-12)
    np.testing.assert_array_equal(loaded.decision_function(rows), model.decision_function(rows))
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
    for field in ("kernel", "n_features", "feature_names", "_proofs", "_origin", "_is_logistic"):
        assert getattr(loaded, field) == getattr(model, field)
    save(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize("kind", EXAMPLES)
def test_files_of_format_version_1_still_open(kind):
    """Never write these files again: they stand for the models that users have kept."""
    expected = json.loads((KEPT / "expected.json").read_text(encoding="utf-8"))[kind]
    rows = np.array(expected["rows"])
    if "columns" in expected:
        places = np.repeat(np.arange(len(rows)), rows.shape[1]), np.tile(expected["columns"], len(rows))
        rows = sp.csr_array((rows.ravel(), places))
    model = load(KEPT / f"{kind}.svmqp")
    np.testing.assert_allclose(model.decision_function(rows), expected["scores"], atol=1e-12)
    assert model.classes is None or model.predict(rows).tolist() == expected["labels"]


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([0.1, 0.7], np.float32),
        np.array([2**63, 2**63 + 1], np.uint64),
        np.array([b"a", b"\xff"]),
        np.array(["a", "b"], object),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
)
def test_labels_keep_their_type(tmp_path, classes):
    save(replace(EXAMPLES["linear"].model, classes=classes), tmp_path / "m")
    np.testing.assert_array_equal(load(tmp_path / "m").classes, classes, strict=True)


@pytest.mark.parametrize("attribute", ["model", "model_"])
def test_what_holds_a_model_can_be_saved(tmp_path, attribute):
    save(SimpleNamespace(**{attribute: EXAMPLES["rbf"].model}), tmp_path / "m")
    assert load(tmp_path / "m").kernel == kernels.RBF(0.3)
    with pytest.raises(InputError, match="A model is needed"):
        save(tmp_path / "m", EXAMPLES["rbf"].model)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path, model = tmp_path / "m", EXAMPLES["rbf"].model
    path.write_text("old")
    with pytest.raises(InputError, match="Python code"):
        save(replace(model, kernel=kernels.Linear() + kernels.Custom(np.dot)), path)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space"):
        save(model, path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(version=4), "version 4.*Upgrade"),
        (lambda d: d["kernel"].update(name="Custom"), "not known"),
        (lambda d: d["kernel"].update(gamma=None), "damaged"),
        (lambda d: d.update(n_features=10**12), "damaged"),
        (lambda d: d["expansion"]["centres"].update(shape=[2 * 10**9, 3]), "damaged"),
        (lambda d: d["classes"].update(type="U2000000000"), "damaged"),
        (lambda d: d.update(kernel={"name": "Polynomial", "degree": 10**9, "gamma": 1, "coef0": 1}), "limit"),
    ],
)
def test_a_false_document_is_refused(tmp_path, change, message):
    save(EXAMPLES["rbf"].model, tmp_path / "m")
    rewrite(tmp_path / "m", change)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "m")


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "m"
    with pytest.raises(InputError, match="No such file"):
        load(path)
    for contents, message in [
        (pickle.dumps([1]), "pickle"),
        (b"1 1:2\n", "not a model"),
        (b"", "not a model"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(InputError, match=message):
            load(path)
    save(EXAMPLES["rbf"].model, path)
    rewrite(path, lambda document: None, zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="compressed"):
        load(path)


@settings(max_examples=200)
@given(st.sampled_from(list(EXAMPLES)), st.floats(0, 0.9999), st.integers(0, 255))
def test_damaged_bytes_never_change_a_prediction(tmp_path, kind, where, flip):
    contents = bytearray((KEPT / f"{kind}.svmqp").read_bytes())
    place = int(where * len(contents))
    contents[place] ^= flip
    (tmp_path / "m").write_bytes(contents if flip else contents[:place])
    try:
        model = load(tmp_path / "m")
    except InputError:
        return
    rows = EXAMPLES[kind].rows
    intact = load(KEPT / f"{kind}.svmqp")
    np.testing.assert_array_equal(model.decision_function(rows), intact.decision_function(rows))


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


ODD_VALUES = [None, True, -1, 0, 2, 10**30, 0.5, "", "ovo", "csr", "intercepts", [], [1.0, 0.0], [[]], {}]


@settings(max_examples=300)
@given(st.sampled_from(list(EXAMPLES)), st.integers(0, 999), st.sampled_from(ODD_VALUES))
def test_an_altered_document_gives_only_our_errors(tmp_path, kind, place, value):
    def change(document):
        places = list(slots(document))
        holder, key = places[place % len(places)]
        holder[key] = value

    (tmp_path / "m").write_bytes((KEPT / f"{kind}.svmqp").read_bytes())
    rewrite(tmp_path / "m", change)
    try:
        predictions = load(tmp_path / "m").predict(EXAMPLES[kind].rows)
    except InputError:
        return
    assert predictions.shape == (12,)
