"""Pods and nodes are lost, and the run ends with the weights that it would have had."""

import json
import signal
import time
import zipfile
from contextlib import ExitStack, contextmanager

import h5py
import numpy as np
import pytest

from tests.e2e.harness import stack
from tests.e2e.harness.cluster import eventually, finish
from tests.e2e.test_causes import patch_file
from tfleet.store.files import checksum
from tfleet.store.run import Run

WORKERS = "app.kubernetes.io/component=worker,tfleet/model=lossy"
LOST = "tfleet/model in (headless, marooned)"
OPTIONS = ["--name", "lossy", "--workers", "2", "--epochs", "150", "--no-promote", "--json"]


def weights(cluster, result):
    found = {}
    with (
        zipfile.ZipFile(cluster.store / f"models/{result['name']}/{result['version']}/model.keras") as model,
        h5py.File(model.open("model.weights.h5")) as file,
    ):
        file.visititems(
            lambda name, item: found.update({name: item[()]}) if isinstance(item, h5py.Dataset) else None
        )
    return found


@pytest.fixture(scope="module")
def undisturbed(cluster, job):
    return json.loads(cluster.tfleet("train", job, *OPTIONS).stdout)


def assert_same_weights(cluster, first, second):
    expected, found = weights(cluster, first), weights(cluster, second)
    assert expected and expected.keys() == found.keys()
    assert all(np.array_equal(expected[name], found[name]) for name in expected)


@contextmanager
def slowly(cluster):
    (cluster.store / "slow").touch()
    try:
        yield
    finally:
        (cluster.store / "slow").unlink()


def advance(run, starts):
    """Waits until the workers have started more than `starts` times and taken a step since."""

    def stepped():
        kinds = [event.event for event in run.events()[0]] if run.path.exists() else []
        count = kinds.count("started")
        return count > starts and "progress" in kinds[len(kinds) - kinds[::-1].index("started") :] and count

    return eventually(stepped, 400)


def running(cluster, selector):
    pods = cluster.get("pods", selector)
    return [
        pod
        for pod in pods
        if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
    ]


def worker(cluster, index):
    [pod] = eventually(
        lambda: running(cluster, f"{WORKERS},batch.kubernetes.io/job-completion-index={index}")
    )
    return pod["metadata"]


def evict(cluster, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/tfleet/pods/{name}/eviction"
    cluster.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))


def delete(cluster, name):
    cluster.kubectl("delete", "pod", name, "--wait=false")


def kill(cluster, name):
    cluster.kubectl("delete", "pod", name, "--grace-period=0", "--force")


def test_losses_detaching_and_cancelling_change_no_weight(cluster, job, undisturbed, note):
    run = Run(cluster.store / "runs/lossy/2")
    with slowly(cluster):
        training = cluster.start("tfleet", "cluster", "train", job, *OPTIONS)
        starts = advance(run, 0)
        training.send_signal(signal.SIGINT)
        assert "still training" in finish(training, code=1).stderr
        assert "already being trained" in cluster.tfleet("train", job, *OPTIONS, code=2).stderr

        # Always the chief, since Kubernetes counts the losses of each index apart.
        peer, seconds = worker(cluster, 1)["uid"], []
        for lose in (delete, evict, kill):
            pod, lost = worker(cluster, 0), time.monotonic()
            # The wait for its replacement is 10 s, doubled for each loss that these count.
            eventually(
                lambda: (
                    not any(
                        int(n) for key, n in worker(cluster, 0)["annotations"].items() if "failure" in key
                    )
                )
            )
            lose(cluster, pod["name"])
            starts = advance(run, starts)
            seconds.append(f"{time.monotonic() - lost:.0f}")
        note(f"After each of three lost pods, steps advanced again in {', '.join(seconds)} s.")
        assert worker(cluster, 1)["uid"] == peer

        [driver] = running(cluster, "app.kubernetes.io/component=driver,tfleet/model=lossy")
        evict(cluster, driver["metadata"]["name"])
        advance(run, starts)
        cluster.tfleet("cancel", "lossy")
        assert not cluster.get("jobs", "tfleet/model=lossy")

    done = cluster.tfleet("train", job, *OPTIONS)
    resumed = json.loads(done.stdout)
    assert "upload" not in done.stderr
    assert 0 < resumed["resumed_from_step"] < resumed["steps"] == undisturbed["steps"]
    assert resumed["version"] != undisturbed["version"]
    assert_same_weights(cluster, undisturbed, resumed)


@contextmanager
def only_on(cluster, node):
    others = ["-l", f"kubernetes.io/hostname!={node}"]
    cluster.kubectl("cordon", *others)
    try:
        yield
    finally:
        cluster.kubectl("uncordon", *others)


def test_a_node_is_lost_with_one_runs_chief_and_all_of_another_and_comes_back(
    cluster, job, undisturbed, note, tmp_path
):
    def train(name, *options):
        return cluster.start("tfleet", "cluster", "train", job, *OPTIONS, "--name", name, *options)

    def stored():
        paths = (path for name in runs for path in cluster.store.glob(f"*/{name}/**/*"))
        return {path: checksum(path) for path in paths if path.is_file()}

    def causes(name):
        return " ".join(json.loads(cluster.tfleet("status", name, "--json").stdout)["trainings"][0]["causes"])

    runs = {name: Run(cluster.store / f"runs/{name}/1") for name in ("headless", "marooned")}
    driver = {"matchLabels": {"tfleet/model": "headless", "app.kubernetes.io/component": "driver"}}
    rule = {"labelSelector": driver, "topologyKey": "kubernetes.io/hostname"}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}}}
    with ExitStack() as outage:
        with slowly(cluster):
            trainings = [train("headless", "--pod-patch", patch_file(tmp_path, apart))]
            advance(runs["headless"], 0)
            [chief] = running(cluster, "tfleet/model=headless,batch.kubernetes.io/job-completion-index=0")
            with only_on(cluster, node := chief["spec"]["nodeName"]):
                trainings.append(train("marooned"))
                advance(runs["marooned"], 0)
            starts = {name: advance(run, 0) for name, run in runs.items()}
            outage.enter_context(cluster.without_node(node))
            lost, seconds = time.monotonic(), []
            for name, run in runs.items():
                advance(run, starts[name])
                seconds.append(time.monotonic() - lost)
                assert f"lost with node {node}" in causes(name)
            note(
                "With a node lost, steps advanced in {:.0f} s for a worker, {:.0f} s for a driver.".format(
                    *seconds
                )
            )
        for training in trainings:
            assert_same_weights(cluster, undisturbed, json.loads(finish(training).stdout))
        before = stored()
    eventually(lambda: not any(pod["spec"]["nodeName"] == node for pod in cluster.get("pods", LOST)), 300, 1)
    assert stored() == before
    stack.wait_until_whole(cluster)
