"""Decides whether a verified export is good enough to serve."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfleet.data.dataset import Dataset
from tfleet.evaluate.metrics import Scored, score
from tfleet.features.schema import Schema
from tfleet.features.targets.target import Outcome
from tfleet.job.gate import GateSpec
from tfleet.runtime.artifact import Artifact
from tfleet.runtime.servable import Servable
from tfleet.store import versions
from tfleet.store.versions import Verdict
from tfleet.wire import KNOWN_SIGNATURE

_STANDARD_ERRORS = 2


def judge(
    candidate: Artifact,
    data: Dataset,
    scored: Scored,
    live: Artifact | None,
    spec: GateSpec,
    weights: np.ndarray | None,
) -> Verdict:
    """`scored` is the candidate on the test rows. With class `weights`, rows count as in training."""
    judgement = _Judgement(candidate.schema, weights, spec.tolerance)
    if live is None:
        return judgement.against_constant(scored)
    if versions.damaged_file(live.path):
        verdict = judgement.against_constant(scored)
        return verdict.model_copy(update={"reason": f"{verdict.reason}; live {live.label} is damaged"})
    breaks = _signature_changes(live.servable, candidate.servable) + candidate.schema.interface_changes(
        live.schema
    )
    if breaks:
        reason = f"clients of {live.label} would break: {'; '.join(breaks[:5])}"
        return Verdict(passed=False, reason=reason, against=live.label)
    before = score(live, data)
    unseen = ~live.trained_on(before.keys)
    if not unseen.any():
        verdict = judgement.against_constant(scored)
        note = f"; {live.label} trained on every test row" if len(unseen) else ""
        return verdict.model_copy(update={"reason": verdict.reason + note})
    return judgement.against_live(scored, before, unseen, live.label)


def _signature_changes(old: Servable, new: Servable) -> list[str]:
    def form(info: Any) -> tuple[str, list[int]]:
        return tf.as_dtype(info.dtype).name, [dim.size for dim in info.tensor_shape.dim]

    changes = []
    for name, before in old.signatures.items():
        if name.startswith("__") or name == KNOWN_SIGNATURE:  # TensorFlow's own, and tfleet's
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


class _Judgement:
    """Compares mean squared errors, which are steadier than accuracy. Every target must pass."""

    def __init__(self, schema: Schema, weights: np.ndarray | None, tolerance: float | None) -> None:
        self._schema, self._weights, self._tolerance = schema, weights, tolerance

    def against_constant(self, scored: Scored) -> Verdict:
        if not scored.outcomes:
            return Verdict(passed=True, reason="no test rows, so only the export was verified")
        verdicts = []
        for index, outcome in enumerate(scored.outcomes):
            weight = self._row_weights(outcome)
            error, constant = outcome.error * weight, outcome.constant_error * weight
            verdict = self._verdict(index, error, constant, "a constant", error.mean() < constant.mean())
            if not verdict.passed and (reason := self._on_accuracy(index, outcome)):
                verdict = verdict.model_copy(update={"passed": True, "reason": reason})
            verdicts.append(verdict)
        return min(verdicts, key=lambda verdict: verdict.passed)

    def against_live(self, scored: Scored, before: Scored, rows: np.ndarray, live: str) -> Verdict:
        verdicts = []
        for index, (outcome, earlier) in enumerate(zip(scored.outcomes, before.outcomes, strict=True)):
            weight = self._row_weights(outcome)
            error, old = (outcome.error * weight)[rows], (earlier.error * weight)[rows]
            if self._tolerance is None:
                noise = _STANDARD_ERRORS * (error - old).std() / np.sqrt(len(error))
                passed = error.mean() <= old.mean() + noise
            else:
                passed = self._score(index, error) <= self._score(index, old) * (1 + self._tolerance)
            verdicts.append(self._verdict(index, error, old, live, passed))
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
        return self._schema.targets[index].error_metric if self._schema.targets else "mse"

    def _score(self, index: int, errors: np.ndarray) -> float:
        return float(np.sqrt(errors.mean()) if self._metric(index) == "rmse" else errors.mean())

    def _verdict(
        self, index: int, error: np.ndarray, other: np.ndarray, against: str, passed: Any
    ) -> Verdict:
        metric = self._schema.output_name(index, self._metric(index))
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
