import gzip
import io
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmqp.errors import InputError
from svmqp.io import _files, _workbook, read_data

ROWS = [["größe", "net cost", "kind"], [1.234, -2, "café"], [1e-7, 1200.5, "green tea"], [True, "4", "café"]]
READ = {"größe": [1.234, 1e-7, 1], "net cost": [-2, 1200.5, 4]}, ["café", "green tea", "café"]
ARFF = """% Drinks
@relation drinks
@attribute größe integer
@attribute 'net cost' REAL
@attribute kind{café,'green tea'}

@data
1.234,-2,café
% checked
1e-7, 1200.5, 'green tea'
{0 1, 1 4}
"""
pytestmark = pytest.mark.filterwarnings("ignore:The text is read as Windows-1252")


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        (tmp_path / "data").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        X, y = read_data(tmp_path / "data", **options)
        return X.to_dict("list"), y.tolist()

    return read


def workbook(*edits, **sheets):
    """`edits` are pairs of old and new XML, for what openpyxl does not write."""
    book, saved, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(edited, "w", zipfile.ZIP_DEFLATED) as new:
        members = {name: old.read(name) for name in old.namelist()}
        for before, after in edits:
            assert any(before in member for member in members.values())
            members = {name: member.replace(before, after) for name, member in members.items()}
        for name, member in members.items():
            new.writestr(name, member)
    return edited.getvalue()


def test_a_sheet_reads_the_same_however_it_is_laid_out(read):
    assert read(workbook(data=ROWS)) == READ
    assert (
        read(
            workbook(
                data=[
                    ["Drinks"],
                    [],
                    *([None, *row] for row in ROWS[:2]),
                    [],
                    *([None, *row] for row in ROWS[2:]),
                ]
            )
        )
        == READ
    )
    assert read(workbook(notes=[["Source", "me"], ["Year", 2024], ["Unit", "kg"]], data=ROWS)) == READ
    assert read(workbook((b'ref="A1:C4"', b'ref="A1:B2"'), data=ROWS)) == READ


def test_a_choice_among_sheets_is_the_users(read):
    book = workbook(first=ROWS, second=ROWS[:2] + ROWS[3:])
    with pytest.raises(InputError, match=r"\['first', 'second'\] may each hold the table. Pass sheet"):
        read(book)
    assert read(book, sheet="second")[1] == read(book, sheet=2)[1] == ["café", "café"]
    with pytest.raises(InputError, match="no sheet 'third'"):
        read(book, sheet="third")


def test_a_formula_gives_its_stored_value(read):
    rows = [*ROWS[:3], ["=40+2", 4, "café"]]
    with pytest.raises(InputError, match="line 4: the formula in A4 has no stored value"):
        read(workbook(data=rows))
    assert read(workbook((b"</f>", b"</f><v>1</v>"), data=rows)) == READ


@pytest.mark.parametrize(
    ("cell", "message"), [(None, "no value"), ("#DIV/0!", "no value"), ("1,5 kg", "not a finite number")]
)
def test_a_fault_in_a_sheet_has_its_row(read, cell, message):
    with pytest.raises(InputError, match=f"line 6: column 'net cost' .*{message}"):
        read(workbook(data=[*ROWS, [], [1, cell, "café"]]))


def test_what_a_workbook_unpacks_to_is_limited(read, monkeypatch):
    monkeypatch.setattr(_files, "ANY_EXPANSION", 10_000)
    with pytest.raises(InputError, match="larger than the limit"):
        read(workbook((b"</sheetData>", b" " * 5_000_000 + b"</sheetData>"), data=ROWS))


@pytest.mark.parametrize(
    "contents",
    [
        ARFF,
        ARFF.replace("\n", "\r\n").encode("cp1252"),
        ARFF.replace("e g", "e\tg"),
        gzip.compress(ARFF.encode(), mtime=0),
    ],
    ids=lambda _: "",
)
def test_arff_dense_and_sparse(read, contents):
    assert read(contents) == READ


def test_cells_that_a_file_only_implies_are_limited(read, monkeypatch):
    attributes = "".join(f"@attribute a{j} real\n" for j in range(2000))
    with pytest.raises(InputError, match="limit of 1,000,000,000 cells"):
        read(f"@relation r\n{attributes}@data\n" + "{}\n" * 600_000)
    monkeypatch.setattr(_workbook, "MOST_SHEET_CELLS", 1000)
    with pytest.raises(InputError, match="1,000 cells"):
        read(workbook(data=[{600: 1}, {600: 2}]))


def test_an_arff_date_can_be_left_out(read):
    text = '@relation r\n@attribute day date "yyyy-MM-dd"\n@attribute x real\n'
    text += "@attribute y {0,1}\n@data\n2024-01-02,5,1\n"
    assert read(text, ignore=["day"]) == ({"x": [5]}, [1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("?,1,café", "no value"),
        ("1,1,?", "label is missing"),
        ("1,1,milk", "milk"),
        ("1,5%", "ARFF"),
        ("x,1,café", "numerical"),
    ],
)
def test_a_fault_in_arff_has_its_line(read, row, message):
    with pytest.raises(InputError, match=f"line 12: .*{message}"):
        read(ARFF + row)


@settings(max_examples=120)
@given(st.sampled_from([ARFF.encode(), workbook(data=ROWS)]), st.floats(0, 1), st.binary(max_size=2))
def test_damage_gives_only_our_errors(read, contents, place, patch):
    place = int(place * len(contents))
    try:
        columns, labels = read(contents[:place] + patch + contents[place + 1 :])
    except InputError:
        return
    assert {len(column) for column in columns.values()} == {len(labels)}
