"""A writer whose role another has claimed can change nothing, even half way through a change."""

import pytest

from tfleet.store import fence, files


@pytest.fixture
def role(tmp_path, monkeypatch):
    monkeypatch.setenv(fence.VARIABLE, "")
    (tmp_path / "store" / fence.FOLDER).mkdir(parents=True)
    return tmp_path / "store" / fence.FOLDER / "m"


@pytest.mark.parametrize("successor", ["worker", "driver"])
def test_a_replaced_worker_neither_writes_nor_removes(role, monkeypatch, successor):
    store = role.parents[1]
    assert not fence.claim(role)
    fence.claim(worker := fence.own() / "worker-0")
    old = fence.own()
    files.write(store / "kept", "first")
    with files.scratch(store) as draft:
        draft.write_text("late")
        assert fence.claim(worker if successor == "worker" else role)
        files.write(store / "kept", "second")
        monkeypatch.setenv(fence.VARIABLE, str(old))
        with pytest.raises(fence.Replaced):
            files.commit(draft, store / "kept")
    for change in (lambda: files.remove(store / "kept"), lambda: files.write(store / "new", "")):
        with pytest.raises(fence.Replaced):
            change()
    assert {path.name for path in store.iterdir()} == {fence.FOLDER, "kept"}
    assert (store / "kept").read_text() == "second"
