"""Models in the styles of keras.io's examples train, export and serve with nothing but a `build` function."""

from pathlib import Path

import keras
import numpy as np
import pytest

import tfleet
from tests import support
from tests.engine import gallery
from tfleet.runtime.servable import Servable
from tfleet.store import Store, rollout

UNSERVED = {"adversarial": "has no `call` method", "mixture_density": r"gives \(6,\) for each row"}
# What else a model shows, in what the run prints or logs.
PRINTED = {
    "variational": "No validation loss is logged",
    "flat_autoencoder": "The TensorBoard callback is left out",
    "distiller": "The BackupAndRestore callback is left out",
}
LOGGED = {"variational": "kl", "sharpness_aware": "accuracy", "vision_transformer": "val_logits_top-2"}
ON_TWO_WORKERS = {"variational", "adversarial", "text_transformer", "recommender", "sharpness_aware"}


def train(name, store):
    x, *y = gallery.DATA[name]
    settings = {"data.validation": 0.2, "data.test": 0.1} | ({} if y else {"data.task": "autoencoder"})
    options = {"epochs": 2, "batch_size": 9, "workers": 1 + (name in ON_TWO_WORKERS), "xla": False}
    model = f"{gallery.__file__}:{name}"
    return tfleet.train((x, *y) if y else x, model=model, store=store, settings=settings, **options)


@pytest.mark.parametrize("name", [name for name in gallery.DATA if name not in UNSERVED])
def test_trains_and_serves(name, store, capsys):
    result, printed = train(name, store), capsys.readouterr().err
    x = gallery.DATA[name][0]
    feeds = x if isinstance(x, dict) else {"x": x}
    with Servable(result.export) as servable:
        for rows in (0, 1, 5):
            answers = servable.run("serving_default", {key: part[:rows] for key, part in feeds.items()})
            assert {len(answer) for answer in answers.values()} == {rows}
    assert np.isfinite(list(result.metrics.values())).all()
    assert PRINTED.get(name, "") in printed
    assert name not in LOGGED or LOGGED[name] in result.history
    if name == "recommender":
        assert f"validated batch 1 after 1 epochs: {result.history['val_loss'][2]:.6f}" in printed
    if name == "deeply_supervised":
        main = keras.saving.load_model(f"{result.export}/model.keras")(x[:5])[1]
        np.testing.assert_allclose(answers["probabilities"], main, atol=1e-5)


@pytest.mark.parametrize(("name", "reason"), UNSERVED.items())
def test_what_cannot_be_served_says_so_first_and_leaves_its_weights(name, reason, store, capsys):
    with pytest.raises(tfleet.TfleetError, match=f"not published.*{reason}"):
        train(name, store)
    assert "will not be served" in capsys.readouterr().err
    assert rollout.live(Store.at(store), "model") is None
    run = Path(store, "runs/model/1")
    model = getattr(gallery, name)(None)
    model.built, first = True, model.get_weights()
    model.load_weights(*run.glob("trained/model.*"))
    assert not np.array_equal(model.get_weights()[0], first[0])
    assert all(map(np.array_equal, model.get_weights(), support.final_state(run)))
