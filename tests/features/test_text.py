"""Columns of text: inferred, trained on, and answered alike by every route."""

import os
import signal
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfleet
from tests import support
from tests.serve import servers
from tfleet.client.batch_predict.predict_file import predict_file
from tfleet.client.remote import RemoteModel
from tfleet.data.cache import prepare
from tfleet.errors import InputError, Interrupted
from tfleet.features.text import Text
from tfleet.job.data import DataSpec

FILLER = ["the", "room", "was", "and", "our", "stay", "très", "staff", "food", "view", "so", "quite", "bed"]
MOODS = [["awful", "dirty", "糟糕"], ["lovely", "superb", "很棒"]]


def reviews(rows=600, seed=0):
    random = np.random.default_rng(seed)
    liked, nights = random.integers(0, 2, rows), random.normal(5, 1, rows).round(2)
    texts = [
        " ".join(random.permutation([*random.choice(FILLER, 7), random.choice(MOODS[each])]))
        for each in liked
    ]
    return pd.DataFrame(
        {"comment": texts, "nights": nights, "liked": np.where(liked, "yes", "no"), "tip": nights + 2 * liked}
    )


def kinds(table, tmp_path, target, **options):
    table.to_csv(tmp_path / "t.csv", index=False)
    data = prepare(DataSpec(path=tmp_path / "t.csv", target=target), tmp_path / "cache", **options)
    return {column.name: column.kind for column in data.schema.columns}


def test_sentences_in_any_script_are_text_and_names_are_not(tmp_path):
    random = np.random.default_rng(0)
    table = reviews(200).assign(
        chinese=["".join(map(chr, random.integers(0x4E00, 0x5000, 15))) for _ in range(200)],
        guest=[f"Smith{n}, Mrs. Ann Lee" for n in range(200)],
        scores=[" ".join(map(str, random.integers(0, 99, 9))) for _ in range(200)],
        plan=random.choice(["a room with a view of the sea", "a room at the back of the house"], 200),
    )
    found = kinds(table.drop(columns="tip"), tmp_path, "liked")
    assert found == {"comment": "text", "chinese": "text", "nights": "number", "plan": "category"}


def test_a_users_model_gets_text_only_if_it_asks_or_has_nothing_else(tmp_path):
    assert kinds(reviews()[["comment", "nights", "tip"]], tmp_path, "tip", any_input=False) == {
        "nights": "number"
    }
    assert kinds(reviews()[["comment", "tip"]], tmp_path, "tip", any_input=False) == {"comment": "text"}


def test_retraining_does_not_add_text_that_the_live_versions_clients_do_not_send(tmp_path):
    reviews()[["comment", "nights", "tip"]].to_csv(tmp_path / "t.csv", index=False)
    spec = DataSpec(path=tmp_path / "t.csv", target="tip")
    live = prepare(spec, tmp_path / "cache", any_input=False)
    again = prepare(spec, tmp_path / "cache", live.schema)
    assert [column.name for column in again.schema.columns] == ["nights"]
    np.testing.assert_array_equal(again.indices("test"), live.indices("test"))


@settings(max_examples=60)
@given(st.lists(st.text(max_size=12), max_size=4))
def test_training_and_the_export_give_a_model_the_same_strings(texts):
    import tensorflow as tf

    column = Text(name="t", max_bytes=16)
    prepared = column.prepare(pa.array(texts, pa.string()))[:, None]
    read = Text.reader([column], "").read([tf.constant([text.encode() for text in texts], tf.string)])
    np.testing.assert_array_equal(read, prepared)
    for text, seen in zip(texts, Text.encode([column], read).values.numpy(), strict=True):
        kept = text.encode()[:16].replace(b"\0", b"").decode(errors="ignore").encode().strip()
        assert seen == kept or (not seen and pd.read_csv(pa.BufferReader(b"t\n" + kept)).t.isna().all())


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    reviews().to_csv(folder / "reviews.csv", index=False)
    return tfleet.train(folder / "reviews.csv", ["tip", "liked"], store=folder / "store", epochs=12), folder


