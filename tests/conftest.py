import pytest
from hypothesis import settings

import tfleet
from tests import support

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A CSV file of `support.shop()`."""
    path = tmp_path_factory.mktemp("data") / "shop.csv"
    support.shop().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def trained(table, tmp_path_factory):
    """A live regression model called `shop`. Copy its store before changing it."""
    store = tmp_path_factory.mktemp("trained") / "store"
    return tfleet.train(table, "spend", store=store, epochs=20, settings={"data.drop": ["tier", "member"]})
