import math
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tfleet
from tests import support
from tfleet.features.specs import Input, Output
from tfleet.model import defaults
from tfleet.model.defaults.encoding import Encode
from tfleet.model.defaults.recipe import BestEpoch
from tfleet.model.task import Task

NUMBER = {"y": Output("regression", (1,))}


def sample_of(spec, rows=8):
    random = np.random.default_rng(0)
    if spec.dtype == "int32":
        return random.integers(0, spec.vocabulary_size or 9, (rows, *spec.shape), np.int32)
    return random.random((rows, *spec.shape), np.float32)


def built(spec, outputs=NUMBER, rows=1000):
    keras.utils.set_random_seed(0)
    epochs, batch_size = defaults.schedule({"x": spec}, rows)
    return defaults.build(Task({"x": spec}, outputs, rows, batch_size, epochs, {}, lambda: sample_of(spec)))[
        0
    ]


def squares(count, side=12):
    """Dark images with a bright square on the left or on the right."""
    random = np.random.default_rng(0)
    images, right = random.integers(0, 40, (count, side, side + 3, 3), np.uint8), np.arange(count) % 2
    for image, place in zip(images, right, strict=True):
        image[2:8, 8 * place : 8 * place + 6] += 200
    return images, right


def test_a_table_of_thresholds_outliers_and_noise_is_learnt_under_xla(store):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1500, 12))).add_prefix("noise ")
    frame["income"], frame["kind"] = np.exp(random.normal(0, 3, 1500)), random.choice(list("abc"), 1500)
    frame["y"] = frame["income"].between(0.1, 1) * 2.5 + (frame["kind"] == "a")
    result = tfleet.train(frame, "y", store=store)
    assert result.metrics["r2"] > 0.85
    assert '"xla": true' in Path(result.run, "events.jsonl").read_text()

    model = keras.saving.load_model(Path(result.export, "model.keras"))
    assert model(np.zeros((2, *model.input_shape[1:]))).shape == (2, 1)


def test_several_weighted_targets_and_an_embedding_train_on_two_workers_in_bfloat16(store):
    frame = support.shop().assign(weight=np.linspace(0.5, 1.5, 400))
    options = {"data.columns": {"city": "embedding"}, "data.weight": "weight"}
    targets = ["spend", "tier", "member"]
    metrics = tfleet.train(
        frame, targets, store=store, workers=2, epochs=15, precision="mixed_bfloat16", settings=options
    ).metrics
    assert metrics["r2_spend"] > 0.75 and metrics["accuracy_tier"] > 0.7 and metrics["auc_member"] > 0.9


def test_arrays_of_any_scale_and_tokens_train_without_validation(store):
    random = np.random.default_rng(0)
    series, tokens = random.normal(5e4, 1e3, (600, 3, 2)).astype(np.float32), random.integers(0, 9, (600, 2))
    y = np.stack([series[:, 0, 0] / 1e3 - 50, (tokens == 4).sum(axis=1) * 2], axis=1).astype(np.float32)
    x = {"series": series, "tokens": tokens}
    result = tfleet.train((x, y), store=store, settings={"data.validation": 0})
    assert (np.square(result.predict(x)["prediction"] - y).mean(axis=0) < 0.3 * y.var(axis=0)).all()


def test_images_are_classified(store):
    assert tfleet.train(squares(200), store=store, epochs=3).metrics["accuracy"] > 0.95


def test_an_image_autoencoder_finds_what_is_unusual(store):
    images, _ = squares(200)
    result = tfleet.train(images, store=store, epochs=15)
    reply = result.predict(np.stack([images[0], 255 - images[0]]))
    assert result.live and reply["reconstruction"].shape == (2, *images.shape[1:])
    assert reply["error"][1] > 10 * reply["error"][0]


def test_an_autoencoder_of_arrays_answers_in_their_own_unit(store):
    random = np.random.default_rng(0)
    rows = (1000 + 50 * random.normal(size=(400, 2)) @ random.normal(size=(2, 9))).astype(np.float32)
    reply = tfleet.train(rows, store=store).predict(rows)
    assert reply["code"].shape == (400, 3) and reply["error"].mean() < 0.05 * rows.var(axis=0).mean()


