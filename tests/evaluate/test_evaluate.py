"""`tfleet evaluate` gives the metrics that scikit-learn does, on the rows that a version never saw."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests import support
from tests.formats.test_formats import unpack
from tests.serve import servers
from tfleet.client.evaluate_file import evaluate_file
from tfleet.client.stored import StoredModel
from tfleet.errors import InputError
from tfleet.job.data import DataSpec
from tfleet.runtime.artifact import Artifact
from tfleet.store import Store


def evaluate(store, name, file, *, known=True, **fields):
    artifact = Artifact.of(store, name, 1) if known else None
    return evaluate_file(StoredModel(store, name, 1), artifact, DataSpec(path=file, **fields))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return unpack("0.2.0", tmp_path_factory.mktemp("released"))[0]


@pytest.mark.parametrize(
    ("name", "file"),
    [("table", "shop.csv"), ("images", "photos"), ("arrays", "arrays.npz"), ("autoencoder", "arrays.npz")],
)
def test_on_its_own_data_a_released_version_gets_its_test_metrics(released, name, file):
    found = evaluate(released, name, released.root.parent / file)
    assert found["metrics"] == pytest.approx(Artifact.of(released, name, 1).metrics, rel=1e-4)
    assert found["trained_on"] > 2 * found["rows"]


@pytest.mark.parametrize(
    ("name", "file", "target"), [("images", "photos", "label"), ("arrays", "arrays.npz", "y")]
)
def test_a_model_alone_is_scored_on_every_row(released, name, file, target):
    known = evaluate(released, name, released.root.parent / file)
    found = evaluate(released, name, released.root.parent / file, known=False, target=target)
    assert (found["rows"], found["trained_on"]) == (known["rows"] + known["trained_on"], None)
    assert found["metrics"].get("r2", found["metrics"].get("accuracy")) > 0.8


def test_a_file_that_cannot_be_scored_is_explained(trained, tmp_path):
    store, rows = Store.at(Path(trained.export).parents[2]), support.shop()
    rows.drop(columns="spend").to_csv(tmp_path / "bare.csv", index=False)
    with pytest.raises(InputError, match="no column 'spend'"):
        evaluate(store, "shop", tmp_path / "bare.csv")
    refused = 0
    for place in range(8):
        rows[place : place + 1].to_csv(tmp_path / "one.csv", index=False)
        try:
            assert evaluate(store, "shop", tmp_path / "one.csv")["rows"] == 1
        except InputError as error:
            refused += "trained on all 1 rows" in str(error)
    assert refused > 3


def test_the_command_agrees_with_scikit_learn_locally_and_through_a_server(trained, tmp_path):
    store, new = Path(trained.export).parents[2], support.shop(9000, seed=3)
    truth, predicted = new.spend, trained.predict(new)["prediction"]
    expected = {
        "r2": metrics.r2_score(truth, predicted),
        "rmse": np.sqrt(metrics.mean_squared_error(truth, predicted)),
        "mae": metrics.mean_absolute_error(truth, predicted),
    }
    new.to_parquet(tmp_path / "new.parquet")
    pd.concat([support.shop(), new]).to_csv(tmp_path / "all.csv", index=False)

    def run(file, *options):
        done = support.cli("evaluate", "shop", tmp_path / file, "--json", *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    local = run("all.csv", "--store", store)
    assert (local["rows"], local["trained_on"]) == (9000 + trained.gate["rows"], 400 - trained.gate["rows"])
    with servers.embedded(store) as server:
        remote = run("all.csv", "--store", store, "--server", server.grpc)
        alone = run("new.parquet", "--store", tmp_path / "none", "--server", server.grpc, "--target", "spend")
    assert remote == local | {"metrics": pytest.approx(local["metrics"], rel=1e-5)}
    assert (alone["metrics"], alone["trained_on"]) == (pytest.approx(expected, rel=1e-4), None)
