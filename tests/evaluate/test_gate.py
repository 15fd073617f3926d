"""Only a version that is good enough goes live."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfleet
from tests import support
from tfleet.data.dataset import Dataset
from tfleet.errors import InputError
from tfleet.runtime.artifact import Artifact
from tfleet.store import Store, rollout
from tfleet.store.listing import states
from tfleet.store.run import Run


def linear(task):
    import keras

    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(task.params.get("rate", 0.05)), "mse")
    return model


def train(store, data=None, *, promote=True, seed=0, **settings):
    data = support.shop() if data is None else data
    settings = {"data.drop": ["tier", "member"]} | settings
    options = {"epochs": 15, "xla": False, "seed": seed, "promote": promote, "settings": settings}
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


@pytest.mark.parametrize("kept_rows", [True, False], ids=["reference rows", "released store"])
@pytest.mark.parametrize(
    "broken",
    [lambda y: y.sample(frac=1, random_state=0).to_numpy(), lambda y: 100 * y, lambda y: 2000 - y],
    ids=["shuffled", "cents", "flipped"],
)
def test_a_target_whose_meaning_changed_is_held(live, broken, kept_rows):
    if not kept_rows:
        shutil.rmtree(live / "references")
    result = train(live, support.shop().assign(spend=broken(support.shop().spend)))
    assert (result.live, result.gate["held"]) == (False, True), result.gate
    assert "meaning seems to have changed" in result.gate["reason"]
    assert states(Store.at(live), "model") == {1: "live", 2: "held"}


def test_mild_drift_passes_also_when_the_reference_rows_are_damaged(live):
    drifted = support.shop(seed=1).assign(spend=lambda rows: rows.spend * 1.03)
    assert train(live, drifted, promote=False).gate["passed"]
    (live / "references/model/1.npz").write_bytes(b"")
    result = train(live, drifted)
    assert result.live
    assert "1.npz is damaged, so the two versions' answers were compared" in result.gate["reason"]


def test_reference_rows_are_held_out_and_lie_outside_models(first):
    store = Store.at(Path(first.export).parents[2])
    version = Artifact.of(store, "model", 1)
    rows = version.references
    tested = ~version.trained_on(rows.keys)
    data = Dataset(Run(Path(first.run)).data)
    assert (tested.sum(), (~tested).sum()) == (data.rows("test"), data.rows("validation"))
    with tfleet.Client("model", store=store.root) as client:
        errors = client.predict(rows.feeds)["prediction"] - rows.targets[0]
    assert np.sqrt(np.mean(errors[tested] ** 2)) == pytest.approx(first.metrics["rmse"], rel=1e-4)
    assert not list(store.model("model").rglob("*.npz"))


@pytest.mark.parametrize("kept_rows", [True, False], ids=["reference rows", "released store"])
def test_a_version_that_had_no_test_rows_is_still_the_one_to_beat(store, kept_rows):
    train(store, **{"data.test": 0})
    if not kept_rows:
        shutil.rmtree(store / "references")
    hurried = train(store, params={"rate": 0.005})
    assert (hurried.live, hurried.gate["against"]) == (False, "version 1")
    assert hurried.metrics["r2"] > 0.3
    assert train(store, seed=1).live


def test_a_few_wild_targets_do_not_make_a_constant_easy_to_beat(store, tmp_path):
    support.shop(seed=1).to_csv(tmp_path / "test.csv", index=False)
    rows = support.shop()
    rows.loc[rows.plan == "plus", "spend"] += 2000  # the model learns this, and the test rows lack it
    result = train(store, rows, **{"data.test": str(tmp_path / "test.csv")})
    assert (result.live, result.gate["against"]) == (False, "constant")


def test_small_steps_down_do_not_add_up(live):
    def tilted(amount):
        rows = support.shop()
        rows["spend"] += amount * np.where(rows.plan == "plus", 1, -1)
        return train(live, rows, **{"data.test": str(test), "gate.tolerance": 0.1, "gate.keep": 1})

    support.shop(seed=1).to_csv(test := live / "test.csv", index=False)
    error = tilted(0).metrics["rmse"]
    results = [tilted(error * np.sqrt(1.07 ** (2 * step) - 1)) for step in (1, 2, 3, 4)]
    assert [result.live for result in results[:2]] == [True, True]
    refused = next(result for result in results if not result.live)
    assert "each a little worse" in refused.gate["reason"]
    assert "within gate.tolerance" in results[0].gate["reason"]


def test_a_version_that_starts_from_another_has_seen_its_rows_too(live):
    result = train(live, support.shop(seed=1), **{"train.start_from": "live"})
    first, second = (Artifact.of(Store.at(live), "model", number) for number in (1, result.version))
    assert second.trained_on(first.seen).all() and len(second.seen) > 1.8 * len(first.seen)


def test_the_job_can_set_floors(live):
    result = train(live, **{"gate.require": {"rmse": 1000, "r2": 0.999}})
    assert not result.live
    assert "gate.require asks for at least 0.999" in result.gate["reason"]
    assert train(live, **{"gate.require": {"rmse": 1000, "r2": 0.5}}).live
    with pytest.raises(InputError, match=r"names recall\. Expected some of: r2, rmse, mae"):
        train(live, **{"gate.require": {"recall": 0.8}})
    with pytest.raises(InputError, match="needs test rows"):
        train(live, **{"gate.require": {"r2": 0.5}, "data.test": 0})


def test_a_damaged_live_version_lets_nothing_through_unjudged(live):
    (live / "models/model/1/seen.npy").write_bytes(b"")
    held = train(live, seed=1)
    assert (held.live, held.gate["held"]) == (False, True)
    assert "whose seen.npy is damaged" in held.gate["reason"]
    rollout.promote(Store.at(live), "model", 2)
    assert train(live, seed=1).live
    (live / "models/model/3/schema.json").write_bytes(b"")
    worse = train(live, params={"rate": 0.005})
    assert (worse.live, worse.gate["against"]) == (False, "version 2")


def test_without_test_rows_only_verification_counts(store):
    result = train(store, params={"rate": 0.0}, **{"data.test": 0})
    assert (result.live, result.metrics) == (True, {})
