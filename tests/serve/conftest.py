import resource
import shutil
from functools import partial

import pytest

from tests import support
from tests.serve import servers
from tfleet.store import Store, rollout

SIGNS = {1: ["minus", "plus"], 2: ["below", "above", "never"]}


@pytest.fixture(scope="session")
def handmade_store(tmp_path_factory):
    """`sign` 1 is live and 2 waits. Both versions of `tiny` are loaded, as no tfleet config would have it."""
    from tests.serve import handmade

    store = Store.at(tmp_path_factory.mktemp("handmade"))
    for version in (1, 2):
        handmade.publish(store, "tiny", partial(handmade.save_tiny, offset=version + 1))
        handmade.publish(store, "sign", partial(handmade.save_sign, classes=SIGNS[version]))
    rollout.promote(store, "tiny", 2)
    rollout.promote(store, "sign", 1)
    store.config.write_text(store.config.read_text().replace("versions: 2", "versions: 1 versions: 2"))
    return store


@pytest.fixture(scope="session")
def copy_of_store(handmade_store, tmp_path_factory):
    """Makes a store that a test may change."""

    def copy():
        root = tmp_path_factory.mktemp("copy") / "store"
        shutil.copytree(handmade_store.root, root, ignore=shutil.ignore_patterns("servers"))
        support.rewrite_configs(store := Store.at(root))
        return store

    return copy


@pytest.fixture(scope="session")
def embedded(handmade_store):
    # The overload test opens more connections than the usual limit of 1,024 files allows.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    with servers.embedded(handmade_store.root) as server:
        yield server


@pytest.fixture(scope="session")
def real(handmade_store):
    if not servers.REAL_SERVER:
        pytest.skip("TF_MODEL_SERVER does not name a tensorflow_model_server")
    with servers.real(handmade_store.root) as server:
        yield server


@pytest.fixture(params=["embedded", "real"])
def server(request):
    """Each of the two servers in turn: what is tested through this is the contract."""
    return request.getfixturevalue(request.param)
