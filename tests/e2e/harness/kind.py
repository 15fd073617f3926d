"""A kind cluster, made by the same `make kind-up` that users run."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.e2e.harness.cluster import LOGS, TestCluster
from tests.e2e.harness.tools import REPOSITORY, sh


def engine():
    """Docker or Podman, if one is running and kind is installed."""
    if not shutil.which("kind"):
        return None
    running = (name for name in ("docker", "podman") if shutil.which(name) and _answers(name))
    return next(running, None)


def _answers(name):
    return subprocess.run([name, "info"], capture_output=True).returncode == 0


@contextmanager
def start(container):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        cluster = TestCluster("kind", Path(folder, "kubeconfig"), Path(folder, "store"))
        name = "tfleet-test"
        environment = cluster.environment | {"KIND_CLUSTER_NAME": name, "KIND_FOLDER": folder}
        try:
            sh("make", "kind-up", f"CONTAINER={container}", env=environment, cwd=REPOSITORY)
            yield cluster
        finally:
            subprocess.run(["kind", "export", "logs", "--name", name, LOGS / "kind"], env=environment)
            sh("make", "kind-down", env=environment, cwd=REPOSITORY)
