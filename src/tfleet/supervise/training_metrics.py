"""What a supervisor tells Prometheus about its workers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tfleet.ipc.messages import (
    Checkpointed,
    Message,
    Progress,
    Started,
)

_GAUGES = {  # the field of a progress event, and its series
    "step": ("tfleet_train_step", "Steps taken."),
    "epoch": ("tfleet_train_epoch", "Epochs finished."),
    "examples_per_second": ("tfleet_train_examples_per_second", "Examples a second, over all workers."),
    "step_seconds": ("tfleet_train_step_seconds", "Recent time for one step."),
    "gpu_bytes": ("tfleet_train_gpu_memory_bytes", "GPU memory that TensorFlow has in use."),
}


class TrainingMetrics:
    def __init__(self, model: str) -> None:
        self._model, self._restarts = model, 0
        self._progress: dict[int, Progress] = {}
        self._steps: int | None = None
        self._checkpointed = time.monotonic()

    def observe(self, rank: int, message: Message) -> None:
        if isinstance(message, Progress):
            self._progress[rank] = message
        elif isinstance(message, Started):
            self._steps = message.steps
        elif isinstance(message, Checkpointed):
            self._checkpointed = time.monotonic()

    def restarted(self) -> None:
        self._restarts += 1

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        workers = [([self._model, str(rank)], progress) for rank, progress in list(self._progress.items())]
        for field, (name, text) in _GAUGES.items():
            family = GaugeMetricFamily(name, text, labels=["model", "worker"])
            for labels, progress in workers:
                if getattr(progress, field) is not None:
                    family.add_metric(labels, getattr(progress, field))
            yield family
        family = GaugeMetricFamily(
            "tfleet_train_metric", "The loss and metrics.", labels=["model", "worker", "metric"]
        )
        for labels, progress in workers:
            for name, logged in progress.logs.items():
                family.add_metric([*labels, name], logged)
        yield family
        age = time.monotonic() - self._checkpointed
        for kind, name, text, value in (
            (GaugeMetricFamily, "tfleet_train_planned_steps", "Steps in all epochs.", self._steps),
            (
                GaugeMetricFamily,
                "tfleet_train_checkpoint_age_seconds",
                "Since the last checkpoint or start.",
                age,
            ),
            (CounterMetricFamily, "tfleet_train_restarts", "Restarts of the workers.", self._restarts),
        ):
            single = kind(name, text, labels=["model"])
            if value is not None:
                single.add_metric([self._model], value)
            yield single

    @contextmanager
    def exposed(self, host: str, port: int | None) -> Iterator[None]:
        if port is None:
            yield
            return
        from prometheus_client import CollectorRegistry, start_http_server

        registry = CollectorRegistry()
        registry.register(self)
        server, _ = start_http_server(port, host, registry)
        with server:
            try:
                yield
            finally:
                server.shutdown()
