"""Small SavedModels whose answers can be worked out by hand."""

import json
from datetime import UTC, datetime

import numpy as np
import tensorflow as tf

from tfleet import wire
from tfleet.runtime.servable import WARMUP_FILE
from tfleet.store import files, versions


def _signature(function, **specs):
    specs = {name: spec if isinstance(spec, tuple) else (spec, [None]) for name, spec in specs.items()}
    arguments = {name: tf.TensorSpec(shape, dtype, name) for name, (dtype, shape) in specs.items()}
    return tf.function(function, autograph=False).get_concrete_function(**arguments)


def save_tiny(folder, offset):
    """Not a tfleet export: it checks no shapes. `score` is x / 2 + offset + the colour's number."""
    root = tf.Module()
    root.w, root.b = tf.Variable(0.5), tf.Variable(float(offset))
    colours = tf.lookup.KeyValueTensorInitializer(["red", "green", "blue"], [1, 2, 3], tf.string, tf.int64)
    root.colours = tf.lookup.StaticHashTable(colours, 0)

    def default(x, color):
        number = root.colours.lookup(color)
        score = root.w * x + root.b + tf.cast(number, tf.float32)
        return {"color_id": number, "score": score, "label": tf.where(score > 4, "high", "low")}

    def line(x):
        return {"y": root.w * x + root.b}

    def checked(x):
        with tf.control_dependencies([tf.Assert(tf.reduce_all(x >= 0), ["x must not be negative"])]):
            return {"y": tf.identity(x)}

    types = {"i64": "int64", "i32": "int32", "u8": "uint8", "flag": "bool", "f64": "float64"}
    signatures = {
        "serving_default": _signature(default, x="float32", color="string"),
        "vector": _signature(line, x="float32"),
        "matrix": _signature(line, x=("float32", [None, 2])),
        "identity": _signature(lambda x: {"y": x}, x="float32"),
        "total": _signature(lambda x: {"total": tf.reduce_sum(x)}, x="float32"),
        "uneven": _signature(lambda x: {"y": x, "twice": tf.concat([x, x], 0)}, x="float32"),
        "blob": _signature(lambda data: {"echo_bytes": data, "size": tf.strings.length(data)}, data="string"),
        "blob_only": _signature(lambda data: {"echo_bytes": data}, data="string"),
        "text": _signature(lambda data: {"echo": data}, data="string"),
        "types": _signature(lambda **given: {f"{name}_out": x for name, x in given.items()}, **types),
        "checked": _signature(checked, x="float32"),
    }
    tf.saved_model.save(root, str(folder), signatures)


def save_sign(folder, classes):
    """Shaped as a tfleet export: the first class for a negative x, else the second. `spin` takes a while."""
    root = tf.Module()
    root.zero = tf.Variable(0.0)

    def default(x, note):
        place = tf.cast(x >= root.zero, tf.int32) + 0 * tf.strings.length(note)
        return {"prediction": tf.gather(classes, place), "probabilities": tf.one_hot(place, len(classes))}

    def spin(seconds):
        end = tf.timestamp() + tf.cast(tf.reduce_max(seconds), tf.float64)
        [now] = tf.while_loop(lambda now: now < end, lambda _: [tf.timestamp()], [end - 1])
        return {"done": tf.fill(tf.shape(seconds), now >= end)}

    schema = json.dumps(
        {"columns": {"x": "number", "note": "category"}, "classes": {"probabilities": classes}}
    )
    signatures = {
        "serving_default": _signature(default, x="float32", note="string"),
        "spin": _signature(spin, seconds="float32"),
        "describe": _signature(lambda: {"schema": tf.constant([schema])}),
    }
    tf.saved_model.save(root, str(folder), signatures)
    write_warmup(folder, {"x": np.ones(1, "float32"), "note": np.array(["a"])})


def write_warmup(folder, feeds):
    (folder / WARMUP_FILE).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        writer.write(wire.warmup_record(wire.DEFAULT_SIGNATURE, feeds))


def publish(store, name, save):
    """Gives the next version number to what `save(folder)` writes."""
    gate = versions.Verdict(passed=True, reason="made by hand")
    record = versions.Record(
        created=datetime.now(UTC), run=1, job={}, data="", code={}, libraries={}, metrics={}, gate=gate
    )
    store.create()
    with files.scratch(store.root) as draft:
        save(draft)
        return versions.add(store, name, draft, record)
