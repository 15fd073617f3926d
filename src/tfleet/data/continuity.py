"""Keeps new data readable as an earlier version read it: for that version's clients, or for its weights."""

from dataclasses import dataclass, field, replace
from typing import Any

from tfleet.cells.text import listing, normalize_name
from tfleet.data.dataset import Dataset
from tfleet.data.ingest.roles import BY_THE_JOB
from tfleet.features.base import Column
from tfleet.features.schema import Schema
from tfleet.features.targets.target import Target
from tfleet.job.data import DataSpec


@dataclass(frozen=True)
class Adjustments:
    """What overrules inference and fitting."""

    held: dict[str, str] = field(default_factory=dict)  # columns to leave out, and why
    kinds: dict[str, str] = field(default_factory=dict)
    columns: list[Column] | None = None  # in place of the fitted ones
    targets: list[Target] | None = None

    @property
    def notes(self) -> list[str]:
        kept = listing([f"{name} ({kind})" for name, kind in self.kinds.items()])
        return (
            [f"Read as in the live version: {kept}. Give a kind in data.columns to change that"]
            if kept
            else []
        )

    def applied_to(self, spec: DataSpec) -> DataSpec:
        return spec.model_copy(
            update={"drop": [*spec.drop, *self.held], "columns": self.kinds | spec.columns}
        )

    def refitted(self, schema: Schema) -> Schema:
        fitted = {"columns": self.columns or schema.columns, "targets": self.targets or schema.targets}
        return schema.model_copy(update=fitted)

    def as_json(self) -> list[Any]:
        fitted = [each.model_dump(mode="json") for each in [*(self.columns or []), *(self.targets or [])]]
        return [self.held, self.kinds, fitted]


def _chosen(spec: DataSpec) -> set[str]:
    return {normalize_name(name) for names in (spec.columns, *spec.inputs.values()) for name in names}


def for_any_model(spec: DataSpec, schema: Schema, earlier: Schema | None) -> dict[str, str]:
    """The columns to leave out for a model that was not written for them, if others remain."""
    wanted = _chosen(spec) | {normalize_name(column.name) for column in (earlier.columns if earlier else [])}
    held = {
        column.name: f"is {column.kind}; if the model takes that, give it this kind in data.columns"
        for column in schema.columns
        if not column.for_any_model and normalize_name(column.name) not in wanted
    }
    return held if len(held) < len(schema.columns) else {}


def same_inputs(spec: DataSpec, data: Dataset, earlier: Schema) -> Adjustments:
    """Keeps the `earlier` inputs and targets where inference would now change them."""
    schema = data.schema
    chosen = _chosen(spec)
    was = {normalize_name(column.name): column for column in earlier.columns}
    guessed_out = {normalize_name(name) for name, why in earlier.left_out.items() if why not in BY_THE_JOB}
    held, kinds = {}, {}
    for column in schema.columns:
        if (key := normalize_name(column.name)) in chosen:
            continue
        if key in guessed_out or (key not in was and column.name in data.added):
            held[column.name] = "the live version left it out; give it a kind in data.columns to add it"
        elif key in was and was[key].group != column.group:
            kinds[column.name] = was[key].kind
    for name, why in schema.left_out.items():
        if normalize_name(name) in was and why not in BY_THE_JOB and "empty" not in why:
            kinds[name] = was[normalize_name(name)].kind
    for before, now in zip(earlier.targets, schema.targets, strict=False):
        key = normalize_name(now.name)
        if (
            spec.task == "auto"
            and key == normalize_name(before.name)
            and key not in chosen
            and before.kind != now.kind
        ):
            kinds[now.name] = before.column_kind
    return Adjustments(held, kinds)


def same_meanings(
    adjustments: Adjustments, schema: Schema, live: Schema | None, start: Schema | None
) -> Adjustments:
    """Adds the fitted values that the `live` version's clients, and the weights of `start`, depend on."""

    def twin(column: Column, other: Schema | None) -> Column | None:
        same = (each for each in (other.columns if other else []) if each.group == column.group)
        return next((each for each in same if normalize_name(each.name) == normalize_name(column.name)), None)

    columns, targets = [], list(schema.targets)
    for column in schema.columns:
        served, trained = twin(column, live), twin(column, start)
        kept = column.keeping_interface(served) if served else column
        columns.append(kept.continuing(trained) if trained else kept)
    if start:
        places = {normalize_name(column.name): place for place, column in enumerate(start.columns)}
        columns.sort(key=lambda column: places.get(normalize_name(column.name), len(places)))
        targets[: len(start.targets)] = [
            now.continuing(was) for now, was in zip(targets, start.targets, strict=False)
        ]
    changed = replace(adjustments, columns=columns, targets=targets)
    unchanged = replace(adjustments, columns=schema.columns, targets=schema.targets)
    return adjustments if changed.as_json() == unchanged.as_json() else changed
