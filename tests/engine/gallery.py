"""Small models in the styles of the examples on keras.io, each written as for `fit`, with its data."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

_random = np.random.default_rng(0)
ROWS = 90
X = _random.normal(size=(ROWS, 4)).astype("float32")
Y = (X @ [1, -0.5, 0.2, 0]).astype("float32")
LABELS = np.digitize(Y, [-0.5, 0.5])
GRIDS = _random.random((ROWS, 8, 8, 1)).astype("float32")
SERIES = _random.normal(size=(ROWS, 6, 2)).astype("float32")
TOKENS = (_random.integers(1, 12, (ROWS, 6)) * (np.arange(6) < _random.integers(2, 7, (ROWS, 1)))).astype(
    "int32"
)

DATA = {
    "variational": (X,),
    "flat_autoencoder": (GRIDS,),
    "distiller": (X, LABELS),
    "vision_transformer": (GRIDS, LABELS),
    "text_transformer": (TOKENS, LABELS > 0),
    "endpoint": (X, LABELS),
    "deeply_supervised": (X, LABELS),
    "siamese": ({"left": X, "right": X[::-1]}, LABELS > 0),
    "recommender": (TOKENS[:, :2], Y),
    "sharpness_aware": (X, LABELS),
    "forecaster": (SERIES, Y),
    "mixup": (X, LABELS),
    "adversarial": (X,),
    "mixture_density": (X, Y),
}


class Sampling(layers.Layer):
    def __init__(self):
        super().__init__()
        self.seeds = keras.random.SeedGenerator(1)

    def call(self, inputs):
        mean, log_variance = inputs
        return mean + ops.exp(log_variance / 2) * keras.random.normal(ops.shape(mean), seed=self.seeds)


class Variational(keras.Model):
    """No `call`, no compiled loss, its own trackers, and a step that takes the inputs alone."""

    def __init__(self, encoder, decoder):
        super().__init__()
        self.encoder, self.decoder = encoder, decoder
        self.total, self.divergence = keras.metrics.Mean(name="total"), keras.metrics.Mean(name="kl")

    @property
    def metrics(self):
        return [self.total, self.divergence]

    def train_step(self, rows):
        with tf.GradientTape() as tape:
            mean, log_variance, code = self.encoder(rows)
            divergence = ops.mean(ops.sum(ops.square(mean) + ops.exp(log_variance) - log_variance - 1, 1)) / 2
            total = ops.mean(ops.sum(ops.square(self.decoder(code) - rows), 1)) + 0.1 * divergence
        weights = self.trainable_weights
        self.optimizer.apply_gradients(zip(tape.gradient(total, weights), weights, strict=True))
        self.total.update_state(total)
        self.divergence.update_state(divergence)
        return {"loss": self.total.result(), "kl": self.divergence.result()}


def variational(task):
    rows = keras.Input((4,))
    mean, log_variance = layers.Dense(2)(rows), layers.Dense(2)(rows)
    encoder = keras.Model(rows, [mean, log_variance, Sampling()([mean, log_variance])])
    model = Variational(encoder, keras.Sequential([keras.Input((2,)), layers.Dense(4)]))
    model.compile(keras.optimizers.Adam(0.02))
    return model


def flat_autoencoder(task):
    """One Functional model, of which no part is called the encoder."""
    image = keras.Input((8, 8, 1))
    x = layers.MaxPooling2D(2)(layers.Conv2D(4, 3, padding="same", activation="relu")(image))
    model = keras.Model(image, layers.Conv2DTranspose(1, 3, 2, "same", activation="sigmoid")(x))
    model.compile("adam", "binary_crossentropy")
    return model, [keras.callbacks.TensorBoard("unused", histogram_freq=1), keras.callbacks.ProgbarLogger()]


class Distiller(keras.Model):
    """Its own `compile` and `compute_loss`, with a loss that wants one-hot labels."""

    def __init__(self, student, teacher):
        super().__init__()
        self.student, self.teacher = student, teacher

    def compile(self, optimizer, metrics, hard, soft):
        super().compile(optimizer=optimizer, metrics=metrics)
        self.hard, self.soft = hard, soft

    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, allow_empty=False):
        taught = ops.softmax(self.teacher(x, training=False) / 3)
        return self.hard(y, y_pred) + self.soft(taught, ops.softmax(y_pred / 3))

    def call(self, x):
        return self.student(x)


def distiller(task):
    model = Distiller(
        keras.Sequential([layers.Dense(3)]), keras.Sequential([layers.Dense(8), layers.Dense(3)])
    )
    hard, soft = keras.losses.CategoricalCrossentropy(from_logits=True), keras.losses.KLDivergence()
    model.compile(keras.optimizers.Adam(0.02), [keras.metrics.CategoricalAccuracy()], hard, soft)
    return model, [keras.callbacks.BackupAndRestore("unused")]


class Patches(layers.Layer):
    def build(self, shape):
        self.token = self.add_weight(shape=(1, 1, 16))

    def call(self, images):
        rows = ops.shape(images)[0]
        patches = ops.reshape(ops.image.extract_patches(images, 4), (rows, -1, 16))
        return ops.concatenate([ops.tile(self.token, (rows, 1, 1)), ops.reshape(patches, (rows, 4, 16))], 1)


def vision_transformer(task):
    """Augments inside the model, and also returns its attention, which has no loss."""
    image, scaling = keras.Input((8, 8, 1)), layers.Normalization()
    scaling.adapt(task.sample())
    x = Patches()(layers.RandomFlip("horizontal")(scaling(image)))
    attended, scores = layers.MultiHeadAttention(2, 4, dropout=0.1)(x, x, return_attention_scores=True)
    logits = layers.Dense(3)(layers.LayerNormalization()(x + attended)[:, 0])
    model = keras.Model(image, {"attention": scores, "logits": logits})
    model.compile(
        keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(0.01, 20)),
        {"logits": keras.losses.SparseCategoricalCrossentropy(from_logits=True)},
        metrics={"logits": [keras.metrics.SparseTopKCategoricalAccuracy(2, name="top-2")]},
    )
    return model


class Spell(layers.Layer):
    """Turns ids into a sentence, as a column of text would be."""

    def call(self, ids):
        words = tf.where(ids > 0, tf.strings.as_string(ids), "")
        return tf.strings.reduce_join(words, axis=1, separator=" ")


def text_transformer(task):
    ids = keras.Input((6,), dtype="int32")
    words = layers.TextVectorization(output_sequence_length=6)
    words.adapt(Spell()(task.sample()))
    x = layers.Embedding(words.vocabulary_size(), 8, mask_zero=True)(words(Spell()(ids)))
    x = layers.GlobalAveragePooling1D()(layers.MultiHeadAttention(1, 4)(x, x, use_causal_mask=True))
    model = keras.Model(ids, layers.Dense(1, "sigmoid")(x))
    model.compile("rmsprop", "binary_crossentropy", metrics=["accuracy", keras.metrics.AUC()])
    return model


class Endpoint(layers.Layer):
    def call(self, labels, probabilities):
        self.add_loss(ops.mean(keras.losses.categorical_crossentropy(labels, probabilities)))
        return probabilities


def endpoint(task):
    """The target is an input, and a layer adds the loss."""
    labels, rows = keras.Input((3,), name="label"), keras.Input((4,), name="rows")
    model = keras.Model([labels, rows], Endpoint()(labels, layers.Dense(3, "softmax")(rows)))
    model.compile(keras.optimizers.Adam(0.02))
    return model


def deeply_supervised(task):
    """Two outputs learn the one target, and a third the input."""
    rows = keras.Input((4,))
    hidden = layers.Dense(8, "relu")(rows)
    outputs = [layers.Dense(3, "softmax", name=name)(hidden) for name in ("early", "main")]
    model = keras.Model(rows, [*outputs, layers.Dense(4, name="copy")(hidden)])
    losses = {"main": "sparse_categorical_crossentropy", "early": "categorical_crossentropy", "copy": "mse"}
    model.compile("adam", losses, {"main": 1.0, "early": 0.3, "copy": 0.1}, metrics={"main": ["accuracy"]})
    return model


class Siamese(keras.Model):
    def __init__(self):
        super().__init__()
        self.tower = keras.Sequential([layers.Dense(4, "tanh"), layers.UnitNormalization()])
        self.distance = layers.Lambda(lambda pair: ops.sum(ops.square(pair[0] - pair[1]), 1, keepdims=True))
        self.last = layers.Dense(1, "sigmoid")

    def call(self, pair):
        left, right = pair
        return self.last(self.distance([self.tower(left), self.tower(right)]))


def siamese(task):
    def contrastive(same, guess):
        return ops.mean((1 - same) * ops.square(guess) + same * ops.square(ops.maximum(1 - guess, 0)))

    model = Siamese()
    model.compile("rmsprop", contrastive, metrics=["accuracy"])
    return model


class Recommender(keras.Model):
    def __init__(self, width, **options):
        super().__init__(**options)
        self.users, self.items = (layers.Embedding(12, width, embeddings_regularizer="l2") for _ in range(2))
        self.bias = layers.Embedding(12, 1)

    def call(self, pairs):
        affinity = ops.sum(self.users(pairs[:, 0]) * self.items(pairs[:, 1]), 1, keepdims=True)
        return affinity + self.bias(pairs[:, 1])


class Narrator(keras.callbacks.Callback):
    def on_test_batch_end(self, batch, logs=None):
        print(f"validated batch {batch} after {len(self.model.history.epoch)} epochs: {logs['loss']:.6f}")


def recommender(task):
    model = Recommender(4)
    model.compile(keras.optimizers.Adagrad(0.1), keras.losses.Huber())
    return model, [Narrator()]


class SharpnessAware(keras.Model):
    """Takes two gradients a step, and reports `result()` of every metric, the compiled ones too."""

    def gradient(self, x, y):
        with tf.GradientTape() as tape:
            guess = self(x, training=True)
            loss = self.compute_loss(y=y, y_pred=guess)
        return loss, guess, tape.gradient(loss, self.trainable_weights)

    def train_step(self, data):
        x, y = data
        nudges = [0.01 * gradient for gradient in self.gradient(x, y)[2]]
        for weight, nudge in zip(self.trainable_weights, nudges, strict=True):
            weight.assign_add(nudge)
        loss, guess, gradients = self.gradient(x, y)
        for weight, nudge in zip(self.trainable_weights, nudges, strict=True):
            weight.assign_sub(nudge)
        self.optimizer.apply(gradients, self.trainable_weights)
        for metric in self.metrics:
            metric.update_state(*((loss,) if metric.name == "loss" else (y, guess)))
        return {metric.name: metric.result() for metric in self.metrics}


def sharpness_aware(task):
    rows = keras.Input((4,))
    model = SharpnessAware(rows, layers.Dense(3, "softmax")(layers.Dense(8, "gelu")(rows)))
    model.compile(keras.optimizers.Lion(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


class Centralized(keras.optimizers.RMSprop):
    def update_step(self, gradient, variable, learning_rate):
        centred = gradient - ops.mean(gradient, 0, keepdims=True) if len(gradient.shape) > 1 else gradient
        super().update_step(centred, variable, learning_rate)


def forecaster(task):
    causal = layers.SpectralNormalization(layers.Conv1D(4, 2, padding="causal"))
    recurrent = layers.Bidirectional(layers.LSTM(3, recurrent_dropout=0.1))
    model = keras.Sequential([keras.Input((None, 2)), causal, recurrent, layers.Dense(1)])
    model.compile(Centralized(0.01), "mae")
    return model, [keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9)]


class Mixup(keras.Model):
    """Keeps a moving average of the network that it trains, and answers with that."""

    def __init__(self, network):
        super().__init__()
        self.network, self.average = network, keras.models.clone_model(network)
        self.seeds, self.tracker = keras.random.SeedGenerator(2), keras.metrics.Mean(name="mixed")

    def call(self, x):
        return self.average(x)

    def train_step(self, data):
        x, y = data
        share = keras.random.beta((ops.shape(x)[0], 1), 0.4, 0.4, seed=self.seeds)
        x, y = (share * part + (1 - share) * ops.flip(part, 0) for part in (x, y))
        with tf.GradientTape() as tape:
            loss = self.compute_loss(y=y, y_pred=self.network(x, training=True))
        self.optimizer.apply(tape.gradient(loss, self.network.weights), self.network.weights)
        for average, weight in zip(self.average.weights, self.network.weights, strict=True):
            average.assign(0.5 * average + 0.5 * weight)
        self.tracker.update_state(loss)
        return {"mixed": self.tracker.result()}


def mixup(task):
    model = Mixup(keras.Sequential([keras.Input((4,)), layers.Dense(3, "softmax")]))
    model.compile(keras.optimizers.SGD(0.1), keras.losses.CategoricalCrossentropy(label_smoothing=0.1))
    return model


class Adversarial(keras.Model):
    def __init__(self):
        super().__init__()
        self.generator = keras.Sequential([keras.Input((2,)), layers.Dense(4)])
        self.critic = keras.Sequential([keras.Input((4,)), layers.Dense(4, "tanh"), layers.Dense(1)])
        self.seeds = keras.random.SeedGenerator(3)

    def compile(self, for_critic, for_generator):
        super().compile()
        self.for_critic, self.for_generator = for_critic, for_generator

    def train_step(self, real):
        noise = keras.random.normal((ops.shape(real)[0], 2), seed=self.seeds)
        with tf.GradientTape(persistent=True) as tape:
            fooled = self.critic(self.generator(noise))
            critic = ops.mean(ops.softplus(fooled) + ops.softplus(-self.critic(real)))
            generator = ops.mean(ops.softplus(-fooled))
        for loss, part, optimizer in (
            (critic, self.critic, self.for_critic),
            (generator, self.generator, self.for_generator),
        ):
            optimizer.apply(tape.gradient(loss, part.weights), part.weights)
        return {"d_loss": critic, "g_loss": generator}


def adversarial(task):
    model = Adversarial()
    model.compile(keras.optimizers.Adam(0.01), keras.optimizers.Adam(0.01))
    return model


def mixture_density(task):
    """Its outputs are the parameters of a distribution, which only its loss can read."""

    def surprise(truth, outputs):
        weights, means = ops.split(outputs, 2, axis=1)
        return -ops.logsumexp(ops.log_softmax(weights) - ops.square(truth - means), axis=1)

    model = keras.Sequential([keras.Input((4,)), layers.Dense(6)])
    model.compile("adam", surprise)
    return model
