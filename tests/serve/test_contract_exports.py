"""Every kind of export that tfleet trains, on both servers, and the examples."""

import base64
import io
import json
import math
import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tfleet
from tests import support
from tests.serve import servers
from tfleet.client import Client
from tfleet.client.batch_predict import predict_file as batch
from tfleet.client.remote import RemoteModel
from tfleet.errors import InputError
from tfleet.store import Store, rollout

EXAMPLES = support.ROOT / "serving/examples"

CUSTOM_MODEL = """
import keras

@keras.saving.register_keras_serializable()
class Gate(keras.layers.Layer):
    def build(self, shape):
        self.strength = self.add_weight(shape=(shape[-1],), initializer="ones")

    def call(self, x):
        return x * keras.ops.sigmoid(self.strength * x)

def build(task):
    inputs = {name: keras.Input(one.shape, dtype=one.dtype, name=name) for name, one in task.inputs.items()}
    words = keras.layers.Flatten()(keras.layers.Embedding(5, 2)(inputs["words"]))
    x = keras.layers.BatchNormalization()(Gate()(keras.layers.Concatenate()([inputs["signal"], words])))
    model = keras.Model(inputs, keras.layers.Dense(task.units)(keras.layers.Dropout(0.5)(x)))
    model.compile("adam", "mse", jit_compile=True)
    return model

def autoencoder(task):
    layers = [keras.layers.Conv2D(2, 2, 2, name="encoder"), keras.layers.Conv2DTranspose(3, 2, 2)]
    model = keras.Sequential([keras.Input(task.input_shape), *layers])
    model.compile("adam", "mse")
    return model
"""

random = np.random.default_rng(0)
PIXELS = random.integers(0, 256, (60, 8, 8, 3), np.uint8)
ARRAYS = {"signal": random.normal(size=(60, 3)).astype("float32"), "words": random.integers(0, 5, (60, 4))}
SHOP = support.shop(120).drop(columns=["spend", "member"])
SHOP["joined"] = pd.date_range("2020-01-01", periods=len(SHOP), freq="5D").strftime("%Y-%m-%d")
SAMPLES = {"table": SHOP[:20], "images": PIXELS[:5], "autoencoder": PIXELS[:5], "custom": ARRAYS}


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """A store with a model of each kind. Their quality does not matter here, so the gate is overruled."""
    folder = tmp_path_factory.mktemp("exports")
    (folder / "custom.py").write_text(CUSTOM_MODEL)
    np.savez(folder / "pixels.npz", x=PIXELS)
    jobs = {
        "table": {"data": SHOP, "target": "tier"},
        "houses": {"data": EXAMPLES / "houses.csv", "target": "price"},
        "images": {"data": (PIXELS, np.array(["cat", "dog"])[np.arange(60) % 2])},
        "autoencoder": {
            "data": folder / "pixels.npz",
            "model": f"{folder}/custom.py:autoencoder",
            "settings": {"data.task": "autoencoder"},
        },
        "custom": {"data": (ARRAYS, ARRAYS["signal"].sum(axis=1)), "model": f"{folder}/custom.py:build"},
    }
    store = Store.at(folder / "store")
    for name, job in jobs.items():
        result = tfleet.train(**job, name=name, store=store.root, epochs=1, xla=name == "custom")
        rollout.promote(store, name, result.version)
    return store.root


@pytest.fixture(scope="module", params=["embedded", "real"])
def server(request):
    if request.param == "real" and not servers.REAL_SERVER:
        pytest.skip("TF_MODEL_SERVER does not name a tensorflow_model_server")
    with getattr(servers, request.param)(request.getfixturevalue("exports")) as server:
        yield server


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        values = np.asarray(expected[name])
        if values.dtype == object:
            assert list(found[name]) == list(values)
        else:
            np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("name", SAMPLES)
def test_served_answers_are_those_of_the_proven_export(server, exports, name):
    with Client(name, server.grpc) as served, Client(name, store=exports) as stored:
        assert_same(served.predict(SAMPLES[name]), stored.predict(SAMPLES[name]))


def test_rest_takes_gaps_unseen_categories_and_any_column_name(server):
    row = {"Größe": math.nan, "age in years": 40, "city": "Atlantis", "plan": "", "joined": "2021-02-03"}
    status, reply = server.predict("table", instances=[row])
    assert status == 200, reply
    with Client("table", server.grpc) as client:
        expected = client.predict(row | {"Größe": None, "plan": None, "joined": pd.Timestamp(2021, 2, 3)})
    assert_same({name: [reply["predictions"][0][name]] for name in expected}, expected)


@pytest.mark.parametrize("name", ["images", "autoencoder"])
def test_files_bytes_base64_and_pixels_give_one_answer(server, tmp_path, name):
    (path := tmp_path / "a.png").write_bytes(png(PIXELS[0]))
    with Client(name, server.grpc) as client:
        expected = client.predict(PIXELS[:1])
        for form in (path, [str(path)], path.read_bytes(), {"image": [path]}, PIXELS[:1].reshape(1, -1)):
            assert_same(client.predict(form), expected)
        with pytest.raises(InputError, match="between 0 and 1"):
            client.predict(PIXELS / 255)
    _, reply = server.predict(name, inputs=[{"b64": base64.b64encode(path.read_bytes()).decode()}])
    assert_same(dict(sorted(reply["outputs"].items())), expected)


