"""Columns and targets mean what a person would take them for."""

import json

import numpy as np
import pandas as pd
import pytest

from tfleet.errors import InputError
from tfleet.features import column_sample


@pytest.fixture
def random():
    return np.random.default_rng(0)


def kinds(data):
    return {column.name: column.kind for column in data.schema.columns}


def said(data):
    return "\n".join(data.summary())


@pytest.mark.parametrize(
    ("name", "shares", "is_number"),
    [
        ("units_sold", [1, 1, 1], True),
        ("y", [40, 35, 16, 6, 2, 1], True),
        ("y", [1] * 10, False),
        ("y", [5, 3, 2], False),
        ("y", [30, 2, 40, 3, 20, 1], False),
        ("fault_class", [40, 35, 16, 6, 2, 1], False),
    ],
)
def test_counts_are_numbers(name, shares, is_number, frame, prepared, random):
    values = random.choice(len(shares), 1000, p=np.divide(shares, sum(shares)))
    (target,) = prepared(frame(1000).assign(**{name: values}), name).schema.targets
    assert (target.kind == "regression") == is_number


def test_a_class_without_training_rows_is_named(frame, prepared):
    data = prepared(frame(100).assign(y=["a", "b"] * 49 + ["a", "rare"]), "y", split="last")
    assert "No training row has the class rare" in said(data)


def test_a_column_that_only_one_file_has_is_kept_but_not_forced_on_live_clients(
    frame, prepared, write, tmp_path
):
    live = prepared(write(frame().to_csv(index=False), "years/2023.csv"), "price").schema
    write(frame(400)[300:].assign(discount=np.arange(100) / 7).to_csv(index=False), "years/2024.csv")
    data = prepared(tmp_path / "years", "price", whole=True)
    assert np.isnan(data.take("train", slice(None))["numbers"][:, 1]).tolist() == [True] * 300 + [False] * 100
    assert "discount is missing in the rows of 2023.csv" in said(data)
    assert "Left out discount: the live version" in said(prepared(tmp_path / "years", "price", live=live))


@pytest.mark.parametrize(
    ("name", "years"), [("when", range(1940, 2000)), ("when", range(2015, 2035)), ("born", range(1925, 1945))]
)
def test_two_digit_years_fall_in_their_own_century(name, years, prepared):
    table = pd.DataFrame({name: [f"3/25/{year % 100:02}" for year in years], "y": np.arange(len(years)) / 7})
    (batch,) = prepared(table, "y", whole=True).requests("train")
    assert [int(day[:4]) for day in batch.feeds[name]] == list(years)


def test_kinds_do_not_depend_on_the_order_of_the_rows(prepared, random, monkeypatch):
    monkeypatch.setattr(column_sample, "_MOST_VALUES", 2000)
    rows = 90_000
    table = pd.DataFrame(
        {
            "customer": [f"c{n}" for n in random.integers(0, 30_000, rows)],
            "zip": np.r_[random.choice(["10001", "94103"], rows - 50), ["02134"] * 50],
            "ticket": [f"t{n}" for n in range(rows)],
            "y": random.normal(size=rows),
        }
    )
    for ordered in (table, table[::-1], table.sort_values("customer")):
        assert kinds(prepared(ordered, "y")) == {"customer": "embedding", "zip": "category"}


def test_long_ids_and_unix_times_stay_apart(frame, prepared, tmp_path):
    table = frame().assign(
        account=2**60 + np.arange(300) % 20,
        at=1_700_000_000 + np.arange(300) * 60,
        people=np.arange(300) ** 3.5,
    )
    table.to_parquet(tmp_path / "t.parquet")
    for source in (table, tmp_path / "t.parquet"):
        data = prepared(source, "price", whole=True)
        assert [kinds(data)[name] for name in ("account", "at", "people")] == [
            "category",
            "float64",
            "number",
        ]
        assert "account (20)" in said(data)
        assert (np.diff(data.take("train", slice(None))["distances"][:, 0]) == 60).all()


@pytest.mark.parametrize(
    "name", ["#", "S.No", "Sr. No.", "idx", "rownames", "obs", "Row ID", "record", "level_0", "Serial No."]
)
def test_row_counters_are_left_out(name, frame, prepared):
    restarted = np.r_[1:201, 1:101]
    for values in (np.arange(300), restarted):
        assert name not in kinds(prepared(frame().assign(**{name: values}), "price"))


