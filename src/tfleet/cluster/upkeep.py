"""What the admin pod does by itself."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tfleet.cluster import door, manifests, pods, rollouts, uploads
from tfleet.cluster.kube_api import Cluster, Missing
from tfleet.store import Store, rollout
from tfleet.terminal import say


def fail_lost_pods(cluster: Cluster) -> None:
    """A Job with a failure policy replaces a pod only once it has failed, which a lost node never reports."""
    for component in ("driver", "worker"):
        for pod in cluster.select("pods", manifests.labels(component), "status.phase!=Failed"):
            if pods.is_stranded(pod):
                say(f"pod {pods.name_of(pod)} was lost with node {pod['spec']['nodeName']}")
                # The condition keeps the failure policy from counting it.
                lost = {"type": "DisruptionTarget", "status": "True", "reason": "NodeLost"}
                others = [
                    each for each in pod["status"].get("conditions", []) if each["type"] != lost["type"]
                ]
                status = {"phase": "Failed", "reason": pods.NODE_LOST, "conditions": [*others, lost]}
                with suppress(Missing):
                    cluster.patch("pods", f"{pods.name_of(pod)}/status", {"status": status})


def _repeat(duty: Callable[[], object], seconds: float) -> None:
    said = ""
    while True:
        try:
            duty()
            said = ""
        except Exception as error:  # whatever it was, the duty is due again
            if str(error) != said:
                say(said := str(error))
        time.sleep(seconds)


def run() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # as process 1, it inherits rollouts whose caller has left
    cluster, store = Cluster.inside(), Store(Path(manifests.STORE))
    duties = [
        (lambda: fail_lost_pods(cluster), 3),
        (lambda: door.send_share(cluster, rollout.read(store)), 2),
        (lambda: rollouts.release_canary_servers(cluster, store), 30),
        (lambda: uploads.sweep(store), 3600),
    ]
    for duty in duties:  # a thread each, so that a volume that hangs holds up no other
        threading.Thread(target=_repeat, args=duty, daemon=True).start()
    threading.Event().wait()
