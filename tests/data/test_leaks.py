"""No copy of a test row is trained on, and rows that repeat by nature are in every split."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tfleet
from tfleet.errors import InputError


def oversampled(columns=10, rows=2000):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, columns)).round(4)).add_prefix("x")
    table["y"] = np.where(random.random(rows) < 0.05, "fraud", "ok")
    return pd.concat([table, *[table[table.y == "fraud"]] * 18]).sample(frac=1, random_state=0)


def shared(data, identities):
    """What the test rows have in common with the others."""
    test, *others = (set(np.asarray(identities)[data.indices(s)]) for s in ("test", "train", "validation"))
    assert test
    return test & set.union(*others)


@pytest.mark.parametrize("columns", [2, 10])
@pytest.mark.parametrize("split", ["hash", {"random_state": 1}])
def test_copies_are_never_on_both_sides(columns, split, prepared):
    table = oversampled(columns)
    assert not shared(prepared(table, "y", split=split), table.index)


def test_copied_rows_of_arrays_too(prepared, tmp_path):
    table = oversampled()
    np.savez(tmp_path / "d.npz", x=table.drop(columns="y").to_numpy(), y=(table.y == "ok").to_numpy())
    assert not shared(prepared(tmp_path / "d.npz"), table.index)


def test_random_labels_score_as_chance(store):
    assert tfleet.train(oversampled(), "y", store=store, epochs=15).metrics["auc"] < 0.7


@pytest.mark.parametrize("noisy", [False, True])
def test_a_table_of_dependent_categories_repeats_by_nature(noisy, prepared):
    random = np.random.default_rng(0)
    shop = random.integers(0, 400 if noisy else 50, 8000)
    table = pd.DataFrame(
        {name: [f"{name}{n}" for n in shop] for name in ("shop", "street", "manager", "zip")}
    )
    table["y"] = (shop + noisy * (random.random(8000) < 0.2)) % 2
    for split in ("hash", "last"):
        data = prepared(table, "y", split=split)
        assert data.rows("test") > 1300
        assert np.isin(shop[data.indices("test")], shop[data.indices("train")]).mean() > 0.98


def test_rows_of_a_test_file_that_training_has_are_counted_and_left_out(frame, prepared, write):
    data = prepared(frame(300), "price", test=write(frame(340)[288:].to_csv(index=False)))
    assert data.target("test", 0).tolist() == np.float32(frame(340).price[300:]).tolist()
    assert any(line.startswith("Left 12 of 52 test rows out") for line in data.summary())


@pytest.fixture
def photos(write, tmp_path):
    """80 photos, each saved at four qualities, in the order of their names."""
    random = np.random.default_rng(0)
    for number in range(100, 180):
        photo = Image.fromarray(random.integers(0, 255, (4, 4, 3), np.uint8)).resize((24, 24))
        for quality in (60, 75, 90, 95):
            photo.save(
                write(b"", f"photos/{'ab'[number >= 140]}/p{number // 2}-{number}_{quality}.jpg"),
                quality=quality,
            )
    return tmp_path / "photos"


def test_a_photo_that_was_saved_again_stays_in_one_split(photos, prepared):
    data = prepared(photos)
    assert not shared(data, np.arange(320) // 4)
    assert 30 < data.rows("test") < 100


def test_images_are_grouped_by_an_id(photos, prepared):
    assert not shared(prepared(photos, id=r"/p(\d+)-"), np.arange(320) // 8)
    with pytest.raises(InputError, match="gives only the ids a, b"):
        prepared(photos, id="folder")
