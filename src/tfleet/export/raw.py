"""The graph from a request's raw values to prepared rows. It checks shapes, as the server does not."""

from collections.abc import Sequence

import tensorflow as tf

from tfleet.data import pixels
from tfleet.data.schema import Column, Schema
from tfleet.model.features import Tensors

_ISO_DATE = r"(\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([ T][0-2]\d:[0-5]\d(:[0-5]\d(\.\d+)?)?Z?)?)?"
_GROUPS = {"numbers": ("number", "raw"), "codes": ("category", "embedding"), "dates": ("date",)}


def _require(condition: tf.Tensor, message: str) -> None:
    tf.raw_ops.Assert(condition=condition, data=[message])


def _require_equal_lengths(arrays: Sequence[tf.Tensor]) -> None:
    lengths = [tf.shape(array)[0] for array in arrays]
    for length in lengths[1:]:
        _require(tf.equal(length, lengths[0]), "every input must have the same number of rows")


def _table(entries: dict, keys: tf.DType, values: tf.DType) -> tf.lookup.StaticHashTable:
    content = tf.constant(list(entries), keys), tf.constant(list(entries.values()), values)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*content), 0)


class _Categories(tf.Module):
    """Two lookups serve every column: a spelling's id, then that id's code in the column."""

    def __init__(self, columns: list[Column]) -> None:
        known = [column.codes() for column in columns]
        spellings = dict.fromkeys(value for codes in known for value in codes)
        ids = {value: number * len(columns) for number, value in enumerate(spellings, 1)}
        codes = {ids[value] + i: code for i, each in enumerate(known) for value, code in each.items()}
        self.ids, self.codes = _table(ids, tf.string, tf.int64), _table(codes, tf.int64, tf.int32)
        # Unicode's lower case takes as long as all the rest of a small model.
        self._encoding = "" if all(value.isascii() for value in spellings) else "utf-8"

    def __call__(self, text: tf.Tensor) -> tf.Tensor:
        """From text of shape [columns, rows] to codes of shape [rows, columns]."""
        ids = self.ids.lookup(tf.strings.lower(tf.strings.strip(text), encoding=self._encoding))
        return self.codes.lookup(tf.transpose(ids, [1, 0]) + list(range(text.shape[0])))


class TableReader(tf.Module):
    """Each kind of column is stacked and handled at once."""

    def __init__(self, schema: Schema) -> None:
        groups = {key: schema.of_kind(*kinds) for key, kinds in _GROUPS.items()}  # type: ignore[arg-type]
        self._names = lambda: {key: [c.name for c in columns] for key, columns in groups.items() if columns}
        # Columns that are joined into one input fail there if their lengths differ.
        self._joined = len({column.input for column in schema.columns}) == 1
        if groups["codes"]:
            self.categories = _Categories(groups["codes"])

    def __call__(self, inputs: Tensors) -> Tensors:
        # Stacking fails on unequal lengths, and transposing on any rank but 1.
        stacks = {key: tf.stack([inputs[name] for name in names]) for key, names in self._names().items()}
        rows = {
            key: self.categories(stack) if key == "codes" else tf.transpose(stack, [1, 0])
            for key, stack in stacks.items()
        }
        if not self._joined:
            _require_equal_lengths(list(rows.values()))
        if "dates" in rows:
            rows["dates"] = _parse_dates(tf.strings.strip(rows["dates"]))
        return rows


def _parse_dates(text: tf.Tensor) -> tf.Tensor:
    valid = tf.reduce_all(tf.strings.regex_full_match(text, _ISO_DATE))
    _require(valid, "a date must be YYYY-MM-DD or YYYY-MM-DD HH:MM:SS, or empty if it is missing")
    digits = tf.maximum(tf.cast(tf.io.decode_raw(text, tf.uint8, fixed_length=19), tf.int32) - ord("0"), 0)
    century, year, month, day, hour, minute, second = (
        digits[..., place] * 10 + digits[..., place + 1] for place in (0, 2, 5, 8, 11, 14, 17)
    )
    # Counting years from March puts each leap day last.
    year = century * 100 + year - tf.cast(month < 3, tf.int32)
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day
    pairs = tf.stack([days - 719_469, hour * 3600 + minute * 60 + second], axis=-1)
    return tf.where(tf.equal(text, "")[..., None], -1, pairs)


def read_arrays(schema: Schema, inputs: Sequence[tf.Tensor]) -> Tensors:
    rows = {}
    for index, (array, values) in enumerate(zip(schema.arrays, inputs, strict=True)):
        # The axes are counted as the request has them, not as the signature promises.
        shape = tf.shape(tf.transpose(values, list(range(1 + len(array.shape)))))
        fits = tf.reduce_all(tf.equal(shape[1:], tf.constant(array.shape, tf.int32)))
        _require(fits, f"{array.name} must have the shape {[-1, *array.shape]}")
        rows[f"input-{index}"] = tf.ensure_shape(values, [None, *array.shape])
    _require_equal_lengths(inputs)
    return rows


def read_images(schema: Schema, encoded: tf.Tensor) -> Tensors:
    shape = schema.arrays[0].shape
    decoded = tf.map_fn(
        lambda one: pixels.decode(one, shape),  # type: ignore[arg-type]
        tf.ensure_shape(encoded, [None]),
        fn_output_signature=tf.TensorSpec(shape, tf.uint8),
        parallel_iterations=2,  # each may hold a very large image
    )
    return {"input-0": decoded}
