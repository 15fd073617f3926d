"""Pods are lost, and the run ends with the weights that it would have had."""

import json
import signal
import time
import zipfile

import h5py
import numpy as np

from tests.e2e.harness.cluster import eventually, finish
from tfleet.store.run import Run

WORKERS = "app.kubernetes.io/component=worker,tfleet/model=lossy"
OPTIONS = ["--name", "lossy", "--workers", "2", "--epochs", "150", "--json"]


def weights(cluster, version):
    found = {}
    with (
        zipfile.ZipFile(cluster.store / f"models/lossy/{version}/model.keras") as model,
        h5py.File(model.open("model.weights.h5")) as file,
    ):
        file.visititems(
            lambda name, item: found.update({name: item[()]}) if isinstance(item, h5py.Dataset) else None
        )
    return found


def advance(run, starts):
    """Waits until the workers have started more than `starts` times and taken a step since."""

    def stepped():
        kinds = [event.event for event in run.events()[0]] if run.path.exists() else []
        count = kinds.count("started")
        return count > starts and "progress" in kinds[len(kinds) - kinds[::-1].index("started") :] and count

    return eventually(stepped, 240)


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


def test_losses_detaching_and_cancelling_change_no_weight(cluster, job, note):
    undisturbed = json.loads(cluster.tfleet("train", job, *OPTIONS).stdout)
    (cluster.store / "slow").touch()
    run = Run(cluster.store / "runs/lossy/2")
    try:
        training = cluster.start("tfleet", "cluster", "train", job, *OPTIONS)
        starts = advance(run, 0)
        training.send_signal(signal.SIGINT)
        assert "still training" in finish(training, code=1).stderr
        assert "already being trained" in cluster.tfleet("train", job, *OPTIONS, code=2).stderr

        # Always the chief, since Kubernetes counts the losses of each index apart.
        peer, seconds = worker(cluster, 1)["uid"], []
        for lose in (delete, evict, kill, evict, delete):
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
        note(f"After each of five lost pods, steps advanced again in {', '.join(seconds)} s.")
        assert worker(cluster, 1)["uid"] == peer

        [driver] = running(cluster, "app.kubernetes.io/component=driver,tfleet/model=lossy")
        evict(cluster, driver["metadata"]["name"])
        advance(run, starts)
        cluster.tfleet("cancel", "lossy")
        assert not cluster.get("jobs", "tfleet/model=lossy")
    finally:
        (cluster.store / "slow").unlink()

    done = cluster.tfleet("train", job, *OPTIONS)
    resumed = json.loads(done.stdout)
    assert "upload" not in done.stderr
    assert 0 < resumed["resumed_from_step"] < resumed["steps"] == undisturbed["steps"]
    expected, found = weights(cluster, undisturbed["version"]), weights(cluster, resumed["version"])
    assert resumed["version"] != undisturbed["version"]
    assert expected and expected.keys() == found.keys()
    assert all(np.array_equal(expected[name], found[name]) for name in expected)
