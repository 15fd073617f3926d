"""A server's sidecar, with each server started as its pod starts it."""

import shutil

import pytest

from tests.serve import handmade, servers
from tests.support import wait_for
from tfleet.cluster import replicas
from tfleet.cluster.server_config import ServerConfig
from tfleet.store import rollout


@pytest.mark.parametrize("kind", ["embedded", "real"])
def test_the_whole_models_load_before_it_is_ready_and_a_damaged_config_unloads_none(
    kind, copy_of_store, tmp_path
):
    if kind == "real" and not servers.REAL_SERVER:
        pytest.skip("TF_MODEL_SERVER does not name a tensorflow_model_server")
    store, config = copy_of_store(), tmp_path / "models.config"
    for name in ("gone", "damaged"):
        shutil.copytree(store.version("sign", 1), store.version(name, 1))
        rollout.promote(store, name, 1)
    unloadable = handmade.publish(
        store, "bad", lambda f: (f.mkdir(), (f / "saved_model.pb").write_text("no"))
    )
    rollout.promote(store, "bad", unloadable)
    rollout.set_canary(store, "sign", 2)
    shutil.rmtree(store.model("gone"))
    (store.version("damaged", 1) / "saved_model.pb").write_text("damaged")
    config.write_text(empty := "model_config_list {}\n")
    ServerConfig(store, tmp_path, "canary", *servers.free_ports(1)).step()
    assert config.read_text() == empty  # until a server has started on it

    start = {
        "embedded": lambda: servers.embedded(store.root, "--config", config),
        "real": lambda: servers.real(store.root, flags=servers.manifest_flags(config, 2)),
    }
    with start[kind]() as server:
        sidecar = ServerConfig(store, tmp_path, "canary", server.rest_port)
        wait_for(lambda: sidecar.step() or (tmp_path / "loaded").exists())
        names = ("sign", "tiny", "gone", "damaged", "bad")
        loaded = [replicas.available(f"127.0.0.1:{server.rest_port}", name, None) for name in names]
        assert loaded == [[2], [2], [], [], []]
        whole = config.read_text()
        assert "gone" not in whole and '"damaged"' not in whole
        store.config.write_text("")
        for each in (sidecar, ServerConfig(store, tmp_path, "canary", server.rest_port)):
            each.step()
            assert config.read_text() == whole
