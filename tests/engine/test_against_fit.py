"""Real workers reach the weights and the logs that stock `fit` reaches on the same batches."""

import functools
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfleet
from tests import support
from tests.engine import zoo
from tfleet.compat import keras_internals
from tfleet.errors import Interrupted

# 101 training rows in batches of 20: shards are uneven, and the last batch leaves workers without a row.
ROWS, TRAINING, BATCH, EPOCHS = 135, 101, 20, 4
_random = np.random.default_rng(0)
X = _random.normal(size=(ROWS, 4)).astype("float32")
IDS = _random.integers(7, size=(ROWS, 5)).astype("int32")
Y = (X @ [1, -0.5, 0.2, 0] + 0.3).astype("float32")
LABELS = np.digitize(Y, [0, 1])
WEIGHTS = _random.uniform(0.2, 2, ROWS).astype("float32")
CLASS_WEIGHTS = {0: 0.5, 1: 2.0, 2: 1.0}


def data_for(name):
    if name == "branches":
        return {"x": X, "ids": IDS[:, 0]}, {"y": Y, "label": LABELS}
    if name == "masked":
        return IDS, (IDS / 7 + Y[:, None]).astype("float32")
    inputs = IDS if name in ("recurrent", "decayed", "positioned", "bagged") else X
    return inputs, LABELS if name == "weighted_classes" else Y


@functools.cache
def fitted(name):
    keras.utils.set_random_seed(0)
    built = getattr(zoo, name)(None)
    model, callbacks = built if isinstance(built, tuple) else (built, [])
    x, y = data_for(name)
    if name == "branches":
        data = [x["ids"], x["x"]], [y["label"], y["y"][:, None]], WEIGHTS
    else:
        data = x, y if name == "weighted_classes" else y[..., None]
    history = model.fit(
        *keras.tree.map_structure(lambda values: values[:TRAINING], data[:2]),
        sample_weight=WEIGHTS[:TRAINING] if name == "branches" else None,
        class_weight=CLASS_WEIGHTS if name == "weighted_classes" else None,
        validation_data=keras.tree.map_structure(lambda values: values[TRAINING:], data),
        batch_size=BATCH,
        # Over several batches, `fit` logs each output's validation loss as a mean of batch means.
        validation_batch_size=ROWS if name == "branches" else None,
        epochs=EPOCHS,
        shuffle=False,
        callbacks=callbacks,
        verbose=0,
    )
    return model, history.history


def train(name, store, workers, **options):
    x, y = data_for(name)
    settings = {"data.split": "last", "data.test": 0, "data.validation": 0.25}
    if name == "branches":
        x, settings["data.weight"] = x | {"weight": WEIGHTS}, "weight"
    if name == "weighted_classes":
        options["class_weight"] = {str(label): weight for label, weight in CLASS_WEIGHTS.items()}
    options = {"epochs": EPOCHS, "batch_size": BATCH, "shuffle": False, "scale_target": False} | options
    return tfleet.train(
        (x, y), model=f"{zoo.__file__}:{name}", store=store, workers=workers, settings=settings, **options
    )


def assert_same_as_fit(name, result):
    model, history = fitted(name)
    weights = model.get_weights()
    for ours, theirs in zip(support.final_state(result.run)[: len(weights)], weights, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5)
    # Of a value that the step does not track, `fit` logs the last batch's and tfleet the epoch's mean.
    for key in history.keys() - {"last_loss"}:
        np.testing.assert_allclose(result.history[key], history[key], rtol=2e-4, err_msg=key)


@pytest.mark.parametrize(
    ("name", "workers"),
    [
        ("dense", 1),
        ("dense", 2),
        ("dense", 3),
        ("decayed", 1),
        ("decayed", 2),
        ("positioned", 3),
        ("amsgrad", 1),
        ("convolutional", 1),
        ("wide", 2),
        ("branches", 2),
        ("subclassed", 3),
        ("normalised", 1),
        ("synchronised", 3),
        ("recurrent", 2),
        ("weighted_classes", 2),
        ("mean_by_hand", 2),
        ("sum_by_hand", 2),
        ("descent", 2),
        ("summed_loss", 2),
        ("with_callbacks", 2),
        ("thawed", 2),
        ("meddled_with", 2),
        ("masked", 3),
        ("bagged", 3),
    ],
)
def test_matches_fit(name, workers, store):
    assert_same_as_fit(name, train(name, store, workers))


def test_steps_that_are_compiled_in_stages_match_too(store):
    result = train("masked", store, 2, xla=True)
    assert_same_as_fit("masked", result)
    assert "Compiled cluster using XLA" in Path(result.run, "logs/worker-1.log").read_text()


def test_a_schedule_without_branches_gives_the_same_rates():
    schedule = keras.optimizers.schedules.CosineDecay(0.0, 10, warmup_target=0.1, warmup_steps=3)
    optimizer = keras.optimizers.SGD(schedule)
    with keras_internals.schedule_without_branches(optimizer):
        rate = tf.function(lambda: optimizer.learning_rate).get_concrete_function()
    assert not any("If" in op.type for op in rate.graph.get_operations())
    for step in range(15):
        optimizer.iterations.assign(step)
        assert float(rate()) == pytest.approx(float(schedule(step)), abs=1e-7)


def test_eager_steps_match_too(store):
    assert_same_as_fit("dense", train("dense", store, 2, eager=True))


def test_a_run_that_resumes_after_a_recompile_ends_bit_identical(store, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setenv("STOP_AT", "10")
        train("thawed", store, 1, xla=False)
    resumed, calm = (train("thawed", place, 1, xla=False) for place in (store, tmp_path / "calm"))
    assert 8 < resumed.resumed_from_step < resumed.steps
    assert_same_as_fit("thawed", calm)
    np.testing.assert_equal(*(support.final_state(result.run) for result in (resumed, calm)))


def test_gradients_in_half_precision_stay_close(store):
    result = train("dense", store, 2, gradient_precision="bfloat16")
    ours, exact = support.final_state(result.run)[0], fitted("dense")[0].get_weights()[0]
    assert 1e-5 < np.abs(ours - exact).max() < 1e-2


def test_a_version_keeps_its_keras_model_and_can_be_trained_on_from(store):
    first = train("dense", store, 1)
    loaded = keras.saving.load_model(f"{first.export}/model.keras")
    assert loaded.optimizer.iterations.numpy() == first.steps
    np.testing.assert_allclose(loaded(X)[:, 0], first.predict(X)["prediction"], atol=1e-5)
    second = train("dense", store, 1, start_from="live")
    assert second.history["loss"][1] < first.history["loss"][EPOCHS]
