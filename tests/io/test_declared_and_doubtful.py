"""A file is read as it is declared. One that has two readings is refused."""

import csv
import tracemalloc
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmqp.errors import InputError, SvmqpWarning
from svmqp.io import read_data, write_data
from svmqp.io._reading import read_file
from tests.io.test_workbooks_and_arff import workbook


@pytest.fixture
def read(file):
    def read(contents, **options):
        X, y = read_file(file(contents), **options)[:2]
        return X.tolist() if isinstance(X, np.ndarray) else X.to_dict("list"), y.tolist()

    return read


def arff(attributes, *rows):
    return "\n".join(["@relation r", *(f"@attribute {each}" for each in attributes), "@data", *rows, ""])


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "terms", [["36 months", "60 months"], ["2 to 4 days", "5 to 9 days"], ["1 a", "2 b"]]
)
def test_a_space_in_a_cell_separates_nothing(read, separator, header, terms):
    rows = [["term", "rate", "y"]] * header + [[terms[0], "1.5", "good"], [terms[1], "2.5", "bad"]]
    X, y = read("\n".join(map(separator.join, rows)), prepare=True)
    assert (list(X.values()), y) == ([terms, [1.5, 2.5]], ["good", "bad"])


def test_a_list_in_a_cell_separates_nothing(read):
    X, y = read("red;blue;grey,1.5,good\nred;green;grey,2.5,bad\n", prepare=True)
    assert (X, y) == ({0: ["red;blue;grey", "red;green;grey"], 1: [1.5, 2.5]}, ["good", "bad"])


def test_codes_that_differ_only_far_down_stay_two_classes(read):
    assert read("x,y\n" + "5,1\n" * 300 + "6,01\n")[1] == ["1"] * 300 + ["01"]


@pytest.mark.parametrize("labels", ["3, 8", "3,8", "3, 8, 12"])
def test_several_labels_in_libsvm_text_are_refused(file, labels):
    with pytest.raises(InputError, match="line 1: the label is .*takes one number"):
        read_data(file(f"{labels} 1:2 4:1\n5, 8 2:1 3:1\n"))


def test_arff_types_are_not_guessed_again(read):
    text = arff(["c {'1,2','3,4'}", "x real", "y {1.1,1.10}"], "'1,2',1.125,1.1", "'3,4',2,1.10")
    assert read(text, prepare=True) == ({"c": ["1,2", "3,4"], "x": [1.125, 2]}, ["1.1", "1.10"])
    with pytest.raises(InputError, match="column 'c' holds '1,2'"):
        read(text)
    text = arff(["c {NA,null}", "y {Na,K,NA}"], "NA,Na", "null,K", "?,NA")
    assert read(text, prepare=True) == ({"c": ["NA", "null", ""]}, ["Na", "K", "NA"])
    text = arff(["candidate string", "y {y,n}"], "candidate,y", "other,n")
    assert read(text, prepare=True) == ({"candidate": ["candidate", "other"]}, ["y", "n"])


@pytest.mark.parametrize(("twin", "prepare"), [("01", False), ("1.0", False), ("1.0", True)])
def test_two_nominal_values_are_never_read_as_one(read, twin, prepare):
    attributes = [f"c {{1,{twin}}}", "y {1,01}"]
    with pytest.raises(InputError, match="column 'c' declares values that would be read as one"):
        read(arff(attributes, "1,1", f"{twin},01"), prepare=prepare)
    kept = read(arff(["c {1,01}", "y {1,01}"], "1,1", "01,01"), prepare=True)
    assert kept == ({"c": ["1", "01"]}, ["1", "01"])


@pytest.mark.parametrize("separator", [",", " ", "\t", " , "])
def test_arff_is_split_as_weka_splits_it(read, separator):
    letters = ",".join("abcdefghijklmnopqrstuvwxyz")
    rows = [separator.join(row) for row in (["1", "z", r"'it\'s 5%' % note"], ["2", "b", '"{x}"'])]
    text = arff(
        ["x NUMERIC % cm", f"c {{{letters}}} % note", r"""y {'it\'s 5%', "{x}"}"""], *rows, "{0 3} % all"
    )
    assert read(text, prepare=True) == ({"x": [1, 2, 3], "c": ["z", "b", "a"]}, ["it's 5%", "{x}", "it's 5%"])


