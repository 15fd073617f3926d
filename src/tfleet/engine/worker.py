"""A worker process: joins its peers, builds the model, trains it, and leaves what the export needs."""

import math
import signal
import time

import keras
import tensorflow as tf

from tfleet.data.dataset import Dataset
from tfleet.engine import final_model
from tfleet.engine.collectives import Collectives
from tfleet.engine.devices import use_devices
from tfleet.engine.trainer import Trainer
from tfleet.engine.warm_start import start_from
from tfleet.ipc.link import Link
from tfleet.ipc.messages import Connected, PeerLost, Peers, Ready
from tfleet.model.adapter import ModelAdapter
from tfleet.model.build import build_adapter
from tfleet.store.run import Run
from tfleet.store.run_state import Trained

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


def main(link: Link, run: Run, *, rank: int, threads: int, gpu: int | None) -> None:
    use_devices(threads, gpu)
    link.send(Ready())
    addresses = link.receive(Peers).addresses
    try:
        collectives = Collectives.connect(rank, addresses)
        # Only now, because the strategy installs a handler that swallows the signal.
        signal.signal(signal.SIGTERM, lambda *_: link.request_stop())
        link.send(Connected())
        _train(run, collectives, link)
    except _PEER_ERRORS as error:
        if len(addresses) == 1:
            raise
        link.send(PeerLost(reason=error.message.partition("\n")[0][:200]))


def _train(run: Run, collectives: Collectives, link: Link) -> None:
    data, settings = Dataset(run.data), run.plan.job.train
    adapter = build_adapter(run, data, settings.precision)
    if run.plan.start_from and collectives.is_chief:
        start_from(run, adapter, run.plan.start_from)
    trainer = Trainer(adapter, data, collectives, run, link)
    if random_ops := trainer.inner_loop.stateful_random_ops:
        link.note(
            f"The model uses TensorFlow's stateful {', '.join(random_ops)}, so a resumed run is not "
            "bit-exact. keras.random with a SeedGenerator would be."
        )
    norms = (layer for layer in adapter.layers() if isinstance(layer, keras.layers.BatchNormalization))
    if collectives.size > 1 and any(layer.trainable and not layer.synchronized for layer in norms):
        link.note("BatchNormalization sees each worker's own rows. With synchronized=True it sees the batch.")
    trainer.run()
    _note_if_communication_bound(collectives, adapter, trainer, link)
    if collectives.is_chief:
        final_model.save(run, adapter, data, link)
        validation, speed = final_model.validate(adapter, data), trainer.examples_per_second
        run.save(
            Trained(
                steps=trainer.step, examples_per_second=speed, gpu=collectives.on_gpu, validation=validation
            )
        )


def _note_if_communication_bound(
    collectives: Collectives, adapter: ModelAdapter, trainer: Trainer, link: Link
) -> None:
    """Says so if the all-reduce costs more than sharing the batch saves."""
    if collectives.size == 1:
        return
    gradient = tf.zeros(max(1, sum(math.prod(weight.shape) for weight in adapter.model.trainable_weights)))
    exchange, seconds = tf.function(collectives.all_reduce, autograph=False), []
    for _ in range(4):
        start = time.perf_counter()
        exchange(gradient)[0].numpy()
        seconds.append(time.perf_counter() - start)
    share = min(seconds) * trainer.examples_per_second / adapter.task.batch_size
    if share > 1 - 1 / collectives.size:
        link.note(
            f"The {collectives.size} workers spent most of each step exchanging gradients. "
            "One worker would train this model faster, as might a larger batch."
        )
