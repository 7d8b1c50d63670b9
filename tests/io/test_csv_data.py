import csv
import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from svmqp.errors import InputError, SvmqpWarning
from svmqp.io import _csv, _files, _table, read_data, write_data
from svmqp.io._reading import read_file
from svmqp.io._writing import write_rows
from tests.io.examples import examples
from tests.shared_data import data_path

HEADER, BODY = "size,cost,kind\n", "1.5,-2,café\n0.25,1200.5,green tea\n3,4,café\n"
CLEAN = HEADER + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VALUES, LABELS = [[1.5, -2], [0.25, 1200.5], [3, 4]], ["café", "green tea", "café"]
FINITE = st.floats(allow_nan=False, allow_infinity=False)
pytestmark = pytest.mark.filterwarnings("ignore:The text is read as Windows-1252")


def test_public_files_equal_pandas_reading():
    paths = [path for folder in ("uci", "esl", "hard-grid") for path in data_path(folder).iterdir()]
    assert paths
    for path in paths:
        ignore = ["data", "kernel", "gamma"] if path.name == "optima.csv" else []  # a table of results
        table = pd.read_csv(path).drop(columns=ignore)
        cells = pd.read_csv(path, dtype=str)  # pandas 2 parses floats inexactly, and Python does not
        for name in table.select_dtypes("float"):
            table[name] = cells[name].map(float)
        is_letter = path.name.startswith("letter")
        X, y = read_data(path, label=0 if is_letter else None, ignore=ignore)
        assert y.tolist() == table.pop(table.columns[0 if is_letter else -1]).tolist(), path
        pd.testing.assert_frame_equal(X, table.astype(float), check_exact=True)


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   ").replace("green tea", '"green tea"'),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": "".join(
        '"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()
    ),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "european thousands": EUROPEAN.replace("1200", "1.200"),
    "spaced thousands": EUROPEAN.replace("1200", "1\u202f200"),
    "minus sign": CLEAN.replace("-", "−"),
    "separator line": "sep=;\n" + EUROPEAN,
    "title": "Drinks\n\n" + CLEAN,
    "padded title": "Drinks,,\nYear,2024,\n,,\n" + CLEAN,
    "title with commas": "Drinks, hot, all shops\n" + CLEAN,
    "title with a number": "Drinks, 2024, all shops\n" + CLEAN,
    "comment": CLEAN.replace("0.25", "# checked\n0.25"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "stray spaces": CLEAN.replace(",", " , ").replace("café", '"café" '),
    "row names": pd.DataFrame(VALUES, columns=["size", "cost"]).assign(kind=LABELS).to_csv(),
    "repeated header": CLEAN.replace("3,4", HEADER + "3,4"),
    "r table": '"size" "cost" "kind"\n"1" 1.5 -2 "café"\n"7" 0.25 1200.5 "green tea"\n"3" 3 4 "café"\n',
    "short header, counted rows": HEADER
    + "".join(f"{i},{row}" for i, row in enumerate(BODY.splitlines(True))),
    "short header, named rows": (HEADER + "".join(map("{},{}".format, "uvw", BODY.splitlines(True)))).replace(
        ",", "\t"
    ),
    "unnamed label": "size,cost,\n" + BODY,
    "short header, unnamed label": "size,cost\n" + BODY,
    "old mac": CLEAN.replace("\n", "\r"),
    **{
        name: CLEAN.replace("\n", "\r\n").encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_the_same(file, spelling):
    X, y = read_data(file(SPELLINGS[spelling]))
    assert (list(X), X.to_numpy().tolist(), y.tolist()) == (["size", "cost"], VALUES, LABELS)


@pytest.mark.parametrize("title", ["", "Drinks\n", "Drinks,,\n"])
def test_without_a_header_no_row_is_lost(file, title):
    X, y = read_data(file(title + BODY))
    assert (X.tolist(), y.tolist()) == (VALUES, LABELS)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN + "1,,café\n", "line 5: column 'cost' has no value"),
        (CLEAN + "1,x,café\n", "line 5: column 'cost' holds 'x'"),
        (CLEAN + "1,inf,café\n", "line 5: .*not a finite"),
        (CLEAN + "1,2,\n", "line 5: the label is missing"),
        (CLEAN + "1,2,NA\n", "line 5: the label is missing"),
        (CLEAN + "1,2,3,café\n", "line 5: the row has 4 values"),
        (CLEAN + '1,2,"café\n3,4,tea\n', "line 5: a quotation mark"),
        (CLEAN + "4.75,1202.5,Total\n", "line 5: .*totals"),
        (HEADER + "NA,NA,café\n" + BODY, "line 2: .*no value"),
        (HEADER + "x,y,café\n" + BODY, "line 2: .*holds 'x'"),
        (HEADER + "x,y,milk\n" + BODY, "line 2: "),
        (HEADER + "1\n" + BODY, "line 2: "),
        ("1,,café\n" + BODY, "line 1: .*no value"),
        ("1,x,café\n" + BODY, "line 1: .*holds 'x'"),
        (",,café\n" + BODY, "line 1: .*no value"),
        ("1, x,milk\n" + BODY, "line 1: "),
        ("1,2\n" + BODY, "line 1: "),
        ("1,2,x\n3,4,1\n5,6,0\n", "line 1: .*header=True"),
        ("0,1,2\n3.5,4,1\n5,6,0\n", "line 1: .*header=True"),
        ("a;b\n1,234;x\n2,500;y\n", "line 2: '1,234' .*decimal="),
        ("a;b\n1.234;x\n12;y\n", "line 2: '1.234' .*decimal="),
        ("a;b\n1,5;x\n2.5;y\n", "line 3: .*decimal mark"),
        ("a;b\n1.5;x\n1e999;y\n", "line 3: .*'1e999', which is not a finite number. Correct"),
        ("a;b\n1.5;x\n1.5e999;y\n", "line 3: .*'1.5e999', which is not a finite number. Correct"),
        ("a;b\n1;1.5\n2;1e999\n", "line 3: the label '1e999' is not a number"),
        ("a;b\n1.5;x\n2,5e3;y\n", "line 3: .*decimal mark"),
        ("kind,a\nx,1\ny,2\n", "line 2: .*label='kind'"),
        ("a,b,y\n1,5,2,5,1\n3,5,4,5,0\n", "line 1: the header names 3 columns"),
        ("a,a,b\n1,2,3\n", "line 1: two columns"),
        ("a,y,notes\n1,x,\n2,z,\n", r"label column 'notes' is empty.*ignore=\['notes'\]"),
        ("kind,a,b,c,d\nx,,,,\ny,1,2,3,4\nx,1,2,3,5\n", "line 2: the label is missing"),
        ("n,size,kind\n1,2,5,x\n2,3,5,y\n", "line 1: the header names 3 columns"),
        ("x,u,\nx,u,1\nx,u,2\nx,u,3\n", "line 1: "),
        (HEADER, "no rows"),
        ("", "no rows"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_fault_or_a_doubt_is_named(file, contents, message):
    with pytest.raises(InputError, match=message):
        read_data(file(contents))


def test_what_numpy_saves(tmp_path):
    np.savetxt(tmp_path / "spaces", VALUES, header="made by me")
    np.savetxt(tmp_path / "commas", VALUES, delimiter=",", header="size,cost")
    for name in ("spaces", "commas"):
        assert np.column_stack(read_data(tmp_path / name)).tolist() == VALUES
    assert list(read_data(tmp_path / "commas")[0]) == ["size"]


def test_an_accent_typed_in_two_ways_is_one_class(file):
    assert read_data(file(CLEAN + "1,2,cafe\u0301\n"))[1].tolist() == [*LABELS, "café"]


def test_options_settle_a_doubt(file):
    for decimal, value in ((",", 1.234), (".", 1234)):
        assert read_data(file("a;b\n1,234;x\n"), decimal=decimal)[0]["a"].tolist() == [value]
    assert list(read_data(file("0,1,2\n3,4,1\n"), header=True)[0]) == ["0", "1"]
    assert read_data(file("0,1,2\n3,4,1\n"), header=False)[1].tolist() == [2, 1]
    assert read_data(file("a,b\n1,да\n".encode("cp1251")), encoding="cp1251")[1].tolist() == ["да"]
    assert read_data(file("a~b\n1~2\n"), separator="~")[1].tolist() == [2]
    for label in ("size", 0, -3):
        X, y = read_data(file(CLEAN), label=label, ignore=["kind"])
        assert (list(X), y.tolist()) == (["cost"], [1.5, 0.25, 3])


@pytest.mark.parametrize(
    "options",
    [
        {"label": "x"},
        {"label": 3},
        {"label": 1.5},
        {"encoding": "x"},
        {"encoding": "ascii"},
        {"format": "x"},
        {"separator": ""},
        {"n_features": 5},
    ],
)
def test_bad_options(file, options):
    with pytest.raises(InputError):
        read_data(file(CLEAN), **options)


def test_a_test_file_takes_its_columns_from_the_model(file):
    model = examples()["text-labels"].model
    for contents, labels in [
        ("c,id,kind,a,größe\n3,x7,malin,1,2\n", ["malin"]),
        ("C,A,Größe,Kind\n3,1,2,malin\n", ["malin"]),
        ("c,a,größe,id\n3,1,2,x7\n", None),
        ("malin,1,2,3\n", ["malin"]),
        ("1,2,3\n", None),
    ]:
        X, y = read_data(file(contents), model=model)
        assert np.asarray(X).tolist() == [[1, 2, 3]]
        assert (y if y is None else y.tolist()) == labels
    with pytest.raises(InputError, match="größe"):
        read_data(file("a,b,c\n1,2,3\n"), model=model)
    with pytest.raises(InputError, match="needs 3"):
        read_data(file("1,2\n"), model=model)
    coded = replace(model, classes=np.array(["1", "other"]))
    assert read_data(file("kind,a,größe,c\n1,1,2,3\n"), model=coded)[1].tolist() == ["1"]


@pytest.mark.parametrize("blank", ["", "?", "NA"])
def test_a_label_column_left_open_means_no_labels(file, blank):
    model = examples()["text-labels"].model
    for contents in (f"a,größe,c,kind\n1,2,3,{blank}\n", f"kind,a,größe,c\n{blank},1,2,3\n"):
        X, y = read_data(file(contents), model=model)
        assert (np.asarray(X).tolist(), y) == ([[1, 2, 3]], None)
    with pytest.raises(InputError, match="line 3: the label is missing"):
        read_data(file(f"kind,a,größe,c\nmalin,1,2,3\n{blank},1,2,3\n"), model=model)


def test_labels_are_of_the_models_kind(file):
    model = examples()["text-labels"].model
    contents = "kind,a,größe,c\nTRUE,1,2,3\nFalse,1,2,3\n"
    truths = replace(model, classes=np.array([False, True]))
    assert read_data(file(contents), model=truths)[1].tolist() == [True, False]
    with pytest.raises(InputError, match="line 2: the label 'high' is not a number"):
        read_data(file("kind,a,größe,c\nhigh,1,2,3\n"), model=replace(model, classes=None))


def test_a_number_beyond_the_positions_is_a_name(file):
    X, y = read_data(file("2020,2021,2022\n1,2,3\n"), header=True, label=2020, ignore=[2022])
    assert (list(X), y.tolist()) == (["2021"], [1])


def test_gaps_are_counted(file):
    with pytest.raises(InputError, match=r"line 5: .*gaps in 2 of 5 rows.*ignore=\['cost'\]"):
        read_data(file(CLEAN + "1,,café\n2,NA,café\n"))


TEXTS = st.sampled_from(["a b", "x,y", 'say "z"', "=1+1", "'=a", "-", "é;ü", " pad", "#1"])


@settings(max_examples=100)
@given(st.data(), st.sampled_from(["d.csv", "d.tsv", "d.csv.gz"]), st.sampled_from([FINITE, TEXTS]))
def test_data_comes_back_to_the_last_bit(tmp_path, data, name, labels):
    X = data.draw(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=FINITE))
    y = data.draw(st.lists(labels, min_size=len(X), max_size=len(X)))
    write_data(tmp_path / name, X, y)
    read_X, read_y = read_data(tmp_path / name)
    assert (read_X.to_numpy().tolist(), read_y.tolist()) == (X.tolist(), y)


@settings(max_examples=300)
@given(
    st.sampled_from([CLEAN, BODY, EUROPEAN]),
    st.integers(0, 60),
    st.text(',;"\n\t\0 #1.x', max_size=3),
    st.booleans(),
)
def test_damage_gives_only_our_errors(file, text, place, patch, is_cut):
    try:
        X, y = read_data(file(text[:place] + patch + ("" if is_cut else text[place + 1 :])))
    except InputError:
        return
    assert X.shape[0] == len(y)


def test_a_spreadsheet_runs_no_label(tmp_path):
    write_rows(tmp_path / "p.csv", [["=name", "f"], ["=A1", -1.5], ["@x", 2.0], ["-2+3", 0.0], ["ok", 1.0]])
    with open(tmp_path / "p.csv", newline="") as stream:
        rows = list(csv.reader(stream))
    assert rows == [["'=name", "f"], ["'=A1", "-1.5"], ["'@x", "2"], ["'-2+3", "0"], ["ok", "1"]]


@pytest.mark.parametrize("separator", ["\t", ";", "|", ", "])
@pytest.mark.parametrize("labels", [["0", "1"], ["Room 1", "Room 2"]])
def test_spaces_in_names_and_labels_separate_nothing(file, separator, labels):
    rows = [["size 0", "size 1", "class"], ["1", "2.5", labels[0]], ["3", "4", labels[1]]]
    X, y = read_data(file("\n".join(map(separator.join, rows))))
    assert (X.to_dict("list"), list(map(str, y))) == ({"size 0": [1, 3], "size 1": [2.5, 4]}, labels)


def test_a_row_of_gaps_names_every_missing_value(file):
    with pytest.raises(InputError) as caught:
        read_data(file("kind,a,b,c,d\ny,1,2,3,4\nx,,,,\n"), label="kind")
    assert all(f"line 3: column '{name}' has no value" in str(caught.value) for name in "abcd")


@pytest.mark.parametrize("spelling", ["malin.", "MALIN", "Malin."])
def test_a_label_in_another_spelling_is_the_models_class(file, spelling):
    model = examples()["text-labels"].model
    with pytest.warns(SvmqpWarning, match=f"'{spelling}' is read as the model's class 'malin'"):
        y = read_data(file(f"a,größe,c,kind\n1,2,3,{spelling}\n1,2,3,other\n"), model=model)[1]
    assert y.tolist() == ["malin", "other"]


def test_a_list_of_columns_is_ignored_unless_it_is_a_name(file):
    for ignore in ("a,b", ["a, b"], ["0,1"]):
        assert list(read_data(file("a,b,c,y\n1,2,3,x\n"), ignore=ignore)[0]) == ["c"]
    assert list(read_data(file('a,b,"a,b",y\n1,2,3,x\n'), ignore=["a,b"])[0]) == ["a", "b"]


def test_a_time_of_day_is_no_index_and_value(file):
    X, _ = read_data(file("n\twhen\tkind\n1\t12:30\tx\n2\t13:00\ty\n"), ignore=["when"])
    assert X["n"].tolist() == [1, 2]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["°C", "été", "BMI", "€"])
