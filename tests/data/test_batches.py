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


class Counted(np.ndarray):
    """Notes the rows that are read from it."""

    def __getitem__(self, rows):
        self.read += len(taken := np.asarray(self)[rows])
        return taken


@given(
    rows=st.integers(1, 2000),
    batch=st.integers(1, 40),
    workers=st.integers(2, 5),
    memory=st.integers(64, 20_000),
    seed=st.none() | st.integers(0, 9),
)
def test_the_workers_parts_make_up_the_batches_of_one_worker(rows, batch, workers, memory, seed):
    with mock.patch.multiple(batches, RESIDENT_BYTES=memory, WINDOW_BYTES=memory, BLOCKS_IN_WINDOW=8):
        plan = Batches({"row": np.arange(rows)}, batch, seed)
        whole = np.concatenate(epoch_rows(plan, 1))
        for rank in range(workers):
            expected = []
            for one in np.split(whole, range(batch, rows, batch)):
                part = np.array_split(one, workers)[rank]
                expected += list(part if len(part) else one[-1:])
            assert list(np.concatenate(epoch_rows(plan.for_worker(rank, workers), 1))) == expected
        parts = [plan.whole_batches(rank, workers).arrays["row"] for rank in range(workers)]
        assert list(np.concatenate(parts)) == list(range(rows))


def test_a_worker_reads_only_its_own_rows_of_streamed_data():
    with mock.patch.multiple(batches, RESIDENT_BYTES=0, WINDOW_BYTES=80_000):
        for rank in range(4):
            counted = np.arange(100_003).view(Counted)
            counted.read = 0
            epoch_rows(Batches({"row": counted}, 64, 0).for_worker(rank, 4), 0)
            assert 25_000 <= counted.read <= 25_001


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
    }
    one = tfleet.train(table, "spend", settings={"params.stream": True}, **options)
    two = tfleet.train(table, "spend", settings={"params.stream": True}, workers=2, **options)
    np.testing.assert_allclose(two.history, one.history, rtol=1e-4)
    options["shuffle"] = False
    resident = tfleet.train(table, "spend", settings={"params.stream": False}, **options)
    streamed = tfleet.train(table, "spend", settings={"params.stream": True}, workers=2, **options)
    np.testing.assert_allclose(streamed.history, resident.history, rtol=1e-4)
    np.testing.assert_allclose(*(support.final_state(r.run)[0] for r in (streamed, resident)), atol=1e-5)
