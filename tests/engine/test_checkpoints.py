"""What checkpoints keep, and how a run goes on from one that diverged."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfleet
from tests import support
from tfleet.engine import checkpoints, divergence
from tfleet.engine.checkpoints import Checkpoint, Health


class Slot:
    def __init__(self, *shape):
        self.shape, self.value = shape, None

    def assign(self, value):
        self.value = value


def save(folder, step, values, **fields):
    shapes = {name: value.shape for name, value in values.items()}
    checkpoint = Checkpoint(step, shapes, np.zeros((1, 0)), b"", **fields)
    checkpoints.write(folder / "draft", checkpoint, values.values())
    checkpoints.commit(folder / "draft", checkpoint)


def test_variables_are_found_by_name_in_any_order(tmp_path):
    save(tmp_path, 1, {"a": np.zeros(2), "b": np.ones(2)})
    found, slots = checkpoints.latest(tmp_path, pytest.fail), {"b": Slot(2), "a": Slot(2)}
    found.load(tmp_path, found.match(slots))
    assert (slots["a"].value.sum(), slots["b"].value.sum()) == (0, 2)
    assert found.match({"a": Slot(3)}) is None


@given(calm=st.integers(1, 4), growth=st.floats(1.5, 1e6))
def test_a_loss_that_keeps_growing_never_pushes_out_the_last_good_checkpoint(tmp_path_factory, calm, growth):
    folder, health = tmp_path_factory.mktemp("checkpoints"), Health(largest_weight=1, first_loss=2)
    for step in range(1, calm + 9):
        size = growth ** max(step - calm, 0)
        health = divergence.judge(health, size, size**2, finished=False)
        save(folder, step, {"weight": np.array(size)}, health=health)
    assert calm <= checkpoints.latest(folder, pytest.fail, good=True).step <= calm + 1
    assert len(list(folder.iterdir())) == 3


def unstable(task):
    """Its weights are multiplied by a thousand after each epoch from `params.blow_up` on."""
    import keras

    from tfleet.engine import checkpointer, sync_schedule

    checkpointer.COPY_BYTES = task.params["copy_bytes"]
    sync_schedule._SYNC_SECONDS = 0  # so that every step is checkpointed, however fast the machine is
    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(task.params["rate"]), "mse")

    def meddle(epoch, logs):
        if epoch >= task.params["blow_up"]:
            model.set_weights([1000 * weight for weight in model.get_weights()])

    return model, [keras.callbacks.LambdaCallback(on_epoch_end=meddle)]


def test_a_diverged_run_goes_on_from_its_last_good_checkpoint_with_a_new_rate(table, store):
    def train(params, **options):
        settings = {f"params.{key}": value for key, value in params.items()}
        options |= {"model": f"{__file__}:unstable", "epochs": 20, "checkpoint_seconds": 0}
        return tfleet.train(table, "spend", store=store, settings=settings, **options)

    with pytest.raises(tfleet.InputError, match=r"Run 1 has a good checkpoint.*train.continue_from: 1"):
        train({"rate": 0.05, "blow_up": 3, "copy_bytes": 0})
    folder = store / "runs/shop/1/checkpoints"
    good = checkpoints.latest(folder, pytest.fail, good=True)
    assert good.step < checkpoints.latest(folder, pytest.fail).step
    slots = {name: Slot(*shape) for name, shape in good.shapes.items()}
    good.load(folder, slots)
    kernel, _, iterations, *_ = (slot.value for slot in slots.values())
    assert np.abs(kernel).max() < 5

    # With a rate of 0 the weights stay those of the checkpoint.
    calm = {"rate": 0.0, "blow_up": 99, "copy_bytes": 1 << 20}
    result = train(calm, continue_from=1, workers=2)
    final = support.final_state(result.run)
    assert result.resumed_from_step == good.step == iterations > 0
    np.testing.assert_array_equal(final[0], kernel)
    assert (final[2], final[3]) == (result.steps, 0)
    with pytest.raises(tfleet.InputError, match="run 7 of shop has no good checkpoint"):
        train(calm, continue_from=7)