def test_a_tiny_table_keeps_its_accents(file, name, encoding):
    X, y = read_data(file(f"{name}|kind\n9|œuf\n".encode(encoding)))
    assert (list(X), y.tolist()) == ([name], ["œuf"])


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("", None),
        (",,", None),
        ("# a note,,", None),
        ('"size",cost,kind', None),
        (" , ,\xa0", None),
        ("1,2,a,b", "line 1202: the row has 4"),
        ("1,2,a,b\n1,2", "line 1202: the row has 4"),
        ('1,2,"a\n,,b"', "line 1202: the label .* runs on"),
        ("1,NA,a", "line 1202: column 'cost' has no value"),
        ("1,x,a", "line 1202: column 'cost' holds 'x'"),
        ("1,-inf,a", "line 1202: column 'cost' holds '-inf'"),
        ('1,2,"a', "line 1202: a quotation mark"),
    ],
)
def test_what_lies_far_down_a_table_is_seen(file, monkeypatch, line, outcome):
    monkeypatch.setattr(_csv, "_PIECE_BYTES", 100)
    rows = [f"{i},{i / 7},{'ab'[i % 2]}" for i in range(1300)]
    path = file("\n".join([HEADER.strip(), *rows[:1200], line, *rows[1200:]]))
    if outcome:
        with pytest.raises(InputError, match=outcome):
            read_data(path)
    else:
        X, y = read_data(path)
        assert (X.to_numpy().tolist(), y.tolist()) == ([[i, i / 7] for i in range(1300)], ["a", "b"] * 650)


