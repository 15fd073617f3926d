"""Compares a canary's errors and latency with the stable servers', from the servers' own counters."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

MIN_REQUESTS = 20
_STANDARD_ERRORS = 3
_SLOWER, _SLOWER_MICROSECONDS, _SLOW_MARGIN = 1.5, 10_000, 0.1
_COUNT, _BUCKET = ":tensorflow:serving:request_count", ":tensorflow:serving:request_latency_bucket"


@dataclass
class Counts:
    """One model's predictions."""

    errors: float = 0
    within: Counter[float] = field(
        default_factory=Counter
    )  # successes that took at most so many microseconds

    @classmethod
    def of(cls, page: str, name: str) -> Self:
        """Reads a server's Prometheus page."""
        counts = cls()
        ours = "\n".join(line for line in page.splitlines() if line.startswith((_COUNT, _BUCKET)))
        for sample in (s for family in text_string_to_metric_families(ours) for s in family.samples):
            labels = sample.labels
            if labels.get("model_name") != name:
                continue
            # NOT_FOUND is the answer to a call for the other track's version.
            if sample.name == _COUNT and labels["status"] not in ("OK", "NOT_FOUND"):
                counts.errors += sample.value
            elif sample.name == _BUCKET and labels["API"].lower() == "predict":
                counts.within[float(labels["le"])] += int(sample.value)
        return counts

    @property
    def successes(self) -> int:
        return self.within[math.inf]

    @property
    def requests(self) -> float:
        return self.successes + self.errors

    def add_growth(self, earlier: Self, later: Self) -> None:
        """Adds what one server counted between two readings. If it restarted, all of the later one."""
        if later.successes < earlier.successes or later.errors < earlier.errors:
            earlier = type(self)()
        self.errors += later.errors - earlier.errors
        self.within.update({bound: count - earlier.within[bound] for bound, count in later.within.items()})

    def slower_than(self, bound: float) -> int:
        return self.successes - self.within[bound]


def _exceeds(ours: float, of: float, theirs: float, among: float, margin: float = 0) -> bool:
    """Whether one proportion is above another by a margin, and by more than chance."""
    if not of or not among:
        return False
    both = (ours + theirs) / (of + among)
    error = math.sqrt(both * (1 - both) * (1 / of + 1 / among))
    return ours / of - theirs / among > max(margin, _STANDARD_ERRORS * error)


def more_errors(canary: Counts, stable: Counts) -> str | None:
    # One error among few requests is many standard errors from none, so it alone decides nothing.
    if canary.errors > 1 and _exceeds(canary.errors, canary.requests, stable.errors, stable.requests):
        return (
            f"{canary.errors:.0f} of its {canary.requests:.0f} requests failed, "
            f"and {stable.errors:.0f} of the stable servers' {stable.requests:.0f}"
        )
    return None


def objection(canary: Counts, stable: Counts) -> str | None:
    """Why the canary should not be promoted, at the end of its time."""
    if reason := more_errors(canary, stable):
        return reason
    if min(canary.successes, stable.successes) < MIN_REQUESTS:
        return (
            f"it answered {canary.successes} requests and the stable servers {stable.successes}, and "
            f"judging takes {MIN_REQUESTS} on each. Give it more time or a larger share"
        )
    bounds = sorted(stable.within)
    usual = next(bound for bound in bounds if stable.within[bound] >= 0.9 * stable.successes)
    slow = next(bound for bound in bounds if bound >= max(usual * _SLOWER, usual + _SLOWER_MICROSECONDS))
    ours, theirs = canary.slower_than(slow), stable.slower_than(slow)
    if _exceeds(ours, canary.successes, theirs, stable.successes, _SLOW_MARGIN):
        return (
            f"{ours / canary.successes:.0%} of its answers took over {slow / 1000:.0f} ms, "
            f"and {theirs / stable.successes:.0%} of the stable servers'"
        )
    return None
