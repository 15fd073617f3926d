"""Clears away what nothing needs any more, and says what it takes."""

from pathlib import Path

from tfleet.store import Store, files, versions
from tfleet.store.retention import prune
from tfleet.store.run import Run
from tfleet.store.run_state import RunOutcome, RunResult
from tfleet.terminal import say


def discard(store: Store, runs: list[Run]) -> None:
    """Deletes runs, and the prepared data that only they used."""
    with store.lock():
        used = _data_of(runs)
        for run in runs:
            files.remove(run.path)
        _drop_data(store, used)


def _data_of(runs: list[Run]) -> set[Path]:
    return {run.data for run in runs if run.has_plan}


def _drop_data(store: Store, candidates: set[Path]) -> None:
    for folder in store.root.glob("runs/[!.]*"):
        runs = [Run(folder / str(number)) for number in files.numbered(folder)]
        finished = [run for run in runs if run.finished]
        candidates = candidates - _data_of([run for run in runs if run not in finished[:-1]])
    for path in candidates:
        files.remove(path)


def clean_up(run: Run) -> None:
    """After publishing: prunes old versions, their runs, and prepared data that nothing will read again."""
    store, name, keep = run.store, run.name, run.plan.job.gate.keep
    for path in (
        run.trained,
        run.expected,
        run.path / "rendezvous",
        *run.path.glob(files.SCRATCH_PREFIX + "*"),
    ):
        files.remove(path)
    for path in sorted(run.checkpoints.glob("[0-9]*"), key=lambda path: int(path.stem))[:-1]:
        files.remove(path)
    with store.lock():
        pruned = prune(store, name, keep)
        kept, runs = set(versions.numbers(store, name)), Run.all(store, name)
        plans = [other.plan for other in runs if other.has_plan and not other.finished]
        continued = {plan.job.train.continue_from for plan in plans}
        old = [other for other in runs[:-keep] if other.number not in continued and _is_spent(other, kept)]
        used = _data_of(runs)
        discard(store, old)
        _drop_data(store, used)
    taken = [_named("version", pruned), _named("run", [other.number for other in old])]
    if any(taken):
        say(f"Deleted {' and '.join(filter(None, taken))} of {name}, because gate.keep is {keep}.")


def _is_spent(run: Run, kept: set[int]) -> bool:
    """Whether its version has gone, or it failed with nothing to go on from."""
    if run.is_active():
        return False
    if result := run.load(RunResult):
        return result.version not in kept
    outcome = run.load(RunOutcome)
    return outcome is not None and outcome.outcome == "failed" and not run.has_checkpoint


def _named(noun: str, numbers: list[int]) -> str:
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}" if numbers else ""
