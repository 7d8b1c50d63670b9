import bz2
import gzip
import lzma
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.datasets import load_svmlight_file

from svmqp._model import Origin
from svmqp.errors import InputError
from svmqp.io import _files, read_data, write_data
from svmqp.io._libsvm_text import _parse_by_line, _parse_plain
from svmqp.io._reading import read_file
from tests.io.examples import examples
from tests.shared_data import data_path

CLEAN = "+1 1:0.5 3:-2\n-1\n-1 2:1e3\n"
MATRIX = [[0.5, 0, -2], [0, 0, 0], [0, 1000, 0]]
FINITE = st.floats(allow_nan=False, allow_infinity=False)
pytestmark = pytest.mark.filterwarnings("ignore:The text is read as Windows-1252")


def test_public_files_equal_scikit_learns_reading():
    paths = sorted(data_path("libsvm").iterdir())
    assert paths
    for path in paths:
        (X, y), (their_X, their_y) = read_data(path), load_svmlight_file(str(path))
        assert X.shape == their_X.shape and (their_X != X).nnz == 0, path
        np.testing.assert_array_equal(y, their_y)


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("\n", " \n\n  "),
        CLEAN + "\x1a",
        "# café: 1,2\n".encode("cp1252") + CLEAN.replace("\n", " # a 4:1\n").encode(),
        "1 qid:3 1:0.5 3:-2\n-1 qid:3\n-1.0 qid:4 2:1000\n",
        "1 3:-2 1:.5\n-1\n-1 2:1E+3\n",
        "1 0:0.5 2:-2\n-1\n-1 1:1000\n",
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        *(module.compress(CLEAN.encode()) for module in (bz2, lzma)),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=lambda contents: "",
)
def test_every_spelling_reads_the_same(file, contents):
    X, y = read_data(file(contents))
    assert (X.toarray().tolist(), y.tolist()) == (MATRIX, [1, -1, -1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 7", "'7' is not index:value"),
        ("1 2:", "not a finite"),
        ("1 2:nan", "not a finite"),
        ("1 2:1e999", "not a finite"),
        ("1 2:1_0", "not a finite"),
        ("1 2:1,5", "decimal point"),
        ("1 -2:1", "not index:value"),
        ("1 2.0:1", "not index:value"),
        ("1 -0:1", "not index:value"),
        ("1 4294967297:1", "limit"),
        ("1 2:3:4 5", "not a finite"),
        ("cat 2:1", "label"),
        ("2:1 3:1", "no label"),
        ("1 2147483648:1", "limit"),
        ("1 " + "9" * 5000 + ":1", "limit"),
    ],
    ids=lambda text: text[:16],
)
def test_a_bad_row_is_named(file, line, message):
    with pytest.raises(InputError, match=f"data, line 3: .*{message}"):
        read_data(file(f"1 1:1\n\n{line}\n1 1:1\n"))


def test_lines_are_counted_across_blocks(file):
    with pytest.raises(InputError, match="line 60001: index 2 is repeated"):
        read_data(file("1 1:1 2:2\r\n" * 60_000 + "1 2:1 2:1\r\n"))


def test_unsorted_indices_are_read_and_a_repeated_one_is_refused(file):
    assert read_data(file("-1 1:1 2:2\n1 3:4 1:2\n"))[0].toarray().tolist() == [[1, 2, 0], [2, 0, 4]]
    with pytest.raises(InputError, match="line 3: index 2 is repeated"):
        read_data(file("-1 1:1 2:2\n1 3:4 1:2\n1 2:1 2:7\n"))


def test_a_test_file_takes_the_base_and_width_of_its_training_file(file):
    training = read_file(file("-1 0:1 1:2\n1 0:3 2:1\n"))
    assert training.X.toarray().tolist() == [[1, 2, 0], [3, 0, 1]]
    model = replace(examples()["linear"].model, _origin=training.origin)
    for options in ({"model": model}, {"zero_based": True, "n_features": 3}):
        assert read_data(file("1 1:5\n"), **options)[0].toarray().tolist() == [[0, 5, 0]]
    with pytest.raises(InputError, match=r"line 2: .*index 0"):
        read_data(file("1 1:1\n1 0:5\n"), zero_based=False)
    with pytest.raises(InputError, match="line 2: index 4 lies beyond"):
        read_data(file("1 1:1\n1 4:5\n"), n_features=3)


