"""`tfleet predict` on tables. Images and arrays are tested with real exports."""

import csv
import gzip
import io
import os
from contextlib import closing

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import cli
from tfleet.client.batch_predict import predict_file, writers
from tfleet.client.remote import RemoteModel
from tfleet.errors import InputError


@pytest.fixture
def predict(embedded, tmp_path):
    def run(text, name="in.csv", out="out.csv", **options):
        if text is not None:
            (tmp_path / name).write_text(text)
        predict_file.check_paths(tmp_path / name, tmp_path / out)
        with closing(RemoteModel("sign", embedded.grpc)) as model:
            predict_file.predict_file(model, tmp_path / name, tmp_path / out, **options)
        return tmp_path / out

    return run


def test_rows_come_back_as_they_were_written(predict):
    lines = ["id,Note,x", '007,"a, ""b""",-1.50', "=1+1,,1e3", '2,"two\nlines",']
    answers = ["prediction", "minus", "plus", "minus"]
    expected = "".join(f"{line},{answer}\n" for line, answer in zip(lines, answers, strict=True))
    assert predict("\n".join(lines)).read_text() == expected


def test_the_files_separator_and_decimal_mark_are_kept(embedded, tmp_path):
    (tmp_path / "in.csv").write_text("x;color\n1,5;red\n")
    with closing(RemoteModel("tiny", embedded.grpc)) as model:
        predict_file.predict_file(model, tmp_path / "in.csv", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "x;color;color_id;label;score\n1,5;red;1;high;4,75\n"


def test_all_outputs(predict):
    written = predict("x,note\n1,a\n", all_outputs=True).read_text()
    assert written == "x,note,prediction,probability_minus,probability_plus\n1,a,plus,0,1\n"


def test_the_outputs_name_chooses_its_format(predict, tmp_path):
    frame = pd.DataFrame({"x": [1, -1], "note": ["=cmd|' /c calc'!A0", "-1"]})
    frame.to_parquet(tmp_path / "in.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(predict(None, "in.parquet", "out.parquet")),
        frame.assign(prediction=["plus", "minus"]),
    )
    written = gzip.decompress(predict(None, "in.parquet", "out.tsv.gz").read_bytes()).decode()
    assert written == "x\tnote\tprediction\n1\t'=cmd|' /c calc'!A0\tplus\n-1\t-1\tminus\n"


def test_many_parts_keep_their_order_and_a_late_fault_loses_nothing(predict, tmp_path):
    rows = [f"{(-1) ** (i // 7) * (i + 1)},{'n' * 100}" for i in range(60_000)]
    out = predict("\n".join(["x,note", *rows]))
    written = out.read_text()
    assert written.splitlines()[1:] == [f"{row},{'minus' if row[0] == '-' else 'plus'}" for row in rows]
    with pytest.raises(InputError, match="line 60002, column 'x'"):
        predict("\n".join(["x,note", *rows, "lots,n"]))
    assert out.read_text() == written
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


@pytest.mark.parametrize(
    ("text", "out", "message"),
    [
        (None, "out.csv", "no file"),
        ("x,note\n", "out.csv", "nothing to predict on"),
        ("x\n1\n", "out.csv", "no column 'note'"),
        ("x,note,prediction\n1,a,old\n", "out.csv", "already has a column 'prediction'"),
        ("x,note\n1,a\n", "in.csv", "the input itself"),
        ("x,note\n1,a\n", "absent/out.csv", "folder that exists"),
        ("x,note\n1,a\n", "out.xlsx", "ends in .csv"),
    ],
)
def test_refusals_write_nothing(predict, tmp_path, text, out, message):
    with pytest.raises(InputError, match=message):
        predict(text, out=out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ([text] if text else [])


def test_a_private_output_stays_private_and_a_pipe_stays_a_pipe(predict, tmp_path):
    (tmp_path / "out.csv").touch(0o600)
    assert predict("x,note\n1,a\n").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert predict(None, out="pipe").is_fifo()
        assert reader.read() == "x,note,prediction\n1,a,plus\n"


def test_the_command_from_a_store_and_from_a_server(handmade_store, embedded, tmp_path):
    def command(*options):
        done = cli("predict", "sign", "in.csv", *options, cwd=tmp_path)
        return done.returncode, done.stdout, done.stderr

    (tmp_path / "in.csv").write_text("x,note\n1,a\n")
    assert command("--server", embedded.grpc) == (0, "x,note,prediction\n1,a,plus\n", "")
    stored = ["--store", handmade_store.root]
    said = f"wrote 1 row to out.csv, from sign 2 in {handmade_store.root}\n"
    assert command(*stored, "--version", "2", "-o", "out.csv") == (0, "", said)
    assert (tmp_path / "out.csv").read_text() == "x,note,prediction\n1,a,above\n"
    assert command(*stored, "--version", "9") == (2, "", "error: sign has no version 9. It has: 1, 2.\n")


cells = st.text('a,;\t|"\r\né ', max_size=4)


@given(st.lists(st.tuples(cells, cells), min_size=1), st.sampled_from(",;\t|"))
def test_any_cells_are_read_back_by_the_csv_module(rows, separator):
    batch = pa.record_batch(
        [[cell or None for cell in column] for column in zip(*rows, strict=True)], ["a", "b"]
    )
    text = io.StringIO(writers.to_lines(batch, separator).decode(), newline="")
    assert [tuple(row) for row in csv.reader(text, delimiter=separator)] == rows
