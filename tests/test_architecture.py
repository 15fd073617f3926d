"""The seams hold: layers, the registry of kinds, the stages and the private APIs."""

import ast
import importlib.util
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT
from tfleet.compat import patch
from tfleet.errors import TfleetError
from tfleet.features.kinds import COLUMNS
from tfleet.job import load_job
from tfleet.pipeline import runs, stages
from tfleet.store import Store
from tfleet.supervise.local import LocalWorkers

SOURCE = ROOT / "src/tfleet"
TREES = {path.relative_to(SOURCE): ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}


def strings(node):
    return [
        each.value
        for each in ast.walk(node)
        if isinstance(each, ast.Constant) and isinstance(each.value, str)
    ]


def test_a_module_that_is_started_by_name_exists_and_is_in_no_higher_layer():
    layers = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0][
        "layers"
    ]
    depth = {name: place for place, layer in enumerate(layers) for name in layer.split(" | ")}
    named = [
        (path, text)
        for path, tree in TREES.items()
        for text in strings(tree)
        if re.fullmatch(r"tfleet(\.\w+)+", text) and not path.name.endswith("_pb2.py")
    ]
    assert any(text == "tfleet.supervise.forked" for _, text in named)
    for path, text in named:
        ours, theirs = path.parts[0].removesuffix(".py"), text.split(".")[1]
        assert importlib.util.find_spec(text), f"{path} names {text}"
        assert ours == theirs or depth[ours] < depth[theirs], f"{path} starts {text}"


def test_nothing_outside_features_compares_with_the_name_of_a_kind():
    found = [
        f"{path}:{node.lineno}"
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if path.parts[0] != "features"
        and isinstance(node, ast.Compare | ast.MatchValue)
        and COLUMNS.keys() & set(strings(node))
    ]
    assert not found


def test_a_model_is_fitted_and_validated_without_an_export(table, store):
    job, place = load_job(table, {"data.target": "spend", "train.epochs": 10}), Store.at(store)
    with runs.open_run(place, job, stages.prepare(job, place)) as run:
        trained = stages.fit(run, LocalWorkers())
    assert trained.validation.keys() == {"r2", "rmse", "mae"}
    assert trained.validation["r2"] > 0.7
    assert not list(store.rglob("saved_model.pb"))
    assert not place.names()


def test_a_private_api_that_has_gone_is_named_at_once():
    code = "import keras; del keras.Layer._flatten_layers; import tfleet.compat.keras_internals"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "lacks Layer._flatten_layers, which tfleet uses" in failed.stderr
    with pytest.raises(TfleetError, match="has no _renamed"), patch(LocalWorkers(), "_renamed", None):
        pass
