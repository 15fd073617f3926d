"""Writes the fixture of the current store format: a published version, and a run that was interrupted.

Run it once for each new format, as `python -m tests.formats.write`, and never again for an old one.
"""

import json
import os
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import tfleet
from tests import support
from tfleet.errors import Interrupted
from tfleet.store.layout import FORMAT

FOLDER = Path("/tmp/tfleet-format")  # its name ends up in the fixture
JOB = """name: shop
data: {path: shop.csv, target: spend, drop: [tier, member]}
model: model.py:build
train: {epochs: 40, patience: 40}
"""


def anonymous(member):
    return (
        None
        if "logs" in Path(member.name).parts
        else member.replace(uid=0, gid=0, uname="", gname="", deep=False)
    )


def main():
    FOLDER.mkdir()
    shutil.copy(Path(__file__).with_name("model.py"), FOLDER)
    (FOLDER / "job.yaml").write_text(JOB)
    support.shop(200).to_csv(FOLDER / "shop.csv", index=False)
    first = tfleet.train(FOLDER / "job.yaml", store=FOLDER / "store")
    rows = support.shop(5, seed=1).to_dict("list")
    (FOLDER / "answers.json").write_text(json.dumps([rows, first.predict(rows)["prediction"].tolist()]))
    os.environ["INTERRUPT"] = "1"
    with suppress(Interrupted):
        tfleet.train(FOLDER / "job.yaml", store=FOLDER / "store")
    with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.xz"), "x:xz") as archive:
        archive.add(FOLDER, ".", filter=anonymous)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
