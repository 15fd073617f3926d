"""The features and targets of a dataset or an artifact."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, SerializeAsAny

from tfleet.cells.table import Layout
from tfleet.errors import InputError
from tfleet.features.base import Column, Feature
from tfleet.features.kinds import COLUMNS, TARGETS, TENSORS
from tfleet.features.targets.classification import Classification
from tfleet.features.targets.target import Target
from tfleet.features.tensor import Tensor


def _of_its_kind(kinds: dict[str, Any], usual: str = "", **implied: str) -> BeforeValidator:
    """Stored arrays and targets may have no `kind`: a field in `implied` then gives it, or it is `usual`."""

    def load(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        kind = value.get("kind") or next((kind for field, kind in implied.items() if value.get(field)), usual)
        if kind not in kinds:
            raise ValueError(f"this release does not know the kind {kind!r}")
        return kinds[kind].model_validate(value)

    return BeforeValidator(load)


class Schema(BaseModel):
    """A table has columns, any other data has arrays, and an autoencoder's data has no targets.

    Prepared rows are a dict of arrays: one for each of `groups`, `target-N` for each target, and `weight`.
    """

    columns: list[Annotated[SerializeAsAny[Column], _of_its_kind(COLUMNS)]] = []
    arrays: list[Annotated[SerializeAsAny[Tensor], _of_its_kind(TENSORS, "tensor", image="image")]] = []
    targets: list[
        Annotated[SerializeAsAny[Target], _of_its_kind(TARGETS, "regression", classes="classification")]
    ] = []
    layout: Layout | None = None  # of the training file, if it was text
    weighted: bool = False
    left_out: dict[str, str] = {}  # column -> why
    key: list[str] = []  # the columns or arrays whose values tell one row from another
    key_is_id: bool = False

    @property
    def features(self) -> list[Feature]:
        return [*self.columns, *self.arrays]

    @property
    def signatures(self) -> tuple[str, ...]:
        return max((feature.signatures for feature in self.features), key=len)

    @property
    def has_images(self) -> bool:
        return any(array.image for array in self.arrays)

    def column_groups(self) -> dict[str, list[Column]]:
        groups: dict[str, list[Column]] = {kind.group: [] for kind in COLUMNS.values()}
        for place, column in enumerate(self.columns):
            groups.setdefault(column.group + f"-{place}" * column.own_array, []).append(column)
        return {key: columns for key, columns in groups.items() if columns}

    def groups(self) -> dict[str, Sequence[Feature]]:
        """The features that are prepared, read and encoded together, by the name of their prepared array."""
        return {**self.column_groups(), **{f"input-{i}": [array] for i, array in enumerate(self.arrays)}}

    def class_weights(self, given: str | Mapping[str, float] | None) -> np.ndarray | None:
        """A weight for each class, if a job's `train.class_weight` is `given`."""
        if not given:
            return None
        if len(self.targets) != 1 or not isinstance(self.targets[0], Classification):
            raise InputError(
                "train.class_weight needs exactly one target, with classes. Use data.weight instead."
            )
        return self.targets[0].class_weights(given)

    def output_name(self, target: int, key: str) -> str:
        """The name of an output or metric, such as `prediction`, for one of the targets."""
        return key if len(self.targets) <= 1 else f"{key}_{self.targets[target].name}"

    def answers_for(self, target: int, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """One target's outputs, by the names that they would have if it were the only one."""
        names = {key: self.output_name(target, key) for key in ("prediction", "probabilities")}
        return {key: outputs[name] for key, name in names.items() if name in outputs}

    def interface_changes(self, earlier: "Schema") -> list[str]:
        """Why clients of the `earlier` schema's export would break, though no shape or type has changed."""
        features = {feature.name: feature for feature in self.features}
        changes = [now.interface_change(was) for was, now in zip(earlier.targets, self.targets, strict=False)]
        changes += [
            features[was.name].interface_change(was) for was in earlier.features if was.name in features
        ]
        return [change for change in changes if change]

    def describe(self) -> dict[str, Any]:
        """What the `describe` signature tells a client, which it cannot read from the other signatures."""
        return {
            "columns": {column.name: column.kind for column in self.columns},
            "fields": {
                c.name: c.model_dump(include=c.client_fields, exclude_defaults=True) for c in self.columns
            },
            "layout": self.layout and asdict(self.layout),
            "classes": {
                self.output_name(i, "probabilities"): t.classes
                for i, t in enumerate(self.targets)
                if t.classes
            },
        }