@pytest.mark.parametrize(
    ("kind", "damping"), [("linear", 1), ("polynomial", 1), ("rbf", np.exp(-0.3 * 4)), ("rbf-scaled", 1)]
)
def test_features_unseen_in_training(tmp_path, kind, damping):
    model, rows, scores = examples()[kind]
    write_data(tmp_path / "test", np.column_stack([rows, np.full(12, 2)]), np.ones(12))
    X, _ = read_data(tmp_path / "test", model=model)
    intercept = model._intercepts[0]
    np.testing.assert_allclose(model.decision_function(X), damping * (scores - intercept) + intercept)


def test_a_file_for_prediction_needs_no_labels(file):
    model = replace(examples()["linear"].model, _origin=Origin(index_base=1))
    X, y = read_data(file("1:2\n2:3\n"), model=model)
    assert (X.toarray().tolist(), y) == ([[2, 0, 0], [0, 3, 0]], None)
    assert read_data(file("qid:1 1:2\nqid:1\n"), model=model)[0].toarray().tolist() == [[2, 0, 0], [0, 0, 0]]
    with pytest.raises(InputError, match=r"line 2: .*row of zeros"):
        read_data(file("1:2\n\n2:3\n"), model=model)


def test_precomputed_rows_may_be_any_subset_in_any_order(file):
    training = read_file(file("1 0:3 1:2 2:0 3:9\n-1 0:1 1:4 2:6 3:2\n"))
    assert training.is_precomputed and training.X.toarray().tolist() == [[9, 2], [2, 4]]
    model = replace(examples()["precomputed"].model, n_features=2, _origin=training.origin)
    assert read_data(file("1 0:0 1:5 2:6 3:7\n"), model=model)[0].toarray().tolist() == [[7, 5]]
    with pytest.raises(InputError, match=r"line 2: .*every index"):
        read_data(file("1 0:1 1:5 2:6\n1 0:2 2:6\n"), format="precomputed")


def test_a_huge_index_costs_no_memory(file):
    tracemalloc.start()
    X, _ = read_data(file("1 2000000000:3\n-1 1:1\n"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert X.shape == (2, 2_000_000_000) and peak < 10_000_000


def test_an_endless_line_is_refused(file, monkeypatch):
    monkeypatch.setattr(_files, "LONGEST_LINE", 1 << 20)
    with pytest.raises(InputError, match=r"line 2: .*longer than the limit"):
        read_data(file(gzip.compress(b"1 1:1\n" + b"1" * (1 << 23))))


@given(st.data(), st.sampled_from(["d", "d.gz", "d.bz2", "d.xz"]), st.booleans())
def test_data_comes_back_to_the_last_bit(tmp_path, data, name, zero_based):
    X = data.draw(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=FINITE | st.just(0.0)))
    y = data.draw(arrays(float, len(X), elements=FINITE))
    write_data(tmp_path / name, sp.csr_array(X), y, zero_based=zero_based)
    read_X, read_y = read_data(tmp_path / name, format="libsvm")
    assert (read_X.toarray().tolist(), read_y.tolist()) == (X.tolist(), y.tolist())


@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from([*"10-.e: \n_x\1\f\x1c", "inf", " 3:4", " 12:-.5", " 305:1e2", "\n1", " qid:2"]),
        max_size=6,
    )
)
def test_the_fast_parser_agrees_with_the_plain_one(pieces):
    text = "1 7:1" + "".join(pieces)
    fast = _parse_plain(text)
    assert fast is None or fast.tolist() == list(_parse_by_line(1, text))


@settings(max_examples=200)
@given(
    st.sampled_from([bytes, bz2.compress, lzma.compress, gzip.compress]),
    st.integers(0, 99),
    st.binary(max_size=2),
    st.booleans(),
)
def test_damage_gives_only_our_errors(file, pack, place, patch, is_cut):
    contents = pack(CLEAN.encode())
    place %= len(contents)
    try:
        X, y = read_data(file(contents[:place] + (b"" if is_cut else patch + contents[place + 1 :])))
    except InputError:
        return
    assert X.shape[0] == len(y)


@pytest.mark.parametrize("name", ["data", "data.csv", "data.tsv.gz"])
def test_padded_pairs_are_read_under_any_name(tmp_path, name):
    (tmp_path / name).write_text("0  1:1.00  3: .75\n1  1: -.5  2 : 2\n")
    X, y = read_data(tmp_path / name)
    assert (X.toarray().tolist(), y.tolist()) == ([[1, 0, 0.75], [-0.5, 2, 0]], [0, 1])


@pytest.mark.parametrize("separator", ",;")
def test_pairs_between_separators_are_no_table(file, separator):
    with pytest.raises(InputError, match="line 1: ") as caught:
        read_data(file("1,1:0.5,3:2\n-1,2:1,3:4\n".replace(",", separator)))
    assert "column" not in str(caught.value)
