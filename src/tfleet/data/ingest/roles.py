"""Matches the names in a job's `data` section with those in the source."""

from typing import NamedTuple

from tfleet.cells.header import Header
from tfleet.cells.text import listing
from tfleet.data.ingest.staging import IngestPlan
from tfleet.errors import InputError
from tfleet.features.base import Column
from tfleet.features.kinds import COLUMNS
from tfleet.job.data import TAGS, DataSpec

# Reasons to leave a column out that are the job's choice, not a guess from the data.
BY_THE_JOB = _DROPPED, _ID, _UNLISTED, _NO_TARGET = (
    "dropped by the job",
    "is the id",
    "is in none of data.inputs",
    "an autoencoder has no target",
)


class Roles(NamedTuple):
    plan: IngestPlan  # with its targets, weight and id
    candidates: list[str]  # what may be an input, in the source's order
    kinds: dict[str, type[Column]]
    inputs: dict[str, str]  # column -> model input


def assign(spec: DataSpec, header: Header, default_target: str | None = None) -> Roles:
    def own(name: str) -> str:
        return header.names[header.find(name)]

    names = [name for name in header.names if name]
    kinds = {own(name): COLUMNS[kind] for name, kind in spec.columns.items() if kind != TAGS}
    tagged = {own(name) for name, kind in spec.columns.items() if kind == TAGS}
    targets = [own(name) for name in spec.target] or ([default_target] if default_target else [])
    if not targets and spec.task != "autoencoder":
        raise InputError(
            f"No target is given. Name what to predict with --target or data.target: {listing(names)}."
        )
    plan = IngestPlan(id=own(spec.id) if spec.id else None, weight=own(spec.weight) if spec.weight else None)
    plan.left_out = {own(name): _DROPPED for name in spec.drop}
    if isinstance(spec.missing, dict):
        plan.missing = {own(name): spellings for name, spellings in spec.missing.items()}
    elif spec.missing is not None:
        plan.missing = dict.fromkeys(names, spec.missing)
    if stray := tagged - set(targets):
        raise InputError(f"{min(stray)!r} is given the kind {TAGS}, which only a target can have.")
    if plan.id:
        plan.left_out[plan.id] = _ID

    parts: dict[str, str] = {}
    claims = [(name, "the target") for name in targets] + [(plan.weight, "the weight")]
    claims += [(name, "dropped" if name != plan.id else "the id") for name in plan.left_out]
    claims += [
        (own(name), f"in the input {group}") for group, members in spec.inputs.items() for name in members
    ]
    for name, part in claims:
        if name in parts:
            raise InputError(f"{name!r} is both {parts[name]} and {part}. Give it one part in the job.")
        if name:
            parts[name] = part

    for name in targets:
        if spec.task == "autoencoder":
            plan.left_out[name] = _NO_TARGET
        elif task := kinds[name].task if name in kinds else TAGS if name in tagged else spec.task:
            plan.targets[name] = task
        else:
            allowed = ", ".join(key for key, kind in COLUMNS.items() if kind.task)
            raise InputError(
                f"The target {name!r} is given the kind {kinds[name].kind_name()}. Expected: {allowed}."
            )
    inputs = {own(name): group for group, members in spec.inputs.items() for name in members}
    free = [name for name in names if name in inputs or name not in parts]
    if inputs:
        unlisted = [
            name for name in free if name not in inputs and not (name in kinds and kinds[name].own_input)
        ]
        plan.left_out |= dict.fromkeys(unlisted, _UNLISTED)
    return Roles(plan, [name for name in free if name not in plan.left_out], kinds, inputs)
