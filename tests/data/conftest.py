import itertools

import pytest

from tfleet.data.cache import prepare
from tfleet.job.data import DataSpec


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a new file."""
    numbers = itertools.count()

    def write(content, name=None):
        path = tmp_path / (name or f"table{next(numbers)}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def prepared(tmp_path, write):
    """Prepares a path, or a DataFrame as CSV. `whole` holds no rows out."""

    def prepared(source, target=(), *, whole=False, live=None, **fields):
        path = write(source.to_csv(index=False)) if hasattr(source, "to_csv") else source
        fields = {"test": 0, "validation": 0} | fields if whole else fields
        return prepare(DataSpec(path=path, target=target, **fields), tmp_path / "store" / "data", live)

    return prepared


@pytest.fixture
def frame():
    """Makes a table whose first rows are the same whatever its length."""
    import numpy as np
    import pandas as pd

    def frame(rows=300):
        draws = np.random.default_rng(0).random((rows, 4))
        return pd.DataFrame(
            {
                "size": (draws[:, 0] * 100).round(3),
                "town": np.array(["Zürich", "NA", "None", "New York"])[(draws[:, 1] * 4).astype(int)],
                "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((draws[:, 2] * 900).astype(int), "D"),
                "price": (draws[:, 3] * 1000).round(2),
            }
        )

    return frame
