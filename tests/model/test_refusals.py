"""What cannot be trained faithfully is refused by name, and the store stays as it was."""

import shutil
from pathlib import Path

import pytest

import tfleet

HEADER = """
import keras, tensorflow as tf
from keras import layers, ops

MODELS = []

def made(*hidden, loss="mse", optimizer="sgd", kind=keras.Sequential, units=1, **options):
    model = kind([*hidden, layers.Dense(units)])
    model.compile(optimizer, loss, **options)
    MODELS.append(model)
    return model

class Bare(layers.Layer):
    def build(self, shape):
        self.scale = tf.Variable(1.0)
    def call(self, x):
        return x * self.scale

class Noisy(layers.Layer):
    def call(self, x, training=False):
        return x + 0.01 * tf.random.normal(tf.shape(x)) if training else x

class Broken(layers.Layer):
    def call(self, x):
        return x + {}["no such key"]

class Counting(layers.Layer):
    def call(self, x):
        return x * ops.ones((x.shape[0] + 0, 1))

class OwnFit(keras.Sequential):
    def fit(self):
        pass

class Largest(keras.Metric):
    def __init__(self):
        super().__init__(name="largest")
        self.top = self.add_variable((), "zeros")
    def update_state(self, y, guess, sample_weight=None):
        self.top.assign(ops.maximum(self.top, ops.max(ops.abs(y))))
    def result(self):
        return self.top

def outside(x):
    return tf.ensure_shape(tf.py_function(abs, [x], tf.float32), x.shape)

def grow(epoch, logs):
    MODELS[0].layers[0].enable_lora(1)
    MODELS[0].compile("sgd", "mse")

def build(task):
    return """


@pytest.fixture
def train(table, tmp_path, store):
    def run(model, target="spend", **options):
        (tmp_path / "model.py").write_text(HEADER + model)
        settings = {"data.drop": sorted({"spend", "tier", "member"} - {target})}
        return tfleet.train(
            table, target, model=str(tmp_path / "model.py"), store=store, settings=settings, **options
        )

    return run


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("made(Bare())", {}, r"Bare\.scale is a bare tf\.Variable"),
        ("keras.Sequential([layers.Dense(1)])", {}, "not compiled"),
        ("None", {}, "returned NoneType"),
        ("made(kind=OwnFit)", {}, "OwnFit overrides fit"),
        ("made(units=2)", {}, "task.units"),
        ("made(units=3, loss='categorical_crossentropy')", {"target": "tier"}, "not a probability"),
        ("made(), [keras.callbacks.EarlyStopping('val_auc')]", {}, "watches 'val_auc'"),
        ("made(layers.Lambda(outside))", {}, "uses EagerPyFunc, which TensorFlow Serving cannot run"),
        ("made(Counting())", {}, "cannot be traced for any number of rows"),
        ("made(keras.Input((99,)))", {}, r"fails on the data's inputs.*features"),
        ("made(), [keras.callbacks.LambdaCallback(on_epoch_begin=grow)]", {}, "added or removed weights"),
        ("made()", {"augment": {"flip": True}}, "the data has none"),
        ("made(metrics=[Largest()])", {"workers": 2}, "does not add up"),
        (
            "made(loss=lambda y, p: ops.sqrt(ops.sum(ops.square(y - p))))",
            {"workers": 2},
            "neither a mean nor a sum",
        ),
    ],
)
def test_refused_before_training(train, store, model, options, message):
    with pytest.raises(tfleet.InputError, match=message):
        train(model, **options)
    assert not store.exists()


def test_a_diverging_loss_leaves_the_store_as_it_was(train, trained, store):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in store.rglob("*")}

    shutil.copytree(Path(trained.export).parents[2], store)
    before = contents()
    with pytest.raises(tfleet.InputError, match=r"diverged by step .* Lower the learning rate"):
        train("made(layers.Dense(8), optimizer=keras.optimizers.SGD(1e30))")
    assert contents() == before


def test_the_users_own_error_is_shown_once_and_not_retried(train, capsys):
    with pytest.raises(tfleet.TfleetError) as error:
        train("made(Broken())", workers=2)
    assert str(error.value).count("Traceback") == 1
    assert 'return x + {}["no such key"]' in str(error.value)
    assert "tfleet/engine" not in str(error.value)
    assert "Restarting" not in capsys.readouterr().err


def test_stateful_random_ops_train_with_a_note(train, capsys):
    assert train("made(Noisy())", epochs=10).live
    assert "not bit-exact" in capsys.readouterr().err


def test_a_loss_that_divides_by_its_own_count_gets_a_note_on_two_workers(train, capsys):
    loss = "lambda y, p: ops.sum(ops.square(y - p) * ops.relu(y)) / ops.sum(ops.relu(y) + 1e-3)"
    train(f"made(loss={loss}, optimizer=keras.optimizers.SGD(1e-4))", epochs=1, workers=2)
    assert "divides by a count of its own" in capsys.readouterr().err


def test_missing_gpus_are_an_error(train, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(tfleet.TfleetError, match="asked for GPUs, but TensorFlow sees 0"):
        train("made()", gpu=True)
