"""The models of the stored fixtures. Each archive has its own copy of this file."""

import os
import signal
import time

import keras
from keras import layers


def default(task):
    """The default table model with one member in its ensemble, which keeps the archive small."""
    from tfleet.model import defaults

    defaults.table_model._MEMBERS = 1
    return defaults.build(task)


def linear(task):
    def interrupt(epoch, logs):
        if "INTERRUPT" in os.environ and epoch >= 2:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.1)

    model = keras.Sequential([keras.Input(task.input_shape), layers.Dense(4), layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.02), "mse")
    return model, [keras.callbacks.LambdaCallback(on_epoch_end=interrupt)]


def classifier(task):
    model = keras.Sequential(
        [keras.Input(task.input_shape), layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(3, "softmax")]
    )
    model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy")
    return model


def autoencoder(task):
    encoder = keras.Sequential([layers.Dense(2)], name="encoder")
    model = keras.Sequential([keras.Input(task.input_shape), encoder, layers.Dense(task.units)])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    return model
