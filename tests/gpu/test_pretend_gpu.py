"""The GPU path under the real TensorFlow, on a driver whose copies and collectives are real but whose kernels
do nothing. It shows where data goes and who calls what. It shows nothing about numbers or speed."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest

from tests import support
from tests.gpu import pretend
from tfleet.errors import TfleetError
from tfleet.ipc.messages import Restart
from tfleet.job import load_job
from tfleet.pipeline import runs, stages
from tfleet.store import Store
from tfleet.supervise.fork_server import ForkServer
from tfleet.supervise.local import LocalWorkers
from tfleet.supervise.netns import private_network
from tfleet.supervise.supervisor import NodeConfig, Supervisor
from tfleet.supervise.training_metrics import TrainingMetrics

pytestmark = [
    pytest.mark.skipif(bool(pretend.missing()), reason=f"needs {', '.join(pretend.missing())}"),
    pytest.mark.timeout(240),
]

ROWS, BATCH = 1024, 64
_random = np.random.default_rng(0)
ARRAYS = {
    "images": _random.integers(256, size=(ROWS, 16, 16, 3), dtype=np.uint8),
    "tokens": _random.integers(1000, size=(ROWS, 32), dtype=np.int32),
    "streamed": _random.normal(size=(ROWS, 256)).astype(np.float32),
}


@pytest.fixture(scope="module", autouse=True)
def fork_server(tmp_path_factory):
    """One of this module's own, because a process reads its library path as it starts."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in pretend.build(tmp_path_factory.mktemp("driver")).items():
            patch.setenv(name, value)
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        patch.setenv("PRETEND_GPUS", "2")
        patch.setattr(ForkServer, "_current", None)
        server = ForkServer.start()
        yield
        server._close()


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """The folder of the driver's logs."""
    (folder := tmp_path / "driver").mkdir()
    monkeypatch.setenv("PRETEND_FOLDER", str(folder))
    return folder


@pytest.fixture
def fit(tmp_path, store, driver):
    def run(kind, workers, **settings):
        if kind == "table":
            support.shop(ROWS).to_csv(path := tmp_path / "data.csv", index=False)
            settings["data.target"] = "spend"
        else:
            np.savez(path := tmp_path / "data.npz", x=ARRAYS[kind], y=np.linspace(0.1, 1, ROWS))
        settings |= {"model": str(Path(__file__).with_name("models.py")), "params.kind": kind}
        settings |= {"train.epochs": 2, "train.batch_size": BATCH, "data.test": 0, "data.validation": 0.125}
        job, place = load_job(path, settings), Store.at(store)
        with runs.open_run(place, job, data := stages.prepare(job, place)) as opened:
            assert stages.fit(
                opened, LocalWorkers(workers, gpus=True) if isinstance(workers, int) else workers
            ).gpu
        return opened, sum(values.nbytes for values in data.take("train", slice(BATCH)).values())

    return run


def logged(driver, word):
    """For each worker, the rest of its lines that begin with a word."""
    logs = [path.read_text().splitlines() for path in sorted(driver.glob("*.log"))]
    return [[line.removeprefix(f"{word} ") for line in lines if line.startswith(word)] for lines in logs]


def assert_ranks_agree(driver, workers):
    assert sorted(logged(driver, "rank")) == [[f"{rank} of {workers}"] for rank in range(workers)]
    first, *others = logged(driver, "call")
    assert first
    assert all(calls == first for calls in others)


@pytest.mark.parametrize(("kind", "workers"), [("table", 1), ("images", 2), ("tokens", 2), ("streamed", 2)])
def test_a_step_is_compiled_copies_only_its_rows_and_never_waits(fit, driver, kind, workers):
    _, batch_bytes = fit(kind, workers)
    assert sorted(map(set, logged(driver, "context")), key=min) == [{str(gpu)} for gpu in range(workers)]
    if workers > 1:
        assert_ranks_agree(driver, workers)
    for lines in logged(driver, "loop"):
        # The first epoch compiles, and copies constants.
        calls = [json.loads(line) for line in lines]
        later = [call for call in calls if call["epoch"] > 0]
        total, share = {key: sum(call[key] for call in later) for key in calls[0]}, batch_bytes / workers
        assert 0.8 * share < total["up"] / total["steps"] < 2 * share, total
        assert total["copies_down"] == total["waits"] == 0, total
        assert total["compiled"] > 0.7 * total["launches"], total


def test_two_pods_of_two_gpus_form_one_ring(fit, driver):
    def two_pods(run):
        def pod(index):
            addresses = [f"127.0.0.1:{2222 + 2 * index + place}" for place in range(2)]
            node = NodeConfig("pods", addresses, index=index, size=2, gpus=True, netns=network)
            Supervisor(run, node, TrainingMetrics(run.name)).run()

        with private_network() as network:
            assert network
            # The first pod runs in this thread, where the test's time limit can end it.
            (other := threading.Thread(target=pod, args=[1], daemon=True)).start()
            pod(0)
            other.join()

    fit("images", two_pods, **{"train.xla": False, "train.gradient_precision": "float16"})
    assert_ranks_agree(driver, 4)
    assert sorted(min(contexts) for contexts in logged(driver, "context") if len(set(contexts)) == 1) == list(
        "0011"
    )
    assert f"sum {768 * 8 + 8 + 8 + 1} of type 6" in logged(driver, "call")[0]


def test_a_failure_of_nccl_is_shown_with_its_cause_and_not_retried(fit, driver, monkeypatch):
    monkeypatch.setenv("PRETEND_NCCL_FAILS", "1")
    with pytest.raises(TfleetError, match=r"NCCL cannot connect the GPUs: .*unhandled system error"):
        fit("images", 2, **{"train.xla": False})
    assert len(logged(driver, "context")) == 2


def test_a_stalled_collective_is_ended_and_restarted(fit, driver):
    (driver / "stall").touch()
    run, _ = fit("images", 2, **{"train.xla": False, "train.stall_seconds": 10})
    assert "stall_seconds" in next(event.text for event in run.events()[0] if isinstance(event, Restart))


def test_running_out_of_memory_says_so_once(fit, driver, monkeypatch):
    monkeypatch.setenv("PRETEND_LARGEST", str(1 << 24))
    with pytest.raises(TfleetError, match=r"ran out of GPU memory.*Lower train.batch_size") as error:
        fit("images", 2, **{"params.width": 100_000})
    assert "Traceback" not in str(error.value)
    assert len(logged(driver, "context")) == 2
