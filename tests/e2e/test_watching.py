"""TensorBoard and the exporter, for a training whose pods have gone."""

import json
import signal
import sys

import pytest

from tests.e2e.harness.cluster import eventually, finish

GET = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture(scope="module")
def watched(cluster, job):
    cluster.tfleet("train", job, "--name", "watched")


def test_one_command_opens_tensorboard(cluster, watched):
    board = cluster.start("env", "BROWSER=true", "tfleet", "cluster", "tensorboard", "watched", "--port=0")
    try:
        [address] = [word for word in board.stdout.readline().split() if word.startswith("http")]
        tags = [sys.executable, "-c", GET, f"{address}data/plugin/scalars/tags"]
        eventually(lambda: "epoch_loss" in json.loads(cluster.run(*tags).stdout).get("watched/train", {}))
    finally:
        board.send_signal(signal.SIGINT)
    finish(board)


def test_the_exporter_runs_restricted_and_knows_the_live_version(cluster, watched):
    cluster.kubectl("apply", "-k", "k8s/monitoring")
    cluster.kubectl("rollout", "status", "deployment/tfleet-monitor", "--timeout=180s")
    get = ["python", "-c", GET, "http://127.0.0.1:9401/metrics"]
    page = cluster.kubectl("exec", "deployment/tfleet-monitor", "--", *get)
    assert 'tfleet_model_version{model="watched",track="stable"} 1.0' in page
    assert 'tfleet_last_run_outcome{model="watched",outcome="published"} 1.0' in page
    cluster.kubectl("delete", "-k", "k8s/monitoring")
