"""Every kind of rollout under steady gRPC and REST load. No request may fail."""

import json
import os
import re
import shutil
import signal
from collections import Counter
from contextlib import contextmanager
from itertools import count

import pytest

from tests.e2e.harness import stack
from tests.e2e.harness.cluster import eventually, finish
from tests.e2e.harness.tools import REPOSITORY
from tfleet.store import Store

CANARY = "tfleet/track=canary"
ROW = {"a": 1.0, "b": -1.0}
HELPERS, _, TRAINING = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/kubectl.md").read_text(), re.S)


@pytest.fixture(scope="module", autouse=True)
def first_version(cluster, toolbox, job, tmp_path_factory):
    """Trained with nothing but kubectl, by the manual's own commands."""
    script = HELPERS + TRAINING
    folder = tmp_path_factory.mktemp("kubectl")
    (folder / "k8s").symlink_to(REPOSITORY / "k8s")
    (folder / "my-job").symlink_to(job.parent)
    assert "points version 1 on 2 of 2 replicas" in cluster.run("sh", "-ec", script, cwd=folder).stdout


@pytest.fixture
def load(toolbox, note):
    @contextmanager
    def during(what, *, may_fail=False):
        process = toolbox.script("load.py", "points", json.dumps(ROW))
        assert process.stdout.readline() == "started\n", process.stderr.read()
        replies = {}
        try:
            yield replies
        finally:
            replies |= json.loads(finish(process).stdout)
        if may_fail:
            return
        assert [(kind, reply) for kind in replies for reply in replies[kind] if "FAILED" in reply] == []
        assert all(sum(counts.values()) > 5 for counts in replies.values())
        note(f"None of {sum(sum(c.values()) for c in replies.values()):,} requests failed during {what}.")

    return during


def versions(toolbox):
    return toolbox.ask("points", ROW)["versions"]


def listing(cluster):
    found = json.loads(cluster.tfleet("versions", "points", "--json").stdout)
    return found["live"], found["canary"]


@pytest.fixture
def add(cluster, tmp_path):
    """Puts a hand-made version on the volume."""
    from tests.serve import handmade

    def copy(name, number, save):
        local = Store.at(tmp_path / name)
        folder = Store(cluster.store).version(name, number)
        shutil.copytree(local.version(name, handmade.publish(local, name, save)), folder)
        added.append(folder)
        return folder

    added = []
    yield copy
    for folder in added:
        shutil.rmtree(folder, ignore_errors=True)


def sign(folder):
    from tests.serve import handmade

    handmade.save_sign(folder, ["minus", "plus"])


def test_publish_and_roll_back_with_the_quota_full(cluster, toolbox, job, load):
    with load("a publish and a rollback") as replies:
        cluster.tfleet("train", job, "--epochs", "30", "--set", "gate.tolerance=1")
        assert versions(toolbox) == [2, 2]
        cluster.kubectl("create", "quota", "full", "--hard=pods=0,count/jobs.batch=0")
        try:
            assert "quota" in cluster.tfleet("upload", job, code=1).stderr
            assert "version 1 on 2 of 2" in cluster.tfleet("rollback", "points").stdout
        finally:
            cluster.kubectl("delete", "quota", "full")
        assert versions(toolbox) == [1, 1]
    assert set(replies["plain_grpc"]) == {"version 1", "version 2"}
    assert len(replies["rest"]) == len(replies["client"]) == 2


def test_a_canary_gets_its_share_outlasts_an_apply_and_is_promoted_by_its_judge(cluster, toolbox, load):
    assert "5% of the traffic" in cluster.tfleet("canary", "points", "2", "--share", "5").stdout
    cluster.kubectl("apply", "-k", stack.overlay_of(cluster))
    asked = toolbox.ask("points", ROW, calls=600)
    assert (asked["versions"], listing(cluster)) == ([1, 1, 2], (1, 2))
    assert min(Counter(asked["grpc"]).values()) == pytest.approx(30, abs=6)  # each front door rounds
    for version in (1, 2):
        pinned = f"tfleet.Client('points', 'tfleet-headless:8500', version={version})"
        calls = f"import tfleet; c = {pinned}; print([c.predict({ROW}) for _ in range(50)] and c.version())"
        assert toolbox.run("python", "-c", calls) == f"{version}\n"

    with load("a judged canary and its promotion"):
        cluster.tfleet("canary", "points", "2", "--share", "30", "--judge", "15s")
        assert set(versions(toolbox)) == {2}
    assert listing(cluster) == (2, None)
    assert cluster.get("deployments", CANARY)[0]["spec"]["replicas"] == 0


def test_a_canary_that_fails_requests_is_stopped_even_if_its_caller_has_left(cluster, load, add):
    live, _ = listing(cluster)
    add("points", 90, sign)  # it takes other inputs
    with load("a bad canary", may_fail=True):
        judged = ["canary", "points", "90", "--judge", "10m"]
        assert "requests failed, and 0 of the stable" in cluster.tfleet(*judged, code=3).stderr
        assert listing(cluster) == (live, None)
        command = cluster.start("tfleet", "cluster", *judged)
        assert command.stderr.readline() and command.stderr.readline().startswith("trial")
        command.send_signal(signal.SIGINT)
        assert "goes on in the cluster" in finish(command, code=1).stderr
        for replicas in (1, 0):
            eventually(lambda n=replicas: cluster.get("deployments", CANARY)[0]["spec"]["replicas"] == n, 300)
    assert listing(cluster) == (live, None)


