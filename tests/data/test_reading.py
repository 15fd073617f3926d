"""Files as people save them, through the reader that training and prediction share."""

import bz2
import csv
import datetime
import gzip
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfleet.cells.table import Reading
from tfleet.cells.text import as_text
from tfleet.data.readers import delimited
from tfleet.data.readers.table_files import open_table
from tfleet.errors import InputError
from tfleet.features import requests

KINDS = {"net size": "number", "town": "category", "code": "category", "day": "date"}
CLEAN = """net size,town,code,day,y
1.5,Zürich,007,2024-01-31,1.25
,NA,7,2024-02-01,2.5
1200.25,New York,007,,3.75
-3,None,12,2023-12-25,4.5
"""
EXPECTED = {
    "net size": [1.5, np.nan, 1200.25, -3],
    "town": ["Zürich", "NA", "New York", "None"],
    "code": ["007", "7", "007", "12"],
    "day": ["2024-01-31 00:00:00", "2024-02-01 00:00:00", "", "2023-12-25 00:00:00"],
}
LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";")


def each(change, lines=LINES):
    return "".join(change(line) + "\n" for line in lines)


def with_days(*days):
    text = CLEAN
    for iso, day in zip(("2024-01-31", "2024-02-01", "2023-12-25"), days, strict=True):
        text = text.replace(iso, day)
    return text


