"""The `tfleet` command itself, as a user runs it."""

import json
import re
import signal
import subprocess
import sys

import psutil
import pytest

from tests import support

MODEL = """
import keras
from widths import HIDDEN

def build(task):
    print("building for", task.input_shape)
    model = keras.Sequential([keras.layers.Dense(HIDDEN, "relu"), keras.layers.Dense(task.units)])
    model.compile("adam", "mse")
    return model
"""


@pytest.fixture
def job(table, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "widths.py").write_text("HIDDEN = 16\n")
    path = tmp_path / "job.yaml"
    path.write_text(
        f"name: spend\ndata: {{path: {table}, target: spend, drop: [tier, member]}}\n"
        "model: model.py:build\ntrain: {epochs: 600}\n"
    )
    return path


def test_the_release_and_its_store_format_are_shown():
    assert re.fullmatch(r"tfleet \d+\.\d+\.\d+, store format 1\n", support.cli("--version").stdout)


def start(*arguments):
    """A running command, once its steps advance, and every process under it."""
    pipe = subprocess.PIPE
    command = subprocess.Popen([*support.COMMAND, *map(str, arguments)], stdout=pipe, stderr=pipe, text=True)
    assert any("examples/s" in line for line in command.stderr)
    return command, psutil.Process(command.pid).children(recursive=True)


def all_gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return support.wait_for(lambda: not any(map(alive, processes)), 20)


def test_workers_open_no_port_stop_cleanly_and_resume(job, store):
    arguments = ("train", job, "--store", store, "--json")
    command, family = start(*arguments, "--workers", 2)
    pids = {process.pid for process in family}
    assert not [c for c in psutil.net_connections() if c.pid in pids and c.status == psutil.CONN_LISTEN]
    command.send_signal(signal.SIGINT)
    out, err = command.communicate(timeout=60)
    step = int(re.search(r"Stopped at step (\d+)", err)[1])
    assert (command.returncode, out) == (1, "")
    assert all_gone(family)

    command, family = start(*arguments, "--workers", 2)
    command.kill()  # its lock dies with it
    command.wait()
    assert all_gone(family)

    done = support.cli(*arguments)
    result = json.loads(done.stdout)
    assert done.returncode == 0
    assert result["resumed_from_step"] >= step > 0
    assert result["metrics"]["r2"] > 0.8
    assert "building for (8,)" in done.stderr
    assert not re.search(r"(?m)^[IWE]\d{4} |oneDNN|absl|cuda|Warning", done.stderr)
    listing = json.loads(support.cli("versions", "spend", "--store", store, "--json").stdout)
    assert (listing["live"], listing["versions"][0]["metrics"]) == (1, result["metrics"])

    refused = support.cli("train", job, "--store", store, "--epochs", 1)
    assert refused.returncode == 3
    assert re.search(r"REFUSED: rmse [\d.]+ against [\d.]+ for version 1", refused.stdout)
    assert support.cli("promote", "spend", 2, "--store", store).stdout == "spend 2 is live\n"
    assert support.cli("rollback", "spend", "--store", store).stdout == "spend 1 is live\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "absent.csv", "--target", "y"], "absent.csv"),
        (["train", "TABLE", "--target", "spent"], "spend"),
        (["train", "TABLE", "--target", "spend", "--set", "train.epoch=3"], "unknown key"),
        (["versions", "nothing"], "has no model 'nothing'"),
        (["rollback", "../up"], "not a model name"),
    ],
)
def test_bad_input_exits_2_and_makes_no_store(arguments, message, table, store):
    done = support.cli(*(table if word == "TABLE" else word for word in arguments), "--store", store)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not store.exists()


def test_help_loads_nothing_heavy():
    probe = "import sys, tfleet.cli; print({'numpy', 'pydantic', 'grpc', 'kubernetes'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"