@pytest.mark.parametrize(
    "row", ["1,a,{2}", "{0 1}, {2}", "{0 1, 0 2}", "{2 1}", "{0}", "{x 1}", "1", "1,a,a"]
)
def test_an_arff_row_that_does_not_fit_is_refused(read, row):
    with pytest.raises(InputError, match="line 6: an ARFF row needs 2 values"):
        read(arff(["x real", "y {a,b}"], "1,a", row))


def test_sparse_arff_makes_no_object_for_a_zero(file):
    path = file(arff([f"a{j} real" for j in range(1000)], *(f"{{{i} 2, 999 1}}" for i in range(999))))
    read_data(path)  # the imports are not measured
    tracemalloc.start()
    X, y = read_data(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(X, 2 * np.eye(999)) and set(y) == {1} and peak < 2.5 * 8 * 10**6


def test_a_formula_that_was_never_calculated_is_refused(read):
    rows, stored = [["x", "y"], [1, "a"], ["=A2+1", "b"]], (b"</f><v />", b"</f><v>0</v>")
    with pytest.raises(InputError, match="line 3: the formula in A3 has no stored value"):
        read(workbook(stored, data=rows))
    assert read(workbook(stored, (b' fullCalcOnLoad="1"', b""), data=rows))[0] == {"x": [1, 0]}


def test_merged_cells_share_their_value(read):
    rows = [["Title"], ["u", "v", "y"], [1, 2, "a"], [None, 3, None], [4, None, "b"]]
    ranges = "".join(f'<mergeCell ref="{cells}"/>' for cells in ("A1:C1", "A3:A4", "C3:C4", "A5:B5"))
    merged = b"</row></sheetData>", f"</row></sheetData><mergeCells>{ranges}</mergeCells>".encode()
    assert read(workbook(merged, data=rows)) == ({"u": [1, 1, 4], "v": [2, 3, 4]}, ["a", "a", "b"])


@pytest.mark.parametrize("error", ["#NAME?", "#SPILL!", "#NULL!", "#CALC!"])
def test_a_spreadsheets_error_is_a_gap(read, error):
    with pytest.raises(InputError, match="line 3: the label is missing"):
        read(workbook(data=[["x", "y"], [1, "a"], [2, error]]))
    assert np.isnan(read(workbook(data=[["x", "y"], [1, "a"], [error, "b"]]), prepare=True)[0]["x"][1])


def test_a_sheets_cells_keep_their_types(read):
    rows = [["c", "x", "y"], [0.125, 1.125, "1.1"], ["none", "2,5", "1.10"], ["none", 3, "1.1"]]
    assert read(workbook(data=rows), prepare=True) == (
        {"c": ["0.125", "none", "none"], "x": [1.125, 2.5, 3]},
        ["1.1", "1.10", "1.1"],
    )


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("x,y\n1,Yes\n2,yes\n3,No\n", "line 3: .*'Yes' and 'yes'. Spell them alike .* further apart"),
        ("id,x,y\n1,5,a\n2,3,b\n3,4,a\n", r"'id' looks like an identifier. Rename it .*ignore=\['id'\]"),
        ("x,y\n1,a\n2,b\n3,Total\n1.5,Mean\n", "line 4: .*totals or means.* write another word"),
        ("x,y\n1,a\n2,b\n1.5,Average\n0.5,SD\n", "line 4: .*totals or means"),
        ("2019,2020,2021\n1.5,2.5,0.5\n0.5,3.5,1.5\n", "line 1: .*header=True or header=False"),
        ("2010,2015,2018\n7,2,1\n5,3,0\n", "line 1: .*header=True or header=False"),
    ],
)
def test_two_readings_are_both_named(read, contents, message):
    with pytest.raises(InputError, match=message):
        read(contents)


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1251", "кошка"), ("shift_jis", "ねこ"), ("cp1252", "café")]
)
def test_a_guessed_code_page_is_named(read, encoding, word):
    contents = f"x,y\n1,{word}\n".encode(encoding)
    with pytest.warns(SvmqpWarning, match="read as Windows-1252.*pass its encoding"):
        read(contents)
    assert read(contents, encoding=encoding)[1] == [word]


