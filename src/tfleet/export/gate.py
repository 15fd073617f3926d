"""Decides whether a proven export is good enough to serve."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfleet.data.prepared import Prepared
from tfleet.data.schema import Schema
from tfleet.errors import TfleetError
from tfleet.export import scores
from tfleet.export.scores import Outcome, Scored
from tfleet.model.targets import output_name
from tfleet.runtime import Servable
from tfleet.store import versions
from tfleet.store.run import Run
from tfleet.store.versions import Verdict

_STANDARD_ERRORS = 2


def judge(
    run: Run, data: Prepared, new: Servable, scored: Scored, live: int | None, weights: np.ndarray | None
) -> Verdict:
    """With class `weights`, rows count as they did in training."""
    judgement = _Judgement(data.schema, weights, run.plan.job.gate.tolerance)
    if live is None:
        return judgement.against_constant(scored)
    folder = run.store.version(run.name, live)
    try:
        versions.verify(run.store, run.name, live)
    except TfleetError:
        verdict = judgement.against_constant(scored)
        return verdict.model_copy(update={"reason": f"{verdict.reason}; live version {live} is damaged"})
    schema = Schema.of_version(folder)
    with Servable(folder) as old:
        if breaks := _signature_changes(old, new) + _meaning_changes(schema, data.schema):
            reason = f"clients of version {live} would break: {'; '.join(breaks[:5])}"
            return Verdict(passed=False, reason=reason, against=f"version {live}")
        before = scores.score(old, data, schema)
    unseen = ~np.isin(before.keys, np.load(folder / versions.SEEN_ROWS))
    if not unseen.any():
        verdict = judgement.against_constant(scored)
        note = f"; version {live} trained on every test row" if len(unseen) else ""
        return verdict.model_copy(update={"reason": verdict.reason + note})
    return judgement.against_live(scored, before, unseen, live)


def _signature_changes(old: Servable, new: Servable) -> list[str]:
    def form(info: Any) -> tuple[str, list[int]]:
        return tf.as_dtype(info.dtype).name, [dim.size for dim in info.tensor_shape.dim]

    changes = []
    for name, before in old.signatures.items():
        if name.startswith("__"):  # TensorFlow's own
            continue
        if name not in new.signatures:
            changes.append(f"the signature {name} is gone")
            continue
        after = new.signatures[name]
        changes += [f"the input {key!r} is new" for key in sorted(set(after.inputs) - set(before.inputs))]
        for side, was, now in (
            ("input", before.inputs, after.inputs),
            ("output", before.outputs, after.outputs),
        ):
            for key in sorted(was):
                if key not in now:
                    changes.append(f"the {side} {key!r} is gone")
                elif form(was[key]) != form(now[key]):
                    changes.append(f"the {side} {key!r} was {form(was[key])} and is {form(now[key])}")
    return changes


def _meaning_changes(old: Schema, new: Schema) -> list[str]:
    """Changes that keep every shape, and so would go unnoticed."""
    changes = []
    for before, after in zip(old.targets, new.targets, strict=False):
        if before.name.casefold() != after.name.casefold():
            changes.append(f"the target was {before.name!r} and is {after.name!r}")
        elif before.classes != after.classes:
            changes.append(f"the classes were {before.classes[:10]} and are {after.classes[:10]}")
    dates = {column.name for column in new.of_kind("date")}
    return changes + [
        f"{c.name!r} is now a date" for c in old.columns if c.kind != "date" and c.name in dates
    ]


class _Judgement:
    """Compares mean squared errors, which are steadier than accuracy. Every target must pass."""

    def __init__(self, schema: Schema, weights: np.ndarray | None, tolerance: float | None) -> None:
        self._schema, self._weights, self._tolerance = schema, weights, tolerance

    def against_constant(self, scored: Scored) -> Verdict:
        if not scored.outcomes:
            return Verdict(passed=True, reason="no test rows, so only the export was proven")
        verdicts = []
        for index, outcome in enumerate(scored.outcomes):
            weight = self._row_weights(outcome)
            error, constant = outcome.error * weight, outcome.constant_error * weight
            verdict = self._verdict(index, error, constant, "a constant", error.mean() < constant.mean())
            if not verdict.passed and (reason := self._on_accuracy(index, outcome)):
                verdict = verdict.model_copy(update={"passed": True, "reason": reason})
            verdicts.append(verdict)
        return min(verdicts, key=lambda verdict: verdict.passed)

    def against_live(self, scored: Scored, before: Scored, rows: np.ndarray, live: int) -> Verdict:
        verdicts = []
        for index, (outcome, earlier) in enumerate(zip(scored.outcomes, before.outcomes, strict=True)):
            weight = self._row_weights(outcome)
            error, old = (outcome.error * weight)[rows], (earlier.error * weight)[rows]
            if self._tolerance is None:
                noise = _STANDARD_ERRORS * (error - old).std() / np.sqrt(len(error))
                passed = error.mean() <= old.mean() + noise
            else:
                passed = self._score(index, error) <= self._score(index, old) * (1 + self._tolerance)
            verdicts.append(self._verdict(index, error, old, f"version {live}", passed))
        # A chain of versions, each worse by less than noise, must not end below a constant.
        return min([*verdicts, self.against_constant(scored)], key=lambda verdict: verdict.passed)

    def _row_weights(self, outcome: Outcome) -> Any:
        return 1 if self._weights is None else (by_row := self._weights[outcome.actual]) / by_row.mean()

    def _on_accuracy(self, index: int, outcome: Outcome) -> str | None:
        """An overconfident classifier can lose on probabilities, and still be right far more often."""
        if self._metric(index) != "brier":
            return None
        rows = len(outcome.actual)
        accuracy, commonest = (
            np.mean(outcome.actual == outcome.predicted),
            np.bincount(outcome.actual).max() / rows,
        )
        if accuracy <= commonest + _STANDARD_ERRORS * np.sqrt(commonest * (1 - commonest) / rows):
            return None
        return f"accuracy {accuracy:.3f} against {commonest:.3f} for a constant, on {rows:,} test rows"

    def _metric(self, index: int) -> str:
        if not self._schema.targets:
            return "mse"
        return "brier" if self._schema.targets[index].classes else "rmse"

    def _score(self, index: int, errors: np.ndarray) -> float:
        return float(np.sqrt(errors.mean()) if self._metric(index) == "rmse" else errors.mean())

    def _verdict(
        self, index: int, error: np.ndarray, other: np.ndarray, against: str, passed: Any
    ) -> Verdict:
        metric = output_name(self._schema, index, self._metric(index))
        score, theirs = self._score(index, error), self._score(index, other)
        named = metric if self._weights is None else f"class-weighted {metric}"
        return Verdict(
            passed=bool(passed),
            reason=f"{named} {score:.5g} against {theirs:.5g} for {against}, on {len(error):,} test rows "
            "(lower is better)",
            metric=metric,
            score=score,
            against=against.removeprefix("a "),
            against_score=theirs,
            rows=len(error),
        )
