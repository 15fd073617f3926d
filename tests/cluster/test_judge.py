"""The canary's judge, on the Prometheus pages that servers write."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from grpc import StatusCode

from tfleet.cluster import judge
from tfleet.cluster.judge import Counts
from tfleet.serve.traffic import RequestMetrics


def counts(requests, errors=0.0, seconds=0.002, seed=0):
    random, metrics = np.random.default_rng(seed), RequestMetrics(SimpleNamespace(loaded={"m": {1: None}}))
    for _ in range(requests):
        if random.random() < errors:
            metrics.failed("m", StatusCode.INVALID_ARGUMENT)
        else:
            api = random.choice(["predict", "Predict"])
            metrics.succeeded("m", str(api), "", time.perf_counter() - seconds * random.lognormal(0, 0.5))
        metrics.succeeded("m", "", "REST", time.perf_counter())  # a status call
        metrics.succeeded("other", "predict", "REST", time.perf_counter() - 9)
    return Counts.of(metrics.page().decode(), "m")


@pytest.mark.parametrize("errors", [0, 0.05])
def test_a_canary_like_the_stable_servers_passes(errors):
    stable = counts(2000, errors, 0.05)
    assert stable.requests == 2000
    assert [judge.objection(counts(100, errors, 0.05, seed), stable) for seed in range(1, 20)] == [None] * 19


@pytest.mark.parametrize(
    ("canary", "reason"),
    [
        ({"requests": 200, "errors": 0.03}, "requests failed"),
        ({"requests": 5, "errors": 1}, "5 of its 5 requests failed"),
        ({"requests": 100, "seconds": 0.05}, "of its answers took over"),
        ({"requests": 10}, "judging takes 20"),
        ({"requests": 0}, "judging takes 20"),
    ],
)
def test_a_worse_or_untried_canary_does_not(canary, reason):
    assert reason in judge.objection(counts(**canary), counts(2000))


def test_only_growth_counts_and_a_restart_loses_nothing_since():
    total = Counts()
    total.add_growth(counts(50), counts(80))
    total.add_growth(counts(80), counts(7))
    assert total.successes == 37
