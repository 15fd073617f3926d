"""Versions, rollout and pruning, on real folders."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfleet.errors import InputError, TfleetError
from tfleet.ipc.messages import Note
from tfleet.store import Store, files, rollout, versions
from tfleet.store.listing import states
from tfleet.store.retention import prune
from tfleet.store.run import Run


def add(store, **verdict):
    store.create()
    verdict = versions.Verdict(**{"passed": True, "reason": ""} | verdict)
    record = versions.Record(
        created=datetime.now(UTC), run=1, job={}, data="", code={}, libraries={}, metrics={}, gate=verdict
    )
    with files.scratch(store.root) as draft:
        draft.mkdir()
        (draft / "saved_model.pb").write_text("weights")
        return versions.add(store, "m", draft, record)


@given(
    st.lists(st.tuples(st.sampled_from(["add", "promote", "rollback", "canary", "prune"]), st.integers(0, 9)))
)
def test_whatever_is_served_or_next_to_be_exists(actions):
    with tempfile.TemporaryDirectory() as folder:
        store = Store.at(folder)
        newest = add(store)
        rollout.promote(store, "m", newest)
        for action, pick in actions:
            before, known = rollout.read(store), versions.numbers(store, "m")
            chosen = known[pick % len(known)]
            if action == "add":
                newest, previous = add(store), newest
                assert newest == previous + 1
            elif action == "promote":
                rollout.promote(store, "m", chosen)
                assert rollout.live(store, "m") == chosen
            elif action == "rollback" and len(before.history["m"]) > 1:
                assert rollout.rollback(store, "m") == before.history["m"][-2]
            elif action == "canary":
                rollout.set_canary(store, "m", chosen)
            elif action == "prune":
                prune(store, "m", 1)
                assert rollout.read(store).history["m"][-2:] == before.history["m"][-2:]
            state = rollout.read(store)
            assert {*state.history["m"], *state.canary.values()} <= set(versions.numbers(store, "m"))
            assert f"versions: {state.live['m']} " in store.config.read_text()
            assert f"versions: {(state.live | state.canary)['m']} " in store.canary_config.read_text()


def test_pruning_keeps_what_waits_and_the_best_of_the_chain(store):
    store = Store.at(store)
    for best in (None, 1, 1, 1):
        rollout.promote(store, "m", add(store, best=best))
    rollout.promote(store, "m", add(store))
    rollout.rollback(store, "m")
    for verdict in ({}, {"passed": False}, {"passed": False, "held": True}, {"passed": False}):
        add(store, **verdict)
    assert prune(store, "m", 1) == [2, 5, 7]
    assert states(store, "m") == {
        1: "replaced",
        3: "replaced",
        4: "live",
        6: "waiting",
        8: "held",
        9: "refused",
    }


def test_publishers_at_once_get_distinct_numbers(store):
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(add, [Store.at(store)] * 24)) == list(range(1, 25))


def test_a_damaged_version_is_never_promoted_or_returned_to(store):
    store = Store.at(store)
    for _ in range(2):
        rollout.promote(store, "m", add(store))
    (store.version("m", 1) / "saved_model.pb").write_text("weighs")
    for change in (lambda: rollout.rollback(store, "m"), lambda: rollout.promote(store, "m", 1)):
        with pytest.raises(TfleetError, match=r"saved_model\.pb fails its checksum"):
            change()
    assert rollout.live(store, "m") == 2


def test_a_later_format_and_a_bucket_are_refused(store):
    store.mkdir()
    (store / "store.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="has format 99"):
        Store.at(store)
    with pytest.raises(InputError, match="mounted volume"):
        Store.at(Path("s3://bucket/store"))


def test_an_event_cut_short_spoils_no_other(tmp_path):
    run = Run(tmp_path)
    run.log(Note(text="a"))
    with (tmp_path / "events.jsonl").open("a") as file:
        file.write('\n{"event": "cut')
    first, offset = run.events()
    run.log(Note(text="b"))
    assert [event.text for event in first + run.events(offset)[0]] == ["a", "b"]