SAVED_AS = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and thousands": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1200.25", '"$1,200.25"').replace("-3,", "(3),"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Sales, by town\n\n" + CLEAN,
    "title of nearly as many fields": "Sales, by town, 2024, net\n" + CLEAN,
    "title from a spreadsheet": "\ufeffSales,,,,\n,,,,\n" + CLEAN,
    "group names": "Where,Where,Where,When,When\n" + CLEAN,
    "empty rows": CLEAN.replace("\n,NA", "\n\n  \n,,,,\n,NA") + ", , ,,\n\n",
    "header case and spaces": CLEAN.replace("net size,town", " Net_Size ,TOWN"),
    "other order": each(lambda line: ",".join(line.split(",")[::-1])),
    "quoted after a space": each(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "notes at the side": each(lambda line: line + ("," if "NA" not in line else ',"ask,\nagain"')),
    "separator after rows only": LINES[0] + "\n" + each(lambda line: line + ",", LINES[1:]),
    "row labels as R writes them": LINES[0] + "\n" + each(lambda line: "r," + line, LINES[1:]),
    "decomposed accents": CLEAN.replace("ü", "u\u0308").replace("w Y", "w\xa0Y"),
    "word for a missing value": CLEAN.replace("\n,NA", "\n#N/A,NA").replace("007,,", "007,n/a,"),
    "code as a float": CLEAN.replace(",12,", ",12.0,"),
    "day first": with_days("31/01/2024", "01/02/2024", "25/12/2023"),
    "month first": with_days("1/31/24 12:00 AM", "2/1/24", "12/25/23"),
    "named months": with_days("31 Jan 2024", '"February 1, 2024"', "25.12.2023"),
    "fractions and slashes": with_days("2024-01-31T00:00:00", "2024-02-01T00:00:00.250", "2023/12/25"),
    "a month alone": with_days("2024-01-31", "Feb 2024", "2023-12-25"),
    "units": CLEAN.replace(",y\n", ",y\n(m2),,,,EUR\n"),
    "cp1252": CLEAN.encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "empty last fields left off": CLEAN.replace(",y\n", ",y,spare\n").replace(",2.5", ",2.5,"),
}


def to_feeds(rows, kinds):
    return requests.to_feeds(rows, requests.described(kinds))


def feeds(path, kinds=KINDS, **reading):
    parts = [to_feeds(batch, kinds) for batch in open_table(path, Reading(**reading)).batches()]
    return {name: np.concatenate([part[name] for part in parts]).tolist() for name in kinds}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_saved_file_predicts_and_trains_as_the_clean_one(text, write, prepared):
    np.testing.assert_equal(feeds(write(text)), EXPECTED)
    (batch,) = prepared(write(text), "y", whole=True).requests("train")
    trained = {name.lower().replace("_", " "): values.tolist() for name, values in batch.feeds.items()}
    np.testing.assert_equal(trained, EXPECTED)
    assert batch.targets[0].tolist() == [1.25, 2.5, 3.75, 4.5]
    assert batch.keys.tolist() == prepared(write(CLEAN), "y", whole=True).keys().tolist()


@pytest.mark.parametrize(("name", "pack"), [("t.csv.gz", gzip.compress), ("T.TSV.BZ2", bz2.compress)])
def test_compressed_files(name, pack, write):
    np.testing.assert_equal(feeds(write(pack(CLEAN.encode()), name)), EXPECTED)
    with pytest.raises(InputError, match="Check that the file is whole"):
        feeds(write(pack(CLEAN.encode())[:-20], name))


@pytest.mark.parametrize(("encoding", "town"), [("cp1251", "Москва"), ("shift_jis", "さいたま")])
def test_an_encoding_that_would_be_garbled_is_asked_for(encoding, town, write):
    path = write(CLEAN.replace("Zürich", town).encode(encoding))
    with pytest.raises(InputError, match=r"is not utf-8 text.*data\.encoding"):
        feeds(path)
    assert feeds(path, encoding=encoding)["town"][0] == town


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (
            "Title\n\n" + CLEAN.replace("-3", "about 3"),
            "line 7, column 'net size': 'about 3' is not a finite",
        ),
        (CLEAN.replace("-3", "1e39"), "line 5, column 'net size': '1e39' is not a finite"),
        (CLEAN.replace("New York", "New York, NY"), "line 4 has 6 fields, but the header has 5"),
        (CLEAN.replace(",2.5", ',"2.5'), "line 3: a quote is opened and not closed"),
        (CLEAN.replace("02-01", "02-30"), "line 3, column 'day': '2024-02-30' is not a date"),
        (with_days("01/02/2024", "03/04/2024", "05/06/2024"), "could have the day or the month first"),
        (with_days("31/01/2024", "30/01/2024", "12/25/2023"), "line 5.*is not a date day-first"),
        (CLEAN.replace("town", "towns"), "has no column 'town'. The closest is 'towns'"),
        (CLEAN.replace(",y", ",town"), "columns 2 and 5 are both named 'town'"),
        (CLEAN + ",Total,,,12\n", "line 6 is a row of totals"),
        (
            SEMICOLONS.replace(".", ",").replace("-3", "3.5"),
            "'3.5' is not a finite number with a decimal comma",
        ),
    ],
)
def test_a_fault_is_named_with_its_place(text, message, write):
    with pytest.raises(InputError, match=message):
        feeds(write(text))


def test_what_a_file_cannot_show_is_asked_for(write):
    path, kinds = write("a;day\n1,234;01/02/2024\n"), {"a": "number", "day": "date"}
    with pytest.raises(InputError, match=r"line 2.*decimal mark or a thousands mark"):
        feeds(path, kinds)
    assert feeds(path, kinds, decimal=".", dates="day-first") == {"a": [1234], "day": ["2024-02-01 00:00:00"]}
    assert feeds(path, kinds, decimal=",", dates="month-first") == {
        "a": [pytest.approx(1.234)],
        "day": ["2024-01-02 00:00:00"],
    }


def test_other_columns_show_that_a_point_marks_thousands(write):
    assert feeds(write("a;b\n1.234;0,5\n12;1,5\n"), {"a": "number"}) == {"a": [1234, 12]}
    assert feeds(write("a;b\n1.250;0.5\n12;1.5\n"), {"a": "number"}) == {"a": [1.25, 12]}


def test_points_that_may_all_mark_thousands_are_asked_about(write):
    for text in ("a;b\n1.787;x\n", "a,b\n" + "1.787,x\n12,y\n" * 30):
        with pytest.raises(InputError, match=r"line 2.*'1\.787' could have a decimal mark or a thousands"):
            feeds(write(text), {"a": "number"})
    assert set(feeds(write("a,b\n" + "1.250,x\n12.500,y\n" * 30), {"a": "number"})["a"]) == {1.25, 12.5}
    assert feeds(write("a,b\n1.250,x\n12%,y\n"), {"a": "number"}) == {"a": [1.25, 12]}


