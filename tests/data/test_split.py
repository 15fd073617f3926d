"""Which rows go where, and how a version knows the rows that it trained on."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import train_test_split

from tfleet.data import row_keys
from tfleet.data.split import SPLITS
from tfleet.errors import InputError


def prices(data):
    return {split: data.arrays(split)["target-0"].tolist() for split in SPLITS}


def test_a_rows_split_survives_growth_reordering_and_other_columns(frame, prepared):
    small, table = prices(prepared(frame(500), "price")), frame(3000)
    large = prices(prepared(table.sample(frac=1, random_state=0).iloc[:, ::-1], "price"))
    assert all(set(small[split]) <= set(large[split]) for split in SPLITS)
    assert [len(large[split]) / 3000 for split in SPLITS] == pytest.approx([0.64, 0.16, 0.2], abs=0.025)
    assert prices(prepared(frame(500), "price", drop=["day", "size"])) == small
    assert prices(prepared(frame(500).assign(id=range(500), notes="seen"), "price")) == small
    assert prices(prepared(frame(500), "price", validation=0.5))["test"] == small["test"]


def test_an_id_keeps_its_rows_together_whatever_their_values(frame, prepared):
    table = frame().assign(patient=np.arange(300) // 10)
    before = prepared(table, "price", id="patient")
    after = prepared(table.assign(size=table["size"] + 1), "price", id="patient")
    assert prices(before) == prices(after)
    assert set(np.bincount(before.indices("test") // 10)) == {0, 10}
    assert "patient" not in [column.name for column in before.schema.columns]


def test_copies_stay_together_but_a_table_of_few_possible_rows_is_still_split(frame, prepared):
    twice = prepared(pd.concat([frame(), frame()]), "price")
    assert set(np.bincount(twice.indices("test") % 300)) == {0, 2}
    few = prepared(pd.DataFrame({"a": [0, 0, 1, 1] * 500, "y": [0, 1] * 1000}), "y")
    assert np.bincount(few.indices("test") % 4) / 500 == pytest.approx([0.2] * 4, abs=0.06)


@pytest.mark.parametrize(("rows", "second_state"), [(303, 10), (310, None), (7, None)])
def test_the_courses_split_is_scikit_learns(rows, second_state, frame, prepared):
    table = frame(rows)
    split = {"random_state": 1, "validation_random_state": second_state}
    rest, test = train_test_split(np.float32(table.price).tolist(), test_size=0.2, random_state=1)
    if second_state:
        train, validation = train_test_split(rest, test_size=0.15, random_state=second_state)
    else:
        train, validation = rest[: int(len(rest) * 0.85)], rest[int(len(rest) * 0.85) :]
    found = prices(prepared(table, "price", validation=0.15, split=split))
    assert found == {"train": train, "validation": validation, "test": test}


def test_the_last_rows_or_separate_files(frame, prepared, write, tmp_path):
    table = frame(100)
    parts = {"train": table[:64], "validation": table[64:80], "test": table[80:]}
    expected = {split: np.float32(part.price).tolist() for split, part in parts.items()}
    assert prices(prepared(table, "price", split="last")) == expected
    paths = {split: write(part.to_csv(index=False), f"set/{split}.csv") for split, part in parts.items()}
    assert prices(prepared(paths.pop("train"), "price", **paths)) == expected
    assert prices(prepared(tmp_path / "set", "price")) == expected
    with pytest.raises(InputError, match="has no column 'price'"):
        prepared(table, "price", test=write(table.drop(columns="price").to_csv(index=False)))
    with pytest.raises(InputError, match="The test data has no rows"):
        prepared(table, "price", test=write("size,town,day,price\n"))


def test_an_earlier_version_finds_its_own_rows_in_changed_data(frame, prepared):
    old = prepared(frame(), "price")
    table = frame(600).assign(extra=np.arange(600) % 7).rename(columns={"town": "Town"})
    new = prepared(table, "price", drop=["day", "Town"], split={"random_state": 5})
    (batch,) = new.requests("test", old.schema)
    rows = np.asarray(new.indices("test"))
    assert batch.feeds["town"].tolist() == table.Town[rows].tolist()
    assert batch.feeds["day"].tolist() == table.day[rows].dt.strftime("%Y-%m-%d %H:%M:%S").tolist()
    assert set(batch.feeds) == {"size", "town", "day"}
    trained_on = np.isin(rows, np.r_[old.indices("train"), old.indices("validation")])
    assert 0 < trained_on.sum() < len(rows)
    assert np.isin(batch.keys, old.seen()).tolist() == trained_on.tolist()
    with pytest.raises(InputError, match="has no column 'day'"):
        list(prepared(table.drop(columns="day"), "price").requests("test", old.schema))


def test_keys_never_change():
    """Stored versions hold keys, and a change would let the gate score them on their training rows."""
    cells = {"a": [1.5], "b": ["Zürich"], "c": pa.array([86_400], pa.timestamp("s"))}
    assert row_keys.of_rows(pa.record_batch(cells)).tolist() == [14514069777875976077]
    assert row_keys.of_array(np.arange(3, dtype="<f4")[None]).tolist() == [1999668996880274950]


@settings(max_examples=50, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(0, 40))
def test_added_rows_never_change_the_keys_of_repeats(values, cut):
    hashes = row_keys.mix(np.array(values, np.uint64))
    whole = row_keys.tell_repeats_apart(hashes.copy())
    assert row_keys.tell_repeats_apart(hashes[:cut].copy()).tolist() == whole[:cut].tolist()
    assert np.unique(whole, return_counts=True)[1].max() <= row_keys.COPIES