@pytest.mark.parametrize("row", [0, 3, 299])
def test_a_stray_doubled_tab_is_no_column(read, row):
    lines = [f"{i}.5\t2\t{i % 2}" for i in range(300)]
    lines[row] = lines[row].replace("\t", "\t\t", 1)
    assert read("\n".join(lines)) == ([[i + 0.5, 2] for i in range(300)], [0, 1] * 150)


@pytest.mark.parametrize("labels", [["SKY", "SKY", "PATH"], [1, 1, 2]])
def test_a_header_may_leave_out_a_label_that_stands_first(read, labels):
    text = ";;; notes\n\nu,v\n\n" + "".join(f"{label},{i},7\n" for i, label in enumerate(labels))
    assert read(text, label=0) == ({"u": [0, 1, 2], "v": [7, 7, 7]}, labels)


@pytest.mark.parametrize("name", ["w.arff", "w.xlsx", "w.ARFF.gz"])
def test_no_file_is_written_under_another_formats_name(tmp_path, name):
    with pytest.raises(InputError, match="Use .csv"):
        write_data(tmp_path / name, [[1.0]], [1])
    assert not list(tmp_path.iterdir())


WORDS = [
    "a b",
    "36 months",
    "x,y",
    "1,2",
    "1.10",
    "01",
    "it's",
    'say "z"',
    "Na",
    "é;ü",
    "5%",
    "{k}",
    "#1",
    "y",
    "a|b",
]
NUMBERS = st.sampled_from([1.125, 0.125, 1234.0, -2.0, 1e-7, 2020.0, 0.0]) | st.integers(-9999, 9999).map(
    lambda n: n / 8
)


def write_csv(path, names, rows, separator):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([names, *rows])


def write_workbook(path, names, rows, _):
    book = openpyxl.Workbook()
    for row in names, *rows:
        book.active.append(row)
    book.save(path)


def write_arff(path, names, rows, separator):
    def kind(cells):
        return "{" + ",".join(map(repr, sorted(set(cells)))) + "}" if isinstance(cells[0], str) else "real"

    attributes = [
        f"{name!r} {kind(cells)}" for name, cells in zip(names, zip(*rows, strict=True), strict=True)
    ]
    lines = (separator.replace(";", " ").join(map(repr, row)) for row in rows)
    Path(path).write_text(arff(attributes, *lines), encoding="utf-8")


@pytest.mark.parametrize("write", [write_csv, write_workbook, write_arff])
@settings(max_examples=60, derandomize=True)
@given(st.data(), st.sampled_from(",;\t"), st.integers(2, 8))
def test_a_typed_table_comes_back_or_is_refused(tmp_path, write, data, separator, count):
    def column(cells):
        return data.draw(st.lists(cells, min_size=count, max_size=count))

    def words():  # with one that is no number, since delimited text declares no types
        return ["plain", *column(st.sampled_from(data.draw(st.permutations(WORDS))[:3]))[1:]]

    features = {"size (cm)": column(NUMBERS), "the, kind": words(), "2nd": column(NUMBERS)}
    labels = words()
    write(tmp_path / "t", [*features, "y"], list(zip(*features.values(), labels, strict=True)), separator)
    try:
        X, y = read_file(tmp_path / "t", prepare=True)[:2]
    except InputError as error:
        assert write is not write_arff and any(cure in str(error) for cure in ("ignore=", "decimal="))
    else:
        assert (X.to_dict("list"), y.tolist()) == (features, labels)
