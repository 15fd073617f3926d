"""Fits each feature and target to the training rows."""

from collections import Counter

import numpy as np

from tfleet.cells.header import Header
from tfleet.cells.text import listing
from tfleet.data.ingest.staging import IngestPlan, Staged
from tfleet.data.row_store import RowStore, blocks
from tfleet.errors import InputError
from tfleet.features.base import FEATURES, Column
from tfleet.features.schema import Schema
from tfleet.features.targets.choose import fit_target
from tfleet.features.targets.target import TargetValues
from tfleet.job.data import DataSpec


def fit_schema(spec: DataSpec, plan: IngestPlan, rows: RowStore, staged: Staged, train: np.ndarray) -> Schema:
    images = any(array.image for array in plan.arrays)
    orders = _class_orders(spec, list(plan.targets))
    fitted = []
    for name, task in plan.targets.items():
        values, order = _target_values(name, rows, staged, train), plan.class_names or orders.get(name, [])
        target, notes = fit_target(values, task, order, images=images)
        fitted.append(target)
        plan.notes += notes
    columns = _fit_columns(plan, rows, train)
    if not (inputs := [part.name for part in columns] + [part.name for part in plan.arrays]):
        reasons = listing([f"{name} {why}" for name, why in plan.left_out.items()], 5)
        raise InputError(
            f"The data has no column to learn from{': ' if reasons else ''}{reasons}. "
            "Add one, or give one a kind in data.columns."
        )
    if plan.weight and not any(batch[0].to_numpy().any() for batch in rows.gather(train, [plan.weight])):
        raise InputError(f"The weight {plan.weight!r} is 0 in every training row. Expected some above 0.")
    return Schema(
        columns=columns,
        arrays=plan.arrays,
        targets=fitted,
        layout=plan.layout,
        weighted=bool(plan.weight),
        left_out=plan.left_out,
        key=[plan.id] if plan.id else inputs if images else [*inputs, *plan.targets],
        key_is_id=bool(plan.id),
    )


def _class_orders(spec: DataSpec, targets: list[str]) -> dict[str, list[str]]:
    if isinstance(spec.classes, dict):
        header = Header(targets, "data.target", "target")
        return {targets[header.find(name)]: classes for name, classes in spec.classes.items()}
    if spec.classes and len(targets) != 1:
        raise InputError(
            f"data.classes is one list for {len(targets)} targets. Expected a list under each target's name."
        )
    return {targets[0]: spec.classes} if spec.classes else {}


def _target_values(name: str, rows: RowStore, staged: Staged, train: np.ndarray) -> TargetValues:
    if (array := staged.arrays.get(name)) is not None:
        return TargetValues(
            name,
            len(rows),
            array.shape[1:],
            lambda: (array[block] for block in blocks(np.arange(len(rows)), array[0].nbytes)),
            lambda: (array[block] for block in blocks(train, array[0].nbytes)),
        )
    return TargetValues(
        name,
        len(rows),
        (),
        lambda: (batch[0] for batch in rows.scan([name])),
        lambda: (batch[0] for batch in rows.gather(train, [name])),
    )


def _fit_columns(plan: IngestPlan, rows: RowStore, train: np.ndarray) -> list[Column]:
    """The plan's columns, fitted. Those that never vary move to its `left_out`."""
    seen = {column.name: column.accumulator() for column in plan.columns}
    for batch in rows.gather(train, list(seen)) if seen else ():
        for name, accumulator in seen.items():
            accumulator.add(batch[name])
    fitted = []
    for planned in plan.columns:
        name, chosen = planned.name, planned.name in plan.chosen
        column, distinct = planned.fit(seen[name], chosen=chosen)
        if not distinct and chosen:
            raise InputError(f"The column {name!r} is empty in the training rows. Fill it, or drop it.")
        if distinct and (distinct > 1 or column.has_missing or chosen):
            fitted.append(column)
        else:
            plan.left_out[name] = f"{'has one value' if distinct else 'is empty'} in the training rows"
    _name_own_inputs(fitted)
    return fitted


def _name_own_inputs(columns: list[Column]) -> None:
    for column in columns:
        if column.own_input and column.input == FEATURES:
            column.input = column.name
    sizes = Counter(column.input for column in columns)
    for column in columns:
        if column.own_input and sizes[column.input] > 1:
            raise InputError(
                f"The {column.kind} {column.name!r} shares the input {column.input!r} with other columns. "
                "Give it an input of its own in data.inputs."
            )
