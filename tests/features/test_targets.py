"""Several labels for a row, and a class for each token or pixel: trained, scored, gated, served and drawn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import metrics

import tfleet
from tests import support
from tfleet.client.evaluate_file import evaluate_file
from tfleet.client.stored import StoredModel
from tfleet.data import labelled
from tfleet.data.dataset import Dataset
from tfleet.job.data import DataSpec
from tfleet.runtime.artifact import Artifact
from tfleet.store import Store
from tfleet.store.run import Run

random = np.random.default_rng(0)
X = random.normal(size=(400, 4)).astype("float32")
LABELS = (X[:, :3] > 0.2).astype(int)
TOKENS = random.integers(1, 12, (200, 6)) * (np.arange(6) < random.integers(2, 7, (200, 1)))
LAST = {"data.split": "last", "data.test": 0.25, "data.validation": 0}


def with_logits(task):
    import keras

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    model.compile(keras.optimizers.Adam(0.1), keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def tagger(task):
    import keras

    layers = [keras.layers.Embedding(12, 8, mask_zero=True), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((6,), dtype="int32"), *layers])
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    return model


def assert_weights_of_fit(result, build, x, y):
    import keras

    keras.utils.set_random_seed(0)
    model = build(None)
    model.fit(x, y, epochs=5, shuffle=False, verbose=0)
    for ours, theirs in zip(
        support.final_state(result.run)[: len(model.weights)], model.get_weights(), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def assert_evaluate_agrees(result, store, path):
    """On the training file, `evaluate` leaves exactly the test rows."""
    place, name = Store.at(store), result.name
    found = evaluate_file(StoredModel(place, name, 1), Artifact.of(place, name, 1), DataSpec(path=path))
    assert found["metrics"] == pytest.approx(result.metrics, rel=1e-4)


def page(result):
    return Path(result.run, "report.html").read_text()


@pytest.mark.parametrize("workers", [1, 3])
def test_a_multi_hot_array_with_logits(workers, store):
    settings = LAST | {"data.classes": ["red", "big", "old"]}
    result = tfleet.train(
        (X, LABELS),
        model=f"{__file__}:with_logits",
        store=store,
        epochs=5,
        shuffle=False,
        workers=workers,
        settings=settings,
    )
    assert_weights_of_fit(result, with_logits, X[:300], LABELS[:300])
    answers = result.predict(X[300:])
    called = answers["probabilities"] > 0.5
    assert answers["prediction"].tolist() == [
        "|".join(np.array(["red", "big", "old"])[row]) for row in called
    ]
    assert result.live
    assert result.metrics["f1"] == pytest.approx(metrics.f1_score(LABELS[300:], called, average="micro"))
    assert result.metrics["accuracy"] == pytest.approx(metrics.accuracy_score(LABELS[300:], called))
    assert result.metrics["f1"] > 0.9
    assert "<th>times</th>" in page(result)


def test_tags_in_one_cell_and_the_gate(store, tmp_path):
    tags = ["; ".join(np.array(["Red", "big", "old"])[row > 0]) or "plain" for row in LABELS]
    table = pd.DataFrame(X).add_prefix("x").assign(shop=["a", "b"] * 200, tags=tags)
    result = tfleet.train(table, "tags", store=store, epochs=15)
    answers = result.predict(pd.DataFrame({"x0": [2], "x1": [2], "x2": [-2], "x3": [0], "shop": ["new"]}))
    assert (answers.prediction[0], answers.probability_old[0] < 0.3) == ("big;Red", True)
    table.to_csv(tmp_path / "tags.csv", index=False)
    assert_evaluate_agrees(result, store, tmp_path / "tags.csv")
    broken = tfleet.train(table.assign(tags=random.permutation(tags)), "tags", store=store, epochs=2)
    assert (result.live, broken.live) == (True, False)


def test_classes_with_commas_in_their_names_are_no_tags(tmp_path):
    from tfleet.data.cache import prepare

    pd.DataFrame({"x": X[:, 0], "y": ["Paris, FR", "Lyon, FR", "Rome, IT", "Oslo"] * 100}).to_csv(
        tmp_path / "d.csv"
    )
    assert (
        prepare(DataSpec(path=tmp_path / "d.csv", target="y"), tmp_path).schema.targets[0].kind
        == "classification"
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_a_class_for_each_token_is_not_scored_on_padding(workers, store):
    classes = TOKENS % 3
    result = tfleet.train(
        (TOKENS, classes),
        model=f"{__file__}:tagger",
        store=store,
        epochs=5,
        shuffle=False,
        workers=workers,
        settings=LAST,
    )
    assert_weights_of_fit(result, tagger, TOKENS[:150], classes[:150])
    real = TOKENS[150:] > 0
    np.testing.assert_array_equal(result.predict(TOKENS[150:])["prediction"][real], classes[150:][real])
    assert (result.live, result.metrics["accuracy"], result.metrics["iou"]) == (True, 1, 1)


def test_the_default_model_tags_tokens_and_ignores_marked_positions(store):
    result = tfleet.train((TOKENS, np.where(TOKENS % 4 == 3, -100, TOKENS % 4)), store=store, epochs=8)
    assert result.live
    assert result.metrics["accuracy"] > 0.95


def test_a_folder_of_images_beside_a_folder_of_masks(tmp_path, store):
    truth = np.zeros((80, 21, 21), np.uint8)
    for folder in ("images", "masks"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    for number, (top, left) in enumerate(random.integers(0, 13, (80, 2))):
        truth[number, top : top + 8, left : left + 8] = 1
        photo = random.integers(0, 100, (21, 21, 3), np.uint8) + 120 * truth[number, ..., None]
        Image.fromarray(photo).save(tmp_path / f"set/images/{number:02}.png")
        Image.fromarray(255 * truth[number]).resize((42, 42), Image.NEAREST).save(
            tmp_path / f"set/masks/{number:02}_mask.png"
        )
    result = tfleet.train(tmp_path / "set", store=store, epochs=12, settings=LAST)
    found = result.predict(sorted((tmp_path / "set/images").iterdir())[60:])["prediction"]
    assert result.metrics["iou"] == pytest.approx(
        metrics.jaccard_score(truth[60:].ravel(), found.ravel(), average="macro")
    )
    assert (result.live, result.metrics["iou"] > 0.85) == (True, True)
    assert "<th>255</th>" in page(result)
    assert_evaluate_agrees(result, store, tmp_path / "set")
    (batch,) = labelled.requests(DataSpec(path=tmp_path / "set"), Dataset(Run(Path(result.run)).data).schema)
    np.testing.assert_array_equal(batch.targets[0], truth)
