"""A pod that waits or dies is reported with its cause, and a cluster's faults are found."""

import json

import pytest

from tests import support
from tests.e2e.harness.cluster import eventually, finish


def read_until(process, text):
    seen = ""
    while text not in seen:
        line = process.stderr.readline()
        assert line, f"ended without saying {text!r}:\n{seen}"
        seen += line


def patch_file(folder, spec):
    (folder / "patch.yaml").write_text(json.dumps({"spec": spec}))
    return folder / "patch.yaml"


@pytest.fixture
def add_gpu(cluster):
    """Has a node claim a GPU that is not there."""
    node = cluster.get("nodes", "!node-role.kubernetes.io/control-plane")[0]["metadata"]["name"]

    def offer(count):
        amounts = {key: {"nvidia.com/gpu": str(count)} for key in ("capacity", "allocatable")}
        cluster.kubectl("patch", "node", node, "--subresource=status", "-p", json.dumps({"status": amounts}))

    yield lambda: offer(1)
    offer(0)


def test_a_job_waits_for_a_gpu_and_never_trains_without_one(cluster, job, add_gpu):
    small = ["--cpu", "900m", "--memory", "2Gi"]
    training = cluster.start("tfleet", "cluster", "train", job, "--name", "gpu", "--gpus", "1", *small)
    read_until(training, "Insufficient nvidia.com/gpu")
    [status] = json.loads(cluster.tfleet("status", "gpu", "--json").stdout)["trainings"]
    assert (status["state"], status["workers"]) == ("waiting", "0/1")
    add_gpu()
    assert "GPU" in finish(training, code=1).stderr.partition("error: ")[2]
    assert not (cluster.store / "models/gpu").exists()


def test_an_incomplete_gang_releases_its_pods_at_the_deadline(cluster, job, tmp_path):
    ours = {
        "labelSelector": {"matchLabels": {"tfleet/model": "crowd", "app.kubernetes.io/component": "worker"}}
    }
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": [ours | {"topologyKey": "kubernetes.io/os"}]}
    only_one = patch_file(tmp_path, {"affinity": {"podAntiAffinity": rule}})
    options = ["--name", "crowd", "--workers", "2", "--pod-patch", only_one, "--start-deadline", "10"]
    error = cluster.tfleet("train", job, *options, code=1).stderr.partition("error: ")[2]
    assert "of 2 workers had started after 10 s" in error
    assert "anti-affinity" in error
    eventually(lambda: not cluster.get("pods", "tfleet/model=crowd,app.kubernetes.io/component=worker"))


def test_a_worker_out_of_memory_is_named(cluster, job):
    options = ["--name", "starved", "--set", "model=model.py:greedy", "--memory", "700Mi"]
    done = cluster.tfleet("train", job, *options, code=1)
    assert "OOMKilled" in done.stderr.partition("error: ")[2]


def test_a_missing_image_is_named(cluster, job):
    done = cluster.tfleet("train", job, "--name", "absent", "--image", "localhost/absent:1", code=1)
    assert "localhost/absent:1" in done.stderr.partition("error: ")[2]


def test_an_unbound_claim_is_named(cluster, job, tmp_path):
    patch = patch_file(
        tmp_path, {"volumes": [{"name": "more", "persistentVolumeClaim": {"claimName": "nowhere"}}]}
    )
    done = cluster.tfleet(
        "train", job, "--name", "absent", "--pod-patch", patch, "--start-deadline", "2", code=1
    )
    assert 'persistentvolumeclaim "nowhere" not found' in done.stderr


def test_a_misspelled_patch_is_refused_before_any_pod_starts(cluster, job, tmp_path):
    patch = patch_file(tmp_path, {"nodeSelecter": {"pool": "gpu"}})
    assert (
        "nodeSelecter"
        in cluster.tfleet("train", job, "--name", "absent", "--pod-patch", patch, code=2).stderr
    )


def test_the_check_and_the_guard_agree_with_what_the_network_does(cluster, toolbox, job):
    # The servers do not admit a pod without the label, if anything enforces that.
    reach = "import socket; print(socket.socket().connect_ex(('tfleet-serving', 8501)) == 0)"
    pod = toolbox.pod()
    cluster.kubectl("label", "pod", pod["metadata"]["name"], "tfleet/client-")
    try:
        is_open = (
            toolbox.run("python", "-c", f"import socket; socket.setdefaulttimeout(5); {reach}") == "True\n"
        )
    finally:
        cluster.kubectl("label", "pod", pod["metadata"]["name"], "tfleet/client=true")

    def allow(value):
        cluster.kubectl(
            "patch", "configmap", "tfleet", "-p", json.dumps({"data": {"allowOpenWorkerPorts": value}})
        )

    allow("false")
    try:
        checking = cluster.start("tfleet", "cluster", "check")
        training = cluster.tfleet(
            "train", job, "--name", "guarded", "--workers", "2", code=2 if is_open else 0
        )
        report = finish(checking, code=int(is_open)).stdout
    finally:
        allow("true")
    assert ("does not enforce NetworkPolicy" in training.stderr) == is_open
    verdicts = {line[8:23].strip(): line[:8].strip() for line in report.splitlines()}
    storage = dict.fromkeys(
        ("shared writes", "atomic rename", "new files", "lock release", "file locks"), "ok"
    )
    assert verdicts == storage | {"NetworkPolicy": "FAILED" if is_open else "ok", "GPU": "note"}
    eventually(lambda: not list(cluster.store.glob(".tmp-check-*")))


def test_a_second_file_cannot_take_over_a_default_name(cluster, tmp_path):
    for name in ("twin.north.csv", "twin.south.csv"):
        support.shop()[["age in years", "spend"]].to_csv(tmp_path / name, index=False)
    options = ["--target", "spend", "--epochs", "10", "--no-promote"]
    cluster.tfleet("train", tmp_path / "twin.north.csv", *options)
    done = cluster.tfleet("train", tmp_path / "twin.south.csv", *options, code=2)
    assert "which the model of twin.north.csv has" in done.stderr
