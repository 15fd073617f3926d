"""The model of the stored fixtures. Changing this file would make their runs unresumable."""

import os
import signal
import time

import keras


def build(task):
    def interrupt(epoch, logs):
        if "INTERRUPT" in os.environ and epoch >= 2:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.1)

    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(4), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.02), "mse")
    return model, [keras.callbacks.LambdaCallback(on_epoch_end=interrupt)]