def test_a_late_date_settles_the_order_of_earlier_batches(write):
    path = write("day,n\n" + "01/02/2024,1\n" * 200_000 + "13/02/2024,1\n")
    first = next(open_table(path).batches())
    assert len(first.cells) < 200_000
    assert to_feeds(first, {"day": "date"})["day"][0] == "2024-02-01 00:00:00"


def test_a_late_fault_has_its_line(write):
    with pytest.raises(InputError, match="line 200003, column 'n': 'x'"):
        feeds(write("day,n\n\n" + "01/02/2024,1\n" * 200_000 + "13/02/2024,x\n"), {"n": "number"})


def test_limits(write):
    with pytest.raises(InputError, match="10,001 columns, past the limit"):
        open_table(write(("a," * delimited.MAX_COLUMNS + "a\n") * 2))
    for above in ("", "a,b\n1,2\n"):
        with pytest.raises(InputError, match="row past the limit"):
            feeds(write(above + "1," + "x" * 3 * delimited.MAX_ROW_BYTES + "\n"), {"a": "number"})
    with pytest.raises(InputError, match="as a workbook"):
        open_table(write(b"PK", "book.xlsx"))


def test_a_dataframe_and_parquet_give_what_the_file_gives(tmp_path):
    frame = pd.DataFrame(
        {
            "Net Size": pd.array([1.5, None, 1200.25, -3], "Float64"),
            "town": pd.Categorical(EXPECTED["town"]),
            "code": ["007", 7, "007", 12.0],
            "day": pd.to_datetime(["2024-01-31", "2024-02-01", None, "2023-12-25"]).tz_localize("Asia/Tokyo"),
            "other": [[1], [2], [], None],
        }
    )
    np.testing.assert_equal({name: v.tolist() for name, v in to_feeds(frame, KINDS).items()}, EXPECTED)
    frame.astype({"code": str}).to_parquet(tmp_path / "t.parquet")
    np.testing.assert_equal(feeds(tmp_path / "t.parquet"), EXPECTED)
    codes = to_feeds({"code": [12.0, np.nan, 40000000000000.0]}, {"code": "category"})
    assert codes["code"].tolist() == ["12", "", "40000000000000"]


cells = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_any_cell_comes_back_as_it_was_written(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [("n", "a", "b"), *((i, *row) for i, row in enumerate(rows))]
    )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "t.csv")).write_bytes(text.getvalue().encode())
        (batch,) = open_table(path).batches()
    found = {name: as_text(batch.cells[name]).to_pylist() for name in "ab"}
    assert list(zip(found["a"], found["b"], strict=True)) == rows


@settings(max_examples=60, deadline=None)
@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5), st.sampled_from([".,", ",.", ", "]))
def test_numbers_are_read_in_any_convention(cents, marks):
    written = [f"{cent / 100:,.2f}".translate(str.maketrans(".,", marks)) for cent in cents]
    assert to_feeds({"a": written}, {"a": "number"})["a"].tolist() == [np.float32(c / 100) for c in cents]


@settings(max_examples=60, deadline=None)
@given(
    st.datetimes(datetime.datetime(1000, 1, 1)),
    st.sampled_from(
        ["%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S.%fZ"]
    ),
)
def test_dates_are_read_in_any_convention(moment, form):
    assert to_feeds({"a": [moment.strftime(form)]}, {"a": "date"})["a"][0] == f"{moment:%Y-%m-%d %H:%M:%S}"


def test_workers_and_clients_import_little():
    code = """
import sys, tfleet.data.dataset
assert not {"tensorflow", "pandas"} & set(sys.modules)
import tfleet.data.cache, tfleet.data.ingest.from_images, tfleet.features.requests
assert not {"tensorflow", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
