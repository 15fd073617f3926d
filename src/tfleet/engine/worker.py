"""A worker process: joins its peers, builds the model, trains it, and leaves what the export needs."""

import ctypes
import math
import signal
import time
import warnings
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tfleet.data.prepared import Prepared
from tfleet.engine.loop import Loop
from tfleet.engine.team import Team
from tfleet.errors import InputError, TfleetError
from tfleet.link import Link
from tfleet.model.build import build_network, first_rows
from tfleet.model.network import Network
from tfleet.model.outline import outline
from tfleet.store import files, versions
from tfleet.store.run import PROOF_ROWS, Run

# What a worker sees when a peer dies or is cut off.
_PEER_ERRORS = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.FailedPreconditionError,
    tf.errors.InternalError,
    tf.errors.UnavailableError,
    tf.errors.UnknownError,
)


def main(link: Link, *, run: str, rank: int, threads: int, gpu: int | None) -> None:
    _use_devices(threads, gpu)
    link.send("ready")
    addresses = link.receive()["addresses"]
    try:
        team = Team.connect(rank, addresses)
        # Only now, because the strategy installs a handler that swallows the signal.
        signal.signal(signal.SIGTERM, lambda *_: link.request_stop())
        link.send("connected")
        _train(Run(Path(run)), team, link)
    except _PEER_ERRORS as error:
        if len(addresses) == 1:
            raise
        link.send("lost", reason=error.message.partition("\n")[0][:200])


def _use_devices(threads: int, gpu: int | None) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(min(threads, 2) if gpu is None else 2)
    if gpu is not None:
        # TensorFlow 2.21's wheel leaves this folder out of its search path, and then skips every GPU.
        for library in Path(tf.__file__).parents[1].glob("nvidia/cusolver/lib/libcusolver.so.*"):
            ctypes.CDLL(str(library))
    found = tf.config.list_physical_devices("GPU")
    if gpu is not None and gpu >= len(found):
        raise TfleetError(
            f"The job asked for GPUs, but TensorFlow sees {len(found)} here, and it will not train on CPU "
            "instead. It needs an NVIDIA driver, and the CUDA libraries of the GPU image or `tfleet[gpu]`."
        )
    tf.config.set_visible_devices([] if gpu is None else [found[gpu]], "GPU")


def _train(run: Run, team: Team, link: Link) -> None:
    data, settings = Prepared(run.data), run.plan.job.train
    network = build_network(run, data, settings.precision)
    if run.plan.start_from and team.is_chief:
        _start_from(run, network.model, run.plan.start_from)
    loop = Loop(network, data, team, run, link)
    if random_ops := loop.graphs.stateful_random_ops:
        link.note(
            f"The model uses TensorFlow's stateful {', '.join(random_ops)}, so a resumed run is not "
            "bit-exact. keras.random with a SeedGenerator would be."
        )
    norms = (layer for layer in network.layers() if isinstance(layer, keras.layers.BatchNormalization))
    if team.size > 1 and any(layer.trainable and not layer.synchronized for layer in norms):
        link.note("BatchNormalization sees each worker's own rows. With synchronized=True it sees the batch.")
    loop.run()
    _judge_team(team, network, loop, link)
    if team.is_chief:
        _hand_over(run, network, data, link)
        summary = {"steps": loop.step, "examples_per_second": loop.examples_per_second, "gpu": team.on_gpu}
        run.save("trained", summary)
        link.send("trained")


def _start_from(run: Run, model: keras.Model, version: int) -> None:
    folder = run.store.version(run.name, version)
    source = next(
        path for name in (versions.KERAS_MODEL, versions.KERAS_WEIGHTS) if (path := folder / name).exists()
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # that the optimizer starts afresh
            model.load_weights(source)
    except ValueError as error:
        detail = str(error).partition("List of objects")[0].strip()
        raise InputError(
            f"train.start_from: version {version}'s weights do not fit this model. {detail}"
        ) from None


def _judge_team(team: Team, network: Network, loop: Loop, link: Link) -> None:
    """Says so if summing the gradients costs more than sharing the batch saves."""
    if team.size == 1:
        return
    gradient = tf.zeros(max(1, sum(math.prod(weight.shape) for weight in network.model.trainable_weights)))
    exchange, seconds = tf.function(team.total, autograph=False), []
    for _ in range(4):
        start = time.perf_counter()
        exchange(gradient)[0].numpy()
        seconds.append(time.perf_counter() - start)
    share = min(seconds) * loop.examples_per_second / network.task.batch_size
    if share > 1 - 1 / team.size:
        link.note(
            f"The {team.size} workers spent most of each step exchanging gradients. "
            "One worker would train this model faster, as might a larger batch."
        )


def _hand_over(run: Run, network: Network, data: Prepared, link: Link) -> None:
    """Saves the Keras model, and the trained model's own answers, which the export must reproduce."""
    run.trained.mkdir(exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        try:
            network.model.save(run.trained / versions.KERAS_MODEL)
        except (NotImplementedError, TypeError, ValueError) as error:
            files.remove(run.trained / versions.KERAS_MODEL)
            network.model.save_weights(run.trained / versions.KERAS_WEIGHTS)
            reason = " ".join(str(error).split())[:160]
            link.note(f"Keras cannot save this model whole, so the version keeps only its weights: {reason}")
    rows = first_rows(data, PROOF_ROWS)
    network.read_outputs(rows)
    answers, again = network.answers(rows), network.answers(rows)
    # A model that samples even outside training has no fixed answer to reproduce.
    steady = {k: v.numpy() for k, v in answers.items() if v.dtype.is_floating and np.allclose(v, again[k])}
    files.write_arrays(run.expected, steady)
    run.save("model", outline(network, rows))