def test_amounts_that_happen_to_count_up_stay(frame, prepared, random):
    found = kinds(prepared(frame().assign(week=np.arange(300), n=random.integers(1, 40, 300)), "price"))
    assert found["week"] == found["n"] == "number"


@pytest.mark.parametrize("form", ["%Y-%m", "%b %Y", "%m/%Y", "%b-%y"])
def test_a_month_is_a_date(form, frame, prepared):
    table = frame()
    (batch,) = prepared(table.assign(day=table.day.dt.strftime(form)), "price", whole=True).requests("train")
    assert batch.feeds["day"].tolist() == table.day.dt.strftime("%Y-%m-01 00:00:00").tolist()


@pytest.mark.parametrize("odd", [[-200] * 30, [9999], [-999, -998] * 5, [31_234.5, 52_001.25, 88_000.75]])
def test_markers_and_faults_are_missing_in_an_input_and_stop_a_target(odd, frame, prepared):
    table = frame(600)
    table.loc[: len(odd) - 1, "size"] = odd
    data = prepared(table, "price", whole=True)
    assert np.flatnonzero(np.isnan(data.take("train", slice(None))["numbers"])).tolist() == list(
        range(len(odd))
    )
    assert data.schema.columns[0].mean == pytest.approx(table["size"][len(odd) :].mean())
    assert f"size has {min(odd):g}" in said(data)
    assert not prepared(table, "price", missing=[]).schema.columns[0].has_missing

    with pytest.raises(InputError, match=rf"'size' has {min(odd):g}.*data\.missing\.size=") as refusal:
        prepared(table, "size", drop="price")
    advised = json.loads(
        str(refusal.value).partition("data.missing.size=")[2].partition("' ")[0].partition("',")[0]
    )
    assert prepared(table, "size", drop="price", whole=True, missing={"size": advised}).rows(
        "train"
    ) == 600 - len(odd)


def test_long_tails_and_zeros_are_no_markers(prepared, random):
    columns = {f"tail {n}": random.lognormal(0, 2, 2000) for n in range(20)}
    columns["zeros"] = random.normal(1000, 10, 2000).round() * (random.random(2000) < 0.3)
    columns["capped"] = np.minimum(random.normal(500, 300, 2000), 999).round()
    assert not any(column.missing for column in prepared(pd.DataFrame(columns), "tail 0").schema.columns)


def test_words_for_a_missing_value(frame, prepared):
    table = frame().astype({"size": object}).assign(y=["a", "b", "k.A."] * 100)
    table.loc[::3, ["size", "town"]] = "k.A."
    data = prepared(table, "y", whole=True, missing="k.A.")
    size, town = data.schema.columns[:2]
    assert (size.kind, size.has_missing, town.has_missing, len(town.vocabulary)) == ("number", True, True, 4)
    assert (data.rows("train"), data.schema.targets[0].classes) == (200, ["a", "b"])


def test_retraining_keeps_the_live_versions_kinds(frame, prepared, random):
    table = frame().assign(
        at=1_700_000_000 + np.arange(300), month=["2024-01", "2024-02"] * 150, idx=range(300)
    )
    table = table.assign(sold=random.poisson(1, 300), day=table.day.dt.tz_localize("Asia/Tokyo"))
    older = {"at": "number", "month": "category", "idx": "number", "sold": "category"}
    live = prepared(table, "sold", columns=older).schema
    live.columns[2].zones = "ignored"
    data = prepared(table, "sold", live=live)
    assert (
        kinds(data) == {column.name: column.kind for column in live.columns} != kinds(prepared(table, "sold"))
    )
    assert not data.schema.interface_changes(live)
    assert prepared(table, "sold", live=data.schema).schema.columns == data.schema.columns


def test_damaged_prepared_data_is_prepared_again(frame, prepared):
    first = prepared(frame(), "price")
    rows, path = first.take("train", slice(None)), first.path / "train/numbers.npy"
    for damaged in (path.read_bytes()[:200], path.read_bytes()[:-1] + b"\x01"):
        path.write_bytes(damaged)
        np.testing.assert_equal(prepared(frame(), "price").take("train", slice(None)), rows)
