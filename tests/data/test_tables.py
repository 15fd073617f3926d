"""What is inferred and fitted from a table, and what is refused."""

import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfleet.data import cache, row_store
from tfleet.errors import InputError, TfleetError
from tfleet.features.category import Category
from tfleet.features.statistics import Moments
from tfleet.features.targets.classification import MAX_CLASSES


def kinds(data):
    return {column.name: column.kind for column in data.schema.columns}


def joined(data, split, schema=None):
    return pd.concat(
        pd.DataFrame(batch.feeds | {"truth": batch.targets[0], "key": batch.keys})
        for batch in data.requests(split, schema)
    )


def test_kinds_are_inferred_and_said(frame, prepared):
    table = frame().assign(
        zip=["01234", "98765", "00501"] * 100,
        rooms=["1", "2", "3", "4", "5+"] * 60,
        store_id=[11, 12] * 150,
        PassengerId=range(300),
        order_no=range(7000, 7300),
        ticket=[f"T{n}" for n in range(300)],
        review=[f"this is what buyer {n // 3} had to say about it" for n in range(300)],
        Notes=["check"] * 3 + [""] * 297,
        same=1,
        nothing="",
    )
    data = prepared(table, "PRICE")
    categories = dict.fromkeys(["town", "zip", "rooms", "store_id"], "category")
    assert kinds(data) == {"size": "number", "day": "date", "review": "text"} | categories
    summary = "\n".join(data.summary())
    for line in (
        "Target price: regression",
        "Category columns: town (4), zip (3)",
        "Left out PassengerId, order_no, ticket: looks like an identifier",
        "Text columns: review (up to 256 bytes)",
        "Left out Notes: holds notes",
        "Left out same: has one value",
        "Left out nothing: is empty",
    ):
        assert line in summary


def test_the_job_overrides_kinds_and_groups_inputs(frame, prepared):
    table = frame().assign(user=[f"u{n}" for n in range(300)], floor=[1, 2, 3] * 100, w=[0.5, 2] * 150)
    data = prepared(
        table,
        "price",
        whole=True,
        weight="w",
        columns={"user": "embedding", "floor": "category", "size": "raw"},
        inputs={"wide": ["town", "floor"], "deep": "size"},
    )
    assert [(c.name, c.kind, c.input) for c in data.schema.columns] == [
        ("size", "raw", "deep"),
        ("town", "category", "wide"),
        ("user", "embedding", "user"),
        ("floor", "category", "wide"),
    ]
    assert data.schema.left_out == {"day": "is in none of data.inputs"}
    assert data.arrays("train")["weight"].tolist() == table.w.tolist()


def test_growth_does_not_change_the_live_versions_inputs(frame, prepared):
    table = frame(600).assign(
        street=[f"s{n % 70}" for n in range(600)], ticket=["a", "b"] * 50 + [f"t{n}" for n in range(500)]
    )
    live = prepared(table[:100], "price").schema
    assert set(live.left_out) == {"street"}
    assert set(prepared(table, "price").schema.left_out) == {"ticket"}
    grown = prepared(table, "price", live=live)
    assert list(kinds(grown)) == [column.name for column in live.columns]
    assert "the live version left it out" in grown.schema.left_out["street"]
    assert prepared(table, "price", live=grown.schema).path == grown.path
    assert "street" in kinds(prepared(table, "price", live=live, columns={"street": "category"}))
    assert "day" in kinds(prepared(table, "price", live=prepared(table, "price", drop="day").schema))


def test_arrays_hold_the_rows_and_only_training_rows_are_fitted(frame, prepared, write):
    train, test = frame(), frame(40).assign(size=1e6, town="Oslo", day=pd.Timestamp("1969-12-31 00:00:05"))
    train.loc[::7, ["size", "day"]] = None
    data = prepared(train, "price", validation=0, test=write(test.to_csv(index=False)))
    size, town, day = data.schema.columns
    assert (size.mean, size.scale) == pytest.approx((train["size"].mean(), train["size"].std(ddof=0)))
    assert size.has_missing and day.has_missing and not town.has_missing
    assert town.vocabulary == ["na", "new york", "none", "zürich"]
    assert data.schema.targets[0].mean == pytest.approx(train.price.mean())
    arrays = data.arrays("train")
    np.testing.assert_array_equal(arrays["numbers"][:, 0], train["size"].astype("float32"))
    assert [town.vocabulary[code - 1] for code in arrays["codes"][:, 0]] == train.town.str.lower().tolist()
    assert arrays["dates"][:2, 0].tolist() == [[-1, -1], [(train.day[1] - pd.Timestamp(0)).days, 0]]
    assert not arrays["numbers"].flags.writeable
    assert not data.arrays("test")["codes"].any()
    assert data.arrays("test")["dates"][0, 0].tolist() == [-1, 5]
    assert data.arrays("validation")["dates"].shape == (0, 1, 2)


