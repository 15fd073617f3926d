"""How each prepared file is made. A recipe takes the path to write, then its source, if it has one."""

import itertools
import pickle
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

CIFAR_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


def copy(out: Path, source: Path) -> None:
    shutil.copyfile(source, out)


def line(out: Path) -> None:
    x = np.linspace(0, 3, 130)
    y = 2 * x + 0.5 + np.random.default_rng(0).normal(0, 0.5, len(x))
    pd.DataFrame({"x": x, "y": y}).to_csv(out, index=False)


def perceptron(out: Path) -> None:
    rows = pd.DataFrame(itertools.product([0, 1], repeat=3), columns=["x1", "x2", "x3"])
    rows.assign(fires=(rows @ [2, 2, 6] >= 5).astype(int)).to_csv(out, index=False)


def wine(out: Path) -> None:
    from sklearn.datasets import load_wine

    bundled = load_wine(as_frame=True)
    bundled.data.assign(cultivar=bundled.target_names[bundled.target]).to_csv(out, index=False)


def life(out: Path, source: Path) -> None:
    """Fills gaps with the country's mean over all rows, as the course does, so that the scores compare."""
    rows = pd.read_csv(source).rename(columns=str.strip)
    gappy = rows.columns[rows.isna().any()].drop("Schooling")
    rows[gappy] = rows[gappy].fillna(rows.groupby("Country")[gappy].transform("mean"))
    rows.dropna().drop(columns="Country").to_csv(out, index=False)


def cifar_arrays(out: Path, source: Path) -> None:
    arrays = {}
    with tarfile.open(source) as archive:
        for split, names in ("train", [f"data_batch_{n}" for n in range(1, 6)]), ("test", ["test_batch"]):
            # The archive's checksum has been verified, so its pickles are the published ones.
            members = (archive.extractfile(f"cifar-10-batches-py/{name}") for name in names)
            batches = [pickle.load(member, encoding="latin1") for member in members]
            planes = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
            arrays[f"x_{split}"] = np.ascontiguousarray(planes.transpose(0, 2, 3, 1))
            arrays[f"y_{split}"] = np.concatenate([batch["labels"] for batch in batches]).astype(np.uint8)
    np.savez(out, **arrays)


def cifar_folders(out: Path, source: Path) -> None:
    from PIL import Image

    with np.load(source) as arrays:
        for split in ("train", "test"):
            for name in CIFAR_CLASSES:
                (out / split / name).mkdir(parents=True)
            labels = arrays[f"y_{split}"].ravel()
            for index, pixels in enumerate(arrays[f"x_{split}"]):
                path = out / split / CIFAR_CLASSES[labels[index]] / f"{index:05}.jpg"
                Image.fromarray(pixels).save(path, quality=95)


def letters_sample(out: Path, source: Path) -> None:
    rows = pd.read_csv(source, header=None, dtype=np.uint8)
    rows.sample(frac=0.05, random_state=1).to_csv(out, header=False, index=False)


def letters_small(out: Path, source: Path) -> None:
    out.write_bytes(source.read_bytes().partition(b"\n")[2])


# Each prepared file's recipes by source, best source first. None needs no source.
RECIPES: dict[str, dict[str | None, Callable[..., None]]] = {
    "line.csv": {None: line},
    "perceptron.csv": {None: perceptron},
    "wine.csv": {None: wine},
    "life.csv": {"life_expectancy.csv": life},
    "signs.h5": {"train_signs.h5": copy, "train_signs_rebuilt.h5": copy},
    "cifar10.npz": {"cifar-10-python.tar.gz": cifar_arrays, "cifar10_subset.npz": copy},
    "cifar10_jpeg": {"cifar10.npz": cifar_folders},
    "letters.csv": {
        "A_Z Handwritten Data.csv": letters_sample,
        "A_Z_small.csv": letters_small,
        "A_Z_sample_1000_headerless.csv": copy,
    },
}
