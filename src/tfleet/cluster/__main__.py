"""What runs inside the cluster's pods: `python -m tfleet.cluster --help`."""

import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tfleet.errors import Interrupted, TfleetError
from tfleet.terminal import say

if TYPE_CHECKING:
    from tfleet.cluster.kube_api import Cluster
    from tfleet.store import Store

STORE = "/store"  # as in `manifests`, whose imports would slow every command here
IDLE_SECONDS = 900

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def drive(
    job_file: Path,
    image: Annotated[str, typer.Option()],
    start_deadline: Annotated[int, typer.Option()],
    workers: int = 1,
    gpus: int = 0,
    cpu: str | None = None,
    memory: str | None = None,
    queue: str | None = None,
    pod_patch: str = "{}",
    promote: bool = True,
    default_name: bool = False,
) -> None:
    """Train a job on workers of its own, and publish it."""
    from tfleet.supervise.fork_server import ForkServer

    ForkServer.start()  # first, so that TensorFlow loads for the export while everything else does

    from tfleet.cluster import driver
    from tfleet.cluster.launch import Launch

    launch = Launch(
        image, workers, gpus, cpu, memory, queue, start_deadline, json.loads(pod_patch), default_name
    )
    raise typer.Exit(driver.drive(job_file, launch, promote=promote))


@app.command()
def check() -> None:
    """Test the volume, NetworkPolicy and GPUs with further pods."""
    from tfleet.cluster.check import check
    from tfleet.cluster.kube_api import Cluster

    raise typer.Exit(0 if check(Cluster.inside()) else 1)


def _rollout() -> tuple["Cluster", "Store"]:
    from tfleet.cluster.detach import outlive_caller

    outlive_caller()

    from tfleet.cluster.kube_api import Cluster
    from tfleet.store import Store

    return Cluster.inside(), Store.at(STORE)


@app.command()
def promote(name: str, version: int, trial: bool = True) -> None:
    """Try a version in a server of its own, then serve it. Undo that if a server cannot load it."""
    cluster, store = _rollout()
    from tfleet.cluster import rollouts

    print(rollouts.promote(cluster, store, name, version, try_first=trial))


@app.command()
def rollback(name: str) -> None:
    """Serve the version that was live before. This starts no pod."""
    cluster, store = _rollout()
    from tfleet.cluster import rollouts
    from tfleet.store import rollout

    rollout.rollback(store, name)
    print(rollouts.settle(cluster, store, name))


@app.command()
def retire(name: str) -> None:
    """Stop serving a model."""
    cluster, store = _rollout()
    from tfleet.cluster import rollouts
    from tfleet.store import rollout

    rollout.retire(store, name)
    print(rollouts.settle(cluster, store, name))


@app.command()
def canary(
    name: str,
    version: Annotated[int | None, typer.Argument()] = None,
    share: Annotated[float | None, typer.Option(min=0.01, max=50)] = None,
    judge_seconds: float = 0,
) -> None:
    """Start a canary, or with no version end it. In a toolbox, only name it: you then scale its servers."""
    from tfleet.cluster import canary, kube_api
    from tfleet.store import Store, rollout

    if not kube_api.ACCOUNT.exists() and not judge_seconds:
        rollout.set_canary(Store.at(STORE), name, version, share)
        return
    cluster, store = _rollout()
    if version is None:
        print(canary.stop(cluster, store, name))
    elif judge_seconds:
        say(f"canary   {canary.start(cluster, store, name, version, share)}")
        print(canary.watch(cluster, store, name, version, judge_seconds))
    else:
        print(canary.start(cluster, store, name, version, share))


@app.command()
def wait(name: str) -> None:
    """Return once every server answers with the version that the store names."""
    from tfleet.cluster import replicas
    from tfleet.store import Store

    print(replicas.wait(Store.at(STORE), name))


@app.command()
def upkeep() -> None:
    """Be the admin pod."""
    from tfleet.cluster import upkeep

    upkeep.run()


@app.command()
def configure_server(folder: Path, track: str, trial: tuple[str, int] | None = None) -> None:
    """Be a server's sidecar."""
    from tfleet.cluster.server_config import ServerConfig
    from tfleet.store import Store

    ServerConfig(Store(Path(STORE)), folder, track).run(trial)


@app.command()
def idle() -> None:
    """Keep a toolbox alive until no command has run in it for a quarter of an hour."""
    used = time.monotonic()
    while time.monotonic() - used < IDLE_SECONDS:
        time.sleep(0.5)
        if sum(name.isdecimal() for name in os.listdir("/proc")) > 1:  # noqa: PTH208
            used = time.monotonic()


@app.command()
def absent(paths: list[Path], renew: bool = False) -> None:
    """Print the paths that do not exist. With --renew, the others count as uploaded now."""
    from tfleet.store import files

    for path in paths:
        if not files.exists(path):
            print(path)
        elif renew:
            os.utime(path)


@app.command()
def receive(folder: Path) -> None:
    """Make a new folder of the files in a .tar.gz on standard input."""
    from tfleet.cluster import archive
    from tfleet.store import files

    folder.parent.mkdir(parents=True, exist_ok=True)
    with files.scratch(folder.parent) as draft:
        archive.unpack(sys.stdin.buffer, draft)
        if not files.exists(folder):  # another submitter may have been quicker with the same files
            files.commit(draft, folder)


@app.command()
def send(path: Path) -> None:
    """Write a file or folder to standard output as a .tar.gz."""
    from tfleet.cluster import archive

    archive.pack(archive.contents(path), sys.stdout.buffer)


@app.command()
def locate(name: str, run: Annotated[int | None, typer.Argument()] = None) -> None:
    """Print the folder of a model's run: by default, its latest."""
    from tfleet.store import Store
    from tfleet.store.run import Run

    store = Store.at(STORE)
    print(Run.latest(store, name).path if run is None else store.runs(name) / str(run))


def _stop(*_: object) -> None:
    raise Interrupted("The pod was stopped.")


if __name__ == "__main__":
    # A container's first process ignores signals that it does not handle.
    signal.signal(signal.SIGTERM, _stop)
    try:
        app(prog_name="python -m tfleet.cluster")
    except Interrupted:
        sys.exit(128 + signal.SIGTERM)
    except (TfleetError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
