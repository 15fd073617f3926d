"""A real cluster of three nodes and a network volume, in namespaces of its own."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tests.e2e.harness import images, tools
from tests.e2e.harness.cluster import LOGS, TestCluster, eventually
from tests.e2e.harness.tools import CACHE, DEBS, sh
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
def isolated(script, *arguments, groups=()):
    """Runs one of the scripts here as process 1 of new namespaces, until the block ends."""

    def join():
        for group in groups:
            (group / "cgroup.procs").write_text("0")

    command = ["bash", Path(__file__).with_name(script), *arguments]
    with (LOGS / f"{script}.log").open("w") as log:
        process = subprocess.Popen(
            ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc", *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={"PATH": tools.PATH, "HOME": "/run"},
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


def _give_images(state, names):
    """Imports the images once, and gives each node the result by hard links."""
    root, socket = CACHE / "containerd", state / "containerd.sock"
    (config := state / "containerd.toml").write_text(
        f'version = 2\nroot = "{root}"\nstate = "{state}/import"\n'
        'disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.grpc.v1.cri"]\n'
        f'[grpc]\naddress = "{socket}"\n'
    )
    command = ["unshare", "--net", DEBS / "usr/bin/containerd", "--config", config]
    with (LOGS / "import.log").open("w") as log, subprocess.Popen(command, stderr=log) as containerd:
        try:
            eventually(socket.exists)
            images.load([images.BASE, *names], [str(DEBS / "usr/bin/ctr"), "-a", str(socket), "-n", "k8s.io"])
        finally:
            containerd.terminate()
    for number in (1, 2, 3):
        (copy := state / f"node{number}/containerd").parent.mkdir()
        sh("cp", "--archive", "--link", root, copy)
        for database in root.glob("*/*.db"):  # these are changed in place
            sh("cp", "--remove-destination", database, copy / database.relative_to(root))


@contextmanager
def start(server_binary=None):
    """Builds the images, and yields a cluster that has them, with those for its servers and front door."""
    for folder in (CACHE, LOGS):
        folder.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):  # two clusters cannot share these folders
        tools.install()
        images.build_base()
        images.build()
        server = images.build_server(server_binary) if server_binary else Settings.image
        door = images.build_door()
        state = CACHE / "state"
        shutil.rmtree(state, ignore_errors=True)
        state.mkdir(0o700)
        _give_images(state, {Settings.image, server, door})
        with (
            _cgroups() as groups,
            isolated("control.sh", CACHE, state, LOGS, images.BASE, groups=groups) as control,
        ):
            eventually(lambda: (state / "ready").exists() or control.poll() is not None, 300)
            assert control.poll() is None, (LOGS / "control.sh.log").read_text()
            store = Path(f"/proc/{control.pid}/root/var/lib/tfleet-store")
            enter = ["nsenter", "--target", str(control.pid), "--net"]
            yield (
                TestCluster("three sealed nodes on MooseFS", state / "kubeconfig", store, enter),
                server,
                door,
            )
