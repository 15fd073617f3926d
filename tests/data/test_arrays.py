"""NPZ, HDF5 and data from memory."""

import h5py
import numpy as np
import pandas as pd
import pytest

from tfleet.data.ingest import from_arrays
from tfleet.data.memory import save
from tfleet.errors import InputError

random = np.random.default_rng(0)
X, Y = random.random((60, 3)), np.arange(60) % 3
IMAGES = random.integers(0, 256, (60, 8, 6, 3), np.uint8)


@pytest.fixture
def npz(tmp_path):
    def npz(**content):
        np.savez_compressed(path := tmp_path / "data.npz", **content)
        return path

    return npz


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(from_arrays, "BLOCK_BYTES", 1000)


def test_an_npz_with_its_own_test_arrays(npz, prepared):
    path = npz(x_test=IMAGES[45:], y_test=Y[45:, None], x_train=IMAGES[:45], y_train=Y[:45, None])
    data = prepared(path, "y_train", split="last")
    assert [data.rows(split) for split in ("train", "validation", "test")] == [36, 9, 15]
    np.testing.assert_equal(data.arrays("test"), {"input-0": IMAGES[45:], "target-0": Y[45:]})
    (batch,) = data.requests("test")
    assert batch.signature == "pixels"
    np.testing.assert_array_equal(batch.feeds["pixels"], IMAGES[45:].astype("float32"), strict=True)
    assert [data.schema.targets[0].classes[code] for code in batch.targets[0]] == [str(y) for y in Y[45:]]
    assert not prepared(path, task="autoencoder").schema.targets


def test_hdf5_with_a_test_file_and_text_labels(prepared, tmp_path):
    for split, rows in (("train", slice(45)), ("test", slice(45, 60))):
        with h5py.File(tmp_path / f"{split}.h5", "w") as file:
            file.create_dataset(f"{split}_set_x", data=IMAGES[rows, ..., 0], compression="gzip")
            file[f"{split}_set_y"] = ["ant", "bée", "cat"] * len(Y[rows][::3])
            file["list_classes"] = [0, 1, 2]
    data = prepared(tmp_path / "train.h5", validation=0, test=tmp_path / "test.h5")
    assert data.schema.targets[0].classes == ["ant", "bée", "cat"]
    np.testing.assert_equal(data.arrays("test"), {"input-0": IMAGES[45:, ..., :1], "target-0": Y[45:]})
    assert "list_classes" in data.schema.left_out


def test_several_inputs_and_targets(npz, prepared):
    tokens = random.integers(0, 50, (60, 4))
    path = npz(
        x=np.asfortranarray(X), words=tokens, kind=np.eye(3)[Y], where=X[:, :2] * 9, w=X[:, 0], names=[1, 2]
    )
    data = prepared(path, ["kind", "where"], whole=True, weight="w")
    assert [(a.name, a.dtype, a.vocabulary_size) for a in data.schema.arrays] == [
        ("x", "float32", None),
        ("words", "int32", tokens.max() + 1),
    ]
    expected = {"input-0": X, "input-1": tokens, "target-0": Y, "target-1": X[:, :2] * 9, "weight": X[:, 0]}
    np.testing.assert_equal(data.arrays("train"), {name: np.float32(a) for name, a in expected.items()})
    assert data.schema.targets[1].scale == pytest.approx((X[:, :2] * 9).std())


def test_the_split_follows_the_rows_and_rows_without_a_target_go(npz, prepared):
    y = np.where(np.arange(60) == 7, np.nan, X.sum(axis=1))
    before = prepared(npz(x=X[:40], y=y[:40]))
    after = prepared(npz(x=X[::-1], y=y[::-1]))
    assert set(before.arrays("test")["target-0"]) < set(after.arrays("test")["target-0"])
    assert not np.isin(next(after.requests("test", before.schema)).keys, before.seen()).any()
    train = after.arrays("train")
    np.testing.assert_allclose(train["input-0"].sum(axis=1), train["target-0"], rtol=1e-6)
    assert "Dropped 1 row with no value for y" in after.summary()


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        ({"x": X, "y": Y[:50]}, {}, "has 50 rows, but 'x' has 60"),
        ({"x": X, "z": Y}, {}, "No target is given.*x, z"),
        ({"x": np.where(X[50, 2] == X, np.nan, X), "y": Y}, {}, r"has nan at \[50, 2\]"),
        ({"x": Y + 2**40, "y": Y}, {}, "Expected a whole number from"),
        ({"x": X.astype(object), "y": Y}, {}, "pickled Python objects"),
        ({"x": X.astype(str), "y": Y}, {}, "Expected numbers"),
        ({"x": X, "y": X}, {"task": "classification"}, "Classification needs whole numbers"),
        ({"x": IMAGES, "y": Y}, {"image": {"height": 6, "width": 8}}, "Arrays are not resized"),
        ({"x": IMAGES / 255, "y": Y}, {"image": {"height": 8, "width": 6}}, "whole number from 0 to 255"),
        ({"x_train": X, "y_train": Y, "x_test": X[:, :2], "y_test": Y}, {}, "Expected the same in both"),
        ({"x_train": X, "y_train": Y, "x_test": X}, {}, "has no array 'y'"),
        ({"x": X[:0], "y": Y[:0]}, {}, "no rows at all"),
        ({}, {}, "holds no arrays"),
    ],
)
def test_bad_arrays_are_explained(content, fields, message, npz, prepared, tmp_path):
    with pytest.raises(InputError, match=message):
        prepared(npz(**content), **fields)
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("name", ["cut.npz", "cut.h5", "cut.npy"])
def test_a_damaged_file_is_named(name, npz, write, prepared):
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        prepared(write(npz(x=X, y=Y).read_bytes()[:300], name))


def test_data_from_memory(frame, prepared, tmp_path):
    def saved(data, **fields):
        fields = save(data, tmp_path / "memory") | fields
        return prepared(fields.pop("path"), whole=True, **fields)

    table = frame(60)
    from_file = prepared(table, "price", whole=True).arrays("train")
    np.testing.assert_equal(saved(table, target="price").arrays("train"), from_file)
    np.testing.assert_equal(saved((table.drop(columns="price"), table.price)).arrays("train"), from_file)
    assert saved((X, Y)).fingerprint == saved((X.copy(), Y.tolist())).fingerprint
    assert saved((X, pd.Series(["a", "b"] * 30))).schema.targets[0].classes == ["a", "b"]
    assert saved((X, Y, X[:, 0])).schema.weighted
    assert [array.name for array in saved(({"a": X, "b": Y}, {"y": Y})).schema.arrays] == ["a", "b"]
    assert not saved(X).schema.targets
    with pytest.raises(InputError, match=r"same number of rows, but got \[59, 60\]"):
        saved((X, Y[1:]))
    with pytest.raises(InputError, match="Cannot train on a set"):
        saved({1})