def test_each_member_trains_on_its_own_weighted_loss_and_they_answer_with_their_mean():
    spec = Input((3,), continuous=3)
    model, x = built(spec, rows=200_000), sample_of(spec)  # so many rows need no dropout
    model.layers[-1].bias.assign(np.reshape([-1, 0, 4], (3, 1, 1)))
    y, weights = np.ones((8, 1), np.float32), np.arange(8, dtype=np.float32)
    members = model(x, training=True)
    np.testing.assert_allclose(model(x), np.mean(members, axis=0), atol=1e-6)
    expected = np.mean(np.square(members - y) * weights[:, None])
    assert float(model.compute_loss(x, y, members, weights)) == pytest.approx(expected, rel=1e-5)


def test_dropout_follows_the_steps_seed_and_keeps_the_mean():
    layer = built(Input((3,), continuous=3)).layers[-1]

    def masks(seed):
        layer.seeds.state.assign([seed, 0])
        return layer._masks(tf.ones((6, 50, 64))).numpy()

    assert (masks(1) == masks(1)).all() and (masks(1) != masks(2)).mean() > 0.3
    assert masks(1).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("spec", "outputs"),
    [
        (Input((2000,), continuous=2000), {"y": Output("multiclass", (1000,))}),
        (Input((10_000,)), NUMBER),
        (Input((), "int32", 1_000_001), NUMBER),
        (Input((4,), "int32", 2_000_000_000), NUMBER),
        (Input((1000, 201)), {"a/b": Output("binary", (1,)), "a b": Output("regression", (2, 3))}),
        (Input((512, 384, 3), image=True), NUMBER),
        (Input((1, 70, 1), image=True), {"x": Output("reconstruction", (1, 70, 1))}),
        (Input((5, 2), "int32", 9), {"x": Output("reconstruction", (5, 2))}),
    ],
)
@pytest.mark.filterwarnings("ignore:Skipping variable loading")  # of an optimizer that has taken no step
def test_the_model_stays_small_whatever_the_data_and_reloads(spec, outputs, tmp_path):
    model, x = built(spec, outputs, rows=10_000_000), sample_of(spec, 2)
    assert model.count_params() < 5_000_000
    model.save(tmp_path / "model.keras")
    answers = [keras.tree.flatten(m(x)) for m in (model, keras.saving.load_model(tmp_path / "model.keras"))]
    for before, after, output in zip(*answers, outputs.values(), strict=True):
        assert np.size(before) == 2 * math.prod(output.shape) and np.isfinite(before).all()
        np.testing.assert_array_equal(before, after)


@given(st.integers(1, 10**9), st.sampled_from([Input((5,)), Input((32, 32, 3), image=True)]))
def test_work_grows_slower_than_the_rows(rows, spec):
    epochs, batch_size = defaults.schedule({"x": spec}, rows)
    assert 1 <= epochs <= 50 and 16 <= batch_size <= 1024
    assert epochs * rows <= rows + 7100 * math.sqrt(rows)


@settings(max_examples=20)
@given(arrays(np.float32, (7, 2), elements=st.floats(-1e9, 1e9, width=32)), st.floats(-1e12, 1e12))
def test_encoding_is_finite_and_keeps_the_order_of_any_numbers(sample, outlier):
    layer = Encode(2, 4)
    layer.adapt(sample, rows=7)
    rows = np.sort(np.vstack([sample, np.float32([[outlier] * 2])]), axis=0)
    encoded = layer(rows).numpy()
    assert np.isfinite(encoded).all() and np.abs(encoded).max() < 200
    assert (np.diff(encoded[:, :2], axis=0) >= -1e-4).all()


@pytest.mark.parametrize(("losses", "kept"), [([3, 1, 2], 1), ([3, 1, 1.01, 1.03], 2), ([None, None], 1)])
def test_the_last_epoch_within_noise_of_the_best_is_kept(losses, kept):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])
    callback = BestEpoch(training_rows=10_000)
    callback.set_model(model)
    for epoch, loss in enumerate(losses):
        model.set_weights([np.full((1, 1), epoch)])
        callback.on_epoch_end(epoch, {} if loss is None else {"val_loss": loss})
    callback.on_train_end()
    assert model.get_weights()[0] == kept
