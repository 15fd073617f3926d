"""What pruning keeps, and what damaged files do, in stores that real runs made."""

import shutil
from pathlib import Path

import pytest

import tfleet
from tests import support
from tfleet.cli.output import show_versions
from tfleet.errors import InputError, Interrupted, TfleetError
from tfleet.report.finished_run import FinishedRun
from tfleet.store import Store, files
from tfleet.store.listing import list_versions, states
from tfleet.store.run import Run


def linear(task):
    import os
    import signal

    import keras

    def mishap(epoch, logs):
        if epoch == 8 and task.params.get("then") == "diverge":
            model.optimizer.learning_rate.assign(1e30)
        if epoch == 0 and os.environ.get("STOP"):
            os.kill(os.getpid(), signal.SIGTERM)

    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.05), "mse")
    return model, [keras.callbacks.LambdaCallback(on_epoch_end=mishap)]


def train(store, data=None, name="m", **settings):
    data = support.shop() if data is None else data
    settings |= {"data.drop": ["tier", "member"], "gate.keep": 1, "train.checkpoint_seconds": 0}
    options = {"name": name, "store": store, "epochs": 12, "xla": False, "settings": settings}
    return tfleet.train(data, "spend", model=f"{__file__}:linear", **options)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return Path(train(tmp_path_factory.mktemp("kept") / "store").export).parents[2]


@pytest.fixture
def live(first, store):
    return Store.at(shutil.copytree(first, store))


def test_diverged_and_interrupted_runs_outlive_pruning_which_says_what_it_takes(live, monkeypatch, capsys):
    with pytest.raises(InputError, match="diverged"):
        train(live.root, support.shop(seed=1), params={"then": "diverge"})
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setenv("STOP", "1")
        train(live.root, support.shop(seed=2))
    assert train(live.root).live and train(live.root).live
    assert "Deleted version 1 and run 1 of m, because gate.keep is 1." in capsys.readouterr().err
    assert files.numbered(live.runs("m")) == [2, 3, 4, 5]
    assert sorted(path.name for path in live.root.glob("references/m/*")) == ["2.npz", "3.npz"]
    for run in Run.all(live, "m")[:2]:
        assert run.has_checkpoint and run.data.is_dir() and any(run.logs.iterdir())
    assert train(live.root, support.shop(seed=2)).resumed_from_step > 0


def test_damaged_files_of_one_run_stop_no_other(live):
    run = Run.latest(live, "m")
    for path in (*run.path.glob("*.json*"), run.predictions):
        path.write_bytes(b"")
    with pytest.raises(TfleetError, match=r"result\.json is missing or damaged\. No version is affected"):
        FinishedRun.find(live, "m")
    assert train(live.root).version == 2
    assert FinishedRun.find(live, "m").result.version == 2


def test_an_unfinished_run_does_again_what_is_damaged(live):
    run = Run.latest(live, "m")
    (run.path / "result.json").unlink()
    shutil.rmtree(live.root / "models")
    for path in live.root.glob("*.config"):
        path.unlink()
    for path in (run.expected, run.path / "outcome.json", run.path / "judged.json", *run.code.glob("*.py")):
        path.write_bytes(b"\0")
    result = train(live.root)
    assert (Path(result.run), result.live) == (run.path, True)


def test_a_damaged_record_hides_no_version(live, capsys):
    assert train(live.root).live
    (live.version("m", 2) / "version.json").write_bytes(b"")
    assert states(live, "m") == {1: "replaced", 2: "damaged"}
    show_versions(list_versions(live, "m"), as_json=False)
    assert "damaged  It is live. " in capsys.readouterr().out


def test_two_files_do_not_share_a_default_name(store, tmp_path):
    for name in ("sales.north.csv", "sales.south.csv"):
        support.shop().to_csv(tmp_path / name, index=False)
    support.shop().to_parquet(tmp_path / "sales.north.parquet")
    assert train(store, tmp_path / "sales.north.csv", None).name == "sales"
    with pytest.raises(InputError, match=r"the model of sales\.north\.csv has"):
        train(store, tmp_path / "sales.south.csv", None)
    assert train(store, tmp_path / "sales.north.parquet", None).version == 2
