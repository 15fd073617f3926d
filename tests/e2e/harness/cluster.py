"""A running test cluster, and the commands that reach it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.e2e.harness.tools import PATH, REPOSITORY, sh

LOGS = REPOSITORY / "build/cluster-logs"


def eventually(condition, seconds=180, pause=0.3):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)
    return value


def _heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a suite started in the background ignores it


@dataclass(frozen=True)
class TestCluster:
    __test__ = False

    kind: str
    kubeconfig: Path
    store: Path  # the shared volume, as this machine sees it
    enter: list[str] = field(default_factory=list)  # put before a command so that it can reach the cluster
    administrator: Path | None = None  # the kubeconfig for `kubectl`, if the first is a lesser user's

    @property
    def environment(self):
        ours = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.kubeconfig.parent / "cache")}
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("TFLEET_", "MAKE"))
        }
        return inherited | ours | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{PATH}"}

    def start(self, *command, cwd=REPOSITORY):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [*self.enter, *map(str, command)],
            env=self.environment,
            cwd=cwd,
            text=True,
            preexec_fn=_heed_ctrl_c,
            **pipes,
        )

    def run(self, *command, code=0, cwd=REPOSITORY):
        """Runs a command that must exit with `code`."""
        return finish(self.start(*command, cwd=cwd), code)

    def tfleet(self, *arguments, code=0):
        return self.run("tfleet", "cluster", *arguments, code=code)

    def kubectl(self, *arguments, input=None):
        options = ["--kubeconfig", self.administrator or self.kubeconfig, "-n", "tfleet"]
        return sh(*self.enter, "kubectl", *options, *arguments, env=self.environment, input=input)

    def get(self, kind, selector=""):
        return json.loads(self.kubectl("get", kind, "-l", selector, "-o", "json"))["items"]

    @contextmanager
    def without_node(self, node):
        """Cuts a node off from everything. Its processes live on, and find the cluster again afterwards."""
        if self.kind == "kind":
            from tests.e2e.harness.kind import engine

            cut, mend = [engine(), "pause", node], [engine(), "unpause", node]
        else:
            cut, mend = ([*self.enter, "ip", "link", "set", node, state] for state in ("down", "up"))
        sh(*cut)
        try:
            yield
        finally:
            sh(*mend)
            self.kubectl("wait", "--for=condition=Ready", f"node/{node}", "--timeout=180s")

    def save_logs(self):
        LOGS.mkdir(parents=True, exist_ok=True)
        self.kubectl("cluster-info", "dump", "--namespaces=tfleet", "--output-directory", LOGS / "dump")


def finish(process, code=0):
    try:
        output, errors = process.communicate(timeout=420)
    finally:
        process.kill()
    assert process.returncode == code, f"{process.args} exited {process.returncode}\n{output}\n{errors}"
    return subprocess.CompletedProcess(process.args, code, output, errors)