def test_a_clean_table_is_left_to_pandas(file, monkeypatch):
    monkeypatch.setattr(_csv, "_PIECE_BYTES", 50)
    X, y = read_data(file(HEADER + "".join(f'{i},{i / 7},"c{i % 3}"\r\n' for i in range(300)) + "\r\n"))
    assert (
        X.to_numpy().tolist() == [[i, i / 7] for i in range(300)] and y.tolist() == ["c0", "c1", "c2"] * 100
    )


@pytest.fixture
def passes(monkeypatch):
    """For each call of pandas, the positions of the columns that it keeps as text."""
    calls, read_csv = [], pd.read_csv

    def recording(*stream, **settings):
        calls.append(sorted(settings["dtype"]))
        return read_csv(*stream, **settings)

    monkeypatch.setattr(pd, "read_csv", recording)
    return calls


@pytest.mark.parametrize("separator", [",", ", "])
def test_numbers_with_gaps_are_parsed_once(file, passes, separator):
    path = file(("a,b,c,y\n" + "1.5,?,u,0\nNA,2,v,1\n" * 100).replace(",", separator))
    X = read_file(path, prepare=True).X
    np.testing.assert_array_equal(X[["a", "b"]], [[1.5, np.nan], [np.nan, 2]] * 100)
    assert passes == [[2, 3]]


