"""The order of rows, for data in memory and for data that streams."""

from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tfleet
from tests import support
from tfleet.data import batches
from tfleet.data.batches import Batches


def epoch_rows(plan, epoch, first=0):
    windows = enumerate(plan.stream(epoch, first), first)
    return [window["row"][plan.order(epoch, index)] for index, window in windows]


@given(
    rows=st.integers(1, 3000),
    batch=st.integers(1, 70),
    memory=st.integers(64, 30_000),
    seed=st.integers(0, 9),
)
def test_an_epoch_has_each_row_once_and_can_be_entered_anywhere(rows, batch, memory, seed):
    with mock.patch.multiple(batches, RESIDENT_BYTES=memory, WINDOW_BYTES=memory, BLOCKS_IN_WINDOW=8):
        plan = Batches({"row": np.arange(rows)}, batch, seed)
        windows = epoch_rows(plan, 3)
        assert sorted(np.concatenate(windows)) == list(range(rows))
        assert all(len(window) % batch == 0 for window in windows[:-1])
        assert np.array_equal(epoch_rows(plan, 3, plan.windows - 1)[0], windows[-1])
        assert np.array_equal(np.concatenate(epoch_rows(Batches(plan.arrays, batch, None), 3)), range(rows))


def test_a_sorted_file_is_well_mixed_and_differently_each_epoch():
    with mock.patch.multiple(batches, RESIDENT_BYTES=0, WINDOW_BYTES=80_000):
        plan = Batches({"row": np.arange(100_000)}, 100, 0)
        first, second = epoch_rows(plan, 0)[0][:100], epoch_rows(plan, 1)[0][:100]
    assert len(set(first // 10_000)) == 10
    assert len(set(first) & set(second)) < 5


def streaming(task):
    import keras

    if task.params["stream"]:
        batches.RESIDENT_BYTES, batches.WINDOW_BYTES = 0, 600
    model = keras.Sequential([keras.Input(task.input_shape), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def test_streaming_trains_and_validates_as_resident_data_does(table, store):
    options = {
        "model": f"{__file__}:streaming",
        "store": store,
        "epochs": 3,
        "batch_size": 8,
        "shuffle": False,
    }
    resident = tfleet.train(table, "spend", settings={"params.stream": False}, **options)
    streamed = tfleet.train(table, "spend", settings={"params.stream": True}, workers=2, **options)
    np.testing.assert_allclose(streamed.history, resident.history, rtol=1e-4)
    np.testing.assert_allclose(*(support.final_state(r.run)[0] for r in (streamed, resident)), atol=1e-5)
