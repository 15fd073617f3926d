"""Each model's versions and last run. The store is read at every scrape, and never written."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import get_args

from prometheus_client.core import GaugeMetricFamily

from tfleet.errors import TfleetError
from tfleet.store import Store, rollout, versions
from tfleet.store.run import Run
from tfleet.store.run_state import Ending, RunOutcome

OUTCOMES = get_args(Ending)


class StoreMetrics:
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._versions()
        yield from self._runs()

    def _versions(self) -> Iterator[GaugeMetricFamily]:
        labels = ["model", "track"]
        numbers = GaugeMetricFamily("tfleet_model_version", "The version to be served.", labels=labels)
        scores = GaugeMetricFamily("tfleet_model_score", "Its test metrics.", labels=[*labels, "metric"])
        state = rollout.read(self._store)
        for track, served in (("stable", state.live), ("canary", state.canary)):
            for name, version in served.items():
                numbers.add_metric([name, track], version)
                with suppress(TfleetError):  # one damaged version must not hide the rest
                    for metric, value in versions.read(self._store, name, version).metrics.items():
                        scores.add_metric([name, track, metric], value)
        yield from (numbers, scores)

    def _runs(self) -> Iterator[GaugeMetricFamily]:
        outcomes = GaugeMetricFamily(
            "tfleet_last_run_outcome", "1 for the last run's outcome, else 0.", labels=["model", "outcome"]
        )
        times = GaugeMetricFamily(
            "tfleet_last_run_timestamp_seconds", "When it ended, or else began.", labels=["model"]
        )
        for folder in sorted(self._store.root.glob("runs/[!.]*")):
            with suppress(TfleetError):  # a stray folder, whose name is no model's
                # By time and not by number, because an earlier run can be resumed.
                known = filter(None, map(_outcome, Run.all(self._store, folder.name)))
                if last := max(known, key=lambda record: record.time, default=None):
                    times.add_metric([folder.name], last.time)
                    for outcome in OUTCOMES:
                        outcomes.add_metric([folder.name, outcome], outcome == last.outcome)
        yield from (outcomes, times)


def _outcome(run: Run) -> RunOutcome | None:
    try:
        record = run.load(RunOutcome)
        if not record or record.outcome != "running" or _is_driven(run):
            return record
        again = run.load(RunOutcome)  # it may have ended, or been resumed, between the two looks
        return record.model_copy(update={"outcome": "killed"}) if again == record else again
    except (FileNotFoundError, ValueError):  # pruned meanwhile, or damaged
        return None


def _is_driven(run: Run) -> bool:
    """Whether a process holds the run's lock. Unlike taking that lock, this works on a read-only volume."""
    with ExitStack() as stack:
        # Runs are locked under the store's lock, so holding that keeps this look from turning a driver away.
        # While either is taken, the run counts as driven: a scrape must not wait for a lock.
        for lock in (run.store.lock_file, Path(run.lock().lock_file)):
            try:
                fcntl.flock(stack.enter_context(lock.open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
            except FileNotFoundError:
                continue
            except BlockingIOError:
                return True
    return False
