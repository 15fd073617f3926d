"""A real TensorBoard reads what runs write."""

import json
import os
import shutil
import signal
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import COMMAND, wait_for
from tfleet.report.board import extend


@pytest.fixture(scope="module")
def restarted(images):
    """Logs beside a run's own, of a worker that was lost in epoch 5 and resumed from epoch 2."""
    import keras

    from tfleet.engine.summary_writer import SummaryWriter

    odd = [keras.Variable(values, name="odd") for values in ([-float("inf"), 0.0], [1e20, 1e20], [])]
    for first, last, loss in ((0, 5, 1.0), (2, 4, 2.0)):
        writer = SummaryWriter(Path(images.run, "tensorboard/restarted"), first)
        for epoch in range(first, last):
            writer.scalars(epoch, {"loss": loss})
        writer.histograms(last - 1, odd)
        writer.flush()


@pytest.fixture(scope="module")
def board(versions, images, restarted, shelf):
    command = [*COMMAND, "tensorboard", "line", "images", "--store", shelf, "--port", "0"]
    environment = os.environ | {"BROWSER": "true"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            [address] = [word for word in process.stdout.readline().split() if word.startswith("http")]

            def get(path):
                with suppress(OSError):  # until the logs have been read
                    return urllib.request.urlopen(f"{address}data/plugin/{path}").read().decode()

            yield process, lambda path: wait_for(lambda: get(path))
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("split", "tag", "key"), [("train", "loss", "loss"), ("validation", "accuracy", "val_accuracy")]
)
def test_scalars_are_the_runs_history(board, images, split, tag, key):
    _, get = board
    path = f"scalars/scalars?run=images/{split}&tag=epoch_{tag}"
    wait_for(lambda: len(json.loads(get(path))) == 4)
    assert {step + 1: value for _, step, value in json.loads(get(path))} == pytest.approx(
        dict(images.history[key])
    )


def test_epochs_that_a_restart_repeats_are_shown_once(board):
    _, get = board
    path = "scalars/scalars?run=images/restarted/train&tag=epoch_loss"
    wait_for(lambda: [point[1:] for point in json.loads(get(path))] == [[0, 1], [1, 1], [2, 2], [3, 2]], 30)


def test_the_graph_names_the_models_layers(board):
    _, get = board
    assert "second" in get("graphs/graph?run=images/train")


def test_histograms_are_there_only_when_asked_for(board):
    _, get = board
    tags = wait_for(lambda: json.loads(get("histograms/tags")).get("line/train"))
    [bias] = [tag for tag in tags if "bias" in tag]
    wait_for(lambda: len(json.loads(get(f"histograms/histograms?run=line/train&tag={bias}"))) == 6)
    *_, buckets = json.loads(get(f"histograms/histograms?run=line/train&tag={bias}"))[-1]
    assert sum(count for *_, count in buckets) == 1
    assert not json.loads(get("histograms/tags")).get("images/train")


def test_it_listens_on_loopback_only(board):
    process = psutil.Process(board[0].pid)
    sockets = [s for each in (process, *process.children(recursive=True)) for s in each.net_connections()]
    assert {"127.0.0.1"} <= {s.laddr.ip for s in sockets if s.status == "LISTEN"} <= {"127.0.0.1", "::1"}


def test_a_copy_of_the_logs_grows_in_place(images, tmp_path):
    source = Path(images.run, "tensorboard")
    [log] = shutil.copytree(source / "train", tmp_path / "train").iterdir()
    with log.open("r+b") as kept_open:
        kept_open.truncate(100)
        extend(tmp_path, source)
        extend(tmp_path, source)
        assert kept_open.read() == (source / "train" / log.name).read_bytes()
    assert list((tmp_path / "validation").iterdir())
