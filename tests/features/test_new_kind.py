"""A kind of column that is one class, and is only registered, works from a file to a served answer."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from tests import support

ANGLE = """
import numpy as np

from tfleet.features.base import Encoded
from tfleet.features.lazy import tf
from tfleet.features.number import Number
from tfleet.features.specs import Input


class Angle(Number):
    kind: str = "angle"
    group = "angles"

    @classmethod
    def infer(cls, sample):
        return super().infer(sample) if sample.name.endswith("_degrees") else None

    def model_input(self):
        return Input((2,), continuous=2)

    @classmethod
    def encode(cls, features, values):
        radians = values * (np.pi / 180)
        return Encoded(tf.concat([tf.sin(radians), tf.cos(radians)], axis=1))
"""


def test_one_file_and_its_registration_are_enough(tmp_path):
    package = Path(shutil.copytree(support.ROOT / "src/tfleet", tmp_path / "copy/tfleet"))
    (package / "features/angle.py").write_text(ANGLE)
    registry = package / "features/kinds.py"
    text = registry.read_text().replace(
        "_COLUMNS: list", "from tfleet.features.angle import Angle\n_COLUMNS: list"
    )
    registry.write_text(text.replace("= [Number,", "= [Angle, Number,"))
    wind, load = np.random.default_rng(0).uniform(0, 360, (2, 600)).round(1)
    table = pd.DataFrame({"wind_degrees": wind, "load": load, "drift": np.cos(np.radians(wind))})
    table.to_csv(tmp_path / "sail.csv", index=False)
    (tmp_path / "new.csv").write_text("wind_degrees,load\n180,5\n900,5\n")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(package.parent)}}

    trained = support.cli("train", "sail.csv", "--target", "drift", "--epochs", 15, **options)
    assert "Angle columns: wind_degrees" in trained.stderr
    assert trained.returncode == 0, trained.stderr
    assert "wind_degrees" in (tmp_path / "store/runs/sail/1/report.html").read_text()
    support.cli("predict", "sail", "new.csv", "-o", "out.csv", **options)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], [-1, -1], atol=0.2)
