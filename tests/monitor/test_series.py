"""What the exporter and a supervisor say, without a Prometheus."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests.support import COMMAND, ROOT
from tfleet.ipc.messages import Progress
from tfleet.monitor import StoreMetrics
from tfleet.store import Store, rollout
from tfleet.store.run import Run
from tfleet.store.run_state import RunOutcome
from tfleet.supervise.training_metrics import TrainingMetrics


def values(collector, name):
    samples = (sample for family in collector.collect() for sample in family.samples)
    return {tuple(sample.labels.values()): sample.value for sample in samples if sample.name == name}


def outcomes(store):
    found = values(StoreMetrics(store), "tfleet_last_run_outcome")
    return [labels for labels, value in found.items() if value]


def add_run(store, name, number, outcome, time=1):
    (run := Run(store.runs(name) / str(number))).path.mkdir(parents=True)
    run.save(RunOutcome(outcome=outcome, time=time))
    return run


@pytest.fixture
def empty(store):
    return Store.at(store)


def test_versions_scores_and_outcome_outlast_the_run(trained, store):
    place = Store.at(shutil.copytree(Path(trained.export).parents[2], store))
    metrics = StoreMetrics(place)
    assert values(metrics, "tfleet_model_version") == {("shop", "stable"): 1}
    assert values(metrics, "tfleet_model_score")["shop", "stable", "r2"] == trained.metrics["r2"]
    assert outcomes(place) == [("shop", "published")]
    rollout.set_canary(place, "shop", 1)
    (place.version("shop", 1) / "version.json").write_text("damaged")
    assert values(metrics, "tfleet_model_version") == {("shop", "stable"): 1, ("shop", "canary"): 1}


def test_a_running_run_whose_process_has_gone_was_killed(empty):
    run = add_run(empty, "m", 1, "running")
    hold = "import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(); input()"
    command = [sys.executable, "-uc", hold, run.lock().lock_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        driver.stdout.readline()
        assert outcomes(empty) == [("m", "running")]
        driver.kill()
    before = {path: path.stat().st_mtime_ns for path in empty.root.rglob("*")}
    assert outcomes(empty) == [("m", "killed")]
    assert {path: path.stat().st_mtime_ns for path in empty.root.rglob("*")} == before


def test_the_last_run_is_the_one_that_ran_last(empty):
    add_run(empty, "m", 1, "published", time=30)
    add_run(empty, "m", 2, "failed", time=20)
    assert outcomes(empty) == [("m", "published")]
    assert values(StoreMetrics(empty), "tfleet_last_run_timestamp_seconds") == {("m",): 30}


def test_strays_and_damage_hide_no_other_model(empty):
    add_run(empty, "good", 1, "refused")
    (add_run(empty, "bad", 1, "failed").path / "outcome.json").write_text("{")
    (empty.root / "runs/Old Runs").mkdir()
    (empty.root / "runs/notes").touch()
    assert outcomes(empty) == [("good", "refused")]


def test_the_command_listens_on_loopback_needs_no_store_yet_and_stops_when_asked(empty):
    command = [*COMMAND, "monitor", "--port=0"]
    environment = os.environ | {"TFLEET_STORE": str(empty.root)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as monitor:
        try:
            address = monitor.stdout.readline().split()[-1]
            process = psutil.Process(monitor.pid)
            assert [socket.laddr.ip for socket in process.net_connections()] == ["127.0.0.1"]
            assert b"# TYPE tfleet_model_version" in urllib.request.urlopen(address).read()
            assert not empty.root.exists()
            add_run(empty, "m", 1, "stopped")
            assert b'{model="m",outcome="stopped"} 1.0' in urllib.request.urlopen(address).read()
            assert not any("tensorflow" in part.path for part in process.memory_maps())
        finally:
            monitor.send_signal(signal.SIGTERM)
    assert monitor.returncode == 0


def test_gpu_memory_has_a_series_only_where_there_is_a_gpu():
    panels = json.loads((ROOT / "k8s/monitoring/dashboard.json").read_text())["panels"]
    [query] = [panel["targets"][0]["expr"] for panel in panels if panel["title"] == "GPU memory"]
    metrics = TrainingMetrics("m")
    progress = {"logs": {}, "step": 1, "epoch": 0, "examples_per_second": 1, "step_seconds": 1}
    metrics.observe(0, Progress(**progress))
    metrics.observe(1, Progress(**progress, gpu_bytes=512))
    assert values(metrics, re.match(r"\w+", query)[0]) == {("m", "1"): 512}