def test_the_default_model_learns_from_text_and_numbers_together(mixed):
    result, _ = mixed
    assert result.metrics["r2_tip"] > 0.9  # either column alone explains half
    assert result.metrics["accuracy_liked"] > 0.97
    assert "raw strings" in Path(result.run, "report.html").read_text()


def test_every_route_gives_a_text_the_same_answer(mixed, tmp_path):
    texts = [
        "a lovely bed",
        " A  LOVELY\nbed ",
        "房间很棒",
        "房间糟糕",
        "",
        "NA",
        "superb " + "é" * 9000,
        '=1,"x"',
    ]
    table = pd.DataFrame({"comment": texts, "nights": 5.0})
    table.to_csv(tmp_path / "in.csv", index=False)
    with (
        servers.embedded(mixed[1] / "store") as server,
        tfleet.Client("reviews", server.grpc) as client,
        closing(RemoteModel("reviews", server.grpc)) as model,
    ):
        tips = client.predict(pd.read_csv(tmp_path / "in.csv")).prediction_tip.to_numpy()
        alone = [server.predict("reviews", instances=[row])[1] for row in table.to_dict("records")]
        predict_file(model, tmp_path / "in.csv", tmp_path / "out.csv")
        none = model.run("serving_default", {"comment": np.array([], object), "nights": np.zeros(0, "f4")})
    np.testing.assert_allclose([each["predictions"][0]["prediction_tip"] for each in alone], tips, rtol=1e-5)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").prediction_tip, tips, rtol=1e-5)
    np.testing.assert_allclose(tips[[0, 4]], tips[[1, 5]], rtol=1e-5)
    assert tips[2] > tips[3] + 0.2
    assert none.outputs["prediction_tip"].shape == (0,)


def test_two_workers_train_the_model_that_one_does(store):
    table, options = reviews(300)[["comment", "liked"]], {"store": store, "epochs": 2}
    one, two = (tfleet.train(table, "liked", name=f"m{n}", workers=n, **options) for n in (1, 2))
    assert two.metrics["accuracy"] > 0.95
    assert two.metrics["brier"] == pytest.approx(one.metrics["brier"], rel=0.02)


def vectorized(task):
    import keras

    words = keras.layers.TextVectorization(output_mode="multi_hot")
    words.adapt(task.sample())
    model = keras.Sequential([keras.Input((), dtype="string"), words, keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    return model


def test_a_users_model_takes_raw_strings(store):
    table = reviews(300)[["comment", "liked"]]
    result = tfleet.train(table, "liked", model=vectorized, name="own", store=store, epochs=5)
    assert result.metrics["accuracy"] > 0.97


def test_the_default_autoencoder_refuses_text(store):
    with pytest.raises(InputError, match="not text"):
        tfleet.train(reviews(100)[["comment"]], name="a", store=store, settings={"data.task": "autoencoder"})


def stoppable(task):
    import keras

    from tfleet.model import defaults

    def stop(batch, logs):
        if "STOP" in os.environ:
            time.sleep(0.3)  # so that there is a sync point after every step
            if batch == 2:
                os.kill(os.getpid(), signal.SIGTERM)

    return defaults.build(task)[0], [keras.callbacks.LambdaCallback(on_train_batch_end=stop)]


def test_a_run_on_text_resumes_to_the_same_bits(store, tmp_path, monkeypatch):
    def train(place):
        table = reviews(300)[["comment", "liked"]]
        return tfleet.train(table, "liked", model=stoppable, name="m", store=place, epochs=2)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setenv("STOP", "1")
        train(store)
    resumed, calm = train(store), train(tmp_path / "calm")
    assert 0 < resumed.resumed_from_step < resumed.steps
    np.testing.assert_equal(*(support.final_state(result.run) for result in (resumed, calm)))
