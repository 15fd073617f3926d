"""When the next sync point is, when a checkpoint is due, and how fast training goes."""

import time

_SYNC_SECONDS = 0.25
_FIRST_CHECKPOINT_SECONDS = 5
_CHECKPOINT_SHARE = 0.02  # of the training time


class SyncSchedule:
    def __init__(self, step: int, checkpoint_seconds: float) -> None:
        self.step_seconds = 0.0
        self._interval = checkpoint_seconds
        self._synced = (time.perf_counter(), step)
        self._checkpoint_at = time.perf_counter() + min(checkpoint_seconds, _FIRST_CHECKPOINT_SECONDS)
        self._examples = 0
        self._marks = [(time.perf_counter(), 0)]

    def steps_to_next_sync(self, step: int) -> int:
        (then, before), self._synced = self._synced, (time.perf_counter(), step)
        self.step_seconds = (self._synced[0] - then) / max(step - before, 1)
        return max(1, min(int(_SYNC_SECONDS / self.step_seconds), 16 * (step - before)))

    @property
    def checkpoint_due(self) -> bool:
        return time.perf_counter() >= self._checkpoint_at

    def checkpointed(self, seconds: float) -> None:
        wait = max(self._interval, seconds / _CHECKPOINT_SHARE) if self._interval else 0
        self._checkpoint_at = time.perf_counter() + wait

    def count(self, examples: int) -> None:
        self._examples += examples
        if len(self._marks) == 1:
            self.mark()

    def mark(self) -> None:
        """Notes the end of the first call and of the first epoch, which trace and compile."""
        if len(self._marks) < 3:
            self._marks.append((time.perf_counter(), self._examples))

    @property
    def examples_per_second(self) -> float:
        """Since the last mark that has training after it."""
        start, examples = next((m for m in reversed(self._marks) if m[1] < self._examples), self._marks[0])
        return (self._examples - examples) / (time.perf_counter() - start)
