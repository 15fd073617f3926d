"""What is left of a training when its pods have gone: for TensorBoard, the exporter and a new install."""

import json
import signal
import sys

import pytest

from tests.e2e.harness import stack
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


def test_deleting_the_overlay_leaves_the_store_and_applying_it_serves_again(cluster, watched):
    overlay = stack.overlay_of(cluster)
    with pytest.raises(RuntimeError, match="first remove its label tfleet/keep"):
        cluster.kubectl("delete", "-k", overlay)
    assert not cluster.get("deployments")
    for kind in ("namespaces", "persistentvolumeclaims"):
        [kept] = cluster.get(kind, "tfleet/keep")
        assert "deletionTimestamp" not in kept["metadata"]
    cluster.kubectl("apply", "-k", overlay)
    stack.wait_until_whole(cluster)
    assert json.loads(cluster.tfleet("versions", "watched", "--json").stdout)["live"] == 1
    eventually(lambda: "version 1 on 2 of 2" in cluster.tfleet("promote", "watched", "1").stdout)
