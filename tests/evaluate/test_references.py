"""The rows that a version keeps, and finding them in revised data."""

import numpy as np
import pytest

from tests import support
from tfleet.data.cache import prepare
from tfleet.evaluate.revised_rows import revised_rows
from tfleet.job.data import DataSpec
from tfleet.runtime import references
from tfleet.runtime.references import References


@pytest.fixture
def prepared(tmp_path):
    def run(frame):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return prepare(DataSpec(path=tmp_path / "rows.csv", target="spend"), tmp_path / "data")

    return run


def reloaded(rows, path):
    rows.save(path)
    again = References.load(path)
    for ours, theirs in zip(*([*r.feeds.values(), *r.targets, r.keys] for r in (rows, again)), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    return again


def test_rows_are_bounded_and_come_from_all_over(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(references, "MOST_ROWS", 200)
    frame = support.shop(5000).sort_values("spend")
    rows = reloaded(References.of(prepared(frame)), tmp_path / "rows.npz")
    assert len(rows.keys) == 200
    assert abs(np.median(rows.targets[0]) - frame.spend.median()) < 100
    assert "Köln" in rows.feeds["city"]


def test_images_are_bounded_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(references, "MOST_BYTES", 100_000)
    pixels = np.random.default_rng(0).integers(0, 256, (1500, 16, 16, 3), np.uint8)
    np.savez(tmp_path / "images.npz", x=pixels, y=np.arange(1500) % 3)
    data = prepare(DataSpec(path=tmp_path / "images.npz"), tmp_path / "data")
    rows = reloaded(References.of(data), tmp_path / "rows.npz")
    assert len(rows.keys) == 100_000 // (16 * 16 * 3 + 4)
    assert (tmp_path / "rows.npz").stat().st_size < 105_000


def test_rows_that_were_trained_on_with_one_column_changed_are_found(prepared):
    frame = support.shop(1000)
    first = prepared(frame)
    rows = References.of(first)
    revised = prepared(frame.assign(Größe=frame["Größe"] * 1.1))
    trained = np.concatenate([batch.targets[0] for batch in revised.requests("train")])
    found = revised_rows(rows, revised, first.schema)
    assert found.mean() > 0.5
    assert (found == np.isin(rows.targets[0], trained)).mean() > 0.97  # two rows can have one spend
    assert revised_rows(rows, prepared(support.shop(1000, seed=1)), first.schema).mean() < 0.2
