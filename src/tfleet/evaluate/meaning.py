"""Signs that the data's meaning has changed since the live version was trained."""

import numpy as np

from tfleet.data.dataset import Dataset
from tfleet.evaluate.comparison import STANDARD_ERRORS, Comparison, standard_error
from tfleet.runtime.artifact import Artifact
from tfleet.runtime.references import References

_MOST_DISAGREEMENT = 0.1  # as a share of the variance of the live version's answers
_MOST_SURPRISE = 0.5  # as a share of a constant's error


def has_changed(now: Comparison, then: Comparison) -> bool:
    """Of a candidate that loses on the live version's rows: whether that version is lost on today's."""
    surprise = now.old.mean - then.old.mean
    return -now.rise > now.noise_allowance() or surprise > max(then.old.mean, _MOST_SURPRISE * then.constant)


def moved_target(candidate: Artifact, live: Artifact, index: int) -> str | None:
    targets = candidate.schema.targets
    return targets[index].moved_from(live.schema.targets[index]) if targets else None


def changed_answers(
    candidate: Artifact, live: Artifact, data: Dataset, today: list[Comparison]
) -> str | None:
    """For a live version that kept no rows. Other answers may be better ones, so they need a second sign."""
    rows = References.of(data, live.schema)
    replies = [
        [each.run(batch.signature, batch.feeds) for batch in rows.requests()] for each in (candidate, live)
    ]
    for index, target in enumerate(live.schema.targets):
        new, old = (_numbers([live.schema.answers_for(index, reply) for reply in each]) for each in replies)
        if np.square(new - old).mean() <= _MOST_DISAGREEMENT * old.var(axis=0).mean():
            continue
        if sign := moved_target(candidate, live, index) or (today and _surprise(live, today[index])):
            return f"the answers for {target.name!r} are far from those of {live.label}, and {sign}"
    return None


def _numbers(answers: list[dict[str, np.ndarray]]) -> np.ndarray:
    """The prediction if it is a number, or else the probabilities."""
    name = next(name for name, values in answers[0].items() if values.dtype.kind == "f")
    return np.concatenate([each[name] for each in answers], dtype=np.float64)


def _surprise(live: Artifact, today: Comparison) -> str | None:
    """Whether the live version is much worse on today's rows than it was on its own."""
    old = today.old
    errors, recorded = old.outcome.error, live.metrics.get(old.metric)
    # If it had no test rows, the candidate shows what error to expect.
    expected = today.new.outcome.error.mean() if recorded is None else old.error_of(recorded)
    noise = STANDARD_ERRORS * standard_error(errors)
    bar = min(max(noise, _MOST_DISAGREEMENT * today.constant), _MOST_SURPRISE * today.constant)
    if errors.mean() - expected <= bar or today.rise >= 0:
        return None
    was = "" if recorded is None else f", where it was {recorded:.5g} on its own"
    return f"its {old.metric} is {old.score(errors.mean()):.5g} on the new rows{was}"
