"""The store's own three files, damaged in every way, and models that must go."""

import shutil
import tempfile

import pytest
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.store.test_store import add
from tfleet.errors import InputError, TfleetError
from tfleet.store import Store, layout, rollout


def filled(folder):
    """m 2 is live after 1, with 3 as its canary, and other 1 is live."""
    store = Store.at(folder)
    for _ in range(2):
        rollout.promote(store, "m", add(store))
    rollout.set_canary(store, "m", add(store), 5)
    shutil.copytree(store.version("m", 1), store.version("other", 1))
    rollout.promote(store, "other", 1)
    return store


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(["store.json", "models.config", "canary.config"]),
    st.just(0) | st.floats(0, 0.9),
    st.sampled_from([b"", b"\0\xff" * 9]),
)
def test_damage_is_never_taken_for_another_state_and_repair_undoes_it(name, kept, rest):
    with tempfile.TemporaryDirectory() as folder:
        store = filled(folder)
        state, whole = rollout.read(store), (path := store.root / name).read_bytes()
        path.write_bytes(whole[: int(len(whole) * kept)] + rest)
        if path != store.canary_config:
            with pytest.raises(TfleetError, match=f"{name}.*tfleet repair"):
                rollout.promote(Store.at(folder), "m", 1)
        assert f"Wrote {path} again." in rollout.repair(Store.at(folder, repairing=True))
        assert (path.read_bytes(), rollout.read(Store.at(folder))) == (whole, state)


@pytest.mark.parametrize("text", [None, "model_config_list {}\n"])
def test_a_config_that_was_deleted_drops_no_model(store, text):
    store = filled(store)
    store.config.write_text(text) if text else store.config.unlink()
    with pytest.raises(TfleetError, match="tfleet repair"):
        rollout.promote(store, "m", 1)
    assert rollout.repair(store)[-2:] == ["m 2 is live", "other 1 is live"]


def test_with_both_histories_gone_repair_names_each_model(store):
    store = filled(store)
    store.config.write_text("")
    store.canary_config.write_text(store.canary_config.read_text().partition("\n")[2].partition("other")[0])
    said = rollout.repair(store)
    assert "one may be a canary's" in said[0]
    assert said[-2:] == ["m 3 is live", "other is not served; `promote other VERSION` serves it"]


def test_a_model_is_retired_with_or_without_its_files(store):
    store = filled(store)
    shutil.rmtree(store.model("other"))
    for name in ("other", "m", "m"):
        rollout.retire(store, name)
    assert "base_path" not in store.config.read_text() + store.canary_config.read_text()
    with pytest.raises(InputError, match="no model 'typo'"):
        rollout.retire(store, "typo")
    rollout.promote(store, "m", 3)
    assert rollout.read(store).live == {"m": 3}


def test_undo_restores_the_history_unless_another_promotion_followed(store):
    store = filled(store)
    before = rollout.promote(store, "m", 1)
    assert "m 2 is live" in rollout.undo(store, "m", 1, before)
    assert rollout.read(store).history["m"] == [1, 2]
    before = rollout.promote(store, "m", 1)
    rollout.promote(store, "m", 3)
    assert "m 3 is live" in rollout.undo(store, "m", 1, before)


def test_the_wait_for_the_lock_is_announced_and_ends(store, monkeypatch, capsys):
    store = filled(store)
    monkeypatch.setattr(layout, "LOCK_SECONDS", 0)
    with FileLock(store.lock_file).acquire(), pytest.raises(TfleetError, match="still locked"):
        rollout.rollback(store, "m")
    assert "Waiting" in capsys.readouterr().err
