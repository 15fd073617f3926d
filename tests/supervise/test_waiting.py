"""What takes long is waited for, and what hangs is not. The cases mostly sleep, so they run side by side."""

import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tfleet
from benchmarks import chaos
from tests import support
from tfleet import pipeline
from tfleet.job import load_job
from tfleet.store import Store
from tfleet.supervise.children import FROZEN_SECONDS
from tfleet.supervise.fork_server import ForkServer
from tfleet.supervise.netns import private_network
from tfleet.supervise.rendezvous import failure
from tfleet.supervise.supervisor import NodeConfig, Supervisor
from tfleet.supervise.training_metrics import TrainingMetrics

LOOPBACK = """
import fcntl, socket, struct, sys
from tfleet.supervise import netns
netns.join(int(sys.argv[1]))
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", int(sys.argv[2])))
"""


def linear(task):
    import keras

    def dawdle(epoch, logs):
        if epoch == 1:
            time.sleep(task.params.get("epoch_seconds", 0))

    if "export" in str(Path("/proc/self/fd/1").readlink().name):
        time.sleep(task.params.get("export_seconds", 0))
    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model, [keras.callbacks.LambdaCallback(on_epoch_end=dawdle)]


def on_two_machines(table, store, second=lambda run, network: None, *, deadline=600, **overrides):
    """Two supervisors that know each other only through the store. `second` runs before the second starts."""

    def workers(run):
        def supervise(index):
            node = NodeConfig(
                "g", [f"127.0.0.1:{2222 + index}"], index, 2, netns=network, start_deadline=deadline
            )
            Supervisor(run, node, TrainingMetrics(run.name)).run()

        with private_network() as network, ThreadPoolExecutor(2) as pool:
            first = pool.submit(supervise, 0)
            if (meanwhile := second(run, network)) != "never":
                other = pool.submit(supervise, 1)
                if meanwhile:
                    meanwhile()
                other.result()
            first.result()

    fields = {"data.target": "spend", "model": f"{__file__}:linear", "train.epochs": 5} | overrides
    return pipeline.train(load_job(table, fields), Store.at(store), workers=workers)


def cut_off(run, network):
    def said(name):
        return any(event.event == name for event in run.events()[0])

    def cut_then_mend():
        support.wait_for(lambda: said("progress"), 300)
        subprocess.run([sys.executable, "-c", LOOPBACK, str(network), "0"], check=True)
        try:
            support.wait_for(lambda: said("restart"))
        finally:
            subprocess.run([sys.executable, "-c", LOOPBACK, str(network), str(0x41)], check=True)

    return cut_then_mend


def frozen(store):
    x = np.random.default_rng(0).normal(size=(300, 2))
    with ThreadPoolExecutor(1) as pool:
        options = {"model": f"{__file__}:linear", "store": store, "epochs": 3000}
        saboteur = chaos.Saboteur(
            store, pool.submit(tfleet.train, (x, x.sum(1)), **options), random.Random(0)
        )
        saboteur.wait(lambda: saboteur.events("started"))
        chaos.processes(store, "worker-0")[0].send_signal(signal.SIGSTOP)
        return saboteur.training.result(), saboteur.events("restart")


@pytest.fixture(scope="module")
def cases(table, tmp_path_factory):
    ForkServer.start()
    folder = tmp_path_factory.mktemp("waiting")
    slow = {"params": {"epoch_seconds": FROZEN_SECONDS + 5, "export_seconds": 60}}
    with ThreadPoolExecutor(5) as pool:
        yield {
            "late": pool.submit(on_two_machines, table, folder / "late", lambda *_: time.sleep(60)),
            "absent": pool.submit(on_two_machines, table, folder / "absent", lambda *_: "never", deadline=20),
            "slow": pool.submit(on_two_machines, table, folder / "slow", **slow),
            "cut": pool.submit(on_two_machines, table, folder / "cut", cut_off, **{"train.epochs": 300}),
            "frozen": pool.submit(frozen, folder / "frozen"),
            "folder": folder,
        }


def test_a_peer_a_minute_late_is_waited_for(cases):
    result = cases["late"].result()
    assert (result.live, result.restarts) == (True, 0)


def test_a_peer_that_never_comes_is_named(cases):
    with pytest.raises(tfleet.TfleetError, match="1 did not start within 20 s") as error:
        cases["absent"].result()
    (run,) = tfleet.store.run.Run.all(Store.at(cases["folder"] / "absent"), "shop")
    assert str(failure(run, "g")) == str(error.value)


def test_a_slow_step_and_a_slow_export_are_not_taken_for_frozen(cases):
    result = cases["slow"].result()
    assert (result.live, result.restarts) == (True, 0)


def test_workers_cut_off_from_each_other_restart(cases):
    result = cases["cut"].result()
    assert result.live
    assert result.restarts >= 1


def test_a_frozen_worker_is_replaced(cases):
    result, restarts = cases["frozen"].result()
    assert result.live
    assert "worker 0 was frozen" in restarts[0].text
