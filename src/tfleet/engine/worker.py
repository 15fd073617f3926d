"""A worker process: joins its peers, builds the model, trains it, and leaves what the export needs."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import nullcontext

import keras
import tensorflow as tf

from tfleet.data.dataset import Dataset
from tfleet.engine import final_model, recompiles
from tfleet.engine.collectives import Collectives
from tfleet.engine.devices import use_devices
from tfleet.engine.trainer import Trainer
from tfleet.engine.warm_start import start_from
from tfleet.errors import InputError, TfleetError
from tfleet.ipc.link import Link
from tfleet.ipc.messages import Connected, PeerLost, Peers, Ready
from tfleet.model import exportable
from tfleet.model.adapter import ModelAdapter
from tfleet.model.build import build_adapter, first_rows
from tfleet.model.failures import cause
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
_TIMED_VALUES = 1 << 22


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
    except tf.errors.ResourceExhaustedError as error:
        raise TfleetError(
            f"Worker {rank} ran out of {'memory' if gpu is None else 'GPU memory'}: {cause(error, 200)}. "
            "Lower train.batch_size, use more workers, or set train.precision to mixed_bfloat16."
        ) from None
    except _PEER_ERRORS as error:
        if len(addresses) == 1:
            raise
        link.send(PeerLost(reason=cause(error, 300)))


def _train(run: Run, collectives: Collectives, link: Link) -> None:
    data, settings = Dataset(run.data), run.plan.job.train
    recompiles.record_constructors()
    adapter = build_adapter(run, data, settings.precision)
    if run.plan.start_from and collectives.is_chief:
        start_from(run, adapter, run.plan.start_from)
    if run.plan.job.model and collectives.is_chief and not adapter.unservable:
        adapter.unservable = exportable.obstacle(adapter, first_rows(data, 1))
        # Eager steps are for debugging, which is worth doing on a model that cannot be exported yet.
        if adapter.unservable and not settings.eager:
            raise InputError(f"{adapter.unservable} With train.eager it trains, but is not published.")
    trainer = Trainer(adapter, data, collectives, run, link)
    for note in _notes(adapter, trainer, collectives):
        link.note(note)
    _run(trainer, collectives, link, settings.stall_seconds)
    _note_if_communication_bound(collectives, adapter, trainer, link)
    if collectives.is_chief:
        final_model.save(run, adapter, data, link)
        trained = Trained(
            steps=trainer.step,
            examples_per_second=trainer.examples_per_second,
            gpu=collectives.on_gpu,
            validation={} if adapter.unservable else final_model.validate(adapter, data),
            unservable=adapter.unservable,
        )
        run.save(trained)


def _run(trainer: Trainer, collectives: Collectives, link: Link, stall_seconds: float) -> None:
    def stalled() -> None:
        link.send(PeerLost(reason=f"no step ended within train.stall_seconds, {stall_seconds:g} s"))

    # On CPUs the strategy's health check covers the connections that the collectives use.
    watched = collectives.on_gpu and collectives.size > 1 and collectives.is_chief
    try:
        with collectives.watchdog.watching(stall_seconds, stalled) if watched else nullcontext():
            trainer.run()
    except _PEER_ERRORS as error:
        # If NCCL fails from the start, and not because a peer has gone, a restart would meet the same.
        if "NCCL" in (reason := cause(error)) and "remote process" not in reason and not trainer.has_trained:
            raise TfleetError(
                f"NCCL cannot connect the GPUs: {reason}. With NCCL_DEBUG=INFO in the workers' environment, "
                "the run's logs say why. The usual causes are too little /dev/shm, and a blocked network."
            ) from None
        raise


def _notes(adapter: ModelAdapter, trainer: Trainer, collectives: Collectives) -> Iterator[str]:
    """What the user should know before training starts."""
    yield from trainer.callbacks.notes
    if adapter.unservable:
        yield f"This model will train and leave its weights, but will not be served. {adapter.unservable}"
    if reason := trainer.train_step.not_validated:
        yield f"No validation loss is logged for this model: {reason}. Give it a test_step for one."
    if random_ops := trainer.inner_loop.stateful_random_ops:
        yield (
            f"The model uses TensorFlow's stateful {', '.join(random_ops)}, so a resumed run is not "
            "bit-exact. keras.random with a SeedGenerator would be."
        )
    norms = (layer for layer in adapter.layers() if isinstance(layer, keras.layers.BatchNormalization))
    if collectives.size > 1 and any(layer.trainable and not layer.synchronized for layer in norms):
        yield "BatchNormalization sees each worker's own rows. With synchronized=True it sees the batch."
    elif (reductions := trainer.inner_loop.reductions) and reductions.relates_rows:
        yield (
            "The loss relates a batch's rows to each other, or divides by a count of its own, and each "
            "worker sees only its own rows. The result will differ from one worker's."
        )


def _note_if_communication_bound(
    collectives: Collectives, adapter: ModelAdapter, trainer: Trainer, link: Link
) -> None:
    """Says so if the all-reduce costs more than sharing the batch saves."""
    if not (reductions := trainer.inner_loop.reductions):
        return
    dense = (weight for weight in adapter.model.trainable_weights if id(weight) not in reductions.lookups)
    values = max(1, sum(math.prod(weight.shape) for weight in dense))
    gradient = tf.zeros(min(values, _TIMED_VALUES), adapter.train.gradient_precision)
    exchange, seconds = tf.function(collectives.all_reduce, autograph=False), []
    for _ in range(4):
        start = time.perf_counter()
        exchange(gradient)[0].numpy()
        seconds.append(time.perf_counter() - start)
    share = min(seconds) * values / len(gradient) * trainer.examples_per_second / adapter.task.batch_size
    if share > 1 - 1 / collectives.size:
        link.note(
            f"The {collectives.size} workers spent most of each step exchanging gradients. "
            "One worker would train this model faster, as might a larger batch."
        )
