import asyncio

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfleet.serve.batching import MAX_MERGED_ROWS, SLICE_ROWS, Batcher

SHAPES = {"a": (), "b": ()}


def add(feeds):
    if feeds["a"].shape != feeds["b"].shape or feeds["a"].ndim != 1 or (feeds["a"] < 0).any():
        raise ValueError("bad input")
    return {"sum": feeds["a"] + feeds["b"]}


def submit_together(requests, shapes=SHAPES, cancel=()):
    """Each request's sums, or None if it failed; and the number of rows in each call of the model."""
    calls = []

    def run(feeds):
        calls.append(feeds["a"].size)
        return add(feeds)

    async def main():
        batcher = Batcher(run, shapes)
        replies = [
            asyncio.create_task(batcher.answer({"a": np.array(a), "b": np.array(b)}, 10, lambda *_: None))
            for a, b in requests
        ]
        await asyncio.sleep(0)
        for place in cancel:
            replies[place].cancel()
        return await asyncio.gather(*replies, return_exceptions=True)

    return [r["sum"].tolist() if isinstance(r, dict) else None for r in asyncio.run(main())], calls


def test_waiting_requests_share_a_call():
    assert submit_together([([1], [2]), ([3, 4], [5, 6])]) == ([[3], [8, 10]], [3])


def test_a_model_that_promises_nothing_is_never_merged():
    assert submit_together([([1], [2])] * 2, shapes=None)[1] == [1, 1]


def test_merging_stops_at_its_limit():
    rows = [0] * SLICE_ROWS[0]
    assert submit_together([(rows, rows)] * (MAX_MERGED_ROWS // len(rows) + 1))[1] == [
        MAX_MERGED_ROWS,
        len(rows),
    ]


def test_a_long_request_runs_in_slices_and_keeps_its_order():
    rows = list(range(20_000))
    answers, calls = submit_together([(rows, rows), ([1], [2])])
    assert answers == [[2 * row for row in rows], [3]]
    assert calls[0] == SLICE_ROWS[0] + 1
    assert max(calls) <= SLICE_ROWS[1]


def test_a_request_that_was_given_up_is_not_run():
    assert submit_together([([1], [2]), ([3], [4])], cancel=[0]) == ([None, [7]], [1])


def test_two_misshapen_requests_cannot_complete_each_other():
    assert submit_together([([1, 2], [1]), ([1], [1, 2])])[0] == [None, None]


values = st.lists(st.integers(-1, 9), max_size=2) | st.integers(0, 9) | st.just([[1]])


@given(st.lists(st.tuples(values, values), max_size=8))
def test_a_request_is_answered_as_if_it_were_alone(requests):
    assert submit_together(requests)[0] == [submit_together([request])[0][0] for request in requests]