def test_spellings_of_a_category_share_a_code(prepared):
    written = ["Yes", " YES ", "yes.", "café", "cafe\u0301", "1.0", "1", "ΟΔΟΣ"]
    data = prepared(pd.DataFrame({"a": written, "y": np.arange(8.0) / 3}), "y", whole=True)
    codes = data.schema.columns[0].codes
    assert data.arrays("train")["codes"][:, 0].tolist() == [3, 3, 3, 2, 2, 1, 1, 4]
    assert [codes[value.strip().lower()] for value in written] == [3, 3, 3, 2, 2, 1, 1, 4]


@pytest.mark.parametrize(
    ("values", "fields", "classes"),
    [
        (["Yes", "no", "Yes", "YES"], {}, ["no", "Yes"]),
        (["Yes", "no"], {"classes": ["yes", "NO"]}, ["Yes", "no"]),
        (["NA", "EU", "None"], {}, ["EU", "NA", "None"]),
        (["007", "7"], {}, ["007", "7"]),
        ([10, 9, 2.0], {}, ["2", "9", "10"]),
        ([10, 9, 2], {"task": "regression"}, []),
        ([0.5, 1.5, 2.5], {}, []),
        ([0.5, 1.5, 2.5], {"columns": {"y": "category"}}, ["0.5", "1.5", "2.5"]),
        (range(60), {}, []),
    ],
)
def test_the_task_and_its_classes(values, fields, classes, frame, prepared):
    table = frame(60).assign(y=np.resize(np.array(values, object), 60))
    data = prepared(table, "y", whole=True, **fields)
    (target,) = data.schema.targets
    assert target.classes == classes
    if classes:
        codes = data.arrays("train")["target-0"]
        assert np.bincount(codes).tolist() == target.class_counts
        assert codes.tolist() == joined(data, "train").truth.tolist()


def test_rows_without_a_target_are_dropped_and_counted(frame, prepared):
    table = frame().astype({"price": object})
    table.loc[[3, 50, 51], "price"] = ["", "n/a", " "]
    data = prepared(table, "price", whole=True)
    assert data.arrays("train")["target-0"].tolist() == np.float32(table.price.drop([3, 50, 51])).tolist()
    assert "Dropped 3 rows with no value for price" in data.summary()


def test_a_column_that_starts_empty_is_still_inferred(prepared):
    late = np.r_[np.full(30_000, np.nan), np.arange(50.0)]
    assert kinds(prepared(pd.DataFrame({"late": late, "y": np.arange(30_050) / 7}), "y")) == {
        "late": "number"
    }


@pytest.mark.parametrize(
    ("change", "fields", "message"),
    [
        ({}, {"target": "prize"}, "has no column 'prize'. The closest is 'price'"),
        ({}, {"target": []}, "No target is given.*size, town, day, price"),
        ({}, {"drop": "sizes"}, "has no column 'sizes'"),
        ({}, {"drop": "price"}, "'price' is both the target and dropped"),
        ({}, {"drop": ["size", "town", "day"]}, "no column to learn from"),
        ({"price": 5}, {}, "'price' has only one value, 5,"),
        ({"price": ["a", "A "] * 150}, {}, "'price' has only one value"),
        ({"price": ""}, {}, "no rows with a value for price"),
        ({"price": [f"p{n}" for n in range(300)]}, {}, "is text with 300"),
        ({"price": ["a", "b"] * 150}, {"classes": ["a", "c"]}, "data.classes lists a, c"),
        ({"price": ["a", "b"] * 150}, {"task": "regression"}, "line 2, column 'price': 'a' is not a finite"),
        ({"size": [*range(299), "12 kg"]}, {}, "line 301, column 'size': '12 kg'"),
        ({"w": [1] * 299 + [-1]}, {"weight": "w"}, "line 301, column 'w': '-1' is not a weight"),
        ({"w": 0}, {"weight": "w"}, "is 0 in every training row"),
        ({"n": [*range(299), ""]}, {"id": "n"}, "line 301, column 'n': '' is not an id"),
    ],
)
def test_bad_input_is_explained_and_leaves_nothing(change, fields, message, frame, prepared, tmp_path):
    with pytest.raises(InputError, match=message):
        prepared(frame().assign(**change), **{"target": "price"} | fields)
    assert not (tmp_path / "store").exists()


def test_missing_and_empty_files(prepared, write, tmp_path):
    with pytest.raises(InputError, match=r"There is no file or folder .*nowhere\.csv"):
        prepared(tmp_path / "nowhere.csv", "y")
    with pytest.raises(InputError, match="has a header but no rows"):
        prepared(write("x,y\n"), "y")
    with pytest.raises(InputError, match="given twice, as train and as test"):
        prepared(path := write("x,y\n1,2\n"), "y", test=path)


