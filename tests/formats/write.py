"""Writes the fixture of this release: a store with every kind of model and of state, and its data.

Run it once for a release that stores something new, as `python -m tests.formats.write`.
"""

import json
import lzma
import os
import shutil
import tarfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import tfleet
from tests import support
from tfleet.errors import Interrupted
from tfleet.store import Store, rollout

FOLDER = Path("/tmp/tfleet-format")  # its name ends up in the fixture
JOBS = {
    "table": ("{path: shop.csv, target: spend, columns: {shop: embedding}}", "default"),
    "images": ("{path: photos}", "classifier"),
    "arrays": ("{path: arrays.npz}", "linear"),
    "autoencoder": ("{path: arrays.npz, task: autoencoder}", "autoencoder"),
}


def write_data():
    """Returns a request for each model."""
    random = np.random.default_rng(0)
    table = support.shop(300).drop(columns=["tier", "member"])
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 700, 300), "D")
    table["joined"] = np.where(random.random(300) < 0.1, "", days.strftime("%d/%m/%Y"))
    table["zip"] = random.choice(["02134", "07030", "10001", ""], 300)
    table["shop"] = random.choice([f"s{n}" for n in range(12)], 300)
    table.to_csv(FOLDER / "shop.csv", index=False)
    for channel, name in enumerate(["red", "green", "blue"]):
        (FOLDER / "photos" / name).mkdir(parents=True)
        for number in range(25):
            pixels = random.integers(0, 3, (6, 6, 3), np.uint8) * 40
            pixels[..., channel] += 150
            Image.fromarray(pixels).save(FOLDER / "photos" / name / f"{number}.png")
    x = (random.normal(size=(200, 2)) @ random.normal(size=(2, 4))).round(1).astype(np.float32)
    np.savez(FOLDER / "arrays.npz", x=x, y=x @ [1, 2, 3, 4] + random.normal(0, 0.5, 200).round(1))
    rows = table[:12].assign(joined=days[:12].strftime("%Y-%m-%d")).to_dict("list")
    rows["joined"][0], rows["Größe"][1], rows["city"][2] = "", None, "Lima"
    arrays = x[:5].tolist()
    return {"table": rows, "images": ["photos/red/0.png"], "arrays": arrays, "autoencoder": arrays}


def train(name, **options):
    return tfleet.train(FOLDER / f"{name}.yaml", store=FOLDER / "store", **options)


def anonymous(member):
    if {"logs", "tensorboard", "report.html"} & set(Path(member.name).parts):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    FOLDER.mkdir()
    archive_path = Path(__file__).resolve().with_name(f"{version('tfleet')}.tar.xz")
    shutil.copy(Path(__file__).with_name("models.py"), FOLDER)
    os.chdir(FOLDER)
    answers = {}
    for name, request in write_data().items():
        data, function = JOBS[name]
        job = f"data: {data}\nmodel: models.py:{function}\ntrain: {{epochs: 30, patience: 30}}\n"
        (FOLDER / f"{name}.yaml").write_text(job)
        outputs = train(name, workers=2 if name == "arrays" else 1).predict(request)
        answers[name] = [request, {key: values.tolist() for key, values in outputs.items()}]
    (FOLDER / "answers.json").write_text(json.dumps(answers))
    train("autoencoder", promote=False, seed=1)  # waits for `promote`
    rollout.set_canary(Store.at("store"), "images", train("images", promote=False, seed=1).version)
    os.environ["INTERRUPT"] = "1"
    with suppress(Interrupted):
        train("arrays", workers=2)
    with tarfile.open(archive_path, "x:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        archive.add(FOLDER, ".", filter=anonymous)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
