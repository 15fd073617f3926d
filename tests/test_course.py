"""The jobs in trainers/ and the data in datasets/. TFLEET_ALL_JOBS=1 trains every job, not only a few."""

import functools
import hashlib
import http.server
import io
import os
import pickle
import runpy
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

import tfleet
from benchmarks import course
from tests import support
from tests.serve import servers
from tfleet.data.cache import prepare
from tfleet.data.dataset import Dataset
from tfleet.features import graph
from tfleet.features.specs import Input, Output
from tfleet.job import load_job
from tfleet.serve.status import wait_until_served
from tfleet.store import Store, rollout
from tfleet.store.run import Run

JOBS = sorted(path.stem for path in (support.ROOT / "trainers").glob("*.yaml"))
TRAINED = JOBS if os.environ.get("TFLEET_ALL_JOBS") else ["letters-conv", "line-tape", "signs"]
# Each worker draws its own dropout and augmentation.
RANDOM = {"cifar-augmented", "heart", "insurance-custom-layers", "insurance-elu", "spine"}
SOURCES = os.environ.get("TFLEET_DATA", support.ROOT / "datasets/cache")


def copy_project(root):
    """A copy with an empty cache."""
    for name in ("trainers", "datasets"):
        shutil.copytree(support.ROOT / name, root / name, ignore=shutil.ignore_patterns("cache"))
    return root


def fill(root, *names, sources=SOURCES):
    environment = os.environ | {"TFLEET_DATA": str(sources), "no_proxy": "127.0.0.1"}
    command = [sys.executable, root / "datasets/prepare.py", *names]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)


def set_source(root, name, file, **fields):
    path = root / "datasets/sources.yaml"
    sources = yaml.safe_load(path.read_bytes())
    sources[name] |= {"sha256": hashlib.sha256(file.read_bytes()).hexdigest(), **fields}
    path.write_text(yaml.safe_dump(sources))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return copy_project(tmp_path_factory.mktemp("course"))


@pytest.fixture(scope="module")
def job_file(project):
    """A job whose data is ready."""

    @functools.cache
    def need(name):
        if name == "cifar10_jpeg":
            need("cifar10.npz")
        if (done := fill(project, name)).returncode:
            assert " is missing " in done.stderr and "Traceback" not in done.stderr, done.stderr
            pytest.skip(done.stderr.strip())
        if name == "cifar10.npz":
            with np.load(path := project / "datasets/cache" / name) as arrays:
                few = {key: arrays[key][:200] for key in arrays}
            np.savez(path, **few)

    def ready(name):
        file = project / f"trainers/{name}.yaml"
        for path in load_job(file).data.files():
            need(path.name)
        return file

    return ready


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("served") / "store")
    store.create()
    support.rewrite_configs(store)
    with servers.embedded(store.root) as server:
        yield store, server


def some_rows(name, path):
    """Five rows, as a user of the model would hold them."""
    if name.startswith("letters"):
        return pd.read_csv(path, header=None, nrows=5).to_numpy(np.float32)[:, 1:].reshape(5, 28, 28, 1)
    if path.suffix == ".csv":
        return pd.read_csv(path, nrows=5)
    if path.is_dir():
        return sorted(path.rglob("*.jpg"))[:5]
    if path.suffix == ".npz":
        return np.load(path)["x_test"][:5]
    import h5py

    with h5py.File(path) as arrays:
        return arrays["train_set_x"][:5]


def test_the_benchmark_covers_all_21_jobs(project):
    assert sorted(course.JOBS) == JOBS and len(JOBS) == 21
    assert [load_job(project / f"trainers/{name}.yaml").name for name in JOBS] == JOBS


@pytest.mark.parametrize("name", TRAINED)
def test_a_job_trains_on_one_and_two_workers_and_answers_through_the_server(name, job_file, served, tmp_path):
    store, server = served
    file, answers = job_file(name), []
    rows = some_rows(name, load_job(file).data.path[0])
    for workers in (1, 2):
        result = tfleet.train(file, store=store.root, workers=workers, epochs=1, promote=False)
        rollout.promote(store, name, result.version)  # one epoch need not pass the gate
        wait_until_served(store, name, result.version)
        with tfleet.Client(name, server.grpc) as client:
            reply = client.predict(rows)
            assert client.version() == result.version == workers
        numbers = [np.asarray(reply[key]) for key in sorted(reply)]
        answers.append(np.hstack([part.reshape(5, -1) for part in numbers if part.dtype.kind == "f"]))
        assert np.isfinite(answers[-1]).all()
    if name not in RANDOM:
        np.testing.assert_allclose(*answers, rtol=0.02, atol=0.02 * np.abs(answers[0]).mean())
    assert_reloads(file, result, tmp_path / "alone.weights.h5")


