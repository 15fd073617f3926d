"""What each release stored still opens, serves, resumes, gates and rolls back."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import tfleet
from tests import support
from tests.serve import servers
from tfleet.store import Store, rollout, versions
from tfleet.store.listing import list_versions

RELEASES = ["0.2.0"]  # as written by write.py; 0.1.0's archive has one model
MODELS = ["table", "images", "arrays", "autoencoder"]


def unpack(release, folder):
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return Store.at(folder / "store"), json.loads((folder / "answers.json").read_text())


def assert_answers(client, request, outputs):
    found = client.predict(request)
    assert found.keys() == outputs.keys()
    for key, expected in outputs.items():
        if found[key].dtype == object:
            assert found[key].tolist() == expected
        else:
            np.testing.assert_allclose(found[key], expected, rtol=1e-4, atol=1e-5)


def assert_resumes(job, store, name, **options):
    """The interrupted run is the first one over again, so it must end where that one did."""
    result = tfleet.train(job, store=store.root, **options)
    assert (Path(result.run).name, result.version, result.gate["against"]) == ("2", 2, "version 1")
    assert 0 < result.resumed_from_step < result.steps
    for ours, theirs in zip(*(support.final_state(store.runs(name) / n) for n in "21"), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.fixture(params=RELEASES)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpack(request.param, tmp_path)


def test_the_first_release_opens_serves_and_resumes(tmp_path):
    store, (rows, answers) = unpack("0.1.0", tmp_path)
    with servers.embedded(store.root) as server, tfleet.Client("shop", server.grpc) as client:
        assert_answers(client, rows, {"prediction": answers})
    assert_resumes(tmp_path / "job.yaml", store, "shop")


def test_opens_and_serves(stored):
    store, answers = stored
    listings = {name: list_versions(store, name) for name in MODELS}
    assert [(each["live"], each["canary"], len(each["versions"])) for each in listings.values()] == [
        (1, None, 1),
        (1, 2, 2),
        (1, None, 1),
        (1, None, 2),
    ]
    with servers.embedded(store.root) as server:
        for name in MODELS:
            versions.verify(store, name, 1)
            with tfleet.Client(name, server.grpc) as client:
                assert_answers(client, *answers[name])
    rollout.promote(store, "autoencoder", 2)
    assert rollout.live(store, "autoencoder") == 2


def test_resumes_two_workers(stored):
    assert_resumes("arrays.yaml", stored[0], "arrays", workers=2)


@pytest.mark.parametrize("name", MODELS)
def test_gates_a_new_version_and_rolls_back(stored, name):
    store, answers = stored
    settings = {"model": None} if name == "table" else {}  # the default model of today
    result = tfleet.train(f"{name}.yaml", store=store.root, epochs=40, settings=settings)
    assert (result.live, result.gate["against"]) == (True, "version 1"), result.gate
    assert rollout.rollback(store, name) == 1
    with tfleet.Client(name, store=store.root) as client:
        assert_answers(client, *answers[name])