def test_limits_on_categories_and_classes(prepared):
    count = Category.max_values + 1
    table = pd.DataFrame({"shop": [f"s{n // 3}" for n in range(3 * count)], "y": np.arange(3 * count) / 7})
    assert kinds(prepared(table, "y", whole=True)) == {"shop": "embedding"}
    with pytest.raises(InputError, match=r"more than 10,000 values.*embedding"):
        prepared(table, "y", whole=True, columns={"shop": "category"})
    with pytest.raises(InputError, match=f"more than {MAX_CLASSES:,} classes"):
        prepared(table, "y", task="classification")


def test_many_files_and_formats_are_one_table(frame, prepared, tmp_path, monkeypatch):
    table, folder = frame(), tmp_path / "parts [1]"
    whole = prepared(table, "price", split={"random_state": 3})
    folder.mkdir()
    table[:100].to_csv(folder / "a.csv.gz", index=False)
    table[100:200].iloc[:, ::-1].rename(columns=str.upper).to_csv(folder / "b.tsv", sep="\t", index=False)
    table[200:].to_parquet(folder / "c.parquet")
    (folder / "_SUCCESS").touch()
    monkeypatch.setattr(row_store, "BLOCK_BYTES", 200)
    parts = prepared(folder, "price", split={"random_state": 3})
    assert prepared(folder / "*.*", "price", split={"random_state": 3}).path == parts.path
    for split in ("train", "validation", "test"):
        np.testing.assert_equal(parts.arrays(split), whole.arrays(split))
        pd.testing.assert_frame_equal(*(joined(d, split).reset_index(drop=True) for d in (parts, whole)))
    assert sum(len(batch.keys) for batch in parts.requests("train", limit=50)) == 50


def test_prepared_data_is_reused_until_content_or_settings_change(frame, prepared, write, monkeypatch):
    text = frame().to_csv(index=False)
    first = prepared(path := write(text), "price")
    with monkeypatch.context() as patch:
        patch.setattr(cache, "build", None)
        assert prepared(write(text, "elsewhere/copy.csv"), "price").path == first.path
    assert prepared(path, "price", drop="day").path != first.path
    before = path.stat()
    path.write_text(text.replace("None", "Nine"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert prepared(path, "price").path != first.path
    path.unlink()
    assert len(joined(first, "test")) == first.rows("test")


def test_a_failed_or_overtaken_preparation(frame, prepared, write, monkeypatch, tmp_path):
    path, build, folder = write(frame().to_csv(index=False)), cache.build, tmp_path / "store" / "data"

    def after_building(action):
        def wrapped(*arguments):
            build(*arguments)
            monkeypatch.setattr(cache, "build", build)
            action()

        monkeypatch.setattr(cache, "build", wrapped)

    def fill_disk():
        raise OSError(28, "No space left on device")

    after_building(lambda: path.write_text(frame(301).to_csv(index=False)))
    with pytest.raises(InputError, match="changed while it was being read"):
        prepared(path, "price")
    after_building(fill_disk)
    with pytest.raises(TfleetError, match="No space left"):
        prepared(path, "price")
    assert not folder.exists()
    (abandoned := folder / ".tmp-killed").mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    after_building(lambda: prepared(path, "price"))
    assert [prepared(path, "price").path] == list(folder.iterdir())


def test_a_headerless_csv_of_pixels(prepared, write):
    table = np.random.default_rng(0).integers(0, 256, (90, 13))
    table[:, 0] = np.arange(90) % 30
    text, size = pd.DataFrame(table).to_csv(index=False, header=False), {"height": 3, "width": 4}
    data = prepared(write(text), "column_1", whole=True, image=size)
    np.testing.assert_array_equal(data.arrays("train")["input-0"], table[:, 1:].reshape(90, 3, 4, 1))
    assert len(data.schema.targets[0].classes) == 30
    assert not prepared(write(text), task="autoencoder", drop="column_1", image=size).schema.targets
    with pytest.raises(InputError, match="13 columns of pixels, but an image of 3 x 4 x 1 needs 12"):
        prepared(write(text), task="autoencoder", image=size)
    with pytest.raises(InputError, match="line 91, column 'column_2': '256' is not a pixel"):
        prepared(write(text + "0" + ",256" * 12), "column_1", image=size)


@settings(max_examples=50, deadline=None)
@given(st.lists(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=9), min_size=1, max_size=5))
def test_moments_do_not_depend_on_blocks_or_lose_to_a_large_mean(blocks):
    moments, values = Moments(), np.concatenate(blocks) + 1e9
    for block in blocks:
        moments.add(np.array([*block, np.nan]) + 1e9)
    assert moments.mean == pytest.approx(values.mean())
    assert moments.scale == pytest.approx(values.std() if np.ptp(values) else 1, abs=1e-5)
    assert moments.missing == len(blocks)