def assert_reloads(file, result, weights):
    """Whole, with its optimizer; and as an architecture in JSON, with the weights alone."""
    runpy.run_path(str(load_job(file).model.path))  # registers its classes
    whole = keras.saving.load_model(Path(result.export, "model.keras"))
    assert whole.optimizer.iterations.numpy() == result.steps
    (spec,) = graph.describe(Dataset(Run(Path(result.run)).data).schema).values()
    x = np.random.default_rng(0).random((2, *spec.shape), np.float32)
    rebuilt = keras.models.model_from_json(whole.to_json())
    whole.save_weights(weights)
    rebuilt.load_weights(weights)
    np.testing.assert_array_equal(rebuilt(x), whole(x))


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [
        ("heart", [205, 37, 60], 13),  # one of the course's 61 test rows is a copy of a training row
        ("wine", [113, 29, 36], 13),
        ("spine", [223, 40, 47], 12),
        ("life-adam", [1361, 341, 426], 20),
        ("housing-dense", [13209, 3303, 4128], 8),
    ],
)
def test_a_job_has_the_courses_rows_and_columns(name, rows, columns, job_file, tmp_path):
    data = prepare(load_job(job_file(name)).data, tmp_path)
    assert [data.rows(split) for split in ("train", "validation", "test")] == rows
    assert len(data.schema.columns) == columns


def test_signs_sums_its_loss_but_logs_the_mean_over_examples():
    signs = runpy.run_path(str(support.ROOT / "trainers/signs.py"))
    task = tfleet.Task({"x": Input((2,))}, {"y": Output("multiclass", (3,))}, 5, 3, 1, {}, lambda: None)
    model = signs["build"](task)
    logits = np.array([[1, 1, 1], [0, 0, 0], [0, 0, 0]], np.float32)
    assert np.sum(model.loss(np.eye(3), logits)) == pytest.approx(3.295837)

    model.optimizer.learning_rate = 0
    x, y = np.arange(10, dtype=np.float32).reshape(5, 2), np.eye(3, dtype=np.float32)[[0, 1, 2, 0, 1]]
    model.train_step((x[:3], y[:3]))
    assert float(model.train_step((x[3:], y[3:]))["loss"]) == pytest.approx(np.mean(model.loss(y, model(x))))


def test_the_benchmark_tells_a_worse_score_from_noise():
    accuracy, error, stock = course.Entry("accuracy"), course.Entry("mse"), [0.1, 0.78, 0.80, 0.82, 0.83]
    assert course.within_noise(accuracy, [0.77], stock) and not course.within_noise(accuracy, [0.75], stock)
    assert course.within_noise(error, [0.01], [0.02]) and not course.within_noise(error, [0.03], [0.02])


def test_a_missing_or_altered_source_is_named_and_nothing_is_made(tmp_path):
    root = copy_project(tmp_path)
    (tmp_path / "heart.csv").write_text("age,target\n1,0\n")
    done = fill(root, "life.csv", "heart.csv", "letters.csv", "perceptron.csv", sources=tmp_path)
    life, heart, letters = done.stderr.splitlines()
    assert done.returncode == 1
    assert life.startswith("life_expectancy.csv is missing") and "Get it from https://" in life
    assert "SHA-256" in heart and "kaggle.com" in letters
    assert [path.name for path in (root / "datasets/cache").iterdir()] == ["perceptron.csv"]
    assert pd.read_csv(root / "datasets/cache/perceptron.csv")["fires"].tolist() == [0, 1] * 4


def test_a_stand_in_says_that_it_is_one(tmp_path):
    root = copy_project(tmp_path)
    (small := tmp_path / "A_Z_small.csv").write_text("0,0.1\n3,255\n")
    set_source(root, small.name, small)
    done = fill(root, "letters.csv", sources=tmp_path)
    assert done.returncode == 0 and "letters.csv is a stand-in" in done.stderr
    assert (root / "datasets/cache/letters.csv").read_text() == "3,255\n"
    assert "1,000 letters" in (root / "datasets/cache/letters.csv.stand-in").read_text()


def test_a_downloaded_cifar_archive_keeps_red_as_red(tmp_path):
    root, name = copy_project(tmp_path), "cifar-10-python.tar.gz"
    red = np.repeat(np.uint8([[255, 0, 0]]), 1024, axis=1)  # the archive holds a plane for each colour
    with tarfile.open(tmp_path / name, "w:gz") as archive:
        for label, batch in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
            content = pickle.dumps({"data": red, "labels": [label]})
            member = tarfile.TarInfo(f"cifar-10-batches-py/{batch}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        set_source(root, name, tmp_path / name, url=f"http://127.0.0.1:{server.server_port}/{name}")
        done = fill(root, "cifar10_jpeg", sources="")
        server.shutdown()
    assert (done.returncode, done.stderr) == (0, "")
    assert np.load(root / "datasets/cache/cifar10.npz")["y_train"].tolist() == [0, 1, 2, 3, 4]
    with Image.open(root / "datasets/cache/cifar10_jpeg/test/dog/00000.jpg") as image:
        assert image.getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=3)
