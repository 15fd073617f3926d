"""Counts the requests of both protocols, for Prometheus."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import cache

from grpc import StatusCode
from prometheus_client import CollectorRegistry, Histogram, Metric, disable_created_metrics, generate_latest

from tfleet.serve.models import Models


class RequestMetrics:
    """TensorFlow Serving's request series, under its names and in its units, and the live versions."""

    def __init__(self, models: Models) -> None:
        disable_created_metrics()
        self._models = models
        self._counts: Counter[tuple[str, str]] = Counter({("", "NOT_FOUND"): 0})
        self._registry = CollectorRegistry()
        self._registry.register(self)
        latency = Histogram(
            ":tensorflow:serving:request_latency",
            "Microseconds taken by requests that succeeded.",
            ["model_name", "API", "entrypoint"],
            buckets=[float(f"{10 * 1.8**step:g}") for step in range(33)],
            registry=self._registry,
        )
        self._latency = cache(latency.labels)

    def succeeded(self, model: str, api: str, entrypoint: str, start: float) -> None:
        self._counts[model, "OK"] += 1
        self._latency(model, api, entrypoint).observe((time.perf_counter() - start) * 1e6)

    def failed(self, model: str, code: StatusCode) -> None:
        # Callers choose the name, so one that is not served must not become a label.
        self._counts[(model, code.name) if model in self._models.loaded else ("", "NOT_FOUND")] += 1

    def page(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        live = Metric("tfleet_served_version", "The version that answers for each model.", "gauge")
        for model, versions in self._models.loaded.items():
            live.add_sample(live.name, {"model_name": model}, max(versions))
            self._counts.setdefault((model, "OK"), 0)
        # Untyped, because prometheus_client adds `_total` to a counter's name.
        count = Metric(":tensorflow:serving:request_count", "Requests, by status.", "unknown")
        for (model, status), value in self._counts.items():
            count.add_sample(count.name, {"model_name": model, "status": status}, value)
        yield from (live, count)
