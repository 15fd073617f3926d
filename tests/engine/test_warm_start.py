"""`train.start_from` keeps each weight on the value that it was learnt for."""

import numpy as np
import pandas as pd
import pytest

import tfleet
from tfleet.errors import InputError

EFFECTS = {"b": 10, "d": -40, "f": 70, "a": 100, "c": -90}


def sales(towns, shops=30, shift=0, rows=600):
    random = np.random.default_rng(shift)
    table = pd.DataFrame({"x": random.normal(shift, 1, rows), "town": random.choice(list(towns), rows)})
    shop = 40 - random.integers(0, shops, rows)
    return table.assign(shop=[f"s{n:02}" for n in shop], y=10 * table.x + table.town.map(EFFECTS) + shop)


def wide_and_deep(task):
    import keras

    features, shop = (
        keras.Input(task.inputs["features"].shape, name="features"),
        keras.Input((), dtype="int32", name="shop"),
    )
    parts = [features, keras.layers.Embedding(task.inputs["shop"].vocabulary_size, 2)(shop)]
    joined = keras.layers.Concatenate()(parts[:: task.params["order"]])
    model = keras.Model([features, shop], keras.layers.Dense(task.params.get("units", 1))(joined))
    model.compile(keras.optimizers.Adam(task.params["rate"]), "mse")
    return model


def train(table, store, model=f"{__file__}:wide_and_deep", order=1, rate=0.03, **options):
    settings = {"data.columns.shop": "embedding", "params": {"order": order, "rate": rate}}
    return tfleet.train(table, "y", model=model, store=store, settings=settings, **options)


@pytest.mark.parametrize("changed", [{"towns": "abd", "shift": 3}, {"towns": "abcdf", "shops": 38}])
def test_earlier_values_keep_their_answers_whatever_is_added_or_gone(changed, store):
    first = train(sales("bdf"), store, epochs=20)
    unmoved = train(sales(**changed), store, rate=0.0, epochs=1, start_from=1)
    rows = sales("bdf", rows=15)
    np.testing.assert_allclose(unmoved.predict(rows), first.predict(rows), atol=1e-2)
    assert train(sales(**changed), store, epochs=15, start_from=1, workers=2).metrics["r2"] > 0.95


def test_the_default_model_makes_room_too(store):
    train(sales("bdf"), store, model=None, epochs=15)
    result = train(sales("abdf", shops=35), store, model=None, epochs=10, start_from="live")
    rows = sales("abdf", shift=0, rows=15)
    np.testing.assert_allclose(result.predict(rows).prediction, rows.y, atol=30)


def test_weights_that_have_no_right_place_are_refused_in_a_sentence(store):
    train(sales("bdf"), store, order=-1, epochs=20)
    with pytest.raises(InputError, match="no place for the new values"):
        train(sales("abcdf").assign(z=np.arange(600) % 7), store, order=-1, epochs=1, start_from=1)
    with pytest.raises(InputError, match="no longer has 'x'"):
        train(sales("bdf").drop(columns="x"), store, order=-1, epochs=1, start_from=1)
