"""A run's workers on this machine."""

import socket
import uuid
from contextlib import ExitStack
from dataclasses import dataclass

from tfleet.errors import InputError
from tfleet.store.run import Run
from tfleet.supervise.netns import private_network
from tfleet.supervise.supervisor import NodeConfig, Supervisor
from tfleet.supervise.training_metrics import TrainingMetrics

FIRST_PORT = 2222


def can_isolate() -> bool:
    """Whether this system lets several workers run without a port open to the network."""
    with private_network() as holder:
        return holder is not None


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@dataclass(frozen=True)
class LocalWorkers:
    workers: int = 1
    gpus: bool = False  # one for each worker
    open_ports: bool = False
    metrics_port: int | None = None

    def __call__(self, run: Run) -> None:
        with ExitStack() as stack:
            network, ports = None, list(range(FIRST_PORT, FIRST_PORT + self.workers))
            if self.workers > 1 and self.open_ports:
                ports = free_ports(self.workers)
            elif self.workers > 1 and not (network := stack.enter_context(private_network())):
                raise InputError(
                    f"{self.workers} workers need a private network namespace, which this system forbids. "
                    "Without one, anyone who can reach this machine can run code through their ports. "
                    "Use one worker, or on a network that you trust pass --open-ports."
                )
            metrics = TrainingMetrics(run.name)
            stack.enter_context(metrics.exposed("127.0.0.1", self.metrics_port))
            addresses = [f"127.0.0.1:{port}" for port in ports]
            Supervisor(
                run, NodeConfig(uuid.uuid4().hex[:12], addresses, gpus=self.gpus, netns=network), metrics
            ).run()
