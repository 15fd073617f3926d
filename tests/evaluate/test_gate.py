"""Only a version that is good enough goes live."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tfleet
from tests import support
from tfleet.store import Store, rollout


def linear(task):
    import keras

    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(task.params.get("rate", 0.05)), "mse")
    return model


def train(store, data=None, *, promote=True, seed=0, **settings):
    data = support.shop() if data is None else data
    settings = {"data.drop": ["tier", "member"]} | settings
    options = {"epochs": 15, "seed": seed, "promote": promote, "settings": settings}
    return tfleet.train(data, "spend", model=f"{__file__}:linear", store=store, **options)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return train(tmp_path_factory.mktemp("gate") / "store")


@pytest.fixture
def live(first, store):
    return shutil.copytree(Path(first.export).parents[2], store)


def test_a_first_version_must_beat_a_constant(first, store):
    assert first.live
    untrained = train(store, params={"rate": 0.0})
    assert (untrained.version, untrained.live, untrained.gate["against"]) == (1, False, "constant")
    assert untrained.gate["score"] > untrained.gate["against_score"]


def test_a_version_records_how_it_was_made(first):
    record = json.loads(Path(first.export, "version.json").read_text())
    assert record["metrics"] == first.metrics
    assert record["job"]["train"]["epochs"] == 15
    assert {"tensorflow", "keras"} <= record["libraries"].keys()
    assert Path(first.export, "code/test_gate.py").read_bytes() == Path(__file__).read_bytes()
    assert Path(first.export).parents[2].joinpath("data", record["data"]).is_dir()


def test_noise_passes_but_a_worse_version_needs_the_jobs_own_threshold(live):
    waiting = train(live, seed=1, promote=False)
    assert (waiting.gate["passed"], waiting.live) == (True, False)
    worse = train(live, params={"rate": 0.005})
    assert (worse.gate["passed"], worse.gate["against"]) == (False, "version 1")
    assert rollout.live(Store.at(live), "model") == 1
    assert train(live, params={"rate": 0.005}, **{"gate.tolerance": 5}).live


def test_a_signature_that_would_break_clients_is_refused(live):
    result = train(live, support.shop().rename(columns={"plan": "contract"}))
    assert not result.live
    assert "the input 'contract' is new; the input 'plan' is gone" in result.gate["reason"]


def test_the_live_version_is_not_scored_on_rows_that_it_trained_on(first, live):
    # The last 200 rows: 100 that version 1 knew, of which it held out a fifth or so, and 100 new ones.
    grown = pd.concat([support.shop(), support.shop(100, seed=1)])
    result = train(live, grown, **{"data.split": "last", "data.test": 0.4})
    assert result.gate["against"] == "version 1"
    assert 105 < result.gate["rows"] < 140


def test_without_test_rows_only_verification_counts(store):
    result = train(store, params={"rate": 0.0}, **{"data.test": 0})
    assert (result.live, result.metrics) == (True, {})