def test_a_version_that_does_not_fit_or_load_harms_no_other_model(cluster, load, add):
    import numpy as np
    import tensorflow as tf

    from tests.serve import handmade

    def greedy(folder):
        fill = tf.function(lambda x: {"y": tf.cumsum(tf.random.uniform([tf.cast(x[0], tf.int32)]))[-1:]})
        tf.saved_model.save(
            tf.Module(), str(folder), fill.get_concrete_function(tf.TensorSpec([None], name="x"))
        )
        handmade.write_warmup(folder, {"x": np.float32([1e9])})

    add("bad", 1, greedy)
    add("bad", 2, lambda folder: (sign(folder), shutil.rmtree(folder / "variables")))
    with load("two promotions that were refused or undone"):
        assert "does not fit" in cluster.tfleet("promote", "bad", "1", code=1).stderr
        undone = cluster.tfleet("promote", "bad", "2", "--no-trial", code=1).stderr
        assert "cannot load version 2" in undone and "undone: bad is not served" in undone


def test_a_client_can_only_predict_and_a_server_sees_only_exports(cluster, toolbox):
    reload = "/tensorflow.serving.ModelService/HandleReloadConfigRequest"
    for service in ("tfleet-serving", "tfleet-headless"):
        script = f"import grpc; channel = grpc.insecure_channel('{service}:8500'); "
        script += f"print(channel.unary_unary('{reload}').future(b'').code().name)"
        assert toolbox.run("python", "-c", script) == "PERMISSION_DENIED\n"
    assert "HandleReloadConfigRequest" in cluster.kubectl(
        "logs", "-l", "app.kubernetes.io/component=door", "--tail=20"
    )
    assert (
        cluster.kubectl("exec", "deployment/tfleet-stable", "-c", "server", "--", "ls", "-A", "/store")
        == "models\n"
    )


def test_a_damaged_version_is_refused(cluster, toolbox):
    toolbox.run("cp", "-r", "/store/models/points/1", "/store/models/points/99")
    toolbox.run("truncate", "--size=100", "/store/models/points/99/saved_model.pb")
    try:
        assert "fails its checksum" in cluster.tfleet("promote", "points", "99", code=1).stderr
    finally:
        toolbox.run("rm", "-r", "/store/models/points/99")


def test_a_rolling_restart_with_a_damaged_model_and_a_publisher_killed_at_each_step(
    cluster, toolbox, load, add
):
    def names():
        return {
            pod["metadata"]["name"]
            for pod in cluster.get("pods", "app.kubernetes.io/component in (server, door)")
        }

    for name in ("damaged", "gone"):
        add(name, 1, sign)
        toolbox.run("tfleet", "promote", name, "1")
    (cluster.store / "models/damaged/1/saved_model.pb").write_text("damaged")
    shutil.rmtree(cluster.store / "models/gone")
    old = names()
    with load("a rolling restart of the servers and front door, and a publisher killed at each step"):
        # Servers start throughout, so each state that a killed publisher leaves must also be one to start on.
        cluster.kubectl("rollout", "restart", "deployment/tfleet-stable", "deployment/tfleet-door")
        for step in count(1):
            publisher = toolbox.script("publish.py", "points", step)
            _, errors = publisher.communicate(timeout=120)
            assert publisher.returncode in (0, 128 + signal.SIGKILL), errors
            assert "replicas" in toolbox.run("python", "-m", "tfleet.cluster", "wait", "points")
            if publisher.returncode == 0:
                break
        eventually(lambda: not names() & old, 400, pause=1)
    assert step > 6
    servers = stack.ready(cluster)
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in servers] == [0, 0]
    for name in ("damaged", "gone"):
        assert cluster.tfleet("retire", name).stdout == f"{name} is not served\n"

    # As someone with only kubectl rolls back.
    [live] = set(versions(toolbox))
    cluster.run("sh", "-ec", f"{HELPERS}admin rollback points")
    assert max(versions(toolbox)) < live


def test_without_the_front_door_clients_reach_the_servers(cluster, toolbox):
    (folder := stack.overlay_of(cluster).with_name("trusting")).mkdir(exist_ok=True)
    component = os.path.relpath(REPOSITORY / "k8s/components/no-door", folder)
    (folder / "kustomization.yaml").write_text(
        json.dumps({"resources": ["../overlay"], "components": [component]})
    )
    cluster.kubectl("apply", "-k", folder)
    try:
        look = "import socket; print(*{each[4][0] for each in socket.getaddrinfo('tfleet-headless', 8500)})"
        servers = {pod["status"]["podIP"] for pod in stack.ready(cluster)}
        eventually(lambda: set(toolbox.run("python", "-c", look).split()) == servers)
        assert min(toolbox.ask("points", ROW, calls=100)["shares"]) > 0.2
        assert (
            "gets 33%" in cluster.tfleet("canary", "points", listing(cluster)[0], "--share=5", code=2).stderr
        )
    finally:
        cluster.kubectl("apply", "-k", stack.overlay_of(cluster))
        stack.wait_until_whole(cluster)
