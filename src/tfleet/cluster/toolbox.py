"""A short-lived CPU pod that runs commands on the store."""

import io
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from ssl import SSLError
from typing import IO, Any

from websocket import WebSocketException

from tfleet.cluster import archive, manifests, pods
from tfleet.cluster.kube_api import Cluster, Object
from tfleet.cluster.launch import CONTAINER, START_DEADLINE
from tfleet.cluster.manifests import IN_POD
from tfleet.errors import reported
from tfleet.terminal import say

_STDIN, _STDOUT, _STDERR = range(3)


@dataclass
class _Command:
    """A command running in a pod. Writing to this is writing to its input."""

    socket: Any
    output: IO[bytes]
    errors: bytearray = field(default_factory=bytearray)

    def write(self, data: bytes) -> int:
        self.socket.write_channel(_STDIN, bytes(data))
        self._receive(0)
        return len(data)

    def _receive(self, seconds: float) -> None:
        self.socket.update(timeout=seconds)
        self.output.write(self.socket.read_channel(_STDOUT))
        self.errors += self.socket.read_channel(_STDERR)

    def finish(self, files: archive.Contents | None) -> int | None:
        """The exit code, or None if the connection was lost."""
        try:
            if files is not None:
                archive.pack(files, self)
            self.socket.close_channel(_STDIN)
            while self.socket.is_open():
                self._receive(1)
            self._receive(0)
            return self.socket.returncode
        except (WebSocketException, ConnectionError, SSLError, TypeError, KeyError, ValueError):
            return None  # `returncode` raises the last three when the pod sent none
        finally:
            self.socket.close()


@dataclass(frozen=True)
class Toolbox:
    cluster: Cluster
    pod: str
    names: Mapping[str, str] = field(default_factory=dict)  # the user's own, for paths in the pod

    def _execute(self, command: list[str], output: IO[bytes], files: archive.Contents | None = None) -> None:
        running = _Command(self.cluster.execute(self.pod, CONTAINER, command), output)
        code = running.finish(files)
        said = running.errors.decode(errors="replace").strip()
        for path, name in self.names.items():
            said = said.replace(path, name)
        if code != 0:
            ending = "The connection to the pod was lost." if code is None else f"It exited with code {code}."
            message = said.removeprefix("error: ") or f"`{' '.join(command)}` failed. {ending}"
            raise reported(message, code)
        if said:
            say(said)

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
        for absent in map(PurePosixPath, self.run(*IN_POD, "absent", *folders).split()):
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
