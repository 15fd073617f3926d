"""The command of a worker pod."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from tfleet.errors import InputError, Interrupted, TfleetError
from tfleet.store import fence, files
from tfleet.store.run import Run
from tfleet.supervise import takeover
from tfleet.supervise.fork_server import ForkServer
from tfleet.supervise.local import FIRST_PORT
from tfleet.supervise.supervisor import NodeConfig, Supervisor
from tfleet.supervise.training_metrics import TrainingMetrics

FAILED_FOR_GOOD = 4
STOPPED = 128 + signal.SIGTERM


def main(
    run_folder: Path,
    rendezvous: str = typer.Option(help="Shared by the pods of one Job, and new for each launch."),
    index: int = 0,
    size: int = 1,
    host: str = typer.Option(help="The address at which peers reach this pod."),
    gpus: int = 0,
    metrics_port: int | None = None,
    start_deadline: float = NodeConfig.start_deadline,
    drivers_fence: Annotated[Path | None, typer.Option("--fence", help="The driver's own folder.")] = None,
) -> None:
    ForkServer.start()
    run = Run(run_folder.resolve())
    addresses = [f"{f'[{host}]' if ':' in host else host}:{FIRST_PORT + k}" for k in range(max(gpus, 1))]
    node = NodeConfig(rendezvous, addresses, index, size, gpus=gpus > 0, start_deadline=start_deadline)
    metrics = TrainingMetrics(run.name)
    try:
        files.refresh(run.path)
        files.refresh(run.data)
        if drivers_fence:
            files.refresh(drivers_fence)
            os.environ[fence.VARIABLE] = str(drivers_fence)
            if fence.claim(drivers_fence / f"worker-{index}"):
                takeover.cut_off_open_files(run, range(index * len(addresses), (index + 1) * len(addresses)))
        with metrics.exposed(host, metrics_port):
            Supervisor(run, node, metrics).run()
    except TfleetError as error:
        print(f"error: {error}", file=sys.stderr)
        if isinstance(error, Interrupted):
            sys.exit(STOPPED)
        sys.exit(error.exit_code if isinstance(error, InputError) else FAILED_FOR_GOOD)


if __name__ == "__main__":
    typer.run(main)