def test_the_gaps_of_all_columns_are_named_from_one_pass(file, passes):
    with pytest.raises(
        InputError, match=r"line 2: column 'b' has no value.*\nline 3: column 'a' has no value"
    ):
        read_data(file("a,b,y\n" + "1.5,,0\nNA,2,1\n" * 100))
    assert passes == [[2]]


@pytest.mark.parametrize(("name", "ignore"), [("", []), ("id", ["id"])])
@pytest.mark.parametrize("word", ["Total", '"sum:"', " Grand Total "])
def test_totals_are_seen_in_a_column_that_is_left_out(file, monkeypatch, name, ignore, word):
    monkeypatch.setattr(_csv, "_PIECE_BYTES", 50)
    rows = f"{name},size,cost\n" + "".join(f"{i},2,1.5\n" for i in range(1200)) + f"{word},2400,1800\n"
    with pytest.raises(InputError, match="line 1202: the last row holds totals"):
        read_data(file(rows), ignore=ignore)
    assert len(read_data(file(rows.replace("\n700,", f"\n{word},")), ignore=ignore)[1]) == 1201


def test_a_row_of_nothing_among_numbers_is_skipped(file):
    X, y = read_data(file("a,b,y\n" + "1,2,0.5\n" * 1200 + ",,\n3,4,1.5\n"))
    assert (X.shape, X.iloc[-1].tolist(), y[-1]) == ((1201, 2), [3, 4], 1.5)


def test_a_control_character_may_be_the_separator(file):
    X, y = read_data(file(CLEAN.replace(",", "\x01")), separator="\x01")  # as Hive exports
    assert (X.to_numpy().tolist(), y.tolist()) == (VALUES, LABELS)


def test_sizes_are_limited_after_unpacking_too(file, monkeypatch):
    long = CLEAN + "1,2,café\n" * 100_000
    monkeypatch.setattr(_files, "ANY_EXPANSION", 10_000)
    with pytest.raises(InputError, match=r"larger than the limit.*Unpack it"):
        read_data(file(gzip.compress(long.encode())))
    monkeypatch.setattr(_table, "MOST_CELLS", 3000)
    with pytest.raises(InputError, match="limit of 3,000 cells"):
        read_data(file(long))
    monkeypatch.setattr(_files, "LARGEST_FILE", 10_000)
    with pytest.raises(InputError, match="limit of 10,000 bytes"):
        read_data(file(long))
