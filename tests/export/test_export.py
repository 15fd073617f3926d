"""An export answers raw rows as the trained model does, and defends itself against wrong shapes."""

import json
from datetime import datetime, timedelta

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import tfleet
from tests import support
from tfleet.features.date import _parse_dates
from tfleet.features.targets.classification import auc
from tfleet.runtime.servable import Servable

TARGETS = ["spend", "member", "tier"]


def three_heads(task):
    import keras

    features = keras.Input(task.input_shape)
    hidden = keras.layers.Dense(16, "tanh")(features)
    outputs = {name: keras.layers.Dense(output.units)(hidden) for name, output in task.outputs.items()}
    model = keras.Model(features, outputs)
    losses = {
        "spend": "mse",
        "member": keras.losses.BinaryCrossentropy(from_logits=True),
        "tier": keras.losses.CategoricalCrossentropy(from_logits=True),
    }
    model.compile(keras.optimizers.Adam(0.02), losses, jit_compile=True)
    return model


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    settings = {"data.split": "last", "data.test": 0.25, "data.validation": 0}
    store = tmp_path_factory.mktemp("export")
    return tfleet.train(support.shop(), TARGETS, model=three_heads, store=store, epochs=15, settings=settings)


def test_raw_rows_get_the_trained_models_answers(result):
    training = support.shop()[:300]
    rows = pd.DataFrame(
        {
            "Größe": [160, np.nan, 185, 170],
            "age in years": [30, 70, np.nan, 50],
            "city": [" KÖLN ", "NA", "Atlantis", "oslo"],
            "plan": ["plus", "basic", "Plus", "gold"],
        }
    )
    numbers = training[["Größe", "age in years"]]
    scaled = ((rows[numbers.columns] - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    # A new category gets the mean answer over the known ones, weighted as in training.
    cities, plans = (training[name].value_counts(normalize=True).sort_index() for name in ("city", "plan"))
    shares = np.einsum("rc,rp->rcp", [*np.eye(4)[:2], cities, np.eye(4)[3]], [[0, 1], [1, 0], [0, 1], plans])
    by_hand = [
        [*scaled.iloc[row], row == 1, *np.eye(4)[city], plan] for row, city, plan in np.ndindex(shares.shape)
    ]
    trained = keras.saving.load_model(f"{result.export}/model.keras")(np.array(by_hand, "float32"))

    def mean(answers):
        return np.einsum("rcp,rcpn->rn", shares, np.reshape(answers, (*shares.shape, -1)))

    feeds = {name: values.to_numpy("float32" if name in numbers else object) for name, values in rows.items()}
    with Servable(result.export) as servable:
        served = servable.run("serving_default", feeds)
        classes = json.loads(servable.run("describe", {})["schema"][0])["classes"]
    spend = mean(trained["spend"])[:, 0] * training["spend"].std(ddof=0) + training["spend"].mean()
    np.testing.assert_allclose(served["prediction_spend"], spend, rtol=1e-4)
    np.testing.assert_allclose(
        served["probabilities_member"][:, 1], mean(tf.sigmoid(trained["member"]))[:, 0], atol=1e-4
    )
    tiers = mean(tf.nn.softmax(trained["tier"]))
    np.testing.assert_allclose(served["probabilities_tier"], tiers, atol=1e-4)
    names = np.array(classes["probabilities_tier"])[np.argmax(tiers, axis=1)]
    assert served["prediction_tier"].astype(str).tolist() == names.tolist()

    # Python's own loader takes the real names too.
    loaded = tf.saved_model.load(result.export)
    again = loaded.signatures["serving_default"](**{name: tf.constant(v) for name, v in feeds.items()})
    np.testing.assert_allclose(again["prediction_spend"], spend, rtol=1e-4)


def test_metrics_equal_scikit_learns(result):
    test = support.shop()[300:]
    answers = result.predict(test.to_dict("list"))
    member, spend = (
        (test["member"], answers["prediction_member"]),
        (test["spend"], answers["prediction_spend"]),
    )
    expected = {
        "r2_spend": metrics.r2_score(*spend),
        "rmse_spend": metrics.root_mean_squared_error(*spend),
        "mae_spend": metrics.mean_absolute_error(*spend),
        "accuracy_member": metrics.accuracy_score(*member),
        "precision_member": metrics.precision_score(*member, pos_label="yes"),
        "recall_member": metrics.recall_score(*member, pos_label="yes"),
        "auc_member": metrics.roc_auc_score(test["member"], answers["probabilities_member"][:, 1]),
        "accuracy_tier": metrics.accuracy_score(test["tier"], answers["prediction_tier"]),
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "shapes", [((2, 1), (2, 1)), ((2,), (2, 1)), ((2,), (1,)), ((1,), (2,)), ((), ()), ((0,), (2,))], ids=str
)
def test_a_wrongly_shaped_table_is_an_error(result, shapes):
    numbers, text = np.ones(shapes[0], "float32"), np.full(shapes[1], "x", object)
    with Servable(result.export) as servable, pytest.raises(tf.errors.InvalidArgumentError):
        servable.run(
            "serving_default", {"Größe": numbers, "age in years": numbers, "city": text, "plan": text}
        )


def elementwise(task):
    """Would broadcast over any shape. Its table and its size exercise what the export must carry."""
    import keras
    import tensorflow as tf

    class Scale(keras.Layer):
        def build(self, shape):
            self.weight = self.add_weight(shape=(3_000_000,), initializer="ones")
            self.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [5.0]), 0.0)

        def call(self, x):
            return keras.ops.sum(x * self.weight[:3], axis=-1, keepdims=True) + self.table.lookup(
                tf.constant(1)
            )

    model = keras.Sequential([keras.Input(task.input_shape), Scale()])
    model.compile("sgd", lambda y, guess: keras.ops.square(y - guess))
    return model


