"""Our messages and JSON forms against TensorFlow's own."""

import json
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_log_pb2

from tfleet import wire
from tfleet.serve import json_tensors
from tfleet.serve.request_errors import RequestError
from tfleet.wire import serving_pb2

shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
numbers = arrays.arrays(st.sampled_from([d for d in wire.DTYPES.values() if d.kind != "O"]), shapes)
strings = arrays.arrays(object, shapes, elements=st.binary(max_size=3))


@given(numbers | strings, st.booleans())
def test_tensors_agree_with_tensorflow_both_ways(array, typed):
    ours = serving_pb2.PredictRequest()
    wire.fill_tensor(ours.inputs["x"], array, typed=typed)
    theirs = predict_pb2.PredictRequest.FromString(ours.SerializeToString())
    np.testing.assert_array_equal(tf.make_ndarray(theirs.inputs["x"]), array, strict=True)
    theirs = predict_pb2.PredictRequest(inputs={"x": tf.make_tensor_proto(array, wire_type(array))})
    ours = serving_pb2.PredictRequest.FromString(theirs.SerializeToString())
    np.testing.assert_array_equal(wire.to_array(ours.inputs["x"]), array, strict=True)


def wire_type(array):
    return tf.string if array.dtype == object else tf.as_dtype(array.dtype)


@pytest.mark.parametrize(
    "stock",
    [
        prediction_log_pb2.PredictionLog,
        predict_pb2.PredictResponse,
        get_model_metadata_pb2.SignatureDefMap,
        get_model_metadata_pb2.GetModelMetadataRequest,
        get_model_metadata_pb2.GetModelMetadataResponse,
    ],
)
def test_every_field_has_the_stock_number_and_type(stock):
    def compare(ours, theirs):
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            kind = other.TYPE_INT32 if other.enum_type else other.type
            assert (field.number, field.type, field.is_repeated) == (other.number, kind, other.is_repeated)
            if field.message_type:
                compare(field.message_type, other.message_type)

    compare(getattr(serving_pb2, stock.__name__).DESCRIPTOR, stock.DESCRIPTOR)


def test_messages_can_be_imported_after_tensorflows():
    code = "import tensorflow_serving.apis.predict_pb2, tfleet.client"
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['keras'] = None; {code}"], check=True)


@given(arrays.arrays(np.float32, arrays.array_shapes(min_dims=0, max_side=3)))
def test_floats_survive_json(array):
    reply = json_tensors.to_reply({"y": array}, by_row=False)
    feeds = json_tensors.to_feeds(json_tensors.parse(reply.replace(b"outputs", b"inputs")), {"x": 1})
    np.testing.assert_array_equal(feeds["x"], array, strict=True)


def test_bare_words_inside_strings_are_left_alone():
    assert json_tensors.parse(rb'{"a": ["Inf \" Inf", -Inf]} more') == {"a": ['Inf " Inf', -np.inf]}


keys = st.sampled_from(["x", "y", "b64"])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.just("\ud800")
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=8
)


@given(
    st.sampled_from(["inputs", "instances"]),
    anything,
    st.dictionaries(keys, st.sampled_from([1, 3, 7, 10, 19])),
)
def test_any_json_gives_feeds_of_the_right_types_or_a_request_error(form, content, types):
    with suppress(RequestError):
        feeds = json_tensors.to_feeds(json_tensors.parse(json.dumps({form: content}).encode()), types)
        assert {name: array.dtype for name, array in feeds.items()} == {
            n: wire.DTYPES[t] for n, t in types.items()
        }
