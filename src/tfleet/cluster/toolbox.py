"""Runs commands on the store: in a short-lived toolbox pod, or in the admin pod."""

import io
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from ssl import SSLError
from typing import IO, Any

from websocket import WebSocketException

from tfleet.cluster import archive, manifests, pods
from tfleet.cluster.kube_api import Cluster, Object, Unreachable
from tfleet.cluster.launch import CONTAINER, START_DEADLINE
from tfleet.cluster.manifests import ADMIN, IN_POD
from tfleet.cluster.waiting import wait_for
from tfleet.errors import REFUSED_BY_GATE, InputError, TfleetError, reported
from tfleet.terminal import say

_STDIN, _STDOUT, _STDERR = range(3)
_SILENT_SECONDS = 3600
_ERROR = "error: "


@dataclass
class _Command:
    """A command running in a pod. Writing to this is writing to its input."""

    socket: Any
    output: IO[bytes]
    show: Callable[[str], None]  # takes each line of its standard error, up to its error message
    errors: bytes = b""
    heard: float = field(default_factory=time.monotonic)

    def write(self, data: bytes) -> int:
        self.socket.write_channel(_STDIN, bytes(data))
        self._receive(0)
        return len(data)

    def _receive(self, seconds: float) -> None:
        self.socket.update(timeout=seconds)
        output, errors = self.socket.read_channel(_STDOUT), self.socket.read_channel(_STDERR)
        self.heard = time.monotonic() if output or errors else self.heard
        self.output.write(output)
        self.errors += errors
        while b"\n" in self.errors and not self.errors.startswith(_ERROR.encode()):
            line, _, self.errors = self.errors.partition(b"\n")
            self.show(line.decode(errors="replace"))

    def finish(self, files: archive.Contents | None, check: Callable[[float], None]) -> int | None:
        """The exit code, or None if the connection was lost. While it is silent, `check` is told how long."""
        try:
            self.socket.sock.settimeout(120)
            if files is not None:
                archive.pack(files, self)
            self.socket.close_channel(_STDIN)
            self.heard = checked = time.monotonic()
            while self.socket.is_open():
                self._receive(1)
                if time.monotonic() > max(checked, self.heard) + 10:
                    check((checked := time.monotonic()) - self.heard)
            self._receive(0)
            return self.socket.returncode
        except (WebSocketException, ConnectionError, TimeoutError, SSLError, TypeError, KeyError, ValueError):
            return None  # `returncode` raises the last three when the pod sent none
        finally:
            self.socket.close()


@dataclass(frozen=True)
class Toolbox:
    cluster: Cluster
    pod: str
    names: Mapping[str, str] = field(default_factory=dict)  # the user's own, for paths in the pod

    def _execute(self, command: list[str], output: IO[bytes], files: archive.Contents | None = None) -> None:
        def check(silent: float) -> None:
            with suppress(Unreachable):
                pod = self.cluster.get("pods", self.pod)
                if pod and pods.is_cut_off(pod):  # a lost node closes no connection
                    raise TfleetError(f"The pod {self.pod} {pods.cause(pod)} Run the command again.")
            if silent > _SILENT_SECONDS:
                raise TfleetError(f"Gave up after {silent:.0f} s of waiting for `{' '.join(command)}`.")
            if silent % 300 < 20 and silent > 20:
                say(f"waiting  up to {_SILENT_SECONDS} s for `{' '.join(command[:4])}` in pod {self.pod}")

        socket = self.cluster.execute(self.pod, CONTAINER, command)
        running = _Command(socket, output, lambda line: say(self._in_users_terms(line)))
        code = running.finish(files, check)
        said = self._in_users_terms(running.errors.decode(errors="replace").strip())
        if code != 0:
            ending = "The connection to the pod was lost." if code is None else f"It exited with code {code}."
            error = reported(said.removeprefix(_ERROR) or f"`{' '.join(command)}` failed. {ending}", code)
            error.exit_code = REFUSED_BY_GATE if code == REFUSED_BY_GATE else error.exit_code
            raise error
        if said:
            say(said)

    def _in_users_terms(self, text: str) -> str:
        for path, name in self.names.items():
            text = text.replace(path, name)
        return text

    def run(self, *command: object) -> str:
        """What a command printed. If it fails, its own message is raised."""
        output = io.BytesIO()
        self._execute([str(part) for part in command], output)
        return output.getvalue().decode(errors="replace")

    def upload(self, files: archive.Contents, folder: PurePosixPath) -> None:
        """Makes a new folder of the files, whole or not at all."""
        self._execute([*IN_POD, "receive", str(folder)], io.BytesIO(), files)

    def provide(self, folders: Mapping[PurePosixPath, archive.Contents]) -> None:
        """Uploads the folders that are not there yet."""
        for absent in map(PurePosixPath, self.run(*IN_POD, "absent", "--renew", *folders).split()):
            say(f"upload   {', '.join(sorted({name.partition('/')[0] for name in folders[absent]}))}")
            self.upload(folders[absent], absent)

    def download(self, path: PurePosixPath | str, folder: Path) -> None:
        """Copies a file or folder into `folder`."""
        with tempfile.TemporaryFile() as stream:
            self._execute([*IN_POD, "send", str(path)], stream)
            stream.seek(0)
            archive.unpack(stream, folder)


@contextmanager
def toolbox(
    cluster: Cluster, image: str, pod_patch: Object | None = None, deadline: float = START_DEADLINE
) -> Iterator[Toolbox]:
    job = cluster.create(manifests.toolbox(image, pod_patch))
    try:
        pod = pods.wait_for_pod(cluster, job, lambda pod: pods.state(pod, "running"), deadline)
        yield Toolbox(cluster, pods.name_of(pod))
    finally:
        cluster.delete("jobs", pods.name_of(job))


def admin(cluster: Cluster) -> Toolbox:
    """The pod that is always there, so that neither a full quota nor a full cluster holds up a rollback."""
    ready: list[Object] = []

    def obstacles() -> list[str]:
        found = cluster.select("pods", manifests.labels("admin"))
        ready.extend(
            p for p in found if pods.condition(p, "Ready") and "deletionTimestamp" not in p["metadata"]
        )
        if not found and not cluster.get("deployments", ADMIN):
            raise InputError(
                f"The namespace {cluster.namespace} has no Deployment {ADMIN}. Name another with "
                "--namespace, or apply this release's overlay of k8s/."
            )
        causes = [f"pod {pods.name_of(pod)} {pods.cause(pod) or 'is starting.'}" for pod in found]
        return [] if ready else causes or ["it has no pod"]

    wait_for(f"the Deployment {ADMIN}", obstacles, 180)
    return Toolbox(cluster, pods.name_of(ready[-1]))
