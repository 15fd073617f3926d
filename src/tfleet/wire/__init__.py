"""TensorFlow Serving's messages and tensors, without TensorFlow."""

from tfleet.wire.tensors import DTYPES, fill_tensor, predict_request, to_array, type_name, warmup_record

DEFAULT_SIGNATURE = "serving_default"
DESCRIBE_SIGNATURE = "describe"
KNOWN_SIGNATURE = "known"

__all__ = [
    "DEFAULT_SIGNATURE",
    "DESCRIBE_SIGNATURE",
    "DTYPES",
    "KNOWN_SIGNATURE",
    "fill_tensor",
    "predict_request",
    "to_array",
    "type_name",
    "warmup_record",
]
