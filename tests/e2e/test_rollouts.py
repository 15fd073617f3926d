"""Every kind of rollout under steady gRPC and REST load. No request may fail."""

import json
import re
import signal
import time
from contextlib import contextmanager
from itertools import count

import pytest

from tests.e2e.harness import stack
from tests.e2e.harness.cluster import eventually, finish
from tests.e2e.harness.tools import REPOSITORY

ROW = {"a": 1.0, "b": -1.0}


@pytest.fixture(scope="module", autouse=True)
def first_version(cluster, toolbox, job, tmp_path_factory):
    """Trained with nothing but kubectl, by the manual's own commands."""
    helpers, _, training = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/kubectl.md").read_text(), re.S)
    script = helpers + training
    folder = tmp_path_factory.mktemp("kubectl")
    (folder / "k8s").symlink_to(REPOSITORY / "k8s")
    (folder / "my-job").symlink_to(job.parent)
    assert "points version 1 on 3 of 3 replicas" in cluster.run("sh", "-ec", script, cwd=folder).stdout


@pytest.fixture
def load(toolbox, note):
    @contextmanager
    def during(what):
        process = toolbox.script("load.py", "points", json.dumps(ROW))
        assert process.stdout.readline() == "started\n", process.stderr.read()
        replies = {}
        try:
            yield replies
        finally:
            replies |= json.loads(finish(process).stdout)
        assert [(kind, reply) for kind in replies for reply in replies[kind] if "FAILED" in reply] == []
        assert all(sum(counts.values()) > 20 for counts in replies.values())
        note(f"None of {sum(sum(c.values()) for c in replies.values()):,} requests failed during {what}.")

    return during


def versions(toolbox):
    return toolbox.ask("points", ROW)["versions"]


def test_publish_rollback_canary_and_promote(cluster, toolbox, job, load):
    with load("a publish and a rollback") as replies:
        cluster.tfleet("train", job, "--epochs", "30", "--set", "gate.tolerance=1")
        assert versions(toolbox) == [2, 2, 2]
        assert "version 1 on 3 of 3" in cluster.tfleet("rollback", "points").stdout
        assert versions(toolbox) == [1, 1, 1]
    assert set(replies["plain_grpc"]) == {"version 1", "version 2"}
    assert len(replies["rest"]) == len(replies["client"]) == 2

    with load("a canary") as replies:
        assert "25%" in cluster.tfleet("canary", "points", "2", "--share", "10", code=2).stderr
        assert "25% of the traffic" in cluster.tfleet("canary", "points", "2", "--share", "30").stdout
        assert versions(toolbox) == [1, 1, 1, 2]
        time.sleep(45)  # a client looks for new replicas when a server closes an old connection
    assert len(replies["client"]) == 2, "a client that was already connected never reached the fourth replica"

    with load("a second canary and its promotion"):
        cluster.tfleet("canary", "points", "--stop")
        assert set(versions(toolbox)) == {1}

        cluster.tfleet("canary", "points", "2")
        cluster.tfleet("promote", "points", "2")
        assert set(versions(toolbox)) == {2}
    listing = json.loads(cluster.tfleet("versions", "points", "--json").stdout)
    assert (listing["live"], listing["canary"]) == (2, None)
    assert cluster.get("deployments", "tfleet/track=canary")[0]["spec"]["replicas"] == 0


def test_a_damaged_version_is_refused(cluster, toolbox):
    toolbox.run("cp", "-r", "/store/models/points/1", "/store/models/points/99")
    toolbox.run("truncate", "--size=100", "/store/models/points/99/saved_model.pb")
    try:
        assert "fails its checksum" in cluster.tfleet("promote", "points", "99", code=1).stderr
    finally:
        toolbox.run("rm", "-r", "/store/models/points/99")


def test_a_rolling_restart_with_a_publisher_killed_at_each_step(cluster, toolbox, load):
    def names():
        return {pod["metadata"]["name"] for pod in cluster.get("pods", "app.kubernetes.io/component=server")}

    old = names()
    with load("a rolling restart and a publisher killed at each step"):
        # Servers start throughout, so each state that a killed publisher leaves must also be one to start on.
        cluster.kubectl("rollout", "restart", "deployment/tfleet-stable")
        for step in count(1):
            publisher = toolbox.script("publish.py", "points", step)
            _, errors = publisher.communicate(timeout=120)
            assert publisher.returncode in (0, 128 + signal.SIGKILL), errors
            assert "replicas" in toolbox.run("python", "-m", "tfleet.cluster", "wait", "points")
            if publisher.returncode == 0:
                break
        eventually(lambda: not names() & old, 300, pause=1)
    assert step > 6
    servers = stack.ready_servers(cluster)
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in servers] == [0, 0, 0]

    # As someone with only kubectl rolls back.
    [live] = set(versions(toolbox))
    toolbox.run("tfleet", "rollback", "points")
    toolbox.run("python", "-m", "tfleet.cluster", "wait", "points")
    assert max(versions(toolbox)) < live
