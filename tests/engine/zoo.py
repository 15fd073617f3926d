"""Models written as for `fit`, each using several features of Keras at once. None reads its task."""

import os
import signal
import time

import keras
import tensorflow as tf
from keras import layers, ops


def _small(*hidden, units=1, activation=None):
    return keras.Sequential([keras.Input((4,)), *hidden, layers.Dense(units, activation)])


def dense(task):
    model = _small(layers.Dense(8, "tanh", kernel_regularizer="l2"))
    model.compile(keras.optimizers.Adam(0.01), "mse", metrics=["mae", keras.metrics.RootMeanSquaredError()])
    return model


def decayed(task):
    """AdamW through the fused kernel, behind loss scaling, with an embedding's sparse gradient beside it."""
    model = keras.Sequential(
        [keras.Input((5,), dtype="int32"), layers.Embedding(7, 3), layers.Flatten(), layers.Dense(1)]
    )
    rate = keras.optimizers.schedules.ExponentialDecay(0.02, 5, 0.8)
    adam = keras.optimizers.AdamW(rate, weight_decay=0.1, beta_1=0.8, beta_2=0.9, epsilon=1e-3)
    model.compile(keras.optimizers.LossScaleOptimizer(adam), "mse")
    return model


class Positions(layers.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.table = layers.Embedding(5, 3)

    def call(self, x):
        return x + self.table(ops.arange(5))


def positioned(task):
    """One table is looked up for each row, the other once for the batch. Clipping sees their slices."""
    tables = [layers.Embedding(7, 3), Positions()]
    model = keras.Sequential([keras.Input((5,), dtype="int32"), *tables, layers.Flatten(), layers.Dense(1)])
    model.compile(keras.optimizers.RMSprop(0.01, clipnorm=0.1), "mse")
    return model


def amsgrad(task):
    """The fused kernel has no such option, so it must stay out."""
    model = _small(layers.Dense(8, "tanh"))
    model.compile(keras.optimizers.Adam(0.05, beta_2=0.5, amsgrad=True), "mse")
    return model


def convolutional(task):
    """Workers run it on oneDNN's kernels, which `fit` uses only on some CPUs. ReLU gives the pooling ties."""
    model = _small(
        layers.Dense(49, "relu"),
        layers.Reshape((7, 7, 1)),
        layers.Conv2D(8, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(2),
        layers.Conv2DTranspose(4, 3, strides=2, activation="relu"),
        layers.Conv2DTranspose(1, 3, strides=2, padding="same"),
        layers.Flatten(),
    )
    model.compile(keras.optimizers.SGD(0.02), "mse")
    return model


def wide(task):
    """Large enough for the ring reduction, in more than one bucket."""
    model = _small(layers.Dense(1100, "tanh"), layers.Dense(1000, "tanh"))
    model.compile(keras.optimizers.SGD(0.001), "mse")
    return model


def branches(task):
    ids, x = keras.Input((), dtype="int32", name="ids"), keras.Input((4,), name="x")
    shared = layers.Dense(4, "tanh")
    hidden = layers.Concatenate()([shared(layers.Embedding(7, 4)(ids)), shared(x) + x])
    outputs = [layers.Dense(3, "softmax", name="label")(hidden), layers.Dense(1, name="y")(hidden)]
    model = keras.Model([ids, x], outputs)
    rate = keras.optimizers.schedules.ExponentialDecay(0.2, 5, 0.8)
    model.compile(
        keras.optimizers.SGD(rate, momentum=0.5),
        {"label": "sparse_categorical_crossentropy", "y": "mae"},
        loss_weights={"label": 0.5, "y": 1.0},
        weighted_metrics={"label": ["accuracy"]},
    )
    return model


class Penalised(layers.Layer):
    """Makes its weights late, adds a loss summed over the batch, and keeps a running total."""

    def build(self, shape):
        self.kernel = self.add_weight(shape=(shape[-1], 4))
        self.total = self.add_weight(shape=(4,), initializer="zeros", trainable=False)

    def call(self, x, training=False):
        x = ops.tanh(x @ self.kernel)
        if training:
            self.total.assign_add(ops.sum(x, axis=0))
        self.add_loss(0.02 * ops.sum(ops.square(x)))
        return x


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.stack = [layers.Dense(4, trainable=False), Penalised()]
        self.last = layers.Dense(1, activity_regularizer="l1", kernel_constraint="max_norm")

    def call(self, x, training=False):
        return self.last(self.stack[1](self.stack[0](x), training=training))


def subclassed(task):
    model = Subclassed()
    model.compile(keras.optimizers.SGD(0.05, global_clipnorm=0.5), "mse")
    return model


def normalised(task, synchronized=False):
    model = _small(
        layers.Dense(6), layers.BatchNormalization(momentum=0.8, synchronized=synchronized), layers.ELU()
    )
    model.compile(keras.optimizers.SGD(0.05), "mse")
    return model


def synchronised(task):
    return normalised(task, synchronized=True)


def recurrent(task):
    model = keras.Sequential(
        [
            keras.Input((5,), dtype="int32"),
            layers.Embedding(7, 3, mask_zero=True),
            layers.GRU(4),
            layers.Dense(1),
        ]
    )
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model


def weighted_classes(task):
    model = _small(layers.Dense(6, "tanh"), units=3, activation="softmax")
    optimizer = keras.optimizers.SGD(0.2, gradient_accumulation_steps=2, use_ema=True, ema_momentum=0.7)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


class ByHand(keras.Model):
    """A train_step with its own loss, its own tracker and two optimizers."""

    def __init__(self, reduce="mean", **options):
        super().__init__(**options)
        self.reduce, self.first, self.second = reduce, layers.Dense(5, "tanh"), layers.Dense(1)
        self.tracker, self.other = keras.metrics.Mean(name="cost"), keras.optimizers.SGD(0.002)

    def call(self, x):
        return self.second(self.first(x))

    def cost(self, x, y):
        cost = getattr(ops, self.reduce)(ops.square(self(x) - y))
        self.tracker.update_state(cost)
        return cost

    def train_step(self, data):
        with tf.GradientTape() as tape:
            cost = self.cost(*data)
        first, second = tape.gradient(cost, [self.first.weights, self.second.weights])
        self.optimizer.apply_gradients(zip(first, self.first.weights, strict=True))
        self.other.apply(second, self.second.weights)
        return {"cost": self.tracker.result()}

    def test_step(self, data):
        self.cost(*data)
        return {"cost": self.tracker.result()}


def mean_by_hand(task, reduce="mean"):
    model = ByHand(reduce)
    model(ops.zeros((1, 4)))
    model.other.build(model.second.weights)
    model.compile(keras.optimizers.SGD(0.01))
    return model


def sum_by_hand(task):
    return mean_by_hand(task, "sum")


class Descent(keras.Sequential):
    """Changes its weights itself, with no optimizer."""

    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(y=y, y_pred=self(x))
        for weight, gradient in zip(self.weights, tape.gradient(loss, self.weights), strict=True):
            weight.assign_sub(0.1 * gradient)
        return {"last_loss": loss}


def descent(task):
    model = Descent([keras.Input((4,)), layers.Dense(1)])
    model.compile(loss="mse")
    return model


def summed_loss(task):
    model = _small()
    model.compile(keras.optimizers.SGD(0.002), keras.losses.MeanSquaredError(reduction="sum"))
    return model


class Shrink(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch == 2:
            self.model.weights[0].assign(self.model.weights[0] * 0.9)


def with_callbacks(task):
    return dense(task), [
        Shrink(),
        keras.callbacks.ReduceLROnPlateau(patience=1, min_delta=1),
        keras.callbacks.EarlyStopping(patience=2, min_delta=10, restore_best_weights=False),
    ]


class Thaw(keras.callbacks.Callback):
    """Unfreezes the first layer in the middle of the second epoch, with a new optimizer, loss and metric."""

    def __init__(self, strength):
        self.strength, self.batches = strength, 0

    def on_train_batch_end(self, batch, logs=None):
        self.batches += 1
        if self.batches == 8:
            strength, self.model.layers[0].trainable = self.strength, True
            optimizer = keras.optimizers.AdamW(0.05, weight_decay=0.5)
            optimizer.exclude_from_weight_decay([self.model.layers[1].kernel])
            metrics = [keras.metrics.MeanAbsoluteError(name="mae")]
            self.model.compile(optimizer, lambda y, guess: strength * ops.abs(y - guess), metrics=metrics)
            self.model.make_train_function()
        self.strength.assign_add(0.1)
        if "STOP_AT" in os.environ:
            time.sleep(0.3)  # so that there is a sync point after every step
        if os.environ.get("STOP_AT") == str(self.batches):
            os.kill(os.getpid(), signal.SIGTERM)


def thawed(task):
    model = _small(layers.Dense(8, "tanh", trainable=False))
    model.compile(keras.optimizers.SGD(0.02, momentum=0.5), "mse", metrics=["mae"])
    return model, [Thaw(keras.Variable(1.0, trainable=False))]


def meddled_with(task):
    """Callbacks freeze a layer before the first step, set a variable that the loss holds, and evaluate."""
    shrink, rows = tf.Variable(0.0), (ops.ones((3, 4)), ops.full((3, 1), 50.0))
    model = _small(layers.Dense(8, "tanh"))
    model.compile("sgd", lambda y, guess: ops.square(y - guess) + shrink * ops.square(guess), metrics=["mae"])

    def look(epoch, logs):
        logs["held_out"] = model.evaluate(*rows, verbose=0)[0] + model.predict(rows[0], verbose=0).sum()

    hooks = keras.callbacks.LambdaCallback(
        on_train_begin=lambda logs: setattr(model.layers[0], "trainable", False),
        on_epoch_begin=lambda epoch, logs: shrink.assign(epoch),
        on_train_batch_end=lambda batch, logs: batch == 2 and model.reset_metrics(),
        on_epoch_end=look,
    )
    return model, [hooks]


def masked(task):
    """Keras divides the loss by the number of steps that are not padding."""
    embedding = layers.Embedding(7, 3, mask_zero=True)
    model = keras.Sequential([keras.Input((5,), dtype="int32"), embedding, layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.1), "mse", weighted_metrics=["mae"])
    return model


class Bag(layers.Layer):
    """Looks up only the ids above 2, so the number of look-ups is known only as the step runs."""

    def __init__(self, **options):
        super().__init__(**options)
        self.table = layers.Embedding(7, 3)

    def build(self, shape):
        self.table.build(shape)

    def call(self, ids):
        places = tf.where(ids > 2)
        vectors = self.table(tf.gather_nd(ids, places))
        return tf.math.unsorted_segment_sum(vectors, places[:, 0], tf.shape(ids)[0])


def bagged(task):
    model = keras.Sequential([keras.Input((5,), dtype="int32"), Bag(), layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    return model