def test_arrays_large_weights_and_a_layers_own_table(store):
    x = np.random.default_rng(0).normal(size=(60, 3)).astype("float32")
    result = tfleet.train((x, x.sum(1) + 5), model=elementwise, store=store, epochs=1)
    with Servable(result.export) as servable:
        np.testing.assert_allclose(
            servable.run("serving_default", {"x": x})["prediction"], x.sum(1) + 5, atol=1e-4
        )
        for shape in ((4, 1), (3,), (4, 3, 3), (4, 1, 3)):
            with pytest.raises(tf.errors.InvalidArgumentError):
                servable.run("serving_default", {"x": np.ones(shape, "float32")})


def convolutional(task):
    import keras

    layers = keras.layers
    hidden = [layers.Conv2D(32, 3), layers.BatchNormalization(), layers.MaxPooling2D(), layers.Conv2D(64, 3)]
    model = keras.Sequential([keras.Input(task.input_shape), *hidden, layers.Reshape((-1,)), layers.Dense(1)])
    model.compile("adam", "mse")
    return model


def test_zero_rows_get_zero_answers(result, store):
    images = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)
    export = tfleet.train((images, images.mean((1, 2, 3))), model=convolutional, store=store, epochs=1).export
    numbers, text = np.zeros(0, "float32"), np.zeros(0, object)
    for folder, signature, feeds in (
        (export, "serving_default", {"image": text}),
        (export, "pixels", {"pixels": images[:0].astype("float32")}),
        (
            result.export,
            "serving_default",
            {"Größe": numbers, "age in years": numbers, "city": text, "plan": text},
        ),
    ):
        with Servable(folder) as servable:
            assert {len(answer) for answer in servable.run(signature, feeds).values()} == {0}


def test_an_export_that_differs_from_the_trained_model_is_not_published(table, store):
    def build(task):
        import os

        import keras

        model = keras.Sequential([keras.layers.Rescaling(1, os.getpid() % 1000), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.0), "mse")
        return model

    with pytest.raises(tfleet.TfleetError, match="differs from the trained model"):
        tfleet.train(table, "spend", model=build, store=store, epochs=1)
    assert not list(store.glob("models/*/*"))


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_reduced_precision_trains_on_two_workers_and_exports_float32(precision, store):
    from tensorflow.core.protobuf import saved_model_pb2

    options = {"workers": 2, "epochs": 5, "precision": precision}
    result = tfleet.train(support.shop(), TARGETS, model=three_heads, store=store, **options)
    assert result.metrics["r2_spend"] > 0.7
    saved = saved_model_pb2.SavedModel.FromString((store / "models/model/1/saved_model.pb").read_bytes())
    assert "DT_BFLOAT16" not in str(saved.meta_graphs[0].graph_def)
    assert "DT_HALF" not in str(saved.meta_graphs[0].graph_def)


@given(st.datetimes(datetime(1, 1, 1), datetime(9999, 12, 31)))
def test_dates_are_parsed_in_the_graph(moment):
    days, rest = divmod(moment - datetime(1970, 1, 1), timedelta(1))
    parsed = _parse_dates(tf.constant([moment.isoformat(), moment.date().isoformat(), ""]))
    assert parsed.numpy().tolist() == [[days, rest.seconds], [days, 0], [-1, -1]]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5))))
def test_auc_equals_scikit_learns_with_ties(pairs):
    positive, scores = map(np.array, zip(*pairs, (True, 1), (False, 2), strict=True))
    assert auc(positive, scores) == pytest.approx(metrics.roc_auc_score(positive, scores))
