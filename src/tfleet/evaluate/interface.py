"""Whether the clients of one artifact could call another."""

from typing import Any

import tensorflow as tf

from tfleet.runtime.artifact import Artifact
from tfleet.runtime.servable import Servable
from tfleet.wire import KNOWN_SIGNATURE


def breaking_changes(old: Artifact, new: Artifact) -> list[str]:
    return _signature_changes(old.servable, new.servable) + new.schema.interface_changes(old.schema)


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
