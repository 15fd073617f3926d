"""A real one-node cluster for a machine with no container engine, in namespaces of its own."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tests.e2e.harness import images, tools
from tests.e2e.harness.cluster import LOGS, TestCluster, eventually
from tests.e2e.harness.tools import CACHE, DEBS
from tfleet.cluster.settings import Settings

NAMESPACES = ["--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup"]


def _own_cgroups():
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        folder = Path("/sys/fs/cgroup", controllers.removeprefix("name="), path.lstrip("/"))
        if (folder / "cgroup.procs").exists():
            yield folder


def _remove_cgroup(group):
    for folder, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):  # busy for a moment after its last process has died
            Path(folder).rmdir()
    return not group.exists()


@contextmanager
def _cgroups():
    """A child of each of our cgroups, for the kubelet to take as the root."""
    groups = [parent / f"tfleet-test-{os.getpid()}" for parent in _own_cgroups()]
    try:
        for group in groups:
            group.mkdir()
            for name in ("cpuset.cpus", "cpuset.mems"):
                if (group / name).exists():
                    (group / name).write_text((group.parent / name).read_text())
        yield groups
    finally:
        for group in groups:
            eventually(lambda group=group: _remove_cgroup(group), 30)


@contextmanager
def _node(state, groups):
    def join():
        for group in groups:
            (group / "cgroup.procs").write_text("0")

    script = [Path(__file__).with_name("node.sh"), CACHE, state, LOGS, images.BASE]
    with (LOGS / "node.log").open("w") as log:
        process = subprocess.Popen(
            ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc", "bash", *script],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={"PATH": tools.PATH, "HOME": str(state)},
            preexec_fn=join,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.wait()


def load_images(cluster, names):
    # The node's mounts as well as its network, since containerd's socket is in the node's own /run.
    images.load([images.BASE, *names], [*cluster.enter, "--mount", str(DEBS / "usr/bin/ctr"), "-n", "k8s.io"])


@contextmanager
def start(server_binary=None):
    """Builds the project's image, and yields a cluster that has it, with the image for its servers."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):  # two nodes cannot share containerd's folder
        tools.install()
        images.build_base()
        images.build()
        server = images.build_server(server_binary) if server_binary else Settings.image
        state = CACHE / "state"
        shutil.rmtree(state, ignore_errors=True)
        (state / "store").mkdir(parents=True)
        state.chmod(0o700)
        (state / "store").chmod(0o777)
        with _cgroups() as groups, _node(state, groups) as node:
            eventually(lambda: (state / "ready").exists() or node.poll() is not None)
            assert node.poll() is None, (LOGS / "node.log").read_text()
            enter = ["nsenter", "--target", str(node.pid), "--net"]
            cluster = TestCluster(
                "a sealed single-node cluster", state / "kubeconfig", state / "store", enter
            )
            load_images(cluster, {Settings.image, server})
            yield cluster, server