@pytest.mark.parametrize(
    ("name", "signature", "feeds"),
    [
        ("houses", "", {"area": [[1.0], [2.0]], "town": ["a", "b"]}),
        ("houses", "", {"area": [[1.0], [2.0]], "town": [["a"], ["b"]]}),
        ("houses", "", {"area": [1.0, 2.0], "town": ["a"]}),
        ("houses", "", {"area": 1.0, "town": "a"}),
        ("houses", "", {"area": [1.0, 2.0], "town": [["a", "b"]]}),
        ("houses", "", {"area": [1.0], "town": "a"}),
        ("images", "", {"image": ["not an image"]}),
        ("images", "pixels", {"pixels": np.ones((1, 8, 8, 1))}),
        ("images", "pixels", {"pixels": np.ones((8, 8, 3))}),
        ("autoencoder", "pixels", {"pixels": np.ones((1, 16, 4, 3))}),
        ("custom", "", {"signal": np.ones((2, 3)), "words": np.ones((1, 4), int)}),
        ("custom", "", {"signal": np.ones((1, 1)), "words": np.ones((1, 4), int)}),
    ],
)
def test_a_misshapen_input_is_an_error_and_never_an_answer(server, name, signature, feeds):
    inputs = {key: np.asarray(values).tolist() for key, values in feeds.items()}
    status, reply = server.predict(name, signature_name=signature, inputs=inputs)
    assert status == 400, reply


def test_no_rows_give_no_answers(server):
    for name, nothing in [("table", SHOP[:0]), ("images", PIXELS[:0]), ("images", [])]:
        with Client(name, server.grpc) as client:
            assert len(client.predict(nothing)["prediction"]) == 0


def predict_file(server, name, path, **options):
    with closing(RemoteModel(name, server.grpc)) as model:
        batch.predict_file(model, path, out := path.with_name("out.csv"), **options)
    return pd.read_csv(out)


def test_predict_says_when_a_column_is_mostly_unseen(server, tmp_path, caplog):
    (path := tmp_path / "new.csv").write_text("area,town\n70,LEEDS\n80,\n90,Atlantis\n")
    predict_file(server, "houses", path)
    assert not caplog.messages
    path.write_text("area,town\n70,1\n80,\n90,2\n60,York\n")
    assert len(predict_file(server, "houses", path)) == 4
    assert "'town': 2 of 3 values, such as '1'" in caplog.text


def test_predict_on_a_folder_of_images(server, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    paths = [folder / f"{number:03}.png" for number in range(100)]
    for number, path in enumerate(paths):
        path.write_bytes(png(PIXELS[number % 60]))
    (folder / ".DS_Store").touch()
    written = predict_file(server, "autoencoder", folder)
    with Client("autoencoder", server.grpc) as client:
        errors = client.predict(PIXELS[np.arange(100) % 60])["error"]
    assert_same(written, {"file": np.array(list(map(str, paths)), object), "error": errors})
    paths[70].write_text("not an image")
    with pytest.raises(InputError, match=r"070\.png: .*JPEG or PNG"):
        predict_file(server, "autoencoder", folder)


def test_predict_on_arrays_and_on_a_table_of_pixels(server, tmp_path):
    with Client("custom", server.grpc) as custom, Client("images", server.grpc) as images:
        sums, cats = custom.predict(ARRAYS)["prediction"], images.predict(PIXELS)["probabilities"][:, 0]
    np.savez(path := tmp_path / "new.npz", id=np.arange(60) + 100, **ARRAYS)
    assert_same(
        predict_file(server, "custom", path), {"row": range(60), "id": range(100, 160), "prediction": sums}
    )

    np.savez(path, x_train=PIXELS[:1], x_test=PIXELS)
    with pytest.raises(InputError, match="--array"):
        predict_file(server, "images", path)
    written = predict_file(server, "images", path, arrays=["x_test"], all_outputs=True)
    np.testing.assert_allclose(written["probability_cat"], cats, atol=1e-5)

    pd.DataFrame(PIXELS.reshape(60, -1)).add_prefix("pixel").to_csv(
        path := tmp_path / "new.csv", index_label="id"
    )
    written = predict_file(server, "images", path, all_outputs=True)
    np.testing.assert_allclose(written["probability_cat"], cats, atol=1e-5)


@pytest.mark.parametrize(
    "example", ["stock_client.py", "tfleet_client.py", "curl.sh", "grpcurl.sh", "node_client.js"]
)
def test_the_examples(server, example, monkeypatch, capfd):
    program = example.removesuffix(".sh") if example.endswith(".sh") else None
    if program and not shutil.which(program):
        pytest.skip(f"{program} is missing")
    address = server.rest.removeprefix("http://") if program == "curl" else server.grpc
    if example.endswith(".js"):
        if not shutil.which("node") or "NODE_PATH" not in os.environ:
            pytest.skip(
                "node is missing, or NODE_PATH names no folder with @grpc/grpc-js and @grpc/proto-loader"
            )
        reply = json.loads(subprocess.check_output(["node", EXAMPLES / example, address]))
    elif program:
        reply = json.loads(subprocess.check_output(["sh", EXAMPLES / example, address]))
        reply = reply["predictions"] if program == "curl" else reply["outputs"]["prediction"]["floatVal"]
    else:
        monkeypatch.setattr(sys, "argv", [example, address])
        runpy.run_path(str(EXAMPLES / example))
        reply = json.loads(capfd.readouterr().out)
    with Client("houses", server.grpc) as client:
        expected = client.predict({"area": [72, None], "town": ["Leeds", None]})["prediction"]
    np.testing.assert_allclose(reply, expected, rtol=1e-5)


def test_the_manuals_python_examples(server):
    page = (support.ROOT / "docs/serving.md").read_text().replace("localhost:8500", server.grpc)
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})
