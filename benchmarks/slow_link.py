"""Workers in network namespaces of their own, each joined to a bridge at 1 Gbit/s. Needs root."""

import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tfleet.store.run import Run
from tfleet.supervise.netns import private_network
from tfleet.supervise.supervisor import NodeConfig, Supervisor
from tfleet.supervise.training_metrics import TrainingMetrics

LIMIT = "root tbf rate 1gbit burst 256kb latency 50ms"


def _inside(holder: int, *commands: str) -> None:
    for command in commands:
        subprocess.run(["nsenter", "--target", str(holder), "--net", *command.split()], check=True)


@dataclass
class SlowLink:
    workers: int
    sent: int = 0  # bytes, by the last worker in the whole run

    def __call__(self, run: Run) -> None:
        with ExitStack() as stack:
            hub, *holders = (stack.enter_context(private_network()) for _ in range(1 + self.workers))
            _inside(hub, "ip link add hub up type bridge")
            for index, holder in enumerate(holders):
                pair = f"ip link add port{index} up master hub type veth peer name wire netns {holder}"
                _inside(hub, pair, f"tc qdisc add dev port{index} {LIMIT}")
                address = f"ip address add 10.0.0.{index + 1}/24 dev wire"
                _inside(holder, address, "ip link set wire up", f"tc qdisc add dev wire {LIMIT}")
            meeting = uuid.uuid4().hex

            def node(index: int) -> None:
                addresses = [f"10.0.0.{index + 1}:2222"]
                config = NodeConfig(meeting, addresses, index=index, size=self.workers, netns=holders[index])
                Supervisor(run, config, TrainingMetrics(run.name)).run()

            with ThreadPoolExecutor(self.workers) as pool:
                list(pool.map(node, range(self.workers)))
            counters = Path(f"/proc/{holders[-1]}/net/dev").read_text().partition("wire:")[2].split()
            self.sent = int(counters[8])
