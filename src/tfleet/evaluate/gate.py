"""Decides whether a verified export is good enough to serve."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tfleet.data.dataset import Dataset
from tfleet.errors import TfleetError
from tfleet.evaluate import meaning
from tfleet.evaluate.comparison import Comparison, Errors
from tfleet.evaluate.interface import breaking_changes
from tfleet.evaluate.metrics import Scored, metrics, score, score_requests
from tfleet.evaluate.requirements import unmet
from tfleet.evaluate.revised_rows import revised_rows
from tfleet.job.gate import GateSpec
from tfleet.runtime.artifact import Artifact
from tfleet.runtime.references import ENOUGH_ROWS, References
from tfleet.store.versions import Verdict

_FEW_ROWS = 30
_CHANGED = "the data's meaning seems to have changed, so a person must decide"


def judge(
    candidate: Artifact,
    data: Dataset,
    spec: GateSpec,
    *,
    live: Artifact | None = None,
    best: Artifact | None = None,
    weights: np.ndarray | None = None,
    scored: Scored | None = None,
) -> Verdict:
    """The first check that the candidate fails, or else how it compares. Every target must pass.

    Args:
        candidate: The export to judge.
        data: What it was trained on.
        spec: The job's `gate` section.
        live: The version that it would replace.
        best: The best of the versions that led up to `live`, if that is another one.
        weights: The job's class weights, by which rows count for every version.
        scored: The candidate on the test rows, if it has been scored already.
    """
    if live and (breaks := breaking_changes(live, candidate)):
        reason = f"clients of {live.label} would break: {'; '.join(breaks[:5])}"
        return Verdict(passed=False, reason=reason, against=live.label)
    judge = _Judge(candidate, data, spec, weights, scored or score(candidate, data, weights))
    verdicts = [*(judge.against_live(live) if live else ()), judge.against_constant(live)]
    if short := unmet(spec.require, metrics(judge.test.outcomes, candidate.schema)):
        verdicts.append(Verdict(passed=False, reason=short, against="gate.require"))
    verdict = _deciding(verdicts)
    if live and verdict.passed:
        verdict = judge.against_best(verdict, live, best)
    remarks = (verdict.reason, judge.drift if verdict.passed else "", judge.damage)
    return verdict.model_copy(update={"reason": "; ".join(filter(None, remarks))})


def _deciding(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: (verdict.passed, not verdict.held))


class _Judge:
    def __init__(
        self, candidate: Artifact, data: Dataset, spec: GateSpec, weights: np.ndarray | None, test: Scored
    ) -> None:
        self._candidate, self._data, self._tolerance, self._weights = candidate, data, spec.tolerance, weights
        self._split = "test" if data.rows("test") else "validation"
        self._compared: dict[Artifact, list[Comparison]] = {}
        self.test, self.damage, self.drift = test, "", ""

    @cached_property
    def _validation(self) -> Scored:
        return score(self._candidate, self._data, self._weights, "validation")

    def against_constant(self, live: Artifact | None) -> Verdict:
        if not self.test.outcomes:
            return Verdict(passed=True, reason="no test rows, so only the export was verified")
        today = self._today(live) if live else []
        return _deciding([self._against_constant(errors, today) for errors in self._errors(self.test)])

    def _against_constant(self, errors: Errors, today: list[Comparison]) -> Verdict:
        verdict = self._verdict(errors, errors.constant, "a constant", "test rows", passed=True)
        if errors.beats_constant():
            return verdict
        if errors.tells_classes_apart():
            accuracy = errors.classes.found.sum() / errors.classes.actual.sum()
            return _adding(
                verdict, f"its classes are right more often than by chance: accuracy {accuracy:.3f}"
            )
        if not errors.mean < errors.constant:
            return verdict.model_copy(update={"passed": False})
        if today and ((old := today[errors.index].old).beats_constant() or old.tells_classes_apart()):
            return verdict  # the live version shows that the lead is real, and this one is held to its error
        more = self._errors(self._validation)
        if more and (both := errors.joined(more[errors.index])).beats_constant():
            return _adding(verdict, f"with the validation rows, {both.rows:,} in all, that is beyond chance")
        return _adding(verdict, "so small a lead on so few rows could be chance", passed=False)

    def against_live(self, live: Artifact) -> Iterator[Verdict]:
        """Today's rows cannot show that today's labels are broken. The live version's rows can."""
        today = self._today(live)
        try:
            rows = live.references
        except TfleetError as error:
            rows = None
            self.damage = f"{error}, so the two versions' answers were compared instead"
        if not rows and (change := meaning.changed_answers(self._candidate, live, self._data, today)):
            yield Verdict(passed=False, held=True, reason=f"{_CHANGED}: {change}", against=live.label)
        if not rows and not today:
            rows = References.of(self._data, live.schema, held_out=False)
        earlier, unrevised = self._earlier(live, rows) if rows else ([], [])
        held_out = rows is not None and rows.held_out
        # A target that is worse comes first, because a pass quotes the first verdict.
        for now in sorted(today, key=lambda pair: not pair.rise > 0):
            then = earlier[now.new.index] if held_out else None
            allowance = self._todays_allowance(now, then, revised=bool(unrevised))
            yield self._within(now, allowance, live, f"{self._split} rows")
        for then in earlier:
            gain = -today[then.new.index].rise if today else 0
            if not held_out:  # fitting training rows less closely need be no fault; twice the error is
                allowance = min(then.drift_allowance(), then.old.mean + 2 * max(gain, 0))
            else:
                allowance = then.drift_allowance(gain) if today else self._allowance(then)
            where = f"rows that {live.label} {'held out' if held_out else 'trained on'}"
            yield self._on_its_rows(live, then, today, allowance, where)
        for then in unrevised:
            yield self._on_its_rows(live, then, today, then.drift_allowance(), "rows that neither trained on")

    def _todays_allowance(self, now: Comparison, then: Comparison | None, *, revised: bool) -> float:
        """It is wider if the live version's rows speak for the candidate."""
        allowance = self._allowance(now)
        if (
            self._tolerance is not None
            or not then
            or not (both := now.joined(then)).rise <= both.noise_allowance()
        ):
            return allowance
        if revised:  # today's rows favour the live version, which trained on many in another form
            return max(allowance, now.widest_allowance())
        return max(allowance, min(2 * allowance, now.widest_allowance()))

    def _on_its_rows(
        self, live: Artifact, then: Comparison, today: list[Comparison], allowance: float, where: str
    ) -> Verdict:
        allowance = max(allowance, then.tolerated(self._tolerance or 0))
        verdict = self._within(then, allowance, live, where)
        if verdict.passed and today and then.rise > max(then.noise_allowance(), self._allowance(then)):
            loss = self._verdict(then.new, then.old.mean, live.label, where, passed=True).reason
            self.drift = self.drift or f"the data has drifted a little: {loss}"
        if then.rise <= allowance or not today or not meaning.has_changed(today[then.new.index], then):
            return verdict
        moved = meaning.moved_target(self._candidate, live, then.new.index)
        reason = "; ".join(filter(None, [f"{_CHANGED}: {verdict.reason}", moved]))
        return verdict.model_copy(update={"held": True, "reason": reason})

    def against_best(self, verdict: Verdict, live: Artifact, best: Artifact | None) -> Verdict:
        """Small steps down must not add up. A pass names the version that the next one has to stay near."""
        if best is None or breaking_changes(best, self._candidate):
            best = live
        pairs = self._today(best)
        for pair in pairs if best is not live else ():
            if not (
                found := self._within(pair, 2 * self._allowance(pair), best, f"{self._split} rows")
            ).passed:
                return _adding(found, "versions that were each a little worse have fallen too far below it")
        better = pairs and all(pair.rise <= 0 for pair in pairs)
        return verdict.model_copy(update={"best": None if better else best.version})

    def _today(self, other: Artifact) -> list[Comparison]:
        """Both on the new data's held-out rows, less those that the other trained on."""
        if other not in self._compared:
            new = self.test if self._split == "test" else self._validation
            old = score(other, self._data, self._weights, self._split)
            self._compared[other] = self._pairs(new, old, ~other.trained_on(old.keys))
        return self._compared[other]

    def _earlier(self, live: Artifact, rows: References) -> tuple[list[Comparison], list[Comparison]]:
        """Both on the live version's rows, and again without any that the candidate saw in another form.

        Either neither has trained on the rows, or both have.
        """
        new, old = (score_requests(each, rows.requests(), self._weights) for each in (self._candidate, live))
        fair = self._candidate.trained_on(rows.keys) != rows.held_out
        if rows.held_out and fair.sum() < min(ENOUGH_ROWS, len(fair)):
            for batch in self._data.requests("validation"):
                fair |= np.isin(rows.keys, batch.keys)
        if fair.sum() < min(_FEW_ROWS, len(fair) / 2):
            fair[:] = True  # this favours the candidate, and still shows a great loss
        unrevised = fair & ~revised_rows(rows, self._data, live.schema) if rows.held_out else fair
        again = _FEW_ROWS <= unrevised.sum() < 0.8 * fair.sum()
        new = self._with_constant(new)
        return self._pairs(new, old, fair), self._pairs(new, old, unrevised) if again else []

    def _with_constant(self, scored: Scored) -> Scored:
        """An autoencoder's constant is the mean training row, whose error is known only on today's rows."""
        if not self._candidate.schema.targets:
            today = self.test if self.test.outcomes else self._validation
            if today.outcomes:
                scored.outcomes[0].constant_error[:] = today.outcomes[0].constant_error.mean()
        return scored

    def _errors(self, scored: Scored) -> list[Errors]:
        schema = self._candidate.schema
        return [
            Errors(schema, index, outcome, self._weights) for index, outcome in enumerate(scored.outcomes)
        ]

    def _pairs(self, new: Scored, old: Scored, rows: np.ndarray) -> list[Comparison]:
        return list(map(Comparison, self._errors(new.only(rows)), self._errors(old.only(rows))))

    def _allowance(self, pair: Comparison) -> float:
        return pair.noise_allowance() if self._tolerance is None else pair.tolerated(self._tolerance)

    def _within(self, pair: Comparison, allowance: float, other: Artifact, where: str) -> Verdict:
        verdict = self._verdict(pair.new, pair.old.mean, other.label, where, passed=pair.rise <= allowance)
        if verdict.passed and (lost := pair.lost_class()):
            reason = f"{lost} for {other.label}, on {pair.new.rows:,} {where}"
            return verdict.model_copy(update={"passed": False, "reason": reason})
        if verdict.passed and pair.rise > 0:
            bound = "noise" if self._tolerance is None else "gate.tolerance"
            return _adding(verdict, f"that is worse, but the difference is within {bound}")
        return verdict

    def _verdict(self, errors: Errors, theirs: float, against: str, where: str, *, passed: bool) -> Verdict:
        ours, theirs = errors.score(errors.mean), errors.score(theirs)
        named = errors.metric if self._weights is None else f"class-weighted {errors.metric}"
        return Verdict(
            passed=passed,
            reason=f"{named} {ours:.5g} against {theirs:.5g} for {against}, on {errors.rows:,} {where} "
            "(lower is better)",
            metric=errors.metric,
            score=ours,
            against=against.removeprefix("a "),
            against_score=theirs,
            rows=errors.rows,
        )


def _adding(verdict: Verdict, remark: str, *, passed: bool | None = None) -> Verdict:
    passed = verdict.passed if passed is None else passed
    return verdict.model_copy(update={"passed": passed, "reason": f"{verdict.reason}; {remark}"})
