import pytest

from tests import support
from tfleet.errors import TfleetError
from tfleet.serve import status
from tfleet.store import Store


@pytest.fixture
def store(tmp_path):
    support.rewrite_configs(store := Store.at(tmp_path))
    return store


def test_a_server_that_was_killed_is_not_waited_for(store):
    store.servers.mkdir()
    (store.servers / "killed.json").write_text('{"config": null, "errors": {}}')
    assert status.wait_until_served(store, "a", 1) == 0
    assert list(store.servers.iterdir()) == []


def test_a_report_on_an_earlier_config_does_not_count(store):
    with status.announce(store) as report:
        report(status.stamp(store.config), {"a/1": "failed last time"})
        support.rewrite_configs(store)
        with pytest.raises(TfleetError, match="has not loaded it"):
            status.wait_until_served(store, "a", 1, timeout=0.1)
        report(status.stamp(store.config), {})
        assert status.wait_until_served(store, "a", 1) == 1
