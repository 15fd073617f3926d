"""Workbooks, JSON Lines, archives, headerless and space-aligned files, and the formats that are not read."""

import io
import json
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.data.test_reading import CLEAN, EXPECTED, feeds
from tfleet.cells.table import Layout, Reading
from tfleet.data.readers.table_files import open_as_trained, open_table
from tfleet.errors import InputError
from tfleet.features.requests import to_feeds

ROWS = [line.split(",") for line in CLEAN.splitlines()]
SHEET = [ROWS[0], *([float(a) if a else None, b, c, d, float(y)] for a, b, c, d, y in ROWS[1:])]


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    """The least that is an .xlsx file."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return "<c/>" if value is None else f"<c><v>{value}</v></c>"

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    names = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(
        f'<Relationship Id="{n}" Type="{kind}/worksheet" Target="worksheets/{n}.xml"/>' for n in sheets
    )
    parts = {
        "_rels/.rels": f'<Relationships><Relationship Type="{kind}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{kind}"><sheets>{names}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
    }
    for name, rows in sheets.items():
        content = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        parts[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{content}</sheetData></worksheet>"
    return zipped(**parts)


def json_lines():
    records = ({name: v for name, v in zip(SHEET[0], row, strict=True) if v} for row in SHEET[1:])
    return "\ufeff" + "\n\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.xlsx", workbook(about=[["Made by sales"]], data=[["Sales"], [], *SHEET])),
        ("t.jsonl", json_lines()),
        ("t.zip", zipped(**{"sales/t.csv": CLEAN, "__MACOSX/._t.csv": "x", "read me.txt": "x"})),
    ],
    ids=["workbook", "json lines", "zip"],
)
def test_another_format_gives_what_the_csv_gives(name, content, write, prepared):
    np.testing.assert_equal(feeds(path := write(content, name)), EXPECTED)
    assert (
        prepared(path, "y", whole=True).keys().tolist()
        == prepared(write(CLEAN), "y", whole=True).keys().tolist()
    )


def test_of_several_sheets_one_must_be_named(write):
    path = write(workbook(old=SHEET[:4], new=SHEET), "t.xlsx")
    with pytest.raises(InputError, match=r"several sheets: old, new.*data\.sheet"):
        open_table(path)
    np.testing.assert_equal(feeds(path, sheet="NEW"), EXPECTED)


def test_json_keeps_long_ids_and_names_a_bad_line(write):
    path = write('{"id": 1152921504606846977}\n{"id": 1152921504606846978}\n', "t.jsonl")
    assert feeds(path, {"id": "category"}) == {"id": ["1152921504606846977", "1152921504606846978"]}
    with pytest.raises(InputError, match="line 2"):
        open_table(write('{"a": 1}\n{"a": \n', "bad.jsonl"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("8.2,8.4,tall\n4.99,5.6,short\n1.1,8.5,tall\n", None),
        ("8.2,?,tall\n4.99,5.6,short\n1.1,8.5,short\n", None),
        ("x,s,n\nx,y,w\nb,s,n\n", None),
        ("2024-01-01,5,Ann\n2024-01-02,7,Bo\n", None),
        (" 201.72   70.56  8.20\n  74.70   32.15  5.27\n   4.04   73.44  2.21\n", None),
        ('18.0   8\t"buick skylark"\n15.0   8\t"amc rebel"\n16.0   4\t"ford torino"\n', None),
        ("a b c\n1 2.5 x\n3 4.5 y\n", ["a", "b", "c"]),
        ("country,2019,2020\nChad,1500,1620\nPeru,3100,3300\n", ["country", "2019", "2020"]),
        ("country,2020\nChad,1500\nPeru,3100\n", ["country", "2020"]),
        ("name,1,2\nAnn,5,3\nBo,4,4\n", ["name", "1", "2"]),
        ("a,b,c\nx,y,z\na,b,c\nx,w,z\n", ["a", "b", "c"]),
        ("net size\n1.5\n2.5\n", ["net size"]),
    ],
)
def test_a_header_is_told_from_data(text, names, write):
    table = open_table(write(text))
    assert table.header == (names or ["column_1", "column_2", "column_3"])
    assert sum(len(batch.cells) for batch in table.batches()) == text.count("\n") - bool(names)


def test_a_short_row_is_refused_where_its_missing_field_could_be_any(write):
    with pytest.raises(InputError, match="line 31 has 2 fields"):
        list(open_table(write("1.5  2.5  3\n" * 30 + "1.5       3\n")).batches())
    with pytest.raises(InputError, match="ends in the middle of line 5"):
        feeds(write(CLEAN[:-18]))
    with pytest.raises(InputError, match="line 6 has 1 field"):
        feeds(write(CLEAN + "Source: our shop\n"))


def test_a_new_file_is_read_as_the_training_file_was(write, prepared):
    lines = [
        f"{km:,}\t{day}/01/2024\t{km / 7:.2f}".translate(str.maketrans(",.", ".,"))
        for day, km in enumerate(range(500, 30_000, 1000), 1)
    ]
    schema = prepared(write("\n".join(["km\tday\tprice", *lines]), "cars.tsv"), "price", whole=True).schema

    def read(text):
        (batch,) = open_as_trained(write(text), Reading(), schema.layout, ["km", "day"]).batches()
        return [values[0] for values in to_feeds(batch, schema.columns).values()]

    assert read("km\tday\n212.730\t01/02/2024\n") == [212_730, "2024-02-01 00:00:00"]
    assert read("km,day\n212.5,01/02/2024\n1,12/25/2024\n") == [
        212.5,
        "2024-01-02 00:00:00",
    ]  # plainly differs


def test_a_headerless_file_may_leave_out_its_target(write):
    layout = Layout(separator=",", header=False, columns=3, targets=(0,))

    def read(text):
        table = open_as_trained(write(text), Reading(), layout, ["column_2", "column_3"])
        return next(table.batches()).cells.to_pylist()[0]["column_2"]

    assert [read("yes,red,big\n"), read("red,big\n"), read("column_2,column_3\nred,big\n")] == ["red"] * 3
    with pytest.raises(InputError, match="4 columns and no header"):
        read("1,2,3,4\n")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("d.arff", "ARFF file.*after @data"),
        ("a.tfrecord-00000-of-00002", "TFRecord.*savez"),
        ("m.keras", "model file.*FILE.py:build"),
    ],
)
def test_a_format_that_is_not_read_is_named(name, message, write, prepared):
    path = write("@relation plants\n", f"folder/{name}")
    for source in (path, path.parent):
        with pytest.raises(InputError, match=message):
            prepared(source, "y")


def test_webp_bmp_and_gif_keep_their_pixels_and_a_folder_without_images_is_named(prepared, write, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 4, (8, 8, 3), np.uint8) * 80
    for suffix in ("bmp", "gif", "png", "webp"):
        Image.fromarray(pixels).save(write(b"", f"set/{suffix}/1.{suffix}"), lossless=True)
    write(b"", "set/scans/1.heic")
    data = prepared(tmp_path / "set", whole=True)
    np.testing.assert_array_equal(data.tensor("train", 0), [pixels] * 4)
    assert any(line.startswith("No class for the folder scans") for line in data.summary())
    write((tmp_path / "set/gif/1.gif").read_bytes()[:40], "set/gif/2.gif")
    with pytest.raises(InputError, match=r"2\.gif'\. The image is damaged"):
        prepared(tmp_path / "set")


def test_partition_folders_are_columns(frame, prepared, write, tmp_path):
    for year, shop in ((2023, "New%20York"), (2024, "Oslo")):
        path = write(frame(40).to_csv(index=False), f"sales/year={year}/shop={shop}/part.csv")
    (batch,) = prepared(tmp_path / "sales", "price", whole=True).requests("train")
    assert pd.DataFrame(batch.feeds).groupby(["year", "shop"]).size().to_dict() == {
        (2023, "New York"): 40,
        (2024, "Oslo"): 40,
    }
    assert open_as_trained(path, Reading(), None, ["year"]).header[-2:] == ["price", "year"]
