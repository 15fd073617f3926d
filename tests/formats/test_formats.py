"""A store of each format still opens, serves and resumes."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import tfleet
from tests import support
from tests.serving import servers
from tfleet.store import Store, rollout, versions
from tfleet.store.layout import FORMAT


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_opens_serves_and_resumes(number, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{number}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    store = Store.at(tmp_path / "store")
    versions.verify(store, "shop", 1)
    assert rollout.listing(store, "shop")["live"] == 1

    rows, answers = json.loads((tmp_path / "answers.json").read_text())
    with servers.embedded(store.root) as server, tfleet.Client("shop", server.grpc) as client:
        np.testing.assert_allclose(client.predict(rows)["prediction"], answers, rtol=1e-5)

    # The interrupted run is the first one over again, so it must end where that one did.
    result = tfleet.train(tmp_path / "job.yaml", store=store.root)
    assert (Path(result.run).name, result.version, result.gate["against"]) == ("2", 2, "version 1")
    assert 0 < result.resumed_from_step < result.steps
    for ours, theirs in zip(*(support.final_state(store.runs("shop") / n) for n in "21"), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
