"""Real workers are killed, stopped and starved, and the run loses nothing."""

import os
import random
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tfleet
from benchmarks import chaos
from tests import support
from tfleet.errors import Interrupted
from tfleet.store import Store, rollout

SETTINGS = {"data.drop": ["tier", "member"]}


def test_a_run_hit_at_every_moment_ends_bit_identical(tmp_path):
    faults = [fault for fault in chaos.FAULTS if fault[0] != signal.SIGSTOP]
    result, saboteur = chaos.disturb(tmp_path / "disturbed", faults, seed=1)
    assert sorted(landed[:2] for landed in saboteur.landed) == sorted(faults)
    assert chaos.identical(chaos.train(tmp_path / "calm"), result)
    assert result.live
    assert len(list(Path(result.run).glob("checkpoints/*"))) == 1
    assert not list((tmp_path / "disturbed").rglob(".tmp-*"))


def stoppable(task):
    """Stops as SIGTERM would in the epoch that the environment names, or fills the disk there."""
    import keras

    def trouble(epoch, logs):
        if os.environ.get("STOP_AT") == str(epoch):
            os.kill(os.getpid(), signal.SIGTERM)
        if os.environ.get("FULL_AT") == str(epoch):
            resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        if "STOP_AT" in os.environ or "FULL_AT" in os.environ:
            time.sleep(0.1)

    model = keras.Sequential(
        [keras.Input(task.input_shape), keras.layers.Dense(32, "tanh"), keras.layers.Dense(1)]
    )
    model.compile(keras.optimizers.SGD(0.02, momentum=0.5), "mse")
    return model, [keras.callbacks.LambdaCallback(on_epoch_end=trouble)]


@pytest.fixture
def train(table, store, monkeypatch):
    def run(workers=1, *, epochs=30, store=store, **environment):
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, str(value))
            options = {"epochs": epochs, "checkpoint_seconds": 0, "settings": SETTINGS}
            return tfleet.train(
                table, "spend", model=f"{__file__}:stoppable", store=store, workers=workers, **options
            )

    return run


@pytest.fixture(scope="module")
def calm(table, tmp_path_factory):
    store, model = tmp_path_factory.mktemp("calm"), f"{__file__}:stoppable"
    return support.final_state(
        tfleet.train(table, "spend", model=model, store=store, epochs=30, settings=SETTINGS).run
    )


def checkpoints(store):
    return sorted(store.glob("runs/shop/1/checkpoints/*.npz"), key=lambda path: int(path.stem))


def test_resumes_on_another_number_of_workers_from_the_same_step(train, store, calm):
    with pytest.raises(Interrupted, match="Stopped at step") as stop:
        train(2, STOP_AT=5)
    step = int(checkpoints(store)[-1].stem)
    assert f"step {step}." in str(stop.value)
    result = train(1)
    assert result.resumed_from_step == step > 0
    for ours, theirs in zip(support.final_state(result.run), calm, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def impatient(task):
    """No epoch improves by `min_delta`, so training ends with the fourth."""
    import keras

    model, callbacks = stoppable(task)

    def stop_at_once(batch, logs):
        if os.environ.get("STOP_AT") == "start":
            os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.3 * ("STOP_AT" in os.environ))  # so that the workers meet after every step

    callbacks.append(keras.callbacks.LambdaCallback(on_train_batch_end=stop_at_once))
    return model, [*callbacks, keras.callbacks.EarlyStopping(min_delta=100, patience=3)]


@pytest.mark.parametrize("moment", ["start", 0])
def test_a_callback_decides_the_same_after_resuming(table, store, monkeypatch, moment):
    options = {"model": f"{__file__}:impatient", "store": store, "epochs": 30, "settings": SETTINGS}
    monkeypatch.setenv("STOP_AT", str(moment))
    with pytest.raises(Interrupted):
        tfleet.train(table, "spend", **options)
    monkeypatch.delenv("STOP_AT")
    assert len(tfleet.train(table, "spend", **options).history) == 4


def test_a_truncated_checkpoint_falls_back_to_the_one_before(train, store, calm, capsys):
    with pytest.raises(Interrupted):
        train(STOP_AT=10)
    before, newest = checkpoints(store)
    newest.write_bytes(newest.read_bytes()[:-200])
    result = train()
    assert result.resumed_from_step == int(before.stem)
    assert f"step {newest.stem} is damaged" in capsys.readouterr().err
    assert all(map(np.array_equal, support.final_state(result.run), calm))


def test_a_checkpoint_that_cannot_be_written_harms_nothing(train, store):
    with pytest.raises(tfleet.TfleetError, match="run the same command again"):
        train(FULL_AT=8)
    saved = int(checkpoints(store)[-1].stem)
    assert rollout.live(Store.at(store), "shop") is None
    assert train().resumed_from_step == saved


def test_a_changed_job_starts_a_new_run_and_says_why(train, capsys):
    with pytest.raises(Interrupted):
        train(STOP_AT=2)
    result = train(epochs=5)
    assert (result.resumed_from_step, Path(result.run).name) == (0, "2")
    assert "instead of resuming run 1: train.epochs changed" in capsys.readouterr().err


def test_the_same_job_is_refused_while_it_runs_and_another_is_not(store):
    with ThreadPoolExecutor(1) as pool:
        saboteur = chaos.Saboteur(store, pool.submit(chaos.train, store, workers=1), random.Random(0))
        (worker,) = saboteur.wait(lambda: chaos.processes(store, "worker-0"))
        worker.suspend()
        with pytest.raises(tfleet.InputError, match="already running, as run 1"):
            chaos.train(store, workers=1)
        worker.resume()
        other = chaos.train(store, workers=1, epochs=59)
        assert {saboteur.training.result().version, other.version} == {1, 2}
